//! Whether a comparison shows a regression, shows that there is none, or cannot tell.

use super::{Change, Changes, MOST_DRIFT, Measures, RISK};
use crate::analysis::Scope;
use crate::profile::{MetricName, StackId};
use crate::quality::UNATTRIBUTED;
use crate::sorting::Arrange;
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

/// A figure that may have grown by too much. All is in percent of the total before.
struct Suspect {
    name: String,
    growth: f64,
    /// The half-width of its interval, which holds together with all the others. Infinite where there is none.
    noise: f64,
    /// That of an interval which holds by itself. A pass needs every figure to be low, so the chances to err do not add up.
    own_noise: f64,
    /// How much of the growth a slower machine could account for.
    drift: f64,
}

impl Suspect {
    fn new(name: String, change: Change, total_before: f64) -> Self {
        let noise = change.noise.map_or(f64::INFINITY, |noise| 100.0 * noise / total_before);
        Self { name, growth: 100.0 * change.growth() / total_before, noise, own_noise: noise, drift: 0.0 }
    }

    fn is_over(&self, percent: f64) -> bool {
        self.growth - self.noise - self.drift > percent + 1e-7
    }

    fn is_under(&self, percent: f64) -> bool {
        self.growth + self.own_noise <= percent + 1e-7
    }

    /// How many times as much would settle it, since noise falls with the root of what is recorded.
    fn factor_needed(&self, percent: f64) -> f64 {
        (self.noise_at(percent) / (percent - self.growth)).powi(2)
    }

    /// The noise that it must overcome, to be surely on its side of a threshold.
    fn noise_at(&self, percent: f64) -> f64 {
        if self.growth > percent && self.noise.is_finite() { self.noise } else { self.own_noise }
    }

    fn sentence(&self, percent: f64) -> String {
        let noise = self.noise_at(percent);
        format!("{} changed by {:+.1}% ± {noise:.1} of the total before", self.name, self.growth)
    }
}

impl Judgement {
    /// `rows` has the largest growth first.
    pub fn of(scope: &Scope, changes: &Changes, total: Change, rows: &[(StackId, Change)], percent: f64) -> Self {
        let shares = total != changes.total(false);
        let measures = if shares { None } else { changes.judged_measures() };
        if let Some(reason) = why_not_judged(scope, total, measures) {
            return Self::new(Verdict::Inconclusive, reason);
        }
        let mut suspects = Vec::new();
        if changes.judges_functions && total.before > 0.0 {
            suspects = match &measures {
                Some(measures) => suspect_shares(scope, changes, measures.cpu_ns.change(), percent),
                None => suspect_functions(scope, changes, rows, shares, percent),
            };
        }

        if let Some(measures) = measures {
            suspects.splice(0..0, suspect_measures(&measures, percent));
        } else {
            let drift = if changes.may_drift && !shares { 100.0 * MOST_DRIFT } else { 0.0 };
            suspects.push(Suspect { drift, ..Suspect::new("The total".into(), total, total.before) });
        }

        if let Some(worst) = suspects.iter().find(|suspect| suspect.is_over(percent)) {
            let reminder = if total.is_significant() && total.growth() < 0.0 { " The total fell." } else { "" };
            let message = format!("{}, which is over {percent}% beyond noise.{reminder}", worst.sentence(percent));
            return Self::new(Verdict::Regression, message);
        }
        suspects.retain(|suspect| !suspect.is_under(percent));
        let by_need = |a: &&Suspect, b: &&Suspect| a.factor_needed(percent).total_cmp(&b.factor_needed(percent));
        // One figure that is surely over settles it. Otherwise all must be surely under.
        let nearest_over = suspects.iter().filter(|suspect| suspect.growth > percent).min_by(by_need);
        match nearest_over.or(suspects.iter().max_by(by_need)) {
            Some(open) => Self::inconclusive(changes, open, percent),
            None if changes.judges_functions => Self::new(
                Verdict::Pass,
                format!("Neither the total nor any function grew by more than {percent}% of the total before."),
            ),
            None => Self::new(Verdict::Pass, format!("The total did not grow by more than {percent}%.")),
        }
    }

    fn new(verdict: Verdict, message: String) -> Self {
        Self { verdict, message, more: None }
    }

    fn inconclusive(changes: &Changes, open: &Suspect, percent: f64) -> Self {
        if open.growth - open.noise > percent {
            let message = format!(
                "{}, which a slower machine or another way of recording can cause too. `emberline compare` runs both \
                 sides in turn, and can tell.",
                open.sentence(percent)
            );
            return Self::new(Verdict::Inconclusive, message);
        }
        let factor = (1.2 * open.factor_needed(percent)).ceil();
        let more = (factor <= MOST_FACTOR).then_some(factor);
        let runs = changes.runs[0].min(changes.runs[1]) as f64;
        let advice = match more {
            Some(more) if changes.measures.is_some() => format!("Give it about {more} times as long, with --max-time."),
            Some(more) if changes.has_spread() => format!(
                "Record about {more} times as much, {} runs a side, or let `emberline compare` go on until it can tell.",
                more * runs
            ),
            Some(more) => {
                format!("Record about {more} times as much, or let `emberline compare` go on until it can tell.")
            }
            None => format!("Record over {MOST_FACTOR} times as much, or choose another threshold."),
        };
        let message = format!("{}, which may be either side of {percent}%. {advice}", open.sentence(percent));
        Self { verdict: Verdict::Inconclusive, message, more }
    }
}

