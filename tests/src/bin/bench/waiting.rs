//! What it costs a program to have its tasks read, and its calls made spans.

use crate::figures::{rounds, spread};
use emberline_tests::*;

const ROUNDS: usize = 7;
const CALLS: u32 = 10_000;

pub fn tasks_and_spans(sandbox: &Sandbox) {
    let printed = |command: &str| sandbox.shell_unprivileged(command).stdout.trim().parse::<f64>().unwrap();
    sandbox.add_workload("server.py");
    let slowdowns = rounds(ROUNDS, || {
        let [alone, with_cpu, with_waits] = ["", "./emberline record --", "./emberline record --off-cpu --"]
            .map(|start| printed(&format!("{start} /usr/bin/python3 server.py")));
        [with_cpu, with_waits].map(|served| 100.0 * (1.0 - served / alone))
    });
    for (index, flags) in ["no flag", "--off-cpu"].into_iter().enumerate() {
        println!(
            "a server with 10,000 tasks, {flags}: {}% fewer requests",
            spread(slowdowns.iter().map(|both| both[index]))
        );
    }

    let program = format!(
        "#include <stdio.h>\n#include <time.h>\n__attribute__((noipa)) void empty(void) {{ __asm__ volatile(\"\"); }}\n\
         double now(void) {{ struct timespec time; clock_gettime(CLOCK_MONOTONIC, &time); return time.tv_sec * 1e6 + time.tv_nsec / 1e3; }}\n\
         int main(void) {{ double start = now(); for (int turn = 0; turn < {CALLS}; turn++) empty(); printf(\"%f\", now() - start); }}"
    );
    sandbox.write("empty.c", program);
    sandbox.shell("gcc -O2 -g empty.c -o empty");
    let costs = rounds(ROUNDS, || {
        let all_us = printed("./emberline record --spans empty -- ./empty");
        let inside_ns =
            sandbox.report("profile.ember --by span").row("empty")["duration_ns"]["total"].as_f64().unwrap();
        [all_us, inside_ns / 1000.0].map(|us| us / f64::from(CALLS))
    });
    let [all, inside] = [0, 1].map(|index| spread(costs.iter().map(|both| both[index])));
    println!("a span costs its thread {all} µs, of which {inside} µs are in its duration");
}
