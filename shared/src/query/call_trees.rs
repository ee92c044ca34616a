//! One recorded call of a JVM in full: as a tree to read, and as JSON.

use super::Session;
use crate::profile::jvm::{Datum, Invocation, Place, Step, StepKind, simple_name};
use crate::profile::*;
use crate::text::{clip, units};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// A value that takes no more than this has nothing to unfold.
const MOST_LINE_CHARS: usize = 100;
const MOST_STEP_CHARS: usize = 200;
const MOST_DEPTH: usize = 32;

/// The call with this index among the profile's.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct CallTreeQuestion(pub usize);

/// A line of a call's tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outline {
    /// Of an argument or a field, or the kind of a step.
    pub name: String,
    pub text: String,
    pub is_step: bool,
    pub is_failure: bool,
    pub duration: Option<String>,
    pub site: Option<StepSite>,
    /// The values in it, and then the steps that it made.
    pub children: Vec<Outline>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepSite {
    /// `Orders.java:41`
    pub text: String,
    /// A stack of the metric `steps` that ends on that line.
    pub stack: Option<StackId>,
    pub line: u32,
}

impl CallTreeQuestion {
    /// `None` unless there is such a call, and it is a JVM's.
    pub fn answer(&self, session: &Session) -> Option<Vec<Outline>> {
        let profile = &session.profile;
        let call = profile.meta.calls.rows.get(self.0)?;
        let invocation = call.invocation()?;
        let parameters = &profile.meta.calls.functions[call.function as usize].parameters;
        let name_of = |input: usize| {
            input.checked_sub(1).and_then(|index| parameters.get(index)).map_or("this", |found| &found.name)
        };
        let outliner = Outliner {
            shared: shared_ids(&invocation),
            stacks: crate::analysis::findings::calls::step_stacks(profile),
        };

        let mut lines = Vec::new();
        let inputs = [&invocation.receiver].into_iter().chain(&invocation.arguments).enumerate();
        lines.extend(
            inputs
                .filter(|(_, value)| **value != Datum::Void)
                .map(|(input, value)| outliner.value(name_of(input), value)),
        );
        lines.extend(outliner.steps(&invocation.steps));
        if invocation.steps_left_out > 0 {
            let text = format!(
                "{} left out: a call keeps only its first.",
                units::counted(invocation.steps_left_out, "later step")
            );
            lines.push(Outline { text, ..Outline::default() });
        }
        lines.extend(outliner.outcome(invocation.result.as_ref(), invocation.thrown.as_ref()));
        if invocation.result.is_none() && invocation.thrown.is_none() {
            lines.push(Outline {
                text: "It was not seen to end, and its steps are not known.".into(),
                ..Outline::default()
            });
        }
        lines.extend(
            invocation
                .changed
                .iter()
                .map(|(input, value)| outliner.value(&format!("{}, afterwards", name_of(*input)), value)),
        );
        Some(lines)
    }
}

/// The objects that are referred to from elsewhere, and so must show their number.
fn shared_ids(invocation: &Invocation) -> HashSet<u32> {
    let mut ids = HashSet::default();
    for value in invocation.values() {
        value.walk(&mut |part| ids.extend(if let Datum::Same(id) = part { Some(*id) } else { None }));
    }
    ids
}

struct Outliner<'a> {
    shared: HashSet<u32>,
    stacks: HashMap<(&'a str, u32), StackId>,
}

