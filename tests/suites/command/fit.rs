//! Source without a checksum, on real projects: unchanged files keep their figures, and edited ones lose the wrong ones.

use emberline_shared::analysis::{Filter, Order, Spot, TreeKind};
use emberline_shared::edit::complete_from;
use emberline_shared::formats;
use emberline_shared::profile::{FunctionId, Profile, Trust};
use emberline_shared::query::{DetailsQuery, Query, Report, Session, Target};
use emberline_shared::source::supply::badge;
use emberline_tests::{Sandbox, root};
use fastrand::Rng;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

const ROUNDS: u64 = 4;

struct Language {
    /// How far the functions of a file, or the methods of its class, are indented.
    indent: usize,
    comment: &'static str,
    new_function: &'static [&'static str],
}

const JAVASCRIPT: Language = Language {
    indent: 0,
    comment: "//",
    new_function: &["function audit(order) {", "    return log(order);", "}", ""],
};
const PYTHON: Language =
    Language { indent: 0, comment: "#", new_function: &["def audit(order):", "    return log(order)", "", ""] };
const JAVA: Language = Language {
    indent: 4,
    comment: "//",
    new_function: &["    void audit(int order) {", "        log(order);", "    }", ""],
};

type Lines = Vec<String>;

/// Stretches of whole definitions: each starts after a blank line, at the indentation of a function.
fn pieces(lines: &Lines, language: &Language) -> Vec<Range<usize>> {
    let starts_piece = |at: &usize| {
        let line = &lines[*at];
        let text = line.trim_start();
        let goes_on = ["}", ")", "]", "else", "elif", "except", "finally"].iter().any(|word| text.starts_with(word));
        lines[at - 1].is_empty() && !text.is_empty() && line.len() - text.len() == language.indent && !goes_on
    };
    let starts = Vec::from_iter((1..lines.len()).filter(starts_piece));
    starts.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn edit(text: &str, language: &Language, random: &mut Rng) -> Lines {
    let mut lines: Lines = text.lines().map(String::from).collect();
    let pieces = pieces(&lines, language);
    let piece = random.choice(&pieces).cloned();
    match (random.u8(..5), piece) {
        (0, Some(piece)) => {
            drop(lines.splice(piece.start..piece.start, language.new_function.iter().map(|line| line.to_string())))
        }
        (1, Some(piece)) => drop(lines.drain(piece)),
        (2, Some(piece)) if piece.end < pieces[pieces.len() - 1].end => {
            let next = pieces.iter().find(|other| other.start == piece.end).unwrap();
            lines[piece.start..next.end].rotate_left(piece.len());
        }
        (3, _) => {
            let is_idle = |at: &usize| lines[*at].is_empty() || lines[*at].trim_start().starts_with(language.comment);
            if let Some(at) = random.choice(Vec::from_iter((0..lines.len()).filter(is_idle))) {
                lines.remove(at);
            }
        }
        _ => {
            // Most edits of a line or two are imports, at the top.
            let at = if random.bool() { 1.min(lines.len()) } else { random.usize(..=lines.len()) };
            lines.splice(at..at, vec![format!("{} new", language.comment); random.usize(1..3)]);
        }
    }
    lines
}

fn supplied(profile: &Profile, texts: &BTreeMap<String, String>) -> Session {
    let mut profile = profile.clone();
    let completed = complete_from::<()>(&mut profile, None, "the test", &mut |_, offers| {
        for (path, text) in texts {
            offers.add(path, text.clone().into_bytes());
        }
        Ok(())
    });
    completed.unwrap();
    Session::new(profile, None)
}

/// What the page would show of each function of the supplied files that `is_asked` about.
fn badges(
    session: &mut Session,
    is_asked: impl Fn(FunctionId, Trust) -> bool,
) -> Vec<(FunctionId, &'static str, String)> {
    let filter = Filter::default();
    let rows = Report::new(session, &filter, 0.0).rows;
    let mut badges = Vec::new();
    for (row, (_, tally)) in rows.iter().zip(session.groups(&filter).iter()) {
        let function = session.profile.leaf(tally.stack).function;
        if is_asked(function, row.source) {
            let target = Target { spot: Spot::at(tally.stack), tree: Some(TreeKind::TopDown) };
            let query = DetailsQuery { filter: filter.clone(), target, order: Order::Heaviest, whole: false };
            let file = query.answer(session).unwrap().source.unwrap().file;
            assert_eq!(file.trust, row.source);
            badges.push((function, badge(&file), format!("{} in {}: {}", row.function, file.path, file.evidence)));
        }
    }
    badges
}

/// For each named function, the lines that place it: that of its definition, or else those that ran.
fn places(profile: &Profile) -> BTreeMap<FunctionId, Vec<u32>> {
    let mut places = BTreeMap::<_, Vec<_>>::new();
    for frame in profile.frames.rows() {
        let name = profile.function_name(frame.function);
        let is_named = !name.contains(['<', '(', '$', '[', ' ']);
        if let Some(line) = profile.functions[frame.function].line.or(frame.line).filter(|_| is_named) {
            places.entry(frame.function).or_default().push(line.get());
        }
    }
    places
}

/// The percentages of the moved functions that still get figures, by their badge.
#[derive(Debug, Default, PartialEq)]
struct Unnoticed {
    unchecked: f64,
    likely: f64,
}

impl Unnoticed {
    /// With running lines alone, a function that is shifted by a line within itself can leave no trace.
    #[track_caller]
    fn assert_rare(&self) {
        assert!(self.unchecked < 10.0 && self.likely < 1.0, "{self:?}");
    }
}

fn check(sandbox: &Sandbox, name: &str, source_root: &Path, language: &Language, least_files: usize) -> Unnoticed {
    let profile = formats::open(&std::fs::read(sandbox.path(name)).unwrap(), &|_| {}).unwrap();
    let read = |path: &String| Some((path.clone(), std::fs::read_to_string(source_root.join(path)).ok()?));
    let texts = BTreeMap::from_iter(profile.files.rows().iter().filter_map(|file| read(&file.path)));
    assert!(texts.len() >= least_files, "{name} has only {} files", texts.len());
    let path_of = |function: FunctionId| profile.functions[function].file.map(|file| &profile.files[file].path);
    let is_supplied = |function| path_of(function).is_some_and(|path| texts.contains_key(path));

    let unchanged = badges(&mut supplied(&profile, &texts), |function, _| is_supplied(function));
    let refused = unchanged
        .iter()
        .filter(|(_, badge, why)| *badge == "missing" || *badge == "stale" && !why.contains("Nothing shows"));
    let refused = Vec::from_iter(refused.map(|(_, _, why)| &**why));
    assert!(
        refused.is_empty(),
        "{name}: {} unchanged functions lost their figures:\n{}",
        refused.len(),
        refused.join("\n")
    );
    let fitting = unchanged.iter().filter(|(_, badge, _)| *badge == "likely").count();

    let places = places(&profile);
    let old_lines = BTreeMap::from_iter(texts.iter().map(|(path, text)| (path, Vec::from_iter(text.lines()))));
    let mut moved_count = 0;
    let mut unchecked = 0;
    let mut passed = Vec::new();
    for seed in 0..ROUNDS {
        // A file has a seed of its own, so that its edit does not depend on which other files were sampled.
        let edit_of = |text: &str| edit(text, language, &mut Rng::with_seed(seed << 32 | text.len() as u64));
        let edited = BTreeMap::from_iter(texts.iter().map(|(path, text)| (path, edit_of(text))));
        let has_moved = |function: FunctionId| {
            let (Some(lines), Some(places)) =
                (path_of(function).and_then(|path| edited.get(path)), places.get(&function))
            else {
                return false;
            };
            // Where the very same text has taken a line's place, as `def __init__(self):` can, no profile could tell.
            let before = &old_lines[path_of(function).unwrap()];
            places
                .iter()
                .all(|&line| lines.get(line as usize - 1).map(|text| &**text) != before.get(line as usize - 1).copied())
        };
        let join = |lines: &Lines| lines.iter().map(|line| format!("{line}\n")).collect();
        let mut session =
            supplied(&profile, &edited.iter().map(|(&path, lines)| (path.clone(), join(lines))).collect());
        moved_count += places.keys().filter(|&&function| has_moved(function)).count();
        for (_, badge, why) in badges(&mut session, |function, trust| trust == Trust::Likely && has_moved(function)) {
            if badge == "unchecked" { unchecked += 1 } else { passed.push(format!("seed {seed}: {why}")) }
        }
    }
    eprintln!(
        "{name}: {} unchanged files, in which {fitting} of {} functions are likely. Of {moved_count} moved ones, \
         {unchecked} are unchecked and {} likely.",
        texts.len(),
        unchanged.len(),
        passed.len()
    );
    assert!(moved_count > 1000, "{name}: only {moved_count} functions were moved");
    eprintln!("{}", passed.join("\n"));
    let percent = |count: usize| 100.0 * count as f64 / moved_count as f64;
    Unnoticed { unchecked: percent(unchecked), likely: percent(passed.len()) }
}

#[test]
fn eslint_and_its_packages_under_formats_with_definitions() {
    // Most of its files only load, and whether a sample meets that is chance: a run has 290 to 340 of them.
    const LEAST_FILES: usize = 200;
    let sandbox = Sandbox::default();
    let eslint = root().join("target/tools/node_modules/eslint");
    sandbox.write(
        "eslint.config.cjs",
        format!("module.exports = [require('{}/../@eslint/js').configs.all];", eslint.display()),
    );
    sandbox.shell(&format!(
        "cp -r {0}/lib/linter .; node --cpu-prof --cpu-prof-interval=100 --cpu-prof-name=eslint.cpuprofile \
         {0}/bin/eslint.js --no-inline-config -f json linter >/dev/null || test $? = 1; chmod +r eslint.cpuprofile",
        eslint.display()
    ));
    assert_eq!(check(&sandbox, "eslint.cpuprofile", Path::new("/"), &JAVASCRIPT, LEAST_FILES), Unnoticed::default());
    // It has no columns, and so cannot tell a class from its constructor, or one minified function from the next.
    sandbox.run("export eslint.cpuprofile --format pprof -o eslint.pprof").succeeds();
    let unnoticed = check(&sandbox, "eslint.pprof", Path::new("/"), &JAVASCRIPT, LEAST_FILES);
    assert!(unnoticed.unchecked + unnoticed.likely < 1.0, "{unnoticed:?}");
}

#[test]
fn pythons_library_with_definitions_and_with_running_lines_alone() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("library_stacks.py");
    sandbox.shell("PYTHONHASHSEED=1 /usr/bin/python3 library_stacks.py");
    assert_eq!(check(&sandbox, "python.json", Path::new("/"), &PYTHON, 150), Unnoticed::default());
    check(&sandbox, "python.folded", Path::new("/"), &PYTHON, 150).assert_rare();
}

#[test]
#[ignore = "needs a JDK with its source: tests/run --all"]
fn the_jdk_under_a_flight_recording() {
    let sandbox = Sandbox::default();
    sandbox.shell(
        "for zip in /usr/lib/jvm/*/lib/src.zip; do if [ -f $zip -a -x ${zip%lib/*}bin/javac ]; then jdk=${zip%/lib/*}; fi; done; \
         unzip -q $jdk/lib/src.zip 'java.base/*' 'jdk.compiler/*' 'java.xml/*' -d modules; \
         mkdir all; cp -rl modules/java.base/* all; cp -rlf modules/jdk.compiler/* all; \
         $jdk/bin/javac -J-XX:StartFlightRecording=filename=javac.jfr,jdk.ExecutionSample#period=2ms \
           -nowarn -d out --patch-module java.xml=modules/java.xml $(find modules/java.xml/com -name '*.java')",
    );
    check(&sandbox, "javac.jfr", &sandbox.path("all"), &JAVA, 150).assert_rare();
}
