//! Replays the events, in order of time.

use super::Spool;
use super::blocks::Blocks;
use super::journal::Journal;
use super::ledger::Ledger;
use super::waits::{Wait, Waits};
use super::walks::{self, Walk, Walks};
use crate::binaries::{Binaries, ReadAhead};
use crate::model::{
    CallEntry, Contention, Cost, Ending, Entry, Event, Header, KernelEntry, Location, Loss, Mapping, Queued, Row,
    Sample, Snapshot, SpaceId, Span, Spending, Spent, StackIndex, Suspension, Task, Tasks, Timed, Totals, Trigger,
    UserStack, WaitSeen,
};
use crate::runtimes::Runtimes;
use crate::unwind::{AddressSpace, MappedBinary};
use emberline_shared::profile::CallGraph;
use foldhash::HashSet;
use std::collections::BTreeMap;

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

pub struct Collector {
    header: Header,
    pub(super) journal: Journal,
    pub(super) binaries: Binaries,
    runtimes: Runtimes,
    pub(super) tasks: Tasks<AddressSpace>,
    last_space: SpaceId,
    walks: Walks,
    ledger: Ledger,
    /// How many rows of [`Cost::Stop`] the spool has.
    stop_rows: u32,
    /// The CPU time that has been reported since `start_ns`.
    spent_ns: u64,
    /// Of the recording, or of the window that is open.
    start_ns: Option<u64>,
    totals: Totals,
    /// What the windows that are closed have been charged with.
    charged: Totals,
    waits: Waits,
    pub(super) blocks: Blocks,
    /// How many rows of [`Cost::Allocation`] the spool has.
    pub(super) allocation_rows: u32,
    /// The processes whose resident memory has been reported.
    pub(super) measured: HashSet<i32>,
    /// Those whose live blocks may be garbage.
    pub(super) with_garbage: HashSet<i32>,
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
            walks: Walks::new(call_graph == CallGraph::Auto),
            ledger: Ledger::default(),
            stop_rows: 0,
            spent_ns: 0,
            start_ns: None,
            totals: Totals::default(),
            charged: Totals::default(),
            waits: Waits::default(),
            blocks: Blocks::default(),
            allocation_rows: 0,
            measured: HashSet::default(),
            with_garbage: HashSet::default(),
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
            allocations: self.allocation_rows,
        }
    }

    /// The processes whose stacks have turned out to be deeper than what the ring copies, each once.
    pub fn take_too_deep(&mut self) -> Vec<i32> {
        self.ledger.take_too_deep()
    }

    /// Offers the locations that have been met since the last call. They are kept only while there is a taker.
    pub fn feed(&mut self, ahead: Option<&mut ReadAhead>) {
        let locations = self.journal.new_locations.take();
        if let Some(ahead) = ahead {
            ahead.offer(locations.unwrap_or_default(), &self.binaries);
            self.journal.new_locations = Some(Vec::new());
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
            Event::Sample(sample) => self.add_sample(time_ns, sample),
            Event::Mapping(mapping) => self.map(&mapping),
            Event::Fork { child, parent } => self.tasks.fork(child.pid, child.tid, parent.pid, parent.tid),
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
            Event::WaitSeen(seen) => self.describe_wait(&seen),
            Event::Suspended { task, looked_ns, period_ns, found } => {
                self.add_suspended(looked_ns, task, period_ns, &found)
            }
            Event::Loss(Loss::Events(count)) => self.totals.lost_samples += count,
            Event::Loss(Loss::SamplesInAll(count)) => self.totals.lost_samples = count,
            Event::Loss(Loss::Throttle) => self.totals.throttles += 1,
            Event::Spent(spent) => self.add_spending(time_ns, &spent),
            Event::Traced { task, uses_ring } => self.ledger.trace(task, uses_ring),
            Event::Untraced(task) => self.ledger.untrace(task),
            Event::Held(task) => self.waits.discard(task),
            Event::AllocatorLoaded => self.has_loaded_allocation_sampler = true,
            Event::Allocation(allocation) => self.add_allocation(time_ns, allocation),
            Event::Free { pid, addresses } => self.free(time_ns, pid, &addresses),
            Event::ProgramEnded(task) => {
                self.with_garbage.remove(&task.pid);
                self.end_blocks(time_ns, task.pid);
            }
            Event::Garbage { pid, is_present: true } => drop(self.with_garbage.insert(pid)),
            Event::Garbage { pid, is_present: false } => drop(self.with_garbage.remove(&pid)),
            Event::Resident { task, bytes, private_bytes } => self.add_level(time_ns, task, bytes, private_bytes),
            Event::Call { task, snapshot, function, arguments } => {
                self.add_call(time_ns, task, snapshot);
                self.journal.push(&Entry::Call(CallEntry::Entered { function, arguments }));
            }
            Event::CallNews(entry) => self.journal.push(&Entry::Call(entry)),
            Event::Span { task, goroutine, name, start_ns, end_ns } => {
                let thread = self.tasks.thread(task.pid, task.tid);
                self.journal.of_thread(
                    thread,
                    &Entry::Span(Span { thread, goroutine, name, time_ns: start_ns..end_ns }),
                    &self.tasks,
                );
            }
            Event::Queued { task, total_ns } => {
                let thread = self.tasks.thread(task.pid, task.tid);
                self.journal.of_thread(thread, &Entry::Queued(Queued { thread, time_ns, total_ns }), &self.tasks);
            }
            Event::CallsEnded => self.traps.clear(),
            Event::Caveat(caveat) => self.journal.caveat(caveat),
        }
    }

    /// Writes out all up to a time, which no later event may be older than.
    pub fn checkpoint(&mut self, time_ns: u64) {
        self.add_late_allocations();
        let totals = Totals {
            samples: self.totals.samples - self.charged.samples,
            lost_samples: self.totals.lost_samples.saturating_sub(self.charged.lost_samples),
            throttles: self.totals.throttles - self.charged.throttles,
            cpu_time_ns: self.header.counts_cpu_time.then_some(self.spent_ns),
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
        self.ledger.turn_over();
        self.stop_rows = 0;
        self.spent_ns = 0;

        let start_ns = self.start_ns.replace(end_ns).unwrap_or(end_ns);
        if let Some(started_unix_ms) = &mut self.header.meta.started_unix_ms {
            *started_unix_ms += (end_ns / 1_000_000).saturating_sub(start_ns / 1_000_000);
        }
        let mut live = self.blocks.take_all();
        let mut kept = self.waits.stacks_mut();
        kept.extend(live.iter_mut().map(|(_, block)| &mut block.stack));
        let spool = self.journal.turn_over(kept, |journal| {
            journal.push(&Entry::Header(self.header.clone().into()));
            journal.push(&Entry::Start { time_ns: end_ns });
            journal.add_new_binaries(&self.binaries);
        });
        let living = self.tasks.spaces().map(|space| space.id).collect();
        let runtimes = self.runtimes.turn_over(&living);
        self.write_runtime_news();
        self.carry_over(end_ns, live);
        Collected { spool, binaries: self.binaries.clone(), runtimes }
    }

    /// To be called after the last event.
    pub fn hear_runtimes_out(&mut self) {
        self.runtimes.let_go();
        self.add_late_allocations();
    }

    fn add_late_allocations(&mut self) {
        for timed in self.runtimes.take_allocations() {
            // One from the window before is better late than lost, but one from the delay is not wanted.
            if self.header.meta.is_window || Some(timed.time_ns) >= self.start_ns {
                self.apply(timed);
            }
        }
    }

    /// Ends the waits that are still going on, and completes the spool.
    pub fn finish(mut self, end_ns: u64) -> Collected {
        self.close(end_ns);
        if !self.header.meta.is_window {
            self.tasks.add_idle_threads();
        }
        self.journal.add_all_tasks(&self.tasks);
        Collected { spool: self.journal.into_spool(), binaries: self.binaries, runtimes: self.runtimes }
    }

    fn close(&mut self, end_ns: u64) {
        if !self.with_garbage.is_empty() {
            self.warn_of_garbage();
        }
        for wait in self.waits.all_open() {
            self.add_wait(end_ns, wait);
        }
        for caveat in self.runtimes.caveats() {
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
        self.runtimes.notice_mapping(mapping, space.id);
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
            self.ledger.end_process(task.pid);
            self.end_memory(time_ns, task);
        }
    }

    fn add_sample(&mut self, time_ns: u64, sample: Sample) {
        let Sample { task, trigger, mut kernel_chain, user_stack } = sample;
        if matches!(trigger, Trigger::Clock(_)) && !self.ledger.uses_ring(task) {
            if let UserStack::Copied(snapshot) = user_stack
                && !kernel_chain.is_empty()
            {
                self.ledger.keep_kernel_chain(task, kernel_chain, snapshot.registers);
            }
            return;
        }
        let mut walk = self.walk(task, &user_stack);
        if walk.chain.first().is_some_and(|innermost| self.traps.contains(innermost)) {
            return;
        }
        let mut kernel_entry = None;
        if let Trigger::Tick { kernel_entry: Some(entry), .. } = trigger
            && let UserStack::Read(read) = &user_stack
        {
            kernel_chain = self.ledger.take_kernel_chain(task, read.registers).unwrap_or_default();
            kernel_entry = Some(entry);
        }
        // That time is ours, and no line of the program is to be blamed for it.
        if kernel_entry == Some(KernelEntry::Breakpoint) {
            kernel_chain.clear();
            walk = Walk { chain: Vec::new(), ending: Ending::Whole, ..walk };
        }
        // Where the kernel's own frames are known, they say why it was entered.
        if !kernel_chain.is_empty() && matches!(trigger, Trigger::Clock(_) | Trigger::Tick { .. }) {
            kernel_entry = Some(KernelEntry::Unknown);
        }
        let stack = self.journal.stack(&whole_chain(&kernel_chain, kernel_entry, &walk.chain), walk.ending);

        let cost = match trigger {
            Trigger::Switch => {
                self.waits.announce(task, stack);
                return;
            }
            Trigger::Counter { index, count } => Cost::Counter { index, count },
            Trigger::Clock(clock) => {
                self.ledger.add_sample(task, self.header.period_ns());
                let space = self.tasks.space(task.pid).id;
                self.ledger.add_depth(task.pid, walk.has_overrun && !self.runtimes.was_being_asked(space, time_ns));
                Cost::Cpu(clock)
            }
            Trigger::Stop { period_ns } => {
                self.ledger.add_sample(task, period_ns);
                Cost::Stop { period_ns }
            }
            Trigger::Tick { period_ns, .. } => {
                self.ledger.add_tick(task, self.stop_rows);
                Cost::Stop { period_ns }
            }
        };
        self.stop_rows += u32::from(matches!(cost, Cost::Stop { .. }));
        self.totals.samples += u64::from(!matches!(cost, Cost::Counter { .. }));
        self.add_row(time_ns, task, stack, cost);
        if let UserStack::Read(read) = user_stack
            && let Some(goroutine) = read.goroutine
        {
            self.journal.push(&Entry::Goroutine(goroutine));
        }
    }

    fn add_spending(&mut self, time_ns: u64, spent: &Spent) {
        let tally = self.ledger.close(spent.task, spent.account);
        let Some(start_ns) = self.start_ns else { return };
        // The samples from before this window are in the last one, and so is their part of the time.
        let cpu_ns = if spent.since_ns < start_ns && start_ns <= time_ns {
            (spent.cpu_ns as f64 * (time_ns - start_ns) as f64 / (time_ns - spent.since_ns) as f64) as u64
        } else {
            spent.cpu_ns
        };
        self.spent_ns += cpu_ns;
        let thread = self.tasks.thread(spent.task.pid, spent.task.tid);
        let spending = Spending {
            thread,
            time_ns,
            account: spent.account,
            cpu_ns,
            sampled_ns: tally.sampled_ns,
            ticks: tally.ticks,
        };
        self.journal.of_thread(thread, &Entry::Spending(spending), &self.tasks);
    }

    fn describe_wait(&mut self, seen: &WaitSeen) {
        // Otherwise the thread woke while it was being read.
        if self.waits.is_open(seen.task, seen.since_ns) {
            let walk = self.walk(seen.task, &seen.stack);
            let stack = self.journal.stack(&walk.chain, walk.ending);
            self.waits.describe(seen, stack);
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
        if let Some(mutex) = wait.mutex {
            let waiter = self.tasks.thread(wait.task.pid, wait.task.tid);
            let holder = self.tasks.thread(wait.task.pid, mutex.holder);
            let contention = Contention { mutex: mutex.address, waiter, holder, time_ns: since_ns..end_ns };
            self.journal.of_thread(holder, &Entry::Contention(contention), &self.tasks);
        }
    }

    /// A thousand tasks that wait in one place make one row.
    fn add_suspended(&mut self, time_ns: u64, task: Task, period_ns: u64, found: &[(Suspension, f64)]) {
        let space = self.tasks.space(task.pid);
        let mut rows = BTreeMap::<_, (u64, f64)>::new();
        for (suspension, stands_for) in found {
            let chain = walks::locate_all(space, &suspension.frames, None, &mut self.journal);
            let stack = self.journal.stack(&chain, suspension.ending);
            let goroutine = if self.header.spans.is_empty() { None } else { suspension.goroutine };
            let (count, tasks) = rows.entry((stack.0, goroutine)).or_default();
            *count += 1;
            *tasks += stands_for;
        }
        for ((stack, goroutine), (count, tasks)) in rows {
            let total_ns = (tasks * period_ns as f64) as u64;
            self.add_row(time_ns, task, StackIndex(stack), Cost::Suspended { count, total_ns, goroutine });
        }
    }

    fn add_call(&mut self, time_ns: u64, task: Task, snapshot: Snapshot) {
        let walk = self.walk(task, &UserStack::Copied(snapshot));
        // The thread stops at the function's first instruction, and again at the one after the call.
        self.traps.extend(walk.chain.first());
        if let Some(&Location::File(binary, in_call)) = walk.chain.get(1) {
            self.traps.insert(Location::File(binary, in_call + 1));
        }
        let stack = self.journal.stack(&walk.chain, walk.ending);
        self.add_row(time_ns, task, stack, Cost::Call);
    }

    pub(super) fn add_row(&mut self, time_ns: u64, task: Task, stack: StackIndex, cost: Cost) {
        let thread = self.tasks.thread(task.pid, task.tid);
        self.journal.of_thread(thread, &Entry::Row(Row { time_ns, thread, stack, cost }), &self.tasks);
    }

    pub(super) fn walk(&mut self, task: Task, stack: &UserStack) -> Walk {
        let space = self.tasks.space(task.pid);
        self.runtimes.prepare(space);
        let walk = self.walks.walk(space, stack, &mut self.journal);
        if walk.chain.iter().any(|location| matches!(location, Location::Generated(..))) {
            self.runtimes.notice_generated_code(task.pid, space.id);
        }
        if walk.chain.iter().any(|location| matches!(location, Location::Script(_))) {
            self.runtimes.notice_reading(space.id);
        }
        self.runtimes.notice_sample(task.pid, space.id);
        self.write_runtime_news();
        walk
    }
}

/// All are innermost first.
fn whole_chain(kernel_chain: &[u64], kernel_entry: Option<KernelEntry>, user_chain: &[Location]) -> Vec<Location> {
    let mut chain = Vec::new();
    for (depth, &address) in kernel_chain.iter().enumerate() {
        chain.push(Location::Kernel(if depth == 0 { address } else { address.wrapping_sub(1) }));
    }
    chain.extend(kernel_entry.map(Location::KernelEntry));
    chain.extend_from_slice(user_chain);
    chain
}
