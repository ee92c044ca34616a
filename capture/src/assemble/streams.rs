//! Gives a recording's rows their metrics and labels.

use super::Resolved;
use crate::spool::{self, Recording, Rows};
use emberline_shared::analysis::runtime_work::Work;
use emberline_shared::formats::perf;
use emberline_shared::profile::*;
use emberline_shared::text::units;

/// What a wait is for, by a part of the name of a kernel function on its stack. The first that is there decides.
const KERNEL_SIGNS: [(&str, WaitClass); 7] = [
    ("page_fault do_mem_abort", WaitClass::PageFault),
    ("futex", WaitClass::Lock),
    ("nanosleep", WaitClass::Sleep),
    ("pipe_read pipe_write tty_read", WaitClass::Pipe),
    ("sock_ inet_ tcp_ unix_", WaitClass::Network),
    ("do_wait kernel_clone", WaitClass::Child),
    ("io_schedule fsync jbd2", WaitClass::Disk),
];

pub fn add(builder: &mut ProfileBuilder, recording: &Recording, mut resolved: Resolved) {
    let header = &recording.header;
    let mut take = |kind: spool::Stream, empty: Stream| {
        let (Rows { mut time_ns, thread, tag, weight, .. }, stack) = resolved.remove(&kind).unwrap_or_default();
        // Whole microseconds are finer than a timer interrupt is punctual, and pack far better.
        time_ns.iter_mut().for_each(|time| *time = time.saturating_sub(recording.start_ns) / 1000 * 1000);
        let mut stream = Stream { time_ns: Some(time_ns), thread, stack, ..empty };
        stream.weight_columns().for_each(|column| column.clone_from(&weight));
        (stream, tag)
    };
    let period_ns = header.meta.sampling.as_ref().map_or(0.0, |sampling| (1e9 / sampling.frequency_hz as f64).round());
    let time = |name| Metric::sampled(name, "nanoseconds", Weights::PerSample(period_ns));
    let metrics = [time("cpu"), Metric::sample_count()].into_iter().chain(header.off_cpu.then(|| time("wall")));
    let (mut cpu, clocks) = take(spool::Stream::Cpu, Stream::new("cpu-clock", metrics.collect()));
    let names = ["a", "b"].map(|clock| builder.string(clock));
    cpu.labels.push(Label {
        key: CLOCK_LABEL.into(),
        values: clocks.into_iter().map(|clock| Some(names[usize::from(clock & 1)])).collect(),
    });
    label_work(builder, &mut cpu);

    let mut streams: Vec<_> = (0..)
        .zip(&header.events)
        .map(|(index, name)| take(spool::Stream::Event(index), perf::stream_of(name, true)).0)
        .collect();
    // An event that was asked for by name is what the user wants to see first.
    streams.insert(streams.len().saturating_sub(header.implied_events), cpu);
    if header.off_cpu {
        let metrics = ["off-cpu", "wall"].map(|name| Metric { exact: true, ..Metric::each(name, "nanoseconds") });
        let (waits, classes) =
            take(spool::Stream::Waits, Stream { counts: Counts::Unknown, ..Stream::new("switches", metrics.into()) });
        streams.push(classified(builder, waits, &classes));
    }
    if !header.calls.is_empty() {
        let counted = Metric { exact: true, ..Metric::each("calls", "count") };
        let (calls, _) =
            take(spool::Stream::Calls, Stream { counts: Counts::Unknown, ..Stream::new("calls", vec![counted]) });
        builder.profile.meta.calls.rows.iter_mut().zip(&calls.stack).for_each(|(call, &stack)| call.stack = stack);
        if builder.profile.meta.calls.by_function().count() < header.calls.len() {
            builder.caveat("calls_missing", format!("Not all of {} were seen to be called. A function must be in a program that ran, with debug info, and not in a shared library.", header.calls.join(", ")));
        }
        streams.push(calls);
    }
    let (allocations, _) =
        take(spool::Stream::Allocations, Stream::new("allocations", vec![Metric::each("allocated", "bytes")]));
    if !allocations.is_empty() {
        let live = live_blocks(&allocations, recording);
        streams.extend([allocations].into_iter().chain(live));
    }
    builder.profile.streams = streams;
}

