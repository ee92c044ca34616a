//! Estimates the totals of functions in a cycle of calls, where a file counts each nested call again.
//!
//! What flows through such a function is its total, times the mean number of times that it is on a stack that has it.
//! That mean is found by walks from the roots, which leave each function by each way in proportion to its cost.

use super::Nodes;
use crate::profile::*;

const WALKS: u32 = 4000;
/// Ends the walks early where stacks are thousands deep, or where figures that do not add up leave no way out.
const MOST_STEPS: usize = 2_000_000;

/// Things to pick from, each with the sum of its cost and of those before it.
#[derive(Clone, Default)]
struct Choices(Vec<(u64, Option<FunctionId>)>);

impl Choices {
    fn add(&mut self, cost: u64, next: Option<FunctionId>) {
        let before = self.0.last().map_or(0, |&(sum, _)| sum);
        self.0.push((before + cost, next));
    }

    fn pick(&self, random: &mut fastrand::Rng) -> Option<FunctionId> {
        let &(whole, _) = self.0.last()?;
        let point = random.u64(..whole.max(1));
        self.0.get(self.0.partition_point(|&(sum, _)| sum <= point))?.1
    }
}

#[derive(Clone, Copy, Default)]
struct Visits {
    times: u64,
    walks: u64,
    last_walk: u32,
}

/// Of each function, the cost with its callees. It is exact for one that is in no cycle.
pub(super) fn estimate_totals(nodes: &Nodes) -> Table<FunctionId, u64> {
    let mut roots = Choices::default();
    let mut exits = Table::<FunctionId, Choices>::filled(Choices::default(), nodes.len());
    for (function, node) in nodes.iter() {
        roots.add(node.entry, Some(function));
        exits[function].add(node.own.iter().map(|&(_, cost)| cost).sum(), None);
        for edge in &node.calls {
            exits[function].add(edge.cost, Some(edge.callee));
        }
    }

    // With a fixed seed, a file always gives the same figures.
    let mut random = fastrand::Rng::with_seed(1);
    let mut visits = Table::<FunctionId, Visits>::filled(Visits::default(), nodes.len());
    let mut steps = 0;
    for walk in 1..=WALKS {
        let mut next = roots.pick(&mut random);
        while let Some(function) = next
            && steps < MOST_STEPS
        {
            let seen = &mut visits[function];
            seen.times += 1;
            if seen.last_walk != walk {
                seen.last_walk = walk;
                seen.walks += 1;
            }
            steps += 1;
            next = exits[function].pick(&mut random);
        }
    }

    let mut totals = nodes.map(|node| node.outflow());
    for (function, seen) in visits.iter() {
        if seen.times > seen.walks {
            totals[function] = (totals[function] as f64 * seen.walks as f64 / seen.times as f64) as u64;
        }
    }
    totals
}
