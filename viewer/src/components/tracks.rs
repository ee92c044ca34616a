//! A track of CPU use for each thread, pool and process. Names pick threads; a drag picks a range.

use super::figures::{share_cell, swatch};
use super::preview::placement;
use super::tabs::ruler;
use super::{memory, share_across};
use crate::state::{Anchor, Page, use_page, use_query, use_rows, use_size};
use emberline_shared::profile::WaitClass;
use emberline_shared::query::{
    MemoryQuestion, MomentAnswer, MomentQuery, Scale, TrackRow, Tracks, TracksQuery, TracksQuestion, View,
};
use emberline_shared::text::units;
use web_sys::Element;
use yew::prelude::*;

const ROW_PX: f64 = 24.0;
const BUCKET_PX: f64 = 3.0;
/// No track of threads has this id.
const MEMORY_TRACK: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
struct Hover {
    track: u32,
    share: f64,
    anchor: Anchor,
}

#[component]
pub fn ThreadTracks() -> Html {
    let (page, rows, plots) = (use_page(), use_rows(ROW_PX), use_node_ref());
    let hover = use_state_eq(|| None::<Hover>);
    let drag = use_state_eq(|| None::<(f64, f64)>);
    let ((width, _), filter) = (use_size(&plots), &page.view.filter);
    let query = TracksQuery {
        metric: filter.samples.metric.clone(),
        buckets: (width / BUCKET_PX) as u32,
        toggled: page.extras.toggled_tracks.clone(),
        rows: rows.visible.clone(),
    };
    let tracks = use_query(&page, (width > 0.0).then(|| TracksQuestion(query, filter.clone())));
    let marks = super::spans::use_marks(&page, tracks.as_deref(), width);
    let of_memory = MemoryQuestion { threads: filter.samples.threads.clone(), buckets: (width / BUCKET_PX) as u32 };
    let memory_track = use_query(&page, (width > 0.0).then_some(of_memory));
    let memory_track = memory_track.as_deref().and_then(Option::as_ref);
    let span_ns = page.profile.overview.span_ns;
    let time_at = move |share: f64| (share * span_ns.unwrap_or(0) as f64) as u64;
    let moment = use_query(
        &page,
        hover.map(|hover| MomentQuery { filter: filter.clone(), track: hover.track, time_ns: time_at(hover.share) }),
    );

    let (dragging, measured) = (drag.setter(), plots.clone());
    let onpointerdown = Callback::from(move |event: PointerEvent| {
        let at = share_across(&measured, &event);
        dragging.set(Some((at, at)).filter(|_| event.button() == 0 && span_ns.is_some()));
        let _ = event.target_unchecked_into::<Element>().set_pointer_capture(event.pointer_id());
    });
    let (dragging, hovering, measured) = (drag.clone(), hover.setter(), plots.clone());
    let onpointermove = Callback::from(move |(track, event): (u32, PointerEvent)| {
        let (share, bounds) =
            (share_across(&measured, &event), event.target_unchecked_into::<Element>().get_bounding_client_rect());
        let anchor = Anchor { x: event.client_x().into(), top: bounds.top(), bottom: bounds.bottom() };
        hovering.set(Some(Hover { track, share, anchor }).filter(|_| dragging.is_none()));
        dragging.set(dragging.map(|(from, _)| (from, share)));
    });
    let (dragging, store, measured) = (drag.clone(), page.store.clone(), plots.clone());
    let onpointerup = Callback::from(move |event: PointerEvent| {
        if let Some((from, _)) = *dragging {
            let to = share_across(&measured, &event);
            let range = (time_at(from.min(to)), time_at(from.max(to)));
            store.edit(&|view| view.filter.samples.range_ns = Some(range).filter(|_| (from - to).abs() * width > 3.0));
        }
        dragging.set(None);
    });
    let (hovering, dragging) = (hover.setter(), drag.setter());
    let (onpointerleave, onpointercancel) =
        (Callback::from(move |_| hovering.set(None)), Callback::from(move |_| dragging.set(None)));
    let store = page.store.clone();
    let onkeydown = Callback::from(move |event: KeyboardEvent| {
        let direction = [("ArrowLeft", -1.0), ("ArrowRight", 1.0)].into_iter().find(|(key, _)| *key == event.key());
        if let (Some((_, direction)), Some(span_ns)) = (direction, span_ns)
            && !crate::browser::is_taken(&event)
        {
            store.adjust(&|view| nudge(view, span_ns, direction, event.shift_key()));
        }
    });

    let draggable = |id: u32, is_first: bool, name: &str, content: Html| {
        html! {
            <div class="track-plot" role="application" tabindex={if is_first { "0" } else { "-1" }} aria-label={format!("{name} over time")}
                onpointerdown={&onpointerdown} onpointermove={onpointermove.reform(move |event| (id, event))} onpointerup={&onpointerup}
                onpointerleave={&onpointerleave} onpointercancel={&onpointercancel} onkeydown={&onkeydown}>
                {content}
            </div>
        }
    };
    let each = tracks
        .iter()
        .flat_map(|tracks| (tracks.first..).zip(&tracks.rows).map(move |(index, row)| (&tracks.scale, index, row)));
    let each = each.map(|(scale, index, row)| {
        let id = row.id;
        let store = page.store.clone();
        let toggle = move |_| store.edit_all(&|_, extras| toggle_track(&mut extras.toggled_tracks, id));
        let plots =
            html! { <>{plot(&row.levels)}{states(&row.states)}{super::spans::marks(&page, marks.as_deref(), id)}</> };
        html! {
            <div key={id} class="track" ~style={rows.style_of(index)}>
                {label(&page, scale, row, toggle.into())}
                {draggable(id, index == 0, &row.name, plots)}
            </div>
        }
    });
    let chosen = filter
        .samples
        .range_ns
        .zip(span_ns)
        .map(|((start, end), span)| (start as f64 / span as f64, (end as f64 / span as f64).min(1.0)));
    let brush = drag.or(chosen).map(|(a, b)| html! { <div class="lens" ~style={format!("left:{}%;width:{}%", a.min(b) * 100.0, (a - b).abs() * 100.0)} /> });
    let card = hover.zip(tracks.as_ref()).and_then(|(hover, tracks)| {
        if hover.track == MEMORY_TRACK {
            return Some(memory::card(memory_track?, hover.share, time_at(hover.share), hover.anchor));
        }
        let row = tracks.rows.iter().find(|row| row.id == hover.track)?;
        Some(card(&page, &tracks.scale, row, moment.as_deref().filter(|_| span_ns.is_some()), hover.anchor))
    });
    html! {
        <section class="tracks" aria-label="Threads over time">
            if let Some(track) = memory_track {
                <div class="track memory">{memory::label(track)}{draggable(MEMORY_TRACK, false, "Memory", memory::plot(track))}</div>
            }
            <div ref={&rows.node} class="track-list" onscroll={&rows.onscroll}>
                <div class="track-rows" ~style={rows.style_of_all(tracks.as_ref().map_or(1, |tracks| tracks.count))}>
                    {for each}
                </div>
            </div>
            <div ref={plots} class="over-plots">{span_ns.map(|span_ns| ruler([0.0, span_ns as f64])).unwrap_or_default()}{brush.unwrap_or_default()}</div>
            {tracks.as_deref().map(wait_legend).unwrap_or_default()}
            {card.unwrap_or_default()}
        </section>
    }
}

