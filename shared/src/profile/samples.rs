//! Samples, in columns: one stream for each kind of event.

use super::ids::*;
use super::{LabelKey, MetricName, Strings};
use crate::text::units;
use std::ops::Range;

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

impl Label {
    pub fn is(&self, key: LabelKey) -> bool {
        self.key == key.as_str()
    }
}

/// One row of one metric.
pub struct Row {
    pub time_ns: Option<u64>,
    pub stack: StackId,
    pub weight: f64,
}

/// The label that says which of a recording's two sampling clocks took a sample.
pub const CLOCK_LABEL: &str = "clock";

/// The labels that say which run a sample is of, from 1, and which side of a comparison.
pub const RUN_LABEL: &str = "run";
pub const SIDE_LABEL: &str = "side";
pub const SIDES: [&str; 2] = ["before", "after"];

/// The label that says what a thread waited for.
pub const WAIT_LABEL: &str = "wait";

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum WaitClass {
    Disk,
    Network,
    Pipe,
    Lock,
    Sleep,
    Child,
    PageFault,
    /// It could run, but had no CPU.
    Cpu,
    Other,
    /// The wait was over before it could be looked at.
    Unknown,
}

impl WaitClass {
    pub const ALL: [Self; 10] = [
        Self::Disk,
        Self::Network,
        Self::Pipe,
        Self::Lock,
        Self::Sleep,
        Self::Child,
        Self::PageFault,
        Self::Cpu,
        Self::Other,
        Self::Unknown,
    ];

    pub fn word(self) -> &'static str {
        match self {
            Self::Disk => "disk",
            Self::Network => "network",
            Self::Pipe => "pipe",
            Self::Lock => "lock",
            Self::Sleep => "sleep",
            Self::Child => "child",
            Self::PageFault => "page-fault",
            Self::Cpu => "cpu",
            Self::Other => "other",
            Self::Unknown => "unknown",
        }
    }
}

/// What a value in one unit is to be multiplied by, to be in another.
pub fn conversion(from: &str, to: &str) -> Option<f64> {
    if let (Some(from_ns), Some(to_ns)) = (units::nanoseconds_in(from), units::nanoseconds_in(to)) {
        return Some(from_ns / to_ns);
    }
    let is_count = |unit: &str| ["count", "samples", "none"].contains(&unit);
    (from == to || is_count(from) && is_count(to)).then_some(1.0)
}

impl Metric {
    pub fn sampled(name: &str, unit: &str, weights: Weights) -> Self {
        Self { name: name.into(), unit: unit.into(), exact: false, weights }
    }

    pub fn is(&self, name: MetricName) -> bool {
        self.name == name.as_str()
    }

    pub fn sample_count() -> Self {
        Self::sampled(MetricName::Samples.as_str(), "samples", Weights::PerSample(1.0))
    }

    /// Sampled, with a weight to come for each row.
    pub fn each(name: &str, unit: &str) -> Self {
        Self::sampled(name, unit, Weights::Each(Vec::new()))
    }

    /// Whether it is a change, of which some rows are losses.
    pub fn is_signed(&self) -> bool {
        matches!(&self.weights, Weights::Each(weights) if weights.iter().any(|&weight| weight < 0.0))
    }

    pub fn scaled(&self, factor: f64) -> Self {
        let weights = match &self.weights {
            Weights::PerSample(weight) => Weights::PerSample(weight * factor),
            Weights::Each(weights) => Weights::Each(weights.iter().map(|weight| weight * factor).collect()),
        };
        Self { name: self.name.clone(), unit: self.unit.clone(), exact: self.exact, weights }
    }

    /// A measured time lasts from its row's time on. Gives the nanoseconds in a unit of such a metric.
    pub fn lasting_ns(&self) -> Option<f64> {
        units::nanoseconds_in(&self.unit).filter(|_| self.exact)
    }
}

impl Stream {
    pub fn new(event: &str, metrics: Vec<Metric>) -> Self {
        Self { event: event.into(), metrics, ..Self::default() }
    }

    pub fn timed(self, is_timed: bool) -> Self {
        Self { time_ns: is_timed.then(Vec::new), ..self }
    }

    /// `weights` go to the metrics that have a weight for each row, in order. The time counts only in a timed stream.
    pub fn push(&mut self, thread: ThreadId, stack: StackId, time_ns: u64, weights: &[f64]) {
        self.thread.push(thread);
        self.stack.push(stack);
        self.time_ns.iter_mut().for_each(|times| times.push(time_ns));
        self.weight_columns().zip(weights).for_each(|(column, &weight)| column.push(weight));
    }

    pub fn label(&self, key: LabelKey) -> Option<&Label> {
        self.labels.iter().find(|label| label.is(key))
    }

    pub fn label_last(&mut self, key: &str, value: StringId) {
        let index = self.labels.iter().position(|label| label.key == key).unwrap_or(self.labels.len());
        if index == self.labels.len() {
            self.labels.push(Label { key: key.into(), values: Vec::new() });
        }
        self.labels[index].values.resize(self.stack.len() - 1, None);
        self.labels[index].values.push(Some(value));
    }

    /// The weights of the metrics that have one for each row.
    pub fn weight_columns(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        self.metrics
            .iter_mut()
            .filter_map(|metric| if let Weights::Each(weights) = &mut metric.weights { Some(weights) } else { None })
    }

