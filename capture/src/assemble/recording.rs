//! A spool, read back into columns.

use crate::binaries::Binaries;
use crate::collect::Spool;
use crate::model::{
    Allocated, CallEntry, Clock, Contention, Cost, Entry, Goroutine, Header, Level, Location, Managed, Queued, Row,
    Script, SpaceId, Span, Spending, StackIndex, TextId,
};
use emberline_shared::profile::{Call, Id, Process, ProcessId, Table, Thread, ThreadId, WaitKind};
use foldhash::HashMap;
use std::cmp::Ordering;
use std::collections::BTreeMap;

/// The rows of one kind. `Stack` is the spool's number for a stack, and later the profile's.
pub struct Rows<Stack, Value> {
    pub time_ns: Vec<u64>,
    pub thread: Vec<ThreadId>,
    pub stack: Vec<Stack>,
    pub value: Vec<Value>,
}

impl<Stack, Value> Default for Rows<Stack, Value> {
    fn default() -> Self {
        Self { time_ns: Vec::new(), thread: Vec::new(), stack: Vec::new(), value: Vec::new() }
    }
}

impl<Value> Rows<StackIndex, Value> {
    fn push(&mut self, row: &Row, value: Value) {
        self.time_ns.push(row.time_ns);
        self.thread.push(row.thread);
        self.stack.push(row.stack);
        self.value.push(value);
    }

    fn with_stacks<Stack>(self, convert: &mut impl FnMut(StackIndex, ThreadId, u64) -> Stack) -> Rows<Stack, Value> {
        let rows = self.stack.into_iter().enumerate();
        let stack = rows.map(|(row, stack)| convert(stack, self.thread[row], self.time_ns[row])).collect();
        Rows { time_ns: self.time_ns, thread: self.thread, stack, value: self.value }
    }
}

#[derive(Clone, Copy)]
pub struct Waited {
    pub class: WaitKind,
    pub duration_ns: u64,
    /// Whether its stack is that of another row.
    pub is_inferred: bool,
}

#[derive(Clone, Copy)]
pub struct Suspended {
    pub count: u64,
    pub total_ns: u64,
    pub goroutine: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Sampled {
    pub allocated: Allocated,
    /// An index into [`Recording::classes`].
    pub class: Option<u32>,
}

pub struct Streams<Stack> {
    pub ring: Rows<Stack, Clock>,
    /// Each with its period in nanoseconds.
    pub stops: Rows<Stack, u64>,
    pub waits: Rows<Stack, Waited>,
    pub tasks: Rows<Stack, Suspended>,
    pub allocations: Rows<Stack, Sampled>,
    pub calls: Rows<Stack, ()>,
    /// By their index in [`Header::counters`].
    pub counters: BTreeMap<u32, Rows<Stack, u64>>,
}

impl<Stack> Default for Streams<Stack> {
    fn default() -> Self {
        Self {
            ring: Rows::default(),
            stops: Rows::default(),
            waits: Rows::default(),
            tasks: Rows::default(),
            allocations: Rows::default(),
            calls: Rows::default(),
            counters: BTreeMap::new(),
        }
    }
}

impl Streams<StackIndex> {
    fn push(&mut self, row: &Row) {
        match row.cost {
            Cost::Cpu(clock) => self.ring.push(row, clock),
            Cost::Stop { period_ns } => self.stops.push(row, period_ns),
            Cost::Wait { class, duration_ns } => {
                self.waits.push(row, Waited { class, duration_ns, is_inferred: false })
            }
            Cost::Allocation { allocated, class } => self.allocations.push(row, Sampled { allocated, class }),
            Cost::Suspended { count, total_ns, goroutine } => {
                self.tasks.push(row, Suspended { count, total_ns, goroutine })
            }
            Cost::Call => self.calls.push(row, ()),
            Cost::Counter { index, count } => self.counters.entry(index).or_default().push(row, count),
        }
    }

    /// The stack of each row that says where the CPU was.
    pub fn sampled_stacks(&self) -> impl Iterator<Item = StackIndex> {
        self.ring
            .stack
            .iter()
            .chain(&self.stops.stack)
            .chain(self.counters.values().flat_map(|rows| &rows.stack))
            .copied()
    }

