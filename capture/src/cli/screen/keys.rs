//! What each key does. Where the page has a key for the same thing, it is that key.

use super::source;
use super::state::{Cover, State};
use emberline_shared::analysis::{FunctionRef, GroupBy, Transform, TreeKind};
use emberline_shared::query::{Column, FindingsQuery, Panel, Query, Sort, Step, Tab, Target, View};
use emberline_shared::view::Fold;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

/// Each step looks its frame up from the root, so End stops here in a very deep recursion.
const MOST_STEPS: u64 = 1000;

pub const HELP: [(&str, &str); 25] = [
    ("1  3  4", "Flame graph, call tree, functions"),
    ("5  w", "Callers and callees of the selection"),
    ("Arrows", "Walk the frames or the rows; also PgUp, PgDn, Home, End"),
    ("Enter", "Zoom to the frame; in a table, go to the row"),
    ("0  Esc", "Reset the zoom; Esc also goes back, and ends a search"),
    ("s  W", "Source, on the whole screen"),
    ("]  [", "Next and previous hot line"),
    ("A", "Source of this call path, or of all"),
    ("b", "Show or hide the source below"),
    ("/  n  N", "Search; next and previous match"),
    ("i", "Invert"),
    ("o", "Heaviest first; in the functions, by self or total"),
    ("y", "My code: charge libraries to your lines"),
    ("g", "Group by function, line, file or module"),
    ("M", "Next metric"),
    ("F  f", "Focus on this subtree; on this function"),
    ("m  d", "Merge this function; drop its samples"),
    ("C", "Collapse its module"),
    ("r  l", "Collapse recursion; hide inlined frames"),
    ("G  p", "Merge generics; hide plumbing"),
    ("Backspace", "Remove the last transform"),
    ("!", "Findings"),
    ("v", "The verdict"),
    ("Ctrl-Z", "Suspend"),
    ("q", "Quit, and print the link to this view"),
];

pub enum Outcome {
    GoOn,
    Suspend,
    Quit,
}

pub fn press(state: &mut State, key: KeyEvent) -> Outcome {
    state.notice = None;
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        match key.code {
            KeyCode::Char('c' | '\\' | '4') => return Outcome::Quit,
            KeyCode::Char('z') => return Outcome::Suspend,
            KeyCode::Char('h') => return press(state, KeyCode::Backspace.into()),
            KeyCode::Char('j') => return press(state, KeyCode::Enter.into()),
            _ => return Outcome::GoOn,
        }
    }
    // A terminal sends Alt with a key as Esc before it, so Esc and a quick next key arrive as that.
    if key.modifiers.contains(KeyModifiers::ALT) {
        press(state, KeyCode::Esc.into());
    }
    let shape_before = (state.filter(), state.view.tab, state.view.inverted);
    match key.code {
        code if state.is_typing => type_search(state, code),
        KeyCode::Char('q') => return Outcome::Quit,
        KeyCode::Char(letter) => press_letter(state, letter),
        KeyCode::Backspace => drop(state.view.filter.shape.transforms.pop()),
        KeyCode::Esc => go_back(state),
        KeyCode::Enter => enter(state),
        code => move_by(state, code),
    }
    if shape_before != (state.filter(), state.view.tab, state.view.inverted) {
        state.cursor = 0;
        if shape_before.0.shape.group_by != state.view.filter.shape.group_by {
            state.view.line = None;
        }
        state.settle_selection();
    }
    Outcome::GoOn
}

fn type_search(state: &mut State, code: KeyCode) {
    match code {
        KeyCode::Char(letter) => state.view.search.push(letter),
        KeyCode::Backspace => drop(state.view.search.pop()),
        KeyCode::Esc => {
            state.view.search.clear();
            state.is_typing = false;
        }
        KeyCode::Enter => {
            state.is_typing = false;
            state.next_match = 0;
            if !state.view.search.is_empty() {
                state.visit_match(0);
            }
        }
        _ => {}
    }
}

fn press_letter(state: &mut State, letter: char) {
    let view = &mut state.view;
    match letter {
        '1' => show_tab(state, Tab::Flame),
        '3' => show_tab(state, Tab::Tree),
        '4' => show_tab(state, Tab::Functions),
        '5' | 'w' => show_tab(state, Tab::Sandwich),
        '2' | '6' | '7' | 'a' => {
            state.notice = Some("That view is only in the page. q prints the command that opens the page.".into())
        }
        's' | 'W' => toggle_cover(state, Cover::Source),
        '!' => toggle_cover(state, Cover::Findings),
        'v' => toggle_cover(state, Cover::Verdict),
        '?' => toggle_cover(state, Cover::Help),
        'b' => view.panel = if view.panel == Panel::Closed { Panel::Source } else { Panel::Closed },
        '/' => {
            view.search.clear();
            state.is_typing = true;
            state.cover = None;
        }
        'n' => state.visit_match(1),
        'N' => state.visit_match(-1),
        ']' => source::visit_hot_line(state, 1),
        '[' => source::visit_hot_line(state, -1),
        'A' => {
            let kind = view.tree_kind();
            if let Some(target) = &mut view.selection {
                target.tree = if target.tree.is_some() { None } else { Some(kind) };
            }
        }
        '0' => view.zoom = None,
        'i' => {
            view.inverted ^= true;
            view.zoom = None;
            state.top = 0;
        }
        'o' if view.tab == Tab::Functions => {
            let column = if view.sort.column == Column::Own { Column::Total } else { Column::Own };
            view.sort = Sort { column, reversed: false };
            state.move_in_table(i32::MIN.into());
        }
        'o' => view.toggle_order(),
        'y' => view.filter.shape.my_code ^= true,
        'g' => view.group_by_next(),
        'M' => next_metric(state),
        'r' => view.toggle_transform(Transform::CollapseRecursion),
        'l' => view.toggle_transform(Transform::HideInlined),
        'G' => view.toggle_transform(Transform::MergeGenerics),
        'p' => view.toggle_transform(Transform::HidePlumbing),
        'F' | 'f' | 'm' | 'd' | 'C' => transform_frame(state, letter),
        _ => state.notice = Some("? lists the keys.".into()),
    }
}

