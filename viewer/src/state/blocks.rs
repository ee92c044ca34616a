//! A long text in blocks of lines. A block is empty unless it is in view, or the browser's selection needs it.

use super::rows::Rows;
use gloo::events::EventListener;
use gloo::utils::{document, window};
use std::ops::{Range, RangeInclusive};
use wasm_bindgen::JsCast;
use web_sys::{Element, Node};
use yew::prelude::*;

const BLOCK_LINES: u32 = 50;
/// A longer selection is dropped, since the page would stall to hold it and a copy must not lack its middle.
const MOST_SELECTED_BLOCKS: u32 = 200;

/// The blocks from one end of the selection to the other. `None` if neither end is in the list.
#[hook]
pub fn use_selected_blocks(rows: &Rows) -> Option<RangeInclusive<u32>> {
    let selected = use_state_eq(|| None);
    let setter = selected.setter();
    use_effect_with(rows.node.clone(), move |list| {
        let list = list.clone();
        let listener = EventListener::new(&document(), "selectionchange", move |_| setter.set(selected_blocks(&list)));
        move || drop(listener)
    });
    // The event can come after the scroll that would empty the block, so the state only asks for a render.
    selected_blocks(&rows.node)
}

fn selected_blocks(list: &NodeRef) -> Option<RangeInclusive<u32>> {
    let selection = window().get_selection().ok()??;
    let list = list.get()?;
    let block_of = |node: Option<Node>| {
        let node = node.filter(|node| list.contains(Some(node)))?;
        let element = node.dyn_ref::<Element>().cloned().or_else(|| node.parent_element())?;
        element.closest("[data-block]").ok()??.get_attribute("data-block")?.parse::<u32>().ok()
    };
    let ends = [block_of(selection.anchor_node()), block_of(selection.focus_node())];
    let first = *ends.iter().flatten().min()?;
    let last = *ends.iter().flatten().max()?;
    if last - first > MOST_SELECTED_BLOCKS {
        let _ = selection.remove_all_ranges();
        return None;
    }
    Some(first..=last)
}

/// All the blocks of `count` lines. Each has its own element for good, since a selection dies with one that is moved.
pub fn blocks(
    rows: &Rows,
    selected: Option<RangeInclusive<u32>>,
    count: u32,
    fill: impl Fn(Range<u32>) -> Html,
) -> Html {
    let block = |index: u32| {
        let lines = index * BLOCK_LINES..count.min((index + 1) * BLOCK_LINES);
        let is_in_view = lines.start < rows.visible.end && rows.visible.start < lines.end;
        let is_needed = is_in_view || selected.as_ref().is_some_and(|selected| selected.contains(&index));
        html! {
            <div data-block={index.to_string()} ~style={rows.style_of_all(lines.len() as u32)}>
                if is_needed { {fill(lines)} }
            </div>
        }
    };
    html! { <div>{for (0..count.div_ceil(BLOCK_LINES)).map(block)}</div> }
}
