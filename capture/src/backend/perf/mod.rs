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
mod switch;
mod translate;

pub use open::Scope;
pub use switch::RingSwitch;
pub use translate::Translator;

use super::Backend;
use crate::model::{Clock, Event, Failure, Loss, SamplerChoice, Settings, Timed};
use crate::os::clock::monotonic_ns;
use crate::os::perf::{self as kernel, Ring};
use decode::Decoder;
use emberline_shared::profile::{Caveat, CaveatKind};
use open::{Opened, Role};
use std::os::fd::RawFd;
use std::sync::Arc;

/// Reading the count of CPU time takes longer with each thread. It may take one part in this many of the time.
const TIME_FOR_EACH_COUNT: u64 = 200;
const LEAST_COUNT_INTERVAL_NS: u64 = 9_000_000;

/// Opens and closes the plainest event that sampling needs, on this process, to learn whether perf is allowed at all.
pub fn try_to_open() -> Result<(), Failure> {
    let mut builder = perf_event::Builder::new().kind(perf_event::events::Software::CPU_CLOCK);
    builder.exclude_kernel(true);
    builder.build().map(drop).map_err(|error| refusal::of_open(&error))
}

/// Opens the events of a recording and closes them again. None is enabled, so nothing is sampled.
pub fn try_scope(scope: &Scope, settings: &Settings) -> Result<(), Failure> {
    open::all(scope, settings, false).map(drop)
}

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
    switch: Arc<RingSwitch>,
    /// When the count of CPU time is next read. `None` while there is none to read: before the start, and for the whole
    /// machine, whose clocks count idle time too.
    count_due_ns: Option<u64>,
    is_family: bool,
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
            switch: Arc::new(RingSwitch::new(settings.sampler != SamplerChoice::Stop)),
            count_due_ns: None,
            is_family: matches!(scope, Scope::Command(_) | Scope::Processes(_)),
        };
        if !matches!(scope, Scope::Command(_)) {
            perf.enable(|role| role == Role::Notices);
        }
        Ok(perf)
    }

    pub fn switch(&self) -> Arc<RingSwitch> {
        self.switch.clone()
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

    fn follow_switch(&mut self) {
        let is_wanted = self.switch.is_wanted();
        if is_wanted == self.switch.is_running() {
            return;
        }
        for event in self.events.iter_mut().filter(|event| matches!(event.role, Role::Clock(_))) {
            let _ = if is_wanted { event.counter.enable() } else { event.counter.disable() };
        }
        self.switch.set_running(is_wanted);
    }

    /// A clock counts CPU time in the kernel too, even where it may not sample there.
    fn count(&mut self) {
        let began_ns = monotonic_ns();
        if let Some(counted_ns) = self.sum(|role| role == Role::Clock(Clock::First), |reading| Some(reading.count)) {
            self.switch.set_counted_ns(counted_ns);
        }
        let pause_ns = TIME_FOR_EACH_COUNT * (monotonic_ns() - began_ns);
        self.count_due_ns = Some(began_ns + pause_ns.clamp(LEAST_COUNT_INTERVAL_NS, 100 * LEAST_COUNT_INTERVAL_NS));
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
        counts
    }
}

impl Backend for Perf {
    fn start(&mut self, _: &mut Vec<Timed>) {
        if !self.starts_at_exec {
            self.enable(|role| !matches!(role, Role::Notices | Role::Clock(_)));
        }
        self.switch.set_running(self.starts_at_exec);
        self.count_due_ns = self.is_family.then_some(0);
        if !self.is_family {
            self.switch.set_wanted(true);
        }
        self.follow_switch();
    }

    fn gather(&mut self, events: &mut Vec<Timed>) {
        if self.count_due_ns.is_some_and(|due_ns| monotonic_ns() >= due_ns) {
            self.follow_switch();
            self.count();
        }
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
        if self.count_due_ns.is_some() {
            self.count();
            self.count_due_ns = None;
        }
        // What the last count takes in must come before it is reported.
        self.gather(events);
        let now_ns = monotonic_ns();
        events.extend(self.hotplug.look().map(|caveat| Event::Caveat(caveat).at(now_ns)));
        events.extend(self.final_counts().into_iter().map(|event| event.at(now_ns)));
    }

    fn descriptors(&self) -> Vec<RawFd> {
        self.rings.iter().map(Ring::descriptor).collect()
    }
}
