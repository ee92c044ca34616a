//! How much memory the processes had, and how much of it the sampled allocations explain.

use super::{STRONG, wrap};
use emberline_shared::analysis::memory::footprints;
use emberline_shared::profile::Profile;
use emberline_shared::text::clip;
use serde::Serialize;
use std::io::{self, Write};

const MOST_PROCESSES: usize = 3;
/// Of the largest process. A smaller one is mostly a shell around it.
const LEAST_SHARE: f64 = 0.1;

pub fn print(out: &mut dyn Write, profile: &Profile) -> io::Result<()> {
    let all = footprints(profile);
    let Some(largest) = all.first() else { return Ok(()) };
    writeln!(out, "\n{STRONG}Peak memory{STRONG:#}")?;
    for footprint in all.iter().take(MOST_PROCESSES).filter(|other| other.resident >= LEAST_SHARE * largest.resident) {
        let process = &profile.processes[footprint.process];
        let mut name = clip(&process.name, 60).to_string();
        if all.len() > 1
            && let Some(pid) = process.pid
        {
            name += &format!(" ({pid})");
        }
        writeln!(out, "{}", wrap(&format!("{name}: {}.", footprint.describe()), "  ", "    "))?;
    }
    Ok(())
}

/// The most that one process had.
#[derive(Serialize)]
pub struct Peak {
    pid: Option<u32>,
    name: String,
    resident_bytes: f64,
    private_bytes: f64,
    live_bytes: Option<f64>,
}

/// Largest first.
pub fn peaks(profile: &Profile) -> Vec<Peak> {
    let mut peaks = Vec::new();
    for footprint in footprints(profile) {
        let process = &profile.processes[footprint.process];
        peaks.push(Peak {
            pid: process.pid,
            name: process.name.clone(),
            resident_bytes: footprint.resident,
            private_bytes: footprint.private,
            live_bytes: footprint.live,
        });
    }
    peaks
}

/// A report as JSON.
#[derive(Serialize)]
pub struct WithMemory<T> {
    #[serde(flatten)]
    pub rest: T,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub memory: Vec<Peak>,
}
