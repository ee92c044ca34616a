//! The selected frame's source, with the figures of each line.

use super::state::State;
use super::theme::{CHOSEN, QUIET};
use emberline_shared::profile::Trust;
use emberline_shared::query::{Query, Reading, Source, TextQuery};
use emberline_shared::source::supply;
use emberline_shared::text::{base_name, printable};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};

/// `]` passes over lines with less of the frame's cost.
const LEAST_HOT_SHARE: f64 = 0.01;

fn marked_line(state: &State, source: &Source) -> u32 {
    state.view.line.or(source.line).unwrap_or(1)
}

pub fn move_line(state: &mut State, lines: i64) {
    let Some(reading) = state.reading() else { return };
    if let Some(source) = &reading.source {
        let line = i64::from(marked_line(state, source)) + lines;
        state.view.line = Some(line.clamp(1, source.line_count.max(1).into()) as u32);
    }
}

/// The hot lines are visited from the costliest down.
pub fn visit_hot_line(state: &mut State, steps: isize) {
    let Some(reading) = state.reading() else { return };
    let Some(source) = &reading.source else { return };
    let mut hot =
        Vec::from_iter(source.costs.iter().filter(|cost| cost.total.weight >= LEAST_HOT_SHARE * reading.total.weight));
    hot.sort_by(|a, b| b.total.weight.total_cmp(&a.total.weight));
    if hot.is_empty() {
        return;
    }
    let present = hot.iter().position(|cost| cost.line == marked_line(state, source));
    let next = present.map_or(0, |index| (index as isize + steps).rem_euclid(hot.len() as isize) as usize);
    state.view.line = Some(hot[next].line);
    state.notice = Some(format!("Hot line {} of {}", next + 1, hot.len()));
}

pub fn draw(buffer: &mut Buffer, area: Rect, state: &mut State, reading: &Reading) {
    let Some(source) = &reading.source else {
        let text = format!("No source: it has no line information. It is in {}.", printable(&reading.package));
        return Line::styled(text, QUIET).render(area, buffer);
    };
    let paths = if reading.target.tree.is_some() { "this call path" } else { "all call paths" };
    let is_sound = matches!(source.file.trust, Trust::Verified | Trust::Likely) && source.line_count > 0;
    let mut lines = vec![Line::from(vec![
        Span::styled(format!("{:>6} {:>6} {:>5}   ", "Self", "Total", "Line"), QUIET),
        Span::raw(format!("{} ", printable(base_name(&source.file.path)))),
        Span::styled(supply::badge(&source.file), if is_sound { QUIET } else { state.theme.doubt() }),
        Span::styled(format!(" · {paths}"), QUIET),
    ])];
    let room = u32::from(area.height.saturating_sub(1));
    if !is_sound {
        // Figures beside a text that is not the one that ran would blame the wrong lines.
        let mut costs = source.costs.clone();
        costs.sort_by(|a, b| b.total.weight.total_cmp(&a.total.weight));
        for cost in costs.iter().take((room / 2) as usize) {
            lines.push(Line::from(margin(state, reading, source, cost.line, false)));
        }
        lines.push(Line::styled(printable(&source.file.evidence).into_owned(), QUIET));
        return Paragraph::new(lines).wrap(Wrap { trim: false }).render(area, buffer);
    }

    let marked = marked_line(state, source);
    let last_start = (source.line_count + 1).saturating_sub(room).max(1);
    let first = marked.saturating_sub(room / 2).clamp(1, last_start);
    let text = TextQuery { file: source.id, first, count: room }.answer(&mut state.session);
    // Deep nesting would push the code out of a narrow screen, so the indentation that all lines share is left out.
    let plain = Vec::from_iter(text.lines.iter().map(|spans| crate::cli::annotation_json::text_of(spans)));
    let indents =
        plain.iter().filter(|line| !line.trim().is_empty()).map(|line| line.len() - line.trim_start_matches(' ').len());
    let shared_indent = indents.min().unwrap_or(0);
    for (number, spans) in (first..).zip(text.lines) {
        let mut pieces = margin(state, reading, source, number, number == marked);
        let mut to_skip = shared_indent;
        for span in spans {
            let skipped = to_skip.min(span.text.len() - span.text.trim_start_matches(' ').len());
            to_skip -= skipped;
            pieces.push(Span::styled(span.text[skipped..].to_string(), state.theme.token(span.token)));
        }
        lines.push(Line::from(pieces));
    }
    Paragraph::new(lines).render(area, buffer);
}

fn margin(state: &State, reading: &Reading, source: &Source, number: u32, is_marked: bool) -> Vec<Span<'static>> {
    let (own, total) = source.cost_of(number).map_or((0.0, 0.0), |cost| (cost.own.weight, cost.total.weight));
    let total = if reading.has_call_lines { total } else { 0.0 };
    let [own, total] =
        [own, total].map(|weight| if weight != 0.0 { reading.scale.percent(weight) } else { String::new() });
    let is_hottest = reading.has_hot_line && source.line == Some(number);
    vec![
        Span::styled(format!("{own:>6} {total:>6} "), if is_hottest { state.theme.hot() } else { Style::new() }),
        Span::styled(format!("{number:>5}"), if is_marked { CHOSEN } else { QUIET }),
        Span::styled(if is_marked { " > " } else { " │ " }, QUIET),
    ]
}
