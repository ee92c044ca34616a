//! Everything that the page shows, as one value: its state, its URL and its undo step.

mod edits;
mod extras;
mod url;

pub use extras::{Extras, Fold};

use crate::analysis::{Filter, Order, Spot, TreeKind};
use crate::profile::ThreadId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub filter: Filter,
    pub tab: Tab,
    pub order: Order,
    pub inverted: bool,
    /// Draws the root at the bottom, as a flame, rather than at the top, as an icicle.
    pub root_below: bool,
    /// In a comparison: shares of each side's total, rather than costs.
    pub shares: bool,
    pub search: String,
    /// The frame that fills the graph's width.
    pub zoom: Option<Spot>,
    /// Overrides `zoom` after a pan or a free zoom.
    pub window: Option<Window>,
    pub selection: Option<Target>,
    pub panel: Panel,
    /// The line that the panel marks; the selection's costliest if none.
    pub line: Option<u32>,
    pub sort: Sort,
    /// The thread that the time order shows; the busiest if none.
    pub time_thread: Option<ThreadId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tab {
    #[default]
    Flame,
    Time,
    Tree,
    Functions,
    Sandwich,
    Heat,
    Calls,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Panel {
    /// Until something is selected, the panel lists the findings.
    #[default]
    Findings,
    Source,
    Assembly,
    Closed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sort {
    pub column: Column,
    /// Against the column's natural order: costs fall and names rise.
    pub reversed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Column {
    #[default]
    Own,
    Total,
    Name,
    Place,
}

/// A part of a chart's width, in shares of the whole.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub start: f64,
    pub end: f64,
}

impl Window {
    pub const WHOLE: Self = Self { start: 0.0, end: 1.0 };
    /// Leaves an `f64` some thousands of steps for each pixel.
    pub const NARROWEST: f64 = 1e-9;

    pub fn width(self) -> f64 {
        self.end - self.start
    }

    /// A window of this start and width, moved and sized to lie within the whole.
    pub fn fitted(start: f64, width: f64) -> Self {
        let width = width.clamp(Self::NARROWEST, 1.0);
        let start = start.clamp(0.0, 1.0 - width);
        Self { start, end: start + width }
    }
}

/// Something to describe: one node of a tree, or a function on all its call paths.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    pub spot: Spot,
    /// `None` means all call paths.
    pub tree: Option<TreeKind>,
}

impl View {
    pub fn tree_kind(&self) -> TreeKind {
        if self.inverted { TreeKind::BottomUp } else { TreeKind::TopDown }
    }
}
