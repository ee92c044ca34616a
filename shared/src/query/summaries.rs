//! The tables of `export --format summaries`, as TSV and JSON.

use super::{MetricName, Report, ReportRow, Session};
use crate::analysis::*;
use crate::profile::*;
use crate::quality::{Callchains, State};
use crate::sorting::Arrange;
use crate::text::spreadsheet_cell;
use serde::Serialize;
use std::io::{self, Write};

#[derive(Clone, Copy, PartialEq)]
pub enum Summary {
    /// Self cost by function.
    Symbols,
    /// Inclusive cost by function.
    Children,
    /// Self cost by line.
    SourceLines,
}

/// The JSON form of a summary. A setting that the profile does not state is `null`.
#[derive(Serialize)]
pub struct SummaryTable {
    state: State,
    caveat_kind: Option<String>,
    caveat_message: Option<String>,
    caveats: Vec<Caveat>,
    sampling_frequency_hz: Option<u64>,
    minimum_sample_count: u64,
    call_graph: Option<CallGraph>,
    report_percent_limit: f64,
    metric: MetricName,
    total: f64,
    sample_count: Option<u64>,
    lost_samples: Option<u64>,
    #[serde(flatten)]
    precision: Option<Precision>,
    rows: Vec<ReportRow>,
    #[serde(skip)]
    inclusive: bool,
}

#[derive(Serialize)]
struct Precision {
    half_width_percent: Option<f64>,
    callchains: Callchains,
}

impl Summary {
    pub const ALL: [Self; 3] = [Self::Symbols, Self::Children, Self::SourceLines];

    /// The start of its two files' names.
    pub fn stem(self) -> &'static str {
        match self {
            Self::Symbols => "perf.symbols",
            Self::Children => "perf.children",
            Self::SourceLines => "perf.srcline",
        }
    }

    pub fn table(self, session: &mut Session, filter: &Filter, percent_limit: f64) -> SummaryTable {
        let mut filter = filter.clone();
        filter.shape.group_by = if self == Self::SourceLines { GroupBy::Line } else { GroupBy::Function };
        let Report { metric, total, samples, quality, mut rows, .. } = Report::new(session, &filter, percent_limit);
        match self {
            Self::Children => rows.arrange_by(|a, b| b.total.total_cmp(&a.total)),
            _ => rows.retain(|row| row.own > 0.0 && row.own * 100.0 >= percent_limit * total),
        }
        let sampling = session.profile.meta.sampling.as_ref();
        let precision = Precision { half_width_percent: quality.half_width_percent, callchains: quality.callchains };
        SummaryTable {
            state: quality.state,
            caveat_kind: quality.caveat_kind,
            caveat_message: quality.caveat_message,
            caveats: quality.caveats,
            sampling_frequency_hz: sampling.map(|sampling| sampling.frequency_hz),
            minimum_sample_count: quality.minimum_samples,
            call_graph: sampling.map(|sampling| sampling.call_graph),
            report_percent_limit: percent_limit,
            metric,
            total,
            sample_count: samples,
            lost_samples: quality.lost_samples,
            precision: (self == Self::Symbols).then_some(precision),
            rows,
            inclusive: self == Self::Children,
        }
    }
}

impl SummaryTable {
    /// What is not known is an empty cell.
    pub fn write_tsv(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "percent\tlow_percent\thigh_percent\tweight\tsamples\tfunction\tfile\tline\tmodule")?;
        for row in &self.rows {
            let (weight, samples, interval) = match self.inclusive {
                true => (row.total, row.total_samples, row.total_interval_percent),
                false => (row.own, row.self_samples, row.self_interval_percent),
            };
            let interval = interval.map_or("\t".into(), |[low, high]| format!("{low:.2}\t{high:.2}"));
            let [samples, line] = [samples, row.line.map(u64::from)]
                .map(|number| number.map(|number| number.to_string()).unwrap_or_default());
            let [function, file, module] = [Some(&row.function), row.file.as_ref(), row.module.as_ref()]
                .map(|text| spreadsheet_cell(text.map_or("", |text| text)));
            writeln!(
                out,
                "{:.2}\t{interval}\t{weight}\t{samples}\t{function}\t{file}\t{line}\t{module}",
                weight / self.total * 100.0
            )?;
        }
        Ok(())
    }
}
