//! Decides when threads are to be stopped, and counts the CPU time of those that are not traced.
//!
//! With `--sampler auto`, a recording begins with the ring alone, which costs least and disturbs nothing. The tracer
//! is called in at the first sign that the ring is wrong: CPU time that it does not see, stacks that are deeper than
//! its copy, an interpreter, or a Go program with labels or spans.

use super::Backend;
use super::inspect::{GoPrograms, Interpreters, Scripts};
use super::perf::RingSwitch;
use super::tracer::{Notice, Tracer};
use crate::model::{Account, Event, Sample, SamplerChoice, Settings, Spent, Task, Timed, Trigger};
use crate::os::clock::{monotonic_ns, process_cpu_ns};
use crate::os::process;
use foldhash::{HashMap, HashSet};
use std::sync::Arc;

const REPORT_INTERVAL_NS: u64 = 50_000_000;
/// The ring may miss this share of the CPU time without end, and this much more at once.
const TOLERATED_SHARE: f64 = 0.025;
const TOLERATED_NS: f64 = 8e6;
/// The ring's clocks hold up to this many unfinished periods, which are lost only when their threads end.
const UNFINISHED_PERIODS: f64 = 4.0;
/// A process that forks this soon after it was handed to the tracer may not have been seized yet.
const HANDOVER_NS: u64 = 200_000_000;

/// Whose time is counted.
#[derive(Clone, Copy)]
pub enum Scope {
    /// A process, and those that it starts. Others may have [joined](Steering::with_members) it.
    Family(i32),
    /// The machine or a cgroup, of which only interpreters are ever stopped.
    Everything,
}

pub struct Steering {
    scope: Scope,
    choice: SamplerChoice,
    /// `None` with `--sampler perf`, unless calls are traced.
    tracer: Option<Tracer>,
    /// `None` where there is no perf.
    ring: Option<Arc<RingSwitch>>,
    /// `None` if none is to be read.
    interpreters: Option<Interpreters>,
    go_programs: Option<GoPrograms>,
    /// When the family was handed to the tracer.
    handed_over_ns: Option<u64>,
    /// The processes that the tracer has been told to sample by stops.
    by_stops: HashSet<i32>,
    /// Each process that is not traced, with the CPU time that has been reported of it.
    untraced: HashMap<i32, u64>,
    /// When that was last reported. `None` until sampling begins.
    reported_at_ns: Option<u64>,
    /// Of the ring's count of CPU time, how much has been reported.
    reported_count_ns: u64,
    has_forked: bool,
    gauge: Gauge,
}

impl Steering {
    pub fn new(
        settings: &Settings,
        scope: Scope,
        tracer: Option<Tracer>,
        ring: Option<Arc<RingSwitch>>,
        scripts: Scripts,
    ) -> Self {
        let mut untraced = HashMap::default();
        if let Scope::Family(root) = scope {
            untraced.insert(root, 0);
        }
        let reads_go = settings.runtime_setup && matches!(scope, Scope::Family(_));
        Self {
            scope,
            go_programs: reads_go.then(|| GoPrograms::new(scripts, !settings.spans.is_empty())),
            choice: if ring.is_some() { settings.sampler } else { SamplerChoice::Stop },
            tracer,
            ring,
            interpreters: settings.runtime_setup.then(|| Interpreters::new(scripts)),
            handed_over_ns: None,
            by_stops: HashSet::default(),
            untraced,
            reported_at_ns: None,
            reported_count_ns: 0,
            has_forked: false,
            gauge: Gauge::new(settings.frequency_hz),
        }
    }

    /// Adds processes that were running already.
    pub fn with_members(mut self, pids: &[i32]) -> Self {
        self.untraced.extend(pids.iter().map(|&pid| (pid, 0)));
        self.has_forked = self.untraced.len() > 1;
        self
    }

    /// The tracer has sampled the command from its `exec` on.
    pub fn handed_over(mut self) -> Self {
        self.untraced.clear();
        self.handed_over_ns = Some(0);
        self
    }

    fn hand_over(&mut self, events: &mut Vec<Timed>) {
        if matches!(self.scope, Scope::Everything)
            || self.handed_over_ns.is_some()
            || self.choice == SamplerChoice::Perf
        {
            return;
        }
        self.report_time(events);
        self.handed_over_ns = Some(monotonic_ns());
        let known: Vec<_> = self.untraced.drain().map(|(pid, _)| pid).collect();
        // Without perf, nobody has seen the forks so far.
        let family = if self.ring.is_some() { known } else { process::with_descendants(&known) };
        if let Some(tracer) = &mut self.tracer {
            for pid in family {
                tracer.sample(pid, false);
            }
        }
    }

