//! The views that are rows: functions, the call tree, callers and callees, findings, the verdict and the keys.

use super::keys::HELP;
use super::state::State;
use super::theme::{CHOSEN, QUIET, STRONG};
use crate::cli::terminal::layout::{cell, cut};
use crate::cli::terminal::table::Entry;
use emberline_shared::analysis::Kind;
use emberline_shared::quality::Sampler;
use emberline_shared::query::{FindingsQuery, Query, Scale, Tab};
use emberline_shared::text::{printable, units};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};

/// Two shares with their margins, and the cursor.
const FIGURE_COLUMNS: usize = 1 + 2 * "100.0% +10.0 ".len();
const MOST_PLACE_COLUMNS: usize = 32;

struct Row {
    own: f64,
    total: f64,
    name: String,
    style: Style,
    place: String,
}

fn name_and_place_columns(area: Rect) -> (usize, usize) {
    let room = usize::from(area.width).saturating_sub(FIGURE_COLUMNS);
    let place = (room / 3).min(MOST_PLACE_COLUMNS);
    (room - place, place)
}

fn titles(area: Rect, name: &str, place: &str) -> Line<'static> {
    let (name_columns, _) = name_and_place_columns(area);
    Line::styled(
        format!(" {:>6} {:<5} {:>6} {:<5} {}{place}", "Self", "", "Total", "", cell(name, name_columns)),
        QUIET,
    )
}

fn line_of(area: Rect, scale: &Scale, row: Row, is_chosen: bool) -> Line<'static> {
    let (name_columns, place_columns) = name_and_place_columns(area);
    let mut spans = vec![Span::raw(if is_chosen { ">" } else { " " })];
    for weight in [row.own, row.total] {
        spans.push(Span::raw(format!("{:>6} ", scale.percent(weight))));
        spans.push(Span::styled(format!("{:<5} ", scale.margin(weight)), QUIET));
    }
    spans.push(Span::styled(cell(&row.name, name_columns.saturating_sub(1)) + " ", row.style));
    spans.push(Span::styled(crate::cli::terminal::table::cut_place(&row.place, place_columns), QUIET));
    Line::from(spans).style(if is_chosen { CHOSEN } else { Style::new() })
}

/// The functions, or the call tree.
pub fn draw_table(buffer: &mut Buffer, area: Rect, state: &mut State) {
    state.height = area.height.saturating_sub(1).into();
    let extent = state.table(0..0);
    state.top = state.top.min(extent.count.saturating_sub(state.height));
    if let Some(row) = extent.selected {
        state.reveal(row);
    }
    let table = state.table(state.top..state.top + state.height);
    // A deep tree is moved left, as far as leaves the selected row room for its name.
    let most_indent = name_and_place_columns(area).0 as u32 / 3;
    let chosen_depth = table
        .selected
        .and_then(|row| table.rows.get(row.checked_sub(table.first)? as usize))
        .map_or(0, |row| row.depth);
    let shift = chosen_depth.saturating_sub(most_indent / 2);

    let title = match (state.view.tab, shift) {
        (Tab::Tree, 1..) => format!("Function (from level {shift})"),
        (Tab::Tree, _) => "Function".into(),
        _ => format!("Function ({})", units::count(table.count.into())),
    };
    let mut lines = vec![titles(area, &title, "Where")];
    for (index, row) in (table.first..).zip(table.rows) {
        let sign = match row.open {
            _ if state.view.tab != Tab::Tree => "",
            Some(true) => "- ",
            Some(false) => "+ ",
            None => "  ",
        };
        let indent = if row.depth < shift {
            "<".into()
        } else {
            " ".repeat((row.depth - shift) as usize + usize::from(shift > 0))
        };
        let style = if row.matched { state.theme.matched() } else { state.theme.name(row.kind) };
        let shown = Row {
            own: row.own,
            total: row.total,
            name: format!("{indent}{sign}{}", row.label),
            style,
            place: row.place,
        };
        lines.push(line_of(area, &table.scale, shown, table.selected == Some(index)));
    }
    Paragraph::new(lines).render(area, buffer);
}

