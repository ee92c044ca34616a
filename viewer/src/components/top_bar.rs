//! What was profiled, and the verdict that is always in sight.

use super::commands::{EXPORT, HELP, INFORMATION, MY_CODE, OPEN, SHARE, THEME, VERDICT};
use super::search::SearchBox;
use super::{choice, dialogs};
use crate::assets;
use crate::state::{Shared, use_page};
use emberline_shared::quality::State;
use emberline_shared::query::Status;
use emberline_shared::text::{clip, units};
use yew::prelude::*;

#[derive(PartialEq, Properties)]
pub struct StatusProps {
    pub status: Option<Shared<Status>>,
}

#[component]
pub fn TopBar(StatusProps { status }: &StatusProps) -> Html {
    let page = use_page();
    let overview = &page.profile.overview;
    let title = if let Some(sides) = &overview.meta.sides {
        sides
            .each_ref()
            .map(|side| format!("{} ({})", clip(&side.name, 100), units::counted(side.runs as u64, "run")))
            .join(" → ")
    } else if overview.meta.command.is_empty() {
        page.profile.name.clone()
    } else {
        clip(&overview.meta.command_line(), 300).into()
    };
    let verdict = status.as_deref().filter(|_| !page.is_comparison()).map(|Status { scale, quality, .. }| {
        let mut totals = Vec::from_iter(scale.total_in_words());
        totals.extend(scale.support.samples.map(|samples| units::counted(samples, "sample")));
        let (class, sign) = match (quality.state, quality.messages().next()) {
            (State::SummaryWritten, None) => ("sound", "✓"),
            (State::SummaryWritten, Some(_)) => ("wary", "!"),
            _ => ("weak", "!"),
        };
        html! {
            <>
                <span class="totals">{totals.join(" · ")}</span>
                <button class={classes!("badge", class)} title="How far the numbers can be trusted (v)" onclick={VERDICT.callback(&page)}>
                    <span aria-hidden="true">{sign}{" "}</span>{quality.headline()}
                </button>
            </>
        }
    });
    let listed = Vec::from_iter(overview.metrics.iter().map(|metric| metric.name.clone()));
    let chooser = page.clone();
    let choose = Callback::from(move |index| chooser.choose_metric(index));
    html! {
        <header class={classes!("top-bar", (!page.view.search.is_empty()).then_some("searching"))}>
            <div class="identity">
                if assets::listed_profiles().is_empty() {
                    <img src={assets::icon()} alt="Emberline" />
                } else {
                    <a href="./" title="All profiles of this site"><img src={assets::icon()} alt="All profiles" /></a>
                }
                <h1 title={title.clone()}>{title}</h1>
                {verdict}
            </div>
            <div class="controls">
                <SearchBox />
                {choice("metric", "Metric", listed, page.metric_index(), choose)}
                if !page.is_comparison() {
                    <super::labels::LabelChoice status={status.clone()} />
                }
                <span class="switch">{MY_CODE.button(&page, None, Some(page.view.filter.shape.my_code))}</span>
                {INFORMATION.button(&page, Some("i"), None)}
                {THEME.button(&page, Some("◐"), None)}
                {HELP.button(&page, Some("?"), None)}
                {EXPORT.button(&page, Some("⤓"), None)}
                {SHARE.button(&page, None, None)}
                <button onclick={OPEN.callback(&page)} title="Open another file (O)">{"Open…"}</button>
            </div>
            {dialogs::all(&page, status.as_deref())}
        </header>
    }
}
