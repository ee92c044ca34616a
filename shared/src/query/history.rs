//! The windows of a folder that `watch` fills, as the command lists them for the page.

use crate::profile::{MetricName, Profile};
use crate::quality::Support;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HistoryEntry {
    pub file: String,
    pub started_unix_ms: u64,
    pub duration_ns: u64,
    /// The CPUs that were busy, on average.
    pub cpus: f64,
    pub labels: BTreeMap<String, String>,
}

impl HistoryEntry {
    /// `None` if the profile does not say when it was recorded.
    pub fn of(file: &str, profile: &Profile) -> Option<Self> {
        let (started_unix_ms, duration_ns) = (profile.meta.started_unix_ms?, profile.meta.duration_ns?.max(1));
        let cpus = Support::of_metric(profile, MetricName::Cpu.as_str()).total / duration_ns as f64;
        Some(Self { file: file.into(), started_unix_ms, duration_ns, cpus, labels: profile.meta.plain_labels() })
    }

    pub fn ended_unix_ms(&self) -> u64 {
        self.started_unix_ms.saturating_add(self.duration_ns / 1_000_000)
    }
}
