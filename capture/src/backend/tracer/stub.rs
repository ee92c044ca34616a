//! Has a stopped thread make system calls on our behalf, and then go on as if it had not. x86-64 only.
//!
//! A few instructions are written into the unused end of the process's vdso. They take their work from the stack and
//! put every register back by themselves. So they cost no further stop, and finish even if the recorder is killed.

use super::context::{Context, IS_X86, x86};
use crate::os::memory::{self, Memory};
use crate::os::process;
use std::sync::OnceLock;

/// The bytes under the stack pointer that a function may use without moving it.
const RED_ZONE_BYTES: u64 = 128;
/// The room for the structures that the calls point to. It lies just under the red zone.
pub const DATA_WORDS: usize = 7;
/// The registers that the calls change, in the order in which the stub puts them back.
const SAVED: [usize; 7] = [x86::RAX, x86::RDI, x86::RSI, x86::RDX, x86::R10, x86::RCX, x86::R11];

const CODE: [u8; 48] = [
    // At CALL: pop rax, rdi, rsi, rdx, r10; syscall; ret
    0x58, 0x5f, 0x5e, 0x5a, 0x41, 0x5a, 0x0f, 0x05, 0xc3,
    // At FINISH: pop rax, rdi, rsi, rdx, r10, rcx, r11; ret over the data and the red zone
    0x58, 0x5f, 0x5e, 0x5a, 0x41, 0x5a, 0x59, 0x41, 0x5b, 0xc2, 0xb8, 0x00,
    // At REDO: syscall; pop rcx; jrcxz to the pops; test rax, rax; jns over the next; xor eax, eax; add rax, rcx;
    0x0f, 0x05, 0x59, 0xe3, 0x0a, 0x48, 0x85, 0xc0, 0x79, 0x02, 0x31, 0xc0, 0x48, 0x01, 0xc8,
    // pop rdi, rsi, rdx, r10, rcx, rsp; jmp rcx. A system call leaves its return address in rcx anyway.
    0x5f, 0x5e, 0x5a, 0x41, 0x5a, 0x59, 0x5c, 0xff, 0xe1, // Padding
    0xcc, 0xcc, 0xcc,
];
const CALL: u64 = 0;
const FINISH: u64 = 9;
const REDO: u64 = 21;
/// The arguments that a call can be redone with.
pub const REDONE: [usize; 4] = [x86::RDI, x86::RSI, x86::RDX, x86::R10];
/// A call on the stack is its number, four arguments and the address of the stub's next step.
const CALL_WORDS: usize = 6;
const SYSCALL_INSTRUCTION_BYTES: u64 = 2;

/// The kernel's own results for a call that it will start again once the signal is dealt with. See `linux/errno.h`.
const ERESTARTSYS: i64 = 512;
pub const ERESTARTNOHAND: i64 = 514;
const ERESTART_RESTARTBLOCK: i64 = 516;

#[derive(Clone, Copy)]
pub enum Argument {
    Value(u64),
    /// The address of a word of the data.
    Data(usize),
    /// The address of the first argument of the next call, for a result to be written to.
    NextCallsFirst,
}

pub struct SystemCall {
    pub number: i64,
    pub arguments: [Argument; 4],
}

/// A call that is made once more, to finish what it began.
pub struct Redo {
    /// How much it has done, which is added to its result.
    pub done: u64,
    /// For the registers of [`REDONE`].
    pub arguments: [Argument; 4],
    pub data: Vec<Argument>,
}

/// Where one process has the stub.
#[derive(Clone, Copy, PartialEq)]
pub struct Stub {
    address: u64,
}

impl Stub {
    /// Writes it into a process, unless it is there already. `None` where the process has no room for it.
    pub fn install(tid: i32) -> Option<Self> {
        let stub = Self { address: process::auxiliary_value(tid, libc::AT_SYSINFO_EHDR)? + offset_in_vdso()? };
        let found = Memory::of(tid).read(stub.address, CODE.len());
        let is_free = found.len() == CODE.len() && found.iter().all(|&byte| byte == 0);
        (found == CODE || is_free && memory::write_code(tid, stub.address, &CODE).is_ok()).then_some(stub)
    }

    /// Whether a process has it at this address. One that does is the one that it was made for, or a fork of that.
    pub fn is_in(self, tid: i32) -> bool {
        Memory::of(tid).read(self.address, CODE.len()) == CODE
    }

    pub fn holds(self, address: u64) -> bool {
        (self.address..self.address + CODE.len() as u64).contains(&address)
    }

    /// Has the thread make the calls once it is resumed. Their results are dropped. Says whether it will.
    pub fn run(self, context: &mut Context, calls: &[SystemCall], data: [u64; DATA_WORDS]) -> bool {
        let data_address = context.get(x86::RSP) - RED_ZONE_BYTES - 8 * DATA_WORDS as u64;
        let frame_words = CALL_WORDS * calls.len() + SAVED.len() + 1;
        let bottom = data_address - 8 * frame_words as u64;

        let mut words = Vec::new();
        for (index, call) in calls.iter().enumerate() {
            let next_call = bottom + 8 * (CALL_WORDS * (index + 1)) as u64;
            words.push(call.number as u64);
            words.extend(call.arguments.map(|argument| match argument {
                Argument::Value(value) => value,
                Argument::Data(word) => data_address + 8 * word as u64,
                Argument::NextCallsFirst => next_call + 8,
            }));
            words.push(self.address + if index + 1 < calls.len() { CALL } else { FINISH });
        }
        let resumption = Resumption::of(context);
        words.extend(SAVED.map(|register| if register == x86::RAX { resumption.rax } else { context.get(register) }));
        words.push(resumption.address);
        words.extend(data);
        if calls.is_empty() || !self.enter(context, CALL, bottom, &words) {
            return false;
        }
        // Otherwise the kernel would restart the interrupted call, two bytes before the stub.
        context.set(x86::ORIG_RAX, u64::MAX);
        true
    }