pub fn draw_neighbours(buffer: &mut Buffer, area: Rect, state: &mut State) {
    let scale = Scale::of(&state.session.scope(&state.view.filter));
    let Some(drills) = state.neighbours() else {
        return Line::styled("Select a function first: 4 lists them.", QUIET).render(area, buffer);
    };
    state.cursor = state.cursor.min((drills[0].rows.len() + drills[1].rows.len()).saturating_sub(1));
    let mut lines = Vec::new();
    let mut index = 0;
    // Both lists are always in view, so each has half of the room, and what the other leaves.
    let room = usize::from(area.height).saturating_sub(2);
    let for_callers = drills[0].rows.len().min((room / 2).max(room.saturating_sub(drills[1].rows.len())));
    let sections = [("Callers", "Calls it at", for_callers), ("Callees", "Called at", room - for_callers)];
    for (drill, (title, place_title, room)) in drills.iter().zip(sections) {
        lines.push(titles(area, &format!("{title} ({})", drill.rows.len()), place_title));
        let cursor = state.cursor.checked_sub(index).filter(|&cursor| cursor < drill.rows.len());
        let first = cursor.map_or(0, |cursor| (cursor + 1).saturating_sub(room));
        for (own_index, drilled) in drill.rows.iter().enumerate().skip(first).take(room) {
            let row = &drilled.row;
            let style = state.theme.name(row.kind);
            let shown =
                Row { own: row.own, total: row.total, name: row.label.clone(), style, place: Entry::of(drilled).place };
            lines.push(line_of(area, &scale, shown, cursor == Some(own_index)));
        }
        index += drill.rows.len();
    }
    Paragraph::new(lines).render(area, buffer);
}

fn draw_prose(buffer: &mut Buffer, area: Rect, lines: Vec<Line>, top: &mut u32) {
    let rows: usize = lines.iter().map(|line| line.width() / usize::from(area.width.max(20) - 10) + 1).sum();
    *top = (*top).min(rows.saturating_sub(area.height.into()) as u32);
    Paragraph::new(lines).wrap(Wrap { trim: false }).scroll((*top as u16, 0)).render(area, buffer);
}

fn prose(text: &str, style: Style) -> Line<'static> {
    Line::styled(printable(text).into_owned(), style)
}

pub fn draw_findings(buffer: &mut Buffer, area: Rect, state: &mut State) {
    let findings = FindingsQuery(state.filter()).answer(&mut state.session);
    state.cursor = state.cursor.min(findings.len().saturating_sub(1));
    let mut lines = Vec::new();
    for (index, finding) in findings.iter().enumerate() {
        let is_chosen = index == state.cursor;
        let title = format!("{} {}. {}", if is_chosen { ">" } else { " " }, index + 1, finding.title);
        lines.push(prose(&title, if is_chosen { CHOSEN } else { STRONG }));
        if is_chosen {
            lines.extend([prose(&finding.message, Style::new()), prose(&finding.advice, QUIET)]);
        }
    }
    if findings.is_empty() {
        lines.push(prose("Nothing stands out.", QUIET));
    }
    draw_prose(buffer, area, lines, &mut 0);
}

pub fn draw_verdict(buffer: &mut Buffer, area: Rect, state: &mut State) {
    let quality = state.session.quality(&state.view.filter);
    let mut lines = vec![prose(&format!("The verdict: {}", quality.headline()), STRONG)];
    lines.extend(
        Sampler::sentence(&Sampler::all_in(&state.session.profile)).map(|sentence| prose(&sentence, Style::new())),
    );
    if !quality.exact && quality.samples.is_some() {
        lines.push(prose("Each ± is in percentage points, and takes in the 95% interval of its share.", Style::new()));
    }
    for message in quality.messages() {
        lines.extend([Line::default(), prose(&format!("! {message}"), state.theme.doubt())]);
    }
    draw_prose(buffer, area, lines, &mut state.cover_top);
}

pub fn draw_help(buffer: &mut Buffer, area: Rect, state: &mut State) {
    let line = |(keys, effect): (&str, &str)| {
        Line::from(vec![
            Span::styled(cell(keys, 11), STRONG),
            Span::raw(cut(effect, usize::from(area.width).saturating_sub(11))),
        ])
    };
    let mut lines = Vec::from(HELP.map(line));
    if state.theme.has_colour {
        let kinds = Kind::ALL.map(|kind| Span::styled(format!(" {} ", kind.label()), state.theme.frame(kind, 0)));
        lines.push(Line::from(Vec::from(kinds)));
    }
    draw_prose(buffer, area, lines, &mut state.cover_top);
}
