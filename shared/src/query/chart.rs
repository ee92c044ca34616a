//! The boxes of a flame graph that fall inside a viewport, and moves between them.

use super::{Query, Session, Target, Window};
use crate::analysis::*;
use crate::profile::*;
use crate::text::clip;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

/// Neighbours narrower than this are drawn as one sliver, and what they call is left out.
const NARROWEST_PX: f64 = 1.0;
/// Narrower boxes have no room for a label, so none is sent.
const NARROWEST_LABEL_PX: f64 = 12.0;
const MOST_LABEL_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ChartKind {
    Tree(TreeKind, Order),
    /// In order of time.
    Time(ThreadId),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ChartQuery {
    pub filter: Filter,
    pub kind: ChartKind,
    /// Whether a comparison is coloured by shares.
    pub shares: bool,
    pub search: String,
    pub zoom: Option<Spot>,
    pub selection: Option<Target>,
    pub window: Window,
    /// How many pixels the window spans.
    pub width_px: f64,
    pub rows: std::ops::Range<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub row: u32,
    pub span: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChartBox {
    pub place: Place,
    /// `None` for the root, and for a sliver of many frames.
    pub spot: Option<Spot>,
    /// An index into [`Chart::labels`].
    pub label: Option<u32>,
    pub kind: Kind,
    /// Tells neighbours apart; the same for the same name.
    pub shade: u8,
    pub inlined: bool,
    /// Too few samples stand behind it to trust its width.
    pub thin: bool,
    /// In a comparison, how its cost changed: from -3, much less, to 3.
    pub trend: Option<i8>,
    pub matched: bool,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    pub boxes: Vec<ChartBox>,
    pub labels: Vec<String>,
    /// The height of the whole chart.
    pub rows: u32,
    pub zoomed: Option<Place>,
    pub selected: Option<Place>,
    /// Whether frames were left out for lack of memory.
    pub exhausted: bool,
    /// In a flame chart, every box of the selected function.
    pub related: Vec<Place>,
    /// The times at the two ends of a flame chart.
    pub time_axis_ns: Option<(u64, u64)>,
    /// The part of it that was laid out. A box that reaches an end of this may go on beyond.
    pub known_ns: (u64, u64),
}

impl Chart {
    /// How many rows at the root are library frames that nearly every sample passes through.
    pub fn trunk_rows(&self) -> u32 {
        let is_trunk = |row| {
            self.boxes
                .iter()
                .any(|found| found.place.row == row && found.kind != Kind::Mine && found.place.span.width() > 0.95)
        };
        (0..self.rows).take_while(|&row| is_trunk(row)).count() as u32
    }

    /// When a box of a flame chart is, and for about how long.
    pub fn describe_time(&self, place: Place) -> Option<String> {
        let (from, to) = self.time_axis_ns?;
        let [start, end] =
            [place.span.start, place.span.end].map(|share| (from as f64 + share * (to - from) as f64).round());
        let (known_from, known_to) = self.known_ns;
        let goes_on = known_from > from && start <= known_from as f64 || known_to < to && end >= known_to as f64;
        let [at, length] = [start, end - start].map(crate::text::units::duration);
        Some(format!("here: from {at}, for {} {length}", if goes_on { "at least" } else { "about" }))
    }
}

/// Turns groups into boxes, sending each label once.
pub(super) struct Painter<'a> {
    pub chart: Chart,
    scope: &'a Scope,
    search: &'a Search,
    px_per_share: f64,
    label_of: HashMap<GroupId, u32>,
}

impl<'a> Painter<'a> {
    pub fn new(scope: &'a Scope, search: &'a Search, query: &ChartQuery) -> Self {
        let px_per_share = query.width_px / query.window.width();
        Self { chart: Chart::default(), scope, search, px_per_share, label_of: HashMap::default() }
    }

    pub fn frame(&mut self, place: Place, spot: Spot, thin: bool) {
        let id = self.scope.shape.group_of(spot.stack);
        let group = &self.scope.shape.groups[id];
        let label = (place.span.width() * self.px_per_share >= NARROWEST_LABEL_PX).then(|| {
            *self.label_of.entry(id).or_insert_with(|| {
                self.chart.labels.push(clip(&group.label, MOST_LABEL_CHARS).into());
                self.chart.labels.len() as u32 - 1
            })
        });
        let shade = group.label.bytes().take(64).fold(0u8, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte));
        let by_function = matches!(self.scope.shape.group_by, GroupBy::Function | GroupBy::Line);
        let inlined = by_function && self.scope.frame(spot.stack).inlined;
        let matched = self.search.matches[id];
        self.chart.boxes.push(ChartBox {
            place,
            spot: Some(spot),
            label,
            kind: group.kind,
            shade,
            inlined,
            thin,
            trend: None,
            matched,
        });
    }

    /// As in a comparison: strongest where all under the node is gain, or all is loss.
    fn colour_last_by_sign(&mut self, node: &Node) {
        if let Some(last) = self.chart.boxes.last_mut() {
            last.trend = Some((3.0 * node.total.weight / node.extent()).round() as i8);
        }
    }

    fn nameless(&mut self, place: Place, label: Option<&str>, matched: bool) {
        self.chart.labels.extend(label.map(String::from));
        let label = label.map(|_| self.chart.labels.len() as u32 - 1);
        let kind = Kind::Unknown;
        self.chart.boxes.push(ChartBox {
            place,
            spot: None,
            label,
            kind,
            shade: 0,
            inlined: false,
            thin: false,
            trend: None,
            matched,
        });
    }
}

