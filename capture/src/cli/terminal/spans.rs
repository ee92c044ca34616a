//! `report --by span`: one row for each name.

use super::QUIET;
use emberline_shared::analysis::Filter;
use emberline_shared::query::{Report, Session, SpanSummary, SpansQuestion, weights_in_spans};
use emberline_shared::text::{clip, printable, units};
use serde_json::json;
use std::io::{self, Write};

const MOST_NAME_CHARS: usize = 60;

pub struct SpanRows {
    /// Each with the weight of the report's metric that falls in those spans.
    rows: Vec<(SpanSummary, f64)>,
    left_out: usize,
}

impl SpanRows {
    pub fn new(session: &mut Session, filter: &Filter) -> Self {
        let spans = SpansQuestion(filter.clone()).answer(session);
        let names = Vec::from_iter(spans.names.iter().map(|summary| summary.name.as_str()));
        let weights = weights_in_spans(session, filter, &names);
        let mut rows = Vec::from_iter(spans.names.into_iter().zip(weights));
        rows.sort_by(|a, b| b.1.total_cmp(&a.1));
        Self { rows, left_out: spans.names_left_out }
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
            writeln!(out, "  {}", printable(&clip(&summary.name, MOST_NAME_CHARS)))?;
        }
        if self.left_out > 0 {
            writeln!(out, "{QUIET}{} with less time left out.{QUIET:#}", units::counted(self.left_out as u64, "name"))?;
        }
        writeln!(out, "{QUIET}--span NAME --slowest 5 shows what the slow ones do.{QUIET:#}")
    }
}
