//! The search field, the share that matches, and the way from match to match.

use crate::state::{Page, select, use_page, use_query};
use emberline_shared::analysis::TreeKind;
use emberline_shared::query::{MatchQuery, Matches, Tab, Target, View};
use web_sys::HtmlInputElement;
use yew::prelude::*;

fn query(view: &View) -> MatchQuery {
    let by_function = view.inverted || matches!(view.tab, Tab::Functions | Tab::Sandwich);
    MatchQuery { filter: view.filter.clone(), search: view.search.clone(), by_function }
}

fn position(matches: &Matches, view: &View) -> Option<usize> {
    matches.spots.iter().position(|spot| Some(spot.stack) == view.selection.map(|target| target.spot.stack))
}

/// Asks anew: after quick typing, the matches on screen are those of an earlier pattern.
async fn step(page: Page, forwards: bool) {
    let query = query(&page.store.get());
    let tree = (!query.by_function).then_some(TreeKind::TopDown);
    let Some(matches) = page.profile.engine.ask(query).await.filter(|matches| !matches.spots.is_empty()) else {
        return;
    };
    page.store.edit(&|view| {
        let (count, position) = (matches.spots.len(), position(&matches, view));
        let spot = matches.spots
            [if forwards { position.map_or(0, |at| at + 1) } else { position.unwrap_or(0) + count - 1 } % count];
        select(view, Target { spot, tree });
        if view.tab == Tab::Flame {
            (view.zoom, view.window) = (Some(spot), None);
        }
    });
}

#[component]
pub fn SearchBox() -> Html {
    let page = use_page();
    let view = &page.view;
    let matches = use_query(&page, (!view.search.is_empty()).then(|| query(view)));
    let position = matches.as_ref().and_then(|matches| position(matches, view));

    let stepping = page.clone();
    let step = Callback::from(move |forwards| wasm_bindgen_futures::spawn_local(step(stepping.clone(), forwards)));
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
