//! What to sample, and how.

use super::Clock;
use emberline_shared::profile::CallGraph;
use emberline_shared::quality;
use std::collections::BTreeSet;
use std::path::PathBuf;

pub const DEFAULT_RING_KIB: u32 = 4096;
/// The ratio that is worst approximated by fractions, so the two clocks never share a rhythm.
const GOLDEN_SHARE: f64 = 0.618_033_988_749_895;

#[derive(Clone, Default, PartialEq)]
pub enum Subject {
    /// A command that the recorder starts, and all that it starts.
    #[default]
    Command,
    /// Running processes, at least one, with the descendants that they have and those that they start.
    Processes(Vec<i32>),
    Machine,
    Cgroup(PathBuf),
}

impl Subject {
    /// `None` if there are none. Each is kept once.
    pub fn of_processes(mut pids: Vec<i32>) -> Option<Self> {
        let mut seen = BTreeSet::new();
        pids.retain(|&pid| seen.insert(pid));
        (!pids.is_empty()).then_some(Self::Processes(pids))
    }
}

/// An event that is sampled beside CPU time, such as cache misses.
#[derive(Clone)]
pub struct Counter {
    /// As the user spelt it.
    pub name: String,
    /// The kernel's two numbers for it.
    pub kind: u32,
    pub config: u64,
    /// Events a sample. Without it, the kernel aims at the recording's frequency.
    pub period: Option<u64>,
    /// It only ever happens in the kernel.
    pub needs_kernel: bool,
    pub user_only: bool,
    pub kernel_only: bool,
    /// How close to the causing instruction a sample must be, from 0 to 3: perf's `precise_ip`.
    pub precision: u8,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum SamplerChoice {
    /// perf's ring where that is right, and stops where it is not or where perf is forbidden
    #[default]
    Auto,
    /// perf's ring alone: no thread is ever stopped
    Perf,
    /// Stop each thread to read it, with ptrace
    Stop,
}

#[derive(Clone)]
pub struct Settings {
    pub sampler: SamplerChoice,
    pub frequency_hz: u64,
    /// If not, stops are made at a lower rate of their own.
    pub is_frequency_given: bool,
    pub call_graph: CallGraph,
    pub stack_bytes: u32,
    pub ring_kib: u32,
    pub minimum_samples: u64,
    pub percent_limit: f64,
    pub off_cpu: bool,
    pub memory: bool,
    /// The mean distance between sampled allocations, if the user has chosen it.
    pub memory_rate: Option<u64>,
    pub counters: Vec<Counter>,
    /// How many of the last counters were not asked for by name.
    pub implied_counters: usize,
    /// Whether runtimes are told to name their code, and interpreters are read.
    pub runtime_setup: bool,
    /// The functions whose calls are recorded.
    pub calls: Vec<String>,
    /// The methods, classes and packages of a JVM whose calls are recorded.
    pub jvm_calls: Vec<String>,
    /// Names of secrets, besides the usual ones.
    pub masked_names: Vec<String>,
    /// How many calls are recorded in all, or in each JVM.
    pub most_calls: u32,
    /// The functions of which each call is a span.
    pub spans: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            sampler: SamplerChoice::Auto,
            frequency_hz: quality::DEFAULT_FREQUENCY_HZ,
            is_frequency_given: false,
            call_graph: CallGraph::Auto,
            stack_bytes: 32 * 1024,
            ring_kib: DEFAULT_RING_KIB,
            minimum_samples: quality::DEFAULT_MINIMUM_SAMPLES,
            percent_limit: quality::DEFAULT_PERCENT_LIMIT,
            off_cpu: false,
            memory: false,
            memory_rate: None,
            counters: Vec::new(),
            implied_counters: 0,
            runtime_setup: true,
            calls: Vec::new(),
            jvm_calls: Vec::new(),
            masked_names: Vec::new(),
            most_calls: 10_000,
            spans: Vec::new(),
        }
    }
}

impl Settings {
    /// The rates of the two clocks add up to the frequency.
    pub fn period_ns(&self, clock: Clock) -> u64 {
        let share = match clock {
            Clock::First => GOLDEN_SHARE,
            Clock::Second => 1.0 - GOLDEN_SHARE,
        };
        (1e9 / (self.frequency_hz as f64 * share)).round() as u64
    }

    /// The functions that get a breakpoint. One may come twice.
    pub fn traced_functions(&self) -> impl Iterator<Item = &String> {
        self.calls.iter().chain(&self.spans)
    }

    pub fn traces_functions(&self) -> bool {
        self.traced_functions().next().is_some()
    }

    pub fn copied_stack_bytes(&self) -> u32 {
        if self.call_graph == CallGraph::Fp { 0 } else { self.stack_bytes }
    }
}