/// Of each stack, what its outermost frame that says anything says.
fn inherited<T: Copy>(profile: &Profile, of_function: impl Fn(FunctionId) -> Option<T>) -> Table<StackId, Option<T>> {
    let (functions, mut stacks): (Table<FunctionId, _>, Table<StackId, _>) =
        (profile.functions.ids().map(of_function).collect(), Table::default());
    for stack in profile.stacks.rows() {
        stacks.push(stack.parent.and_then(|parent| stacks[parent]).or(functions[profile.frames[stack.frame].function]));
    }
    stacks
}

fn label_work(builder: &mut ProfileBuilder, stream: &mut Stream) {
    let profile = &builder.profile;
    let work = inherited(profile, |function| {
        Work::ALL.into_iter().find(|work| work.frame_name() == profile.function_name(function))
    });
    if work.rows().iter().any(Option::is_some) {
        let words = Work::ALL.map(|work| builder.string(work.word()));
        stream.labels.push(Label {
            key: "work".into(),
            values: stream.stack.iter().map(|&stack| work[stack].map(|work| words[work as usize])).collect(),
        });
    }
}

fn classified(builder: &mut ProfileBuilder, mut waits: Stream, tags: &[u8]) -> Stream {
    let profile = &builder.profile;
    let sign = |function: FunctionId| {
        let name =
            Some(profile.function_name(function)).filter(|_| profile.functions[function].space == Space::Kernel)?;
        KERNEL_SIGNS.iter().find(|(parts, _)| parts.split(' ').any(|part| name.contains(part))).map(|&(_, class)| class)
    };
    let by_kernel = inherited(profile, sign);
    let (mut missed_ns, mut total_ns) = (0.0, 0.0);
    let mut class_of = |(row, (&tag, &stack)): (usize, (&u8, &StackId))| {
        let (class, weight) = (
            WaitClass::ALL.get(usize::from(tag)).copied().unwrap_or(WaitClass::Unknown),
            waits.weight(&waits.metrics[0], row),
        );
        total_ns += weight;
        missed_ns += if profile.functions[profile.leaf(stack).function].role == Role::NoStack { weight } else { 0.0 };
        by_kernel[stack].filter(|_| class == WaitClass::Unknown).unwrap_or(class)
    };
    let classes: Vec<_> = tags.iter().zip(&waits.stack).enumerate().map(&mut class_of).collect();
    if missed_ns > 0.05 * total_ns {
        let message = format!(
            "{} of the waiting time stands under [stack missed]: a wait under a millisecond, or for a CPU, is over before it can be read. To catch them all: sudo sysctl kernel.perf_event_paranoid=1",
            units::percent(missed_ns / total_ns)
        );
        builder.caveat("wait_stacks_missed", message);
    }
    let words = WaitClass::ALL.map(|class| builder.string(class.word()));
    waits.labels.push(Label {
        key: WAIT_LABEL.into(),
        values: classes.into_iter().map(|class| Some(words[class as usize])).collect(),
    });
    waits
}

/// The allocations that were live when the most bytes were, and those that the program never freed.
fn live_blocks(allocations: &Stream, recording: &Recording) -> [Stream; 2] {
    let (times, weight) = (allocations.time_ns.as_deref().unwrap_or_default(), |row: usize| {
        allocations.weight(&allocations.metrics[0], row)
    });
    let mut ends = vec![(u64::MAX, true); allocations.len()];
    // A block lasts a moment at least, although its time was rounded.
    recording.frees.iter().for_each(|&(row, time_ns, at_exit)| {
        ends[row as usize] = (time_ns.saturating_sub(recording.start_ns).max(times[row as usize] + 1), at_exit)
    });
    let mut changes: Vec<_> =
        (0..allocations.len()).flat_map(|row| [(times[row], true, row), (ends[row].0, false, row)]).collect();
    changes.sort_unstable();
    let (mut live, mut peak) = (0.0, (0.0, 0));
    for (time_ns, begins, row) in changes {
        live += if begins { weight(row) } else { -weight(row) };
        peak = if live > peak.0 { (live, time_ns) } else { peak };
    }
    let subset = |name: &str, is_live: &dyn Fn(usize) -> bool| {
        let mut stream = allocations.clone();
        stream.keep_rows(&Vec::from_iter((0..allocations.len()).filter(|&row| is_live(row))));
        stream.metrics[0].name = name.into();
        stream
    };
    [
        subset("live-at-peak", &|row| (times[row]..ends[row].0).contains(&peak.1)),
        subset("live-at-exit", &|row| ends[row].1),
    ]
}
