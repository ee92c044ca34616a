//! Comparisons and histories on the page.

use super::*;

#[test]
fn two_chosen_files_show_the_changed_line_with_its_cost() {
    let viewer = Viewer::new();
    viewer.sandbox.record_two_versions();
    viewer.visit(&viewer.site.url);
    let both = ["new.ember", "old.ember"].map(|name| viewer.sandbox.path(name).display().to_string()).join("\n");
    viewer.choose_file("input[type=file]", both.as_ref());
    viewer.wait_painted(1);
    viewer.expect(".verdict", "Regression");
    viewer.expect(".change-table tbody tr:nth-child(2)", "check");
    viewer.expect_frame(0.2, 5, "check");
    viewer.expect("[role=tooltip] .line.removed", "(30 + extra[1])");
    viewer.expect("[role=tooltip] .line.added", "(90 + extra[1])");
    viewer.expect("[role=tooltip] .line.added .cost", " ms");
    let (x, y) = viewer.frame(GRAPH, 0.2, 5);
    let pixel = format!(
        "(c => [...c.getContext('2d').getImageData({x} - c.getBoundingClientRect().x, {y} - c.getBoundingClientRect().y, 1, 1).data])(document.querySelector('canvas[role]'))"
    );
    let is_red = format!("(([red, , blue]) => red > blue + 60)({pixel})");
    viewer.wait(&is_red);

    viewer.hover((1.0, 1.0));
    viewer.click("button", "Before");
    viewer.expect_frame(0.45, 5, "parse");
    viewer.click("button", "Shares");
    viewer.expect(".change-table", "100.0%");
    viewer.click("button", "Swap sides");
    viewer.expect("h1", "new.ember (5 runs) → old.ember");
    viewer.wait(&format!("!{is_red}"));
    assert_eq!(viewer.errors(), [""; 0]);
}

/// A page that compares two files of folded stacks, in which `work` grows from 1,280 to 1,590.
fn comparing_two_files() -> Viewer {
    let viewer = Viewer::new();
    viewer.save_into(&viewer.sandbox.path(""));
    let files = [("old-acme", 1280), ("new-acme", 1590)].map(|(name, count)| {
        let stacks = format!("main;JS:*work /home/u/secret/a.js:2:15 {count}\n");
        viewer.sandbox.write(name, stacks).display().to_string()
    });
    viewer.visit(&viewer.site.url);
    viewer.choose_file("input[type=file]", files.join("\n").as_ref());
    viewer.wait_painted(1);
    viewer
}

#[test]
fn swapping_sides_exchanges_the_figures_and_saves_them_so() {
    let viewer = comparing_two_files();
    let expect_totals = |before: &str, after: &str, verdict: &str| {
        viewer.expect(".change-table tbody tr:first-child td:nth-of-type(1)", before);
        viewer.expect(".change-table tbody tr:first-child td:nth-of-type(2)", after);
        viewer.expect(".verdict .word", verdict);
    };
    expect_totals("1,280", "1,590", "Regression");
    viewer.click("button", "Swap sides");
    expect_totals("1,590", "1,280", "Pass");

    viewer.click("button", "Save the comparison");
    let saved = eventually("the saved comparison", || {
        let run = Run::of(viewer.sandbox.command("diff --json").arg("old-acme and new-acme.ember"));
        serde_json::from_str::<serde_json::Value>(&run.stdout).ok()
    });
    assert_eq!([&saved["total"]["before"], &saved["total"]["after"]], [1590.0, 1280.0]);
    assert_eq!(saved["sides"][0]["name"], "new-acme");

    viewer.click("button", "Swap sides");
    expect_totals("1,280", "1,590", "Regression");
    assert_eq!(viewer.errors(), [""; 0]);
}