fn toggle_track(toggled: &mut Vec<u32>, id: u32) {
    match toggled.iter().position(|&other| other == id) {
        Some(index) => drop(toggled.remove(index)),
        None => toggled.push(id),
    }
}

/// A class stands for all the kinds of wait that have its colour.
fn name_of(class: WaitClass) -> &'static str {
    match class {
        WaitClass::Child => "child or join",
        WaitClass::Other => "condition or other",
        _ => class.word(),
    }
}

/// Names the colours of the bands in view.
fn wait_legend(tracks: &Tracks) -> Html {
    let is_shown = |class: &WaitClass| tracks.rows.iter().any(|row| row.states.contains(&Some(*class)));
    let entry = |class: WaitClass| {
        html! { <li><svg class="swatch states" viewBox="0 0 1 1" aria-hidden="true"><rect class={format!("wait-{}", class.word())} width="1" height="1" /></svg>{name_of(class)}</li> }
    };
    let entries = Vec::from_iter(WaitClass::ALL.into_iter().filter(is_shown).map(entry));
    html! {
        if !entries.is_empty() {
            <ul class="legend waits" aria-label="Colours of waits"><li class="quiet">{"Waits"}</li>{for entries}</ul>
        }
    }
}

/// Moves the range by a twentieth of the whole, or only its end.
fn nudge(view: &mut View, span_ns: u64, direction: f64, only_end: bool) {
    let (span, range) = (span_ns as f64, &mut view.filter.samples.range_ns);
    let step = span / 20.0;
    let (start, end) = range.map_or((0.0, 2.0 * step), |(start, end)| {
        let (start, end) = (start as f64, (end as f64).min(span));
        let shift = (direction * step).max(if only_end { start + step - end } else { -start }).min(span - end);
        (if only_end { start } else { start + shift }, end + shift)
    });
    *range = Some((start as u64, end as u64));
}

