//! The answer that a comparison leads with: faster, slower, the same, or cannot tell.

use super::estimate::Ratio;
use super::gate::{DEFAULT_THRESHOLD_PERCENT, has_lost_samples, name_of};
use super::measures::Measures;
use super::{Change, Changes, MOST_DRIFT, TOTAL_RISK, amount};
use crate::analysis::Scope;
use crate::profile::MetricName;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Faster,
    Slower,
    Same,
    Unknown,
}

impl Direction {
    /// A change that is sure but tiny counts as the same.
    fn of(ratio: Option<Ratio>, percent: f64) -> Self {
        let Some([low, high]) = ratio.and_then(|ratio| ratio.interval) else { return Self::Unknown };
        let is_within = |percent: f64| low >= 1.0 - percent / 100.0 && high <= 1.0 + percent / 100.0;
        if is_within(percent.min(DEFAULT_THRESHOLD_PERCENT)) {
            Self::Same
        } else if high < 1.0 {
            Self::Faster
        } else if low > 1.0 {
            Self::Slower
        } else if is_within(percent) {
            Self::Same
        } else {
            Self::Unknown
        }
    }

    pub fn is_change(self) -> bool {
        matches!(self, Self::Faster | Self::Slower)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Headline {
    pub change: Direction,
    /// Such as "1.7× faster (1.6–1.8) in CPU time".
    pub headline: String,
    /// Whole sentences, on what the headline alone would hide.
    pub remarks: Vec<String>,
    pub ratio: Option<Ratio>,
    pub measured: Option<Measures>,
}

impl Headline {
    /// `percent` is the largest change that counts as none.
    pub fn of(scope: &Scope, changes: &Changes, percent: f64) -> Self {
        let mut answer = match changes.judged_measures() {
            Some(measures) => Self::of_measures(&measures, percent),
            None => Self::of_profile(scope, changes, percent),
        };
        answer.measured = changes.measures;
        if answer.change == Direction::Faster {
            answer.remarks.extend(moved_work(scope, changes, percent));
        }
        answer
    }

    /// CPU time is the steadier figure, so it leads, unless elapsed time has clearly gone another way.
    pub fn of_measures(measures: &Measures, percent: f64) -> Self {
        let cpu = Self::of_ratio(measures.cpu_ns.ratio, percent, &Wording::time("CPU time"));
        let elapsed = Self::of_ratio(measures.elapsed_ns.ratio, percent, &Wording::time("elapsed time"));
        let [cpu_ends, elapsed_ends] = [cpu.ratio, elapsed.ratio].map(|ratio| ratio.and_then(|ratio| ratio.interval));
        let margin = 1.0 + DEFAULT_THRESHOLD_PERCENT / 100.0;
        let are_apart = cpu_ends
            .zip(elapsed_ends)
            .is_some_and(|([cpu_low, cpu_high], [low, high])| low > cpu_high * margin || high * margin < cpu_low);
        let has_clearly_changed = elapsed_ends.is_some_and(|[low, high]| low > margin || high * margin < 1.0);
        let (mut leading, other) = if are_apart || has_clearly_changed && elapsed.change != cpu.change {
            if elapsed.change.is_change() { (elapsed, Some(cpu)) } else { (cpu, Some(elapsed)) }
        } else {
            (cpu, None)
        };
        leading.remarks.extend(other.map(|other| format!("{}.", other.headline)));
        leading.measured = Some(*measures);
        leading
    }

    fn of_profile(scope: &Scope, changes: &Changes, percent: f64) -> Self {
        let unknown = |headline: &str| Self::new(Direction::Unknown, headline.into(), None);
        if scope.unit == "percent" {
            return unknown("Cannot tell which is faster: only shares are compared");
        }
        if has_lost_samples(scope) {
            return unknown("Cannot tell: too many samples were lost");
        }
        let of_whole = Wording::of(scope);
        let part = format!("the chosen part of {}", of_whole.subject);
        let wording = if changes.is_whole { of_whole } else { Wording { subject: &part, ..of_whole } };
        let ratio = changes.figure(&changes.whole, false).ratio(TOTAL_RISK);
        let answer = Self::of_ratio(ratio, percent, &wording);
        if !changes.may_drift || answer.change == Direction::Same {
            return answer;
        }
        let widen = |[low, high]: [f64; 2]| [low / (1.0 + MOST_DRIFT), high * (1.0 + MOST_DRIFT)];
        Self::of_ratio(ratio.map(|ratio| Ratio { interval: ratio.interval.map(widen), ..ratio }), percent, &wording)
    }

    fn of_ratio(ratio: Option<Ratio>, percent: f64, wording: &Wording) -> Self {
        let change = Direction::of(ratio, percent);
        let Wording { subject, less, more } = wording;
        let text = match (ratio, change) {
            (None, _) => format!("Cannot tell: one side has no {subject}"),
            (Some(Ratio { value, interval: None }), _) => {
                format!("Cannot tell: {} in {subject}, but noise is unknown", signed_percent(value))
            }
            (Some(Ratio { value, interval: Some([low, high]) }), Direction::Faster) => {
                format!("{} in {subject}", times(value.recip(), [high.recip(), low.recip()], less))
            }
            (Some(Ratio { value, interval: Some(ends) }), Direction::Slower) => {
                format!("{} in {subject}", times(value, ends, more))
            }
            (Some(Ratio { interval: Some(ends), .. }), Direction::Same) => {
                format!("The same within {percent}% ({}) in {subject}", ends.map(signed_percent).join(" to "))
            }
            (Some(Ratio { interval: Some(ends), .. }), Direction::Unknown) => {
                format!("Cannot tell: anything from {} in {subject}", ends.map(signed_percent).join(" to "))
            }
        };
        Self::new(change, text, ratio)
    }

    fn new(change: Direction, headline: String, ratio: Option<Ratio>) -> Self {
        Self { change, headline, remarks: Vec::new(), ratio, measured: None }
    }
}

/// How a change of one figure is spoken of.
struct Wording<'a> {
    subject: &'a str,
    less: &'static str,
    more: &'static str,
}

impl<'a> Wording<'a> {
    fn time(subject: &'a str) -> Self {
        Self { subject, less: "faster", more: "slower" }
    }

