//! `record --calls`, and the tests that are made of its calls.

use emberline_tests::*;
use serde_json::{Value, json};

/// The arguments, then the result, of each call of a function.
fn calls_of(report: &Report, function: &str) -> Vec<Value> {
    let calls = report["calls"].as_array().unwrap().iter().filter(|call| call["function"] == function);
    let values = |call: &Value| {
        call["arguments"]
            .as_array()
            .unwrap()
            .iter()
            .map(|argument| &argument["value"])
            .chain([&call["returned"]])
            .cloned()
            .collect()
    };
    calls.map(values).collect()
}

fn every_other_returns() -> Vec<Value> {
    (0..10).map(|n| json!([n, (n % 2 == 0).then_some(n * 10)])).collect()
}

#[test]
fn a_comparison_lists_the_calls_that_give_another_result() {
    let sandbox = Sandbox::default();
    sandbox.build("calls.c", "-g").record("--calls risky -- ./app");
    sandbox.write("calls.c", sandbox.read("calls.c").replace("return n * 10;", "return n == 6 ? -1 : n * 10;"));
    sandbox.shell("mv profile.ember old.ember; cc -g -O2 -pthread calls.c -o app");
    sandbox.record("--calls risky -- ./app");
    let diff: Value = serde_json::from_str(&sandbox.run("diff old.ember profile.ember --json").stdout).unwrap();
    let behaviour = &diff["behaviour"];
    assert_eq!([&behaviour["compared"], &behaviour["calls_unknown"]], [5, 10]);
    let [change] = &behaviour["changes"].as_array().unwrap()[..] else { panic!("{behaviour}") };
    assert_eq!(["inputs", "before", "after"].map(|key| &change[key]), ["n = 6", "60", "-1"]);
    assert_has(&sandbox.run("diff old.ember profile.ember").stdout, "60 → -1");
}

#[test]
fn a_thousand_c_calls_are_right_and_their_test_notices_a_change() {
    let sandbox = Sandbox::default();
    for flags in ["-g -O0", "-g"] {
        let report = sandbox.build("calls.c", flags).record("--calls score -- ./app");
        let calls = calls_of(&report, "score");
        assert_eq!(calls.len(), 1000);
        for (id, call) in (0i64..).zip(calls) {
            let (name, (mode, number)) =
                (format!("n\"{id}\\\n??/"), if id % 3 == 0 { ("DOUBLE", 7) } else { ("PLAIN", 0) });
            let result = (id - 500) * 3 + name.len() as i64 + id + id % 2 + number + id % 256 + id * 1000;
            assert_eq!(
                call,
                json!([
                    id - 500,
                    name,
                    id as f64 / 4.0,
                    id % 2 == 1,
                    mode,
                    id as f64 / 2.0,
                    -id,
                    id % 256,
                    id * 1000,
                    result
                ]),
                "{flags}"
            );
        }
        assert_eq!(report.findings(), ["n_plus_one"]);
    }
    assert_eq!(sandbox.report("profile.ember --metric calls")["total"], 1000);
    assert_has(
        &sandbox.run("report profile.ember").stdout,
        &format!("from main (calls.c:{})", sandbox.line_of("calls.c", "the call site")),
    );
    sandbox.run("export profile.ember --format test -o replay.c").succeeds();
    sandbox.run("export profile.ember --format test --benchmark -o bench.c").succeeds();
    assert_has(&sandbox.shell("gcc -O1 bench.c -o bench && ./bench").stdout, "ns a call");
    let replay = "gcc -Wall -Werror -trigraphs replay.c -o replay && ./replay 2> /dev/null || echo status $?";
    assert_eq!(sandbox.shell(replay).stdout, "0 of 1000 calls failed\n");
    assert_eq!(
        sandbox.shell(&format!("sed -i 's/+ flag//' calls.c; {replay}")).stdout,
        "500 of 1000 calls failed\nstatus 1\n"
    );

    assert_has(&sandbox.run("inspect profile.ember").stdout, "score(id = ");
    sandbox.run("redact profile.ember --arguments -o clean.ember").succeeds();
    assert!(
        sandbox.unpacked("profile.ember").contains("n\\\"999") && !sandbox.unpacked("clean.ember").contains("n\\\"999")
    );
    sandbox
        .run("export clean.ember --format test -o none.c")
        .fails(1, "1,000 calls left out: an argument was not captured");
}

