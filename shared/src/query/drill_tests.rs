//! The arrangements of a report against sums over plain lists of names, and the ways to name a function or a file.

use super::*;
use crate::analysis::*;
use crate::fixtures::{profile, random_profile};
use crate::profile::*;
use std::collections::{BTreeMap, BTreeSet};

/// Each sample's function names from the root down, with its weight.
fn plain_samples(profile: &Profile) -> Vec<(Vec<String>, f64)> {
    let stream = &profile.streams[0];
    let names = |row: usize| {
        let names =
            profile.ancestry(stream.stack[row]).map(|stack| profile.function_name(profile.leaf(stack).function));
        Vec::from_iter(names.map(String::from)).into_iter().rev().collect()
    };
    (0..stream.len()).map(|row| (names(row), stream.weight(&stream.metrics[0], row))).collect()
}

fn ask(session: &mut Session, arrangement: Arrangement) -> Drill {
    DrillQuestion::new(arrangement, 0.0).answer(session, &Filter::default()).unwrap()
}

fn by_name(drill: &Drill) -> BTreeMap<String, [f64; 2]> {
    drill.rows.iter().map(|drilled| (drilled.row.function.clone(), [drilled.row.own, drilled.row.total])).collect()
}

#[test]
fn a_call_has_each_sample_that_it_is_in_once() {
    for seed in 0..200 {
        let mut session = Session::new(random_profile(seed), None);
        let samples = plain_samples(&session.profile);
        for centre in BTreeSet::from_iter(samples.iter().flat_map(|(names, _)| names)) {
            for (side, arrangement) in
                [(0, Arrangement::Callers(centre.clone())), (1, Arrangement::Callees(centre.clone()))]
            {
                let mut expected = BTreeMap::<String, [f64; 2]>::new();
                for (names, weight) in &samples {
                    let calls = names.windows(2).filter(|call| call[1 - side] == *centre);
                    for other in BTreeSet::from_iter(calls.map(|call| &call[side])) {
                        expected.entry(other.clone()).or_default()[1] += weight;
                    }
                    if let Some(last) = names.windows(2).last().filter(|call| call[1 - side] == *centre) {
                        expected.entry(last[side].clone()).or_default()[0] += weight;
                    }
                }
                assert_eq!(by_name(&ask(&mut session, arrangement)), expected, "seed {seed}, {centre}");
            }
        }
    }
}

#[test]
fn a_tree_has_every_path_to_its_depth_and_a_limit_keeps_the_heaviest() {
    for seed in 0..200 {
        let mut session = Session::new(random_profile(seed), None);
        let is_inverted = seed % 2 == 1;
        let mut expected = BTreeMap::<Vec<String>, f64>::new();
        for (mut names, weight) in plain_samples(&session.profile) {
            if is_inverted {
                names.reverse();
            }
            for length in 1..=names.len().min(4) {
                *expected.entry(names[..length].to_vec()).or_default() += weight;
            }
        }
        let mut question = DrillQuestion::new(Arrangement::Tree { is_inverted, most_depth: Some(4) }, 0.0);
        let rows = question.answer(&mut session, &Filter::default()).unwrap().rows;
        let mut paths: Vec<Vec<String>> = Vec::new();
        for DrillRow { row, detail, .. } in &rows {
            let Detail::Node { depth, parent, .. } = detail else { panic!("no node") };
            let mut path = parent.map(|parent| paths[parent].clone()).unwrap_or_default();
            assert_eq!(path.len(), *depth as usize);
            path.push(row.function.clone());
            paths.push(path);
        }
        assert_eq!(
            BTreeMap::from_iter(paths.into_iter().zip(rows.iter().map(|node| node.row.total))),
            expected,
            "{seed}"
        );

        question.most_rows = Some(5);
        let falling = |mut weights: Vec<f64>| {
            weights.sort_by(|a, b| b.total_cmp(a));
            weights
        };
        let few = question.answer(&mut session, &Filter::default()).unwrap().rows;
        let heaviest = Vec::from_iter(falling(expected.into_values().collect()).into_iter().take(5));
        assert_eq!(falling(few.iter().map(|node| node.row.total).collect()), heaviest, "{seed}");
    }
}

#[test]
fn threads_and_the_values_of_a_label_add_up_to_the_whole() {
    for seed in 0..100 {
        let mut session = Session::new(random_profile(seed), None);
        let profile = session.profile.clone();
        let stream = &profile.streams[0];
        let mut threads = BTreeMap::<String, [f64; 2]>::new();
        let mut values = threads.clone();
        for row in 0..stream.len() {
            let value = stream.labels[0].values[row].map_or("(none)", |value| profile.strings.get(value));
            for (sums, name) in [(&mut threads, &*profile.threads[stream.thread[row]].name), (&mut values, value)] {
                let sum = sums.entry(name.into()).or_default();
                *sum = [sum[0] + stream.weight(&stream.metrics[0], row); 2];
            }
        }
        assert_eq!(by_name(&ask(&mut session, Arrangement::Threads)), threads);
        assert_eq!(by_name(&ask(&mut session, Arrangement::Label(Some("key".into())))), values);
    }
}

