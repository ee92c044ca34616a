//! What Emberline's exports say of their metric, where a format has no place for it. Other readers pass over these keys,
//! and ours give the file back its name, its unit and its count of samples.

use crate::profile::*;
use crate::sorting::Arrange;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The key of an [`OwnMeasure`], among the facts of the whole file.
pub(super) const MEASURE_KEY: &str = "emberline";
/// The key of the number of samples behind each row, in each thread. It is null where that is unknown.
pub(super) const COUNTS_KEY: &str = "emberlineCounts";

#[derive(Serialize, Deserialize)]
pub(super) struct OwnMeasure {
    name: String,
    unit: String,
    /// What a weight of one in the file stands for, in that unit.
    scale: f64,
}

impl OwnMeasure {
    pub fn new(metric: &Metric, scale: f64) -> Self {
        Self { name: metric.name.clone(), unit: metric.unit.clone(), scale }
    }

    /// `stream` is as the format has it.
    pub fn restore(&self, stream: &mut Stream, counts: Option<&Vec<u64>>) {
        stream.metrics =
            vec![Metric { name: self.name.clone(), unit: self.unit.clone(), ..stream.metrics[0].scaled(self.scale) }];
        stream.counts = match counts {
            Some(counts) if counts.len() == stream.len() => Counts::Each(counts.clone()),
            _ => Counts::Unknown,
        };
    }
}

/// In the order of [`Profile::rows_by_thread`]. Empty if the metric does not rest on a known number of samples.
pub(super) fn counts_by_thread(profile: &Profile, name: &str) -> BTreeMap<ThreadId, Vec<u64>> {
    let mut threads = BTreeMap::<_, Vec<_>>::new();
    for (stream, metric) in profile.streams_of(name) {
        for row in (0..stream.len()).filter(|&row| stream.weight(metric, row) > 0.0) {
            let is_measured = metric.exact && stream.count(row) > 0;
            if is_measured || stream.counts == Counts::Unknown {
                return BTreeMap::new();
            }
            let time_ns = stream.time_ns.as_ref().map(|times| times[row]);
            threads.entry(stream.thread[row]).or_default().push((time_ns, stream.count(row)));
        }
    }
    let mut counts = BTreeMap::new();
    for (thread, mut rows) in threads {
        rows.arrange_by_key(|&(time_ns, _)| time_ns);
        counts.insert(thread, rows.into_iter().map(|(_, count)| count).collect());
    }
    counts
}
