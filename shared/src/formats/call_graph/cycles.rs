//! Takes the cycles out of a graph of calls.

use super::{Nodes, Recursion};
use crate::profile::*;
use crate::sorting::Arrange;

/// Cancelling is quadratic at its worst. Past this much work, the cycles that are left are simply cut.
const MOST_STEPS_AN_EDGE: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    /// At this depth of the walk.
    OnPath(usize),
    Done,
}

/// Takes out of each cycle the cost that only goes round it. Every function keeps its balance, so the calls into and
/// out of a cycle keep their figures.
pub(super) fn cancel(nodes: &mut Nodes) {
    let mut steps_left = MOST_STEPS_AN_EDGE * nodes.rows().iter().map(|node| node.calls.len()).sum::<usize>();
    let mut marks = Table::<FunctionId, Mark>::filled(Mark::Unseen, nodes.len());
    // The edge by which the walk leaves each function. Those before it are empty, or lead to no cycle.
    let mut current = Table::<FunctionId, usize>::filled(0, nodes.len());
    'walks: for start in nodes.ids() {
        let mut path = vec![start];
        marks[start] = Mark::OnPath(0);
        while let Some(&function) = path.last() {
            let Some(&edge) = nodes[function].calls.get(current[function]) else {
                marks[function] = Mark::Done;
                path.pop();
                continue;
            };
            match marks[edge.callee] {
                _ if edge.cost == 0 => current[function] += 1,
                Mark::Done => current[function] += 1,
                Mark::Unseen => {
                    marks[edge.callee] = Mark::OnPath(path.len());
                    path.push(edge.callee);
                }
                Mark::OnPath(depth) => {
                    let cycle = &path[depth..];
                    if cycle.len() > steps_left {
                        break 'walks;
                    }
                    steps_left -= cycle.len();
                    let first_emptied = drain(nodes, cycle, &current);
                    for left in path.drain(depth + first_emptied + 1..) {
                        marks[left] = Mark::Unseen;
                    }
                }
            }
        }
    }
    for node in nodes.rows_mut() {
        node.calls.retain(|edge| edge.cost > 0);
    }
}

/// Takes the cost of a cycle's lightest edge from all its edges. Gives the place of the first that is then empty.
fn drain(nodes: &mut Nodes, cycle: &[FunctionId], current: &Table<FunctionId, usize>) -> usize {
    let costs = cycle.iter().map(|&function| nodes[function].calls[current[function]].cost);
    let (place, least) = costs.enumerate().min_by_key(|&(_, cost)| cost).unwrap_or_default();
    for &function in cycle {
        nodes[function].calls[current[function]].cost -= least;
    }
    place
}

/// Removes each edge that closes a cycle, on a walk from the costliest roots. Gives the functions, callers first.
pub(super) fn cut_and_order(nodes: &mut Nodes, recursion: Recursion) -> Vec<FunctionId> {
    let rank = |function: FunctionId| match recursion {
        Recursion::CountedEachTime => nodes[function].entry,
        Recursion::CountedOnce => nodes[function].stated_total.unwrap_or(0),
    };
    let mut starts = Vec::from_iter(nodes.ids());
    starts.arrange_by(|&a, &b| rank(b).cmp(&rank(a)));

    let mut marks = Table::<FunctionId, Mark>::filled(Mark::Unseen, nodes.len());
    let mut finished = Vec::new();
    for start in starts {
        if marks[start] != Mark::Unseen {
            continue;
        }
        marks[start] = Mark::OnPath(0);
        // Each function of the walk, with the number of its edges that have been followed.
        let mut path = vec![(start, 0)];
        while let Some((function, followed)) = path.pop() {
            let Some(edge) = nodes[function].calls.get_mut(followed) else {
                nodes[function].calls.retain(|edge| edge.cost > 0);
                marks[function] = Mark::Done;
                finished.push(function);
                continue;
            };
            path.push((function, followed + 1));
            match marks[edge.callee] {
                Mark::OnPath(_) => edge.cost = 0,
                Mark::Done => {}
                Mark::Unseen => {
                    marks[edge.callee] = Mark::OnPath(path.len());
                    path.push((edge.callee, 0));
                }
            }
        }
    }
    finished.reverse();
    finished
}
