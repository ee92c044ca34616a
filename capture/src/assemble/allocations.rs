//! The streams of sampled allocations: all of them, those that were live when the most bytes were, and those never freed.

use super::recording::{Recording, Rows, Sampled};
use super::streams::{fill, set_weights};
use emberline_shared::profile::*;

/// A sample that lives for less is nearly always one of a loop's many small blocks. The moment at which it was live is
/// no peak, though its weight makes it look like one.
const FLEETING_NS: u64 = 100_000;

/// The live bytes of one row rise or fall.
#[derive(Clone, Copy)]
pub struct Change {
    /// On the monotonic clock.
    pub time_ns: u64,
    pub row: usize,
    pub bytes: i64,
}

/// Both are in order of time, and lack the samples whose frees are not known.
pub struct Changes {
    all: Vec<Change>,
    /// Without the fleeting samples.
    pub lasting: Vec<Change>,
}

pub fn changes(rows: &Rows<StackId, Sampled>, recording: &Recording) -> Changes {
    let mut is_fleeting = vec![false; rows.value.len()];
    for free in &recording.frees {
        let allocated = rows.value[free.allocation].allocated;
        let is_brief = free.time_ns < rows.time_ns[free.allocation] + FLEETING_NS;
        is_fleeting[free.allocation] |=
            is_brief && !free.at_exit && !allocated.is_whole && free.bytes == allocated.bytes;
    }
    let all = all_changes(rows, recording);
    let lasting = all.iter().copied().filter(|change| !is_fleeting[change.row]).collect();
    Changes { all, lasting }
}

fn all_changes(rows: &Rows<StackId, Sampled>, recording: &Recording) -> Vec<Change> {
    let mut changes = Vec::new();
    for (row, sampled) in rows.value.iter().enumerate() {
        if sampled.allocated.is_followed {
            changes.push(Change { time_ns: rows.time_ns[row], row, bytes: sampled.allocated.bytes as i64 });
        }
    }
    for free in &recording.frees {
        let time_ns = free.time_ns.max(rows.time_ns[free.allocation]);
        changes.push(Change { time_ns, row: free.allocation, bytes: -(free.bytes as i64) });
    }
    changes.sort_by_key(|change| change.time_ns);
    changes
}

/// The time at which the most bytes were live.
fn time_of_peak(changes: &[Change]) -> Option<u64> {
    let mut live_bytes = 0;
    let mut peak_bytes = 0;
    let mut peak_ns = None;
    for moment in changes.chunk_by(|a, b| a.time_ns == b.time_ns) {
        live_bytes += moment.iter().map(|change| change.bytes).sum::<i64>();
        if live_bytes > peak_bytes {
            peak_bytes = live_bytes;
            peak_ns = Some(moment[0].time_ns);
        }
    }
    peak_ns
}

pub fn streams(
    builder: &mut ProfileBuilder,
    rows: Rows<StackId, Sampled>,
    changes: &Changes,
    recording: &Recording,
) -> Vec<Stream> {
    if rows.value.is_empty() {
        return Vec::new();
    }
    let peak_ns = time_of_peak(&changes.lasting).or_else(|| time_of_peak(&changes.all)).unwrap_or(0);
    let mut at_peak = vec![0; rows.value.len()];
    for change in changes.all.iter().take_while(|change| change.time_ns <= peak_ns) {
        at_peak[change.row] += change.bytes;
    }
    let mut at_exit: Vec<_> = rows.value.iter().map(|sampled| sampled.allocated.bytes as i64).collect();
    for free in recording.frees.iter().filter(|free| !free.at_exit) {
        at_exit[free.allocation] -= free.bytes as i64;
    }

    let mut all = Stream::new("allocations", vec![Metric::each(MetricName::Allocated.as_str(), "bytes")]);
    let samples = fill(&mut all, rows, recording);
    all.labels = labels_of(builder, &samples, recording);
    let fresh: Vec<_> = samples.iter().map(|sampled| sampled.allocated.fresh_bytes as i64).collect();
    let mut streams = vec![part_of(&all, MetricName::Allocated, &samples, &fresh)];
    // A part of the live bytes would pass for all of them.
    if samples.iter().all(|sampled| sampled.allocated.is_followed) {
        streams.push(part_of(&all, MetricName::LiveAtPeak, &samples, &at_peak));
        streams.push(part_of(&all, MetricName::LiveAtExit, &samples, &at_exit));
    } else {
        let message = "What is live is unknown, so there is neither live-at-peak nor live-at-exit: .NET reports what it \
                       allocates, but not what it frees.";
        builder.add_caveat(CaveatKind::LiveBytesUnknown, message);
    }
    streams
}

fn labels_of(builder: &mut ProfileBuilder, samples: &[Sampled], recording: &Recording) -> Vec<Label> {
    let [native, managed] = [HeapName::Native, HeapName::Managed].map(|heap| builder.string(heap.as_str()));
    let heaps = samples.iter().map(|sampled| Some(if sampled.allocated.is_managed { managed } else { native }));
    let mut labels = vec![Label { key: LabelKey::Heap.to_string(), values: heaps.collect() }];
    if samples.iter().any(|sampled| sampled.class.is_some()) {
        let classes = samples.iter().map(|sampled| Some(builder.string(&recording.classes[sampled.class? as usize])));
        labels.push(Label { key: LabelKey::Class.to_string(), values: classes.collect() });
    }
    labels
}

/// The rows that have any of these bytes.
fn part_of(all: &Stream, name: MetricName, samples: &[Sampled], bytes: &[i64]) -> Stream {
    let mut stream = all.clone();
    stream.metrics[0].name = name.to_string();
    set_weights(&mut stream, &Vec::from_iter(bytes.iter().map(|&bytes| bytes as f64)));
    if samples.iter().any(|sampled| sampled.allocated.samples != 1) {
        let count_of = |(sampled, &bytes): (&Sampled, &i64)| {
            (sampled.allocated.samples as f64 * bytes as f64 / sampled.allocated.bytes as f64).ceil() as u64
        };
        stream.counts = Counts::Each(samples.iter().zip(bytes).map(count_of).collect());
    }
    stream.keep_rows(&Vec::from_iter((0..bytes.len()).filter(|&row| bytes[row] > 0)));
    stream
}
