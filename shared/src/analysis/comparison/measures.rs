//! Elapsed time, CPU time and peak memory, from the runs that nothing watched.

use super::estimate::{Design, Estimate, Figure, Ratio};
use super::{Change, RISK};
use crate::profile::{Rounds, Usage};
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
    fn of(rounds: &Rounds, read: fn(&Usage) -> u64) -> Self {
        let side =
            |side: usize| Estimate::of_measured(rounds.usages.iter().map(|round| read(&round[side]) as f64).collect());
        let figure = Figure { before: side(0), after: side(1), design: Design::of(rounds), is_counted: false };
        let Change { before, after, noise } = figure.change(RISK);
        Self { before, after, noise, ratio: figure.ratio(RISK) }
    }

    pub fn change(&self) -> Change {
        Change { before: self.before, after: self.after, noise: self.noise }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Measures {
    pub rounds: usize,
    pub elapsed_ns: Measure,
    pub cpu_ns: Measure,
    pub peak_bytes: Measure,
}

impl Measures {
    /// `None` without any round.
    pub fn of(rounds: &Rounds) -> Option<Self> {
        (!rounds.usages.is_empty()).then(|| Self {
            rounds: rounds.usages.len(),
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
