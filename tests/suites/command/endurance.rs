//! Running processes, and recordings that something goes wrong with.

use emberline_tests::*;
use std::time::Duration;

#[test]
fn a_running_process_is_sampled_in_all_its_threads_and_left_unharmed() {
    let sandbox = Sandbox::default();
    sandbox.write("a.c", "#include <pthread.h>\n#include <stdio.h>\n#include <unistd.h>\nvolatile long n;\nvoid *early(void *p) { for (;;) n++; }\nvoid *late(void *p) { for (;;) n--; }\n\
                          int main() { pthread_t t; pthread_create(&t, 0, early, 0); puts(\"up\"); fflush(stdout); usleep(500000); pthread_create(&t, 0, late, 0); pause(); }");
    sandbox.shell("gcc -O2 -g -pthread a.c -o app");
    let mut target = Running::start(&mut sandbox.unprivileged("./app"));
    target.line_with("up");
    sandbox.shell("rm app");
    let report = sandbox.record(&format!("-p {} -d 1.5", target.0.id()));
    assert!(report.percent("early", "self") > 30.0 && report.percent("late", "self") > 15.0, "{}", report.0);
    assert!(report["total"].as_f64() < Some(3.1e9), "no thread counts twice");
    assert!(target.0.try_wait().unwrap().is_none());

    sandbox.run("record -p 4194303 -d 1").fails(125, "there is no process 4194303");
    sandbox.run("record -p 1 -d 1").fails(125, "may not profile process 1");
}

#[test]
fn attaching_ends_with_the_process() {
    let sandbox = Sandbox::default();
    let target = Running::start(sandbox.build("split.c", "-g").unprivileged("./app").arg("2"));
    sandbox.record(&format!("-p {}", target.0.id())).assert_share("heavy", 60.0, 6.0);
}

#[test]
fn thousands_of_short_processes_and_a_pid_namespace() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").write(
        "build",
        "for i in $(seq 2000); do /bin/true; done; unshare --user --map-root-user --pid --fork --mount ./app 0.5",
    );
    let report = sandbox.record("-- sh build");
    assert!(
        report["quality"]["lost_samples"] == 0
            && (0.2e9..0.4e9).contains(&report.row("heavy")["self"].as_f64().unwrap())
    );
}

#[test]
fn a_killed_recorder_leaves_a_spool_that_lacks_under_a_second() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").write("profile.ember", "the old one");
    let mut recorder = Running::start(&mut sandbox.command("record -- ./app 2.5"));
    eventually("the spool", || sandbox.path("profile.ember.spool").exists().then_some(()));
    std::thread::sleep(Duration::from_secs(2));
    recorder.0.kill().unwrap();
    assert_eq!(sandbox.read("profile.ember"), "the old one");
    std::thread::sleep(Duration::from_secs(1));
    sandbox.shell_unprivileged("head -c 3000 profile.ember.spool > cut.spool");
    sandbox.run("recover profile.ember.spool -o profile.ember").succeeds();
    let report = sandbox.report("profile.ember");
    assert!(
        report["total"].as_f64() > Some(1e9)
            && report.caveats().contains(&"recovered")
            && !sandbox.path("profile.ember.spool").exists()
    );
    report.assert_share("heavy", 60.0, 7.0);
    assert_eq!(report.row("heavy")["source"], "likely");
    sandbox.run("recover cut.spool -o cut.ember").succeeds();
    sandbox.run("recover split.c -o cut.ember").fails(1, "it is no spool");
}

#[test]
fn a_crash_and_a_full_disk_end_with_what_can_be_saved() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").write("crash", "./app 0.2; kill -SEGV $$");
    sandbox.run("record -- sh crash").fails(139, "crashed (SIGSEGV)");
    assert!(sandbox.report("profile.ember").samples() > 100.0);

    sandbox.write("full", "mkdir small spare; mount -t tmpfs -o size=8k none small; echo old > small/p; TMPDIR=$PWD/spare ./emberline record -o small/p -- ./app 1 || echo $?; ls small; cat small/p; mv spare/*.ember saved");
    let run = sandbox.shell_unprivileged("unshare --user --map-root-user --mount sh full");
    assert_has(&run.stderr, "No space left on device");
    assert_eq!(run.stdout, "125\np\nold\n");
    assert!(sandbox.report("saved").samples() > 900.0);
}
