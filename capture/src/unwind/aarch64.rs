//! What unwinding needs to know of aarch64.

use framehop::aarch64::{PtrAuthMask, UnwindRegsAarch64};

/// The kernel's numbers for pc, sp, x29 and lr.
pub const SAMPLED_REGISTERS: [u64; 4] = [32, 31, 29, 30];
/// `mov x8, #__NR_rt_sigreturn; svc #0`
pub const SIGNAL_RETURN: &[u8] = b"\x68\x11\x80\xd2\x01\0\0\xd4";

/// In the order of [`SAMPLED_REGISTERS`].
#[derive(Clone, Copy)]
pub struct Registers(pub [u64; 4]);

impl Registers {
    pub fn program_counter(self) -> u64 {
        self.0[0]
    }

    pub fn stack_pointer(self) -> u64 {
        self.0[1]
    }

    pub fn for_unwinding(self) -> UnwindRegsAarch64 {
        // The stack is the highest user memory; the bits above it hold pointer authentication codes.
        let mask = PtrAuthMask::from_max_known_address(self.0[1] | self.0[0]);
        UnwindRegsAarch64::new_with_ptr_auth_mask(mask, self.0[3], self.0[1], self.0[2])
    }

    /// The registers that a signal saved. At the trampoline's stack pointer are a `siginfo_t`, then the `ucontext_t`.
    pub fn interrupted(stack_pointer: u64, read: &mut impl FnMut(u64) -> Result<u64, ()>) -> Option<Self> {
        let offset = size_of::<libc::siginfo_t>() + std::mem::offset_of!(libc::ucontext_t, uc_mcontext.regs);
        let saved = stack_pointer.checked_add(offset as u64)?;
        // x0 to x30, sp and pc are saved in the order in which perf numbers them.
        let [pc, sp, fp, lr] = SAMPLED_REGISTERS.map(|index| read(saved.wrapping_add(8 * index)).ok());
        Some(Self([pc?, sp?, fp?, lr?]))
    }
}

pub fn frame_pointer(registers: &UnwindRegsAarch64) -> u64 {
    registers.fp()
}

/// Gives the return address of a function that has put nothing on the stack.
pub fn leave_frameless(registers: &mut UnwindRegsAarch64, _: &mut impl FnMut(u64) -> Result<u64, ()>) -> Option<u64> {
    Some(registers.lr())
}

/// Without the link register too there is nothing to go on, so such a stack is cut.
pub fn find_frame(
    _: &super::AddressSpace,
    _: u64,
    _: &UnwindRegsAarch64,
    _: &mut impl FnMut(u64) -> Result<u64, ()>,
) -> Option<UnwindRegsAarch64> {
    None
}
