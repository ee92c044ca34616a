//! Replays what happened, in order of time: follows tasks and mappings, and turns each sample into addresses.
//! A live recording and a `perf.data` file both come through here.

use super::heap::{self, Blocks};
use super::journal::Journal;
use super::waits::{self, Probe, Waiting};
use crate::binaries::Binaries;
use crate::runtimes::Runtimes;
use crate::spool::{Ending, Entry, Location, Recording, Row, Spool, Stream};
use crate::unwind::{AddressSpace, Registers, Walker};
use emberline_shared::formats::perf::{Mapping, Record, Sample, Tasks};
use emberline_shared::profile::{CallGraph, WaitClass};
use foldhash::HashMap;

/// Which event a sample is of.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Clock(u8),
    /// A thread is leaving its CPU.
    Switch,
    Event(u32),
}

pub enum Input {
    /// Sampling begins.
    Start,
    Sample(Source, Sample),
    Notice(Record),
    Probe(Probe),
    Heap(heap::Message),
    /// With the stack, if a function was entered.
    Call(crate::binaries::signatures::Event, Option<Snapshot>),
}

/// A thread's registers and stack, taken from outside perf.
pub struct Snapshot {
    pub pid: i32,
    pub tid: i32,
    pub registers: Registers,
    pub stack: Vec<u8>,
}

pub struct Collector {
    pub journal: Journal,
    pub binaries: Binaries,
    pub runtimes: Runtimes,
    tasks: Tasks<AddressSpace>,
    walker: Walker,
    longest_kernel_walk: usize,
    /// Whether the registers in the samples are those of this kind of CPU.
    pub can_unwind: bool,
    pub(super) start_ns: Option<u64>,
    /// By tid.
    waiting: HashMap<i32, Waiting>,
    /// The stack that the last thread to leave a CPU had, by its tid.
    leaving: HashMap<i32, u32>,
    pub blocks: Blocks,
    /// Where traced calls stop. A sample there is nearly always of our time, not the program's.
    traps: foldhash::HashSet<Location>,
}

impl Collector {
    pub fn new(call_graph: CallGraph, spool: Spool, binaries: Binaries, runtimes: Runtimes) -> Self {
        Self {
            journal: Journal::new(spool),
            binaries,
            runtimes,
            tasks: Tasks::default(),
            walker: Walker::new(call_graph == CallGraph::Auto),
            longest_kernel_walk: super::machine::setting("kernel/perf_event_max_stack").unwrap_or(127) as usize,
            can_unwind: true,
            start_ns: None,
            waiting: HashMap::default(),
            leaving: HashMap::default(),
            blocks: Blocks::default(),
            traps: Default::default(),
        }
    }

    pub fn apply(&mut self, time_ns: u64, input: Input) {
        match input {
            Input::Start => self.journal.spool.push(&Entry::Start(*self.start_ns.insert(time_ns))),
            Input::Sample(source, sample) => {
                let (chain, ending) = self.walk_sample(&sample);
                if chain.get(sample.kernel_chain.len()).is_some_and(|place| self.traps.contains(place)) {
                    return;
                }
                let (stream, tag) = match source {
                    Source::Clock(clock) => (Stream::Cpu, clock),
                    Source::Switch => (Stream::Waits, 0),
                    Source::Event(event) => (Stream::Event(event), 0),
                };
                let stack = self.stack(chain, ending, (sample.pid, sample.tid), time_ns, stream);
                match source {
                    Source::Switch => drop(self.leaving.insert(sample.tid, stack)),
                    _ => self.row(stream, (sample.pid, sample.tid), time_ns, stack, tag, sample.period),
                }
            }
            Input::Notice(record) => self.follow(time_ns, &record),
            Input::Probe(Probe { snapshot: Ok(snapshot), since_ns, class }) => {
                // Otherwise the thread woke while it was being read.
                if self.waiting.get(&snapshot.tid).is_some_and(|waiting| waiting.since_ns == since_ns) {
                    let (chain, ending) = self.walk(&snapshot);
                    let stack = self.stack(chain, ending, (snapshot.pid, snapshot.tid), time_ns, Stream::Waits);
                    self.waiting
                        .entry(snapshot.tid)
                        .and_modify(|waiting| (waiting.stack, waiting.class) = (Some(stack), class));
                }
            }
            Input::Probe(_) => self.journal.caveat("waits_unreadable", || {
                format!("The stacks of waits could not be read, so only their total is known. {}", waits::ptrace_cure())
            }),
            Input::Call(event, snapshot) => {
                if let Some(snapshot) = snapshot {
                    let (chain, ending) = self.walk(&snapshot);
                    let returns_to = chain.get(1).and_then(|caller| {
                        if let Location::File(binary, call) = *caller {
                            Some(Location::File(binary, call + 1))
                        } else {
                            None
                        }
                    });
                    self.traps.extend(chain.first().copied().into_iter().chain(returns_to));
                    let stack = self.journal.stack(&chain, ending);
                    self.row(Stream::Calls, (snapshot.pid, snapshot.tid), time_ns, stack, 0, 1);
                }
                if matches!(&event, crate::binaries::signatures::Event::Caveat(kind, _) if kind == "calls_limited") {
                    self.traps.clear();
                }
                self.journal.spool.push(&Entry::Call(event));
            }
            Input::Heap(message) => self.follow_heap(time_ns, message),
        }
    }

