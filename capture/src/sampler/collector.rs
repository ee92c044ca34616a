//! Replays records in order of time: follows tasks and mappings, and turns each sample into addresses.

use super::drain::Round;
use super::record::{Record, Sample, Timed};
use super::{Settings, machine};
use crate::symbols::{Binaries, BinaryId};
use crate::unwind::{AddressSpace, Walker};
use emberline_shared::profile::{CallGraph, Process, ProcessId, Table, Thread, ThreadId};
use foldhash::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;

/// A place in code. A caller's address is one byte before its return address, inside the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// In the binary's own address space, or at a file offset if the binary could not be read.
    File(BinaryId, u64),
    Kernel(u64),
    /// In memory that no file backs, so code that was made while the program ran.
    Generated,
    Unmapped,
    /// The root of a stack, which says how the walk ended.
    Root(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Ending {
    /// The unwind tables said that there is no caller.
    Whole,
    Cut,
    /// The walk just stopped. It is whole if it stopped in code that starts a thread.
    Unproven,
}

pub struct RawSample {
    pub time_ns: u64,
    pub thread: ThreadId,
    /// An index into [`Recording::stacks`].
    pub stack: u32,
    pub second_clock: bool,
}

#[derive(Default)]
pub struct Recording {
    pub binaries: Binaries,
    /// Each with its caller, which comes before it.
    pub stacks: Vec<(Option<u32>, Location)>,
    pub samples: Vec<RawSample>,
    /// The processes that were sampled, and all their threads, idle ones too.
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    pub start_ns: u64,
    /// The processes that had not ended when sampling did.
    pub survivors: usize,
}

/// Counts that another thread may read while the recording runs.
#[derive(Default)]
pub struct Tally {
    pub samples: AtomicU64,
    pub lost: AtomicU64,
    pub throttles: AtomicU64,
    /// Stack copies that are drained but not yet unwound.
    pub waiting_bytes: AtomicU64,
}

#[derive(Default)]
struct LiveProcess {
    name: String,
    space: AddressSpace,
    threads: HashMap<i32, LiveThread>,
    row: Option<ProcessId>,
}

#[derive(Default)]
struct LiveThread {
    name: String,
    row: Option<ThreadId>,
    ended: bool,
}

impl LiveThread {
    /// That a thread did nothing while its neighbours worked is worth knowing.
    fn keep_if_idle(self, tid: i32, process: Option<ProcessId>, recording: &mut Recording) {
        if let (None, Some(process)) = (self.row, process) {
            recording.threads.push(Thread { process, tid: Some(tid as u32), name: self.name });
        }
    }
}

pub struct Collector<'a> {
    recording: Recording,
    known_stacks: HashMap<(Option<u32>, Location), u32>,
    processes: HashMap<i32, LiveProcess>,
    /// The last threads to end, oldest first. A sample can still follow a thread's exit record.
    ended: std::collections::VecDeque<(i32, i32)>,
    walker: Walker,
    call_graph: CallGraph,
    longest_kernel_walk: usize,
    first_period_ns: u64,
    tally: &'a Tally,
}

impl<'a> Collector<'a> {
    pub fn new(settings: &Settings, first_period_ns: u64, tally: &'a Tally) -> Self {
        Self {
            recording: Recording::default(),
            known_stacks: HashMap::default(),
            processes: HashMap::default(),
            ended: Default::default(),
            walker: Walker::new(settings.call_graph == CallGraph::Auto),
            call_graph: settings.call_graph,
            longest_kernel_walk: machine::setting("kernel/perf_event_max_stack").unwrap_or(127) as usize,
            first_period_ns,
            tally,
        }
    }

    pub fn run(mut self, rounds: Receiver<Round>) -> Recording {
        let mut waiting: Vec<Timed> = Vec::new();
        for round in rounds {
            for timed in &round.records {
                // At once, not in turn: the file may be about to be deleted or replaced.
                if let Record::Mapping { pid, path, identity, .. } = &timed.record {
                    self.recording.binaries.open(*pid, path, identity);
                }
            }
            waiting.extend(round.records);
            waiting.sort_by_key(|timed| timed.time_ns);
            let ready = waiting.partition_point(|timed| timed.time_ns < round.complete_until_ns);
            waiting.drain(..ready).for_each(|timed| self.apply(timed));
        }
        let mut processes = Vec::from_iter(self.processes.into_values());
        self.recording.survivors =
            processes.iter().filter(|process| process.threads.values().any(|thread| !thread.ended)).count();
        processes.sort_by_key(|process| process.row);
        for process in processes {
            let threads = std::collections::BTreeMap::from_iter(process.threads);
            threads.into_iter().for_each(|(tid, thread)| thread.keep_if_idle(tid, process.row, &mut self.recording));
        }
        self.recording
    }

