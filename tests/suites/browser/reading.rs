//! Reading source in the panel and in the card: room, scrolling, copying and modifiers.

use super::*;

const LINES: usize = 600;
const LISTING: &str = ".panel .scrolling";

/// Every fifth line is blank, and line 11 is very long.
fn text() -> String {
    let line = |number: usize| match number {
        1 => "def work(): first()\n".to_string(),
        2 => "def run():\n".to_string(),
        11 => format!("    step({})\n", "argument, ".repeat(30)),
        _ if number.is_multiple_of(5) => "\n".to_string(),
        _ => format!("    total += {number}\n"),
    };
    (1..=LINES).map(line).collect()
}

fn with_source(fragment: &str) -> Viewer {
    let viewer = Viewer::new();
    viewer.sandbox.write("app.py", text());
    viewer.sandbox.write("stacks", "run (app.py:11);step (lib.py:1) 60\nrun (app.py:12);asm_sysvec_apic_timer_interrupt_[k] 10\nwork (app.py:1) 30\n");
    viewer.sandbox.run("import stacks --source-root . -o profile.ember").succeeds();
    viewer.show("profile.ember", fragment);
    viewer
}

fn reading_run() -> Viewer {
    let viewer = with_source("tab=functions");
    viewer.resize(1280, 800, 1.0);
    viewer.click(".row .label", "run");
    viewer.expect(".panel .hot", "step(");
    viewer
}

fn left_of(viewer: &Viewer, selector: &str) -> f64 {
    viewer.eval(&format!("document.querySelector({selector:?}).getBoundingClientRect().left")).as_f64().unwrap()
}

#[test]
fn the_panel_can_be_widened_and_its_figures_and_callees_stay_in_view() {
    let viewer = reading_run();
    let code_px = 1280.0 - left_of(&viewer, ".panel .hot code");
    assert!(code_px > 55.0 * 7.3, "{code_px} px of code");
    assert_eq!(viewer.texts(".panel .callee").len(), 1, "an interrupt is no callee");
    assert!(left_of(&viewer, ".panel .callee") < 1250.0);

    let margins = "[...document.querySelectorAll('.panel .line-number')].map(number => number.getBoundingClientRect().left).join()";
    let before = viewer.eval(margins);
    viewer.eval(&format!("document.querySelector({LISTING:?}).scrollLeft = 900"));
    assert!(left_of(&viewer, ".panel .hot code") < 0.0);
    assert_eq!(viewer.eval(margins), before);

    let [left, top, width, height] = viewer.bounds(".splitter", "");
    viewer.stroke("mouse", 0, &[(left + width / 2.0, top + height / 2.0), (384.0, top + height / 2.0)]);
    viewer.wait("Math.round(document.querySelector('.panel').getBoundingClientRect().left) == 384");
    viewer.press("W");
    viewer.wait("document.querySelector('.panel').getBoundingClientRect().width == 1280");
    viewer.back();
    viewer.wait("Math.round(document.querySelector('.panel').getBoundingClientRect().left) == 384");

    viewer.resize(400, 800, 1.0);
    viewer.wait(
        "document.querySelector('.panel .listing').offsetTop < document.querySelector('.panel .figures').offsetTop",
    );
    viewer.wait("document.querySelector('.panel .scrolling').getBoundingClientRect().top < 800 - 100");
}

#[test]
fn a_copy_has_every_line_of_a_selection_that_was_scrolled() {
    let viewer = reading_run();
    viewer.devtools("Browser.grantPermissions", serde_json::json!({"permissions": ["clipboardReadWrite"]}));
    let [left, top, ..] = viewer.bounds(".panel .line code", "def run");
    viewer.click_at((left + 1.0, top + 9.0));
    viewer.eval(&format!("document.querySelector({LISTING:?}).scrollTop = 19 * 495"));
    let [left, top, width, _] = viewer.bounds(".panel .line code", "total += 501");
    viewer.holding(keys::SHIFT, || viewer.click_at((left + width - 4.0, top + 9.0)));
    viewer.expect(LISTING, "total += 251");
    viewer.wait("document.querySelectorAll('.panel .scrolling .line').length >= 550");
    viewer.holding(keys::CONTROL, || viewer.press("c"));
    let expected = Vec::from_iter(text().lines().take(501).skip(1).map(String::from)).join("\n");
    assert_eq!(viewer.eval("navigator.clipboard.readText()").as_str().unwrap().trim_end(), expected);
}

#[test]
fn modifiers_that_are_meant_for_something_else_leave_the_card_alone() {
    let viewer = with_source("");
    viewer.press(keys::ALT);
    viewer.expect_frame(0.3, 1, "step(argument");
    viewer.press(keys::SHIFT);
    let [left, top, width, height] = viewer.bounds(".pinned .scrolling", "");
    let middle = (left + width / 2.0, top + height / 2.0);
    viewer.holding(keys::SHIFT, || viewer.wheel(middle, 100));
    viewer.holding(keys::SHIFT, || viewer.click_at(middle));
    viewer.expect(".pinned", "Total 70.0%");
    viewer.press(keys::SHIFT);
    viewer.expect_none(TOOLTIP);
}

#[test]
fn a_low_window_keeps_a_hot_first_line_in_the_card() {
    let viewer = with_source("");
    viewer.resize(1366, 400, 1.0);
    viewer.expect_frame(0.9, 1, "def work");
    let edges = "['.excerpt', '.excerpt .hot', '.excerpt .below .line:last-child'].map(part => \
                 document.querySelector(part).getBoundingClientRect()).flatMap(box => [box.top, box.bottom])";
    let [top, bottom, hot_top, hot_bottom, _, last] = serde_json::from_value::<[f64; 6]>(viewer.eval(edges)).unwrap();
    assert!(last > bottom, "the card has room for all");
    assert!(top <= hot_top && hot_bottom <= bottom);
}

#[test]
fn missing_machine_code_is_put_down_to_its_cause() {
    let viewer = with_source("tab=functions&panel=assembly");
    viewer.click(".row .label", "run");
    viewer.expect(".assembly", "comes from another tool");
    viewer.sandbox.build("split.c", "-g").record("--sources none -- ./app 0.2");
    viewer.show("profile.ember", "tab=functions&panel=assembly");
    viewer.click(".row .label", "heavy");
    viewer.expect(".assembly code", "--sources none");
    assert!(!viewer.texts(".assembly").concat().contains(['`', '%']));
}
