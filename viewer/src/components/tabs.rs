//! What each tab puts on the stage.

use super::chart::{ChartView, Minimap};
use super::choice;
use super::heat::HeatMap;
use super::table::CostTable;
use crate::state::{use_page, use_query};
use emberline_shared::analysis::{Order, Spot, TreeKind};
use emberline_shared::query::{ChartKind, Tab, TableKind, TableQuery, Target, Window};
use emberline_shared::text::units;
use yew::prelude::*;

#[component]
pub fn TabContent() -> Html {
    let page = use_page();
    let view = &page.view;
    match view.tab {
        Tab::Time | Tab::Heat if page.profile.overview.span_ns.is_none() => {
            html! { <p class="empty">{"The samples of this profile have no times."}</p> }
        }
        Tab::Flame => {
            html! { <Zoomable key={usize::from(view.inverted)} kind={ChartKind::Tree(view.tree_kind(), view.order)} name="Flame graph" /> }
        }
        Tab::Time => html! { <TimeOrder /> },
        Tab::Tree => html! { <CostTable key={2 + usize::from(view.inverted)} tree={view.tree_kind()} /> },
        Tab::Functions => html! { <CostTable key="functions" /> },
        Tab::Sandwich => html! { <Sandwich /> },
        Tab::Heat => html! { <HeatMap /> },
        Tab::Calls => html! { <super::calls::CallsView /> },
    }
}

#[derive(PartialEq, Properties)]
pub struct ZoomableProps {
    pub kind: ChartKind,
    pub name: &'static str,
}

#[component]
pub fn Zoomable(&ZoomableProps { kind, name }: &ZoomableProps) -> Html {
    let (page, window) = (use_page(), use_state_eq(|| Window::WHOLE));
    let onwindow = use_callback(window.setter(), |window, setter| setter.set(window));
    let ruler = page.profile.overview.span_ns.filter(|_| matches!(kind, ChartKind::Time(_))).map(|span_ns| {
        let (from, to) = page.view.filter.samples.axis_ns(span_ns);
        ruler([window.start, window.end].map(|share| from as f64 + share * (to - from) as f64))
    });
    html! {
        <>
            <Minimap {kind} window={*window} />
            {ruler.unwrap_or_default()}
            <ChartView page={page.clone()} {kind} {name} root_below={page.view.root_below} zoomable=true {onwindow} />
        </>
    }
}

/// Marks round times between two, in nanoseconds.
pub fn ruler([start, end]: [f64; 2]) -> Html {
    let marks = units::time_marks(start, end).into_iter().map(|(time, label)| {
        html! { <span ~style={format!("left:{}%", (time - start) / (end - start) * 100.0)}>{label}</span> }
    });
    html! { <div class="ruler" aria-hidden="true">{for marks}</div> }
}

#[component]
fn TimeOrder() -> Html {
    let page = use_page();
    let Some(threads) = page.time_threads.clone() else { return html! {} };
    let Some((index, thread)) = page.time_thread() else {
        return html! { <p class="empty">{"No samples to show here."}</p> };
    };
    let (store, listed) = (page.store.clone(), threads.clone());
    let choose = Callback::from(move |index: usize| {
        store.edit(&|view| view.time_thread = listed.get(index).map(|(thread, _)| *thread))
    });
    html! {
        <>
            if page.profile.overview.threads > 1 {
                <div class="stage-bar">
                    {choice("thread", "Thread", threads.iter().map(|(_, name)| name.clone()).collect(), index, choose)}
                    <span class="quiet">{"All figures count this thread alone. The busiest come first; a track's name picks any other."}</span>
                </div>
            }
            <Zoomable kind={ChartKind::Time(thread)} name="Flame chart" />
        </>
    }
}

#[component]
fn Sandwich() -> Html {
    let page = use_page();
    let view = &page.view;
    let chosen = view.selection.map(|target| match target.tree {
        Some(TreeKind::Callers(centre) | TreeKind::Callees(centre)) => centre,
        _ => target.spot.stack,
    });
    let query = TableQuery {
        filter: view.filter.clone(),
        kind: TableKind::Functions(view.sort),
        search: view.search.clone(),
        selection: chosen.map(|stack| Target { spot: Spot::at(stack), tree: None }),
        rows: 0..1,
    };
    // The halves are of a row of the table: the chosen one while that is there, or else the first.
    let table = use_query(&page, Some(query));
    let first = table.as_ref().and_then(|table| Some(table.rows.first()?.target.spot.stack));
    let is_listed = table.as_ref().is_none_or(|table| table.selected.is_some());
    let centre = if is_listed { chosen.or(first) } else { first };
    let half = |name, kind, root_below| {
        html! {
            <section class="half">
                <h2>{name}</h2>
                <ChartView page={page.clone()} kind={ChartKind::Tree(kind, Order::Heaviest)} {name} {root_below} zoomable=false />
            </section>
        }
    };
    html! {
        <div class="sandwich">
            <CostTable {centre} />
            if let Some(centre) = centre {
                <div class="halves">{half("Callers", TreeKind::Callers(centre), true)}{half("Callees", TreeKind::Callees(centre), false)}</div>
            }
        </div>
    }
}
