//! A comparison as a table, or as Markdown for a pull request.

use super::{QUIET, wrap};
use anstyle::{AnsiColor, Style};
use emberline_shared::analysis::comparison::amount;
use emberline_shared::query::*;
use emberline_shared::text::{base_name, clip, printable, units};
use std::io::{self, Write};

const TITLES: [&str; 4] = ["Before", "After", "Change", "95% interval"];

/// The source of the function that grew most beyond noise.
pub fn worst_source(session: &mut Session, query: &ComparisonQuery, compared: &Comparison) -> Option<SourceChange> {
    let spot = compared.rows.iter().find(|row| row.significant && row.after > row.before)?.spot?;
    let (filter, target) = (query.filter.clone(), Target { spot, tree: None });
    let source = SourceChangeQuery { filter, target, order: Default::default(), shares: query.shares, most_lines: 12 }
        .answer(session);
    source.filter(|source| !source.lines.is_empty())
}

fn heading(compared: &Comparison) -> String {
    let [before, after] =
        compared.sides.each_ref().map(|side| format!("{} ({})", side.name, units::counted(side.runs as u64, "run")));
    format!("{before} → {after} · {}, self cost of a mean run", compared.metric.name)
}

fn title(source: &SourceChange) -> String {
    let file = source.files.iter().rev().flatten().next().map_or("", |file| base_name(&file.path));
    let [before, after] =
        source.files.each_ref().map(|file| file.as_ref().map_or("not sampled", |file| file.trust.word()));
    format!("{} in {file} (before: {before}; after: {after})", clip(&source.name, 100))
}

fn source_lines(source: &SourceChange) -> impl Iterator<Item = String> {
    source.lines.iter().map(|line| {
        let [before, after] = line.costs.map(|cost| cost.map(|cost| amount(cost, &source.unit)).unwrap_or_default());
        let (number, text) = (
            line.numbers[1].or(line.numbers[0]).unwrap_or(0),
            line.spans.iter().map(|span| &*span.text).collect::<String>(),
        );
        format!("{} {before:>9} {after:>9} {number:>5} │ {}", line.sign, printable(&clip(&text, 120)))
    })
}

pub fn table(out: &mut dyn Write, compared: &Comparison, source: Option<&SourceChange>) -> io::Result<()> {
    let (bold, doubt) = (Style::new().bold(), AnsiColor::Yellow.on_default());
    writeln!(out, "{}", printable(&heading(compared)))?;
    for caveat in &compared.caveats {
        writeln!(out, "{doubt}{}{doubt:#}", wrap(&printable(&caveat.message), "! ", "  "))?;
    }
    let cells =
        |[before, after, change, interval]: [&str; 4]| format!("{before:>10} {after:>10} {change:>11}  {interval:<25}");
    writeln!(out, "\n{QUIET}{}   Function{QUIET:#}", cells(TITLES))?;
    for row in [&compared.total].into_iter().chain(&compared.rows) {
        let (style, sign) = match row.change().trend() {
            0 => (Style::new(), ' '),
            1.. => (AnsiColor::Red.on_default(), '▲'),
            _ => (AnsiColor::Blue.on_default(), '▼'),
        };
        let texts = row.change().texts(&compared.metric.unit);
        writeln!(
            out,
            "{style}{} {sign} {}{style:#}",
            cells(texts.each_ref().map(String::as_str)),
            printable(&clip(&row.label, 70))
        )?;
    }
    let rest = (compared.rows_left_out > 0)
        .then(|| format!(" --json has {} more.", units::count(compared.rows_left_out as u64)));
    writeln!(out, "{QUIET}▲ and ▼ are beyond noise.{}{QUIET:#}", rest.unwrap_or_default())?;
    if let Some(source) = source {
        writeln!(out, "\n{}", printable(&title(source)))?;
        source_lines(source).try_for_each(|line| writeln!(out, "{line}"))?;
    }
    let verdict = format!("{}: {}", compared.verdict.word(), printable(&compared.message));
    writeln!(out, "\n{bold}{}{bold:#}", wrap(&verdict, "", "  "))
}

/// Code is the one place where a forge makes no link, mention or picture of a text.
fn code(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'").replace('\\', "∖").replace('|', "\\|"))
}

pub fn markdown(out: &mut dyn Write, compared: &Comparison, source: Option<&SourceChange>) -> io::Result<()> {
    writeln!(
        out,
        "### Emberline: {}\n\n{}\n\n{}\n",
        compared.verdict.word().to_lowercase(),
        code(&compared.message),
        code(&heading(compared))
    )?;
    writeln!(out, "| Function | {} | Beyond noise |\n|---|--:|--:|--:|---|---|", TITLES.join(" | "))?;
    for row in [&compared.total].into_iter().chain(&compared.rows) {
        let name = if row.spot.is_some() { code(&clip(&row.label, 100)) } else { "**Total**".into() };
        let trend = ["better", "", "**worse**"][(row.change().trend().signum() + 1) as usize];
        writeln!(out, "| {name} | {} | {trend} |", row.change().texts(&compared.metric.unit).join(" | "))?;
    }
    if let Some(source) = source {
        // Every line starts with a sign and a number, so none can close the block.
        writeln!(
            out,
            "\n{}\n\n```diff\n{}\n```",
            code(&title(source)),
            source_lines(source).collect::<Vec<_>>().join("\n")
        )?;
    }
    compared.caveats.iter().try_for_each(|caveat| writeln!(out, "\n> {}", code(&caveat.message)))
}
