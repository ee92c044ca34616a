//! Spans, held against a server's own clock.

use emberline_tests::*;

/// Records the server. Gives its own nanoseconds of the 20 slow requests, and of all 400.
fn record(sandbox: &Sandbox, arguments: &str) -> [f64; 2] {
    let printed = sandbox.build("requests.c", "-g").run(&format!("record --off-cpu {arguments}")).succeeds().stdout;
    let (slow, usual) = printed.trim().split_once(' ').unwrap();
    let [slow, usual] = [slow, usual].map(|ns| ns.parse::<f64>().unwrap());
    [slow, slow + usual]
}

#[track_caller]
fn assert_near(found: &serde_json::Value, expected: f64, share: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() <= share, "{found} is not {expected} ± {share}");
}

#[test]
fn the_slowest_calls_lead_to_the_line_that_differs_through_every_copy_of_the_bundle() {
    let sandbox = Sandbox::default();
    let [slow_ns, all_ns] = record(&sandbox, "--spans handle -- ./app");
    let by_span = sandbox.report("profile.ember --by span");
    assert_eq!((&by_span.row("handle")["count"], by_span.rows().len()), (&400.into(), 1));
    // The program's clock also has the parts of our stops that lie outside the spans.
    assert_near(&by_span.row("handle")["duration_ns"]["total"], all_ns, 0.15);
    assert_near(&by_span.row("handle")["total"], all_ns, 0.15);
    assert_eq!(by_span["calls"], serde_json::Value::Null);

    let line = sandbox.line_of("requests.c", "the slow line");
    assert_eq!(by_span.findings()[0], "slow_spans");
    assert_has(
        by_span["findings"][0]["message"].as_str().unwrap(),
        &format!("waiting (lock) at requests.c:{line} in refresh"),
    );

    sandbox.run("redact profile.ember --paths --arguments --host -o redacted.ember").succeeds();
    sandbox.run("export profile.ember --slowest 5 --format ember -o slow.ember").succeeds();
    sandbox.run("merge profile.ember -o merged.ember").succeeds();
    for choice in [
        "profile.ember --span handle --slowest 5",
        "redacted.ember --slowest 5",
        "merged.ember --slowest 5",
        "slow.ember",
    ] {
        let slowest = sandbox.report(&format!("{choice} --my-code"));
        assert_eq!(
            (&slowest["metric"]["name"], &slowest.rows()[0]["function"]),
            (&"wall".into(), &"refresh".into()),
            "{choice}"
        );
        assert_near(&slowest["total"], slow_ns, 0.1);
        assert!(slowest.percent("refresh", "total") > 80.0 && slowest.percent("between", "total") < 1.0, "{choice}");
    }
    sandbox.run("report profile.ember --span other").fails(1, "This file has: handle");
    sandbox.run("report profile.ember --slowest 0").fails(2, "from 0.01 to 100");
}

#[test]
fn markers_are_spans_to_the_nanosecond_and_a_bad_line_is_counted() {
    let sandbox = Sandbox::default();
    let [slow_ns, all_ns] = record(&sandbox, "-- ./app markers");
    let by_span = sandbox.report("profile.ember --by span");
    let row = by_span.row("GET /cart");
    assert_eq!((&row["count"], row["duration_ns"]["total"].as_f64()), (&400.into(), Some(all_ns)));
    assert_has(&by_span["quality"]["caveats"].to_string(), "1 line of markers did not count");
    assert_near(&sandbox.report("profile.ember --slowest 5")["total"], slow_ns, 0.1);

    sandbox.record("-- true");
    sandbox.run("report profile.ember --by span").fails(1, "this file has no spans");
}

#[test]
fn a_function_can_give_calls_and_spans_at_once() {
    let sandbox = Sandbox::default();
    record(&sandbox, "--spans handle --spans refresh --calls refresh --max-calls 5 -- ./app");
    let report = sandbox.report("profile.ember --by span");
    assert_eq!([&report.row("handle")["count"], &report.row("refresh")["count"]], [400, 20]);
    assert_eq!(report["calls"].as_array().unwrap().len(), 5);
}
