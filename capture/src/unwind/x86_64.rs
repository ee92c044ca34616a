//! What unwinding needs to know of x86-64.

use super::AddressSpace;
use framehop::x86_64::UnwindRegsX86_64;

/// The kernel's numbers for rip, rsp and rbp.
pub const SAMPLED_REGISTERS: [u64; 3] = [8, 7, 6];
/// `mov $__NR_rt_sigreturn, %rax; syscall`
pub const SIGNAL_RETURN: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";

/// In the order of [`SAMPLED_REGISTERS`].
#[derive(Clone, Copy)]
pub struct Registers(pub [u64; 3]);

impl Registers {
    pub fn program_counter(self) -> u64 {
        self.0[0]
    }

    pub fn stack_pointer(self) -> u64 {
        self.0[1]
    }

    pub fn for_unwinding(self) -> UnwindRegsX86_64 {
        UnwindRegsX86_64::new(self.0[0], self.0[1], self.0[2])
    }

    /// The registers that a signal saved. The trampoline's stack pointer is at the `ucontext_t`.
    pub fn interrupted(stack_pointer: u64, read: &mut impl FnMut(u64) -> Result<u64, ()>) -> Option<Self> {
        let saved = stack_pointer.checked_add(std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64)?;
        let mut register = |index: i32| read(saved.wrapping_add(8 * index as u64)).ok();
        Some(Self([register(libc::REG_RIP)?, register(libc::REG_RSP)?, register(libc::REG_RBP)?]))
    }
}

pub fn frame_pointer(registers: &UnwindRegsX86_64) -> u64 {
    registers.bp()
}

/// Gives the return address of a function that has put nothing on the stack.
pub fn leave_frameless(registers: &mut UnwindRegsX86_64, read: &mut impl FnMut(u64) -> Result<u64, ()>) -> Option<u64> {
    let caller = read(registers.sp()).ok()?;
    registers.set_sp(registers.sp() + 8);
    Some(caller)
}

/// Works out the frame pointer of the function at an address, where it was not captured.
///
/// A frame is a saved frame pointer, then a return address that follows a call of this very function. The nearest
/// such pair is its own. If it is only ever called indirectly, the nearest after any indirect call is taken.
pub fn find_frame(
    space: &AddressSpace,
    address: u64,
    registers: &UnwindRegsX86_64,
    read: &mut impl FnMut(u64) -> Result<u64, ()>,
) -> Option<UnwindRegsX86_64> {
    let (start, mut after_indirect_call) = (space.function_start(address), None);
    let pairs =
        (registers.sp()..).step_by(8).map_while(|frame| Some((frame, read(frame).ok()?, read(frame + 8).ok()?)));
    let direct = pairs.into_iter().find(|&(frame, saved, returning)| {
        let call = space.code_at(returning.wrapping_sub(6)).and_then(<[u8]>::first_chunk).copied().unwrap_or_default();
        let (is_direct, is_indirect) = match call {
            [_, 0xe8, a, b, c, d] => {
                let target = returning.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                // A stub of the linkage table jumps on; without tables, any call may be the one.
                let is_stub = space.code_at(target).is_some_and(|code| {
                    code.starts_with(b"\xff\x25")
                        || code.starts_with(b"\xf3\x0f\x1e\xfa\xff")
                        || code.starts_with(b"\xf3\x0f\x1e\xfa\xf2")
                });
                (Some(target) == start, is_stub || start.is_none() && saved > frame && saved - frame < 1 << 16)
            }
            _ => (false, [4, 3, 0].iter().any(|&at: &usize| call[at] == 0xff && call[at + 1] & 0x38 == 0x10)),
        };
        after_indirect_call = after_indirect_call.or(is_indirect.then_some(frame));
        is_direct
    });
    Some(UnwindRegsX86_64::new(
        registers.ip(),
        registers.sp(),
        direct.map(|(frame, ..)| frame).or(after_indirect_call)?,
    ))
}
