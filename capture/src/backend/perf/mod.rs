//! Samples with perf events, which the kernel writes into a ring for each CPU.
//!
//! The kernel maps a ring for an inherited event only if the event is bound to one CPU, so each CPU gets its own
//! events: one that reports mappings and tasks from the first instruction on, two clocks, and whatever else is sampled.

pub mod catalogue;
mod decode;
mod hotplug;
mod multiplexing;
mod open;
pub mod refusal;
mod translate;

pub use open::Scope;
pub use translate::Translator;

use super::Backend;
use crate::model::{Clock, Event, Failure, Loss, Settings, Timed};
use crate::os::clock::monotonic_ns;
use crate::os::perf::{self as kernel, Ring};
use decode::Decoder;
use emberline_shared::profile::{Caveat, CaveatKind};
use open::{Opened, Role};
use std::os::fd::RawFd;

pub struct Perf {
    /// Declared before the events, which must outlive them.
    rings: Vec<Ring>,
    events: Vec<Opened>,
    decoder: Decoder,
    hotplug: hotplug::Hotplug,
    multiplexing: multiplexing::Multiplexing,
    sees_kernel: bool,
    /// Whether the kernel turns sampling on by itself, at the command's `exec`.
    starts_at_exec: bool,
    /// A clock of the whole machine, or of its root cgroup, counts idle time too. That of a thread whose calls are
    /// traced counts the tracing.
    knows_cpu_time: bool,
}

impl Perf {
    /// A command is followed from its `exec`, and with `starts_at_exec` sampled too; anything else is followed at once.
    pub fn open(scope: &Scope, settings: &Settings, starts_at_exec: bool) -> Result<Self, Failure> {
        let opened = open::all(scope, settings, starts_at_exec)?;
        let mut perf = Self {
            rings: open::map_rings(&opened.events, settings)?,
            events: opened.events,
            decoder: opened.decoder,
            hotplug: opened.hotplug,
            multiplexing: opened.multiplexing,
            sees_kernel: opened.sees_kernel,
            starts_at_exec,
            knows_cpu_time: matches!(scope, Scope::Command(_) | Scope::Process(_)) && settings.calls.is_empty(),
        };
        if !matches!(scope, Scope::Command(_)) {
            perf.enable(|role| role == Role::Notices);
        }
        Ok(perf)
    }

    pub fn sees_kernel(&self) -> bool {
        self.sees_kernel
    }

    /// The size that the kernel granted each ring.
    pub fn ring_bytes(&self) -> usize {
        self.rings.first().map_or(0, Ring::data_bytes)
    }

    fn enable(&mut self, is_wanted: impl Fn(Role) -> bool) {
        for event in self.events.iter_mut().filter(|event| is_wanted(event.role)) {
            // It fails only for an event whose tasks have all ended, which has nothing left to sample.
            let _ = event.counter.enable();
        }
    }

    /// `None` unless every event of those roles gives the figure.
    fn sum(&self, is_wanted: impl Fn(Role) -> bool, figure: impl Fn(kernel::Reading) -> Option<u64>) -> Option<u64> {
        let wanted = self.events.iter().filter(|event| is_wanted(event.role));
        wanted.map(|event| figure(kernel::read(&event.counter)?)).sum()
    }

    fn final_counts(&self) -> Vec<Event> {
        let mut counts = Vec::new();
        // The kernel's own count also has what was lost after the last record that fitted.
        if let Some(lost) = self.sum(|role| role != Role::Notices, |reading| reading.lost_records) {
            counts.push(Event::Loss(Loss::SamplesInAll(lost)));
        }
        if self.sum(|role| role == Role::Notices, |reading| reading.lost_records) > Some(0) {
            let message = "Notices of threads, waits or libraries were lost, so some code may be misnamed and some \
                           waits missing. Raise --ring-size.";
            counts.push(Event::Caveat(Caveat::of(CaveatKind::MappingsLost, message)));
        }
        // A clock counts CPU time in the kernel too, even where it may not sample there.
        if self.knows_cpu_time
            && let Some(total_ns) = self.sum(|role| role == Role::Clock(Clock::First), |reading| Some(reading.count))
        {
            counts.push(Event::CpuTime { total_ns });
        }
        counts
    }
}

impl Backend for Perf {
    fn start(&mut self, _: &mut Vec<Timed>) {
        if !self.starts_at_exec {
            self.enable(|role| role != Role::Notices);
        }
    }

    fn gather(&mut self, events: &mut Vec<Timed>) {
        for ring in &mut self.rings {
            ring.drain(|record| events.extend(self.decoder.decode(record)));
        }
        let now_ns = monotonic_ns();
        self.multiplexing.correct(&self.events, events, now_ns);
        events.extend(self.hotplug.look_if_due(now_ns).map(|caveat| Event::Caveat(caveat).at(now_ns)));
    }

    fn stop(&mut self, events: &mut Vec<Timed>) {
        for event in &mut self.events {
            let _ = event.counter.disable();
        }
        let now_ns = monotonic_ns();
        events.extend(self.hotplug.look().map(|caveat| Event::Caveat(caveat).at(now_ns)));
        events.extend(self.final_counts().into_iter().map(|event| event.at(now_ns)));
    }

    fn descriptors(&self) -> Vec<RawFd> {
        self.rings.iter().map(Ring::descriptor).collect()
    }
}
