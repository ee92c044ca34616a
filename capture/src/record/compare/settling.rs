//! Decides when a comparison has gone on for long enough. Its intervals allow for being looked at after any round.

use super::Rules;
use crate::model::Failure;
use emberline_shared::analysis::comparison::{DEFAULT_THRESHOLD_PERCENT, Direction, Headline, Measures, Verdict};
use emberline_shared::profile::{Profile, Round};
use emberline_shared::quality::noise::PAIRS_AT_FIRST_LOOK;
use emberline_shared::query::{ComparisonQuery, HeadlineQuestion, Query, Session};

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
        Self { rules, rounds_at_next_look: PAIRS_AT_FIRST_LOOK, rounds_at_answer: None }
    }

    /// Once there is an answer, as many rounds again may go into making it sharp, and into finding the function to blame.
    pub fn is_settled(
        &mut self,
        rounds: &[Round],
        comparison: impl FnOnce() -> Result<Profile, Failure>,
    ) -> Result<bool, Failure> {
        let percent = self.rules.threshold_percent.unwrap_or(DEFAULT_THRESHOLD_PERCENT);
        if rounds.len() < self.rounds_at_next_look {
            return Ok(false);
        }
        self.rounds_at_next_look = rounds.len() + 1 + rounds.len() / 10;

        let mut session = Session::new(comparison()?, None);
        let query = ComparisonQuery { threshold_percent: Some(percent), ..ComparisonQuery::default() };
        let headline = HeadlineQuestion(query.clone()).answer(&mut session);
        let Some((compared, headline)) = query.answer(&mut session).zip(headline) else { return Ok(false) };
        let is_gate_open = self.rules.threshold_percent.is_some() && compared.verdict == Verdict::Inconclusive;
        if headline.change == Direction::Unknown || is_gate_open || is_elapsed_open(&headline, percent) {
            return Ok(false);
        }
        let is_explained = compared.rows.iter().any(|row| row.significant);
        let is_complete = headline.change == Direction::Same || is_sharp(&headline) && is_explained;
        Ok(is_complete || rounds.len() >= 2 * *self.rounds_at_answer.get_or_insert(rounds.len()))
    }
}

fn is_sharp(headline: &Headline) -> bool {
    let Some((value, [_, high])) = headline.ratio.and_then(|ratio| Some((ratio.value, ratio.interval?))) else {
        return false;
    };
    (high / value).ln() <= MOST_BLUR * value.ln().abs()
}

/// Whether the sides seem to differ in elapsed time by more than CPU time explains, although that is not yet sure.
fn is_elapsed_open(headline: &Headline, percent: f64) -> bool {
    let Some(Measures { elapsed_ns, cpu_ns, .. }) = headline.measured else { return false };
    let Some((elapsed, cpu)) = elapsed_ns.ratio.zip(cpu_ns.ratio) else { return false };
    let seems_apart = (elapsed.value / cpu.value).ln().abs() > 2.0 * percent.max(DEFAULT_THRESHOLD_PERCENT) / 100.0;
    let could_follow_cpu = elapsed.interval.is_none_or(|[low, high]| (low..=high).contains(&cpu.value));
    seems_apart && could_follow_cpu
}
