//! The tracing thread. It passes the program's own signals and job stops on, and the rest to the sampler and the watcher.

use super::context::Context;
use super::programs::{self, Clash, Programs};
use super::repair::Repairs;
use super::{Notice, Order, Outbox};
use crate::backend::calls::{self, Watcher};
use crate::backend::kept::KeptProfiles;
use crate::backend::stop::Sampler;
use crate::model::{Event, Task};
use crate::os::clock::monotonic_ns;
use crate::os::process::{self, Status};
use crate::os::ptrace::{self, Next, Report};
use crate::os::{child, console, machine};
use emberline_shared::profile::{Caveat, CaveatKind};
use emberline_shared::text::base_name;
use foldhash::{HashMap, HashSet};
use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

/// How often a running process is searched for threads that started while the others were being seized.
const SEARCHES: usize = 4;
/// How long the threads that outlive the recording are given to stop, so that they can be released.
const RELEASE_PATIENCE_NS: u64 = 1_000_000_000;
const IDLE_WAIT: Duration = Duration::from_millis(10);

struct Thread {
    task: Task,
    calls: Option<calls::Thread>,
    repairs: Repairs,
}

struct Stop {
    tid: i32,
    report: Report,
    /// When it was first seen, so that its wait for its turn is not charged to a traced call.
    seen_ns: u64,
}

pub struct Owner {
    command: Option<i32>,
    has_command_ended: bool,
    threads: HashMap<i32, Thread>,
    stops: VecDeque<Stop>,
    watcher: Option<Watcher>,
    sampler: Sampler,
    programs: Programs,
    /// Processes that were left alone, and that are not tried again.
    untraced: HashSet<i32>,
    /// What the user has been told already.
    warnings: HashSet<String>,
    outbox: Outbox,
    notices: Sender<Notice>,
    /// Whether perf records waits, of which our own stops are to be no part.
    reports_holds: bool,
    kept: Option<KeptProfiles>,
}

impl Owner {
    pub fn new(
        command: Option<i32>,
        watcher: Option<Watcher>,
        sampler: Sampler,
        outbox: Outbox,
        notices: Sender<Notice>,
        reports_holds: bool,
        kept: Option<KeptProfiles>,
    ) -> Self {
        Self {
            command,
            has_command_ended: false,
            threads: HashMap::default(),
            stops: VecDeque::new(),
            watcher,
            sampler,
            programs: Programs::default(),
            untraced: HashSet::default(),
            warnings: HashSet::default(),
            outbox,
            notices,
            reports_holds,
            kept,
        }
    }

    /// Until its `exec`, the command is a copy of this program, and is only held on to.
    pub fn seize_command(&mut self) -> io::Result<()> {
        let Some(pid) = self.command else { return Ok(()) };
        ptrace::seize(pid)?;
        self.threads.insert(pid, Thread { task: Task { pid, tid: pid }, calls: None, repairs: Repairs::default() });
        Ok(())
    }

    /// Returns when it is told to finish, or when the command has ended.
    pub fn run(mut self, orders: &Receiver<Order>) {
        let mut has_tracees = true;
        while !self.has_command_ended {
            match orders.recv_timeout(if has_tracees { Duration::ZERO } else { IDLE_WAIT }) {
                Ok(Order::Sample(pid)) => self.adopt(pid),
                Ok(Order::SampleByStops(pid)) => {
                    self.adopt(pid);
                    self.sampler.distrust_ring(pid);
                }
                Ok(Order::Finish) | Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => {
                    self.sampler.keep_house();
                    self.summon_unarmed();
                    has_tracees = self.take_stops(true);
                    self.handle_stops();
                    continue;
                }
            }
            has_tracees = true;
        }
        // Whatever has ended by now is not to be taken for a survivor.
        for _ in 0..self.threads.len() {
            if !self.has_command_ended {
                self.take_stops(false);
                self.handle_stops();
            }
        }
        self.release_all();
    }