pub(super) fn name_of(scope: &Scope, stack: StackId) -> String {
    clip(&scope.shape.groups[scope.shape.group_of(stack)].label, 100).into()
}

/// Time moves between that row and the functions as the sampler happens to see it, so only the total judges it.
fn is_unattributed(scope: &Scope, stack: StackId) -> bool {
    scope.shape.groups[scope.shape.group_of(stack)].name == UNATTRIBUTED
}

pub(super) fn has_lost_samples(scope: &Scope) -> bool {
    scope.profile.meta.lost_samples.unwrap_or(0) > scope.support.samples.unwrap_or(u64::MAX) / 100
}

fn why_not_judged(scope: &Scope, total: Change, measures: Option<Measures>) -> Option<String> {
    if let Some(measures) = measures {
        let is_lone = measures.cpu_ns.noise.is_none() || measures.cpu_ns.before <= 0.0;
        return is_lone.then(|| "So few rounds cannot show how runs differ. Allow more with --max-time.".into());
    }
    if total.before <= 0.0 || total.after <= 0.0 && scope.metric == MetricName::Cpu.as_str() {
        return Some("One side has no samples. Record for longer, or at a higher frequency.".into());
    }
    if total.noise.is_none() {
        return Some(
            "The files do not say how many samples they rest on, so noise is unknown. Give at least three runs a side."
                .into(),
        );
    }
    has_lost_samples(scope).then(|| {
        let lost = units::counted(scope.profile.meta.lost_samples.unwrap_or(0), "sample");
        format!("{lost} were lost, which may hide or fake a change. Record again with a larger --ring-size.")
    })
}

/// Those whose intervals reach the threshold.
fn suspect_functions(
    scope: &Scope,
    changes: &Changes,
    rows: &[(StackId, Change)],
    shares: bool,
    percent: f64,
) -> Vec<Suspect> {
    let total = changes.total(shares);
    let mut suspects = Vec::new();
    for &(stack, change) in rows {
        let mut suspect = Suspect::new(String::new(), change, total.before);
        if suspect.is_under(percent) || is_unattributed(scope, stack) {
            continue;
        }
        suspect.name = name_of(scope, stack);
        if let Some((_, sums)) = changes.groups.get(&scope.shape.group_of(stack))
            && let Some(noise) = changes.figure(sums, shares).change(RISK).noise
        {
            suspect.own_noise = 100.0 * noise / total.before;
        }
        if changes.may_drift && !shares {
            suspect.drift = 100.0 * drift_beside(change, total) * change.before / total.before;
        }
        suspects.push(suspect);
    }
    suspects
}

/// Where the total has been measured, a function's cost is its share of that. Shares are steady even where the machine
/// is not, so a few recorded runs are enough for them.
fn suspect_shares(scope: &Scope, changes: &Changes, cpu: Change, percent: f64) -> Vec<Suspect> {
    let ratio = cpu.after / cpu.before;
    let total_noise = cpu.noise.map_or(f64::INFINITY, |noise| noise / cpu.before);
    let mut suspects = Vec::new();
    for (stack, share) in changes.rows(true) {
        let with_total = |noise: Option<f64>| {
            noise.map_or(f64::INFINITY, |noise| (noise * ratio.max(1.0)).hypot(share.after * total_noise))
        };
        let (_, sums) = &changes.groups[&scope.shape.group_of(stack)];
        let suspect = Suspect {
            name: String::new(),
            growth: share.after * ratio - share.before,
            noise: with_total(share.noise),
            own_noise: with_total(changes.figure(sums, true).change(RISK).noise),
            drift: 0.0,
        };
        if !suspect.is_under(percent) && !is_unattributed(scope, stack) {
            suspects.push(Suspect { name: format!("By its share of CPU time, {}", name_of(scope, stack)), ..suspect });
        }
    }
    suspects.arrange_by(|a, b| b.growth.total_cmp(&a.growth));
    suspects
}

/// A slower machine slows the rest of the program too. So the rest says how much slower it was, if there is enough of it.
fn drift_beside(function: Change, total: Change) -> f64 {
    let rest_before = total.before - function.before;
    if rest_before < 0.25 * total.before {
        return MOST_DRIFT;
    }
    ((total.after - function.after) / rest_before - 1.0).clamp(0.0, MOST_DRIFT)
}

/// Elapsed time is noisy on a busy machine, so it stands in the way of a pass only if it has surely grown.
fn suspect_measures(measures: &Measures, percent: f64) -> Vec<Suspect> {
    let cpu = measures.cpu_ns.change();
    let mut suspects = vec![Suspect::new("CPU time".into(), cpu, cpu.before)];
    let elapsed = measures.elapsed_ns.change();
    let suspect = Suspect::new("Elapsed time".into(), elapsed, elapsed.before);
    if elapsed.is_significant() && suspect.growth > percent {
        suspects.push(suspect);
    }
    suspects
}
