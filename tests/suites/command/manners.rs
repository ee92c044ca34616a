//! A recorded program, and the files around it, fare as they would have without the recorder.

use emberline_tests::*;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

/// Records `signals.c`, sends a signal to the recorder or to its group, and gives the count that the program prints.
fn count_signal(sandbox: &Sandbox, signal: i32, to_group: bool, mode: &str) -> String {
    let mut command = sandbox.command(&format!("record -- ./app {signal} {mode}"));
    let mut recorder = Running::start(command.process_group(0).stdin(Stdio::piped()).stderr(Stdio::null()));
    recorder.line_with("ready");
    let pid = recorder.0.id();
    if to_group && mode.is_empty() {
        // The recorder is held until the program has had the signal, so that a second one cannot merge with it.
        sandbox.shell(&format!("rm -f profile.ember; kill -STOP {pid}; kill -{signal} -{pid}"));
        recorder.line_with("received");
        sandbox.shell(&format!("kill -CONT {pid}"));
    } else {
        sandbox.shell(&format!("rm -f profile.ember; kill -{signal} {}{pid}", if to_group { "-" } else { "" }));
        recorder.line_with("received");
    }
    std::thread::sleep(Duration::from_millis(400));
    drop(recorder.0.stdin.take());
    let count = recorder.line_with("count");
    assert_eq!(recorder.0.wait().unwrap().code(), Some(0), "signal {signal}");
    assert!(sandbox.path("profile.ember").exists());
    count
}

#[test]
fn a_signal_arrives_once_whoever_it_was_sent_to() {
    let sandbox = Sandbox::default();
    sandbox.build("signals.c", "");
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGRTMIN() + 1] {
        assert_eq!(count_signal(&sandbox, signal, true, ""), "count 1", "signal {signal} to the group");
        assert_eq!(count_signal(&sandbox, signal, false, ""), "count 1", "signal {signal} to the recorder");
    }
    assert_eq!(count_signal(&sandbox, libc::SIGINT, true, "apart"), "count 1");
}

#[test]
fn every_run_inherits_the_signals_and_limits_that_the_recorder_did() {
    let sandbox = Sandbox::default();
    let show = "grep -hE 'Sig(Ign|Blk)|open files' /proc/self/status /proc/self/limits";
    for setting in ["--ignore-signal", "--default-signal", "--ignore-signal=PIPE --block-signal=USR1,CHLD"] {
        let run = |recorder| sandbox.shell_unprivileged(&format!("ulimit -Sn 300; env {setting} {recorder} {show}"));
        assert_eq!(run("./emberline record --repeat 2 --").stdout, run("").stdout.repeat(2), "{setting}");
    }
}

#[test]
fn ctrl_c_passes_a_background_job_by() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "").write("job", "sleep 0.2; kill -INT 0; ./app 0.5");
    let mut command = sandbox.unprivileged("env");
    command.args("--ignore-signal=INT ./emberline record -- sh job".split(' ')).process_group(0);
    Run::of(&mut command).succeeds();
    assert!(sandbox.report("profile.ember").samples() > 400.0);
}

#[test]
fn job_control_works_on_a_terminal() {
    let sandbox = Sandbox::default();
    sandbox.write("keyboard", "touch ready; read line; echo \"read $line\"");
    // An editor reads Ctrl-Z as a key, and then stops itself.
    sandbox.write("editor", "kill -TSTP $$; echo resumed");
    let job = |name| format!("./emberline record -- sh {name}; echo \"stopped $?\" > {name}.log; fg >> {name}.log\n");
    sandbox.write("session", format!("set -m\n{}{}touch done", job("keyboard"), job("editor")));
    let mut command = sandbox.unprivileged("script");
    command.env("SHELL", "/bin/sh").args(["-qec", "bash session", "/dev/null"]).stdin(Stdio::piped());
    let mut terminal = Running::start(&mut command);
    let mut keys = terminal.0.stdin.take().unwrap();
    let wait_for = |name| eventually(name, || sandbox.path(name).exists().then_some(()));
    wait_for("ready");
    keys.write_all(b"\x1a").unwrap();
    wait_for("keyboard.log");
    keys.write_all(b"on\n").unwrap();
    wait_for("done");
    let mut screen = String::new();
    terminal.0.stdout.take().unwrap().read_to_string(&mut screen).unwrap();
    assert_has(&screen, "read on");
    assert_has(&screen, "resumed");
    assert_eq!(screen.matches("Wrote profile.ember").count(), 2, "{screen}");
    for log in ["keyboard.log", "editor.log"] {
        assert_has(&sandbox.read(log), "stopped 148");
    }
}

