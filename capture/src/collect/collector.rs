//! Replays the events, in order of time.

use super::Spool;
use super::blocks::Blocks;
use super::journal::Journal;
use super::waits::{Wait, Waits};
use crate::binaries::Binaries;
use crate::model::{
    Allocation, CallEntry, Cost, Ending, Entry, Event, Header, Location, Loss, Mapping, Row, Sample, Script, Snapshot,
    SpaceId, StackIndex, Task, Tasks, Timed, Totals, Trigger, UserStack, WaitSeen,
};
use crate::runtimes::{Moment, Runtimes};
use crate::unwind::{AddressSpace, MappedBinary, Walker};
use emberline_shared::profile::{CallGraph, Caveat, CaveatKind};
use foldhash::HashSet;

/// A whole recording or one window of it, with what is needed to give its addresses names.
pub struct Collected {
    pub spool: Spool,
    pub binaries: Binaries,
    pub runtimes: Runtimes,
}

/// What the events have shown that may need explaining.
pub struct Remarks {
    pub has_started: bool,
    /// The processes that have not ended.
    pub survivors: usize,
    pub has_loaded_allocation_sampler: bool,
    pub allocations: u32,
}

/// The locations of a stack, innermost first.
struct Walk {
    chain: Vec<Location>,
    ending: Ending,
}

pub struct Collector {
    header: Header,
    journal: Journal,
    binaries: Binaries,
    runtimes: Runtimes,
    tasks: Tasks<AddressSpace>,
    last_space: SpaceId,
    walker: Walker,
    /// Of the recording, or of the window that is open.
    start_ns: Option<u64>,
    totals: Totals,
    /// What the windows that are closed have been charged with.
    charged: Totals,
    waits: Waits,
    blocks: Blocks,
    has_loaded_allocation_sampler: bool,
    /// Where traced calls stop. A sample there is nearly always of our time, not the program's.
    traps: HashSet<Location>,
}

impl Collector {
    pub fn new(header: Header, spool: Spool, binaries: Binaries, runtimes: Runtimes) -> Self {
        let call_graph = header.meta.sampling.as_ref().map_or(CallGraph::Auto, |sampling| sampling.call_graph);
        let mut journal = Journal::new(spool);
        journal.push(&Entry::Header(header.clone().into()));
        Self {
            header,
            journal,
            binaries,
            runtimes,
            tasks: Tasks::default(),
            last_space: SpaceId::default(),
            walker: Walker::new(call_graph == CallGraph::Auto),
            start_ns: None,
            totals: Totals::default(),
            charged: Totals::default(),
            waits: Waits::default(),
            blocks: Blocks::default(),
            has_loaded_allocation_sampler: false,
            traps: HashSet::default(),
        }
    }

