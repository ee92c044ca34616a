//! Joins the stacks that are read from an interpreter, without stopping it, to the samples.
//!
//! A reading is no sample. It only names the sample that is nearest to it in time, so each moment counts once.

use crate::model::{BinaryId, Location, Site, Task};
use crate::os::machine;
use emberline_shared::profile::{Caveat, CaveatKind};
use foldhash::HashMap;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// A sample that no reading is this near to keeps its native stack.
const FURTHEST_NS: u64 = 30_000_000;
/// How long readings wait for the collector.
const KEPT_NS: u64 = 3_000_000_000;
/// Each takes a thread.
const MOST_PROCESSES: usize = 64;
/// Of the interpreter's own frames, enough of the innermost to tell a garbage collection by.
const KEPT_NATIVE_FRAMES: usize = 8;
/// Stands for whichever thread holds the interpreter's lock.
pub(super) const LOCK_HOLDER: i32 = 0;

/// Reads a process at about a frequency, on a thread of its own, until it ends or the readings are no longer wanted.
pub(super) type StackReader = fn(pid: i32, frequency_hz: u64, readings: &Readings);

/// What a thread was doing when its native stack was taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    CpuSample,
    Wait,
    Other,
}

pub struct ScriptStack {
    /// How many of the innermost native frames belong under the script's.
    pub native_frames: usize,
    /// Innermost first.
    pub sites: Arc<[Site]>,
    pub interpreter: BinaryId,
}

#[derive(Clone)]
struct Reading {
    time_ns: u64,
    /// Equal stacks in a row share one allocation.
    sites: Arc<[Site]>,
}

/// What a reader and the collector share.
#[derive(Default)]
pub(super) struct Readings {
    by_thread: Mutex<HashMap<i32, VecDeque<Reading>>>,
    failure: Mutex<Option<String>>,
    is_unwanted: AtomicBool,
}

impl Readings {
    pub fn are_wanted(&self) -> bool {
        !self.is_unwanted.load(Relaxed)
    }

    /// `sites` is innermost first.
    pub fn add(&self, tid: i32, time_ns: u64, sites: Vec<Site>) {
        let Ok(mut by_thread) = self.by_thread.lock() else { return };
        by_thread.retain(|_, readings| {
            let expired = readings.partition_point(|reading| reading.time_ns + KEPT_NS < time_ns);
            readings.drain(..expired);
            !readings.is_empty()
        });
        let readings = by_thread.entry(tid).or_default();
        let sites = match readings.back() {
            Some(last) if *last.sites == *sites => last.sites.clone(),
            _ => sites.into(),
        };
        readings.push_back(Reading { time_ns, sites });
    }

    pub fn fail(&self, error: &anyhow::Error) {
        let is_refusal = format!("{error:#}").to_lowercase().contains("permi");
        if let Ok(mut failure) = self.failure.lock() {
            *failure = Some(if is_refusal { machine::ptrace_cure() } else { format!("{error}.") });
        }
    }

    fn nearest(&self, tid: i32, time_ns: u64, moment: Moment, is_in_interpreter: bool) -> Option<Nearest> {
        let by_thread = self.by_thread.lock().ok()?;
        let is_recent =
            |readings: &VecDeque<Reading>| readings.back().is_some_and(|last| last.time_ns + FURTHEST_NS > time_ns);
        let readings = match by_thread.get(&LOCK_HOLDER) {
            Some(of_holder) if is_in_interpreter && moment != Moment::Wait && is_recent(of_holder) => of_holder,
            _ => by_thread.get(&tid)?,
        };
        let next = readings.partition_point(|reading| reading.time_ns < time_ns);
        let after = readings.get(next);
        // Before a wait began, the thread was elsewhere.
        let before = if moment == Moment::Wait { None } else { next.checked_sub(1).map(|index| &readings[index]) };
        let reading = before.into_iter().chain(after).min_by_key(|reading| reading.time_ns.abs_diff(time_ns))?;
        if reading.time_ns.abs_diff(time_ns) >= FURTHEST_NS || reading.sites.is_empty() {
            return None;
        }
        let both_agree = before.zip(after).is_some_and(|(before, after)| Arc::ptr_eq(&before.sites, &after.sites));
        Some(Nearest { reading: reading.clone(), is_steady: moment == Moment::Wait || both_agree })
    }
}

struct Nearest {
    reading: Reading,
    /// Whether the script stood at the same place on both sides of the sample.
    is_steady: bool,
}

/// Counts of CPU samples in interpreters.
#[derive(Default)]
struct Coverage {
    samples: u64,
    named: u64,
    /// Named by a reading that had named an earlier sample.
    reused: u64,
}

