//! The selection's machine code, under the source lines that it came from.

use super::listing::{LINE_PX, code, cost_cell};
use crate::state::{use_page, use_query, use_rows};
use emberline_shared::profile::FileId;
use emberline_shared::query::{AssemblyQuery, AssemblyRow, Target};
use yew::prelude::*;

#[derive(PartialEq, Properties)]
pub struct Props {
    pub target: Target,
    /// The file that the source tab shows, whose lines lead there.
    pub file: Option<FileId>,
    pub onjump: Callback<u32>,
}

#[component]
pub fn AssemblyListing(props: &Props) -> Html {
    let (page, rows) = (use_page(), use_rows(LINE_PX));
    let query = AssemblyQuery {
        filter: page.view.filter.clone(),
        target: props.target,
        order: page.view.order,
        rows: rows.visible.clone(),
    };
    let answer = use_query(&page, Some(query));
    let assembly = answer.as_deref().and_then(Option::as_ref);
    let scroller = rows.clone();
    use_effect_with(assembly.and_then(|assembly| Some((assembly.target, assembly.hottest?.0))), move |hottest| {
        hottest.inspect(|&(_, row)| scroller.reveal(row, true));
    });
    let lines = assembly
        .into_iter()
        .flat_map(|assembly| (assembly.first..).zip(&assembly.rows).map(move |(index, row)| (assembly, index, row)));
    let lines = lines.map(|(assembly, index, row)| {
        let (hot_row, heaviest) = assembly.hottest.unwrap_or((u32::MAX, 1.0));
        let (class, content) = match row {
            AssemblyRow::Symbol(name) => ("symbol", html! { <code>{name}{":"}</code> }),
            &AssemblyRow::Source { file, ref name, line, ref spans } => {
                let (place, onclick) = (format!("{name}:{line}"), props.onjump.reform(move |_| line));
                let place = if props.file == Some(file) { html! { <button class="link" {onclick}>{place}</button> } } else { html! { <span class="quiet">{place}</span> } };
                ("origin", html! { <>{place}<code>{code(spans)}</code></> })
            }
            AssemblyRow::Instruction { address, text, weight, foreign } => {
                let content = html! {
                    <>{cost_cell(&assembly.scale, "Total", *weight, heaviest)}<span class="address">{format!("{address:x}")}</span><code>{text}</code></>
                };
                (if index == hot_row { "hot" } else if *foreign { "foreign" } else { "" }, content)
            }
        };
        html! { <div key={index} class={classes!("line", class)} ~style={rows.style_of(index)}>{content}</div> }
    });
    let remark = assembly.map(|assembly| match assembly.count {
        0 => "No machine code was kept here. `emberline record` keeps that of functions with 0.5% of the samples or more.".into(),
        _ if assembly.unlisted > 0.0 => format!("Another {} is in code that is not listed.", assembly.scale.percent(assembly.unlisted)),
        _ => "A sample often lands just after the instruction that was slow.".into(),
    });
    html! {
        <div class="listing assembly">
            <p class="no-source">{remark}</p>
            <div class="listing-body">
                <div ref={&rows.node} class="lines scrolling" onscroll={&rows.onscroll} tabindex="0" role="group" aria-label="Machine code">
                    <div ~style={rows.style_of_all(assembly.map_or(0, |assembly| assembly.count))}>{for lines}</div>
                </div>
            </div>
        </div>
    }
}
