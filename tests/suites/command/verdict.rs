use emberline_tests::*;
use serde_json::json;

#[test]
fn each_bad_setting_has_its_own_error_before_anything_runs() {
    let sandbox = Sandbox::default();
    for (options, phrase) in [
        ("-F 0", "frequency cannot be zero"),
        ("--min-samples 0", "minimum number of samples cannot be zero"),
        ("--call-graph=", "call graph is empty"),
        ("--call-graph lbr", "unknown call graph"),
        ("--percent-limit NaN", "finite"),
        ("--percent-limit inf", "finite"),
        ("--percent-limit 100.1", "between 0 and 100"),
        ("--percent-limit -1", "between 0 and 100"),
        ("-d 1e30", "duration overflows"),
        ("--delay inf", "duration overflows"),
        ("-d 0", "duration cannot be zero"),
        ("-F 1 --min-samples 18446744073709551615", "overflows; lower --min-samples"),
    ] {
        sandbox.run(&format!("record {options} -- touch ran")).fails(2, phrase);
    }
    assert!(!sandbox.path("ran").exists());
    assert_has(&sandbox.run("record -F 99999999 -- true").succeeds().stderr, "lowered to");
}

#[test]
fn a_failure_has_a_verdict_by_cause() {
    let sandbox = Sandbox::default();
    sandbox.build("refuse.c", "").write("die", "kill -KILL $$\n");
    let record = |command: &str| format!("./emberline record --json-status status.json -- {command}");
    let refused =
        |error: i32| format!("./app {error} ./emberline record --sampler perf --json-status status.json -- touch ran");
    for (script, status, state, kind, cure) in [
        (refused(libc::ENOSYS), 125, "tool_missing", "tool_unavailable", "CONFIG_PERF_EVENTS"),
        (refused(libc::EACCES), 125, "tool_failed", "permission_denied", "sysctl kernel.perf_event_paranoid=2"),
        (refused(libc::EPERM), 125, "tool_failed", "permission_denied", "--cap-add PERFMON"),
        (refused(libc::ENOENT), 125, "tool_failed", "unsupported_event", "cpu-clock"),
        (refused(libc::EMFILE), 125, "tool_failed", "file_limit", "ulimit -n"),
        (record("./absent"), 127, "tool_failed", "command_not_found", "PATH"),
        (record("./die"), 126, "tool_failed", "command_not_executable", "chmod"),
        (record("sh die"), 137, "tool_failed", "killed", "dmesg"),
    ] {
        Run::of(sandbox.unprivileged("sh").args(["-c", &format!("rm -f status.json; exec {script}")]))
            .fails(status, "");
        let verdict = sandbox.json("status.json");
        assert_eq!((&verdict["state"], &verdict["caveat_kind"]), (&json!(state), &json!(kind)), "{script}");
        assert_has(verdict["caveat_message"].as_str().unwrap(), cure);
    }
    assert!(!sandbox.path("ran").exists(), "a command ran although it could not be recorded");
}

#[test]
fn spent_locked_memory_is_named_as_the_cause() {
    let sandbox = Sandbox::default();
    // Each recording that holds its rings leaves the next one less of this user's allowance.
    let script = "ulimit -l 0; exec ./emberline record -o /dev/null --json-status status.json -- sh -c 'echo started; exec sleep 20'";
    let mut holders = Vec::new();
    while !sandbox.path("status.json").exists() {
        assert!(holders.len() < 64, "locked memory never ran out: is kernel.perf_event_paranoid -1?");
        let mut holder =
            Running::start(sandbox.unprivileged("sh").args(["-c", script]).stderr(std::process::Stdio::null()));
        let _ = std::io::Read::read(holder.0.stdout.as_mut().unwrap(), &mut [0]);
        holders.push(holder);
    }
    let verdict = sandbox.json("status.json");
    holders.iter_mut().for_each(Running::terminate);
    assert_eq!(verdict["caveat_kind"], "locked_memory_limit");
    assert_has(verdict["caveat_message"].as_str().unwrap(), "perf_event_mlock_kb");
}

#[test]
fn too_few_samples_say_so_and_give_no_finding() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("split.c", "-g").record("--json-status status.json -- ./app 0.2");
    let mut status = sandbox.json("status.json");
    assert_eq!(status.as_object_mut().unwrap().remove("samplers").as_ref(), Some(&report["samplers"]));
    assert_eq!((&report["quality"]["state"], &report["quality"]), (&json!("insufficient_samples"), &status));
    assert!((report["quality"]["half_width_percent"].as_f64().unwrap() - 100.0 / report.samples().sqrt()).abs() < 1e-9);
    assert_has(report["quality"]["caveat_message"].as_str().unwrap(), "400 ms of CPU time at 999 Hz");
    assert!(report.findings().is_empty());
    let lenient = sandbox.report("profile.ember --min-samples 50");
    assert_eq!((&lenient["quality"]["caveat_kind"], lenient.findings()), (&json!(null), vec!["hot_line"]));
}

