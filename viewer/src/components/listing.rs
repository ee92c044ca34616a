//! Source lines with their costs: a few in a preview, or a whole file that scrolls.

use crate::state::{Page, Shared, select, use_page, use_query, use_rows};
use emberline_shared::analysis::lines::LineCost;
use emberline_shared::profile::Trust;
use emberline_shared::query::{Details, Scale, Source, Target, TextQuery};
use emberline_shared::sorting::Arrange;
use emberline_shared::source::Span;
use emberline_shared::text::clip;
use yew::prelude::*;

pub const LINE_PX: f64 = 19.0;
const MOST_HEAT_MARKS: usize = 300;
const MOST_CALLS_A_LINE: usize = 4;

/// Figures on a file that changed since the build would point at the wrong lines.
pub fn shows_figures(page: &Page, source: &Source) -> bool {
    source.file.trust != Trust::Stale || *page.preferences.trust_stale
}

pub fn code(spans: &[Span]) -> Html {
    const CLASSES: [&str; 7] = ["", "keyword", "type", "call", "text", "number", "comment"];
    spans.iter().map(|span| html! { <span class={CLASSES[span.token as usize]}>{&span.text}</span> }).collect()
}

fn heaviest(source: &Source) -> f64 {
    source.costs.iter().map(|cost| cost.total.weight).fold(f64::MIN_POSITIVE, f64::max)
}

/// The margin of a line: its share on a bar of heat, then that share's interval.
pub fn cost_cell(scale: &Scale, name: &str, weight: f64, heaviest: f64) -> Html {
    if weight <= 0.0 {
        return html! { <span class="cost" /> };
    }
    let title = format!("{name}: {} {}", scale.amount(weight), scale.interval(weight));
    html! {
        <span class={classes!("cost", scale.support.is_thin(weight).then_some("thin"))} {title} ~style={format!("--heat:{:.3}", weight / heaviest)}>
            {scale.percent(weight)}
        </span>
    }
}

pub fn excerpt(page: &Page, details: &Details, source: &Source) -> Html {
    let (scale, with_figures, heaviest) = (&details.scale, shows_figures(page, source), heaviest(source));
    let lines = (source.excerpt.first..).zip(&source.excerpt.lines).map(|(number, spans)| {
        let weight = source.cost_of(number).filter(|_| with_figures).map_or(0.0, |cost| cost.total.weight);
        html! {
            <div class={classes!("line", (with_figures && source.line == Some(number)).then_some("hot"))}>
                {cost_cell(scale, "Total", weight, heaviest)}
                <span class="interval">{(weight > 0.0).then(|| scale.interval(weight))}</span>
                <span class="line-number">{number}</span>
                <code>{code(spans)}</code>
            </div>
        }
    });
    html! {
        <>
            <div class="lines excerpt">{for lines}</div>
            if source.costs.is_empty() {
                <p class="no-source">{"The profile has no cost by line here; this is where the function is defined."}</p>
            }
        </>
    }
}

#[derive(PartialEq, Properties)]
pub struct Props {
    pub details: Shared<Option<Details>>,
    /// The line to mark and scroll to.
    pub line: Option<u32>,
    #[prop_or_default]
    pub onjump: Option<Callback<u32>>,
}

#[component]
pub fn Listing(props: &Props) -> Html {
    let (page, rows) = (use_page(), use_rows(LINE_PX));
    let found = props.details.as_ref().and_then(|details| Some((details, details.source.as_ref()?)));
    let query = found.map(|(_, source)| TextQuery {
        file: source.id,
        first: rows.visible.start + 1,
        count: rows.visible.len() as u32,
    });
    let text = use_query(&page, query);
    let scroller = rows.clone();
    use_effect_with((found.map(|(details, source)| (details.target, source.id)), props.line), move |(_, line)| {
        scroller.reveal(line.unwrap_or(1).saturating_sub(1), true);
    });
    let Some((details, source)) = found else { return html! {} };

    let (scale, with_figures, heaviest) = (&details.scale, shows_figures(&page, source), heaviest(source));
    let text = text.as_deref().filter(|text| text.file == source.id).unwrap_or(&source.excerpt);
    let lines = (text.first..).zip(&text.lines).map(|(number, spans)| {
        let (own, total) = source.cost_of(number).filter(|_| with_figures).map_or((0.0, 0.0), |cost| (cost.own.weight, cost.total.weight));
        let calls = source.calls.iter().filter(|call| with_figures && total > 0.0 && call.line == number).take(MOST_CALLS_A_LINE).map(|call| {
            let target = Target { spot: call.spot, tree: details.target.tree };
            let title = format!("Go to this callee: {} {}", scale.percent(call.weight), scale.interval(call.weight));
            html! { <button class="callee" {title} onclick={page.on(move |view| select(view, target))}>{"→ "}{&*clip(&call.label, 40)}</button> }
        });
        html! {
            <div key={number} class={classes!("line", (with_figures && props.line == Some(number)).then_some("hot"))} ~style={rows.style_of(number - 1)}>
                {cost_cell(scale, "Self", own, heaviest)}
                {cost_cell(scale, "Total", total, heaviest)}
                <span class="line-number">{number}</span>
                <code>{code(spans)}</code>
                {for calls}
            </div>
        }
    });
    html! {
        <div class="listing">
            <div class="line line-titles" aria-hidden="true"><span class="cost">{"Self"}</span><span class="cost">{"Total"}</span></div>
            <div class="listing-body">
                <div ref={&rows.node} class="lines scrolling" onscroll={&rows.onscroll} tabindex="0" role="group" aria-label="Source lines">
                    <div ~style={rows.style_of_all(source.line_count)}>{for lines}</div>
                </div>
                {props.onjump.as_ref().filter(|_| with_figures).map(|onjump| heat_strip(source, heaviest, onjump)).unwrap_or_default()}
            </div>
        </div>
    }
}

/// Where the costly lines are in the whole file, beside the scroll bar.
fn heat_strip(source: &Source, heaviest: f64, onjump: &Callback<u32>) -> Html {
    let mut costs: Vec<&LineCost> = source.costs.iter().collect();
    costs.arrange_by(|a, b| b.total.weight.total_cmp(&a.total.weight));
    let marks = costs.into_iter().take(MOST_HEAT_MARKS).rev().map(|&LineCost { line, total, .. }| {
        let style = format!(
            "top:{:.2}%;--heat:{:.3}",
            f64::from(line - 1) / f64::from(source.line_count) * 100.0,
            total.weight / heaviest
        );
        html! { <i ~style={style} title={format!("Line {line}")} onclick={onjump.reform(move |_| line)} /> }
    });
    html! { <div class="heat-strip" aria-hidden="true">{for marks}</div> }
}
