//! Python, Ruby and Go are right to the line, launched and attached.
//!
//! `EMBERLINE_TEST_PYTHON` and `EMBERLINE_TEST_RUBY` name other interpreters than the usual ones.

use emberline_tests::{LineFunctions, Report, Sandbox};

/// CPU time after the warm-up. It gives enough samples even at the lowest rate of stops.
const SECONDS: &str = "7";
const SCRIPT_FUNCTIONS: LineFunctions = LineFunctions { hot: "work", caller: "drive" };
const GO_FUNCTIONS: LineFunctions = LineFunctions { hot: "main.work", caller: "main.drive" };
const GO_BUILD: &str = "GOCACHE=/tmp/emberline-test-go-cache go build -o app";

fn python() -> String {
    std::env::var("EMBERLINE_TEST_PYTHON").unwrap_or("/usr/bin/python3".into())
}

fn ruby() -> String {
    std::env::var("EMBERLINE_TEST_RUBY").unwrap_or("ruby".into())
}

fn sandbox_with(workload: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.add_workload(workload);
    sandbox
}

#[track_caller]
fn assert_lines_of_attached(sandbox: &Sandbox, program: &str, arguments: &[&str], functions: LineFunctions) {
    let (printed, _) = sandbox.record_attached(sandbox.unprivileged(program).args(arguments));
    sandbox.assert_hot_lines(&printed, functions.hot);
    sandbox.assert_calls(&printed, functions.caller);
}

/// The stacks of a recording, outermost first.
fn stacks(sandbox: &Sandbox) -> Vec<String> {
    sandbox.run("export profile.ember --format folded -o stacks").succeeds();
    sandbox.read("stacks").lines().filter_map(|line| Some(line.rsplit_once(' ')?.0.into())).collect()
}

fn source_of<'a>(report: &'a Report, file_ending: &str) -> &'a str {
    let row = report.rows().iter().find(|row| row["file"].as_str().is_some_and(|file| file.ends_with(file_ending)));
    row.expect(file_ending)["source"].as_str().unwrap()
}

#[test]
fn python_launched() {
    sandbox_with("lines.py").assert_lines_of_launched(&format!("{} lines.py {SECONDS}", python()), SCRIPT_FUNCTIONS);
}

#[test]
fn python_attached() {
    assert_lines_of_attached(&sandbox_with("lines.py"), &python(), &["lines.py", SECONDS], SCRIPT_FUNCTIONS);
}

#[test]
fn each_python_thread_has_its_own_stack_in_a_script_with_no_extension() {
    let sandbox = Sandbox::default();
    let script = "#!/usr/bin/env python3
import threading, time
def spin():
    while time.thread_time() < 0.7: sum(range(5000))
def left(): spin()
def right(): spin()
threads = [threading.Thread(target=side) for side in (left, right)]
for thread in threads: thread.start()
for thread in threads: thread.join()
";
    sandbox.write("serve", script);
    let report = sandbox.record(&format!("-- {} serve", python()));
    for side in ["left", "right"] {
        assert!(report.percent(side, "total") > 35.0, "{side}: {}", report.0);
    }
    assert_eq!(source_of(&report, "serve"), "likely");
    assert_eq!(source_of(&report, "threading.py"), "likely");
}

/// Ruby 3.3 and later give a method's class too.
fn ruby_functions(sandbox: &Sandbox) -> LineFunctions<'static> {
    let has_classes = sandbox.shell(&format!("{} -e 'print RUBY_VERSION >= \"3.3\"'", ruby())).stdout == "true";
    if has_classes { LineFunctions { hot: "Object#work", caller: "Object#drive" } } else { SCRIPT_FUNCTIONS }
}

#[test]
#[ignore = "needs Ruby: tests/run --all"]
fn ruby_launched() {
    let sandbox = sandbox_with("lines.rb");
    sandbox.assert_lines_of_launched(&format!("{} lines.rb {SECONDS}", ruby()), ruby_functions(&sandbox));
}

