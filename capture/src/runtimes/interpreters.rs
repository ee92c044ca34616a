//! Python's and Ruby's own stacks, read from outside by py-spy's and rbspy's libraries without stopping them.
//!
//! A reading is no sample. It only names the perf sample that is nearest to it in time, so each moment counts once.

use super::Site;
use crate::binaries::BinaryId;
use crate::sampler::journal::Journal;
use crate::sampler::{self, cpu_time_ns, monotonic_ns};
use crate::spool::{Location, Stream};
use emberline_shared::profile::line;
use foldhash::HashMap;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A sample that no reading is this near to keeps its native stack.
const FURTHEST_NS: u64 = 30_000_000;
/// How often a process that uses no CPU is read, for the stacks of its waits.
const IDLE_INTERVAL_NS: u64 = 20_000_000;
/// How long readings wait for the collector.
const KEPT_NS: u64 = 3_000_000_000;
const MOST_PROCESSES: usize = 64;
/// Of the interpreter's own frames, enough of the innermost to tell a garbage collection by.
const KEPT_NATIVE_FRAMES: usize = 8;
/// Stands for whichever thread holds Ruby's lock.
const ANY_THREAD: i32 = 0;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    Ruby,
}

impl Language {
    /// By the name of a program or library, such as `python3.11` or `libruby-3.1.so.3.1`.
    pub fn of(file: &str) -> Option<Self> {
        let is_versioned = |name: &str| {
            file.trim_start_matches("lib")
                .strip_prefix(name)
                .is_some_and(|rest| rest.chars().next().is_none_or(|c| c.is_ascii_digit() || ".-".contains(c)))
        };
        [("python", Self::Python), ("ruby", Self::Ruby)]
            .into_iter()
            .find(|(name, _)| is_versioned(name))
            .map(|(_, language)| language)
    }
}

/// Innermost first.
type Stack = Arc<[Site]>;

/// What a reader and the collector share.
#[derive(Default)]
struct Readings {
    by_thread: Mutex<HashMap<i32, VecDeque<(u64, Stack)>>>,
    failure: Mutex<Option<String>>,
    stop: AtomicBool,
}

impl Readings {
    fn add(&self, tid: i32, time_ns: u64, stack: Vec<Site>) {
        let Ok(mut by_thread) = self.by_thread.lock() else { return };
        by_thread.retain(|_, readings| {
            readings.drain(..readings.partition_point(|reading| reading.0 + KEPT_NS < time_ns));
            !readings.is_empty()
        });
        let readings = by_thread.entry(tid).or_default();
        let same = readings.back().map(|(_, last)| last.clone()).filter(|last| **last == *stack);
        readings.push_back((time_ns, same.unwrap_or_else(|| stack.into())));
    }

    fn fail(&self, error: &anyhow::Error) {
        let is_refusal = format!("{error:#}").to_lowercase().contains("permi");
        self.failure.lock().into_iter().for_each(|mut failure| {
            *failure = Some(if is_refusal { sampler::ptrace_cure() } else { format!("{error}.") })
        });
    }
}

struct Watched {
    language: Language,
    /// The program, and the library that it may keep the interpreter in.
    binaries: Vec<BinaryId>,
    readings: Arc<Readings>,
    /// Of its CPU samples: all, those that were named, and those named by a reading that had been used.
    counts: [u64; 3],
    last_used: HashMap<i32, u64>,
}

#[derive(Default)]
pub struct Interpreters {
    /// `None` if none are to be read.
    frequency_hz: Option<u64>,
    watched: HashMap<i32, Watched>,
    counts: [u64; 3],
    failure: Option<String>,
}

impl Interpreters {
    pub fn new(frequency_hz: Option<u64>) -> Self {
        Self { frequency_hz, ..Self::default() }
    }

    pub fn watch(&mut self, pid: i32, language: Language, binary: BinaryId) {
        let Some(frequency_hz) = self.frequency_hz.filter(|_| self.watched.len() < MOST_PROCESSES) else { return };
        let start = || {
            let readings = Arc::<Readings>::default();
            let (shared, read) = (readings.clone(), if language == Language::Python { read_python } else { read_ruby });
            let _ = std::thread::Builder::new().spawn(move || read(pid, frequency_hz, &shared));
            Watched { language, binaries: Vec::new(), readings, counts: [0; 3], last_used: HashMap::default() }
        };
        self.watched.entry(pid).or_insert_with(start).binaries.push(binary);
    }

