//! The studies behind `docs/measurements.md`. They print figures and judge nothing.
//!
//! `measure coverage`: how often the intervals hold a known truth.
//! `measure gate`: how often `diff --fail-above 5` is wrong.
//! `measure page FILE`: the page's longest tasks while it is used on a profile.

use emberline_tests::*;

const RECORDINGS: usize = 40;
const TRUTH: [(&str, f64); 3] = [("heavy", 60.0), ("medium", 30.0), ("light", 10.0)];

fn main() {
    match Vec::from_iter(std::env::args().skip(1)).as_slice() {
        [study] if study == "coverage" => coverage(),
        [study] if study == "gate" => gate(),
        [study, file] if study == "page" => page(file),
        _ => panic!("usage: measure coverage | measure gate | measure page FILE"),
    }
}

fn coverage() {
    let sandbox = Sandbox::default();
    for workload in ["dice.c", "split.c"] {
        sandbox.build(workload, "-g");
        let (mut covered, mut false_alarms) = (0, 0);
        for _ in 0..RECORDINGS {
            let report = sandbox.record("-- ./app 0.5");
            let holds = |&&(function, truth): &&(&str, f64)| {
                let bound = |end: usize| report.row(function)["total_interval_percent"][end].as_f64().unwrap();
                (bound(0)..=bound(1)).contains(&truth)
            };
            covered += TRUTH.iter().filter(holds).count();
            false_alarms += usize::from(report.caveats().contains(&"in_step_with_sampling"));
        }
        println!(
            "{workload}: {covered} of {} intervals hold the truth; {false_alarms} recordings were called in step",
            3 * RECORDINGS
        );
    }
}

fn gate() {
    let sandbox = Sandbox::default();
    sandbox.build("fixed.c", "-g");
    let mut verdicts = std::collections::BTreeMap::<_, u32>::new();
    for round in 0..20 {
        for (case, percent) in [("same", 0), ("slower", 15)] {
            sandbox.run("record --repeat 5 -o a.ember -- ./app").succeeds();
            sandbox.run(&format!("record --repeat 5 -o b.ember -- ./app {round} {percent}")).succeeds();
            let compared: serde_json::Value =
                serde_json::from_str(&sandbox.run("diff a.ember b.ember --fail-above 5 --json").stdout).unwrap();
            let is_first = percent > 0 && compared["rows"][0]["function"] == ["parse", "check", "emit"][round % 3];
            *verdicts
                .entry(format!(
                    "{case}: {}{}",
                    compared["verdict"],
                    if is_first { ", right function first" } else { "" }
                ))
                .or_default() += 1;
        }
    }
    verdicts.iter().for_each(|(verdict, count)| println!("{verdict}: {count} of 20"));
}

fn page(file: &str) {
    let (sandbox, browser) = (Sandbox::default(), Browser::default());
    sandbox.run("site .").succeeds();
    let site = Site::serve(sandbox.path(""));
    browser.visit(&site.url);
    // The browser reports only tasks over 50 ms, so a fast timer's longest gap bounds the shorter ones.
    browser.eval(
        "(window.long = [], new PerformanceObserver(list => long.push(...list.getEntries())).observe({type: 'longtask'}), \
         window.gap = 0, window.last = performance.now(), \
         setInterval(() => { gap = Math.max(gap, performance.now() - last); last = performance.now(); }, 1), \
         addEventListener('change', () => window.chosen = performance.now(), true))",
    );
    browser.choose_file("input[type=file]", &std::fs::canonicalize(file).unwrap());
    browser.wait_painted(1);
    println!(
        "first graph: {:.0} ms",
        browser.eval("performance.getEntriesByName('emberline:painted')[0].startTime - chosen").as_f64().unwrap()
    );
    let pause = |ms| std::thread::sleep(std::time::Duration::from_millis(ms));
    pause(2000);
    let [left, top, width, height] = browser.bounds("canvas[role]", "");
    let point = |step: u32| {
        (left + width * f64::from(step * 37 % 100) / 100.0, top + height * f64::from(step * 13 % 50) / 100.0)
    };
    let watch = |name: &str, act: &dyn Fn()| {
        browser.eval("(long.length = 0, gap = 0)");
        act();
        pause(1500);
        println!(
            "{name}: {} tasks over 50 ms; the longest gap is {:.0} ms",
            browser.eval("long.length"),
            browser.eval("gap").as_f64().unwrap()
        );
    };
    watch("hover", &|| (0..200).for_each(|step| browser.hover(point(step))));
    watch("zoom", &|| {
        for step in 0..15 {
            browser.click_at(point(step));
            pause(250);
            browser.press("0");
            pause(250);
        }
    });
    watch("search", &|| browser.press("/parse_.*lower"));
    browser.press(keys::ESCAPE);
    watch("invert", &|| browser.press("i"));
}
