use super::*;
use crate::analysis::comparison::{Verdict, pair};
use crate::profile::Profile;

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
