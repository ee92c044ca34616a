//! One figure on both sides of a comparison, and how much of its change can be chance.

use super::Change;
use crate::profile::Rounds;
use crate::quality::noise;
use serde::{Deserialize, Serialize};

/// What one side's runs say of a figure.
#[derive(Clone)]
pub(super) struct Estimate {
    pub mean: f64,
    /// The variance that the mean has from being sampled.
    pub sampling_variance: f64,
    pub runs: Vec<f64>,
}

impl Estimate {
    pub fn of_measured(runs: Vec<f64>) -> Self {
        Self { mean: runs.iter().sum::<f64>() / runs.len() as f64, sampling_variance: 0.0, runs }
    }

    fn scaled(&self, factor: f64) -> Self {
        Self {
            mean: self.mean * factor,
            sampling_variance: self.sampling_variance * factor * factor,
            runs: self.runs.iter().map(|run| run * factor).collect(),
        }
    }
}

/// After, divided by before.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ratio {
    pub value: f64,
    /// `None` where noise is unknown.
    pub interval: Option<[f64; 2]>,
}

/// How the runs came about.
#[derive(Clone, Copy)]
pub(super) enum Design {
    Apart,
    /// Those of the same number were made together, for as long as the answer was open or until a limit.
    Paired {
        has_met_limit: bool,
    },
}

impl Design {
    pub fn of(rounds: &Rounds) -> Self {
        if rounds.usages.is_empty() { Self::Apart } else { Self::Paired { has_met_limit: rounds.has_met_limit } }
    }
}

pub(super) struct Figure {
    pub before: Estimate,
    pub after: Estimate,
    pub design: Design,
    /// Whether the sampling variances are known.
    pub is_counted: bool,
}

impl Figure {
    /// `tails` is the chance that the interval misses the truth.
    pub fn change(&self, tails: f64) -> Change {
        Change { before: self.before.mean, after: self.after.mean, noise: self.noise_against(&self.before, tails) }
    }

    /// `None` if a side has nothing.
    pub fn ratio(&self, tails: f64) -> Option<Ratio> {
        if self.before.mean <= 0.0 || self.after.mean <= 0.0 {
            return None;
        }
        let value = self.after.mean / self.before.mean;
        // Once before is scaled to the size of after, the noise of their difference is that of the ratio.
        let noise = self.noise_against(&self.before.scaled(value), tails);
        let factor = noise.map(|noise| (noise / self.after.mean).exp()).filter(|factor| factor.is_finite());
        let mut interval = factor.map(|factor| [value / factor, value * factor]);
        // With few runs the two can disagree, and the ratio must not claim what the difference beside it does not.
        if !self.change(tails).is_significant() {
            interval = interval.map(|[low, high]| [low.min(1.0), high.max(1.0)]);
        }
        Some(Ratio { value, interval })
    }

    fn noise_against(&self, before: &Estimate, tails: f64) -> Option<f64> {
        let after = &self.after;
        let sampling = (before.sampling_variance + after.sampling_variance).sqrt() * noise::normal_quantile(tails);
        if let Design::Paired { has_met_limit } = self.design
            && after.runs.len() > 1
        {
            let differences = Vec::from_iter(after.runs.iter().zip(&before.runs).map(|(after, before)| after - before));
            return noise::paired_half_width(&differences, tails, has_met_limit).map(|spread| spread.max(sampling));
        }
        match noise::spread_half_width([&before.runs, &after.runs], tails) {
            Some(spread) => Some(spread.max(sampling)),
            None => self.is_counted.then_some(sampling),
        }
    }
}
