//! Scales up the events that take turns on too few hardware counters.
//!
//! The usual measure is an event's running time over its enabled time. But our events are each bound to one CPU, and
//! count as enabled while their thread runs on another. So the running time is compared with that of the first clock
//! instead, which is bound in the same way and never has to wait for a counter.

use super::open::{Opened, Role};
use crate::model::{Clock, Counter, Event, Timed, Trigger};
use crate::os::perf as kernel;
use emberline_shared::profile::{Caveat, CaveatKind};
use perf_event_open_sys::bindings as sys;

/// Reading an event interrupts the CPU that it is on, so it is not done at every round.
const LOOK_INTERVAL_NS: u64 = 100_000_000;
/// A turn lasts a few milliseconds, so a shorter time than this says little.
const LEAST_MEASURED_NS: u64 = 20_000_000;
/// Events are read one after the other, so their times differ a little even if all run throughout.
const LEAST_SCALE: f64 = 1.03;

pub struct Multiplexing {
    counters: Vec<Turns>,
    next_look_ns: u64,
}

#[derive(Clone, Copy, Default)]
struct RunningTimes {
    clock_ns: u64,
    counter_ns: u64,
}

/// How much of the time one of the events of `-e` has had a counter.
struct Turns {
    index: u32,
    name: String,
    /// As they were when the scale was last worked out.
    measured: RunningTimes,
    /// `None` until the event has run for long enough.
    scale: Option<f64>,
}

impl Turns {
    /// Says whether the event has been missing turns since the scale was last worked out.
    fn update(&mut self, now: RunningTimes) -> bool {
        let clock_ns = now.clock_ns.saturating_sub(self.measured.clock_ns);
        let counter_ns = now.counter_ns.saturating_sub(self.measured.counter_ns);
        if clock_ns < LEAST_MEASURED_NS {
            return false;
        }
        // With no turn at all there is nothing to scale, and the time goes into the next measurement.
        if counter_ns == 0 {
            return true;
        }
        let scale = clock_ns as f64 / counter_ns as f64;
        let misses_turns = scale >= LEAST_SCALE;
        self.scale = Some(if misses_turns { scale } else { 1.0 });
        self.measured = now;
        misses_turns
    }

    fn caveat(&self) -> Caveat {
        let message = format!(
            "The CPU has too few counters, so {} was counted for only a part of the time. Its figures are scaled up, \
             and are estimates. Record fewer events at once.",
            self.name
        );
        Caveat::of(CaveatKind::EventsMultiplexed, message)
    }
}

impl Multiplexing {
    pub fn new(all: &[Counter]) -> Self {
        let mut counters = Vec::new();
        for (index, counter) in (0..).zip(all) {
            if matches!(counter.kind, sys::PERF_TYPE_HARDWARE | sys::PERF_TYPE_HW_CACHE | sys::PERF_TYPE_RAW) {
                counters.push(Turns {
                    index,
                    name: counter.name.clone(),
                    measured: RunningTimes::default(),
                    scale: None,
                });
            }
        }
        Self { counters, next_look_ns: 0 }
    }

    /// Scales the samples of one round, and adds a caveat for each event that has lately missed turns.
    pub fn correct(&mut self, opened: &[Opened], events: &mut Vec<Timed>, now_ns: u64) {
        if self.counters.is_empty() {
            return;
        }
        if now_ns >= self.next_look_ns {
            self.look(opened, events, now_ns);
        }
        self.scale(events);
    }

    fn look(&mut self, opened: &[Opened], events: &mut Vec<Timed>, now_ns: u64) {
        let clock_ns = running_ns(opened, Role::Clock(Clock::First));
        for turns in &mut self.counters {
            if turns.update(RunningTimes { clock_ns, counter_ns: running_ns(opened, Role::Counter(turns.index)) }) {
                events.push(Event::Caveat(turns.caveat()).at(now_ns));
            }
        }
        // The first scale is wanted soon, since the samples before it stay as they are.
        let has_all_scales = self.counters.iter().all(|turns| turns.scale.is_some());
        self.next_look_ns = now_ns + if has_all_scales { LOOK_INTERVAL_NS } else { LEAST_MEASURED_NS };
    }

    fn scale(&self, events: &mut [Timed]) {
        for timed in events {
            if let Event::Sample(sample) = &mut timed.event
                && let Trigger::Counter { index, count } = &mut sample.trigger
                && let Some(turns) = self.counters.iter().find(|turns| turns.index == *index)
                && let Some(scale) = turns.scale
            {
                *count = (*count as f64 * scale).round() as u64;
            }
        }
    }
}

fn running_ns(opened: &[Opened], role: Role) -> u64 {
    let of_role = opened.iter().filter(|event| event.role == role);
    of_role.filter_map(|event| kernel::read(&event.counter)).map(|reading| reading.running_ns).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::perf::catalogue;
    use crate::model::{Ending, Sample, Task, UserStack};

    fn scaled(multiplexing: &Multiplexing, index: u32) -> Trigger {
        let sample = Sample {
            task: Task { pid: 1, tid: 1 },
            trigger: Trigger::Counter { index, count: 1000 },
            kernel_chain: Vec::new(),
            user_stack: UserStack::Walked { addresses: Vec::new(), ending: Ending::Whole },
        };
        let mut events = [Event::Sample(sample).at(0)];
        multiplexing.scale(&mut events);
        let Event::Sample(sample) = &events[0].event else { unreachable!() };
        sample.trigger
    }

    #[test]
    fn an_event_is_scaled_by_the_share_of_time_that_it_lately_ran() {
        let counters = ["page-faults", "cycles"].map(|name| catalogue::named(name, None).unwrap());
        let mut multiplexing = Multiplexing::new(&counters);
        for (clock_ms, counter_ms, misses_turns, count) in
            [(100, 99, false, 1000), (200, 124, true, 4000), (201, 124, false, 4000), (300, 224, false, 1000)]
        {
            let times = RunningTimes { clock_ns: clock_ms * 1_000_000, counter_ns: counter_ms * 1_000_000 };
            assert_eq!(multiplexing.counters[0].update(times), misses_turns);
            assert_eq!(scaled(&multiplexing, 1), Trigger::Counter { index: 1, count });
            assert_eq!(scaled(&multiplexing, 0), Trigger::Counter { index: 0, count: 1000 });
        }
    }
}
