//! The spans of one name above the stage: how long they last, and ways to keep only some. Every view follows.

use super::choice;
use crate::state::{Page, Shared, use_page, use_query};
use emberline_shared::profile::{MetricName, SpanChoice, SpanPart};
use emberline_shared::query::{
    SpanBucket, SpanMark, SpanSummary, SpansQuestion, Tail, TailLine, TailQuestion, Target, TrackSpansQuestion, Tracks,
};
use emberline_shared::text::{clip, units};
use yew::prelude::*;

const SLOWEST: SpanPart = SpanPart::Slowest(500);
const MARK_PX: f64 = 6.0;
/// A line that explains less of the extra time is noise.
const LEAST_EXPLAINED: f64 = 0.05;

#[component]
pub fn SpanBar() -> Html {
    let page = use_page();
    let chosen = page.view.filter.samples.span_choice();
    let mut unchosen = page.view.filter.clone();
    unchosen.samples.choose_spans(None);
    let spans = use_query(&page, Some(SpansQuestion(unchosen.clone())));
    let slowest = chosen.as_ref().filter(|choice| choice.part == SLOWEST);
    let tail = use_query(&page, slowest.map(|choice| TailQuestion { filter: unchosen, name: choice.name.clone() }));
    let Some(spans) = spans.filter(|spans| !spans.names.is_empty()) else { return html! {} };

    let is_chosen = |summary: &SpanSummary| chosen.as_ref().is_some_and(|choice| choice.name == summary.name);
    let index = spans.names.iter().position(is_chosen).unwrap_or(0);
    let summary = &spans.names[index];
    let part = chosen.as_ref().filter(|_| is_chosen(summary)).map(|choice| choice.part);
    let names = spans.names.iter().map(|summary| clip(&summary.name, 60).into()).collect();
    let store = page.store.clone();
    let listed = spans.clone();
    let choose = Callback::from(move |index: usize| {
        let choice = SpanChoice { name: listed.names[index].name.clone(), part: SpanPart::All };
        store.edit(&|view| view.filter.samples.choose_spans(Some(&choice)));
    });
    let button = |text: &str, wanted: SpanPart| {
        html! { <button aria-pressed={(part == Some(wanted)).to_string()} onclick={toggle(&page, summary, wanted, part)}>{text}</button> }
    };
    let figure =
        |name: &str, ns: u64| html! { <span><span class="quiet">{name}{" "}</span>{units::duration(ns as f64)}</span> };
    html! {
        <section class="spans" aria-label="Spans">
            <div class="controls">
                <span class="quiet">{"Spans"}</span>
                {choice("span", "Span", names, index, choose)}
                <span class="span-figures">
                    <span>{units::count(summary.count as u64)}{"×"}</span>
                    {figure("median", summary.median_ns)}{figure("90%", summary.p90_ns)}{figure("99%", summary.p99_ns)}
                    {figure("longest", summary.longest_ns)}
                </span>
                {histogram(&page, summary, part)}
                {button("All", SpanPart::All)}{button("Typical", SpanPart::Typical)}{button("Slowest 5%", SLOWEST)}
                if spans.names_left_out > 0 {
                    <span class="quiet">{units::counted(spans.names_left_out as u64, "lesser name")}{" left out"}</span>
                }
            </div>
            {tail.as_deref().and_then(Option::as_ref).map(|tail| difference(&page, tail))}
        </section>
    }
}

/// Chooses a part of some spans, or takes the choice back if that is the present one.
fn toggle(page: &Page, summary: &SpanSummary, wanted: SpanPart, present: Option<SpanPart>) -> Callback<MouseEvent> {
    let choice = (present != Some(wanted)).then(|| SpanChoice { name: summary.name.clone(), part: wanted });
    page.on(move |view| view.filter.samples.choose_spans(choice.as_ref()))
}

