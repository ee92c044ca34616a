//! How a runtime that generates code helps a walk, without the walk knowing any language.

use super::{AddressSpace, Stack};
use crate::model::{InterpreterRegisters, Location, Place};
use std::sync::Arc;

/// Reads the frames of one process's generated code from the runtime's own records, while a thread stands still.
pub trait FrameReader: Send {
    /// Another walk begins, and the process has run since the last.
    fn begin(&mut self, tid: i32);

    /// It is asked of each frame that no unwind table covers. `None` if the frame is not the runtime's.
    fn read(&mut self, frame: &RawFrame, thread: &mut Surroundings) -> Option<Step>;

    /// A sentence for the user, once it has found that there is much that it cannot read.
    fn failure(&self) -> Option<String> {
        None
    }
}

pub struct RawFrame {
    /// For a caller, this is the return address.
    pub program_counter: u64,
    pub stack_pointer: u64,
    /// The register, which the code need not use for a frame.
    pub frame_pointer: u64,
    /// Whether it was stopped at any instruction, and not in a call.
    pub is_innermost: bool,
    /// Only the innermost frame of a stopped thread has them.
    pub registers: Option<InterpreterRegisters>,
}

impl RawFrame {
    /// An address inside the instruction that is running, which for a caller is the call.
    pub fn address(&self) -> u64 {
        self.program_counter.wrapping_sub(u64::from(!self.is_innermost))
    }
}

pub struct Step {
    /// What stands in the frame's place, innermost first. An empty list hides the frame, and `None` leaves it as it is.
    pub places: Option<Arc<[Place]>>,
    /// `None` cuts the stack.
    pub caller: Option<Caller>,
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub return_address: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
}

/// The stack and the mappings of the thread that is walked.
pub struct Surroundings<'a> {
    pub(super) space: &'a AddressSpace,
    pub(super) stack: &'a mut dyn Stack,
}

impl Surroundings<'_> {
    /// The word that is so many words above an address of the stack.
    pub fn word(&mut self, address: u64, words: i64) -> Option<u64> {
        self.stack.word_at(address.checked_add_signed(words.checked_mul(8)?)?)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.space.locate(address) != Location::Unmapped
    }

    pub fn is_generated(&self, address: u64) -> bool {
        matches!(self.space.locate(address), Location::Generated(..))
    }

    /// The caller of a frame that holds the caller's frame pointer, and above that the return address.
    pub fn caller_of_frame(&mut self, frame_pointer: u64) -> Option<Caller> {
        let saved = self.word(frame_pointer, 0)?;
        self.caller_at(frame_pointer + 8, saved)
    }

    /// The caller whose return address is in a slot of the stack, if that is an address of code.
    pub fn caller_at(&mut self, slot: u64, frame_pointer: u64) -> Option<Caller> {
        let return_address = self.word(slot, 0)?;
        self.is_code(return_address).then_some(Caller { return_address, stack_pointer: slot + 8, frame_pointer })
    }
}

/// A reader's part in one walk.
pub struct Guide<'a> {
    pub reader: &'a mut dyn FrameReader,
    pub registers: Option<InterpreterRegisters>,
}
