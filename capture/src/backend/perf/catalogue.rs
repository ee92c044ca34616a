//! The events that `-e` can name. The numbers are those of `linux/perf_event.h`.

use super::refusal;
use crate::model::{Counter, Failure};
use emberline_shared::quality::FailureCause;
use perf_event_open_sys::bindings as sys;
use std::io;
use std::path::Path;

/// In the order of their numbers, each with all its names.
type Names = [&'static [&'static str]];

const HARDWARE: &Names = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend"],
    &["stalled-cycles-backend"],
    &["ref-cycles"],
];
const SOFTWARE: &Names = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
];
const CACHES: &Names = &[&["L1-dcache"], &["L1-icache"], &["LLC"], &["dTLB"], &["iTLB"], &["branch"], &["node"]];
/// The end of a cache event's name, with the numbers of its operation and its result.
const CACHE_OPERATIONS: [(&str, u64, u64); 6] = [
    ("-loads", 0, 0),
    ("-load-misses", 0, 1),
    ("-stores", 1, 0),
    ("-store-misses", 1, 1),
    ("-prefetches", 2, 0),
    ("-prefetch-misses", 2, 1),
];
/// Often enough for a start-up, and seldom enough for a program that touches gigabytes.
const FAULTS_A_SAMPLE: u64 = 16;
const MODIFIERS: &str = "ukp";
const HIGHEST_PRECISION: usize = 3;
const TRACEFS: &str = "/sys/kernel/tracing";
const OLDER_TRACEFS: &str = "/sys/kernel/debug/tracing";

/// Finds an event by perf's name for it. Without a `period`, it gets the usual one for its kind.
pub fn named(spelt: &str, period: Option<u64>) -> Result<Counter, Failure> {
    let (name, modifiers) = split_modifiers(spelt);
    check_modifiers(spelt, modifiers)?;
    let usual = find(name)?.ok_or_else(|| unknown(spelt))?;
    let in_user = modifiers.contains('u');
    let in_kernel = modifiers.contains('k');
    Ok(Counter {
        name: spelt.into(),
        period: period.or(usual.period),
        needs_kernel: usual.needs_kernel || in_kernel,
        user_only: in_user && !in_kernel,
        kernel_only: in_kernel && !in_user,
        precision: modifiers.matches('p').count() as u8,
        ..usual
    })
}

/// Modifiers follow a colon, as in `cycles:pp`. A tracepoint has a colon of its own, as in `sched:sched_switch:k`.
fn split_modifiers(spelt: &str) -> (&str, &str) {
    let Some((before, after)) = spelt.rsplit_once(':') else { return (spelt, "") };
    let is_only_modifiers = after.chars().all(|letter| MODIFIERS.contains(letter));
    if before.contains(':') || built_in(before).is_some() || is_only_modifiers { (before, after) } else { (spelt, "") }
}

fn check_modifiers(spelt: &str, modifiers: &str) -> Result<(), Failure> {
    let fault = if let Some(other) = modifiers.chars().find(|&letter| !MODIFIERS.contains(letter)) {
        format!("the modifier {other} is not supported")
    } else if modifiers.matches('p').count() > HIGHEST_PRECISION {
        "no precision is higher than ppp".into()
    } else {
        return Ok(());
    };
    let message = format!("cannot use {spelt}: {fault}. There are u (user), k (kernel), and p, pp or ppp (precise).");
    Err(Failure::new(FailureCause::UnsupportedEvent, message))
}

/// One of the kernel's own events, sampled at a fixed period.
pub(super) fn software(config: u32, period: u64) -> Counter {
    Counter { period: Some(period), ..plain(sys::PERF_TYPE_SOFTWARE, config.into()) }
}

/// Says why the kernel would not open an event.
pub(super) fn explain(counter: &Counter, error: &io::Error) -> Failure {
    let name = &counter.name;
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => Failure::new(
            FailureCause::Permission,
            format!(
                "{name} happens in the kernel, which this user may not sample. Run as root, or allow it: sudo sysctl \
                 kernel.perf_event_paranoid=1"
            ),
        ),
        Some(libc::EOPNOTSUPP | libc::EINVAL) if counter.precision > 0 => Failure::new(
            FailureCause::UnsupportedEvent,
            format!("this machine cannot sample the event {name} so precisely ({error}). Try it with fewer p's."),
        ),
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::EINVAL) => Failure::new(
            FailureCause::UnsupportedEvent,
            format!(
                "this machine cannot sample the event {name} ({error}). Virtual machines often have no hardware \
                 counters; without -e, CPU time works everywhere."
            ),
        ),
        _ => refusal::of_open(error),
    }
}

fn plain(kind: u32, config: u64) -> Counter {
    Counter {
        name: String::new(),
        kind,
        config,
        period: None,
        needs_kernel: false,
        user_only: false,
        kernel_only: false,
        precision: 0,
    }
}