/// Each is a function's name, its file, and its first line. It runs the line after that.
fn profile_of_places(places: &[(&str, &str, i64)]) -> Session {
    let mut builder = ProfileBuilder::new("test");
    let thread = builder.lone_thread("main");
    let mut stream = Stream::new("samples", vec![Metric::sample_count()]);
    for &(name, path, number) in places {
        let function = builder.defined(name, path, line(number));
        let frame = builder.frame_in(function, line(number + 1));
        let stack = builder.stack(None, frame);
        stream.push(thread, stack, 0, &[]);
    }
    builder.profile.streams.push(stream);
    Session::new(builder.finish(), None)
}

#[test]
fn every_candidate_that_is_listed_means_just_one_function() {
    let mut session = profile_of_places(&[
        ("run", "/s/a/util.py", 1),
        ("run", "/s/b/util.py", 1),
        ("run", "/s/b/util.py", 20),
        ("run", "/s/main.py", 3),
        ("old::Lexer::next()", "/s/old.cc", 1),
        ("new::Lexer::next()", "/s/new.cc", 1),
    ]);
    let filter = Filter::default();
    for (text, count) in [("run", 4), ("Lexer::next", 2), ("nxet", 2), ("b/util.py", 2)] {
        let candidates = one_function(&mut session, &filter, text).unwrap_err().candidates;
        let meant = candidates.iter().map(|candidate| one_function(&mut session, &filter, &candidate.text).unwrap());
        assert_eq!(BTreeSet::from_iter(meant).len(), count, "{text}: {candidates:?}");
    }
    let mut name_at = |text: &str| match one_function(&mut session, &filter, text) {
        Ok(function) => text_for_function(&mut session, &filter, function),
        Err(unclear) => Vec::from_iter(unclear.candidates.into_iter().map(|candidate| candidate.text)).join(" "),
    };
    assert_eq!(name_at("b/util.py:21"), "run@util.py:20");
    assert_eq!(name_at("/another/checkout/main.py:3"), "run@main.py:3");
    assert_eq!(name_at("./a/util.py:2"), "run (a/util.py)");
    assert!(["a/util.py b/util.py", "b/util.py a/util.py"].contains(&&*name_at("util.py:2")));
    assert_eq!(name_at("other/main.py:3"), "main.py");
    assert_eq!(name_at("main.py:90"), "main.py:4");
}

fn session_with_source(text: &str, trust: Trust) -> Session {
    let mut profile = profile("main:6 work:2 7\nmain:6 work:3 2\nmain:7 1");
    profile.attach_source(0.into(), text.into(), trust, "A test.".into());
    Session::new(profile, None)
}

const BUILT: &str = "void work() {\n  heavy();\n  light();\n}\nint main() {\n  work();\n  finish();\n}\n";

/// The total milliseconds on each line of a text.
fn placed(session: &mut Session, path: &str, text: &str, is_elsewhere: bool) -> Option<Vec<(u32, f64)>> {
    let mut filter = Filter::default();
    filter.samples.metric = Some("samples".into());
    let Placement::Figures(figures) = FileFigures::place(session, &filter, path, text, &|_| is_elsewhere) else {
        return None;
    };
    let moves = figures.follow(text);
    Some(figures.lines.iter().filter_map(|line| Some((moves.line_now(line.line)?, line.total.weight))).collect())
}

#[test]
fn figures_go_only_to_a_version_of_the_file_that_was_built() {
    let mut session = session_with_source(BUILT, Trust::Verified);
    let all = vec![(2, 7.0), (3, 2.0), (6, 9.0), (7, 1.0)];
    let edited = format!("// new\n{}", BUILT.replace("light", "lighter"));
    assert_eq!(placed(&mut session, "/src/app.c", &BUILT.replace('\n', "\r\n"), false), Some(all.clone()));
    assert_eq!(placed(&mut session, "/home/copy/app.c", &format!("\u{feff}{BUILT}"), true), Some(all));
    assert_eq!(placed(&mut session, "/home/copy/app.c", &edited, false), Some(vec![(3, 7.0), (7, 9.0), (8, 1.0)]));
    assert_eq!(placed(&mut session, "/home/copy/app.c", &edited, true), None);
    assert_eq!(placed(&mut session, "/home/other/app.c", "int main() {\n  other();\n}\n", false), None);
    assert_eq!(placed(&mut session_with_source(BUILT, Trust::Stale), "/src/app.c", BUILT, false), None);
}

#[test]
fn after_any_edits_a_figure_is_on_its_own_line_or_gone() {
    let mut session = session_with_source(BUILT, Trust::Verified);
    let weights = BTreeMap::from([("  heavy();", 7.0), ("  light();", 2.0), ("  work();", 9.0), ("  finish();", 1.0)]);
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut lines = Vec::from_iter(BUILT.lines().map(String::from));
        for edit in 0..random.usize(..6) {
            let at = random.usize(..lines.len());
            match random.u8(..3) {
                0 => lines.insert(at, format!("  added_{edit}();")),
                1 => lines[at] += " // changed",
                _ => drop(lines.remove(at)),
            }
        }
        let expected = (1..).zip(&lines).filter_map(|(number, text)| Some((number, *weights.get(&**text)?))).collect();
        assert_eq!(placed(&mut session, "/src/app.c", &lines.join("\n"), false), Some(expected), "seed {seed}");
    }
}
