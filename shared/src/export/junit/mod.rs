//! A JVM's recorded calls as JUnit 5 tests, with Mockito in place of their collaborators.
//!
//! A call can be written in several ways, and only running them tells which is right: a constructor may set a field, or
//! leave it to a later call. So each gets a few [`Draft`]s, from the most natural to the most exact.
//!
//! All text from the profile is either checked to be a name, or escaped. None goes into a comment.

mod assertions;
mod literals;
mod objects;
mod stubs;
#[cfg(test)]
mod tests;
mod writer;

use crate::profile::jvm::{Datum, Invocation, StepKind, simple_name};
use crate::profile::{Profile, Signature};
use crate::text::clip;
use foldhash::{HashMap, HashSet};
use literals::{is_class_name, is_name, string};
use std::collections::{BTreeMap, BTreeSet};
use writer::{Names, Style, Writer};

const MOST_TITLE_CHARS: usize = 100;

/// Why a call gets no test. It continues "N calls are left out: …".
type Reason = &'static str;

/// The tests that could be written, and an account of the calls that have none.
#[derive(Default)]
#[non_exhaustive]
pub struct Plan {
    pub cases: Vec<Case>,
    pub calls: usize,
    /// Calls with the same inputs, answers and outcome count once, whatever the clock said.
    pub distinct: usize,
    pub over_cap: usize,
    /// Of the distinct calls, by reason.
    pub left_out: BTreeMap<String, usize>,
}

/// One distinct call.
#[non_exhaustive]
pub struct Case {
    pub package: String,
    /// The simple name of the class that its test belongs in.
    pub test_class: String,
    /// Of its test. It is unique in that class.
    pub name: String,
    /// At least one.
    pub drafts: Vec<Draft>,
    title: String,
}

#[derive(Clone, Default, PartialEq)]
pub struct Draft {
    lines: Vec<String>,
    /// Whole lines, such as `import java.util.List;`.
    imports: BTreeSet<String>,
    helpers: BTreeSet<&'static str>,
    /// Whether it sets every recorded field of what it builds.
    is_faithful: bool,
}

impl Draft {
    /// Or Objenesis, which comes with it.
    pub fn needs_mockito(&self) -> bool {
        self.imports.iter().any(|line| line.contains("org.mockito"))
            || self.helpers.iter().any(|helper| helper.contains("objenesis"))
    }
}

impl Case {
    /// The draft to take where none can be run.
    pub fn likeliest_draft(&self) -> &Draft {
        self.drafts.iter().find(|draft| draft.is_faithful).unwrap_or(&self.drafts[0])
    }
}

impl Plan {
    /// `function` keeps the methods whose names end in it. Under the cap, calls that differ most come first.
    pub fn new(profile: &Profile, function: Option<&str>, most_tests: usize) -> Self {
        let mut plan = Self::default();
        let facts = profile.meta.jvm_facts();
        let mut names = HashMap::<String, Names>::default();
        let mut numbers = HashMap::<String, usize>::default();
        for (signature, invocation) in plan.distinct_calls(profile, function) {
            if plan.cases.len() >= most_tests {
                plan.over_cap += 1;
                continue;
            }
            let (class, method) = signature.name.rsplit_once('.').unwrap_or_default();
            let (package, own_name) = class.rsplit_once('.').unwrap_or(("", class));
            let outer = own_name.split('$').next().unwrap_or_default();
            let mut drafts = Vec::new();
            let mut reason = "its name is no Java name";
            // A test runs what it calls, and the JDK's own classes can run anything.
            if is_class_name(class) && is_name(method) && is_name(outer) && !class.starts_with("java.") {
                let names = names.entry(format!("{package}.{outer}")).or_default();
                for style in [Style::Natural, Style::Exact, Style::Fresh] {
                    match Writer::new(&facts, package, names, &invocation, style).test(signature, class, method) {
                        Ok(draft) if !drafts.contains(&draft) => drafts.push(draft),
                        Err(why) if style != Style::Fresh => reason = why,
                        _ => {}
                    }
                }
            }
            if drafts.is_empty() {
                *plan.left_out.entry(reason.into()).or_default() += 1;
                continue;
            }
            let name = test_name(method, &invocation);
            let number = numbers.entry(format!("{package}.{outer}.{name}")).or_default();
            *number += 1;
            plan.cases.push(Case {
                package: package.into(),
                test_class: format!("{outer}RecordedTest"),
                name: if *number == 1 { name } else { format!("{name}_{number}") },
                drafts,
                title: title(method, &invocation),
            });
        }
        plan
    }

    /// They take turns by the way that they went, so that a cap cuts the likes of others first.
    fn distinct_calls<'a>(&mut self, profile: &'a Profile, function: Option<&str>) -> Vec<(&'a Signature, Invocation)> {
        let mut seen = HashSet::default();
        let mut times_of_way = HashMap::<_, usize>::default();
        let mut found = Vec::new();
        for call in &profile.meta.calls.rows {
            let signature = &profile.meta.calls.functions[call.function as usize];
            let is_wanted = function.is_none_or(|name| format!(".{}", signature.name).ends_with(&format!(".{name}")));
            let Some(invocation) = call.invocation().filter(|_| is_wanted) else { continue };
            self.calls += 1;
            if seen.insert((call.function, essence(&invocation))) {
                let times = times_of_way.entry((call.function, way(&invocation))).or_default();
                found.push((*times, signature, invocation));
                *times += 1;
            }
        }
        self.distinct = found.len();
        found.sort_by_key(|(turn, ..)| *turn);
        found.into_iter().map(|(_, signature, invocation)| (signature, invocation)).collect()
    }
}

