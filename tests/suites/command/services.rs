//! `-p` on a service: several processes, and workers that were there before.

use emberline_tests::*;

/// A master that only waits, and a worker for each of its arguments, which spins in a function of that name.
const SERVER: &str = "import os, sys
for name in sys.argv[1:]:
    if os.fork() == 0:
        exec(f'def {name}(master):\\n    while os.getppid() == master: sum(range(9999))\\n{name}(os.getppid())')
        os._exit(0)
print('ready', flush=True)
os.wait()
";

fn start_server(sandbox: &Sandbox, workers: &[&str]) -> Running {
    let mut server = Running::start(sandbox.unprivileged("/usr/bin/python3").args(["-c", SERVER]).args(workers));
    server.line_with("ready");
    server
}

/// The CPU time of a process's children, by the kernel's count.
fn workers_ns(master: &Running) -> f64 {
    let pid = master.0.id();
    let read = |path: String| std::fs::read_to_string(path).unwrap();
    let time_of = |worker| read(format!("/proc/{worker}/schedstat")).split(' ').next().unwrap().parse::<f64>().unwrap();
    read(format!("/proc/{pid}/task/{pid}/children")).split_whitespace().map(time_of).sum()
}

#[test]
fn the_workers_of_several_masters_are_sampled() {
    let sandbox = Sandbox::default();
    let one = start_server(&sandbox, &["serve", "index"]);
    let other = start_server(&sandbox, &["mail"]);
    let first = one.0.id();
    let second = other.0.id();
    for options in [format!("-p {first},{second}"), format!("--sampler stop -p {first} -p {second} -p {first}")] {
        let before = [workers_ns(&one), workers_ns(&other)];
        let report = sandbox.record(&format!("{options} -d 3"));
        let used = [workers_ns(&one) - before[0], workers_ns(&other) - before[1]];
        let all_ns = used[0] + used[1];
        // The workers also run while the recorder starts and writes.
        assert!((0.6 * all_ns..all_ns).contains(&report["total"].as_f64().unwrap()), "{all_ns}: {}", report["total"]);
        let found = report.percent("mail", "total");
        assert!((found - 100.0 * used[1] / all_ns).abs() < 7.0, "{found} for {used:?}");
        assert!(report.percent("serve", "total") + report.percent("index", "total") + found > 90.0, "{}", report.0);
    }
    sandbox.run(&format!("record -p {first},4194304")).fails(125, "4194304");
}

#[test]
fn the_recorder_is_not_sampled_as_a_child_of_its_shell() {
    let sandbox = Sandbox::default();
    sandbox.shell_unprivileged("timeout 2 sh -c 'while :; do :; done' & ./emberline record -d 1 -p $$; wait");
    let report = sandbox.report("profile.ember");
    assert!(report.samples() > 100.0 && !report.0.to_string().contains("emberline::"), "{}", report.0);
}

#[test]
fn watch_takes_in_the_heir_of_one_service_while_another_runs_on() {
    let sandbox = Sandbox::default();
    let steady = start_server(&sandbox, &["serve"]);
    let restarted = start_server(&sandbox, &["mail"]);
    let pids = format!("{},{}", steady.0.id(), restarted.0.id());
    let mut watch = Running::start(&mut sandbox.command(&format!("watch --dir out --every 0.5 -p {pids}")));
    let wait_for_window_with = |pid: u32| {
        let worker = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
        eventually("a window has both workers", || {
            let newest = std::fs::read_dir(sandbox.path("out")).ok()?.flatten().map(|entry| entry.path());
            let newest = newest.filter(|path| path.extension().is_some_and(|ending| ending == "ember")).max()?;
            let profile = emberline_shared::bundle::read(&std::fs::read(&newest).unwrap(), &|_| {}).unwrap();
            let has_worker = profile.processes.rows().iter().any(|process| process.pid == worker.trim().parse().ok());
            let report = sandbox.report(newest.to_str().unwrap());
            (has_worker && ["serve", "mail"].iter().all(|name| report.percent(name, "total") > 20.0)).then_some(())
        });
    };
    wait_for_window_with(restarted.0.id());
    drop(restarted);
    let heir = start_server(&sandbox, &["mail"]);
    wait_for_window_with(heir.0.id());
    watch.terminate();
}
