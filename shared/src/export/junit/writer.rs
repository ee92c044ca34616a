//! The state of one test while it is written, and its three parts: what is given, the call, and what is checked.

use super::literals::{PRIMITIVES, is_class_name, is_name};
use super::{Draft, Reason};
use crate::profile::Signature;
use crate::profile::jvm::{Access, Datum, Facts, Invocation, StepKind, simple_name};
use foldhash::{HashMap, HashSet};

pub const OBJECT: &str = "java.lang.Object";
const STATIC_IMPORTS: [(&str, &[&str]); 3] = [
    ("org.junit.jupiter.api.Assertions", &["assert"]),
    ("org.mockito.ArgumentMatchers", &["any", "eq", "argThat"]),
    ("org.mockito.Mockito", &[""]),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// By constructors and setters. A field that neither sets is left to them.
    Natural,
    /// Every field is set by reflection, and every collection has its own class.
    Exact,
    /// The receiver is just a new object, as one whose fields are all caches and defaults may be.
    Fresh,
}

/// The class that each simple name stands for in one file.
#[derive(Default)]
pub struct Names(HashMap<String, String>);

/// An expression, and the name of its static type.
#[derive(Clone)]
pub struct Code {
    pub text: String,
    pub class: String,
}

impl Code {
    pub fn new(text: impl Into<String>, class: &str) -> Self {
        Self { text: text.into(), class: class.into() }
    }
}

pub struct Writer<'a> {
    pub facts: &'a Facts,
    pub package: &'a str,
    pub invocation: &'a Invocation,
    pub style: Style,
    pub draft: Draft,
    /// By the id of the object.
    pub variables: HashMap<u32, Code>,
    /// The objects that come up more than once, and so need a variable.
    pub repeated: HashSet<u32>,
    /// The texts that the real clock or chance gave. No test can expect those again.
    pub passing: Vec<String>,
    /// Set while an expected value is written. It must be one expression, and is not the object that the test gave.
    pub is_expecting: bool,
    /// How many things the test checks.
    pub checks: usize,
    names: &'a mut Names,
    taken: HashSet<String>,
}

impl<'a> Writer<'a> {
    pub fn new(
        facts: &'a Facts,
        package: &'a str,
        names: &'a mut Names,
        invocation: &'a Invocation,
        style: Style,
    ) -> Self {
        let mut seen = HashSet::default();
        let mut repeated = HashSet::default();
        for value in invocation.values() {
            value.walk(&mut |part| repeated.extend(part.id().filter(|&id| !seen.insert(id))));
        }
        let from_outside = invocation
            .passing_values()
            .filter(|(step, _)| step.depth == 0 && step.arguments.iter().all(|(_, given)| given.id().is_none()));
        Self {
            facts,
            package,
            invocation,
            style,
            draft: Draft { is_faithful: true, ..Draft::default() },
            variables: HashMap::default(),
            repeated,
            passing: from_outside.map(|(_, text)| text).collect(),
            is_expecting: false,
            checks: 0,
            names,
            taken: HashSet::from_iter(["call", "request"].map(String::from)),
        }
    }

    pub fn test(mut self, signature: &Signature, class: &str, method: &str) -> Result<Draft, Reason> {
        let invocation = self.invocation;
        self.check_replayable(signature)?;
        let target = match &invocation.receiver {
            Datum::Void => self.type_name(class).ok_or("its class is private, or has no name")?,
            receiver => self.receiver(receiver, class)?,
        };
        let mut arguments = Vec::new();
        let mut inputs = vec![self.variables.get(&invocation.receiver.id().unwrap_or(0)).cloned()];
        for (index, (parameter, value)) in signature.parameters.iter().zip(&invocation.arguments).enumerate() {
            let mut code = self.build(value, &parameter.type_name, &parameter.name)?;
            if invocation.changed.iter().any(|(input, _)| *input == index + 1) && !is_name(&code.text) {
                code = self.declare(&parameter.name, code)?;
            }
            arguments.push(self.passed_as(&code, &parameter.type_name, invocation.is_overloaded)?);
            inputs.push(Some(code));
        }
        let to_verify = self.stub_collaborators()?;
        self.end_paragraph();

        let call = format!("{target}.{method}({})", arguments.join(", "));
        match (&invocation.thrown, &invocation.result) {
            (Some(thrown), _) => self.expect_thrown(&call, thrown)?,
            (_, Some(Datum::Void)) if invocation.changed.is_empty() && to_verify.is_empty() => {
                self.assert("assertDoesNotThrow", &[&format!("() -> {call}")]);
            }
            (_, Some(Datum::Void)) => self.line(format!("{call};")),
            (_, result) => {
                self.expect_result(call, &signature.result_type, result.as_ref().ok_or("it was not seen to end")?)?
            }
        }
        for (input, after) in &invocation.changed {
            let before =
                input.checked_sub(1).map_or(Some(&invocation.receiver), |index| invocation.arguments.get(index));
            if let (Some(Some(code)), Some(before)) = (inputs.get(*input), before) {
                self.expect_change(code, before, after);
            }
        }
        self.verify(&to_verify)?;
        if self.checks == 0 {
            return Err("all that came of it was cut, masked, or from the clock or chance");
        }
        self.draft.lines.pop_if(|line| line.is_empty());
        Ok(self.draft)
    }

