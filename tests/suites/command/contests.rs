//! `compare`, which runs both sides itself.

use emberline_tests::*;
use serde_json::Value;
use std::process::Stdio;

fn compare(sandbox: &Sandbox, options: &str, sides: [&str; 2]) -> Run {
    Run::of(sandbox.command(&format!("compare {options}")).args(sides))
}

fn json(run: &Run) -> Value {
    serde_json::from_str(&run.stdout).expect(&run.stderr)
}

fn number(value: &Value, pointer: &str) -> f64 {
    value.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {pointer} in {value:#}"))
}

#[test]
fn half_the_work_is_twice_as_fast_and_the_saved_comparison_says_the_same() {
    let sandbox = Sandbox::default();
    sandbox.build("planted.c", "-g");
    let found =
        json(&compare(&sandbox, "--json --fail-above 5 -o both.ember", ["./app own 100", "./app own 50"]).succeeds());
    assert_eq!([&found["change"], &found["verdict"]], ["faster", "pass"]);
    assert!((0.42..0.58).contains(&number(&found, "/ratio/value")), "{found:#}");
    assert_eq!(found["rows"].as_array().unwrap().last().unwrap()["function"], "stir");

    let saved = json(&sandbox.run("diff both.ember --json --fail-above 5").succeeds());
    assert_eq!([&saved["headline"], &saved["measured"]], [&found["headline"], &found["measured"]]);
    sandbox.run("redact both.ember --arguments --paths -o bare.ember").succeeds();
    assert_eq!(json(&sandbox.run("diff bare.ember --json").succeeds())["measured"], found["measured"]);
    let table = sandbox.run("diff both.ember").succeeds().stdout;
    assert_has(table.lines().next().unwrap(), "× faster (");
    for phrase in ["Elapsed time", "CPU time", "Peak memory", "stir in planted.c", "state * state"] {
        assert_has(&table, phrase);
    }
}

#[test]
fn time_in_the_kernel_and_in_short_threads_fails_the_gate() {
    let sandbox = Sandbox::default();
    sandbox.build("planted.c", "-g");
    for (mode, sampler) in [("kernel", "auto"), ("threads", "auto"), ("kernel", "perf")] {
        let sides = [40, 100].map(|percent| format!("./app {mode} {percent}"));
        let run = compare(&sandbox, &format!("--json --fail-above 5 --sampler {sampler}"), [&sides[0], &sides[1]]);
        let found = json(&run.fails(3, ""));
        assert_eq!(found["change"], "slower");
        assert!((1.8..3.2).contains(&number(&found, "/ratio/value")), "{mode}: {found:#}");
    }
}

#[test]
fn a_longer_wait_and_a_larger_peak_are_measured_beside_the_cpu_time() {
    let sandbox = Sandbox::default();
    let found = json(&compare(&sandbox, "--json --fail-above 5", ["sleep 0.1", "sleep 0.4"]).fails(3, ""));
    assert_eq!(found["change"], "slower");
    assert_has(found["headline"].as_str().unwrap(), "in elapsed time");
    let growth_ns = number(&found, "/measured/elapsed_ns/after") - number(&found, "/measured/elapsed_ns/before");
    assert!((0.25e9..0.35e9).contains(&growth_ns), "{found:#}");
    // The recorder is far larger than this, and must not be counted.
    assert!(number(&found, "/measured/peak_bytes/before") < 5e6, "{found:#}");

    let sides = [10, 60].map(|megabytes| format!("dd if=/dev/zero of=/dev/null bs={megabytes}MB count=1"));
    let found = json(&compare(&sandbox, "--json --max-time 2", [&sides[0], &sides[1]]).succeeds());
    let growth = number(&found, "/measured/peak_bytes/after") - number(&found, "/measured/peak_bytes/before");
    assert!((48e6..52e6).contains(&growth), "{found:#}");
}

#[test]
fn the_sides_take_turns_in_both_orders_and_one_round_settles_nothing() {
    let sandbox = Sandbox::default();
    let sides = ["echo a >> turns; echo chatter", "echo b >> turns"];
    let found = json(&compare(&sandbox, "--json --fail-above 0 --max-time 6 --warmup 0", sides));
    let turns = sandbox.read("turns").replace('\n', "");
    let pairs = Vec::from_iter(turns.as_bytes().chunks(2));
    assert_eq!(pairs.len() as f64, number(&found, "/measured/rounds") + number(&found, "/sides/0/runs"));
    assert!(pairs.iter().all(|pair| pair[0] != pair[1]), "{turns}");
    // Both orders are missed in twenty rounds once in half a million times.
    assert!(pairs.len() < 20 || pairs.contains(&&b"ab"[..]) && pairs.contains(&&b"ba"[..]), "{turns}");

    let found = json(
        &compare(&sandbox, "--json --fail-above 5 --max-time 0.01", ["sleep 0.02", "sleep 0.1"]).fails(4, "time is up"),
    );
    assert_eq!((&found["change"], &found["measured"]["rounds"]), (&"unknown".into(), &1.into()));
}

#[test]
fn a_run_that_fails_stops_it_with_its_status() {
    let sandbox = Sandbox::default();
    let late = "echo >> count; [ $(wc -l < count) -lt 5 ] || { echo 'out of luck' >&2; exit 7; }";
    let run = compare(&sandbox, "-o both.ember", ["true", late]).fails(7, "out of luck");
    assert_eq!((&*run.stdout, sandbox.read("count").len(), sandbox.path("both.ember").exists()), ("", 5, false));
    compare(&sandbox, "", ["./absent", "true"]).fails(127, "./absent: command not found");
    compare(&sandbox, "", ["true", " "]).fails(2, "empty");
    sandbox.run("compare true").fails(2, "two commands");
    sandbox.run("compare --metric wall true true").fails(125, "--off-cpu");
    sandbox.run("compare --git HEAD true").fails(125, "in a git repository");
}

const COUNTER: &str = "\
#include \"lib/step.h\"
volatile unsigned long state;
__attribute__((noinline)) void work(void) {
    long rounds = 10000000;
    state = 1;
    state = 2;
    state = 3;
    state = 4;
    state = 5;
    state = 6;
    state = 7;
    state = 8;
    for (long turn = 0; turn < rounds; turn++) state = state * state + STEP; // the hot loop
}

int main(void) { work(); }
";

/// A repository with a submodule, whose `main` does a fifth of the work that its tree does.
fn repository() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.write("counter.c", COUNTER);
    sandbox.shell_unprivileged(
        "git init -q library; echo '#define STEP 3' > library/step.h; git -C library add .; git -C library commit -qm all
         git init -qb main project; cd project; cp ../counter.c .
         git -c protocol.file.allow=always submodule -q add ../library lib
         printf 'bench: counter.c\\n\\tgcc -O2 -g counter.c -o bench\\n' > Makefile; git add .; git commit -qm all
         sed -i 's/10000000/50000000/; 1i #include \"new.h\"' counter.c; echo > new.h",
    );
    sandbox
}

