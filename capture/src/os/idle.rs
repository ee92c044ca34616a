//! Work that is done ahead of need, in time that no other thread wants.
#![allow(unsafe_code)]

use super::process::{field_in, read_text};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

/// With less, memory that is taken while the program runs may be memory that it needs.
const LEAST_SPARE_BYTES: u64 = 2 << 30;
/// DWARF nests deeply, so a thread that reads it gets as much stack as the main one has.
pub const STACK_BYTES: usize = 8 << 20;

pub struct Ahead<T>(Receiver<T>);

impl<T: Send + 'static> Ahead<T> {
    /// Only for when a core is free: a process cannot end until each of its threads has had one, and on a busy
    /// machine this thread can wait seconds for that. `None` if no thread can be started.
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Option<Self> {
        let (sender, receiver) = mpsc::channel();
        let when_idle = move || {
            // SAFETY: all zeros are valid parameters, and are the only ones that this policy takes. Zero is this thread.
            if unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed()) } == 0 {
                // The result may no longer be wanted.
                let _ = sender.send(work());
            }
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(when_idle).ok()?;
        Some(Self(receiver))
    }

    /// Never waits, since on a busy machine the work may hardly move.
    pub fn result(&self) -> Option<T> {
        self.0.try_recv().ok()
    }
}

/// A machine with several cores, and memory to spare.
#[derive(Clone, Copy)]
pub struct Room {
    cores: usize,
}

impl Room {
    pub fn of_this_machine() -> Option<Self> {
        let mut cores = std::thread::available_parallelism().ok()?.get();
        // Work on one half of a core slows the other, and would add to the program's CPU time.
        if read_text("/sys/devices/system/cpu/smt/active").as_deref() == Some("1") {
            cores /= 2;
        }
        (cores > 1 && spare_bytes()? >= LEAST_SPARE_BYTES).then_some(Self { cores })
    }

    /// How many cores are left once the caller and every other thread that can run has one. `None` if some must wait.
    /// See proc_loadavg(5).
    pub fn free_cores(self) -> Option<usize> {
        let runnable: usize = read_text("/proc/loadavg")?.split([' ', '/']).nth(3)?.parse().ok()?;
        // A kernel that does not even count the caller does not count at all.
        if runnable == 0 { None } else { self.cores.checked_sub(runnable) }
    }
}

/// The machine's available memory, or the least limit of a cgroup around this process.
fn spare_bytes() -> Option<u64> {
    let available_kb: u64 =
        field_in(&read_text("/proc/meminfo")?, "MemAvailable")?.strip_suffix(" kB")?.parse().ok()?;
    let mut least = 1024 * available_kb;
    for line in read_text("/proc/self/cgroup").unwrap_or_default().lines() {
        let (top, file, own) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", own] => ("/sys/fs/cgroup", "memory.max", own),
            [_, "memory", own] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", own),
            _ => continue,
        };
        for group in Path::new(own).ancestors() {
            let limit = read_text(&format!("{top}{}/{file}", group.display())).and_then(|text| text.parse().ok());
            least = least.min(limit.unwrap_or(u64::MAX));
        }
    }
    Some(least)
}