    /// `convert` is also given each row's thread and time.
    pub fn with_stacks<Stack>(self, mut convert: impl FnMut(StackIndex, ThreadId, u64) -> Stack) -> Streams<Stack> {
        let Self { ring, stops, waits, tasks, allocations, calls, counters } = self;
        Streams {
            ring: ring.with_stacks(&mut convert),
            stops: stops.with_stacks(&mut convert),
            waits: waits.with_stacks(&mut convert),
            tasks: tasks.with_stacks(&mut convert),
            allocations: allocations.with_stacks(&mut convert),
            calls: calls.with_stacks(&mut convert),
            counters: counters.into_iter().map(|(index, rows)| (index, rows.with_stacks(&mut convert))).collect(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct StackNode {
    pub caller: Option<StackIndex>,
    pub location: Location,
}

pub struct Free {
    /// A row of the allocations.
    pub allocation: usize,
    pub bytes: u64,
    pub time_ns: u64,
    /// Whether the end of its process did it, and not the program.
    pub at_exit: bool,
}

#[derive(Default)]
pub struct Recording {
    pub header: Header,
    /// Whether its kernel addresses are not those of the running kernel.
    pub has_foreign_kernel: bool,
    pub managed: BTreeMap<SpaceId, Managed>,
    /// `None` if sampling never began.
    pub(super) start_ns: Option<u64>,
    pub(super) binaries: Binaries,
    pub(super) stacks: Vec<StackNode>,
    pub(super) scripts: Vec<Script>,
    pub(super) texts: HashMap<TextId, String>,
    pub(super) processes: Table<ProcessId, Process>,
    pub(super) threads: Table<ThreadId, Thread>,
    pub(super) streams: Streams<StackIndex>,
    pub(super) frees: Vec<Free>,
    pub(super) classes: Vec<String>,
    pub(super) levels: Vec<Level>,
    pub(super) spendings: Vec<Spending>,
    pub(super) spans: Vec<Span>,
    pub(super) queued: Vec<Queued>,
    /// Each with its row of the stops.
    pub(super) goroutines: Vec<(usize, Goroutine)>,
    pub(super) contentions: Vec<Contention>,
    /// They are in logs, and not in the spool. They are read when the stacks get their names.
    pub(super) jvm_calls: super::jvm_calls::JvmCalls,
    binaries_met: usize,
}

impl Recording {
    /// `binaries` are those that the recorder holds open. Any others are opened now.
    pub fn read(spool: &mut Spool, binaries: Binaries) -> std::io::Result<Self> {
        let mut recording = Self { binaries, ..Self::default() };
        spool.replay(|entry| recording.is_sound(&entry).then(|| recording.apply(entry)))?;
        Ok(recording)
    }

    /// The locations of a stack, innermost first, down to its root.
    pub(super) fn locations_of(&self, stack: StackIndex) -> Vec<Location> {
        let first = self.stacks[stack.index()];
        let nodes = std::iter::successors(Some(first), |node| Some(self.stacks[node.caller?.index()]));
        nodes.map(|node| node.location).collect()
    }

    /// A time on the monotonic clock, as one since the start.
    pub(super) fn since_start_ns(&self, time_ns: u64) -> u64 {
        time_ns.saturating_sub(self.start_ns.unwrap_or(time_ns))
    }

    /// Whether all that an entry refers to has come before it, which in a damaged file it need not.
    fn is_sound(&self, entry: &Entry) -> bool {
        let has_stack = |stack: StackIndex| stack.index() < self.stacks.len();
        let calls = &self.header.meta.calls.rows;
        match entry {
            Entry::Stack { caller, location } => {
                let has_location = match *location {
                    Location::File(binary, _) => self.binaries.has(binary),
                    Location::Script(index) => (index as usize) < self.scripts.len(),
                    _ => true,
                };
                has_location && caller.is_none_or(has_stack)
            }
            Entry::Script(script) => {
                script.interpreter.is_none_or(|interpreter| self.binaries.has(interpreter))
                    && script.in_text.is_none_or(|(text, _)| self.texts.contains_key(&text))
            }
            Entry::Process(id, _) => id.index() <= self.processes.len(),
            Entry::Thread(id, thread) => id.index() <= self.threads.len() && self.processes.has(thread.process),
            Entry::Row(Row { cost: Cost::Allocation { class: Some(class), .. }, .. })
                if *class as usize >= self.classes.len() =>
            {
                false
            }
            Entry::Row(row) => self.threads.has(row.thread) && has_stack(row.stack),
            Entry::Level(level) => self.threads.has(level.thread),
            Entry::Spending(spending) => {
                let stop_rows = self.streams.stops.stack.len();
                self.threads.has(spending.thread) && spending.ticks.iter().all(|&row| (row as usize) < stop_rows)
            }
            Entry::Span(span) => self.threads.has(span.thread),
            Entry::Queued(queued) => self.threads.has(queued.thread),
            Entry::Goroutine(_) => !self.streams.stops.stack.is_empty(),
            Entry::Contention(contention) => self.threads.has(contention.waiter) && self.threads.has(contention.holder),
            Entry::Freed { allocation, .. } => (*allocation as usize) < self.streams.allocations.stack.len(),
            Entry::Call(CallEntry::Entered { .. }) => calls.len() < self.streams.calls.thread.len(),
            Entry::Call(CallEntry::Returned { call, .. }) => (*call as usize) < calls.len(),
            _ => true,
        }
    }

    fn apply(&mut self, entry: Entry) {
        match entry {
            Entry::Header(header) => self.header = *header,
            Entry::Start { time_ns } => self.start_ns = Some(time_ns),
            Entry::Binary { path, build_id, inode, was_read } => {
                self.binaries_met += 1;
                if self.binaries_met > self.binaries.all().len() {
                    self.binaries.reopen(path, build_id, inode, was_read);
                }
            }
            Entry::Stack { caller, location } => self.stacks.push(StackNode { caller, location }),
            Entry::Script(script) => self.scripts.push(script),
            Entry::Text(text) => drop(self.texts.insert(text.id, text.content)),
            Entry::Managed(managed) => drop(self.managed.insert(managed.space, managed)),
            Entry::Process(id, process) => set_or_push(&mut self.processes, id, process),
            Entry::Thread(id, thread) => set_or_push(&mut self.threads, id, thread),
            Entry::Row(row) => self.streams.push(&row),
            Entry::Spending(spending) => self.spendings.push(spending),
            Entry::Freed { allocation, bytes, time_ns, at_exit } => {
                self.frees.push(Free { allocation: allocation as usize, bytes, time_ns, at_exit });
            }
            Entry::Class(name) => self.classes.push(name),
            Entry::Level(level) => self.levels.push(level),
            Entry::Queued(queued) => self.queued.push(queued),
            Entry::Span(span) => self.spans.push(span),
            Entry::Goroutine(goroutine) => self.goroutines.push((self.streams.stops.stack.len() - 1, goroutine)),
            Entry::Contention(contention) => self.contentions.push(contention),
            Entry::Call(entry) => self.apply_call(entry),
            Entry::Caveat(caveat) => self.header.meta.caveats.push(caveat),
            Entry::Checkpoint { time_ns, totals } => {
                self.header.meta.duration_ns = Some(self.since_start_ns(time_ns));
                self.header.meta.lost_samples = Some(totals.lost_samples);
                self.header.meta.throttles = Some(totals.throttles);
                self.header.meta.cpu_time_ns = totals.cpu_time_ns;
            }
        }
    }

    fn apply_call(&mut self, entry: CallEntry) {
        let calls = &mut self.header.meta.calls;
        match entry {
            CallEntry::Function(signature) => calls.functions.push(signature),
            CallEntry::Entered { function, arguments } => {
                let thread = self.streams.calls.thread[calls.rows.len()];
                // Its stack is set once the addresses have names.
                calls.rows.push(Call {
                    function,
                    thread,
                    stack: 0.into(),
                    arguments,
                    returned: None,
                    duration_ns: None,
                });
            }
            CallEntry::Returned { call, value, duration_ns } => {
                let call = &mut calls.rows[call as usize];
                call.returned = Some(value);
                call.duration_ns = Some(duration_ns);
            }
            CallEntry::Added { total_ns } => calls.added_ns = total_ns,
        }
    }
}

fn set_or_push<I: Id, T>(table: &mut Table<I, T>, id: I, row: T) {
    match id.index().cmp(&table.len()) {
        Ordering::Less => table[id] = row,
        _ => drop(table.push(row)),
    }
}
