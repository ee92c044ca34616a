//! Decides what a stop stands for, and reads the stopped thread.

use super::prompts::Prompt;
use super::thread::Way;
use super::{Sampler, jittered};
use crate::backend::tracer::context::Context;
use crate::backend::tracer::stub::Stub;
use crate::backend::tracer::transfers;
use crate::model::{Event, KernelEntry, Sample, Trigger, UserStack};
use crate::os::clock::monotonic_ns;

/// A thread that is slow to read is stopped less often, so that it runs for this many times as long as it is read.
const RUN_FOR_EACH_READ: u64 = 40;
/// But no less often than this, or a run of a few seconds would have too few samples to be right.
const LONGEST_EASED_PERIOD_NS: u64 = 3_000_000;
/// A thread that seldom sleeps has many samples even so, and nothing to hide the stops behind.
const STEADY_PERIOD_NS: u64 = 4_000_000;
/// The ticks of a longer call share this many samples.
const MOST_SAMPLES_A_STOP: u64 = 256;
/// How often a newborn is put on a CPU before it gets to work.
const RUNS_AT_BIRTH: u64 = 4;

impl Sampler {
    pub fn take_sample(&mut self, prompt: Prompt, context: &Context) {
        if self.threads.get(&context.tid).is_some_and(|thread| thread.name.is_empty()) {
            self.report_name(context.tid);
        }
        if transfers::is_beyond_repair(context) {
            self.spare(context.tid);
        }
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        thread.pace.add_stop();
        thread.silent_ns = 0;
        match prompt {
            Prompt::Poll(poll) => self.answer_poll(poll, context),
            Prompt::Tick { timer, overruns } => self.answer_tick(timer, overruns, context),
            Prompt::Clock if thread.is_summoned => {}
            Prompt::Clock => self.answer_clock(context),
        }
    }

    fn answer_tick(&mut self, timer_id: i32, overruns: u32, context: &Context) {
        // It may be the last signal of a timer that the stub is about to replace.
        if self.is_in_stub(context) {
            return;
        }
        self.measure_blind_time(context.tid, overruns);
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        let Some(timer) = &mut thread.timer else { return };
        timer.id = Some(timer_id);
        let ticking = timer.ticking;
        let mut periods = ticking.periods(overruns);
        let mut kernel_entry = context.kernel_entry();
        // By the exact clock, a thread that has slept through the ticks looks like one that was long in a call.
        if ticking.is_exact {
            let has_slept = thread.schedule().is_none_or(|schedule| schedule.runs > RUNS_AT_BIRTH + periods);
            if has_slept || kernel_entry.is_none() {
                periods = 1;
            }
        }
        if kernel_entry.is_none() && periods > 1 {
            // It comes from a handler that had our signal blocked.
            kernel_entry = Some(KernelEntry::Masked);
        }
        let ticks = periods * ticking.stride / self.ticking.stride;
        thread.ticks += ticks;
        thread.pace.add_ticks(ticks, kernel_entry.is_some());

        // The ring is not stopped by a mask, so only the time in the kernel is still to be placed.
        if thread.way == Way::Ring && kernel_entry == Some(KernelEntry::Masked) {
            kernel_entry = context.system_call().map(|_| KernelEntry::Unknown);
            periods = 1;
        }
        let counts = match thread.way {
            Way::Ticks => true,
            // Time in the thread's own code has been sampled already.
            Way::Ring | Way::Clock => kernel_entry.is_some(),
            Way::Polls => false,
        };
        if counts {
            let samples = periods.min(MOST_SAMPLES_A_STOP);
            let period_ns = ticking.period_ns() * periods / samples;
            self.read_thread(Trigger::Tick { period_ns, kernel_entry }, samples, context);
        }
    }

    fn answer_clock(&mut self, context: &Context) {
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        let Some(clock) = &mut thread.clock else { return };
        let lap_ns = clock.lap();
        let eased_ns = if thread.pace.is_steady() {
            STEADY_PERIOD_NS
        } else {
            (RUN_FOR_EACH_READ * thread.cost_ns).min(LONGEST_EASED_PERIOD_NS)
        };
        let mean_ns = if self.is_rate_fixed { self.clock_period_ns } else { eased_ns.max(self.clock_period_ns) };
        clock.set_period(jittered(mean_ns));
        // A signal that has waited to be unblocked says nothing of this place.
        if let Some(period_ns) = lap_ns
            && context.system_call() != Some(libc::SYS_rt_sigprocmask)
        {
            self.read_thread(Trigger::Stop { period_ns }, 1, context);
        }
    }

    fn is_in_stub(&self, context: &Context) -> bool {
        self.stub_of(context.tid).is_some_and(|stub| stub.holds(context.registers().program_counter))
    }

    fn stub_of(&self, tid: i32) -> Option<Stub> {
        self.processes.get(&self.threads.get(&tid)?.task.pid)?.stub
    }

    /// Reports a stopped thread's stack, as so many samples.
    pub(super) fn read_thread(&mut self, trigger: Trigger, samples: u64, context: &Context) {
        if self.is_in_stub(context) {
            return;
        }
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        let task = thread.task;
        let Some(process) = self.processes.get_mut(&task.pid) else { return };

        let began_ns = monotonic_ns();
        let mut news = Vec::new();
        let inspected = self.inspector.inspect(task, context.registers(), context.interpreter_registers(), &mut news);
        for event in news {
            self.outbox.send(event);
        }
        for stack in std::iter::repeat_n(inspected.stack, samples as usize) {
            let user_stack = UserStack::Read(stack);
            self.outbox.send(Event::Sample(Sample { task, trigger, kernel_chain: Vec::new(), user_stack }));
        }

        // The first reading of a program opens its files, which says nothing of the later ones.
        let cost_ns = (monotonic_ns() - began_ns).min(self.clock_period_ns / 4);
        thread.cost_ns = (7 * thread.cost_ns + cost_ns) / 8;
        let is_too_deep = self.ring_stack_bytes.is_some_and(|bytes| inspected.stack_bytes > bytes);
        if (inspected.is_interpreter || is_too_deep) && !process.distrusts_ring {
            self.distrust_ring(task.pid);
        }
    }
}
