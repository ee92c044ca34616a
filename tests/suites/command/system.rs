//! Machines and settings that are out of the ordinary get true figures and cures that work.

use emberline_tests::*;

const AS_ROOT: &str = "unshare --user --map-root-user";

#[test]
fn a_time_namespace_shifts_nothing() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g");
    for offset in [100_000, -5] {
        let shifted = format!("{AS_ROOT} --time --fork --monotonic={offset}");
        sandbox.shell_unprivileged(&format!("{shifted} ./emberline record -- ./app 0.5"));
        let whole = sandbox.report("profile.ember").samples();
        assert!(whole > 400.0);
        assert_eq!(sandbox.report("profile.ember --from 0 --to 4.5").samples(), whole, "{offset}");
    }
}

#[test]
fn allocations_keep_their_times_in_a_time_namespace() {
    let sandbox = Sandbox::default();
    sandbox.build("symptoms.cpp", "-g").write("late", "sleep 1; ./app allocate");
    sandbox.record(&format!("--memory -- {AS_ROOT} --time --fork --monotonic=-5 sh late"));
    let allocated = |range| sandbox.report(&format!("profile.ember --metric allocated {range}"))["total"].as_f64();
    assert!(allocated("--from 1").unwrap() > 0.9 * allocated("").unwrap());
}

#[test]
fn a_filter_that_lets_perf_through_is_not_blamed() {
    let sandbox = Sandbox::default();
    let refused = |error: i32| {
        let mut command = sandbox.build("refuse.c", "").unprivileged("./app");
        Run::of(command.args([&error.to_string(), "./emberline", "record", "-a", "--", "true"]))
    };
    refused(libc::EACCES).fails(125, "perf_event_paranoid=0");
    refused(libc::EPERM).fails(125, "a seccomp filter blocks");
}

#[test]
fn the_cure_for_too_few_files_gives_a_number_that_is_enough() {
    let sandbox = Sandbox::default();
    let events = "-e cs:u,faults,minor-faults,major-faults,cpu-clock,task-clock,alignment-faults,emulation-faults";
    let record = |limit: &str| {
        let script = format!("ulimit -n {limit}; ./emberline record {events} -- true");
        Run::of(sandbox.unprivileged("sh").args(["-c", &script]))
    };
    let said = record("24").fails(125, "the hard limit is 24").stderr;
    let (_, needed) = said.split_once("--nofile=").unwrap();
    record(needed.split('`').next().unwrap()).succeeds();
}

#[test]
fn event_modifiers_are_understood_or_refused_by_name() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "").run("record -e cpu-clock:up -- ./app 0.3").succeeds();
    assert!(sandbox.report("profile.ember --metric cpu-clock:up").samples() > 100.0);
    sandbox.run("record -e cycles:G -- true").fails(125, "the modifier G is not supported");
    sandbox.run("record -e sched:sched_switch:D -- true").fails(125, "the modifier D is not supported");
    if !is_root() {
        return not_run("sampling only the kernel needs root");
    }
    // The program alone may never be met in the kernel.
    sandbox.write("job", "./app 0.3; head -c 100000000 /dev/urandom > /dev/null");
    sandbox.shell("./emberline record -o kernel.ember -e cpu-clock:k -- sh job; chmod a+r kernel.ember");
    assert_eq!(sandbox.report("kernel.ember --metric cpu-clock:k").percent("heavy", "self"), 0.0);
}

#[test]
fn a_cpu_that_comes_online_is_a_caveat() {
    let sandbox = Sandbox::default();
    let online = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap();
    if online.trim() == "0" {
        return not_run("this test needs a second CPU");
    }
    // The recorder is shown a list of its own, to which the command then adds the other CPUs.
    sandbox.write("all", online);
    sandbox.write(
        "plug",
        "echo 0 > list; mount --bind list /sys/devices/system/cpu/online; ./emberline record -- cp all list",
    );
    sandbox.shell_unprivileged(&format!("{AS_ROOT} --mount sh -e plug"));
    assert!(sandbox.report("profile.ember").caveats().contains(&"cpus_missed"));
    assert!(!sandbox.record("-- true").caveats().contains(&"cpus_missed"));
    if is_root() {
        sandbox.shell("./emberline record -o all.ember -a -- sleep 1.2; chmod a+r all.ember");
        assert!(!sandbox.report("all.ember").caveats().contains(&"cpus_missed"));
    }
}

#[test]
fn a_recorder_in_secure_mode_says_what_the_command_loses() {
    if !is_root() {
        return not_run("making a set-group-id program needs root");
    }
    let sandbox = Sandbox::default();
    let run = sandbox.shell("chgrp 1 emberline; chmod g+s emberline; ./emberline record -- true");
    assert_has(&run.stderr, "removed LD_LIBRARY_PATH");
}
