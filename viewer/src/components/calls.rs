//! Recorded calls: for each function a histogram of durations, and the calls that are worth a look. A JVM's unfold.

use crate::state::{Page, use_page, use_query};
use emberline_shared::analysis::{Spot, TreeKind};
use emberline_shared::profile::{MetricName, StackId};
use emberline_shared::query::{CallList, CallListQuestion, CallOrder, CallTreeQuestion, ListedCall, Outline, Target};
use emberline_shared::text::units;
use yew::prelude::*;

const MOST_CALLS: usize = 50;
/// Of more, only the first is open at the start.
const MOST_OPEN_FUNCTIONS: usize = 3;

#[component]
pub fn CallsView() -> Html {
    let page = use_page();
    let order = use_state(CallOrder::default);
    let Some(lists) = use_query(&page, Some(CallListQuestion::new(*order, &page.view.search, MOST_CALLS))) else {
        return html! {};
    };
    if !page.profile.overview.metrics.iter().any(|metric| metric.name == MetricName::Calls.as_str())
        || lists.functions.is_empty() && page.view.search.is_empty() && *order == CallOrder::Slowest
    {
        return html! { <p class="empty">{"This profile has no single calls. Record with --calls FUNCTION."}</p> };
    }
    let button = |text: String, wanted: CallOrder| {
        let chosen = order.clone();
        html! { <button aria-pressed={(*order == wanted).to_string()} onclick={move |_| chosen.set(wanted)}>{text}</button> }
    };
    let is_open = |index: usize| index == 0 || lists.functions.len() <= MOST_OPEN_FUNCTIONS;
    html! {
        <div class="recorded-calls" tabindex="0">
            <div class="controls" role="group" aria-label="Which calls">
                {button("Slowest".into(), CallOrder::Slowest)}
                {button(format!("Failing ({})", units::count(lists.failing as u64)), CallOrder::Failing)}
                if lists.has_queries {
                    {button("Most queries".into(), CallOrder::MostQueries)}
                }
                {button("In order".into(), CallOrder::First)}
            </div>
            <p class="quiet">{&lists.cost}{" A search applies here, and filters do not."}</p>
            if lists.functions.is_empty() {
                <p>{"No call is of that kind."}</p>
            }
            {for lists.functions.iter().enumerate().map(|(index, list)| function(list, is_open(index), *order == CallOrder::Slowest))}
        </div>
    }
}

fn function(list: &CallList, is_open: bool, has_histogram: bool) -> Html {
    let summary = &list.summary;
    let most = summary.histogram.iter().map(|&(_, count)| count).max().unwrap_or(1) as f64;
    html! {
        <details open={is_open}>
            <summary><h2><code>{&summary.function}</code><span class="quiet">{&summary.headline}</span></h2></summary>
            if has_histogram {
                <ul class="histogram" aria-label="Durations">
                    for (range, count) in &summary.histogram {
                        <li><span>{range}</span><span>{units::count(*count as u64)}</span><i ~style={format!("width:{}%", 60.0 * *count as f64 / most)} /></li>
                    }
                </ul>
            }
            <ol class="slowest">
                for call in &list.calls {
                    <CallRow key={call.index} call={call.clone()} />
                }
            </ol>
            if list.calls_left_out > 0 {
                <p class="quiet">{units::counted(list.calls_left_out as u64, "more call")}{". A search finds one by its values."}</p>
            }
        </details>
    }
}

/// Shows a line's source. It may have no CPU sample, but it has its calls or its steps.
fn show_line(page: &Page, metric: MetricName, place: Option<(StackId, Option<u32>)>) -> Callback<MouseEvent> {
    page.on(move |view| {
        if let Some((stack, line)) = place {
            // Filters do not apply to this list, so they may hide the call.
            view.filter = view.filter.only_claims();
            view.filter.samples.metric = Some(metric.to_string());
            view.select(Target { spot: Spot::at(stack), tree: Some(TreeKind::TopDown) });
            view.line = line;
        }
    })
}

fn unfolder(is_open: &UseStateHandle<bool>, name: &str) -> Html {
    let state = is_open.clone();
    html! {
        <button class="unfold" aria-expanded={is_open.to_string()} aria-label={format!("Unfold {name}")} onclick={move |_| state.set(!*state)}>
            {if **is_open { "▾" } else { "▸" }}
        </button>
    }
}

#[derive(PartialEq, Properties)]
struct CallProps {
    call: ListedCall,
}

#[component]
fn CallRow(CallProps { call }: &CallProps) -> Html {
    let page = use_page();
    let is_open = use_state(|| false);
    let tree = use_query(&page, is_open.then_some(CallTreeQuestion(call.index)));
    html! {
        <li>
            <div class={classes!("call-row", call.is_failure.then_some("failed"))}>
                if call.has_tree {
                    {unfolder(&is_open, &format!("call {}", call.index + 1))}
                }
                <b>{&call.duration}</b>
                <code>{&call.text}</code>
                <span class="quiet">{&call.queries}</span>
                <button class="link" onclick={show_line(&page, MetricName::Calls, call.caller)}>{&call.site}</button>
            </div>
            if let Some(lines) = tree.as_deref().and_then(Option::as_ref).filter(|_| *is_open) {
                <ul class="outline">{for lines.iter().map(|line| html! { <OutlineRow line={line.clone()} /> })}</ul>
            }
        </li>
    }
}

#[derive(PartialEq, Properties)]
struct OutlineProps {
    line: Outline,
}

/// The steps that a step made are always in view. Its values wait to be unfolded.
#[component]
fn OutlineRow(OutlineProps { line }: &OutlineProps) -> Html {
    let page = use_page();
    let is_open = use_state(|| false);
    let shown = Vec::from_iter(line.children.iter().filter(|child| child.is_step || *is_open));
    html! {
        <li>
            <div class={classes!("call-row", line.is_step.then_some("step"), line.is_failure.then_some("failed"))}>
                if line.children.iter().any(|child| !child.is_step) {
                    {unfolder(&is_open, &line.name)}
                } else {
                    <span class="unfold" />
                }
                <span class="part-name">{&line.name}</span>
                <code>{&line.text}</code>
                if let Some(site) = &line.site {
                    <span>{line.duration.as_deref().unwrap_or_default()}</span>
                    <button class="link" disabled={site.stack.is_none()}
                        onclick={show_line(&page, MetricName::Steps, site.stack.map(|stack| (stack, Some(site.line).filter(|&line| line > 0))))}>{&site.text}</button>
                }
            </div>
            if !shown.is_empty() {
                <ul class="outline">{for shown.into_iter().map(|child| html! { <OutlineRow line={child.clone()} /> })}</ul>
            }
        </li>
    }
}