    fn follow(&mut self, time_ns: u64, record: &Record) {
        match *record {
            Record::Mapping(ref mapping @ Mapping { pid: 0.., start, length, .. }) => {
                let binary = self.binaries.open(mapping).map(|id| (id, self.binaries.get(id).clone()));
                self.journal.add_binaries(&self.binaries);
                let space = self.tasks.space(mapping.pid);
                self.runtimes.notice_mapping(
                    mapping,
                    binary.as_ref().map(|(id, _)| *id),
                    space,
                    &mut self.journal.spool,
                );
                space.map(start..start.saturating_add(length), mapping.file_offset, binary);
            }
            Record::Switch { pid: pid @ 1.., tid, out: true, preempted } => {
                let class = if preempted { WaitClass::Cpu } else { WaitClass::Unknown };
                self.waiting.insert(tid, Waiting { pid, since_ns: time_ns, class, stack: self.leaving.remove(&tid) });
            }
            Record::Switch { tid, .. } => self.end_wait(tid, time_ns),
            Record::Exit { pid, tid } | Record::Name { pid, tid, exec: true, .. } => {
                self.end_wait(tid, time_ns);
                if pid == tid {
                    self.runtimes.notice_end(pid);
                    self.blocks
                        .end_process(pid)
                        .for_each(|row| self.journal.spool.push(&Entry::Freed { row, time_ns, at_exit: true }));
                }
            }
            Record::Fork { pid, parent_pid, .. } if pid != parent_pid => self.runtimes.notice_fork(parent_pid, pid),
            _ => {}
        }
        self.tasks.follow(record);
    }

    fn follow_heap(&mut self, time_ns: u64, message: heap::Message) {
        match message {
            heap::Message::Hello => self.blocks.was_loaded = true,
            heap::Message::Freed { pid, address } => {
                self.blocks
                    .free(pid, address)
                    .inspect(|&row| self.journal.spool.push(&Entry::Freed { row, time_ns, at_exit: false }));
            }
            heap::Message::Allocated { snapshot, address, weight, is_tracked } if self.start_ns.is_some() => {
                if !is_tracked {
                    self.journal.caveat("frees_missed", || {
                        "Too many sampled blocks were live at once to see every free, so live bytes are overstated."
                            .into()
                    });
                }
                let (mut chain, ending) = self.walk(&snapshot);
                // The innermost frames are the sampler's own.
                let binary =
                    |location: &Location| if let Location::File(binary, _) = location { Some(*binary) } else { None };
                let own = chain.iter().take_while(|location| binary(location) == binary(&chain[0])).count();
                chain.drain(..own);
                let stack = self.stack(chain, ending, (snapshot.pid, snapshot.tid), time_ns, Stream::Allocations);
                self.blocks.allocate(snapshot.pid, address);
                self.row(Stream::Allocations, (snapshot.pid, snapshot.tid), time_ns, stack, 0, weight);
            }
            heap::Message::Allocated { .. } => {}
        }
    }

    fn end_wait(&mut self, tid: i32, time_ns: u64) {
        if let (Some(waiting), Some(start_ns)) = (self.waiting.remove(&tid), self.start_ns) {
            let (since_ns, stack) = (
                waiting.since_ns.max(start_ns),
                waiting.stack.unwrap_or_else(|| self.journal.stack(&[], Ending::Missed)),
            );
            self.row(
                Stream::Waits,
                (waiting.pid, tid),
                since_ns,
                stack,
                waiting.class as u8,
                time_ns.saturating_sub(since_ns),
            );
        }
    }

