//! The options that say what to sample and how, which `record` and `watch` share.

use crate::backend::perf::catalogue;
use crate::cli::terminal;
use crate::cli::watching::folder::parse_bytes;
use crate::model::{DEFAULT_RING_KIB, Failure, SamplerChoice, Settings};
use crate::os::machine;
use emberline_shared::profile::{CallGraph, MetricName};
use emberline_shared::quality;

/// The kernel's timer fires at most every 10 µs.
const HIGHEST_FREQUENCY_HZ: u64 = 100_000;

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub struct Sampling {
    /// Samples for each second of CPU time [default: 999, and fewer where threads are stopped; for watch, 99]
    #[arg(short = 'F', long, value_name = "HZ", value_parser = quality::parse_frequency)]
    frequency: Option<u64>,
    /// By perf's ring, by stopping threads with ptrace, or by whichever is right
    #[arg(long, value_enum, default_value = "auto", value_name = "auto|perf|stop", hide_possible_values = true)]
    sampler: SamplerChoice,
    /// How stacks are walked: by unwind tables (dwarf), frame pointers (fp), or both [default: auto]
    #[arg(long, value_name = "auto|dwarf|fp", value_parser = quality::parse_call_graph)]
    call_graph: Option<CallGraph>,
    /// The low-overhead preset: -F 99 --call-graph fp
    #[arg(long)]
    light: bool,
    /// Also record where threads and async tasks wait, and for what: the metrics off-cpu, wall and task-wait
    #[arg(long, help_heading = "Waits, memory and events")]
    off_cpu: bool,
    /// Also sample allocations (allocated, live-at-peak and live-at-exit), page faults and resident memory
    #[arg(long, help_heading = "Waits, memory and events")]
    memory: bool,
    /// The mean distance between sampled allocations, such as 4096 or 512K; it implies --memory [default: 32768, and more for sizes that keep coming]
    #[arg(long, value_name = "BYTES", value_parser = parse_memory_rate, help_heading = "Waits, memory and events")]
    memory_rate: Option<u64>,
    /// Also sample a software, hardware or tracepoint event, named as for perf (repeatable)
    #[arg(short, long, value_name = "EVENT", value_delimiter = ',', help_heading = "Waits, memory and events")]
    event: Vec<String>,
    /// Take one sample in this many of each -e event
    #[arg(short = 'c', long, value_name = "N", requires = "event", value_parser = clap::value_parser!(u64).range(1..1 << 62), help_heading = "Waits, memory and events")]
    period: Option<u64>,
    /// Change nothing about how Node, Java or .NET start, ask .NET nothing, and read no runtime's own stacks
    #[arg(long)]
    no_runtime_setup: bool,
    /// How much of the stack is copied for unwinding from the ring; deeper stacks are read by stopping the thread
    #[arg(long, value_name = "BYTES", default_value_t = Settings::default().stack_bytes, value_parser = clap::value_parser!(u32).range(8..=65536))]
    stack_size: u32,
    /// The kernel's buffer for each CPU; it is halved until the kernel grants it
    #[arg(long, value_name = "KIB", default_value_t = DEFAULT_RING_KIB, value_parser = clap::value_parser!(u32).range(1..=1 << 20))]
    ring_size: u32,
    /// The fewest samples to trust
    #[arg(long, value_name = "N", default_value_t = quality::DEFAULT_MINIMUM_SAMPLES, value_parser = quality::parse_minimum_samples, help_heading = "The result")]
    pub min_samples: u64,
    /// Reports leave out rows under this percentage
    #[arg(long, value_name = "P", default_value_t = quality::DEFAULT_PERCENT_LIMIT, value_parser = quality::parse_percent_limit, allow_hyphen_values = true, help_heading = "The result")]
    percent_limit: f64,
}

fn parse_memory_rate(text: &str) -> Result<u64, &'static str> {
    parse_bytes(text)
        .ok()
        .filter(|&bytes| bytes <= 1 << 30)
        .ok_or("give a number of bytes from 1 to 1G, such as 4096 or 512K")
}

impl Sampling {
    /// Warns if the kernel allows less than is asked for.
    pub fn frequency_hz(&self, usual_hz: u64) -> u64 {
        let asked = self.frequency.unwrap_or(if self.light { quality::LIGHT_FREQUENCY_HZ } else { usual_hz });
        let cap = machine::setting("kernel/perf_event_max_sample_rate")
            .map_or(u64::MAX, |cap| cap.max(1) as u64)
            .min(HIGHEST_FREQUENCY_HZ);
        if asked > cap {
            terminal::warning(&format!(
                "{asked} Hz is above the kernel's cap (kernel.perf_event_max_sample_rate); lowered to {cap} Hz."
            ));
        }
        asked.min(cap)
    }

    pub fn settings(&self, frequency_hz: u64) -> Result<Settings, Failure> {
        let mut counters = Vec::new();
        let mut seen = std::collections::BTreeSet::new();
        for name in &self.event {
            if seen.insert(name.as_str()) {
                counters.push(catalogue::named(name, self.period)?);
            }
        }
        let named_counters = counters.len();
        let page_faults = MetricName::PageFaults.as_str();
        let memory = self.memory || self.memory_rate.is_some();
        if memory && !seen.contains(page_faults) {
            counters.push(catalogue::named(page_faults, None)?);
        }
        Ok(Settings {
            sampler: self.sampler,
            frequency_hz,
            is_frequency_given: self.frequency.is_some(),
            call_graph: self.call_graph.unwrap_or(if self.light { CallGraph::Fp } else { CallGraph::Auto }),
            // The kernel takes a multiple of eight that fits 16 bits.
            stack_bytes: self.stack_size.next_multiple_of(8).min(65528),
            ring_kib: self.ring_size,
            minimum_samples: self.min_samples,
            percent_limit: self.percent_limit,
            off_cpu: self.off_cpu,
            memory,
            memory_rate: self.memory_rate,
            implied_counters: counters.len() - named_counters,
            counters,
            runtime_setup: !self.no_runtime_setup,
            ..Settings::default()
        })
    }
}
