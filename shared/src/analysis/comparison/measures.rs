//! Elapsed time, CPU time and peak memory, from the runs that nothing watched.

use super::estimate::{Estimate, Figure, Ratio};
use super::{Change, TOTAL_RISK};
use crate::profile::{Round, Usage};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measure {
    pub before: f64,
    pub after: f64,
    pub noise: Option<f64>,
    pub ratio: Option<Ratio>,
}

impl Measure {
    fn of(rounds: &[Round], read: fn(&Usage) -> u64) -> Self {
        let side = |side: usize| Estimate::of_measured(rounds.iter().map(|round| read(&round[side]) as f64).collect());
        let figure = Figure { before: side(0), after: side(1), is_paired: true, is_counted: false };
        let Change { before, after, noise } = figure.change(TOTAL_RISK);
        Self { before, after, noise, ratio: figure.ratio(TOTAL_RISK) }
    }

    pub fn change(&self) -> Change {
        Change { before: self.before, after: self.after, noise: self.noise }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measures {
    pub elapsed_ns: Measure,
    pub cpu_ns: Measure,
    pub peak_bytes: Measure,
}

impl Measures {
    /// `None` without any round.
    pub fn of(rounds: &[Round]) -> Option<Self> {
        (!rounds.is_empty()).then(|| Self {
            elapsed_ns: Measure::of(rounds, |usage| usage.elapsed_ns),
            cpu_ns: Measure::of(rounds, |usage| usage.cpu_ns),
            peak_bytes: Measure::of(rounds, |usage| usage.peak_bytes),
        })
    }

    /// Each with its title and its unit.
    pub fn listed(&self) -> [(&'static str, &'static str, Measure); 3] {
        [
            ("Elapsed time", "nanoseconds", self.elapsed_ns),
            ("CPU time", "nanoseconds", self.cpu_ns),
            ("Peak memory", "bytes", self.peak_bytes),
        ]
    }
}
