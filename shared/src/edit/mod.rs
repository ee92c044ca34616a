//! Everything that makes a profile from profiles: filter, redact, merge, compare, swap, and adding symbols or source.
//!
//! All of them go through one rewrite, which names every field of the model. Each operation gives it only decisions,
//! so none can forget a table, and a new field does not compile until the rewrite says what becomes of it.

mod compare;
mod evenness;
mod filter;
mod folders;
mod inspect;
mod matching;
mod merge;
mod redact;
mod rewrite;
mod supply;
mod symbols;
#[cfg(test)]
mod tests;

pub use compare::{PairError, pair, repeated};
pub(crate) use compare::{leave_comparison, swap_sides};
pub(crate) use filter::filter;
pub use inspect::Disclosed;
pub(crate) use inspect::disclosed;
pub use merge::{Adopted, MergeError, Merger};
pub use redact::Redaction;
pub(crate) use redact::Redactor;
pub(crate) use rewrite::TextKind;
pub use supply::{Gather, complete_from};
pub(crate) use supply::{remove_source, replace_source, wanted_names};
pub use symbols::replace_frames;
