//! A report as a table.

use super::{DOUBT, GOOD, HOT, QUIET, STRONG, wrap};
use emberline_shared::profile::{Meta, Trust};
use emberline_shared::quality::Quality;
use emberline_shared::query::{Finding, LabelShare, Report, ReportRow, Scale, Session};
use emberline_shared::text::{base_name, clip, printable, units};
use std::io::{self, Write};

const MOST_NAME_CHARS: usize = 56;

pub fn heading(out: &mut dyn Write, meta: &Meta, report: &Report) -> io::Result<()> {
    let mut parts = vec![format!("{STRONG}{}{STRONG:#}", printable(&clip(&meta.title(), 80)))];
    parts.extend(meta.runs.map(|runs| units::counted(runs.into(), "run")));
    if report.metric.name != "samples" {
        parts.push(format!("{} {}", report.scale.amount(report.total), printable(&report.metric.name)));
    }
    parts.extend(report.samples.map(|samples| units::counted(samples, "sample")));
    let style = if report.quality.messages().next().is_some() { DOUBT } else { GOOD };
    parts.push(format!("{style}{}{style:#}", report.quality.headline()));
    writeln!(out, "{}", parts.join(" · "))?;
    let others: Vec<_> = report
        .metrics
        .iter()
        .map(|metric| &*metric.name)
        .filter(|&name| name != report.metric.name && name != "samples")
        .collect();
    if !others.is_empty() {
        writeln!(out, "{QUIET}--metric {}{QUIET:#}", printable(&others.join(" | ")))?;
    }
    let label = |label: &LabelShare| {
        format!("{}={} {}", label.key, clip(&label.value, 30), units::percent(label.share_percent / 100.0))
    };
    let labels: Vec<_> = report
        .labels
        .iter()
        .filter(|label| label.key != emberline_shared::profile::RUN_LABEL)
        .take(6)
        .map(label)
        .collect();
    if labels.is_empty() { Ok(()) } else { writeln!(out, "{QUIET}--label {}{QUIET:#}", printable(&labels.join(" | "))) }
}

pub fn caveats(out: &mut dyn Write, quality: &Quality) -> io::Result<()> {
    quality.messages().try_for_each(|message| writeln!(out, "{}", wrap(message, &format!("{DOUBT}!{DOUBT:#} "), "  ")))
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
    let (interval_title, width) =
        if scale.support.effective_samples().is_some() { ("95% interval", 13) } else { ("", 0) };
    writeln!(
        out,
        "{QUIET}{:>10} {:>6} {interval_title:<width$}{:>6} {interval_title:<width$} {what:<name_width$}  Where{QUIET:#}",
        "Self", "", "Total"
    )?;
    for row in rows {
        let style = if scale.support.is_thin(row.total) { QUIET } else { anstyle::Style::new() };
        let figure = |weight| {
            format!("{style}{:>6}{style:#} {QUIET}{:<width$}{QUIET:#}", scale.percent(weight), scale.interval(weight))
        };
        let (amount, name) = (scale.amount(row.own), name(row));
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
    let (share, interval) = (scale.percent(row.own), scale.interval(row.own));
    writeln!(
        out,
        "{STRONG}Hottest line:{STRONG:#} {} in {}, {HOT}{share}{HOT:#} {QUIET}{interval}{QUIET:#}",
        place(row),
        printable(&row.label)
    )?;
    if let (Some(file), Some(line), Trust::Verified | Trust::Likely) = (row.file_id, row.line, row.source)
        && let Some(text) = &*session.text(file)
    {
        writeln!(out, "{QUIET}{line:>6} │{QUIET:#} {}", clip(text.plain(line).trim(), 110))?;
    }
    Ok(())
}