    /// Stops the threads that lack breakpoints, since only a stopped one can be given them.
    fn summon_unarmed(&mut self) {
        let Some(watcher) = &mut self.watcher else { return };
        if !watcher.take_need_for_arming() {
            return;
        }
        for (&tid, thread) in &self.threads {
            if thread.calls.as_ref().is_some_and(|calls| watcher.lacks_traps(calls)) {
                ptrace::interrupt(tid);
            }
        }
    }

    fn handle_stops(&mut self) {
        while let Some(stop) = self.stops.pop_front() {
            self.handle(stop);
        }
    }

    /// Waits for a stop, or to be woken. Says whether there is any tracee.
    fn take_stops(&mut self, may_wait: bool) -> bool {
        loop {
            let (tid, report) = match ptrace::next_report(may_wait && self.stops.is_empty()) {
                Next::Report(tid, report) => (tid, report),
                Next::Nothing => return true,
                Next::NoTracee => return false,
            };
            self.stops.push_back(Stop { tid, report, seen_ns: monotonic_ns() });
            self.has_command_ended |= report == Report::Ended && Some(tid) == self.command;
            // Only the times of calls are worth a second look for other stops. An end is reported until it is reaped.
            if report == Report::Ended || self.watcher.is_none() {
                return true;
            }
            ptrace::acknowledge(tid);
        }
    }

    /// Starts to sample a process that is running. Nothing is stopped for that.
    fn adopt(&mut self, pid: i32) {
        if self.sampler.has_process(pid) || self.untraced.contains(&pid) {
            return;
        }
        let program = self.programs.of(pid);
        let is_traced = self.threads.contains_key(&pid);
        if let Some(clash) = program.clash
            && !is_traced
        {
            self.leave_alone(pid, clash.reason());
            return;
        }
        for _ in 0..SEARCHES {
            let mut tids = process::threads_of(pid);
            tids.retain(|&tid| !self.sampler.has_thread(tid));
            for tid in tids {
                let task = Task { pid, tid };
                if self.seize(task) {
                    self.sampler.adopt(task, program);
                }
            }
        }
        if !self.sampler.has_process(pid) && process::has_memory(pid) {
            let reason = format!("may not be traced. {}", machine::ptrace_cure());
            self.leave_alone(pid, reason.trim_end_matches('.'));
        }
    }

    /// Says whether the thread is ours and known. One that we have inherited is met at its first stop.
    fn seize(&mut self, task: Task) -> bool {
        if self.threads.contains_key(&task.tid) {
            return true;
        }
        if ptrace::seize(task.tid).is_err() {
            if Status::of(task.tid).is_some_and(|status| status.tracer() == Some(ptrace::own_tid())) {
                self.sampler.expect(task.pid);
            }
            return false;
        }
        self.threads.insert(task.tid, Thread { task, calls: None, repairs: Repairs::default() });
        true
    }

    /// Tells the user at once. `reason` continues a sentence that begins with the program's name.
    fn leave_alone(&mut self, pid: i32, reason: &str) {
        self.untraced.retain(|&known| process::is_alive(known));
        self.untraced.insert(pid);
        self.sampler.notice_untraced();
        let _ = self.notices.send(Notice::Untraced(pid));

        let program = process::program_of(pid).unwrap_or_default();
        let name = match base_name(&program.to_string_lossy()) {
            "" => process::thread_name(pid, pid).unwrap_or_default(),
            name => name.into(),
        };
        let message = format!("{name} {reason}. {}", self.sampler.fate_of_untraced());
        if self.warnings.insert(message.clone()) {
            console::warning(&message);
            self.outbox.send(Event::Caveat(Caveat::of(CaveatKind::NotStopped, message)));
        }
    }

