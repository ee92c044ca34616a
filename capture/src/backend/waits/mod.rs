//! Finds out where and for what a thread waits, without privileges: by reading it while it does.

mod class;

use super::Backend;
use crate::model::{Event, Registers, Snapshot, Task, Timed, WaitSeen};
use crate::os::clock::monotonic_ns;
use crate::os::memory::Memory;
use crate::os::{machine, process};
use class::SystemCall;
use emberline_shared::profile::{Caveat, CaveatKind};
use foldhash::HashMap;
use std::io;
use std::time::Duration;

/// It must come after the back ends that report switches.
pub struct Waits {
    stack_bytes: usize,
    has_been_refused: bool,
}

#[derive(Clone, Copy, Default)]
struct LastSwitch {
    time_ns: u64,
    /// A thread that was preempted, or that runs again, has nothing to read.
    began_to_wait: bool,
}

impl Waits {
    pub fn new(stack_bytes: u32) -> Self {
        Self { stack_bytes: stack_bytes as usize, has_been_refused: false }
    }

    /// `None` if the thread runs again.
    fn read(&self, task: Task, since_ns: u64) -> io::Result<Option<WaitSeen>> {
        let line = std::fs::read_to_string(format!("/proc/{}/task/{}/syscall", task.pid, task.tid))?;
        let memory = Memory::of(task.tid);
        let Some((call, registers)) = parse_syscall_file(&line) else { return Ok(None) };
        let stack = memory.read(registers.stack_pointer, self.stack_bytes);
        let class = call.class(task);
        Ok(Some(WaitSeen { task, since_ns, class, snapshot: Snapshot { registers, stack } }))
    }

    fn note_refusal(&mut self, events: &mut Vec<Timed>) {
        if !std::mem::replace(&mut self.has_been_refused, true) {
            let cure = machine::ptrace_cure();
            let message = format!("The stacks of waits could not be read, so only their total is known. {cure}");
            events.push(Event::Caveat(Caveat::of(CaveatKind::WaitsUnreadable, message)).at(monotonic_ns()));
        }
    }
}

impl Backend for Waits {
    /// Reads each thread that this round's events leave waiting.
    fn gather(&mut self, events: &mut Vec<Timed>) {
        for (task, switch) in last_switches(events) {
            if !switch.began_to_wait {
                continue;
            }
            match self.read(task, switch.time_ns) {
                Ok(Some(seen)) => events.push(Event::WaitSeen(seen).at(monotonic_ns())),
                // An ending process refuses too, having no memory left.
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied && process::has_memory(task.pid) => {
                    self.note_refusal(events);
                }
                Ok(None) | Err(_) => {}
            }
        }
    }

    /// A wait's stack can only be read while it lasts.
    fn patience(&self) -> Duration {
        Duration::from_millis(1)
    }
}

fn last_switches(events: &[Timed]) -> HashMap<Task, LastSwitch> {
    let mut last = HashMap::<Task, LastSwitch>::default();
    for &Timed { time_ns, ref event } in events {
        let (task, began_to_wait) = match *event {
            Event::SwitchOut { task, is_preempted } => (task, !is_preempted),
            Event::SwitchIn(task) => (task, false),
            _ => continue,
        };
        // Process 0 is an idle CPU.
        if task.pid > 0 && last.get(&task).is_none_or(|known| known.time_ns <= time_ns) {
            last.insert(task, LastSwitch { time_ns, began_to_wait });
        }
    }
    last
}

/// The file has the call's number and six arguments, or -1 outside a call; then the stack pointer and the program
/// counter. For a thread on a CPU it says only `running`.
fn parse_syscall_file(line: &str) -> Option<(SystemCall, Registers)> {
    let (number, rest) = line.trim_end().split_once(' ')?;
    let hexadecimal = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let words: Vec<_> = rest.split(' ').map(hexadecimal).collect::<Option<_>>()?;
    let (arguments, &[stack_pointer, program_counter]) = words.split_last_chunk()?;
    if stack_pointer == 0 {
        return None;
    }
    let call = SystemCall { number: number.parse().ok()?, arguments: arguments.into() };
    Some((call, Registers { program_counter, stack_pointer, frame_pointer: None, link_register: 0 }))
}
