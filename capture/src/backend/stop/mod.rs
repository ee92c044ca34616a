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
mod thread;

use super::inspect::{Inspector, Scripts};
use super::perf::RingSwitch;
use super::tracer::context::Context;
use super::tracer::stub::Stub;
use super::tracer::{Outbox, repair};
use crate::model::{Event, Sample, Settings, Task, Trigger};
use crate::os::clock::{self, monotonic_ns};
use crate::os::process::Status;
use crate::os::ptrace;
use foldhash::{HashMap, HashSet};
use pace::Pace;
use polls::Polls;
use prompts::{NewTimer, Prompt, Ticking};
use std::path::PathBuf;
use std::sync::Arc;
use thread::{Thread, Timer, Way};

/// The rate of stops, unless the user names one.
pub const USUAL_CLOCK_HZ: u64 = 499;
/// The same for stops at ticks, of which some kernels have a thousand a second.
const USUAL_TICK_HZ: u64 = 250;
/// A thread is sampled by ticks until it has used this many periods, beside which an unfinished one matters little.
const YOUTH_PERIODS: u64 = 20;
const SHORTEST_YOUTH_NS: u64 = 20_000_000;
/// A thread that is slow to read is stopped less often, so that it runs for this many times as long as it is read.
const RUN_FOR_EACH_READ: u64 = 40;
/// But no less often than this, or a run of a few seconds would have too few samples to be right.
const LONGEST_EASED_PERIOD_NS: u64 = 3_000_000;
/// How many timers of ended threads one thread deletes at a time. Each takes room on its stack.
const MOST_DELETIONS: usize = 2;

/// What the sampler works with.
pub struct Setup {
    /// `None` where there is no perf, and so nothing else reports tasks and mappings either.
    pub ring: Option<Ring>,
    pub scripts: Scripts,
    /// Whether the command is sampled from its `exec` on. Otherwise the sampler waits to be given a process.
    pub is_on: bool,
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
    Ticking { tick_ns, stride: (1_000_000_000 / wanted_hz / tick_ns).max(1) }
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

    pub fn take_sample(&mut self, prompt: Prompt, context: &Context) {
        if self.threads.get(&context.tid).is_some_and(|thread| thread.name.is_empty()) {
            self.report_name(context.tid);
        }
        if let Prompt::Tick { overruns, .. } = prompt {
            self.measure_blind_time(context.tid, overruns);
        }
        if repair::is_beyond_repair(context) {
            self.spare(context.tid);
        }
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        thread.pace.add_stop();
        thread.silent_ns = 0;
        match prompt {
            Prompt::Poll(limit) => self.answer_poll(limit, context),
            Prompt::Tick { timer, .. } => {
                if let Some(own) = &mut thread.timer {
                    own.id = Some(timer);
                }
                thread.ticks += 1;
                thread.pace.add_tick();
                let kernel_entry = context.kernel_entry();
                let counts = match thread.way {
                    Way::Ticks | Way::Steady => true,
                    // Time in the thread's own code has been sampled already.
                    Way::Ring | Way::Clock => kernel_entry.is_some(),
                    Way::Polls => false,
                };
                if counts {
                    self.read_thread(Trigger::Tick { period_ns: self.ticking.period_ns(), kernel_entry }, context);
                }
            }
            Prompt::Clock if thread.is_summoned => {}
            Prompt::Clock => {
                let Some(clock) = &mut thread.clock else { return };
                let lap_ns = clock.lap();
                let eased_ns = (RUN_FOR_EACH_READ * thread.cost_ns).min(LONGEST_EASED_PERIOD_NS);
                let mean_ns =
                    if self.is_rate_fixed { self.clock_period_ns } else { eased_ns.max(self.clock_period_ns) };
                clock.set_period(jittered(mean_ns));
                if let Some(period_ns) = lap_ns {
                    self.read_thread(Trigger::Stop { period_ns }, context);
                }
            }
        }
    }

    /// Reports a stopped thread's stack as a sample.
    fn read_thread(&mut self, trigger: Trigger, context: &Context) {
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        let task = thread.task;
        let Some(process) = self.processes.get_mut(&task.pid) else { return };
        let registers = context.registers();
        if process.stub.is_some_and(|stub| stub.holds(registers.program_counter)) {
            return;
        }

        let began_ns = monotonic_ns();
        let mut news = Vec::new();
        let inspected = self.inspector.inspect(task, registers, context.thread_pointer(), &mut news);
        for event in news {
            self.outbox.send(event);
        }
        let user_stack = inspected.stack;
        self.outbox.send(Event::Sample(Sample { task, trigger, kernel_chain: Vec::new(), user_stack }));

        // The first reading of a program opens its files, which says nothing of the later ones.
        let cost_ns = (monotonic_ns() - began_ns).min(self.clock_period_ns / 4);
        thread.cost_ns = (7 * thread.cost_ns + cost_ns) / 8;
        let is_too_deep = self.ring_stack_bytes.is_some_and(|bytes| inspected.stack_bytes > bytes);
        if (inspected.is_interpreter || is_too_deep) && !process.distrusts_ring {
            self.distrust_ring(task.pid);
        }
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

    fn wants_timer(&self, way: Way) -> bool {
        way != Way::Ring || !self.ring.as_ref().is_some_and(|ring| ring.sees_kernel)
    }

    /// Gives a stopped thread the timer that it should have, or takes away the one that it should not.
    fn fit_timer(&mut self, context: &mut Context, status: Option<&Status>) {
        let Some(thread) = self.threads.get(&context.tid) else { return };
        let is_wanted = self.wants_timer(thread.way) && !thread.is_barred;
        let Some(process) = self.processes.get_mut(&thread.task.pid) else { return };
        let wanted_signal = is_wanted.then_some(process.signal);
        // One whose id is not known yet cannot be deleted, and is about to tick.
        if thread.timer.map(|timer| timer.signal) == wanted_signal
            || thread.timer.is_some_and(|timer| timer.id.is_none())
        {
            return;
        }
        let fresh_status = if status.is_none() { Status::of(context.tid) } else { None };
        let Some(status) = status.or(fresh_status.as_ref()) else { return };
        if status.catches(prompts::USUAL_SIGNAL) {
            process.signal = prompts::OTHER_SIGNAL;
        }
        let may_make_calls = status.seccomp_filters() <= self.own_filters && !status.has_shadow_stack();
        if may_make_calls && process.stub.is_none() {
            process.stub = Stub::install(context.tid);
        }

        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        let usable_stub = if may_make_calls { process.stub } else { None };
        let Some(stub) = usable_stub else {
            thread.is_barred = true;
            return;
        };
        let mut old = process.orphans.split_off(process.orphans.len().saturating_sub(MOST_DELETIONS));
        old.extend(thread.timer.and_then(|timer| timer.id));
        let own_tid = status.own_tid().unwrap_or(context.tid);
        let new = is_wanted.then_some(NewTimer { own_tid, signal: process.signal, ticking: self.ticking });
        if prompts::change_timers(stub, context, &old, new) {
            thread.settle(thread.account(), &self.outbox);
            thread.timer = is_wanted.then_some(Timer { signal: process.signal, id: None });
        }
    }
}

/// Between three and five quarters of a period, so that no program can keep step with it. Whole microseconds pack better.
fn jittered(period_ns: u64) -> u64 {
    fastrand::u64(period_ns * 3 / 4..=period_ns * 5 / 4).next_multiple_of(1000)
}