#[test]
fn a_thousand_rust_calls_are_right_and_their_test_notices_a_change() {
    let sandbox = Sandbox::default();
    for flags in ["-g", "-g -O"] {
        let report = sandbox.build("calls.rs", flags).record("--calls score --calls risky -- ./app");
        let calls = calls_of(&report, "calls::score");
        assert_eq!((calls.len(), calls_of(&report, "calls::risky")), (1000, every_other_returns()), "{flags}");
        for (id, call) in (0i64..).zip(calls) {
            let result = (id - 500) * 3 + 1 + id + id + 7 + i64::from(id % 3 == 0) + id % 2;
            let mode = if id % 3 == 0 { "Double" } else { "Plain" };
            assert_eq!(
                call,
                json!([id - 500, format!("n\"{id}\\\né"), id as f64 / 4.0, [id, 7], mode, id % 2 == 1, result]),
                "{flags}"
            );
        }
    }
    assert_has(
        &sandbox.run("export profile.ember --format test -o replay.rs").succeeds().stderr,
        "5 calls left out: it was not seen to return",
    );
    sandbox.run("export profile.ember --format test --benchmark --function risky -o bench.rs").succeeds();
    let replay = "rustc --edition 2021 --test calls.rs -o replay && ./replay || true";
    assert_has(&sandbox.shell(&format!("cat replay.rs bench.rs >> calls.rs; {replay}")).stdout, "ok. 2 passed");
    assert_has(&sandbox.shell(&format!("sed -i 's/\\* 3 +/* 4 +/' calls.rs; {replay}")).stdout, "1 passed; 1 failed");
}

#[test]
fn recursion_threads_and_longjmp_pair_no_call_with_a_wrong_return() {
    let sandbox = Sandbox::default();
    sandbox.build("calls.c", "-g").write("wrapper", "./app; exit 3");
    sandbox.run("record --calls depth --calls risky --calls opaque -- sh wrapper").fails(3, "");
    let report = sandbox.report("profile.ember");
    let depths = calls_of(&report, "depth");
    assert!(depths.len() == 600 && depths.iter().all(|call| call[0].as_i64().map(|n| n + 1) == call[1].as_i64()));
    assert_eq!(
        (calls_of(&report, "risky"), calls_of(&report, "opaque")),
        (every_other_returns(), vec![json!([null, null, 4])])
    );
    let sleeper = report["calls"].as_array().unwrap().iter().find(|call| call["returned"] == 40).unwrap();
    assert!(sleeper["duration_ns"].as_u64().unwrap() > 49_000_000 && report.findings().contains(&"repeated_arguments"));
}

#[test]
fn what_cannot_be_traced_is_refused_and_a_limit_is_announced() {
    let sandbox = Sandbox::default();
    sandbox.build("calls.c", "-g").run("record --calls melted -- ./app").fails(125, "noinline");
    sandbox.run("record --calls absent -- ./app").fails(125, "no function named absent");
    sandbox.run("record --calls a --calls b --calls c --calls d -- ./app").fails(2, "at most three");
    let report = sandbox.record("--calls score --max-calls 10 -- ./app");
    assert!(calls_of(&report, "score").len() == 10 && report.caveats().contains(&"calls_limited"));

    sandbox.write("a.cpp", "int f(int n) { if (n) throw n; return 5; } int f(double) { return 1; }\nint main() { try { f(1); } catch (int) {} f(0); }");
    sandbox.shell("g++ -g a.cpp -o two");
    sandbox.run("record --calls f -- ./two").fails(125, "'f(double)@0x");
    assert_eq!(calls_of(&sandbox.record("--calls f(int) -- ./two"), "f(int)"), [json!([1, null]), json!([0, 5])]);
}

#[test]
fn what_outlives_the_command_is_left_unharmed() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").write("daemon", "(./app 0.6; echo $? > status) > /dev/null 2>&1 & sleep 0.2");
    assert!(!calls_of(&sandbox.record("--calls heavy -- sh daemon"), "heavy").is_empty());
    assert_eq!(
        eventually("its end", || std::fs::read_to_string(sandbox.path("status")).ok().filter(|text| !text.is_empty())),
        "0\n"
    );
}
