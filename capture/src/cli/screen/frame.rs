//! Lays the screen out: the heading, the main view, the selection with its source, and the bottom line.

use super::state::{Cover, State};
use super::theme::{CHOSEN, QUIET, STRONG};
use super::{flame, lists, source};
use crate::cli::terminal::layout::cut;
use emberline_shared::analysis::{GroupBy, Search};
use emberline_shared::query::{Panel, Query, Reading, Status, StatusQuery, Tab};
use emberline_shared::text::{printable, units};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

const LEAST_COLUMNS: u16 = 40;
const LEAST_ROWS: u16 = 10;
/// With fewer rows, the source is shown only on the whole screen.
const ROWS_FOR_PANEL: u16 = 18;
const TABS: [(Tab, &str); 4] =
    [(Tab::Flame, "1 Flame"), (Tab::Tree, "3 Tree"), (Tab::Functions, "4 Functions"), (Tab::Sandwich, "5 Callers")];

pub fn draw(frame: &mut Frame, state: &mut State) {
    let area = frame.area();
    if area.width < LEAST_COLUMNS || area.height < LEAST_ROWS {
        return frame.render_widget(format!("Needs {LEAST_COLUMNS}x{LEAST_ROWS}. q quits."), area);
    }
    let columns = usize::from(area.width);
    let has_panel = state.cover.is_none() && state.view.panel != Panel::Closed && area.height >= ROWS_FOR_PANEL;
    let has_source = state.reading().is_some_and(|reading| reading.source.is_some());
    let panel_rows = if has_panel && has_source { area.height / 4 } else { u16::from(has_panel) };
    let selection_rows = u16::from(matches!(state.cover, None | Some(Cover::Source)));
    let [heading, tabs, main, selection, panel, bottom] = area.layout(&Layout::vertical([
        Constraint::Length(1),
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(selection_rows),
        Constraint::Length(panel_rows),
        Constraint::Length(1),
    ]));

    let status = StatusQuery(state.filter()).answer(&mut state.session);
    frame.render_widget(heading_line(state, &status, columns), heading);
    frame.render_widget(tab_line(state, &status, columns), tabs);
    state.height = main.height.into();
    let buffer = frame.buffer_mut();
    let reading = state.reading();
    match (state.cover, state.view.tab) {
        (Some(Cover::Source), _) if let Some(reading) = &reading => source::draw(buffer, main, state, reading),
        (Some(Cover::Source), _) => {}
        (Some(Cover::Findings), _) => lists::draw_findings(buffer, main, state),
        (Some(Cover::Verdict), _) => lists::draw_verdict(buffer, main, state),
        (Some(Cover::Help), _) => lists::draw_help(buffer, main, state),
        (None, Tab::Tree | Tab::Functions) => lists::draw_table(buffer, main, state),
        (None, Tab::Sandwich) => lists::draw_neighbours(buffer, main, state),
        (None, _) => flame::draw(buffer, main, state),
    }
    if let Some(reading) = reading.as_deref().filter(|_| has_panel) {
        source::draw(buffer, panel, state, reading);
    }
    frame.render_widget(selection_line(reading.as_deref(), columns), selection);
    frame.render_widget(bottom_line(state), bottom);
}

/// The title gives way to the verdict, never the other way round.
fn heading_line(state: &State, status: &Status, columns: usize) -> Line<'static> {
    let scale = &status.scale;
    let mut facts = format!(" · {} {}", scale.amount(scale.support.total), printable(&scale.metric));
    if let Some(samples) = scale.support.samples.filter(|_| scale.metric != "samples" && columns >= 80) {
        facts += &format!(" · {}", units::counted(samples, "sample"));
    }
    let has_caveats = status.quality.messages().next().is_some();
    let verdict = format!(" · {}{}", status.quality.headline(), if has_caveats { " (v)" } else { "" });
    let room = columns.saturating_sub(facts.width() + verdict.width());
    Line::from(vec![
        Span::styled(cut(&state.session.profile.meta.title(), room), STRONG),
        Span::raw(cut(&facts, columns.saturating_sub(verdict.width()))),
        Span::styled(verdict, if has_caveats { state.theme.doubt() } else { Style::new() }),
    ])
}

