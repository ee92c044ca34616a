//! What is known of the goroutine behind a row: its labels, and the span that it is in.
//!
//! A span is on a thread, and a goroutine moves between threads. So each goroutine that has spans gets a thread of its own in
//! the profile, with all that it does during them.

use super::recording::Recording;
use crate::model::Span;
use emberline_shared::profile::*;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// Each key is a column as long as the stream.
const MOST_KEYS: usize = 64;

struct Lane {
    thread: ThreadId,
    /// Those of its outermost spans, in order.
    times_ns: Vec<Range<u64>>,
}

/// By the process and the goroutine's address, which Go uses again for a later one.
pub struct Lanes(HashMap<(ProcessId, u64), Lane>);

impl Lanes {
    pub fn of(profile: &mut Profile, spans: &[Span]) -> Self {
        let mut lanes = HashMap::default();
        for span in spans {
            let Some(goroutine) = span.goroutine else { continue };
            let process = profile.threads[span.thread].process;
            let lane = lanes.entry((process, goroutine)).or_insert_with(|| Lane {
                thread: profile.threads.push(Thread { process, tid: None, name: "goroutine".into() }),
                times_ns: Vec::new(),
            });
            // Spans come as they end, so an outer one after those inside it.
            while lane.times_ns.pop_if(|inner| inner.start >= span.time_ns.start).is_some() {}
            lane.times_ns.push(span.time_ns.clone());
        }
        Self(lanes)
    }

    /// The goroutine's own thread, if it is in a span at that time. `thread` is any of its process.
    pub fn at(&self, profile: &Profile, thread: ThreadId, goroutine: u64, time_ns: u64) -> Option<ThreadId> {
        let lane = self.0.get(&(profile.threads[thread].process, goroutine))?;
        let span = lane.times_ns.get(lane.times_ns.partition_point(|span| span.end < time_ns))?;
        (span.start <= time_ns).then_some(lane.thread)
    }
}

/// `stream` has all the rows of stops, and `times_ns` their times on the monotonic clock.
pub fn describe_stops(
    builder: &mut ProfileBuilder,
    stream: &mut Stream,
    times_ns: &[u64],
    lanes: &Lanes,
    recording: &Recording,
) {
    let mut columns = BTreeMap::new();
    for (row, goroutine) in &recording.goroutines {
        if let Some(lane) = lanes.at(&builder.profile, stream.thread[*row], goroutine.address, times_ns[*row]) {
            stream.thread[*row] = lane;
        }
        for (key, value) in &goroutine.labels {
            if columns.len() < MOST_KEYS || columns.contains_key(key) {
                columns.entry(key).or_insert_with(|| vec![None; stream.len()])[*row] = Some(builder.string(value));
            } else {
                let message =
                    format!("The program's labels have over {MOST_KEYS} keys, and the later ones are left out.");
                builder.add_caveat(CaveatKind::LabelsLeftOut, message);
            }
        }
    }
    for (key, values) in columns {
        // Our own keys steer what is done with a sample.
        let is_ours = LabelKey::parse(key).is_some() || key.starts_with("emberline.");
        stream.labels.push(Label { key: if is_ours { format!("pprof.{key}") } else { key.clone() }, values });
    }
}
