//! Spans, held against a server's own clock.

use emberline_tests::*;

/// The server's own nanoseconds.
struct Clock {
    /// Of the 20 slow requests, and of all 400, as their caller sees them.
    slow_ns: f64,
    all_ns: f64,
    /// Of all, from within the function, and so without our stops.
    inside_ns: f64,
}

fn record(sandbox: &Sandbox, arguments: &str) -> Clock {
    let printed = sandbox.build("requests.c", "-g").run(&format!("record --off-cpu {arguments}")).succeeds().stdout;
    let ns = Vec::from_iter(printed.split_whitespace().map(|ns| ns.parse::<f64>().unwrap()));
    Clock { slow_ns: ns[0], all_ns: ns[0] + ns[1], inside_ns: ns[2] }
}

#[track_caller]
fn assert_near(found: &serde_json::Value, expected: f64, share: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() <= share, "{found} is not {expected} ± {share}");
}

#[test]
fn the_slowest_calls_lead_to_the_line_that_differs_through_every_copy_of_the_bundle() {
    let sandbox = Sandbox::default();
    let Clock { slow_ns, all_ns, inside_ns } = record(&sandbox, "--spans handle -- ./app");
    let by_span = sandbox.report("profile.ember --by span");
    assert_eq!((&by_span.row("handle")["count"], by_span.rows().len()), (&400.into(), 1));
    let lasted_ns = by_span.row("handle")["duration_ns"]["total"].as_f64().unwrap();
    assert!((inside_ns..all_ns).contains(&lasted_ns), "{lasted_ns} is not between {inside_ns} and {all_ns}");
    assert_near(&by_span.row("handle")["total"], inside_ns, 0.15);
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
    let Clock { slow_ns, all_ns, .. } = record(&sandbox, "-- ./app markers");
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

#[test]
#[ignore = "needs Go: tests/run --all"]
fn a_goroutine_keeps_its_span_and_its_labels_on_whatever_thread_it_runs() {
    let sandbox = Sandbox::default();
    sandbox.add_workload("requests.go");
    sandbox.shell("GOCACHE=/tmp/emberline-test-go-cache go build -ldflags='-s -w' -o app requests.go");
    let printed = sandbox.run("record --off-cpu --spans handle -- ./app").succeeds().stdout;
    let [slow_ns, usual_ns] =
        [0, 1].map(|index| printed.split_whitespace().nth(index).unwrap().parse::<f64>().unwrap());
    let by_span = sandbox.report("profile.ember --by span");
    assert_eq!(by_span.row("main.handle")["count"], 400);
    assert_near(&by_span.row("main.handle")["duration_ns"]["total"], slow_ns + usual_ns, 0.1);
    let line = sandbox.line_of("requests.go", "the slow line");
    assert_has(
        by_span["findings"][0]["message"].as_str().unwrap(),
        &format!("waiting (suspended) at requests.go:{line} in main.refresh"),
    );
    let slowest = sandbox.report("profile.ember --span handle --slowest 5");
    assert_near(&slowest.row("main.refresh")["total"], slow_ns, 0.1);

    // Labels need no flag. Each route's requests do a known amount of work.
    sandbox.record("-- ./app");
    let computed = |label: &str| {
        sandbox.report(&format!("profile.ember --label {label}")).row("main.compute")["total"].as_f64().unwrap()
    };
    let heavy_share = computed("route=/heavy") / computed("pprof.run=x");
    assert!((heavy_share - 0.75).abs() < 0.08, "{heavy_share}");
}

#[test]
fn past_the_stated_rate_spans_are_sampled_to_the_end_and_the_result_says_so() {
    let sandbox = Sandbox::default();
    sandbox.write(
        "app.c",
        "#include <time.h>\n__attribute__((noipa)) void tiny(void) { __asm__ volatile(\"\"); }\n\
         int main(void) { for (int turn = 0; turn < 25000; turn++) tiny(); for (time_t end = time(0) + 3; time(0) < end;) tiny(); }",
    );
    sandbox.shell("gcc -O2 -g app.c -o app");
    let report = sandbox.record("--spans tiny -- ./app");
    assert!(report.caveats().contains(&"spans_limited"));
    sandbox.run("export profile.ember --format firefox -o spans.json").succeeds();
    let starts = sandbox.json("spans.json")["threads"][0]["markers"]["startTime"].clone();
    let starts = Vec::from_iter(starts.as_array().unwrap().iter().map(|ms| ms.as_f64().unwrap()));
    let in_last_second = starts.iter().filter(|&&ms| ms > starts[starts.len() - 1] - 1000.0).count();
    assert!((700..=1100).contains(&in_last_second), "{in_last_second} of {}", starts.len());
}

#[test]
fn spans_come_from_traces_and_markers_and_go_to_firefox() {
    let sandbox = Sandbox::default();
    let figures = |file: &str, name: &str| {
        let row = sandbox.report(&format!("{file} --by span")).row(name).clone();
        [&row["count"], &row["duration_ns"]["total"], &row["duration_ns"]["max"]].map(|figure| figure.as_u64().unwrap())
    };
    sandbox.write(
        "trace.json",
        r#"[{"ph":"X","name":"request","pid":1,"tid":1,"ts":0,"dur":100},{"ph":"X","name":"parse","pid":1,"tid":1,"ts":10,"dur":30},
            {"ph":"B","name":"request","pid":1,"tid":2,"ts":50},{"ph":"X","name":"query","pid":1,"tid":2,"ts":60,"dur":800},
            {"ph":"E","pid":1,"tid":2,"ts":950}]"#,
    );
    sandbox.run("export trace.json --format firefox -o firefox.json").succeeds();
    for file in ["trace.json", "firefox.json"] {
        assert_eq!(figures(file, "request"), [2, 1_000_000, 900_000], "{file}");
    }
    let slowest = sandbox.report("trace.json --span request --slowest 50");
    assert_eq!([&slowest["total"], &slowest.row("query")["total"]], [900.0, 800.0]);

    // An interval, an instant, and a start with its end.
    sandbox.write(
        "gecko.json",
        r#"{"meta":{"startTime":1},"threads":[{"name":"main","stringTable":["Reflow"],
            "samples":{"schema":{"stack":0,"time":1},"data":[[0,2],[0,9]]},
            "stackTable":{"schema":{"prefix":0,"frame":1},"data":[[null,0]]},"frameTable":{"schema":{"location":0},"data":[[0]]},
            "markers":{"schema":{"name":0,"startTime":1,"endTime":2,"phase":3,"data":4},
                       "data":[[0,1,3,1,{"type":"Text"}],[0,4,null,0],[0,5,null,2],[0,null,12,3]]}}]}"#,
    );
    assert_eq!(figures("gecko.json", "Reflow"), [2, 9_000_000, 7_000_000]);
}
