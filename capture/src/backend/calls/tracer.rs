//! The thread that owns the tracees. It passes their own signals and job stops on, and their traps to the watcher.

use super::watcher::{Thread, Watcher};
use crate::os::clock::monotonic_ns;
use crate::os::process::Status;
use crate::os::ptrace::{self, Report};
use foldhash::HashMap;
use std::collections::VecDeque;

/// How long the threads that outlive the command are given to stop, so that they can be released.
const RELEASE_PATIENCE_NS: u64 = 1_000_000_000;

struct Stop {
    tid: i32,
    report: Report,
    /// When it was first seen, so that its wait for its turn is not charged to its call.
    seen_ns: u64,
}

/// Returns when the command has ended.
pub fn run(command: i32, mut watcher: Watcher) {
    let mut threads = HashMap::<i32, Thread>::default();
    let mut stops = VecDeque::new();
    loop {
        while let Some((tid, report)) = ptrace::next_report(command, stops.is_empty()) {
            if tid == command && report == Report::Ended {
                break;
            }
            stops.push_back(Stop { tid, report, seen_ns: monotonic_ns() });
        }
        let Some(Stop { tid, report, seen_ns }) = stops.pop_front() else { break };
        match report {
            Report::Ended => {
                threads.remove(&tid);
                continue;
            }
            Report::Exec => drop(threads.insert(tid, watcher.meet(tid, true))),
            _ => {}
        }
        // Before its `exec`, the command is still a copy of this program.
        let thread = threads.entry(tid).or_insert_with(|| watcher.meet(tid, tid != command));
        match report {
            Report::JobStop => ptrace::listen(tid),
            Report::Signal(libc::SIGTRAP) if watcher.handle_trap(thread, seen_ns) => ptrace::resume(tid, None),
            Report::Signal(signal) => ptrace::resume(tid, Some(signal)),
            _ => ptrace::resume(tid, None),
        };
    }
    threads.remove(&command);
    release_all(threads);
}

/// A breakpoint that nobody attends to would kill whatever outlives the command.
fn release_all(mut threads: HashMap<i32, Thread>) {
    threads.retain(|&tid, _| ptrace::interrupt(tid));
    let deadline_ns = monotonic_ns() + RELEASE_PATIENCE_NS;
    while !threads.is_empty() && monotonic_ns() < deadline_ns {
        threads.retain(|&tid, thread| !try_release(tid, thread));
        std::thread::yield_now();
    }
}

/// Says whether the thread is ours no longer.
fn try_release(tid: i32, thread: &mut Thread) -> bool {
    let Some(report) = ptrace::report_of(tid) else { return false };
    let signal = match report {
        Report::Signal(libc::SIGTRAP) if thread.tracee.sprung().is_some() => None,
        Report::Signal(signal) => Some(signal),
        _ => None,
    };
    let _ = thread.tracee.set_traps(Vec::new());
    // A trap that had already sprung is still to be delivered, and must be swallowed first.
    if Status::of(tid).is_some_and(|status| status.has_pending(libc::SIGTRAP)) {
        return !ptrace::resume(tid, signal);
    }
    ptrace::detach(tid, signal);
    true
}