    pub fn inherit(&mut self, parent: i32, child: i32) {
        let Some((language, binaries)) =
            self.watched.get(&parent).map(|parent| (parent.language, parent.binaries.clone()))
        else {
            return;
        };
        binaries.into_iter().for_each(|binary| self.watch(child, language, binary));
    }

    pub fn forget(&mut self, pid: i32) {
        let Some(Watched { readings, counts, .. }) = self.watched.remove(&pid) else { return };
        readings.stop.store(true, Relaxed);
        self.counts.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
        self.failure = readings
            .failure
            .lock()
            .ok()
            .and_then(|mut failure| failure.take())
            .filter(|_| counts[1] == 0)
            .or(self.failure.take());
    }

    pub fn stop(&mut self, journal: &mut Journal) {
        Vec::from_iter(self.watched.keys().copied()).into_iter().for_each(|pid| self.forget(pid));
        self.add_caveats(journal);
    }

    /// Of the samples since the last call.
    pub fn add_caveats(&mut self, journal: &mut Journal) {
        for watched in self.watched.values_mut() {
            let failure = watched.readings.failure.lock().ok().and_then(|failure| failure.clone());
            self.failure = failure.filter(|_| watched.counts[1] == 0).or(self.failure.take());
            self.counts.iter_mut().zip(std::mem::take(&mut watched.counts)).for_each(|(sum, count)| *sum += count);
        }
        let [all, named, reused] = std::mem::take(&mut self.counts);
        if let Some(reason) = self.failure.take().filter(|_| 2 * named < all) {
            journal.caveat("interpreter_unreadable", || {
                format!("The interpreter's own stack could not be read, so there are only its native frames. {reason}")
            });
        } else if 2 * reused > named {
            journal.caveat("interpreter_undersampled", || format!("The interpreter could only be read {} times for {named} samples, so its shares are less precise than their intervals say. Lower -F.", named - reused));
        }
    }

    /// Replaces the interpreter's native frames with the script's, and says whether it could.
    pub fn substitute(
        &mut self,
        chain: &mut Vec<Location>,
        (pid, tid): (i32, i32),
        time_ns: u64,
        stream: Stream,
        journal: &mut Journal,
    ) -> bool {
        let Some(watched) = self.watched.get_mut(&pid) else { return false };
        let is_interpreter =
            |location: &Location| matches!(location, Location::File(binary, _) if watched.binaries.contains(binary));
        let first_own = chain.iter().position(is_interpreter);
        let is_cpu = u64::from(stream == Stream::Cpu);
        watched.counts[0] += is_cpu;
        let Some((read_ns, stack, is_steady)) =
            watched.nearest(tid, time_ns, stream == Stream::Waits, first_own.is_some())
        else {
            return false;
        };
        watched.counts[1] += is_cpu;
        watched.counts[2] +=
            is_cpu * u64::from(stream == Stream::Cpu && watched.last_used.insert(tid, read_ns) == Some(read_ns));
        // Where the script moved on between two readings, the native frames may be under another of its lines.
        chain.truncate(if is_steady { first_own.map_or(usize::MAX, |first| first + KEPT_NATIVE_FRAMES) } else { 0 });
        let interpreter = watched.binaries[watched.binaries.len() - 1];
        chain.extend(stack.iter().map(|site| journal.script(site, interpreter)));
        true
    }
}

impl Watched {
    /// The reading's time, its stack, and whether the readings on both sides of the time agree.
    fn nearest(&self, tid: i32, time_ns: u64, is_waiting: bool, is_in_interpreter: bool) -> Option<(u64, Stack, bool)> {
        let by_thread = self.readings.by_thread.lock().ok()?;
        let holder = by_thread.get(&ANY_THREAD).filter(|_| is_in_interpreter && !is_waiting);
        let readings = holder
            .filter(|readings| readings.back().is_some_and(|last| last.0 + FURTHEST_NS > time_ns))
            .or(by_thread.get(&tid))?;
        let next = readings.partition_point(|reading| reading.0 < time_ns);
        let (before, after) = (next.checked_sub(1).and_then(|index| readings.get(index)), readings.get(next));
        let is_near = |reading: &&(u64, Stack)| reading.0.abs_diff(time_ns) < FURTHEST_NS && !reading.1.is_empty();
        // Before a wait began, the thread was elsewhere.
        let (read_ns, stack) = [before.filter(|_| !is_waiting), after]
            .into_iter()
            .flatten()
            .min_by_key(|reading| reading.0.abs_diff(time_ns))
            .filter(is_near)?;
        Some((
            *read_ns,
            stack.clone(),
            is_waiting || before.zip(after).is_some_and(|(before, after)| Arc::ptr_eq(&before.1, &after.1)),
        ))
    }
}

