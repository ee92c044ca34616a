//! Finds the calls whose equal inputs give another result or exception after a change, or make another number of queries.

use crate::profile::jvm::{Datum, Invocation, StepKind};
use crate::profile::*;
use crate::text::{clip, units};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

const MOST_CHANGES: usize = 200;
const MOST_CHARS: usize = 200;

/// A value as pairs of a path and a text. It has no ids, and a hash table's order is sorted away, so that equal values of
/// two runs are equal lists.
type Leaves = Vec<(String, String)>;

/// One call, without its inputs.
#[derive(Default)]
struct Observation {
    has_thrown: bool,
    outcome: Leaves,
    /// The outcome in a line.
    summary: String,
    /// A hash of all that it was told by others.
    answers: u64,
    queries: u64,
    was_given_a_secret: bool,
}

/// The calls with the same inputs.
#[derive(Default)]
struct Input {
    function: String,
    text: String,
    sides: [Vec<Observation>; 2],
}

/// `None` unless both sides have recorded calls.
pub fn compare(sides: [&[Profile]; 2]) -> Option<Behaviour> {
    if !sides.iter().all(|files| files.iter().any(|file| !file.meta.calls.rows.is_empty())) {
        return None;
    }
    let mut behaviour = Behaviour::default();
    let mut inputs = Vec::<Input>::new();
    let mut index_of = HashMap::default();
    for (side, files) in sides.into_iter().enumerate() {
        for calls in files.iter().map(|file| &file.meta.calls) {
            for call in &calls.rows {
                let Some((given, observation)) = observe(call) else {
                    behaviour.calls_unknown += 1;
                    continue;
                };
                let signature = &calls.functions[call.function as usize];
                let types = Vec::from_iter(signature.parameters.iter().map(|parameter| &parameter.type_name));
                let index = *index_of.entry((&signature.name, types, given)).or_insert_with(|| {
                    let text = clip(&calls.describe_arguments(call), MOST_CHARS).into();
                    inputs.push(Input { function: signature.name.clone(), text, ..Input::default() });
                    inputs.len() - 1
                });
                inputs[index].sides[side].push(observation);
            }
        }
    }
    for input in &inputs {
        match input.sides.each_ref().map(Vec::is_empty) {
            [true, _] => behaviour.only_after += 1,
            [_, true] => behaviour.only_before += 1,
            _ => input.judge(&mut behaviour),
        }
    }
    behaviour.changes_left_out = behaviour.changes.len().saturating_sub(MOST_CHANGES);
    behaviour.changes.truncate(MOST_CHANGES);
    Some(behaviour)
}

/// A call's inputs and what came of them. `None` if either is not known.
fn observe(call: &Call) -> Option<(Leaves, Observation)> {
    if let Some(invocation) = call.invocation() {
        return observe_invocation(&invocation);
    }
    let returned = call.returned.as_ref().filter(|value| value.is_captured())?;
    let given = call.arguments.iter().map(|value| value.is_captured().then(|| (String::new(), value.to_string())));
    let summary = returned.to_string();
    let outcome = vec![(String::new(), summary.clone())];
    Some((given.collect::<Option<_>>()?, Observation { outcome, summary, ..Observation::default() }))
}

fn observe_invocation(invocation: &Invocation) -> Option<(Leaves, Observation)> {
    let ending = invocation.thrown.as_ref().or(invocation.result.as_ref())?;
    if invocation.arguments.iter().any(|argument| argument.contains(&Datum::is_cut))
        || matches!(ending, Datum::Cut { start: None, .. })
    {
        return None;
    }
    let passing = Vec::from_iter(invocation.passing_values().map(|(_, text)| text));
    let flattened = |values: &mut dyn Iterator<Item = &Datum>| {
        let mut flattener = Flattener { passing: &passing, paths: HashMap::default(), leaves: Leaves::new() };
        values.for_each(|value| flattener.add(value, String::new()));
        flattener.leaves
    };
    let asked = invocation
        .steps
        .iter()
        .filter(|step| step.depth == 0 && matches!(step.kind, StepKind::Call | StepKind::Sql | StepKind::Http));
    // A response's headers have its date, and a repeated question adds no news.
    let answers = asked.filter_map(|step| step.thrown.as_ref().or(step.result.as_ref())).map(|answer| {
        let mut leaves = flattened(&mut [answer].into_iter());
        leaves.retain(|(path, _)| !path.starts_with(".headers"));
        leaves
    });
    let mut outcome = flattened(&mut [ending].into_iter());
    let mut summary = match &invocation.thrown {
        Some(thrown) => format!("threw {}", thrown.describe_thrown(MOST_CHARS)),
        None => ending.describe(MOST_CHARS),
    };
    for (number, left) in invocation.changed.iter().filter(|(number, _)| *number > 0) {
        let leaves = flattened(&mut [left].into_iter());
        outcome.extend(leaves.into_iter().map(|(path, text)| (format!("argument {number}{path}"), text)));
        summary += &format!(", leaving argument {number} as {}", left.describe(MOST_CHARS));
    }
    let observation = Observation {
        has_thrown: invocation.thrown.is_some(),
        outcome,
        summary,
        answers: foldhash::fast::FixedState::default().hash_one(std::collections::BTreeSet::from_iter(answers)),
        queries: invocation.query_count,
        was_given_a_secret: invocation
            .arguments
            .iter()
            .any(|argument| argument.contains(&|datum| matches!(datum, Datum::Masked(_)))),
    };
    Some((flattened(&mut [&invocation.receiver].into_iter().chain(&invocation.arguments)), observation))
}

