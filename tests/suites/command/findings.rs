//! Each finding on a real program that has the ailment, and on one that has not.

use emberline_tests::*;

/// Asserts which of the findings, but for those of a line or leaf, there are.
#[track_caller]
fn assert_only(report: &Report, kinds: &[&str]) {
    // Where the C library has no debug symbols, its inner functions have no names.
    let general = ["hot_line", "library_leaf", "missing_symbols"];
    let found: Vec<_> = report.findings().into_iter().filter(|kind| !general.contains(kind)).collect();
    assert_eq!(found, kinds, "{:#}", report["findings"]);
}

#[track_caller]
fn finding<'a>(report: &'a Report, kind: &str) -> &'a serde_json::Value {
    let found = report["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind);
    found.unwrap_or_else(|| panic!("no {kind} in {:#}", report["findings"]))
}

fn symptoms(flags: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.build("symptoms.cpp", flags);
    sandbox
}

#[test]
fn a_healthy_program_has_no_finding_at_all() {
    assert_eq!(symptoms("-g").record("-- ./app spread").findings(), [""; 0]);
}

#[test]
fn each_costly_habit_is_found_and_traced_to_its_own_line() {
    let sandbox = symptoms("-g");
    for (arguments, kind) in [
        ("one_line", "hot_line"),
        ("copy", "library_leaf"),
        ("allocate", "allocation"),
        ("copy", "copying"),
        ("hash", "hashing"),
        ("format", "formatting"),
        ("compile", "regex_compilation"),
        ("take_lock 2", "lock_contention"),
        ("write_bytes", "system_calls"),
        ("recover", "exceptions"),
    ] {
        let report = sandbox.record(&format!("--min-samples 100 -- ./app {arguments}"));
        let found = finding(&report, kind);
        let step = arguments.split(' ').next().unwrap().replace("recover", "fail");
        assert_eq!(found["function"], format!("ailments::{step}()"), "{found}");
        assert!(found["line"].as_u64().unwrap() as usize >= sandbox.line_of("symptoms.cpp", &format!("STEP {step}(")));
        assert!(found["link"].as_str().unwrap().contains("select=") && found["advice"] != "");
        assert_has(&sandbox.run("report profile.ember").stdout, found["title"].as_str().unwrap());
    }
}

#[test]
fn near_misses_are_not_findings() {
    let sandbox = symptoms("-g");
    assert!(!sandbox.record("-- ./app match").findings().contains(&"regex_compilation"));
    assert_only(&sandbox.record("-- ./app take_lock 1"), &[]);
    assert_only(&sandbox.record("-- ./app spread 2 2"), &[]);
    assert_eq!(sandbox.record("-- ./app one_line").findings(), ["hot_line"]);
}

#[test]
fn one_busy_thread_among_idle_ones() {
    assert_only(&symptoms("-g").record("-- ./app spread 1 3"), &["one_busy_thread"]);
}

#[test]
fn a_debug_build_is_found_first() {
    let sandbox = Sandbox::default();
    for (workload, flags, is_debug) in
        [("split.c", "-g -O0", true), ("split.rs", "-g", true), ("split.rs", "-g -O", false)]
    {
        let report = sandbox.build(workload, flags).record("-- ./app 0.7");
        assert_eq!(report.findings().first() == Some(&"debug_build"), is_debug, "{workload} {flags}");
    }
}

#[test]
fn missing_symbols_and_broken_stacks() {
    let sandbox = Sandbox::default();
    assert_eq!(sandbox.build("split.c", "-s").record("-- ./app 0.7").findings(), ["missing_symbols"]);
    let report = sandbox.build("shapes.c", "-g -ldl").record("--sampler perf --min-samples 100 -- ./app deep");
    assert_has(finding(&report, "broken_stacks")["advice"].as_str().unwrap(), "--stack-size");
}

#[test]
fn garbage_collection_in_node() {
    let sandbox = Sandbox::default();
    let profile = |step: &str| {
        sandbox.write("app.js", format!("const kept = []; let sum = 1;\nfor (let i = 0, end = Date.now() + 1500; i % 1000 || Date.now() < end; i++) {step};\n"));
        sandbox.shell(
            "node --cpu-prof --cpu-prof-interval 500 --cpu-prof-name app.cpuprofile app.js; chmod a+r app.cpuprofile",
        );
        sandbox.report("app.cpuprofile --min-samples 200")
    };
    assert_only(&profile("kept[i % 300000] = { list: [i, {}], inner: { i } }"), &["garbage_collection"]);
    assert_only(&profile("sum = (sum * 3 + i) & 0xffff"), &[]);
}