    pub fn start_ns(&self) -> Option<u64> {
        self.start_ns
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn remarks(&self) -> Remarks {
        Remarks {
            has_started: self.start_ns.is_some(),
            survivors: self.tasks.survivors(),
            has_loaded_allocation_sampler: self.has_loaded_allocation_sampler,
            allocations: self.blocks.count(),
        }
    }

    /// Shows it an event ahead of its turn, so that a mapped file is opened before it can be deleted or replaced.
    pub fn preview(&mut self, event: &Event) {
        if let Event::Mapping(mapping) = event {
            self.binaries.open(mapping);
        }
    }

    pub fn apply(&mut self, Timed { time_ns, event }: Timed) {
        match event {
            Event::Start => {
                self.start_ns = Some(time_ns);
                self.journal.push(&Entry::Start { time_ns });
            }
            Event::Sample(sample) => self.add_sample(time_ns, &sample),
            Event::Mapping(mapping) => self.map(&mapping),
            Event::Fork { child, parent } => {
                if child.pid != parent.pid {
                    self.runtimes.notice_fork(parent.pid, child.pid);
                }
                self.tasks.fork(child.pid, child.tid, parent.pid, parent.tid);
            }
            Event::Exec { task, name } => {
                self.end_task(time_ns, task);
                self.tasks.exec(task.pid, task.tid, &name);
            }
            Event::Rename { task, name } => self.tasks.rename(task.pid, task.tid, &name),
            Event::Exit(task) => {
                self.end_task(time_ns, task);
                self.tasks.exit(task.pid, task.tid);
            }
            // Process 0 is an idle CPU, which waits for nothing.
            Event::SwitchOut { task, .. } if task.pid <= 0 => {}
            Event::SwitchOut { task, is_preempted } => self.waits.begin(task, time_ns, is_preempted),
            Event::SwitchIn(task) => self.end_wait(time_ns, task),
            Event::WaitSeen(seen) => self.describe_wait(time_ns, &seen),
            Event::Loss(Loss::Events(count)) => self.totals.lost_samples += count,
            Event::Loss(Loss::SamplesInAll(count)) => self.totals.lost_samples = count,
            Event::Loss(Loss::Throttle) => self.totals.throttles += 1,
            Event::CpuTime { total_ns } => self.totals.cpu_time_ns = Some(total_ns),
            Event::AllocatorLoaded => self.has_loaded_allocation_sampler = true,
            Event::Allocation(allocation) => self.add_allocation(time_ns, &allocation),
            Event::Free { pid, address } => {
                if let Some(allocation) = self.blocks.free(pid, address) {
                    self.journal.push(&Entry::Freed { allocation, time_ns, at_exit: false });
                }
            }
            Event::Call { task, snapshot, function, arguments } => {
                self.add_call(time_ns, task, &snapshot);
                self.journal.push(&Entry::Call(CallEntry::Entered { function, arguments }));
            }
            Event::CallNews(entry) => self.journal.push(&Entry::Call(entry)),
            Event::CallsEnded => self.traps.clear(),
            Event::Caveat(caveat) => self.journal.caveat(caveat),
        }
    }

    /// Writes out all up to a time, which no later event may be older than.
    pub fn checkpoint(&mut self, time_ns: u64) {
        let totals = Totals {
            samples: self.totals.samples - self.charged.samples,
            lost_samples: self.totals.lost_samples.saturating_sub(self.charged.lost_samples),
            throttles: self.totals.throttles - self.charged.throttles,
            // It is known only for a recording as a whole.
            cpu_time_ns: if self.header.meta.is_window { None } else { self.totals.cpu_time_ns },
        };
        self.journal.push(&Entry::Checkpoint { time_ns, totals });
        self.journal.flush();
    }

    /// Closes the open window at a time, and goes on with an empty spool. A wait that spans the time is in both.
    pub fn turn_over(&mut self, end_ns: u64) -> Collected {
        self.close(end_ns);
        self.journal.add_all_tasks(&self.tasks);
        self.tasks.forget_rows();
        self.charged = self.totals;

        let start_ns = self.start_ns.replace(end_ns).unwrap_or(end_ns);
        if let Some(started_unix_ms) = &mut self.header.meta.started_unix_ms {
            *started_unix_ms += (end_ns / 1_000_000).saturating_sub(start_ns / 1_000_000);
        }
        let spool = self.journal.turn_over(self.waits.stacks_mut(), |journal| {
            journal.push(&Entry::Header(self.header.clone().into()));
            journal.push(&Entry::Start { time_ns: end_ns });
            journal.add_new_binaries(&self.binaries);
        });
        let living = self.tasks.spaces().map(|space| space.id).collect();
        let runtimes = self.runtimes.turn_over(&living);
        self.write_runtime_news();
        Collected { spool, binaries: self.binaries.clone(), runtimes }
    }

    /// Ends the waits that are still going on, and completes the spool.
    pub fn finish(mut self, end_ns: u64) -> Collected {
        self.runtimes.stop();
        self.close(end_ns);
        if !self.header.meta.is_window {
            self.tasks.add_idle_threads();
        }
        self.journal.add_all_tasks(&self.tasks);
        Collected { spool: self.journal.into_spool(), binaries: self.binaries, runtimes: self.runtimes }
    }

    fn close(&mut self, end_ns: u64) {
        for wait in self.waits.all_open() {
            self.add_wait(end_ns, wait);
        }
        if let Some(caveat) = self.runtimes.take_caveat() {
            self.journal.caveat(caveat);
        }
        self.checkpoint(end_ns);
    }

    fn map(&mut self, mapping: &Mapping) {
        let binary = self.binaries.open(mapping);
        self.journal.add_new_binaries(&self.binaries);
        let space = self.tasks.space(mapping.pid);
        if space.id == SpaceId::default() {
            self.last_space.0 += 1;
            space.id = self.last_space;
        }
        space.map(mapping, binary.map(|id| MappedBinary { id, binary: self.binaries.get(id).clone() }));
        self.runtimes.notice_mapping(mapping, binary, space.id);
        self.write_runtime_news();
    }

    fn write_runtime_news(&mut self) {
        for managed in self.runtimes.take_news() {
            self.journal.push(&Entry::Managed(managed));
        }
    }

    /// The thread has ended, or its program has.
    fn end_task(&mut self, time_ns: u64, task: Task) {
        self.end_wait(time_ns, task);
        if task.is_main_thread() {
            self.runtimes.notice_end(task.pid);
            for allocation in self.blocks.end_process(task.pid) {
                self.journal.push(&Entry::Freed { allocation, time_ns, at_exit: true });
            }
        }
    }

    fn add_sample(&mut self, time_ns: u64, sample: &Sample) {
        let walk = self.walk_sample(sample);
        if walk.chain.get(sample.kernel_chain.len()).is_some_and(|innermost| self.traps.contains(innermost)) {
            return;
        }
        let task = sample.task;
        match sample.trigger {
            Trigger::Clock(clock) => {
                self.totals.samples += 1;
                let stack = self.stack(time_ns, task, walk, Moment::CpuSample);
                self.add_row(time_ns, task, stack, Cost::Cpu(clock));
            }
            Trigger::Counter { index, count } => {
                let stack = self.stack(time_ns, task, walk, Moment::Other);
                self.add_row(time_ns, task, stack, Cost::Counter { index, count });
            }
            Trigger::Switch => {
                let stack = self.stack(time_ns, task, walk, Moment::Wait);
                self.waits.announce(task, stack);
            }
        }
    }

    fn describe_wait(&mut self, time_ns: u64, seen: &WaitSeen) {
        // Otherwise the thread woke while it was being read.
        if self.waits.is_open(seen.task, seen.since_ns) {
            let walk = self.walk_snapshot(seen.task, &seen.snapshot);
            let stack = self.stack(time_ns, seen.task, walk, Moment::Wait);
            self.waits.describe(seen.task, seen.class, stack);
        }
    }

    fn end_wait(&mut self, time_ns: u64, task: Task) {
        if let Some(wait) = self.waits.end(task) {
            self.add_wait(time_ns, wait);
        }
    }

    /// Only the part since sampling began counts.
    fn add_wait(&mut self, end_ns: u64, wait: Wait) {
        let Some(start_ns) = self.start_ns else { return };
        let since_ns = wait.since_ns.max(start_ns);
        let stack = wait.stack.unwrap_or_else(|| self.journal.stack(&[], Ending::Missed));
        let cost = Cost::Wait { class: wait.class, duration_ns: end_ns.saturating_sub(since_ns) };
        self.add_row(since_ns, wait.task, stack, cost);
    }

    fn add_allocation(&mut self, time_ns: u64, allocation: &Allocation) {
        if self.start_ns.is_none() {
            return;
        }
        if !allocation.is_tracked {
            let message = "Too many sampled blocks were live at once to see every free, so live bytes are overstated.";
            self.journal.caveat(Caveat::of(CaveatKind::FreesMissed, message));
        }
        let task = allocation.task;
        let mut walk = self.walk_snapshot(task, &allocation.snapshot);
        let sampler = walk.chain.first().and_then(|innermost| innermost.binary());
        let sampler_frames = walk.chain.iter().take_while(|location| location.binary() == sampler).count();
        walk.chain.drain(..sampler_frames);
        let stack = self.stack(time_ns, task, walk, Moment::Other);
        self.blocks.allocate(task.pid, allocation.address);
        self.add_row(time_ns, task, stack, Cost::Allocation { bytes: allocation.weight_bytes });
    }

    fn add_call(&mut self, time_ns: u64, task: Task, snapshot: &Snapshot) {
        let walk = self.walk_snapshot(task, snapshot);
        // The thread stops at the function's first instruction, and again at the one after the call.
        self.traps.extend(walk.chain.first());
        if let Some(&Location::File(binary, in_call)) = walk.chain.get(1) {
            self.traps.insert(Location::File(binary, in_call + 1));
        }
        let stack = self.journal.stack(&walk.chain, walk.ending);
        self.add_row(time_ns, task, stack, Cost::Call);
    }

    fn add_row(&mut self, time_ns: u64, task: Task, stack: StackIndex, cost: Cost) {
        let thread = self.tasks.thread(task.pid, task.tid);
        self.journal.row(Row { time_ns, thread, stack, cost }, &self.tasks);
    }

    fn walk_snapshot(&mut self, task: Task, mut snapshot: &Snapshot) -> Walk {
        let mut chain = Vec::new();
        let ending = self.walker.walk(self.tasks.space(task.pid), snapshot.registers, &mut snapshot, &mut chain);
        Walk { chain, ending }
    }

    fn walk_sample(&mut self, sample: &Sample) -> Walk {
        let mut chain = Vec::new();
        for (depth, &address) in sample.kernel_chain.iter().enumerate() {
            chain.push(Location::Kernel(if depth == 0 { address } else { address.wrapping_sub(1) }));
        }
        let space = self.tasks.space(sample.task.pid);
        self.runtimes.prepare(space);
        let ending = match &sample.user_stack {
            UserStack::Copied(snapshot) => self.walker.walk(space, snapshot.registers, &mut &*snapshot, &mut chain),
            UserStack::Walked { addresses, ending } => {
                let stayed_in_code = space.locate_chain(addresses, &mut chain);
                if stayed_in_code { *ending } else { Ending::Unproven }
            }
        };
        Walk { chain, ending }
    }

    /// Gives a walk its number, after putting an interpreter's own frames in place of its native ones.
    fn stack(&mut self, time_ns: u64, task: Task, mut walk: Walk, moment: Moment) -> StackIndex {
        let space = self.tasks.space(task.pid).id;
        if walk.chain.iter().any(|location| matches!(location, Location::Generated(..))) {
            self.runtimes.notice_generated_code(task.pid, space);
            self.write_runtime_news();
        }
        if let Some(script) = self.runtimes.script_stack(task, time_ns, moment, &walk.chain) {
            walk.chain.truncate(script.native_frames);
            for site in script.sites.iter().cloned() {
                walk.chain.push(self.journal.script(Script { site, space, interpreter: script.interpreter }));
            }
            walk.ending = Ending::Whole;
        }
        self.journal.stack(&walk.chain, walk.ending)
    }
}
