//! The function table and the call tree. Only the rows in view exist.

use super::figures::{share_cell, swatch};
use crate::browser;
use crate::state::{Anchor, Page, Pointed, Rows, Shared, use_page, use_query, use_rows};
use emberline_shared::analysis::{Spot, TreeKind};
use emberline_shared::profile::StackId;
use emberline_shared::query::{Column, RowsQuestion, Sort, TableKind, TableQuery, TableRow, TableRows, Target};
use emberline_shared::view::{Extras, Fold, View};
use web_sys::Element;
use yew::prelude::*;

const ROW_PX: f64 = 24.0;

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
    let page = use_page();
    let rows = use_rows(ROW_PX);
    let view = &page.view;
    let selection = centre.map(|stack| Target { spot: Spot::at(stack), tree: None }).or(view.selection);
    let query = TableQuery {
        filter: view.filter.clone(),
        kind: tree.map_or(TableKind::Functions(view.sort), |kind| TableKind::Tree(kind, Vec::new())),
        search: view.search.clone(),
        selection,
        rows: rows.visible.clone(),
    };
    let question = RowsQuestion(query, if tree.is_some() { page.extras.folds.clone() } else { Vec::new() });
    let table = use_query(&page, Some(question.clone()));
    use_scroll_to_selection(&page, &rows, table.as_ref().map(|table| table.selected));
    let preview = page.channels.clone();
    use_effect_with((), move |()| {
        browser::offer_focus_to_stage();
        move || preview.preview.send(None)
    });

    // A selection from elsewhere holds its path open only while it lasts, so a choice in the table makes that a fold.
    let own_choice = use_mut_ref(|| None);
    let store = page.store.clone();
    let choose = Callback::from(move |Choice { target, fold, is_step }| {
        let earlier = store.get().selection.filter(|&earlier| tree.is_some() && Some(earlier) != *own_choice.borrow());
        own_choice.replace(Some(target));
        let change = |view: &mut View, extras: &mut Extras| {
            if let Some(earlier) = earlier {
                extras.add_fold(earlier.spot, Fold::Revealed);
            }
            match fold {
                Some(fold) => {
                    extras.add_fold(target.spot, fold);
                    view.selection = Some(target);
                }
                None => view.select(target),
            }
        };
        if is_step { store.adjust_all(&change) } else { store.edit_all(&change) }
    });
    let keys = table.clone().map(|table| Keys {
        page: page.clone(),
        question,
        table,
        rows: rows.clone(),
        choose: choose.clone(),
    });
    let onkeydown = move |event: KeyboardEvent| {
        if !browser::is_taken(&event) && keys.as_ref().is_some_and(|keys| keys.press(&event.key())) {
            event.prevent_default();
        }
    };
    let body = table.as_deref().map(|table| {
        // In a deep tree, the indentation that all rows in view share says nothing. The rest is squeezed to fit.
        let depths = || table.rows.iter().map(|row| row.depth);
        let shared_depth = depths().min().unwrap_or(0);
        let levels = (depths().max().unwrap_or(0) - shared_depth).max(1);
        let each = (table.first..)
            .zip(&table.rows)
            .map(|(index, found)| row(&page, table, found, index, shared_depth, rows.style_of(index), &choose));
        html! { <div role="rowgroup" class="rows" ~style={format!("{};--levels:{levels}", rows.style_of_all(table.count))}>{for each}</div> }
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
        <div ref={&rows.node} class={classes!("table", tree.map(|_| "tree"))} role={if tree.is_some() { "treegrid" } else { "grid" }} tabindex="0"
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

/// Keeps the selected row in view. A new order is read from its top instead, until something else is selected.
#[hook]
fn use_scroll_to_selection(page: &Page, rows: &Rows, selected: Option<Option<u32>>) {
    let sort = use_mut_ref(|| page.view.sort);
    let left_behind = use_mut_ref(|| None);
    if sort.replace(page.view.sort) != page.view.sort {
        left_behind.replace(Some(page.view.selection));
        rows.reveal(0, true);
    }
    left_behind.borrow_mut().take_if(|selection| *selection != page.view.selection);
    let follows = left_behind.borrow().is_none();
    let rows = rows.clone();
    let profile = page.profile.clone();
    use_effect_with(selected, move |selected| {
        let Some(selected) = selected else { return };
        profile.mark_painted();
        if let Some(row) = selected.filter(|_| follows) {
            rows.reveal(row, false);
        }
    });
}

/// A row that the user has picked, or opened or closed.
struct Choice {
    target: Target,
    fold: Option<Fold>,
    /// Whether it is one of a run of keys, which are one undo step.
    is_step: bool,
}

struct Keys {
    page: Page,
    question: RowsQuestion,
    table: Shared<TableRows>,
    rows: Rows,
    choose: Callback<Choice>,
}

impl Keys {
    /// Says whether the key is the table's.
    fn press(&self, key: &str) -> bool {
        let table = &self.table;
        let at = table.selected.and_then(|row| row.checked_sub(table.first)).map(|row| row as usize);
        let current = at.and_then(|at| table.rows.get(at));
        let below = |rows: u32| table.selected.map_or(rows - 1, |row| row + rows);
        let above = |rows: u32| table.selected.unwrap_or(0).saturating_sub(rows);
        match (key, current) {
            ("ArrowRight", Some(row @ TableRow { open: Some(false), .. })) => self.fold(row, Fold::Opened),
            ("ArrowLeft", Some(row @ TableRow { open: Some(true), .. })) => self.fold(row, Fold::Closed),
            ("ArrowDown", _) | ("ArrowRight", Some(TableRow { open: Some(true), .. })) => self.go_to(below(1)),
            ("ArrowUp", _) => self.go_to(above(1)),
            ("ArrowLeft", Some(row)) => {
                if let Some(caller) = table.rows[..at.unwrap_or(0)].iter().rposition(|above| above.depth < row.depth) {
                    self.go_to(table.first + caller as u32);
                }
            }
            ("PageDown", _) => self.go_to(below(self.rows.page())),
            ("PageUp", _) => self.go_to(above(self.rows.page())),
            ("Home", _) => self.go_to(0),
            ("End", _) => self.go_to(u32::MAX),
            _ => return false,
        }
        true
    }

    fn fold(&self, row: &TableRow, fold: Fold) {
        self.choose.emit(Choice { target: row.target, fold: Some(fold), is_step: true });
    }

    fn go_to(&self, index: u32) {
        let index = index.min(self.table.count.saturating_sub(1));
        let choose = self.choose.reform(|target| Choice { target, fold: None, is_step: true });
        if let Some(row) = index.checked_sub(self.table.first).and_then(|at| self.table.rows.get(at as usize)) {
            return choose.emit(row.target);
        }
        let mut question = self.question.clone();
        question.0.rows = index..index + 1;
        let engine = self.page.profile.engine.clone();
        wasm_bindgen_futures::spawn_local(async move {
            if let Some(row) = engine.ask(question).await.and_then(|mut table| table.rows.pop()) {
                choose.emit(row.target);
            }
        });
    }
}

fn row(
    page: &Page,
    table: &TableRows,
    row: &TableRow,
    index: u32,
    shared_depth: u32,
    style: String,
    choose: &Callback<Choice>,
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
        let onclick = choose.reform(move |event: MouseEvent| {
            event.stop_propagation();
            Choice { target, fold: open.map(|open| if open { Fold::Closed } else { Fold::Opened }), is_step: false }
        });
        html! { <span class="twisty" aria-hidden="true" ~style={format!("--level:{}", row.depth - shared_depth)} {onclick}>{open.map(|open| if open { "▾" } else { "▸" })}</span> }
    });
    html! {
        <div key={index} id={format!("row-{index}")} role="row" ~style={style} aria-rowindex={(index + 2).to_string()}
            class={classes!("row", row.matched.then_some("matched"), scale.support.is_thin(row.total).then_some("thin"))}
            aria-selected={(table.selected == Some(index)).to_string()} aria-expanded={row.open.map(|open| open.to_string())}
            aria-level={target.tree.map(|_| (row.depth + 1).to_string())} onclick={choose.reform(move |_| Choice { target, fold: None, is_step: false })} {oncontextmenu}>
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
