//! Without perf, samples the threads that keep step with the ticks, by signalling them at instants drawn by lot.
//!
//! Polling is biased if a thread that is not on a CPU counts: the time then lands on its sleep. So a sleeping thread is
//! left alone, and a stop in a system call counts only if the thread was not waiting for a CPU.

use super::Sampler;
use super::poller::{MOST_THREADS_A_POLL, Poller, Target, Targets};
use super::prompts::Poll;
use super::thread::Way;
use crate::backend::tracer::context::Context;
use crate::model::{Event, Trigger};
use crate::os::process::{self, Schedule};
use emberline_shared::profile::{Caveat, CaveatKind};

/// How long a thread waits for its CPU if the poller has taken it.
const PREEMPTION_US: u32 = 150;

/// The kernel ends timed sleeps together where it can, so a poll meets the end of one more often than chance would.
fn is_only_a_sleep(call: i64) -> bool {
    const SLEEPS: [&str; 10] = [
        "nanosleep",
        "clock_nanosleep",
        "futex",
        "select",
        "pselect6",
        "poll",
        "ppoll",
        "epoll_wait",
        "epoll_pwait",
        "epoll_pwait2",
    ];
    syscalls::Sysno::new(call as usize).is_some_and(|call| SLEEPS.contains(&call.name()))
}

#[derive(Default)]
pub struct Polls {
    targets: Targets,
    poller: Option<Poller>,
    has_warned: bool,
}

impl Polls {
    pub fn forget(&self, tid: i32) {
        self.targets.lock().retain(|target| target.task.tid != tid);
    }

    pub fn stop(&mut self) {
        self.poller = None;
    }
}

impl Sampler {
    /// Moves threads between ticks and polls, by their pace.
    pub(super) fn choose_polled(&mut self) {
        let mut in_step = Vec::new();
        for thread in self.threads.values_mut().filter(|thread| thread.timer.is_some() && !thread.is_ending) {
            thread.way = Way::Ticks;
            if thread.pace.is_in_step() || thread.is_young && !thread.pace.is_idle() && self.young_pace.is_in_step() {
                in_step.push(thread.task.tid);
            }
        }
        let targets = Vec::from_iter(in_step.into_iter().filter_map(|tid| self.make_target(tid)));
        // The poller runs on while short threads come and go, or it would keep step with their births.
        if targets.is_empty() && !self.young_pace.is_in_step() {
            self.polls.stop();
        }
        *self.polls.targets.lock() = targets;
    }

    pub(super) fn begin_polls(&mut self, tid: i32) {
        if let Some(target) = self.make_target(tid) {
            self.polls.targets.lock().push(target);
        }
    }

    /// Where a poll could do harm, the user is told instead.
    fn make_target(&mut self, tid: i32) -> Option<Target> {
        let thread = self.threads.get_mut(&tid)?;
        let process = self.processes.get(&thread.task.pid)?;
        if self.polls.poller.is_none() && !process.is_delicate {
            self.polls.poller = Poller::start(self.polls.targets.clone(), self.ticking.period_ns()).ok();
        }
        if self.polls.poller.is_some() && !process.is_delicate {
            thread.way = Way::Polls;
            return Some(Target { task: thread.task, signal: process.signal });
        }
        if !std::mem::replace(&mut self.polls.has_warned, true) {
            let name = process::thread_name(thread.task.pid, tid).unwrap_or_default();
            let message = format!(
                "The thread {name} works and sleeps in step with the scheduler's ticks, which are the only clock here, \
                 so its shares may be far outside their intervals. Record where perf is allowed."
            );
            self.outbox.send(Event::Caveat(Caveat::of(CaveatKind::InStepWithSampling, message)));
        }
        None
    }

    /// The thread has been seen in a call that a poll could cut short for good, so its process gets no more of them.
    pub(super) fn spare(&mut self, tid: i32) {
        let Some(pid) = self.threads.get(&tid).map(|thread| thread.task.pid) else { return };
        if let Some(process) = self.processes.get_mut(&pid) {
            process.is_delicate = true;
        }
        self.polls.targets.lock().retain(|target| target.task.pid != pid);
    }

    pub(super) fn answer_poll(&mut self, poll: Poll, context: &Context) {
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        let is_sleep = context.system_call().is_some_and(is_only_a_sleep);
        let most_wait_us = if poll.shares_cpu && !is_sleep { PREEMPTION_US } else { 0 };
        let was_on_cpu = |schedule: Schedule| poll.wait_since_us(schedule.queued_ns) <= most_wait_us;
        let is_fair = context.system_call().is_none() || thread.schedule().is_some_and(was_on_cpu);
        if is_fair && thread.way == Way::Polls {
            let threads = self.polls.targets.lock().len().max(MOST_THREADS_A_POLL);
            let period_ns = self.ticking.period_ns() * threads as u64 / MOST_THREADS_A_POLL as u64;
            let trigger = Trigger::Tick { period_ns, kernel_entry: context.kernel_entry() };
            self.read_thread(trigger, 1, context);
        }
    }
}