    /// Makes the call that the thread is returning from look interrupted, and in the stub. So the kernel starts it again
    /// there, unless a handler runs first. Says whether that will be so.
    pub fn redo(self, context: &mut Context, redo: &Redo) -> bool {
        let data_address = context.get(x86::RSP) - RED_ZONE_BYTES - 8 * redo.data.len() as u64;
        let value_of = |argument: &Argument| match *argument {
            Argument::Value(value) => value,
            Argument::Data(word) => data_address + 8 * word as u64,
            Argument::NextCallsFirst => 0,
        };
        let mut words = vec![redo.done];
        words.extend(REDONE.map(|register| context.get(register)));
        words.extend([context.get(x86::RIP), context.get(x86::RSP)]);
        let bottom = data_address - 8 * words.len() as u64;
        words.extend(redo.data.iter().map(value_of));
        if !self.enter(context, REDO + SYSCALL_INSTRUCTION_BYTES, bottom, &words) {
            return false;
        }
        for (register, argument) in REDONE.into_iter().zip(&redo.arguments) {
            context.set(register, value_of(argument));
        }
        context.set(x86::RAX, -ERESTARTNOHAND as u64);
        true
    }

    /// If a call that was redone has stopped again, puts the thread back where it first made it, with all that it has
    /// done. So its stack can be read, and it can be redone without end. One that has failed is left to finish.
    /// Says whether it has been put back.
    pub fn undo(self, context: &mut Context) -> bool {
        if context.get(x86::RIP) != self.address + REDO + SYSCALL_INSTRUCTION_BYTES || context.system_call().is_none() {
            return false;
        }
        let result = context.result();
        let is_interrupted = result == -i64::from(libc::EINTR) || (ERESTARTSYS..=ERESTARTNOHAND).contains(&-result);
        if result <= 0 && !is_interrupted {
            return false;
        }
        let Some([done, saved @ ..]) = Memory::of(context.tid).words::<7>(context.get(x86::RSP)) else { return false };
        for (register, word) in REDONE.into_iter().chain([x86::RIP, x86::RSP]).zip(saved) {
            context.set(register, word);
        }
        if done > 0 {
            context.set(x86::RAX, done + result.max(0) as u64);
        }
        true
    }

    fn enter(self, context: &mut Context, step: u64, bottom: u64, words: &[u64]) -> bool {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_ne_bytes()).collect();
        // A program can move or unmap its vdso.
        if !self.is_in(context.tid) || !Memory::of(context.tid).write(bottom, &bytes) {
            return false;
        }
        context.set(x86::RSP, bottom);
        context.set(x86::RIP, self.address + step);
        true
    }
}

/// Where a thread goes on, and with what in `rax`.
struct Resumption {
    address: u64,
    rax: u64,
}

impl Resumption {
    /// Does what the kernel does for an interrupted system call when no handler runs.
    fn of(context: &Context) -> Self {
        let address = context.get(x86::RIP);
        let again = |number: i64| Self { address: address - SYSCALL_INSTRUCTION_BYTES, rax: number as u64 };
        match (context.system_call(), context.result().wrapping_neg()) {
            (Some(number), ERESTARTSYS..=ERESTARTNOHAND) => again(number),
            (Some(_), ERESTART_RESTARTBLOCK) => again(libc::SYS_restart_syscall),
            _ => Self { address, rax: context.get(x86::RAX) },
        }
    }
}

/// The kernel pads the vdso with zeros to whole pages, and gives every 64-bit process the same one.
fn offset_in_vdso() -> Option<u64> {
    static OFFSET: OnceLock<Option<u64>> = OnceLock::new();
    *OFFSET.get_or_init(|| {
        let own_regions = process::regions_of(std::process::id() as i32);
        let vdso = own_regions.into_iter().find(|region| region.path == b"[vdso]")?.addresses;
        IS_X86.then_some(vdso.end - vdso.start - CODE.len() as u64)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use iced_x86::{Decoder, Formatter, IntelFormatter, Mnemonic};

    #[test]
    fn the_bytes_are_the_instructions_that_their_comments_name() {
        let from = |step: u64| {
            let mut texts = Vec::new();
            for instruction in Decoder::with_ip(64, &CODE[step as usize..], step, 0) {
                let mut text = String::new();
                IntelFormatter::new().format(&instruction, &mut text);
                texts.push(text);
                if matches!(instruction.mnemonic(), Mnemonic::Ret | Mnemonic::Jmp) {
                    break;
                }
            }
            texts.join("; ")
        };
        assert_eq!(from(CALL), "pop rax; pop rdi; pop rsi; pop rdx; pop r10; syscall; ret");
        assert_eq!(RED_ZONE_BYTES + 8 * DATA_WORDS as u64, 0xb8);
        assert_eq!(from(FINISH), "pop rax; pop rdi; pop rsi; pop rdx; pop r10; pop rcx; pop r11; ret 0B8h");
        assert_eq!(
            from(REDO),
            "syscall; pop rcx; jrcxz 0000000000000024h; test rax,rax; jns short 0000000000000021h; xor eax,eax; add rax,rcx; \
             pop rdi; pop rsi; pop rdx; pop r10; pop rcx; pop rsp; jmp rcx"
        );
    }
}
