//! Reads the control frames of an execution context. They form an array that grows down from the end of its stack.

use super::layout::Layout;
use super::objects::{Internal, WORD_BYTES, is_internal};
use crate::runtimes::outside::Pages;

/// `rb_execution_context_t.vm_stack`, `vm_stack_size` and `cfp`
const STACK: u64 = 0;
const STACK_WORDS: u64 = 8;
const CURRENT_FRAME: u64 = 16;
/// `rb_control_frame_t.pc`, `iseq` and `ep`
const PROGRAM_COUNTER: u64 = 0;
const INSTRUCTIONS: u64 = 16;
const ENVIRONMENT: u64 = 32;
/// The environment pointer points at the frame's flags. Its method entry is this far below.
const METHOD_ENTRY_BELOW: u64 = 16;
/// `vm_svar.cref_or_me`
const DISPLACED_ENTRY: u64 = 8;

/// The values of `VM_FRAME_MAGIC_…`
const MAGIC_MASK: u64 = 0x7fff_0001;
const METHOD_MAGIC: u64 = 0x1111_0001;
const BLOCK_MAGIC: u64 = 0x2222_0001;
const CLASS_MAGIC: u64 = 0x3333_0001;
const TOP_MAGIC: u64 = 0x4444_0001;
const C_METHOD_MAGIC: u64 = 0x5555_0001;
const C_BLOCK_MAGIC: u64 = 0x6666_0001;
const EVAL_MAGIC: u64 = 0x7777_0001;
const RESCUE_MAGIC: u64 = 0x7888_0001;
const DUMMY_MAGIC: u64 = 0x7999_0001;
/// `VM_FRAME_FLAG_FINISH`
const ENTRY_FLAG: u64 = 0x20;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Method,
    /// A block, the body of a class or of a file, or other Ruby code that is no method.
    OtherCode,
    CMethod,
}

pub struct Frame {
    pub kind: Kind,
    pub program_counter: u64,
    /// The `rb_iseq_t`
    pub instructions: u64,
    environment: u64,
    /// Whether C called it, so that it is the outermost that one call of the evaluation function runs.
    pub is_entry: bool,
    /// Whether it is the innermost and runs as machine code, which stores its program counter only before a call.
    pub has_stale_position: bool,
    /// Ruby can make a frame current before it fills it in, so this one may hold the remains of an earlier call.
    pub may_be_unfinished: bool,
}

impl Frame {
    /// The `rb_callable_method_entry_t` of a method.
    pub fn method_entry(&self, pages: &mut Pages) -> Option<u64> {
        let mut entry = pages.word(self.environment.checked_sub(METHOD_ENTRY_BELOW)?)?;
        // A method that sets `$~` or the like keeps those variables in its entry's place.
        if is_internal(Internal::SpecialVariables, entry, pages) {
            entry = pages.field(entry, DISPLACED_ENTRY)?;
        }
        is_internal(Internal::MethodEntry, entry, pages).then_some(entry)
    }
}

/// Gives the frames that a backtrace shows, innermost first, or `None` if the stack is damaged.
pub fn read(context: u64, layout: &Layout, pages: &mut Pages) -> Option<Vec<Frame>> {
    let start = pages.field(context, STACK)?;
    let end = start.checked_add(pages.field(context, STACK_WORDS)?.checked_mul(WORD_BYTES)?)?;
    let current = pages.field(context, CURRENT_FRAME)?;
    let mut frames = Vec::new();
    // The stack is being set up or given up.
    if current == 0 || start == end {
        return Some(frames);
    }
    if !(start..=end).contains(&current) || !(end - current).is_multiple_of(layout.frame_bytes) {
        return None;
    }
    // Every stack starts with a frame that runs nothing.
    let count = ((end - current) / layout.frame_bytes).saturating_sub(1);
    for index in 0..count {
        let address = current + index * layout.frame_bytes;
        let is_current = index == 0;
        let environment = pages.field(address, ENVIRONMENT)?;
        let flags = pages.word(environment).unwrap_or(0);
        let kind = match flags & MAGIC_MASK {
            METHOD_MAGIC => Kind::Method,
            BLOCK_MAGIC | CLASS_MAGIC | TOP_MAGIC | EVAL_MAGIC | RESCUE_MAGIC => Kind::OtherCode,
            C_METHOD_MAGIC => Kind::CMethod,
            C_BLOCK_MAGIC | DUMMY_MAGIC => continue,
            _ if is_current => continue,
            // While a frame's variables are moved to the heap for a closure, the flags' place holds their new object.
            _ if pages.field(address, PROGRAM_COUNTER)? != 0 => Kind::OtherCode,
            _ => return None,
        };
        let is_compiled = layout.jit_return.is_some_and(|offset| pages.field(address, offset) != Some(0));
        frames.push(Frame {
            kind,
            program_counter: pages.field(address, PROGRAM_COUNTER)?,
            instructions: pages.field(address, INSTRUCTIONS)?,
            environment,
            is_entry: kind != Kind::CMethod && flags & ENTRY_FLAG != 0,
            has_stale_position: is_current && is_compiled,
            may_be_unfinished: is_current,
        });
    }
    Some(frames)
}
