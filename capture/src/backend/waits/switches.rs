//! Reads the threads that perf's switch records leave waiting.

use super::Reader;
use crate::backend::Backend;
use crate::model::{Event, Task, Timed};
use crate::os::clock::monotonic_ns;
use crate::os::process::Schedule;
use foldhash::HashMap;
use std::time::Duration;

/// It must come after the back end that reports switches.
pub struct Switches(pub Reader);

#[derive(Clone, Copy, Default)]
struct LastSwitch {
    time_ns: u64,
    /// A thread that was preempted, or that runs again, has nothing to read.
    began_to_wait: bool,
}

impl Backend for Switches {
    fn gather(&mut self, events: &mut Vec<Timed>) {
        self.0.follow(events);
        for (task, switch) in last_switches(events) {
            if switch.began_to_wait
                && let Some(seen) = self.0.read(task, switch.time_ns, events)
            {
                events.push(Event::WaitSeen(seen).at(monotonic_ns()));
                // The count grows when a thread gets a CPU, so it stands still while the wait that was just read lasts.
                if let Some(schedule) = Schedule::of(task.tid) {
                    events.push(Event::Queued { task, total_ns: schedule.queued_ns }.at(monotonic_ns()));
                }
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
