//! `report --by span`: one row for each name.

use super::{QUIET, layout};
use emberline_shared::analysis::Filter;
use emberline_shared::query::{Report, Session, SpanSummary, SpansQuestion, weights_in_spans};
use emberline_shared::text::{printable, units};
use serde_json::json;
use std::io::{self, Write};

const MOST_NAME_CHARS: usize = 60;
const FIGURE_COLUMNS: usize = 69;

pub struct SpanRows {
    /// Each with the weight of the report's metric that falls in those spans.
    rows: Vec<(SpanSummary, f64)>,
    left_out: usize,
}

impl SpanRows {
    pub fn new(session: &mut Session, filter: &Filter, most_rows: Option<usize>) -> Self {
        let spans = SpansQuestion(filter.clone()).answer(session);
        let names = Vec::from_iter(spans.names.iter().map(|summary| summary.name.as_str()));
        let weights = weights_in_spans(session, filter, &names);
        let mut rows = Vec::from_iter(spans.names.into_iter().zip(weights));
        rows.sort_by(|a, b| b.1.total_cmp(&a.1));
        let past_most = rows.drain(rows.len().min(most_rows.unwrap_or(usize::MAX))..).count();
        Self { rows, left_out: spans.names_left_out + past_most }
    }

    pub fn first_name(&self) -> Option<&str> {
        self.rows.first().map(|(summary, _)| summary.name.as_str())
    }

    /// Takes the place of the rows in the JSON of a report.
    pub fn put_into(&self, report: &mut serde_json::Value) {
        let row = |(summary, weight): &(SpanSummary, f64)| {
            let weight = weight.round() as u64;
            json!({
                "function": summary.name, "count": summary.count, "self": weight, "total": weight,
                "duration_ns": {
                    "total": summary.total_ns, "p50": summary.median_ns, "p90": summary.p90_ns, "p99": summary.p99_ns,
                    "max": summary.longest_ns,
                },
            })
        };
        report["rows"] = self.rows.iter().map(row).collect();
        report["rows_left_out"] = self.left_out.into();
    }

    pub fn print(&self, out: &mut dyn Write, report: &Report) -> io::Result<()> {
        let metric = printable(&report.metric.name);
        let name_columns =
            layout::columns().map_or(MOST_NAME_CHARS, |columns| columns.saturating_sub(FIGURE_COLUMNS).max(10));
        writeln!(
            out,
            "\n{QUIET}{metric:>17} {:>9} {:>9} {:>9} {:>9} {:>9}  Span{QUIET:#}",
            "Count", "Median", "90%", "99%", "Longest"
        )?;
        for (summary, weight) in &self.rows {
            write!(
                out,
                "{:>10} {:>6} {:>9}",
                report.scale.amount(*weight),
                report.scale.percent(*weight),
                units::count(summary.count as u64)
            )?;
            for duration_ns in [summary.median_ns, summary.p90_ns, summary.p99_ns, summary.longest_ns] {
                write!(out, " {:>9}", units::duration(duration_ns as f64))?;
            }
            writeln!(out, "  {}", layout::cut(&summary.name, name_columns))?;
        }
        if self.left_out > 0 {
            writeln!(out, "{QUIET}{} with less time left out.{QUIET:#}", units::counted(self.left_out as u64, "name"))?;
        }
        Ok(())
    }
}
