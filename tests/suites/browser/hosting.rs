//! A site with an index, with and without its server.

use crate::*;

fn index_offline_and_a_new_release(viewer: &Viewer) {
    let (sandbox, markup) = (&viewer.sandbox, "\"><img src=x>&amp;");
    sandbox.shell_unprivileged("mkdir other");
    ["stacks", "other/stacks", markup].iter().for_each(|name| drop(sandbox.write(name, STACKS)));
    Run::of(sandbox.command("site . demo.ember stacks other/stacks").arg(markup)).succeeds();
    viewer.visit(&viewer.site.url);
    viewer.expect(".index", markup);
    assert_eq!(viewer.texts(".index b"), ["demo.ember", "stacks", "stacks", markup]);
    viewer.click(".index a", "./bookworm");
    viewer.expect(".findings", "bookworm::vocabulary");
    let is_kept = |name: &str, phrase: &str| {
        viewer.wait(&format!(
            "caches.match('{name}').then(kept => kept?.text()).then(text => !!text?.includes('{phrase}'))"
        ));
    };
    is_kept("profiles/demo.ember", "manifest.json");

    viewer.site.set_up(false);
    viewer.show("profiles/demo.ember", "");
    viewer.click(".identity a", "");
    viewer.expect(".index", "stacks");
    // This format needs the full worker, which no page has asked for yet.
    viewer.choose_file("input[type=file]", &sandbox.path("stacks"));
    viewer.wait_painted(1);
    viewer.expect_frame(0.5, 2, "Total 60.0%");

    viewer.site.set_up(true);
    assert_has(&sandbox.run("site . other/stacks").succeeds().stderr, "demo.ember is not listed");
    sandbox.write("page.js", sandbox.read("page.js") + "globalThis.release = 2;");
    for is_up in [true, false] {
        viewer.site.set_up(is_up);
        viewer.visit(&viewer.site.url);
        viewer.expect(".index", "stacks");
        assert_eq!((viewer.texts(".index b").len(), viewer.eval("window.release")), (1, 2.into()));
        is_kept("page.js", "release = 2");
    }
}

#[test]
fn a_site_lists_its_profiles_works_offline_and_takes_a_new_release() {
    index_offline_and_a_new_release(&Viewer::new());
}

#[test]
#[ignore = "needs Firefox; run tests/run --all"]
fn it_does_the_same_in_firefox() {
    index_offline_and_a_new_release(&Viewer::in_firefox());
}

#[test]
fn a_first_visit_without_a_graph_is_kept_and_serves_when_the_server_is_unwell() {
    let viewer = Viewer::new();
    viewer.visit(&format!("{}?profile=demo.ember#tab=calls", viewer.site.url));
    viewer.expect(".stage", "no single calls");
    viewer.wait("navigator.serviceWorker.controller !== null");
    viewer.site.set_health(Health::Down);
    viewer.visit(&format!("{}?profile=never-seen.ember", viewer.site.url));
    viewer.expect("[role=alert]", "the site cannot be reached");
    for health in [Health::BadGateway, Health::Hanging] {
        viewer.site.set_health(health);
        viewer.show("demo.ember", "");
        viewer.expect(".findings", "bookworm::vocabulary");
    }
}

#[test]
fn the_first_graph_needs_only_the_lean_worker_and_view_leaves_nothing_in_the_browser() {
    let viewer = Viewer::new();
    let mut server = Running::start(&mut viewer.sandbox.command("view demo.ember --no-open"));
    viewer.open(&server.line_with("http://"));
    viewer.expect(".findings", "bookworm::vocabulary");
    let requests = viewer.requests();
    let modules = Vec::from_iter(requests.iter().filter_map(|url| url.rsplit('/').next()?.strip_suffix("_bg.wasm")));
    assert_eq!(modules, ["emberline-viewer", "worker-lean"]);
    assert_eq!(viewer.eval("navigator.serviceWorker.getRegistrations().then(all => all.length)"), 0);
}
