//! The page without a pointer.

use super::*;

fn many_functions() -> String {
    (0..200).map(|index| format!("main;f{index:03} {}\n", 1000 - index)).collect()
}

#[test]
fn arrows_work_at_once_and_after_the_graph_is_replaced_or_a_button_clicked() {
    let viewer = Viewer::showing(STACKS, "");
    viewer.press(keys::DOWN);
    viewer.expect(".panel h2", "main");
    viewer.press("i");
    viewer.wait("location.hash.includes('inverted') && document.activeElement.ariaLabel == 'Flame graph'");
    viewer.click(".tabs button", "Functions");
    viewer.expect(".row[aria-selected=true]", "main");
    viewer.press(keys::UP);
    viewer.wait(
        "document.activeElement.ariaLabel == 'Functions' && document.querySelector('.panel h2').innerText != 'main'",
    );
}

#[test]
fn escape_leaves_the_search_as_it_is_and_typing_moves_no_control() {
    let viewer = Viewer::showing(STACKS, "");
    let places = "[...document.querySelectorAll('#search, #metric, .toolbar')].map(part => JSON.stringify(part.getBoundingClientRect())).join()";
    let before = viewer.eval(places);
    viewer.press("/scan");
    viewer.expect(".matches", "65.0% matched");
    assert_eq!(viewer.eval(places), before);
    viewer.press(keys::ESCAPE);
    viewer.wait("document.activeElement.ariaLabel == 'Flame graph' && search.value == 'scan'");
    viewer.press("/(");
    viewer.expect(".matches", "Bad regex: found open group without closing");
}

#[test]
fn page_keys_take_the_selection_along_and_a_new_order_starts_at_its_top() {
    let viewer = Viewer::showing(&many_functions(), "tab=functions");
    viewer.press(keys::DOWN);
    viewer.expect(".panel h2", "f000");
    let page = viewer.eval("Math.floor(document.querySelector('.table').clientHeight / 24) - 2").as_u64().unwrap();
    for pages in 1..=3 {
        viewer.press(keys::PAGE_DOWN);
        viewer.expect(".row[aria-selected=true]", &format!("f{:03}", pages * page));
    }
    viewer.press(keys::END);
    viewer.expect(".row[aria-selected=true]", "main");
    viewer.click(".titles button", "Name");
    viewer.expect(".rows .row", "f000");
    viewer.settle();
    assert_eq!(viewer.eval("document.querySelector('.table').scrollTop"), 0);
}

#[test]
fn a_closed_menu_applies_nothing_and_takes_no_shortcut() {
    let viewer = Viewer::showing(STACKS, "tab=functions");
    viewer.eval("(transform.showPicker = () => window.wasShown = true, transform.focus())");
    viewer.press(format!("{}h", keys::DOWN));
    viewer.wait("window.wasShown == true");
    viewer.press("r");
    viewer.expect(".breadcrumbs", "Collapse recursion");
    assert_eq!(viewer.texts(".breadcrumbs button").len(), 1);
    viewer.expect("#transform", "✓ Collapse recursion");

    let [left, top, ..] = viewer.bounds(".row .label", "scan");
    viewer.stroke("mouse", 2, &[(left + 4.0, top + 8.0)]);
    viewer.expect(".menu [aria-checked=true]", "Collapse recursion");
    viewer.press("3");
    viewer.expect(".toolbar [aria-pressed=true]", "Call tree");
    viewer.expect_none(".menu");
}

#[test]
fn a_key_that_is_pressed_twice_acts_once() {
    let viewer = Viewer::showing(STACKS, "tab=functions");
    viewer.click(".row .label", "parse");
    viewer.press("f");
    viewer.expect_rows("scan 83.3/83.3, parse 100/16.7");
    viewer.press("f");
    viewer.click(".row .label", "scan");
    viewer.press("m");
    viewer.expect_rows("parse 100/100");
    viewer.press("m");
    viewer.settle();
    assert_eq!(viewer.texts(".breadcrumbs button"), ["Focus on parse ×", "Merge scan ×"]);
}

#[test]
fn the_heat_map_picks_a_range_by_keys_and_a_track_leaves_alt_to_the_browser() {
    let viewer = Viewer::new();
    viewer.sandbox.build("split.c", "-g").record("-- ./app 0.4");
    viewer.show("profile.ember", "tab=heat");
    viewer.press(format!("{}{}", keys::RIGHT, keys::RIGHT));
    viewer.expect(TOOLTIP, "0.100 s to 0.102 s");
    viewer.holding(keys::SHIFT, || viewer.press(keys::UP));
    viewer.press(keys::ENTER);
    viewer.expect(".breadcrumbs", "100.0 ms to 104.0 ms");

    viewer.press("t");
    viewer.holding(keys::ALT, || viewer.press(keys::RIGHT));
    viewer.choose("#period", "500 ms");
    viewer.wait("location.hash == '#tab=heat&range=100000000_104000000&period=500000000'");
    viewer.reload();
    viewer.wait("document.querySelector('#period')?.value == '500 ms a column'");
}
