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

#[test]
#[ignore = "needs WebKitGTK; run tests/run --all"]
fn an_exported_page_and_a_site_open_in_webkit() {
    let viewer = Viewer::with(|_| Browser::webkit());
    viewer.sandbox.run("export demo.ember --format html -o sent.html").succeeds();
    viewer.sandbox.write("stacks", STACKS);
    viewer.show("stacks", "");
    viewer.expect_frame(0.5, 2, "Total 60.0%");
    open_file(&viewer, "sent.html");
    viewer.click(".findings button", "bookworm.rs");
    viewer.expect(".panel .hot", "seen.contains(&word)");
}

#[test]
fn a_page_that_is_cut_short_anywhere_says_so() {
    let viewer = Viewer::new();
    viewer.sandbox.run("export demo.ember --format html -o whole.html").succeeds();
    let whole = std::fs::read(viewer.sandbox.path("whole.html")).unwrap();
    for length in [2000, 20_000, whole.len() / 2, whole.len() - 100_000, whole.len() - 20_000, whole.len() - 100] {
        viewer.visit(&format!("file://{}", viewer.sandbox.write("cut.html", &whole[..length]).display()));
        viewer.expect("body", "cut short");
    }
}

#[test]
fn a_double_click_saves_once_under_the_whole_name() {
    let viewer = downloading();
    viewer.sandbox.write("app-v1.2.folded", STACKS);
    viewer.show("app-v1.2.folded", "");
    viewer
        .eval("(window.saved = [], HTMLAnchorElement.prototype.click = function () { saved.push(this.download); }, 0)");
    for (key, label, saved) in [("S", "Save the file", "app-v1.2.html"), ("D", "pprof", "app-v1.2.html,app-v1.2.pb.gz")]
    {
        viewer.press(key);
        viewer.bounds("dialog[open] button:enabled", label);
        viewer.eval(&format!(
            "(button => (button.click(), button.click()))([...document.querySelectorAll('dialog[open] button')]\
             .find(button => button.textContent.includes({label:?})))"
        ));
        viewer.wait(&format!("saved.join() === {saved:?}"));
        viewer.press(keys::ESCAPE);
    }
    // Its answer comes after any that a second click has asked for.
    viewer.press("D");
    viewer.click("dialog[open] button", "Folded");
    viewer.wait("saved.join() === 'app-v1.2.html,app-v1.2.pb.gz,app-v1.2.folded'");

    viewer.show("app-v1.2.folded", "search=x");
    viewer.eval("location.hash = 't=drop-named.main'");
    viewer.press("D");
    viewer.expect("dialog[open]", "the file would be empty");
}
