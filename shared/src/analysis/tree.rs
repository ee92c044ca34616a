//! Call trees, grown only where somebody looks.
//!
//! A node is a set of stacks that share no sample. Its children are those stacks' callees, or their
//! callers, grouped. That one rule gives the top-down tree, the inverted one, and both halves of a
//! sandwich, and an inverted tree never costs samples × depth up front.

use super::{Cost, Scope};
use crate::profile::*;
use crate::sorting::{Arrange, order_of_keys};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::rc::Rc;

/// About 500 MB. Only an inverted tree of very deep, very varied stacks gets there.
const MOST_MEMBERS: usize = 20_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TreeKind {
    TopDown,
    BottomUp,
    /// Of the group that this stack's frame is in, wherever it is called.
    Callees(StackId),
    Callers(StackId),
}

impl TreeKind {
    pub fn is_upward(self) -> bool {
        matches!(self, Self::BottomUp | Self::Callers(_))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Order {
    #[default]
    Alphabetical,
    Heaviest,
}

/// Names a node by stacks of the profile, so that it is short and outlives a change of filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Spot {
    pub stack: StackId,
    /// In an upward tree, the stack at which the walk up to `stack` began.
    pub from: Option<StackId>,
}

impl Spot {
    pub fn at(stack: StackId) -> Self {
        Self { stack, from: None }
    }
}

#[derive(Clone, Copy)]
pub struct Member {
    pub stack: StackId,
    from: StackId,
    pub total: Cost,
    extent: f64,
}

pub struct Node {
    /// `None` at the root.
    pub group: Option<GroupId>,
    pub parent: Option<NodeId>,
    pub depth: u32,
    /// The weight to the left of it, in its tree's order.
    pub offset: f64,
    pub own: Cost,
    pub total: Cost,
    extent: f64,
    members: Range<usize>,
    children: Option<Range<usize>>,
}

impl Node {
    /// Its width, in the unit of its offset: its total, unless that has both gains and losses in it.
    pub fn extent(&self) -> f64 {
        self.extent
    }
}

impl Member {
    fn with_callees(scope: &Scope, stack: StackId) -> Self {
        Self { stack, from: stack, total: scope.total[stack], extent: scope.extent(stack) }
    }
}

pub struct Tree {
    pub scope: Rc<Scope>,
    pub kind: TreeKind,
    pub order: Order,
    pub nodes: Table<NodeId, Node>,
    /// Whether some node was left without its children, for lack of memory.
    pub exhausted: bool,
    members: Vec<Member>,
}

impl Tree {
    pub fn new(scope: Rc<Scope>, kind: TreeKind, order: Order) -> Self {
        let top: Vec<_> = match kind {
            TreeKind::TopDown => scope.callees(None).map(|stack| Member::with_callees(&scope, stack)).collect(),
            TreeKind::BottomUp => {
                let leaves = scope.own.iter().filter(|(_, own)| own.weight != 0.0);
                leaves
                    .map(|(stack, &own)| Member { stack, from: stack, total: own, extent: own.weight.abs() })
                    .collect()
            }
            TreeKind::Callees(centre) | TreeKind::Callers(centre) => {
                let group = scope.settle(centre).map(|centre| scope.shape.group_of(centre));
                let calls = scope.outermost(|stack| Some(scope.shape.group_of(stack)) == group);
                calls.into_iter().map(|stack| Member::with_callees(&scope, stack)).collect()
            }
        };
        let own =
            if matches!(kind, TreeKind::TopDown | TreeKind::BottomUp) { scope.frameless } else { Cost::default() };
        let mut total = own;
        let mut extent = own.weight.abs();
        for member in &top {
            total += member.total;
            extent += member.extent;
        }
        let root = Node {
            group: None,
            parent: None,
            depth: 0,
            offset: 0.0,
            own,
            total,
            extent,
            members: 0..0,
            children: None,
        };
        let mut tree = Self { scope, kind, order, nodes: vec![root].into(), exhausted: false, members: Vec::new() };
        tree.grow(Self::root(), top);
        tree
    }

    pub fn root() -> NodeId {
        NodeId::from(0)
    }

    pub fn members(&self, node: NodeId) -> &[Member] {
        &self.members[self.nodes[node].members.clone()]
    }

    /// The part of a member's cost that was spent in its own frame.
    pub fn own_of(&self, member: &Member) -> Cost {
        let is_start = !self.kind.is_upward() || member.stack == member.from;
        if is_start { self.scope.own[member.stack] } else { Cost::default() }
    }

    pub fn spot(&self, node: NodeId) -> Option<Spot> {
        let member = self.members(node).first()?;
        Some(Spot { stack: member.stack, from: self.kind.is_upward().then_some(member.from) })
    }