impl Query for ChartQuery {
    type Answer = Chart;

    fn answer(&self, session: &mut Session) -> Chart {
        let mut chart = self.answer_uncompared(session);
        if let Some(changes) = session.changes(&self.filter) {
            for found in &mut chart.boxes {
                let is_root = found.spot.is_none() && found.place.row == 0;
                let change = found
                    .spot
                    .and_then(|spot| changes.of_path(spot.stack, self.shares))
                    .or(is_root.then(|| changes.total(self.shares)));
                (found.trend, found.thin) = (Some(change.map_or(0, |change| change.trend())), false);
            }
        }
        chart
    }

    fn answer_uncompared(&self, session: &mut Session) -> Chart {
        let (scope, search) = (session.scope(&self.filter), session.search(&self.filter, &self.search));
        let mut painter = Painter::new(&scope, &search, self);
        match self.kind {
            ChartKind::Time(thread) => {
                super::time_order::lay_out(self, thread, &session.timeline(&self.filter), &scope, &mut painter)
            }
            ChartKind::Tree(kind, order) => {
                self.lay_out(&mut session.tree(&self.filter, kind, order).borrow_mut(), &mut painter)
            }
        }
        painter.chart
    }
}

/// A sandwich starts at its function; the others have a root that stands for everything.
fn hidden_rows(kind: TreeKind) -> u32 {
    matches!(kind, TreeKind::Callers(_) | TreeKind::Callees(_)).into()
}

fn place_of(tree: &Tree, node: NodeId) -> Place {
    let node = &tree.nodes[node];
    let whole = tree.nodes[Tree::root()].extent();
    let span = Window { start: node.offset / whole, end: (node.offset + node.extent()) / whole };
    Place { row: node.depth.saturating_sub(hidden_rows(tree.kind)), span }
}

/// Where a selection made in any view is in this tree.
pub(super) fn locate_selection(tree: &mut Tree, target: Target) -> Option<NodeId> {
    let from = target.spot.from.filter(|_| target.tree == Some(tree.kind));
    if let Some(node) = tree.locate(Spot { from, ..target.spot }) {
        return Some(node);
    }
    if target.tree == Some(tree.kind) && tree.scope.profile.meta.sides.is_some() {
        return None;
    }
    // Its call path is gone, or is none of this tree's, but its function may be there.
    let stack = tree.scope.settle(target.spot.stack)?;
    tree.locate_from_any_leaf(stack)
}

/// The same, as the spot of that tree's own node.
pub fn locate(session: &mut Session, filter: &Filter, kind: TreeKind, order: Order, target: Target) -> Option<Spot> {
    let tree = session.tree(filter, kind, order);
    let tree = &mut *tree.borrow_mut();
    let node = locate_selection(tree, target)?;
    tree.spot(node)
}

