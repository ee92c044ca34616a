//! The rows of a report, in as many columns as there is room for.

use super::QUIET;
use super::layout::{self, cell, cut};
use anstyle::Style;
use emberline_shared::profile::Trust;
use emberline_shared::query::{Detail, DrillRow, ReportRow, Scale};
use emberline_shared::text::{base_name, units};
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

/// In a pipe.
const MOST_NAME_COLUMNS: usize = 56;
const MOST_GUIDE_COLUMNS: usize = 40;
const LEAST_PLACE_COLUMNS: usize = 14;
/// From these widths on there is room for whole intervals, and for amounts.
const COLUMNS_FOR_INTERVALS: usize = 110;
const COLUMNS_FOR_AMOUNTS: usize = 72;

/// A line of the table.
pub struct Entry<'a> {
    row: &'a ReportRow,
    /// The lines of a tree, before the name.
    guide: String,
    pub place: String,
}

impl<'a> Entry<'a> {
    pub fn plain(row: &'a ReportRow) -> Self {
        Self { row, guide: String::new(), place: place(row) }
    }

    pub fn of(drilled: &'a DrillRow) -> Self {
        let mut entry = Self::plain(&drilled.row);
        match &drilled.detail {
            Detail::Call { call_file: Some(file), call_line: Some(line) } => {
                entry.place = format!("{}:{line}", base_name(file));
            }
            Detail::Call { .. } => entry.place.clear(),
            Detail::Thread { tid, process, .. } => {
                entry.place = tid.map_or(process.clone(), |tid| format!("{tid} in {process}"));
            }
            Detail::Process { pid, threads } => {
                let threads = units::counted(*threads as u64, "thread");
                entry.place = pid.map_or(threads.clone(), |pid| format!("{pid}, {threads}"));
            }
            _ => {}
        }
        entry
    }
}

pub fn place(row: &ReportRow) -> String {
    let place = match (&row.file, row.line) {
        (Some(file), Some(line)) => format!("{}:{line}", base_name(file)),
        (Some(file), None) => base_name(file).into(),
        (None, _) => row.module.as_deref().map(base_name).unwrap_or_default().into(),
    };
    let stale = if row.source == Trust::Stale { " (stale)" } else { "" };
    format!("{place}{stale}")
}

/// Which figures a table has.
#[derive(Clone, Copy, PartialEq)]
pub enum Shown {
    /// The amount of self, and both shares.
    SelfFirst,
    TotalFirst,
    /// Of rows that are no code, whose self and total are the same.
    OneShare,
}

/// A share with its uncertainty: the whole interval, or where room is short its longer arm.
pub struct ShareColumn<'a> {
    scale: &'a Scale,
    is_short: bool,
}

impl<'a> ShareColumn<'a> {
    pub fn new(scale: &'a Scale) -> Self {
        Self { scale, is_short: layout::columns().is_some_and(|columns| columns < COLUMNS_FOR_INTERVALS) }
    }

    fn margin_columns(&self) -> usize {
        match self.scale.support.effective_samples() {
            None => 0,
            Some(_) if self.is_short => "±10.0".chars().count(),
            Some(_) => "99.9–100.0% ".chars().count(),
        }
    }

    /// With the space that follows it.
    pub fn columns(&self) -> usize {
        "100.0% ".len() + self.margin_columns() + 1
    }

    pub fn title(&self, title: &str) -> String {
        let margin = if self.is_short { "±95%" } else { "95% interval" };
        let margin = if self.margin_columns() > 0 { margin } else { "" };
        format!("{title:>6} {} ", cell(margin, self.margin_columns()))
    }

    pub fn figure(&self, weight: f64, style: Style) -> String {
        let margin = if self.is_short { self.scale.margin(weight) } else { self.scale.interval(weight) };
        let share = self.scale.percent(weight);
        format!("{style}{share:>6}{style:#} {QUIET}{}{QUIET:#} ", cell(&margin, self.margin_columns()))
    }
}

