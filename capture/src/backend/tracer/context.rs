//! The registers of a thread that is stopped.

use crate::model::{InterpreterRegisters, KernelEntry, Registers};
use crate::os::memory::Memory;
use crate::os::ptrace;

/// Indexes into x86-64's `user_regs_struct`.
pub mod x86 {
    pub const R14: usize = 1;
    pub const R13: usize = 2;
    pub const RBP: usize = 4;
    pub const R11: usize = 6;
    pub const R10: usize = 7;
    pub const R9: usize = 8;
    pub const RAX: usize = 10;
    pub const RCX: usize = 11;
    pub const RDX: usize = 12;
    pub const RSI: usize = 13;
    pub const RDI: usize = 14;
    /// The number of the system call that the thread is returning from, or -1.
    pub const ORIG_RAX: usize = 15;
    pub const RIP: usize = 16;
    pub const FLAGS: usize = 18;
    pub const RSP: usize = 19;
    pub const FS_BASE: usize = 21;
}

pub const IS_X86: bool = cfg!(target_arch = "x86_64");
/// aarch64 has x0 to x30, sp, pc and the processor's state.
const WORDS: usize = if IS_X86 { 27 } else { 34 };
/// The CPU sets this flag in what it saves for a fault, and for an interrupt in the middle of a repeated instruction.
const RESUME_FLAG: u64 = 1 << 16;
const PAGE_BYTES: u64 = 4096;

pub struct Context {
    pub tid: i32,
    /// Whether it has not moved since it met a breakpoint, which looks like a fault.
    pub is_at_breakpoint: bool,
    words: [u64; WORDS],
    is_changed: bool,
}

impl Context {
    /// `None` if the thread was killed meanwhile, or is a 32-bit one.
    pub fn of(tid: i32) -> Option<Self> {
        Some(Self {
            tid,
            is_at_breakpoint: false,
            words: ptrace::register_set(tid, ptrace::GENERAL_REGISTERS)?,
            is_changed: false,
        })
    }

    pub fn get(&self, register: usize) -> u64 {
        self.words[register]
    }

    /// The thread gets it at [`Self::write_back`].
    pub fn set(&mut self, register: usize, value: u64) {
        self.words[register] = value;
        self.is_changed = true;
    }

    /// All changes go in one request, so that a recorder that is killed leaves either none or all of them.
    pub fn write_back(self) {
        if self.is_changed {
            ptrace::set_register_set(self.tid, ptrace::GENERAL_REGISTERS, self.words);
        }
    }

    pub fn registers(&self) -> Registers {
        let word = |x86: usize, aarch64: usize| self.words[if IS_X86 { x86 } else { aarch64 }];
        Registers {
            program_counter: word(x86::RIP, 32),
            stack_pointer: word(x86::RSP, 31),
            frame_pointer: Some(word(x86::RBP, 29)),
            link_register: if IS_X86 { 0 } else { word(0, 30) },
        }
    }

    pub fn interpreter_registers(&self) -> Option<InterpreterRegisters> {
        IS_X86.then(|| InterpreterRegisters {
            thread_pointer: self.get(x86::FS_BASE),
            rax: self.get(x86::RAX),
            r9: self.get(x86::R9),
            r13: self.get(x86::R13),
            r14: self.get(x86::R14),
        })
    }

    /// Whether the kernel has already set the thread back to make its call again. A second signal can stop it then, and
    /// what looks like the call's result is its number.
    pub fn is_restarting(&self) -> bool {
        const SYSCALL_INSTRUCTION: [u8; 2] = [0x0f, 0x05];
        self.system_call() == Some(self.result())
            && Memory::of(self.tid).read(self.get(x86::RIP), SYSCALL_INSTRUCTION.len()) == SYSCALL_INSTRUCTION
    }

    /// The system call that the thread is on its way back from.
    pub fn system_call(&self) -> Option<i64> {
        let number = self.get(x86::ORIG_RAX) as i64;
        (IS_X86 && number >= 0).then_some(number)
    }

    /// What the last system call gave, with an error as its negative number.
    pub fn result(&self) -> i64 {
        self.get(x86::RAX) as i64
    }

    /// Why the thread was in the kernel when a tick came. `None` if it was in its own code, and the tick was the reason.
    pub fn kernel_entry(&self) -> Option<KernelEntry> {
        match self.system_call() {
            // A tick that came while signals were blocked is delivered here, whatever call it came in.
            Some(libc::SYS_rt_sigprocmask) => Some(KernelEntry::Masked),
            Some(number) => Some(KernelEntry::SystemCall(number as u32)),
            None if self.is_at_breakpoint => Some(KernelEntry::Breakpoint),
            None => self.is_at_a_fault().then_some(KernelEntry::PageFault),
        }
    }

    fn is_at_a_fault(&self) -> bool {
        if self.get(x86::FLAGS) & RESUME_FLAG == 0 {
            return false;
        }
        let code = Memory::of(self.tid).read(self.get(x86::RIP), 3);
        let is_repeated = matches!(code[..], [0xf3, 0xa4 | 0xa5 | 0xaa | 0xab, ..] | [0xf3, 0x48, 0xa5 | 0xab]);
        // A long copy or fill faults where it enters a page, and is interrupted anywhere.
        let enters_a_page = |register| self.get(register).is_multiple_of(PAGE_BYTES);
        !is_repeated || enters_a_page(x86::RDI) || code[1] == 0xa4 && enters_a_page(x86::RSI)
    }
}
