use super::*;

const ALL: &str = "scan 65/65, parse 60/10, sum<u8> 10/10, cmp::max 10/10, sum<i8> 5/5, main 100/0, emit 25/0, lex 15/0, iter::fold 10/0";

#[test]
fn each_transform_of_a_frame_is_a_breadcrumb_that_can_be_removed() {
    let viewer = Viewer::showing(STACKS, "");
    for (share, row, item, crumb, rows) in [
        (0.8, 3, "Focus on this subtree", "Subtree of scan", "scan 100/100"),
        (0.5, 2, "Focus on this function", "Focus on parse", "scan 83.3/83.3, parse 100/16.7"),
        (
            0.8,
            3,
            "Drop this",
            "Drop scan",
            "parse 28.6/28.6, sum<u8> 28.6/28.6, cmp::max 28.6/28.6, sum<i8> 14.3/14.3, main 100/0, emit 71.4/0, iter::fold 28.6/0",
        ),
        (
            0.8,
            3,
            "Merge this",
            "Merge scan",
            "parse 60/60, lex 15/15, sum<u8> 10/10, cmp::max 10/10, sum<i8> 5/5, main 100/0, emit 25/0, iter::fold 10/0",
        ),
        (
            0.05,
            3,
            "Collapse its module",
            "Collapse core",
            "scan 65/65, parse 60/10, sum<u8> 10/10, iter::fold 10/10, sum<i8> 5/5, main 100/0, emit 25/0, lex 15/0",
        ),
    ] {
        viewer.press("1");
        viewer.stroke("mouse", 2, &[viewer.frame(GRAPH, share, row)]);
        viewer.click("[role=menuitem]", item);
        viewer.expect(".breadcrumbs", crumb);
        if item.contains("subtree") {
            viewer.expect(".totals", "400 weight");
        }
        viewer.press("4");
        viewer.expect_rows(rows);
        viewer.click(".breadcrumbs button", crumb);
        viewer.expect_rows(ALL);
    }
}

#[test]
fn a_frames_menu_says_whose_code_it_is_and_a_link_and_a_saved_bundle_keep_that() {
    let viewer = Viewer::showing(STACKS, "");
    viewer.expect(".legend", "My code 85.0%");
    viewer.stroke("mouse", 2, &[viewer.frame(GRAPH, 0.1, 2)]);
    viewer.expect("[role=menuitem]", "out.c is not my code");
    viewer.click("[role=menuitem]", "out.c is not my code");
    viewer.expect(".breadcrumbs", "Not mine: file:out.c");
    viewer.expect(".legend", "My code 75.0%");
    let fragment = viewer.eval("location.hash.slice(1)");

    viewer.press("D");
    viewer.download(&viewer.sandbox.path("saved"), "file.ember", || viewer.click("dialog[open] button", "bundle"));
    assert_eq!(viewer.sandbox.report("saved/file.ember").row("emit")["kind"], "dependency");

    viewer.back();
    viewer.expect(".legend", "My code 85.0%");
    viewer.visit("about:blank");
    viewer.show("file", fragment.as_str().unwrap());
    viewer.expect(".legend", "My code 75.0%");
    viewer.click(".breadcrumbs button", "Not mine");
    viewer.expect(".legend", "My code 85.0%");
}

#[test]
fn each_switch_reshapes_the_stacks_and_back_undoes_it() {
    let viewer = Viewer::showing(STACKS, "tab=functions");
    for (key, rows) in [
        (
            "l",
            "scan 65/65, parse 60/10, sum<u8> 10/10, cmp::max 10/10, emit 25/5, main 100/0, lex 15/0, iter::fold 10/0",
        ),
        ("p", "scan 65/65, parse 60/10, sum<u8> 10/10, cmp::max 10/10, sum<i8> 5/5, main 100/0, emit 25/0, lex 15/0"),
        ("y", "scan 65/65, emit 25/15, parse 60/10, sum<u8> 10/10, main 100/0, lex 15/0"),
    ] {
        viewer.press(key);
        viewer.expect_rows(rows);
        viewer.back();
        viewer.expect_rows(ALL);
    }
    viewer.press("1r");
    viewer.expect_frame(0.45, 3, "Total 50.0%");

    viewer.sandbox.write("file", "main;sum<u8> 3\nmain;sum<i8> 1\n");
    viewer.show("file", "tab=functions");
    viewer.press("G");
    viewer.expect_rows("sum 100/100, main 100/0");
}

#[test]
fn a_name_and_a_stack_are_copied_and_the_graph_is_saved() {
    let viewer = Viewer::showing(STACKS, "");
    viewer.devtools(
        "Browser.grantPermissions",
        serde_json::json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
    );
    viewer.save_into(&viewer.sandbox.path(""));
    viewer.click_at(viewer.frame(GRAPH, 0.3, 3));
    for (key, copied) in [("c", "scan"), ("k", "scan\nlex\nmain")] {
        viewer.press(key);
        viewer.wait(&format!("navigator.clipboard.readText().then(text => text === {copied:?})"));
    }
    viewer.press("P");
    assert!(
        eventually("the picture", || std::fs::read(viewer.sandbox.path("file.png"))
            .ok()
            .filter(|bytes| bytes.len() > 1000))
        .starts_with(b"\x89PNG")
    );
}
