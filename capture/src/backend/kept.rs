//! Reads the profile of its own heap that a runtime keeps, as Go does.
//!
//! That must be switched on before the program runs, and read before its memory goes. So the tracer tells of both moments.

use super::Backend;
use super::inspect::Scripts;
use super::running::mapping_of;
use crate::binaries::Image;
use crate::model::{Event, HeapReader, Settings, Task, Timed};
use crate::os::clock::{monotonic_ns, thread_cpu_ns};
use crate::os::memory::Memory;
use crate::os::{machine, process};
use emberline_shared::profile::{Caveat, CaveatKind};
use foldhash::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Each of Go's samples walks its stack, and none is thinned away.
const USUAL_MEAN_BYTES: u64 = 128 << 10;
const LEAST_INTERVAL_NS: u64 = 10_000_000;
/// Reading may take no more than one part in this many of the time.
const TIME_FOR_EACH_ROUND: u64 = 20;

#[derive(Clone)]
pub struct KeptProfiles(Arc<Mutex<State>>);

struct State {
    scripts: Scripts,
    /// `None` for processes that we did not launch, which are left as they are.
    mean_bytes: Option<u64>,
    /// Whether nothing else is sure to tell the collector of mappings.
    reports_mappings: bool,
    /// `None` for a process that keeps no such profile.
    readers: HashMap<i32, Option<Box<dyn HeapReader>>>,
    events: Vec<Timed>,
    /// `None` until sampling begins.
    due_ns: Option<u64>,
}

impl KeptProfiles {
    pub fn new(settings: &Settings, scripts: Scripts, is_launched: bool, has_perf: bool) -> Self {
        Self(Arc::new(Mutex::new(State {
            scripts,
            mean_bytes: is_launched.then(|| settings.memory_rate.unwrap_or(USUAL_MEAN_BYTES)),
            reports_mappings: !has_perf,
            readers: HashMap::default(),
            events: Vec::new(),
            due_ns: None,
        })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The process is stopped before its new program's first instruction. Says whether its end is to be noticed too.
    pub fn notice_exec(&self, pid: i32) -> bool {
        self.state().open(pid)
    }

    /// A thread is stopped as it ends.
    pub fn notice_ending(&self, task: Task) {
        self.state().read(task);
    }

    /// For processes that were running already.
    pub fn add(&self, pids: &[i32]) {
        for &pid in pids {
            self.state().open(pid);
        }
    }
}

impl State {
    fn open(&mut self, pid: i32) -> bool {
        self.readers.insert(pid, None);
        let Some(opened) = Image::of_process(pid).and_then(|program| (self.scripts.open_heap)(program, pid)) else {
            return false;
        };
        let started = opened.and_then(|mut reader| {
            if Memory::of(pid).is_forbidden() {
                return Err(machine::ptrace_cure());
            }
            reader.start(Memory::of(pid), self.mean_bytes).map(|()| reader)
        });
        match started {
            Ok(reader) => {
                self.readers.insert(pid, Some(reader));
                self.events.push(Event::Garbage { pid, is_present: true }.at(monotonic_ns()));
            }
            Err(reason) => self.warn(format!("Go's heap is not sampled. {reason}")),
        }
        if self.reports_mappings {
            let code = process::regions_of(pid).into_iter().filter(|region| region.is_executable);
            self.events.extend(code.map(|region| Event::Mapping(mapping_of(pid, region)).at(monotonic_ns())));
        }
        self.readers[&pid].is_some()
    }

    /// The tracer has not told of it.
    fn open_late(&mut self, pid: i32) {
        if self.open(pid) && self.mean_bytes.is_some() {
            self.warn("A Go program could not be traced, so its heap lacks its first and last 10 ms or so.".into());
        }
    }

    fn warn(&mut self, message: String) {
        self.events.push(Event::Caveat(Caveat::of(CaveatKind::AllocationsUnavailable, message)).at(monotonic_ns()));
    }

    /// By any thread that still has the memory.
    fn read(&mut self, task: Task) {
        if let Some(Some(reader)) = self.readers.get_mut(&task.pid) {
            let now_ns = monotonic_ns();
            let found = reader.read(Memory::of(task.tid), task.pid);
            self.events.extend(found.into_iter().map(|event| event.at(now_ns)));
        }
    }

    fn read_all(&mut self) {
        let before_ns = thread_cpu_ns();
        for pid in Vec::from_iter(self.readers.keys().copied()) {
            self.read(Task { pid, tid: pid });
        }
        self.due_ns = Some(monotonic_ns() + LEAST_INTERVAL_NS.max(TIME_FOR_EACH_ROUND * (thread_cpu_ns() - before_ns)));
    }
}

impl Backend for KeptProfiles {
    fn start(&mut self, _: &mut Vec<Timed>) {
        self.state().due_ns = Some(0);
    }

    fn gather(&mut self, events: &mut Vec<Timed>) {
        let mut state = self.state();
        for timed in events.iter() {
            match timed.event {
                Event::Exec { task, .. } if !is_traced(task.pid) && process::has_memory(task.pid) => {
                    state.open_late(task.pid);
                }
                Event::Exit(task) if task.is_main_thread() => drop(state.readers.remove(&task.pid)),
                _ => {}
            }
        }
        if state.due_ns.is_some_and(|due_ns| monotonic_ns() >= due_ns) {
            state.read_all();
        }
        events.append(&mut state.events);
    }

    fn stop(&mut self, _: &mut Vec<Timed>) {
        let mut state = self.state();
        state.read_all();
        state.due_ns = None;
    }
}

fn is_traced(pid: i32) -> bool {
    process::Status::of(pid).and_then(|status| status.tracer()).is_some_and(|tracer| tracer != 0)
}