    /// The ring's samples of a process are wrong even for its own code.
    fn sample_by_stops(&mut self, pid: i32, events: &mut Vec<Timed>) {
        if self.choice == SamplerChoice::Perf || self.reported_at_ns.is_none() || !self.by_stops.insert(pid) {
            return;
        }
        self.hand_over(events);
        if let Some(tracer) = &mut self.tracer
            && !self.untraced.contains_key(&pid)
        {
            tracer.sample(pid, true);
        }
    }

    fn follow_fork(&mut self, time_ns: u64, parent: i32, child: i32) {
        self.has_forked = true;
        match self.handed_over_ns {
            // The child of a debugger is the debugger's to trace.
            Some(handed_over_ns) if !self.untraced.contains_key(&parent) => {
                if let Some(tracer) = &mut self.tracer
                    && time_ns < handed_over_ns + HANDOVER_NS
                {
                    tracer.sample(child, false);
                }
            }
            _ => drop(self.untraced.insert(child, 0)),
        }
    }

    /// Gives the interpreters that the ring has just sampled.
    fn follow(&mut self, events: &[Timed]) -> Vec<i32> {
        if let Some(interpreters) = &mut self.interpreters {
            interpreters.follow(events);
        }
        let mut sampled_interpreters = Vec::new();
        for timed in events {
            match timed.event {
                Event::Sample(Sample { task, trigger: Trigger::Clock(_), .. }) => {
                    self.gauge.add_sample();
                    if self.interpreters.as_ref().is_some_and(|interpreters| interpreters.has(task.pid))
                        || self.go_programs.as_mut().is_some_and(|programs| programs.has(task.pid))
                    {
                        sampled_interpreters.push(task.pid);
                    }
                }
                Event::Fork { child, parent } if child.is_main_thread() && matches!(self.scope, Scope::Family(_)) => {
                    self.follow_fork(timed.time_ns, parent.pid, child.pid);
                }
                Event::Exit(task) | Event::Exec { task, .. } => {
                    self.gauge.add_end();
                    if task.is_main_thread() {
                        self.by_stops.remove(&task.pid);
                        if let Some(programs) = &mut self.go_programs {
                            programs.forget(task.pid);
                        }
                    }
                }
                _ => {}
            }
        }
        sampled_interpreters
    }

    /// Reports the CPU time of the processes that are not traced.
    fn report_time(&mut self, events: &mut Vec<Timed>) {
        let Scope::Family(root) = self.scope else { return };
        let now_ns = monotonic_ns();
        let Some(since_ns) = self.reported_at_ns.replace(now_ns) else { return };
        let mut report = |pid: i32, cpu_ns: u64, account: Account| {
            if cpu_ns > 0 {
                events.push(Event::Spent(Spent { task: Task { pid, tid: pid }, since_ns, cpu_ns, account }).at(now_ns));
            }
        };
        // The ring's count is the whole family's only until some of that is traced. A lone process's own clock is
        // better, since the count also runs while a hypervisor has taken the CPU away.
        let is_lone = !self.has_forked && process_cpu_ns(root).is_some();
        let ring = if self.handed_over_ns.is_none() && !is_lone { self.ring.as_ref() } else { None };
        let mut ended = Vec::new();
        self.untraced.retain(|&pid, reported_ns| {
            if !process::is_alive(pid) {
                ended.push(pid);
            }
            let Some(used_ns) = process_cpu_ns(pid) else { return false };
            let cpu_ns = used_ns.saturating_sub(std::mem::replace(reported_ns, used_ns));
            if ring.is_none() || pid != root {
                report(pid, cpu_ns, Account::Process);
                self.reported_count_ns += cpu_ns;
            }
            true
        });
        // The first process also answers for those that came and went between two looks.
        if let Some(ring) = ring {
            let rest_ns = ring.counted_ns().saturating_sub(self.reported_count_ns);
            self.reported_count_ns += rest_ns;
            report(root, rest_ns, Account::Rest);
        }
        // Without perf, nothing else reports the end of a process that is not traced.
        if self.ring.is_none() {
            for pid in ended {
                self.untraced.remove(&pid);
                events.push(Event::Exit(Task { pid, tid: pid }).at(now_ns));
            }
        }
    }

    fn take_from_tracer(&mut self, events: &mut Vec<Timed>) {
        let Some(tracer) = &mut self.tracer else { return };
        tracer.gather(events);
        for Notice::Untraced(pid) in tracer.notices() {
            if matches!(self.scope, Scope::Family(_)) {
                self.untraced.insert(pid, process_cpu_ns(pid).unwrap_or(0));
            }
        }
    }
}

