//! Gives each thread the timer that it should have.

use super::Sampler;
use super::prompts::{self, NewTimer, Ticking};
use super::thread::{Thread, Timer, Way};
use crate::backend::tracer::context::Context;
use crate::backend::tracer::stub::Stub;
use crate::os::process::Status;

/// How many timers of ended threads one thread deletes at a time. Each takes room on its stack.
const MOST_DELETIONS: usize = 2;
/// A calm thread on a clock of its own needs the ticks for next to nothing, and is stopped at one in this many.
const CALM_STRIDE: u64 = 4;

impl Sampler {
    pub(super) fn wants_timer(&self, way: Way) -> bool {
        way != Way::Ring || !self.ring.as_ref().is_some_and(|ring| ring.sees_kernel)
    }

    fn ticking_of(&self, thread: &Thread) -> Ticking {
        let is_calm = thread.way == Way::Clock && thread.pace.is_calm() && !self.is_rate_fixed;
        let stride = self.ticking.stride * if is_calm { CALM_STRIDE } else { 1 };
        Ticking { stride, is_exact: thread.timed_from_ns.is_some(), ..self.ticking }
    }

    /// Gives a stopped thread the timer that it should have, or takes away the one that it should not.
    pub(super) fn fit_timer(&mut self, context: &mut Context, status: Option<&Status>) {
        let Some(thread) = self.threads.get(&context.tid) else { return };
        let is_wanted = self.wants_timer(thread.way) && !thread.is_barred;
        let ticking = self.ticking_of(thread);
        let Some(process) = self.processes.get_mut(&thread.task.pid) else { return };
        let is_fit = match thread.timer {
            // One whose id is not known yet cannot be deleted, and is about to tick.
            Some(timer) => {
                timer.id.is_none() || is_wanted && timer.signal == process.signal && timer.ticking == ticking
            }
            None => !is_wanted,
        };
        if is_fit {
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
        let new = is_wanted.then_some(NewTimer { own_tid, signal: process.signal, ticking });
        if prompts::change_timers(stub, context, &old, new) {
            thread.settle(thread.account(), &self.outbox);
            thread.timer = is_wanted.then_some(Timer { signal: process.signal, ticking, id: None });
        }
    }
}