    fn handle(&mut self, Stop { tid, report, seen_ns }: Stop) {
        if Some(tid) == self.command {
            let is_by_key = || ptrace::signal_info(tid).is_some_and(|signal| signal.number == libc::SIGTSTP);
            child::note_suspension(report == Report::JobStop && is_by_key());
        }
        if let Report::Ending | Report::Ended = report {
            self.see_off(tid, report);
            return;
        }
        if report == Report::Spawned {
            self.resume(tid, None);
            return;
        }
        let mut context = Context::of(tid);
        let mut signal = None;
        if report == Report::Exec {
            if !self.follow_exec(tid, &mut context) {
                return;
            }
        } else if !self.threads.contains_key(&tid) {
            self.meet(tid, context.as_mut());
        } else if let Report::Signal(number) = report {
            signal = self.filter_signal(tid, number, context.as_mut(), seen_ns);
        } else if let Some(context) = &mut context
            && report == Report::Paused
        {
            self.undo_repair(context);
            self.repair(context, None);
            self.sampler.notice_pause(context);
        }
        if let Some(context) = context {
            context.write_back();
        }
        if let Some(watcher) = &self.watcher
            && let Some(Thread { calls: Some(calls), .. }) = self.threads.get_mut(&tid)
        {
            watcher.arm(calls);
        }
        if report == Report::JobStop {
            ptrace::listen(tid);
        } else {
            self.resume(tid, signal);
        }
    }

    fn resume(&self, tid: i32, signal: Option<i32>) {
        if self.reports_holds
            && let Some(thread) = self.threads.get(&tid)
        {
            self.outbox.send(Event::Held(thread.task));
        }
        ptrace::resume(tid, signal);
    }

    fn see_off(&mut self, tid: i32, report: Report) {
        if report == Report::Ending {
            self.sampler.notice_ending(tid);
            if let Some(kept) = &self.kept
                && let Some(thread) = self.threads.get(&tid)
            {
                kept.notice_ending(thread.task);
            }
            self.resume(tid, None);
            return;
        }
        self.sampler.notice_end(tid);
        if let Some(watcher) = &mut self.watcher {
            watcher.forget_process(tid);
        }
        self.threads.remove(&tid);
        // The command's status is left for its parent.
        if Some(tid) != self.command {
            ptrace::reap(tid);
        }
    }

    /// A thread or a process has been born, and has not run yet.
    fn meet(&mut self, tid: i32, context: Option<&mut Context>) {
        let status = Status::of(tid);
        let task = Task { pid: status.as_ref().and_then(Status::pid).unwrap_or(tid), tid };
        let calls = self.watcher.as_mut().map(|watcher| watcher.meet(task));
        self.threads.insert(tid, Thread { task, calls, repairs: Repairs::default() });
        if let Some(status) = status
            && let Some(context) = context
        {
            self.sampler.notice_birth(task, &status, context);
        }
    }

    /// Says whether the process is still traced.
    fn follow_exec(&mut self, pid: i32, context: &mut Option<Context>) -> bool {
        let task = Task { pid, tid: pid };
        // Whichever thread made the call has taken the process's id, and the others are gone.
        let former_tid = ptrace::former_tid(pid).unwrap_or(pid);
        self.threads.remove(&former_tid);
        let program = self.programs.of(pid);
        self.sampler.notice_exec(task, former_tid);
        if self.kept.as_ref().is_some_and(|kept| kept.notice_exec(pid)) {
            ptrace::report_ending(pid);
        }
        // Whoever asks for calls has chosen to trace the program.
        if let Some(clash) = program.clash
            && self.watcher.is_none()
        {
            self.threads.remove(&pid);
            self.release_new_program(pid, clash, context.take());
            return false;
        }
        let calls = self.watcher.as_mut().map(|watcher| watcher.meet(task));
        self.threads.insert(pid, Thread { task, calls, repairs: Repairs::default() });
        if let Some(context) = context {
            self.sampler.begin_program(task, program, context);
        }
        true
    }

    fn release_new_program(&mut self, pid: i32, clash: Clash, mut context: Option<Context>) {
        if clash == Clash::GainsRights && !context.as_mut().is_some_and(programs::exec_again) {
            self.leave_alone(
                pid,
                "was started without the rights of its file, because it was traced. Use --sampler perf",
            );
        } else {
            self.leave_alone(pid, clash.reason());
        }
        if let Some(context) = context {
            context.write_back();
        }
        ptrace::detach(pid, None);
    }

