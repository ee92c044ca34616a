//! Looks at the tasks of each process in turn, as often as its budget allows.

use crate::backend::inspect::Scripts;
use crate::backend::running::loaded_files;
use crate::binaries::Binaries;
use crate::model::{Event, Look, Task, TaskReader};
use crate::os::clock::{monotonic_ns, thread_cpu_ns};
use crate::os::memory::Memory;
use crate::os::{machine, process};
use emberline_shared::profile::{Caveat, CaveatKind};
use emberline_shared::text::units;
use foldhash::HashMap;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::Duration;

/// Looking may take no more than one part in this many of one core's time.
const TIME_FOR_EACH_LOOK: u64 = 10;
const LEAST_PAUSE_NS: u64 = 10_000_000;
/// A short run would get only a handful of slow looks. So for this long, a pause is cut towards the next figure, as far as
/// the one after allows.
const EAGER_NS: u64 = 10_000_000_000;
const EAGER_PAUSE_NS: u64 = 100_000_000;
const EAGER_TIME_FOR_EACH_LOOK: u64 = 3;
/// Making a reader is done once. What it takes beyond this is no reason for a pause.
const MOST_CHARGED_OPENING_NS: u64 = 2_000_000;
/// Making a reader that takes longer leaves a gap that the user is told of.
const MOST_SILENT_OPENING_NS: u64 = 250_000_000;
/// A runtime that fails this often in a row is not just starting or ending.
const FAILURES_FOR_CAVEAT: u32 = 50;

pub enum Change {
    /// The process is new, or has loaded a file.
    Loaded(i32),
    /// It has ended, or runs another program now.
    Gone(i32),
}

#[derive(Default)]
struct Process {
    reader: Option<Box<dyn TaskReader>>,
    /// Whether it has loaded files since it was last searched for a runtime.
    has_new_files: bool,
    /// The time up to which its looks account for it.
    seen_ns: u64,
    tasks: usize,
    failures: u32,
}

struct Taken<'a> {
    pid: i32,
    process: &'a mut Process,
    looked_ns: u64,
    look: Look,
}

pub struct Looker {
    scripts: Scripts,
    changes: Receiver<Change>,
    found: Sender<Event>,
    binaries: Binaries,
    processes: HashMap<i32, Process>,
}

impl Looker {
    pub fn new(scripts: Scripts, changes: Receiver<Change>, found: Sender<Event>) -> Self {
        Self { scripts, changes, found, binaries: Binaries::default(), processes: HashMap::default() }
    }

    /// Returns once nobody sends it changes.
    pub fn run(mut self) {
        std::thread::sleep(Duration::from_nanos(LEAST_PAUSE_NS));
        let began_ns = monotonic_ns();
        let mut last_spent_ns = 0;
        while self.take_changes() {
            let mut spent_ns = 0;
            let mut processes = std::mem::take(&mut self.processes);
            for (&pid, process) in &mut processes {
                if std::mem::take(&mut process.has_new_files) && process.reader.is_none() {
                    spent_ns += self.open(pid, process).min(MOST_CHARGED_OPENING_NS);
                }
            }
            processes.retain(|_, process| process.reader.is_some());

            let before_ns = thread_cpu_ns();
            let looks = Vec::from_iter(processes.iter_mut().filter_map(|(&pid, process)| self.look_at(pid, process)));
            spent_ns += thread_cpu_ns() - before_ns;
            // A look that meets much for the first time takes long, which is no reason to look away for long.
            let charged_ns = spent_ns.min(std::mem::replace(&mut last_spent_ns, spent_ns));
            let mut usual_ns = ((TIME_FOR_EACH_LOOK - 1) * charged_ns).max(LEAST_PAUSE_NS);
            if monotonic_ns() < began_ns + EAGER_NS {
                usual_ns = usual_ns.min(EAGER_PAUSE_NS.max((EAGER_TIME_FOR_EACH_LOOK - 1) * charged_ns));
            }
            // Pauses vary, so that a task with a timer cannot keep step with them.
            let pause_ns = fastrand::u64(usual_ns * 3 / 4..usual_ns * 5 / 4);
            for Taken { pid, process, looked_ns, look } in looks {
                // A look stands for the time that is nearer to it than to the one before or after.
                let until_ns = looked_ns + (spent_ns + pause_ns) / 2;
                let period_ns = until_ns.saturating_sub(process.seen_ns);
                process.seen_ns += period_ns;
                let task = Task { pid, tid: pid };
                let _ = self.found.send(Event::Suspended { task, looked_ns, period_ns, found: look.found });
            }
            self.processes = processes;
            std::thread::sleep(Duration::from_nanos(pause_ns));
        }
    }

    /// Says whether the recording goes on.
    fn take_changes(&mut self) -> bool {
        loop {
            match self.changes.try_recv() {
                Ok(Change::Loaded(pid)) => self.processes.entry(pid).or_default().has_new_files = true,
                Ok(Change::Gone(pid)) => drop(self.processes.remove(&pid)),
                Err(error) => return error == TryRecvError::Empty,
            }
        }
    }

    /// Gives the CPU time that it took.
    fn open(&mut self, pid: i32, process: &mut Process) -> u64 {
        let began_ns = monotonic_ns();
        let before_ns = thread_cpu_ns();
        let opened = (self.scripts.open_tasks)(&loaded_files(pid, &mut self.binaries));
        process.seen_ns = monotonic_ns();
        let spent_ns = thread_cpu_ns() - before_ns;
        match opened {
            None => {}
            Some(Err(reason)) => self.warn(&reason),
            Some(Ok(_)) if Memory::of(pid).is_forbidden() => self.warn(&machine::ptrace_cure()),
            Some(Ok(reader)) => process.reader = Some(reader),
        }
        if process.reader.is_some() && spent_ns > MOST_SILENT_OPENING_NS {
            let gap = units::duration((process.seen_ns - began_ns) as f64);
            self.warn(&format!("That holds for the first {gap} only, in which its program was examined."));
        }
        spent_ns
    }

    /// The next look that works stands for one that fails too.
    fn look_at<'a>(&self, pid: i32, process: &'a mut Process) -> Option<Taken<'a>> {
        let looked_ns = monotonic_ns();
        let mut look = Look::expecting(process.tasks);
        if process.reader.as_mut()?.look(pid, &mut look).is_none() {
            process.failures += 1;
            if process.failures == FAILURES_FOR_CAVEAT && process::has_memory(pid) {
                self.warn("The runtime's list of tasks could not be followed.");
            }
            return None;
        }
        process.tasks = look.met;
        process.failures = 0;
        Some(Taken { pid, process, looked_ns, look })
    }

    fn warn(&self, reason: &str) {
        let message = format!("The suspended tasks of a process are not in task-wait. {reason}");
        let _ = self.found.send(Event::Caveat(Caveat::of(CaveatKind::TasksUnreadable, message)));
    }
}
