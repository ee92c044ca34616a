//! Finds the caller of a generator that is current but has no link to it.
//!
//! From 3.12 on, a `for` loop or an `await` runs a generator without leaving the evaluation function. Making it the
//! current frame and linking it are two stores, which the compiler may put in either order. In one build of 3.12 they
//! are thirteen instructions apart. The caller is then the innermost of the other running frames: either the last one
//! on the thread's stack of frames, or the last generator that was entered.

use super::layout::{FrameLayout, ResumingLayout};
use crate::runtimes::outside::{CycleGuard, Pages};

/// `FRAME_OWNED_BY_GENERATOR`
const GENERATOR_OWNER: u8 = 1;
/// From `gi_exc_state` to `gi_iframe`.
const EXCEPTION_STATE_TO_FRAME: u64 = 32;
/// `_PyErr_StackItem.previous_item`
const PREVIOUS_ITEM: u64 = 8;
/// `_PyStackChunk.data`, which follows `previous`, `size` and `top`.
const CHUNK_DATA: u64 = 24;
const WORD_BYTES: u64 = 8;

pub struct Search<'a> {
    pub state: u64,
    pub frames: &'a FrameLayout,
    pub layout: &'a ResumingLayout,
    pub pages: &'a mut Pages,
}

impl Search<'_> {
    /// `owner` is the offset of that field in a frame.
    pub fn caller_of(&mut self, generator: u64, owner: u64) -> Option<u64> {
        if self.pages.byte(generator, owner)? != GENERATOR_OWNER {
            return None;
        }
        let function = self.last_function()?;
        let other = self.last_generator_but(generator)?;
        if other == 0 {
            return Some(function);
        }
        // Cython's generators keep an exception state too, but have no frame.
        if self.pages.byte(other, owner)? != GENERATOR_OWNER {
            return None;
        }
        if self.leads_to(other, function)? {
            return Some(other);
        }
        self.leads_to(function, other)?.then_some(function)
    }

    /// The frames of functions lie end to end in a chunk, and each one's code says how long it is.
    fn last_function(&mut self) -> Option<u64> {
        let chunk = self.pages.field(self.state, self.layout.chunk)?;
        let top = self.pages.field(self.state, self.layout.chunk_top)?;
        // The first chunk leaves a word unused, so that it is never freed.
        let is_first = self.pages.word(chunk)? == 0;
        let mut frame = chunk + CHUNK_DATA + if is_first { WORD_BYTES } else { 0 };
        while frame < top {
            let code = self.frames.code_of(frame, self.pages)?;
            let words =
                u64::try_from(self.pages.int(code, self.layout.frame_words)?).ok().filter(|&words| words > 0)?;
            let next = frame + words * WORD_BYTES;
            if next == top {
                return Some(frame);
            }
            frame = next;
        }
        None
    }

    /// Each running generator has its exception state on a list. Gives zero if no other is running.
    fn last_generator_but(&mut self, generator: u64) -> Option<u64> {
        let mut item = self.pages.field(self.state, self.layout.exception_state)?;
        if item.checked_add(EXCEPTION_STATE_TO_FRAME)? == generator {
            item = self.pages.field(item, PREVIOUS_ITEM)?;
        }
        // The list ends with the thread's own.
        let is_threads_own = self.pages.field(item, PREVIOUS_ITEM)? == 0;
        Some(if is_threads_own { 0 } else { item + EXCEPTION_STATE_TO_FRAME })
    }

    fn leads_to(&mut self, mut frame: u64, outer: u64) -> Option<bool> {
        let mut guard = CycleGuard::default();
        while frame != 0 && frame != outer {
            guard.visit(frame)?;
            frame = self.pages.field(frame, self.frames.caller)?;
        }
        Some(frame == outer)
    }
}
