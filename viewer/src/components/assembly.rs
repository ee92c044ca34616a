//! The selection's machine code, under the source lines that it came from.

use super::listing::{LINE_PX, code, cost_cell};
use super::prose;
use crate::state::blocks::{blocks, use_selected_blocks};
use crate::state::{Page, use_page, use_query, use_rows};
use emberline_shared::profile::FileId;
use emberline_shared::query::{Assembly, AssemblyQuery, AssemblyRow, Target};
use std::ops::Range;
use yew::prelude::*;

#[derive(Clone, PartialEq, Properties)]
pub struct Props {
    pub target: Target,
    /// The file that the source tab shows, whose lines lead there.
    pub file: Option<FileId>,
    /// What to say if there is no code.
    pub why_none: String,
    pub onjump: Callback<u32>,
}

fn query(page: &Page, target: Target, rows: Range<u32>) -> AssemblyQuery {
    AssemblyQuery { filter: page.counted(), target, order: page.view.order, rows }
}

#[component]
pub fn AssemblyListing(props: &Props) -> Html {
    let page = use_page();
    let rows = use_rows(LINE_PX);
    let selected = use_selected_blocks(&rows);
    let answer = use_query(&page, Some(query(&page, props.target, 0..0)));
    let assembly = answer.as_deref().and_then(Option::as_ref);
    let scroller = rows.clone();
    use_effect_with(assembly.and_then(|assembly| Some((assembly.target, assembly.hottest?.0))), move |hottest| {
        hottest.inspect(|&(_, row)| scroller.reveal(row, true));
    });
    let remark = assembly.map(|assembly| match assembly.count {
        0 => props.why_none.clone(),
        _ if assembly.unlisted > 0.0 => {
            format!("Another {} is in code that is not listed.", assembly.scale.percent(assembly.unlisted))
        }
        _ => "A sample often lands just after the instruction that was slow.".into(),
    });
    let fill = |rows| html! { <Instructions of={props.clone()} {rows} /> };
    html! {
        <div class="listing assembly">
            <p class="no-source">{prose(&remark.unwrap_or_default())}</p>
            <div class="listing-body">
                <div ref={&rows.node} class="lines scrolling" onscroll={&rows.onscroll} tabindex="0" role="group" aria-label="Machine code">
                    {blocks(&rows, selected, assembly.map_or(0, |assembly| assembly.count), fill)}
                </div>
            </div>
        </div>
    }
}

#[derive(PartialEq, Properties)]
struct InstructionsProps {
    of: Props,
    rows: Range<u32>,
}

#[component]
fn Instructions(InstructionsProps { of, rows }: &InstructionsProps) -> Html {
    let page = use_page();
    let answer = use_query(&page, Some(query(&page, of.target, rows.clone())));
    let Some(assembly) = answer.as_deref().and_then(Option::as_ref) else { return html! {} };
    (assembly.first..).zip(&assembly.rows).map(|(index, row)| line(of, assembly, index, row)).collect()
}

fn line(props: &Props, assembly: &Assembly, index: u32, row: &AssemblyRow) -> Html {
    let (hot_row, heaviest) = assembly.hottest.unwrap_or((u32::MAX, 1.0));
    match row {
        AssemblyRow::Symbol(name) => html! { <div class="line symbol"><code>{name}{":"}</code></div> },
        &AssemblyRow::Source { file, ref name, line, ref spans } => html! {
            <div class="line origin">
                if props.file == Some(file) {
                    <button class="link" onclick={props.onjump.reform(move |_| line)}>{format!("{name}:{line}")}</button>
                } else {
                    <span class="quiet">{format!("{name}:{line}")}</span>
                }
                <code>{code(spans)}</code>
            </div>
        },
        AssemblyRow::Instruction { address, text, weight, foreign } => html! {
            <div class={classes!("line", (index == hot_row).then_some("hot"), (*foreign && index != hot_row).then_some("foreign"))}>
                <span class="margin">
                    {cost_cell(&assembly.scale, "Total", *weight, heaviest)}
                    <span class="address">{format!("{address:x}")}</span>
                </span>
                <code>{text}</code>
            </div>
        },
    }
}
