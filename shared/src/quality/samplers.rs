//! How a recording's CPU time was sampled, which its streams say.

use crate::profile::{MetricName, Profile};
use serde::{Deserialize, Serialize};

/// The function under which CPU time stands that could not be placed on any stack.
pub const UNATTRIBUTED: &str = "(unattributed)";
/// The function under which a recording's time in the kernel stands.
pub const KERNEL: &str = "(kernel)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sampler {
    /// perf's ring, which stops no thread.
    Perf,
    /// Threads were stopped and read with `ptrace`.
    Stop,
}

impl Sampler {
    /// The event of the streams that hold its samples.
    pub fn event(self) -> &'static str {
        match self {
            Self::Perf => "cpu-clock",
            Self::Stop => "cpu-stop",
        }
    }

    /// Says how a recording was sampled, if any of them took samples.
    pub fn sentence(samplers: &[Self]) -> Option<String> {
        let phrases: Vec<_> = samplers.iter().map(|sampler| sampler.phrase()).collect();
        (!phrases.is_empty()).then(|| format!("Sampled by {}.", phrases.join(" and by ")))
    }

    fn phrase(self) -> &'static str {
        match self {
            Self::Perf => "perf's ring",
            Self::Stop => "stopping threads",
        }
    }

    /// Those that took any of a recording's samples of CPU time. Another profiler's file has none.
    pub fn all_in(profile: &Profile) -> Vec<Self> {
        let has_samples = |sampler: &Self| {
            let mut streams = profile.streams_of(MetricName::Cpu.as_str());
            profile.meta.sampling.is_some()
                && streams.any(|(stream, _)| stream.event == sampler.event() && !stream.is_empty())
        };
        [Self::Perf, Self::Stop].into_iter().filter(has_samples).collect()
    }
}
