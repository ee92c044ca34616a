//! Reads where and for what a thread waits, without privileges and without waking it.

use super::class::SystemCall;
use crate::backend::inspect::{Inspector, Interpreters, Scripts};
use crate::model::{Event, Registers, Settings, Snapshot, Task, Timed, UserStack, WaitSeen};
use crate::os::clock::monotonic_ns;
use crate::os::machine;
use crate::os::memory::Memory;
use crate::os::process::{self, Stat};
use emberline_shared::profile::{Caveat, CaveatKind};
use std::io;

pub struct Reader {
    stack_bytes: usize,
    has_perf: bool,
    interpreters: Interpreters,
    inspector: Inspector,
    has_been_refused: bool,
}

impl Reader {
    pub fn new(settings: &Settings, scripts: Scripts, has_perf: bool) -> Self {
        Self {
            stack_bytes: settings.stack_bytes as usize,
            has_perf,
            interpreters: Interpreters::new(scripts),
            inspector: Inspector::new(settings, scripts, !has_perf),
            has_been_refused: false,
        }
    }

    pub(super) fn follow(&mut self, events: &[Timed]) {
        self.interpreters.follow(events);
        self.inspector.follow(events);
    }

    /// `None` if the thread runs again, or cannot be read. `events` gets those that must come before its stack.
    pub(super) fn read(&mut self, task: Task, since_ns: u64, events: &mut Vec<Timed>) -> Option<WaitSeen> {
        let line = match std::fs::read_to_string(format!("/proc/{}/task/{}/syscall", task.pid, task.tid)) {
            Ok(line) => line,
            Err(error) => {
                // An ending process refuses too, having no memory left.
                if error.kind() == io::ErrorKind::PermissionDenied && process::has_memory(task.pid) {
                    self.note_refusal(events);
                }
                return None;
            }
        };
        let (call, registers) = parse_syscall_file(&line)?;
        // With perf, the tracer's own word that it held the thread comes in time.
        if !self.has_perf && Stat::of_thread(task.pid, task.tid)?.is_held_by_tracer() {
            return None;
        }
        // A copy is quicker to take, but holds no script, and is of no use without the mappings.
        let stack = if self.has_perf && !self.interpreters.has(task.pid) {
            let stack = Memory::of(task.tid).read(registers.stack_pointer, self.stack_bytes);
            UserStack::Copied(Snapshot { registers, stack })
        } else {
            let mut news = Vec::new();
            let inspected = self.inspector.inspect(task, registers, None, &mut news);
            events.extend(news.into_iter().map(|event| event.at(monotonic_ns())));
            UserStack::Read(inspected.stack)
        };
        Some(WaitSeen { task, since_ns, class: call.class(task), mutex: call.mutex(task), stack })
    }

    fn note_refusal(&mut self, events: &mut Vec<Timed>) {
        if !std::mem::replace(&mut self.has_been_refused, true) {
            let cure = machine::ptrace_cure();
            let message = format!("The stacks of waits could not be read, so only their total is known. {cure}");
            events.push(Event::Caveat(Caveat::of(CaveatKind::WaitsUnreadable, message)).at(monotonic_ns()));
        }
    }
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
