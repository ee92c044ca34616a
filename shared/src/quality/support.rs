//! The arithmetic of sampling error.

use crate::profile::{Counts, Metric, Profile, Stream, Weights};
use serde::{Deserialize, Serialize};

/// The normal quantile of a two-sided 95% interval.
const Z_95: f64 = 1.959_963_984_540_054;
/// Under this many effective samples, a share's standard error is about a third of it or more.
const THIN_SAMPLES: f64 = 10.0;

/// The CPU time that gives `minimum` samples, rounded up; `None` at zero Hz or past `u64`.
pub fn least_cpu_time_ns(minimum: u64, frequency_hz: u64) -> Option<u64> {
    (frequency_hz > 0).then(|| (u128::from(minimum) * 1_000_000_000).div_ceil(frequency_hz.into()))?.try_into().ok()
}

/// Two standard errors of a share at its worst, 50%, in percentage points.
pub fn half_width_percent(samples: Option<u64>) -> Option<f64> {
    samples.filter(|&samples| samples > 0).map(|samples| 100.0 / (samples as f64).sqrt())
}

/// Bounds of a share of one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

impl std::fmt::Display for Interval {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        // Rounded outwards, so that the printed interval holds the computed one.
        let (low, high) = ((self.low * 1000.0 + 1e-9).floor(), (self.high * 1000.0 - 1e-9).ceil());
        formatter.pad(&format!("{:.1}–{:.1}%", low / 10.0, high / 10.0))
    }
}

/// What a set of shares rests on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Support {
    pub total: f64,
    pub samples: Option<u64>,
    pub exact: bool,
    sum_of_squares: f64,
    /// The part of the total that was measured, not sampled.
    measured: f64,
    /// The part of that which has the worth of samples, as a wait has. Time that could not be placed does not.
    measured_in_place: f64,
    in_exact_stream: bool,
    /// Set for an exact count of events, such as allocations: each is a sample, although none was left to chance.
    #[serde(default)]
    counts_events: bool,
    /// The size of the weights that are below zero, in a metric that is a change.
    #[serde(default)]
    losses: f64,
    #[serde(default)]
    pub(crate) has_estimated_paths: bool,
}

impl Default for Support {
    fn default() -> Self {
        Self {
            total: 0.0,
            samples: Some(0),
            exact: true,
            sum_of_squares: 0.0,
            measured: 0.0,
            measured_in_place: 0.0,
            in_exact_stream: false,
            counts_events: false,
            losses: 0.0,
            has_estimated_paths: false,
        }
    }
}

impl Support {
    pub fn of_metric(profile: &Profile, name: &str) -> Self {
        let mut support = Self::default();
        for (stream, metric) in profile.streams_of(name) {
            support.begin(stream, metric);
            (0..stream.len()).for_each(|row| support.add(stream.weight(metric, row), stream.count(row)));
        }
        support.finish(profile.period_of(name));
        support
    }

    /// Call before adding the rows of a stream.
    pub fn begin(&mut self, stream: &Stream, metric: &Metric) {
        self.exact &= metric.exact;
        self.in_exact_stream = metric.exact;
        self.counts_events =
            metric.exact && matches!((&stream.counts, &metric.weights), (Counts::Each(_), Weights::PerSample(_)));
        self.samples = self.samples.filter(|_| metric.exact || stream.counts != Counts::Unknown);
    }

    /// Adds `count` equal samples that weigh `weight` together.
    pub fn add(&mut self, weight: f64, count: u64) {
        self.total += weight;
        if weight < 0.0 {
            self.losses -= weight;
        }
        if self.in_exact_stream && !self.counts_events {
            self.measured += weight;
            if count > 0 {
                self.measured_in_place += weight;
            }
            return;
        }
        self.sum_of_squares += weight * weight / count.max(1) as f64;
        self.samples = self.samples.map(|samples| samples + count);
    }

