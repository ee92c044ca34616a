//! A report's rows in other arrangements: as a tree, around one function, or by thread, process or label.

use super::naming::{Unclear, function_of, one_function};
use super::report::{row, row_without_code};
use super::{ReportRow, Session};
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use foldhash::HashMap;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

/// The name of the row for the samples that lack the label.
const NO_LABEL: &str = "(none)";

/// What the rows are.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Arrangement {
    /// Functions, lines, files or modules, as the filter groups them.
    #[default]
    Flat,
    Tree {
        is_inverted: bool,
        most_depth: Option<u32>,
    },
    /// Of the function that the text [means](super::one_function).
    Callers(String),
    Callees(String),
    Threads,
    Processes,
    /// The values of the label with this key, or else of the only one.
    Label(Option<String>),
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct DrillQuestion {
    pub arrangement: Arrangement,
    /// `None` is by own cost for flat rows, and by total for all others.
    pub is_by_total: Option<bool>,
    /// Rows whose total is under this percentage of the whole are left out.
    pub percent_limit: f64,
    pub most_rows: Option<usize>,
    /// Leaves out the flat rows of libraries whose own cost is under the limit: they only pass time on.
    pub hides_passing: bool,
}

#[non_exhaustive]
pub struct Drill {
    pub rows: Vec<DrillRow>,
    /// In a tree these count only the rows whose parent is shown.
    pub rows_under_limit: usize,
    pub rows_past_most: usize,
    /// The function whose callers or callees the rows are.
    pub centre: Option<ReportRow>,
    /// Whether a tree lacks rows for want of memory.
    pub is_exhausted: bool,
}

#[derive(Clone, Serialize)]
#[non_exhaustive]
pub struct DrillRow {
    #[serde(flatten)]
    pub row: ReportRow,
    #[serde(flatten)]
    pub detail: Detail,
    /// One of its stacks, if it is code.
    #[serde(skip)]
    pub spot: Option<Spot>,
}

/// What a row has besides its figures.
#[derive(Clone, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Detail {
    Flat {},
    /// A root has depth 0. A parent is an index into the rows, and comes before its children.
    Node {
        depth: u32,
        parent: Option<usize>,
        children_left_out: usize,
    },
    /// The costliest of the lines on which the call is made.
    Call {
        call_file: Option<String>,
        call_line: Option<u32>,
    },
    Thread {
        tid: Option<u32>,
        pid: Option<u32>,
        process: String,
    },
    Process {
        pid: Option<u32>,
        threads: usize,
    },
    /// `value` is `None` for the samples that lack the label.
    Label {
        key: String,
        value: Option<String>,
    },
}

impl Drill {
    pub fn rows_left_out(&self) -> usize {
        self.rows_under_limit + self.rows_past_most
    }

