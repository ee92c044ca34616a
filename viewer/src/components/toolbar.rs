//! Around the stage: the tabs and their switches, the breadcrumbs, and the legend.

use super::choice;
use super::commands::*;
use super::figures::swatch;
use super::top_bar::StatusProps;
use crate::state::use_page;
use emberline_shared::analysis::Order;
use emberline_shared::profile::MetricName;
use emberline_shared::query::{Panel, Tab, View};
use emberline_shared::text::{clip, units};
use yew::prelude::*;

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
    let runner = page.clone();
    let transform = Callback::from(move |index: usize| {
        if index > 0 {
            SWITCHES[index - 1].run(&runner, None);
        }
    });
    let switches = ["Transform…"].into_iter().chain(SWITCHES.map(|command| command.label)).map(String::from).collect();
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
                // A new element after each choice, so that it shows its title again.
                <span>{for [html! { <span key={view.filter.shape.transforms.len()}>{choice("transform", "Transform", switches, 0, transform)}</span> }]}</span>
                if !matches!(view.tab, Tab::Tree | Tab::Functions | Tab::Calls) {
                    {SAVE_PNG.button(&page, Some("PNG"), None)}
                }
                {PANEL.button(&page, Some("◨"), Some(view.panel != Panel::Closed))}
            </div>
        </div>
    }
}

#[component]
pub fn Breadcrumbs(StatusProps { status }: &StatusProps) -> Html {
    let page = use_page();
    let samples = &page.view.filter.samples;
    let crumb = |text: String, remove: Callback<MouseEvent>| {
        html! { <li><button title="Remove" aria-label={format!("Remove: {text}")} onclick={remove}>{text}<span aria-hidden="true">{" ×"}</span></button></li> }
    };
    let mut crumbs = Vec::new();
    if let Some((start, end)) = samples.range_ns {
        let [start, end] =
            [start, end.min(page.profile.overview.span_ns.unwrap_or(end))].map(|time| units::duration(time as f64));
        crumbs.push(crumb(format!("{start} to {end}"), page.on(|view| view.filter.samples.range_ns = None)));
    }
    if !samples.threads.is_empty() {
        crumbs.push(crumb(
            units::counted(samples.threads.len() as u64, "thread"),
            page.on(|view| view.filter.samples.threads.clear()),
        ));
    }
    for (key, value) in samples.required_labels().filter(|_| !page.is_comparison()) {
        crumbs.push(crumb(format!("{key}: {value}"), page.on(|view| view.filter.samples.require_labels(None))));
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
    let entries = status.iter().flat_map(|status| {
        status.kinds.iter().map(|&(kind, weight)| {
            let title = status.scale.interval(weight);
            html! { <li {title}>{swatch(&page, kind)}{kind.label()}{" "}<span class="quiet">{status.scale.percent(weight)}</span></li> }
        })
    });
    html! {
        <ul class="legend" aria-label="Legend">
            <li class="quiet">{"Self time in"}</li>
            {for entries}
            if matches!(page.view.tab, Tab::Flame | Tab::Sandwich) {
                <li><i class="swatch hatched" />{"Too few samples"}</li>
                <li><em>{"inlined"}</em></li>
            }
        </ul>
    }
}
