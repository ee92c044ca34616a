//! The track of memory: what was resident over time, and how much of it the sampled allocations explain.

use super::preview::placement;
use crate::state::Anchor;
use emberline_shared::query::MemoryTrack;
use emberline_shared::text::units;
use yew::prelude::*;

/// Each is a style class, a name and the bytes in each bucket. A later one is drawn over an earlier one.
fn parts(track: &MemoryTrack) -> [(&'static str, &'static str, &[f64]); 3] {
    [
        ("resident", "Resident", &track.resident),
        ("private", "Private", &track.private),
        ("live", "Live, as sampled", &track.live),
    ]
}

fn highest(bytes: &[f64]) -> f64 {
    bytes.iter().copied().fold(0.0, f64::max)
}

pub fn label(track: &MemoryTrack) -> Html {
    html! {
        <div class="track-label" title={track.summary.clone()}>
            <span class="label">{"Memory "}<small>{&track.name}</small></span>
            <small>{units::bytes(highest(&track.resident))}{" resident at most"}</small>
        </div>
    }
}

pub fn plot(track: &MemoryTrack) -> Html {
    let top = highest(&track.resident).max(highest(&track.live)).max(1.0);
    let area = |(class, _, bytes): (&'static str, _, &[f64])| {
        let steps: String = bytes.iter().map(|bytes| format!("V{}h1", 255 - (bytes / top * 255.0) as u8)).collect();
        html! { <path {class} d={format!("M0 255{steps}V255z")} /> }
    };
    html! {
        <svg viewBox={format!("0 0 {} 255", track.resident.len())} preserveAspectRatio="none" aria-hidden="true">
            {for parts(track).map(area)}
        </svg>
    }
}

/// `share` is how far across the track the pointer is.
pub fn card(track: &MemoryTrack, share: f64, time_ns: u64, anchor: Anchor) -> Html {
    let bucket = ((share * track.resident.len() as f64) as usize).min(track.resident.len() - 1);
    let entry = |(class, name, bytes): (&'static str, &'static str, &[f64])| {
        html! {
            <li>
                <svg class="swatch" viewBox="0 0 1 1" aria-hidden="true"><rect {class} width="1" height="1" /></svg>
                {format!("{name}: {}", bytes.get(bucket).map_or("unknown".into(), |&bytes| units::bytes(bytes)))}
            </li>
        }
    };
    html! {
        <div role="tooltip" class="card track-card memory" ~style={placement(anchor, 380.0, 340.0)}>
            <header><div class="full-name">{"Memory "}<small>{&track.name}</small></div></header>
            <div class="moment">
                <p class="quiet">{format!("At {}", units::duration(time_ns as f64))}</p>
                <ol>{for parts(track).map(entry)}</ol>
                <p class="quiet">{&track.summary}</p>
                <p class="quiet">{"Drag a range: live-at-exit then shows what was allocated in it and never freed."}</p>
            </div>
        </div>
    }
}
