//! One HTML file, opened from the disk.

use crate::*;

fn open_file(viewer: &Viewer, name: &str) {
    viewer.site.set_up(false);
    viewer.open(&format!("file://{}", viewer.sandbox.path(name).display()));
}

pub fn save(viewer: &Viewer, name: &str) {
    viewer.click("dialog[open] button:enabled", "Save the file");
    viewer.expect("dialog[open]", &format!("Saved {name}"));
    let is_whole = |page: &String| page.ends_with("</html>\n");
    eventually(name, || std::fs::read_to_string(viewer.sandbox.path(name)).ok().filter(is_whole));
}

/// An exported page opens at its view with its source, and shares itself again without.
fn export_and_pass_on(viewer: &Viewer) {
    let report = viewer.sandbox.build("split.c", "-g").record("-o profile.ember -- ./app 0.6");
    viewer.sandbox.run("export profile.ember --format html --view #tab=functions --drop light -o sent.html").succeeds();
    open_file(viewer, "sent.html");
    viewer.click(".row .label", "heavy");
    viewer.expect(".panel .hot", "// the hot line");
    viewer.expect("body", "Drop light");

    viewer.click("button", "Share");
    viewer.expect(".disclosed", "Source text");
    viewer.expect(".disclosed", "./app 0.6");
    viewer.click(".parts label", "Source");
    viewer.wait("!document.querySelector('.disclosed').textContent.includes('Source text')");
    save(viewer, "profile.html");
    open_file(viewer, "profile.html");
    viewer.expect(".row[aria-selected=true]", "heavy");
    viewer.expect(".panel", "redacted");

    let passed_on = viewer.sandbox.report("profile.html");
    assert_eq!((&passed_on["total"], &passed_on.row("heavy")["source"]), (&report["total"], &"missing".into()));
    assert_eq!(viewer.sandbox.report("sent.html").0, report.0);
}

fn downloading() -> Viewer {
    let viewer = Viewer::new();
    viewer.save_into(&viewer.sandbox.path(""));
    viewer
}

#[test]
fn an_exported_page_needs_no_network_and_can_be_passed_on_without_source() {
    let viewer = downloading();
    export_and_pass_on(&viewer);
    let is_local =
        |url: &String| url.ends_with(".html") || ["data:", "blob:"].iter().any(|start| url.starts_with(start));
    assert_eq!(viewer.requests().into_iter().find(|url| !is_local(url)), None);
    assert_eq!(viewer.errors(), [""; 0]);
}

#[test]
#[ignore = "needs Firefox; run tests/run --all"]
fn it_does_the_same_in_firefox() {
    export_and_pass_on(&Viewer::in_firefox());
}

#[test]
fn a_site_shares_a_file_of_any_format_and_name_at_its_view() {
    let (viewer, markup) = (downloading(), "\"></title></script><img src=x>");
    viewer.sandbox.write("stacks", STACKS);
    viewer.show("stacks", "t=drop-named.emit&search=%22%3E%3C/title%3E%3C/script%3E%3Cimg+src%3Dx%3E");
    viewer.press("S");
    save(&viewer, "stacks.html");
    open_file(&viewer, "stacks.html");
    viewer.expect_frame(0.5, 2, "Total 80.0%");
    assert_eq!(viewer.eval("document.querySelector('#search').value"), markup);
    assert_eq!(viewer.errors(), [""; 0]);
}
