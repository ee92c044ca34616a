//! The windows of a watched service as a chart, on which one range is merged or two are compared.

use super::{choice, share_across};
use crate::state::address;
use crate::state::desk::Arrival;
use crate::state::loading::{self, Origin};
use emberline_shared::query::HistoryEntry;
use emberline_shared::text::units;
use std::rc::Rc;
use yew::prelude::*;

const SIDE_CLASSES: [&str; 2] = ["first", "second"];

/// The indexes of its first and its last window.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Range {
    first: usize,
    last: usize,
}

impl Range {
    fn between(one: usize, other: usize) -> Self {
        Self { first: one.min(other), last: one.max(other) }
    }

    fn holds(self, index: usize) -> bool {
        (self.first..=self.last).contains(&index)
    }

    fn name(self, entries: &[HistoryEntry]) -> String {
        let ended = time(entries[self.last].ended_unix_ms());
        format!("{} to {}", time(entries[self.first].started_unix_ms), &ended[11..])
    }
}

/// For the address. A window is named by its start, since its index changes as older ones are removed.
fn encode(entries: &[HistoryEntry], ranges: &[Range]) -> String {
    let range =
        |range: &Range| format!("{}-{}", entries[range.first].started_unix_ms, entries[range.last].started_unix_ms);
    Vec::from_iter(ranges.iter().map(range)).join(",")
}

/// `None` if a window is gone.
fn decode(entries: &[HistoryEntry], text: &str) -> Option<Vec<Range>> {
    let index = |start: &str| entries.iter().position(|entry| Ok(entry.started_unix_ms) == start.parse());
    let range = |text: &str| {
        let (first, last) = text.split_once('-')?;
        Some(Range::between(index(first)?, index(last)?))
    };
    text.split(',').take(2).map(range).collect()
}

fn time(unix_ms: u64) -> String {
    let date = js_sys::Date::new(&(unix_ms.min(8e15 as u64) as f64).into());
    String::from(date.to_iso_string()).chars().take(19).collect::<String>().replace('T', " ")
}

fn origin(url: &str, entries: &[HistoryEntry], ranges: &[Range]) -> Origin {
    let folder = url.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let side = |range: &Range| {
        let files = entries[range.first..=range.last]
            .iter()
            .map(|entry| Origin::Url(format!("{folder}/{}", js_sys::encode_uri_component(&entry.file))));
        (range.name(entries), files.collect())
    };
    Origin::Windows(ranges.iter().map(side).collect(), encode(entries, ranges))
}

#[derive(PartialEq, Properties)]
pub struct Props {
    pub url: String,
    /// The windows of the open profile, as the address has them.
    pub shown: Option<String>,
    pub onopen: Callback<(Origin, Arrival)>,
}

struct Listed {
    entries: Vec<HistoryEntry>,
    /// Whether the address named windows that are no longer there.
    has_lost_link: bool,
}

/// Opens the windows that the address names, or else the newest.
async fn list_and_open(url: &str, onopen: Callback<(Origin, Arrival)>) -> Result<Rc<Listed>, String> {
    let entries = loading::history(url).await?;
    let linked = address::parameter(address::WINDOWS);
    let found = linked.as_deref().and_then(|linked| decode(&entries, linked));
    let newest = entries.len() - 1;
    onopen.emit(match &found {
        Some(ranges) => (origin(url, &entries, ranges), Arrival::Expected),
        None => (origin(url, &entries, &[Range::between(newest, newest)]), Arrival::Another),
    });
    Ok(Rc::new(Listed { has_lost_link: linked.is_some() && found.is_none(), entries }))
}

