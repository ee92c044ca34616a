//! A comparison as a table, or as Markdown for a pull request.

use super::{QUIET, wrap};
use anstyle::{AnsiColor, Style};
use emberline_shared::analysis::comparison::amount;
use emberline_shared::query::*;
use emberline_shared::text::{base_name, clip, printable, units};
use std::cmp::Ordering;
use std::io::{self, Write};

const TITLES: [&str; 4] = ["Before", "After", "Change", "95% interval"];
const MOST_LINE_CHARS: usize = 120;
const MOST_NAME_CHARS: usize = 100;
/// In a terminal, a name shares its line with four columns of figures.
const MOST_NAME_CHARS_IN_TABLE: usize = 70;

/// The source of the function that grew most beyond noise.
pub fn worst_source(session: &mut Session, query: &ComparisonQuery, compared: &Comparison) -> Option<SourceChange> {
    let spot = compared.rows.iter().find(|row| row.significant && row.after > row.before)?.spot?;
    let change = SourceChangeQuery {
        filter: query.filter.clone(),
        target: Target { spot, tree: None },
        order: Default::default(),
        shares: query.shares,
        most_lines: 12,
    };
    change.answer(session).filter(|source| !source.lines.is_empty())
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
    format!("{} in {file} (before: {before}; after: {after})", clip(&source.name, MOST_NAME_CHARS))
}

fn source_lines(source: &SourceChange) -> impl Iterator<Item = String> {
    source.lines.iter().map(|line| {
        let [before, after] = line.costs.map(|cost| cost.map(|cost| amount(cost, &source.unit)).unwrap_or_default());
        let [number_before, number_after] = line.numbers;
        let number = number_after.or(number_before).unwrap_or(0);
        let text: String = line.spans.iter().map(|span| &*span.text).collect();
        format!("{} {before:>9} {after:>9} {number:>5} │ {}", line.sign, printable(&clip(&text, MOST_LINE_CHARS)))
    })
}

fn columns([before, after, change, interval]: [&str; 4]) -> String {
    format!("{before:>10} {after:>10} {change:>11}  {interval:<25}")
}

pub fn table(out: &mut dyn Write, compared: &Comparison, source: Option<&SourceChange>) -> io::Result<()> {
    let bold = Style::new().bold();
    let doubt = AnsiColor::Yellow.on_default();
    writeln!(out, "{}", printable(&heading(compared)))?;
    for caveat in &compared.caveats {
        writeln!(out, "{doubt}{}{doubt:#}", wrap(&printable(&caveat.message), "! ", "  "))?;
    }
    writeln!(out, "\n{QUIET}{}   Function{QUIET:#}", columns(TITLES))?;
    for row in [&compared.total].into_iter().chain(&compared.rows) {
        let (style, sign) = match row.change().trend().cmp(&0) {
            Ordering::Equal => (Style::new(), ' '),
            Ordering::Greater => (AnsiColor::Red.on_default(), '▲'),
            Ordering::Less => (AnsiColor::Blue.on_default(), '▼'),
        };
        let texts = row.change().texts(&compared.metric.unit);
        let figures = columns(texts.each_ref().map(String::as_str));
        let name = clip(&row.label, MOST_NAME_CHARS_IN_TABLE);
        writeln!(out, "{style}{figures} {sign} {}{style:#}", printable(&name))?;
    }
    let rest = match compared.rows_left_out {
        0 => String::new(),
        rows => format!(" --json has {} more.", units::count(rows as u64)),
    };
    writeln!(out, "{QUIET}▲ and ▼ are beyond noise.{rest}{QUIET:#}")?;
    if let Some(source) = source {
        writeln!(out, "\n{}", printable(&title(source)))?;
        for line in source_lines(source) {
            writeln!(out, "{line}")?;
        }
    }
    let verdict = format!("{}: {}", compared.verdict.word(), printable(&compared.message));
    writeln!(out, "\n{bold}{}{bold:#}", wrap(&verdict, "", "  "))
}

/// Quotes a text as inline code, the only place where a forge does not turn it into a link, a mention or a picture.
fn code(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'").replace('\\', "∖").replace('|', "\\|"))
}

pub fn markdown(out: &mut dyn Write, compared: &Comparison, source: Option<&SourceChange>) -> io::Result<()> {
    writeln!(out, "### Emberline: {}\n", compared.verdict.word().to_lowercase())?;
    writeln!(out, "{}\n", code(&compared.message))?;
    writeln!(out, "{}\n", code(&heading(compared)))?;
    writeln!(out, "| Function | {} | Beyond noise |\n|---|--:|--:|--:|---|---|", TITLES.join(" | "))?;
    for row in [&compared.total].into_iter().chain(&compared.rows) {
        let name = if row.spot.is_some() { code(&clip(&row.label, MOST_NAME_CHARS)) } else { "**Total**".into() };
        let trend = match row.change().trend().cmp(&0) {
            Ordering::Less => "better",
            Ordering::Equal => "",
            Ordering::Greater => "**worse**",
        };
        writeln!(out, "| {name} | {} | {trend} |", row.change().texts(&compared.metric.unit).join(" | "))?;
    }
    if let Some(source) = source {
        // Every line starts with a sign and a number, so none can close the block.
        let lines: Vec<_> = source_lines(source).collect();
        writeln!(out, "\n{}\n\n```diff\n{}\n```", code(&title(source)), lines.join("\n"))?;
    }
    for caveat in &compared.caveats {
        writeln!(out, "\n> {}", code(&caveat.message))?;
    }
    Ok(())
}
