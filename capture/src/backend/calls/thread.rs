//! The registers, memory and hardware breakpoints of one traced thread. x86-64 only.

use crate::backend::tracer::context::x86::{FLAGS, RBP, RIP, RSP};
use crate::binaries::signatures::Machine;
use crate::model::Registers;
use crate::os::memory::Memory;
use crate::os::ptrace;
use std::io;

pub const DEBUG_REGISTERS: usize = 4;
/// Where `struct user` has its debug registers, in bytes.
const FIRST_DEBUG_REGISTER: usize = 848;
const DEBUG_STATUS: usize = 6;
const DEBUG_CONTROL: usize = 7;
/// In the control register's four bits for a breakpoint: on a read or write, of eight bytes.
const EIGHT_BYTE_ACCESS: u64 = 0b1011;

/// For each of DWARF's register numbers, its index in `user_regs_struct`.
const INDEXES: [usize; 17] = [10, 12, 11, 5, 13, 14, RBP, RSP, 9, 8, 7, 6, 3, 2, 1, 0, RIP];
/// The flag that lets an instruction run once despite its breakpoint.
const RESUME_FLAG: u64 = 1 << 16;
/// In the layout of `fxsave`, in words.
const FIRST_VECTOR_REGISTER: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Trap {
    Execute(u64),
    /// A read or write of eight bytes.
    Access(u64),
}

pub struct Tracee {
    tid: i32,
    /// As they were at its last trap.
    registers: [u64; 27],
    traps: Vec<Trap>,
}

impl Tracee {
    /// After an `exec` it must be made anew.
    pub fn new(tid: i32) -> Self {
        Self { tid, registers: [0; 27], traps: Vec::new() }
    }

    /// The traps behind the SIGTRAP that it has stopped for; `None` if the signal is the program's own.
    pub fn sprung(&mut self) -> Option<Vec<Trap>> {
        if ptrace::signal_info(self.tid)?.code != libc::TRAP_HWBKPT {
            return None;
        }
        let status = ptrace::peek_user(self.tid, FIRST_DEBUG_REGISTER + 8 * DEBUG_STATUS).ok()?;
        self.registers = ptrace::register_set(self.tid, ptrace::GENERAL_REGISTERS)?;
        let sprung = self.traps.iter().enumerate().filter(|(index, _)| status >> index & 1 == 1);
        Some(sprung.map(|(_, &trap)| trap).collect())
    }

    /// Makes the breakpoint that it stands at fire again, with nothing run between.
    pub fn repeat_trap(&self) {
        let _ = ptrace::poke_user(self.tid, 8 * FLAGS, self.registers[FLAGS] & !RESUME_FLAG);
    }

    pub fn set_traps(&mut self, traps: Vec<Trap>) -> io::Result<()> {
        let set = |index: usize, value| ptrace::poke_user(self.tid, FIRST_DEBUG_REGISTER + 8 * index, value);
        for (index, trap) in traps.iter().enumerate() {
            if self.traps.get(index) != Some(trap) {
                let (Trap::Execute(address) | Trap::Access(address)) = *trap;
                set(index, address)?;
            }
        }
        if control_bits(&traps) != control_bits(&self.traps) {
            set(DEBUG_CONTROL, control_bits(&traps))?;
        }
        self.traps = traps;
        Ok(())
    }

    pub fn is_set(&self, trap: Trap) -> bool {
        self.traps.contains(&trap)
    }

    pub fn registers(&self) -> Registers {
        Registers {
            program_counter: self.registers[RIP],
            stack_pointer: self.registers[RSP],
            frame_pointer: Some(self.registers[RBP]),
            link_register: 0,
        }
    }
}

/// Each breakpoint has two bits that enable it, and from bit 16 on four bits for its kind and length.
fn control_bits(traps: &[Trap]) -> u64 {
    let mut bits = 0;
    for (index, trap) in traps.iter().enumerate() {
        bits |= 1 << (2 * index);
        if matches!(trap, Trap::Access(_)) {
            bits |= EIGHT_BYTE_ACCESS << (16 + 4 * index);
        }
    }
    bits
}

impl Machine for Tracee {
    fn register(&self, number: u16) -> Option<u64> {
        let number = usize::from(number);
        if let Some(&index) = INDEXES.get(number) {
            return Some(self.registers[index]);
        }
        let floats = ptrace::register_set::<64>(self.tid, ptrace::FLOAT_REGISTERS)?;
        floats.get(FIRST_VECTOR_REGISTER + 2 * (number - INDEXES.len())).copied()
    }

    fn read(&self, address: u64, bytes: u64) -> Vec<u8> {
        Memory::of(self.tid).read(address, bytes as usize)
    }
}
