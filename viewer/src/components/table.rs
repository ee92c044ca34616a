//! The function table and the call tree. Only the rows in view exist.

use super::figures::{share_cell, swatch};
use crate::browser;
use crate::state::{Anchor, Page, Pointed, select, use_page, use_query, use_rows};
use emberline_shared::analysis::{Spot, TreeKind};
use emberline_shared::profile::StackId;
use emberline_shared::query::{Column, Sort, TableKind, TableQuery, TableRow, TableRows, Target};
use web_sys::Element;
use yew::prelude::*;

const ROW_PX: f64 = 24.0;
const INDENT_PX: u32 = 10;
const MOST_INDENTS: u32 = 40;

#[derive(PartialEq, Properties)]
pub struct Props {
    /// Without one, it is the flat table.
    #[prop_or_default]
    pub tree: Option<TreeKind>,
    /// Marks this stack's function rather than the selection.
    #[prop_or_default]
    pub centre: Option<StackId>,
}

#[component]
pub fn CostTable(&Props { tree, centre }: &Props) -> Html {
    let (page, rows, toggles) = (use_page(), use_rows(ROW_PX), use_state(Vec::<(Spot, bool)>::new));
    let view = &page.view;
    let query = TableQuery {
        filter: view.filter.clone(),
        kind: tree.map_or(TableKind::Functions(view.sort), |kind| TableKind::Tree(kind, toggles.to_vec())),
        search: view.search.clone(),
        selection: centre.map(|stack| Target { spot: Spot::at(stack), tree: None }).or(view.selection),
        rows: rows.visible.clone(),
    };
    let table = use_query(&page, Some(query));
    let (scroller, profile) = (rows.clone(), page.profile.clone());
    use_effect_with(table.as_ref().map(|table| table.selected), move |selected| {
        selected.inspect(|_| profile.mark_painted()).flatten().inspect(|&row| scroller.reveal(row, false));
    });
    let preview = page.channels.clone();
    use_effect_with((), move |()| move || preview.preview.send(None));

    let store = page.store.clone();
    let toggle = Callback::from(move |(target, open): (Target, bool)| {
        toggles.set(
            toggles.iter().copied().filter(|(spot, _)| *spot != target.spot).chain([(target.spot, open)]).collect(),
        );
        store.adjust(&|view| view.selection = Some(target));
    });
    let (listed, keyed, toggler) = (table.clone(), page.clone(), toggle.clone());
    let onkeydown = move |event: KeyboardEvent| {
        if listed
            .as_ref()
            .filter(|_| !browser::is_taken(&event))
            .and_then(|table| key(&keyed, table, &event.key(), &toggler))
            .is_some()
        {
            event.prevent_default();
        }
    };
    let body = table.as_deref().map(|table| {
        // In a deep tree, the indentation that all rows in view share says nothing.
        let shared_depth = table.rows.iter().map(|row| row.depth).min().unwrap_or(0);
        let each = (table.first..)
            .zip(&table.rows)
            .map(|(index, found)| row(&page, table, found, index, shared_depth, rows.style_of(index), &toggle));
        html! { <div role="rowgroup" class="rows" ~style={rows.style_of_all(table.count)}>{for each}</div> }
    });
    let title = |column: Column, name: &'static str, class: &'static str| {
        let is_sorted = tree.is_none() && view.sort.column == column;
        let falling = matches!(column, Column::Own | Column::Total) != view.sort.reversed;
        let sort = page
            .on(move |view| view.sort = Sort { column, reversed: view.sort.column == column && !view.sort.reversed });
        html! {
            <div role="columnheader" {class} aria-sort={is_sorted.then_some(if falling { "descending" } else { "ascending" })}>
                if tree.is_some() { {name} } else { <button onclick={sort}>{name}{is_sorted.then_some(if falling { " ↓" } else { " ↑" })}</button> }
            </div>
        }
    };
    let active = table
        .as_ref()
        .and_then(|table| table.selected.filter(|row| rows.visible.contains(row)))
        .map(|row| format!("row-{row}"));
    let channels = page.channels.clone();
    html! {
        <div ref={&rows.node} class="table" role={if tree.is_some() { "treegrid" } else { "grid" }} tabindex="0"
            aria-label={if tree.is_some() { "Call tree" } else { "Functions" }} aria-activedescendant={active}
            aria-rowcount={table.as_ref().map(|table| (table.count + 1).to_string())}
            onscroll={&rows.onscroll} {onkeydown} onpointerleave={move |_| channels.preview.send(None)}>
            <div role="row" class="row titles" aria-rowindex="1">
                {title(Column::Total, "Total", "share")}{title(Column::Own, "Self", "share")}
                {title(Column::Name, "Name", "name")}{title(Column::Place, "Where", "place")}
            </div>
            {body.unwrap_or_default()}
        </div>
    }
}

