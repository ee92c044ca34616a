//! What `record` says at the end.

use super::{DOUBT, QUIET, STRONG, report as print, wrap};
use emberline_shared::analysis::{Filter, Kind};
use emberline_shared::profile::{Module, SourceFile, SymbolLevel, Trust};
use emberline_shared::query::{self, Report, Session};
use emberline_shared::text::{base_name, printable, shell_word, units};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

const TOP_FUNCTIONS: usize = 8;

pub fn print(out: &mut dyn Write, session: &mut Session, bundle: &Path) -> io::Result<()> {
    let filter = Filter::default();
    let report = Report::new(session, &filter, session.percent_limit(None));
    writeln!(out)?;
    print::heading(out, &session.profile.meta, &report)?;
    print::caveats(out, &report.quality)?;
    let top = report.rows.iter().take(TOP_FUNCTIONS).take_while(|row| row.own > 0.0).count();
    if top > 0 {
        writeln!(out)?;
        print::table(out, &report.scale, &report.rows[..top], "Function")?;
    }
    // Where most code has no lines, the hottest of the rest says nothing.
    let lacks_lines = own_module_without_lines(session);
    if let Some(row) = query::hottest_line(session, &filter)
        .filter(|row| lacks_lines.is_none() || report.scale.support.share(row.own) >= 0.05)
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
    super::calls::print(out, session)?;
    let size = std::fs::metadata(bundle).map(|metadata| units::bytes(metadata.len() as f64)).unwrap_or_default();
    let files = session.profile.files.rows();
    let [verified, likely, stale, missing] = count_by_trust(files);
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
        let counts = format!("{verified} verified, {likely} likely, {stale} stale; {missing} not included");
        writeln!(out, "{QUIET}Source: {counts}. Before you share it, see `emberline inspect`.{QUIET:#}")?;
    }
    writeln!(out, "Open it with: {STRONG}emberline view {}{STRONG:#}", printable(&shell_word(&path)))
}

/// The binary of the user's own that has the most samples in code without lines, if that is a tenth or more.
fn own_module_without_lines(session: &mut Session) -> Option<Module> {
    let scope = session.scope(&Filter::default());
    let (profile, kinds) = (&scope.profile, &session.kinds);
    let tallies = scope.tally(|stack| {
        let id = scope.frame(stack).function;
        let module =
            profile.functions[id].module.filter(|_| kinds[id] == Kind::Mine && profile.functions[id].file.is_none())?;
        (profile.modules[module].symbols != Some(SymbolLevel::Unreadable)).then_some(module)
    });
    let (module, _) = tallies.iter().find(|(_, tally)| scope.support.share(tally.total.weight) >= 0.1)?;
    Some(profile.modules[*module].clone())
}

fn count_by_trust(files: &[SourceFile]) -> [u64; 4] {
    let paths = |trust| BTreeSet::from_iter(files.iter().filter(|file| file.trust == trust).map(|file| &file.path));
    [Trust::Verified, Trust::Likely, Trust::Stale, Trust::Missing].map(|trust| paths(trust).len() as u64)
}

/// By path, as `inspect` lists them. Several may have one text.
pub fn count_included(files: &[SourceFile]) -> u64 {
    let [verified, likely, stale, _] = count_by_trust(files);
    verified + likely + stale
}
