//! A comparison: its switches and verdict, the differential graph, and the table of changes.

use super::figures::trend_key;
use super::source_change::{SelectedChange, trend_class};
use super::tabs::Zoomable;
use crate::state::supply::Supply;
use crate::state::{Anchor, Page, Pointed, use_page, use_query};
use emberline_shared::analysis::TreeKind;
use emberline_shared::analysis::comparison::{Direction, Headline, Measure, Verdict};
use emberline_shared::profile::SideName;
use emberline_shared::query::{
    BehaviourQuestion, ChangeRow, ChartKind, Comparison, ComparisonQuery, HeadlineQuestion, Target,
};
use emberline_shared::text::{clip, names, units};
use yew::prelude::*;

const MOST_ROWS: usize = 200;

#[component]
pub fn ComparisonView() -> Html {
    let page = use_page();
    let view = &page.view;
    let query = ComparisonQuery {
        filter: view.filter.on_side(None),
        shares: view.shares,
        threshold_percent: None,
        most_rows: Some(MOST_ROWS),
    };
    let headline = use_query(&page, Some(HeadlineQuestion(query.clone())));
    let headline = headline.as_deref().and_then(Option::as_ref);
    let answer = use_query(&page, Some(query));
    let compared = answer.as_deref().and_then(Option::as_ref);
    let switch = |text: &str, pressed: bool, onclick: Callback<MouseEvent>| html! { <button aria-pressed={pressed.to_string()} {onclick}>{text}</button> };
    let sides =
        [("Before", Some(SideName::Before)), ("After", Some(SideName::After)), ("Both", None)].map(|(text, side)| {
            switch(
                text,
                view.filter.chosen_side() == side,
                page.on(move |view| view.filter = view.filter.on_side(side)),
            )
        });
    let modes = [("Absolute", false), ("Shares", true)]
        .map(|(text, shares)| switch(text, view.shares == shares, page.on(move |view| view.shares = shares)));
    let widths = match view.filter.chosen_side() {
        Some(side) => format!("Widths are the cost {side}."),
        None => "Widths are before plus after.".into(),
    };
    html! {
        <>
            <div class="toolbar comparing">
                <div class="controls" role="group" aria-label="Widths">{for sides}</div>
                <div class="controls" role="group" aria-label="Measure">{for modes}</div>
                <div class="controls last">
                    if view.zoom.is_some() || view.window.is_some() {
                        {super::commands::RESET_ZOOM.button(&page, None, None)}
                    }
                    <button onclick={page.supply.reform(|_| Supply::Swap)}>{"⇄ Swap sides"}</button>
                </div>
            </div>
            <div class="split compared">
                <div class="stage">
                    <div class="verdict">{compared.zip(headline).map(verdict)}</div>
                    <Zoomable kind={ChartKind::Tree(TreeKind::TopDown, view.order)} name="Flame graph" />
                    <ul class="legend" aria-label="Legend">
                        <li class="quiet">{"With its callees, a frame is"}</li>
                        {trend_key(&page, ["Worse", "Within noise", "Better"])}
                        <li class="quiet">{widths}</li>
                    </ul>
                </div>
                <aside class="panel changes" aria-label="Changes">
                    <BehaviourChanges />
                    {compared.map(|compared| table(&page, compared))}
                    <SelectedChange />
                </aside>
            </div>
        </>
    }
}

/// Only where both sides have recorded calls.
#[component]
fn BehaviourChanges() -> Html {
    let page = use_page();
    let answer = use_query(&page, Some(BehaviourQuestion));
    let Some(behaviour) = answer.as_deref().and_then(Option::as_ref) else { return html! {} };
    html! {
        <details class="behaviour" open={!behaviour.changes.is_empty()}>
            <summary>{behaviour.headline()}</summary>
            <ul tabindex="0" aria-label="Changes of behaviour">
                for change in &behaviour.changes {
                    <li><code>{format!("{}({})", names::short(&change.function), change.inputs)}</code><strong>{change.describe()}</strong></li>
                }
            </ul>
        </details>
    }
}

fn verdict((compared, headline): (&Comparison, &Headline)) -> Html {
    let class = match compared.verdict {
        Verdict::Pass => "sound",
        Verdict::Regression => "weak",
        Verdict::Inconclusive => "wary",
    };
    let colour = match headline.change {
        Direction::Faster => "better",
        Direction::Slower => "worse",
        Direction::Same | Direction::Unknown => "same",
    };
    let measure =
        |(name, unit, measure): (&str, &str, Measure)| super::source_change::figure(name, measure.change(), unit);
    html! {
        <>
            <h2 class={classes!("headline", colour)}>{&headline.headline}</h2>
            for remark in &headline.remarks {
                <p>{remark}</p>
            }
            if let Some(measures) = &headline.measured {
                <dl class="figures">{for measures.listed().map(measure)}</dl>
            }
            if headline.change != Direction::Faster || compared.verdict != Verdict::Inconclusive {
                <p class="quiet">{format!("As a gate at {}%: ", compared.threshold_percent)}<strong class={classes!("word", class)}>{compared.verdict.word()}</strong>{super::prose(&compared.message)}</p>
            }
            for caveat in &compared.caveats {
                <p class="quiet">{super::prose(&caveat.message)}</p>
            }
        </>
    }
}

fn table(page: &Page, compared: &Comparison) -> Html {
    let row = |row: &ChangeRow| {
        let [before, after, growth, interval] = row.change().texts(&compared.metric.unit);
        let name = match row.spot.map(|spot| Target { spot, tree: None }) {
            Some(target) => {
                let channels = page.channels.clone();
                let point = Callback::from(move |y: Option<(f64, f64)>| {
                    channels.preview.send(y.map(|(x, y)| Pointed {
                        target,
                        anchor: Anchor { x, top: y - 14.0, bottom: y + 14.0 },
                        remark: None,
                    }))
                });
                let enter =
                    point.reform(|event: PointerEvent| Some((event.client_x().into(), event.client_y().into())));
                html! { <button class="link" onclick={page.on(move |view| view.select(target))} onpointerenter={enter} onpointerleave={point.reform(|_| None)}>{clip(&row.label, 200).to_string()}</button> }
            }
            None => html! { <strong>{&row.label}</strong> },
        };
        html! { <tr><th scope="row">{name}</th><td>{before}</td><td>{after}</td><td class={trend_class(&row.change())}>{growth}<small>{interval}</small></td></tr> }
    };
    html! {
        <div class="change-table" tabindex="0">
            <table>
                <thead><tr><th>{"Self cost"}</th><th>{"Before"}</th><th>{"After"}</th><th>{"Change"}<small>{"95% interval"}</small></th></tr></thead>
                <tbody>{row(&compared.total)}{for compared.rows.iter().map(row)}</tbody>
            </table>
            if compared.rows_left_out > 0 {
                <p class="no-source">{units::counted(compared.rows_left_out as u64, "smaller change")}{" left out."}</p>
            }
        </div>
    }
}