fn read_python(pid: i32, frequency_hz: u64, readings: &Readings) {
    let config = py_spy::Config { blocking: py_spy::config::LockingStrategy::NonBlocking, ..py_spy::Config::default() };
    let (period, mut patience) = (Duration::from_nanos(1_000_000_000 / frequency_hz), Duration::from_millis(2));
    // The interpreter's state is not there at once.
    let mut spy = loop {
        std::thread::sleep(patience);
        patience = (patience * 3 / 2).min(Duration::from_secs(10));
        match (!readings.stop.load(Relaxed) && cpu_time_ns(pid).is_some()).then(|| py_spy::PythonSpy::new(pid, &config))
        {
            Some(Ok(spy)) => break spy,
            Some(Err(error)) => readings.fail(&error),
            None => return,
        }
    };
    let (mut used, mut last_busy_ns, mut last_read_ns) = (None, 0, 0);
    while let Some(now_used) = cpu_time_ns(pid).filter(|_| !readings.stop.load(Relaxed)) {
        let now_ns = monotonic_ns();
        last_busy_ns = if used.replace(now_used) == Some(now_used) { last_busy_ns } else { now_ns };
        if now_ns < last_busy_ns + IDLE_INTERVAL_NS || now_ns > last_read_ns + IDLE_INTERVAL_NS / 4 {
            last_read_ns = now_ns;
            // A stack that changed while it was read gives an error, and the next reading stands in.
            let (traces, read_ns) = (spy.get_stack_traces().unwrap_or_default(), now_ns.midpoint(monotonic_ns()));
            let main = traces.len().saturating_sub(1);
            for (index, trace) in traces.into_iter().enumerate() {
                let site = |frame: py_spy::Frame| Site {
                    name: frame.name,
                    path: frame.filename,
                    definition: None,
                    line: line(frame.line.into()),
                };
                // Before 3.11 a thread's id is not kept, and the main thread is the last in the list.
                let tid = trace
                    .os_thread_id
                    .map(|tid| sampler::machine::outer_tid(pid, tid as i32))
                    .or((index == main).then_some(pid));
                tid.inspect(|&tid| readings.add(tid, read_ns, trace.frames.iter().cloned().map(site).collect()));
            }
        }
        // At most half a CPU goes to reading.
        let spent = Duration::from_nanos(monotonic_ns() - now_ns);
        std::thread::sleep(period.mul_f64(0.9).saturating_sub(spent).max(spent));
    }
}

fn read_ruby(pid: i32, frequency_hz: u64, readings: &Readings) {
    let sampler = rbspy::sampler::Sampler::new(pid, frequency_hz.min(2000) as u32, false, None, false, None, false);
    let ((sender, traces), (reporter, results)) = (std::sync::mpsc::sync_channel(64), std::sync::mpsc::channel());
    let (mut first_thread, mut has_threads, mut definitions) = (None, false, super::ruby::Definitions::default());
    sampler.start(sender, reporter).unwrap_or_else(|error| readings.fail(&error));
    for trace in traces.iter().take_while(|_| !readings.stop.load(Relaxed)) {
        let age = trace.time.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        has_threads |= *first_thread.get_or_insert(trace.thread_id) != trace.thread_id;
        let site = |frame: rbspy::StackFrame| {
            let path = frame.absolute_path.unwrap_or(frame.relative_path);
            let path = if path == "(unknown)" { String::new() } else { path };
            let definition =
                frame.lineno.filter(|_| !path.is_empty()).and_then(|last_line| definitions.find(pid, &path, last_line));
            Site { name: frame.name, path, definition, line: None }
        };
        readings.add(
            if has_threads { ANY_THREAD } else { pid },
            monotonic_ns().saturating_sub(age.as_nanos() as u64),
            trace.trace.into_iter().map(site).collect(),
        );
    }
    sampler.stop();
    results.try_iter().filter_map(Result::err).for_each(|error| readings.fail(&error));
}