/// `None` if the key is not the table's.
fn key(page: &Page, table: &TableRows, key: &str, toggle: &Callback<(Target, bool)>) -> Option<()> {
    let at = table
        .selected
        .and_then(|row| row.checked_sub(table.first))
        .map(|row| row as usize)
        .filter(|&at| at < table.rows.len());
    let current = at.map(|at| &table.rows[at]);
    let next = match (key, current) {
        ("ArrowRight", Some(row @ TableRow { open: Some(false), .. }))
        | ("ArrowLeft", Some(row @ TableRow { open: Some(true), .. })) => {
            toggle.emit((row.target, key == "ArrowRight"));
            return Some(());
        }
        ("ArrowDown", _) | ("ArrowRight", Some(TableRow { open: Some(true), .. })) => {
            table.rows.get(at.map_or(0, |at| at + 1))
        }
        ("ArrowUp", _) => table.rows.get(at.unwrap_or(0).saturating_sub(1)),
        ("ArrowLeft", Some(row)) => table.rows[..at?].iter().rfind(|above| above.depth < row.depth),
        _ => return None,
    };
    next.inspect(|row| page.store.adjust(&|view| select(view, row.target)));
    Some(())
}

fn row(
    page: &Page,
    table: &TableRows,
    row: &TableRow,
    index: u32,
    shared_depth: u32,
    style: String,
    toggle: &Callback<(Target, bool)>,
) -> Html {
    let (scale, target) = (&table.scale, row.target);
    let pointed = move |event: &MouseEvent| {
        let bounds = event.target_unchecked_into::<Element>().closest(".row").ok()??.get_bounding_client_rect();
        Some(Pointed {
            target,
            anchor: Anchor { x: event.client_x().into(), top: bounds.top(), bottom: bounds.bottom() },
            remark: None,
        })
    };
    let (channels, leaver, menu) = (page.channels.clone(), page.channels.clone(), page.channels.clone());
    let oncontextmenu = move |event: MouseEvent| {
        event.prevent_default();
        menu.menu.send(pointed(&event));
    };
    let share = |weight: f64| {
        html! {
            <div role="gridcell" class="share" ~style={format!("--share:{:.1}%", scale.support.share(weight) * 100.0)}>
                <span class="amount">{scale.amount(weight)}</span>{" "}{share_cell(scale, weight)}
            </div>
        }
    };
    let twisty = target.tree.map(|_| {
        let open = row.open;
        let onclick = toggle.reform(move |event: MouseEvent| {
            event.stop_propagation();
            (target, open == Some(false))
        });
        let indent = (row.depth - shared_depth).min(MOST_INDENTS) * INDENT_PX;
        html! { <span class="twisty" aria-hidden="true" ~style={format!("margin-left:{indent}px")} {onclick}>{open.map(|open| if open { "▾" } else { "▸" })}</span> }
    });
    html! {
        <div key={index} id={format!("row-{index}")} role="row" ~style={style} aria-rowindex={(index + 2).to_string()}
            class={classes!("row", row.matched.then_some("matched"), scale.support.is_thin(row.total).then_some("thin"))}
            aria-selected={(table.selected == Some(index)).to_string()} aria-expanded={row.open.map(|open| open.to_string())}
            aria-level={target.tree.map(|_| (row.depth + 1).to_string())} onclick={page.on(move |view| select(view, target))} {oncontextmenu}>
            {share(row.total)}{share(row.own)}
            <div role="gridcell" class="name">
                {twisty}{swatch(page, row.kind)}
                <span class="label" onpointerenter={move |event: PointerEvent| channels.preview.send(pointed(&event))}
                    onpointerleave={move |_| leaver.preview.send(None)}>{&row.label}</span>
            </div>
            <div role="gridcell" class="place">{&row.place}</div>
        </div>
    }
}