    /// Whether recursion has put samples in several rows of callers or callees, so that these exceed their function.
    pub fn overlaps(&self) -> bool {
        let sum: f64 = self.rows.iter().map(|drilled| drilled.row.total).sum();
        self.centre.as_ref().is_some_and(|centre| sum > centre.total * 1.001)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Neighbours {
    Callers,
    Callees,
}

impl DrillQuestion {
    pub fn new(arrangement: Arrangement, percent_limit: f64) -> Self {
        Self { arrangement, percent_limit, ..Self::default() }
    }

    pub fn answer(&self, session: &mut Session, filter: &Filter) -> Result<Drill, Unclear> {
        Ok(match &self.arrangement {
            Arrangement::Flat => self.flat(session, filter),
            Arrangement::Tree { is_inverted, most_depth } => {
                let kind = if *is_inverted { TreeKind::BottomUp } else { TreeKind::TopDown };
                self.tree(session, filter, kind, most_depth.unwrap_or(u32::MAX))
            }
            Arrangement::Callers(text) => {
                let function = one_function(session, filter, text)?;
                self.callers_of(session, filter, &[function])
            }
            Arrangement::Callees(text) => {
                let function = one_function(session, filter, text)?;
                self.callees_of(session, filter, &[function])
            }
            Arrangement::Threads => self.threads(session, filter),
            Arrangement::Processes => self.processes(session, filter),
            Arrangement::Label(key) => self.label_values(session, filter, key.as_deref())?,
        })
    }

    /// Of some functions taken as one, whatever the arrangement.
    pub fn callers_of(&self, session: &mut Session, filter: &Filter, functions: &[FunctionId]) -> Drill {
        self.neighbours(session, filter, functions, Neighbours::Callers)
    }

    pub fn callees_of(&self, session: &mut Session, filter: &Filter, functions: &[FunctionId]) -> Drill {
        self.neighbours(session, filter, functions, Neighbours::Callees)
    }

    fn reaches_limit(&self, scope: &Scope, weight: f64) -> bool {
        weight.abs() * 100.0 >= self.percent_limit * scope.support.whole()
    }

    /// Sorts and cuts rows of any kind, and builds only those that stay. Each comes with its own and total cost.
    fn select<T>(
        &self,
        scope: &Scope,
        mut all: Vec<(T, Cost, Cost)>,
        mut build: impl FnMut(T, Cost, Cost) -> DrillRow,
    ) -> Drill {
        let count = all.len();
        all.retain(|(_, own, total)| self.reaches_limit(scope, total.weight) || self.reaches_limit(scope, own.weight));
        if self.is_by_total.unwrap_or(self.arrangement != Arrangement::Flat) {
            all.arrange_by(|a, b| b.2.weight.abs().total_cmp(&a.2.weight.abs()));
        } else {
            all.arrange_by(|a, b| b.1.weight.abs().total_cmp(&a.1.weight.abs()));
        }
        let over_limit = all.len();
        all.truncate(self.most_rows.unwrap_or(usize::MAX));
        Drill {
            rows_under_limit: count - over_limit,
            rows_past_most: over_limit - all.len(),
            rows: all.into_iter().map(|(key, own, total)| build(key, own, total)).collect(),
            centre: None,
            is_exhausted: false,
        }
    }

    pub(super) fn flat(&self, session: &mut Session, filter: &Filter) -> Drill {
        let scope = session.scope(filter);
        let groups = session.groups(filter);
        let matters = |(id, tally): &&(GroupId, Tally)| {
            !self.hides_passing
                || scope.shape.groups[*id].kind == Kind::Mine
                || self.reaches_limit(&scope, tally.own.weight)
        };
        let kept =
            Vec::from_iter(groups.iter().filter(matters).map(|(_, tally)| (tally.stack, tally.own, tally.total)));
        let passing = groups.len() - kept.len();
        let mut drill = self.select(&scope, kept, |stack, own, total| {
            row_of_stack(session, &scope, Spot::at(stack), own, total, Detail::Flat {})
        });
        drill.rows_under_limit += passing;
        drill
    }

    /// A sample counts once for a pair of caller and callee, however often that call is on its stack. The own cost of
    /// a row is that of the callee, in the calls from that caller.
    fn neighbours(&self, session: &mut Session, filter: &Filter, functions: &[FunctionId], which: Neighbours) -> Drill {
        let is_by_line = filter.shape.group_by == GroupBy::Line;
        let scope = session.scope(&filter.grouped_by(GroupBy::Function));
        let mut is_chosen = Table::<FunctionId, bool>::filled(false, scope.profile.functions.len());
        for &function in functions {
            is_chosen[function] = true;
        }
        let is_centre = |stack| is_chosen[function_of(&scope, stack)];
        // Given a callee, the caller and the one of the two that has the row.
        let call = |callee: StackId| {
            let caller = scope.shape.paths.parent[callee]?;
            match which {
                Neighbours::Callers => is_centre(callee).then_some((caller, caller)),
                Neighbours::Callees => is_centre(caller).then_some((caller, callee)),
            }
        };
        // By line, each line that makes a call has a row of its own.
        let key_of = |callee| {
            let (caller, shown) = call(callee)?;
            Some((scope.shape.group_of(shown), lines::place(scope.frame(caller)).filter(|_| is_by_line)))
        };
        let mut sites = scope.tally_few(|callee| Some((key_of(callee)?, lines::place(scope.frame(call(callee)?.0))?)));
        sites.arrange_by(|a, b| a.1.total.weight.total_cmp(&b.1.total.weight));
        let costliest_site = HashMap::from_iter(sites.into_iter().map(|(site, _)| site));

        let tallies = scope.tally_few(key_of).into_iter();
        let rows = tallies.filter_map(|(key, tally)| Some(((key, call(tally.stack)?.1), tally.own, tally.total)));
        let mut drill = self.select(&scope, rows.collect(), |(key, stack), own, total| {
            let site = costliest_site.get(&key);
            let detail = Detail::Call {
                call_file: site.map(|&(file, _)| scope.profile.files[file].path.clone()),
                call_line: site.map(|&(_, line)| line),
            };
            row_of_stack(session, &scope, Spot::at(stack), own, total, detail)
        });
        if let Some((_, tally)) = scope.tally_few(|stack| is_centre(stack).then_some(())).first() {
            drill.centre = Some(row(session, &scope, &scope.shape.groups[scope.shape.group_of(tally.stack)], tally));
        }
        drill
    }

    /// With too many rows, the heaviest stay. A parent is never lighter than its child, so they form a tree.
    fn tree(&self, session: &mut Session, filter: &Filter, kind: TreeKind, most_depth: u32) -> Drill {
        let tree = session.tree(filter, kind, Order::Heaviest);
        let tree = &mut *tree.borrow_mut();
        let scope = tree.scope.clone();
        let mut drill =
            Drill { rows: Vec::new(), rows_under_limit: 0, rows_past_most: 0, centre: None, is_exhausted: false };

        let mut shown = BTreeSet::new();
        let mut waiting = BinaryHeap::new();
        let mut next = Some(Tree::root());
        while let Some(node) = next {
            for child in tree.children(node) {
                let weight = tree.nodes[child].extent();
                if !self.reaches_limit(&scope, weight) {
                    drill.rows_under_limit += 1;
                } else if tree.nodes[child].depth > most_depth {
                    drill.rows_past_most += 1;
                } else {
                    // Extents are positive, so their bits are in the same order.
                    waiting.push((weight.to_bits(), std::cmp::Reverse(child)));
                }
            }
            let has_room = self.most_rows.is_none_or(|most| shown.len() < most);
            next = if has_room { waiting.pop().map(|(_, node)| node.0) } else { None };
            shown.extend(next);
        }
        drill.rows_past_most += waiting.len();

        let mut pending = vec![(Tree::root(), None)];
        while let Some((node, parent)) = pending.pop() {
            let (mut children, hidden): (Vec<_>, Vec<_>) = tree.children(node).partition(|child| shown.contains(child));
            if self.is_by_total == Some(false) {
                children.arrange_by(|&a, &b| tree.nodes[b].own.weight.total_cmp(&tree.nodes[a].own.weight));
            }
            let mut index = None;
            if let Some(spot) = tree.spot(node) {
                let found = &tree.nodes[node];
                let detail = Detail::Node { depth: found.depth - 1, parent, children_left_out: hidden.len() };
                index = Some(drill.rows.len());
                drill.rows.push(row_of_stack(session, &scope, spot, found.own, found.total, detail));
            }
            pending.extend(children.into_iter().rev().map(|child| (child, index)));
        }
        drill.is_exhausted = tree.exhausted;
        drill
    }

    fn threads(&self, session: &mut Session, filter: &Filter) -> Drill {
        let scope = session.scope(filter);
        let all = costs_by(&scope, filter, |stream, row| stream.thread[row]);
        self.select(&scope, all, |id, cost, _| {
            let thread = &scope.profile.threads[id];
            let process = &scope.profile.processes[thread.process];
            let detail = Detail::Thread { tid: thread.tid, pid: process.pid, process: process.name.clone() };
            DrillRow { row: row_without_code(&scope, &thread.name, cost), detail, spot: None }
        })
    }

    fn processes(&self, session: &mut Session, filter: &Filter) -> Drill {
        let scope = session.scope(filter);
        let mut by_process = BTreeMap::<ProcessId, (Cost, usize)>::new();
        for (thread, cost, _) in costs_by(&scope, filter, |stream, row| stream.thread[row]) {
            let (sum, threads) = by_process.entry(scope.profile.threads[thread].process).or_default();
            *sum += cost;
            *threads += 1;
        }
        let all = by_process.into_iter().map(|(id, (cost, threads))| ((id, threads), cost, cost)).collect();
        self.select(&scope, all, |(id, threads), cost, _| {
            let process = &scope.profile.processes[id];
            let detail = Detail::Process { pid: process.pid, threads };
            DrillRow { row: row_without_code(&scope, &process.name, cost), detail, spot: None }
        })
    }

    fn label_values(&self, session: &mut Session, filter: &Filter, asked: Option<&str>) -> Result<Drill, Unclear> {
        let scope = session.scope(filter);
        let labels = scope.profile.streams_of(&scope.metric).flat_map(|(stream, _)| &stream.labels);
        let keys = BTreeSet::from_iter(labels.filter(|label| !label.is(LabelKey::Clock)).map(|label| &*label.key));
        let meant = Vec::from_iter(keys.iter().filter(|key| asked.is_none_or(|asked| asked == **key)));
        let [&key] = meant[..] else {
            let metric = &scope.metric;
            let listed = Vec::from_iter(keys.iter().map(|key| format!("label:{key}"))).join(", ");
            return Err(Unclear::plain(match asked {
                _ if keys.is_empty() => format!("the samples of the metric {metric} have no labels"),
                Some(asked) => format!("the metric {metric} has no label named {asked}. Give one of: {listed}"),
                None => format!("the metric {metric} has several labels. Give one of: {listed}"),
            }));
        };
        let value_of = |stream: &Stream, row: usize| stream.labels.iter().find(|label| label.key == key)?.values[row];
        Ok(self.select(&scope, costs_by(&scope, filter, value_of), |value, cost, _| {
            let value = value.map(|value| scope.profile.strings.get(value));
            let detail = Detail::Label { key: key.into(), value: value.map(String::from) };
            DrillRow { row: row_without_code(&scope, value.unwrap_or(NO_LABEL), cost), detail, spot: None }
        }))
    }
}

fn row_of_stack(session: &mut Session, scope: &Scope, spot: Spot, own: Cost, total: Cost, detail: Detail) -> DrillRow {
    let group = &scope.shape.groups[scope.shape.group_of(spot.stack)];
    DrillRow { row: row(session, scope, group, &Tally { own, total, stack: spot.stack }), detail, spot: Some(spot) }
}

/// Adds up the chosen samples by something that is no part of their stacks. All of such a cost is its own.
fn costs_by<K: Ord>(scope: &Scope, filter: &Filter, key_of: impl Fn(&Stream, usize) -> K) -> Vec<(K, Cost, Cost)> {
    let mut costs = BTreeMap::<K, Cost>::new();
    each_chosen_row(&scope.profile, &scope.shape, &scope.metric, &filter.samples, |row| {
        *costs.entry(key_of(row.stream, row.index)).or_default() +=
            Cost { weight: row.weight, samples: row.stream.count(row.index) };
    });
    costs.into_iter().map(|(key, cost)| (key, cost, cost)).collect()
}
