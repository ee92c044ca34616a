use super::filters::{self, Filters};
use crate::cli::load;
use crate::cli::terminal::memory;
use crate::cli::terminal::spans::SpanRows;
use crate::cli::terminal::{QUIET, report as print};
use anyhow::Result;
use emberline_shared::analysis::{GroupBy, Kind};
use emberline_shared::quality::Sampler;
use emberline_shared::quality::{parse_minimum_samples, parse_percent_limit};
use emberline_shared::query::{self, Session};
use emberline_shared::text::units;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Print where the time went, and how far the numbers can be trusted
#[derive(clap::Args)]
#[command(after_help = "Example:\n  emberline report profile.ember --by line --my-code")]
pub struct Report {
    /// A profile; - is standard input
    file: PathBuf,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// What a row is [default: function]
    #[arg(long, value_enum)]
    by: Option<By>,
    #[command(flatten)]
    thresholds: Thresholds,
    #[command(flatten)]
    filters: Filters,
}

#[derive(clap::Args)]
pub struct Thresholds {
    /// Leave out rows under this percentage [default: 0.5, or the recording's]
    #[arg(long, value_name = "P", value_parser = parse_percent_limit, allow_hyphen_values = true)]
    percent_limit: Option<f64>,
    /// The fewest samples to trust [default: 400, or the recording's]
    #[arg(long, value_name = "N", value_parser = parse_minimum_samples)]
    min_samples: Option<u64>,
}

impl Thresholds {
    /// The profile, and the percent limit that applies to it.
    pub fn open(&self, file: &Path) -> Result<(Session, f64)> {
        let session = Session::new(load::profile(file)?, self.min_samples);
        let limit = session.percent_limit(self.percent_limit);
        Ok((session, limit))
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum By {
    Function,
    Line,
    File,
    Module,
    Span,
}

impl Report {
    pub fn run(self) -> Result<()> {
        let (mut session, limit) = self.thresholds.open(&self.file)?;
        let mut filter = self.filters.resolve(&session.profile)?;
        if matches!(self.by, Some(By::Span)) {
            filters::require_spans(&session.profile)?;
            filters::prefer_wall_time(&mut filter, &session.profile);
        }
        if let Some(by) = self.by {
            filter.shape.group_by = match by {
                By::Function | By::Span => GroupBy::Function,
                By::Line => GroupBy::Line,
                By::File => GroupBy::File,
                By::Module => GroupBy::Module,
            };
        }
        let report = query::Report::new(&mut session, &filter, limit);
        let spans = matches!(self.by, Some(By::Span)).then(|| SpanRows::new(&mut session, &filter));
        if self.json {
            let mut out = io::BufWriter::new(io::stdout().lock());
            let report = print::WithSamplers { rest: report, samplers: Sampler::all_in(&session.profile) };
            let report = memory::WithMemory { rest: report, memory: memory::peaks(&session.profile) };
            match &spans {
                Some(spans) => {
                    let mut report = serde_json::to_value(&report)?;
                    spans.put_into(&mut report);
                    serde_json::to_writer_pretty(&mut out, &report)
                }
                None => serde_json::to_writer_pretty(&mut out, &report),
            }
            .map_err(io::Error::from)?;
            writeln!(out)?;
            return Ok(out.flush()?);
        }
        let out = &mut anstream::stdout().lock();
        print::heading(out, &session.profile, &report)?;
        print::caveats(out, &report.quality)?;
        if let Some(spans) = spans {
            spans.print(out, &report)?;
            return Ok(print::findings(out, &report.findings)?);
        }
        // Library frames that only pass time on would bury the rest. The JSON has them.
        let matters = |row: &query::ReportRow| row.kind == Kind::Mine || row.own * 100.0 >= limit * report.total;
        let (rows, passing): (Vec<_>, Vec<_>) = report.rows.iter().cloned().partition(matters);
        let left_out = report.rows_left_out + passing.len();
        if !rows.is_empty() {
            writeln!(out)?;
            let what = match filter.shape.group_by {
                GroupBy::Function | GroupBy::Line => "Function",
                GroupBy::File => "File",
                GroupBy::Module => "Module",
            };
            print::table(out, &report.scale, &rows, what)?;
        }
        if left_out > 0 {
            let rows = units::counted(left_out as u64, "row");
            writeln!(out, "{QUIET}{rows} under {limit}% left out; --percent-limit 0 shows all.{QUIET:#}")?;
        }
        memory::print(out, &session.profile)?;
        crate::cli::terminal::calls::print(out, &mut session)?;
        Ok(print::findings(out, &report.findings)?)
    }
}
