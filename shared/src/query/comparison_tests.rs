use super::*;
use crate::analysis::comparison::{Direction, Headline, Verdict, pair};
use crate::profile::{CaveatKind, MetricName, Profile, Rounds, Usage};

fn folded(text: &str) -> Profile {
    crate::formats::open(text.as_bytes(), &|_| {}).unwrap()
}

fn compare(before: &[String], after: &[String], shares: bool) -> Comparison {
    let profile =
        pair([before, after].map(|side| (String::new(), side.iter().map(|text| folded(text)).collect())), None)
            .unwrap();
    profile.validate().unwrap();
    ComparisonQuery { shares, ..ComparisonQuery::default() }.answer(&mut Session::new(profile, None)).unwrap()
}

fn runs(counts: &[[u32; 2]]) -> Vec<String> {
    counts.iter().map(|[a, b]| format!("main;a {a}\nmain;b {b}\n")).collect()
}

#[test]
fn the_gate_needs_growth_beyond_both_threshold_and_noise() {
    for (before, after, verdict) in [
        (&[[50_000, 50_000]][..], &[[50_100, 49_900]][..], Verdict::Pass),
        (&[[50_000, 50_000]], &[[60_000, 40_000]], Verdict::Regression),
        (&[[50_000, 50_000]], &[[54_000, 54_000]], Verdict::Regression),
        (&[[50_000, 50_000]], &[[10_000, 50_000]], Verdict::Pass),
        (&[[50, 50]], &[[60, 50]], Verdict::Inconclusive),
        (&[[40_000, 9], [50_000, 9], [60_000, 9]], &[[50_000, 9], [60_000, 9], [70_000, 9]], Verdict::Inconclusive),
        (&[[5000, 9], [5010, 9], [4990, 9]], &[[6000, 9], [6010, 9]], Verdict::Regression),
    ] {
        let comparison = compare(&runs(before), &runs(after), false);
        assert_eq!(comparison.verdict, verdict, "{}", comparison.message);
        assert_eq!(comparison.record_times_more.is_some(), verdict == Verdict::Inconclusive);
    }
}

#[test]
fn a_side_is_its_mean_run_and_shares_blame_what_did_not_change() {
    let (before, after) = (runs(&[[900, 1000], [1100, 1000]]), runs(&[[250, 1000]]));
    let first = |shares| {
        compare(&before, &after, shares).rows.into_iter().map(|row| (row.function, row.before, row.after)).next()
    };
    assert_eq!([first(false), first(true)], [Some(("b".into(), 1000.0, 1000.0)), Some(("b".into(), 50.0, 80.0))]);
}

#[test]
fn functions_match_across_files_unless_a_name_is_in_several() {
    let before = "f (/a/old.c:1) 5\ninit (/a/x.c:1) 1\ninit (/a/y.c:1) 2\ngone 7\n";
    let rows = compare(&[before.into()], &["f (/b/new.c:9) 6\ninit (/b/y.c:4) 2\n".into()], false).rows;
    let rows: Vec<_> = rows.iter().map(|row| (&*row.function, row.before, row.after)).collect();
    assert_eq!(rows, [("f", 5.0, 6.0), ("init", 2.0, 2.0), ("init", 1.0, 0.0), ("gone", 7.0, 0.0)]);
}

#[test]
fn chance_alone_seldom_marks_any_of_many_functions() {
    let mut random = fastrand::Rng::with_seed(8);
    let mut side = |runs: usize| {
        let run = |_| {
            let mut counts = [0; 100];
            (0..2000).for_each(|_| counts[(random.f64().powi(3) * 100.0) as usize] += 1);
            counts.iter().enumerate().map(|(name, count)| format!("main;f{name} {count}\n")).collect::<String>()
        };
        (0..runs).map(run).collect::<Vec<_>>()
    };
    let marked = (0..40).filter(|round| {
        compare(&side(1 + round % 2 * 2), &side(1 + round % 2 * 2), false).rows.iter().any(|row| row.significant)
    });
    assert!(marked.count() <= 3);
}

#[test]
fn within_noise_a_large_fall_is_listed_before_a_small_rise() {
    let side = |counts| (String::new(), runs(counts).iter().map(|text| folded(text)).collect());
    let profile = pair([side(&[[100, 100], [900, 100]]), side(&[[10, 101], [10, 102]])], None).unwrap();
    let query = ComparisonQuery { most_rows: Some(2), ..ComparisonQuery::default() };
    let rows = query.answer(&mut Session::new(profile, None)).unwrap().rows;
    assert_eq!(Vec::from_iter(rows.iter().map(|row| (&*row.function, row.significant))), [("a", false), ("b", false)]);
}

/// Each count is a millisecond of CPU time.
fn timed(text: &str) -> Profile {
    let mut profile = folded(text);
    let stream = &mut profile.streams[0];
    let counts = (0..stream.len()).map(|row| stream.weight(&stream.metrics[0], row) as u64).collect();
    stream.counts = crate::profile::Counts::Each(counts);
    let weights = crate::profile::Weights::PerSample(1e6);
    stream.metrics = vec![crate::profile::Metric::sampled(MetricName::Cpu.as_str(), "nanoseconds", weights)];
    profile
}

