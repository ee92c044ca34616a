//! `diff`, its gate, and `record --repeat`.

use emberline_tests::*;
use serde_json::Value;

fn json(run: Run) -> Value {
    serde_json::from_str(&run.stdout).expect(&run.stderr)
}

#[test]
fn a_slower_line_in_another_build_at_another_rate_fails_the_gate() {
    let sandbox = Sandbox::default();
    sandbox.record_two_versions();
    let compared = json(sandbox.run("diff old.ember new.ember --fail-above 5 --json -o both.ember").fails(3, ""));
    let first = &compared["rows"][0];
    assert_eq!(
        (&compared["verdict"], &first["function"], &first["significant"]),
        (&"regression".into(), &"check".into(), &true.into())
    );
    assert!((2.5..3.5).contains(&(first["after"].as_f64().unwrap() / first["before"].as_f64().unwrap())), "{first}");
    assert_eq!(compared["sides"][1]["runs"], 5);
    assert_eq!(json(sandbox.run("diff both.ember --json").succeeds())["rows"], compared["rows"]);
    assert!(sandbox.report("both.ember").caveats().contains(&"comparison"));
    sandbox.run("diff both.ember old.ember").fails(1, "a comparison already");

    let comment = sandbox.run("diff old.ember new.ember --format markdown").succeeds().stdout;
    let line =
        |sign: &str| comment.lines().find(|line| line.starts_with(sign) && line.contains("STIR")).expect(&comment);
    assert!(line("-").contains("(30 +") && line("+").contains("(90 +") && line("+").contains(" ms "), "{comment}");
    sandbox.run("diff new.ember old.ember --fail-above 30").succeeds();
}

#[test]
fn too_little_is_inconclusive_and_says_how_much_more() {
    let sandbox = Sandbox::default();
    sandbox.write("a", "main;f 60\nmain;`g`|@everyone\x1b[2J 40\n");
    let run = sandbox.run("diff a a --fail-above 5 --format markdown").fails(4, "");
    ["times as much", "one run a side", "`'g'\\|@everyone"].iter().for_each(|phrase| assert_has(&run.stdout, phrase));
    assert!(!run.stdout.contains('\x1b'));
    sandbox.run("diff a a --fail-above nan").fails(2, "percentage");
    sandbox.run("diff a").fails(1, "Give two");
}

#[test]
fn waits_compare_on_wall_and_other_units_as_shares() {
    let sandbox = Sandbox::default();
    sandbox.run("record --off-cpu -o a.ember -- sleep 0.1").succeeds();
    sandbox.run("record --off-cpu -o b.ember -- sleep 0.4").succeeds();
    let total = &json(sandbox.run("diff a.ember b.ember --metric wall --fail-above 50 --json").fails(3, ""))["total"];
    assert!(
        (2.5e8..3.5e8).contains(&(total["after"].as_f64().unwrap() - total["before"].as_f64().unwrap())),
        "{total}"
    );

    sandbox.build("split.c", "-g").record("-- ./app 1");
    sandbox.write("other", "heavy 3000\nmedium 6000\nlight 1000\n");
    let compared = json(sandbox.run("diff profile.ember other --json").succeeds());
    assert_eq!((&compared["metric"]["unit"], &compared["rows"][0]["function"]), (&"percent".into(), &"medium".into()));
}

#[test]
fn a_failed_run_is_the_last_of_a_repeat() {
    let sandbox = Sandbox::default();
    sandbox.write("twice", "echo >> count; [ $(wc -l < count) -lt 2 ] || exit 7");
    sandbox.run("record --repeat 4 -- sh twice").fails(7, "run 2 of 4");
    assert_eq!(sandbox.read("count").len(), 2);
}

#[test]
fn the_gate_keeps_its_status_when_nobody_reads() {
    let sandbox = Sandbox::default();
    sandbox.write("before", "main;f 50000\n");
    sandbox.write("after", "main;f 90000\n");
    for format in ["table", "json", "markdown"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = sandbox.unprivileged("./emberline");
        command.args(["diff", "before", "after", "--fail-above", "5", "--format", format]).stdout(writer);
        assert_eq!(command.status().unwrap().code(), Some(3), "{format}");
    }
}

#[test]
fn a_side_that_could_not_sample_the_kernel_is_judged_by_its_total() {
    let sandbox = Sandbox::default();
    sandbox.build("planted.c", "-g");
    sandbox.run("record --sampler stop -o stop.ember -- ./app kernel 100").succeeds();
    sandbox.run("record --sampler perf -o ring.ember -- ./app kernel 400").succeeds();
    let compared = json(sandbox.run("diff stop.ember ring.ember --fail-above 5 --json").fails(3, ""));
    assert_eq!(compared["change"], "slower");
    assert_has(compared["message"].as_str().unwrap(), "The total");
    assert_has(&compared["caveats"].to_string(), "one by perf's ring, and one by stopping threads");
}

#[test]
fn a_comparison_is_exported_by_its_sides() {
    let sandbox = Sandbox::default();
    for (name, count) in [("a1", 100), ("a2", 101), ("b", 300)] {
        sandbox.write(name, format!("main;f {count}\n"));
    }
    sandbox.run("diff a1 b -o ./a1").fails(1, "would overwrite");
    sandbox.run("diff --before a1 a2 --after b -o both.ember").succeeds();
    for (format, ending) in
        [("folded", "folded"), ("pprof", "pb.gz"), ("speedscope", "json"), ("firefox", "firefox.json")]
    {
        let run = sandbox.run(&format!("export both.ember --format {format} -o v1.2.{ending}")).succeeds();
        assert!(
            !run.stderr.contains("added up") && !sandbox.path(&format!("v1.2.{ending}")).exists(),
            "{}",
            run.stderr
        );
        let totals = ["before", "after"].map(|side| sandbox.report(&format!("v1.2-{side}.{ending}"))["total"].clone());
        assert_eq!(totals, [100.5, 300.0], "{format}");
    }
    sandbox.run("export both.ember --format folded -o -").fails(1, "--label side=before");
    sandbox.run("export both.ember --format ember --label side=after -o after.ember").succeeds();
    assert!(!sandbox.report("after.ember").caveats().contains(&"comparison"));
    let again = json(sandbox.run("diff a1 after.ember --json").succeeds());
    assert_eq!([&again["total"]["before"], &again["total"]["after"]], [100.0, 300.0]);
    assert_has(&sandbox.run("export b --drop f --format pprof -o empty").succeeds().stderr, "no samples to export");
}
