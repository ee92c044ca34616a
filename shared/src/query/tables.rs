//! The rows of the function table and of the call tree that are in view.

use super::chart::locate_selection;
use super::report::place_of_group;
use super::{Column, Query, Scale, Session, Sort, Target};
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::{base_name, clip};
use crate::view::Fold;
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The call tree starts open along its heaviest path, while a step keeps this share of its caller.
const HOT_PATH_SHARE: f64 = 0.3;
const HOT_PATH_DEPTH: usize = 24;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TableQuery {
    pub filter: Filter,
    pub kind: TableKind,
    /// Narrows the function table; marks rows of the tree.
    pub search: String,
    pub selection: Option<Target>,
    pub rows: Range<u32>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum TableKind {
    Functions(Sort),
    /// With the nodes that the user opened or closed, the latest last.
    Tree(TreeKind, Vec<(Spot, bool)>),
}

#[derive(Serialize, Deserialize)]
pub struct TableRows {
    pub scale: Scale,
    pub count: u32,
    pub first: u32,
    pub rows: Vec<TableRow>,
    pub selected: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct TableRow {
    pub target: Target,
    pub label: String,
    pub place: String,
    pub kind: Kind,
    pub own: f64,
    pub total: f64,
    pub depth: u32,
    /// `None` if it has nothing to open.
    pub open: Option<bool>,
    pub matched: bool,
}

fn place_text(scope: &Scope, group: &Group) -> String {
    let profile = &scope.profile;
    let file_name = |file: FileId| clip(base_name(&profile.files[file].path), 100);
    match place_of_group(scope, group) {
        (Some(file), Some(line)) => format!("{}:{line}", file_name(file)),
        (Some(file), None) => file_name(file).into(),
        (None, _) => clip(classify::package(profile, profile.frames[group.frame].function), 100).into(),
    }
}

impl Query for TableQuery {
    type Answer = TableRows;

    fn answer(&self, session: &mut Session) -> TableRows {
        let toggles = if let TableKind::Tree(_, toggles) = &self.kind { &toggles[..] } else { &[] };
        let fold = |&(spot, is_open): &(Spot, bool)| (spot, if is_open { Fold::Opened } else { Fold::Closed });
        self.with_folds(&Vec::from_iter(toggles.iter().map(fold)), session)
    }
}

/// A table, whose tree has these folds in place of its own toggles.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RowsQuestion(pub TableQuery, pub Vec<(Spot, Fold)>);

impl RowsQuestion {
    pub fn answer(&self, session: &mut Session) -> TableRows {
        self.0.with_folds(&self.1, session)
    }
}

impl TableQuery {
    fn with_folds(&self, folds: &[(Spot, Fold)], session: &mut Session) -> TableRows {
        let (scope, search) = (session.scope(&self.filter), session.search(&self.filter, &self.search));
        let row = |id: GroupId, target, own: Cost, total: Cost| {
            let group = &scope.shape.groups[id];
            let (label, place) = (clip(&group.label, 200).into(), place_text(&scope, group));
            TableRow {
                target,
                label,
                place,
                kind: group.kind,
                own: own.weight,
                total: total.weight,
                depth: 0,
                open: None,
                matched: search.matches[id],
            }
        };
        let (skipped, taken) = (self.rows.start as usize, self.rows.len());
        let (count, rows, selected) = match &self.kind {
            TableKind::Functions(sort) => {
                let groups = session.groups(&self.filter);
                let key = (self.filter.clone(), *sort, self.search.clone());
                let order = session
                    .sortings
                    .get(key, 1, || sorted(&scope, &groups, *sort, |id| self.search.is_empty() || search.matches[id]));
                let chosen = self
                    .selection
                    .and_then(|target| scope.settle(target.spot.stack))
                    .map(|stack| scope.shape.group_of(stack));
                let rows = order.iter().skip(skipped).take(taken).map(|&(id, tally)| TableRow {
                    matched: false,
                    ..row(id, Target { spot: Spot::at(tally.stack), tree: None }, tally.own, tally.total)
                });
                (order.len(), rows.collect(), order.iter().position(|&(id, _)| Some(id) == chosen))
            }
            TableKind::Tree(kind, _) => {
                let tree = session.tree(&self.filter, *kind, Order::Heaviest);
                let tree = &mut *tree.borrow_mut();
                let chosen = self.selection.and_then(|target| locate_selection(tree, target));
                let open = open_nodes(tree, folds, chosen);
                let (mut shown, mut pending) = (Vec::new(), Vec::from_iter(tree.children(Tree::root()).rev()));
                while let Some(node) = pending.pop() {
                    shown.push(node);
                    if open.contains(&node) {
                        pending.extend(tree.children(node).rev());
                    }
                }
                let rows = shown.iter().skip(skipped).take(taken).filter_map(|&id| {
                    let (node, target) = (&tree.nodes[id], Target { spot: tree.spot(id)?, tree: Some(*kind) });
                    let open = tree.has_children(id).then(|| open.contains(&id));
                    Some(TableRow { depth: node.depth - 1, open, ..row(node.group?, target, node.own, node.total) })
                });
                (shown.len(), rows.collect(), shown.iter().position(|&node| Some(node) == chosen))
            }
        };
        TableRows {
            scale: Scale::of(&scope),
            count: count as u32,
            first: self.rows.start,
            rows,
            selected: selected.map(|row| row as u32),
        }
    }
}

fn sorted(
    scope: &Scope,
    groups: &[(GroupId, Tally)],
    sort: Sort,
    wanted: impl Fn(GroupId) -> bool,
) -> Vec<(GroupId, Tally)> {
    let mut rows: Vec<_> = groups.iter().filter(|(id, _)| wanted(*id)).copied().collect();
    match sort.column {
        Column::Own => {}
        Column::Total => rows.arrange_by(|a, b| b.1.total.weight.abs().total_cmp(&a.1.total.weight.abs())),
        Column::Name | Column::Place => {
            let text = |group: &Group| match sort.column {
                Column::Name => group.label.to_lowercase(),
                _ => place_text(scope, group),
            };
            let texts = scope.shape.groups.map(text);
            rows.arrange_by_key(|&(id, _)| &texts[id]);
        }
    }
    if sort.reversed {
        rows.reverse();
    }
    rows
}

fn open_nodes(tree: &mut Tree, folds: &[(Spot, Fold)], selected: Option<NodeId>) -> HashSet<NodeId> {
    let (mut open, mut node) = (HashSet::default(), Tree::root());
    while let Some(child) = tree.children(node).next().filter(|_| open.len() < HOT_PATH_DEPTH && !tree.kind.is_upward())
        && tree.nodes[child].total.weight >= HOT_PATH_SHARE * tree.nodes[node].total.weight
    {
        open.insert(child);
        node = child;
    }
    for &(spot, fold) in folds {
        match fold {
            Fold::Opened => open.extend(tree.locate(spot)),
            Fold::Closed => drop(tree.locate(spot).map(|node| open.remove(&node))),
            Fold::Revealed => {
                let node = locate_selection(tree, Target { spot, tree: Some(tree.kind) });
                open.extend(node.into_iter().flat_map(|node| tree.ancestry(node).skip(1)));
            }
        }
    }
    open.extend(selected.into_iter().flat_map(|node| tree.ancestry(node).skip(1)));
    open
}
