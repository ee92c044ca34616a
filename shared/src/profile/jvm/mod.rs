//! A JVM method's call: its values as object graphs, and what it asked of others.
//!
//! The released [`Call`] and [`Value`] cannot grow. So a call has the usual arguments and result, which are short
//! descriptions, and one argument past its parameters: a list that holds the [`Invocation`] as JSON. An older release
//! shows the descriptions, and keeps or redacts the list as it does any value.

mod datum;
mod facts;
#[cfg(test)]
pub(crate) mod fixtures;

pub use datum::*;
pub use facts::*;

use super::{Call, Value};
use serde::{Deserialize, Serialize};

/// The first item of the list. Its number is the version of what follows.
const MARK: (&str, i64) = ("jvm", 1);
const MOST_DESCRIPTION_CHARS: usize = 120;
const REDACTED: &str = "it was redacted";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Invocation {
    pub access: Access,
    pub is_overloaded: bool,
    /// [`Datum::Void`] for a static method. It and the arguments are as they were before the call.
    pub receiver: Datum,
    pub arguments: Vec<Datum>,
    /// Both are `None` if it was not seen to end.
    pub result: Option<Datum>,
    pub thrown: Option<Datum>,
    /// The inputs that the call changed, as they were after it. The receiver is number 0.
    pub changed: Vec<(usize, Datum)>,
    /// In the order in which they began.
    pub steps: Vec<Step>,
    pub steps_left_out: u64,
    /// The statements that ran more than once.
    pub queries: Vec<RepeatedQuery>,
    /// It takes in those whose steps were left out.
    pub query_count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Step {
    pub kind: StepKind,
    /// How many steps it is inside of.
    pub depth: u32,
    pub place: Place,
    /// The id of its receiver if that is a collaborator, or else zero.
    pub on: u32,
    /// Since the call began.
    pub start_ns: u64,
    pub duration_ns: Option<u64>,
    /// The method that was called, as the calling code names it.
    pub owner: String,
    pub name: String,
    pub types: Vec<String>,
    pub result_type: String,
    /// A statement's text, or a request's method and URL.
    pub title: Option<String>,
    pub arguments: Vec<(String, Datum)>,
    pub result: Option<Datum>,
    pub thrown: Option<Datum>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum StepKind {
    /// On a collaborator.
    #[default]
    Call,
    Sql,
    Http,
    Clock,
    Random,
    /// One of the calls that make up a statement or a request. A test needs it, and a reader does not.
    Plumbing,
}

/// A line of a method.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Place {
    pub class: String,
    pub method: String,
    /// A base name. Empty, and the line zero, where the class does not say.
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RepeatedQuery {
    pub sql: String,
    pub times: u64,
    pub place: Place,
}

/// What is kept beside the JSON, so that lists and findings need not parse it.
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct Digest<'a> {
    pub has_thrown: bool,
    pub query_count: u64,
    /// Of the statement that ran most often, if any ran twice.
    pub repeats: u64,
    pub sql: &'a str,
    pub function: &'a str,
    pub line: u32,
}

impl Place {
    /// As a profile names the method.
    pub fn function(&self) -> String {
        format!("{}.{}", self.class, self.method)
    }
}

impl Step {
    /// `Rates.find`, or what kind of thing it is. It holds no value.
    pub fn callee(&self) -> String {
        match self.kind {
            StepKind::Sql => "SQL statement".into(),
            StepKind::Http => "HTTP request".into(),
            _ => format!("{}.{}", simple_name(&self.owner), self.name),
        }
    }
}

impl Call {
    fn stored_list(&self) -> Option<&[Value]> {
        match self.arguments.last()? {
            Value::List(items) if matches!(items.first()?, Value::Variant(name, version) if (&**name, *version) == MARK) => {
                Some(items)
            }
            _ => None,
        }
    }

    /// `None` unless it is a JVM's.
    pub fn digest(&self) -> Option<Digest<'_>> {
        use Value::{Bool, Text, Unsigned};
        match self.stored_list()? {
            [
                _,
                _,
                Bool(has_thrown),
                Unsigned(query_count),
                Unsigned(repeats),
                Text(sql),
                Text(function),
                Unsigned(line),
                ..,
            ] => Some(Digest {
                has_thrown: *has_thrown,
                query_count: *query_count,
                repeats: *repeats,
                sql,
                function,
                line: *line as u32,
            }),
            _ => None,
        }
    }

    /// `None` unless it is a JVM's, and whole.
    pub fn invocation(&self) -> Option<Invocation> {
        let Value::Text(json) = self.stored_list()?.get(1)? else { return None };
        serde_json::from_str(json).ok()
    }

    /// Sets its arguments and its result.
    pub fn set_invocation(&mut self, invocation: &Invocation) {
        let most_repeated = invocation.queries.iter().max_by_key(|query| query.times).cloned().unwrap_or_default();
        let list = vec![
            Value::Variant(MARK.0.into(), MARK.1),
            Value::Text(serde_json::to_string(invocation).unwrap_or_default()),
            Value::Bool(invocation.thrown.is_some()),
            Value::Unsigned(invocation.query_count),
            Value::Unsigned(most_repeated.times),
            Value::Text(most_repeated.sql),
            Value::Text(most_repeated.place.function()),
            Value::Unsigned(most_repeated.place.line.into()),
        ];
        self.arguments = invocation.arguments.iter().map(described).chain([Value::List(list)]).collect();
        self.returned = match &invocation.thrown {
            Some(thrown) => {
                Some(Value::Variant(format!("threw {}", thrown.describe_thrown(MOST_DESCRIPTION_CHARS)), 0))
            }
            None => invocation.result.as_ref().map(described),
        };
    }
}

