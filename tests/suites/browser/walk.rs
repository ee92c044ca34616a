//! A random walk through the page's state. After each step, what is shown must agree with `report`.

use super::*;
use emberline_shared::text::units;
use serde_json::Value;
use std::time::{Duration, Instant};

const SEEDS: [u64; 2] = [1, 2];
const STEPS: usize = 90;
/// Each with a word of its title.
const FILES: [(&str, &str); 2] = [("waits.ember", "each"), ("split.ember", "0.4")];

/// All that the page says in figures, and the address of that.
const SHOWN: &str = "(all => ({
    title: all('.identity h1')[0]?.innerText, fragment: location.hash.slice(1), busy: all('.loading').length > 0,
    totals: all('.totals')[0]?.innerText, thread: all('#thread')[0]?.selectedIndex >= 0 ? thread.value : null,
    rows: all('[role=grid] .rows .row').map(row => [row.ariaRowIndex - 2, ...[...row.querySelectorAll('b')].map(share => share.innerText)]),
    count: all('[role=grid]')[0]?.ariaRowCount - 1, marked: all('[role=grid] [aria-selected=true] b').map(share => share.innerText),
    name: all('.panel h2.full-name')[0]?.innerText, paths: all('.panel .facts')[0]?.innerText,
    figures: all('.panel .figure strong').map(figure => figure.innerText), panel: all('.panel .empty')[0]?.innerText,
    labels: all('#label option').slice(1).map(option => option.text), remarks: all('.chart-remark').length,
    tracks: all('.pick').map(pick => pick.innerText.replace(/\\s+/g, ' ')),
}))(selector => [...document.querySelectorAll(selector)])";

fn step(viewer: &Viewer, random: &mut fastrand::Rng) -> String {
    let pick = |selector: &str, random: &mut fastrand::Rng| {
        viewer.eval(&format!(
            "(all => all[{} % all.length]?.click())(document.querySelectorAll({selector:?}))",
            random.u32(..12)
        ));
        format!("a click on {selector}")
    };
    let press = |keys: &str, random: &mut fastrand::Rng| {
        let key = random.choice(Vec::from_iter(keys.chars())).unwrap();
        viewer.eval("document.activeElement.blur()");
        viewer.press(key);
        format!("the key {key:?}")
    };
    match random.u32(..30) {
        0..5 => press("1234445556", random),
        5..9 => pick(".rows .row", random),
        9..11 => press(&String::from_iter([keys::DOWN, keys::DOWN, keys::RIGHT, 'A']), random),
        11..14 => press("fmdFC", random),
        14..16 => press("rlpygi", random),
        16..18 => press("M", random),
        18..21 => pick(".breadcrumbs button", random),
        21 => pick(".pick", random),
        22 => {
            let index = random.u32(..6);
            viewer.eval(&format!(
                "[...document.querySelectorAll('#label')].map(list => (list.selectedIndex = {index} % list.length, \
                 list.dispatchEvent(new Event('change', {{bubbles: true}}))))"
            ));
            "a label".into()
        }
        23..25 => {
            let [left, top, width, _] = viewer.bounds(".track-plot", "");
            viewer.stroke(
                "mouse",
                0,
                &[random.f64(), random.f64()].map(|share| (left + 1.0 + share * (width - 2.0), top + 9.0)),
            );
            viewer.hover((1.0, 1.0));
            "a range".into()
        }
        25..28 => {
            // The first entry is the one from which Back would leave the site.
            viewer.eval("navigation.canGoBack && navigation.back().finished.then(() => true)");
            "Back".into()
        }
        28 => {
            viewer.reload();
            "a reload".into()
        }
        _ => {
            let files = viewer.eval("performance.getEntriesByName('emberline:painted').length").as_u64().unwrap();
            viewer.drop_in(FILES[random.usize(..2)].0);
            viewer.wait_painted(files as usize + 1);
            "another file".into()
        }
    }
}

fn percent(report: &Report, weight: &Value) -> String {
    let total = report["total"].as_f64().unwrap();
    units::percent(if total > 0.0 { (weight.as_f64().unwrap() / total).min(1.0) } else { 0.0 })
}

fn figures_of(report: &Report, row: &Value) -> Value {
    serde_json::json!([percent(report, &row["total"]), percent(report, &row["self"])])
}