impl Outliner<'_> {
    fn value(&self, name: &str, value: &Datum) -> Outline {
        let is_shared =
            |part: &Datum| !matches!(part, Datum::Same(_)) && part.id().is_some_and(|id| self.shared.contains(&id));
        let most_chars = if value.children().next().is_some() { MOST_LINE_CHARS } else { usize::MAX };
        let mut line = Outline { name: name.into(), text: value.describe(most_chars), ..Outline::default() };
        if let Some(id) = value.id().filter(|_| is_shared(value)) {
            line.text = format!("#{id} {}", line.text);
        }
        match value {
            Datum::Object { fields, .. } => {
                line.children.extend(fields.iter().map(|(name, held)| self.value(name, held)))
            }
            Datum::Items { items, .. } => {
                line.children
                    .extend(items.iter().enumerate().map(|(index, item)| self.value(&format!("[{index}]"), item)));
            }
            Datum::Entries { items, .. } => {
                line.children.extend(
                    items.chunks_exact(2).map(|entry| self.value(&entry[0].describe(MOST_LINE_CHARS), &entry[1])),
                );
            }
            _ => {}
        }
        if let Datum::Items { left_out: more @ 1.., .. } | Datum::Entries { left_out: more @ 1.., .. } = value {
            line.children
                .push(Outline { text: format!("‹cut: {} more›", units::count(*more)), ..Outline::default() });
        }
        line
    }

    fn outcome(&self, result: Option<&Datum>, thrown: Option<&Datum>) -> Option<Outline> {
        if let Some(thrown) = thrown {
            return Some(Outline {
                is_failure: true,
                text: thrown.describe_thrown(MOST_STEP_CHARS),
                ..self.value("threw", thrown)
            });
        }
        result.filter(|result| **result != Datum::Void).map(|result| self.value("returned", result))
    }

    fn site(&self, place: &Place) -> StepSite {
        let file = if place.file.is_empty() { simple_name(&place.class) } else { place.file.clone() };
        let text = if place.line == 0 { file } else { format!("{file}:{}", place.line) };
        StepSite { text, stack: self.stacks.get(&(&*place.function(), place.line)).copied(), line: place.line }
    }

    fn step(&self, step: &Step) -> Outline {
        let name = match step.kind {
            StepKind::Sql => "SQL",
            StepKind::Http => "HTTP",
            StepKind::Clock => "clock",
            StepKind::Random => "random",
            _ => "call",
        };
        let arguments =
            Vec::from_iter(step.arguments.iter().map(|(_, value)| value.describe(MOST_LINE_CHARS / 2))).join(", ");
        let asked = match &step.title {
            Some(sql) if step.kind == StepKind::Sql && !arguments.is_empty() => {
                format!("{} [{arguments}]", clip(sql, MOST_STEP_CHARS))
            }
            Some(title) => clip(title, MOST_STEP_CHARS).into(),
            None => format!("{}({arguments})", step.callee()),
        };
        let status =
            step.result.as_ref().and_then(|result| result.field("status")).filter(|_| step.kind == StepKind::Http);
        let answer = match (&step.thrown, &step.result, status) {
            (Some(thrown), ..) => format!(" threw {}", thrown.describe_thrown(MOST_LINE_CHARS)),
            (_, _, Some(status)) => format!(" → {}", status.describe(MOST_LINE_CHARS)),
            (_, Some(Datum::Items { class, items, left_out, .. }), _) if class == "rows" => {
                format!(" → {}", units::counted(items.len() as u64 + left_out, "row"))
            }
            (_, None | Some(Datum::Void), _) => String::new(),
            (_, Some(result), _) => format!(" → {}", result.describe(MOST_LINE_CHARS / 2)),
        };
        let whole_title = step.title.iter().filter(|title| title.chars().count() > MOST_STEP_CHARS);
        let mut children = Vec::from_iter(whole_title.map(|title| Outline {
            name: "text".into(),
            text: title.clone(),
            ..Outline::default()
        }));
        children.extend(step.arguments.iter().map(|(name, value)| self.value(name, value)));
        children.extend(self.outcome(step.result.as_ref(), step.thrown.as_ref()));
        Outline {
            name: name.into(),
            text: asked + &answer,
            is_step: true,
            is_failure: step.thrown.is_some() || matches!(status, Some(Datum::Int(400..))),
            duration: Some(step.duration_ns.map_or("unfinished".into(), |ns| units::duration(ns as f64))),
            site: Some(self.site(&step.place)),
            children,
        }
    }

    fn steps(&self, steps: &[Step]) -> Vec<Outline> {
        nest(steps, |step| self.step(step), |parent, child| parent.children.push(child))
    }
}