fn judge(profile: Profile) -> (Headline, Comparison) {
    profile.validate().unwrap();
    let mut session = Session::new(profile, None);
    let query = ComparisonQuery::default();
    (HeadlineQuestion(query.clone()).answer(&mut session).unwrap(), query.answer(&mut session).unwrap())
}

fn of_timed(before: &[[u32; 2]], after: &[[u32; 2]]) -> Profile {
    pair([before, after].map(|side| (String::new(), runs(side).iter().map(|text| timed(text)).collect())), None)
        .unwrap()
}

#[test]
fn the_headline_says_which_way_it_went_and_where_work_moved() {
    let before = [[9000, 1000], [9100, 1000], [8900, 1000]];
    for (after, change, headline) in [
        ([[4800, 1000], [4900, 1000], [4700, 1000]], Direction::Faster, "1.7× faster (1.6–1.9) in CPU time"),
        ([[11_000, 1000], [11_100, 1000], [10_900, 1000]], Direction::Slower, "1.20× slower (1.16–1.24) in CPU time"),
        (before, Direction::Same, "The same within 5% (−2.8% to +2.9%) in CPU time"),
    ] {
        let (found, _) = judge(of_timed(&before, &after));
        assert_eq!((found.change, &*found.headline, found.remarks.len()), (change, headline, 0));
    }
    assert_eq!(judge(of_timed(&before, &[[7000, 1000], [11_000, 1000]])).0.change, Direction::Unknown);

    let (moved, compared) = judge(of_timed(&before, &[[100, 3000], [100, 3010], [100, 2990]]));
    assert_eq!((moved.change, compared.verdict), (Direction::Faster, Verdict::Regression));
    assert_eq!(moved.remarks, ["Work moved: b grew by 2.00 s, and the whole still fell by 6.90 s."]);
}

#[test]
fn one_run_a_side_does_not_blame_the_program_for_a_slower_machine() {
    for (after, change, verdict) in [
        ([57_500, 57_500], Direction::Unknown, Verdict::Inconclusive),
        ([65_000, 50_000], Direction::Unknown, Verdict::Regression),
        ([70_000, 70_000], Direction::Slower, Verdict::Regression),
        ([29_000, 29_000], Direction::Faster, Verdict::Pass),
    ] {
        let (headline, compared) = judge(of_timed(&[[50_000, 50_000]], &[after]));
        assert_eq!((headline.change, compared.verdict), (change, verdict), "{after:?}");
    }
}

#[test]
fn cpu_time_that_an_old_bundle_has_no_samples_of_is_judged() {
    let side = |used_ms: u64| {
        let mut profile = timed("main 1000\n");
        profile.meta.cpu_time_ns = Some(used_ms * 1_000_000);
        (String::new(), vec![profile])
    };
    let (_, compared) = judge(pair([side(1000), side(2300)], None).unwrap());
    assert_eq!((compared.verdict, compared.total.after), (Verdict::Regression, 2.3e9));
    assert_eq!(compared.rows[0].function, crate::quality::UNATTRIBUTED);
    assert!(!compared.caveats.iter().any(|caveat| caveat.is(CaveatKind::RecordedDifferently)));
}

#[test]
fn rounds_see_a_change_through_a_drift_that_hides_it_from_runs_apart() {
    let speeds = [1000, 1500, 1100, 1900, 1300, 1700, 1200, 1600];
    let slower = |index: usize| speeds[index] * 115 / 100 + index as u32;
    let before = Vec::from_iter(speeds.map(|speed| [speed * 9, speed]));
    let after = Vec::from_iter((0..speeds.len()).map(|index| [slower(index) * 9, slower(index)]));
    let mut profile = of_timed(&before, &after);
    assert_eq!(judge(profile.clone()).1.verdict, Verdict::Inconclusive);

    let usage =
        |ms: u32| Usage { elapsed_ns: u64::from(ms) * 10_000_000, cpu_ns: u64::from(ms) * 10_000_000, peak_bytes: 1 };
    let usages = (0..speeds.len()).map(|index| [usage(speeds[index]), usage(slower(index))]).collect();
    profile.meta.set_rounds(&Rounds { usages, has_met_limit: false });
    let (headline, compared) = judge(profile.clone());
    assert_eq!((headline.change, compared.verdict), (Direction::Slower, Verdict::Regression));
    let (swapped, _) = judge(crate::edit::swap_sides(profile));
    assert_eq!(swapped.headline, headline.headline.replace("slower", "faster"));
}

#[test]
fn time_that_only_moves_to_unattributed_is_no_regression() {
    let side = |text: &str| (String::new(), vec![timed(text)]);
    let profile = pair([side("main 90000\n(unattributed) 10000\n"), side("main 60000\n(unattributed) 40000\n")], None);
    assert_eq!(judge(profile.unwrap()).1.verdict, Verdict::Pass);
}
