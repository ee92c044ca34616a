//! Waits, calls and memory on the page.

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
    // A band is drawn in whole columns, so the middle of a narrow one may lie outside its wait. The main thread's is wide.
    let widest = "[...document.querySelectorAll('.track-plot .wait-pipe')].map(band => band.getBoundingClientRect())\
                  .sort((a, b) => b.width - a.width)[0]";
    let band = viewer.eval(&format!("(band => [band.x, band.y, band.width, band.height])({widest})"));
    let [left, top, width, height]: [f64; 4] = serde_json::from_value(band).unwrap();
    viewer.hover((left + width / 2.0, top + height / 2.0));
    viewer.expect(TOOLTIP, "waits (pipe)");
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
    viewer.visit(&format!("{}?profile=profile.ember#tab=calls&range=0_1", viewer.site.url));
    viewer.expect(".recorded-calls h2", "5 not seen to return");
    viewer.expect(".slowest li:first-child", "(n = 4) → 40");
    viewer.click(".slowest button", "main");
    viewer.expect(".panel .line.hot", "risky(n)");
}

#[test]
#[ignore = "needs a JDK and H2"]
fn a_jvms_call_unfolds_to_its_values_and_each_step_leads_to_its_line() {
    let viewer = Viewer::new();
    let sandbox = &viewer.sandbox;
    sandbox.add_workload("Shop.java");
    let record = |options: &str| {
        sandbox.shell("javac -g -cp /usr/share/java/h2.jar -d out Shop.java");
        let command = "java -cp out:/usr/share/java/h2.jar shop.Shop traffic";
        sandbox.run(&format!("record --calls shop.Pricing.total {options} -- {command}")).succeeds();
    };
    record("-o profile.ember");
    viewer.visit(&format!("{}?profile=profile.ember#tab=calls", viewer.site.url));
    viewer.click(".recorded-calls .controls button", "Failing (6)");
    viewer.wait("document.querySelectorAll('.slowest > li').length == 6");
    viewer.expect(".slowest .failed", "an empty order");

    viewer.click(".recorded-calls .controls button", "Most queries");
    viewer.expect(".slowest > li:first-child", "9 queries");
    viewer.click(".slowest .unfold", "");
    viewer.expect(".outline .step", "select price from products");
    assert!(!viewer.texts(".outline .part-name").contains(&"currency".into()));
    viewer.click(".outline [aria-label='Unfold order']", "");
    viewer.expect(".outline .outline .part-name", "currency");
    viewer.click(".outline .link", &format!("Shop.java:{}", sandbox.line_of("Shop.java", "// the query")));
    viewer.expect(".panel .line.hot", "statement.executeQuery()");
    let [_, line_top, _, line_height] = viewer.bounds(".panel .line.hot", "");
    let [_, word_top, ..] = viewer.bounds(".panel .line.hot .call", "executeQuery");
    assert!(word_top < line_top + line_height / 2.0, "the line is broken");

    sandbox.write("Shop.java", sandbox.read("Shop.java").replace(">= 10", "> 10"));
    record("-o new.ember");
    sandbox.run("diff profile.ember new.ember -o both.ember").succeeds();
    viewer.show("both.ember", "");
    viewer.expect(".behaviour summary", "1 change in the 12 inputs");
    viewer.expect(".behaviour li", ".amount: 73.82 → 77.70");
}

#[test]
fn memory_opens_on_bytes_and_a_range_of_its_track_shows_the_leak() {
    let viewer = Viewer::new();
    viewer.sandbox.build("leaks.c", "-g").record("--memory-rate 4096 -d 3 -- ./app 100");
    viewer.show("profile.ember", "");
    viewer.wait("location.hash.includes('metric=allocated')");

    viewer.show("profile.ember", "metric=live-at-exit&tab=functions");
    let [left, top, width, height] = viewer.bounds(".track.memory .track-plot", "");
    let at = |share: f64| (left + share * width, top + height / 2.0);
    viewer.hover(at(0.5));
    viewer.expect(TOOLTIP, "Live, as sampled");
    let megabytes_after = |selector: &str, phrase: &str| {
        let text = viewer.texts(selector).concat();
        text.split_once(phrase).unwrap().1.split_once(" MB").unwrap().0.parse::<f64>().unwrap()
    };
    // Half of the leak, the cache and the queue.
    let live = megabytes_after(TOOLTIP, "Live, as sampled: ");
    assert!((live / (6.0 + 6.0 + 3.0) - 1.0).abs() < 0.15, "{live}");

    viewer.stroke("mouse", 0, &[at(1.0 / 3.0), at(0.5), at(2.0 / 3.0)]);
    viewer.expect(".panel", "100.0% of live-at-exit");
    let left_of_that_second = megabytes_after(".panel", "a second. ");
    assert!((left_of_that_second / 4.0 - 1.0).abs() < 0.15, "{left_of_that_second}");
}
