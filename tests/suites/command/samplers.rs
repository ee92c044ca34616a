//! Programs that a ring of samples gets wrong, each held against its own clock, with perf and without.

use emberline_tests::*;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Perf {
    Allowed,
    Forbidden,
}

/// Writes `no-perf`, a command that runs another as Docker would.
fn sandbox_with(workload: &str) -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.build("refuse.c", "").shell("mv app refuse");
    sandbox.write("no-perf", format!("#!/bin/sh\nexec ./refuse {} \"$@\"\n", libc::EPERM));
    sandbox.shell("chmod +x no-perf");
    if workload.ends_with(".c") {
        // A stack in the trampoline of the lazy binding is cut, and each fork would go through that again.
        sandbox.build(workload, "-g -z now");
    } else {
        sandbox.add_workload(workload);
    }
    sandbox
}

/// Keeps every core busy for as long as the result lives.
fn busy_cores(sandbox: &Sandbox) -> Vec<Running> {
    let cores = std::thread::available_parallelism().unwrap().get();
    let spin = |_| Running::start(sandbox.unprivileged("sh").args(["-c", "while :; do :; done"]));
    (0..cores).map(spin).collect()
}

fn record(sandbox: &Sandbox, perf: Perf, arguments: &str) -> Run {
    let wrapper = if perf == Perf::Forbidden { "./no-perf" } else { "" };
    sandbox.shell_unprivileged(&format!("{wrapper} ./emberline record {arguments}"))
}

/// One run's error has a part that is chance, and that shrinks as runs are pooled. A bias does not.
const MOST_POOLED_RUNS: usize = 3;

/// Records a program that prints its own times, and compares. Gives the report of the last run.
#[track_caller]
fn assert_true_to_its_clock(sandbox: &Sandbox, perf: Perf, arguments: &str) -> Report {
    let place = format!("{arguments}, perf {perf:?}");
    let most_points = if perf == Perf::Allowed { 5.0 } else { 7.0 };
    let mut errors = Vec::new();
    loop {
        let truth: Value = serde_json::from_str(&record(sandbox, perf, arguments).stdout).unwrap();
        let true_ns = |name: &str| truth[name].as_f64().unwrap();
        let report = sandbox.report("profile.ember");
        let total_ns = report["total"].as_f64().unwrap();
        assert!((total_ns / true_ns("all") - 1.0).abs() < 0.05, "{place}: {total_ns} ns in all, for {truth}");

        let points_off = |function| {
            let found_ns = report.percent(function, "total") / 100.0 * total_ns;
            100.0 * (found_ns - true_ns(function)) / (true_ns("first") + true_ns("second"))
        };
        errors.push([points_off("first"), points_off("second"), report.percent("[cut stack]", "total")]);
        let [first, second, cut] =
            [0, 1, 2].map(|column| errors.iter().map(|run| run[column]).sum::<f64>().abs() / errors.len() as f64);
        if first < most_points && second < most_points && cut < 1.0 {
            return report;
        }
        assert!(errors.len() < MOST_POOLED_RUNS, "{place}: first, second and cut stacks are off by {errors:?}");
    }
}

#[test]
fn time_in_the_kernel_stands_on_the_stack_that_caused_it() {
    let sandbox = sandbox_with("clocked.c");
    for perf in [Perf::Allowed, Perf::Forbidden] {
        let report = assert_true_to_its_clock(&sandbox, perf, "-- ./app calls");
        assert!(report.percent("(kernel)", "total") > 0.9 * report.percent("first", "total"));
        assert!(report.percent("system call getrandom", "total") > 0.9 * report.percent("first", "total"));
    }
    let report = assert_true_to_its_clock(&sandbox, Perf::Allowed, "-- ./app faults");
    // The samples of the two samplers differ in weight, which an export that counts them would lose.
    sandbox.run("export profile.ember --format folded -o folded").succeeds();
    assert!((sandbox.report("folded").percent("first", "total") - report.percent("first", "total")).abs() < 0.1);
    assert!(report.percent("page fault", "total") > 0.3 * report.percent("first", "total"));
}

#[test]
fn short_threads_and_processes_get_their_share() {
    let sandbox = sandbox_with("clocked.c");
    for perf in [Perf::Allowed, Perf::Forbidden] {
        assert_true_to_its_clock(&sandbox, perf, "-- ./app threads");
        assert_true_to_its_clock(&sandbox, perf, "-- ./app forks");
    }
}

