//! How often `compare` is wrong on a busy machine, beside hyperfine.

use crate::figures::{seconds, spread};
use emberline_tests::*;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Mutex;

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

struct Trial {
    case: &'static str,
    ours: String,
    theirs: &'static str,
    seconds: f64,
}

/// One more trial runs at a time than there are cores. So for each, the others are the work that keeps every core busy.
pub fn error_rates(sandbox: &Sandbox) {
    sandbox.build("planted.c", "-g").write("planted.py", PYTHON);
    let lanes = std::thread::available_parallelism().unwrap().get() + 1;
    let plan =
        CASES.iter().flat_map(|case| PROGRAMS.iter().cycle().take(case.trials).map(move |program| (case, program)));
    let waiting = Mutex::new(Vec::from_iter(plan));
    let count = waiting.lock().unwrap().len();
    let done = Mutex::new(Vec::new());
    let next = || waiting.lock().unwrap().pop();
    std::thread::scope(|threads| {
        for _ in 0..lanes {
            threads.spawn(|| {
                while let Some((case, program)) = next() {
                    let trial = try_once(sandbox, case, program);
                    done.lock().unwrap().push(trial);
                }
                while done.lock().unwrap().len() < count {
                    sandbox.shell("./app kernel 100");
                }
            });
        }
    });
    let done = done.into_inner().unwrap();
    for case in CASES {
        let trials = Vec::from_iter(done.iter().filter(|trial| trial.case == case.name));
        let mut ours = BTreeMap::<_, u32>::new();
        let mut theirs = BTreeMap::<_, u32>::new();
        for trial in &trials {
            *ours.entry(&trial.ours).or_default() += 1;
            *theirs.entry(trial.theirs).or_default() += 1;
        }
        let times = spread(trials.iter().map(|trial| trial.seconds));
        println!("{}: ours {ours:?}, in {times} s; hyperfine {theirs:?}", case.name);
    }
}

fn try_once(sandbox: &Sandbox, case: &Case, (program, command): &(&str, &str)) -> Trial {
    let sides = [format!("{command} 100"), format!("{command} {}", case.percent)];
    let mut answer = Value::Null;
    let seconds = seconds(|| answer = compare(sandbox, &sides));
    let ours = format!("{} and {}", answer["verdict"], answer["change"]).replace('"', "");
    let theirs = hyperfine(sandbox, &sides);
    let rounds = &answer["measured"]["rounds"];
    eprintln!(
        "{program}, {}: {ours} in {rounds} rounds; {} {}; hyperfine: {theirs}",
        case.name, answer["headline"], answer["message"]
    );
    Trial { case: case.name, ours, theirs, seconds }
}

fn compare(sandbox: &Sandbox, sides: &[String; 2]) -> Value {
    let run = Run::of(sandbox.command("compare --fail-above 5 --max-time 60 --json").args(sides));
    serde_json::from_str(&run.stdout).expect(&run.stderr)
}

/// It gives no verdict. This is how its two means read at the same threshold, with ten runs of each.
fn hyperfine(sandbox: &Sandbox, sides: &[String; 2]) -> &'static str {
    let options = "--shell none --warmup 1 --runs 10 --style none --export-json";
    let file = format!("hyperfine-{:?}.json", std::thread::current().id());
    Run::of(sandbox.unprivileged("hyperfine").args(options.split(' ')).arg(&file).args(sides)).succeeds();
    let results = sandbox.json(&file);
    let [before, after] = [0, 1].map(|side| results["results"][side]["mean"].as_f64().unwrap());
    match after / before {
        1.05.. => "over 5% slower",
        ..0.95 => "over 5% faster",
        _ => "within 5%",
    }
}
