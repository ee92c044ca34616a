//! `export --format test` for a JVM: writes the tests that pass, and accounts for the other calls.

use super::jdk::{self, Jdk};
use crate::cli::terminal;
use crate::os::{files, identity};
use anyhow::{Result, bail, ensure};
use emberline_shared::export::junit::{self, Case, Draft, Plan};
use emberline_shared::profile::Profile;
use emberline_shared::text::{clip, units};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const DEFAULT_MOST_TESTS: u32 = 300;
const MOST_REASON_CHARS: usize = 200;
/// Dropping one test can change what the next one meets, but seldom again and again.
const MOST_ROUNDS: usize = 6;

#[derive(clap::Args)]
#[command(next_help_heading = "With --format test, for a JVM")]
pub struct Options {
    /// The most tests to write [default: 300]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    max_tests: Option<u32>,
    /// Where the program's classes, JUnit and Mockito are, to run each test first [default: as recorded, if on this machine]
    #[arg(long, value_name = "PATH")]
    class_path: Option<String>,
    /// Write the tests without compiling or running them
    #[arg(long, conflicts_with = "class_path")]
    no_check: bool,
}

type Test<'a> = (&'a Case, &'a Draft);

/// The calls without a test: by reason, their number and what one of them met.
#[derive(Default)]
struct LeftOut(BTreeMap<String, (usize, Option<String>)>);

impl LeftOut {
    fn add(&mut self, reason: &str, case: &Case, message: &str) {
        let (count, example) = self.0.entry(reason.into()).or_default();
        *count += 1;
        example.get_or_insert_with(|| format!("{}: {}", case.name, clip(message, MOST_REASON_CHARS)));
    }
}

fn qualified(package: &str, class: &str) -> String {
    if package.is_empty() { class.into() } else { format!("{package}.{class}") }
}

/// By the whole name of the class.
fn by_class<'a>(tests: &[Test<'a>]) -> BTreeMap<String, Vec<Test<'a>>> {
    let mut classes = BTreeMap::<_, Vec<Test>>::new();
    for &test in tests {
        classes.entry(qualified(&test.0.package, &test.0.test_class)).or_default().push(test);
    }
    for tests in classes.values_mut() {
        tests.sort_by_key(|(case, _)| case.name.split('_').next());
    }
    classes
}

impl Options {
    pub fn is_given(&self) -> bool {
        self.max_tests.is_some() || self.class_path.is_some() || self.no_check
    }

    pub fn write(&self, profile: &Profile, function: Option<&str>, folder: &Path) -> Result<()> {
        let is_file = folder == "-" || folder.is_file() || folder.extension().is_some_and(|ending| ending == "java");
        ensure!(
            !is_file,
            "a JVM's tests go into the folders of their packages, so give -o a folder, such as src/test/java"
        );
        let most_tests = self.max_tests.unwrap_or(DEFAULT_MOST_TESTS);
        let plan = Plan::new(profile, function, most_tests as usize);
        ensure!(plan.calls > 0, "no recorded method has that name. `emberline report` lists them");
        let mut left_out =
            LeftOut(plan.left_out.iter().map(|(reason, &count)| (reason.clone(), (count, None))).collect());

        let jdk = if plan.cases.is_empty() { Err(anyhow::anyhow!("there are none")) } else { self.jdk(profile, &plan) };
        let tests = match &jdk {
            Ok(jdk) => {
                terminal::note(&format!("compiling and running {}.", units::counted(plan.cases.len() as u64, "test")));
                let passing = first_that_pass(jdk, &plan.cases, &mut left_out)?;
                steady_together(jdk, passing, &mut left_out)?
            }
            Err(_) => plan.cases.iter().map(|case| (case, case.likeliest_draft())).collect(),
        };
        let mut paths = Vec::new();
        for (class, tests) in by_class(&tests) {
            let path = folder.join(class.replace('.', "/") + ".java");
            files::create_folder(path.parent().unwrap_or(folder))?;
            files::write(&path, junit::source(&tests[0].0.test_class, &tests).as_bytes())?;
            paths.push(path);
        }

        let [calls, distinct] = [plan.calls, plan.distinct].map(|count| units::count(count as u64));
        let standing = if jdk.is_ok() { ", which passed here" } else { "" };
        let place = if let [path] = &paths[..] { path } else { folder };
        if !tests.is_empty() {
            let written = units::counted(tests.len() as u64, "test");
            terminal::note(&format!(
                "wrote {written}{standing}, to {}. Of {calls} recorded calls, {distinct} are distinct.",
                place.display()
            ));
        }
        if plan.over_cap > 0 {
            terminal::note(&format!("{} past --max-tests {most_tests}.", left_out_are(plan.over_cap)));
        }
        for (reason, (count, example)) in &left_out.0 {
            let example = example.as_ref().map(|example| format!(" For one, {example}")).unwrap_or_default();
            let each = if *count == 1 { "" } else { ", each because" };
            terminal::note(&format!("{}{each}: {reason}.{example}", left_out_are(*count)));
        }
        ensure!(!tests.is_empty(), "no test was written for the {distinct} distinct calls, for the reasons above");
        if let Err(reason) = jdk {
            terminal::warning(&format!("the tests were not compiled or run, so some may fail: {reason:#}."));
        }
        Ok(())
    }

