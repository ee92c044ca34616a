//! The public files of other projects, each dropped on the page.

use super::*;
use emberline_shared::text::units;

#[test]
fn the_page_shows_the_total_and_the_costliest_function_that_the_command_does() {
    let Some(files) = corpus_files() else { return };
    let viewer = Viewer::new();
    for (path, expected) in files {
        eprintln!("{}", path.display());
        viewer.sandbox.write("file", std::fs::read(&path).unwrap());
        if let Some(phrase) = expected["refused"].as_str() {
            viewer.visit(&format!("{}?profile=file", viewer.site.url));
            viewer.expect("[role=alert]", phrase);
            continue;
        }
        let report = viewer.sandbox.report("file --limit 1");
        if report.rows().is_empty() {
            continue;
        }
        viewer.visit("about:blank");
        viewer.show("file", "tab=functions");
        let amount = |value: &serde_json::Value| {
            units::amount(value.as_f64().unwrap(), report["metric"]["unit"].as_str().unwrap())
        };
        viewer.expect("header", &amount(&report["total"]));
        // The command names the addresses of these with the binaries here.
        if expected["format"] != "perf-data" {
            viewer.expect(".rows .row", &amount(&report.rows()[0]["self"]));
        }
    }
}
