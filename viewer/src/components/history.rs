//! The windows of a watched service as a chart, on which one range is merged or two are compared.

use super::{choice, share_across};
use crate::state::loading::{self, Origin};
use emberline_shared::query::HistoryEntry;
use emberline_shared::text::units;
use std::rc::Rc;
use yew::prelude::*;

/// The first and the last window.
type Range = (usize, usize);

#[derive(PartialEq, Properties)]
pub struct Props {
    pub url: String,
    pub onopen: Callback<Origin>,
}

fn time(unix_ms: u64) -> String {
    let date = js_sys::Date::new(&(unix_ms.min(8e15 as u64) as f64).into());
    String::from(date.to_iso_string()).chars().take(19).collect::<String>().replace('T', " ")
}

fn ordered((one, other): Range) -> Range {
    (one.min(other), one.max(other))
}

fn origin(url: &str, entries: &[HistoryEntry], ranges: &[Range]) -> Origin {
    let folder = url.rsplit_once('/').map_or(".", |(folder, _)| folder);
    let side = |&range: &Range| {
        let (first, last) = ordered(range);
        let files = entries[first..=last]
            .iter()
            .map(|entry| Origin::Url(format!("{folder}/{}", js_sys::encode_uri_component(&entry.file))));
        (
            format!("{} to {}", time(entries[first].started_unix_ms), &time(entries[last].ended_unix_ms())[11..]),
            files.collect(),
        )
    };
    Origin::Several(ranges.iter().map(side).collect())
}

#[component]
pub fn History(props: &Props) -> Html {
    let (listed, ranges, chart, dragging) =
        (use_state(|| None), use_state_eq(Vec::<Range>::new), use_node_ref(), use_mut_ref(|| false));
    use_effect_with(props.url.clone(), {
        let (listed, ranges, onopen, url) = (listed.setter(), ranges.setter(), props.onopen.clone(), props.url.clone());
        move |_| {
            wasm_bindgen_futures::spawn_local(async move {
                let entries = loading::history(&url).await.map(Rc::new);
                if let Ok(entries) = &entries {
                    let newest = [(entries.len() - 1, entries.len() - 1)];
                    onopen.emit(origin(&url, entries, &newest));
                    ranges.set(Vec::new());
                }
                listed.set(Some(entries));
            })
        }
    });
    let entries = match &*listed {
        Some(Ok(entries)) => entries.clone(),
        Some(Err(reason)) => {
            return html! { <p class="failure" role="alert">{super::prose(&format!("Cannot open the history: {reason}."))}</p> };
        }
        None => return html! {},
    };
    let (start, end) = (entries[0].started_unix_ms, entries.iter().map(HistoryEntry::ended_unix_ms).max().unwrap_or(0));
    let (span, highest) =
        (end.saturating_sub(start).max(1) as f64, entries.iter().map(|entry| entry.cpus).fold(0.01, f64::max));
    let bars = entries.iter().enumerate().map(|(index, entry)| {
        let side = ranges.iter().rposition(|&range| (ordered(range).0..=ordered(range).1).contains(&index));
        let labels: String = entry.labels.iter().map(|(key, value)| format!("\n{key}: {value}")).collect();
        let [left, width] = [entry.started_unix_ms.saturating_sub(start), entry.duration_ns / 1_000_000].map(|ms| 100.0 * ms as f64 / span);
        let is_new = index > 0 && entries[index - 1].labels != entry.labels;
        html! {
            <i class={classes!(side.map(|side| ["first", "second"][side]), is_new.then_some("relabelled"))} title={format!("{} UTC: {:.2} CPUs{labels}", time(entry.started_unix_ms), entry.cpus)}
                ~style={format!("left:{left}%;width:{width}%;--height:{}%", 100.0 * entry.cpus / highest)} />
        }
    });
    let drag = {
        let (entries, ranges, chart, dragging) = (entries.clone(), ranges.clone(), chart.clone(), dragging.clone());
        Callback::from(move |event: PointerEvent| {
            let at_ms = start + (share_across(&chart, &event) * span) as u64;
            let (index, mut next) =
                (entries.partition_point(|entry| entry.started_unix_ms <= at_ms).saturating_sub(1), (*ranges).clone());
            if event.type_() == "pointerdown" {
                next.drain(..next.len() / 2 * 2);
                next.push((index, index));
            }
            dragging.replace_with(|&mut was| event.type_() == "pointerdown" || was && event.buttons() > 0);
            next.last_mut().filter(|_| *dragging.borrow()).into_iter().for_each(|range| range.1 = index);
            ranges.set(next);
        })
    };
    let pickers = ranges.iter().enumerate().map(|(side, &(first, last))| {
        let picker = |end: usize, chosen: usize| {
            let ranges = ranges.clone();
            let choose = Callback::from(move |index: usize| {
                let mut next = (*ranges).clone();
                next[side] = if end == 0 { (index, last) } else { (first, index) };
                ranges.set(next);
            });
            let (id, name) = [[("a-from", "First range, from"), ("a-to", "First range, to")], [("b-from", "Second range, from"), ("b-to", "Second range, to")]][side][end];
            choice(id, name, entries.iter().map(|entry| time(entry.started_unix_ms)).collect(), chosen, choose)
        };
        html! { <span class="controls"><i class={classes!("swatch", ["first", "second"][side])} />{picker(0, first)}{"to"}{picker(1, last)}</span> }
    });
    let (url, chosen, all, newest) = (props.url.clone(), ranges.clone(), entries.clone(), entries.len() - 1);
    let (open, adder, clearer) =
        (props.onopen.reform(move |_| origin(&url, &all, &chosen)), ranges.clone(), ranges.clone());
    html! {
        <section class="history" aria-label="History">
            <div class="history-chart" ref={chart} onpointerdown={drag.clone()} onpointermove={drag}>{for bars}</div>
            <div class="history-axis quiet">
                <span>{time(start)}</span>
                <span>{format!("{}, up to {highest:.2} CPUs", units::counted(entries.len() as u64, "window"))}</span>
                <span>{time(end)}{" UTC"}</span>
            </div>
            <div class="controls">
                {for pickers}
                if !ranges.is_empty() {
                    <button class="primary" onclick={open}>{if ranges.len() == 1 { "Merge" } else { "Compare" }}</button>
                    <button onclick={move |_| clearer.set(Vec::new())}>{"Clear"}</button>
                }
                if ranges.len() < 2 {
                    <button onclick={move |_| adder.set([&adder[..], &[(newest, newest)]].concat())}>{"Add a range"}</button>
                    <span class="quiet">{["Drag over the chart to pick a range.", "Drag a second range to compare the two."][ranges.len()]}</span>
                }
            </div>
        </section>
    }
}
