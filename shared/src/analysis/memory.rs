//! How much of each process's memory the sampled allocations explain.

use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::units;

/// The most that a process had at any time, in bytes. See [`Level`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Footprint {
    pub process: ProcessId,
    pub resident: f64,
    pub private: f64,
    /// `None` if it is not known what was freed.
    pub live: Option<f64>,
}

impl Footprint {
    pub fn describe(&self) -> String {
        let resident =
            format!("{} resident, {} of it private", units::bytes(self.resident), units::bytes(self.private));
        match self.live {
            None => format!("{resident}; how much was live is unknown"),
            // Memory that was never touched is live, but not resident.
            Some(live) if live >= self.private => {
                format!("{resident}; sampled allocations of {} were live", units::bytes(live))
            }
            Some(live) => {
                format!(
                    "{resident}; sampled allocations explain {} ({})",
                    units::bytes(live),
                    units::percent(live / self.private)
                )
            }
        }
    }
}

/// Largest first.
pub fn footprints(profile: &Profile) -> Vec<Footprint> {
    let knows_live = !profile.meta.caveats.iter().any(|caveat| caveat.is(CaveatKind::LiveBytesUnknown));
    let mut footprints = Vec::new();
    for (process, levels) in profile.levels() {
        let most = |part: fn(&Level) -> f64| levels.iter().map(part).fold(0.0, f64::max);
        footprints.push(Footprint {
            process,
            resident: most(|level| level.resident),
            private: most(|level| level.private),
            live: knows_live.then(|| most(|level| level.live)),
        });
    }
    footprints.arrange_by(|a, b| b.resident.total_cmp(&a.resident));
    footprints
}

/// The metric that a reader is shown first, where that is not the default: a recording of memory is made for its
/// allocations, though scripts rely on `cpu` as its default. `metrics` are its own, the default first.
pub fn opening_metric<'a>(meta: &Meta, mut metrics: impl Iterator<Item = &'a str>) -> Option<MetricName> {
    if meta.sampling.is_none() || metrics.next() != Some(MetricName::Cpu.as_str()) {
        return None;
    }
    let known: Vec<_> = metrics.filter_map(MetricName::parse).collect();
    // A window of `watch` is for seeing what stays.
    let first = if meta.is_window { MetricName::LiveAtExit } else { MetricName::Allocated };
    [first, MetricName::Allocated, MetricName::PageFaults].into_iter().find(|name| known.contains(name))
}
