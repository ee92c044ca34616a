//! A study behind `docs/accuracy.md`. It prints figures and judges nothing.
//!
//! `measure coverage`: how often the intervals hold a known truth.

use emberline_tests::*;

const RECORDINGS: usize = 40;
const TRUTH: [(&str, f64); 3] = [("heavy", 60.0), ("medium", 30.0), ("light", 10.0)];

fn main() {
    match Vec::from_iter(std::env::args().skip(1)).as_slice() {
        [study] if study == "coverage" => coverage(),
        _ => panic!("usage: measure coverage"),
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
