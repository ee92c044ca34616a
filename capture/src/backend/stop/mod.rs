//! The sampler that stops a thread and reads it at that instant. It runs on the tracer's thread.
//!
//! CPU time decides when to look (`prompts`). How much each look stands for comes from the thread's own clock, which is
//! reported as [`Event::Spent`] and shared out when the profile is assembled.

mod births;
mod housekeeping;
mod pace;
mod poller;
mod polls;
mod prompts;
mod samples;
mod thread;
mod timers;

use super::inspect::{Inspector, Scripts};
use super::perf::RingSwitch;
use super::tracer::Outbox;
use super::tracer::context::Context;
use super::tracer::stub::Stub;
use crate::model::{Settings, Task};
use crate::os::clock;
use crate::os::process::Status;
use crate::os::ptrace;
use foldhash::{HashMap, HashSet};
use pace::Pace;
use polls::Polls;
use prompts::{Prompt, Ticking};
use std::path::PathBuf;
use std::sync::Arc;
use thread::Thread;

/// The rate of stops, unless the user names one.
pub const USUAL_CLOCK_HZ: u64 = 499;
/// The same for stops at ticks, of which some kernels have a thousand a second.
const USUAL_TICK_HZ: u64 = 250;
/// A thread is sampled by ticks until it has used this many periods, beside which an unfinished one matters little.
const YOUTH_PERIODS: u64 = 20;
const SHORTEST_YOUTH_NS: u64 = 20_000_000;

/// What the sampler works with.
pub struct Setup {
    /// `None` where there is no perf, and so nothing else reports tasks and mappings either.
    pub ring: Option<Ring>,
    pub scripts: Scripts,
    /// Whether the command is sampled from its `exec` on. Otherwise the sampler waits to be given a process.
    pub is_on: bool,
    /// The running processes that the user has named.
    pub attached: Vec<i32>,
}

pub struct Ring {
    pub switch: Arc<RingSwitch>,
    /// Whether its samples are to be used where they are right.
    pub is_allowed: bool,
    pub sees_kernel: bool,
}

#[derive(Clone)]
struct Process {
    signal: i32,
    stub: Option<Stub>,
    /// Whether the ring's samples are wrong even for its own code: it is an interpreter, or its stacks are too deep.
    distrusts_ring: bool,
    /// Whether it has been seen in a call that an interrupt could cut short for good.
    is_delicate: bool,
    threads: usize,
    /// How many threads have ended since their timers were last listed.
    ended_threads: usize,
    /// The timers of ended threads, which only the process itself can delete.
    orphans: Vec<i32>,
}

impl Process {
    fn new(is_go: bool) -> Self {
        let signal = if is_go { prompts::OTHER_SIGNAL } else { prompts::USUAL_SIGNAL };
        Self {
            signal,
            stub: None,
            distrusts_ring: false,
            is_delicate: false,
            threads: 0,
            ended_threads: 0,
            orphans: Vec::new(),
        }
    }
}

pub struct Sampler {
    ring: Option<Ring>,
    ticking: Ticking,
    clock_period_ns: u64,
    /// Whether the user has named the rate, which is then kept whatever it costs.
    is_rate_fixed: bool,
    youth_ns: u64,
    /// How much stack the ring copies. `None` if it walks frame pointers.
    ring_stack_bytes: Option<u64>,
    /// A thread with more seccomp filters than this process may be killed for a call that we have it make.
    own_filters: u32,
    /// Whether the children of traced threads are sampled. Until then only calls are traced.
    is_on: bool,
    has_untraced: bool,
    processes: HashMap<i32, Process>,
    threads: HashMap<i32, Thread>,
    /// The programs of the processes that have distrusted the ring. Their next ones do so from the start.
    distrusting_programs: HashSet<PathBuf>,
    inspector: Inspector,
    outbox: Outbox,
    settled_ns: u64,
    polls: Polls,
    /// Of all the threads that have ended young, taken together.
    young_pace: Pace,
    /// How long those have lately had to wait for a CPU, on average.
    young_queued_ns: u64,
    /// The CPU time that our stops and calls take within a newborn thread's life, on average.
    blind_ns: Option<u64>,
}

/// The timer that comes nearest to the rate that the settings ask for.
pub fn tick_frequency_hz(settings: &Settings) -> u64 {
    1_000_000_000 / ticking_for(settings).period_ns()
}

