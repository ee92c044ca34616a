//! The page, in headless Chromium.

use crate::figures::{compare, rounds, seconds, spread};
use crate::inputs::Input;
use emberline_tests::*;
use std::path::Path;
use std::time::{Duration, Instant};

const OURS_IS_SHOWN: &str = "performance.getEntriesByName('emberline:painted').length";
/// The findings come last.
const HAS_SETTLED: &str = "!!document.querySelector('.panel .findings, .panel .empty')";
const SPEEDSCOPE_IS_SHOWN: &str = "document.body.textContent.includes('Sandwich')";

fn pause(ms: u64) {
    std::thread::sleep(Duration::from_millis(ms));
}

fn our_site(sandbox: &Sandbox) -> Site {
    sandbox.run("site .").succeeds();
    Site::serve(sandbox.path(""))
}

/// In a new browser, from the choice of a file to the frame that shows it.
fn open(url: &str, file: &Path, is_shown: &str) -> (Browser, f64) {
    let browser = Browser::default();
    browser.visit(url);
    browser.eval(&format!(
        "void (window.shown = new Promise(done => addEventListener('change', ({{timeStamp}}) => {{ \
         const look = () => requestAnimationFrame(() => {is_shown} ? done(performance.now() - timeStamp) : look()); look(); }}, true)))"
    ));
    // The browser is still starting, and nobody picks a file faster.
    pause(1500);
    browser.choose_file("input[type=file]", file);
    let chosen = Instant::now();
    let ms = browser.try_eval("shown").map(|ms| ms.as_f64().unwrap()).unwrap_or_else(|failure| {
        assert!(is_shown != OURS_IS_SHOWN, "{failure}");
        println!("speedscope showed nothing, so its time is a lower bound: {failure}");
        chosen.elapsed().as_secs_f64() * 1e3
    });
    (browser, ms)
}

pub fn size(sandbox: &Sandbox) {
    let (site, browser) = (our_site(sandbox), Browser::default());
    Input::of(10_000).write_cpuprofile(sandbox, "a.cpuprofile");
    let gzipped = |names: &str| sandbox.shell(&format!("gzip -9nc {names} | wc -c")).stdout.trim().to_string();
    for file in [DEMO, "a.cpuprofile"] {
        browser.open(&format!("{}?profile={file}", site.url));
        let requests = browser.requests();
        let names = requests.iter().filter_map(|url| url.strip_prefix(&site.url)).filter(|name| !name.contains(file));
        let names = std::collections::BTreeSet::from_iter(names.chain(["index.html"]));
        println!("for the first graph of {file}: {} bytes gzipped", gzipped(&Vec::from_iter(names).join(" ")));
    }
    println!("all of it: {} bytes gzipped", gzipped("*.wasm *.js *.css *.html"));
}

const DEMO: &str = "demo.ember";

pub fn first_graphs(sandbox: &Sandbox) {
    let (ours, peer) =
        (our_site(sandbox), Site::serve(root().join("target/tools/node_modules/speedscope/dist/release")));
    for samples in [10_000, 100_000, 1_000_000] {
        Input::of(samples).write_cpuprofile(sandbox, "a.cpuprofile");
        sandbox.run("import a.cpuprofile -o a.ember").succeeds();
        let turns = [
            (&ours, "a.cpuprofile", OURS_IS_SHOWN),
            (&ours, "a.ember", OURS_IS_SHOWN),
            (&peer, "a.cpuprofile", SPEEDSCOPE_IS_SHOWN),
        ];
        let times = rounds(5, || turns.map(|(site, file, is_shown)| open(&site.url, &sandbox.path(file), is_shown).1));
        for (index, form) in [".cpuprofile", "bundle"].iter().enumerate() {
            compare(&format!("{samples} samples, {form}, ms"), "speedscope", times.iter().map(|ms| [ms[index], ms[2]]));
        }
    }
}

pub fn huge_bundle(sandbox: &Sandbox) {
    let site = our_site(sandbox);
    Input::of(10_000_000).write_bundle(sandbox, "a.ember");
    let figures = rounds(3, || {
        let (browser, ms) = open(&site.url, &sandbox.path("a.ember"), OURS_IS_SHOWN);
        browser.wait(HAS_SETTLED);
        let peaks = "for p in $(grep -la 'type=[r]enderer' /proc/[0-9]*/cmdline); do grep VmHWM ${p%cmdline}status || true; done";
        let kib = sandbox.shell(peaks).stdout.split_whitespace().flat_map(str::parse).fold(0.0, f64::max);
        [ms, kib * 1024.0 / 1e6]
    });
    let [ms, megabytes] = [0, 1].map(|index| spread(figures.iter().map(|round| round[index])));
    println!("10,000,000 samples as a bundle: {ms} ms; the tab's peak is {megabytes} MB");
}