impl ChartQuery {
    fn lay_out(&self, tree: &mut Tree, painter: &mut Painter) {
        if tree.nodes[Tree::root()].extent() <= 0.0 {
            return;
        }
        let (support, narrowest) = (painter.scope.support, NARROWEST_PX / painter.px_per_share);
        if hidden_rows(tree.kind) == 0 && self.rows.start == 0 {
            painter.nameless(place_of(tree, Tree::root()), Some("all"), false);
        }
        let mut deepest = 0;
        let mut pending = vec![Tree::root()];
        while let Some(parent) = pending.pop() {
            let mut sliver: Option<(Place, bool)> = None;
            let flush = |sliver: &mut Option<(Place, bool)>, painter: &mut Painter| {
                if let Some((place, matched)) = sliver.take().filter(|(place, _)| place.span.width() >= narrowest / 2.0)
                {
                    painter.nameless(place, None, matched);
                }
            };
            for node in tree.children(parent) {
                let place = place_of(tree, node);
                let Some(spot) = tree
                    .spot(node)
                    .filter(|_| place.span.end > self.window.start && place.span.start < self.window.end)
                else {
                    continue;
                };
                deepest = deepest.max(place.row);
                let in_view = self.rows.contains(&place.row);
                if place.span.width() >= narrowest {
                    flush(&mut sliver, painter);
                    if in_view {
                        painter.frame(place, spot, support.is_thin(tree.nodes[node].total.weight));
                        if support.is_signed() {
                            painter.colour_last_by_sign(&tree.nodes[node]);
                        }
                    }
                    if place.row < self.rows.end {
                        pending.push(node);
                    }
                } else if in_view {
                    let matches = painter.search.matches[painter.scope.shape.group_of(spot.stack)];
                    if sliver.is_some_and(|(run, matched)| matched != matches && run.span.width() >= narrowest) {
                        flush(&mut sliver, painter);
                    }
                    let (run, matched) = sliver.get_or_insert((place, false));
                    (run.span.end, *matched) = (place.span.end, *matched || matches);
                }
            }
            flush(&mut sliver, painter);
        }
        let chart = &mut painter.chart;
        // Below the rows asked for, only the deepest stack's height is known.
        chart.rows = if deepest < self.rows.end { deepest + 1 } else { tree.scope.depth + 1 - hidden_rows(tree.kind) };
        let zoomed = self.zoom.and_then(|spot| match spot.from {
            Some(_) => tree.locate(spot),
            None => tree.locate(spot).or_else(|| tree.locate_from_any_leaf(spot.stack)),
        });
        chart.zoomed = zoomed.map(|node| place_of(tree, node));
        chart.selected =
            self.selection.and_then(|target| locate_selection(tree, target)).map(|node| place_of(tree, node));
        chart.exhausted = tree.exhausted;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Parent,
    /// To the heaviest child.
    Child,
    Previous,
    Next,
}

/// The frame that a key press leads to, if there is one that way.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StepQuery {
    pub filter: Filter,
    pub kind: TreeKind,
    pub order: Order,
    pub from: Option<Target>,
    pub step: Step,
}

impl Query for StepQuery {
    type Answer = Option<Spot>;

    fn answer(&self, session: &mut Session) -> Option<Spot> {
        let tree = session.tree(&self.filter, self.kind, self.order);
        let tree = &mut *tree.borrow_mut();
        let node = self.from.and_then(|target| locate_selection(tree, target)).unwrap_or(Tree::root());
        let next = match (self.step, tree.nodes[node].parent) {
            (Step::Child, _) | (_, None) => {
                let children = tree.children(node).rev();
                children.max_by(|&a, &b| tree.nodes[a].total.weight.total_cmp(&tree.nodes[b].total.weight))
            }
            (Step::Parent, parent) => parent,
            (Step::Previous, Some(parent)) => tree.children(parent).take_while(|&sibling| sibling < node).last(),
            (Step::Next, Some(parent)) => tree.children(parent).find(|&sibling| sibling > node),
        };
        tree.spot(next?)
    }
}