#[test]
fn a_tiny_ring_loses_samples_and_the_verdict_counts_them() {
    let sandbox = Sandbox::default();
    // Stopped, the recorder surely falls behind. The end of the loss is the end of the run.
    sandbox.build("split.c", "-g").write("run", "./app 1; kill -STOP $PPID; ./app 1; kill -CONT $PPID\n");
    let began = std::time::Instant::now();
    let report = sandbox.record("--sampler perf --ring-size 1 --min-samples 100 -- sh run");
    let (quality, lost) = (&report["quality"], report["quality"]["lost_samples"].as_f64().unwrap());
    assert_eq!(quality["caveat_kind"], "samples_lost");
    // The ring also samples while a hypervisor has the CPU, so the run's length limits the count.
    let most = began.elapsed().as_secs_f64() * 1000.0;
    assert!(lost > 800.0 && (1800.0..most).contains(&(lost + report.samples())), "{quality}");
    assert_has(
        quality["caveat_message"].as_str().unwrap(),
        &format!("({:.2}%)", 100.0 * lost / (lost + report.samples())),
    );
}

#[test]
fn time_in_the_kernel_is_seen_or_said_to_be_unseen() {
    let sandbox = Sandbox::default();
    let report = sandbox.record("-d 1 -- dd if=/dev/urandom of=/dev/null bs=1M");
    let unattributed = report.percent("(unattributed)", "self");
    assert!(report.percent("(kernel)", "total") + unattributed > 95.0, "{}", report.0);
    assert!(unattributed < 6.0 || report.caveats().contains(&"unseen_cpu_time"), "{}", report["quality"]);
    let stopped = sandbox.record("--sampler stop -d 1 -- dd if=/dev/urandom of=/dev/null bs=1M");
    assert!(stopped.percent("system call read", "total") > 90.0, "{}", stopped.0);
}

#[test]
fn a_program_in_step_with_the_sampler_is_right_or_flagged() {
    let sandbox = Sandbox::default();
    sandbox.build("shapes.c", "-g -ldl");
    // In step with the frequency that was asked for, it is in step with neither clock.
    sandbox.record(&format!("-- ./app periodic {}", 1e9 / 999.0)).assert_share("first_half", 50.0, 5.0);
    // In step with the first clock. A busy machine can break the step, and then the share is right.
    let report = sandbox.record(&format!("-- ./app periodic {}", (1e9 / (999.0 * 0.618_033_988_749_895_f64)).round()));
    let share = report.percent("first_half", "total");
    assert!(report.caveats().contains(&"in_step_with_sampling") || (share - 50.0).abs() < 8.0, "{share}% in silence");
}

#[test]
fn summaries_agree_with_the_report_and_carry_the_settings() {
    let sandbox = Sandbox::default();
    let report = sandbox
        .build("split.c", "-g -O0 -fno-omit-frame-pointer")
        .record("--light --min-samples 20 --percent-limit 2 -- ./app 1");
    sandbox.run("export profile.ember --format summaries -o out").succeeds();
    for stem in ["symbols", "children", "srcline"] {
        let summary = sandbox.json(&format!("out/perf.{stem}.summary.json"));
        let settings = ["sampling_frequency_hz", "minimum_sample_count", "call_graph", "report_percent_limit"]
            .map(|key| summary[key].clone());
        assert_eq!(settings, [json!(99), json!(20), json!("fp"), json!(2.0)]);
        assert_eq!(summary.get("callchains"), (stem == "symbols").then_some(&report["quality"]["callchains"]));
    }
    assert_eq!(
        sandbox.json("out/perf.symbols.summary.json")["half_width_percent"],
        report["quality"]["half_width_percent"]
    );
    let row = |stem: &str, function: &str| {
        let table = sandbox.read(&format!("out/perf.{stem}.tsv"));
        table
            .lines()
            .map(|line| line.split('\t').map(String::from).collect::<Vec<_>>())
            .find(|cells| cells[5] == function)
    };
    assert_eq!(row("symbols", "heavy").unwrap()[0], format!("{:.2}", report.percent("heavy", "self")));
    assert_eq!(
        (row("symbols", "main"), &row("children", "main").unwrap()[0]),
        (None, &format!("{:.2}", report.percent("main", "total")))
    );
    assert_eq!(row("srcline", "heavy").unwrap()[7], sandbox.line_of("split.c", "the hot line").to_string());
    let folded = sandbox.report("out/perf.folded.txt");
    assert_eq!(
        (folded["total"].as_f64(), &folded.row("heavy")["self"]),
        (Some((report["total"].as_f64().unwrap() / 1e9 * 99.0).round()), &report.row("heavy")["self_samples"])
    );

    sandbox.write("s", "main;=cmd()\tx 5\n");
    sandbox.run("export s --format summaries -o out").succeeds();
    assert_eq!(sandbox.read("out/perf.symbols.tsv").lines().nth(1), Some("100.00\t\t\t5\t\t'=cmd()\u{fffd}x\t\t\t"));
}

#[test]
fn doctor_says_what_works_and_the_cure_for_what_does_not() {
    let sandbox = Sandbox::default();
    let said = sandbox.run("doctor").succeeds().stdout;
    ["auto", "dwarf", "fp"]
        .iter()
        .for_each(|kind| assert_has(&said, &format!("works  Sampling CPU time with --call-graph {kind}")));
    let blocked = Run::of(sandbox.build("refuse.c", "").unprivileged("./app").args(["1", "./emberline", "doctor"]));
    assert_eq!(blocked.status, 0);
    assert_has(&blocked.stdout, "fails  perf's ring");
    assert_has(&blocked.stdout, "works  Stopping threads");
    assert_has(&blocked.stdout, "PERFMON");
}
