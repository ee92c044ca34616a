//! A report as a table.

use super::{DOUBT, GOOD, HOT, QUIET, STRONG, wrap};
use emberline_shared::profile::{Profile, RUN_LABEL, Trust};
use emberline_shared::quality::{Quality, Sampler};
use emberline_shared::query::{Finding, LabelShare, Report, ReportRow, Scale, Session};
use emberline_shared::text::{base_name, clip, printable, units};
use std::io::{self, Write};

const MOST_NAME_CHARS: usize = 56;
const MOST_TITLE_CHARS: usize = 80;
const MOST_LINE_CHARS: usize = 110;
const MOST_LABELS: usize = 6;
const MOST_LABEL_CHARS: usize = 30;
const INTERVAL_WIDTH: usize = 13;

pub fn heading(out: &mut dyn Write, profile: &Profile, report: &Report) -> io::Result<()> {
    let meta = &profile.meta;
    let mut parts = vec![format!("{STRONG}{}{STRONG:#}", printable(&clip(&meta.title(), MOST_TITLE_CHARS)))];
    parts.extend(meta.runs.map(|runs| units::counted(runs.into(), "run")));
    if report.metric.name != "samples" {
        parts.push(format!("{} {}", report.scale.amount(report.total), printable(&report.metric.name)));
    }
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

fn place(row: &ReportRow) -> String {
    let place = match (&row.file, row.line) {
        (Some(file), Some(line)) => format!("{}:{line}", base_name(file)),
        (Some(file), None) => base_name(file).into(),
        (None, _) => row.module.as_deref().map(base_name).unwrap_or_default().into(),
    };
    let stale = if row.source == Trust::Stale { " (stale)" } else { "" };
    format!("{}{stale}", printable(&place))
}

pub fn table(out: &mut dyn Write, scale: &Scale, rows: &[ReportRow], what: &str) -> io::Result<()> {
    let name = |row: &ReportRow| printable(&clip(&row.label, MOST_NAME_CHARS)).into_owned();
    let name_width = rows.iter().map(|row| name(row).chars().count()).fold(what.len(), usize::max);
    let has_intervals = scale.support.effective_samples().is_some();
    let interval_title = if has_intervals { "95% interval" } else { "" };
    let width = if has_intervals { INTERVAL_WIDTH } else { 0 };
    let figure_titles =
        format!("{:>10} {:>6} {interval_title:<width$}{:>6} {interval_title:<width$}", "Self", "", "Total");
    writeln!(out, "{QUIET}{figure_titles} {what:<name_width$}  Where{QUIET:#}")?;
    for row in rows {
        let style = if scale.support.is_thin(row.total) { QUIET } else { anstyle::Style::new() };
        let figure = |weight| {
            format!("{style}{:>6}{style:#} {QUIET}{:<width$}{QUIET:#}", scale.percent(weight), scale.interval(weight))
        };
        let amount = scale.amount(row.own);
        let name = name(row);
        writeln!(
            out,
            "{amount:>10} {}{} {style}{name:<name_width$}{style:#}  {QUIET}{}{QUIET:#}",
            figure(row.own),
            figure(row.total),
            place(row)
        )?;
    }
    Ok(())
}

pub fn hottest_line(out: &mut dyn Write, session: &mut Session, scale: &Scale, row: &ReportRow) -> io::Result<()> {
    let share = scale.percent(row.own);
    let interval = scale.interval(row.own);
    writeln!(
        out,
        "{STRONG}Hottest line:{STRONG:#} {} in {}, {HOT}{share}{HOT:#} {QUIET}{interval}{QUIET:#}",
        place(row),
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
