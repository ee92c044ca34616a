//! How often `compare` is wrong on a busy machine, beside hyperfine.

use crate::figures::{seconds, spread};
use emberline_tests::*;
use serde_json::Value;
use std::collections::BTreeMap;
use std::process::Command;

/// Each takes a percentage of its usual work.
const PROGRAMS: [(&str, &str); 4] = [
    ("own code", "./app own"),
    ("kernel", "./app kernel"),
    ("short threads", "./app threads"),
    ("Python", "/usr/bin/python3 -S planted.py"),
];
const PYTHON: &str = "\
import sys
def tally(count):
    seen = {}
    for number in range(count):
        seen[number % 1000] = seen.get(number % 1000, 0) + number
for percent in range(int(sys.argv[1])):
    tally(20000)
";

struct Case {
    name: &'static str,
    percent: u32,
    trials: usize,
}

const CASES: [Case; 3] = [
    Case { name: "the same program", percent: 100, trials: 40 },
    Case { name: "15% slower", percent: 115, trials: 20 },
    Case { name: "15% faster", percent: 85, trials: 20 },
];

pub fn error_rates(sandbox: &Sandbox) {
    sandbox.build("planted.c", "-g").write("planted.py", PYTHON);
    let cores = std::thread::available_parallelism().unwrap().get();
    // Work that comes and goes disturbs more than steady work does.
    let load = "while :; do head -c $(shuf -n 1 -i 1-60)000000 /dev/urandom | sha256sum; done > /dev/null";
    let _busy = Vec::from_iter((0..cores).map(|_| Running::start(Command::new("sh").args(["-c", load]))));
    for case in CASES {
        let mut ours = BTreeMap::<String, u32>::new();
        let mut theirs = BTreeMap::<&str, u32>::new();
        let mut times = Vec::new();
        for (program, command) in PROGRAMS.iter().cycle().take(case.trials) {
            let sides = [format!("{command} 100"), format!("{command} {}", case.percent)];
            let mut answer = Value::Null;
            times.push(seconds(|| answer = compare(sandbox, &sides)));
            let said = format!("{} and {}", answer["verdict"], answer["change"]).replace('"', "");
            let peer = hyperfine(sandbox, &sides);
            eprintln!(
                "{program}: {said}; {} in {} rounds; hyperfine: {peer}",
                answer["headline"], answer["measured"]["rounds"]
            );
            *ours.entry(said).or_default() += 1;
            *theirs.entry(peer).or_default() += 1;
        }
        println!("{}: ours {ours:?}, in {} s; hyperfine {theirs:?}", case.name, spread(times));
    }
}

fn compare(sandbox: &Sandbox, sides: &[String; 2]) -> Value {
    let run = Run::of(sandbox.command("compare --fail-above 5 --max-time 60 --json").args(sides));
    serde_json::from_str(&run.stdout).expect(&run.stderr)
}

/// It gives no verdict. This is how its two means read at the same threshold, with ten runs of each.
fn hyperfine(sandbox: &Sandbox, sides: &[String; 2]) -> &'static str {
    let options = "--shell none --warmup 1 --runs 10 --style none --export-json hyperfine.json";
    Run::of(sandbox.unprivileged("hyperfine").args(options.split(' ')).args(sides)).succeeds();
    let results = sandbox.json("hyperfine.json");
    let [before, after] = [0, 1].map(|side| results["results"][side]["mean"].as_f64().unwrap());
    match after / before {
        1.05.. => "over 5% slower",
        ..0.95 => "over 5% faster",
        _ => "within 5%",
    }
}
