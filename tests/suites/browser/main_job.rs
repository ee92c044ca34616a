use super::*;

#[test]
fn record_delete_the_source_drop_the_bundle_hover_and_read_the_hot_line() {
    let viewer = Viewer::new();
    let sandbox = &viewer.sandbox;
    let report = sandbox.build("split.c", "-g").record("-- ./app 1.5");
    let hot_line = sandbox.line_of("split.c", "the hot line");
    sandbox.shell("rm split.c app");
    viewer.visit(&viewer.site.url);
    viewer.expect("main", "Drop a profile here");
    viewer.drop_file(&sandbox.path("profile.ember"));
    viewer.wait_painted(1);

    // How deep `main` lies depends on the C library.
    let hovered = |row: &u32| {
        viewer.hover(viewer.frame(GRAPH, 0.3, *row));
        viewer.expect(TOOLTIP, "Total");
        viewer.settle();
        viewer.texts("[role=tooltip] .full-name") == ["heavy"]
    };
    let row = (1..9).find(hovered).expect("no frame of heavy");
    viewer.expect("[role=tooltip] .hot", &format!("{hot_line} STIR(state, 6000000); // the hot line"));
    viewer.expect("[role=tooltip] .hot .comment", "// the hot line");
    viewer.expect(TOOLTIP, &format!("Total {:.1}%", report.percent("heavy", "total")));
    viewer.expect("[role=tooltip] .trust", "likely");

    viewer.expect(TOOLTIP, "Alt/Option hides the source");
    viewer.press(keys::ALT);
    viewer.expect_none("[role=tooltip] .hot");
    viewer.press(keys::ALT);
    viewer.expect_frame(0.3, row - 1, "state = heavy(state);");
    viewer.expect("[role=tooltip] .hot", "state = heavy(state);");

    viewer.click_at(viewer.frame(GRAPH, 0.3, row));
    viewer.expect(".panel .hot", &format!("{hot_line} STIR(state, 6000000)"));
    viewer.expect(".panel .lines", "#include <stdio.h>");
    viewer.expect_frame(0.95, row, "// the hot line");

    let requests = viewer.requests();
    assert!(requests.iter().any(|url| url.ends_with(".wasm")));
    assert_eq!(
        requests
            .iter()
            .find(|url| !url.starts_with(&viewer.site.url) && !url.starts_with("data:") && !url.starts_with("blob:")),
        None
    );
    assert_eq!(viewer.errors(), [""; 0]);
}

#[test]
fn the_source_panel_leads_from_line_to_line_to_callee_and_machine_code() {
    let viewer = Viewer::new();
    let report = viewer.sandbox.build("split.c", "-g").record("-- ./app 1.5");
    let share = |function| format!("{:.1}%", report.percent(function, "total"));
    viewer.show("profile.ember", "tab=functions");
    viewer.click(".row .label", "one_round");
    viewer.expect(".panel .hot", "state = heavy(state);");
    viewer.press("]");
    viewer.expect(
        ".panel .hot",
        &format!("{} {} state = medium(state);", share("medium"), viewer.sandbox.line_of("split.c", "= medium(")),
    );
    assert!(viewer.texts(".heat-strip i").len() >= 6, "all call paths heat the whole file");
    viewer.click(".panel .hot .callee", "medium");
    viewer.expect(".panel .hot", "STIR(state, 3000000);");
    viewer.press("A");
    viewer.expect(".panel .facts", "this call path");
    assert!(viewer.texts(".heat-strip i").len() <= 3);

    viewer.press("a");
    viewer.expect(".assembly .origin", "STIR(state, 3000000);");
    viewer.expect(".assembly code", if cfg!(target_arch = "x86_64") { "imul" } else { "madd" });
    let costs: Vec<f64> =
        viewer.texts(".assembly .cost").iter().filter_map(|cost| cost.trim_end_matches('%').parse().ok()).collect();
    assert!(
        (costs.iter().sum::<f64>() - report.percent("medium", "total")).abs() <= 0.05 * costs.len() as f64 + 0.01,
        "{costs:?}"
    );
}

