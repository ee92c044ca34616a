//! Follows threads and processes from their birth or adoption, through `exec`, to their end.

use super::prompts::UserClock;
use super::thread::{Thread, Way};
use super::{Process, Sampler, prompts};
use crate::backend::tracer::context::Context;
use crate::backend::tracer::programs::Program;
use crate::model::{Account, Event, Task};
use crate::os::process::{self, Status};
use crate::os::ptrace;

/// How many threads of a process may end before their timers are listed, to be deleted.
const ENDED_THREADS_A_LISTING: usize = 32;
/// Each timer counts against the user's limit on queued signals. Where they cannot be listed, no more are left behind.
const MOST_UNLISTED_TIMERS: usize = 256;
/// A longer time was spent on something else, such as a page that had to be read from disk.
const MOST_BLIND_NS: u64 = 1_000_000;

impl Sampler {
    /// The process has a thread that is ours already, and whose first stop is still to come.
    pub fn expect(&mut self, pid: i32) {
        self.is_on = true;
        if !self.threads.contains_key(&pid) {
            self.processes.entry(pid).or_insert_with(|| Process::new(false));
        }
    }

    /// Starts to sample a thread that is running, and traced.
    pub fn adopt(&mut self, task: Task, program: Program) {
        self.is_on = true;
        let process = self.processes.entry(task.pid).or_insert_with(|| Process::new(program.is_go));
        if process.threads == 0 && Status::of(task.tid).is_some_and(|status| status.catches(prompts::USUAL_SIGNAL)) {
            process.signal = prompts::OTHER_SIGNAL;
        }
        process.threads += 1;
        let way = if self.ring.is_some() { Way::Ring } else { Way::Ticks };
        self.insert(Thread::running(task, way));
        // Without perf, it is interrupted for its timer once it is seen to use the CPU.
        if self.ring.is_some() {
            self.choose_way(task.tid);
        }
        self.report_name(task.tid);
    }

    /// To be called for a process that runs already, before sampling begins.
    pub fn prepare(&mut self, task: Task) {
        for event in self.inspector.prepare(task) {
            self.outbox.send(event);
        }
    }

    pub fn notice_birth(&mut self, task: Task, status: &Status, context: &mut Context) {
        if !self.is_on {
            return;
        }
        if task.is_main_thread() {
            self.begin_process(task, status);
        } else if self.ring.is_none() {
            self.outbox.send(Event::Fork { child: task, parent: Task { pid: task.pid, tid: task.pid } });
        }
        self.list_orphans(task);
        let process = self.processes.entry(task.pid).or_insert_with(|| Process::new(false));
        process.threads += 1;
        let mut thread = Thread::newborn(task, Way::Ticks);
        thread.timed_from_ns = Some(0);
        thread.is_barred = process.ended_threads > MOST_UNLISTED_TIMERS;
        self.insert(thread);
        // No tick reports from a thread's end, whose time would otherwise be shared out among those from its work.
        ptrace::report_ending(task.tid);
        self.begin_youth(context, status);
        if let Some(thread) = self.threads.get_mut(&task.tid)
            && thread.timer.is_some()
        {
            // Until it has been measured, it is taken to be like the time before this stop, which is work of the same kind.
            thread.begin_timed_life(self.blind_ns.unwrap_or(thread.age_ns / 2));
        }
    }

