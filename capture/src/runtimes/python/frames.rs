//! Follows the frames of one thread state, which may have been stopped halfway through linking one.

use super::interpreter::Interpreter;
use super::layout::{CFrameLayout, Chain, EntryMark, FIRST_SHIM_OWNER, FrameLayout, Layout};
use super::resuming::Search;
use crate::model::NativeFrame;
use crate::runtimes::outside::{CycleGuard, Pages, depth_holding};

pub struct Frame {
    pub code: u64,
    pub position: Position,
    /// An address in the native frame that runs it, from 3.11 on.
    pub anchor: Option<u64>,
}

impl Frame {
    pub fn read(frame: u64, layout: &FrameLayout, pages: &mut Pages) -> Option<Self> {
        let code = layout.code_of(frame, pages)?;
        let position = if let Chain::Objects = layout.chain {
            Position::Index(pages.int(frame, layout.instruction)?)
        } else {
            let copy = match layout.copy_index {
                Some(offset) => pages.int(frame, offset)?.cast_unsigned(),
                None => 0,
            };
            Position::Pointer { address: pages.field(frame, layout.instruction)?, copy }
        };
        Some(Self { code, position, anchor: None })
    }
}

#[derive(Clone, Copy)]
pub enum Position {
    /// `f_lasti`
    Index(i32),
    /// The address of an instruction, and the copy of the bytecode that it is in.
    Pointer { address: u64, copy: u32 },
}

pub fn has_any(state: u64, layout: &Layout, pages: &mut Pages) -> Option<bool> {
    let top = pages.field(state, layout.threads.top)?;
    if top == 0 {
        return Some(false);
    }
    match (layout.frames.chain, layout.frames.entry) {
        (Chain::CFrames(offsets), _) => Some(top != state + offsets.root),
        // From 3.15 on, even an idle thread has a shim, at which its chain ends.
        (Chain::Shims, EntryMark::Shim { owner }) => {
            Some(pages.byte(top, owner)? < FIRST_SHIM_OWNER || pages.field(top, layout.frames.caller)? != 0)
        }
        (Chain::Objects | Chain::Shims, _) => Some(true),
    }
}

/// Gives the frames innermost first, or `None` if they do not lead all the way out.
pub fn follow(state: u64, interpreter: &Interpreter, native: &[NativeFrame], pages: &mut Pages) -> Option<Vec<Frame>> {
    let layout = &interpreter.layout;
    let top = pages.field(state, layout.threads.top)?;
    let mut walk = Walk { state, interpreter, layout: &layout.frames, native, pages, frames: Vec::new() };
    match &layout.frames.chain {
        Chain::Objects => walk.objects(top)?,
        Chain::CFrames(offsets) => walk.c_frames(top, state + offsets.root, offsets)?,
        Chain::Shims => walk.shims(top)?,
    }
    Some(walk.frames)
}

struct Walk<'a> {
    state: u64,
    interpreter: &'a Interpreter,
    layout: &'a FrameLayout,
    native: &'a [NativeFrame],
    pages: &'a mut Pages,
    frames: Vec<Frame>,
}

/// The end of the frames that one call of the evaluation function runs.
struct Entry {
    address: u64,
    caller: u64,
}

impl Walk<'_> {
    fn objects(&mut self, mut frame: u64) -> Option<()> {
        let mut guard = CycleGuard::default();
        while frame != 0 {
            guard.visit(frame)?;
            frame = self.one_call(frame)?.caller;
        }
        Some(())
    }

    fn c_frames(&mut self, top: u64, root: u64, offsets: &CFrameLayout) -> Option<()> {
        let mut guard = CycleGuard::default();
        let mut c_frame = top;
        while c_frame != root {
            guard.visit(c_frame)?;
            let mut previous = self.pages.field(c_frame, offsets.previous)?;
            if c_frame == top {
                previous = self.previous_by_native_stack(top, previous, root, offsets).unwrap_or(previous);
            }
            let frame = self.pages.field(c_frame, offsets.current_frame)?;
            let caller = self.pages.field(previous, offsets.current_frame)?;
            let start = self.frames.len();
            // A greenlet starts with a `_PyCFrame` that runs nothing.
            if frame != caller {
                if self.one_call(frame).is_some_and(|entry| entry.caller == caller) {
                    self.anchor_from(start, c_frame);
                } else if c_frame == top && self.interpreter.is_starting_evaluation(self.native[0].address) {
                    // The evaluation function publishes its `_PyCFrame` before it fills it in. It runs nothing yet.
                    self.frames.truncate(start);
                } else {
                    return None;
                }
            }
            c_frame = previous;
        }
        Some(())
    }

    /// For some instructions after the evaluation function has published its `_PyCFrame`, the link to the previous one
    /// holds whatever was on the stack. But each call of the function keeps its own at the same place in its native
    /// frame, so the next call outwards shows where the link will point. Gives `None` where the stored link stands.
    fn previous_by_native_stack(&mut self, top: u64, stored: u64, root: u64, offsets: &CFrameLayout) -> Option<u64> {
        if depth_holding(self.native, top, 0) != 0 {
            return None;
        }
        let next_call = self.interpreter.evaluation.depths_in(self.native).find(|&depth| depth > 0)?;
        let expected = self.native[next_call].stack_pointer.checked_add(top - self.native[0].stack_pointer)?;
        let starts_greenlet = (top..expected).contains(&stored)
            && self.pages.field(stored, offsets.current_frame) == Some(0)
            && self.pages.field(stored, offsets.previous) == Some(root);
        (!starts_greenlet).then_some(expected)
    }

    fn shims(&mut self, mut frame: u64) -> Option<()> {
        let mut guard = CycleGuard::default();
        while frame != 0 {
            guard.visit(frame)?;
            let start = self.frames.len();
            let entry = self.one_call(frame)?;
            self.anchor_from(start, entry.address);
            frame = entry.caller;
        }
        Some(())
    }

    /// Adds the frames from one out to where C called into Python.
    fn one_call(&mut self, mut frame: u64) -> Option<Entry> {
        let mut guard = CycleGuard::default();
        loop {
            guard.visit(frame)?;
            let mut caller = self.pages.field(frame, self.layout.caller)?;
            let is_entry = match self.layout.entry {
                EntryMark::EveryFrame => true,
                EntryMark::Flag { offset } => self.pages.byte(frame, offset)? != 0,
                EntryMark::Shim { owner } if self.pages.byte(frame, owner)? >= FIRST_SHIM_OWNER => {
                    return Some(Entry { address: frame, caller });
                }
                EntryMark::Shim { owner } => {
                    if caller == 0 && self.frames.is_empty() {
                        caller = self.caller_of_unlinked(frame, owner)?;
                    }
                    false
                }
            };
            self.add(frame)?;
            if is_entry {
                return Some(Entry { address: frame, caller });
            }
            frame = caller;
        }
    }

    fn caller_of_unlinked(&mut self, frame: u64, owner: u64) -> Option<u64> {
        let layout = self.layout.resuming.as_ref()?;
        Search { state: self.state, frames: self.layout, layout, pages: self.pages }.caller_of(frame, owner)
    }

    fn add(&mut self, frame: u64) -> Option<()> {
        self.frames.push(Frame::read(frame, self.layout, self.pages)?);
        Some(())
    }

    fn anchor_from(&mut self, start: usize, anchor: u64) {
        for frame in &mut self.frames[start..] {
            frame.anchor = Some(anchor);
        }
    }
}
