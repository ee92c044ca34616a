//! Infers the stacks of waits that could not be read, which takes privileges to avoid.
//!
//! The recorder looks at its own pace, so the waits that it catches are a fair sample of a thread's waits of about that
//! length. And a thread that is preempted was running, which its CPU samples are a sample of.

use super::recording::{Recording, Rows, Waited};
use super::streams::has_metric;
use emberline_shared::profile::*;
use foldhash::HashMap;

/// Waits are grouped by length. The first group ends here, and each further one at four times the last.
const SHORTEST_GROUP_NS: u64 = 125_000;
/// A longer wait is missed only by accident, and need not be like any other.
const LONGEST_INFERRED_NS: u64 = 8_000_000;
/// Fewer waits that were read are no sample.
const LEAST_READ: usize = 5;
/// A CPU sample that is further from a preemption says nothing of it.
const FURTHEST_SAMPLE_NS: u64 = 50_000_000;

/// Times with what was found at each, in order.
type Timeline = Vec<(u64, StackId, WaitKind)>;

/// `streams` has the samples of CPU time.
pub fn infer(rows: &mut Rows<StackId, Waited>, profile: &Profile, streams: &[Stream], recording: &Recording) {
    let has_stack = |stack: StackId| profile.functions[profile.leaf(stack).function].role != Role::NoStack;
    let mut samples = HashMap::<ThreadId, Timeline>::default();
    for stream in streams.iter().filter(|stream| has_metric(stream, MetricName::Samples)) {
        for (row, &time_ns) in stream.time_ns.iter().flatten().enumerate() {
            samples.entry(stream.thread[row]).or_default().push((time_ns, stream.stack[row], WaitKind::Cpu));
        }
    }
    let mut read = HashMap::<(ThreadId, u32), Timeline>::default();
    for (row, wait) in rows.value.iter().enumerate() {
        if has_stack(rows.stack[row]) && wait.class != WaitKind::Cpu {
            let found = (recording.since_start_ns(rows.time_ns[row]), rows.stack[row], wait.class);
            read.entry((rows.thread[row], group_of(wait.duration_ns))).or_default().push(found);
        }
    }
    read.retain(|_, waits| waits.len() >= LEAST_READ);
    for timeline in samples.values_mut().chain(read.values_mut()) {
        timeline.sort_unstable();
    }

    for (row, wait) in rows.value.iter_mut().enumerate() {
        if has_stack(rows.stack[row]) {
            continue;
        }
        let thread = rows.thread[row];
        let time_ns = recording.since_start_ns(rows.time_ns[row]);
        let found = if wait.class == WaitKind::Cpu {
            let sample = samples.get(&thread).and_then(|samples| nearest(samples, time_ns));
            sample.filter(|(sampled_ns, ..)| sampled_ns.abs_diff(time_ns) <= FURTHEST_SAMPLE_NS)
        } else if wait.duration_ns >= LONGEST_INFERRED_NS {
            None
        } else {
            let group = group_of(wait.duration_ns);
            let alike = read.get(&(thread, group)).or(read.get(&(thread, group + 1)));
            alike.and_then(|alike| nearest(alike, time_ns))
        };
        if let Some((_, stack, class)) = found {
            rows.stack[row] = stack;
            *wait = Waited { class, is_inferred: true, ..*wait };
        }
    }
}

fn group_of(duration_ns: u64) -> u32 {
    (duration_ns / SHORTEST_GROUP_NS).checked_ilog(4).map_or(0, |steps| steps + 1)
}

fn nearest(timeline: &Timeline, time_ns: u64) -> Option<(u64, StackId, WaitKind)> {
    let later = timeline.partition_point(|&(found_ns, ..)| found_ns < time_ns);
    let neighbours = timeline[later.saturating_sub(1)..].iter().take(2);
    neighbours.min_by_key(|(found_ns, ..)| found_ns.abs_diff(time_ns)).copied()
}