/// Notes long tasks, the time of each input, and of each drawing of the graph or change of the hover card.
const SPY: &str = "void (window.seen = {long: 0, input: 0, drawn: [], card: []}, \
    new PerformanceObserver(list => seen.long += list.getEntries().length).observe({type: 'longtask'}), \
    ['pointermove', 'pointerup', 'keydown'].forEach(name => addEventListener(name, () => \
        Object.assign(seen, {input: performance.now(), drawn: [], card: []}), true)), \
    new MutationObserver(all => all.some(({target}) => target.parentElement?.closest('[role=tooltip]')) && seen.card.push(performance.now())) \
        .observe(document.body, {subtree: true, childList: true, characterData: true, attributes: true}), \
    (fill => CanvasRenderingContext2D.prototype.fillText = function (...all) { fill.apply(this, all); \
        const now = performance.now(), {drawn} = seen, starts = all[0] == 'all' || !drawn.length; \
        if (this.canvas.role) drawn[drawn.length - !starts] = now; })(CanvasRenderingContext2D.prototype.fillText))";

pub fn interactions(sandbox: &Sandbox) {
    let site = our_site(sandbox);
    Input::of(1_000_000).write_bundle(sandbox, "a.ember");
    let (browser, _) = open(&site.url, &sandbox.path("a.ember"), OURS_IS_SHOWN);
    browser.wait(HAS_SETTLED);
    browser.eval(SPY);
    let point = |step: u32| browser.frame("Flame graph", f64::from(step * 37 % 90 + 5) / 100.0, 1 + step % 4);
    let measure = |name: &str, end: &str, act: &dyn Fn(u32), undo: &dyn Fn()| {
        let long_tasks = || browser.eval("seen.long").as_u64().unwrap();
        let (mut long, mut times) = (0, Vec::new());
        for step in 0..9 {
            browser.settle();
            let before = long_tasks();
            act(step);
            pause(700);
            long += long_tasks() - before;
            times.extend(browser.eval(&format!("seen.{end} - seen.input")).as_f64());
            undo();
            pause(300);
        }
        println!("{name}: {} ms; {long} tasks over 50 ms", spread(times));
    };
    let points = Vec::from_iter((0..9).map(point));
    measure("hover, to the outline", "drawn[0]", &|step| browser.hover(points[step as usize]), &|| {});
    measure("hover, to the card", "card.at(-1)", &|step| browser.hover(points[step as usize]), &|| {});
    measure("zoom, to its first frame", "drawn[0]", &|step| browser.click_at(points[step as usize]), &|| {
        browser.press("0")
    });
    browser.press(format!("{}/function_", keys::ESCAPE));
    measure("search", "drawn.at(-1)", &|step| browser.press(step + 1), &|| browser.press(keys::BACKSPACE));
    browser.press(format!("{}{}", keys::BACKSPACE.to_string().repeat("function_".len()), keys::ESCAPE));
    let [left, top, width, _] = browser.bounds(".track-plot", "");
    let range = |step: u32| [0.02, 0.9].map(|share| (left + (share + f64::from(step) / 100.0) * width, top + 9.0));
    measure("pick a range", "drawn.at(-1)", &|step| browser.stroke("mouse", 0, &range(step)), &|| {
        browser.press(keys::BACKSPACE)
    });
    // A tree that is remembered would flatter it, so each is of a new range.
    let pick = std::cell::Cell::new(0);
    measure("invert", "drawn.at(-1)", &|_| browser.press("i"), &|| {
        browser.press(format!("i{}", keys::BACKSPACE));
        browser.stroke("mouse", 0, &range(pick.replace(pick.get() + 1)));
    });
}

/// A server's million requests, as markers. Only what blocks the page's main thread is counted.
pub fn million_spans(sandbox: &Sandbox) {
    let site = our_site(sandbox);
    let program = "import os, time\nwith open(f'{os.environ[\"EMBERLINE_MARKERS\"]}/marker-{os.getpid()}.txt', 'w') as markers:\n  \
                   for number in range(1_000_000):\n    start = time.monotonic_ns()\n    sum(range(2000 if number % 50 == 0 else 50))\n    \
                   print(start, time.monotonic_ns(), 'request', file=markers)\n";
    sandbox.write("requests.py", program);
    sandbox.record("-- /usr/bin/python3 requests.py");
    let browser = Browser::default();
    browser.visit(&site.url);
    browser.eval(
        "(window.long = [], void new PerformanceObserver(list => long.push(...list.getEntries().map(task => task.duration)))\
         .observe({type: 'longtask'}))",
    );
    let step = |name: &str, act: &dyn Fn(), selector: &str, phrase: &str| {
        let taken = seconds(|| {
            act();
            browser.expect(selector, phrase);
        });
        pause(2000);
        println!("{name}: {taken:.2} s; tasks over 50 ms: {}", browser.eval("long.splice(0)"));
    };
    step("open", &|| browser.choose_file("input[type=file]", &sandbox.path("profile.ember")), ".spans", "1,000,000×");
    step("the slowest 5%", &|| browser.click(".spans button", "Slowest 5%"), ".span-difference", "These 50,000");
    step(
        "a part of the histogram",
        &|| browser.click(".span-histogram button:enabled", ""),
        ".breadcrumbs",
        "that last",
    );
}
