//! A comparison as a table, as Markdown for a pull request, or as JSON.

use super::{DOUBT, QUIET, STRONG, function_change, wrap};
use anstyle::{AnsiColor, Style};
use emberline_shared::analysis::comparison::{Change, Direction, Headline};
use emberline_shared::profile::{Behaviour, BehaviourChange};
use emberline_shared::query::*;
use emberline_shared::text::{base_name, clip, printable, units};
use std::cmp::Ordering;
use std::io::{self, Write};

const TITLES: [&str; 4] = ["Before", "After", "Change", "95% interval"];
const MOST_NAME_CHARS: usize = 100;
/// In a terminal, a name shares its line with four columns of figures.
const MOST_NAME_CHARS_IN_TABLE: usize = 70;
const MOST_SOURCE_LINES: usize = 24;
const MOST_BEHAVIOUR_CHANGES: usize = 15;

/// All that is said of a comparison.
pub struct Findings {
    pub compared: Comparison,
    pub headline: Headline,
    /// If set, these are the rows.
    pub lines: Option<Vec<LineChange>>,
    /// Of the function that explains most of the change.
    pub source: Option<FunctionChange>,
    pub behaviour: Option<Behaviour>,
}

struct Row {
    name: String,
    change: Change,
    unit: String,
}

impl Findings {
    /// `None` if the profile is no comparison.
    pub fn of(session: &mut Session, query: &ComparisonQuery, is_by_line: bool) -> Option<Self> {
        let mut compared = query.answer(session)?;
        let headline = HeadlineQuestion(query.clone()).answer(session)?;
        let source = query.most_rows.and_then(|_| explanation(session, query, &compared, headline.change));
        let mut lines = None;
        if is_by_line {
            let found = line_changes(session, query)?;
            compared.rows_left_out = found.rows_left_out;
            compared.caveats.extend(found.caveat);
            lines = Some(found.rows);
        }
        let mut findings = Self { compared, headline, lines, source, behaviour: session.profile.meta.behaviour() };
        if query.most_rows.is_some() {
            findings.drop_trifles();
        }
        Some(findings)
    }

    /// Leaves out the rows that are both small and within noise.
    fn drop_trifles(&mut self) {
        let least = self.compared.total.before.max(self.compared.total.after) / 100.0;
        let matters = |row: &ChangeRow| row.significant || row.before.max(row.after) >= least;
        self.compared.rows_left_out += match &mut self.lines {
            Some(lines) => lines.extract_if(.., |line| !matters(&line.row)).count(),
            None => self.compared.rows.extract_if(.., |row| !matters(row)).count(),
        };
    }

    fn sides(&self) -> String {
        let sides = self.compared.sides.iter();
        let noun = if self.headline.measured.is_some() { "recorded run" } else { "run" };
        Vec::from_iter(sides.map(|side| format!("{} ({})", side.name, units::counted(side.runs as u64, noun))))
            .join(" → ")
    }

    fn what_rows_are(&self) -> String {
        let kind = if self.lines.is_some() { "Line" } else { "Function" };
        let run = if self.headline.measured.is_some() { "recorded run" } else { "run" };
        format!("{kind} (self {} of a mean {run})", self.compared.metric.name)
    }

    fn what_measures_are(&self) -> String {
        let runs = self.headline.measured.map_or(0, |measures| measures.rounds);
        format!("Mean of {} a side, not recorded", units::counted(runs as u64, "run"))
    }

    fn measures(&self) -> Vec<Row> {
        let all = self.headline.measured.iter().flat_map(|measures| measures.listed());
        all.map(|(name, unit, measure)| Row { name: name.into(), change: measure.change(), unit: unit.into() })
            .collect()
    }

    /// The total comes first.
    fn rows(&self) -> Vec<Row> {
        let row = |row: &ChangeRow, name| Row { name, change: row.change(), unit: self.compared.metric.unit.clone() };
        let mut rows = vec![row(&self.compared.total, self.compared.total.label.clone())];
        match &self.lines {
            Some(lines) => rows.extend(lines.iter().map(|line| row(&line.row, name_of_line(line)))),
            None => rows.extend(self.compared.rows.iter().map(|function| row(function, function.label.clone()))),
        }
        rows
    }
}

