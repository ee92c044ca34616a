//! Waiting time, memory and other events.

use emberline_tests::*;

#[track_caller]
fn assert_near(report: &Report, function: &str, truth: f64) {
    let found = report.row(function)["total"].as_f64().unwrap();
    assert!((found / truth - 1.0).abs() < 0.1, "{function} has {found}, not {truth}");
}

#[test]
fn sleeps_come_out_with_their_stacks_and_lines() {
    let sandbox = Sandbox::default();
    // A waiting thread's frame pointer cannot be read, and two of these builds need it.
    for flags in ["-g", "-g -O0 -fno-omit-frame-pointer", "-g -fno-omit-frame-pointer"] {
        sandbox.build("waits.c", flags).record("--off-cpu -- ./app");
        for metric in ["off-cpu", "wall"] {
            let report = sandbox.report(&format!("profile.ember --metric {metric}"));
            [("long_nap", 600e6), ("short_nap", 200e6), ("main", 800e6)]
                .into_iter()
                .for_each(|(function, truth)| assert_near(&report, function, truth));
            assert_eq!(report["quality"]["state"], "summary_written", "{}", report["quality"]);
        }
    }
    let annotated = sandbox.run("annotate profile.ember long_nap --metric off-cpu").succeeds().stdout;
    assert_has(annotated.lines().find(|line| line.contains("// the long nap")).unwrap(), "%");
    let middle = sandbox.report("profile.ember --metric off-cpu --from 0.3 --to 0.7");
    assert_near(&middle, "main", 400e6);
}

#[test]
fn each_wait_is_classified() {
    let sandbox = Sandbox::default();
    sandbox.build("waits.c", "-g").record("--off-cpu -- ./app each");
    for (class, function) in [("pipe", "on_pipe"), ("network", "on_socket"), ("lock", "on_lock"), ("child", "on_child")]
    {
        let report = sandbox.report(&format!("profile.ember --metric off-cpu --label wait={class}"));
        assert!(
            report.percent(function, "total") > 95.0 && report["total"].as_f64() > Some(80e6),
            "{class}: {}",
            report.0
        );
    }
    // A folder in memory has no disk to wait for.
    if sandbox.shell("stat -f -c %T .").stdout != "tmpfs\n" {
        assert!(sandbox.report("profile.ember --metric off-cpu --label wait=disk").percent("on_disk", "total") > 50.0);
    } else {
        not_run("the check of waits for a disk needs TMPDIR to name a folder on one");
    }
    sandbox.build("split.c", "").write("rivals", "taskset -c 0 ./app 0.2 & taskset -c 0 ./app 0.2; wait");
    sandbox.record("--off-cpu -- sh rivals");
    assert!(sandbox.report("profile.ember --metric off-cpu --label wait=cpu")["total"].as_f64() > Some(250e6));
}

