//! Writes folded stacks.

use crate::analysis::{Filter, Order, Scope, Tree, TreeKind};
use crate::profile::{MetricName, Profile, Weights};
use crate::text::printable;
use std::io::{self, Write};
use std::rc::Rc;

/// Readers of folded stacks take the numbers for samples. So this asks for the count of samples, where they all weigh
/// the same and the filter names no metric.
pub(crate) fn counting_samples(profile: &Profile, filter: &Filter) -> Filter {
    let mut counting = filter.clone();
    if matches!(profile.metrics()[0].weights, Weights::PerSample(_)) {
        counting.samples.metric.get_or_insert(MetricName::Samples.to_string());
    }
    counting
}

/// One line for each call path, in alphabetical order.
pub(crate) fn write_folded(scope: Rc<Scope>, out: &mut dyn Write) -> io::Result<()> {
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
        if tree.nodes[node].own.weight > 0.0 {
            writeln!(out, "{} {}", if path.is_empty() { "[no stack]" } else { &path }, tree.nodes[node].own.weight)?;
        }
        pending.extend(tree.children(node).rev().map(|child| (child, path.len())));
    }
    Ok(())
}