    /// A test must never reach the real database or peer, nor pass only today.
    fn check_replayable(&self, signature: &Signature) -> Result<(), Reason> {
        let invocation = self.invocation;
        if invocation.access == Access::Private {
            return Err("the method is private");
        }
        if invocation.steps_left_out > 0 {
            return Err("it asked too much of others for all to be kept");
        }
        if invocation.arguments.len() != signature.parameters.len() {
            return Err("its record is damaged");
        }
        for step in invocation.steps.iter().filter(|step| step.depth == 0) {
            if matches!(step.kind, StepKind::Sql | StepKind::Http) && step.on == 0 {
                return Err(
                    "it reached a database or a peer by something that it was not given, which a test cannot replace",
                );
            }
            let is_of_the_day = !["java.lang.System", "java.time.Instant"].contains(&&*step.owner);
            if step.kind == StepKind::Clock
                && is_of_the_day
                && step.arguments.iter().all(|(_, given)| given.id().is_none())
            {
                return Err("it read the date without a Clock, so its test might fail tomorrow");
            }
        }
        Ok(())
    }

    pub fn line(&mut self, line: String) {
        self.draft.lines.push(line);
    }

    pub fn end_paragraph(&mut self) {
        if self.draft.lines.last().is_some_and(|line| !line.is_empty()) {
            self.line(String::new());
        }
    }

    /// A call of one of JUnit's or Mockito's static methods.
    pub fn apply(&mut self, function: &str, arguments: &[&str]) -> String {
        let owner = STATIC_IMPORTS.iter().find(|(_, starts)| starts.iter().any(|start| function.starts_with(start)));
        self.draft.imports.extend(owner.map(|(owner, _)| format!("import static {owner}.{function};")));
        format!("{function}({})", arguments.join(", "))
    }

    pub fn assert(&mut self, function: &str, arguments: &[&str]) {
        let call = self.apply(function, arguments);
        self.line(format!("{call};"));
        self.checks += usize::from(function != "assertNotNull");
    }

    /// Whether the test can reach a member of a class, or the class itself.
    pub fn reaches(&self, class: &str, access: Access) -> bool {
        access == Access::Public
            || access == Access::Package && class.rsplit_once('.').unwrap_or_default().0 == self.package
    }

    /// How the test writes a type, which it imports. `None` for one that it cannot name.
    pub fn type_name(&mut self, class: &str) -> Option<String> {
        if let Some(element) = class.strip_suffix("[]") {
            return Some(self.type_name(element)? + "[]");
        }
        if PRIMITIVES.contains(&class) {
            return Some(class.into());
        }
        let (package, own_name) = class.rsplit_once('.').unwrap_or(("", class));
        let access = self.facts.classes.get(class).map_or(Access::Public, |known| known.access);
        let is_internal = ["sun.", "jdk.internal."].iter().any(|start| class.starts_with(start));
        if !is_class_name(&class.replace('$', ".")) || !self.reaches(class, access) || is_internal {
            return None;
        }
        let outer = own_name.split('$').next().unwrap_or_default();
        let whole_outer = &class[..class.len() - own_name.len() + outer.len()];
        let holder = self.names.0.entry(outer.into()).or_insert_with(|| whole_outer.into());
        if holder != whole_outer || ["Test", "DisplayName"].contains(&outer) {
            return Some(class.replace('$', "."));
        }
        if package != self.package && package != "java.lang" {
            self.draft.imports.insert(format!("import {whole_outer};"));
        }
        Some(simple_name(class))
    }

    pub fn needed_type(&mut self, class: &str) -> Result<String, Reason> {
        self.type_name(class).ok_or("it needs a type that a test cannot name")
    }

    /// A name that no other variable of the test has.
    pub fn new_name(&mut self, hint: &str, class: &str) -> String {
        let of_class = simple_name(class).rsplit('.').next().unwrap_or_default().replace("[]", "s");
        let of_class = of_class.get(..1).map(|first| first.to_lowercase() + &of_class[1..]).unwrap_or_default();
        let is_good = |name: &&str| is_name(name) && !name.contains('$') && !name.starts_with("arg");
        let base = [hint, &of_class].into_iter().find(is_good).unwrap_or("value");
        let names = (1..).map(|number| if number == 1 { base.into() } else { format!("{base}{number}") });
        let name = names.into_iter().find(|name| !self.taken.contains(name)).unwrap_or_default();
        self.taken.insert(name.clone());
        name
    }

    /// Puts a value into a new variable.
    pub fn declare(&mut self, hint: &str, code: Code) -> Result<Code, Reason> {
        if self.is_expecting {
            return Err("it is no single expression");
        }
        let class = if self.type_name(&code.class).is_some() { &code.class } else { OBJECT };
        let type_name = self.needed_type(class)?;
        let name = self.new_name(hint, &code.class);
        self.line(format!("{type_name} {name} = {};", code.text));
        Ok(Code::new(name, class))
    }

    pub fn cast(&mut self, code: &Code, class: &str) -> Result<String, Reason> {
        if code.class == class {
            return Ok(code.text.clone());
        }
        // Java would read a sign after a cast as a subtraction.
        let text = if code.text.starts_with('-') { format!("({})", code.text) } else { code.text.clone() };
        Ok(format!("({}) {text}", self.needed_type(class)?))
    }

    /// An argument, with the cast that picks its parameter among overloads, or that its variable's type needs.
    pub fn passed_as(&mut self, code: &Code, class: &str, may_be_ambiguous: bool) -> Result<String, Reason> {
        let is_null = code.text == "null";
        let needs_cast = may_be_ambiguous || !is_null && code.class == OBJECT || is_null && class.ends_with("[]");
        if !needs_cast || self.type_name(class).is_none() {
            return Ok(code.text.clone());
        }
        self.cast(&Code::new(&*code.text, if is_null { "" } else { &code.class }), class)
    }

    pub fn is_passing(&self, value: &Datum) -> bool {
        !self.passing.is_empty()
            && value.contains(&|part| {
                part.leaf_text().is_some_and(|text| self.passing.iter().any(|passing| text.contains(passing)))
            })
    }
}
