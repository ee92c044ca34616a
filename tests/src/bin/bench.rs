//! Emberline beside its peers, on the same work, taking turns. `tests/bench` runs it.
//!
//! `bench FILE…` takes `.cpuprofile` files for the page, and `.perf.txt` files for the command.

use emberline_tests::*;
use std::path::Path;
use std::time::{Instant, SystemTime};

const ROUNDS: usize = 3;
const SLOWDOWN_ROUNDS: usize = 15;
/// `perf` at Emberline's settings. It may neither see the kernel nor write to a home folder.
const PERF_RECORD: &str =
    "perf record -q -N --all-user --user-callchains -e cpu-clock --call-graph dwarf,32768 -o perf.data";

fn main() {
    let (sandbox, files) = (Sandbox::default(), Vec::from_iter(std::env::args().skip(1)));
    sandbox.run("site .").succeeds();
    std::fs::copy(root().join("target/release/emberline"), sandbox.path("ours")).unwrap();
    println!("viewer: {} bytes gzipped", sandbox.shell("cat *.wasm *.js *.css *.html | gzip -9 | wc -c").stdout.trim());
    for file in &files {
        let name = emberline_shared::text::base_name(file);
        std::fs::copy(file, sandbox.path(name)).unwrap();
        if name.ends_with(".cpuprofile") { first_graph(&sandbox, name) } else { text(&sandbox, name) }
    }
    slowdown(&sandbox);
}

/// The median, with the least and the most.
fn spread(mut values: Vec<f64>) -> String {
    values.sort_by(f64::total_cmp);
    format!("{:.3} ({:.3}–{:.3})", values[values.len() / 2], values[0], values[values.len() - 1])
}

/// Each pair is our figure and the peer's.
fn print(what: &str, pairs: &[[f64; 2]]) {
    let column = |of: fn(&[f64; 2]) -> f64| spread(pairs.iter().map(of).collect());
    println!(
        "{what}: ours {}, peer {}, peer/ours {}",
        column(|pair| pair[0]),
        column(|pair| pair[1]),
        column(|pair| pair[1] / pair[0])
    );
}

/// From the choice of a file to the frame after an element appears.
fn seconds_to_open(url: &str, file: &Path, is_there: &str) -> f64 {
    let browser = Browser::default();
    browser.visit(url);
    browser.eval(&format!(
        "(addEventListener('change', () => window.chosen = performance.now(), true), \
         (function look() {{ requestAnimationFrame(() => window.chosen && {is_there} ? window.shown = performance.now() : look()); }})())"
    ));
    browser.choose_file("input[type=file]", file);
    browser.wait("!!window.shown");
    browser.eval("shown - chosen").as_f64().unwrap() / 1000.0
}

fn first_graph(sandbox: &Sandbox, name: &str) {
    sandbox.run(&format!("import {name} -o same.ember")).succeeds();
    let [ours, peer] =
        [sandbox.path(""), root().join("target/tools/node_modules/speedscope/dist/release")].map(Site::serve);
    let open = |name| {
        seconds_to_open(&ours.url, &sandbox.path(name), "performance.getEntriesByName('emberline:painted').length")
    };
    let round = |_| {
        [
            open(name),
            open("same.ember"),
            seconds_to_open(&peer.url, &sandbox.path(name), "document.body.textContent.includes('Sandwich')"),
        ]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    for (index, what) in ["", " as a bundle"].iter().enumerate() {
        print(
            &format!("{name}{what} to first graph, s"),
            &Vec::from_iter(rounds.iter().map(|round| [round[index], round[2]])),
        );
    }
}

/// Reading the text is also the real program that is recorded.
fn text(sandbox: &Sandbox, name: &str) {
    let seconds = |script: String| {
        let start = Instant::now();
        sandbox.shell(&script);
        start.elapsed().as_secs_f64()
    };
    let round =
        |_| ["./ours report", "inferno-collapse-perf"].map(|tool| seconds(format!("{tool} {name} > /dev/null")));
    print(&format!("{name} to report, s"), &Vec::from_iter((0..ROUNDS).map(round)));

    let work = format!("-- sh -c 'for n in 1 2 3; do ./ours report {name} > /dev/null; done; touch ended'");
    let after_exit = |record: &str, rest: &str| {
        sandbox.shell_unprivileged(&format!("{record} {work}"));
        sandbox.shell(rest);
        SystemTime::now()
            .duration_since(sandbox.path("ended").metadata().unwrap().modified().unwrap())
            .unwrap()
            .as_secs_f64()
    };
    let picture = "perf script -f | inferno-collapse-perf | inferno-flamegraph > flame.svg";
    let round = |_| {
        let times = [after_exit("./ours record", "true"), after_exit(&format!("{PERF_RECORD} -F 999"), picture)];
        (times, ["profile.ember", "perf.data"].map(|file| sandbox.path(file).metadata().unwrap().len() as f64 / 1e6))
    };
    let (times, sizes): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    print("exit to result, s", &times);
    print("size of the result, MB", &sizes);
}

fn slowdown(sandbox: &Sandbox) {
    sandbox.build("fixed.c", "-g").write("timed", "start=$(date +%s%N); ./app; echo $(($(date +%s%N) - start))");
    let time = |recorder: &str| {
        sandbox.shell_unprivileged(&format!("{recorder} sh timed")).stdout.trim().parse::<f64>().unwrap()
    };
    for hz in [999, 99] {
        let round = |_| {
            let alone = time("");
            ["./ours record", PERF_RECORD]
                .map(|recorder| 100.0 * (time(&format!("{recorder} -F {hz} --")) / alone - 1.0))
        };
        let rounds: Vec<_> = (0..SLOWDOWN_ROUNDS).map(round).collect();
        let [ours, peer] = [0, 1].map(|side| spread(rounds.iter().map(|round| round[side]).collect()));
        println!("slowdown at {hz} Hz, %: ours {ours}, peer {peer}");
    }
}
