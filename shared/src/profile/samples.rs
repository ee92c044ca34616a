//! Samples, in columns: one stream for each kind of event.

use super::ids::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stream {
    pub event: String,
    pub thread: Vec<ThreadId>,
    pub stack: Vec<StackId>,
    /// Nanoseconds since the start of the profile, in rising order.
    pub time_ns: Option<Vec<u64>>,
    pub counts: Counts,
    pub metrics: Vec<Metric>,
    pub labels: Vec<Label>,
}

/// How many samples each row of a stream stands for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Counts {
    #[default]
    One,
    Each(Vec<u64>),
    /// The rows are sums of an unknown number of samples, or are not samples at all.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    pub name: String,
    pub unit: String,
    /// Measured whole rather than sampled, so that it has no sampling error.
    pub exact: bool,
    pub weights: Weights,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Weights {
    /// A row weighs this much for each sample that it stands for.
    PerSample(f64),
    Each(Vec<f64>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Label {
    pub key: String,
    pub values: Vec<Option<StringId>>,
}

/// The label that says which of a recording's two sampling clocks took a sample.
pub const CLOCK_LABEL: &str = "clock";

impl Metric {
    pub fn sampled(name: &str, unit: &str, weights: Weights) -> Self {
        Self { name: name.into(), unit: unit.into(), exact: false, weights }
    }

    pub fn sample_count() -> Self {
        Self::sampled("samples", "samples", Weights::PerSample(1.0))
    }
}

impl Stream {
    pub fn len(&self) -> usize {
        self.stack.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stack.is_empty()
    }

    /// The samples behind a row; one where that is unknown.
    pub fn count(&self, row: usize) -> u64 {
        match &self.counts {
            Counts::Each(counts) => counts[row],
            Counts::One | Counts::Unknown => 1,
        }
    }

    pub fn weight(&self, metric: &Metric, row: usize) -> f64 {
        match &metric.weights {
            Weights::PerSample(weight) => weight * self.count(row) as f64,
            Weights::Each(weights) => weights[row],
        }
    }

    /// The rows from `start` up to `end`; all of them in a stream without times.
    pub fn rows_between(&self, range_ns: Option<(u64, u64)>) -> std::ops::Range<usize> {
        match (&self.time_ns, range_ns) {
            (Some(times), Some((start, end))) => {
                let first = times.partition_point(|&time| time < start);
                first..times.partition_point(|&time| time < end).max(first)
            }
            _ => 0..self.len(),
        }
    }

    /// Puts the rows in order of time, keeping the order of those that tie.
    pub(super) fn sort_by_time(&mut self) {
        let Some(times) = self.time_ns.as_mut().filter(|times| !times.is_sorted()) else {
            return;
        };
        let mut order: Vec<usize> = (0..times.len()).collect();
        order.sort_by_key(|&row| times[row]);
        fn reorder<T: Copy>(column: &mut Vec<T>, order: &[usize]) {
            *column = order.iter().map(|&row| column[row]).collect();
        }
        reorder(times, &order);
        reorder(&mut self.thread, &order);
        reorder(&mut self.stack, &order);
        if let Counts::Each(counts) = &mut self.counts {
            reorder(counts, &order);
        }
        for metric in &mut self.metrics {
            if let Weights::Each(weights) = &mut metric.weights {
                reorder(weights, &order);
            }
        }
        for label in &mut self.labels {
            reorder(&mut label.values, &order);
        }
    }
}
