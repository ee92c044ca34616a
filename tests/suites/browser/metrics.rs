//! Waits on the page.

use super::*;

#[test]
fn waits_are_states_on_the_tracks_and_one_choice_gives_their_graph() {
    let viewer = Viewer::new();
    viewer.sandbox.build("waits.c", "-g").record("--off-cpu -- ./app each");
    viewer.show("profile.ember", "metric=off-cpu&tab=functions");
    // A pool shows only the state that most of its threads are in.
    viewer.click("button[aria-expanded=false]", "");
    viewer
        .wait("['pipe', 'network', 'lock', 'child'].every(state => document.querySelector('.states .wait-' + state))");
    let [left, top, width, height] = viewer.bounds(".states .wait-pipe", "");
    viewer.hover((left + width / 2.0, top + height / 2.0));
    viewer.expect(TOOLTIP, "waits (");
    viewer.expect("#label", "wait: lock");
    viewer.eval("(label.selectedIndex = [...label.options].findIndex(option => option.text.includes('lock')), label.dispatchEvent(new Event('change', {bubbles: true})))");
    viewer.expect(".breadcrumbs", "wait: lock");
    viewer.expect(".rows", "on_lock");
    assert!(!viewer.texts(".rows").concat().contains("on_pipe"));
}

#[test]
fn the_verdict_names_the_sampler() {
    let viewer = Viewer::new();
    viewer.sandbox.build("split.c", "-g").record("--sampler stop -- ./app 0.3");
    viewer.show("profile.ember", "");
    viewer.click(".badge", "");
    viewer.expect("#verdict", "Sampled by stopping threads.");
}

#[test]
fn the_slowest_call_leads_to_its_call_site() {
    let viewer = Viewer::new();
    viewer.sandbox.build("calls.c", "-g").record("--calls risky -- ./app");
    viewer.visit(&format!("{}?profile=profile.ember#tab=calls", viewer.site.url));
    viewer.expect(".recorded-calls h2", "5 not seen to return");
    viewer.expect(".slowest li:first-child", "(n = 4) → 40");
    viewer.click(".slowest button", "main");
    viewer.expect(".panel .line.hot", "risky(n)");
}