#[component]
pub fn History(props: &Props) -> Html {
    let listed = use_state(|| None);
    let ranges = use_state_eq(Vec::<Range>::new);
    let chart = use_node_ref();
    // The window at which a drag began.
    let anchor = use_mut_ref(|| None);
    let list = listed.setter();
    let onopen = props.onopen.clone();
    use_effect_with(props.url.clone(), move |url| {
        let url = url.clone();
        wasm_bindgen_futures::spawn_local(async move { list.set(Some(list_and_open(&url, onopen).await)) })
    });
    let found = listed.as_ref().and_then(|listed| listed.as_ref().ok());
    let shown =
        found.zip(props.shown.as_ref()).and_then(|(found, shown)| decode(&found.entries, shown)).unwrap_or_default();
    // A link or Back brings its ranges. One window alone is only where a visit starts, and no first range.
    let picked = ranges.clone();
    use_effect_with(shown.clone(), move |shown| {
        if *picked != *shown {
            let is_lone = matches!(shown[..], [range] if range.first == range.last);
            picked.set(if is_lone { Vec::new() } else { shown.clone() });
        }
    });
    let listed = match &*listed {
        Some(Ok(listed)) => listed.clone(),
        Some(Err(reason)) => {
            return html! { <p class="failure" role="alert">{super::prose(&format!("Cannot open the history: {reason}."))}</p> };
        }
        None => return html! {},
    };

    let entries = &listed.entries;
    let axis = Axis::of(entries);
    let drag = {
        let listed = listed.clone();
        let ranges = ranges.clone();
        let chart = chart.clone();
        Callback::from(move |event: PointerEvent| {
            let index = axis.window_at(&listed.entries, share_across(&chart, &event));
            let mut next = (*ranges).clone();
            if event.type_() == "pointerdown" {
                anchor.replace(Some(index));
                if next.len() == 2 {
                    next.clear();
                }
                next.push(Range::between(index, index));
            } else if event.buttons() == 0 {
                anchor.take();
            } else if let Some((range, anchor)) = next.last_mut().zip(*anchor.borrow()) {
                *range = Range::between(anchor, index);
            }
            ranges.set(next);
        })
    };
    let open = {
        let url = props.url.clone();
        let listed = listed.clone();
        let ranges = ranges.clone();
        props.onopen.reform(move |_| (origin(&url, &listed.entries, &ranges), Arrival::Another))
    };
    let newest = Range::between(entries.len() - 1, entries.len() - 1);
    let adder = ranges.clone();
    let clearer = ranges.clone();
    let names = Vec::from_iter(shown.iter().map(|range| range.name(entries)));
    html! {
        <section class="history" aria-label="History">
            <div class="history-chart" ref={chart} onpointerdown={drag.clone()} onpointermove={drag}>
                for index in 0..entries.len() {
                    {axis.bar(entries, index, &ranges, &shown)}
                }
            </div>
            <div class="history-axis quiet">
                <span>{time(axis.start_ms)}</span>
                <span>{format!("{}, up to {:.2} CPUs", units::counted(entries.len() as u64, "window"), axis.most_cpus)}</span>
                <span>{time(axis.end_ms)}{" UTC"}</span>
            </div>
            <p class="history-shown">
                if listed.has_lost_link && shown == [newest] {
                    {"The windows of that link are gone, since watch removes the oldest. "}
                }
                if !names.is_empty() {
                    {format!("Showing {} UTC, underlined above.", names.join(" against "))}
                }
            </p>
            <div class="controls">
                for side in 0..ranges.len() {
                    {pickers(entries, &ranges, side)}
                }
                if !ranges.is_empty() {
                    <button class="primary" onclick={open}>{if ranges.len() == 1 { "Merge" } else { "Compare" }}</button>
                    <button onclick={move |_| clearer.set(Vec::new())}>{"Clear"}</button>
                }
                if ranges.len() < 2 {
                    <button onclick={move |_| adder.set([&adder[..], &[newest]].concat())}>{"Add a range"}</button>
                    <span class="quiet">{["Drag over the chart to pick a range.", "Drag a second range to compare the two."][ranges.len()]}</span>
                }
            </div>
        </section>
    }
}

#[derive(Clone, Copy)]
struct Axis {
    start_ms: u64,
    end_ms: u64,
    most_cpus: f64,
}

impl Axis {
    fn of(entries: &[HistoryEntry]) -> Self {
        Self {
            start_ms: entries[0].started_unix_ms,
            end_ms: entries.iter().map(HistoryEntry::ended_unix_ms).max().unwrap_or(0),
            most_cpus: entries.iter().map(|entry| entry.cpus).fold(0.01, f64::max),
        }
    }

    fn span_ms(self) -> f64 {
        self.end_ms.saturating_sub(self.start_ms).max(1) as f64
    }

    fn window_at(self, entries: &[HistoryEntry], share: f64) -> usize {
        let at_ms = self.start_ms + (share * self.span_ms()) as u64;
        entries.partition_point(|entry| entry.started_unix_ms <= at_ms).saturating_sub(1)
    }

    fn bar(self, entries: &[HistoryEntry], index: usize, picked: &[Range], shown: &[Range]) -> Html {
        let entry = &entries[index];
        let side = picked.iter().rposition(|range| range.holds(index)).map(|side| SIDE_CLASSES[side]);
        let is_shown = shown.iter().any(|range| range.holds(index));
        let is_relabelled = index > 0 && entries[index - 1].labels != entry.labels;
        let labels: String = entry.labels.iter().map(|(key, value)| format!("\n{key}: {value}")).collect();
        let left = 100.0 * entry.started_unix_ms.saturating_sub(self.start_ms) as f64 / self.span_ms();
        let width = 100.0 * (entry.duration_ns / 1_000_000) as f64 / self.span_ms();
        html! {
            <i class={classes!(side, is_shown.then_some("shown"), is_relabelled.then_some("relabelled"))}
                title={format!("{} UTC: {:.2} CPUs{labels}", time(entry.started_unix_ms), entry.cpus)}
                ~style={format!("left:{left}%;width:{width}%;--height:{}%", 100.0 * entry.cpus / self.most_cpus)} />
        }
    }
}

/// The two ends of one range, as lists.
fn pickers(entries: &[HistoryEntry], ranges: &UseStateHandle<Vec<Range>>, side: usize) -> Html {
    const NAMES: [[(&str, &str); 2]; 2] = [
        [("a-from", "First range, from"), ("a-to", "First range, to")],
        [("b-from", "Second range, from"), ("b-to", "Second range, to")],
    ];
    let Range { first, last } = ranges[side];
    let picker = |(id, name), chosen: usize, other_end: usize| {
        let ranges = ranges.clone();
        let choose = Callback::from(move |index: usize| {
            let mut next = (*ranges).clone();
            next[side] = Range::between(index, other_end);
            ranges.set(next);
        });
        choice(id, name, entries.iter().map(|entry| time(entry.started_unix_ms)).collect(), chosen, choose)
    };
    html! {
        <span class="controls">
            <i class={classes!("swatch", SIDE_CLASSES[side])} />
            {picker(NAMES[side][0], first, last)}{"to"}{picker(NAMES[side][1], last, first)}
        </span>
    }
}
