//! The thread that signals polled threads at instants drawn by lot.
//!
//! The tracer cannot do that itself. On busy cores it has to wait for a CPU just after it has let a thread go on, which
//! is when that thread runs. This one uses so little time that the scheduler lets it in at once.

use super::jittered;
use super::prompts::Poll;
use crate::model::Task;
use crate::os::clock::monotonic_ns;
use crate::os::process::{Schedule, Stat};
use crate::os::ptrace;
use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

/// A poll that comes later than this has waited for a CPU, perhaps until the thread went to sleep.
const MOST_LATENESS_NS: u64 = 500_000;
pub const MOST_THREADS_A_POLL: usize = 8;

#[derive(Clone, Copy)]
pub struct Target {
    pub task: Task,
    pub signal: i32,
}

#[derive(Clone, Default)]
pub struct Targets(Arc<Mutex<Vec<Target>>>);

impl Targets {
    pub fn lock(&self) -> MutexGuard<'_, Vec<Target>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Once it is dropped, no more signals are sent.
pub struct Poller {
    finish: Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Poller {
    pub fn start(targets: Targets, period_ns: u64) -> io::Result<Self> {
        let (finish, finished) = mpsc::channel();
        let thread =
            std::thread::Builder::new().name("poller".into()).spawn(move || run(&targets, period_ns, &finished))?;
        Ok(Self { finish, thread: Some(thread) })
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        let _ = self.finish.send(());
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

fn run(targets: &Targets, period_ns: u64, finished: &Receiver<()>) {
    let mut due_ns = monotonic_ns();
    loop {
        due_ns += jittered(period_ns);
        let wait = Duration::from_nanos(due_ns.saturating_sub(monotonic_ns()));
        if finished.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
            return;
        }
        let chosen = fastrand::choose_multiple(targets.lock().iter().copied(), MOST_THREADS_A_POLL);
        if monotonic_ns() > due_ns + MOST_LATENESS_NS {
            continue;
        }
        for Target { task, signal } in chosen {
            if let Some(schedule) = Schedule::of(task.tid)
                && let Some(stat) = Stat::of_thread(task.pid, task.tid)
                && stat.is_runnable()
            {
                let queued_us = (schedule.queued_ns / 1000) as u32;
                Poll { queued_us, shares_cpu: stat.cpu == Some(ptrace::own_cpu()) }.send(task, signal);
            }
        }
    }
}
