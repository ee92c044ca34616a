//! The root: takes a file from wherever it comes, and shows the welcome page or the workspace.

use super::notices;
use super::welcome::Welcome;
use super::workspace::{Opened, Workspace};
use crate::state::desk::{Arrival, Change, Clerk, Desk};
use crate::state::loading::Origin;
use crate::state::supply::{Dropped, Supply};
use crate::state::{address, use_preferences, use_window_event};
use std::cell::Cell;
use web_sys::HtmlInputElement;
use yew::prelude::*;

pub const DEMO_URL: &str = "demo.ember";

#[component]
pub fn App() -> Html {
    let desk = use_reducer(Desk::default);
    let attempts = use_memo((), |()| Cell::new(0));
    let clerk = Clerk { desk: desk.dispatcher(), attempts };
    let preferences = use_preferences();
    let starter = clerk.clone();
    use_effect_with((), move |()| {
        if let Some(origin) = Origin::given() {
            starter.open(origin, Arrival::Expected, None);
        }
    });
    let is_dragging = use_drops(handler(&desk, &clerk, take_drop));
    use_window_event("popstate", handler(&desk, &clerk, |desk, clerk, _: Event| follow_history(desk, clerk)));
    let onchange = handler(&desk, &clerk, |desk, clerk, event: Event| {
        let input: HtmlInputElement = event.target_unchecked_into();
        if let Some(origin) = Origin::of_files(crate::browser::files(input.files())) {
            clerk.open(origin, arrival_of_file(desk), None);
        }
        // So that choosing the same file again, after a new recording, is a change too.
        input.set_value("");
    });

    let supplier = clerk.clone();
    let profile = desk.open.as_ref().map(|open| open.profile.clone());
    let supply = use_callback(desk.open.as_ref().map(|open| open.attempt), move |supply: Supply, _| {
        if let Some(profile) = &profile {
            supplier.supply(profile.clone(), supply);
        }
    });
    let opener = clerk.clone();
    let onopen = use_callback((), move |(origin, arrival), ()| opener.open(origin, arrival, None));
    let shown = desk.open.as_ref().and(address::parameter(address::WINDOWS));
    let history = address::parameter("history").map(|url| html! { <super::history::History {url} {shown} {onopen} /> });
    let content = match desk.open.clone() {
        Some(open) => html! { <Workspace key={open.attempt} profile={Opened(open.profile)} {preferences} {supply} /> },
        None if crate::assets::held_profile().is_some() && desk.failure.is_none() => html! {},
        None => html! { <Welcome /> },
    };
    html! {
        <div class={classes!("app", is_dragging.then_some("dragging"))}>
            <div class="notices">
                <input id="file" class="unseen" type="file" multiple=true tabindex="-1" aria-label="Profile file" {onchange} />
                {notices::all(&desk, &clerk)}
            </div>
            {history}
            {content}
        </div>
    }
}

fn handler<E: 'static>(desk: &UseReducerHandle<Desk>, clerk: &Clerk, handle: fn(&Desk, &Clerk, E)) -> Callback<E> {
    let desk = desk.clone();
    let clerk = clerk.clone();
    Callback::from(move |event| handle(&desk, &clerk, event))
}

/// A link's view is for the first file that is dropped on it, and for no later one.
fn arrival_of_file(desk: &Desk) -> Arrival {
    if desk.open.is_none() && Origin::given().is_none() { Arrival::Expected } else { Arrival::Another }
}

fn take_drop(desk: &Desk, clerk: &Clerk, data: web_sys::DataTransfer) {
    let Dropped { profiles, source } = Dropped::of(&data, desk.open.is_some());
    match (Origin::of_files(profiles), source, &desk.open) {
        (Some(origin), source, _) => clerk.open(origin, arrival_of_file(desk), source),
        (None, Some(source), Some(open)) => clerk.supply(open.profile.clone(), source),
        (None, Some(_), None) => {
            let message = "A folder is taken for source. Drop its profile first, or together with it.";
            clerk.desk.dispatch(Change::Refused(message.into()));
        }
        (None, None, _) => {}
    }
}

/// Back and Forward may lead to a view of another profile, which is then opened again.
fn follow_history(desk: &Desk, clerk: &Clerk) {
    let Some(stamp) = address::stamp() else { return };
    let open = desk.open.as_ref().map(|open| &open.profile);
    // While another is on its way, even the open one must be asked for anew, or that would take its place.
    if open.is_some_and(|profile| profile.identity.of_whole == stamp) && desk.loading.is_none() {
        return;
    }
    match desk.earlier_file(&stamp).or_else(Origin::given) {
        Some(origin) => clerk.open(origin, Arrival::Expected, None),
        None => clerk.desk.dispatch(Change::Closed),
    }
}

/// Says whether files are being dragged over the page.
#[hook]
fn use_drops(ondrop: Callback<web_sys::DataTransfer>) -> bool {
    let is_dragging = use_state_eq(|| false);
    let on = |handle: fn(&DragEvent) -> Option<bool>| {
        let setter = is_dragging.setter();
        Callback::from(move |event: DragEvent| {
            event.prevent_default();
            if let Some(is_dragging) = handle(&event) {
                setter.set(is_dragging);
            }
        })
    };
    use_window_event("dragover", on(|event| Some(event.data_transfer()?.types().includes(&"Files".into(), 0))));
    use_window_event("dragleave", on(|event| event.related_target().is_none().then_some(false)));
    let end = on(|_| Some(false));
    use_window_event(
        "drop",
        Callback::from(move |event: DragEvent| {
            let data = event.data_transfer();
            end.emit(event);
            if let Some(data) = data {
                ondrop.emit(data);
            }
        }),
    );
    *is_dragging
}