/// How many kinds of figure were compared, or the first that differs.
fn compare(viewer: &Viewer, shown: &Value) -> Result<usize, String> {
    let title = shown["title"].as_str().ok_or("no profile is open")?;
    let (file, _) = FILES.iter().find(|(_, word)| title.ends_with(word)).ok_or("an unknown title")?;
    let fragment = shown["fragment"].as_str().unwrap();
    let report_without = |keys: &[&str], options: &str| {
        let kept = fragment.split('&').filter(|pair| !keys.iter().any(|key| pair.starts_with(&format!("{key}="))));
        let run = viewer.sandbox.run(&format!(
            "report {file} --json --percent-limit 0 --view #{} {options}",
            Vec::from_iter(kept).join("&")
        ));
        serde_json::from_str(&run.stdout).map(Report).map_err(|_| run.stderr)
    };
    let only_thread =
        shown["thread"].as_str().map(|name| format!("--thread {}", name.rsplit(['(', ')']).nth(1).unwrap()));
    let (without, options) = only_thread.as_deref().map_or((&[][..], ""), |options| (&["threads"][..], options));
    let report = report_without(without, options)?;
    let mut compared = 0;
    let mut same = |what: &str, shown: &Value, expected: Value| {
        compared += 1;
        if *shown == expected {
            Ok(())
        } else {
            Err(format!("{what}: {shown} on the page, but {expected} in the report"))
        }
    };

    let unit = report["metric"]["unit"].as_str().unwrap();
    let mut totals = Vec::new();
    if unit != "samples" {
        totals.push(format!(
            "{} {}",
            units::amount(report["total"].as_f64().unwrap(), unit),
            report["metric"]["name"].as_str().unwrap()
        ));
    }
    totals.extend(report["samples"].as_u64().map(|samples| units::counted(samples, "sample")));
    same("the totals", &shown["totals"], totals.join(" · ").into())?;

    if fragment.contains("tab=functions") || fragment.contains("tab=sandwich") {
        same("the number of rows", &shown["count"], report.rows().len().into())?;
        for row in shown["rows"].as_array().unwrap() {
            let expected = report.rows().get(row[0].as_u64().unwrap() as usize).ok_or("a row too many")?;
            same("a row", &row.as_array().unwrap()[1..].into(), figures_of(&report, expected))?;
        }
        if !report.rows().is_empty() {
            same("the empty halves", &shown["remarks"], 0.into())?;
        }
        if shown["panel"].as_str().is_some_and(|text| text.contains("no samples")) && fragment.contains("tab=functions")
        {
            same("the row of a selection with no samples", &shown["marked"], Value::Array(Vec::new()))?;
        }
    }
    if let (Some(name), Some(true)) =
        (shown["name"].as_str(), shown["paths"].as_str().map(|facts| facts.contains("all call paths")))
    {
        let is_named = |row: &&Value| {
            row["function"] == name || format!("{}:{}", row["function"].as_str().unwrap(), row["line"]) == name
        };
        let namesakes = Vec::from_iter(report.rows().iter().filter(is_named).map(|row| figures_of(&report, row)));
        let expected = namesakes.iter().find(|figures| **figures == shown["figures"]).or(namesakes.first());
        same("the selection", &shown["figures"], expected.cloned().unwrap_or_default())?;
    }

    let unlabelled = report_without(&[without, &["label"]].concat(), options)?;
    for label in unlabelled["labels"].as_array().unwrap() {
        let name = format!("{}: {} (", label["key"].as_str().unwrap(), label["value"].as_str().unwrap());
        let found = shown["labels"].as_array().unwrap().iter().find(|text| text.as_str().unwrap().starts_with(&name));
        let share = units::percent(label["share_percent"].as_f64().unwrap() / 100.0);
        same("a label", found.unwrap_or(&Value::Null), format!("{name}{share})").into())?;
    }
    let tracks = shown["tracks"].as_array().unwrap().iter().map(|track| track.as_str().unwrap());
    if let Some((tid, share)) = tracks.rev().find_map(|track| track.split_once(" tid ")?.1.split_once(' ')) {
        let of_thread = report_without(&["threads"], &format!("--thread {tid}"))?;
        same("a track", &share.into(), percent(&report_without(&["threads"], "")?, &of_thread["total"]).into())?;
    }
    Ok(compared)
}

#[test]
fn whatever_is_done_the_page_agrees_with_the_report() {
    let viewer = Viewer::new();
    viewer.sandbox.build("waits.c", "-g").run("record --off-cpu -o waits.ember -- ./app each").succeeds();
    viewer.sandbox.build("split.c", "-g").run("record -o split.ember -- ./app 0.4").succeeds();
    let mut compared = 0;
    for seed in SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        viewer.show("waits.ember", "metric=wall&tab=functions&tracks=1");
        let mut steps = Vec::new();
        for _ in 0..STEPS {
            steps.push(step(&viewer, &mut random));
            // The page answers a moment later, and writes its address when a gesture has paused.
            std::thread::sleep(Duration::from_millis(350));
            let started = Instant::now();
            compared += loop {
                let shown = viewer.eval(SHOWN);
                if shown["title"].is_null()
                    && viewer.eval("!!document.querySelector('.welcome') && !location.search") == true
                    && shown["busy"] == false
                {
                    steps.push("a file for the empty page".into());
                    viewer.drop_in(FILES[random.usize(..2)].0);
                    viewer.wait("!!document.querySelector('.totals')");
                    continue;
                }
                match compare(&viewer, &shown) {
                    Ok(count) => break count,
                    Err(difference) => {
                        assert!(started.elapsed().as_secs() < 15, "seed {seed}: {difference}\nafter {steps:?}\n{shown}")
                    }
                }
            };
        }
    }
    assert!(compared > 5 * STEPS * SEEDS.len(), "only {compared} figures were compared");
    assert_eq!(viewer.errors(), [""; 0]);
}
