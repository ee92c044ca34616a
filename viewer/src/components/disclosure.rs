//! All that the open file discloses.

use crate::state::{use_page, use_query};
use emberline_shared::query::{Disclosed, DisclosureQuery};
use emberline_shared::text::{clip, units};
use yew::prelude::*;

const MOST_ITEMS: usize = 2000;

pub fn items(section: &Disclosed) -> Html {
    let more = section.items.len().checked_sub(MOST_ITEMS + 1);
    let more = more.map(|more| format!("and {} more: `emberline inspect` lists all", units::count(more as u64 + 1)));
    html! { <ul>{for section.items.iter().take(MOST_ITEMS).chain(&more).map(|item| html! { <li>{&*clip(item, 1000)}</li> })}</ul> }
}

#[component]
pub fn Disclosure() -> Html {
    let (page, opened) = (use_page(), use_state(|| false));
    let sections = use_query(&page, opened.then(DisclosureQuery::default));
    let sections = sections.iter().flat_map(|sections| sections.iter()).filter(|section| !section.items.is_empty()).map(|section| {
        html! {
            <section>
                <h3>{&section.title}{" "}<small>{section.removed_by.as_ref().map(|option| format!("emberline redact {option}"))}</small></h3>
                {items(section)}
            </section>
        }
    });
    html! {
        <details class="disclosure">
            <summary onclick={move |_| opened.set(true)}>{"What this file discloses to whoever gets it"}</summary>
            {for sections}
        </details>
    }
}
