//! What `diff` and `compare` do with a comparison: print it, save it, open it, and turn it into an exit status.

use super::view::Serving;
use crate::cli::is_broken_pipe;
use crate::cli::terminal::comparison::{self as print, Findings};
use crate::os::Output;
use anyhow::{Context, Result};
use emberline_shared::analysis::comparison::Verdict;
use emberline_shared::analysis::{Filter, GroupBy};
use emberline_shared::export::ExportFormat;
use emberline_shared::query::{ComparisonQuery, Session};

use std::path::PathBuf;

const MOST_ROWS: usize = 15;

#[derive(clap::Args)]
pub struct Presenting {
    /// Exit with 3 if the total, or a function, grew by over this much of the total before; with 4 if noise hides it
    #[arg(long, value_name = "PERCENT", value_parser = parse_threshold, allow_hyphen_values = true)]
    pub fail_above: Option<f64>,
    /// What a row is [default: function]
    #[arg(long, value_enum)]
    by: Option<By>,
    /// Compare shares of each side's total instead of costs
    #[arg(long)]
    shares: bool,
    /// How to print it
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Save the comparison as one bundle, with both versions of the source
    #[arg(short, long, value_name = "OUT.ember")]
    pub output: Option<PathBuf>,
    /// Open it in the browser
    #[arg(long, conflicts_with = "fail_above")]
    open: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum By {
    Function,
    Line,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Markdown,
}

fn parse_threshold(text: &str) -> Result<f64, &'static str> {
    let percent =
        text.trim_end_matches('%').parse().ok().filter(|percent: &f64| percent.is_finite() && *percent >= 0.0);
    percent.ok_or("give a percentage of 0 or more, such as 5")
}

impl Presenting {
    pub fn prepare_output(&self) -> Result<Option<Output>> {
        self.output.as_deref().map(Output::prepare).transpose()
    }

    /// Gives the exit status.
    pub fn present(&self, mut session: Session, mut filter: Filter, output: Option<Output>) -> Result<u8> {
        let format = if self.json { Format::Json } else { self.format };
        let claims = filter.only_claims();
        // The gate judges functions, whatever the rows are.
        let is_by_line = self.by.map_or(filter.shape.group_by == GroupBy::Line, |by| by == By::Line);
        if is_by_line || self.by.is_some() {
            filter.shape.group_by = GroupBy::Function;
        }
        let query = ComparisonQuery {
            filter,
            shares: self.shares,
            threshold_percent: self.fail_above,
            most_rows: (format != Format::Json).then_some(MOST_ROWS),
        };
        let findings = Findings::of(&mut session, &query, is_by_line)
            .context("that file is no comparison. Give two: emberline diff BEFORE AFTER")?;
        if let Some(output) = output {
            unless_unread(output.write(|out| ExportFormat::Bundle.write(&mut session, &claims, out)))?;
        }
        let out = &mut anstream::stdout().lock();
        let printed = match format {
            Format::Json => print::json(out, &findings),
            Format::Table => print::table(out, &findings, self.fail_above.is_some()),
            Format::Markdown => print::markdown(out, &findings),
        };
        unless_unread(printed.map_err(Into::into))?;
        if self.open {
            let mut bytes = Vec::new();
            ExportFormat::Bundle.write(&mut session, &claims, &mut bytes)?;
            Serving::default().serve("comparison.ember".as_ref(), bytes)?;
        }
        Ok(match self.fail_above.and(Some(findings.compared.verdict)) {
            Some(Verdict::Regression) => 3,
            Some(Verdict::Inconclusive) => 4,
            Some(Verdict::Pass) | None => 0,
        })
    }
}

/// The gate's status must not depend on whether anyone reads what it writes.
fn unless_unread(written: Result<()>) -> Result<()> {
    match written {
        Err(error) if is_broken_pipe(&error) => Ok(()),
        other => other,
    }
}
