//! Writes what a view shows: as a bundle, in another tool's format, or as one page to pass on.
//!
//! The filter is applied first, by [`crate::edit`], so that no writer of [`crate::formats`] knows of transforms.

mod folded;
pub mod junit;
mod page;

pub(crate) use folded::{sample_period, write_folded};
pub use page::PageHeading;
pub(crate) use page::write_page;

use crate::analysis::Filter;
use crate::profile::{Meta, SideName};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ExportFormat {
    Bundle,
    Folded,
    Pprof,
    Speedscope,
    Firefox,
}

/// The filter of each file that a view is written as, in a format that has no place for the sides of a comparison.
pub fn filters_by_side(meta: &Meta, filter: &Filter) -> Vec<Filter> {
    if meta.sides.is_none() || filter.chosen_side().is_some() {
        return vec![filter.clone()];
    }
    SideName::BOTH.map(|side| filter.on_side(Some(side))).into()
}

impl ExportFormat {
    /// Each with its name and the ending of its files.
    pub const ALL: [(Self, &str, &str); 5] = [
        (Self::Bundle, "Emberline bundle", "ember"),
        (Self::Folded, "Folded stacks", "folded"),
        (Self::Pprof, "pprof", "pb.gz"),
        (Self::Speedscope, "speedscope", "speedscope.json"),
        (Self::Firefox, "Firefox Profiler", "firefox.json"),
    ];
}