/// `titles` are those of the names and of the places.
pub fn print(out: &mut dyn Write, scale: &Scale, entries: &[Entry], titles: [&str; 2], shown: Shown) -> io::Result<()> {
    let share = ShareColumn::new(scale);
    let has_amounts = layout::columns().is_none_or(|columns| columns >= COLUMNS_FOR_AMOUNTS);
    let amount_of = |row: &ReportRow| scale.amount(if shown == Shown::SelfFirst { row.own } else { row.total });
    let amount_columns = entries.iter().map(|entry| amount_of(entry.row).width()).fold(8, usize::max);
    let amount_cell = |text: &str| if has_amounts { format!("{text:>amount_columns$} ") } else { String::new() };
    let share_titles = match shown {
        Shown::SelfFirst => share.title("Self") + &share.title("Total"),
        Shown::TotalFirst => share.title("Total") + &share.title("Self"),
        Shown::OneShare => share.title("Share"),
    };
    let figure_titles = amount_cell("") + &share_titles;
    let [name_columns, place_columns] = text_columns(entries, titles, figure_titles.width());

    writeln!(
        out,
        "{QUIET}{figure_titles}{}  {}{QUIET:#}",
        cell(titles[0], name_columns),
        cut(titles[1], place_columns)
    )?;
    for Entry { row, guide, place } in entries {
        let style = if scale.support.is_thin(row.total) { QUIET } else { Style::new() };
        let shares = match shown {
            Shown::SelfFirst => share.figure(row.own, style) + &share.figure(row.total, style),
            Shown::TotalFirst => share.figure(row.total, style) + &share.figure(row.own, style),
            Shown::OneShare => share.figure(row.total, style),
        };
        // A name such as `(anonymous)` says nothing without its place.
        let needs_place = place_columns == 0 && row.label.starts_with(['(', '{', '<']);
        let label = if needs_place { format!("{} {place}", row.label) } else { row.label.clone() };
        let name = cell(&label, name_columns.saturating_sub(guide.width()));
        write!(out, "{}{shares}{QUIET}{guide}{QUIET:#}", amount_cell(&amount_of(row)))?;
        writeln!(out, "{style}{name}{style:#}  {QUIET}{}{QUIET:#}", cut_place(place, place_columns))?;
    }
    Ok(())
}

/// The widths of names and of places. Where both do not fit, names have the greater part.
fn text_columns(entries: &[Entry], titles: [&str; 2], figure_columns: usize) -> [usize; 2] {
    let most_name = if layout::columns().is_some() { usize::MAX } else { MOST_NAME_COLUMNS };
    let name_of = |entry: &Entry| entry.guide.width() + entry.row.label.width().min(most_name);
    let names = entries.iter().map(name_of).fold(titles[0].width(), usize::max);
    let places = entries.iter().map(|entry| entry.place.width()).fold(titles[1].width(), usize::max);
    let Some(columns) = layout::columns() else { return [names, places] };
    let room = columns.saturating_sub(figure_columns + "  ".len());
    let is_tree = entries.iter().any(|entry| !entry.guide.is_empty());
    let least_for_places = if is_tree && columns < COLUMNS_FOR_INTERVALS { 0 } else { room * 2 / 5 };
    let names = names.min(room - places.min(least_for_places));
    // A stub of a place would say nothing.
    if room - names < places.min(LEAST_PLACE_COLUMNS) { [room, 0] } else { [names, room - names] }
}

/// A place loses its start, since its line and its standing are at the end.
pub fn cut_place(place: &str, columns: usize) -> String {
    cut(&String::from_iter(place.chars().rev()), columns).chars().rev().collect()
}

/// Draws the lines of a tree. Says whether it was too deep for each call to be indented: then an only callee stands
/// right below its caller.
pub fn add_guides(entries: &mut [Entry], rows: &[DrillRow]) -> bool {
    let parent_of = |row: &DrillRow| if let Detail::Node { parent, .. } = row.detail { parent } else { None };
    let mut children = vec![0; rows.len()];
    let mut depths = vec![0; rows.len()];
    for (index, row) in rows.iter().enumerate() {
        if let Some(parent) = parent_of(row) {
            children[parent] += 1;
            depths[index] = depths[parent] + 1;
        }
    }
    let most_steps = layout::columns().map_or(MOST_GUIDE_COLUMNS, |columns| columns.saturating_sub(40) / 2) / 2;
    let is_compact = depths.iter().any(|&depth| depth > most_steps);

    let mut seen = vec![0; rows.len()];
    // What stands before the rows below each row, as one step for each level that is indented.
    let mut below: Vec<Vec<&str>> = vec![Vec::new(); rows.len()];
    for (index, row) in rows.iter().enumerate() {
        let Some(parent) = parent_of(row) else { continue };
        seen[parent] += 1;
        let mut steps = below[parent].clone();
        below[index] = steps.clone();
        if is_compact && children[parent] == 1 {
            steps.push("↳");
        } else if seen[parent] == children[parent] {
            steps.push("└ ");
            below[index].push("  ");
        } else {
            steps.push("├ ");
            below[index].push("│ ");
        }
        let skipped = steps.len().saturating_sub(most_steps.max(2));
        entries[index].guide = match skipped {
            0 => steps.concat(),
            _ => format!("{:<4}{}", format!("+{}", skipped + 2), steps[(skipped + 2).min(steps.len() - 1)..].concat()),
        };
    }
    is_compact
}
