//! What the sampler keeps of one thread: how it is sampled, and how much of its CPU time has been reported.

use super::pace::Pace;
use super::prompts::{Ticking, UserClock};
use crate::backend::tracer::Outbox;
use crate::model::{Account, Event, Spent, Task};
use crate::os::clock::monotonic_ns;
use crate::os::process::{Schedule, ScheduleFile};

/// The most CPU time that it takes to wake a thread and stop it.
const MOST_WAKING_NS: u64 = 50_000;

/// How a thread's time in its own code is sampled. Its time in the kernel goes by ticks, unless the ring sees it.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// The usual way for a thread that may not live for one period, and where there is no perf.
    Ticks,
    /// By the ring, without stopping it.
    Ring,
    /// By a perf event that stops it.
    Clock,
    /// Where there is no perf and it keeps step with the ticks: all its time, by signals at instants drawn by lot.
    Polls,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Timer {
    pub signal: i32,
    pub ticking: Ticking,
    /// Known from its first tick on.
    pub id: Option<i32>,
}

/// The look since which a thread has not run.
#[derive(Clone, Copy)]
struct Rest {
    since_ns: u64,
    schedule: Schedule,
}

pub struct Thread {
    pub task: Task,
    pub way: Way,
    pub timer: Option<Timer>,
    /// It cannot have a timer, so it is not stopped to be given one.
    pub is_barred: bool,
    pub clock: Option<UserClock>,
    /// The signal that its clock sends.
    pub clock_signal: i32,
    /// Whether the clock runs only to stop the thread once, so that it can be given a timer.
    pub is_summoned: bool,
    /// Its signal mask before we unblocked our signal in it, and after.
    pub masks: Option<(u64, u64)>,
    pub is_to_be_unblocked: bool,
    /// The CPU time that it has used since its birth or `exec`, as far as is known.
    pub age_ns: u64,
    /// The CPU time that it has used since a signal of ours last stopped it.
    pub silent_ns: u64,
    /// How long it takes to read, on average.
    pub cost_ns: u64,
    /// Its name as the collector knows it, where that is ours to report. It is empty until its first sample.
    pub name: String,
    /// Whether the rest of its time is the kernel's taking it apart.
    pub is_ending: bool,
    /// Whether it may yet end within one period of the ring, which therefore does not sample it.
    pub is_young: bool,
    /// How many ticks have met it since its birth or `exec`.
    pub ticks: u64,
    pub pace: Pace,
    /// Until a newborn's first tick: its CPU time at the stop at which it was given its timer.
    pub timed_from_ns: Option<u64>,
    /// How much of its next CPU time goes to our own stops and calls, in which no tick can come.
    pub blind_ns: u64,
    /// How much of its age has been reported as such.
    past_blind_ns: u64,
    schedule: ScheduleFile,
    rest: Option<Rest>,
    reported_cpu_ns: u64,
    reported_at_ns: u64,
}

impl Thread {
    /// A thread that has used no CPU time yet.
    pub fn newborn(task: Task, way: Way) -> Self {
        Self {
            task,
            way,
            timer: None,
            is_barred: false,
            clock: None,
            clock_signal: 0,
            is_summoned: false,
            masks: None,
            is_to_be_unblocked: false,
            age_ns: 0,
            silent_ns: 0,
            cost_ns: 0,
            name: String::new(),
            is_ending: false,
            is_young: false,
            ticks: 0,
            pace: Pace::default(),
            timed_from_ns: None,
            blind_ns: 0,
            past_blind_ns: 0,
            schedule: ScheduleFile::of(task.tid),
            rest: None,
            reported_cpu_ns: 0,
            reported_at_ns: monotonic_ns(),
        }
    }

    /// A thread whose CPU time counts from now.
    pub fn running(task: Task, way: Way) -> Self {
        let mut thread = Self::newborn(task, way);
        thread.reported_cpu_ns = thread.schedule.read().map_or(0, |schedule| schedule.cpu_ns);
        thread
    }

    /// After an `exec`, it goes by its process's id.
    pub fn rename(&mut self, task: Task) {
        self.task = task;
        self.schedule = ScheduleFile::of(task.tid);
    }

    /// The account for the time that its samples stand for.
    pub fn account(&self) -> Account {
        match self.way {
            // The end of a short thread is mostly our own stop, and not the end of a process.
            _ if self.is_young && self.is_ending && !self.task.is_main_thread() => Account::Unplaced,
            _ if self.is_ending => Account::Exit,
            _ if self.timer.is_none() => Account::Unplaced,
            Way::Ticks | Way::Polls => Account::Ticked,
            Way::Ring | Way::Clock if self.pace.is_steady() => Account::ClockedSteadily,
            Way::Ring | Way::Clock => Account::Clocked,
        }
    }

    /// The part of its age in which a tick could have met it.
    pub fn timed_ns(&self) -> u64 {
        self.age_ns.saturating_sub(self.past_blind_ns)
    }

    pub fn schedule(&mut self) -> Option<Schedule> {
        self.schedule.read()
    }

    /// The CPU time that it has used since that was last reported. It is exact unless the thread is on a CPU.
    pub fn unreported_ns(&mut self) -> u64 {
        self.schedule.read().map_or(0, |schedule| schedule.cpu_ns.saturating_sub(self.reported_cpu_ns))
    }

    /// The same, at a regular look.
    pub fn look(&mut self) -> u64 {
        let Some(schedule) = self.schedule.read() else { return 0 };
        if self.rest.is_none_or(|rest| rest.schedule.runs != schedule.runs || rest.schedule.cpu_ns != schedule.cpu_ns) {
            self.rest = Some(Rest { since_ns: monotonic_ns(), schedule });
        }
        schedule.cpu_ns.saturating_sub(self.reported_cpu_ns)
    }

    /// If it has only woken to be stopped: a time at which it was asleep already.
    pub fn asleep_since_ns(&mut self) -> Option<u64> {
        let rest = self.rest?;
        let schedule = self.schedule.read()?;
        let has_only_woken =
            schedule.runs == rest.schedule.runs + 1 && schedule.cpu_ns < rest.schedule.cpu_ns + MOST_WAKING_NS;
        has_only_woken.then_some(rest.since_ns)
    }

    /// It has been given its first timer, and all its time so far has been reported.
    pub fn begin_timed_life(&mut self, blind_ns: u64) {
        self.timed_from_ns = Some(self.age_ns);
        self.past_blind_ns = self.age_ns;
        self.blind_ns = blind_ns;
    }

    /// Reports its CPU time up to now.
    pub fn settle(&mut self, account: Account, outbox: &Outbox) {
        let cpu_ns = self.unreported_ns();
        self.report(cpu_ns, account, outbox);
    }

    pub fn report(&mut self, cpu_ns: u64, account: Account, outbox: &Outbox) {
        let since_ns = std::mem::replace(&mut self.reported_at_ns, monotonic_ns());
        self.reported_cpu_ns += cpu_ns;
        self.age_ns += cpu_ns;
        let blind_ns = self.blind_ns.min(cpu_ns);
        self.blind_ns -= blind_ns;
        self.past_blind_ns += blind_ns;
        // The samples since the last report go with the first event.
        for (cpu_ns, account) in [(cpu_ns - blind_ns, account), (blind_ns, Account::Unplaced)] {
            if cpu_ns > 0 {
                outbox.send(Event::Spent(Spent { task: self.task, since_ns, cpu_ns, account }));
            }
        }
    }
}