fn ticking_for(settings: &Settings) -> Ticking {
    let tick_ns = clock::tick_ns();
    let wanted_hz =
        if settings.is_frequency_given { settings.frequency_hz } else { settings.frequency_hz.min(USUAL_TICK_HZ) };
    Ticking { tick_ns, stride: (1_000_000_000 / wanted_hz / tick_ns).max(1), is_exact: false }
}

impl Sampler {
    pub fn new(settings: &Settings, setup: Setup, outbox: Outbox) -> Self {
        let is_rate_fixed = settings.is_frequency_given;
        let clock_hz = if is_rate_fixed { settings.frequency_hz } else { settings.frequency_hz.min(USUAL_CLOCK_HZ) };
        let ring_stack_bytes = u64::from(settings.copied_stack_bytes());
        Self {
            ticking: ticking_for(settings),
            clock_period_ns: 1_000_000_000 / clock_hz,
            is_rate_fixed,
            youth_ns: (YOUTH_PERIODS * 1_000_000_000 / settings.frequency_hz).max(SHORTEST_YOUTH_NS),
            ring_stack_bytes: (ring_stack_bytes > 0).then_some(ring_stack_bytes),
            own_filters: Status::own().map_or(0, |status| status.seccomp_filters()),
            is_on: setup.is_on,
            has_untraced: false,
            processes: HashMap::default(),
            threads: HashMap::default(),
            distrusting_programs: HashSet::default(),
            inspector: Inspector::new(settings, setup.scripts, setup.ring.is_none()),
            ring: setup.ring,
            outbox,
            settled_ns: 0,
            polls: Polls::default(),
            young_pace: Pace::default(),
            young_queued_ns: 0,
            blind_ns: None,
        }
    }

    pub fn has_process(&self, pid: i32) -> bool {
        self.processes.contains_key(&pid)
    }

    pub fn has_thread(&self, tid: i32) -> bool {
        self.threads.contains_key(&tid)
    }

    /// Some process is left to the ring.
    pub fn notice_untraced(&mut self) {
        self.has_untraced = true;
        if let Some(ring) = &self.ring {
            ring.switch.set_wanted(true);
        }
    }

    /// Tells the user what becomes of a process that is not traced.
    pub fn fate_of_untraced(&self) -> &'static str {
        match self.ring {
            Some(_) => "So it is not stopped, and the time that perf's ring cannot see stands under (unattributed).",
            None => {
                "So it is not sampled: its time stands under (unattributed), and that of what it starts is not counted."
            }
        }
    }

    /// Says what has stopped a thread for a signal; `None` if the signal is the program's own.
    pub fn recognise(&mut self, tid: i32, signal: i32) -> Option<Prompt> {
        if signal != prompts::USUAL_SIGNAL && signal != prompts::OTHER_SIGNAL {
            return None;
        }
        let prompt = Prompt::of(&ptrace::signal_info(tid)?);
        if prompt.is_none() {
            self.make_way_for(tid, signal);
        }
        prompt
    }

    /// Whether a signal of ours is about to be delivered to a stopped thread.
    pub fn is_pending(tid: i32, status: &Status) -> bool {
        let is_due = |signal| status.has_pending(signal) && !status.blocks(signal);
        (is_due(prompts::USUAL_SIGNAL) || is_due(prompts::OTHER_SIGNAL))
            && ptrace::pending_signals(tid).iter().any(|signal| Prompt::of(signal).is_some())
    }

    /// Sees to it that the collector can unwind a copy of the thread's stack.
    pub fn report_mappings(&mut self, task: Task) {
        for event in self.inspector.due_mappings(task) {
            self.outbox.send(event);
        }
    }

    /// If a stopped thread has only woken for that: a time at which it was asleep already.
    pub fn asleep_since_ns(&mut self, tid: i32) -> Option<u64> {
        self.threads.get_mut(&tid)?.asleep_since_ns()
    }

    /// Uses a stop for one of our signals to change how the thread is sampled, where that is due.
    pub fn adjust(&mut self, context: &mut Context) {
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        if thread.is_young && self.ring.is_some() && thread.age_ns + thread.unreported_ns() >= self.youth_ns {
            self.graduate(context.tid);
        }
        self.fit_timer(context, None);
        if let Some(thread) = self.threads.get_mut(&context.tid)
            && std::mem::take(&mut thread.is_summoned)
            && let Some(clock) = &mut thread.clock
        {
            clock.stop();
        }
    }
}

/// Between three and five quarters of a period, so that no program can keep step with it. Whole microseconds pack better.
fn jittered(period_ns: u64) -> u64 {
    fastrand::u64(period_ns * 3 / 4..=period_ns * 5 / 4).next_multiple_of(1000)
}