fn call_of(change: &BehaviourChange) -> String {
    format!("{}({})", emberline_shared::text::names::short(&change.function), change.inputs)
}

fn name_of_line(line: &LineChange) -> String {
    let file = base_name(line.row.file.as_deref().unwrap_or_default());
    let place = match (line.line, line.line_before) {
        (Some(number), _) => format!(" {file}:{number}"),
        (None, Some(number)) => format!(" {file}:{number} (before)"),
        (None, None) => String::new(),
    };
    let text = line.text.as_ref().map(|text| format!("  {text}")).unwrap_or_default();
    format!("{}{place}{text}", clip(&line.row.label, 30))
}

/// The source of the function that changed most: of one that fell if the whole did, else of one that grew.
/// Where the cost is in a library or the kernel, the user's own line that leads there says more.
fn explanation(
    session: &mut Session,
    query: &ComparisonQuery,
    compared: &Comparison,
    direction: Direction,
) -> Option<FunctionChange> {
    if session.profile.sources.is_empty() {
        return None;
    }
    let sign = if direction == Direction::Faster { -1.0 } else { 1.0 };
    let mut of_mine = query.clone();
    of_mine.filter.shape.my_code = true;
    let mine = of_mine.answer(session)?;
    [(&of_mine, &mine), (query, compared)].into_iter().find_map(|(query, compared)| {
        let size = |row: &ChangeRow| sign * row.change().growth();
        // A function may be within noise itself, and still make up most of a change that is not.
        let is_most_of_it = |row: &ChangeRow| {
            direction.is_change() && size(&compared.total) > 0.0 && size(row) > size(&compared.total) / 2.0
        };
        let changed = compared.rows.iter().filter(|row| row.significant && size(row) > 0.0 || is_most_of_it(row));
        let spot = changed.max_by(|a, b| size(a).total_cmp(&size(b)))?.spot?;
        let query = SourceChangeQuery {
            filter: query.filter.clone(),
            target: Target { spot, tree: None },
            order: Default::default(),
            shares: query.shares,
            most_lines: MOST_SOURCE_LINES,
        };
        FunctionChangeQuestion { query, trusts_stale: false }
            .answer(session)
            .filter(|found| !found.source.lines.is_empty())
    })
}

pub fn json(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Both<'a> {
        #[serde(flatten)]
        headline: &'a Headline,
        #[serde(flatten)]
        compared: &'a Comparison,
        #[serde(skip_serializing_if = "Option::is_none")]
        behaviour: &'a Option<Behaviour>,
    }
    let both = Both { headline: &findings.headline, compared: &findings.compared, behaviour: &findings.behaviour };
    let text = match &findings.lines {
        Some(lines) => {
            let mut value = serde_json::to_value(&both)?;
            value["rows"] = serde_json::to_value(lines)?;
            serde_json::to_string_pretty(&value)?
        }
        None => serde_json::to_string_pretty(&both)?,
    };
    writeln!(out, "{text}")
}

fn columns([before, after, change, interval]: [&str; 4]) -> String {
    format!("{before:>10} {after:>10} {change:>11}  {interval:<25}")
}

fn print_rows(out: &mut dyn Write, title: &str, rows: &[Row]) -> io::Result<()> {
    writeln!(out, "\n{QUIET}{}   {}{QUIET:#}", columns(TITLES), printable(title))?;
    for row in rows {
        let (style, sign) = match row.change.trend().cmp(&0) {
            Ordering::Equal => (Style::new(), ' '),
            Ordering::Greater => (AnsiColor::Red.on_default(), '▲'),
            Ordering::Less => (AnsiColor::Blue.on_default(), '▼'),
        };
        let figures = columns(row.change.texts(&row.unit).each_ref().map(String::as_str));
        writeln!(out, "{style}{figures} {sign} {}{style:#}", printable(&clip(&row.name, MOST_NAME_CHARS_IN_TABLE)))?;
    }
    Ok(())
}

