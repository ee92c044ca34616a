//! Pushing to a stand-in that has Pyroscope's limits, and asking a stand-in for a debuginfod server. Both are on loopback.

use base64::prelude::*;
use emberline_shared::formats::{self, Unpacked};
use emberline_shared::quality::Support;
use emberline_tests::*;
use std::sync::{Arc, Mutex};

/// What a server takes.
#[derive(Clone, Copy)]
struct Limits {
    burst_bytes: usize,
    rows: usize,
}

const DEFAULT_LIMITS: Limits = Limits { burst_bytes: 2 << 20, rows: 16_000 };

/// Gives its address, and the CPU time that it has taken. It fails on a service named `poison`.
fn pyroscope(limits: Limits) -> (String, Arc<Mutex<f64>>) {
    let taken_ns = Arc::new(Mutex::new(0.0));
    let sum = taken_ns.clone();
    let url = stand_in(move |_, body| {
        let request: serde_json::Value = serde_json::from_slice(body).unwrap();
        let series = &request["series"][0];
        let packed = BASE64_STANDARD.decode(series["samples"][0]["rawProfile"].as_str().unwrap()).unwrap();
        let profile = formats::open(&packed, &|_| {}).unwrap();
        if series["labels"].to_string().contains("poison") {
            (500, "internal")
        } else if Unpacked::of(&packed).unwrap().bytes.len() > limits.burst_bytes {
            (429, "push rate limit exceeded")
        } else if profile.streams[0].len() > limits.rows {
            (400, "the profile exceeds the samples count limit")
        } else {
            *sum.lock().unwrap() += Support::of_metric(&profile, "cpu").total;
            (200, "{}")
        }
    });
    (url, taken_ns)
}

/// A profile of CPU time with so many stacks. Gives its total.
fn write_large(sandbox: &Sandbox, stacks: usize) -> f64 {
    let writer = written::WRITERS.iter().find(|writer| writer.name == "otlp").unwrap();
    sandbox.write("large", (writer.write)(&written::Stacks::random(1, stacks, stacks, true)));
    sandbox.report("large --limit 1")["total"].as_f64().unwrap()
}

#[test]
fn a_profile_past_the_limits_arrives_in_parts_with_its_total() {
    let sandbox = Sandbox::default();
    for (stacks, limits) in [
        (60_000, DEFAULT_LIMITS),
        (2000, Limits { rows: 300, ..DEFAULT_LIMITS }),
        (2000, Limits { burst_bytes: 70_000, ..DEFAULT_LIMITS }),
    ] {
        let total = write_large(&sandbox, stacks);
        let (url, taken_ns) = pyroscope(limits);
        assert_has(&sandbox.run(&format!("push large --url {url}")).succeeds().stderr, " parts.");
        assert_eq!(*taken_ns.lock().unwrap(), total);
    }
}

#[test]
fn no_request_blocks_the_queue() {
    let sandbox = Sandbox::default();
    let total = write_large(&sandbox, 2000);
    sandbox.build("split.c", "-g").run("export large --format pprof -o packed").succeeds();
    let packed = BASE64_STANDARD.encode(std::fs::read(sandbox.path("packed")).unwrap());
    sandbox.shell_unprivileged("mkdir -p w/push-queue");
    // As an earlier release left them: one that is too large for the server, and one on which it fails.
    for (name, service) in [("1999-a", "large"), ("1999-b", "poison")] {
        let series = serde_json::json!({"labels": [{"name": "service_name", "value": service}], "samples": [{"rawProfile": packed}]});
        sandbox.write(&format!("w/push-queue/{name}.ember.json"), serde_json::json!({"series": [series]}).to_string());
    }
    let (url, taken_ns) = pyroscope(Limits { burst_bytes: 100_000, ..DEFAULT_LIMITS });
    let mut watch =
        Running::start(&mut sandbox.command(&format!("watch --dir w --every 0.3 --push {url} -- ./app 60")));
    eventually("the end of the failing request", || {
        sandbox.path("w/push-refused/1999-b.ember.json").exists().then_some(())
    });
    watch.terminate();
    assert_eq!(sandbox.shell("ls w/push-queue").stdout, "");
    sandbox.shell_unprivileged("./emberline merge w/2*.ember -o all.ember");
    assert_eq!(*taken_ns.lock().unwrap(), total + sandbox.report("all.ember")["total"].as_f64().unwrap());
}

#[test]
fn debuginfod_is_given_its_headers_and_a_miss_is_remembered_for_a_time() {
    let sandbox = Sandbox::default();
    let asked = Arc::new(Mutex::new(0));
    let count = asked.clone();
    let url = stand_in(move |head, _| {
        *count.lock().unwrap() += 1;
        if head.contains("Authorization: Bearer sesame") { (404, "") } else { (401, "") }
    });
    sandbox.build("split.c", "-s").write("headers", "Authorization: Bearer sesame\n");
    sandbox.run("record -- ./app 0.1").succeeds();
    let enrich = |headers: &str| {
        let mut command = sandbox.command("enrich profile.ember -o enriched.ember");
        let run = Run::of(command.env("DEBUGINFOD_URLS", &url).env("DEBUGINFOD_HEADERS_FILE", headers)).succeeds();
        (run.stderr, std::mem::take(&mut *asked.lock().unwrap()))
    };
    assert_has(&enrich("").0, "answered 401");
    let (said, first) = enrich("headers");
    assert!(first > 0 && !said.contains("answered"), "{said}");
    assert_eq!(enrich("headers").1, 0);
    sandbox.write(".cache/debuginfod_client/cache_miss_s", "0\n");
    assert!(enrich("headers").1 >= first);
}
