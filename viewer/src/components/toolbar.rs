//! Around the stage: the tabs and their switches, the breadcrumbs, and the legend.

use super::choice;
use super::commands::*;
use super::figures::{swatch, trend_key};
use super::top_bar::StatusProps;
use crate::browser;
use crate::state::{Page, use_page, use_query};
use emberline_shared::analysis::Order;
use emberline_shared::profile::MetricName;
use emberline_shared::query::{Panel, Tab, ThreadNamesQuestion, View};
use emberline_shared::text::{clip, units};
use web_sys::HtmlSelectElement;
use yew::prelude::*;

const MOST_THREADS_NAMED: usize = 2;

#[component]
pub fn Toolbar() -> Html {
    let page = use_page();
    let view = &page.view;
    let has_calls = page.profile.overview.metrics.iter().any(|metric| metric.name == MetricName::Calls.as_str());
    let tabs = TABS
        .iter()
        .filter(|(tab, _)| has_calls || *tab != Tab::Calls)
        .map(|(tab, command)| command.button(&page, None, Some(view.tab == *tab)));
    let store = page.store.clone();
    let group = Callback::from(move |index: usize| store.edit(&|view| view.filter.shape.group_by = GROUPINGS[index].0));
    html! {
        <div class="toolbar">
            <nav class="tabs" aria-label="Views">{for tabs}</nav>
            <div class="controls">
                if view.zoom.is_some() || view.window.is_some() {
                    {RESET_ZOOM.button(&page, None, None)}
                }
                if matches!(view.tab, Tab::Flame | Tab::Tree) {
                    {INVERT.button(&page, None, Some(view.inverted))}
                }
                if view.tab == Tab::Flame {
                    {HEAVIEST.button(&page, None, Some(view.order == Order::Heaviest))}
                }
                if matches!(view.tab, Tab::Flame | Tab::Time) {
                    {ROOT_BELOW.button(&page, None, Some(view.root_below))}
                }
                {choice("group", "Group by", GROUPINGS.map(|(_, name)| name.into()).into(), view.filter.shape.group_by as usize, group)}
                {transforms(&page)}
                if !matches!(view.tab, Tab::Tree | Tab::Functions | Tab::Calls) {
                    {SAVE_PNG.button(&page, Some("PNG"), None)}
                }
                {PANEL.button(&page, Some("◨"), Some(view.panel != Panel::Closed))}
            </div>
        </div>
    }
}

/// A menu rather than a choice: picking an entry switches it, and the title stays.
fn transforms(page: &Page) -> Html {
    let runner = page.clone();
    let onchange = move |event: Event| {
        let list: HtmlSelectElement = event.target_unchecked_into();
        let picked = list.selected_index();
        list.set_selected_index(0);
        if let Some(command) = SWITCHES.get((picked as usize).wrapping_sub(1)) {
            command.run(&runner, None);
        }
    };
    // On a closed list, most keys would pick an entry unseen.
    let onkeydown = |event: KeyboardEvent| {
        let key = event.key();
        let moves = ["Arrow", "Page", "Home", "End"].iter().any(|start| key.starts_with(start));
        if browser::is_taken(&event) || !moves && (key.chars().count() > 1 || key == " ") {
            return;
        }
        event.prevent_default();
        if moves {
            browser::show_picker(&event.target_unchecked_into());
        }
    };
    let entry = |command: &Command| {
        html! { <option>{if command.is_on(&page.view) == Some(true) { "✓ " } else { "" }}{command.label}</option> }
    };
    html! {
        <select id="transform" aria-label="Transform" title="Transform" {onchange} {onkeydown}>
            <option selected=true>{"Transform…"}</option>
            {for SWITCHES.iter().map(entry)}
        </select>
    }
}

