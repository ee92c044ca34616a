//! The streams of waits, each labelled with what it was for. Threads that have nothing to do get a stream of their own.

use super::recording::{Recording, Rows, Waited};
use super::streams::{fill, set_weights};
use super::wait_kinds::Signs;
use super::{unread_waits, wakings};
use emberline_shared::profile::*;
use emberline_shared::text::units;

/// If more of the waiting time than this has no stack, or an inferred one, there is a caveat.
const TOLERATED_MISSED_SHARE: f64 = 0.05;
/// A helper thread that spends this share of the recording in one wait for a condition has been given no work.
const LEAST_IDLE_SHARE: f64 = 0.9;

/// `others` has the samples of CPU time.
pub fn streams(
    builder: &mut ProfileBuilder,
    mut rows: Rows<StackId, Waited>,
    others: &[Stream],
    recording: &Recording,
) -> Vec<Stream> {
    unread_waits::infer(&mut rows, &builder.profile, others, recording);
    wakings::split(&mut rows, &recording.queued);
    let exact = |name: MetricName| Metric { exact: true, ..Metric::each(name.as_str(), "nanoseconds") };
    let metrics = vec![exact(MetricName::OffCpu), exact(MetricName::Wall)];
    let mut stream = Stream { counts: Counts::Unknown, ..Stream::new("switches", metrics) };
    let waits = fill(&mut stream, rows, recording);
    let durations_ns: Vec<_> = waits.iter().map(|wait| wait.duration_ns as f64).collect();
    set_weights(&mut stream, &durations_ns);

    let kinds = kinds_of(&builder.profile, &stream, &waits);
    let words = Vec::from_iter(WaitKind::ALL.iter().map(|kind| builder.string(kind.as_str())));
    let values = kinds.iter().map(|&kind| Some(words[kind as usize])).collect();
    stream.labels.push(Label { key: LabelKey::Wait.to_string(), values });

    if waits.iter().any(|wait| wait.is_inferred) {
        let word = builder.string("inferred");
        let values = waits.iter().map(|wait| wait.is_inferred.then_some(word)).collect();
        stream.labels.push(Label { key: LabelKey::Stack.to_string(), values });
    }

    let (idle_rows, other_rows): (Vec<_>, Vec<_>) = (0..stream.len()).partition(|&row| kinds[row] == WaitKind::Idle);
    let mut idle = Stream { event: "idle".into(), labels: Vec::new(), ..stream.clone() };
    idle.keep_rows(&idle_rows);
    idle.metrics.truncate(1);
    idle.metrics[0].name = MetricName::Idle.to_string();
    stream.keep_rows(&other_rows);
    warn_of_unread_stacks(builder, &stream.stack, &Vec::from_iter(other_rows.iter().map(|&row| waits[row])));
    if idle.is_empty() { vec![stream] } else { vec![stream, idle] }
}

fn kinds_of(profile: &Profile, stream: &Stream, waits: &[Waited]) -> Vec<WaitKind> {
    let signs = Signs::of(profile);
    let is_helper = profile.threads.map(|thread| thread.tid != profile.processes[thread.process].pid);
    let least_idle_ns = LEAST_IDLE_SHARE * profile.meta.duration_ns.unwrap_or(u64::MAX) as f64;
    let kind_of = |(row, wait): (usize, &Waited)| {
        let is_helper = is_helper[stream.thread[row]];
        match signs.kind_of(wait.class, stream.stack[row], is_helper) {
            WaitKind::Condition if is_helper && wait.duration_ns as f64 >= least_idle_ns => WaitKind::Idle,
            kind => kind,
        }
    };
    waits.iter().enumerate().map(kind_of).collect()
}

fn warn_of_unread_stacks(builder: &mut ProfileBuilder, stacks: &[StackId], waits: &[Waited]) {
    let profile = &builder.profile;
    let mut total_ns = 0.0;
    let mut missed_ns = 0.0;
    let mut inferred_ns = 0.0;
    for (&stack, wait) in stacks.iter().zip(waits) {
        let duration_ns = wait.duration_ns as f64;
        total_ns += duration_ns;
        if wait.is_inferred {
            inferred_ns += duration_ns;
        } else if profile.functions[profile.leaf(stack).function].role == Role::NoStack {
            missed_ns += duration_ns;
        }
    }
    let inferred = "has a stack that is inferred, from the thread's waits of like length or from its nearest sample";
    for (kind, part_ns, fate) in [
        (CaveatKind::WaitStacksMissed, missed_ns, "stands under [stack missed]"),
        (CaveatKind::WaitStacksInferred, inferred_ns, inferred),
    ] {
        if part_ns > TOLERATED_MISSED_SHARE * total_ns {
            let message = format!(
                "{} of the waiting time {fate}: a wait under a millisecond, or for a CPU, is over before it can be read. \
                 To read them all: sudo sysctl kernel.perf_event_paranoid=1",
                units::percent(part_ns / total_ns)
            );
            builder.add_caveat(kind, message);
        }
    }
}
