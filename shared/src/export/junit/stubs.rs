//! Mockito's part of a test: collaborators that answer as they did, and checks of what they were told.

use super::Reason;
use super::literals::{self, PRIMITIVES, is_name, string};
use super::writer::{Code, OBJECT, Writer};
use crate::profile::jvm::{Datum, Step, StepKind};

const CLOCK: &str = "java.time.Clock";
/// A method whose name starts so only answers. Its stub says all that there is to say of it.
const QUESTIONS: &str = "find get load fetch read lookup query search list count exists is has can contains size next \
    prepare create was instant millis statusCode body headers apply test compare close";

/// The calls of one method of one mock with arguments that a stub cannot tell apart.
pub struct Expectation<'a> {
    mock: String,
    arguments: Vec<Argument>,
    steps: Vec<&'a Step>,
}

#[derive(Clone, PartialEq)]
enum Argument {
    Equal(String),
    /// A matcher, for what cannot be compared.
    Matching(String),
}

fn is_stubbed(step: &Step) -> bool {
    step.depth == 0 && step.on != 0 && matches!(step.kind, StepKind::Call | StepKind::Plumbing)
}

impl<'a> Writer<'a> {
    /// Whether the recorded code called it, or gave it to something that was recorded.
    pub fn is_called(&self, id: u32) -> bool {
        let is_in = |step: &Step| step.on == id || step.arguments.iter().any(|(_, given)| given.id() == Some(id));
        self.invocation.steps.iter().any(|step| step.depth == 0 && is_in(step))
    }

    /// What takes a collaborator's place.
    pub fn stand_in(&mut self, id: u32, class: &str, declared: &str, hint: &str) -> Result<Code, Reason> {
        if let Some(clock) = self.fixed_clock(id)? {
            return self.remember(id, hint, clock);
        }
        let called_as = self.invocation.steps.iter().find(|step| step.on == id).map(|step| &*step.owner);
        let mocked = if declared == OBJECT { called_as.unwrap_or(class) } else { declared };
        if called_as.is_none()
            && self.invocation.arguments.iter().any(|given| given.id() == Some(id))
            && !self.is_called(id)
        {
            self.draft.is_faithful = false;
        }
        let type_name = self.type_name(mocked).ok_or("it needs one of the JDK's objects that a test cannot build")?;
        let mock = self.apply("mock", &[&format!("{type_name}.class")]);
        self.remember(id, hint, Code::new(mock, mocked))
    }

