//! Whether a comparison shows a regression, shows that there is none, or cannot tell.

use super::{Change, Changes};
use crate::analysis::Scope;
use crate::profile::{MetricName, StackId};
use crate::text::{clip, units};
use serde::{Deserialize, Serialize};

pub const DEFAULT_THRESHOLD_PERCENT: f64 = 5.0;
/// Past this multiple of what was recorded, asking for more is no advice.
const MOST_FACTOR: f64 = 50.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Regression,
    Inconclusive,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "Pass",
            Self::Regression => "Regression",
            Self::Inconclusive => "Inconclusive",
        }
    }
}

pub struct Judgement {
    pub verdict: Verdict,
    pub message: String,
    /// How many times as much should settle it.
    pub more: Option<f64>,
}

impl Judgement {
    /// `rows` has the largest growth first.
    pub fn of(scope: &Scope, changes: &Changes, total: Change, rows: &[(StackId, Change)], percent: f64) -> Self {
        let said = |verdict, message| Self { verdict, message, more: None };
        let limit = total.before * percent / 100.0;
        let all = || rows.iter().map(|(stack, change)| (Some(*stack), *change)).chain([(None, total)]);
        let grew = |(stack, change): (Option<StackId>, Change)| {
            let name = stack
                .map_or("The total".into(), |stack| clip(&scope.shape.groups[scope.shape.group_of(stack)].label, 100));
            let [growth, noise] =
                [change.growth(), change.noise.unwrap_or(0.0)].map(|value| 100.0 * value / total.before);
            format!("{name} changed by {growth:+.1}% ± {noise:.1} of the total before")
        };
        let (lost, kept) = (scope.profile.meta.lost_samples.unwrap_or(0), scope.support.samples.unwrap_or(u64::MAX));
        if total.before <= 0.0 || total.after <= 0.0 && scope.metric == MetricName::Cpu.as_str() {
            return said(
                Verdict::Inconclusive,
                "One side has no samples. Record for longer, or at a higher frequency.".into(),
            );
        } else if total.noise.is_none() {
            return said(Verdict::Inconclusive, "The files do not say how many samples they rest on, so noise is unknown. Give at least three runs a side.".into());
        } else if lost > kept / 100 {
            return said(
                Verdict::Inconclusive,
                format!(
                    "{} were lost, which may hide or fake a change. Record again with a larger --ring-size.",
                    units::counted(lost, "sample")
                ),
            );
        }
        let passes =
            |end: usize, change: &Change| change.interval().is_some_and(|ends| ends[end] > limit + 1e-9 * total.before);
        if let Some(worst) = all().find(|(_, change)| passes(0, change)) {
            return said(Verdict::Regression, format!("{}, which is over {percent}% beyond noise.", grew(worst)));
        }
        // Noise falls with the root of what is recorded.
        let factor = |change: &Change| (change.noise.unwrap_or(0.0) / (limit - change.growth())).powi(2);
        let Some(open) =
            all().filter(|(_, change)| passes(1, change)).max_by(|a, b| factor(&a.1).total_cmp(&factor(&b.1)))
        else {
            return said(
                Verdict::Pass,
                format!("Neither the total nor any function grew by more than {percent}% of the total before."),
            );
        };
        let over =
            all().filter(|(_, change)| change.growth() > limit).min_by(|a, b| factor(&a.1).total_cmp(&factor(&b.1)));
        let open = over.unwrap_or(open);
        let (more, runs) = (
            Some((1.2 * factor(&open.1)).ceil()).filter(|&more| more <= MOST_FACTOR),
            changes.runs[0].min(changes.runs[1]) as f64,
        );
        let advice = match more {
            Some(more) if changes.has_spread() => {
                format!("Record about {more} times as much: {} runs a side.", more * runs)
            }
            Some(more) => format!(
                "Record about {more} times as much, best as several runs: `emberline record --repeat {}`.",
                more.max(5.0)
            ),
            None => format!("Record over {MOST_FACTOR} times as much, or choose another threshold."),
        };
        Self {
            verdict: Verdict::Inconclusive,
            message: format!("{}, which may be either side of {percent}%. {advice}", grew(open)),
            more,
        }
    }
}
