//! Decides when a comparison has gone on for long enough, and which of its rounds are recorded. Its intervals allow for
//! being looked at after any round.

use super::Rules;
use crate::model::Failure;
use emberline_shared::analysis::comparison::{DEFAULT_THRESHOLD_PERCENT, Direction, Headline, Measures, Verdict};
use emberline_shared::profile::{Profile, Rounds};
use emberline_shared::query::{ComparisonQuery, HeadlineQuestion, Query, Session};

/// Fewer rounds bound next to nothing.
pub(super) const LEAST_ROUNDS: usize = 5;
/// While the measures are open, the time is better spent on them, and only one round in this many is recorded.
const ROUNDS_A_RECORDING: usize = 6;
/// A change is known well enough once its interval is no wider than this part of it, to each side.
const MOST_BLUR: f64 = 0.25;

pub(super) struct Settling<'a> {
    rules: &'a Rules,
    /// Comparing the recordings costs more with each round, so it is done at growing distances.
    rounds_at_next_look: usize,
    /// How many rounds there were when there was first an answer.
    rounds_at_answer: Option<usize>,
}

impl<'a> Settling<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        Self { rules, rounds_at_next_look: LEAST_ROUNDS, rounds_at_answer: None }
    }

    fn percent(&self) -> f64 {
        self.rules.threshold_percent.unwrap_or(DEFAULT_THRESHOLD_PERCENT)
    }

    /// Whether the next round is to be recorded.
    pub fn wants_recording(&self, rounds: &Rounds) -> bool {
        let count = rounds.usages.len();
        count < LEAST_ROUNDS || count.is_multiple_of(ROUNDS_A_RECORDING) || !self.waits_for_measures(rounds)
    }

    fn waits_for_measures(&self, rounds: &Rounds) -> bool {
        let Some(measures) = Measures::of(rounds) else { return true };
        if self.rules.metric.is_some() {
            return false;
        }
        let straddles_threshold = |percent: f64| {
            let limit = percent / 100.0;
            let [cpu, elapsed] = [measures.cpu_ns, measures.elapsed_ns]
                .map(|measure| measure.change().interval().map(|ends| ends.map(|end| end / measure.before)));
            cpu.is_none_or(|[low, high]| low <= limit && limit < high) && elapsed.is_none_or(|[low, _]| low <= limit)
        };
        Headline::of_measures(&measures, self.percent()).change == Direction::Unknown
            || self.rules.threshold_percent.is_some_and(straddles_threshold)
            || is_elapsed_open(&measures, self.percent())
    }

    /// Once there is an answer, half as many rounds again may go into making it sharp, and into finding what is to blame.
    pub fn is_settled(
        &mut self,
        rounds: &Rounds,
        comparison: impl FnOnce() -> Result<Profile, Failure>,
    ) -> Result<bool, Failure> {
        let count = rounds.usages.len();
        if count < self.rounds_at_next_look || self.waits_for_measures(rounds) {
            return Ok(false);
        }
        self.rounds_at_next_look = count + 1 + count / 20;

        let mut session = Session::new(comparison()?, None);
        let query = ComparisonQuery { threshold_percent: Some(self.percent()), ..ComparisonQuery::default() };
        let headline = HeadlineQuestion(query.clone()).answer(&mut session);
        let Some((compared, headline)) = query.answer(&mut session).zip(headline) else { return Ok(false) };
        let is_gate_open = self.rules.threshold_percent.is_some() && compared.verdict == Verdict::Inconclusive;
        if headline.change == Direction::Unknown || is_gate_open {
            return Ok(false);
        }
        let is_explained = compared.rows.iter().any(|row| row.significant);
        let is_complete = headline.change == Direction::Same || is_sharp(&headline) && is_explained;
        Ok(is_complete || 2 * count >= 3 * *self.rounds_at_answer.get_or_insert(count))
    }
}

fn is_sharp(headline: &Headline) -> bool {
    let Some((value, [_, high])) = headline.ratio.and_then(|ratio| Some((ratio.value, ratio.interval?))) else {
        return false;
    };
    (high / value).ln() <= MOST_BLUR * value.ln().abs()
}

/// Whether the sides seem to differ in elapsed time by more than CPU time explains, although that is not yet sure.
fn is_elapsed_open(measures: &Measures, percent: f64) -> bool {
    let Some((elapsed, cpu)) = measures.elapsed_ns.ratio.zip(measures.cpu_ns.ratio) else { return false };
    let seems_apart = (elapsed.value / cpu.value).ln().abs() > 2.0 * percent.max(DEFAULT_THRESHOLD_PERCENT) / 100.0;
    let could_follow_cpu = elapsed.interval.is_none_or(|[low, high]| (low..=high).contains(&cpu.value));
    seems_apart && could_follow_cpu
}