    /// Equal for streams whose rows can stand in one.
    pub(super) fn kind(&self) -> String {
        let metric = |metric: &Metric| {
            let per_sample = if let Weights::PerSample(weight) = metric.weights { weight.to_bits() } else { u64::MAX };
            format!("{}\0{}\0{}{per_sample}", metric.name, metric.unit, metric.exact)
        };
        let counts = [Counts::One, Counts::Unknown].iter().position(|counts| *counts == self.counts).unwrap_or(2);
        let columns = self.metrics.iter().map(metric).chain(self.labels.iter().map(|label| label.key.clone()));
        format!("{}\0{counts}{}{}", self.event, self.time_ns.is_some(), columns.collect::<Vec<_>>().join("\0"))
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.thread.append(&mut other.thread);
        self.stack.append(&mut other.stack);
        self.time_ns.iter_mut().zip(&mut other.time_ns).for_each(|(times, more)| times.append(more));
        if let (Counts::Each(counts), Counts::Each(more)) = (&mut self.counts, &mut other.counts) {
            counts.append(more);
        }
        self.weight_columns().zip(other.weight_columns()).for_each(|(weights, more)| weights.append(more));
        self.labels.iter_mut().zip(&mut other.labels).for_each(|(label, more)| label.values.append(&mut more.values));
    }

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

    /// How long a row lasts; zero for a sample.
    pub fn duration_ns(&self, row: usize) -> u64 {
        self.metrics.iter().find_map(|metric| Some(metric.lasting_ns()? * self.weight(metric, row))).unwrap_or(0.0)
            as u64
    }

    /// Just past the last row.
    pub(super) fn end_ns(&self) -> Option<u64> {
        let times = self.time_ns.as_ref()?;
        let first = if self.metrics.iter().any(|metric| metric.lasting_ns().is_some()) {
            0
        } else {
            times.len().checked_sub(1)?
        };
        (first..times.len()).map(|row| times[row].saturating_add(self.duration_ns(row).clamp(1, 1 << 62))).max()
    }

    pub fn rows_starting_in(&self, range_ns: Option<(u64, u64)>) -> Range<usize> {
        let Some((times, (start, end))) = self.time_ns.as_ref().zip(range_ns) else { return 0..self.len() };
        times.partition_point(|&time| time < start)..times.partition_point(|&time| time < end)
    }

    /// Whether each row is one sample of one moment.
    pub fn is_plain(&self) -> bool {
        !matches!(self.counts, Counts::Each(_)) && self.metrics.iter().all(|metric| metric.lasting_ns().is_none())
    }

    /// The rows that have all these labels and any part in a range of time. A stream without times is in every range.
    pub fn rows_matching(
        &self,
        strings: &Strings,
        labels: &[(String, String)],
        range_ns: Option<(u64, u64)>,
    ) -> impl Iterator<Item = usize> {
        let (times, (start, _)) =
            (self.time_ns.as_deref().filter(|_| range_ns.is_some()), range_ns.unwrap_or_default());
        let Range { start: first, end: last } = self.rows_starting_in(range_ns);
        let earlier = if self.metrics.iter().any(|metric| metric.lasting_ns().is_some()) { first } else { 0 };
        let reaching = (0..earlier)
            .filter(move |&row| times.is_some_and(|times| times[row].saturating_add(self.duration_ns(row)) > start));
        let has_label = move |row: usize, (key, value): &(String, String)| {
            self.labels
                .iter()
                .any(|label| label.key == *key && label.values[row].is_some_and(|found| strings.get(found) == value))
        };
        let wanted: Vec<_> = labels.iter().filter(|(key, _)| !super::is_reserved_key(key)).collect();
        reaching.chain(first..last).filter(move |&row| wanted.iter().all(|label| has_label(row, label)))
    }

    /// The weight of a row's part in a range of time.
    pub fn weight_within(&self, metric: &Metric, row: usize, range_ns: Option<(u64, u64)>) -> f64 {
        let weight = self.weight(metric, row);
        let Some(((start, end), times)) = range_ns.zip(self.time_ns.as_ref()) else { return weight };
        let Some(unit_ns) = metric.lasting_ns() else { return weight };
        let (before, room) = (start.saturating_sub(times[row]) as f64, end.saturating_sub(times[row]) as f64);
        (weight.min(room / unit_ns) - before / unit_ns).max(0.0)
    }

    /// Cuts rows that last down to their parts in a range.
    pub fn clip_to(&mut self, range_ns: Option<(u64, u64)>) {
        for index in (0..self.metrics.len()).filter(|_| range_ns.is_some()) {
            if self.metrics[index].lasting_ns().is_some() {
                self.metrics[index].weights = Weights::Each(
                    (0..self.len()).map(|row| self.weight_within(&self.metrics[index], row, range_ns)).collect(),
                );
            }
        }
        self.time_ns
            .iter_mut()
            .flatten()
            .for_each(|time| *time = range_ns.map_or(*time, |(start, _)| start.max(*time)));
    }

    /// Puts the rows in order of time, keeping the order of those that tie.
    pub fn sort_by_time(&mut self) {
        if let Some(times) = self.time_ns.as_ref().filter(|times| !times.is_sorted()) {
            let order = crate::sorting::order_of(times.len(), &|a, b| times[a].cmp(&times[b]));
            self.keep_rows(&order);
        }
    }

    /// Keeps these rows, in this order.
    pub fn keep_rows(&mut self, rows: &[usize]) {
        fn pick<T: Copy>(column: &mut Vec<T>, rows: &[usize]) {
            *column = rows.iter().map(|&row| column[row]).collect();
        }
        pick(&mut self.thread, rows);
        pick(&mut self.stack, rows);
        self.time_ns.iter_mut().for_each(|times| pick(times, rows));
        if let Counts::Each(counts) = &mut self.counts {
            pick(counts, rows);
        }
        self.weight_columns().for_each(|weights| pick(weights, rows));
        self.labels.iter_mut().for_each(|label| pick(&mut label.values, rows));
    }
}
