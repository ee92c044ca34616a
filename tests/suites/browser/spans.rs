//! Spans on the page.

use super::*;

#[test]
fn one_click_compares_the_slowest_spans_with_the_typical_and_leads_to_the_line() {
    let viewer = Viewer::new();
    viewer.sandbox.build("requests.c", "-g").record("--off-cpu -- ./app markers");
    viewer.show("profile.ember", "tab=functions");
    viewer.expect(".spans", "400×");
    viewer.click(".spans button", "Slowest 5%");
    viewer.expect(".span-difference", "These 20 take");
    viewer.click(".span-difference button", "waiting (lock)");
    viewer.expect(".panel .hot", "the slow line");
    viewer.expect(".breadcrumbs", "The slowest 5% of GET /cart");

    let fragment = viewer.eval("location.hash").as_str().unwrap().to_string();
    let report = viewer.sandbox.report(&format!("profile.ember --view {fragment}"));
    assert_eq!(report["total"], viewer.sandbox.report("profile.ember --slowest 5")["total"]);
    viewer.reload();
    viewer.expect(".panel .figures", &format!("Total {:.1}%", report.percent("refresh", "total")));

    viewer.click(".span-histogram button:first-child", "");
    viewer.expect(".breadcrumbs", "GET /cart that last");
    viewer.wait("![...document.querySelectorAll('.row .label')].some(label => label.innerText == 'refresh')");

    viewer.click(".spans button", "Slowest 5%");
    viewer.wait("document.querySelector('.span-marks').querySelectorAll('.chosen').length == 20");
    viewer.click(".span-marks .chosen", "");
    viewer.expect(".breadcrumbs", "The GET /cart at");
    viewer.wait("document.querySelector('.span-marks').querySelectorAll('.chosen').length == 1");
    let fragment = viewer.eval("location.hash").as_str().unwrap().to_string();
    let one_ns = viewer.sandbox.report(&format!("profile.ember --view {fragment}"))["total"].as_f64().unwrap();
    // The markers have the program's own clock. On busy cores a request lasts much longer than its wait of 30 ms.
    let by_span = viewer.sandbox.report("profile.ember --by span");
    let longest_ns = by_span.row("GET /cart")["duration_ns"]["max"].as_f64().unwrap();
    assert!((29e6..1.5 * longest_ns).contains(&one_ns), "{one_ns}, where the longest lasted {longest_ns}");
    assert_eq!(viewer.errors(), [""; 0]);
}