#[test]
fn stacks_go_on_through_the_lazy_binding_of_a_symbol() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "main.c",
        "#include <stdlib.h>\nvolatile long kept;\n\
         int main(void) { for (int turn = 0; turn < 10000000; turn++) kept = labs(turn); }",
    );
    sandbox.shell("gcc -g -fno-builtin -z lazy main.c -o app");
    // The loader then binds the symbol anew at each call.
    let report = sandbox.record("-- env LD_BIND_NOT=1 ./app");
    assert!(report.samples() > 200.0, "{}", report.0);
    let in_main = report.percent_of_stacks("main");
    let in_binding = in_main - report.percent("main", "self") - report.percent_of_stacks("labs");
    assert!(in_binding > 5.0, "{}", report.0);
    // In the trampoline itself the caller is unknown, which must be said.
    assert!(in_main + report.percent_of_stacks("[cut stack]") > 97.0, "{}", report.0);
}

#[test]
fn a_long_call_gets_all_the_ticks_that_met_it() {
    let sandbox = sandbox_with("clocked.c");
    assert_true_to_its_clock(&sandbox, Perf::Allowed, "--sampler stop -- ./app long-calls");
    assert_true_to_its_clock(&sandbox, Perf::Forbidden, "-- ./app long-calls");
}

#[test]
fn a_loop_with_the_period_of_the_ticks_is_stopped_at_other_times() {
    assert_true_to_its_clock(&sandbox_with("clocked.c"), Perf::Allowed, "--sampler stop -- ./app like-ticks");
}

#[test]
fn time_with_signals_blocked_is_marked_and_not_taken_for_the_kernels() {
    let report = assert_true_to_its_clock(&sandbox_with("clocked.c"), Perf::Forbidden, "-- ./app masked-parts");
    assert!(report.percent("(signals blocked)", "self") > 0.9 * report.percent("first", "total"));
    assert!(report.percent("(kernel)", "total") < 5.0);
}

#[test]
fn the_end_of_a_child_disturbs_no_call_of_its_parent() {
    let sandbox = sandbox_with("parent.c");
    for (perf, options) in [(Perf::Allowed, "--sampler stop"), (Perf::Forbidden, "")] {
        assert_has(&record(&sandbox, perf, &format!("{options} -- ./app")).stdout, "noticed nothing");
    }
}

#[test]
fn stacks_are_whole_at_any_depth() {
    let sandbox = sandbox_with("clocked.c");
    for perf in [Perf::Allowed, Perf::Forbidden] {
        let report = assert_true_to_its_clock(&sandbox, perf, "-- ./app deep");
        assert!(report["quality"]["callchains"]["maximum_depth_frames"].as_u64().unwrap() > 300);
    }
}

#[test]
fn bursts_come_out_right_on_busy_cores() {
    let sandbox = sandbox_with("clocked.c");
    let _rivals = busy_cores(&sandbox);
    assert_true_to_its_clock(&sandbox, Perf::Allowed, "--sampler stop -- ./app bursts");
}

#[test]
fn a_program_that_only_works_between_the_ticks_is_sampled_without_perf() {
    let report = assert_true_to_its_clock(&sandbox_with("clocked.c"), Perf::Forbidden, "-- ./app between-ticks");
    assert!(report.percent("(unattributed)", "self") < 5.0);
}

#[test]
fn a_program_that_blocks_all_signals_is_sampled() {
    assert_true_to_its_clock(&sandbox_with("clocked.c"), Perf::Forbidden, "-- ./app masked");
}

#[test]
fn python_stacks_belong_to_the_instant_of_their_sample() {
    let sandbox = sandbox_with("clocked.py");
    let report = assert_true_to_its_clock(&sandbox, Perf::Allowed, "-- /usr/bin/python3 clocked.py bursts");
    assert!(report.percent("nap", "total") < 10.0);
    let report = assert_true_to_its_clock(&sandbox, Perf::Forbidden, "-- /usr/bin/python3 clocked.py steady");
    assert!(report.percent("numbers", "total") > 10.0);
    let strays = sandbox.report("profile.ember --drop first");
    assert_eq!(strays.percent("numbers", "total"), 0.0, "a generator lost its callers");
}

#[test]
fn what_the_ring_alone_cannot_place_is_a_row() {
    let sandbox = sandbox_with("clocked.c");
    let truth: Value =
        serde_json::from_str(&record(&sandbox, Perf::Allowed, "--sampler perf -- ./app threads").stdout).unwrap();
    let report = sandbox.report("profile.ember");
    assert!((report["total"].as_f64().unwrap() / truth["all"].as_f64().unwrap() - 1.0).abs() < 0.05);
    assert!(report.percent("(unattributed)", "self") > 20.0);
    assert!(report.caveats().contains(&"unseen_cpu_time"));
}

