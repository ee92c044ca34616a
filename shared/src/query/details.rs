//! One frame in full: its figures, its lines and its source.

use super::standing::{function_shown, is_misplaced};
use super::{Query, Scale, Session, Target};
use crate::analysis::lines::{self, LineCost};
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::source::Span;
use crate::text::clip;
use serde::{Deserialize, Serialize};

const EXCERPT_LINES: u32 = 11;
const MOST_NAME_CHARS: usize = 4000;
const MOST_CALLS: usize = 2000;
const MOST_STACK_FRAMES: usize = 2000;
const MOST_TEXT_LINES: u32 = 500;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct DetailsQuery {
    pub filter: Filter,
    pub target: Target,
    /// The order of the tree on screen, which is then the one asked.
    pub order: Order,
    /// For the whole file rather than a preview: adds calls, the stack, and on all paths the
    /// lines of the file's other functions.
    pub whole: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Details {
    pub target: Target,
    pub scale: Scale,
    pub name: String,
    pub label: String,
    pub kind: Kind,
    pub role: Role,
    pub function: FunctionId,
    pub package: String,
    pub module: Option<Module>,
    pub inlined: bool,
    pub own: Cost,
    pub total: Cost,
    pub source: Option<Source>,
    /// The names from this frame out to the root.
    pub stack: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub id: FileId,
    pub file: SourceFile,
    /// Zero if there is no text.
    pub line_count: u32,
    /// The costliest line; where no line has a cost, the one that defines the function.
    pub line: Option<u32>,
    pub costs: Vec<LineCost>,
    pub excerpt: Text,
    /// Heaviest first.
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub line: u32,
    pub label: String,
    pub spot: Spot,
    pub weight: f64,
}

impl Source {
    pub fn cost_of(&self, line: u32) -> Option<&LineCost> {
        self.costs.binary_search_by_key(&line, |cost| cost.line).ok().map(|at| &self.costs[at])
    }
}

/// What a target comes to: stacks, their cost, and their lines.
pub(super) struct Resolved {
    pub group: GroupId,
    /// One of its stacks, the target's own if that is left.
    pub stack: StackId,
    /// Each with the part of its own and total cost that belongs to the target.
    pub members: Vec<(StackId, Cost, Cost)>,
    pub own: Cost,
    pub total: Cost,
    pub lines: Vec<LineCost>,
}

impl Resolved {
    /// The costliest line, unless more is spent on lines that the profile does not give.
    pub fn hot_line(&self, scope: &Scope) -> Option<LineCost> {
        let costliest = lines::costliest(&self.lines)?;
        let unplaced = self.members.iter().filter(|(stack, ..)| scope.frame(*stack).line.is_none());
        let in_unplaced_calls: f64 = unplaced.map(|(_, own, total)| total.weight - own.weight).sum();
        let has_call_lines = self.lines.iter().any(|line| line.total.weight > line.own.weight);
        (has_call_lines || in_unplaced_calls <= costliest.total.weight).then_some(costliest)
    }
}

pub(super) fn resolve(session: &mut Session, filter: &Filter, target: Target, order: Order) -> Option<Resolved> {
    if let Some(kind) = target.tree {
        let tree = session.tree(filter, kind, order);
        let tree = &mut *tree.borrow_mut();
        let node = tree.locate(target.spot)?;
        let members =
            tree.members(node).iter().map(|member| (member.stack, tree.own_of(member), member.total)).collect();
        let (group, own, total) = (tree.nodes[node].group?, tree.nodes[node].own, tree.nodes[node].total);
        let stack = tree.scope.shape.paths.resolve(target.spot.stack)?;
        let lines = session.without_strays(tree.scope.frame(stack).function, lines::of_node(tree, node));
        return Some(Resolved { group, stack, members, own, total, lines });
    }
    let scope = session.scope(filter);
    let stack = scope.settle(target.spot.stack)?;
    let group = scope.shape.group_of(stack);
    let (_, tally) = *session.groups(filter).iter().find(|(id, _)| *id == group)?;
    let in_group = |stack| scope.shape.group_of(stack) == group;
    let stacks = scope.total.ids().filter(|&stack| in_group(stack) && scope.extent(stack) > 0.0);
    let members = stacks.map(|stack| (stack, scope.own[stack], scope.total[stack])).collect();
    let lines = session.without_strays(scope.frame(stack).function, lines::of_all_paths(&scope, in_group));
    Some(Resolved { group, stack, members, own: tally.own, total: tally.total, lines })
}

impl Query for DetailsQuery {
    /// `None` if the filter leaves no sample there.
    type Answer = Option<Details>;

    fn answer(&self, session: &mut Session) -> Option<Details> {
        let resolved = resolve(session, &self.filter, self.target, self.order)?;
        Some(self.describe(session, &resolved))
    }
}

impl DetailsQuery {
    pub(super) fn describe(&self, session: &mut Session, resolved: &Resolved) -> Details {
        let scope = session.scope(&self.filter);
        let (profile, shape) = (&scope.profile, &scope.shape);
        let group = &shape.groups[resolved.group];
        let frame = scope.frame(resolved.stack);
        let function = &profile.functions[frame.function];
        let callers = shape.paths.ancestry(resolved.stack).take(if self.whole { MOST_STACK_FRAMES } else { 0 });
        Details {
            target: self.target,
            scale: Scale::of(&scope),
            name: clip(&group.name, MOST_NAME_CHARS).into(),
            label: clip(&group.label, MOST_NAME_CHARS).into(),
            kind: group.kind,
            role: function.role,
            function: frame.function,
            package: classify::package(profile, frame.function).into(),
            module: function.module.map(|module| profile.modules[module].clone()),
            inlined: frame.inlined && matches!(shape.group_by, GroupBy::Function | GroupBy::Line),
            own: resolved.own,
            total: resolved.total,
            source: self.source(session, &scope, resolved, frame),
            stack: callers
                .map(|stack| clip(&shape.groups[shape.group_of(stack)].name, MOST_NAME_CHARS).into())
                .collect(),
        }
    }

    fn source(&self, session: &mut Session, scope: &Scope, resolved: &Resolved, frame: &Frame) -> Option<Source> {
        let function = &scope.profile.functions[frame.function];
        let (id, line) = match resolved.hot_line(scope) {
            Some(cost) => (cost.file, Some(cost.line)),
            None => (function.file.or(frame.file)?, function.line.map(Line::get)),
        };
        let mut file = session.file_for(id, function_shown(frame, scope.shape.group_by));
        // Beside a function that fits, those that have moved get no figures. A stale one gets them only on request.
        let fit = if file.trust == Trust::Stale { None } else { session.fit(id) };
        let in_file = |stack| {
            let frame = scope.frame(stack);
            frame.file == Some(id) && !is_misplaced(fit.as_deref(), frame)
        };
        let whole_file = self.whole && self.target.tree.is_none();
        let costs = match whole_file {
            true => lines::of_all_paths(scope, in_file),
            false => resolved.lines.iter().filter(|cost| cost.file == id).copied().collect(),
        };
        let calls = match (self.whole, whole_file) {
            (_, true) => calls_on_all_paths(scope, in_file),
            (true, _) if !self.target.tree.is_some_and(TreeKind::is_upward) => {
                calls_from(scope, resolved.members.iter().map(|member| member.0).filter(|&stack| in_file(stack)))
            }
            _ => Vec::new(),
        };

        let line_count = session.text(id).as_ref().as_ref().map_or(0, |text| text.line_count());
        if file.content.is_some() && session.text(id).is_none() {
            (file.trust, file.content) = (Trust::Missing, None);
            file.evidence = "Its copy in the bundle is damaged. Copy or download the bundle again.".into();
        }
        let last_start = line_count.saturating_sub(EXCERPT_LINES) + 1;
        let first = line.unwrap_or(1).saturating_sub(EXCERPT_LINES / 2).clamp(1, last_start);
        let excerpt = TextQuery { file: id, first, count: EXCERPT_LINES }.answer(session);
        Some(Source { id, file, line_count, line, costs, excerpt, calls })
    }
}

fn heaviest_calls(scope: &Scope, calls: impl Iterator<Item = (u32, StackId, f64)>) -> Vec<Call> {
    let mut calls: Vec<_> = calls.collect();
    calls.arrange_by(|a, b| b.2.total_cmp(&a.2).then(a.1.cmp(&b.1)));
    let call = |(line, stack, weight)| {
        let label = clip(&scope.shape.groups[scope.shape.group_of(stack)].label, 200).into();
        Call { line, label, spot: Spot::at(stack), weight }
    };
    calls.into_iter().take(MOST_CALLS).map(call).collect()
}

/// The kernel takes over on any line, for an interrupt or a page fault, and is never called as a function is.
fn is_call(scope: &Scope, caller: StackId, callee: StackId) -> bool {
    let function = |stack| scope.frame(stack).function;
    let is_kernels = |stack| scope.profile.functions[function(stack)].space == Space::Kernel;
    let name = scope.profile.function_name(function(callee));
    let is_interrupt =
        name.starts_with("asm_sysvec_") || name.starts_with("asm_exc_") || name == "asm_common_interrupt";
    !is_interrupt && (is_kernels(caller) || !is_kernels(callee))
}

/// What some stacks call, whatever the line. `may_nest` says that one of them may be under another.
pub(super) fn calls_among(scope: &Scope, callers: &[StackId], may_nest: bool) -> Vec<Call> {
    let mut calls = foldhash::HashMap::default();
    if may_nest && !callers.is_empty() {
        let callers = foldhash::HashSet::from_iter(callers);
        let is_called = |callee| {
            scope.shape.paths.parent[callee]
                .is_some_and(|caller| callers.contains(&caller) && is_call(scope, caller, callee))
        };
        let tallies = scope.tally_few(|callee| is_called(callee).then(|| scope.shape.group_of(callee)));
        return heaviest_calls(scope, tallies.into_iter().map(|(_, tally)| (0, tally.stack, tally.total.weight)));
    }
    for &caller in callers {
        for callee in scope.callees(Some(caller)).filter(|&callee| is_call(scope, caller, callee)) {
            calls.entry(scope.shape.group_of(callee)).or_insert((0, callee, 0.0)).2 += scope.total[callee].weight;
        }
    }
    heaviest_calls(scope, calls.into_values())
}

fn calls_from(scope: &Scope, callers: impl Iterator<Item = StackId>) -> Vec<Call> {
    let mut calls = foldhash::HashMap::default();
    for (caller, line) in callers.filter_map(|caller| Some((caller, scope.frame(caller).line?.get()))) {
        for callee in scope.callees(Some(caller)).filter(|&callee| is_call(scope, caller, callee)) {
            calls.entry((line, scope.shape.group_of(callee))).or_insert((line, callee, 0.0)).2 +=
                scope.total[callee].weight;
        }
    }
    heaviest_calls(scope, calls.into_values())
}

fn calls_on_all_paths(scope: &Scope, in_file: impl Fn(StackId) -> bool) -> Vec<Call> {
    let tallies = scope.tally_few(|callee| {
        let caller =
            scope.shape.paths.parent[callee].filter(|&caller| in_file(caller) && is_call(scope, caller, callee))?;
        Some((scope.frame(caller).line?.get(), scope.shape.group_of(callee)))
    });
    heaviest_calls(scope, tallies.into_iter().map(|((line, _), tally)| (line, tally.stack, tally.total.weight)))
}

/// Some coloured lines of a file.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TextQuery {
    pub file: FileId,
    pub first: u32,
    pub count: u32,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub file: FileId,
    pub first: u32,
    pub lines: Vec<Vec<Span>>,
}

impl Query for TextQuery {
    type Answer = Text;

    fn answer(&self, session: &mut Session) -> Text {
        let lines = session.text(self.file).as_ref().as_ref().map_or(Vec::new(), |text| {
            let numbers = (self.first..=text.line_count()).take(self.count.min(MOST_TEXT_LINES) as usize);
            numbers.map(|number| text.spans(number)).collect()
        });
        Text { file: self.file, first: self.first, lines }
    }
}
