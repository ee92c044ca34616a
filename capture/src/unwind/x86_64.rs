//! What unwinding needs to know of x86-64.

use super::{AddressSpace, Stack, UNKNOWN_FRAME_POINTER};
use crate::model::Registers;
use framehop::x86_64::UnwindRegsX86_64;

/// `mov $__NR_rt_sigreturn, %rax; syscall`
pub const SIGNAL_RETURN: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";
/// How a stub of the linkage table starts: `jmp *…(%rip)`, alone or after `endbr64`, or `endbr64; bnd jmp`.
const LINKAGE_STUBS: [&[u8]; 3] = [b"\xff\x25", b"\xf3\x0f\x1e\xfa\xff", b"\xf3\x0f\x1e\xfa\xf2"];
/// How the loader's `_dl_runtime_resolve` goes on after its call: `mov %rax, %r11`.
const AFTER_BINDING: &[u8] = b"\x49\x89\xc3";
/// How it starts, perhaps after `endbr64`: `push %rbx; mov %rsp, %rbx; and $…, %rsp`.
const BINDING_START: &[u8] = b"\x53\x48\x89\xe3\x48\x83\xe4";
const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";
/// There, the saved `rbx` and two words from the linkage table lie under the return address.
const BINDING_FRAME_BYTES: u64 = 24;
/// `_dl_fixup` begins by pushing up to six registers.
const MOST_PUSHES: u64 = 6;
const MOST_FRAME_BYTES: u64 = 1 << 16;

pub fn for_unwinding(registers: Registers) -> UnwindRegsX86_64 {
    let frame_pointer = registers.frame_pointer.unwrap_or(UNKNOWN_FRAME_POINTER);
    UnwindRegsX86_64::new(registers.program_counter, registers.stack_pointer, frame_pointer)
}

/// The registers that a signal saved. The trampoline's stack pointer is at the `ucontext_t`.
pub fn saved_by_signal(stack_pointer: u64, stack: &mut impl Stack) -> Option<Registers> {
    let saved = stack_pointer.checked_add(std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64)?;
    let mut register = |index: i32| stack.word_at(saved.wrapping_add(8 * index as u64));
    Some(Registers {
        program_counter: register(libc::REG_RIP)?,
        stack_pointer: register(libc::REG_RSP)?,
        frame_pointer: Some(register(libc::REG_RBP)?),
        link_register: 0,
    })
}

/// This CPU does not sign return addresses.
pub fn without_signature(return_address: u64, _: &UnwindRegsX86_64) -> u64 {
    return_address
}

pub fn frame_pointer(registers: &UnwindRegsX86_64) -> u64 {
    registers.bp()
}

/// Gives the return address of a function that has put nothing on the stack.
pub fn leave_frameless(registers: &mut UnwindRegsX86_64, stack: &mut impl Stack) -> Option<u64> {
    let caller = stack.word_at(registers.sp())?;
    registers.set_sp(registers.sp() + 8);
    Some(caller)
}

/// Gives the return address of a function that keeps a frame pointer, wherever its stack pointer has gone.
pub fn leave_by_frame_pointer(registers: &mut UnwindRegsX86_64, stack: &mut impl Stack) -> Option<u64> {
    let frame = registers.bp();
    registers.set_sp(frame.checked_add(16)?);
    registers.set_bp(stack.word_at(frame)?);
    stack.word_at(frame + 8)
}

/// Gives the return address of the loader's lazy binding, if that is the frame that `registers` are in.
///
/// It aligns the stack and keeps its frame in `rbx`, which the unwinder does not follow. Its callee has saved that
/// register: it is the word that points a little way up the stack, to a return from a stub of the linkage table.
pub fn leave_lazy_binding(
    space: &AddressSpace,
    callee_stack_pointer: u64,
    registers: &mut UnwindRegsX86_64,
    stack: &mut impl Stack,
) -> Option<u64> {
    if !space.code_at(registers.ip())?.starts_with(AFTER_BINDING) {
        return None;
    }
    let stack_pointer = registers.sp();
    for push in 1..=MOST_PUSHES {
        let place = stack_pointer.checked_sub(8 + 8 * push).filter(|&place| place >= callee_stack_pointer)?;
        let frame = stack.word_at(place)?;
        if frame.checked_sub(stack_pointer).is_some_and(|bytes| bytes < MOST_FRAME_BYTES)
            && let Some(caller) = stack.word_at(frame + BINDING_FRAME_BYTES)
            && matches!(call_before(space, caller), Some(Call::Direct(target)) if is_linkage_stub(space, target))
        {
            registers.set_ip(caller);
            registers.set_sp(frame + BINDING_FRAME_BYTES + 8);
            return Some(caller);
        }
    }
    None
}

/// Whether an address is in the loader's lazy binding, where the unwinder would fall back on the frame pointer, and so skip
/// the caller.
pub fn is_in_lazy_binding(space: &AddressSpace, address: u64) -> bool {
    let code = space.function_start(address).and_then(|start| space.code_at(start));
    code.is_some_and(|code| code.strip_prefix(ENDBR64).unwrap_or(code).starts_with(BINDING_START))
}

/// Works out the frame pointer of the function at an address, where it was not captured.
///
/// A frame is a saved frame pointer, then a return address that follows a call of this very function. The nearest
/// such pair is its own. If it is only ever called indirectly, the nearest after any indirect call is taken.
pub fn find_frame(
    space: &AddressSpace,
    address: u64,
    registers: &UnwindRegsX86_64,
    stack: &mut impl Stack,
) -> Option<UnwindRegsX86_64> {
    let with_frame = |frame| UnwindRegsX86_64::new(registers.ip(), registers.sp(), frame);
    let function = space.function_start(address);
    let mut after_indirect_call = None;
    for frame in (registers.sp()..).step_by(8) {
        let Some(saved_frame) = stack.word_at(frame) else { break };
        let Some(return_address) = stack.word_at(frame + 8) else { break };
        let may_be_its_call = match call_before(space, return_address) {
            Some(Call::Direct(target)) if Some(target) == function => return Some(with_frame(frame)),
            // Without an unwind entry the function's start is unknown, so any call with a likely frame may be the one.
            Some(Call::Direct(target)) => {
                let is_likely_frame = saved_frame > frame && saved_frame - frame < MOST_FRAME_BYTES;
                is_linkage_stub(space, target) || function.is_none() && is_likely_frame
            }
            Some(Call::Indirect) => true,
            None => false,
        };
        if may_be_its_call && after_indirect_call.is_none() {
            after_indirect_call = Some(frame);
        }
    }
    after_indirect_call.map(with_frame)
}

enum Call {
    Direct(u64),
    Indirect,
}

/// The call instruction that ends at an address, if the bytes there look like one.
fn call_before(space: &AddressSpace, return_address: u64) -> Option<Call> {
    let bytes: [u8; 6] = *space.code_at(return_address.wrapping_sub(6))?.first_chunk()?;
    if let [_, 0xe8, distance @ ..] = bytes {
        return Some(Call::Direct(return_address.wrapping_add_signed(i32::from_le_bytes(distance).into())));
    }
    // An indirect call is 0xff, then a byte with 2 in its middle three bits. It takes two, three or six bytes in all.
    let starts_at = |at: usize| bytes[at] == 0xff && bytes[at + 1] & 0x38 == 0x10;
    (starts_at(4) || starts_at(3) || starts_at(0)).then_some(Call::Indirect)
}

fn is_linkage_stub(space: &AddressSpace, address: u64) -> bool {
    space.code_at(address).is_some_and(|code| LINKAGE_STUBS.iter().any(|start| code.starts_with(start)))
}