#[component]
pub fn Breadcrumbs(StatusProps { status }: &StatusProps) -> Html {
    let page = use_page();
    let samples = &page.view.filter.samples;
    let are_few = (1..=MOST_THREADS_NAMED).contains(&samples.threads.len());
    let names = use_query(&page, are_few.then(|| ThreadNamesQuestion(samples.threads.clone())));
    let crumb = |text: String, remove: Callback<MouseEvent>| {
        html! { <li><button title="Remove" aria-label={format!("Remove: {text}")} onclick={remove}>{text}<span aria-hidden="true">{" ×"}</span></button></li> }
    };
    let mut crumbs = Vec::new();
    if let Some((start, end)) = samples.range_ns {
        let end = end.min(page.profile.overview.span_ns.unwrap_or(end));
        crumbs.push(crumb(
            units::time_range(start as f64, end as f64),
            page.on(|view| view.filter.samples.range_ns = None),
        ));
    }
    if !samples.threads.is_empty() {
        let names = names.filter(|names| names.len() == samples.threads.len());
        crumbs.push(crumb(
            names.map_or_else(|| units::counted(samples.threads.len() as u64, "thread"), |names| names.join(", ")),
            page.on(|view| view.filter.samples.threads.clear()),
        ));
    }
    for (key, value) in samples.required_labels().filter(|_| !page.is_comparison()) {
        crumbs.push(crumb(format!("{key}: {value}"), page.on(|view| view.filter.samples.require_labels(None))));
    }
    if let Some(choice) = samples.span_choice() {
        crumbs.push(crumb(choice.describe(), page.on(|view| view.filter.samples.choose_spans(None))));
    }
    for claim in page.view.filter.claims() {
        let text = format!("{}: {}", if claim.is_mine() { "Mine" } else { "Not mine" }, clip(claim.pattern(), 80));
        let remove = move |view: &mut View| {
            let mut claims = view.filter.claims();
            claims.retain(|other| *other != claim);
            view.filter.set_claims(&claims);
        };
        crumbs.push(crumb(text, page.on(remove)));
    }
    let texts = status.iter().flat_map(|status| &status.breadcrumbs).take(page.view.filter.shape.transforms.len());
    for (index, text) in texts.enumerate() {
        let remove = move |view: &mut View| {
            drop((index < view.filter.shape.transforms.len()).then(|| view.filter.shape.transforms.remove(index)))
        };
        crumbs.push(crumb(text.clone(), page.on(remove)));
    }
    html! {
        if !crumbs.is_empty() {
            <ol class="breadcrumbs" aria-label="Filters"><li class="quiet">{"all"}</li>{for crumbs}</ol>
        }
    }
}

#[component]
pub fn Legend(StatusProps { status }: &StatusProps) -> Html {
    let page = use_page();
    let is_signed = status.as_ref().is_some_and(|status| status.scale.support.is_signed());
    if is_signed && matches!(page.view.tab, Tab::Flame | Tab::Sandwich) {
        return html! {
            <ul class="legend" aria-label="Legend">
                <li class="quiet">{"With its callees, a frame has"}</li>
                {trend_key(&page, ["Grown", "Stayed the same", "Shrunk"])}
                <li class="quiet">{"Widths are gains plus losses."}</li>
            </ul>
        };
    }
    let entries = status.iter().flat_map(|status| {
        status.kinds.iter().map(|&(kind, weight)| {
            let title = status.scale.interval(weight);
            html! { <li {title}>{swatch(&page, kind)}{kind.label()}{" "}<span class="quiet">{status.scale.percent(weight)}</span></li> }
        })
    });
    let heading = match status.as_ref().map(|status| status.scale.unit.as_str()) {
        Some(unit) if units::nanoseconds_in(unit).is_some() => "Self time in",
        Some("bytes") => "Self bytes in",
        _ => "Self cost in",
    };
    html! {
        <ul class="legend" aria-label="Legend">
            <li class="quiet">{heading}</li>
            {for entries}
            if matches!(page.view.tab, Tab::Flame | Tab::Sandwich) {
                <li><i class="swatch hatched" />{"Too few samples"}</li>
                <li><em>{"inlined"}</em></li>
            }
        </ul>
    }
}
