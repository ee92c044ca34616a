use emberline_tests::*;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

#[track_caller]
fn assert_split(report: &Report, prefix: &str) {
    for (function, percent) in [("heavy", 60.0), ("medium", 30.0), ("light", 10.0)] {
        report.assert_share(&format!("{prefix}{function}"), percent, 3.0);
    }
    let reached = report.percent_of_stacks(&format!("{prefix}main"));
    assert!(reached >= 99.0, "only {reached}% of stacks reach main");
    assert!(report.percent("(unattributed)", "self") < 5.0);
    assert_eq!(
        (&report["quality"]["state"], &report["quality"]["lost_samples"]),
        (&"summary_written".into(), &0.into())
    );
}

#[test]
fn a_c_program_comes_out_as_it_was_written() {
    let sandbox = Sandbox::default();
    let run = sandbox.build("split.c", "-g").run("record -- ./app 5").succeeds();
    let report = sandbox.report("profile.ember");
    assert_split(&report, "");
    assert!((4.5e9..5.5e9).contains(&report["total"].as_f64().unwrap()));
    assert_eq!(report["metric"], serde_json::json!({"name": "cpu", "unit": "nanoseconds"}));
    assert_eq!(report.row("heavy")["line"], sandbox.line_of("split.c", "long heavy("));

    let hot_line = sandbox.line_of("split.c", "the hot line");
    assert_eq!(run.stdout, "");
    for phrase in ["heavy", &format!("split.c:{hot_line}"), "// the hot line", "emberline view profile.ember"] {
        assert_has(&run.stderr, phrase);
    }
    let by_line = sandbox.report("profile.ember --by line");
    assert_eq!((&by_line.rows()[0]["function"], &by_line.rows()[0]["line"]), (&"heavy".into(), &hot_line.into()));
    // `light` is inlined, so it vanishes into its caller.
    let flat = sandbox.report("profile.ember --hide-inlined");
    assert_eq!(flat.percent("light", "total"), 0.0);
    assert!(flat.percent("one_round", "self") >= report.percent("light", "self"));

    let share =
        format!("{:.1}%", by_line.rows()[0]["self"].as_f64().unwrap() / by_line["total"].as_f64().unwrap() * 100.0);
    sandbox.shell("rm split.c app");
    let annotated = sandbox.run("annotate profile.ember heavy").succeeds().stdout;
    assert_has(annotated.lines().find(|line| line.contains("// the hot line")).unwrap(), &share);
}

#[test]
fn a_rust_program_comes_out_as_it_was_written() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("split.rs", "-O -g").record("-- ./app 5");
    assert_split(&report, "split::");
    let inlined = report.percent_of_stacks("split::stir");
    assert!(inlined >= 99.0, "{inlined}");
}

#[test]
fn cpp_names_are_demangled_and_stacks_whole() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("symptoms.cpp", "-g").record("-- ./app allocate");
    assert!(report.percent("ailments::allocate()", "total") > 90.0);
    assert!(report.percent_of_stacks("main") >= 98.0);
}

#[test]
fn threads_forks_execs_and_late_libraries_are_followed() {
    let sandbox = Sandbox::default();
    sandbox.build("shapes.c", "-g -ldl").shell("cp app other; gcc -O2 -g -shared -fPIC shapes.c -o late.so");
    let report = sandbox.record("-- ./app family");
    for (function, module) in
        [("in_thread", "app"), ("in_fork", "app"), ("after_exec", "other"), ("in_library", "late.so")]
    {
        report.assert_share(function, 25.0, 5.0);
        assert_eq!(report.row(function)["module"], sandbox.path(module).to_str().unwrap());
    }
    assert!(sandbox.report("profile.ember --process other").percent_of_stacks("after_exec") > 95.0);
}

#[test]
fn a_stack_goes_on_through_a_signal_handler() {
    let sandbox = Sandbox::default();
    let report = sandbox.build("shapes.c", "-g -ldl").record("-- ./app signal");
    assert!(report.percent_of_stacks("in_handler") > 95.0 && report.percent_of_stacks("main") > 95.0);
}