#[test]
fn the_recording_says_how_it_was_sampled() {
    let sandbox = sandbox_with("split.c");
    let said = record(&sandbox, Perf::Forbidden, "-- ./app 0.3").stderr;
    assert_has(&said, "sampling by stopping threads");
    assert_has(&said, "--cap-add PERFMON");
    assert_eq!(sandbox.report("profile.ember")["samplers"], json!(["stop"]));
}

#[test]
fn the_program_cannot_tell() {
    let sandbox = sandbox_with("oblivious.c");
    for (perf, options) in [(Perf::Allowed, ""), (Perf::Allowed, "--sampler stop -F 4000"), (Perf::Forbidden, "")] {
        assert_has(&record(&sandbox, perf, &format!("{options} -- ./app")).stdout, "noticed nothing");
        assert!(sandbox.report("profile.ember").samples() > 20.0);
    }
}

/// On busy cores a second signal often comes just as a call is being started again.
#[test]
fn a_call_that_is_stopped_twice_over_still_does_its_work_once() {
    let sandbox = sandbox_with("oblivious.c");
    let _rivals = busy_cores(&sandbox);
    for _ in 0..5 {
        assert_has(&record(&sandbox, Perf::Forbidden, "-- ./app").stdout, "noticed nothing");
    }
}

#[test]
fn a_killed_recorder_leaves_the_program_running() {
    let sandbox = sandbox_with("oblivious.c");
    let mut recorder = Running::start(sandbox.unprivileged("./no-perf").args(["./emberline", "record", "--", "./app"]));
    recorder.line_with("started");
    recorder.0.kill().unwrap();
    assert_eq!(recorder.line_with("noticed"), "noticed nothing");
}

/// The program is nearly always stopped for a signal of its own, so most of the kills come at such a stop.
#[test]
fn a_killed_recorder_takes_no_signal_with_it() {
    let sandbox = sandbox_with("signalled.c");
    for round in 0..20 {
        let output = format!("{round}.ember");
        let arguments = ["./emberline", "record", "-o", &output, "--", "./app"];
        let mut recorder = Running::start(sandbox.unprivileged("./no-perf").args(arguments));
        recorder.line_with("started");
        std::thread::sleep(std::time::Duration::from_millis(5));
        recorder.0.kill().unwrap();
        assert_eq!(recorder.line_with("lost"), "lost 0");
    }
}

#[test]
fn waits_and_allocations_are_recorded_without_perf() {
    let sandbox = sandbox_with("clocked.py");
    sandbox.write("nap.py", "import time\ndef nap():\n    time.sleep(0.5)\ndef hoard():\n    return [bytes(10**6) for _ in range(100)]\nhoard()\nnap()\n");
    record(&sandbox, Perf::Forbidden, "--off-cpu --memory -- /usr/bin/python3 nap.py");
    let total = |metric: &str, function: &str| {
        sandbox.report(&format!("profile.ember --metric {metric}")).row(function)["total"].as_f64().unwrap()
    };
    assert!((4.5e8..5.5e8).contains(&total("off-cpu", "nap")));
    assert!((0.9e8..1.1e8).contains(&total("allocated", "hoard")));
}

#[test]
fn a_program_that_traces_itself_is_left_alone() {
    let sandbox = sandbox_with("split.c");
    sandbox.build("split.c", "-g -fsanitize=address");
    assert_has(&record(&sandbox, Perf::Forbidden, "-- ./app 0.5").stderr, "LeakSanitizer");
    let report = sandbox.report("profile.ember");
    assert!(report.percent("(unattributed)", "self") > 95.0);
    assert!((4.7e8..6e8).contains(&report["total"].as_f64().unwrap()));
    assert!(report.caveats().contains(&"not_stopped") && !report.caveats().contains(&"left_running"));
}

#[test]
fn a_child_from_before_the_delay_is_sampled() {
    let sandbox = sandbox_with("clocked.c");
    sandbox.write("start", "timeout 3 sh -c 'while :; do :; done' &\nwait\n");
    for perf in [Perf::Allowed, Perf::Forbidden] {
        record(&sandbox, perf, "--delay 1 -d 1 -- sh start");
        let total_ns = sandbox.report("profile.ember")["total"].as_f64().unwrap();
        // The child wants a whole core for that second, and its parents only wait. Busy cores give it less.
        assert!((0.1e9..1.2e9).contains(&total_ns), "perf {perf:?}: {total_ns} ns");
    }
}
