//! A function before and after: the change in its text beside the change in its cost.

use super::listing::code;
use crate::state::{Page, use_page, use_query};
use emberline_shared::analysis::comparison::{Change, amount};
use emberline_shared::profile::SideName;
use emberline_shared::query::{
    ChangedLine, FunctionChange, FunctionChangeQuestion, SourceChange, SourceChangeQuery, Target,
};
use emberline_shared::source::supply::badge;
use emberline_shared::text::{base_name, units};
use yew::prelude::*;

pub const PREVIEW_LINES: usize = 13;
pub const PANEL_LINES: usize = 400;

pub fn trend_class(change: &Change) -> &'static str {
    ["better", "same", "worse"][(change.trend().signum() + 1) as usize]
}

pub fn query(page: &Page, target: Target, most_lines: usize) -> FunctionChangeQuestion {
    let query = SourceChangeQuery {
        filter: page.view.filter.for_side(None),
        target,
        order: page.view.order,
        shares: page.view.shares,
        most_lines,
    };
    FunctionChangeQuestion { query, trusts_stale: false }
}

pub fn figure(name: &str, change: Change, unit: &str) -> Html {
    let [before, after, growth, interval] = change.texts(unit);
    let noise = if change.is_significant() || change.noise.is_none() { "" } else { ", within noise" };
    html! {
        <div class="figure">
            <dt>{name}</dt>
            <dd>{format!("{before} → {after} ")}<strong class={trend_class(&change)}>{growth}</strong><small>{format!(" {interval}{noise}")}</small></dd>
        </div>
    }
}

pub fn heading(source: &SourceChange) -> Html {
    let figure = |(name, change): (&str, Option<Change>)| {
        Some(figure(name, change.filter(|change| change.before + change.after > 0.0)?, &source.unit))
    };
    html! {
        <header>
            <div class="full-name">{&source.name}</div>
            <dl class="figures">{for [("Total here", source.total), ("Self, anywhere", source.own)].into_iter().filter_map(figure)}</dl>
        </header>
    }
}

pub fn lines(change: &FunctionChange) -> Html {
    let source = &change.source;
    let heaviest = source.lines.iter().flat_map(|line| line.costs).flatten().fold(f64::MIN_POSITIVE, f64::max);
    let line = |line: &ChangedLine| {
        let costs = line.costs.map(|cost| html! { <span class="cost" ~style={format!("--heat:{:.3}", cost.unwrap_or(0.0) / heaviest)}>{cost.map(|cost| amount(cost, &source.unit))}</span> });
        html! {
            <div class={classes!("line", (line.sign == '+').then_some("added"), (line.sign == '-').then_some("removed"))}>
                {for costs}
                <span class="line-number">{line.numbers[1].or(line.numbers[0])}</span>
                <code><span class="sign">{line.sign}{" "}</span>{code(&line.spans)}</code>
            </div>
        }
    };
    let badges = SideName::BOTH.iter().zip(&source.files).map(|(side, file)| match file {
        Some(file) => html! { <span class={classes!("trust", badge(file))} title={file.evidence.clone()}>{format!("{side}: {}", badge(file))}</span> },
        None => html! { <span class="trust">{format!("{side}: not sampled")}</span> },
    });
    let Some(file) = source.files.iter().rev().flatten().next() else {
        return html! { <p class="no-source">{"Neither profile has a file for this function."}</p> };
    };
    html! {
        <>
            <div class="file-heading"><span class="path" title={file.path.clone()}><strong>{base_name(&file.path)}</strong></span>{for badges}</div>
            if source.lines.is_empty() {
                <p class="no-source">{"Its text is in neither profile. "}{&file.evidence}</p>
            } else {
                <div class="lines changed" tabindex="0">
                    <div class="line line-titles"><span class="cost">{"Before"}</span><span class="cost">{"After"}</span></div>
                    for (index, changed) in source.lines.iter().enumerate() {
                        if change.gaps.contains(&index) {
                            <p class="line-remark">{"⋮"}</p>
                        }
                        {line(changed)}
                    }
                    if change.changes_left_out > 0 {
                        <p class="line-remark">{format!("{} of it left out here.", units::counted(change.changes_left_out as u64, "changed line"))}</p>
                    }
                    if !change.elsewhere.is_empty() {
                        <p class="line-remark elsewhere">{"Changed elsewhere in this file"}</p>
                        {for change.elsewhere.iter().map(line)}
                    }
                    if change.more_elsewhere > 0 {
                        <p class="line-remark">{format!("And {}.", units::counted(change.more_elsewhere as u64, "more line"))}</p>
                    }
                </div>
            }
        </>
    }
}

#[component]
pub fn SelectedChange() -> Html {
    let page = use_page();
    let answer = use_query(&page, page.view.selection.map(|target| query(&page, target, PANEL_LINES)));
    let shown = answer
        .as_deref()
        .and_then(Option::as_ref)
        .map(|change| html! { <section class="selected-change">{heading(&change.source)}{lines(change)}</section> });
    shown.unwrap_or_default()
}