struct Flattener<'a> {
    /// Readings of the clock and random values, which count as the same whatever they were.
    passing: &'a [String],
    paths: HashMap<u32, String>,
    leaves: Leaves,
}

impl Flattener<'_> {
    fn add(&mut self, value: &Datum, path: String) {
        if let Some(id) = value.id() {
            self.paths.entry(id).or_insert_with(|| path.clone());
        }
        match value {
            Datum::Items { class, items, left_out, .. } => {
                self.leaves.push((format!("{path}.size"), (items.len() as u64 + left_out).to_string()));
                let mut items = Vec::from_iter(items);
                if class.contains("Set") {
                    items.sort_by_cached_key(|item| item.describe(usize::MAX));
                }
                for (index, item) in items.into_iter().enumerate() {
                    self.add(item, format!("{path}[{index}]"));
                }
            }
            Datum::Entries { items, left_out, .. } => {
                self.leaves.push((format!("{path}.size"), (items.len() as u64 / 2 + left_out).to_string()));
                let entries =
                    items.chunks_exact(2).map(|entry| (self.steady(entry[0].describe(MOST_CHARS)), &entry[1]));
                for (key, held) in BTreeMap::from_iter(entries) {
                    self.add(held, format!("{path}[{key}]"));
                }
            }
            Datum::Object { class, fields, .. } => {
                self.leaves.push((format!("{path}.class"), jvm::simple_name(class)));
                for (name, held) in fields {
                    self.add(held, format!("{path}.{name}"));
                }
            }
            Datum::Same(id) => {
                let first = self.paths.get(id).map_or("", String::as_str);
                self.leaves.push((path, format!("the same object as at {first}")));
            }
            other => self.leaves.push((path, self.steady(other.describe(usize::MAX)))),
        }
    }

    fn steady(&self, text: String) -> String {
        self.passing.iter().fold(text, |text, passing| text.replace(passing, "‹clock or random›"))
    }
}

/// The one outcome that some calls have. `None` if they vary.
fn steady<'a>(mut calls: impl Iterator<Item = &'a Observation>) -> Option<&'a Observation> {
    let first = calls.next()?;
    calls.all(|other| other.outcome == first.outcome).then_some(first)
}

impl Input {
    /// Calls that were also told the same by others are compared first: a database changes under a running service.
    fn judge(&self, behaviour: &mut Behaviour) {
        behaviour.compared += 1;
        let mut by_answers = BTreeMap::<u64, [Vec<&Observation>; 2]>::new();
        for (side, observations) in self.sides.iter().enumerate() {
            for observation in observations {
                by_answers.entry(observation.answers).or_default()[side].push(observation);
            }
        }
        by_answers.retain(|_, [before, after]| !before.is_empty() && !after.is_empty());
        let answers_differ = by_answers.is_empty();
        let groups = if answers_differ {
            vec![self.sides.each_ref().map(Vec::from_iter)]
        } else {
            by_answers.into_values().collect()
        };
        let steady_pairs = groups
            .iter()
            .filter_map(|[before, after]| steady(before.iter().copied()).zip(steady(after.iter().copied())));
        let steady_pairs = Vec::from_iter(steady_pairs);
        behaviour.unsteady += usize::from(steady_pairs.is_empty());
        if let Some((before, after)) = steady_pairs.into_iter().find(|(before, after)| before.outcome != after.outcome)
        {
            behaviour.changes.push(BehaviourChange { answers_differ, ..self.change_of_outcome(before, after) });
        }

        // The most is compared, since a cache makes later calls cheaper on both sides.
        let [before, after] = self.sides.each_ref().map(|side| side.iter().map(|call| call.queries).max().unwrap_or(0));
        if after != before {
            let [before, after] = [before, after]
                .map(|count| format!("{} {}", units::count(count), if count == 1 { "query" } else { "queries" }));
            behaviour.changes.push(self.change("queries", String::new(), before, after));
        }
    }

    fn change(&self, kind: &str, part: String, before: String, after: String) -> BehaviourChange {
        let (function, inputs) = (self.function.clone(), self.text.clone());
        let has_masked_input = self.sides.iter().flatten().any(|call| call.was_given_a_secret);
        BehaviourChange {
            kind: kind.into(),
            function,
            inputs,
            part,
            before,
            after,
            answers_differ: false,
            has_masked_input,
        }
    }

