//! The kernel's clocks.
#![allow(unsafe_code)]

use super::process::read_text;
use foldhash::HashMap;
use std::fs;
use std::sync::LazyLock;

const MOST_REMEMBERED_PROCESSES: usize = 4096;

static OWN_OFFSET_NS: LazyLock<i64> = LazyLock::new(|| namespace_offset_ns("self").unwrap_or(0));

/// The clock that every event is stamped with. It is the kernel's own, as perf's is: no time namespace shifts it.
pub fn monotonic_ns() -> u64 {
    read(libc::CLOCK_MONOTONIC).unwrap_or(0).saturating_sub_signed(*OWN_OFFSET_NS)
}

/// How far a process's `CLOCK_MONOTONIC` is ahead of [`monotonic_ns`]. One that has ended is taken to have shared the
/// recorder's namespace.
pub fn offset_ns_of(pid: i32) -> i64 {
    namespace_offset_ns(&pid.to_string()).unwrap_or(*OWN_OFFSET_NS)
}

fn namespace_offset_ns(process: &str) -> Option<i64> {
    let namespace = |name: &str| fs::read_link(format!("/proc/{process}/ns/{name}")).ok();
    // The file describes the namespace of the process's children, which is another after it has called `unshare`.
    if namespace("time")? != namespace("time_for_children")? {
        return None;
    }
    parse_offset_ns(&read_text(&format!("/proc/{process}/timens_offsets"))?)
}

/// Reads the line `monotonic -5 250000000`. Linux 5.6 has the clock's number in place of its name.
fn parse_offset_ns(text: &str) -> Option<i64> {
    for line in text.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        if let ["monotonic" | "1", seconds, nanoseconds] = fields[..] {
            return seconds.parse::<i64>().ok()?.checked_mul(1_000_000_000)?.checked_add(nanoseconds.parse().ok()?);
        }
    }
    None
}

/// Converts the times that recorded programs read from their own clocks.
#[derive(Default)]
pub struct ProgramClocks {
    offsets_ns: HashMap<i32, i64>,
}

impl ProgramClocks {
    /// The time as [`monotonic_ns`] would have given it.
    pub fn convert(&mut self, pid: i32, time_ns: u64) -> u64 {
        if self.offsets_ns.len() > MOST_REMEMBERED_PROCESSES {
            self.offsets_ns.clear();
        }
        time_ns.saturating_sub_signed(*self.offsets_ns.entry(pid).or_insert_with(|| offset_ns_of(pid)))
    }

    /// The process runs a new program, perhaps in another namespace.
    pub fn forget(&mut self, pid: i32) {
        self.offsets_ns.remove(&pid);
    }
}

/// The time since the machine booted, as `/proc` counts it.
pub fn boot_ns() -> u64 {
    read(libc::CLOCK_BOOTTIME).unwrap_or(0)
}

/// The time between two ticks of the scheduler, which is the resolution of the coarse clocks.
pub fn tick_ns() -> u64 {
    let mut resolution = libc::timespec { tv_sec: 0, tv_nsec: 4_000_000 };
    // SAFETY: `resolution` is a valid place for the result.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut resolution) };
    resolution.tv_nsec.max(1_000_000) as u64
}

/// The CPU time that a process has used; `None` once it has ended.
pub fn process_cpu_ns(pid: i32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: `clock` is a valid place for the result.
    if unsafe { libc::clock_getcpuclockid(pid, &mut clock) } != 0 {
        return None;
    }
    read(clock)
}

/// The CPU time that the calling thread has used.
pub fn thread_cpu_ns() -> u64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or(0)
}

fn read(clock: libc::clockid_t) -> Option<u64> {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    if unsafe { libc::clock_gettime(clock, &mut now) } != 0 {
        return None;
    }
    Some(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}

/// What the children that this process has waited for have used, with all that they waited for.
pub struct ChildrenUsage {
    pub cpu_ns: u64,
    /// The resident memory of the largest.
    pub peak_bytes: u64,
}

pub fn usage_of_children() -> ChildrenUsage {
    // SAFETY: all zeros is a valid `rusage`, and it is a valid place for the result.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let in_ns = |time: libc::timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
    ChildrenUsage { cpu_ns: in_ns(usage.ru_utime) + in_ns(usage.ru_stime), peak_bytes: usage.ru_maxrss as u64 * 1024 }
}
