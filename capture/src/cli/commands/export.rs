use super::filters::Filters;
use super::report::Thresholds;
use crate::cli::terminal;
use crate::cli::viewer;
use crate::os::Output;
use crate::os::files;
use anyhow::{Result, ensure};
use emberline_shared::formats::html;
use emberline_shared::query::{ExportFormat, Redaction, ShareQuery, Summary};
use emberline_shared::text::{shell_word, units};
use std::path::PathBuf;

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
    #[command(flatten)]
    thresholds: Thresholds,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, clap::ValueEnum)]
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
    /// A bundle of only what the filters keep
    Ember,
    /// A C or Rust test that replays the calls of `record --calls`
    Test,
}

impl Export {
    pub fn run(self) -> Result<()> {
        ensure!(
            !self.no_source || matches!(self.format, Format::Html),
            "--no-source goes with --format html. For a bundle, use `emberline redact --source`"
        );
        let (mut session, limit) = self.thresholds.open(&self.file)?;
        let filter = self.filters.resolve(&session.profile)?;
        if !matches!(self.format, Format::Test) {
            session.quality(&filter).messages().for_each(terminal::warning);
        }
        let mut write =
            |format: ExportFormat| Output::prepare(&self.output)?.write(|out| format.write(&mut session, &filter, out));
        match self.format {
            Format::Html => {
                let share = ShareQuery {
                    name: files::plain_name(&self.file),
                    fragment: self.filters.view(filter).to_fragment(),
                    left_out: Redaction { source: self.no_source, ..Redaction::default() },
                    viewer: html::VIEWER_FILES.map(|name| viewer::file(name).unwrap_or_default().into()).into(),
                };
                Output::prepare(&self.output)?.write(|out| share.write(&session, out))?;
                let sources =
                    if self.no_source { 0 } else { terminal::summary::count_included(session.profile.files.rows()) };
                terminal::note(&format!(
                    "the page holds all samples and {}. Before you send it, see `emberline inspect {}`.",
                    units::counted(sources, "source file"),
                    shell_word(&self.output.to_string_lossy())
                ));
                Ok(())
            }
            Format::Folded => write(ExportFormat::Folded),
            Format::Pprof => write(ExportFormat::Pprof),
            Format::Speedscope => write(ExportFormat::Speedscope),
            Format::Firefox => write(ExportFormat::Firefox),
            Format::Ember => write(ExportFormat::Bundle),
            Format::Test => {
                let replay = emberline_shared::formats::replay::write(
                    &session.profile,
                    self.function.as_deref(),
                    self.benchmark,
                );
                let replay = replay
                    .map_err(|reason| anyhow::anyhow!("cannot make a test of {}: {reason}", self.file.display()))?;
                replay.notes.iter().for_each(|note| terminal::note(note));
                files::write(&self.output, replay.code.as_bytes())
            }
            Format::Svg => files::write(&self.output, &crate::cli::svg::draw(&mut session, &filter)?),
            Format::Summaries => {
                files::create_folder(&self.output)?;
                let inside = |name: &str| Output::prepare(&self.output.join(name));
                inside("perf.folded.txt")?.write(|out| ExportFormat::Folded.write(&mut session, &filter, out))?;
                for summary in Summary::ALL {
                    let table = summary.table(&mut session, &filter, limit);
                    inside(&format!("{}.tsv", summary.stem()))?.write(|out| table.write_tsv(out))?;
                    inside(&format!("{}.summary.json", summary.stem()))?.write_json(&table)?;
                }
                Ok(())
            }
        }
    }
}