    fn of(scope: &'a Scope) -> Self {
        match MetricName::parse(&scope.metric) {
            Some(MetricName::Cpu) => Self::time("CPU time"),
            Some(MetricName::Wall) => Self::time("wall time"),
            name if scope.unit == "bytes" || matches!(name, Some(MetricName::Calls | MetricName::PageFaults)) => {
                Self { subject: &scope.metric, less: "lower", more: "higher" }
            }
            _ => Self::time(&scope.metric),
        }
    }
}

fn signed_percent(ratio: f64) -> String {
    format!("{:+.1}%", 100.0 * (ratio - 1.0)).replace('-', "−")
}

/// The ends are rounded outwards, so that the printed interval holds the computed one.
fn times(factor: f64, [low, high]: [f64; 2], word: &str) -> String {
    let digits = match factor {
        20.0.. => 0,
        1.5.. if high - low >= 0.1 && low >= 1.1 => 1,
        _ => 2,
    };
    let scale = 10f64.powi(digits as i32);
    let low = (low * scale).floor() / scale;
    let high = (high * scale).ceil() / scale;
    format!("{factor:.digits$}× {word} ({low:.digits$}–{high:.digits$})")
}

/// Names the function that grew most, if the whole fell although that one would fail the gate.
fn moved_work(scope: &Scope, changes: &Changes, percent: f64) -> Option<String> {
    let total = changes.total(false);
    let &(stack, grown) = changes.rows(false).first()?;
    let is_large = grown.is_significant() && grown.growth() > total.before * percent / 100.0;
    if !is_large || total.growth() >= 0.0 || !changes.judges_functions {
        return None;
    }
    let size = |change: Change| amount(change.growth().abs(), &scope.unit);
    let name = name_of(scope, stack);
    Some(format!("Work moved: {name} grew by {}, and the whole still fell by {}.", size(grown), size(total)))
}
