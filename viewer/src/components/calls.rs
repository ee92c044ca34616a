//! Recorded calls: for each function, a histogram of durations, and the slowest with a way to their call sites.

use crate::state::{use_page, use_query};
use emberline_shared::analysis::{Spot, TreeKind};
use emberline_shared::profile::MetricName;
use emberline_shared::query::{CallSummary, CallsQuery, SlowCall, Target};
use emberline_shared::text::units;
use yew::prelude::*;

#[component]
pub fn CallsView() -> Html {
    let page = use_page();
    let Some(answer) = use_query(&page, Some(CallsQuery(50))) else { return html! {} };
    let slow = |call: &SlowCall| {
        let caller = call.caller;
        // The caller may have no CPU sample, but it has its calls.
        let onclick = page.on(move |view| {
            if let Some((stack, line)) = caller {
                // Filters do not apply to this list, so they may hide the call.
                view.filter = view.filter.only_claims();
                view.filter.samples.metric = Some(MetricName::Calls.to_string());
                view.select(Target { spot: Spot::at(stack), tree: Some(TreeKind::TopDown) });
                view.line = line;
            }
        });
        html! { <li><b>{&call.duration}</b><code>{&call.text}</code><button class="link" {onclick}>{&call.site}</button></li> }
    };
    let function = |summary: &CallSummary| {
        let most = summary.histogram.iter().map(|&(_, count)| count).max().unwrap_or(1) as f64;
        html! {
            <section>
                <h2><code>{&summary.function}</code><span class="quiet">{&summary.headline}</span></h2>
                <ul class="histogram" aria-label="Durations">
                    for (range, count) in &summary.histogram {
                        <li><span>{range}</span><span>{units::count(*count as u64)}</span><i ~style={format!("width:{}%", 60.0 * *count as f64 / most)} /></li>
                    }
                </ul>
                <h3>{"The slowest"}</h3>
                <ol class="slowest">{for summary.slowest.iter().map(slow)}</ol>
            </section>
        }
    };
    match &*answer {
        (summaries, _) if summaries.is_empty() => {
            html! { <p class="empty">{"This profile has no single calls. Record with --calls FUNCTION."}</p> }
        }
        (summaries, cost) => {
            html! { <div class="recorded-calls" tabindex="0"><p class="quiet">{cost}{" Filters do not apply here."}</p>{for summaries.iter().map(function)}</div> }
        }
    }
}
