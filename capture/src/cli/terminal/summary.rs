//! What `record` says at the end.

use super::table::{self, Entry, Shown};
use super::{DOUBT, QUIET, STRONG, report as print, wrap};
use emberline_shared::analysis::{Filter, Kind, memory};
use emberline_shared::profile::{Module, ModuleId, SourceFile, SymbolLevel, Table, Trust};
use emberline_shared::query::{self, FindingsQuery, Report, Session};
use emberline_shared::text::{base_name, printable, shell_word, units};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

const TOP_FUNCTIONS: usize = 8;
/// A binary without lines gets a hint once it has this share of the samples.
const LEAST_SHARE_FOR_HINT: f64 = 0.1;
/// Where much code has no lines, the hottest of the other lines means little unless it has this share.
const LEAST_SHARE_FOR_HOTTEST_LINE: f64 = 0.05;

pub fn print(out: &mut dyn Write, session: &mut Session, bundle: &Path) -> io::Result<()> {
    let mut filter = Filter::default();
    let metrics = session.profile.metrics();
    let opening = memory::opening_metric(&session.profile.meta, metrics.iter().map(|metric| &*metric.name));
    filter.samples.metric = opening.map(|name| name.to_string());
    let report = Report::new(session, &filter, session.percent_limit(None));
    writeln!(out)?;
    print::heading(out, &session.profile, &report)?;
    print::caveats(out, &report.quality)?;
    let top = report.rows.iter().take(TOP_FUNCTIONS).take_while(|row| row.own != 0.0).count();
    if top > 0 {
        writeln!(out)?;
        let entries = Vec::from_iter(report.rows[..top].iter().map(Entry::plain));
        table::print(out, &report.scale, &entries, ["Function", "Where"], Shown::SelfFirst)?;
    }
    let lacks_lines = own_module_without_lines(session);
    if let Some(row) = query::hottest_line(session, &filter)
        && (lacks_lines.is_none() || report.scale.support.share(row.own) >= LEAST_SHARE_FOR_HOTTEST_LINE)
    {
        writeln!(out)?;
        print::hottest_line(out, session, &report.scale, &row)?;
    }
    if let Some(module) = lacks_lines {
        let hint = format!(
            "{} has no debug info, so there are no lines or source. Build with -g; for Rust, set debug = true under \
             [profile.release] in Cargo.toml. Optimisation can stay on.",
            base_name(&module.path)
        );
        writeln!(out, "\n{}", wrap(&hint, &format!("{STRONG}hint:{STRONG:#} "), "      "))?;
    }
    super::memory::print(out, &session.profile)?;
    print::findings(out, &FindingsQuery(filter).of_growth(session))?;
    super::calls::print(out, session)?;
    print_bundle(out, session.profile.files.rows(), bundle)
}

/// Says what was written, how far its source can be trusted, and how to open it.
fn print_bundle(out: &mut dyn Write, files: &[SourceFile], bundle: &Path) -> io::Result<()> {
    let size = std::fs::metadata(bundle).map(|metadata| units::bytes(metadata.len() as f64)).unwrap_or_default();
    let sources = units::counted(count_included(files), "source file");
    if let Some(file) = files.iter().find(|file| file.trust == Trust::Stale) {
        let warning = format!("{} is stale, so its lines get no figures. {}", file.path, file.evidence);
        writeln!(out, "\n{}", wrap(&warning, &format!("{DOUBT}!{DOUBT:#} "), "  "))?;
    }
    if files.iter().any(|file| file.evidence.contains("rust-src`")) {
        writeln!(out, "\n{QUIET}For the source of Rust's standard library: rustup component add rust-src{QUIET:#}")?;
    }
    let path = bundle.to_string_lossy();
    writeln!(out, "\nWrote {} {QUIET}({size}, with {sources}){QUIET:#}", printable(&path))?;
    if !files.is_empty() {
        let verified = count_paths(files, Trust::Verified);
        let likely = count_paths(files, Trust::Likely);
        let stale = count_paths(files, Trust::Stale);
        let missing = count_paths(files, Trust::Missing);
        let counts = format!("{verified} verified, {likely} likely, {stale} stale; {missing} not included");
        writeln!(out, "{QUIET}Source: {counts}. Before you share it, see `emberline inspect`.{QUIET:#}")?;
    }
    writeln!(out, "Open it with: {STRONG}emberline view {}{STRONG:#}", printable(&shell_word(&path)))
}

/// The user's own binary with the most samples in code without lines, if it has enough to deserve a hint.
fn own_module_without_lines(session: &mut Session) -> Option<Module> {
    let scope = session.scope(&Filter::default());
    let profile = &scope.profile;
    // A file of another profiler can have `_start` or a stub without lines, in a binary that has them.
    let mut has_own_lines = Table::<ModuleId, bool>::filled(false, profile.modules.len());
    for (id, function) in profile.functions.iter() {
        if let Some(module) = function.module.filter(|&module| profile.modules[module].symbols.is_none()) {
            has_own_lines[module] |= session.kinds[id] == Kind::Mine && function.file.is_some();
        }
    }
    let tallies = scope.tally(|stack| {
        let id = scope.frame(stack).function;
        let function = &profile.functions[id];
        let module = function.module?;
        let is_own_without_lines = session.kinds[id] == Kind::Mine && function.file.is_none() && !has_own_lines[module];
        let is_readable = profile.modules[module].symbols != Some(SymbolLevel::Unreadable);
        (is_own_without_lines && is_readable).then_some(module)
    });
    let (module, _) =
        tallies.iter().find(|(_, tally)| scope.support.share(tally.total.weight) >= LEAST_SHARE_FOR_HINT)?;
    Some(profile.modules[*module].clone())
}

fn count_paths(files: &[SourceFile], trust: Trust) -> u64 {
    let paths: BTreeSet<_> = files.iter().filter(|file| file.trust == trust).map(|file| &file.path).collect();
    paths.len() as u64
}

/// How many source files a bundle includes. Like `inspect`, this counts paths, though several may share one text.
pub fn count_included(files: &[SourceFile]) -> u64 {
    count_paths(files, Trust::Verified) + count_paths(files, Trust::Likely) + count_paths(files, Trust::Stale)
}