#[test]
fn a_child_that_outlives_the_recording_still_works() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "later",
        "node -e 1; read line < go
        java -version 2> java.log && echo java
        node -p 'Buffer.alloc(1e8).length + process.execArgv.filter(flag => flag.startsWith(\"--perf\")).join()'
        touch done",
    );
    sandbox.write("start", "sh later > later.log 2>&1 &");
    sandbox.shell_unprivileged("mkdir tmp; mkfifo go; TMPDIR=$PWD/tmp ./emberline record --memory -- sh start");
    let list = || sandbox.shell("find tmp -type f -printf '%p %s\\n'").stdout;
    let kept = list();
    // Another recording must not take the files away while they are needed.
    sandbox.shell_unprivileged("TMPDIR=$PWD/tmp ./emberline record -- true; echo > go");
    eventually("the child ends", || sandbox.path("done").exists().then_some(()));
    assert_eq!(sandbox.read("later.log"), "java\n100000000\n", "{}", sandbox.read("java.log"));
    assert_eq!(list(), kept);
    eventually("a later recording tidies up", || {
        let left = sandbox.shell_unprivileged("TMPDIR=$PWD/tmp ./emberline record -- true; ls tmp").stdout;
        left.is_empty().then_some(())
    });
}

#[test]
fn no_output_overwrites_the_program() {
    let sandbox = Sandbox::default();
    sandbox.shell_unprivileged("mkdir bin; cp /bin/true bin/tool; ln -s bin/tool link; echo : > job");
    for arguments in [
        "-o bin/tool -- bin/tool",
        "-o link -- bin/tool",
        "-o bin/tool -- ./link",
        "-o bin/tool -- tool",
        "-o bin/tool -- nice tool",
        "--json-status bin/tool -- tool",
        "-o job -- sh job",
        "-o both --json-status ./both -- tool",
    ] {
        let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
        Run::of(sandbox.command(&format!("record {arguments}")).env("PATH", path)).fails(2, "would overwrite");
    }
    assert_eq!(sandbox.shell("cmp bin/tool /bin/true; cat job").stdout, ":\n");
}

#[test]
fn a_named_pipe_gets_one_bundle_or_is_refused() {
    let sandbox = Sandbox::default();
    let record = "timeout -s KILL 20 ./emberline record";
    sandbox.build("split.c", "").shell_unprivileged("mkfifo pipe");
    for option in ["-o", "--json-status"] {
        let script = format!("{record} {option} pipe -- touch ran");
        Run::of(sandbox.unprivileged("sh").args(["-c", &script])).fails(125, "nothing reads");
    }
    assert!(!sandbox.path("ran").exists());
    sandbox.shell_unprivileged(&format!("timeout 20 cat pipe > read & {record} -o pipe --repeat 3 -- ./app 0.2; wait"));
    assert!(sandbox.report("read").samples() > 500.0);
    assert_eq!(sandbox.shell("unzip -tq read 2>&1").stdout.lines().count(), 1);
    sandbox.run("record --open -o pipe -- true").fails(2, "regular file");
}

#[test]
fn each_run_gets_the_same_input_or_the_user_is_told() {
    let sandbox = Sandbox::default();
    sandbox.write("input", "skipped\nkept\n");
    let from_file = sandbox.shell_unprivileged("{ read line; ./emberline record --repeat 3 -- cat; } < input");
    assert_eq!(from_file.stdout, "kept\n".repeat(3));
    assert!(!from_file.stderr.contains("same input"));
    let from_pipe = sandbox.shell_unprivileged("cat input | ./emberline record --repeat 3 -- cat");
    assert_has(&from_pipe.stderr, "cannot give each run the same input");
}

#[test]
fn a_full_disk_is_named_and_nothing_is_promised_that_was_not_kept() {
    let sandbox = Sandbox::default();
    let on_full_disk = |command: &str| {
        let fill = "mkdir -p small; mount -t tmpfs -o size=8k none small; head -c 8192 /dev/zero > small/filler";
        sandbox.write("full", format!("{fill}; TMPDIR=$PWD/small {command}; echo $?; ls small"));
        sandbox.shell_unprivileged("unshare --user --map-root-user --mount sh full")
    };
    sandbox.build("split.c", "");
    let lost = on_full_disk("./emberline record -o small/out -- ./app 0.1");
    assert_has(&lost.stderr, "No space left on device");
    assert_has(&lost.stderr, "the recording is lost");
    assert_eq!(lost.stdout, "125\nfiller\n");

    let said = on_full_disk("./emberline record --memory -- ./app 0.1").stderr;
    assert_has(&said, "small is full");
    assert_has(&sandbox.report("profile.ember")["quality"].to_string(), "no room for the sampler");
}
