//! What a profile says of itself: what ran, where, how it was sampled and what was lost.

use super::Caveat;
use serde::{Deserialize, Serialize};

/// `None` always means that it is not known.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    /// The tool or format that the samples came from.
    pub origin: String,
    pub command: Vec<String>,
    pub started_unix_ms: Option<u64>,
    pub duration_ns: Option<u64>,
    pub exit_status: Option<i32>,
    pub machine: Option<Machine>,
    pub sampling: Option<Sampling>,
    pub lost_samples: Option<u64>,
    /// How often the kernel paused sampling because it took too long.
    pub throttles: Option<u64>,
    /// CPU time used while sampling was on, by the kernel's own count.
    pub cpu_time_ns: Option<u64>,
    /// The number of samples that the origin claims, as it wrote it: `400` or `0.4K`.
    pub stated_samples: Option<String>,
    /// Problems met while recording or reading, which the tables cannot show.
    pub caveats: Vec<Caveat>,
    /// What the user said of it, such as `service` and `version`.
    pub labels: std::collections::BTreeMap<String, String>,
    /// Whether it is one stretch of a recording that goes on.
    pub is_window: bool,
    /// How many runs of one command it holds, if its samples are labelled so.
    pub runs: Option<u32>,
    /// Before and after, if it is a comparison.
    pub sides: Option<[Side; 2]>,
    /// Empty unless it was recorded with `--calls`.
    pub calls: super::Calls,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Side {
    pub name: String,
    pub runs: usize,
}

impl Meta {
    /// The command as one would type it.
    pub fn command_line(&self) -> String {
        let words: Vec<_> = self.command.iter().map(|word| crate::text::shell_word(word)).collect();
        words.join(" ")
    }

    /// The command, or where the profile came from if it names none.
    pub fn title(&self) -> String {
        if self.command.is_empty() { self.origin.clone() } else { self.command_line() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    pub host: Option<String>,
    pub kernel: Option<String>,
    pub architecture: Option<String>,
    pub cpu: Option<String>,
    pub cores: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sampling {
    pub frequency_hz: u64,
    pub minimum_samples: u64,
    pub percent_limit: f64,
    pub call_graph: CallGraph,
    /// How much of the stack was copied for each sample.
    pub stack_bytes: u32,
    /// Whether time inside the kernel could be sampled.
    pub kernel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CallGraph {
    /// Unwind tables, and frame pointers in code that has none.
    Auto,
    /// Unwind tables alone: a stack is cut where code has none.
    Dwarf,
    /// The kernel's walk of the frame pointers.
    Fp,
}

impl CallGraph {
    pub const ALL: [Self; 3] = [Self::Auto, Self::Dwarf, Self::Fp];

    pub fn word(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Dwarf => "dwarf",
            Self::Fp => "fp",
        }
    }
}