struct Watched {
    reader: StackReader,
    /// The program, and the library that it may keep the interpreter in.
    binaries: Vec<BinaryId>,
    readings: Arc<Readings>,
    has_named_a_sample: bool,
    /// By thread, the time of the reading that named its last CPU sample.
    last_used_ns: HashMap<i32, u64>,
}

impl Watched {
    /// A reader that failed at first and then succeeded has nothing to complain of.
    fn failure(&self) -> Option<String> {
        if self.has_named_a_sample { None } else { self.readings.failure.lock().ok()?.clone() }
    }
}

#[derive(Default)]
pub(super) struct Interpreters {
    /// `None` if none are to be read.
    frequency_hz: Option<u64>,
    watched: HashMap<i32, Watched>,
    coverage: Coverage,
    /// That of a process which has ended.
    failure: Option<String>,
    has_met_too_many: bool,
}

impl Interpreters {
    pub fn new(frequency_hz: Option<u64>) -> Self {
        Self { frequency_hz, ..Self::default() }
    }

    pub fn watch(&mut self, pid: i32, reader: StackReader, binary: BinaryId) {
        let Some(frequency_hz) = self.frequency_hz else { return };
        if let Some(watched) = self.watched.get_mut(&pid) {
            watched.binaries.push(binary);
            return;
        }
        if self.watched.len() >= MOST_PROCESSES {
            self.has_met_too_many = true;
            return;
        }
        let readings = Arc::<Readings>::default();
        let for_reader = readings.clone();
        if let Err(error) = std::thread::Builder::new().spawn(move || reader(pid, frequency_hz, &for_reader)) {
            readings.fail(&error.into());
        }
        let watched = Watched {
            reader,
            binaries: vec![binary],
            readings,
            has_named_a_sample: false,
            last_used_ns: HashMap::default(),
        };
        self.watched.insert(pid, watched);
    }

    pub fn inherit(&mut self, parent: i32, child: i32) {
        let Some(parent) = self.watched.get(&parent) else { return };
        let reader = parent.reader;
        for binary in parent.binaries.clone() {
            self.watch(child, reader, binary);
        }
    }

    pub fn forget(&mut self, pid: i32) {
        let Some(watched) = self.watched.remove(&pid) else { return };
        watched.readings.is_unwanted.store(true, Relaxed);
        self.failure = watched.failure().or(self.failure.take());
    }

    pub fn forget_all(&mut self) {
        for pid in Vec::from_iter(self.watched.keys().copied()) {
            self.forget(pid);
        }
    }

    pub fn take_caveat(&mut self) -> Option<Caveat> {
        let Coverage { samples, named, reused } = std::mem::take(&mut self.coverage);
        let failure = self.watched.values().find_map(Watched::failure).or(self.failure.take());
        if std::mem::take(&mut self.has_met_too_many) {
            let message = format!(
                "Only {MOST_PROCESSES} interpreters are read at once, so the others have only their native frames."
            );
            return Some(Caveat::of(CaveatKind::InterpreterUnreadable, message));
        }
        if let Some(reason) = failure
            && 2 * named < samples
        {
            let message =
                format!("The interpreter's own stack could not be read, so there are only its native frames. {reason}");
            return Some(Caveat::of(CaveatKind::InterpreterUnreadable, message));
        }
        if 2 * reused > named {
            let readings = named - reused;
            let message = format!(
                "The interpreter could only be read {readings} times for {named} samples, so its shares are less \
                 precise than their intervals say. Lower -F."
            );
            return Some(Caveat::of(CaveatKind::InterpreterUndersampled, message));
        }
        None
    }

    pub fn stack_at(&mut self, task: Task, time_ns: u64, moment: Moment, chain: &[Location]) -> Option<ScriptStack> {
        let watched = self.watched.get_mut(&task.pid)?;
        let is_own = |location: &Location| location.binary().is_some_and(|binary| watched.binaries.contains(&binary));
        let first_own = chain.iter().position(is_own);
        let is_counted = moment == Moment::CpuSample;
        if is_counted {
            self.coverage.samples += 1;
        }
        let Nearest { reading, is_steady } =
            watched.readings.nearest(task.tid, time_ns, moment, first_own.is_some())?;
        if is_counted {
            watched.has_named_a_sample = true;
            self.coverage.named += 1;
            if watched.last_used_ns.insert(task.tid, reading.time_ns) == Some(reading.time_ns) {
                self.coverage.reused += 1;
            }
        }
        let native_frames = match first_own {
            // The script moved on between two readings, so the native frames may be under another of its lines.
            _ if !is_steady => 0,
            Some(first) => first + KEPT_NATIVE_FRAMES,
            None => chain.len(),
        };
        Some(ScriptStack { native_frames, sites: reading.sites, interpreter: *watched.binaries.last()? })
    }
}
