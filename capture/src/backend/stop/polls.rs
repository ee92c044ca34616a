//! Without perf, samples the threads that keep step with the ticks, by interrupting them at instants drawn by lot.
//!
//! Polling is biased if a thread that is not on a CPU counts: the time then lands on its sleep. So a sleeping thread is
//! left alone, and a stop in a system call counts only if the thread has not been put on a CPU since the poll.

use super::thread::Way;
use super::{Sampler, jittered};
use crate::backend::tracer::context::Context;
use crate::model::{Event, Trigger};
use crate::os::alarm::Alarm;
use crate::os::clock::monotonic_ns;
use crate::os::process::{self, Schedule, Stat};
use crate::os::ptrace;
use emberline_shared::profile::{Caveat, CaveatKind};

/// A poll that comes later than this has waited for a CPU, perhaps until the thread went to sleep.
const MOST_LATENESS_NS: u64 = 500_000;
const MOST_THREADS_A_POLL: usize = 8;

#[derive(Default)]
pub struct Polls {
    tids: Vec<i32>,
    due_ns: Option<u64>,
    alarm: Option<Alarm>,
    has_warned: bool,
}

impl Sampler {
    /// Moves threads between ticks and polls, by their pace.
    pub(super) fn choose_polled(&mut self) {
        self.polls.tids.clear();
        let mut in_step = Vec::new();
        for thread in self.threads.values_mut().filter(|thread| thread.timer.is_some() && !thread.is_ending) {
            thread.way = Way::Ticks;
            if thread.pace.is_in_step() || thread.is_young && !thread.pace.is_idle() && self.young_pace.is_in_step() {
                in_step.push(thread.task.tid);
            }
        }
        for tid in in_step {
            self.begin_polls(tid);
        }
    }

    /// Where a poll could do harm, the user is told instead.
    pub(super) fn begin_polls(&mut self, tid: i32) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        if self.processes.get(&thread.task.pid).is_some_and(|process| !process.is_delicate) {
            thread.way = Way::Polls;
            self.polls.tids.push(tid);
        } else if !std::mem::replace(&mut self.polls.has_warned, true) {
            let name = process::thread_name(thread.task.pid, tid).unwrap_or_default();
            let message = format!(
                "The thread {name} works and sleeps in step with the scheduler's ticks, which are the only clock here, \
                 so its shares may be far outside their intervals. Record where perf is allowed."
            );
            self.outbox.send(Event::Caveat(Caveat::of(CaveatKind::InStepWithSampling, message)));
        }
    }

    /// To be called before the tracer waits. The alarm runs on while short threads come and go, or it would keep step
    /// with their births. A poll that fell due while the tracer was at work is dropped for the same reason.
    pub(super) fn keep_alarm(&mut self) {
        let is_wanted = self.ring.is_none() && (!self.polls.tids.is_empty() || self.young_pace.is_in_step());
        if !is_wanted {
            return;
        }
        let now_ns = monotonic_ns();
        if self.polls.due_ns.is_some_and(|due_ns| due_ns > now_ns) {
            return;
        }
        if self.polls.alarm.is_none() {
            self.polls.alarm = Alarm::new(ptrace::WAKE_SIGNAL).ok();
        }
        if let Some(alarm) = &self.polls.alarm {
            let delay_ns = jittered(self.ticking.period_ns());
            self.polls.due_ns = Some(now_ns + delay_ns);
            alarm.set(delay_ns);
        }
    }

    /// To be called when the tracer has woken.
    pub fn poll_if_due(&mut self) {
        let Some(lateness_ns) = self.polls.due_ns.and_then(|due_ns| monotonic_ns().checked_sub(due_ns)) else { return };
        self.polls.due_ns = None;
        self.polls.tids.retain(|tid| self.threads.get(tid).is_some_and(|thread| !thread.is_ending));
        if lateness_ns <= MOST_LATENESS_NS {
            for tid in fastrand::choose_multiple(self.polls.tids.iter().copied(), MOST_THREADS_A_POLL) {
                self.poll(tid);
            }
        }
    }

    fn poll(&mut self, tid: i32) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        if thread.polled_at_run.is_none()
            && self.processes.get(&thread.task.pid).is_some_and(|process| !process.is_delicate)
            && let Some(schedule) = thread.schedule()
            && Stat::of_thread(thread.task.pid, tid).is_some_and(|stat| stat.is_runnable())
            && ptrace::interrupt(tid)
        {
            thread.polled_at_run = Some(schedule.runs);
        }
    }

    /// Takes the sample, if a poll is what has stopped the thread.
    pub(super) fn answer_poll(&mut self, context: &Context) {
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        let Some(run) = thread.polled_at_run.take() else { return };
        let was_on_cpu = |schedule: Schedule| schedule.runs == run;
        let is_fair = context.system_call().is_none() || thread.schedule().is_some_and(was_on_cpu);
        self.note_stop(context);
        if is_fair {
            let threads = self.polls.tids.len().max(MOST_THREADS_A_POLL);
            let period_ns = self.ticking.period_ns() * threads as u64 / MOST_THREADS_A_POLL as u64;
            let trigger = Trigger::Tick { period_ns, kernel_entry: context.kernel_entry() };
            self.read_thread(trigger, context);
        }
    }
}
