//! Time and memory at ten times the size, in each way that a recording can be large.

use crate::command::record;
use crate::figures::{median, rounds, seconds, spread};
use emberline_tests::*;

pub fn tenfold(sandbox: &Sandbox) {
    sandbox.build("many.c", "-g");
    for (what, mode, hz) in [
        ("length", "turns", 30_000),
        ("threads", "threads", 5000),
        ("processes", "processes", 5000),
        ("distinct stacks", "stacks", 5000),
    ] {
        compare(sandbox, what, hz, &|times| format!("./app {mode} {}", 500 * times));
    }
    compare(sandbox, "source files", 5000, &|times| many_files(sandbox, 200 * times));
}

/// Of folded stacks in which the paths and the functions both grow tenfold.
pub fn tenfold_diff(sandbox: &Sandbox) {
    for paths in [10_000, 100_000] {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sides = [String::new(), String::new()];
        for _ in 0..paths {
            let frames = Vec::from_iter((0..random.usize(3..15)).map(|_| format!("f{}", random.usize(..paths / 4))));
            for side in &mut sides {
                *side += &format!("main;{} {}\n", frames.join(";"), random.u32(1..50));
            }
        }
        sandbox.write(&format!("before-{paths}"), &sides[0]);
        sandbox.write(&format!("after-{paths}"), &sides[1]);
    }
    let time = |command: String| seconds(|| drop(sandbox.run(&command).succeeds()));
    let diff = |paths| time(format!("diff before-{paths} after-{paths}"));
    let report = |paths| time(format!("report before-{paths}"));
    let all = rounds(5, || [diff(100_000) / diff(10_000), report(100_000) / report(10_000)]);
    let [diffs, reports] = [0, 1].map(|index| spread(all.iter().map(|round| round[index])));
    println!("times as long at ten times the size: diff {diffs}; report {reports}");
}

/// Of a file of each other profiler, in which the stacks and the functions both grow tenfold.
pub fn tenfold_files(sandbox: &Sandbox) {
    let inputs = [10_000, 100_000].map(|count| written::Stacks::random(1, count, count / 10, true));
    for writer in &written::WRITERS {
        let [usual, large] = inputs.each_ref().map(|stacks| {
            let bytes = (writer.write)(stacks);
            sandbox.write("file", &bytes);
            let open = || drop(sandbox.shell("/usr/bin/time -f %M -o peak ./emberline report file"));
            let time = median(rounds(3, || seconds(open)));
            [bytes.len() as f64 / 1e6, time, sandbox.read("peak").trim().parse::<f64>().unwrap() * 1024.0 / 1e6]
        });
        let [size, time, memory] =
            [0, 1, 2].map(|index| format!("{:.2} ({:.1}×)", large[index], large[index] / usual[index]));
        println!("{}: {size} MB in {time} s and {memory} MB", writer.name);
    }
}

fn compare(sandbox: &Sandbox, what: &str, hz: u32, script: &dyn Fn(usize) -> String) {
    let [usual, large] = [1, 10].map(|times| {
        let script = script(times);
        let all = rounds(3, || record(sandbox, &format!("./emberline record -F {hz}"), &script));
        let [seconds, megabytes] = [0, 1].map(|index| median(all.iter().map(|round| round[index])));
        format!("{} samples, {seconds:.2} s after exit, {megabytes:.0} MB", sandbox.report("profile.ember").samples())
    });
    println!("{what}: {usual}; at ten times, {large}");
}

/// Builds a program with one busy function in each of many committed files, and gives its path.
fn many_files(sandbox: &Sandbox, count: usize) -> String {
    sandbox.shell(&format!("mkdir {count}"));
    let (mut includes, mut calls) = (String::new(), String::new());
    for index in 0..count {
        let function = format!(
            "__attribute__((noipa)) void f{index}(void) {{\n    for (volatile int turn = 0; turn < 800000; turn++);\n}}\n"
        );
        sandbox.write(&format!("{count}/{index}.h"), function);
        includes += &format!("#include \"{index}.h\"\n");
        calls += &format!("    f{index}();\n");
    }
    sandbox.write(&format!("{count}/main.c"), format!("{includes}int main(void) {{\n{calls}}}\n"));
    sandbox.shell(&format!(
        "cd {count}; git init -q; git add .; git -c user.name=test -c user.email=test commit -qm all; gcc -O1 -g main.c"
    ));
    format!("{count}/a.out")
}
