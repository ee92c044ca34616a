//! Emberline beside its peers, on the same work, taking turns. `tests/bench` runs it.
//!
//! It prints figures and judges nothing. `docs/performance.md` explains each.

mod answers;
mod calls;
mod command;
mod figures;
mod gate;
mod inputs;
mod languages;
mod memory;
mod overhead;
mod page;
mod scaling;
mod truth;
mod waiting;

use emberline_tests::Sandbox;

type Step = (&'static str, fn(&Sandbox));

const STEPS: [Step; 22] = [
    ("size", page::size),
    ("open", page::first_graphs),
    ("huge", page::huge_bundle),
    ("use", page::interactions),
    ("spans", page::million_spans),
    ("answers", answers::million_samples),
    ("text", command::text),
    ("record", command::recordings),
    ("debug-info", command::large_debug_info),
    ("overhead", overhead::slowdown_and_loss),
    ("waiting", waiting::tasks_and_spans),
    ("calls", calls::throughput),
    ("memory", memory::cost),
    ("bytes", memory::agreement),
    ("heaps", memory::newest_runtimes),
    ("truth", truth::beside_perf),
    ("releases", languages::oldest_and_newest),
    ("languages", languages::real_programs),
    ("scaling", scaling::tenfold),
    ("diff", scaling::tenfold_diff),
    ("readers", scaling::tenfold_files),
    ("gate", gate::error_rates),
];

fn main() -> std::process::ExitCode {
    let chosen = Vec::from_iter(std::env::args().skip(1));
    if chosen.iter().any(|word| STEPS.iter().all(|(name, _)| name != word)) {
        eprintln!("usage: tests/bench [{}]…", STEPS.map(|(name, _)| name).join(" | "));
        return 2.into();
    }
    for (name, step) in STEPS.iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(&name.to_string())) {
        println!("\n== {name}");
        step(&Sandbox::default());
    }
    0.into()
}