fn label(page: &Page, scale: &Scale, row: &TrackRow, toggle: Callback<MouseEvent>) -> Html {
    let picked: foldhash::HashSet<_> = page.view.filter.samples.threads.iter().copied().collect();
    let is_picked = !row.threads.is_empty() && row.threads.iter().all(|thread| picked.contains(thread));
    let (store, threads) = (page.store.clone(), row.threads.clone());
    let pick = move |event: MouseEvent| {
        store.edit(&|view| {
            let (chosen, own) = (&mut view.filter.samples.threads, foldhash::HashSet::from_iter(&threads));
            let is_only = is_picked && chosen.len() == threads.len();
            let adds = event.shift_key() || event.ctrl_key() || event.meta_key();
            chosen.retain(|thread| adds && !own.contains(thread));
            chosen.extend(threads.iter().filter(|_| if adds { !is_picked } else { !is_only }));
        });
    };
    html! {
        <div class="track-label" ~style={format!("padding-left:{}px", 10 * row.depth)}>
            if let Some(open) = row.open {
                <button class="twisty" aria-expanded={open.to_string()} aria-label={format!("Tracks inside {}", row.name)} onclick={toggle}>{if open { "▾" } else { "▸" }}</button>
            } else {
                <span class="twisty" />
            }
            <button class="pick" aria-pressed={is_picked.to_string()} title="Show only this; with Shift or Ctrl, add it" onclick={pick}>
                <span class="label">{&row.name}{" "}<small>{&row.detail}</small></span>
                <small>{scale.percent(row.weight)}</small>
            </button>
        </div>
    }
}

fn plot(levels: &[u8]) -> Html {
    let steps: String = levels.iter().map(|level| format!("V{}h1", 255 - level)).collect();
    html! { <svg viewBox={format!("0 0 {} 255", levels.len())} preserveAspectRatio="none" aria-hidden="true"><path d={format!("M0 255{steps}V255z")} /></svg> }
}

/// A band under the plot, coloured by what was waited for. The card says it in words.
fn states(states: &[Option<WaitClass>]) -> Html {
    let mut end = 0;
    let runs = states.chunk_by(|a, b| a == b).filter_map(|run| {
        end += run.len();
        Some(html! { <rect class={format!("wait-{}", run[0]?.word())} x={(end - run.len()).to_string()} width={run.len().to_string()} height="1" /> })
    });
    html! { <svg class="states" viewBox={format!("0 0 {} 1", states.len().max(1))} preserveAspectRatio="none" aria-hidden="true">{for runs}</svg> }
}

fn card(page: &Page, scale: &Scale, row: &TrackRow, moment: Option<&MomentAnswer>, anchor: Anchor) -> Html {
    let moment = moment.map(|moment| {
        let doing = match moment.running {
            0 => moment.waiting.map_or("no sample: not running".into(), |class| {
                format!("{} waits ({})", moment.thread, name_of(class))
            }),
            1 => moment.thread.clone(),
            running => format!("{}, one of {running} running", moment.thread),
        };
        html! {
            <div class="moment">
                <p class="quiet">{format!("At {}: {doing}", units::duration(moment.time_ns as f64))}</p>
                <ol>{for moment.stack.iter().map(|(label, kind)| html! { <li>{swatch(page, *kind)}{label}</li> })}</ol>
                if moment.more_frames > 0 {
                    <p class="quiet">{format!("and {}", units::counted(moment.more_frames.into(), "outer frame"))}</p>
                }
            </div>
        }
    });
    html! {
        <div role="tooltip" class="card track-card" ~style={placement(anchor, 380.0, 340.0)}>
            <header>
                <div class="full-name">{&row.name}{" "}<small>{&row.detail}</small></div>
                <div>{format!("{} {} · ", scale.amount(row.weight), scale.metric)}{share_cell(scale, row.weight)}</div>
            </header>
            {moment}
        </div>
    }
}
