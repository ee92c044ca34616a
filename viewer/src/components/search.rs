//! The search field, the share that matches, and the way from match to match.

use crate::state::{select, use_page, use_query};
use emberline_shared::analysis::TreeKind;
use emberline_shared::query::{MatchQuery, Tab, Target};
use web_sys::HtmlInputElement;
use yew::prelude::*;

#[component]
pub fn SearchBox() -> Html {
    let page = use_page();
    let view = &page.view;
    let by_function = view.inverted || matches!(view.tab, Tab::Functions | Tab::Sandwich);
    let query = MatchQuery { filter: view.filter.clone(), search: view.search.clone(), by_function };
    let matches = use_query(&page, (!view.search.is_empty()).then_some(query));
    let selected = view.selection.map(|target| target.spot.stack);
    let position =
        matches.as_ref().and_then(|matches| matches.spots.iter().position(|spot| Some(spot.stack) == selected));

    let (store, found) = (page.store.clone(), matches.clone());
    let step = Callback::from(move |forwards: bool| {
        let Some(spots) = found.as_ref().map(|found| &found.spots).filter(|spots| !spots.is_empty()) else { return };
        let next = if forwards { position.map_or(0, |at| at + 1) } else { position.unwrap_or(0) + spots.len() - 1 };
        let spot = spots[next % spots.len()];
        store.edit(&|view| {
            select(view, Target { spot, tree: (!by_function).then_some(TreeKind::TopDown) });
            if view.tab == Tab::Flame {
                (view.zoom, view.window) = (Some(spot), None);
            }
        });
    });
    let store = page.store.clone();
    let oninput = move |event: InputEvent| {
        store.adjust(&|view| view.search = event.target_unchecked_into::<HtmlInputElement>().value())
    };
    let (stepper, store) = (step.clone(), page.store.clone());
    let onkeydown = move |event: KeyboardEvent| match event.key().as_str() {
        "Enter" => stepper.emit(!event.shift_key()),
        "Escape" => {
            store.edit(&|view| view.search.clear());
            let _ = event.target_unchecked_into::<HtmlInputElement>().blur();
        }
        _ => {}
    };
    let result = matches.map(|matches| match matches.spots.len() {
        0 => html! { "No match" },
        count => html! {
            <>
                <b>{matches.scale.percent(matches.cost.weight)}</b>{" matched "}<small>{matches.scale.interval(matches.cost.weight)}</small>
                <button id="previous-match" class="sign" aria-label="Previous match" title="Previous match (N)" onclick={step.reform(|_| false)}>{"‹"}</button>
                {position.map(|at| format!("{}/", at + 1))}{count}{matches.more.then_some("+")}
                <button id="next-match" class="sign" aria-label="Next match" title="Next match (n)" onclick={step.reform(|_| true)}>{"›"}</button>
            </>
        },
    });
    html! {
        <div class="search" role="search">
            <input id="search" type="search" placeholder="Search (regex)" aria-label="Search" spellcheck="false" autocomplete="off"
                value={view.search.clone()} {oninput} {onkeydown} />
            <span class="matches" role="status">{result}</span>
        </div>
    }
}
