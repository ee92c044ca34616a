//! What unwinding needs to know of x86-64.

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