/// All of a call that its test would hold.
fn essence(invocation: &Invocation) -> String {
    let asked = invocation
        .steps
        .iter()
        .filter(|step| step.depth == 0 && matches!(step.kind, StepKind::Call | StepKind::Plumbing));
    let steps = Vec::from_iter(asked.map(|step| (&step.name, &step.arguments, &step.result, &step.thrown)));
    let text =
        format!("{:?}", (&invocation.receiver, &invocation.arguments, &invocation.result, &invocation.thrown, steps));
    let readings = invocation
        .steps
        .iter()
        .filter(|step| step.owner == "java.time.Clock")
        .filter_map(|step| step.result.as_ref()?.leaf_text());
    let steady = invocation
        .passing_values()
        .map(|(_, passing)| passing)
        .chain(readings)
        .fold(text, |text, passing| text.replace(&passing, ""));
    crate::profile::sha256_hex(steady.as_bytes())
}

/// The lines on which it asked others, and the rough form of what it was given and gave.
fn way(invocation: &Invocation) -> (BTreeSet<(u32, bool)>, String) {
    let mut forms = BTreeSet::new();
    let values = invocation.arguments.iter().chain(&invocation.result).chain(&invocation.thrown);
    for (index, value) in values.enumerate() {
        value.walk(&mut |part| {
            let form = match part {
                Datum::Object { class, .. } => class.clone(),
                Datum::Null | Datum::Boolean(_) | Datum::Constant { .. } => part.leaf_text().unwrap_or_default(),
                Datum::Items { items, .. } | Datum::Entries { items, .. } => items.len().min(2).to_string(),
                other => other
                    .leaf_text()
                    .filter(|text| text.is_empty() || text == "0" || text.starts_with('-'))
                    .map_or("?".into(), |text| clip(&text, 1).into()),
            };
            forms.insert((index, form));
        });
    }
    (invocation.steps.iter().map(|step| (step.place.line, step.thrown.is_some())).collect(), format!("{forms:?}"))
}

fn test_name(method: &str, invocation: &Invocation) -> String {
    let word = |text: &str| {
        let letters = String::from_iter(text.chars().filter(char::is_ascii_alphanumeric));
        letters.get(..1).map(|first| first.to_uppercase() + &letters[1..]).unwrap_or_default()
    };
    match (&invocation.thrown, &invocation.result) {
        (Some(Datum::Object { class, .. }), _) => format!("{method}Throws{}", word(&simple_name(class))),
        (_, Some(Datum::Object { class, .. })) => format!("{method}Returns{}", word(&simple_name(class))),
        (_, Some(value @ (Datum::Null | Datum::Boolean(_)))) => format!("{method}Returns{}", word(&value.describe(10))),
        // The method's bare name could override one of `Object`, or hide an imported one such as `verify`.
        (_, Some(Datum::Void) | None) => format!("{method}HasItsEffects"),
        _ => format!("{method}ReturnsTheSame"),
    }
}

fn title(method: &str, invocation: &Invocation) -> String {
    let arguments = Vec::from_iter(invocation.arguments.iter().map(|argument| argument.describe(MOST_TITLE_CHARS / 2)));
    let title = format!("{method}({})", clip(&arguments.join(", "), MOST_TITLE_CHARS));
    title.replace('…', "...").replace('‹', "<").replace('›', ">")
}

/// The source of one class. `tests` are of one package, and at least one.
pub fn source(class: &str, tests: &[(&Case, &Draft)]) -> String {
    let mut imports =
        BTreeSet::from(["DisplayName", "Test"].map(|name| format!("import org.junit.jupiter.api.{name};")));
    imports.extend(tests.iter().flat_map(|(_, draft)| &draft.imports).cloned());
    let (statics, types): (Vec<_>, Vec<_>) = imports.into_iter().partition(|line| line.starts_with("import static"));
    let package =
        Some(&tests[0].0.package).filter(|package| !package.is_empty()).map(|package| format!("package {package};"));
    let mut parts = Vec::from_iter(package);
    parts.extend([statics.join("\n"), types.join("\n")]);

    let mut members = Vec::new();
    for (case, draft) in tests {
        let mut lines = vec!["@Test".into(), format!("@DisplayName({})", string(&case.title))];
        lines.push(format!("void {}() throws Exception {{", case.name));
        lines.extend(
            draft
                .lines
                .iter()
                .map(|line| if line.is_empty() { String::new() } else { format!("    {}", literals::broken(line)) }),
        );
        members.push(lines.join("\n") + "\n}");
    }
    members.extend(
        BTreeSet::from_iter(tests.iter().flat_map(|(_, draft)| &draft.helpers))
            .into_iter()
            .map(|helper| helper.to_string()),
    );
    let indented = |line: &str| if line.is_empty() { "\n".into() } else { format!("    {line}\n") };
    let body = String::from_iter(members.join("\n\n").lines().map(indented));
    parts.push(format!(
        "/** Replays calls that Emberline recorded. They say what the code did, which need not be what it should do. */\n\
         @SuppressWarnings({{\"rawtypes\", \"unchecked\"}})\nclass {class} {{\n{body}}}\n"
    ));
    parts.join("\n\n")
}
