//! Reads how much memory each process has resident, to hold the sampled allocations against.

use super::Backend;
use crate::model::{Event, Task, Timed};
use crate::os::clock::monotonic_ns;
use crate::os::process::{self, Resident};
use foldhash::HashMap;

const LEAST_INTERVAL_NS: u64 = 10_000_000;
/// Reading may take no more than one part in this many of the time.
const TIME_FOR_EACH_ROUND: u64 = 100;
/// A smaller change than one part in this many is reported only after so long.
const SMALL_CHANGE: u64 = 200;
const LONGEST_SILENCE_NS: u64 = 250_000_000;

#[derive(Default)]
struct Watched {
    /// What was last reported, and when.
    reported: Resident,
    reported_ns: u64,
    /// Whether it has been forked, and has neither been read nor run another program since.
    is_new_fork: bool,
    /// The pages that it got from its parent, whose allocations explain them.
    inherited_bytes: u64,
}

/// It must come after the back ends that report processes.
#[derive(Default)]
pub struct Residents {
    processes: HashMap<i32, Watched>,
    /// `None` until sampling begins.
    due_ns: Option<u64>,
}

impl Residents {
    fn follow(&mut self, events: &[Timed]) {
        for timed in events {
            match &timed.event {
                Event::Mapping(mapping) => drop(self.processes.entry(mapping.pid).or_default()),
                Event::Fork { child, .. } if child.is_main_thread() => {
                    self.processes.entry(child.pid).or_insert(Watched { is_new_fork: true, ..Watched::default() });
                }
                Event::Exec { task, .. } => drop(self.processes.insert(task.pid, Watched::default())),
                _ => {}
            }
        }
    }

    fn read_all(&mut self, events: &mut Vec<Timed>) {
        let began_ns = monotonic_ns();
        self.processes.retain(|&pid, watched| {
            // Stamped before it is read, so that it cannot come after the end of its process.
            let now_ns = monotonic_ns();
            let Some(resident) = process::resident_of(pid) else { return false };
            if std::mem::take(&mut watched.is_new_fork) {
                watched.inherited_bytes = resident.private_bytes;
            }
            let has_changed = resident.bytes.abs_diff(watched.reported.bytes) > watched.reported.bytes / SMALL_CHANGE;
            if has_changed || now_ns >= watched.reported_ns + LONGEST_SILENCE_NS {
                watched.reported = resident;
                watched.reported_ns = now_ns;
                let bytes = resident.bytes;
                let private_bytes = resident.private_bytes.saturating_sub(watched.inherited_bytes);
                events.push(Event::Resident { task: Task { pid, tid: pid }, bytes, private_bytes }.at(now_ns));
            }
            true
        });
        self.due_ns = Some(began_ns + LEAST_INTERVAL_NS.max(TIME_FOR_EACH_ROUND * (monotonic_ns() - began_ns)));
    }
}

impl Backend for Residents {
    fn start(&mut self, _: &mut Vec<Timed>) {
        self.due_ns = Some(0);
    }

    fn gather(&mut self, events: &mut Vec<Timed>) {
        self.follow(events);
        if self.due_ns.is_some_and(|due_ns| monotonic_ns() >= due_ns) {
            self.read_all(events);
        }
    }

    fn stop(&mut self, events: &mut Vec<Timed>) {
        if self.due_ns.is_some() {
            self.read_all(events);
        }
        self.due_ns = None;
    }
}