#[test]
fn a_stack_deeper_than_the_copy_is_marked_as_cut() {
    let sandbox = Sandbox::default();
    let cut = sandbox.build("shapes.c", "-g -ldl").record("--sampler perf -- ./app deep");
    assert!(cut.percent_of_stacks("[cut stack]") > 95.0 && cut.percent("main", "total") < 5.0);
    assert!(cut.caveats().contains(&"cut_stacks"));
    let whole = sandbox.record("--sampler perf --stack-size 65528 -- ./app deep");
    assert!(whole.percent_of_stacks("main") > 95.0);
    // Fifty-one calls deep, and counted once a sample.
    assert!((95.0..=100.0).contains(&whole.percent_of_stacks("descend")));
}

#[test]
fn frame_pointers_give_whole_stacks_only_where_there_are_some() {
    let sandbox = Sandbox::default();
    let without = sandbox.build("split.c", "-g").record("--call-graph fp -- ./app 1");
    assert!(without.percent_of_stacks("[cut stack]") > 95.0);
    assert!(without.caveats().contains(&"cut_stacks"));
    // The loader and the kernel's clock keep frame pointers. Now and then a sample falls there, and has a caller.
    let chains = &without["quality"]["callchains"];
    let with_caller = chains["sample_count"].as_u64().unwrap() - chains["leaf_only_samples"].as_u64().unwrap();
    let expected = if with_caller == 0 { "callchain_unavailable".into() } else { serde_json::Value::Null };
    assert!(with_caller <= 5, "{chains}");
    assert_eq!(without["quality"]["caveat_kind"], expected);
    let with = sandbox.build("split.c", "-g -O0 -fno-omit-frame-pointer").record("--call-graph fp -- ./app 0.5");
    assert!(with.percent_of_stacks("main") > 95.0 && with.percent("[cut stack]", "total") < 5.0);
}

#[test]
fn a_binary_without_debug_info_still_gives_a_graph_and_one_hint() {
    let sandbox = Sandbox::default();
    let run = sandbox.build("split.c", "").run("record -- ./app 1").succeeds();
    assert_eq!(run.stderr.matches("Build with -g").count(), 1, "{}", run.stderr);
    let report = sandbox.report("profile.ember");
    report.assert_share("heavy", 60.0, 8.0);
    assert_eq!(
        (&report.row("heavy")["line"], &report.row("heavy")["source"]),
        (&serde_json::Value::Null, &"missing".into())
    );

    let stripped = sandbox.build("split.c", "-s").record("-- ./app 1");
    let name = stripped.rows()[0]["function"].as_str().unwrap();
    assert!(name.starts_with("app+0x"), "{name}");
    stripped.assert_share(name, 60.0, 8.0);
}

#[test]
fn a_delay_skips_the_warm_up_and_a_duration_ends_a_server() {
    let sandbox = Sandbox::default();
    sandbox.build("shapes.c", "-g -ldl").write("start", "./app server; echo never\n");
    let run = sandbox.run("record --delay 1.5 -d 0.7 -- sh start").succeeds();
    let report = sandbox.report("profile.ember");
    assert!(report.percent_of_stacks("serve") > 95.0 && report.percent("warm_up", "total") == 0.0);
    assert!(report.samples() < 1400.0, "the delay was sampled");
    let pid = run.stdout.trim().rsplit(' ').next().unwrap();
    eventually("the server ends", || std::fs::read_link(format!("/proc/{pid}/exe")).is_err().then_some(()));
}

#[test]
fn an_interrupt_still_writes_the_bundle() {
    let sandbox = Sandbox::default();
    sandbox.build("shapes.c", "-g -ldl");
    // To the whole group as a terminal does, and to the recorder alone.
    for (signal, whom, status) in [("INT", "-", 130), ("INT", "", 130), ("TERM", "", 143)] {
        // The tests themselves may be a background job, which ignores Ctrl-C.
        let mut command = sandbox.unprivileged("env");
        command.args("--default-signal=INT ./emberline record -- ./app server".split(' '));
        let mut recorder = Running::start(command.process_group(0).stderr(Stdio::null()));
        recorder.line_with("serving");
        sandbox.shell(&format!("rm -f profile.ember; kill -{signal} {whom}{}", recorder.0.id()));
        assert_eq!(recorder.0.wait().unwrap().code(), Some(status));
        assert!(sandbox.report("profile.ember").percent("warm_up", "total") > 0.0);
    }
}

#[test]
fn the_commands_status_and_streams_are_its_own() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("record -- sh -c");
    command
        .arg("cat; echo complaint >&2; exit 7")
        .stdin(std::fs::File::open(sandbox.write("input", "passed through")).unwrap());
    assert_eq!(Run::of(&mut command).fails(7, "complaint").stdout, "passed through");
    let nothing = sandbox.record("-F 1 -- true");
    assert_eq!((nothing.samples(), &nothing["quality"]["state"]), (0.0, &"insufficient_samples".into()));
}

