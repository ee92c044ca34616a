//! The one owner of `ptrace`, which serves the sampler that stops threads and the watcher of calls.
//!
//! The kernel takes requests for a tracee only from the thread that seized it, so all of them are made on one thread.

pub(super) mod context;
mod owner;
pub(super) mod programs;
mod repair;
pub(super) mod stub;
pub(super) mod transfers;

pub use programs::has_leak_sanitizer;

use super::calls::Watcher;
use super::kept::KeptProfiles;
use super::stop::{Sampler, Setup};
use crate::model::{Event, Settings, Task, Timed};
use crate::os::clock::monotonic_ns;
use crate::os::ptrace;
use std::io;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

/// How often the tracer is woken to look after threads that do not stop by themselves.
const WAKE_INTERVAL_NS: u64 = 10_000_000;

enum Order {
    /// Sample this process, and all that it starts.
    Sample(i32),
    /// Likewise, and the ring's samples of it are no good.
    SampleByStops(i32),
    Finish,
}

/// What the tracer has to say of a process that it was told to sample, or that a traced one started.
pub enum Notice {
    /// It is not traced, or no longer.
    Untraced(i32),
}

/// Where the tracer's parts put their events.
#[derive(Clone)]
pub struct Outbox(Sender<Timed>);

impl Outbox {
    pub fn send(&self, event: Event) {
        // Once the recording is over, nobody listens.
        let _ = self.0.send(event.at(monotonic_ns()));
    }
}

pub struct Tracer {
    orders: Sender<Order>,
    events: Receiver<Timed>,
    notices: Receiver<Notice>,
    /// `None` once it has finished.
    thread: Option<JoinHandle<()>>,
    woken_ns: u64,
}

impl Tracer {
    /// `command` is this process's child, if it has one. With `is_seized_at_once`, it must still be held before its
    /// `exec`, and the error says why it cannot be traced. For `kept`, it is seized at once if it can be.
    pub fn start(
        settings: &Settings,
        setup: Setup,
        command: Option<i32>,
        is_seized_at_once: bool,
        kept: Option<KeptProfiles>,
    ) -> io::Result<Self> {
        ptrace::prepare_waking()?;
        ptrace::delay_own_suspension();
        let (orders, order_receiver) = mpsc::channel();
        let (event_sender, events) = mpsc::channel();
        let (notice_sender, notices) = mpsc::channel();
        let (seize_sender, seized) = mpsc::channel();
        let settings = settings.clone();
        let thread = std::thread::Builder::new().name("tracer".into()).spawn(move || {
            ptrace::become_tracing_thread();
            let outbox = Outbox(event_sender);
            let watcher = settings.traces_functions().then(|| Watcher::new(settings.clone(), outbox.clone()));
            // Without perf, our stops are never taken for waits, and a word of one would discard a real wait.
            let reports_holds = settings.off_cpu && setup.ring.is_some();
            let attached = setup.attached.clone();
            let mut sampler = Sampler::new(&settings, setup, outbox.clone());
            for pid in attached {
                sampler.prepare(Task { pid, tid: pid });
            }
            let is_wanted_at_once = is_seized_at_once || kept.is_some();
            let mut owner = owner::Owner::new(command, watcher, sampler, outbox, notice_sender, reports_holds, kept);
            let seized = if is_wanted_at_once { owner.seize_command() } else { Ok(()) };
            let result = if is_seized_at_once { seized } else { Ok(()) };
            let may_run = result.is_ok();
            let _ = seize_sender.send(result);
            if may_run {
                owner.run(&order_receiver);
            }
        })?;
        seized.recv().unwrap_or(Ok(()))?;
        Ok(Self { orders, events, notices, thread: Some(thread), woken_ns: 0 })
    }

    /// With `by_stops`, the ring's samples of the process are no good even for its own code.
    pub fn sample(&mut self, pid: i32, by_stops: bool) {
        let _ = self.orders.send(if by_stops { Order::SampleByStops(pid) } else { Order::Sample(pid) });
        self.woken_ns = 0;
    }

    pub fn gather(&mut self, events: &mut Vec<Timed>) {
        if monotonic_ns() >= self.woken_ns + WAKE_INTERVAL_NS {
            self.wake();
        }
        events.extend(self.events.try_iter());
    }

    pub fn notices(&self) -> Vec<Notice> {
        self.notices.try_iter().collect()
    }

    /// Returns once every tracee is released.
    pub fn finish(&mut self) {
        let _ = self.orders.send(Order::Finish);
        // A wake that comes just before the tracer starts to wait is lost, so it is repeated.
        while self.thread.as_ref().is_some_and(|thread| !thread.is_finished()) {
            self.wake();
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        if let Some(thread) = self.thread.take() {
            // Its panic has been printed, and the kernel has released its tracees.
            let _ = thread.join();
        }
    }

    fn wake(&mut self) {
        self.woken_ns = monotonic_ns();
        if let Some(thread) = &self.thread {
            ptrace::wake(thread);
        }
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        self.finish();
    }
}
