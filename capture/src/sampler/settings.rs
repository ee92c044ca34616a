//! How to sample.

use super::catalogue::Event;
use emberline_shared::profile::CallGraph;
use emberline_shared::quality;

pub const DEFAULT_RING_KIB: u32 = 4096;
/// The ratio that is worst approximated by fractions, so the two clocks never share a rhythm.
const GOLDEN_SHARE: f64 = 0.618_033_988_749_895;

#[derive(Clone)]
pub struct Settings {
    pub frequency_hz: u64,
    pub call_graph: CallGraph,
    pub stack_bytes: u32,
    pub ring_kib: u32,
    pub minimum_samples: u64,
    pub percent_limit: f64,
    pub off_cpu: bool,
    pub memory: bool,
    /// Beside the clocks. The last `implied_events` were not asked for by name.
    pub events: Vec<Event>,
    pub implied_events: usize,
    /// Whether runtimes are told to name their code, and interpreters are read.
    pub runtime_setup: bool,
    /// The functions whose calls are recorded, and how many calls in all.
    pub calls: Vec<String>,
    pub most_calls: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            frequency_hz: quality::DEFAULT_FREQUENCY_HZ,
            call_graph: CallGraph::Auto,
            stack_bytes: 32 * 1024,
            ring_kib: DEFAULT_RING_KIB,
            minimum_samples: quality::DEFAULT_MINIMUM_SAMPLES,
            percent_limit: quality::DEFAULT_PERCENT_LIMIT,
            off_cpu: false,
            memory: false,
            events: Vec::new(),
            implied_events: 0,
            runtime_setup: true,
            calls: Vec::new(),
            most_calls: 10_000,
        }
    }
}

impl Settings {
    /// The periods of the two clocks, whose rates add up to the frequency.
    pub fn periods_ns(&self) -> [u64; 2] {
        [GOLDEN_SHARE, 1.0 - GOLDEN_SHARE].map(|share| (1e9 / (self.frequency_hz as f64 * share)).round() as u64)
    }

    pub fn copied_stack_bytes(&self) -> u32 {
        if self.call_graph == CallGraph::Fp { 0 } else { self.stack_bytes }
    }
}