fn described(datum: &Datum) -> Value {
    match datum {
        Datum::Void => Value::Nothing,
        Datum::Boolean(value) => Value::Bool(*value),
        Datum::Int(value) => Value::Signed((*value).into()),
        Datum::Long(value) => Value::Signed(*value),
        Datum::Cut { reason, start: None } => Value::NotCaptured(reason.clone()),
        other => Value::Variant(other.describe(MOST_DESCRIPTION_CHARS), 0),
    }
}

impl Invocation {
    /// Every value in it that is not inside another.
    pub fn values(&self) -> impl Iterator<Item = &Datum> {
        let of_steps = self
            .steps
            .iter()
            .flat_map(|step| step.arguments.iter().map(|(_, value)| value).chain(&step.result).chain(&step.thrown));
        let outcome = self.result.iter().chain(&self.thrown).chain(self.changed.iter().map(|(_, value)| value));
        [&self.receiver].into_iter().chain(&self.arguments).chain(outcome).chain(of_steps)
    }

    /// The texts of what it read from a clock or drew at random, which another run will not meet again.
    pub fn passing_values(&self) -> impl Iterator<Item = (&Step, String)> {
        let steps = self.steps.iter().filter(|step| matches!(step.kind, StepKind::Clock | StepKind::Random));
        steps.filter_map(|step| Some((step, step.result.as_ref()?.leaf_text()?)))
    }

    /// Takes out each value, statement and URL that `keeps` refuses. The steps and their times stay.
    pub fn redact(&mut self, keeps: &dyn Fn(&Value) -> bool) {
        let keeps_text = |text: &str| keeps(&Value::Text(text.into()));
        let inputs = [&mut self.receiver].into_iter().chain(&mut self.arguments);
        let outcome =
            self.result.iter_mut().chain(&mut self.thrown).chain(self.changed.iter_mut().map(|(_, value)| value));
        for value in inputs.chain(outcome) {
            value.redact(keeps);
        }
        for step in &mut self.steps {
            for (name, value) in &mut step.arguments {
                // A column's name is a part of its statement.
                if step.kind == StepKind::Sql && !keeps_text(name) {
                    name.clear();
                }
                value.redact(keeps);
            }
            for value in step.result.iter_mut().chain(&mut step.thrown) {
                value.redact(keeps);
            }
        }
        let titles = self.steps.iter_mut().filter_map(|step| step.title.as_mut());
        for text in titles.chain(self.queries.iter_mut().map(|query| &mut query.sql)).filter(|text| !keeps_text(text)) {
            *text = format!("‹{REDACTED}›");
        }
    }
}
