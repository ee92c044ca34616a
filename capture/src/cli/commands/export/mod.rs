mod jdk;
mod junit;

use crate::cli::filters::Filters;
use crate::cli::load::Original;
use crate::cli::{quickfix, svg, terminal, viewer};
use crate::os::{Output, files};
use anyhow::{Result, anyhow, ensure};
use emberline_shared::analysis::Filter;
use emberline_shared::edit::Redaction;
use emberline_shared::export::{self, ExportFormat};
use emberline_shared::formats::{html, replay};
use emberline_shared::profile::{CaveatKind, SideName};
use emberline_shared::quality::{parse_minimum_samples, parse_percent_limit};
use emberline_shared::query::{Session, ShareQuery, Summary};
use emberline_shared::text::{file_stem, shell_word, units};
use std::path::{Path, PathBuf};

/// Write a profile as one page to share, or in a form that other tools read
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  emberline export profile.ember --format html -o profile.html\n  emberline export profile.ember --format summaries -o perf-summary"
)]
pub struct Export {
    /// A profile; - is standard input
    file: PathBuf,
    #[arg(long, value_enum)]
    format: Format,
    /// Where to write
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// With --format html: leave source text and machine code out
    #[arg(long)]
    no_source: bool,
    /// With --format test: time the calls instead of checking them
    #[arg(long)]
    benchmark: bool,
    /// With --format test: only the calls of this function
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// With --format summaries or quickfix: leave out rows under this percentage [default: 0.5, or the recording's]
    #[arg(long, value_name = "P", value_parser = parse_percent_limit, allow_hyphen_values = true)]
    percent_limit: Option<f64>,
    /// Warn if there are fewer samples [default: 400, or the recording's]
    #[arg(long, value_name = "N", value_parser = parse_minimum_samples)]
    min_samples: Option<u64>,
    #[command(flatten)]
    junit: junit::Options,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// One page with the viewer, the whole profile and its source, which opens at the filters' view
    Html,
    /// A folder of folded stacks, TSV tables and JSON summaries
    Summaries,
    /// One line for each call path
    Folded,
    /// For `go tool pprof`, Pyroscope and Parca: every metric, with lines and labels
    Pprof,
    /// For speedscope.app
    Speedscope,
    /// For profiler.firefox.com
    Firefox,
    /// An interactive flame graph
    Svg,
    /// The hot lines and the findings as `path:line: message`, for an editor's list of errors
    Quickfix,
    /// A bundle of only what the filters keep
    Ember,
    /// Tests that replay the calls of `record --calls`: a C or Rust file, or a folder of JUnit classes
    Test,
}

impl Export {
    pub fn run(self) -> Result<()> {
        // This one is refused rather than ignored, since the file might then hold the source after all.
        ensure!(
            !self.no_source || self.format == Format::Html,
            "--no-source goes with --format html. For a bundle, use `emberline redact --source`"
        );
        let mut session = Original::open(&self.file)?.into_session(self.min_samples);
        let filter = self.filters.resolve(&session.profile)?;
        self.warn_of_ignored_options(&filter);
        if self.format != Format::Test {
            warn_of_quality(&mut session, &filter);
        }
        let is_edited = self.no_source || self.format == Format::Ember && !filter.keeps_everything();
        if is_edited && let Some(parts) = session.unknown_parts() {
            terminal::warning(&parts.caveat().message);
        }

        let has_both_sides = matches!(self.format, Format::Html | Format::Ember | Format::Test);
        let filters = export::filters_by_side(&session.profile.meta, &filter);
        if has_both_sides || filters.len() == 1 {
            return self.write(&mut session, filter, &self.output);
        }
        let paths = [self.path_of_side(SideName::Before)?, self.path_of_side(SideName::After)?];
        for (filter, path) in filters.into_iter().zip(&paths) {
            self.write(&mut session, filter, path)?;
        }
        let [before, after] = paths.each_ref().map(|path| path.display());
        terminal::note(&format!("this is a comparison, so its sides are in {before} and {after}."));
        Ok(())
    }

    fn write(&self, session: &mut Session, filter: Filter, path: &Path) -> Result<()> {
        let mut write = |format: ExportFormat| Output::prepare(path)?.write(|out| format.write(session, &filter, out));
        match self.format {
            Format::Folded => write(ExportFormat::Folded),
            Format::Pprof => write(ExportFormat::Pprof),
            Format::Speedscope => write(ExportFormat::Speedscope),
            Format::Firefox => write(ExportFormat::Firefox),
            Format::Ember => write(ExportFormat::Bundle),
            Format::Html => self.write_page(session, filter),
            Format::Test => self.write_test(session),
            Format::Svg => files::write(path, &svg::draw(session, &filter)?),
            Format::Quickfix => {
                let percent_limit = session.percent_limit(self.percent_limit);
                Output::prepare(path)?.write(|out| quickfix::write(out, session, &filter, percent_limit))
            }
            Format::Summaries => self.write_summaries(session, &filter, path),
        }
    }