fn histogram(page: &Page, summary: &SpanSummary, present: Option<SpanPart>) -> Html {
    let most = summary.histogram.iter().map(|bucket| bucket.count).max().unwrap_or(1) as f64;
    let bar = |bucket: &SpanBucket| {
        let part = SpanPart::Lasting(bucket.least_ns, bucket.end_ns);
        let range = units::time_range(bucket.least_ns as f64, bucket.end_ns as f64);
        let title = format!("{} of {range}", units::counted(bucket.count as u64, "span"));
        // By the root, so that a few slow ones show beside many quick ones.
        let style = format!("--height:{:.0}%", 100.0 * (bucket.count as f64 / most).sqrt());
        html! {
            <button aria-label={title.clone()} {title} ~style={style} disabled={bucket.count == 0}
                aria-pressed={(present == Some(part)).to_string()} onclick={toggle(page, summary, part, present)} />
        }
    };
    html! { <span class="span-histogram" role="group" aria-label="Spans by duration">{for summary.histogram.iter().map(bar)}</span> }
}

fn difference(page: &Page, tail: &Tail) -> Html {
    let extra_ns = tail.slow_ns - tail.typical_ns;
    let link = |line: &TailLine| {
        let filter = tail.filter.clone();
        let target = Target { spot: line.spot, tree: None };
        let number = line.line;
        let onclick = page.on(move |view| {
            view.filter = filter.clone();
            view.select(target);
            view.line = number;
        });
        html! { <button class="link" {onclick}><b>{"+"}{units::duration(line.extra_ns)}</b>{" "}{line.describe()}</button> }
    };
    html! {
        <p class="span-difference">
            <span>{format!(
                "These {} take {} each, {} more than the typical ones.",
                units::count(tail.slow_count as u64), units::duration(tail.slow_ns), units::duration(extra_ns)
            )}</span>
            {for tail.lines.iter().filter(|line| line.extra_ns >= LEAST_EXPLAINED * extra_ns).map(link)}
            if !tail.has_waits {
                <span class="quiet">{"Waiting was not recorded: add "}<code>{"--off-cpu"}</code>{"."}</span>
            }
        </p>
    }
}

/// By the track.
type Marks = Vec<(u32, Vec<SpanMark>)>;

/// The spans to draw on the tracks that are in view.
#[hook]
pub fn use_marks(page: &Page, tracks: Option<&Tracks>, width: f64) -> Option<Shared<Marks>> {
    let has_spans = page.profile.overview.metrics.iter().any(|metric| metric.name == MetricName::Spans.as_str());
    let question = tracks.filter(|_| has_spans).map(|tracks| TrackSpansQuestion {
        filter: page.view.filter.clone(),
        tracks: tracks.rows.iter().map(|row| row.id).collect(),
        buckets: (width / MARK_PX) as u32,
    });
    use_query(page, question)
}

/// A band along the top of a track. A click on a span chooses it alone.
pub fn marks(page: &Page, marks: Option<&Marks>, track: u32) -> Html {
    let Some((_, marks)) = marks.into_iter().flatten().find(|(id, _)| *id == track) else { return html! {} };
    let percent = |time_ns: u64| 100.0 * time_ns as f64 / page.profile.overview.span_ns.unwrap_or(1) as f64;
    let mark = |mark: &SpanMark| {
        let choice = SpanChoice { name: mark.name.clone(), part: SpanPart::Starting(mark.start_ns) };
        let title = format!("{}: {}", choice.describe(), units::duration(mark.duration_ns as f64));
        let style = format!("left:{:.3}%;width:{:.3}%", percent(mark.start_ns), percent(mark.duration_ns));
        let onclick = page.on(move |view| view.filter.samples.choose_spans(Some(&choice)));
        // The track would take a press for the start of a drag.
        let onpointerdown = |event: PointerEvent| event.stop_propagation();
        let onpointerup = onpointerdown;
        html! { <i class={classes!(mark.is_chosen.then_some("chosen"))} {title} ~style={style} {onclick} {onpointerdown} {onpointerup} /> }
    };
    html! { <div class="span-marks" aria-hidden="true">{for marks.iter().map(mark)}</div> }
}
