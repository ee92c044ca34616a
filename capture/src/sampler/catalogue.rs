//! The events that `-e` can name.

use super::Failure;
use emberline_shared::quality::FailureCause;
use std::io::ErrorKind;

/// In the order of their numbers, as in `linux/perf_event.h`. A bar separates two names for one event.
const HARDWARE: &str = "cycles|cpu-cycles instructions cache-references cache-misses branches|branch-instructions branch-misses bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
const SOFTWARE: &str = "cpu-clock task-clock page-faults|faults context-switches|cs cpu-migrations|migrations minor-faults major-faults alignment-faults emulation-faults";
const CACHES: &str = "L1-dcache L1-icache LLC dTLB iTLB branch node";
const CACHE_OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];
/// Often enough for a start-up, and seldom enough for a program that touches gigabytes.
const FAULTS_A_SAMPLE: u64 = 16;

#[derive(Clone)]
pub struct Event {
    pub name: String,
    pub kind: u32,
    pub config: u64,
    /// Events a sample. Without it, the kernel aims at the recording's frequency.
    pub period: Option<u64>,
    /// It only ever happens in the kernel.
    pub needs_kernel: bool,
    pub user_only: bool,
}

fn position(list: &str, name: &str) -> Option<u64> {
    list.split(' ').position(|names| names.split('|').any(|known| known == name)).map(|index| index as u64)
}

fn cache_event(name: &str) -> Option<u64> {
    let mut operations = (0..).zip(CACHE_OPERATIONS).flat_map(|(operation, results)| {
        (0..).zip(results).map(move |(result, word)| (operation << 8 | result << 16, word))
    });
    operations
        .find_map(|(bits, word): (u64, _)| Some(position(CACHES, name.strip_suffix(word)?.strip_suffix('-')?)? | bits))
}

fn tracepoint(group: &str, name: &str) -> Result<u64, Failure> {
    let read = |folder: &str| std::fs::read_to_string(format!("{folder}/events/{group}/{name}/id"));
    let folders = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
    let (cause, why) =
        match read(folders[0]).or_else(|error| read(folders[1]).map_err(|_| error)).map(|id| id.trim().parse()) {
            Ok(Ok(id)) => return Ok(id),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                (FailureCause::Permission, "only root may look it up here. Run this with sudo")
            }
            _ if !std::path::Path::new(folders[0]).join("events").exists() => (
                FailureCause::UnsupportedEvent,
                "tracefs is not mounted. Tracepoints need root, and: sudo mount -t tracefs none /sys/kernel/tracing",
            ),
            _ => (
                FailureCause::UnsupportedEvent,
                "this kernel has none of that name. /sys/kernel/tracing/available_events lists them",
            ),
        };
    Err(Failure::new(cause, format!("cannot use the tracepoint {group}:{name}: {why}")))
}

impl Event {
    pub fn named(spelt: &str, period: Option<u64>) -> Result<Self, Failure> {
        let (name, user_only) = spelt.strip_suffix(":u").map_or((spelt, false), |name| (name, true));
        let raw = name.strip_prefix('r').and_then(|code| u64::from_str_radix(code, 16).ok());
        let (kind, config, usual_period) = match (position(SOFTWARE, name), name.split_once(':')) {
            (Some(config @ (0 | 1)), _) => (1, config, None),
            (Some(config), _) => (1, config, Some(if [2, 5].contains(&config) { FAULTS_A_SAMPLE } else { 1 })),
            (_, Some((group, name))) if !spelt.contains(['/', '.']) => (2, tracepoint(group, name)?, Some(1)),
            _ => {
                let found = position(HARDWARE, name)
                    .map(|config| (0, config))
                    .or(cache_event(name).map(|config| (3, config)))
                    .or(raw.map(|config| (4, config)));
                let first_names = |list: &'static str| {
                    list.split(' ').filter_map(|names| names.split('|').next()).collect::<Vec<_>>().join(", ")
                };
                let unknown = || {
                    format!(
                        "there is no event named {spelt}. Name one of {}, {}; a cache event such as LLC-load-misses; a raw one such as r1a8; or a tracepoint such as sched:sched_switch.",
                        first_names(SOFTWARE),
                        first_names(HARDWARE)
                    )
                };
                found
                    .map(|(kind, config)| (kind, config, None))
                    .ok_or_else(|| Failure::new(FailureCause::UnsupportedEvent, unknown()))?
            }
        };
        let needs_kernel = kind == 2 && !name.starts_with("syscalls:") || kind == 1 && [3, 4].contains(&config);
        Ok(Self { name: spelt.into(), kind, config, period: period.or(usual_period), needs_kernel, user_only })
    }

    pub fn explain(&self, error: &std::io::Error) -> Failure {
        match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => Failure::new(
                FailureCause::Permission,
                format!(
                    "{} happens in the kernel, which this user may not sample. Run as root, or allow it: sudo sysctl kernel.perf_event_paranoid=1",
                    self.name
                ),
            ),
            Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::EINVAL) => Failure::new(
                FailureCause::UnsupportedEvent,
                format!(
                    "this machine cannot sample the event {} ({error}). Virtual machines often have no hardware counters; without -e, CPU time works everywhere.",
                    self.name
                ),
            ),
            _ => Failure::from_open(error),
        }
    }
}