    /// `cpu.pb.gz` becomes `cpu-before.pb.gz`.
    fn path_of_side(&self, side: SideName) -> Result<PathBuf> {
        ensure!(
            self.format == Format::Summaries || Output::prepare(&self.output)?.file().is_some(),
            "a comparison has two sides, and this format holds one. Choose it with --label side=before or side=after"
        );
        let name = self.output.file_name().unwrap_or_default().to_string_lossy();
        let stem = file_stem(&name);
        Ok(self.output.with_file_name(format!("{stem}-{side}{}", &name[stem.len()..])))
    }

    fn warn_of_ignored_options(&self, filter: &Filter) {
        let is_test = self.format == Format::Test;
        if self.benchmark && !is_test {
            terminal::warning("--benchmark is ignored: it goes with --format test.");
        }
        if self.junit.is_given() && !is_test {
            terminal::warning("--max-tests, --class-path and --no-check are ignored: they go with --format test.");
        }
        if self.function.is_some() && !is_test {
            terminal::warning(
                "--function is ignored: it goes with --format test. --focus keeps one function's samples.",
            );
        }
        if self.percent_limit.is_some() && !matches!(self.format, Format::Summaries | Format::Quickfix) {
            terminal::warning("--percent-limit is ignored: it goes with --format summaries or quickfix.");
        }
        if self.min_samples.is_some() && is_test {
            terminal::warning("--min-samples is ignored: a test is made of calls, not of samples.");
        }
        if !filter.keeps_everything() && is_test {
            terminal::warning("the filters are ignored by --format test. Apply them first, with --format ember.");
        }
    }

    fn write_page(&self, session: &Session, filter: Filter) -> Result<()> {
        let share = ShareQuery {
            name: files::plain_name(&self.file),
            fragment: self.filters.linked_extras().to_fragment(&self.filters.view(filter)),
            left_out: Redaction { source: self.no_source, ..Redaction::default() },
            viewer: html::VIEWER_FILES.map(|name| viewer::file(name).unwrap_or_default().into()).into(),
        };
        Output::prepare(&self.output)?.write(|out| share.write(session, out))?;
        let sources = if self.no_source { 0 } else { terminal::summary::count_included(session.profile.files.rows()) };
        terminal::note(&format!(
            "the page holds all samples and {}. Before you send it, see `emberline inspect {}`.",
            units::counted(sources, "source file"),
            shell_word(&self.output.to_string_lossy())
        ));
        Ok(())
    }

    fn write_test(&self, session: &Session) -> Result<()> {
        if session.profile.meta.calls.rows.iter().any(|call| call.digest().is_some()) {
            ensure!(!self.benchmark, "--benchmark is for C and Rust. A JVM needs a harness such as JMH to be timed");
            return self.junit.write(&session.profile, self.function.as_deref(), &self.output);
        }
        let replay = replay::write(&session.profile, self.function.as_deref(), self.benchmark)
            .map_err(|reason| anyhow!("cannot make a test of {}: {reason}", self.file.display()))?;
        for note in &replay.notes {
            terminal::note(note);
        }
        files::write(&self.output, replay.code.as_bytes())
    }

    fn write_summaries(&self, session: &mut Session, filter: &Filter, folder: &Path) -> Result<()> {
        let percent_limit = session.percent_limit(self.percent_limit);
        files::create_folder(folder)?;
        let inside = |name: &str| Output::prepare(&folder.join(name));
        inside("perf.folded.txt")?.write(|out| ExportFormat::Folded.write(session, filter, out))?;
        for summary in Summary::ALL {
            let table = summary.table(session, filter, percent_limit);
            inside(&format!("{}.tsv", summary.stem()))?.write(|out| table.write_tsv(out))?;
            inside(&format!("{}.summary.json", summary.stem()))?.write_json(&table)?;
        }
        Ok(())
    }
}

fn warn_of_quality(session: &mut Session, filter: &Filter) {
    if session.scope(filter).support.whole() <= 0.0 {
        return terminal::warning("there are no samples to export: the profile has none, or the filters leave none.");
    }
    let quality = session.quality(filter);
    // No export adds the sides of a comparison up.
    let of_sum = quality.caveats.iter().find(|caveat| caveat.is(CaveatKind::Comparison));
    for message in quality.messages() {
        if of_sum.is_none_or(|caveat| caveat.message != message) {
            terminal::warning(message);
        }
    }
}
