//! Writes folded stacks.

use crate::analysis::{Filter, Order, Scope, Tree, TreeKind};
use crate::profile::{Profile, Weights};
use crate::text::printable;
use std::io::{self, Write};
use std::rc::Rc;

/// Readers of folded stacks take the numbers for samples. So where the filter names no metric, and the default one has
/// a period, weights are written in periods. A count of rows would not do, since a recording's rows differ in weight.
pub(crate) fn sample_period(profile: &Profile, filter: &Filter) -> Option<f64> {
    // A comparison's periods are divided among its runs. Both sides get the first one's, so that their counts compare.
    let runs = profile.meta.sides.as_ref().map_or(1, |sides| sides[0].runs);
    match profile.metrics()[0].weights {
        Weights::PerSample(period) if period > 0.0 && filter.samples.metric.is_none() => Some(period * runs as f64),
        _ => None,
    }
}

/// One line for each call path, in alphabetical order. With a period, the numbers are whole periods.
pub(crate) fn write_folded(scope: Rc<Scope>, period: Option<f64>, out: &mut dyn Write) -> io::Result<()> {
    // What rounding leaves over goes to the next line, which keeps the sum under every call path within one period.
    let mut remainder = 0.0;
    let mut tree = Tree::new(scope, TreeKind::TopDown, Order::Alphabetical);
    let mut path = String::new();
    // Each node that is still to be written, with the length of its caller's path.
    let mut pending = vec![(Tree::root(), 0)];
    while let Some((node, caller_length)) = pending.pop() {
        path.truncate(caller_length);
        if let Some(group) = tree.nodes[node].group {
            if caller_length > 0 {
                path.push(';');
            }
            // The format has no escape for its separator.
            path += &printable(&tree.scope.shape.groups[group].name).replace(';', ":");
        }
        let mut weight = tree.nodes[node].own.weight;
        if let Some(period) = period
            && weight > 0.0
        {
            let periods = weight / period + remainder;
            weight = periods.round();
            remainder = periods - weight;
        }
        if weight > 0.0 {
            writeln!(out, "{} {weight}", if path.is_empty() { "[no stack]" } else { &path })?;
        }
        pending.extend(tree.children(node).rev().map(|child| (child, path.len())));
    }
    Ok(())
}