#[test]
fn a_commit_is_compared_with_the_tree_which_is_left_as_it_was() {
    let sandbox = repository();
    let state = "cd project; git worktree list; git -C lib worktree list; git stash list; git reflog; \
                 find . -name .git -prune -o -type f -printf '%p %T@\\n' | sort; cksum .git/index";
    let before = sandbox.shell_unprivileged(state).stdout;
    let in_project = |options: &str, build: &str| {
        let mut command = sandbox.command(&format!("compare {options}"));
        Run::of(command.args(["--build", build, "--", "./bench"]).current_dir(sandbox.path("project")))
    };
    let table =
        in_project("--git main --fail-above 5 -o ../both.ember", "make").fails(3, "building the old side").stdout;
    let line = |sign: &str, phrase: &str| table.lines().any(|line| line.starts_with(sign) && line.contains(phrase));
    assert!(line("-", "rounds = 10000000") && line("+", "rounds = 50000000") && line(" ", "the hot loop"), "{table}");
    assert_has(table.split("Changed elsewhere in this file").nth(1).expect(&table), "#include \"new.h\"");
    in_project("--git main", "exit 9").fails(9, "the build of the old side");
    in_project("--git absent", "make").fails(125, "no commit named absent");
    let mut absolute = sandbox.command("compare --git main -- cat");
    Run::of(absolute.arg(sandbox.path("project/counter.c")).current_dir(sandbox.path("project")))
        .fails(125, "as a relative path");
    assert_eq!(sandbox.shell_unprivileged(state).stdout, before);

    // The hot line has moved down by one, and is one row all the same.
    let by_line = json(&sandbox.run("diff both.ember --by line --json").succeeds());
    let row = &by_line["rows"][0];
    assert_eq!((&row["function"], &row["line_before"], &row["line"]), (&"work".into(), &13.into(), &14.into()));
    assert_eq!(row["file"], sandbox.path("project/counter.c").to_str().unwrap());
    assert!((3.5..6.5).contains(&(number(row, "/after") / number(row, "/before"))), "{row}");
    let annotated = sandbox.run("annotate both.ember work").succeeds().stdout;
    let hot = annotated.lines().find(|line| line.contains("the hot loop")).expect(&annotated);
    for side in ["/before", "/after"] {
        let milliseconds = number(row, side) / 1e6;
        let is_it = |word: &str| word.parse().is_ok_and(|found: f64| (found / milliseconds - 1.0).abs() < 0.1);
        assert!(hot.split(' ').any(is_it), "no {milliseconds} in {hot}");
    }
}

