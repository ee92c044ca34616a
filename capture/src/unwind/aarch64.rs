//! What unwinding needs to know of aarch64.

use super::{AddressSpace, Stack, UNKNOWN_FRAME_POINTER};
use crate::model::Registers;
use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};

/// `mov x8, #__NR_rt_sigreturn; svc #0`
pub const SIGNAL_RETURN: &[u8] = b"\x68\x11\x80\xd2\x01\0\0\xd4";

pub fn for_unwinding(registers: Registers) -> UnwindRegsAarch64 {
    // The stack is the highest user memory; the bits above it hold pointer authentication codes.
    let mask = PtrAuthMask::from_max_known_address(registers.stack_pointer | registers.program_counter);
    let frame_pointer = registers.frame_pointer.unwrap_or(UNKNOWN_FRAME_POINTER);
    UnwindRegsAarch64::new_with_ptr_auth_mask(mask, registers.link_register, registers.stack_pointer, frame_pointer)
}

/// The registers that a signal saved. At the trampoline's stack pointer are a `siginfo_t`, then the `ucontext_t`.
pub fn saved_by_signal(stack_pointer: u64, stack: &mut impl Stack) -> Option<Registers> {
    let offset = size_of::<libc::siginfo_t>() + std::mem::offset_of!(libc::ucontext_t, uc_mcontext.regs);
    let saved = stack_pointer.checked_add(offset as u64)?;
    // x0 to x30 are followed by sp and pc.
    let mut register = |index: u64| stack.word_at(saved.wrapping_add(8 * index));
    Some(Registers {
        program_counter: register(32)?,
        stack_pointer: register(31)?,
        frame_pointer: Some(register(29)?),
        link_register: register(30)?,
    })
}

/// framehop leaves the signature on a return address that it finds by a rule that it cannot cache.
pub fn without_signature(return_address: u64, registers: &UnwindRegsAarch64) -> u64 {
    registers.lr_mask().strip_ptr_auth(return_address)
}

pub fn frame_pointer(registers: &UnwindRegsAarch64) -> u64 {
    registers.fp()
}

/// Here a frame pointer does not say where the caller's stack pointer is, so such a stack is cut.
pub fn leave_by_frame_pointer(_: &mut UnwindRegsAarch64, _: &mut impl Stack) -> Option<u64> {
    None
}

pub fn is_in_lazy_binding(_: &AddressSpace, _: u64) -> bool {
    false
}

/// Here the unwind tables of the loader's lazy binding need no help.
pub fn leave_lazy_binding(_: &AddressSpace, _: u64, _: &mut UnwindRegsAarch64, _: &mut impl Stack) -> Option<u64> {
    None
}

/// Gives the return address of a function that has put nothing on the stack.
pub fn leave_frameless(registers: &mut UnwindRegsAarch64, _: &mut impl Stack) -> Option<u64> {
    Some(registers.lr())
}

/// Without the link register too there is nothing to go on, so such a stack is cut.
pub fn find_frame(_: &AddressSpace, _: u64, _: &UnwindRegsAarch64, _: &mut impl Stack) -> Option<UnwindRegsAarch64> {
    None
}
