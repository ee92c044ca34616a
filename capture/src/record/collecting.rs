//! The thread that sorts the gathered events and feeds them to the collector.

use super::gathering::{Controls, Round};
use crate::binaries::ReadAhead;
use crate::collect::{Collected, Collector, Sorter};
use crate::model::Totals;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::Duration;

/// How much a killed recorder loses at most, beyond what is still being put in order.
const CHECKPOINT_INTERVAL_NS: u64 = 200_000_000;

/// Cuts one recording into windows by the events' own times, so that no sample falls between two.
#[derive(Clone)]
pub struct Windows {
    length_ns: u64,
    closed: SyncSender<Collected>,
}

impl Windows {
    pub fn new(length: Duration, closed: SyncSender<Collected>) -> Self {
        Self { length_ns: length.as_nanos() as u64, closed }
    }

    pub fn hand_over(&self, window: Collected) {
        // This fails only if the thread that writes the windows has panicked, which its scope reports.
        let _ = self.closed.send(window);
    }

    fn close_until(&self, time_ns: u64, collector: &mut Collector) {
        while let Some(start_ns) = collector.start_ns()
            && start_ns.saturating_add(self.length_ns) <= time_ns
        {
            self.hand_over(collector.turn_over(start_ns + self.length_ns));
        }
    }
}

/// Returns after the last round. It keeps `totals` up to date for the progress line.
pub fn run(
    collector: &mut Collector,
    rounds: Receiver<Round>,
    controls: &Controls,
    windows: Option<&Windows>,
    totals: &Mutex<Totals>,
    ahead: &Mutex<Option<ReadAhead>>,
) {
    crate::os::mapped::tolerate_shrinking();
    let mut sorter = Sorter::default();
    let mut checkpoint_ns = 0;
    for Round { events, complete_until_ns } in rounds {
        for timed in &events {
            collector.preview(&timed.event);
        }
        for timed in sorter.sort(events, complete_until_ns.unwrap_or(u64::MAX)) {
            if let Some(windows) = windows {
                windows.close_until(timed.time_ns, collector);
            }
            controls.waiting_bytes.fetch_sub(timed.event.stack_bytes(), Relaxed);
            collector.apply(timed);
        }
        if let Ok(mut ahead) = ahead.lock() {
            collector.feed(ahead.as_mut());
        }
        if let Ok(mut too_deep) = controls.too_deep.lock() {
            too_deep.extend(collector.take_too_deep());
        }
        if let Ok(mut totals) = totals.lock() {
            *totals = collector.totals();
        }
        if let Some(complete_until_ns) = complete_until_ns
            && complete_until_ns >= checkpoint_ns + CHECKPOINT_INTERVAL_NS
        {
            checkpoint_ns = complete_until_ns;
            // An idle program has no event that would close its window.
            if let Some(windows) = windows {
                windows.close_until(checkpoint_ns, collector);
            }
            collector.checkpoint(checkpoint_ns);
        }
    }
}
