//! `watch`, and pushing to a stand-in for Pyroscope on loopback.

use base64::prelude::*;
use emberline_tests::*;
use serde_json::Value;
use std::sync::mpsc::{Receiver, channel};

fn windows(sandbox: &Sandbox) -> Vec<String> {
    sandbox.shell("ls w/2*.ember 2>/dev/null || true").stdout.lines().map(String::from).collect()
}

fn meta(sandbox: &Sandbox, file: &str) -> emberline_shared::profile::Meta {
    emberline_shared::formats::open(&std::fs::read(sandbox.path(file)).unwrap(), &|_| {}).unwrap().meta
}

/// Answers with these statuses in turn, then with 200. Gives the head and body of each request that it took.
fn answering(statuses: &'static [u16]) -> (String, Receiver<(String, Value)>) {
    let (sender, taken) = channel();
    let mut statuses = statuses.iter().copied();
    let url = stand_in(move |head, body| {
        let status = statuses.next().unwrap_or(200);
        if status == 200 {
            let _ = sender.send((head.to_string(), serde_json::from_slice(body).unwrap()));
        }
        (status, "{}")
    });
    (url, taken)
}

#[test]
fn windows_leave_no_gap_and_keep_the_source_that_was_built() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").write("hook", "echo \"$1 $2\" >> seen; echo changed > split.c");
    sandbox.shell("chmod a+w split.c");
    let mut watch = sandbox.command("watch --dir w --every 0.5 -F 999 --label version=7");
    Run::of(watch.args(["--on-bundle", "sh hook $HOME;x", "--", "./app", "2.2"])).succeeds();
    let files = windows(&sandbox);
    assert!(
        files.len() >= 5
            && sandbox.read("seen").lines().filter(|line| line.starts_with("$HOME;x /")).count() == files.len()
    );
    for pair in files.windows(2) {
        let [one, next] = [&pair[0], &pair[1]].map(|file| meta(&sandbox, file));
        assert_eq!(
            (one.started_unix_ms.unwrap() + 500, one.duration_ns),
            (next.started_unix_ms.unwrap(), Some(500_000_000))
        );
        assert_eq!((&*one.labels["service"], &*one.labels["version"]), ("app", "7"));
    }
    assert_eq!(sandbox.report(&files[3]).row("heavy")["source"], "likely");
    sandbox.run(&format!("merge {} -o all.ember", files.join(" "))).succeeds();
    let all = sandbox.report("all.ember");
    // A hypervisor can stretch the run, and the ring goes on sampling meanwhile. So its length limits the count.
    let recorded_ns: u64 = files.iter().map(|file| meta(&sandbox, file).duration_ns.unwrap()).sum();
    assert!((2130.0..recorded_ns as f64 / 1e6).contains(&all.samples()), "{} in {recorded_ns} ns", all.samples());
    assert!((2.13e9..2.26e9).contains(&all["total"].as_f64().unwrap()), "{}", all["total"]);
    assert!(all.percent_of_stacks("main") > 99.0);
}

#[test]
fn a_wait_goes_on_across_windows_and_only_old_windows_are_removed() {
    let sandbox = Sandbox::default();
    sandbox.shell_unprivileged("mkdir w; touch w/mine.ember w/19990101T000000.000Z.ember");
    sandbox.run("watch --dir w --every 0.2 --off-cpu --keep 3 -- sleep 1.1").succeeds();
    let files = windows(&sandbox);
    assert!(
        files.len() == 3
            && sandbox.path("w/mine.ember").exists()
            && !sandbox.path("w/19990101T000000.000Z.ember").exists()
    );
    assert_eq!(
        sandbox.report(&format!("{} --metric off-cpu --label wait=sleep", files[0]))["total"].as_f64(),
        Some(2e8)
    );
    for limit in ["--keep-bytes 1", "--keep-age 0.001"] {
        sandbox.run(&format!("watch --dir w --every 0.1 {limit} -- sleep 0.25")).succeeds();
        assert_eq!(windows(&sandbox).len(), 1, "{limit}");
    }
}

#[test]
fn it_follows_a_process_that_starts_again() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g");
    let start = || Running::start(sandbox.unprivileged("./app").arg("61.5"));
    let first = start();
    let mut watch = Running::start(&mut sandbox.command(&format!("watch --dir w --every 0.3 -p {}", first.0.id())));
    eventually("a window", || windows(&sandbox).pop());
    drop(first);
    let second = start();
    let is_second =
        |file: &String| sandbox.run(&format!("report {file} --process {}", second.0.id())).stdout.contains("heavy");
    eventually("a window of the second process", || windows(&sandbox).pop().filter(is_second));
    watch.terminate();
    assert!(watch.0.wait().unwrap().success());
}

#[test]
fn every_window_is_pushed_through_an_outage_and_a_restart() {
    let (sandbox, (url, taken)) = (Sandbox::default(), answering(&[503]));
    sandbox.build("split.c", "-g");
    let (down, _) = answering(&[500; 99]);
    assert_has(
        &sandbox.run(&format!("watch --dir w --push {down} -- ./app 0.3")).succeeds().stderr,
        "for the next start",
    );
    let mut watch = sandbox
        .command(&format!("watch --dir w --every 0.5 --service api --label commit=9f3 --push {url} -- ./app 1.3"));
    assert_has(&Run::of(watch.env("EMBERLINE_PUSH_TOKEN", "sesame")).succeeds().stderr, "Trying again in 1 s");
    let requests: Vec<_> = taken.try_iter().collect();
    assert!(requests.len() >= 4 && sandbox.shell("ls w/push-queue").stdout.is_empty());
    let (head, body) = &requests[1];
    ["POST /push.v1.PusherService/Push ", "Authorization: Bearer sesame"]
        .iter()
        .for_each(|phrase| assert_has(head, phrase));
    let labels: Vec<_> = body["series"][0]["labels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|label| [&label["name"], &label["value"]].map(|text| text.as_str().unwrap()))
        .collect();
    assert_eq!(labels, [["__name__", "process_cpu"], ["commit", "9f3"], ["service_name", "api"]]);
    sandbox.write(
        "pushed",
        BASE64_STANDARD.decode(body["series"][0]["samples"][0]["rawProfile"].as_str().unwrap()).unwrap(),
    );
    assert_eq!(sandbox.report("pushed")["total"], sandbox.report(&windows(&sandbox)[1])["total"]);

    sandbox.run(&format!("push pushed --url {url}")).succeeds();
    sandbox.run(&format!("push pushed --url {}", answering(&[400]).0)).fails(1, "answered 400");
}