    fn row(&mut self, stream: Stream, (pid, tid): (i32, i32), time_ns: u64, stack: u32, tag: u8, weight: u64) {
        let row = Row { stream, time_ns, thread: self.tasks.thread(pid, tid), stack, tag, weight };
        self.journal.row(row, &self.tasks);
    }

    fn walk(&mut self, Snapshot { pid, registers, stack, .. }: &Snapshot) -> (Vec<Location>, Ending) {
        let mut chain = Vec::new();
        let ending = self.walker.walk(self.tasks.space(*pid), *registers, stack, &mut chain);
        (chain, ending)
    }

    fn walk_sample(&mut self, sample: &Sample) -> (Vec<Location>, Ending) {
        let (space, callers) = (self.tasks.space(sample.pid), sample.kernel_chain.iter().enumerate());
        self.runtimes.prepare(space);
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
        (chain, ending)
    }

    fn stack(
        &mut self,
        mut chain: Vec<Location>,
        ending: Ending,
        (pid, tid): (i32, i32),
        time_ns: u64,
        stream: Stream,
    ) -> u32 {
        if chain.iter().any(|location| matches!(location, Location::Generated(..))) {
            self.runtimes.notice_generated_code(pid, self.tasks.space(pid).number, &mut self.journal.spool);
        }
        let is_script =
            self.runtimes.interpreters.substitute(&mut chain, (pid, tid), time_ns, stream, &mut self.journal);
        self.journal.stack(&chain, if is_script { Ending::Whole } else { ending })
    }

    /// Gives all that was collected up to a time, and goes on with empty tables. A wait goes on in both.
    pub(super) fn turn_over(&mut self, end_ns: u64) -> Option<Recording> {
        let start_ns = self.start_ns?;
        let going_on = Vec::from_iter(self.waiting.iter().map(|(&tid, waiting)| (tid, Waiting { ..*waiting })));
        going_on.iter().for_each(|&(tid, _)| self.end_wait(tid, end_ns));
        self.journal.add_tasks(&self.tasks, true);
        self.runtimes.interpreters.add_caveats(&mut self.journal);
        self.tasks.forget_rows();
        self.start_ns = Some(end_ns);
        let mut recording =
            Recording::read(&mut std::mem::take(&mut self.journal).spool, self.binaries.clone()).ok()?;

        let mut next = recording.header.clone();
        next.meta.caveats.clear();
        next.meta
            .started_unix_ms
            .iter_mut()
            .for_each(|ms| *ms += (end_ns / 1_000_000).saturating_sub(start_ns / 1_000_000));
        recording.header.meta.duration_ns = Some(end_ns.saturating_sub(start_ns));
        [Entry::Header(next.into()), Entry::Start(end_ns)].iter().for_each(|entry| self.journal.spool.push(entry));
        self.journal.add_binaries(&self.binaries);
        self.leaving.values_mut().for_each(|stack| *stack = self.journal.carry_over(&recording, *stack));
        let carried = |(tid, waiting): (i32, Waiting)| {
            (tid, Waiting { stack: waiting.stack.map(|stack| self.journal.carry_over(&recording, stack)), ..waiting })
        };
        self.waiting = going_on.into_iter().map(carried).collect();
        Some(recording)
    }

    /// What is needed to name the code of the window that has just been closed.
    pub(super) fn turn_runtimes_over(&mut self) -> Runtimes {
        self.runtimes.turn_over(&self.tasks.spaces().map(|space| space.number).collect(), &mut self.journal.spool)
    }

    /// The processes that have not ended.
    pub fn survivors(&self) -> usize {
        self.tasks.survivors()
    }

    /// Ends the waits that are still going on, and completes the spool.
    pub fn finish(&mut self, end_ns: u64) {
        std::collections::BTreeSet::from_iter(self.waiting.keys().copied())
            .into_iter()
            .for_each(|tid| self.end_wait(tid, end_ns));
        self.tasks.add_idle_threads();
        self.journal.add_tasks(&self.tasks, true);
        self.runtimes.interpreters.stop(&mut self.journal);
    }
}
