//! Chooses how each thread is sampled, looks after those that do not stop by themselves, and cleans up at the end.

use super::prompts::{self, UserClock};
use super::thread::{Thread, Way};
use super::{Sampler, jittered};
use crate::backend::tracer::context::Context;
use crate::model::Event;
use crate::os::clock::monotonic_ns;
use crate::os::process::{self, Status};
use crate::os::ptrace;

/// How often each thread's CPU time is reported.
const SETTLE_INTERVAL_NS: u64 = 50_000_000;
/// A thread that has used this many of its timer's periods without a stop may be blocking our signal.
const SILENT_PERIODS: u64 = 4;
/// Short enough to catch a thread that is nearly always in the kernel.
const SUMMONS_PERIOD_NS: u64 = 25_000;

fn bit_of(signal: i32) -> u64 {
    1 << (signal - 1)
}

impl Sampler {
    /// From now on, the process's own code is sampled by stops.
    pub fn distrust_ring(&mut self, pid: i32) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.distrusts_ring = true;
        self.distrusting_programs.extend(process::program_of(pid));
        let on_ring = self.threads.values().filter(|thread| thread.task.pid == pid && thread.way == Way::Ring);
        for tid in Vec::from_iter(on_ring.map(|thread| thread.task.tid)) {
            self.choose_way(tid);
        }
    }

    /// Ends a thread's youth. If the ring is wanted for it but paused, that is put off until it runs again.
    pub(super) fn graduate(&mut self, tid: i32) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        if self.ring.is_none() {
            thread.is_young = false;
            return;
        }
        let task = thread.task;
        if self.inspector.is_interpreter(task) {
            self.distrust_ring(task.pid);
        }
        if let Some(ring) = &self.ring
            && self.way_for(task.pid) == Way::Ring
            && !ring.switch.ask_for()
        {
            return;
        }
        self.choose_way(tid);
    }

    fn way_for(&self, pid: i32) -> Way {
        let is_ring_allowed = self.ring.as_ref().is_some_and(|ring| ring.is_allowed);
        let is_ring_right = self.processes.get(&pid).is_some_and(|process| !process.distrusts_ring);
        if is_ring_allowed && is_ring_right { Way::Ring } else { Way::Clock }
    }

    /// Puts a thread on the ring or on a clock of its own. It need not be stopped, and there must be perf.
    pub(super) fn choose_way(&mut self, tid: i32) {
        let Some(pid) = self.threads.get(&tid).map(|thread| thread.task.pid) else { return };
        let Some(signal) = self.processes.get(&pid).map(|process| process.signal) else { return };
        let way = self.way_for(pid);
        let wants_timer = self.wants_timer(way);
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        if thread.clock.is_none() {
            thread.clock = UserClock::open(tid);
        }
        let Some(clock) = &mut thread.clock else { return };
        thread.is_young = false;
        thread.is_summoned = way == Way::Ring && wants_timer && thread.timer.is_none() && !thread.is_barred;
        thread.clock_signal = signal;
        if way == Way::Clock {
            clock.start(signal, jittered(self.clock_period_ns));
        } else if thread.is_summoned {
            clock.start(signal, SUMMONS_PERIOD_NS);
        } else {
            clock.stop();
        }
        if way != thread.way {
            thread.settle(thread.account(), &self.outbox);
            thread.way = way;
            self.outbox.send(Event::Traced { task: thread.task, uses_ring: way == Way::Ring });
        }
    }

    /// To be called often. It does its work when that is due.
    pub fn keep_house(&mut self) {
        let now_ns = monotonic_ns();
        if now_ns < self.settled_ns + SETTLE_INTERVAL_NS || !self.is_on {
            return;
        }
        self.settled_ns = now_ns;
        for tid in Vec::from_iter(self.threads.keys().copied()) {
            self.look_after(tid);
        }
        self.young_pace.look_idle();
        if self.ring.is_none() {
            self.choose_polled();
        }
        if let Some(ring) = &self.ring {
            let is_used = self.threads.values().any(|thread| thread.way == Way::Ring || self.awaits_ring(thread));
            // Only the ring has the kernel's own frames.
            ring.switch.set_wanted(is_used || self.has_untraced || ring.is_allowed && ring.sees_kernel);
        }
    }

    fn awaits_ring(&self, thread: &Thread) -> bool {
        thread.is_young && thread.age_ns >= self.youth_ns && self.way_for(thread.task.pid) == Way::Ring
    }

    fn look_after(&mut self, tid: i32) {
        let Some(way) = self.threads.get(&tid).map(|thread| thread.way) else { return };
        let should_stop = self.wants_timer(way);
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let cpu_ns = thread.look();
        let expects_stops = should_stop && !thread.is_ending && way != Way::Polls;
        let is_silent = expects_stops && thread.silent_ns > SILENT_PERIODS * self.ticking.period_ns();
        thread.report(cpu_ns, thread.account(), &self.outbox);
        thread.silent_ns += cpu_ns;
        if cpu_ns == 0 || thread.is_ending {
            thread.pace.look_idle();
            return;
        }
        let lacks_timer = thread.timer.is_none() && !thread.is_barred && self.ring.is_none();
        let is_grown = thread.is_young && thread.age_ns >= self.youth_ns;
        if should_stop && let Some(status) = Status::of(tid) {
            thread.pace.look(cpu_ns, status.yields().unwrap_or(0), self.ticking.period_ns());
            if cpu_ns > SILENT_PERIODS * self.ticking.period_ns() || is_silent {
                self.check_mask(tid, &status);
            }
        }
        if lacks_timer {
            ptrace::interrupt(tid);
        }
        if is_grown {
            self.graduate(tid);
        }
        self.review_signal(tid);
        self.report_name(tid);
    }

    /// Has a thread that blocks our signal stopped, so that it can be unblocked. That changes nothing for a program
    /// that has no handler for it.
    fn check_mask(&mut self, tid: i32, status: &Status) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let Some(process) = self.processes.get_mut(&thread.task.pid) else { return };
        if status.catches(prompts::USUAL_SIGNAL) {
            process.signal = prompts::OTHER_SIGNAL;
        }
        let signal = thread.timer.map_or(process.signal, |timer| timer.signal);
        // A thread that only blocks it for a moment has not kept one waiting.
        if status.blocks(signal) && status.has_pending(signal) && !status.catches(signal) && thread.silent_ns > 0 {
            thread.is_to_be_unblocked = ptrace::interrupt(tid);
        }
    }

    /// Follows a change in the signal that its process is stopped with.
    fn review_signal(&mut self, tid: i32) {
        let Some(thread) = self.threads.get(&tid) else { return };
        let is_stale =
            self.processes.get(&thread.task.pid).is_some_and(|process| process.signal != thread.clock_signal);
        if self.ring.is_some() && !thread.is_young && is_stale {
            self.choose_way(tid);
        }
    }

    /// The thread has stopped because we interrupted it, or because its process was continued.
    pub fn notice_pause(&mut self, context: &mut Context) {
        let tid = context.tid;
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let Some(process) = self.processes.get(&thread.task.pid) else { return };
        if std::mem::take(&mut thread.is_to_be_unblocked)
            && let Some(mask) = ptrace::signal_mask(tid)
        {
            let opened = mask & !bit_of(thread.timer.map_or(process.signal, |timer| timer.signal));
            thread.masks = Some((mask, opened));
            ptrace::set_signal_mask(tid, opened);
        }
        self.fit_timer(context, None);
    }

    /// The program has been sent a signal of the kind that we use.
    pub(super) fn make_way_for(&mut self, tid: i32, signal: i32) {
        // If the program has it blocked, the kernel queues it again when it is passed on.
        self.restore_mask(tid);
        if signal == prompts::USUAL_SIGNAL
            && let Some(thread) = self.threads.get(&tid)
            && let Some(process) = self.processes.get_mut(&thread.task.pid)
            && process.signal == signal
            && Status::of(tid).is_some_and(|status| status.catches(signal))
        {
            process.signal = prompts::OTHER_SIGNAL;
        }
    }

    /// Unless the program has set a mask of its own since.
    fn restore_mask(&mut self, tid: i32) {
        if let Some((own, opened)) = self.threads.get_mut(&tid).and_then(|thread| thread.masks.take())
            && ptrace::signal_mask(tid) == Some(opened)
        {
            ptrace::set_signal_mask(tid, own);
        }
    }

    /// Reports the last of every thread's time, and stops the clocks.
    pub fn stop(&mut self) {
        self.polls.stop();
        for tid in Vec::from_iter(self.threads.keys().copied()) {
            self.report_name(tid);
        }
        for thread in self.threads.values_mut() {
            if let Some(clock) = &mut thread.clock {
                clock.stop();
            }
            thread.settle(thread.account(), &self.outbox);
        }
        for (&pid, process) in &mut self.processes {
            process.orphans.clear();
            for timer in prompts::timers_in(pid).unwrap_or_default() {
                match self.threads.get_mut(&timer.tid).and_then(|thread| thread.timer.as_mut()) {
                    Some(own) => own.id = Some(timer.id),
                    None => process.orphans.push(timer.id),
                }
            }
        }
    }

    /// Whether a thread holds anything of ours, and so must be stopped once more.
    pub fn has_traces_in(&self, tid: i32) -> bool {
        self.threads
            .get(&tid)
            .is_some_and(|thread| !thread.is_ending && (thread.timer.is_some() || thread.masks.is_some()))
    }

    pub fn remove_traces(&mut self, context: &mut Context) {
        self.restore_mask(context.tid);
        if let Some(thread) = self.threads.get_mut(&context.tid) {
            thread.is_barred = true;
        }
        self.fit_timer(context, None);
    }
}