/// Makes a tree of the steps that are for a reader. A damaged depth cannot make it deeper than [`MOST_DEPTH`].
fn nest<T>(steps: &[Step], make: impl Fn(&Step) -> T, adopt: impl Fn(&mut T, T)) -> Vec<T> {
    let mut roots = Vec::new();
    let mut open = Vec::<T>::new();
    let mut close_to = |open: &mut Vec<T>, depth: usize| {
        while open.len() > depth
            && let Some(done) = open.pop()
        {
            match open.last_mut() {
                Some(parent) => adopt(parent, done),
                None => roots.push(done),
            }
        }
    };
    for step in steps.iter().filter(|step| step.kind != StepKind::Plumbing) {
        close_to(&mut open, (step.depth as usize).min(MOST_DEPTH));
        open.push(make(step));
    }
    close_to(&mut open, 0);
    roots
}

/// Adds to a call of `report --json` what a JVM's has beyond a native one's.
pub(super) fn complete_json(call: &mut serde_json::Value, invocation: &Invocation) {
    let shared = shared_ids(invocation);
    let plain = |value: &Datum| plain_json(value, &shared);
    for (listed, value) in call["arguments"].as_array_mut().into_iter().flatten().zip(&invocation.arguments) {
        listed["value"] = plain(value);
    }
    call["receiver"] = plain(&invocation.receiver);
    call["returned"] = invocation.result.as_ref().map(plain).into();
    call["thrown"] = invocation.thrown.as_ref().map(plain).into();
    let changed = invocation
        .changed
        .iter()
        .map(|(input, value)| json!({"argument": input.checked_sub(1), "value": plain(value)}));
    call["changed"] = changed.collect();
    let step = |step: &Step| {
        json!({
            "kind": step.kind,
            "function": format!("{}.{}", step.owner, step.name),
            "text": step.title,
            "arguments": Vec::from_iter(step.arguments.iter().map(|(name, value)| json!({"name": name, "value": plain(value)}))),
            "returned": step.result.as_ref().map(plain),
            "thrown": step.thrown.as_ref().map(plain),
            "start_ns": step.start_ns,
            "duration_ns": step.duration_ns,
            "caller": step.place.function(),
            "file": Some(&step.place.file).filter(|file| !file.is_empty()),
            "line": Some(step.place.line).filter(|&line| line > 0),
            "steps": [],
        })
    };
    let adopt = |parent: &mut serde_json::Value, child| {
        if let Some(steps) = parent["steps"].as_array_mut() {
            steps.push(child);
        }
    };
    call["steps"] = nest(&invocation.steps, step, adopt).into();
    call["steps_left_out"] = invocation.steps_left_out.into();
    call["queries"] = invocation.query_count.into();
}

fn plain_json(value: &Datum, shared: &HashSet<u32>) -> serde_json::Value {
    let all = |items: &[Datum]| Vec::from_iter(items.iter().map(|item| plain_json(item, shared)));
    let number = |number: f64| if number.is_finite() { json!(number) } else { json!(number.to_string()) };
    match value {
        Datum::Void | Datum::Null => json!(null),
        Datum::Boolean(value) => json!(value),
        Datum::Byte(value) => json!(value),
        Datum::Short(value) => json!(value),
        Datum::Int(value) => json!(value),
        Datum::Long(value) => json!(value),
        Datum::Float(bits) => number(f32::from_bits(*bits).into()),
        Datum::Double(bits) => number(f64::from_bits(*bits)),
        Datum::Items { id, items, left_out: 0, .. } if !shared.contains(id) => json!(all(items)),
        Datum::Items { id, class, items, left_out } => {
            json!({"id": id, "class": class, "items": all(items), "left_out": left_out})
        }
        Datum::Entries { id, class, items, left_out } => {
            json!({"id": id, "class": class, "entries": Vec::from_iter(items.chunks_exact(2).map(all)), "left_out": left_out})
        }
        Datum::Object { id, class, fields } => {
            let fields =
                serde_json::Map::from_iter(fields.iter().map(|(name, held)| (name.clone(), plain_json(held, shared))));
            if *id == 0 { json!(fields) } else { json!({"id": id, "class": class, "fields": fields}) }
        }
        Datum::Collaborator { id, class, .. } => json!({"id": id, "class": class, "collaborator": true}),
        Datum::Same(id) => json!({"same_as": id}),
        Datum::Cut { reason, start } => json!({"cut": reason, "start": start}),
        other => json!(other.leaf_text()),
    }
}
