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