#[test]
fn contention_is_told_from_joining_and_from_having_nothing_to_do() {
    let sandbox = Sandbox::default();
    let printed = sandbox.build("rivals.c", "-g").run("record --off-cpu -- ./app").succeeds().stdout;
    let own = Vec::from_iter(printed.split_whitespace().map(|ns| ns.parse::<f64>().unwrap()));
    let of_kind = |kind: &str| sandbox.report(&format!("profile.ember --metric off-cpu --label wait={kind}"));
    for (kind, function, truth) in
        [("lock", "contend", own[0]), ("join", "finish", own[1]), ("condition", "await_news", own[2])]
    {
        assert_near(&of_kind(kind), function, truth);
        assert!(of_kind(kind).percent(function, "total") > 95.0, "{kind}");
    }
    assert_near(&sandbox.report("profile.ember --metric idle"), "await_work", own[3]);
    let wall = sandbox.report("profile.ember --metric wall");
    assert!(wall.percent("await_work", "total") < 1.0);
    let contention = wall["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == "lock_contention");
    assert_eq!(contention.unwrap()["line"], sandbox.line_of("rivals.c", "the contended line"));
    assert!(!wall["findings"].to_string().contains("finish"), "{}", wall["findings"]);
}

#[test]
fn the_time_from_a_waking_to_a_cpu_is_a_wait_for_one() {
    let sandbox = Sandbox::default();
    let printed = sandbox.build("rivals.c", "-g").run("record --off-cpu -- taskset -c 0 ./app late").succeeds().stdout;
    let for_cpu = sandbox.report("profile.ember --metric off-cpu --label wait=cpu");
    let found = for_cpu.row("wake_late")["total"].as_f64().unwrap();
    let truth: f64 = printed.trim().parse().unwrap();
    assert!(truth > 50e6 && (found / truth - 1.0).abs() < 0.25, "{found} is not {truth}");
}

#[test]
fn waits_too_short_to_read_are_shared_out_by_those_that_were_read_and_said_to_be() {
    let sandbox = Sandbox::default();
    sandbox.build("waits.c", "-g").record("--off-cpu -- ./app brief");
    let report = sandbox.report("profile.ember --metric off-cpu");
    assert_near(&report, "short_nap", 200e6);
    let [often, seldom] = ["often", "seldom"].map(|function| report.percent(function, "total"));
    assert!((100.0 * often / (often + seldom) - 75.0).abs() < 5.0, "{often} to {seldom}");
    assert!(report.percent("main", "total") > 95.0);
    assert!(report.caveats().contains(&"wait_stacks_inferred"));
    let inferred = sandbox.report("profile.ember --metric off-cpu --label stack=inferred");
    assert!(inferred.percent("often", "total") > 50.0 && inferred.percent("short_nap", "total") < 1.0);
}

#[test]
fn the_time_waited_for_a_mutex_is_on_the_line_where_its_holder_was() {
    let sandbox = Sandbox::default();
    let printed = sandbox.build("rivals.c", "-g").run("record --off-cpu -- ./app").succeeds().stdout;
    let locking_ns = printed.split(' ').next().unwrap().parse().unwrap();
    assert_near(&sandbox.report("profile.ember --metric lock-held"), "contend", locking_ns);
    let by_line = sandbox.report("profile.ember --metric lock-held --my-code --by line");
    assert_eq!(by_line.rows()[0]["line"], sandbox.line_of("rivals.c", "the holding line"));
    assert!(by_line.rows()[0]["self"].as_f64() > Some(0.9 * locking_ns));
}

#[test]
fn allocations_are_estimated_without_bias_and_followed_to_their_free() {
    let sandbox = Sandbox::default();
    sandbox.build("allocate.c", "-g").record("--memory -- ./app");
    let of = |metric: &str| sandbox.report(&format!("profile.ember --metric {metric}"));
    [("many_small", 3e9), ("few_large", 1e9)]
        .into_iter()
        .for_each(|(function, truth)| assert_near(&of("allocated"), function, truth));
    assert_eq!(of("allocated --by line").rows()[0]["line"], sandbox.line_of("allocate.c", "the small blocks"));
    assert_near(&of("live-at-peak"), "hoard", 200e6);
    assert!(
        (34e6..46e6).contains(&of("live-at-exit")["total"].as_f64().unwrap())
            && of("live-at-exit").percent("leak", "total") > 99.0
    );
    assert_near(&of("page-faults"), "hoard", 200e6 / 4096.0);

    let report = sandbox.build("allocate.c", "-g -static").record("--memory -- ./app short");
    assert_has(&report["quality"]["caveats"].to_string(), "statically linked");
}

#[test]
fn any_event_can_be_sampled_and_a_missing_one_is_refused() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("allocate.c", "-g").record("-e minor-faults -c 64 -- ./app short");
    assert_eq!(report["metric"]["name"], "minor-faults");
    assert_near(&report, "hoard", 200e6 / 4096.0);
    sandbox.run("record -e cylces -- ./app").fails(125, "there is no event named cylces");
    sandbox.run("record -e sched:nothing -- ./app").fails(125, "cannot use the tracepoint");
    let hardware = sandbox.run("record -e cycles -- ./app short");
    assert!(hardware.stderr.contains(if hardware.status == 0 {
        "cycles"
    } else {
        "this machine cannot sample the event cycles"
    }));
}

#[test]
#[ignore = "needs root: tests/run --all, as root or with sudo"]
fn root_sees_the_whole_machine_the_kernel_and_every_wait() {
    let (sandbox, as_root) = (Sandbox::default(), if is_root() { "" } else { "sudo -n" });
    sandbox.build("waits.c", "-g").shell(&format!("{as_root} ./emberline record --off-cpu -- ./app twitch"));
    let waits = sandbox.report("profile.ember --metric off-cpu --label wait=sleep");
    assert!(waits.percent("twitch", "total") > 25.0 && waits.percent("do_nanosleep", "total") > 25.0);
    assert!(sandbox.report("profile.ember --metric off-cpu").percent("[stack missed]", "self") < 2.0);

    let _earlier = Running::start(sandbox.build("split.c", "-g").unprivileged("./app").arg("5"));
    sandbox.shell(&format!("{as_root} ./emberline record -a -d 1"));
    assert!(sandbox.report("profile.ember --process app").percent("heavy", "self") > 45.0);
}
