//! The side panel: the findings, or the selection's whole file or machine code.

use super::assembly::AssemblyListing;
use super::commands::WIDE_PANEL;
use super::figures::{figures, kind_chip};
use super::findings::Findings;
use super::listing::{Listing, shows_figures};
use super::provenance::{file_heading, no_source};
use super::top_bar::StatusProps;
use crate::state::{Page, Shared, use_page, use_query};
use emberline_shared::query::{DetailsQuery, Panel, Reading, ReadingQuestion, Source, Target};
use yew::prelude::*;

/// Next and previous skip lines with less than this share of the costliest.
const LEAST_HOT_SHARE: f64 = 0.02;

#[component]
pub fn SidePanel(StatusProps { status }: &StatusProps) -> Html {
    let page = use_page();
    let view = &page.view;
    let query =
        |target| ReadingQuestion(DetailsQuery { filter: page.counted(), target, order: view.order, whole: true });
    let answer = use_query(&page, view.selection.filter(|_| view.panel != Panel::Findings).map(query));
    let details = answer.as_deref().and_then(Option::as_ref);
    let is_reading = view.panel != Panel::Findings;
    if answer.is_some() && page.extras.is_panel_wide {
        page.profile.mark_painted();
    }
    let tabs = [(Panel::Findings, "Findings"), (Panel::Source, "Source"), (Panel::Assembly, "Assembly")].map(|(panel, name)| {
        html! { <button aria-pressed={(view.panel == panel).to_string()} onclick={page.on(move |view| view.panel = panel)}>{name}</button> }
    });
    let body = match (&answer, details) {
        _ if view.panel == Panel::Findings => html! { <Findings status={status.clone()} /> },
        (Some(answer), Some(details)) => selection(&page, answer, details),
        (Some(_), None) => html! { <p class="empty">{"The filters leave the selected frame no samples."}</p> },
        (None, _) => {
            html! { <p class="empty">{view.selection.is_none().then_some("Click a frame to read its code here.")}</p> }
        }
    };
    let spoken = details.map(|details| {
        let scale = &details.scale;
        format!(
            "{}, total {}, self {}",
            details.label,
            scale.percent(details.total.weight),
            scale.percent(details.own.weight)
        )
    });
    html! {
        <aside class="panel" aria-label="Details">
            <div class="panel-bar">
                <div class="tabs">{for tabs}</div>
                if is_reading {
                    {WIDE_PANEL.button(&page, Some("⇔"), Some(page.extras.is_panel_wide))}
                }
                <button class="sign" aria-label="Close the panel" title="Close (b)" onclick={page.on(|view| view.panel = Panel::Closed)}>{"×"}</button>
            </div>
            <p id="announcer" class="unseen" role="status">{spoken}</p>
            {body}
        </aside>
    }
}

fn selection(page: &Page, answer: &Shared<Option<Reading>>, details: &Reading) -> Html {
    let tree = page.view.tree_kind();
    let switched = Target { tree: details.target.tree.xor(Some(tree)), ..details.target };
    let switch_paths = page.on(move |view| view.selection = Some(switched));
    let store = page.store.clone();
    let onjump =
        Callback::from(move |line| store.adjust(&|view| (view.line, view.panel) = (Some(line), Panel::Source)));
    let line = page.view.line.or(details.source.as_ref().and_then(|source| source.line));
    let source = details.source.as_ref().filter(|source| source.line_count > 0);
    let body = match source {
        _ if page.view.panel == Panel::Assembly => {
            html! { <AssemblyListing target={details.target} file={source.map(|source| source.id)} why_none={details.why_no_assembly.clone()} onjump={&onjump} /> }
        }
        Some(_) => {
            html! { <Listing reading={answer.clone()} {line} is_picked={page.view.line.is_some()} onjump={&onjump} /> }
        }
        None => no_source(page, details, true),
    };
    html! {
        <>
            <header>
                <h2 class="full-name" title={details.name.clone()}>{&details.name}</h2>
                <div class="facts">{kind_chip(page, details)}</div>
                {figures(details)}
                <div class="controls">
                    <button id="all-paths" aria-pressed={details.target.tree.is_none().to_string()} title="Count every call path (A)" onclick={switch_paths}>
                        {"All call paths"}
                    </button>
                    {source.filter(|source| page.view.panel == Panel::Source && shows_figures(page, source)).map(|source| hot_line_buttons(source, line, &onjump))}
                </div>
            </header>
            {details.source.as_ref().map(|source| file_heading(page, source, line, true)).unwrap_or_default()}
            {body}
        </>
    }
}

fn hot_line_buttons(source: &Source, line: Option<u32>, onjump: &Callback<u32>) -> Html {
    let heaviest = source.costs.iter().map(|cost| cost.total.weight).fold(0.0, f64::max);
    let hot =
        || source.costs.iter().filter(|cost| cost.total.weight >= heaviest * LEAST_HOT_SHARE).map(|cost| cost.line);
    let previous = hot().rfind(|&other| Some(other) < line).or(hot().next_back());
    let next = hot().find(|&other| Some(other) > line).or(hot().next());
    let button = |id: &'static str, text: &'static str, title: &'static str, to: Option<u32>| {
        html! { <button {id} {title} disabled={to.is_none() || to == line} onclick={to.map(|to| onjump.reform(move |_| to))}>{text}</button> }
    };
    html! {
        <>
            {button("previous-hot-line", "↑ Hot line", "Previous hot line ([)", previous)}
            {button("next-hot-line", "↓ Hot line", "Next hot line (])", next)}
        </>
    }
}
