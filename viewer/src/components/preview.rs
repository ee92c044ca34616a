//! The card over a hovered frame: its figures, and its source around the costliest line.

use super::figures::{figures, kind_chip};
use super::listing::{Listing, excerpt};
use super::provenance::{file_heading, no_source};
use super::source_change;
use crate::browser;
use crate::state::{Anchor, Pointed, Shared, use_page, use_query, use_window_event};
use emberline_shared::query::{Details, DetailsQuery, Reading, ReadingQuestion};
use gloo::events::EventListener;
use yew::prelude::*;

const WIDTH_PX: f64 = 760.0;
const USUAL_HEIGHT_PX: f64 = 400.0;
const MARGIN_PX: f64 = 8.0;

/// Below the anchor if the card fits there, else on the side with more room; never past the window.
pub fn placement(anchor: Anchor, width: f64, usual_height: f64) -> String {
    let (window_width, window_height) = browser::window_size();
    let width = width.min(window_width - 2.0 * MARGIN_PX);
    let left = (anchor.x - 24.0).min(window_width - width - MARGIN_PX).max(MARGIN_PX);
    let (above, below) = (anchor.top - 2.0 * MARGIN_PX, window_height - anchor.bottom - 2.0 * MARGIN_PX);
    let (side, offset, room) = match below >= usual_height.min(above) {
        true => ("top", anchor.bottom + MARGIN_PX, below),
        false => ("bottom", window_height - anchor.top + MARGIN_PX, above),
    };
    format!("left:{left}px;width:{width}px;{side}:{offset}px;max-height:{room}px")
}

#[derive(Clone, PartialEq)]
struct State {
    pointed: Option<Pointed>,
    pinned: bool,
    with_source: bool,
    held: Option<Held>,
}

/// What the modifier that is down is doing. If it turns out to be part of a chord, that is undone or left undone.
#[derive(Clone, Copy, PartialEq)]
enum Held {
    Pinning,
    /// This waits for the key's release, since Shift also scrolls sideways and extends a selection.
    LettingGo,
    SwitchingSource,
}

enum Change {
    Point(Option<Pointed>),
    Shift,
    Alt,
    /// The modifier is for another key, or for something outside the card.
    Chord,
    /// The card was scrolled or clicked.
    Use,
    Release,
    Close,
}

impl Reducible for State {
    type Action = Change;

    fn reduce(self: std::rc::Rc<Self>, change: Change) -> std::rc::Rc<Self> {
        let mut state = Self::clone(&self);
        let closed = Self { pointed: None, pinned: false, with_source: state.with_source, held: None };
        match change {
            Change::Point(_) if state.pinned => {}
            Change::Point(pointed) => state.pointed = pointed,
            Change::Shift | Change::Alt if state.pointed.is_none() => {}
            Change::Shift if state.pinned => state.held = Some(Held::LettingGo),
            Change::Shift => {
                state.pinned = true;
                state.held = Some(Held::Pinning);
            }
            Change::Alt => {
                state.with_source ^= true;
                state.held = Some(Held::SwitchingSource);
            }
            Change::Chord => match state.held.take() {
                Some(Held::Pinning) => state.pinned = false,
                Some(Held::SwitchingSource) => state.with_source ^= true,
                Some(Held::LettingGo) | None => {}
            },
            Change::Release if state.held == Some(Held::LettingGo) => state = closed,
            Change::Use | Change::Release => state.held = None,
            Change::Close => state = closed,
        }
        state.into()
    }
}

