//! The tracks of memory: what processes had resident over time, and what the sampled allocations explain of it.

use super::Session;
use crate::analysis::memory;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::{clip, units};
use serde::{Deserialize, Serialize};

/// Wider than any screen.
const MOST_BUCKETS: u32 = 4096;
/// The recorder reads a process that lives more often than this.
const LONGEST_HOLD_NS: u64 = 500_000_000;

/// The memory of the processes that have some threads, added up. Without threads, that of all.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MemoryQuestion {
    pub threads: Vec<ThreadId>,
    pub buckets: u32,
}

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct MemoryTrack {
    /// Of the process, or how many there are.
    pub name: String,
    /// The peak of the largest process, in words.
    pub summary: String,
    /// In each of the equal parts of the profile's span, at the moment at which most was resident.
    pub resident: Vec<f64>,
    pub private: Vec<f64>,
    /// Empty if it is not known.
    pub live: Vec<f64>,
}

impl MemoryQuestion {
    pub(super) fn answer(&self, session: &Session) -> Option<MemoryTrack> {
        let profile = &session.profile;
        let mut levels = profile.levels();
        if !self.threads.is_empty() {
            let threads = self.threads.iter().filter_map(|&thread| profile.threads.get(thread));
            let chosen = foldhash::HashSet::from_iter(threads.map(|thread| thread.process));
            levels.retain(|process, _| chosen.contains(process));
        }
        let largest =
            memory::footprints(profile).into_iter().find(|footprint| levels.contains_key(&footprint.process))?;
        let largest_name = clip(&profile.processes[largest.process].name, 60);
        let buckets = self.buckets.clamp(1, MOST_BUCKETS) as usize;
        let sums = add_up(levels.values(), profile.span_ns()? / buckets as u64 + 1, buckets);
        Some(MemoryTrack {
            name: if levels.len() == 1 {
                largest_name.to_string()
            } else {
                format!("{} processes", units::count(levels.len() as u64))
            },
            summary: format!("At its peak, {largest_name} had {}.", largest.describe()),
            resident: sums.iter().map(|sum| sum.resident).collect(),
            private: sums.iter().map(|sum| sum.private).collect(),
            live: if largest.live.is_some() { sums.iter().map(|sum| sum.live).collect() } else { Vec::new() },
        })
    }
}

/// The highest sum in each bucket.
fn add_up<'a>(processes: impl Iterator<Item = &'a Vec<Level>>, bucket_ns: u64, buckets: usize) -> Vec<Level> {
    let mut steps = Vec::new();
    for levels in processes {
        let mut before = Level::default();
        let end = Level { time_ns: levels.last().map_or(0, |last| last.time_ns + LONGEST_HOLD_NS), ..Level::default() };
        for &level in levels.iter().chain([&end]) {
            let (resident, private, live) =
                (level.resident - before.resident, level.private - before.private, level.live - before.live);
            steps.push(Level { time_ns: level.time_ns, resident, private, live });
            before = level;
        }
    }
    steps.arrange_by_key(|step| step.time_ns);
    let mut steps = steps.into_iter().peekable();
    let mut sum = Level::default();
    let mut highest = Vec::new();
    for bucket in 1..=buckets as u64 {
        let mut top = sum;
        while let Some(step) = steps.next_if(|step| step.time_ns < bucket * bucket_ns) {
            sum.resident += step.resident;
            sum.private += step.private;
            sum.live += step.live;
            if sum.resident >= top.resident {
                top = sum;
            }
        }
        highest.push(top);
    }
    highest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processes_add_up_only_while_they_live() {
        let level = |time_ns, bytes: f64| Level { time_ns, resident: bytes, private: bytes, live: bytes / 2.0 };
        let long = vec![level(0, 10.0), level(25, 30.0), level(39, 0.0)];
        let brief = vec![level(11, 100.0), level(12, 0.0)];
        let next = vec![level(13, 50.0), level(14, 0.0)];
        let sums = add_up([long, brief, next].iter(), 10, 5);
        assert_eq!(Vec::from_iter(sums.iter().map(|sum| sum.resident)), [10.0, 110.0, 30.0, 30.0, 0.0]);
        assert_eq!(sums[1].live, 55.0);
    }
}
