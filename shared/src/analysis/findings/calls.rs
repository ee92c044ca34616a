//! What recorded calls show that samples cannot.

use super::Finding;
use crate::analysis::lines;
use crate::profile::*;
use crate::text::{base_name, clip, names, units};
use foldhash::HashMap;

const LEAST_REPEATS: usize = 20;
const LEAST_QUERY_REPEATS: u64 = 5;
const LEAST_FROM_ONE_LINE: usize = 100;

/// Of the metric `steps`: the stack that ends on each line that made one, by its function's name and its number.
pub(crate) fn step_stacks(profile: &Profile) -> HashMap<(&str, u32), StackId> {
    let steps = profile.streams_of(MetricName::Steps.as_str()).flat_map(|(stream, _)| &stream.stack);
    let place = |site: StackId| {
        (profile.function_name(profile.leaf(site).function), profile.leaf(site).line.map_or(0, Line::get))
    };
    steps.filter_map(|&step| profile.stacks[step].parent).map(|site| (place(site), site)).collect()
}

/// For each function, the statement that one of its calls ran most often. Its stack is one of the metric `steps`, and
/// its weight is the share of the calls that repeat it.
pub fn repeated_queries(profile: &Profile) -> Vec<Finding> {
    let mut findings = Vec::<Finding>::new();
    for (signature, calls) in profile.meta.calls.by_function() {
        let repeating = Vec::from_iter(
            calls.iter().filter_map(|call| call.digest()).filter(|digest| digest.repeats >= LEAST_QUERY_REPEATS),
        );
        let Some(worst) = repeating.iter().max_by_key(|digest| digest.repeats) else { continue };
        let count = repeating.iter().filter(|digest| digest.sql == worst.sql).count();
        let stack = step_stacks(profile).get(&(worst.function, worst.line)).copied();
        let place = stack.and_then(|stack| lines::place(profile.leaf(stack)));
        let place =
            place.map(|(file, line)| format!(" ({}:{line})", base_name(&profile.files[file].path))).unwrap_or_default();
        // The calls around a repeating one repeat it too.
        if stack.is_none() || findings.iter().all(|known| known.stack != stack) {
            findings.push(Finding {
                kind: "repeated_query",
                title: "The same query many times in one call (N+1)",
                message: format!(
                    "One call of {} ran `{}` {} times, from {}{place}. {} of its {} ran it {LEAST_QUERY_REPEATS} times or more.",
                    names::short(&signature.name),
                    clip(worst.sql, 200),
                    units::count(worst.repeats),
                    names::short(worst.function),
                    units::count(count as u64),
                    units::counted(calls.len() as u64, "call"),
                ),
                advice: "Fetch or write all the rows with one statement: a join, IN, or a batch.",
                weight: count as f64 / calls.len() as f64,
                stack,
            });
        }
    }
    findings
}

/// Each needs half of a function's calls. Their weights are shares of those calls.
pub fn find(profile: &Profile) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (signature, calls) in profile.meta.calls.by_function() {
        let (name, all) = (names::short(&signature.name), units::counted(calls.len() as u64, "call"));
        let mut note = |count: usize, least: usize, stack, (kind, title, advice), what: String| {
            if count >= least && 2 * count >= calls.len() {
                let message = format!("{} of the {all} of {name} {what}.", units::count(count as u64));
                findings.push(Finding {
                    kind,
                    title,
                    message,
                    advice,
                    weight: count as f64 / calls.len() as f64,
                    stack: Some(stack),
                });
            }
        };
        // A function whose results vary for the same arguments cannot be cached.
        let mut results = HashMap::<_, (usize, &Option<Value>, bool)>::default();
        for call in calls.iter().filter(|call| {
            call.digest().is_none()
                && !call.arguments.is_empty()
                && call.arguments.iter().chain(&call.returned).all(Value::is_captured)
        }) {
            let (count, first, is_steady) = results.entry(&call.arguments).or_insert((0, &call.returned, true));
            (*count, *is_steady) = (
                *count + 1,
                *is_steady && **first == call.returned && !matches!(call.returned, None | Some(Value::Nothing)),
            );
        }
        let repeats = results.values().filter(|(.., is_steady)| *is_steady).map(|(count, ..)| count - 1).sum();
        let rule = (
            "repeated_arguments",
            "The same arguments again and again",
            "If it has no side effects, cache its results.",
        );
        note(
            repeats,
            LEAST_REPEATS,
            calls[0].stack,
            rule,
            "repeat the arguments and the result of an earlier one".into(),
        );

        let callers = calls.iter().filter_map(|call| {
            profile.stacks[call.stack]
                .parent
                .filter(|&caller| profile.leaf(caller).function != profile.leaf(call.stack).function)
        });
        let site = super::heaviest(callers.map(|caller| (caller, 1.0)), |caller| {
            (profile.leaf(caller).function, lines::place(profile.leaf(caller)))
        });
        // All the requests of a service come from one line.
        let is_served = calls.iter().any(|call| call.digest().is_some());
        if !is_served
            && let Some(((caller, count), (file, line))) =
                site.and_then(|site| Some((site, lines::place(profile.leaf(site.0))?)))
        {
            let rule = (
                "n_plus_one",
                "Many calls from one line (N+1)",
                "If that line is in a loop, do the work for all its items in one call.",
            );
            let place = format!(
                "come from {} ({}:{line})",
                names::short(profile.function_name(profile.leaf(caller).function)),
                base_name(&profile.files[file].path)
            );
            note(count as usize, LEAST_FROM_ONE_LINE, caller, rule, place);
        }
    }
    findings
}
