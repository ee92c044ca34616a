//! Public files of other projects, with their true figures. They are kept beside the checkout, not in it.

use emberline_shared::text::demangle::demangle;
use emberline_tests::*;
use serde_json::Value;

/// The self cost of a frame as its file spells it, which may include its place.
fn cost_of(by_line: &Report, spelt: &str) -> f64 {
    let spelt = spelt.trim_end_matches("_[k]").trim_end_matches("_[j]").to_string();
    let is_it = |row: &&Value| {
        let (name, file, line) =
            (row["function"].as_str().unwrap(), row["file"].as_str().unwrap_or_default(), &row["line"]);
        let is_respelt = name == demangle(&spelt) || spelt.contains("://") && spelt.starts_with(&format!("{name} ("));
        is_respelt || [name.into(), format!("{name} ({file}:{line})"), format!("{file}:{name}:{line}")].contains(&spelt)
    };
    by_line.rows().iter().filter(is_it).map(|row| row["self"].as_f64().unwrap()).sum()
}

#[test]
fn every_file_of_the_corpus_comes_out_right() {
    let Some(files) = corpus_files() else { return };
    let sandbox = Sandbox::default();
    for (path, expected) in files {
        let name = path.display();
        sandbox.write("file", std::fs::read(&path).unwrap());
        if let Some(phrase) = expected["refused"].as_str() {
            sandbox.run("report file").fails(1, phrase);
            continue;
        }
        sandbox.run("import file -o file.ember").succeeds();
        let default = sandbox.report("file.ember --by line");
        let metrics: Vec<_> =
            default["metrics"].as_array().unwrap().iter().map(|metric| metric["name"].as_str().unwrap()).collect();
        let of = |metric: &str| sandbox.report(&format!("file.ember --by line --metric {metric}"));
        if expected["total"].is_null() {
            let events = metrics.iter().filter(|&&metric| metric != "samples");
            let samples = events.filter_map(|event| of(event)["samples"].as_f64()).sum();
            assert_eq!(Some(samples), expected["samples"].as_f64(), "{name}");
            continue;
        }
        let report = of(if default["metric"]["unit"] == expected["unit"] { metrics[0] } else { "samples" });
        let is_near = |found: f64, wanted: &Value| (found - wanted.as_f64().unwrap()).abs() < 1e-6;
        assert!(is_near(report["total"].as_f64().unwrap(), &expected["total"]), "{name}: {}", report["total"]);
        assert_eq!(
            (&report["samples"], &report["metric"]["unit"]),
            (&expected["samples"], &expected["unit"]),
            "{name}"
        );
        for top in expected["top_self"].as_array().unwrap() {
            let found = cost_of(&report, top[0].as_str().unwrap());
            assert!(is_near(found, &top[1]), "{name}: {top} is {found}");
        }
    }
}

/// Folded stacks have no unit, and hold sampled time as whole periods.
#[track_caller]
fn assert_exports_reopen(sandbox: &Sandbox, name: &str, options: &str) {
    let original = sandbox.report(&format!("file {options}"));
    let in_ns = |report: &Report| {
        let unit = report["metric"]["unit"].as_str().unwrap();
        report["total"].as_f64().unwrap() * emberline_shared::text::units::nanoseconds_in(unit).unwrap_or(1.0)
    };
    let metric = original["metric"]["name"].as_str().unwrap();
    for format in ["ember", "pprof", "speedscope", "firefox", "folded"] {
        let mut export = sandbox.command(&format!("export file --format {format} -o exported"));
        let run = Run::of(export.args(["--metric", metric]));
        if original.caveats().contains(&"negative_values") && !["ember", "pprof"].contains(&format) {
            run.fails(1, "below zero");
            continue;
        }
        run.succeeds();
        let reopened = sandbox.report("exported");
        let [before, after] = match format {
            "folded" => [&original, &reopened].map(|report| report["total"].as_f64().unwrap()),
            _ => [&original, &reopened].map(in_ns),
        };
        let rounding = if format == "pprof" && original["metric"]["unit"] != "count" { 0.5 } else { 0.0005 };
        assert!((before - after).abs() <= rounding + 1e-9 * before, "{name} as {format}: {before} became {after}");
        if format != "folded" {
            assert_eq!(reopened["metric"]["name"], metric, "{name} as {format}");
        }
    }
}

#[test]
fn every_export_of_a_recording_reopens_with_its_total() {
    let sandbox = Sandbox::default();
    sandbox.build("split.c", "-g").write("job", "./app 0.3; sleep 0.3");
    sandbox.run("record --off-cpu -o file -- sh job").succeeds();
    for metric in ["cpu", "wall", "off-cpu", "samples"] {
        assert_exports_reopen(&sandbox, metric, &format!("--metric {metric}"));
    }
    let recorded = sandbox.report("file");
    for format in ["speedscope", "firefox"] {
        sandbox.run(&format!("export file --format {format} -o exported")).succeeds();
        assert_eq!(sandbox.report("exported")["samples"], recorded["samples"], "{format}");
    }
}

#[test]
fn every_export_of_the_corpus_reopens_with_its_total() {
    let Some(files) = corpus_files() else { return };
    let sandbox = Sandbox::default();
    for (path, _) in files.iter().filter(|(_, expected)| expected["refused"].is_null()) {
        sandbox.write("original", std::fs::read(path).unwrap());
        sandbox.run("import original -o file").succeeds();
        if sandbox.report("file")["total"] != 0.0 {
            assert_exports_reopen(&sandbox, &path.to_string_lossy(), "");
        }
    }
}