/// Nobody who has made a program faster needs a gate's doubts, unless they have asked for the gate.
pub fn table(out: &mut dyn Write, findings: &Findings, is_gate: bool) -> io::Result<()> {
    let Findings { compared, headline, .. } = findings;
    writeln!(out, "{STRONG}{}{STRONG:#}", printable(&headline.headline))?;
    for remark in &headline.remarks {
        writeln!(out, "{}", wrap(remark, "", ""))?;
    }
    writeln!(out, "{QUIET}{}{QUIET:#}", printable(&findings.sides()))?;
    for caveat in &compared.caveats {
        writeln!(out, "{DOUBT}{}{DOUBT:#}", wrap(&caveat.message, "! ", "  "))?;
    }
    if headline.measured.is_some() {
        print_rows(out, &findings.what_measures_are(), &findings.measures())?;
    }
    print_rows(out, &findings.what_rows_are(), &findings.rows())?;
    let rest = match compared.rows_left_out {
        0 => String::new(),
        rows => format!(" --json has {} more.", units::count(rows as u64)),
    };
    writeln!(out, "{QUIET}▲ and ▼ are beyond noise.{rest}{QUIET:#}")?;
    if let Some(source) = &findings.source {
        writeln!(out, "\n{}", printable(&function_change::title(source)))?;
        for line in function_change::lines(source) {
            writeln!(out, "{line}")?;
        }
    }
    if let Some(behaviour) = &findings.behaviour {
        writeln!(out, "\n{STRONG}{}{STRONG:#}", wrap(&behaviour.headline(), "", "  "))?;
        for change in behaviour.changes.iter().take(MOST_BEHAVIOUR_CHANGES) {
            writeln!(out, "  {}\n    {DOUBT}{}{DOUBT:#}", printable(&call_of(change)), printable(&change.describe()))?;
        }
        if behaviour.changes.len() > MOST_BEHAVIOUR_CHANGES {
            writeln!(out, "  {QUIET}--json has more.{QUIET:#}")?;
        }
    }
    if is_gate || headline.change != Direction::Faster {
        let verdict = format!("{}: {}", compared.verdict.word(), compared.message);
        writeln!(out, "\n{STRONG}{}{STRONG:#}", wrap(&verdict, "", "  "))?;
    }
    Ok(())
}

/// Quotes a text as inline code, the only place where a forge does not turn it into a link, a mention or a picture.
fn code(text: &str) -> String {
    format!("`{}`", printable(text).replace('`', "'").replace('\\', "∖").replace('|', "\\|"))
}

fn markdown_rows(out: &mut dyn Write, title: &str, rows: &[Row]) -> io::Result<()> {
    writeln!(out, "\n| {} | {} | Beyond noise |\n|---|--:|--:|--:|---|---|", code(title), TITLES.join(" | "))?;
    for row in rows {
        let trend = match row.change.trend().cmp(&0) {
            Ordering::Less => "better",
            Ordering::Equal => "",
            Ordering::Greater => "**worse**",
        };
        let name = code(&clip(&row.name, MOST_NAME_CHARS));
        writeln!(out, "| {name} | {} | {trend} |", row.change.texts(&row.unit).join(" | "))?;
    }
    Ok(())
}

pub fn markdown(out: &mut dyn Write, findings: &Findings) -> io::Result<()> {
    let Findings { compared, headline, .. } = findings;
    writeln!(out, "### Emberline: {}\n", compared.verdict.word().to_lowercase())?;
    writeln!(out, "**{}**\n", code(&headline.headline))?;
    for sentence in headline.remarks.iter().chain([&compared.message]) {
        writeln!(out, "{}\n", code(sentence))?;
    }
    writeln!(out, "{}", code(&findings.sides()))?;
    if headline.measured.is_some() {
        markdown_rows(out, &findings.what_measures_are(), &findings.measures())?;
    }
    markdown_rows(out, &findings.what_rows_are(), &findings.rows())?;
    if let Some(source) = &findings.source {
        // A line of source comes after a number and a bar, so none can close the block.
        let lines = function_change::lines(source).join("\n");
        writeln!(out, "\n{}\n\n```diff\n{lines}\n```", code(&function_change::title(source)))?;
    }
    if let Some(behaviour) = &findings.behaviour {
        writeln!(out, "\n**{}**\n", behaviour.headline())?;
        for change in behaviour.changes.iter().take(MOST_BEHAVIOUR_CHANGES) {
            writeln!(out, "- {}: {}", code(&call_of(change)), code(&change.describe()))?;
        }
    }
    for caveat in &compared.caveats {
        writeln!(out, "\n> {}", code(&caveat.message))?;
    }
    Ok(())
}