#[test]
fn a_failure_to_start_destroys_nothing() {
    let sandbox = Sandbox::default();
    sandbox.write("profile.ember", "precious");
    sandbox.run("record -o absent/a.ember -- true").fails(125, "the folder absent does not exist");
    sandbox.run("record -- no-such-program").fails(127, "command not found");
    sandbox.run("record -- ./profile.ember").fails(126, "chmod +x");
    sandbox.run("record -o no/such/folder.ember -- touch ran").fails(125, "cannot write no/such/folder.ember");
    assert_eq!(sandbox.shell("ls -A; cat profile.ember").stdout, "emberline\nprofile.ember\nprecious");
}

#[test]
fn a_binary_rewritten_after_it_ran_keeps_its_names() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").write("run", "cp app mine; ./mine 0.5; : > mine\n");
    assert_eq!(sandbox.record("-- sh run").rows()[0]["function"], "heavy");
    // An old one is mapped, not copied. Its names are then unknown, and never another file's.
    sandbox.write("run", "cp app old; touch -d 2001-01-01 old; ./old 0.5; sleep 0.2; cp /bin/sh old\n");
    assert_eq!(sandbox.record("-- sh run").rows()[0]["function"], "[old]");
}

/// Its last samples are then still to be unwound, by tables that are gone.
#[test]
fn a_large_binary_that_is_emptied_as_it_ends_does_not_end_the_recording() {
    let sandbox = Sandbox::default();
    sandbox
        .write("stacks", String::from_iter((0..100_000).map(|number| format!("main;f{};g{number} 1\n", number % 99))));
    // An old file is mapped whatever its size.
    sandbox.write(
        "run",
        "cp emberline large; touch -d 2001-01-01 large; ./large report stacks >/dev/null; : > large; sleep 0.1\n",
    );
    for _ in 0..3 {
        sandbox.run("record -- sh run").succeeds();
    }
    let report = sandbox.report("profile.ember --process large");
    assert!(report.percent("[large]", "total") > 50.0);
    assert_has(&report["quality"].to_string(), "was overwritten during the recording");
}

#[test]
fn awkward_surroundings_do_not_hang_or_mislead() {
    let sandbox = Sandbox::default();
    Run::of(sandbox.unprivileged("env").args(["--ignore-signal=CHLD", "./emberline", "record", "--", "false"]))
        .fails(1, "Wrote");
    sandbox.write("run", "sleep 2 >/dev/null 2>&1 &\nsleep 0.2\n");
    assert!(sandbox.record("-- sh run").caveats().contains(&"left_running"));
    let report = sandbox.build("split.c", "-g -fno-asynchronous-unwind-tables").record("-- ./app 0.5");
    assert!(report.percent_of_stacks("main") > 95.0 && report.percent("[cut stack]", "total") < 5.0);
    sandbox.shell("echo first > log; ./emberline export profile.ember --format folded -o /dev/stdout >> log");
    assert!(sandbox.read("log").starts_with("first\n") && sandbox.read("log").contains(";heavy "));
}

#[test]
fn only_a_terminal_gets_the_progress_line() {
    let sandbox = Sandbox::default();
    assert!(!sandbox.build("split.c", "-g").run("record -- ./app 0.6").succeeds().stderr.contains('\x1b'));
    let on_terminal = Run::of(sandbox.unprivileged("script").env("TERM", "xterm").env("SHELL", "/bin/sh").args([
        "-qec",
        "./emberline record -- ./app 0.6",
        "/dev/null",
    ]));
    assert_has(&on_terminal.succeeds().stdout, " recording 0.");
}

#[test]
fn memory_does_not_grow_with_the_stack_copies() {
    let sandbox = Sandbox::default();
    // Some 15,000 samples of 32 KiB: half a gigabyte, if they were kept.
    sandbox
        .build("shapes.c", "-g -ldl")
        .write("run", "for i in 1 2 3 4 5 6; do ./app deep; done; grep VmHWM /proc/$PPID/status\n");
    let peak = sandbox.run("record --sampler perf -F 5000 -- sh run").succeeds().stdout;
    assert!(sandbox.report("profile.ember").samples() > 10_000.0);
    assert!(peak.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() < 150_000, "{peak}");
}
