//! Cuts one recording into windows by the samples' own times, so that none falls between two.

use super::Collector;
use super::ordering::Tally;
use crate::runtimes::Runtimes;
use crate::spool::Recording;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::SyncSender;
use std::time::Duration;

pub struct Window {
    pub recording: Recording,
    pub runtimes: Runtimes,
}

#[derive(Clone)]
pub struct Windows {
    length_ns: u64,
    sender: SyncSender<Window>,
    /// What the earlier windows have been charged with: lost samples and throttles.
    charged: [u64; 2],
}

impl Windows {
    pub fn new(length: Duration, sender: SyncSender<Window>) -> Self {
        Self { length_ns: length.as_nanos() as u64, sender, charged: [0; 2] }
    }

    /// Closes the windows that end by a time.
    pub(super) fn reach(&mut self, time_ns: u64, collector: &mut Collector, tally: &Tally) {
        while let Some(end_ns) = collector
            .start_ns
            .map(|start_ns| start_ns.saturating_add(self.length_ns))
            .filter(|&end_ns| end_ns <= time_ns)
        {
            let recording = self.close(end_ns, collector, tally);
            self.hand_over(recording, collector.turn_runtimes_over());
        }
    }

    pub(super) fn close(&mut self, end_ns: u64, collector: &mut Collector, tally: &Tally) -> Option<Recording> {
        let mut recording = collector.turn_over(end_ns)?;
        let counts = [&tally.lost, &tally.throttles].map(|count| count.load(Relaxed));
        let (meta, [lost, throttles]) = (&mut recording.header.meta, std::mem::replace(&mut self.charged, counts));
        (meta.lost_samples, meta.throttles, meta.is_window) =
            (Some(counts[0] - lost), Some(counts[1] - throttles), true);
        Some(recording)
    }

    pub fn hand_over(&self, recording: Option<Recording>, runtimes: Runtimes) {
        if let Some(recording) = recording {
            let _ = self.sender.send(Window { recording, runtimes });
        }
    }
}
