//! Long loops, in pieces.
//!
//! A browser first compiles a function quickly, and swaps in optimised code only at its next call. One call
//! that loops over ten million samples would never get any.

use std::ops::Range;

/// Its numbers also stay in the cache from one pass to the next.
pub const BLOCK: usize = 4096;

#[inline(never)]
pub fn each(rows: Range<usize>, work: &mut dyn FnMut(Range<usize>)) {
    let work = std::hint::black_box(work);
    rows.clone().step_by(BLOCK).for_each(|start| work(start..rows.end.min(start + BLOCK)));
}