    /// Gives the signal back if it is the program's own.
    fn filter_signal(&mut self, tid: i32, signal: i32, context: Option<&mut Context>, seen_ns: u64) -> Option<i32> {
        if signal == libc::SIGTRAP
            && let Some(watcher) = &mut self.watcher
            && let Some(Thread { task, calls: Some(calls), .. }) = self.threads.get_mut(&tid)
        {
            self.sampler.report_mappings(*task);
            if watcher.handle_trap(calls, seen_ns) {
                return None;
            }
        }
        let Some(context) = context else { return Some(signal) };
        self.undo_repair(context);
        let Some(prompt) = self.sampler.recognise(tid, signal) else {
            self.repair(context, Some(signal));
            return Some(signal);
        };
        let traced = self.threads.get(&tid).and_then(|thread| thread.calls.as_ref());
        context.is_at_breakpoint = traced.is_some_and(|calls| calls.tracee.registers() == context.registers());
        self.sampler.take_sample(prompt, context);
        self.repair(context, None);
        self.sampler.adjust(context);
        None
    }

    fn undo_repair(&mut self, context: &mut Context) {
        if let Some(thread) = self.threads.get_mut(&context.tid) {
            thread.repairs.undo(context);
        }
    }

    fn repair(&mut self, context: &mut Context, signal: Option<i32>) {
        if let Some(thread) = self.threads.get_mut(&context.tid) {
            let tid = context.tid;
            thread.repairs.repair(context, signal, || self.sampler.asleep_since_ns(tid));
        }
    }

    /// Takes the timers and breakpoints out of whatever outlives the recording. The kernel releases the other threads
    /// when this one ends, without waking them.
    fn release_all(mut self) {
        child::note_suspension(false);
        self.sampler.stop();
        let mut left = Vec::new();
        for (&tid, thread) in &self.threads {
            let has_traces = thread.calls.is_some() || self.sampler.has_traces_in(tid);
            if has_traces && ptrace::interrupt(tid) {
                left.push(tid);
            }
        }
        let deadline_ns = monotonic_ns() + RELEASE_PATIENCE_NS;
        while !left.is_empty() && monotonic_ns() < deadline_ns {
            left.retain(|&tid| !self.try_release(tid));
            std::thread::yield_now();
        }
    }

    /// Says whether the thread is ours no longer.
    fn try_release(&mut self, tid: i32) -> bool {
        let report = match ptrace::report_of(tid) {
            Next::Nothing => return false,
            Next::NoTracee | Next::Report(_, Report::Ended) => return true,
            Next::Report(_, report) => report,
        };
        let mut signal = if let Report::Signal(signal) = report { Some(signal) } else { None };
        let mut has_traps = false;
        if let Some(thread) = self.threads.get_mut(&tid).and_then(|thread| thread.calls.as_mut()) {
            has_traps = true;
            signal.take_if(|signal| *signal == libc::SIGTRAP && thread.tracee.sprung().is_some());
            let _ = thread.tracee.set_traps(Vec::new());
        }
        signal.take_if(|signal| self.sampler.recognise(tid, *signal).is_some());
        // At the other kinds of stop, the thread is in the middle of a system call, and runs on to its next stop.
        let is_between_calls = matches!(report, Report::Signal(_) | Report::Paused | Report::JobStop);
        if matches!(report, Report::Spawned) {
            return !(ptrace::interrupt(tid) && ptrace::resume(tid, None));
        }
        if is_between_calls && let Some(mut context) = Context::of(tid) {
            self.undo_repair(&mut context);
            self.repair(&mut context, signal);
            self.sampler.remove_traces(&mut context);
            context.write_back();
        }
        // A signal of ours that is still to be delivered must be swallowed first.
        let is_ours =
            |status: Status| has_traps && status.has_pending(libc::SIGTRAP) || Sampler::is_pending(tid, &status);
        if report != Report::JobStop && Status::of(tid).is_some_and(is_ours) {
            return !(ptrace::resume(tid, signal) && ptrace::interrupt(tid));
        }
        ptrace::detach(tid, signal);
        true
    }
}
