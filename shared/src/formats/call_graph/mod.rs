//! Makes stacks of a profile that has only what each line cost, and what each call from one function to another cost.
//!
//! Cost flows from callers to callees. The stacks are one way to split that flow into paths: each line and each call
//! keeps its figure, and a function's cost is shared among the paths that reach it in proportion to their sizes. No
//! stack holds a function twice, so a cycle of calls must be cut. The totals that this changes are put right again by
//! [`TotalCorrections`].

mod cycles;
mod nesting;
mod shares;

use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::{clip, names, units};
pub use shares::{apportion, spread};

/// A path is split in proportion until its parts would be under one in this many of the whole. Below that the flow is
/// still kept whole, but along as few paths as will carry it.
const FINEST_SHARE: u64 = 20_000;
/// Real profiles need under ten frames for each line and call.
const MOST_FRAMES_AN_ENTRY: usize = 64;
const HARMLESS_FRAMES: usize = 2_000_000;

/// All the calls from one line to one function.
#[derive(Clone, Copy)]
pub struct Edge {
    pub site: FrameId,
    pub callee: FunctionId,
    pub cost: u64,
}

/// What the cost of an edge holds where the same call is on the stack several times.
#[derive(Clone, Copy, PartialEq)]
pub enum Recursion {
    /// All of them, so that as much flows out of a function as into it.
    CountedEachTime,
    CountedOnce,
}

/// The costs of one metric. Their sum must fit in 63 bits, which [`add_to`](Self::add_to) checks.
pub struct EdgeCosts {
    pub own: Vec<(FrameId, u64)>,
    pub edges: Vec<Edge>,
    /// Of the functions for which the file gives one: the cost with callees, a recursion counted once.
    pub totals: Vec<(FunctionId, u64)>,
    pub recursion: Recursion,
}

#[derive(Clone, Default)]
struct Node {
    own: Vec<(FrameId, u64)>,
    /// Heaviest first.
    calls: Vec<Edge>,
    stated_total: Option<u64>,
    /// The cost of the times that it ran without a caller.
    entry: u64,
}

type Nodes = Table<FunctionId, Node>;

impl Node {
    fn outflow(&self) -> u64 {
        self.own.iter().map(|&(_, cost)| cost).sum::<u64>() + self.calls.iter().map(|edge| edge.cost).sum::<u64>()
    }
}

impl EdgeCosts {
    pub fn new(recursion: Recursion) -> Self {
        Self { own: Vec::new(), edges: Vec::new(), totals: Vec::new(), recursion }
    }

    /// Adds the rows to a stream of one thread. A cost of one weighs `scale` in the stream's first metric.
    pub fn add_to(
        self,
        builder: &mut ProfileBuilder,
        mut stream: Stream,
        thread: ThreadId,
        scale: f64,
    ) -> Result<(), String> {
        let mut costs = self.own.iter().map(|&(_, cost)| cost).chain(self.edges.iter().map(|edge| edge.cost));
        if costs.try_fold(0i64, i64::checked_add_unsigned).is_none() {
            return Err("its costs add up to more than 2^63".into());
        }
        let whole: u64 = self.own.iter().map(|&(_, cost)| cost).sum();
        let most_frames = HARMLESS_FRAMES + MOST_FRAMES_AN_ENTRY * (self.own.len() + self.edges.len());
        let recursion = self.recursion;
        let mut nodes = self.into_nodes(&builder.profile);
        // Taking out cycles keeps each function's balance, and so its entry.
        find_entries(&mut nodes, recursion);
        let mut estimated = Vec::new();
        if recursion == Recursion::CountedEachTime {
            estimated = take_out_cycles(&mut nodes, whole);
        }
        let order = cycles::cut_and_order(&mut nodes, recursion);
        balance(&mut nodes, &order);

        let mut corrections = TotalCorrections::of(&stream.metrics[0]);
        for (function, node) in nodes.iter() {
            if let Some(stated) = node.stated_total.filter(|&stated| stated <= whole && stated != node.outflow()) {
                corrections.add(builder, thread, function, (stated as f64 - node.outflow() as f64) * scale);
            }
        }
        let paths = Paths { least_part: (whole / FINEST_SHARE).max(1), frames_left: most_frames };
        let mut add_row = |stack, cost: u64| stream.push_counted(thread, stack, 0, cost, &[cost as f64 * scale]);
        paths.lay(builder, &nodes, &order, &mut add_row)?;
        builder.profile.streams.push(stream);
        builder.profile.streams.extend(corrections.into_stream());
        // The first metric speaks for the others.
        if !builder.profile.meta.caveats.iter().any(|caveat| caveat.is(CaveatKind::EstimatedPaths)) {
            builder.add_caveat(CaveatKind::EstimatedPaths, what_is_estimated(&builder.profile, &estimated));
        }
        Ok(())
    }

    fn into_nodes(self, profile: &Profile) -> Nodes {
        let mut nodes = Nodes::filled(Node::default(), profile.functions.len());
        for (frame, cost) in self.own {
            nodes[profile.frames[frame].function].own.push((frame, cost));
        }
        for edge in self.edges {
            let caller = profile.frames[edge.site].function;
            if caller != edge.callee && edge.cost > 0 {
                nodes[caller].calls.push(edge);
            }
        }
        for (function, total) in self.totals {
            nodes[function].stated_total = Some(total);
        }
        for node in nodes.rows_mut() {
            node.calls.arrange_by(|a, b| b.cost.cmp(&a.cost));
        }
        nodes
    }
}

