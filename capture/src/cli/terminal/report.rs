//! What stands around a report's table.

use super::table::place;
use super::{DOUBT, GOOD, HOT, QUIET, STRONG, wrap};
use emberline_shared::profile::{Profile, RUN_LABEL, Trust};
use emberline_shared::quality::{Quality, Sampler};
use emberline_shared::query::{Finding, LabelShare, Report, ReportRow, Scale, Session};
use emberline_shared::text::{clip, printable, units};
use std::io::{self, Write};

const MOST_TITLE_CHARS: usize = 80;
const MOST_LINE_CHARS: usize = 110;
const MOST_LABELS: usize = 6;
const MOST_LABEL_CHARS: usize = 30;

pub fn heading(out: &mut dyn Write, profile: &Profile, report: &Report) -> io::Result<()> {
    let meta = &profile.meta;
    let mut parts = vec![format!("{STRONG}{}{STRONG:#}", printable(&clip(&meta.title(), MOST_TITLE_CHARS)))];
    parts.extend(meta.runs.map(|runs| units::counted(runs.into(), "run")));
    parts.extend(report.scale.total_in_words().map(|total| printable(&total).to_string()));
    parts.extend(report.samples.map(|samples| units::counted(samples, "sample")));
    let style = if report.quality.messages().next().is_some() { DOUBT } else { GOOD };
    parts.push(format!("{style}{}{style:#}", report.quality.headline()));
    writeln!(out, "{}", parts.join(" · "))?;
    samplers(out, profile)?;
    other_metrics(out, report)?;
    labels(out, report)
}

/// Says how the samples were taken, unless all came from the ring.
fn samplers(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let samplers = Sampler::all_in(profile);
    if samplers.contains(&Sampler::Stop)
        && let Some(sentence) = Sampler::sentence(&samplers)
    {
        writeln!(out, "{QUIET}{sentence}{QUIET:#}")?;
    }
    Ok(())
}

/// Lists what `--metric` could show instead.
fn other_metrics(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let others: Vec<_> = report
        .metrics
        .iter()
        .map(|metric| &*metric.name)
        .filter(|&name| name != report.metric.name && name != "samples")
        .collect();
    if !others.is_empty() {
        writeln!(out, "{QUIET}--metric {}{QUIET:#}", printable(&others.join(" | ")))?;
    }
    Ok(())
}

/// Lists what `--label` could select, each with its share.
fn labels(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let describe = |label: &LabelShare| {
        let share = units::percent(label.share_percent / 100.0);
        format!("{}={} {share}", label.key, clip(&label.value, MOST_LABEL_CHARS))
    };
    let labels: Vec<_> =
        report.labels.iter().filter(|label| label.key != RUN_LABEL).take(MOST_LABELS).map(describe).collect();
    if !labels.is_empty() {
        writeln!(out, "{QUIET}--label {}{QUIET:#}", printable(&labels.join(" | ")))?;
    }
    Ok(())
}

pub fn caveats(out: &mut dyn Write, quality: &Quality) -> io::Result<()> {
    for message in quality.messages() {
        writeln!(out, "{}", wrap(message, &format!("{DOUBT}!{DOUBT:#} "), "  "))?;
    }
    Ok(())
}

pub fn findings(out: &mut dyn Write, findings: &[Finding]) -> io::Result<()> {
    for (rank, finding) in (1..).zip(findings) {
        writeln!(out, "\n{STRONG}{rank}. {}{STRONG:#}\n{}", finding.title, wrap(&finding.message, "   ", "   "))?;
        writeln!(out, "{QUIET}{}{QUIET:#}", wrap(&finding.advice, "   ", "   "))?;
    }
    Ok(())
}

pub fn hottest_line(out: &mut dyn Write, session: &mut Session, scale: &Scale, row: &ReportRow) -> io::Result<()> {
    let share = scale.percent(row.own);
    let interval = scale.interval(row.own);
    writeln!(
        out,
        "{STRONG}Hottest line:{STRONG:#} {} in {}, {HOT}{share}{HOT:#} {QUIET}{interval}{QUIET:#}",
        printable(&place(row)),
        printable(&row.label)
    )?;
    if let (Some(file), Some(line), Trust::Verified | Trust::Likely) = (row.file_id, row.line, row.source)
        && let Some(text) = &*session.text(file)
    {
        writeln!(out, "{QUIET}{line:>6} │{QUIET:#} {}", clip(text.plain(line).trim(), MOST_LINE_CHARS))?;
    }
    Ok(())
}

/// A report or a verdict as JSON, with how its recording was sampled.
#[derive(serde::Serialize)]
pub struct WithSamplers<T> {
    #[serde(flatten)]
    pub rest: T,
    pub samplers: Vec<Sampler>,
}