    fn apply(&mut self, Timed { time_ns, record }: Timed) {
        match record {
            Record::Sample(sample) => self.add_sample(time_ns, &sample),
            Record::Mapping { pid, start, length, file_offset, path, identity } => {
                let binaries = &mut self.recording.binaries;
                let binary = binaries.open(pid, &path, &identity).map(|id| (id, binaries.get(id).clone()));
                self.processes.entry(pid).or_default().space.map(
                    start..start.saturating_add(length),
                    file_offset,
                    binary,
                );
            }
            Record::Fork { pid, tid, parent_pid, parent_tid } => {
                let parent = self.processes.entry(parent_pid).or_default();
                let name = parent.threads.get(&parent_tid).map_or(&parent.name, |thread| &thread.name).clone();
                if pid != parent_pid {
                    let child = LiveProcess {
                        name: parent.name.clone(),
                        space: parent.space.clone(),
                        ..LiveProcess::default()
                    };
                    self.processes.insert(pid, child);
                }
                self.processes
                    .entry(pid)
                    .or_default()
                    .threads
                    .insert(tid, LiveThread { name, ..LiveThread::default() });
            }
            Record::Exit { pid, tid } => self.end_thread(pid, tid),
            Record::Name { pid, tid, name, exec } => {
                let process = self.processes.entry(pid).or_default();
                if exec {
                    *process = LiveProcess { name: name.clone(), ..LiveProcess::default() };
                }
                let thread = process.threads.entry(tid).or_default();
                if let Some(row) = thread.row {
                    self.recording.threads[row].name.clone_from(&name);
                }
                thread.name = name;
            }
            Record::Lost(count) => drop(self.tally.lost.fetch_add(count, Ordering::Relaxed)),
            Record::Throttle => drop(self.tally.throttles.fetch_add(1, Ordering::Relaxed)),
        }
    }

    fn end_thread(&mut self, pid: i32, tid: i32) {
        const REMEMBERED: usize = 256;
        if let Some(thread) = self.processes.get_mut(&pid).and_then(|process| process.threads.get_mut(&tid)) {
            thread.ended = true;
            self.ended.push_back((pid, tid));
        }
        if self.ended.len() > REMEMBERED
            && let Some((pid, tid)) = self.ended.pop_front()
            && let Some(process) = self.processes.get_mut(&pid)
            && process.threads.get(&tid).is_some_and(|thread| thread.ended)
        {
            process
                .threads
                .remove(&tid)
                .into_iter()
                .for_each(|thread| thread.keep_if_idle(tid, process.row, &mut self.recording));
            if process.threads.is_empty() {
                self.processes.remove(&pid);
            }
        }
    }

    fn add_sample(&mut self, time_ns: u64, sample: &Sample) {
        let Recording { processes, threads, stacks, samples, .. } = &mut self.recording;
        let process = self.processes.entry(sample.pid).or_default();
        let row = *process.row.get_or_insert_with(|| {
            processes.push(Process { pid: Some(sample.pid as u32), name: process.name.clone() })
        });
        let live = process.threads.entry(sample.tid).or_default();
        let thread = *live.row.get_or_insert_with(|| {
            threads.push(Thread { process: row, tid: Some(sample.tid as u32), name: live.name.clone() })
        });

        let callers = sample.kernel_chain.iter().enumerate();
        let mut chain: Vec<_> =
            callers.map(|(depth, address)| Location::Kernel(address.wrapping_sub((depth > 0).into()))).collect();
        let ending = match (self.call_graph, sample.registers) {
            (CallGraph::Fp, _) => {
                let ending = process.space.locate_chain(&sample.user_chain, &mut chain);
                let full = sample.kernel_chain.len() + sample.user_chain.len() >= self.longest_kernel_walk;
                if full { Ending::Cut } else { ending }
            }
            (_, Some(registers)) => self.walker.walk(&mut process.space, registers, &sample.stack, &mut chain),
            (_, None) => Ending::Cut,
        };
        chain.push(Location::Root(ending));
        let stack = chain.into_iter().rev().fold(None, |caller, location| {
            Some(*self.known_stacks.entry((caller, location)).or_insert_with(|| {
                stacks.push((caller, location));
                stacks.len() as u32 - 1
            }))
        });
        let second_clock = sample.period != self.first_period_ns;
        samples.extend(stack.map(|stack| RawSample { time_ns, thread, stack, second_clock }));
        self.tally.waiting_bytes.fetch_sub(sample.stack.len() as u64, Ordering::Relaxed);
        self.tally.samples.fetch_add(1, Ordering::Relaxed);
    }
}