/// Gives a total to each function that lacks one and loses cost by this. Those are returned, the costliest first.
fn take_out_cycles(nodes: &mut Nodes, whole: u64) -> Vec<FunctionId> {
    let totals = nesting::estimate_totals(nodes);
    let flows_before = nodes.map(Node::outflow);
    cycles::cancel(nodes);
    let mut estimated = Vec::new();
    for function in nodes.ids() {
        let node = &mut nodes[function];
        if node.stated_total.is_none() && node.outflow() < flows_before[function] {
            let own: u64 = node.own.iter().map(|&(_, cost)| cost).sum();
            node.stated_total = Some(totals[function].max(own).min(whole));
            estimated.push(function);
        }
    }
    estimated.arrange_by(|&a, &b| totals[b].cmp(&totals[a]));
    estimated
}

fn what_is_estimated(profile: &Profile, with_estimated_totals: &[FunctionId]) -> String {
    let mut exception = String::new();
    if let Some(&costliest) = with_estimated_totals.first() {
        exception = format!(
            ", but for the totals of {} in cycles of calls, such as {}, which are estimates",
            units::counted(with_estimated_totals.len() as u64, "function"),
            clip(&names::short(profile.function_name(costliest)), 60)
        );
    }
    format!(
        "The file has calls from one function to the next, and no whole stacks. The figures of functions and lines are \
         its own{exception}. Those of a deeper path, as in the flame graph or under a filter, are estimates. So is the \
         cost of a call within a recursion, which is drawn as if it were not nested."
    )
}

/// Whatever a function cost beyond its callers' edges, it cost as a root.
fn find_entries(nodes: &mut Nodes, recursion: Recursion) {
    let mut inflow = Table::<FunctionId, u64>::filled(0, nodes.len());
    let mut callers = Table::<FunctionId, u64>::filled(0, nodes.len());
    for edge in nodes.rows().iter().flat_map(|node| &node.calls) {
        inflow[edge.callee] += edge.cost;
        callers[edge.callee] += 1;
    }
    for function in nodes.ids() {
        let node = &mut nodes[function];
        if recursion == Recursion::CountedEachTime {
            node.entry = node.outflow().saturating_sub(inflow[function]);
            continue;
        }
        let beyond = node.stated_total.unwrap_or(0).min(i64::MAX as u64).saturating_sub(inflow[function]);
        // Each edge may have been rounded by one.
        node.entry = if beyond > callers[function] { beyond } else { 0 };
    }
}

/// Gives each function's edges and entry just what it passes on, callees first. Where the file's figures add up and
/// have no cycle, they stay as they are.
fn balance(nodes: &mut Nodes, order: &[FunctionId]) {
    let mut callers = Table::<FunctionId, Vec<(FunctionId, usize)>>::filled(Vec::new(), nodes.len());
    for (caller, node) in nodes.iter() {
        for (index, edge) in node.calls.iter().enumerate() {
            callers[edge.callee].push((caller, index));
        }
    }
    for &function in order.iter().rev() {
        let mut stated = Vec::from_iter(callers[function].iter().map(|&(caller, at)| nodes[caller].calls[at].cost));
        stated.push(if stated.is_empty() { 1 } else { nodes[function].entry });
        let parts = apportion(nodes[function].outflow(), &stated);
        for (&(caller, at), &part) in callers[function].iter().zip(&parts) {
            nodes[caller].calls[at].cost = part;
        }
        nodes[function].entry = parts[parts.len() - 1];
    }
}

struct Paths {
    least_part: u64,
    frames_left: usize,
}

impl Paths {
    /// Hands on each function's share of every path that reaches it, callers first.
    fn lay(
        mut self,
        builder: &mut ProfileBuilder,
        nodes: &Nodes,
        order: &[FunctionId],
        add_row: &mut dyn FnMut(StackId, u64),
    ) -> Result<(), String> {
        let mut arriving = Table::<FunctionId, Vec<(Option<StackId>, u64)>>::filled(Vec::new(), nodes.len());
        for &function in order {
            let node = &nodes[function];
            let mut paths = std::mem::take(&mut arriving[function]);
            paths.push((None, node.entry));
            let path_costs = Vec::from_iter(paths.iter().map(|&(_, cost)| cost));
            let mut exit_costs = Vec::from_iter(node.own.iter().map(|&(_, cost)| cost));
            exit_costs.extend(node.calls.iter().map(|edge| edge.cost));

            let cells = spread(&path_costs, &exit_costs, self.least_part);
            self.frames_left = self.frames_left.checked_sub(cells.len()).ok_or_else(|| {
                format!("its call paths are past the limit of {MOST_FRAMES_AN_ENTRY} frames for each line and call")
            })?;
            for cell in cells {
                let caller = paths[cell.row].0;
                if let Some(&(frame, _)) = node.own.get(cell.column) {
                    add_row(builder.stack(caller, frame), cell.amount);
                } else {
                    let edge = node.calls[cell.column - node.own.len()];
                    arriving[edge.callee].push((Some(builder.stack(caller, edge.site)), cell.amount));
                }
            }
        }
        Ok(())
    }
}
