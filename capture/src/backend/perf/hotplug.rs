//! Notices the CPUs that work unseen: one that has come online since the events were opened has none, and the events
//! of a whole CPU stay off once it has been offline.

use crate::os::{machine, perf as kernel};
use emberline_shared::profile::{Caveat, CaveatKind};
use perf_event::events::Software;
use perf_event::{Builder, Counter};
use perf_event_open_sys::bindings as sys;
use std::collections::BTreeSet;

const LOOK_INTERVAL_NS: u64 = 500_000_000;

pub struct Hotplug {
    /// The CPUs that have working events.
    covered: BTreeSet<usize>,
    canaries: Vec<Canary>,
    next_look_ns: u64,
}

/// An event of a whole CPU that only keeps time. It shows that the CPU has been offline, however briefly, as all but
/// one are while a machine sleeps.
struct Canary {
    cpu: usize,
    event: Counter,
    running_ns: u64,
}

impl Canary {
    fn open(cpu: usize) -> Option<Self> {
        let mut builder = Builder::new().kind(Software::DUMMY).one_cpu(cpu).any_pid();
        builder.attrs_mut().read_format = sys::PERF_FORMAT_TOTAL_TIME_RUNNING.into();
        let mut event = builder.build().ok()?;
        event.enable().ok()?;
        Some(Self { cpu, event, running_ns: 0 })
    }

    /// Whether its time has stood still since the last call.
    fn has_stopped(&mut self) -> bool {
        let Some(reading) = kernel::read(&self.event) else { return true };
        std::mem::replace(&mut self.running_ns, reading.running_ns) == reading.running_ns
    }
}

impl Hotplug {
    /// The events of a task outlast a CPU's absence, so only those of whole CPUs need canaries.
    pub fn new(cpus: Vec<usize>, are_whole_cpus: bool) -> Self {
        let canaries =
            if are_whole_cpus { cpus.iter().copied().filter_map(Canary::open).collect() } else { Vec::new() };
        Self { covered: cpus.into_iter().collect(), canaries, next_look_ns: 0 }
    }

    /// It gives its caveat again and again, so that each window of a continuous recording has it.
    pub fn look_if_due(&mut self, now_ns: u64) -> Option<Caveat> {
        if now_ns < self.next_look_ns {
            return None;
        }
        self.next_look_ns = now_ns + LOOK_INTERVAL_NS;
        self.look()
    }

    pub fn look(&mut self) -> Option<Caveat> {
        for canary in &mut self.canaries {
            if canary.has_stopped() {
                self.covered.remove(&canary.cpu);
            }
        }
        let online = machine::online_cpus();
        let missed: Vec<_> = online.iter().filter(|cpu| !self.covered.contains(cpu)).map(usize::to_string).collect();
        if missed.is_empty() {
            return None;
        }
        let message = format!(
            "CPU {} came online during the recording, and what has run there since is missing. Start the recording \
             again.",
            missed.join(", ")
        );
        Some(Caveat::of(CaveatKind::CpusMissed, message))
    }
}
