//! What a key does to a view, in the page and in the terminal alike.

use super::{Panel, Target, View};
use crate::analysis::{FunctionRef, GroupBy, Order, ShapeFilter, Subtree, Transform, TreeKind};
use crate::profile::FunctionId;

impl View {
    /// Selects something, and shows its source unless its assembly is showing.
    pub fn select(&mut self, target: Target) {
        self.selection = Some(target);
        self.line = None;
        if self.panel != Panel::Assembly {
            self.panel = Panel::Source;
        }
    }

    /// Adds a transform, or removes it if it is there.
    pub fn toggle_transform(&mut self, transform: Transform) {
        let transforms = &mut self.filter.shape.transforms;
        match transforms.iter().position(|other| *other == transform) {
            Some(index) => drop(transforms.remove(index)),
            None => transforms.push(transform),
        }
    }

    pub fn add_transform(&mut self, transform: Transform) {
        let transforms = &mut self.filter.shape.transforms;
        if !transforms.contains(&transform) {
            transforms.push(transform);
        }
        self.zoom = None;
    }

    /// Takes a frame out of the graph. Were it left selected, the next press of the key would take its caller.
    pub fn take_out(&mut self, target: Target, transform: Transform) {
        self.filter.shape.transforms.push(transform);
        self.zoom = None;
        self.selection.take_if(|selected| selected.spot.stack == target.spot.stack);
    }

    /// Where a frame stands for many call paths, its subtree is all of them.
    pub fn focus_on_subtree(&mut self, target: Target, function: FunctionId) {
        let ShapeFilter { group_by, my_code, .. } = self.filter.shape;
        self.add_transform(match target.tree {
            Some(TreeKind::TopDown) => Transform::FocusSubtree(Subtree { stack: target.spot.stack, group_by, my_code }),
            _ => Transform::FocusFunction(FunctionRef::Id(function)),
        });
    }

    /// A label belongs to its metric, so none is kept but a comparison's side.
    pub fn choose_metric(&mut self, name: Option<String>) {
        let side = self.filter.chosen_side();
        self.filter.samples.metric = name;
        self.filter.samples.require_labels(None);
        self.filter = self.filter.on_side(side);
    }

    pub fn toggle_order(&mut self) {
        self.order = if self.order == Order::Heaviest { Order::Alphabetical } else { Order::Heaviest };
    }

    pub fn group_by_next(&mut self) {
        self.filter.shape.group_by = match self.filter.shape.group_by {
            GroupBy::Function => GroupBy::Line,
            GroupBy::Line => GroupBy::File,
            GroupBy::File => GroupBy::Module,
            GroupBy::Module => GroupBy::Function,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::Spot;

    #[test]
    fn a_selection_opens_the_source_unless_assembly_is_showing_and_forgets_the_marked_line() {
        let target = Target { spot: Spot::at(7.into()), tree: None };
        for (before, after) in
            [(Panel::Findings, Panel::Source), (Panel::Closed, Panel::Source), (Panel::Assembly, Panel::Assembly)]
        {
            let mut view = View { panel: before, line: Some(12), ..View::default() };
            view.select(target);
            assert_eq!(view, View { panel: after, selection: Some(target), ..View::default() });
        }
    }
}
