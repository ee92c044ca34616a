//! Holds the cost of single lines to a program's own clock.
//!
//! Each language has a `lines` workload. One function has two hot lines, and is called from two lines. Those four lines
//! end in the comments of [`HOT_LINES`] and [`CALLS`]. The program prints `ready` once it is warm, and at its end one line
//! of JSON with the time that it measured for each comment.

use crate::{Report, Running, Sandbox};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::Command;

const HOT_LINES: [&str; 2] = ["first hot line", "second hot line"];
const CALLS: [&str; 2] = ["first call", "second call"];
const TOLERATED_POINTS: f64 = 5.0;

/// The names that the profile has for the two functions.
#[derive(Clone, Copy)]
pub struct LineFunctions<'a> {
    pub hot: &'a str,
    pub caller: &'a str,
}

impl Sandbox {
    /// Records a workload from its start, and checks all four lines.
    #[track_caller]
    pub fn assert_lines_of_launched(&self, command: &str, functions: LineFunctions) -> Report {
        let printed = self.run(&format!("record -- {command}")).succeeds().stdout;
        self.assert_hot_lines(&printed, functions.hot);
        self.assert_calls(&printed, functions.caller);
        self.report("profile.ember")
    }

    /// Starts a workload, and records it from when it is warm. Gives what it printed last, and the recorder's stderr.
    #[track_caller]
    pub fn record_attached(&self, workload: &mut Command) -> (String, String) {
        let mut running = Running::start(workload);
        let mut lines = BufReader::new(running.0.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "ready"), "it ended before it was warm");
        let recorder = self.run(&format!("record -p {}", running.0.id())).succeeds();
        assert!(running.0.wait().unwrap().success());
        (lines.last().unwrap(), recorder.stderr)
    }

    #[track_caller]
    pub fn assert_hot_lines(&self, printed: &str, function: &str) {
        self.assert_true_to_clock(printed, function, HOT_LINES);
    }

    #[track_caller]
    pub fn assert_calls(&self, printed: &str, function: &str) {
        self.assert_true_to_clock(printed, function, CALLS);
    }

    #[track_caller]
    fn assert_true_to_clock(&self, printed: &str, function: &str, comments: [&'static str; 2]) {
        let report = self.report("profile.ember");
        let samples = report.percent_of_stacks(function) * report.samples() / 100.0;
        let annotated = self.annotated(function);
        for Share { comment, expected, found } in self.shares(printed, function, comments) {
            let error = (expected * (100.0 - expected) / samples).sqrt();
            assert!(TOLERATED_POINTS >= 4.0 * error, "{samples} samples of {function} are too few");
            assert!(
                (found - expected).abs() <= TOLERATED_POINTS,
                "the {comment} has {found:.1}% of {function}, not {expected:.1}%:\n{annotated}"
            );
        }
    }

    /// The larger error of the two hot lines, and that of the two calls, in points.
    #[track_caller]
    pub fn errors_of_lines(&self, printed: &str, functions: LineFunctions) -> [f64; 2] {
        let error = |share: Share| (share.found - share.expected).abs();
        let larger = |shares: [Share; 2]| shares.map(error).into_iter().fold(0.0, f64::max);
        [self.shares(printed, functions.hot, HOT_LINES), self.shares(printed, functions.caller, CALLS)].map(larger)
    }

    #[track_caller]
    fn shares(&self, printed: &str, function: &str, comments: [&'static str; 2]) -> [Share; 2] {
        let clock: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
        let measured = |comment: &str| clock[comment].as_f64().unwrap();
        let function_percent = self.report("profile.ember").percent(function, "total");
        let annotated = self.annotated(function);
        comments.map(|comment| Share {
            comment,
            expected: 100.0 * measured(comment) / comments.map(measured).iter().sum::<f64>(),
            found: 100.0 * total_percent(&annotated, comment) / function_percent,
        })
    }

    #[track_caller]
    fn annotated(&self, function: &str) -> String {
        self.run(&format!("annotate profile.ember {function}")).succeeds().stdout
    }
}

/// A line's part of its function's total, in percent. So time on any other line, or on none, counts against it.
struct Share {
    comment: &'static str,
    expected: f64,
    found: f64,
}

/// The figure in the Total column of `annotate`, on the line that ends in a comment. That column is empty if the only
/// calls that were sampled are on no line, and then the line's own cost is all that it has.
fn total_percent(annotated: &str, comment: &str) -> f64 {
    const SELF_COLUMN: usize = 0;
    const TOTAL_COLUMN: usize = 20;
    const FIGURE_WIDTH: usize = 7;
    let line = annotated.lines().find(|line| line.ends_with(comment)).unwrap_or_default();
    let column = if annotated.contains("its lines have only their own cost") { SELF_COLUMN } else { TOTAL_COLUMN };
    let figure: String = line.chars().skip(column).take(FIGURE_WIDTH).collect();
    figure.trim().trim_end_matches('%').parse().unwrap_or(0.0)
}