    /// Call after the last row. Where a metric is part measured, as `wall` is, that part counts as the samples
    /// that it would have taken: `period` is the weight of one.
    pub fn finish(&mut self, period: Option<f64>) {
        match period.filter(|&period| period > 0.0 && self.measured > 0.0) {
            _ if self.counts_events => {}
            _ if self.exact => self.samples = None,
            Some(period) => {
                self.samples =
                    self.samples.map(|samples| samples.saturating_add((self.measured_in_place / period) as u64))
            }
            None => {}
        }
    }

    /// Whether some weights are below zero.
    pub fn is_signed(&self) -> bool {
        self.losses > 0.0
    }

    /// Whether the file had no whole stacks, so that the cost of a call path is an estimate.
    pub fn has_estimated_paths(&self) -> bool {
        self.has_estimated_paths
    }

    /// What a share is of: the total, with each loss counted as a gain of its size.
    pub fn whole(&self) -> f64 {
        self.total + 2.0 * self.losses
    }

    pub fn share(&self, weight: f64) -> f64 {
        let least = if self.is_signed() { -1.0 } else { 0.0 };
        if self.whole() > 0.0 { (weight / self.whole()).clamp(least, 1.0) } else { 0.0 }
    }

    /// (Σw)²/Σw²: the number of equal samples that would be as precise as these.
    pub fn effective_samples(&self) -> Option<f64> {
        let known = !self.exact && self.samples.is_some() && self.sum_of_squares > 0.0;
        known.then(|| self.total * (self.total - self.measured) / self.sum_of_squares)
    }

    /// The 95% Wilson interval of a weight's share. An exact or uncounted metric has none.
    pub fn interval(&self, weight: f64) -> Option<Interval> {
        let (n, share) = (self.effective_samples()?, self.share(weight));
        let pull = Z_95 * Z_95 / n;
        let centre = (share + pull / 2.0) / (1.0 + pull);
        let half = Z_95 * (share * (1.0 - share) / n + pull / (4.0 * n)).sqrt() / (1.0 + pull);
        Some(Interval { low: (centre - half).clamp(0.0, share), high: (centre + half).clamp(share, 1.0) })
    }

    /// Whether too few samples stand behind a weight to trust its size.
    pub fn is_thin(&self, weight: f64) -> bool {
        self.effective_samples().is_some_and(|n| n * self.share(weight) < THIN_SAMPLES - 1e-6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sampled(rows: &[(f64, u64)]) -> Support {
        let mut support = Support { exact: false, ..Support::default() };
        rows.iter().for_each(|&(weight, count)| support.add(weight, count));
        support
    }

    #[test]
    fn the_least_time_rounds_up() {
        assert_eq!(least_cpu_time_ns(400, 99), Some(4_040_404_041));
        assert_eq!(least_cpu_time_ns(400, 1000), Some(400_000_000));
        assert_eq!([least_cpu_time_ns(400, 0), least_cpu_time_ns(u64::MAX, 99)], [None, None]);
    }

    #[test]
    fn the_half_width_is_unknown_without_samples() {
        assert_eq!([Some(400), Some(0), None].map(half_width_percent), [Some(5.0), None, None]);
    }

    #[test]
    fn wilson_intervals_match_the_formula_worked_by_hand() {
        let support = sampled(&[(100.0, 100)]);
        let Interval { low, high } = support.interval(50.0).unwrap();
        assert!((low - 0.403_832).abs() < 1e-6 && (high - 0.596_168).abs() < 1e-6);
        assert_eq!(support.interval(0.0).unwrap().to_string(), "0.0–3.7%");
        assert_eq!(support.interval(100.0).unwrap().to_string(), "96.3–100.0%");
    }

    #[test]
    fn unequal_weights_count_as_fewer_samples() {
        // Three samples of weight 1 and one of weight 3: 6² / 12.
        assert_eq!(sampled(&[(3.0, 3), (3.0, 1)]).effective_samples(), Some(3.0));
    }

    #[test]
    fn exact_and_uncounted_metrics_have_no_interval() {
        let support = sampled(&[(100.0, 100)]);
        assert!(support.is_thin(9.0) && !support.is_thin(10.0));
        for other in [Support { exact: true, ..support }, Support { samples: None, ..support }] {
            assert_eq!((other.interval(9.0), other.is_thin(9.0)), (None, false));
        }
    }
}
