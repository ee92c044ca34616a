//! The time that async tasks were suspended, held against their own clocks.
//!
//! Each `tasks` workload has `produce` call `nap`, a `receive` that waits for the end of that, and a crowd of sleepers.

use emberline_tests::*;
use serde_json::Value;

const GO_BUILD: &str = "GOCACHE=/tmp/emberline-test-go-cache go build -o app";
const TOKIO_PACKAGE: &str = "[package]\nname = 'app'\nedition = '2021'\n[[bin]]\nname = 'app'\npath = 'tasks.rs'\n[workspace]\n\
                             [dependencies]\ntokio = { version = '1', features = ['rt-multi-thread', 'time', 'sync', 'macros'] }\n\
                             [profile.release]\ndebug = true\n";

struct Workload {
    sandbox: Sandbox,
    file: &'static str,
    /// What the profile has before the name of each function.
    prefix: &'static str,
}

impl Workload {
    fn new(file: &'static str, prefix: &'static str) -> Self {
        let sandbox = Sandbox::default();
        sandbox.add_workload(file);
        Self { sandbox, file, prefix }
    }

    /// Gives the program's own clock.
    fn record(&self, command: &str) -> Value {
        serde_json::from_str(&self.sandbox.run(&format!("record --off-cpu -- {command}")).succeeds().stdout).unwrap()
    }

    #[track_caller]
    fn assert_near(&self, found: &Value, truth: &Value, what: &str) {
        let ratio = found.as_f64().unwrap() / truth.as_f64().unwrap();
        assert!((ratio - 1.0).abs() < 0.1, "{what} of {} has {found}, not {truth}", self.file);
    }

    #[track_caller]
    fn check(&self, command: &str) {
        let clock = self.record(&format!("{command} 1"));
        let by_line = self.sandbox.report("profile.ember --metric task-wait --by line");
        for (function, comment, truth) in [("nap", "the nap", "nap"), ("receive", "the receive", "receive")] {
            let line = self.sandbox.line_of(self.file, comment);
            let name = format!("{}{function}", self.prefix);
            let row = by_line.rows().iter().find(|row| row["function"] == name && row["line"] == line);
            let row = row.unwrap_or_else(|| panic!("no row has {comment}: {}", by_line.0));
            self.assert_near(&row["total"], &clock[truth], comment);
            assert!(row["source"] == "likely" || row["source"] == "verified", "{row}");
        }
        let with_callers =
            self.sandbox.report(&format!("profile.ember --metric task-wait --focus {}produce", self.prefix));
        self.assert_near(
            &with_callers.row(&format!("{}nap", self.prefix))["total"],
            &clock["nap"],
            "nap under produce",
        );
        // It is no part of the time of threads.
        assert!(
            self.sandbox.report("profile.ember --metric wall").percent(&format!("{}nap", self.prefix), "total") < 5.0
        );

        // Of so many, each look reads only some.
        let clock = self.record(&format!("{command} 2000"));
        let report = self.sandbox.report("profile.ember --metric task-wait");
        self.assert_near(&report.row(&format!("{}crowd", self.prefix))["total"], &clock["crowd"], "the crowd");
    }
}

#[test]
fn asyncio() {
    let python = std::env::var("EMBERLINE_TEST_PYTHON").unwrap_or("/usr/bin/python3".into());
    Workload::new("tasks.py", "").check(&format!("{python} tasks.py"));
}

#[test]
fn node() {
    Workload::new("tasks.js", "").check("node tasks.js");
}

#[test]
#[ignore = "needs Go: tests/run --all"]
fn goroutines_with_and_without_symbols() {
    let workload = Workload::new("tasks.go", "main.");
    for flags in ["", "-ldflags='-s -w' -buildmode=pie"] {
        workload.sandbox.shell(&format!("{GO_BUILD} {flags} tasks.go"));
        workload.check("./app");
    }
}

#[test]
#[ignore = "needs the crate tokio: tests/run --all"]
fn tokio_through_joins_timeouts_and_boxes_or_the_reason_why_not() {
    let workload = Workload::new("tasks.rs", "app::");
    workload.sandbox.write("Cargo.toml", TOKIO_PACKAGE);
    workload.sandbox.shell("CARGO_TARGET_DIR=target cargo build --quiet --release; cp target/release/app .");
    workload.check("./app");

    workload.sandbox.shell("strip app");
    let report = workload.sandbox.record("--off-cpu -- ./app 1");
    assert!(report.caveats().contains(&"tasks_unreadable"));
    assert_has(&report["quality"]["caveats"].to_string(), "debug = true");
}
