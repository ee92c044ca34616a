//! Detects a program whose rhythm is in step with the sampler.
//!
//! One clock cannot: work that repeats at its rate is met at the same point every time, and looks
//! like work that never moves. A recording therefore uses two clocks whose rates have no common
//! rhythm. A program can keep step with only one, and then the two disagree.

use crate::profile::{FunctionId, LabelKey, Profile, StackId, Table};

/// Chance alone passes six standard errors about once in 500 million comparisons.
const LEAST_STANDARD_ERRORS: f64 = 6.0;
/// Smaller differences change no conclusion, however certain they are.
const LEAST_DIFFERENCE: f64 = 0.03;
/// Fewer samples from a clock do not bear the normal approximation.
const LEAST_SAMPLES: f64 = 30.0;

pub struct Disagreement {
    pub function: FunctionId,
    /// Its share of the samples by each clock.
    pub shares: [f64; 2],
}

/// The call on which the clocks disagree most, if they disagree beyond chance.
pub fn find(profile: &Profile, metric: &str) -> Option<Disagreement> {
    let (stream, _) = profile.streams_of(metric).next()?;
    let clocks = &stream.label(LabelKey::Clock)?.values;
    let mut by_stack: Table<StackId, [f64; 2]> = Table::filled([0.0; 2], profile.stacks.len());
    let mut totals = [0.0; 2];
    for (row, &stack) in stream.stack.iter().enumerate() {
        let clock = usize::from(clocks[row] != clocks[0]);
        by_stack[stack][clock] += stream.count(row) as f64;
        totals[clock] += stream.count(row) as f64;
    }
    if totals[0].min(totals[1]) < LEAST_SAMPLES {
        return None;
    }

    // Tested both ways: each function's own samples, and all the samples under each call.
    let mut own: Table<FunctionId, [f64; 2]> = Table::filled([0.0; 2], profile.functions.len());
    let add = |sum: &mut [f64; 2], [a, b]: [f64; 2]| *sum = [sum[0] + a, sum[1] + b];
    by_stack.iter().for_each(|(stack, &counts)| add(&mut own[profile.leaf(stack).function], counts));
    for (id, stack) in profile.stacks.iter().rev() {
        if let (Some(parent), counts) = (stack.parent, by_stack[id]) {
            add(&mut by_stack[parent], counts);
        }
    }
    let calls = by_stack.iter().map(|(stack, counts)| (profile.leaf(stack).function, counts));
    let difference = |found: &Disagreement| (found.shares[0] - found.shares[1]).abs();
    let beyond_chance = |(function, &[a, b]): (FunctionId, &[f64; 2])| {
        let found = Disagreement { function, shares: [a / totals[0], b / totals[1]] };
        let pooled = (a + b) / (totals[0] + totals[1]);
        let error = (pooled * (1.0 - pooled) * (1.0 / totals[0] + 1.0 / totals[1])).sqrt();
        (difference(&found) > LEAST_DIFFERENCE.max(LEAST_STANDARD_ERRORS * error)).then_some(found)
    };
    own.iter().chain(calls).filter_map(beyond_chance).max_by(|a, b| difference(a).total_cmp(&difference(b)))
}