#[test]
fn a_signal_ends_the_command_and_removes_the_worktrees() {
    let sandbox = repository();
    let marker = sandbox.path("started");
    let mut command = sandbox.command("compare --git main --");
    command.arg(format!("echo $$ > {}; exec sleep 100", marker.display()));
    let mut running = Running::start(command.current_dir(sandbox.path("project")).stderr(Stdio::null()));
    let pid = eventually("the first run", || std::fs::read_to_string(&marker).ok().filter(|text| text.ends_with('\n')));
    running.terminate();
    assert_eq!(running.0.wait().unwrap().code(), Some(143));
    let is_running = || std::fs::read(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|words| !words.is_empty());
    eventually("the end of the command", || (!is_running()).then_some(()));
    assert_eq!(sandbox.shell_unprivileged("git -C project worktree list").stdout.lines().count(), 1);
}

/// The scripts of the steps of the manual's job, but for the one that installs.
fn steps_of_the_job() -> Vec<String> {
    let page = std::fs::read_to_string(root().join("docs/ci.md")).unwrap();
    let job = page.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let scripts = job.split("      - ").filter_map(|step| step.split_once("run: |\n"));
    scripts.map(|(_, script)| script.to_string()).filter(|script| !script.contains("cargo install")).collect()
}

#[test]
fn the_job_of_the_manual_fails_on_a_regression_and_passes_on_a_gain() {
    let sandbox = repository();
    // A stand-in for GitHub's command, which keeps the comment.
    sandbox.write("gh", "#!/bin/sh\ncp \"$5\" ../posted.md\n");
    sandbox.shell("chmod a+x gh");
    let steps = steps_of_the_job();
    assert_eq!(steps.len(), 1);
    let run_job = || {
        let mut shell = sandbox.unprivileged("bash");
        shell.args(["-e", "-c", &steps[0]]).current_dir(sandbox.path("project"));
        shell.env("PATH", format!("{}:{}", sandbox.path("").display(), std::env::var("PATH").unwrap()));
        Run::of(shell.env("GITHUB_STEP_SUMMARY", sandbox.path("summary.md")).env("PULL", "1")).status
    };
    sandbox.shell_unprivileged("cd project; git add .; git commit -qm slower");
    assert_ne!(run_job(), 0);
    for phrase in ["### Emberline: regression", "× slower", "rounds = 50000000"] {
        assert_has(&sandbox.read("posted.md"), phrase);
    }
    assert_eq!(sandbox.read("summary.md"), sandbox.read("posted.md"));
    assert_eq!(json(&sandbox.run("diff project/comparison.ember --json").succeeds())["verdict"], "regression");

    sandbox.shell_unprivileged("cd project; git revert --no-edit HEAD");
    assert_eq!(run_job(), 0);
    assert_has(&sandbox.read("posted.md"), "× faster");
}