#[test]
fn a_shared_comparison_loses_what_was_unticked_from_its_names_title_and_search() {
    let viewer = comparing_two_files();
    viewer.eval("location.hash = 'search=/home/u/secret'");
    viewer.wait("document.querySelector('#search').value === '/home/u/secret'");
    viewer.click("button", "Share");
    for disclosed in ["Title: old-acme and new-acme", "Search: /home/u/secret", "JS:*work /home/u/secret/a.js"] {
        viewer.expect(".disclosed", disclosed);
    }
    viewer.click(".parts label", "Full paths");
    viewer.click(".parts label", "Arguments");
    viewer.wait("!/secret|acme/.test(document.querySelector('.disclosed').textContent)");
    super::sharing::save(&viewer, "comparison.html");

    viewer.sandbox.run("export comparison.html --format ember -o inside.ember").succeeds();
    let page = viewer.sandbox.read("comparison.html");
    let heading = page.split("<link").next().unwrap();
    let everything = viewer.sandbox.unpacked("inside.ember") + heading;
    assert_has(&everything, "<title>comparison · Emberline</title>");
    assert_has(&everything, "JS:*work a.js:2:15");
    assert!(!everything.contains("secret") && !everything.contains("acme"), "{everything}");
    let compared = viewer.sandbox.run("diff comparison.html --json").succeeds().stdout;
    let total = &serde_json::from_str::<serde_json::Value>(&compared).unwrap()["total"];
    assert_eq!([&total["before"], &total["after"]], [1280.0, 1590.0]);
}

#[test]
fn ranges_of_a_history_are_merged_and_compared() {
    let viewer = Viewer::new();
    viewer.sandbox.build("split.c", "-g").run("watch --dir w --every 0.25 -- ./app 1.45").succeeds();
    let mut server = Running::start(&mut viewer.sandbox.command("view w --no-open"));
    viewer.open(&server.line_with("http://"));
    let drag = |from: f64, to: f64| {
        let [left, top, width, _] = viewer.bounds(".history-chart", "");
        viewer.stroke("mouse", 0, &[from, to].map(|share| (left + share * width, top + 20.0)));
    };
    drag(0.01, 0.3);
    viewer.click("button", "Merge");
    viewer.wait_painted(2);
    viewer.expect(".totals", "samples");
    drag(0.6, 0.99);
    viewer.click("button", "Compare");
    viewer.expect(".change-table", "heavy");
    viewer.expect("h1", "runs) → ");
}

#[test]
fn a_history_keeps_its_ranges_and_view_in_the_address_and_says_what_is_gone() {
    let viewer = Viewer::new();
    viewer.sandbox.build("split.c", "-g").run("watch --dir w --every 1 -- ./app 3.5").succeeds();
    let mut server = Running::start(&mut viewer.sandbox.command("view w --no-open"));
    viewer.open(&server.line_with("http://"));
    let shown = "[...document.querySelectorAll('.history-chart i')].flatMap((bar, at) => bar.matches('.shown') ? [at] : []).join()";
    viewer.wait("document.querySelector('.history-chart i:last-child.shown') !== null");
    viewer.expect(".history-shown", "Showing 20");

    // From the second window leftwards.
    let points = [2, 1].map(|place| {
        let [left, top, width, _] = viewer.bounds(&format!(".history-chart i:nth-child({place})"), "");
        (left + width / 2.0, top + 20.0)
    });
    viewer.stroke("mouse", 0, &points);
    viewer.wait("['a-from', 'a-to'].map(id => document.getElementById(id)?.selectedIndex).join() === '0,1'");
    viewer.click("button", "Merge");
    viewer.wait_painted(2);
    viewer.press("4");
    viewer.expect(".rows", "heavy");
    let totals = viewer.texts(".totals");
    let link = viewer.eval("location.href").as_str().unwrap().to_string();
    viewer.visit(&link);
    viewer.expect(".rows", "heavy");
    viewer.expect(".totals", &totals[0]);
    viewer.wait(&format!("{shown} === '0,1'"));

    viewer.sandbox.shell("rm $(ls w/*.ember | head -1)");
    viewer.click("button", "Merge");
    viewer.expect("[role=alert]", "is gone, since watch removes the oldest");
    viewer.open(&link);
    viewer.expect(".history-shown", "The windows of that link are gone");
}

