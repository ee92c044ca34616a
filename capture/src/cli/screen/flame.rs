//! The flame graph, one frame a line of text, with its root at the top.

use super::state::State;
use super::theme::{CHOSEN, QUIET};
use crate::cli::terminal::layout::cut;
use emberline_shared::query::{Chart, ChartBox, ChartKind, ChartQuery, Query, Window};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use std::ops::Range;
use unicode_width::UnicodeWidthStr;

/// The chart sends the labels of boxes from 12 pixels on, and one of three columns has room for a little of its own.
const PIXELS_PER_COLUMN: f64 = 4.0;

fn ask(state: &mut State, window: Window, columns: u16, rows: Range<u32>) -> Chart {
    let view = &state.view;
    let query = ChartQuery {
        filter: state.filter(),
        kind: ChartKind::Tree(view.tree_kind(), view.order),
        shares: false,
        search: view.search.clone(),
        zoom: view.zoom,
        selection: view.selection,
        window,
        width_px: f64::from(columns) * PIXELS_PER_COLUMN,
        rows,
    };
    query.answer_uncompared(&mut state.session)
}

pub fn draw(buffer: &mut Buffer, area: Rect, state: &mut State) {
    let places = ask(state, Window::WHOLE, 1, 0..0);
    let mut window = places.zoomed.map_or(Window::WHOLE, |place| place.span);
    if let Some(selected) = places.selected {
        // The zoom follows a selection that leaves it.
        let middle = (selected.span.start + selected.span.end) / 2.0;
        if selected.span.width() > window.width() * 1.000_001 || !(window.start..=window.end).contains(&middle) {
            state.view.zoom = state.view.selection.map(|target| target.spot);
            window = selected.span;
        }
        // Some of what the selection calls stays in view below it.
        state.reveal(selected.row + u32::from(area.height) / 2);
        state.reveal(selected.row.saturating_sub(1));
    }
    let chart = ask(state, window, area.width, state.top..state.top + u32::from(area.height));
    if chart.boxes.is_empty() && state.top > 0 {
        state.top = 0;
        return draw(buffer, area, state);
    }
    let column_of =
        |share: f64| (((share - window.start) / window.width()).clamp(0.0, 1.0) * f64::from(area.width)).round() as u16;
    for found in &chart.boxes {
        let columns = column_of(found.place.span.start)..column_of(found.place.span.end);
        let y = area.y + (found.place.row - state.top) as u16;
        let text = text_of(&chart, found, columns.len(), state.theme.has_colour);
        let style = if found.matched { state.theme.matched() } else { state.theme.frame(found.kind, found.shade) };
        buffer.set_string(area.x + columns.start, y, text, style);
    }
    // It is marked last, and in one column at least, so that even a sliver shows where it is.
    if let Some(place) =
        chart.selected.filter(|place| (state.top..state.top + u32::from(area.height)).contains(&place.row))
    {
        let start = column_of(place.span.start).min(area.width.saturating_sub(1));
        let marked = Rect::new(
            area.x + start,
            area.y + (place.row - state.top) as u16,
            (column_of(place.span.end) - start).max(1),
            1,
        );
        buffer.set_style(marked, CHOSEN);
        buffer.set_string(marked.x, marked.y, ">", CHOSEN);
    }
    if chart.boxes.is_empty() {
        buffer.set_stringn(
            area.x,
            area.y,
            "No samples are left. Backspace removes the last transform.",
            area.width.into(),
            QUIET,
        );
    }
}

/// Without colour, only brackets and dots show where a box starts and ends.
fn text_of(chart: &Chart, found: &ChartBox, columns: usize, has_colour: bool) -> String {
    let label = found.label.map_or("", |index| &chart.labels[index as usize]);
    match columns {
        0 => String::new(),
        _ if has_colour => {
            let label = short_label(label, columns - 1);
            format!("▏{label}{}", " ".repeat(columns - 1 - label.width()))
        }
        1 => "|".into(),
        _ => {
            let label = short_label(label, columns - 2);
            format!("[{label}{}]", ".".repeat(columns - 2 - label.width()))
        }
    }
}

/// Where a label does not fit, its class goes before its method does.
fn short_label(label: &str, columns: usize) -> String {
    let path = label.split(['(', '<', ' ']).next().unwrap_or(label);
    let own_start = path.rfind("::").map(|at| at + 2).or(path.rfind('.').map(|at| at + 1));
    match own_start.filter(|&start| label.width() > columns && start < path.len()) {
        Some(start) => cut(&label[start..], columns),
        None => cut(label, columns),
    }
}
