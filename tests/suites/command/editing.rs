//! The commands that make a profile from profiles keep what belongs together, and say what they leave out.

use emberline_tests::*;
use serde_json::Value;

fn calls(report: &Report) -> &[Value] {
    report["calls"].as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn a_filtered_bundle_has_only_the_calls_that_it_counts() {
    let sandbox = Sandbox::default();
    sandbox.build("calls.c", "-g").record("--calls score --calls depth -- ./app");
    let filtered = |filter: &str| {
        sandbox.run(&format!("export profile.ember --format ember --metric calls {filter} -o less.ember")).succeeds();
        let report = sandbox.report("less.ember");
        assert_eq!(report["total"], calls(&report).len(), "{filter}");
        report
    };
    assert_eq!(calls(&filtered("--drop score")).len(), 600);
    assert!(!sandbox.unpacked("less.ember").contains("n\\\"999"), "an argument of score is left");
    assert_eq!(calls(&filtered("--drop depth")).len(), 1000);

    // The program calls `score` with rising numbers, so a range of time holds a run of them.
    let profile = emberline_shared::formats::open(&std::fs::read(sandbox.path("profile.ember")).unwrap(), &|_| {});
    let profile = profile.unwrap();
    let times = profile.streams_of("calls").next().unwrap().0.time_ns.as_ref().unwrap();
    let [from, to] = [300, 569].map(|row| (times[row] - 500) as f64 / 1e9);
    let report = filtered(&format!("--from {from:.9} --to {to:.9}"));
    let numbers = Vec::from_iter(calls(&report).iter().map(|call| call["arguments"][0]["value"].as_i64().unwrap()));
    assert_eq!(numbers, Vec::from_iter(-200..69));
}

#[test]
fn a_filtered_bundle_has_only_the_source_that_it_shows() {
    let sandbox = Sandbox::default();
    sandbox.write("stacks", "kept (kept.py:1) 7\ndropped (dropped.py:1) 3\n");
    sandbox.write("kept.py", "def kept(): 'first text'\n");
    sandbox.write("dropped.py", "def dropped(): 'second text'\n");
    sandbox.run("import stacks --source-root . -o whole.ember").succeeds();
    assert_has(&sandbox.unpacked("whole.ember"), "second text");

    sandbox.run("export whole.ember --format ember --drop dropped -o less.ember").succeeds();
    let left = sandbox.unpacked("less.ember");
    assert!(left.contains("first text") && !left.contains("second text") && !left.contains("dropped"), "{left}");
    assert_eq!(sandbox.report("less.ember")["total"], 7);

    sandbox.run("export less.ember --format ember --drop kept -o nothing.ember").succeeds();
    assert_eq!(sandbox.report("nothing.ember")["total"], 0);
}

#[test]
fn enrich_leaves_each_call_with_its_caller() {
    let sandbox = Sandbox::default();
    // The caller is in a library that is stripped while it runs, and has a function inlined where it calls.
    sandbox.write(
        "each.c",
        "static inline __attribute__((always_inline)) int twice(int (*visit)(int), int n) { return 2 * visit(n); }\n\
         int each(int (*visit)(int)) { int sum = 0; for (int n = 0; n < 50; n++) sum += twice(visit, n); return sum; }\n",
    );
    sandbox.write(
        "app.c",
        "int each(int (*)(int));\n__attribute__((noipa)) int visit(int n) { return n + 1; }\n\
         int main(void) { return each(visit) + visit(50) == 0; }\n",
    );
    sandbox.shell(
        "gcc -O2 -g -shared -fPIC each.c -o whole.so; mkdir kept; strip whole.so -o libeach.so; mv whole.so kept
         gcc -O2 -g app.c -L. -leach -Wl,-rpath,$PWD -o app",
    );
    let callers = |report: &Report| Vec::from_iter(calls(report).iter().map(|call| call["caller"].to_string()));
    let expected = |in_library: &str| [vec![format!("{in_library:?}"); 50], vec!["\"main (app.c:3)\"".into()]].concat();
    assert_eq!(callers(&sandbox.record("--calls visit -- ./app")), expected("each"));

    sandbox.run("enrich profile.ember --binary kept/whole.so").succeeds();
    let enriched = sandbox.report("profile.ember --metric calls");
    assert_eq!(callers(&enriched), expected("twice (each.c:1)"));
    assert_eq!(enriched.row("twice")["total"], 50);
}

#[test]
fn export_warns_of_each_option_that_its_format_ignores() {
    let sandbox = Sandbox::default();
    sandbox.build("calls.c", "-g").record("--calls risky -- ./app");
    let ignored = |options: &str| {
        let stderr = sandbox.run(&format!("export profile.ember {options}")).succeeds().stderr;
        let warnings = stderr.lines().filter(|line| line.contains("ignored"));
        let words = ["--benchmark", "--function", "--percent-limit", "--min-samples", "filters"];
        Vec::from_iter(warnings.flat_map(|line| words.into_iter().find(|word| line.contains(word))))
    };
    let all = "--benchmark --function risky --percent-limit 0.5 --min-samples 9 --hide-inlined";
    assert_eq!(ignored(&format!("--format folded -o out {all}")), ["--benchmark", "--function", "--percent-limit"]);
    assert_eq!(ignored(&format!("--format summaries -o folder {all}")), ["--benchmark", "--function"]);
    assert_eq!(ignored(&format!("--format test -o out {all}")), ["--percent-limit", "--min-samples", "filters"]);
    assert_eq!(ignored("--format test -o out"), [""; 0]);
}

const MAKE_NEWER: &str = r#"
import json, zipfile
old, new = zipfile.ZipFile("plain.ember"), zipfile.ZipFile("newer.ember", "w")
manifest = json.loads(old.read("manifest.json"))
manifest.update(minor_version=7, writer="emberline 1.7")
manifest["profiles"][0]["meta"]["weather"] = "a new key"
new.writestr("manifest.json", json.dumps(manifest))
new.writestr("profiles/0/tasks", "a new member")
for name in old.namelist()[1:]:
    new.writestr(name, old.read(name))
new.close()
"#;

#[test]
fn the_unknown_parts_of_a_newer_bundle_are_kept_or_said_to_be_left_out() {
    let sandbox = Sandbox::default();
    sandbox.write("stacks", "work (app.py:1) 7\nrest 3\n");
    sandbox.write("newer.py", MAKE_NEWER);
    sandbox.shell("./emberline import stacks -o plain.ember; python3 newer.py; echo 'def work(): pass' > app.py");
    assert_has(&sandbox.run("inspect newer.ember").succeeds().stdout, "profiles/0/tasks");

    let check = |command: &str, output: &str, is_kept: bool, total: u64| {
        let stderr = sandbox.run(command).succeeds().stderr;
        let copy = sandbox.unpacked(output);
        assert_eq!([copy.contains("a new key"), copy.contains("a new member")], [is_kept; 2], "{command}");
        assert_eq!(stderr.contains("emberline 1.7"), !is_kept, "{command}: {stderr}");
        let report = sandbox.report(output);
        assert_eq!(report.caveats().contains(&"newer_parts_left_out"), !is_kept, "{command}");
        assert_eq!(report["total"], total, "{command}");
    };
    check("export newer.ember --format ember -o out.ember", "out.ember", true, 10);
    check("import newer.ember -o out.ember", "out.ember", true, 10);
    check("site public newer.ember", "public/profiles/newer.ember", true, 10);
    sandbox.shell("gzip --keep newer.ember");
    check("export newer.ember.gz --format ember -o out.ember", "out.ember", true, 10);
    check("enrich newer.ember --source-root . -o out.ember", "out.ember", true, 10);
    assert_has(&sandbox.unpacked("out.ember"), "def work()");
    sandbox.run("export newer.ember --format html -o page.html").succeeds();
    check("export page.html --format ember -o out.ember", "out.ember", true, 10);

    check("export newer.ember --format ember --drop rest -o out.ember", "out.ember", false, 7);
    check("redact newer.ember --host -o out.ember", "out.ember", false, 10);
    check("merge plain.ember newer.ember -o out.ember", "out.ember", false, 20);
    check("diff plain.ember newer.ember -o out.ember", "out.ember", false, 20);
    let page = sandbox.run("export newer.ember --format html --no-source -o page.html").succeeds();
    assert_has(&page.stderr, "emberline 1.7");
    assert!(sandbox.report("page.html").caveats().contains(&"newer_parts_left_out"));
}
