//! The studies behind `docs/accuracy.md`. They print figures and judge nothing.
//!
//! `measure coverage`: how often the intervals hold a known truth.
//! `measure gate`: how often `diff --fail-above 5` is wrong.

use emberline_tests::*;

const RECORDINGS: usize = 40;
const TRUTH: [(&str, f64); 3] = [("heavy", 60.0), ("medium", 30.0), ("light", 10.0)];

fn main() {
    match Vec::from_iter(std::env::args().skip(1)).as_slice() {
        [study] if study == "coverage" => coverage(),
        [study] if study == "gate" => gate(),
        _ => panic!("usage: measure coverage | measure gate"),
    }
}

fn coverage() {
    let sandbox = Sandbox::default();
    for workload in ["dice.c", "split.c"] {
        sandbox.build(workload, "-g");
        let (mut covered, mut false_alarms) = (0, 0);
        for _ in 0..RECORDINGS {
            let report = sandbox.record("-- ./app 0.5");
            let holds = |&&(function, truth): &&(&str, f64)| {
                let bound = |end: usize| report.row(function)["total_interval_percent"][end].as_f64().unwrap();
                (bound(0)..=bound(1)).contains(&truth)
            };
            covered += TRUTH.iter().filter(holds).count();
            false_alarms += usize::from(report.caveats().contains(&"in_step_with_sampling"));
        }
        println!(
            "{workload}: {covered} of {} intervals hold the truth; {false_alarms} recordings were called in step",
            3 * RECORDINGS
        );
    }
}

fn gate() {
    let sandbox = Sandbox::default();
    sandbox.build("fixed.c", "-g");
    let mut verdicts = std::collections::BTreeMap::<_, u32>::new();
    for round in 0..20 {
        for (case, percent) in [("same", 0), ("slower", 15)] {
            sandbox.run("record --repeat 5 -o a.ember -- ./app").succeeds();
            sandbox.run(&format!("record --repeat 5 -o b.ember -- ./app {round} {percent}")).succeeds();
            let compared: serde_json::Value =
                serde_json::from_str(&sandbox.run("diff a.ember b.ember --fail-above 5 --json").stdout).unwrap();
            let is_first = percent > 0 && compared["rows"][0]["function"] == ["parse", "check", "emit"][round % 3];
            *verdicts
                .entry(format!(
                    "{case}: {}{}",
                    compared["verdict"],
                    if is_first { ", right function first" } else { "" }
                ))
                .or_default() += 1;
        }
    }
    verdicts.iter().for_each(|(verdict, count)| println!("{verdict}: {count} of 20"));
}