    /// What each `now` gave that was handed this clock.
    fn readings_of(&self, id: u32) -> Vec<&'a Datum> {
        let reads_it = |step: &&Step| {
            step.kind == StepKind::Clock && step.arguments.iter().any(|(_, given)| given.id() == Some(id))
        };
        self.invocation.steps.iter().filter(reads_it).filter_map(|step| step.result.as_ref()).collect()
    }

    /// For a clock that was given to a `now`. It stands still at the first reading.
    fn fixed_clock(&mut self, id: u32) -> Result<Option<Code>, Reason> {
        let readings = self.readings_of(id);
        // A date alone says least of the time.
        let Some(&reading) = readings
            .iter()
            .min_by_key(|reading| matches!(reading, Datum::Parsed { class, .. } if class.ends_with("Date")))
        else {
            return Ok(None);
        };
        let value = self.build(reading, OBJECT, "")?;
        let utc = format!("{}.UTC", self.needed_type("java.time.ZoneOffset")?);
        let (instant, zone) = match value.class.trim_start_matches("java.time.") {
            "Instant" => (value.text, utc),
            "LocalDate" => (format!("{}.atStartOfDay().toInstant({utc})", value.text), utc),
            "LocalDateTime" => (format!("{}.toInstant({utc})", value.text), utc),
            "ZonedDateTime" => (format!("{}.toInstant()", value.text), format!("{}.getZone()", value.text)),
            "OffsetDateTime" => (format!("{}.toInstant()", value.text), format!("{}.getOffset()", value.text)),
            _ => return Err("it read a Clock in a way that a test cannot repeat"),
        };
        Ok(Some(Code::new(format!("{}.fixed({instant}, {zone})", self.needed_type(CLOCK)?), CLOCK)))
    }

    /// Writes the stubs, and gives the calls that are to be verified afterwards.
    pub fn stub_collaborators(&mut self) -> Result<Vec<Expectation<'a>>, Reason> {
        let mut expectations = Vec::<Expectation>::new();
        let mut answers = Vec::<Vec<String>>::new();
        for step in self.invocation.steps.iter().filter(|step| is_stubbed(step)) {
            let is_logging = step.owner.ends_with("Logger") || step.owner.ends_with(".Log");
            let Some(mock) = self.variables.get(&step.on).cloned() else {
                // The receiver was made anew, with collaborators of its own.
                self.draft.is_faithful = false;
                if self.invocation.steps.iter().any(|step| step.title.is_some()) {
                    return Err("it reached a database or a peer by something that a test cannot replace");
                }
                continue;
            };
            if is_logging || !self.readings_of(step.on).is_empty() {
                continue;
            }
            if !is_name(&step.name) || step.types.len() != step.arguments.len() {
                return Err("its record is damaged");
            }
            let mut arguments = Vec::new();
            for (type_name, (_, value)) in step.types.iter().zip(&step.arguments) {
                arguments.push(self.argument(value, type_name)?);
            }
            let answer = self.answer(step)?;
            let is_same = |known: &Expectation| {
                known.mock == mock.text && known.steps[0].name == step.name && known.arguments == arguments
            };
            let index = expectations.iter().position(is_same).unwrap_or_else(|| {
                answers.push(Vec::new());
                expectations.len()
            });
            if index == expectations.len() {
                expectations.push(Expectation { mock: mock.text, arguments, steps: Vec::new() });
            }
            expectations[index].steps.push(step);
            answers[index].push(answer);
        }
        for (expectation, answers) in expectations.iter().zip(answers) {
            self.write_stub(expectation, answers);
        }
        expectations.retain(|found| !QUESTIONS.split(' ').any(|start| found.steps[0].name.starts_with(start)));
        Ok(expectations)
    }

    fn argument(&mut self, value: &Datum, type_name: &str) -> Result<Argument, Reason> {
        if let Some(known) = value.id().and_then(|id| self.variables.get(&id)).cloned() {
            return Ok(Argument::Equal(self.passed_as(&known, type_name, false)?));
        }
        if let Some(code) = self.expected(value) {
            let may_be_ambiguous = *value == Datum::Null && type_name != OBJECT;
            return Ok(Argument::Equal(self.passed_as(&code, type_name, may_be_ambiguous)?));
        }
        let matcher = match value {
            _ if PRIMITIVES.contains(&type_name) => {
                self.apply(&format!("any{}{}", type_name[..1].to_uppercase(), &type_name[1..]), &[])
            }
            Datum::Object { class, .. } if class == "java.net.http.HttpRequest" => {
                let mut conditions = Vec::new();
                for (part, text) in [("method", "method()"), ("uri", "uri().toString()")] {
                    let known = value.field(part).filter(|known| !self.is_passing(known)).and_then(literals::plain);
                    conditions.extend(known.map(|(literal, _)| format!("request.{text}.equals({literal})")));
                }
                self.apply("argThat", &[&format!("request -> {}", conditions.join(" && "))])
            }
            Datum::Object { class, .. } if let Some(name) = self.type_name(class) => {
                self.apply("any", &[&format!("{name}.class")])
            }
            Datum::Text(_) => self.apply("anyString", &[]),
            _ => self.apply("any", &[]),
        };
        Ok(Argument::Matching(matcher))
    }

    /// One link of a stub's chain, without its `then` or `do`: `Return(3)`.
    fn answer(&mut self, step: &Step) -> Result<String, Reason> {
        if let Some(thrown) = &step.thrown {
            let made = match self.exception(thrown) {
                Some(made) => made.text,
                None if step.owner.contains(".sql.") => {
                    let message = thrown.field("message").and_then(Datum::leaf_text).unwrap_or_default();
                    format!("new {}({})", self.needed_type("java.sql.SQLException")?, string(&message))
                }
                None => self.build(thrown, OBJECT, "failure")?.text,
            };
            return Ok(format!("Throw({made})"));
        }
        let result = step.result.as_ref().ok_or("a collaborator's answer was not seen")?;
        if *result == Datum::Void {
            return Ok("Nothing()".into());
        }
        let is_new = result.id().is_some_and(|id| !self.variables.contains_key(&id));
        if is_new && let Some(index) = step.arguments.iter().position(|(_, given)| given == result) {
            return Ok(format!("Answer(call -> call.getArgument({index}))"));
        }
        let code = self.build(result, &step.result_type, "")?;
        Ok(format!(
            "Return({})",
            self.passed_as(&code, &step.result_type, *result == Datum::Null && step.result_type != OBJECT)?
        ))
    }

    /// Either all arguments are matchers, or none.
    fn argument_list(&mut self, arguments: &[Argument]) -> String {
        let has_matcher = arguments.iter().any(|argument| matches!(argument, Argument::Matching(_)));
        let text = |argument: &Argument| match argument {
            Argument::Equal(text) if has_matcher => self.apply("eq", &[text]),
            Argument::Equal(text) | Argument::Matching(text) => text.clone(),
        };
        Vec::from_iter(arguments.iter().map(text)).join(", ")
    }

    fn write_stub(&mut self, expectation: &Expectation, mut answers: Vec<String>) {
        // A stub goes on giving its last answer.
        while answers.len() > 1 && answers[answers.len() - 1] == answers[answers.len() - 2] {
            answers.pop();
        }
        if answers == ["Nothing()"] {
            return;
        }
        let Expectation { mock, steps, arguments } = expectation;
        let call = format!("{}({})", steps[0].name, self.argument_list(arguments));
        // The usual form calls the mock, which would run the matchers and the exceptions of its earlier stubs.
        let is_plain = arguments.iter().all(|argument| matches!(argument, Argument::Equal(_)));
        if is_plain && steps[0].result_type != "void" && self.style != super::Style::Exact {
            let when = self.apply("when", &[&format!("{mock}.{call}")]);
            self.line(format!("{when}{};", String::from_iter(answers.iter().map(|answer| format!(".then{answer}")))));
        } else {
            let first = answers[0].split('(').next().unwrap_or_default();
            self.apply(&format!("do{first}"), &[]);
            self.line(format!("do{}.when({mock}).{call};", answers.join(".do")));
        }
    }

    pub fn verify(&mut self, expectations: &[Expectation]) -> Result<(), Reason> {
        for Expectation { mock, arguments, steps } in expectations {
            let mut captured = Vec::new();
            let mut matchers = Vec::new();
            for (argument, (name, value)) in arguments.iter().zip(&steps[0].arguments) {
                let (Argument::Equal(text) | Argument::Matching(text)) = argument;
                let is_unchecked =
                    matches!(argument, Argument::Matching(_)) && !text.starts_with("argThat") && steps.len() == 1;
                let class = match value {
                    Datum::Object { class, .. } if is_unchecked && self.type_name(class).is_some() => class,
                    _ => {
                        matchers.push(argument.clone());
                        continue;
                    }
                };
                let [captor_type, type_name] =
                    [self.needed_type("org.mockito.ArgumentCaptor")?, self.needed_type(class)?];
                let captor = self.new_name(
                    &format!("{}Captor", if is_name(name) && !name.starts_with("arg") { name } else { "argument" }),
                    class,
                );
                self.line(format!("{captor_type}<{type_name}> {captor} = {captor_type}.forClass({type_name}.class);"));
                matchers.push(Argument::Matching(format!("{captor}.capture()")));
                captured.push((Code::new(format!("{captor}.getValue()"), class), value));
            }
            let times = (steps.len() > 1).then(|| self.apply("times", &[&steps.len().to_string()]));
            let verify = self.apply("verify", &Vec::from_iter([mock.as_str()].into_iter().chain(times.as_deref())));
            let listed = self.argument_list(&matchers);
            self.line(format!("{verify}.{}({listed});", steps[0].name));
            self.checks += 1;
            for (code, value) in captured {
                self.expect(&code, value);
            }
        }
        Ok(())
    }
}