fn find(name: &str) -> Result<Option<Counter>, Failure> {
    if let Some((group, point)) = name.split_once(':')
        && !name.contains(['/', '.'])
    {
        let tracepoint = plain(sys::PERF_TYPE_TRACEPOINT, tracepoint_id(group, point)?);
        return Ok(Some(Counter { period: Some(1), needs_kernel: group != "syscalls", ..tracepoint }));
    }
    Ok(built_in(name))
}

/// Any event but a tracepoint.
fn built_in(name: &str) -> Option<Counter> {
    if let Some(config) = number_in(SOFTWARE, name) {
        return Some(usual_software(config as u32));
    }
    if let Some(config) = number_in(HARDWARE, name) {
        return Some(plain(sys::PERF_TYPE_HARDWARE, config));
    }
    if let Some(config) = cache_event(name) {
        return Some(plain(sys::PERF_TYPE_HW_CACHE, config));
    }
    let raw = u64::from_str_radix(name.strip_prefix('r')?, 16).ok()?;
    Some(plain(sys::PERF_TYPE_RAW, raw))
}

fn usual_software(config: u32) -> Counter {
    match config {
        sys::PERF_COUNT_SW_CPU_CLOCK | sys::PERF_COUNT_SW_TASK_CLOCK => plain(sys::PERF_TYPE_SOFTWARE, config.into()),
        sys::PERF_COUNT_SW_PAGE_FAULTS | sys::PERF_COUNT_SW_PAGE_FAULTS_MIN => software(config, FAULTS_A_SAMPLE),
        sys::PERF_COUNT_SW_CONTEXT_SWITCHES | sys::PERF_COUNT_SW_CPU_MIGRATIONS => {
            Counter { needs_kernel: true, ..software(config, 1) }
        }
        _ => software(config, 1),
    }
}

fn number_in(events: &Names, name: &str) -> Option<u64> {
    events.iter().position(|names| names.contains(&name)).map(|index| index as u64)
}

/// Reads a name such as `LLC-load-misses`.
fn cache_event(name: &str) -> Option<u64> {
    for (ending, operation, result) in CACHE_OPERATIONS {
        if let Some(cache) = name.strip_suffix(ending) {
            return Some(number_in(CACHES, cache)? | operation << 8 | result << 16);
        }
    }
    None
}

fn tracepoint_id(group: &str, name: &str) -> Result<u64, Failure> {
    let read = |folder: &str| std::fs::read_to_string(format!("{folder}/events/{group}/{name}/id"));
    let refuse = |cause, why: &str| Failure::new(cause, format!("cannot use the tracepoint {group}:{name}: {why}"));
    let text = read(TRACEFS).or_else(|error| read(OLDER_TRACEFS).map_err(|_| error));
    match text.map(|id| id.trim().parse()) {
        Ok(Ok(id)) => Ok(id),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Err(refuse(FailureCause::Permission, "only root may look it up here. Run this with sudo"))
        }
        _ if !Path::new(TRACEFS).join("events").exists() => Err(refuse(
            FailureCause::UnsupportedEvent,
            "tracefs is not mounted. Tracepoints need root, and: sudo mount -t tracefs none /sys/kernel/tracing",
        )),
        _ => Err(refuse(
            FailureCause::UnsupportedEvent,
            "this kernel has none of that name. /sys/kernel/tracing/available_events lists them",
        )),
    }
}

fn unknown(spelt: &str) -> Failure {
    let known: Vec<_> = SOFTWARE.iter().chain(HARDWARE).map(|names| names[0]).collect();
    let message = format!(
        "there is no event named {spelt}. Name one of {}; a cache event such as LLC-load-misses; a raw one such as \
         r1a8; or a tracepoint such as sched:sched_switch.",
        known.join(", ")
    );
    Failure::new(FailureCause::UnsupportedEvent, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modifiers_are_told_from_tracepoints() {
        assert_eq!(split_modifiers("sched:sched_switch"), ("sched:sched_switch", ""));
        assert_eq!(split_modifiers("sched:sched_switch:k"), ("sched:sched_switch", "k"));
        let precise = named("cycles:kpp", None).unwrap();
        assert!(precise.kernel_only && precise.needs_kernel && precise.precision == 2);
        let both = named("r1a8:uk", None).unwrap();
        assert!(!both.kernel_only && !both.user_only && both.needs_kernel);
    }

    #[test]
    fn names_give_the_kernels_numbers() {
        let numbers = |name| named(name, None).map(|counter| (counter.kind, counter.config, counter.period)).ok();
        assert_eq!(numbers("cpu-cycles"), Some((0, 0, None)));
        assert_eq!(numbers("ref-cycles:u"), Some((0, 9, None)));
        assert_eq!(numbers("faults"), Some((1, 2, Some(16))));
        assert_eq!(numbers("major-faults"), Some((1, 6, Some(1))));
        assert_eq!(numbers("LLC-store-misses"), Some((3, 0x1_01_02, None)));
        assert_eq!(numbers("r1a8"), Some((4, 0x1a8, None)));
        assert_eq!(numbers("L9-loads"), None);
    }
}
