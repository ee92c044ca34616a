//! How each kind of finding is measured.

use super::rules::{ALWAYS_INLINED, Names};
use super::{Context, Evidence, heaviest};
use crate::analysis::Kind;
use crate::profile::*;
use crate::text::{base_name, clip, units};

pub(super) enum Detector {
    /// All the cost under the library functions of a list.
    Under(&'static str),
    /// The same, if two or more threads spend time there.
    UnderInSeveralThreads(&'static str),
    /// Only their own cost.
    In(&'static str),
    Custom(fn(&Context) -> Option<Evidence>),
}

impl Detector {
    pub(super) fn run(&self, context: &Context) -> Option<Evidence> {
        let scope = context.scope;
        let listed = match self {
            Self::Custom(detect) => return detect(context),
            Self::Under(list) | Self::UnderInSeveralThreads(list) | Self::In(list) => listed(context, list),
        };
        listed.rows().contains(&true).then_some(())?;
        let is_listed = |stack| listed[scope.frame(stack).function];
        // Library frames only: what a library calls back into is the user's own work again.
        let mut entry: Table<StackId, Option<StackId>> = Table::filled(None, scope.total.len());
        for stack in scope.total.ids().filter(|&stack| scope.total[stack].weight > 0.0) {
            let inherits =
                context.own_frame[stack] != Some(stack) && (!matches!(self, Self::In(_)) || scope.frame(stack).inlined);
            let above = scope.shape.paths.parent[stack].and_then(|parent| entry[parent]).filter(|_| inherits);
            entry[stack] = above.or(is_listed(stack).then_some(stack));
        }
        if matches!(self, Self::UnderInSeveralThreads(_))
            && scope
                .weight_by_thread(|stack| entry[stack].is_some())
                .iter()
                .filter(|(_, weight)| **weight > 0.0)
                .count()
                < 2
        {
            return None;
        }
        let entries = || context.leaves().filter_map(|(stack, weight)| Some((entry[stack]?, weight)));
        let (commonest, _) = heaviest(entries(), |stack| scope.frame(stack).function)?;
        let caller = context.own_line_behind(entries());
        let from = caller.map(|(stack, weight)| {
            format!("; {} comes from {}", units::percent(scope.support.share(weight)), context.name_and_line(stack))
        });
        let predicate = format!("is in {} and the like{}", context.name(commonest), from.unwrap_or_default());
        Some(evidence(
            entries().map(|(_, weight)| weight).sum(),
            predicate,
            Some(caller.map_or(commonest, |(stack, _)| stack)),
        ))
    }
}

fn evidence(weight: f64, predicate: String, stack: Option<StackId>) -> Evidence {
    Evidence { weight, predicate, stack, advice: None }
}

/// A function of the user's own that happens to be called `write` or `free` is not on a list.
fn listed(context: &Context, list: &str) -> Table<FunctionId, bool> {
    let (names, functions) = (Names::new(list), &context.scope.profile.functions);
    let is_own = |id| context.kinds[id] == Kind::Mine && functions[id].file.is_some();
    context.plain_names.iter().map(|(id, name)| !name.is_empty() && !is_own(id) && names.has(name)).collect()
}

pub(super) fn hot_line(context: &Context) -> Option<Evidence> {
    // What a join or a condition waits for is done elsewhere, and contention has a finding of its own.
    let for_others = context.scope.own_waits(&[WaitKind::Join, WaitKind::Condition, WaitKind::Lock]);
    let (stack, weight) =
        context.own_line_behind(context.leaves().map(|(stack, weight)| (stack, weight - for_others[stack])))?;
    context.scope.frame(stack).line?;
    let predicate = format!("is on one line of {}, its library calls included", context.name_and_line(stack));
    let advice = match MetricName::parse(&context.scope.metric) {
        Some(MetricName::LiveAtPeak) => Some("Start here: hold fewer of these bytes at once, or free them sooner."),
        Some(MetricName::LiveAtExit) => {
            Some("These bytes were not freed by the end. They are a leak only if they pile up as it runs.")
        }
        Some(MetricName::PageFaults) => {
            Some("This line touches the most memory for the first time. Use less, or reuse it.")
        }
        _ if context.scope.unit == "bytes" => Some("Start here: allocate fewer bytes on this line, or reuse them."),
        _ => None,
    };
    Some(Evidence { advice, ..evidence(weight, predicate, Some(stack)) })
}

pub(super) fn lock_waits(context: &Context) -> Option<Evidence> {
    let waits = context.scope.own_waits(&[WaitKind::Lock]);
    let leaves = || waits.iter().filter(|(_, weight)| **weight > 0.0).map(|(stack, &weight)| (stack, weight));
    let (stack, weight) = context.own_line_behind(leaves())?;
    let share = units::percent(context.scope.support.share(weight));
    let predicate = format!("is spent waiting for locks; {share} at {}", context.name_and_line(stack));
    Some(evidence(leaves().map(|(_, weight)| weight).sum(), predicate, Some(stack)))
}

pub(super) fn library_leaf(context: &Context) -> Option<Evidence> {
    let scope = context.scope;
    // The function that holds the machine code: an inlined `wrapping_add` is the user's own arithmetic.
    let holder = |stack| {
        scope
            .shape
            .paths
            .ancestry(stack)
            .find(|&stack| !scope.frame(stack).inlined || context.own_frame[stack] == Some(stack))
    };
    let is_library =
        |stack: &StackId| matches!(context.kinds[scope.frame(*stack).function], Kind::Standard | Kind::Dependency);
    let leaves = || context.leaves().filter_map(|(stack, weight)| Some((holder(stack).filter(is_library)?, weight)));
    let (leaf, _) = heaviest(leaves(), |stack| scope.frame(stack).function)?;
    let in_leaf = leaves().filter(|&(stack, _)| scope.frame(stack).function == scope.frame(leaf).function);
    let (caller, weight) = context.own_line_behind(in_leaf)?;
    Some(evidence(
        weight,
        format!("is in {}, on behalf of {}", context.name(leaf), context.name_and_line(caller)),
        Some(caller),
    ))
}

pub(super) fn debug_build(context: &Context) -> Option<Evidence> {
    let (scope, modules) = (context.scope, &context.scope.profile.modules);
    let tiny = listed(context, ALWAYS_INLINED);
    let mut unoptimised =
        modules.map(|module| module.optimised == Some(false) || module.path.contains("/target/debug/"));
    let calls = scope.outermost(|stack| tiny[scope.frame(stack).function] && !scope.frame(stack).inlined);
    let calls = calls.into_iter().map(|stack| (stack, scope.total[stack].weight));
    if let Some((stack, weight)) = heaviest(calls, |stack| context.function(stack).module)
        && let Some(module) = context.function(stack).module.filter(|_| scope.support.share(weight) > 0.01)
    {
        unoptimised[module] = true;
    }
    let inside =
        context.leaves().filter(|&(stack, _)| context.function(stack).module.is_some_and(|module| unoptimised[module]));
    let (stack, weight) = heaviest(inside, |stack| context.function(stack).module)?;
    let name = base_name(&modules[context.function(stack).module?].path);
    Some(evidence(
        weight,
        format!("is in {name}, which was built without optimisation"),
        context.own_frame[stack].or(Some(stack)),
    ))
}

pub(super) fn one_busy_thread(context: &Context) -> Option<Evidence> {
    let (scope, threads) = (context.scope, &context.scope.profile.threads);
    (threads.len() > 2).then_some(())?;
    let weights = scope.weight_by_thread(|_| true);
    let (busiest, &weight) = weights.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let beside = |&(id, thread): &(ThreadId, &Thread)| {
        id != busiest && scope.chosen_threads[id] && thread.process == threads[busiest].process
    };
    // One thread that waits for one worker is the ordinary shape of a program.
    let others = Some(threads.iter().filter(beside).count()).filter(|&others| others >= 2)?;
    let predicate = format!(
        "is on the thread {}, while {others} others of its process do little",
        clip(&threads[busiest].name, 60)
    );
    Some(evidence(weight, predicate, context.own_line_behind(context.leaves()).map(|(stack, _)| stack)))
}

pub(super) fn missing_symbols(context: &Context) -> Option<Evidence> {
    let nameless = || context.leaves().filter(|&(stack, _)| context.function(stack).role == Role::Unresolved);
    let (stack, _) = heaviest(nameless(), |stack| context.function(stack).module)?;
    let module = context.function(stack).module.map(|module| base_name(&context.scope.profile.modules[module].path));
    let predicate = format!("is in code with no name, most of it in {}", module.unwrap_or("memory that no file backs"));
    Some(evidence(nameless().map(|(_, weight)| weight).sum(), predicate, Some(stack)))
}

pub(super) fn broken_stacks(context: &Context) -> Option<Evidence> {
    let scope = context.scope;
    let root = scope.callees(None).find(|&stack| context.function(stack).role == Role::Cut)?;
    let found = evidence(scope.total[root].weight, "is in stacks whose outer frames are unknown".into(), Some(root));
    Some(Evidence { advice: Some(crate::quality::cure_for_cuts_in(&scope.profile)), ..found })
}
