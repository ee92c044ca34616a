//! Source lines with their costs: a few in a preview, or a whole file that scrolls.

use crate::state::blocks::{blocks, use_selected_blocks};
use crate::state::{Page, Shared, use_page, use_query, use_rows};
use emberline_shared::analysis::lines::LineCost;
use emberline_shared::profile::Trust;
use emberline_shared::query::{Call, Reading, Scale, Source, Target, TextQuery};
use emberline_shared::sorting::Arrange;
use emberline_shared::source::Span;
use emberline_shared::text::clip;
use std::ops::Range;
use yew::prelude::*;

pub const LINE_PX: f64 = 19.0;
const MOST_HEAT_MARKS: usize = 300;
const MOST_CALLS_A_LINE: usize = 4;
const MOST_CALLS_IN_A_CARD: usize = 4;
const MOST_CALLS_LISTED: usize = 30;

/// Figures on a file that changed since the build would point at the wrong lines.
pub fn shows_figures(page: &Page, source: &Source) -> bool {
    source.file.trust != Trust::Stale || page.insisted.contains(&source.id)
}

pub fn code(spans: &[Span]) -> Html {
    const CLASSES: [&str; 7] = ["", "keyword", "type", "call", "text", "number", "comment"];
    if spans.is_empty() {
        // A browser copies nothing of an empty element.
        return html! { "\n" };
    }
    spans.iter().map(|span| html! { <span class={CLASSES[span.token as usize]}>{&span.text}</span> }).collect()
}

/// The weight that gets the full heat. Where the cost is in calls without a line, no line comes near it.
fn heaviest(reading: &Reading, source: &Source) -> f64 {
    let least = if reading.has_hot_line { f64::MIN_POSITIVE } else { reading.total.weight };
    source.costs.iter().map(|cost| cost.total.weight).fold(least, f64::max)
}

/// The margin of a line: its share on a bar of heat, then that share's interval.
pub fn cost_cell(scale: &Scale, name: &str, weight: f64, heaviest: f64) -> Html {
    if weight == 0.0 {
        return html! { <span class="cost" /> };
    }
    let title = format!("{name}: {} {}", scale.amount(weight), scale.interval(weight));
    html! {
        <span class={classes!("cost", scale.support.is_thin(weight).then_some("thin"))} {title} ~style={format!("--heat:{:.3}", (weight.abs() / heaviest).min(1.0))}>
            {scale.percent(weight)}
        </span>
    }
}

pub fn excerpt(page: &Page, reading: &Reading, source: &Source) -> Html {
    let scale = &reading.scale;
    let with_figures = shows_figures(page, source);
    let heaviest = heaviest(reading, source);
    let name = if reading.has_call_lines { "Total" } else { "Self" };
    let centre = source.line.unwrap_or(1);
    let line = |(number, spans): (u32, &Vec<Span>)| {
        let weight = source.cost_of(number).filter(|_| with_figures).map_or(0.0, |cost| cost.total.weight);
        let is_hot = with_figures && reading.has_hot_line && number == centre;
        html! {
            <div class={classes!("line", is_hot.then_some("hot"))}>
                {cost_cell(scale, name, weight, heaviest)}
                <span class="interval">{(weight > 0.0).then(|| scale.interval(weight))}</span>
                <span class="line-number">{number}</span>
                <code>{code(spans)}</code>
            </div>
        }
    };
    let lines = |order| {
        (source.excerpt.first..).zip(&source.excerpt.lines).filter(move |(number, _)| number.cmp(&centre) == order)
    };
    html! {
        <>
            <div class="lines excerpt">
                <div class="above">{for lines(std::cmp::Ordering::Less).map(line)}</div>
                {for lines(std::cmp::Ordering::Equal).map(line)}
                <div class="below">{for lines(std::cmp::Ordering::Greater).map(line)}</div>
            </div>
            {calls_without_line(page, reading, MOST_CALLS_IN_A_CARD)}
        </>
    }
}

fn callee_button(page: &Page, reading: &Reading, call: &Call, with_share: bool) -> Html {
    let scale = &reading.scale;
    let target = Target { spot: call.spot, tree: reading.target.tree };
    let title = format!("Go to {}: {} {}", call.label, scale.percent(call.weight), scale.interval(call.weight));
    html! {
        <button class="callee" {title} onclick={page.on(move |view| view.select(target))}>
            {"→ "}{&*clip(&call.label, 40)}
            if with_share { {" "}<b>{scale.percent(call.weight)}</b> }
        </button>
    }
}