impl Backend for Steering {
    fn start(&mut self, events: &mut Vec<Timed>) {
        for (&pid, reported_ns) in &mut self.untraced {
            *reported_ns = process_cpu_ns(pid).unwrap_or(0);
        }
        if self.choice == SamplerChoice::Stop {
            self.hand_over(events);
        }
        self.reported_at_ns = Some(monotonic_ns());
    }

    fn gather(&mut self, events: &mut Vec<Timed>) {
        if self.ring.is_some() {
            for pid in self.follow(events) {
                self.sample_by_stops(pid, events);
            }
        }
        if self.ring.as_ref().is_some_and(|ring| self.gauge.is_over(ring.counted_ns())) {
            self.hand_over(events);
        }
        if self.reported_at_ns.is_some_and(|reported_ns| monotonic_ns() >= reported_ns + REPORT_INTERVAL_NS) {
            self.report_time(events);
        }
        self.take_from_tracer(events);
    }

    fn notice_deep_stacks(&mut self, pid: i32, events: &mut Vec<Timed>) {
        if matches!(self.scope, Scope::Family(_)) {
            self.sample_by_stops(pid, events);
        }
    }

    fn stop(&mut self, events: &mut Vec<Timed>) {
        if let Some(tracer) = &mut self.tracer {
            tracer.finish();
        }
        self.take_from_tracer(events);
        self.report_time(events);
        self.reported_at_ns = None;
        self.tracer = None;
    }
}

/// Measures the CPU time that the ring has missed lately. What is tolerated leaks out, so that a long quiet phase
/// earns no credit for a later one.
struct Gauge {
    period_ns: f64,
    missed_ns: f64,
    counted_ns: u64,
    /// Since the count last changed.
    samples: u64,
    ended_tasks: f64,
}

impl Gauge {
    fn new(frequency_hz: u64) -> Self {
        Self { period_ns: 1e9 / frequency_hz as f64, missed_ns: 0.0, counted_ns: 0, samples: 0, ended_tasks: 0.0 }
    }

    fn add_sample(&mut self) {
        self.samples += 1;
    }

    fn add_end(&mut self) {
        self.ended_tasks += 1.0;
    }

    /// `counted_ns` is all the CPU time since sampling began.
    fn is_over(&mut self, counted_ns: u64) -> bool {
        if counted_ns > self.counted_ns {
            let used_ns = (counted_ns - std::mem::replace(&mut self.counted_ns, counted_ns)) as f64;
            let sampled_ns = std::mem::take(&mut self.samples) as f64 * self.period_ns;
            self.missed_ns = (self.missed_ns + used_ns * (1.0 - TOLERATED_SHARE) - sampled_ns).max(0.0);
        }
        if self.missed_ns == 0.0 {
            self.ended_tasks = 0.0;
        }
        let is_lost_for_good = self.ended_tasks > UNFINISHED_PERIODS;
        self.missed_ns > TOLERATED_NS + if is_lost_for_good { 0.0 } else { UNFINISHED_PERIODS * self.period_ns }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Uses CPU time in steps of 10 ms, of which the ring sees a share. Gives the milliseconds until the gauge is over.
    fn time_until_over(gauge: &mut Gauge, seen_share: f64, ends_a_step: usize) -> Option<u64> {
        let mut unsampled_ns = 0.0;
        for step in 1..=1000 {
            unsampled_ns += 1e7 * seen_share;
            while unsampled_ns >= gauge.period_ns {
                unsampled_ns -= gauge.period_ns;
                gauge.add_sample();
            }
            for _ in 0..ends_a_step {
                gauge.add_end();
            }
            if gauge.is_over(gauge.counted_ns + 10_000_000) {
                return Some(10 * step);
            }
        }
        None
    }

    #[test]
    fn a_program_that_the_ring_sees_is_left_alone_at_any_rate() {
        for frequency_hz in [1, 10, 99, 999] {
            assert_eq!(time_until_over(&mut Gauge::new(frequency_hz), 0.99, 0), None, "{frequency_hz}");
        }
    }

    #[test]
    fn missed_time_is_noticed_as_soon_after_a_quiet_phase_as_at_the_start() {
        let mut gauge = Gauge::new(1000);
        assert_eq!(time_until_over(&mut Gauge::new(1000), 0.5, 0), Some(30));
        assert_eq!(time_until_over(&mut gauge, 1.0, 0), None);
        assert_eq!(time_until_over(&mut gauge, 0.5, 0), Some(30));
    }

    #[test]
    fn short_threads_are_noticed_at_once_at_a_low_rate() {
        assert_eq!(time_until_over(&mut Gauge::new(10), 0.0, 10), Some(10));
    }
}