#[test]
fn the_demo_has_a_verdict_and_findings_that_lead_to_the_line() {
    let viewer = Viewer::new();
    viewer.visit(&viewer.site.url);
    viewer.click("a", "Try the demo");
    viewer.wait_painted(1);
    let report = viewer.sandbox.report("demo.ember");
    viewer.expect(".badge", &format!("±{:.1} points", report["quality"]["half_width_percent"].as_f64().unwrap()));
    viewer.expect(".findings", report["findings"][0]["message"].as_str().unwrap());
    viewer.click(".findings button", "bookworm.rs");
    viewer.expect(".panel .hot", "if !seen.contains(&word)");

    // A selection has a verdict of its own.
    viewer.show("demo.ember", "range=0_50000000");
    viewer.click(".badge", "too few samples");
    viewer.expect("dialog[open]", "of the 400 needed");
    viewer.expect(".panel", "Findings need enough samples");
}

#[test]
fn a_bad_file_says_why_and_leaves_the_open_one_usable() {
    let viewer = Viewer::showing(STACKS, "");
    viewer.sandbox.shell("head -c 3000 demo.ember > cut.ember");
    viewer.choose_file("input[type=file]", &viewer.sandbox.path("cut.ember"));
    viewer.expect("[role=alert]", "Cannot open cut.ember: the bundle is cut short");
    viewer.expect_frame(0.5, 2, "Total 60.0%");
    viewer.choose_file("input[type=file]", &viewer.sandbox.path("demo.ember"));
    viewer.expect("h1", "./bookworm");

    viewer.visit(&format!("{}?profile=http://127.0.0.1:1/other.ember", viewer.site.url));
    viewer.expect("[role=alert]", "on another site");
    assert!(viewer.requests().iter().all(|url| !url.starts_with("http://127.0.0.1:1/")));
}

#[test]
fn the_canvas_has_one_pixel_for_each_of_the_screens() {
    let viewer = Viewer::showing(STACKS, "");
    for (width, ratio) in [(1200, 2.0), (1301, 1.25), (1000, 3.0)] {
        viewer.resize(width, 800, ratio);
        let canvas = "document.querySelector('canvas[role]')";
        viewer.wait(&format!("devicePixelRatio == {ratio} && Math.abs({canvas}.getBoundingClientRect().width * {ratio} - {canvas}.width) < 0.1"));
        viewer.expect_frame(0.3, 2, "lex");
    }
}

#[test]
fn view_serves_the_same_page() {
    let viewer = Viewer::new();
    viewer.sandbox.write("my stacks", STACKS);
    let mut server = Running::start(viewer.sandbox.command("view --no-open").arg("my stacks"));
    viewer.open(&server.line_with("http://"));
    viewer.expect_frame(0.1, 2, "Total 25.0%");
    assert_eq!(viewer.errors(), [""; 0]);
}

#[test]
#[ignore = "needs Trunk: tests/run --all"]
fn trunk_builds_the_same_site() {
    let viewer = Viewer::new();
    Run::of(
        std::process::Command::new("trunk")
            .args(["build", "--release", "--dist"])
            .arg(viewer.sandbox.path("dist"))
            .env("CARGO_TARGET_DIR", root().join("target/viewer"))
            .current_dir(root()),
    )
    .succeeds();
    viewer.sandbox.run("site own").succeeds();
    assert_eq!(viewer.sandbox.shell("ls dist").stdout, viewer.sandbox.shell("ls own").stdout);
    viewer.open(&format!("{}dist/index.html?profile=demo.ember", viewer.site.url));
    viewer.expect(".findings", "bookworm::vocabulary");
    assert_eq!(viewer.errors(), [""; 0]);
}
