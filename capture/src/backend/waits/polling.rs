//! Finds waits where there is no perf to report switches, by looking at every thread again and again.
//!
//! The scheduler's own counts say how long a thread has slept and how long it has waited for a CPU, so the totals are
//! exact. The sleep since the last look goes to the wait that the thread is in at this one.

use super::reader::Reader;
use crate::backend::Backend;
use crate::model::{Event, Task, Timed};
use crate::os::clock::monotonic_ns;
use crate::os::process::{Schedule, ScheduleFile};
use foldhash::HashMap;
use std::time::Duration;

/// Looking may take no more than one part in this many of the time.
const TIME_FOR_EACH_LOOK: u64 = 10;
/// Less waiting for a CPU than this is kept for later.
const LEAST_QUEUED_NS: u64 = 1_000_000;
/// Sleep that no look has found the thread in is reported without a stack, once there is this much. A running thread's
/// CPU time is up to a tick behind, which must not pass for sleep.
const LEAST_MISSED_NS: u64 = 30_000_000;

struct OpenWait {
    since_ns: u64,
    seen_ns: u64,
    /// How often the thread had been put on a CPU. While that stays, so does the wait.
    runs: u64,
}

struct Thread {
    task: Task,
    file: ScheduleFile,
    /// At the first look.
    first: Option<(u64, Schedule)>,
    reported_sleep_ns: u64,
    reported_queued_ns: u64,
    /// The end of the last wait that was reported.
    reported_until_ns: u64,
    wait: Option<OpenWait>,
}

/// It must come after the back ends that report tasks.
pub struct Polling {
    reader: Reader,
    threads: HashMap<i32, Thread>,
    /// When the next look is due. `None` until sampling begins.
    due_ns: Option<u64>,
}

impl Polling {
    pub fn new(reader: Reader) -> Self {
        Self { reader, threads: HashMap::default(), due_ns: None }
    }

    fn follow(&mut self, events: &[Timed]) {
        self.reader.follow(events);
        for timed in events {
            match timed.event {
                Event::Fork { child: task, .. } | Event::Rename { task, .. } => {
                    self.threads.entry(task.tid).or_insert_with(|| Thread::new(task));
                }
                // The collector has ended its wait.
                Event::Exec { task, .. } => drop(self.threads.insert(task.tid, Thread::new(task))),
                Event::Exit(task) => drop(self.threads.remove(&task.tid)),
                _ => {}
            }
        }
    }
}

impl Backend for Polling {
    fn start(&mut self, _: &mut Vec<Timed>) {
        self.due_ns = Some(0);
    }

    fn gather(&mut self, events: &mut Vec<Timed>) {
        self.follow(events);
        let began_ns = monotonic_ns();
        if self.due_ns.is_none_or(|due_ns| began_ns < due_ns) {
            return;
        }
        for thread in self.threads.values_mut() {
            thread.look(&mut self.reader, events);
        }
        let spent_ns = monotonic_ns() - began_ns;
        // The first look at a program opens its files, which is no reason to pause for long.
        self.due_ns = Some(began_ns + (TIME_FOR_EACH_LOOK * spent_ns).min(spent_ns + LEAST_MISSED_NS));
    }

    fn patience(&self) -> Duration {
        Duration::from_millis(1)
    }
}

impl Thread {
    fn new(task: Task) -> Self {
        let file = ScheduleFile::of(task.tid);
        Self { task, file, first: None, reported_sleep_ns: 0, reported_queued_ns: 0, reported_until_ns: 0, wait: None }
    }

    fn look(&mut self, reader: &mut Reader, events: &mut Vec<Timed>) {
        let Some(schedule) = self.file.read() else { return };
        let now_ns = monotonic_ns();
        if let Some(wait) = &mut self.wait
            && wait.runs == schedule.runs
        {
            wait.seen_ns = now_ns;
            return;
        }
        let (first_ns, first) = *self.first.get_or_insert((now_ns, schedule));
        let queued_ns = schedule.queued_ns - first.queued_ns;
        let sleep_ns = (now_ns - first_ns).saturating_sub(schedule.cpu_ns - first.cpu_ns + queued_ns);
        if let Some(wait) = self.wait.take() {
            // It may have been woken before the last look, and have waited for a CPU since.
            let length_ns = (wait.seen_ns - wait.since_ns).min(sleep_ns.saturating_sub(self.reported_sleep_ns));
            self.reported_sleep_ns += length_ns;
            self.reported_until_ns = wait.since_ns + length_ns;
            events.push(Event::SwitchIn(self.task).at(self.reported_until_ns));
        }
        if queued_ns >= self.reported_queued_ns + LEAST_QUEUED_NS {
            self.reported_queued_ns += self.report(queued_ns - self.reported_queued_ns, true, now_ns, events);
        }

        let unreported_ns = sleep_ns.saturating_sub(self.reported_sleep_ns);
        let since_ns = (now_ns - unreported_ns).max(self.reported_until_ns);
        let seen = reader.read(self.task, since_ns, events);
        if let Some(seen) = seen
            && self.file.read().is_some_and(|after| after.runs == schedule.runs)
        {
            events.push(Event::SwitchOut { task: self.task, is_preempted: false }.at(since_ns));
            events.push(Event::WaitSeen(seen).at(monotonic_ns()));
            self.wait = Some(OpenWait { since_ns, seen_ns: monotonic_ns(), runs: schedule.runs });
        } else if unreported_ns >= LEAST_MISSED_NS {
            self.reported_sleep_ns += self.report(unreported_ns - LEAST_MISSED_NS / 3, false, now_ns, events);
        }
    }

    /// Reports a wait with no stack, as early as it can have been. Gives how much of it there was room for.
    fn report(&mut self, length_ns: u64, is_preempted: bool, now_ns: u64, events: &mut Vec<Timed>) -> u64 {
        let earliest_ns = now_ns.saturating_sub(length_ns + LEAST_MISSED_NS);
        let since_ns = self.reported_until_ns.max(earliest_ns);
        self.reported_until_ns = (since_ns + length_ns).min(now_ns);
        events.push(Event::SwitchOut { task: self.task, is_preempted }.at(since_ns));
        events.push(Event::SwitchIn(self.task).at(self.reported_until_ns));
        self.reported_until_ns - since_ns
    }
}