    pub fn has_children(&self, node: NodeId) -> bool {
        let has_next = |member: &Member| match self.kind.is_upward() {
            true => self.scope.shape.paths.parent[member.stack].is_some(),
            false => self.scope.callees(Some(member.stack)).next().is_some(),
        };
        self.members(node).iter().any(has_next)
    }

    pub fn children(&mut self, node: NodeId) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        if self.nodes[node].children.is_none() {
            let scope = &self.scope;
            let mut next = Vec::new();
            for member in self.members(node) {
                if self.kind.is_upward() {
                    next.extend(scope.shape.paths.parent[member.stack].map(|stack| Member { stack, ..*member }));
                } else {
                    let callees = scope.callees(Some(member.stack));
                    next.extend(callees.map(|stack| Member::with_callees(scope, stack)));
                }
            }
            if self.kind.is_upward() && self.members.len() + next.len() > MOST_MEMBERS {
                self.exhausted = true;
                next.clear();
            }
            self.grow(node, next);
        }
        self.nodes[node].children.clone().unwrap_or_default().map(NodeId::from_index)
    }

    fn grow(&mut self, parent: NodeId, next: Vec<Member>) {
        let shape = self.scope.shape.clone();
        // Each group is looked up once, not at every comparison.
        let mut keys = Vec::with_capacity(next.len());
        for member in &next {
            keys.push((shape.group_of(member.stack).index() as u64) << 32 | member.stack.index() as u64);
        }
        let mut next = Vec::from_iter(order_of_keys(&keys).into_iter().map(|index| next[index]));
        // Walks that have met go on as one.
        next.dedup_by(|later, kept| {
            let met = later.stack == kept.stack;
            if met {
                kept.total += later.total;
                kept.extent += later.extent;
            }
            met
        });
        let depth = self.nodes[parent].depth + 1;
        let mut children = Vec::new();
        for members in next.chunk_by(|a, b| shape.group_of(a.stack) == shape.group_of(b.stack)) {
            let (mut own, mut total) = (Cost::default(), Cost::default());
            for member in members {
                own += self.own_of(member);
                total += member.total;
            }
            let group = Some(shape.group_of(members[0].stack));
            let range = self.members.len()..self.members.len() + members.len();
            self.members.extend(members);
            children.push(Node {
                group,
                parent: Some(parent),
                depth,
                offset: 0.0,
                own,
                total,
                extent: members.iter().map(|member| member.extent).sum(),
                members: range,
                children: None,
            });
        }
        let name = |node: &Node| node.group.map(|group| (&shape.groups[group].label, &shape.groups[group].name, group));
        children.arrange_by(|a, b| match self.order {
            Order::Alphabetical => name(a).cmp(&name(b)),
            Order::Heaviest => b.extent.total_cmp(&a.extent).then_with(|| name(a).cmp(&name(b))),
        });
        let (first, mut offset) = (self.nodes.len(), self.nodes[parent].offset);
        for child in children {
            let extent = child.extent;
            self.nodes.push(Node { offset, ..child });
            offset += extent;
        }
        self.nodes[parent].children = Some(first..self.nodes.len());
    }

    /// The node at a spot, if any chosen sample is there.
    pub fn locate(&mut self, spot: Spot) -> Option<NodeId> {
        let shape = self.scope.shape.clone();
        let stack = shape.paths.resolve(spot.stack)?;
        let groups =
            |stacks: &mut dyn Iterator<Item = StackId>| stacks.map(|stack| shape.group_of(stack)).collect::<Vec<_>>();
        let path = if self.kind.is_upward() {
            let from = spot.from.and_then(|from| shape.paths.resolve(from)).unwrap_or(stack);
            let steps = shape.paths.ancestry(from).position(|above| above == stack)?;
            groups(&mut shape.paths.ancestry(from).take(steps + 1))
        } else {
            let mut path = groups(&mut shape.paths.ancestry(stack));
            path.reverse();
            if let TreeKind::Callees(_) = self.kind {
                let centre = self.children(Self::root()).next().and_then(|centre| self.nodes[centre].group)?;
                path.drain(..path.iter().position(|&group| group == centre)?);
            }
            path
        };
        path.into_iter().try_fold(Self::root(), |node, group| {
            self.children(node).find(|&child| self.nodes[child].group == Some(group))
        })
    }

    /// In the inverted tree, a frame that has no cost of its own is found above the heaviest leaf that it leads to.
    pub(crate) fn locate_from_any_leaf(&mut self, stack: StackId) -> Option<NodeId> {
        let scope = self.scope.clone();
        let mut leaf = scope.shape.paths.resolve(stack)?;
        while self.kind == TreeKind::BottomUp && scope.own[leaf].weight == 0.0 {
            leaf =
                scope.callees(Some(leaf)).max_by(|&a, &b| scope.total[a].weight.total_cmp(&scope.total[b].weight))?;
        }
        self.locate(Spot { stack, from: Some(leaf) })
    }

    /// A node, then each node above it up to the root.
    pub fn ancestry(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent)
    }
}
