//! The thread that puts all that is heard in order of time, and feeds it to the collector.

use super::collector::{Collector, Input, Source};
use super::drain::Round;
use super::windows::Windows;
use crate::spool::Entry;
use emberline_shared::formats::perf::Record;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::Receiver;

/// How much a killed recorder loses at most, beyond what is still being put in order.
const CHECKPOINT_INTERVAL_NS: u64 = 200_000_000;

/// Counts that another thread may read while the recording runs.
#[derive(Default)]
pub struct Tally {
    pub samples: AtomicU64,
    pub lost: AtomicU64,
    pub throttles: AtomicU64,
    /// Stack copies that are drained but not yet unwound.
    pub waiting_bytes: AtomicU64,
}

pub fn run(collector: &mut Collector, rounds: Receiver<Round>, tally: &Tally, mut windows: Option<&mut Windows>) {
    let (mut waiting, mut checkpoint_ns) = (Vec::new(), 0);
    for round in rounds {
        for (_, input) in &round.inputs {
            // At once, not in turn: the file may be about to be deleted or replaced.
            if let Input::Notice(Record::Mapping(mapping)) = input {
                collector.binaries.open(mapping);
            }
        }
        waiting.extend(round.inputs);
        waiting.sort_by_key(|&(time_ns, _)| time_ns);
        let ready = waiting.partition_point(|&(time_ns, _)| time_ns < round.complete_until_ns);
        for (time_ns, input) in waiting.drain(..ready) {
            windows
                .iter_mut()
                .filter(|_| time_ns < u64::MAX)
                .for_each(|windows| windows.reach(time_ns, collector, tally));
            tally.waiting_bytes.fetch_sub(input.stack_bytes(), Relaxed);
            match input {
                Input::Sample(Source::Clock(_), _) => tally.samples.fetch_add(1, Relaxed),
                Input::Notice(Record::Lost(count)) => tally.lost.fetch_add(count, Relaxed),
                Input::Notice(Record::Throttle) => tally.throttles.fetch_add(1, Relaxed),
                _ => 0,
            };
            collector.apply(time_ns, input);
        }
        if (checkpoint_ns + CHECKPOINT_INTERVAL_NS..u64::MAX).contains(&round.complete_until_ns) {
            checkpoint_ns = round.complete_until_ns;
            windows.iter_mut().for_each(|windows| windows.reach(checkpoint_ns, collector, tally));
            let spool = &mut collector.journal.spool;
            spool.push(&Entry::Checkpoint {
                time_ns: checkpoint_ns,
                lost: tally.lost.load(Relaxed),
                throttles: tally.throttles.load(Relaxed),
            });
            spool.flush();
        }
    }
}

impl Input {
    pub fn stack_bytes(&self) -> u64 {
        let bytes = match self {
            Self::Sample(_, sample) => sample.stack.len(),
            Self::Heap(super::heap::Message::Allocated { snapshot, .. }) => snapshot.stack.len(),
            Self::Probe(probe) => probe.snapshot.as_ref().map_or(0, |snapshot| snapshot.stack.len()),
            Self::Call(_, snapshot) => snapshot.as_ref().map_or(0, |snapshot| snapshot.stack.len()),
            Self::Start | Self::Notice(_) | Self::Heap(_) => 0,
        };
        bytes as u64
    }
}