    /// A bundle from anywhere else could name any code on this machine, with any arguments.
    fn jdk(&self, profile: &Profile, plan: &Plan) -> Result<Jdk> {
        ensure!(!self.no_check, "--no-check was given");
        let facts = profile.meta.jvm_facts();
        let is_from_here = facts.recorder == identity::of_user_and_machine();
        let mut class_path = self.class_path.as_deref().map(jdk::split_class_path).unwrap_or_default();
        if is_from_here {
            class_path.extend(facts.class_path.iter().map(PathBuf::from));
        }
        if class_path.is_empty() {
            bail!(
                "they run the program's code, and this file was not recorded by you on this machine. Give --class-path to run them"
            );
        }
        let needs_mockito = plan.cases.iter().any(|case| case.likeliest_draft().needs_mockito());
        Jdk::find(is_from_here.then_some(facts.java_home.as_ref()), class_path, needs_mockito)
    }
}

fn left_out_are(count: usize) -> String {
    format!("{} {} left out", units::counted(count as u64, "distinct call"), if count == 1 { "is" } else { "are" })
}

/// Each draft is a class of its own here, so that one which does not compile takes no other with it.
fn first_that_pass<'a>(jdk: &Jdk, cases: &'a [Case], left_out: &mut LeftOut) -> Result<Vec<Test<'a>>> {
    let mut passing = BTreeMap::new();
    let mut failures = BTreeMap::<usize, (&str, String)>::new();
    let most_drafts = cases.iter().map(|case| case.drafts.len()).max().unwrap_or(0);
    for turn in 0..most_drafts {
        let open = (0..cases.len()).filter(|index| !passing.contains_key(index) && turn < cases[*index].drafts.len());
        let tried = Vec::from_iter(open.map(|index| (index, format!("Recorded{index}Draft{turn}"))));
        let class_of = |(index, name): &(usize, String)| qualified(&cases[*index].package, name);
        let source_of = |draft: &(usize, String)| {
            (class_of(draft), junit::source(&draft.1, &[(&cases[draft.0], &cases[draft.0].drafts[turn])]))
        };
        if tried.is_empty() {
            continue;
        }
        if turn > 0 {
            terminal::note(&format!("{} passed so far; writing {} in another way.", passing.len(), tried.len()));
        }
        let errors = jdk.compile(&Vec::from_iter(tried.iter().map(source_of)))?;
        let test_of = |draft: &(usize, String)| format!("{}#{}", class_of(draft), cases[draft.0].name);
        let compiled = tried.iter().filter(|draft| !errors.contains_key(&class_of(draft)));
        let results = jdk.run(&Vec::from_iter(compiled.map(test_of)))?;
        for draft in &tried {
            let failure = match (errors.get(&class_of(draft)), results.get(&test_of(draft))) {
                (Some(Some(error)), _) => ("its test does not compile", error.clone()),
                (_, Some(Some(failure))) if failure.contains("<masked") => {
                    ("its test fails where a secret was masked", failure.clone())
                }
                (_, Some(Some(failure))) => {
                    ("its test fails, so it depends on something that was not recorded", failure.clone())
                }
                _ => {
                    passing.insert(draft.0, (&cases[draft.0], &cases[draft.0].drafts[turn]));
                    continue;
                }
            };
            failures.entry(draft.0).or_insert(failure);
        }
    }
    for (index, (reason, message)) in failures.iter().filter(|(index, _)| !passing.contains_key(*index)) {
        left_out.add(reason, &cases[*index], message);
    }
    Ok(passing.into_values().collect())
}

/// Runs the classes as they will be written, backwards and forwards in new JVMs, until no test depends on another.
fn steady_together<'a>(jdk: &Jdk, mut tests: Vec<Test<'a>>, left_out: &mut LeftOut) -> Result<Vec<Test<'a>>> {
    let class_of = |case: &Case| qualified(&case.package, &case.test_class);
    let name_of = |case: &Case| format!("{}#{}", class_of(case), case.name);
    let source_of = |(class, tests): (String, Vec<Test>)| (class, junit::source(&tests[0].0.test_class, &tests));
    for _ in 0..MOST_ROUNDS {
        if tests.is_empty() {
            return Ok(tests);
        }
        terminal::note(&format!("running {} together, in both orders.", units::counted(tests.len() as u64, "test")));
        let errors = jdk.compile(&Vec::from_iter(by_class(&tests).into_iter().map(source_of)))?;
        let mut names = Vec::from_iter(
            tests.iter().filter(|(case, _)| !errors.contains_key(&class_of(case))).map(|(case, _)| name_of(case)),
        );
        let forwards = jdk.run(&names)?;
        names.reverse();
        let backwards = jdk.run(&names)?;
        let count = tests.len();
        tests.retain(|(case, _)| {
            let results = [errors.get(&class_of(case)), forwards.get(&name_of(case)), backwards.get(&name_of(case))];
            let failure = results.into_iter().flatten().flatten().next();
            failure
                .inspect(|message| left_out.add("its test passes only at times, or only after others", case, message))
                .is_none()
        });
        if tests.len() == count {
            return Ok(tests);
        }
    }
    bail!("other tests fail in every run, so none can be trusted. The methods depend on chance, or on static state")
}
