//! From events to the spool: puts them in order, follows tasks and mappings, and turns each stack into locations.
//!
//! It makes no system call of its own, so it is tested with written events. A live recording and a `perf.data` file
//! both come through here.

mod blocks;
mod collector;
mod journal;
mod ledger;
mod memory;
mod order;
mod spool;
#[cfg(test)]
mod tests;
mod waits;
mod walks;

pub use collector::{Collected, Collector, Remarks};
pub use order::Sorter;
pub use spool::Spool;
