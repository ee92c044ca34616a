//! The search field, the share that matches, and the way from match to match.

use crate::state::{Page, use_page, use_query};
use emberline_shared::analysis::TreeKind;
use emberline_shared::query::{MatchQuery, Matches, PatternQuestion, Tab, Target, View};
use emberline_shared::view::Fold;
use web_sys::HtmlInputElement;
use yew::prelude::*;

fn query(page: &Page) -> MatchQuery {
    let view = page.store.get();
    let is_inverted = view.inverted && matches!(view.tab, Tab::Flame | Tab::Tree);
    let by_function = is_inverted || matches!(view.tab, Tab::Functions | Tab::Sandwich | Tab::Time);
    MatchQuery { filter: page.counted(), search: view.search.clone(), by_function }
}

fn position(matches: &Matches, view: &View) -> Option<usize> {
    matches.spots.iter().position(|spot| Some(spot.stack) == view.selection.map(|target| target.spot.stack))
}

/// Asks anew: after quick typing, the matches on screen are those of an earlier pattern.
async fn step(page: Page, forwards: bool) {
    let query = query(&page);
    let tree = (!query.by_function).then_some(TreeKind::TopDown);
    let Some(matches) = page.profile.engine.ask(query).await.filter(|matches| !matches.spots.is_empty()) else {
        return;
    };
    page.store.edit_all(&|view, extras| {
        let (count, position) = (matches.spots.len(), position(&matches, view));
        let spot = matches.spots
            [if forwards { position.map_or(0, |at| at + 1) } else { position.unwrap_or(0) + count - 1 } % count];
        view.select(Target { spot, tree });
        if view.tab == Tab::Tree {
            extras.add_fold(spot, Fold::Revealed);
        }
        if view.tab == Tab::Flame {
            (view.zoom, view.window) = (Some(spot), None);
        }
    });
}

#[component]
pub fn SearchBox() -> Html {
    let page = use_page();
    let view = &page.view;
    let matches = use_query(&page, (!view.search.is_empty()).then(|| query(&page)));
    let has_no_match = matches.as_ref().is_some_and(|matches| matches.spots.is_empty());
    let fault = use_query(&page, has_no_match.then(|| PatternQuestion(view.search.clone())));
    let position = matches.as_ref().and_then(|matches| position(matches, view));

    let stepping = page.clone();
    let step = Callback::from(move |forwards| wasm_bindgen_futures::spawn_local(step(stepping.clone(), forwards)));
    let store = page.store.clone();
    let oninput = move |event: InputEvent| {
        store.adjust(&|view| view.search = event.target_unchecked_into::<HtmlInputElement>().value())
    };
    let stepper = step.clone();
    let onkeydown = move |event: KeyboardEvent| match event.key().as_str() {
        "Enter" => stepper.emit(!event.shift_key()),
        "Escape" => {
            // The browser would clear the field.
            event.prevent_default();
            let _ = event.target_unchecked_into::<HtmlInputElement>().blur();
            crate::browser::offer_focus_to_stage();
        }
        _ => {}
    };
    let result = matches.map(|matches| match matches.spots.len() {
        0 => match fault.as_deref().and_then(Option::as_ref) {
            Some(fault) => html! { <span class="doubt" title={fault.clone()}>{"No match. Bad regex: "}{fault}</span> },
            None => html! { "No match" },
        },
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