fn show_tab(state: &mut State, tab: Tab) {
    state.view.tab = tab;
    state.cover = None;
    state.top = 0;
    // The table is opened to see what costs most, and the trunk that is selected at first is far down in it.
    if tab == Tab::Functions && !state.has_moved {
        state.move_in_table(i32::MIN.into());
    }
}

fn toggle_cover(state: &mut State, cover: Cover) {
    state.cover = Some(cover).filter(|_| state.cover != Some(cover));
    state.cover_top = 0;
    state.cursor = 0;
}

fn next_metric(state: &mut State) {
    let current = state.session.scope(&state.view.filter).metric.clone();
    let metrics = state.session.profile.metrics();
    let index = metrics.iter().position(|metric| metric.name == current).unwrap_or(0);
    state.view.choose_metric(Some(metrics[(index + 1) % metrics.len()].name.clone()));
}

fn transform_frame(state: &mut State, letter: char) {
    let Some(frame) = state.reading() else {
        state.notice = Some("Select a frame first.".into());
        return;
    };
    let view = &mut state.view;
    let is_one_function = matches!(view.filter.shape.group_by, GroupBy::Function | GroupBy::Line);
    let function = FunctionRef::Id(frame.function);
    match letter {
        'C' => view.add_transform(Transform::CollapseModule(frame.package.clone())),
        'F' if is_one_function || frame.target.tree == Some(TreeKind::TopDown) => {
            view.focus_on_subtree(frame.target, frame.function);
        }
        _ if !is_one_function => state.notice = Some("That acts on one function. g groups by function again.".into()),
        'f' => view.add_transform(Transform::FocusFunction(function)),
        'm' => view.take_out(frame.target, Transform::Merge(function)),
        _ => view.take_out(frame.target, Transform::Drop(function)),
    }
}

fn go_back(state: &mut State) {
    if state.cover.take().is_some() {
        return;
    }
    if state.view.zoom.take().is_none() {
        state.view.search.clear();
    }
}

fn enter(state: &mut State) {
    match (state.cover, state.view.tab) {
        (Some(Cover::Findings), _) => {
            let findings = FindingsQuery(state.filter()).answer(&mut state.session);
            if let Some(link) = findings.get(state.cursor).and_then(|finding| finding.link.as_deref()) {
                state.view = View { tab: Tab::Functions, ..View::from_fragment(link) };
                state.cover = Some(Cover::Source);
            }
        }
        (Some(_), _) => state.cover = None,
        (None, Tab::Flame) => state.view.zoom = state.view.selection.map(|target| target.spot),
        (None, Tab::Sandwich) => {
            let rows = state.neighbours().into_iter().flatten().flat_map(|drill| drill.rows);
            if let Some(spot) = rows.filter_map(|row| row.spot).nth(state.cursor) {
                state.select(Target { spot, tree: None });
                state.cursor = 0;
            }
        }
        (None, _) => toggle_cover(state, Cover::Source),
    }
}

fn move_by(state: &mut State, code: KeyCode) {
    let page = i64::from(state.height.max(2) - 1);
    let rows = match code {
        KeyCode::Up => -1,
        KeyCode::Down => 1,
        KeyCode::PageUp => -page,
        KeyCode::PageDown => page,
        KeyCode::Home => i32::MIN.into(),
        KeyCode::End => i32::MAX.into(),
        KeyCode::Left | KeyCode::Right => 0,
        _ => return,
    };
    let moved = |row: i64| (row + rows).clamp(0, i32::MAX.into());
    state.has_moved = true;
    match (state.cover, state.view.tab, code) {
        (Some(Cover::Source), ..) => source::move_line(state, rows),
        (Some(Cover::Findings), ..) | (None, Tab::Sandwich, _) => state.cursor = moved(state.cursor as i64) as usize,
        (Some(_), ..) => state.cover_top = moved(state.cover_top.into()) as u32,
        (None, Tab::Flame, KeyCode::Left) => drop(state.step(Step::Previous)),
        (None, Tab::Flame, KeyCode::Right) => drop(state.step(Step::Next)),
        (None, Tab::Flame, _) => {
            let step = if rows < 0 { Step::Parent } else { Step::Child };
            let mut left = rows.unsigned_abs().min(MOST_STEPS);
            while left > 0 && state.step(step) {
                left -= 1;
            }
        }
        (None, Tab::Tree, KeyCode::Left) => state.fold(Fold::Closed),
        (None, Tab::Tree, KeyCode::Right) => state.fold(Fold::Opened),
        (None, ..) => state.move_in_table(rows),
    }
}