/// What a function calls, where the profile cannot put that on its lines.
fn calls_without_line(page: &Page, reading: &Reading, most: usize) -> Html {
    let calls = &reading.calls_without_line;
    if calls.is_empty() {
        return html! {};
    }
    let remark = if reading.has_call_lines {
        "Some of its calls have no line in the profile:"
    } else {
        "This format has no call lines, so each line shows only its own cost. It calls:"
    };
    html! {
        <div class="calls-without-line">
            <span class="quiet">{remark}</span>
            {for calls.iter().take(most).map(|call| callee_button(page, reading, call, true))}
            if calls.len() > most { <span class="quiet">{format!("and {} more", calls.len() - most)}</span> }
        </div>
    }
}

#[derive(PartialEq, Properties)]
pub struct Props {
    pub reading: Shared<Option<Reading>>,
    /// The line to scroll to.
    pub line: Option<u32>,
    /// Whether the user has picked that line. If not, it is marked only if it is hot.
    #[prop_or_default]
    pub is_picked: bool,
    #[prop_or_default]
    pub onjump: Option<Callback<u32>>,
}

#[component]
pub fn Listing(props: &Props) -> Html {
    let page = use_page();
    let rows = use_rows(LINE_PX);
    let selected = use_selected_blocks(&rows);
    let found = props.reading.as_ref().and_then(|reading| Some((reading, reading.source.as_ref()?)));
    let scroller = rows.clone();
    use_effect_with((found.map(|(reading, source)| (reading.target, source.id)), props.line), move |(_, line)| {
        scroller.reveal(line.unwrap_or(1).saturating_sub(1), true);
    });
    let Some((reading, source)) = found else { return html! {} };

    let with_figures = shows_figures(&page, source);
    let marked = props.line.filter(|_| with_figures && (props.is_picked || reading.has_hot_line));
    let fill = |rows| html! { <Lines reading={props.reading.clone()} {rows} {marked} /> };
    html! {
        <div class="listing">
            {calls_without_line(&page, reading, MOST_CALLS_LISTED)}
            <div class="line line-titles" aria-hidden="true">
                <span class="cost">{"Self"}</span>
                if reading.has_call_lines { <span class="cost">{"Total"}</span> }
            </div>
            <div class="listing-body">
                <div ref={&rows.node} class="lines scrolling" onscroll={&rows.onscroll} tabindex="0" role="group" aria-label="Source lines">
                    {blocks(&rows, selected, source.line_count, fill)}
                </div>
                {props.onjump.as_ref().filter(|_| with_figures).map(|onjump| heat_strip(reading, source, onjump)).unwrap_or_default()}
            </div>
        </div>
    }
}

#[derive(PartialEq, Properties)]
struct LinesProps {
    reading: Shared<Option<Reading>>,
    /// Counted from zero.
    rows: Range<u32>,
    marked: Option<u32>,
}

#[component]
fn Lines(props: &LinesProps) -> Html {
    let page = use_page();
    let found = props.reading.as_ref().and_then(|reading| Some((reading, reading.source.as_ref()?)));
    let query =
        |source: &Source| TextQuery { file: source.id, first: props.rows.start + 1, count: props.rows.len() as u32 };
    let text = use_query(&page, found.map(|(_, source)| query(source)));
    let (Some((reading, source)), Some(text)) = (found, text) else { return html! {} };
    if text.file != source.id {
        return html! {};
    }

    let with_figures = shows_figures(&page, source);
    let heaviest = heaviest(reading, source);
    let line = |(number, spans): (u32, &Vec<Span>)| {
        let cost = source.cost_of(number).filter(|_| with_figures);
        let calls = source.calls.iter().filter(|call| cost.is_some() && call.line == number).take(MOST_CALLS_A_LINE);
        let buttons = Vec::from_iter(calls.map(|call| callee_button(&page, reading, call, false)));
        html! {
            <div class={classes!("line", (props.marked == Some(number)).then_some("hot"))}>
                <span class="margin">
                    {cost_cell(&reading.scale, "Self", cost.map_or(0.0, |cost| cost.own.weight), heaviest)}
                    if reading.has_call_lines {
                        {cost_cell(&reading.scale, "Total", cost.map_or(0.0, |cost| cost.total.weight), heaviest)}
                    }
                    <span class="line-number">{number}</span>
                </span>
                <code>{code(spans)}</code>
                if !buttons.is_empty() {
                    <span class="callees" ~style={format!("--callees:{}", buttons.len())}>{for buttons}</span>
                }
            </div>
        }
    };
    (text.first..).zip(&text.lines).map(line).collect()
}

/// Where the costly lines are in the whole file, beside the scroll bar.
fn heat_strip(reading: &Reading, source: &Source, onjump: &Callback<u32>) -> Html {
    let heaviest = heaviest(reading, source);
    let mut costs: Vec<&LineCost> = source.costs.iter().filter(|cost| cost.line <= source.line_count).collect();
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