    /// At a newborn's first tick, its timer says for how long it has run. The rest of the time since its first stop went
    /// to setting the timer and to entering this stop, which costs what entering its last one will.
    pub(super) fn measure_blind_time(&mut self, tid: i32, overruns: u32) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        if let Some(from_ns) = thread.timed_from_ns.take()
            && let Some(timed_ns) = thread.timer.and_then(|timer| timer.ticking.first_wait_ns(overruns))
            && let Some(schedule) = thread.schedule()
            && let Some(blind_ns) = schedule.cpu_ns.checked_sub(from_ns + timed_ns)
            && blind_ns < MOST_BLIND_NS
        {
            self.blind_ns = Some(self.blind_ns.map_or(blind_ns, |mean_ns| (15 * mean_ns + blind_ns) / 16));
        }
    }

    /// The old program is gone, and its timers with it.
    pub fn notice_exec(&mut self, task: Task, former_tid: i32) {
        self.inspector.forget(task.pid);
        self.processes.remove(&task.pid);
        self.polls.forget(former_tid);
        if self.ring.is_none() {
            let name = process::thread_name(task.pid, task.tid).unwrap_or_default();
            self.outbox.send(Event::Exec { task, name });
        }
        let caller = self.threads.remove(&former_tid);
        self.threads.remove(&task.tid);
        if let Some(mut thread) = caller {
            thread.rename(task);
            thread.settle(Account::Exec, &self.outbox);
            self.outbox.send(Event::Untraced(task));
        }
    }

    /// Starts to sample a program that has just been loaded.
    pub fn begin_program(&mut self, task: Task, program: Program, context: &mut Context) {
        if !self.is_on {
            return;
        }
        let distrusts_ring =
            process::program_of(task.pid).is_some_and(|path| self.distrusting_programs.contains(&path));
        self.processes.insert(task.pid, Process { threads: 1, distrusts_ring, ..Process::new(program.is_go) });
        self.insert(Thread::running(task, Way::Ticks));
        ptrace::report_ending(task.tid);
        if let Some(status) = Status::of(task.tid) {
            self.begin_youth(context, &status);
        }
    }

    /// The thread has stopped for the last time, before the kernel takes it apart.
    pub fn notice_ending(&mut self, tid: i32) {
        if self.threads.get(&tid).is_some_and(|thread| !thread.name.is_empty()) {
            self.report_name(tid);
        }
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.settle(thread.account(), &self.outbox);
        thread.is_ending = true;
        if thread.is_young && thread.timer.is_some() {
            self.young_pace.compare(thread.timed_ns(), thread.ticks, self.ticking.period_ns());
            let queued_ns = thread.schedule().map_or(0, |schedule| schedule.queued_ns);
            self.young_queued_ns = (31 * self.young_queued_ns + queued_ns.min(self.ticking.tick_ns)) / 32;
        }
        self.polls.forget(tid);
        let task = thread.task;
        if self.processes.get(&task.pid).is_some_and(|process| process.threads > 1) && task.is_main_thread() {
            for event in self.inspector.last_mappings(task) {
                self.outbox.send(event);
            }
        }
    }

    /// The thread has ended, and its clock can be read until it is reaped.
    pub fn notice_end(&mut self, tid: i32) {
        if self.threads.get(&tid).is_some_and(|thread| !thread.name.is_empty() && !thread.is_ending) {
            self.report_name(tid);
        }
        let Some(mut thread) = self.threads.remove(&tid) else { return };
        thread.settle(thread.account(), &self.outbox);
        self.polls.forget(tid);
        let task = thread.task;
        self.outbox.send(Event::Untraced(task));
        if self.ring.is_none() {
            self.outbox.send(Event::Exit(task));
        }
        if task.is_main_thread() {
            self.processes.remove(&task.pid);
            self.inspector.forget(task.pid);
        } else if let Some(process) = self.processes.get_mut(&task.pid) {
            process.threads = process.threads.saturating_sub(1);
            process.ended_threads += usize::from(thread.timer.is_some());
        }
    }

    fn insert(&mut self, thread: Thread) {
        self.outbox.send(Event::Traced { task: thread.task, uses_ring: thread.way == Way::Ring });
        self.threads.insert(thread.task.tid, thread);
    }

    /// A new thread is sampled by ticks. One that cannot have a timer goes straight on to another way, if there is one.
    fn begin_youth(&mut self, context: &mut Context, status: &Status) {
        self.fit_timer(context, Some(status));
        let Some(thread) = self.threads.get_mut(&context.tid) else { return };
        thread.is_young = true;
        if thread.timer.is_none() {
            self.graduate(context.tid);
        } else if self.do_ticks_miss_the_young() {
            self.replace_ticks(context.tid);
        }
    }

    /// Those that wait for a CPU get it just after a tick. That shows much sooner than a want of ticks does, but is no
    /// proof, and so is not enough for polls, which can do harm.
    fn do_ticks_miss_the_young(&self) -> bool {
        let are_cores_busy = self.young_queued_ns > self.ticking.tick_ns / 8;
        self.young_pace.is_in_step() || are_cores_busy && self.ring.is_some()
    }

    /// Gives a newborn another way, since the ticks have not been fair to those before it.
    fn replace_ticks(&mut self, tid: i32) {
        if self.ring.is_none() {
            self.begin_polls(tid);
            return;
        }
        if let Some(thread) = self.threads.get_mut(&tid)
            && let Some(process) = self.processes.get(&thread.task.pid)
            && let Some(mut clock) = UserClock::open(tid)
        {
            clock.start_by_lot(process.signal, self.clock_period_ns);
            thread.clock = Some(clock);
            thread.clock_signal = process.signal;
            thread.way = Way::Clock;
        }
    }

    /// A fork has its parent's memory, and none of its timers.
    fn begin_process(&mut self, task: Task, status: &Status) {
        // A parent that has ended has been replaced by another process, which the stub's address tells apart.
        let is_its_parent =
            |pid: &i32| self.processes.get(pid).and_then(|parent| parent.stub).is_some_and(|stub| stub.is_in(task.tid));
        let Some(parent) = status.parent().filter(is_its_parent) else {
            if self.ring.is_none() {
                self.outbox.send(Event::Exec { task, name: status.name().into() });
            }
            return;
        };
        let inherited =
            Process { threads: 0, ended_threads: 0, orphans: Vec::new(), ..self.processes[&parent].clone() };
        self.processes.insert(task.pid, inherited);
        self.inspector.inherit(parent, task.pid);
        if self.ring.is_none() {
            self.outbox.send(Event::Fork { child: task, parent: Task { pid: parent, tid: parent } });
        }
    }

    fn list_orphans(&mut self, task: Task) {
        let Some(process) = self.processes.get_mut(&task.pid) else { return };
        if process.ended_threads >= ENDED_THREADS_A_LISTING
            && let Some(timers) = prompts::timers_in(task.tid)
        {
            let orphans = timers.iter().filter(|timer| !self.threads.contains_key(&timer.tid));
            process.orphans = orphans.map(|timer| timer.id).collect();
            process.ended_threads = 0;
        }
    }

    /// Without perf, nothing else reports that a thread has renamed itself.
    pub(super) fn report_name(&mut self, tid: i32) {
        if self.ring.is_none()
            && let Some(thread) = self.threads.get_mut(&tid)
            && let Some(name) = process::thread_name(thread.task.pid, tid)
            && name != thread.name
        {
            thread.name.clone_from(&name);
            self.outbox.send(Event::Rename { task: thread.task, name });
        }
    }
}
