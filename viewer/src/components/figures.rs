//! A frame's figures and kind, as every view shows them.

use crate::canvas::palette::Palette;
use crate::state::Page;
use emberline_shared::analysis::{Cost, Kind};
use emberline_shared::query::{Details, Scale};
use emberline_shared::text::units;
use yew::prelude::*;

pub fn swatch(page: &Page, kind: Kind) -> Html {
    html! { <i class="swatch" ~style={format!("background:{}", Palette::of(*page.preferences.dark).fill(kind, 0))} /> }
}

pub fn kind_chip(page: &Page, details: &Details) -> Html {
    html! {
        <>
            <span>{swatch(page, details.kind)}{details.kind.label()}</span>
            if !details.package.starts_with('[') {
                <span>{&details.package}</span>
            }
            if details.inlined {
                <span>{"inlined"}</span>
            }
            <span>{if details.target.tree.is_some() { "this call path" } else { "all call paths" }}</span>
        </>
    }
}

fn figure(scale: &Scale, name: &str, cost: Cost) -> Html {
    let counted = scale.support.samples.is_some() && scale.unit != "samples";
    let interval = scale.interval(cost.weight);
    html! {
        <div class="figure">
            <dt>{name}</dt>
            <dd>
                <strong>{scale.percent(cost.weight)}</strong>{" "}<span>{scale.amount(cost.weight)}</span>{" "}
                <small title="The 95% interval of the share">
                    {&interval}
                    {counted.then(|| format!("{}{}", if interval.is_empty() { "" } else { " · " }, units::counted(cost.samples, "sample")))}
                </small>
            </dd>
        </div>
    }
}

pub fn figures(details: &Details) -> Html {
    html! {
        <>
            <dl class="figures">{figure(&details.scale, "Total", details.total)}{figure(&details.scale, "Self", details.own)}</dl>
            if details.scale.support.has_estimated_paths() && details.target.tree.is_some() {
                <p class="doubt">{"An estimate for this call path. The table of functions has the file's own figures."}</p>
            }
            if details.scale.support.is_thin(details.total.weight) {
                <p class="doubt">{"Too few samples here to trust its size."}</p>
            }
        </>
    }
}

/// A share and its interval, for a table.
pub fn share_cell(scale: &Scale, weight: f64) -> Html {
    html! { <><b>{scale.percent(weight)}</b>{" "}<small>{scale.interval(weight)}</small></> }
}

/// The entries of a legend for the colours of a rise, of no change and of a fall.
pub fn trend_key(page: &Page, texts: [&'static str; 3]) -> Html {
    let entries = [3, 0, -3].into_iter().zip(texts).map(|(trend, text)| {
        html! { <li><i class="swatch" ~style={format!("background:{}", Palette::of(*page.preferences.dark).trend(trend))} />{text}</li> }
    });
    entries.collect()
}