    fn change_of_outcome(&self, before: &Observation, after: &Observation) -> BehaviourChange {
        let kind = if before.has_thrown || after.has_thrown { "exception" } else { "result" };
        let difference = before.outcome.iter().zip(&after.outcome).find(|(old, new)| old != new);
        let is_summary_enough = kind == "exception" && before.summary != after.summary;
        match difference.filter(|(old, new)| old.0 == new.0 && !is_summary_enough) {
            Some(((part, old), (_, new))) => {
                let [old, new] = from_first_difference(old, new);
                self.change(kind, clip(part, MOST_CHARS).into(), old, new)
            }
            None => self.change(kind, String::new(), before.summary.clone(), after.summary.clone()),
        }
    }
}

/// Cuts two long texts so that where they part is in view.
fn from_first_difference(old: &str, new: &str) -> [String; 2] {
    let shared = old.chars().zip(new.chars()).take_while(|(a, b)| a == b).count();
    let skipped = if shared > MOST_CHARS / 2 { shared - MOST_CHARS / 4 } else { 0 };
    [old, new].map(|text| {
        let rest = String::from_iter(text.chars().skip(skipped));
        format!("{}{}", if skipped > 0 { "…" } else { "" }, clip(&rest, MOST_CHARS))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::jvm::Step;
    use crate::profile::jvm::fixtures::{invocation, profile_of, random_datum};

    fn changes(before: &[Invocation], after: &[Invocation]) -> Vec<String> {
        let found = compare([&[profile_of(before)], &[profile_of(after)]]).unwrap();
        found.changes.iter().map(|change| format!("{} {}: {}", change.kind, change.inputs, change.describe())).collect()
    }

    fn told(kind: StepKind, answer: Datum, mut call: Invocation) -> Invocation {
        call.steps.push(Step { kind, result: Some(answer), ..Step::default() });
        call
    }

    #[test]
    fn only_a_steady_outcome_of_equal_inputs_counts_as_changed() {
        let call = |given, result| invocation(Datum::Int(given), Datum::Int(result));
        let before = [call(1, 10), call(2, 20), call(2, 21), call(3, 30), call(4, 40)];
        let after = [call(5, 50), call(3, 30), call(2, 22), call(1, 11), Invocation { query_count: 2, ..call(4, 40) }];
        assert_eq!(changes(&before, &after), ["result given = 1: 10 → 11", "queries given = 4: 0 queries → 2 queries"]);

        let with_row = |row, result| told(StepKind::Sql, Datum::Int(row), call(1, result));
        assert_eq!(changes(&[with_row(7, 70), with_row(8, 80)], &[with_row(8, 80), with_row(9, 90)]), [""; 0]);
        assert_eq!(
            changes(&[with_row(7, 70), with_row(8, 80)], &[with_row(8, 81), with_row(7, 70)]),
            ["result given = 1: 80 → 81"]
        );
        assert!(changes(&[with_row(7, 70)], &[with_row(8, 80)])[0].ends_with("answered differently too)"));
    }

    #[test]
    fn what_a_call_leaves_in_an_argument_is_a_part_of_its_result() {
        let list = |items: [i32; 2]| Datum::Items {
            id: 1,
            class: "int[]".into(),
            items: items.map(Datum::Int).into(),
            left_out: 0,
        };
        let sort = |left| Invocation { changed: vec![(1, list(left))], ..invocation(list([2, 1]), Datum::Void) };
        assert_eq!(changes(&[sort([1, 2])], &[sort([1, 1])]), ["result given = [2, 1]: argument 1[1]: 2 → 1"]);
    }

    #[test]
    fn a_change_says_so_where_a_secret_may_be_its_cause() {
        let log_in = |is_let_in| invocation(Datum::Masked(None), Datum::Boolean(is_let_in));
        assert!(changes(&[log_in(true)], &[log_in(false)])[0].ends_with("true → false (a masked input may differ)"));
    }

    #[test]
    fn the_clock_ids_and_a_hash_tables_order_are_no_change() {
        let call = |now: i64, id, [first, second]: [i32; 2], price| {
            let tags = Datum::Items {
                id,
                class: "java.util.HashSet".into(),
                items: vec![Datum::Int(first), Datum::Int(second)],
                left_out: 0,
            };
            let fields = vec![
                ("note".into(), Datum::Text(format!("at {now}"))),
                ("tags".into(), tags),
                ("price".into(), Datum::Int(price)),
            ];
            told(
                StepKind::Clock,
                Datum::Long(now),
                invocation(Datum::Null, Datum::Object { id: id + 1, class: "a.Bill".into(), fields }),
            )
        };
        assert_eq!(changes(&[call(1_000_001, 1, [1, 2], 5)], &[call(1_000_777, 4, [2, 1], 5)]), [""; 0]);
        assert_eq!(
            changes(&[call(1_000_001, 1, [1, 2], 5)], &[call(1_000_777, 4, [2, 1], 6)]),
            ["result given = null: .price: 5 → 6"]
        );
    }

    #[test]
    fn a_recording_never_differs_from_itself() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut datum = || random_datum(&mut random, &|random| random.alphabetic().into(), 3);
            let calls = Vec::from_iter((0..6).map(|_| invocation(datum(), datum())));
            assert_eq!(changes(&calls, &Vec::from_iter(calls.iter().rev().cloned())), [""; 0], "seed {seed}");
        }
    }
}