#[test]
#[ignore = "needs Ruby: tests/run --all"]
fn ruby_attached() {
    let sandbox = sandbox_with("lines.rb");
    assert_lines_of_attached(&sandbox, &ruby(), &["lines.rb", SECONDS], ruby_functions(&sandbox));
}

#[test]
#[ignore = "needs Ruby: tests/run --all"]
fn under_yjit_calls_have_their_lines_and_no_line_is_wrong() {
    let sandbox = sandbox_with("lines.rb");
    let functions = ruby_functions(&sandbox);
    let command = format!("record -- {} --yjit --yjit-call-threshold=1 lines.rb {SECONDS}", ruby());
    sandbox.assert_calls(&sandbox.run(&command).succeeds().stdout, functions.caller);
    let nameless = sandbox.report("profile.ember").percent("[generated code]", "total");
    assert!(nameless < 2.0, "{nameless}% is in compiled code that stands apart from its method");
    // The position that compiled code last stored is that of the call before each loop.
    let report = sandbox.report("--by line profile.ember");
    for phrase in ["began_ns = now_ns", "between_ns = now_ns"] {
        let line = sandbox.line_of("lines.rb", phrase);
        let rows = report.rows().iter().filter(|row| row["function"] == functions.hot && row["line"] == line);
        let cost: f64 = rows.map(|row| row["self"].as_f64().unwrap()).sum();
        assert!(cost < 0.02 * report["total"].as_f64().unwrap(), "{phrase}: {}", report.0);
    }
}

#[test]
#[ignore = "needs Ruby: tests/run --all"]
fn rubys_c_methods_stand_with_their_class_between_the_methods_that_they_join() {
    let sandbox = Sandbox::default();
    let script = "#!/usr/bin/env ruby
def compare(a, b) a % 1000 <=> b % 1000 end
def arrange(list) list.sort { |a, b| compare(a, b) } end
list = (1..5000).to_a.shuffle
arrange(list) while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < 1.5
";
    sandbox.write("tool", script);
    let report = sandbox.record(&format!("-- {} tool", ruby()));
    let comparing: Vec<_> = stacks(&sandbox).into_iter().filter(|stack| stack.ends_with("compare")).collect();
    assert!(!comparing.is_empty());
    for stack in comparing {
        assert!(stack.contains("arrange;Array#sort [c function];") && stack.contains(";block in arrange;"), "{stack}");
    }
    assert_eq!(source_of(&report, "tool"), "likely");
}

#[test]
#[ignore = "needs Go: tests/run --all"]
fn go_launched_and_attached() {
    let sandbox = sandbox_with("lines.go");
    sandbox.shell(&format!("CGO_ENABLED=0 {GO_BUILD} lines.go"));
    sandbox.assert_lines_of_launched(&format!("./app {SECONDS}"), GO_FUNCTIONS);
    assert_lines_of_attached(&sandbox, "./app", &[SECONDS], GO_FUNCTIONS);
}

#[test]
#[ignore = "needs Go: tests/run --all"]
fn stripped_go_whose_code_follows_c() {
    let sandbox = sandbox_with("lines.go");
    sandbox.write("foreign.go", "package main\n\n// int one(void) { return 1; }\nimport \"C\"\n\nvar one = C.one()\n");
    for flags in ["", "-trimpath -buildmode=pie"] {
        sandbox.shell(&format!("CGO_ENABLED=1 CC=gcc {GO_BUILD} {flags} -ldflags=-s lines.go foreign.go"));
        let report = sandbox.record("-- ./app 0.5");
        assert!(report.percent("main.work", "self") > 80.0, "{flags}: {}", report.0);
        assert_eq!(report.row("main.work")["line"], sandbox.line_of("lines.go", "func work"));
        assert_eq!([&report.row("main.drive")["kind"], &report.row("runtime.main")["kind"]], ["mine", "standard"]);
    }
}