#[test]
fn a_comparison_leads_with_its_answer_on_a_phone_too_and_downloads_by_sides() {
    let viewer = comparing_two_files();
    viewer.expect(".headline", "1.24× slower (1.14–1.36)");
    viewer.press("D");
    for (label, ending) in [("Folded", "folded"), ("pprof", "pb.gz")] {
        viewer.click("dialog[open] button", label);
        for (name, total) in [("old-acme-before", 1280.0), ("new-acme-after", 1590.0)] {
            let name = format!("{name}.{ending}");
            viewer.download(&viewer.sandbox.path(""), &name, || {});
            assert_eq!(viewer.sandbox.report(&name)["total"], total);
        }
    }
    viewer.press(keys::ESCAPE);
    viewer.click("button", "Before");
    viewer.press("D");
    viewer
        .download(&viewer.sandbox.path(""), "old-acme-before.ember", || viewer.click("dialog[open] button", "bundle"));
    assert_eq!(viewer.sandbox.report("old-acme-before.ember")["total"], 1280.0);
    viewer.sandbox.run("diff old-acme-before.ember").fails(1, "no comparison");
    viewer.press(keys::ESCAPE);

    viewer.resize(375, 667, 2.0);
    viewer.wait("document.querySelector('.chart').clientHeight >= 240");
    viewer.wait("(box => box.top >= 0 && box.bottom < innerHeight)(document.querySelector('.headline').getBoundingClientRect())");
}

#[test]
fn the_preview_shows_a_changed_line_far_above_the_hot_one() {
    let viewer = Viewer::new();
    let source = |rounds: u32, remark: &str| {
        let filler = "    prepare();\n".repeat(30);
        format!(
            "// {remark}\n\nvoid prepare(void);\n\nvoid work(void) {{\n    int rounds = {rounds};\n{filler}    while (rounds--) sum += rounds;\n}}\n"
        )
    };
    for (side, rounds) in [("old", 1000), ("new", 5000)] {
        viewer.sandbox.shell(&format!("mkdir {side}"));
        viewer.sandbox.write(&format!("{side}/a.c"), source(rounds, side));
        let profile = serde_json::json!({
            "nodes": [
                {"id": 1, "callFrame": {"functionName": "(root)", "url": "", "lineNumber": -1}, "children": [2]},
                {"id": 2, "callFrame": {"functionName": "work", "url": "a.c", "lineNumber": 4}, "hitCount": rounds,
                 "positionTicks": [{"line": 37, "ticks": rounds}]},
            ],
            "startTime": 0, "endTime": rounds * 1000, "samples": vec![2; rounds as usize], "timeDeltas": vec![1000; rounds as usize],
        });
        viewer.sandbox.write("file", profile.to_string());
        viewer.sandbox.run(&format!("import file --source-root {side} -o {side}.ember")).succeeds();
    }
    viewer.sandbox.run("diff old.ember new.ember -o both.ember").succeeds();
    viewer.show("both.ember", "");
    viewer.expect_frame(0.5, 1, "sum += rounds");
    viewer.expect("[role=tooltip] .line.removed", "int rounds = 1000;");
    viewer.expect("[role=tooltip] .line.added", "int rounds = 5000;");
    viewer.expect("[role=tooltip] .elsewhere ~ .line.added", "// new");
}

#[test]
fn the_file_at_fault_is_named_and_the_advice_is_for_the_page() {
    let viewer = Viewer::new();
    let bytes = r#"{"shared": {"frames": [{"name": "f"}]}, "profiles": [{"type": "sampled", "unit": "bytes", "samples": [[0]], "weights": [9]}]}"#;
    let [one, two, broken, heap] = [("one", STACKS), ("two", STACKS), ("broken", "\0\0"), ("heap", bytes)]
        .map(|(name, text)| viewer.sandbox.write(name, text));
    viewer.visit(&viewer.site.url);
    for (files, phrase) in [
        (&[&*one, &broken, &two][..], "the trouble is with broken"),
        (&[&one, &two, &heap], "the trouble is with heap"),
        (&[&one, &heap], "the second bytes in bytes"),
    ] {
        viewer.drop_files(files);
        viewer.expect("[role=alert]", phrase);
        assert!(!viewer.texts("[role=alert]").concat().contains("--"));
    }
}