/// The tabs, and all that makes the figures differ from those of the whole file.
fn tab_line(state: &State, status: &Status, columns: usize) -> Line<'static> {
    let view = &state.view;
    let samples = &view.filter.samples;
    let mut crumbs = Vec::from_iter(samples.required_labels().map(|(key, value)| format!("{key}={value}")));
    crumbs.extend((!samples.threads.is_empty()).then(|| units::counted(samples.threads.len() as u64, "thread")));
    crumbs.extend(samples.range_ns.map(|_| "Part of the time".into()));
    crumbs.extend(samples.span_choice().map(|choice| format!("In {}", choice.name)));
    crumbs.extend(view.filter.shape.my_code.then(|| "My code".into()));
    crumbs.extend(match view.filter.shape.group_by {
        GroupBy::Function => None,
        GroupBy::Line => Some("By line".into()),
        GroupBy::File => Some("By file".into()),
        GroupBy::Module => Some("By module".into()),
    });
    crumbs.extend(status.breadcrumbs.iter().cloned());
    crumbs.extend((view.inverted && state.tree_of_tab().is_some()).then(|| "Inverted".into()));
    crumbs.extend((view.zoom.is_some() && view.tab == Tab::Flame).then(|| "Zoomed".into()));
    let crumbs = crumbs.join(" › ");

    let has_room_for_all = crumbs.width() + TABS.iter().map(|(_, name)| name.len() + 2).sum::<usize>() < columns;
    let mut spans = Vec::new();
    for (tab, name) in TABS {
        if tab == view.tab {
            spans.push(Span::styled(format!("[{name}]"), STRONG));
        } else if has_room_for_all {
            spans.push(Span::styled(format!(" {name} "), QUIET));
        }
    }
    let room = columns.saturating_sub(spans.iter().map(Span::width).sum::<usize>() + 1);
    spans
        .push(Span::styled(format!(" {}", crate::cli::terminal::table::cut_place(&crumbs, room)), state.theme.doubt()));
    Line::from(spans)
}

fn selection_line(reading: Option<&Reading>, columns: usize) -> Line<'static> {
    let Some(reading) = reading else { return Line::styled("The arrow keys select a frame.", QUIET) };
    let scale = &reading.scale;
    let share = |weight| format!("{} {}", scale.percent(weight), scale.margin(weight)).trim_end().to_string();
    let mut figures = format!(" self {} · total {}", share(reading.own.weight), share(reading.total.weight));
    if columns >= 80 {
        figures += &format!(" · {}", scale.amount(reading.total.weight));
    }
    let room = columns.saturating_sub(figures.width());
    let name = if reading.name.width() <= room { &reading.name } else { &reading.label };
    Line::styled(crate::cli::terminal::layout::cell(name, room) + &figures, CHOSEN)
}

fn bottom_line(state: &mut State) -> Line<'static> {
    let search = printable(&state.view.search).into_owned();
    let mut found = String::new();
    if !search.is_empty() {
        let matches = state.matches();
        found = match Search::fault_in(&search) {
            _ if !matches.spots.is_empty() => format!("  matches {}", matches.scale.figure(matches.cost.weight)),
            Some(_) => "  no match, and no regular expression".into(),
            None => "  no match".into(),
        };
    }
    if state.is_typing {
        return Line::from(vec![
            Span::raw(format!("/{search}")),
            Span::styled(" ", CHOSEN),
            Span::styled(found, QUIET),
        ]);
    }
    if let Some(notice) = &state.notice {
        return Line::raw(format!("{notice}{found}"));
    }
    let hint = match (state.cover, state.view.tab) {
        (None, _) if !search.is_empty() => format!("/{search}{found} · n next · Esc clear"),
        (Some(Cover::Source), _) => "↑↓ scroll · ] [ hot lines · A all paths · Esc back · ? keys · q quit".into(),
        (Some(Cover::Findings), _) => "↑↓ choose · Enter go to its line · Esc back · q quit".into(),
        (Some(_), _) => "↑↓ scroll · Esc back · q quit".into(),
        (None, Tab::Flame) => "←↑↓→ move · Enter zoom · / search · i invert · s source · ? keys · q quit".into(),
        (None, Tab::Tree) => "↑↓ move · ←→ fold · / search · i invert · s source · ? keys · q quit".into(),
        (None, Tab::Sandwich) => "↑↓ move · Enter go there · s source · ? keys · q quit".into(),
        (None, _) => "↑↓ move · o sort · w callers · / search · s source · ? keys · q quit".into(),
    };
    Line::styled(hint, QUIET)
}
