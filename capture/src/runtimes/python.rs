//! CPython, whose stacks are read by py-spy's library.

use super::Runtime;
use super::interpreters::{Readings, StackReader};
use crate::model::Site;
use crate::os::clock::{monotonic_ns, process_cpu_ns};
use crate::os::process;
use emberline_shared::profile::line;
use py_spy::PythonSpy;
use py_spy::config::{Config, LockingStrategy};
use std::time::Duration;

/// A process that has used no CPU for this long is idle.
const IDLE_AFTER_NS: u64 = 20_000_000;
/// How often an idle process is read, for the stacks of its waits.
const IDLE_INTERVAL_NS: u64 = 5_000_000;

pub struct Python;

impl Runtime for Python {
    fn is_its_file(&self, name: &str) -> bool {
        super::is_versioned(name, "python")
    }

    fn stack_reader(&self) -> Option<StackReader> {
        Some(read)
    }
}

fn read(pid: i32, frequency_hz: u64, readings: &Readings) {
    let Some(mut spy) = attach(pid, readings) else { return };
    let period = Duration::from_nanos(1_000_000_000 / frequency_hz);
    let mut last_used_ns = None;
    let mut last_busy_ns = 0;
    let mut last_read_ns = 0;
    while readings.are_wanted() {
        let Some(used_ns) = process_cpu_ns(pid) else { return };
        let now_ns = monotonic_ns();
        if last_used_ns.replace(used_ns) != Some(used_ns) {
            last_busy_ns = now_ns;
        }
        if now_ns < last_busy_ns + IDLE_AFTER_NS || now_ns > last_read_ns + IDLE_INTERVAL_NS {
            last_read_ns = now_ns;
            read_once(&mut spy, pid, readings);
        }
        // At most half a CPU goes to reading.
        let spent = Duration::from_nanos(monotonic_ns() - now_ns);
        std::thread::sleep(period.mul_f64(0.9).saturating_sub(spent).max(spent));
    }
}

/// The interpreter's state is not there at once, so this tries again for as long as the process lives.
fn attach(pid: i32, readings: &Readings) -> Option<PythonSpy> {
    let config = Config { blocking: LockingStrategy::NonBlocking, ..Config::default() };
    let mut patience = Duration::from_millis(2);
    loop {
        std::thread::sleep(patience);
        if !readings.are_wanted() || process_cpu_ns(pid).is_none() {
            return None;
        }
        match PythonSpy::new(pid, &config) {
            Ok(spy) => return Some(spy),
            Err(error) => readings.fail(&error),
        }
        patience = (patience * 3 / 2).min(Duration::from_secs(10));
    }
}

fn read_once(spy: &mut PythonSpy, pid: i32, readings: &Readings) {
    let began_ns = monotonic_ns();
    // A stack that changed while it was read gives an error, and the next reading stands in.
    let traces = spy.get_stack_traces().unwrap_or_default();
    let time_ns = began_ns.midpoint(monotonic_ns());
    let count = traces.len();
    for (index, trace) in traces.into_iter().enumerate() {
        let tid = match trace.os_thread_id {
            Some(own_tid) => process::outer_tid(pid, own_tid as i32),
            // Before 3.11 a thread's id is not kept, and the main thread is the last in the list.
            None if index + 1 == count => pid,
            None => continue,
        };
        readings.add(tid, time_ns, trace.frames.into_iter().map(site_of).collect());
    }
}

fn site_of(frame: py_spy::Frame) -> Site {
    Site { name: frame.name, path: frame.filename, definition: None, line: line(frame.line.into()) }
}
