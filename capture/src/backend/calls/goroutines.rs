//! Pairs the entries into Go functions with their returns.
//!
//! A goroutine moves between threads, and its stack moves as it grows, so no thread can watch a slot of it. Instead all
//! threads get breakpoints where the functions return to, and a call is known by its goroutine and its depth.

use super::thread::{DEBUG_REGISTERS, Tracee, Trap};
use crate::binaries::signatures::{GoFunction, Machine};
use crate::model::{Event, Task};
use crate::os::clock::monotonic_ns;
use crate::os::memory::Memory;
use foldhash::HashMap;

/// DWARF's number for `r14`, in which Go keeps the goroutine.
const GOROUTINE_REGISTER: u16 = 14;
/// `g.stack.hi`
const TOP_OF_STACK: u64 = 8;

struct OpenCall {
    /// An index into [`Process::functions`].
    function: usize,
    /// How much of the stack is in use once it has returned.
    depth: u64,
    return_address: u64,
    start_ns: u64,
}

/// What came of a stop at a function's first instruction.
#[derive(PartialEq)]
pub enum Entered {
    Followed,
    /// It returns to a place that the other threads do not watch yet.
    FromNewPlace,
    /// No debug register is left for the place that it returns to.
    FromTooManyPlaces,
}

pub struct Process {
    /// Each with its address.
    functions: Vec<(u64, String)>,
    return_addresses: Vec<u64>,
    /// By the goroutine, outermost first.
    open_calls: HashMap<u64, Vec<OpenCall>>,
}

impl Process {
    pub fn new(functions: &[GoFunction], entry_point: u64) -> Self {
        let placed = |function: &GoFunction| (entry_point.wrapping_add(function.offset), function.name.clone());
        Self {
            functions: functions.iter().map(placed).collect(),
            return_addresses: Vec::new(),
            open_calls: HashMap::default(),
        }
    }

    pub fn traps(&self, wants_more: bool) -> Vec<Trap> {
        let mut traps = Vec::new();
        if wants_more || !self.open_calls.is_empty() {
            traps.extend(self.return_addresses.iter().copied().map(Trap::Execute));
        }
        if wants_more {
            traps.extend(self.functions.iter().map(|&(address, _)| Trap::Execute(address)));
        }
        traps
    }

    /// `None` if the thread is at no function's first instruction.
    pub fn enter(&mut self, task: Task, tracee: &Tracee) -> Option<Entered> {
        let registers = tracee.registers();
        let function = self.functions.iter().position(|&(address, _)| address == registers.program_counter)?;
        let (goroutine, depth) = position_of(task, tracee)?;
        let depth = depth.checked_sub(8)?;
        let return_address = Memory::of(task.tid).word(registers.stack_pointer)?;
        let mut entered = Entered::Followed;
        if !self.return_addresses.contains(&return_address) {
            if self.functions.len() + self.return_addresses.len() == DEBUG_REGISTERS {
                return Some(Entered::FromTooManyPlaces);
            }
            self.return_addresses.push(return_address);
            entered = Entered::FromNewPlace;
        }
        let calls = self.open_calls.entry(goroutine).or_default();
        // Those were left by a panic. Or it is this very call, which starts again once its stack has grown.
        calls.retain(|call| call.depth < depth);
        calls.push(OpenCall { function, depth, return_address, start_ns: monotonic_ns() });
        Some(entered)
    }

    /// The span that ends where the thread stands, if one does.
    pub fn leave(&mut self, task: Task, tracee: &Tracee, stopped_ns: u64) -> Option<Event> {
        let here = Some(tracee.registers().program_counter).filter(|here| self.return_addresses.contains(here))?;
        let (goroutine, depth) = position_of(task, tracee)?;
        let calls = self.open_calls.get_mut(&goroutine)?;
        calls.retain(|call| call.depth <= depth);
        let call = calls.pop_if(|call| call.depth == depth && call.return_address == here);
        if calls.is_empty() {
            self.open_calls.remove(&goroutine);
        }
        let OpenCall { function, start_ns, .. } = call?;
        let name = self.functions[function].1.clone();
        Some(Event::Span { task, goroutine: Some(goroutine), name, start_ns, end_ns: stopped_ns.max(start_ns) })
    }
}

/// The goroutine that a thread runs, and how much of its stack is in use.
fn position_of(task: Task, tracee: &Tracee) -> Option<(u64, u64)> {
    let goroutine = tracee.register(GOROUTINE_REGISTER)?;
    let top = Memory::of(task.tid).word(goroutine.checked_add(TOP_OF_STACK)?)?;
    Some((goroutine, top.checked_sub(tracee.registers().stack_pointer)?))
}
