//! Replays records in order of time: follows tasks and mappings, and turns each sample into addresses.
//! A live recording and a `perf.data` file both come through here.

use crate::symbols::{Binaries, BinaryId};
use crate::unwind::{AddressSpace, Registers, Walker};
use emberline_shared::formats::perf::{Mapping, Record, Sample, Tasks};
use emberline_shared::profile::{CallGraph, Process, ProcessId, Table, Thread, ThreadId};
use foldhash::HashMap;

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
    pub period: u64,
    pub thread: ThreadId,
    /// An index into [`Recording::stacks`].
    pub stack: u32,
    pub event: u32,
}

#[derive(Default)]
pub struct Recording {
    pub binaries: Binaries,
    /// Each with its caller, which comes before it.
    pub stacks: Vec<(Option<u32>, Location)>,
    pub samples: Vec<RawSample>,
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    pub start_ns: u64,
    /// The processes that had not ended when sampling did.
    pub survivors: usize,
    /// Whether its kernel addresses are not those of the running kernel.
    pub has_foreign_kernel: bool,
}

pub struct Collector {
    pub recording: Recording,
    known_stacks: HashMap<(Option<u32>, Location), u32>,
    tasks: Tasks<AddressSpace>,
    walker: Walker,
    longest_kernel_walk: usize,
    /// Whether the registers in the samples are those of this kind of CPU.
    pub can_unwind: bool,
}

impl Collector {
    pub fn new(call_graph: CallGraph, binaries: Binaries) -> Self {
        Self {
            recording: Recording { binaries, ..Recording::default() },
            known_stacks: HashMap::default(),
            tasks: Tasks::default(),
            walker: Walker::new(call_graph == CallGraph::Auto),
            longest_kernel_walk: super::machine::setting("kernel/perf_event_max_stack").unwrap_or(127) as usize,
            can_unwind: true,
        }
    }

    pub fn apply(&mut self, time_ns: u64, event: usize, record: &Record) {
        match record {
            Record::Sample(sample) => {
                let (thread, stack) = (self.tasks.thread(sample.pid, sample.tid), self.stack_of(sample));
                self.recording.samples.push(RawSample {
                    time_ns,
                    period: sample.period,
                    thread,
                    stack,
                    event: event as u32,
                });
            }
            Record::Mapping(mapping @ Mapping { pid: 0.., start, length, .. }) => {
                let binaries = &mut self.recording.binaries;
                let binary = binaries.open(mapping).map(|id| (id, binaries.get(id).clone()));
                self.tasks.space(mapping.pid).map(*start..start.saturating_add(*length), mapping.file_offset, binary);
            }
            other => self.tasks.follow(other),
        }
    }

    fn stack_of(&mut self, sample: &Sample) -> u32 {
        let (space, callers) = (self.tasks.space(sample.pid), sample.kernel_chain.iter().enumerate());
        let mut chain: Vec<_> =
            callers.map(|(depth, address)| Location::Kernel(address.wrapping_sub((depth > 0).into()))).collect();
        let ending = match Registers::of(sample).filter(|_| self.can_unwind && sample.user_chain.len() <= 1) {
            Some(registers) if !sample.stack.is_empty() || sample.user_chain.is_empty() => {
                self.walker.walk(space, registers, &sample.stack, &mut chain)
            }
            _ => {
                space.locate_chain(&sample.user_chain, &mut chain);
                match () {
                    () if !sample.stack.is_empty() || chain.len() >= self.longest_kernel_walk => Ending::Cut,
                    // A thread of the kernel has no other half.
                    () if !sample.has_chain || sample.user_chain.is_empty() => Ending::Whole,
                    () => Ending::Unproven,
                }
            }
        };
        let stacks = &mut self.recording.stacks;
        let mut intern = |caller: Option<u32>, location: Location| {
            *self.known_stacks.entry((caller, location)).or_insert_with(|| {
                stacks.push((caller, location));
                stacks.len() as u32 - 1
            })
        };
        let root = intern(None, Location::Root(ending));
        chain.into_iter().rev().fold(root, |caller, location| intern(Some(caller), location))
    }

    pub fn finish(self) -> Recording {
        let survivors = self.tasks.survivors();
        let (processes, threads) = self.tasks.finish();
        Recording { processes, threads, survivors, ..self.recording }
    }
}
