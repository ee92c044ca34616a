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
