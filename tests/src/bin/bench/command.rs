//! The command, beside perf and inferno.

use crate::figures::{compare, rounds, seconds, spread};
use crate::inputs::Input;
use emberline_tests::*;

/// `perf` at Emberline's settings, keeping no copies of binaries.
pub const PERF_RECORD: &str =
    "perf record -q -N --all-user --user-callchains -e cpu-clock --call-graph dwarf,32768 -o perf.data";
/// `perf script` is stopped after this long, which makes its time a lower bound.
const PERF_SCRIPT_S: u32 = 30;

pub fn text(sandbox: &Sandbox) {
    Input::of(200_000).write_perf_script(sandbox, "a.txt");
    let time = |tool| seconds(|| drop(sandbox.shell(&format!("{tool} a.txt > /dev/null"))));
    let size = sandbox.path("a.txt").metadata().unwrap().len() / 1_000_000;
    let times = rounds(7, || ["./emberline report", "inferno-collapse-perf"].map(time));
    compare(&format!("{size} MB of perf script text, s"), "inferno", times);
}

pub fn recordings(sandbox: &Sandbox) {
    Input::of(1_000_000).write_cpuprofile(sandbox, "a.cpuprofile");
    after_exit(sandbox, "Emberline itself", "./emberline import a.cpuprofile -o a.ember");
    let manifest = root().join("Cargo.toml");
    let build = format!(
        "cargo build -q --offline --manifest-path {manifest:?} --target-dir built -p regex-lite -p ruzstd -p rawzip -p flate2"
    );
    after_exit(sandbox, "cargo build", &format!("rm -rf built; {build}"));
}

pub fn large_debug_info(sandbox: &Sandbox) {
    let profile =
        r#"--profile debug-info --config 'profile.debug-info.inherits="dev"' --config profile.debug-info.debug=2"#;
    sandbox.shell(&format!("cd {:?}; cargo build -q --locked {profile}", root()));
    let program = root().join("target/debug-info/emberline");
    let sections = sandbox.shell(&format!("size -A {program:?} | grep '^.debug'")).stdout;
    let bytes: u64 = sections.split_whitespace().flat_map(str::parse::<u64>).sum();
    Input::of(1_000_000).write_cpuprofile(sandbox, "a.cpuprofile");
    after_exit(
        sandbox,
        &format!("{} MB of debug info", bytes / 1_000_000),
        &format!("{program:?} import a.cpuprofile -o a.ember"),
    );
}

/// Seconds from the end of a script until it is recorded, and the peak memory in MB of any one process.
pub fn record(sandbox: &Sandbox, recorder: &str, script: &str) -> [f64; 2] {
    sandbox.write("work", format!("set -e; {script}; touch ended"));
    sandbox.shell(&format!("/usr/bin/time -f %M -o peak {recorder} -- sh work"));
    let since = sandbox.path("ended").metadata().unwrap().modified().unwrap().elapsed().unwrap();
    [since.as_secs_f64(), sandbox.read("peak").trim().parse::<f64>().unwrap() * 1024.0 / 1e6]
}

fn after_exit(sandbox: &Sandbox, what: &str, script: &str) {
    let megabytes = |file| sandbox.path(file).metadata().unwrap().len() as f64 / 1e6;
    let draw = |option| {
        let script = format!(
            "timeout {PERF_SCRIPT_S} perf script -f {option} | inferno-collapse-perf | inferno-flamegraph > a.svg || true"
        );
        seconds(|| drop(sandbox.shell(&script)))
    };
    let all = rounds(3, || {
        let [ours, peak] = record(sandbox, "./emberline record", script);
        let [perf, _] = record(sandbox, &format!("{PERF_RECORD} -F 999"), script);
        (
            [
                [ours, perf + draw("")],
                [ours, perf + draw("--no-inline")],
                ["profile.ember", "perf.data"].map(megabytes),
            ],
            peak,
        )
    });
    let report = sandbox.report("profile.ember");
    let (samples, lost) = (report.samples(), &report["quality"]["lost_samples"]);
    println!("{what}: {samples} samples, {lost} lost; peak MB {}", spread(all.iter().map(|round| round.1)));
    let rows = [
        ("exit to result, s", "perf and inferno"),
        ("exit to result, s", "the same with --no-inline"),
        ("size, MB", "perf.data"),
    ];
    for (index, (figure, peer)) in rows.iter().enumerate() {
        compare(&format!("  {figure}"), peer, all.iter().map(|round| round.0[index]));
    }
}
