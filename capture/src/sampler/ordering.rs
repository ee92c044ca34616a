//! The thread that puts the records of all the rings in order of time, and feeds them to the collector.

use super::collector::{Collector, Recording};
use super::drain::Round;
use emberline_shared::formats::perf::Record;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;

/// Counts that another thread may read while the recording runs.
#[derive(Default)]
pub struct Tally {
    pub samples: AtomicU64,
    pub lost: AtomicU64,
    pub throttles: AtomicU64,
    /// Stack copies that are drained but not yet unwound.
    pub waiting_bytes: AtomicU64,
}

pub fn run(mut collector: Collector, rounds: Receiver<Round>, tally: &Tally) -> Recording {
    let mut waiting = Vec::new();
    for round in rounds {
        for (_, record) in &round.records {
            // At once, not in turn: the file may be about to be deleted or replaced.
            if let Record::Mapping(mapping) = record {
                collector.recording.binaries.open(mapping);
            }
        }
        waiting.extend(round.records);
        waiting.sort_by_key(|&(time_ns, _)| time_ns);
        let ready = waiting.partition_point(|&(time_ns, _)| time_ns < round.complete_until_ns);
        for (time_ns, record) in waiting.drain(..ready) {
            collector.apply(time_ns, 0, &record);
            match record {
                Record::Sample(sample) => {
                    tally.waiting_bytes.fetch_sub(sample.stack.len() as u64, Ordering::Relaxed);
                    tally.samples.fetch_add(1, Ordering::Relaxed)
                }
                Record::Lost(count) => tally.lost.fetch_add(count, Ordering::Relaxed),
                Record::Throttle => tally.throttles.fetch_add(1, Ordering::Relaxed),
                _ => 0,
            };
        }
    }
    collector.finish()
}
