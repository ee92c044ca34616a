//! Gives a recording's rows their metrics and labels.

use super::goroutines::Lanes;
use super::jvm_calls::JvmCalls;
use super::recording::{Recording, Rows, Streams};
use super::{allocations, cpu, holders, resident, spans, tasks, waits};
use emberline_shared::formats::perf;
use emberline_shared::profile::*;

/// The first stream holds the default metric.
pub fn add(builder: &mut ProfileBuilder, recording: &Recording, resolved: Streams<StackId>, jvm_calls: JvmCalls) {
    let Streams { ring, stops, waits, tasks, allocations: sampled, calls, mut counters } = resolved;
    let header = &recording.header;
    let lanes = Lanes::of(&mut builder.profile, &recording.spans);
    let mut streams = Vec::new();
    for (index, name) in (0..).zip(&header.counters) {
        let rows = counters.remove(&index).unwrap_or_default();
        streams.push(weighed(perf::stream_of(name, true), rows, recording));
    }
    // A counter that was asked for by name is what the user wants to see first.
    let named_counters = streams.len().saturating_sub(header.implied_counters);
    streams.splice(named_counters..named_counters, cpu::streams(builder, ring, stops, &lanes, recording));
    if header.off_cpu {
        streams.extend(waits::streams(builder, waits, &streams, recording));
    }
    streams.extend(holders::stream(builder, recording, &streams));
    streams.extend(tasks::streams(builder, tasks, &lanes, recording));
    if !header.calls.is_empty() {
        let mut counting = calls_stream(builder, calls, recording);
        let steps = jvm_calls.join(builder, &mut counting, recording);
        streams.push(counting);
        streams.extend(steps);
        note_missing_calls(builder, &header.calls);
    }
    let changes = allocations::changes(&sampled, recording);
    let levels = resident::stream(builder, &sampled, &changes.lasting, recording);
    streams.extend(allocations::streams(builder, sampled, &changes, recording));
    streams.extend(spans::stream(builder, recording, &lanes, &streams));
    streams.extend(levels);
    builder.profile.streams = streams;
    resident::warn_of_unexplained(builder, recording);
}

/// Fills an empty stream with the rows' times, threads and stacks, and hands their values back.
pub(super) fn fill<Value>(stream: &mut Stream, rows: Rows<StackId, Value>, recording: &Recording) -> Vec<Value> {
    let Rows { mut time_ns, thread, stack, value } = rows;
    for time in &mut time_ns {
        // Whole microseconds are finer than a timer interrupt is punctual, and pack far better.
        *time = recording.since_start_ns(*time) / 1000 * 1000;
    }
    stream.time_ns = Some(time_ns);
    stream.thread = thread;
    stream.stack = stack;
    value
}

pub(super) fn has_metric(stream: &Stream, name: MetricName) -> bool {
    stream.metrics.iter().any(|metric| metric.name == name.as_str())
}

pub(super) fn set_weights(stream: &mut Stream, weights: &[f64]) {
    for column in stream.weight_columns() {
        *column = weights.into();
    }
}

/// Of each stack, what its outermost frame that says anything says.
pub(super) fn outermost<T: Copy>(
    profile: &Profile,
    of_function: impl Fn(FunctionId) -> Option<T>,
) -> Table<StackId, Option<T>> {
    let functions: Table<FunctionId, _> = profile.functions.ids().map(of_function).collect();
    let mut stacks = Table::<StackId, Option<T>>::default();
    for stack in profile.stacks.rows() {
        let of_callers = stack.parent.and_then(|parent| stacks[parent]);
        stacks.push(of_callers.or(functions[profile.frames[stack.frame].function]));
    }
    stacks
}

fn weighed(mut stream: Stream, rows: Rows<StackId, u64>, recording: &Recording) -> Stream {
    let weights: Vec<_> = fill(&mut stream, rows, recording).into_iter().map(|weight| weight as f64).collect();
    set_weights(&mut stream, &weights);
    stream
}

fn calls_stream(builder: &mut ProfileBuilder, rows: Rows<StackId, ()>, recording: &Recording) -> Stream {
    let counted = Metric { exact: true, ..Metric::each(MetricName::Calls.as_str(), "count") };
    let mut stream = Stream { counts: Counts::Unknown, ..Stream::new("calls", vec![counted]) };
    let count = fill(&mut stream, rows, recording).len();
    set_weights(&mut stream, &vec![1.0; count]);

    let calls = &mut builder.profile.meta.calls;
    for (call, &stack) in calls.rows.iter_mut().zip(&stream.stack) {
        call.stack = stack;
    }
    stream
}

fn note_missing_calls(builder: &mut ProfileBuilder, asked_for: &[String]) {
    let called = Vec::from_iter(builder.profile.meta.calls.by_function());
    let (of_jvms, native): (Vec<_>, Vec<_>) = called.iter().partition(|(_, calls)| calls[0].digest().is_some());
    let is_seen = |pattern: &&String| {
        let pattern = format!(".{}.", pattern.trim_end_matches(".*").replace('$', "."));
        of_jvms.iter().any(|(signature, _)| format!(".{}.", signature.name.replace('$', ".")).contains(&pattern))
    };
    let unseen = Vec::from_iter(asked_for.iter().filter(|pattern| !is_seen(pattern)).cloned());
    if native.len() < unseen.len() {
        let message = format!(
            "Not all of {} were seen to be called. A native function must be in a program that ran, with debug info, and not \
             in a shared library. A JVM's method must not be the JDK's own or a constructor, and needs Java 11.",
            unseen.join(", ")
        );
        builder.add_caveat(CaveatKind::CallsMissing, message);
    }
}
