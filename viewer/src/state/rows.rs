//! A scrolling list of equal rows, of which only those in view exist.

use super::use_size;
use std::ops::Range;
use web_sys::Element;
use yew::prelude::*;

/// The list is rendered again only when it has scrolled into another block of this many rows.
const BLOCK_ROWS: u32 = 16;

#[derive(Clone)]
pub struct Rows {
    pub node: NodeRef,
    pub onscroll: Callback<Event>,
    /// With some to spare on both sides.
    pub visible: Range<u32>,
    pub height_px: f64,
}

impl Rows {
    pub fn style_of_all(&self, rows: u32) -> String {
        format!("height:{}px", f64::from(rows) * self.height_px)
    }

    pub fn style_of(&self, row: u32) -> String {
        format!("top:{}px", f64::from(row) * self.height_px)
    }

    /// How many rows a press of Page Down passes.
    pub fn page(&self) -> u32 {
        let viewport_px = self.node.cast::<Element>().map_or(0, |element| element.client_height());
        ((f64::from(viewport_px) / self.height_px) as u32).saturating_sub(2).max(1)
    }

    /// Scrolls a row to the middle; unless `always`, only if it is out of view.
    pub fn reveal(&self, row: u32, always: bool) {
        let Some(element) = self.node.cast::<Element>() else { return };
        let layout = Layout { row_px: self.height_px, viewport_px: element.client_height().into() };
        if always || !layout.is_in_view(row, element.scroll_top().into()) {
            element.set_scroll_top(layout.scroll_that_centres(row) as i32);
        }
    }
}

#[hook]
pub fn use_rows(height_px: f64) -> Rows {
    let node = use_node_ref();
    let (_, viewport_px) = use_size(&node);
    let layout = Layout { row_px: height_px, viewport_px };
    let block = use_state_eq(|| 0);
    let scroller = node.clone();
    let setter = block.setter();
    let onscroll = Callback::from(move |_| {
        if let Some(element) = scroller.cast::<Element>() {
            setter.set(layout.block_at(element.scroll_top().into()));
        }
    });
    Rows { node, onscroll, visible: layout.rows_around(*block), height_px }
}

/// The heights of one row and of the part of the list that is in view.
#[derive(Clone, Copy)]
struct Layout {
    row_px: f64,
    viewport_px: f64,
}

impl Layout {
    /// The block of the first row in view.
    fn block_at(self, scrolled_px: f64) -> u32 {
        (scrolled_px / self.row_px) as u32 / BLOCK_ROWS
    }

    /// Every row that can be in view while the first of them is in this block, and a block to spare on each side.
    fn rows_around(self, block: u32) -> Range<u32> {
        let first = block * BLOCK_ROWS;
        let rows_in_view = (self.viewport_px / self.row_px) as u32;
        first.saturating_sub(BLOCK_ROWS)..first + rows_in_view + 2 * BLOCK_ROWS
    }

    /// A row counts as in view only if the one after it is too.
    fn is_in_view(self, row: u32, scrolled_px: f64) -> bool {
        let top_px = f64::from(row) * self.row_px - scrolled_px;
        (0.0..self.viewport_px - 2.0 * self.row_px).contains(&top_px)
    }

    fn scroll_that_centres(self, row: u32) -> f64 {
        f64::from(row) * self.row_px - (self.viewport_px - self.row_px) / 2.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LAYOUT: Layout = Layout { row_px: 24.0, viewport_px: 250.0 };

    #[test]
    fn only_the_rows_near_the_view_exist() {
        assert_eq!(LAYOUT.rows_around(LAYOUT.block_at(0.0)), 0..42);
        assert_eq!(LAYOUT.rows_around(LAYOUT.block_at(24.0 * 100_000.0)), 99_984..100_042);
    }

    #[test]
    fn no_scroll_shows_a_row_that_does_not_exist() {
        for scrolled_px in 0..2000 {
            let rows = LAYOUT.rows_around(LAYOUT.block_at(scrolled_px.into()));
            let first = scrolled_px / 24;
            let last = (scrolled_px + 249) / 24;
            assert!(rows.contains(&first) && rows.contains(&last), "{rows:?} at {scrolled_px}");
        }
    }

    #[test]
    fn a_row_is_in_view_if_it_and_the_next_are_whole() {
        let in_view = Vec::from_iter((0..40).filter(|&row| LAYOUT.is_in_view(row, 245.0)));
        assert_eq!(in_view, [11, 12, 13, 14, 15, 16, 17, 18]);
    }

    #[test]
    fn a_revealed_row_has_as_much_room_above_as_below() {
        assert_eq!(LAYOUT.scroll_that_centres(100), 2400.0 - 113.0);
    }
}
