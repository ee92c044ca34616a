//! Cost by source line, for one call path or for all of them.

use super::{Cost, Scope, Tree};
use crate::profile::*;
use crate::sorting::Arrange;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LineCost {
    pub file: FileId,
    pub line: u32,
    pub own: Cost,
    pub total: Cost,
}

pub fn place(frame: &Frame) -> Option<(FileId, u32)> {
    Some((frame.file?, frame.line?.get()))
}

/// The lines of one node, in order of file and line.
pub fn of_node(tree: &Tree, node: NodeId) -> Vec<LineCost> {
    let mut lines = BTreeMap::new();
    for member in tree.members(node) {
        if let Some((file, line)) = place(tree.scope.frame(member.stack)) {
            let empty = LineCost { file, line, own: Cost::default(), total: Cost::default() };
            let cost = lines.entry((file, line)).or_insert(empty);
            cost.own += tree.own_of(member);
            cost.total += member.total;
        }
    }
    lines.into_values().collect()
}

/// The lines of the stacks that `wanted` accepts, on any call path, in order of file and line.
pub fn of_all_paths(scope: &Scope, wanted: impl Fn(StackId) -> bool) -> Vec<LineCost> {
    let tallies = scope.tally_few(|stack| place(scope.frame(stack)).filter(|_| wanted(stack)));
    let mut lines: Vec<_> = tallies
        .into_iter()
        .map(|((file, line), tally)| LineCost { file, line, own: tally.own, total: tally.total })
        .collect();
    lines.arrange_by_key(|cost| (cost.file, cost.line));
    lines
}

/// The line with the most cost under it: where a leaf runs, or where a caller calls.
pub fn costliest(lines: &[LineCost]) -> Option<LineCost> {
    lines.iter().rev().max_by(|a, b| a.total.weight.total_cmp(&b.total.weight)).copied()
}