#[component]
pub fn Preview() -> Html {
    let page = use_page();
    let state = use_reducer_eq(|| State { pointed: None, pinned: false, with_source: true, held: None });
    let dispatcher = state.dispatcher();
    let send = Callback::from(move |change| dispatcher.dispatch(change));
    page.channels.preview.listen(send.reform(Change::Point));
    let keys = send.clone();
    use_window_event(
        "keydown",
        Callback::from(move |event: KeyboardEvent| match event.key().as_str() {
            _ if event.repeat() => {}
            "Alt" => keys.emit(Change::Alt),
            "Shift" => keys.emit(Change::Shift),
            "Escape" => keys.emit(Change::Close),
            _ => keys.emit(Change::Chord),
        }),
    );
    use_window_event(
        "keyup",
        send.reform(|event: KeyboardEvent| {
            // Alone, Alt would move the focus to the browser's menu.
            if event.key() == "Alt" {
                event.prevent_default();
            }
            Change::Release
        }),
    );
    use_window_event("blur", send.reform(|_: Event| Change::Chord));
    use_window_event(
        "pointerdown",
        send.reform(|event: MouseEvent| match browser::is_within(&event, ".preview") {
            true => Change::Use,
            false if event.shift_key() => Change::Chord,
            false => Change::Close,
        }),
    );
    // It is passive, so that no scroll has to wait for it.
    let wheel = send.reform(|is_within| if is_within { Change::Use } else { Change::Chord });
    use_memo((), |()| {
        EventListener::new(&gloo::utils::window(), "wheel", move |event| {
            wheel.emit(browser::is_within(event, ".preview"))
        })
    });
    use_effect_with((page.view.filter.clone(), page.view.tab), {
        let send = send.clone();
        move |_| send.emit(Change::Close)
    });

    let query = |pointed: &Pointed| {
        ReadingQuestion(DetailsQuery {
            filter: page.counted(),
            target: pointed.target,
            order: page.view.order,
            whole: false,
        })
    };
    let answer = use_query(&page, state.pointed.as_ref().filter(|_| !page.is_comparison()).map(query));
    let lines = if state.pinned { source_change::PANEL_LINES } else { source_change::PREVIEW_LINES };
    let change = use_query(
        &page,
        state
            .pointed
            .as_ref()
            .filter(|_| page.is_comparison())
            .map(|pointed| source_change::query(&page, pointed.target, lines)),
    );
    let Some(pointed) = &state.pointed else { return html! {} };
    let (heading, body) = match (&answer, answer.as_deref(), change.as_deref()) {
        (Some(answer), Some(Some(details)), _) => {
            (heading(&page, details, pointed), source(&page, details, answer, state.pinned))
        }
        (_, _, Some(Some(change))) => (source_change::heading(&change.source), source_change::lines(change)),
        _ => return html! {},
    };

    let (target, store) = (pointed.target, page.store.clone());
    let open = send.reform(move |_| {
        store.edit(&|view| view.select(target));
        Change::Close
    });
    html! {
        <div role="tooltip" class={classes!("card", "preview", state.pinned.then_some("pinned"))} ~style={placement(pointed.anchor, WIDTH_PX, USUAL_HEIGHT_PX)}>
            {heading}
            {state.with_source.then_some(body)}
            <footer>
                <span><kbd>{"Alt"}</kbd>{"/"}<kbd>{"Option"}</kbd>{if state.with_source { " hides the source" } else { " shows the source" }}</span>
                <span><kbd>{"Shift"}</kbd>{if state.pinned { " lets go" } else { " pins this card" }}</span>
                if state.pinned {
                    <button class="primary" onclick={open}>{"Open"}</button>
                }
            </footer>
        </div>
    }
}

fn heading(page: &crate::state::Page, details: &Details, pointed: &Pointed) -> Html {
    html! {
        <header>
            <div class="full-name">{&details.name}</div>
            <div class="facts">{kind_chip(page, details)}{pointed.remark.as_ref().map(|remark| html! { <span>{remark}</span> })}</div>
            {figures(details)}
        </header>
    }
}

fn source(page: &crate::state::Page, details: &Reading, answer: &Shared<Option<Reading>>, pinned: bool) -> Html {
    let body = match &details.source {
        Some(source) if source.line_count > 0 && pinned => {
            html! { <Listing reading={answer.clone()} line={source.line} /> }
        }
        Some(source) if source.line_count > 0 => excerpt(page, details, source),
        _ => no_source(page, details, pinned),
    };
    html! { <>{details.source.as_ref().map(|source| file_heading(page, source, source.line, pinned))}{body}</> }
}
