//! A spool, read back into columns.

use super::{Entry, Header, Location, Row, Spool, Stream};
use crate::binaries::signatures::Event;
use crate::binaries::{Binaries, BinaryId};
use crate::runtimes::{Managed, Site};
use emberline_shared::profile::{Call, Caveat, Id, Process, ProcessId, Table, Thread, ThreadId};
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Rows {
    pub time_ns: Vec<u64>,
    pub thread: Vec<ThreadId>,
    /// Indexes into [`Recording::stacks`].
    pub stack: Vec<u32>,
    pub tag: Vec<u8>,
    pub weight: Vec<f64>,
}

#[derive(Default)]
pub struct Recording {
    pub header: Header,
    pub start_ns: u64,
    pub binaries: Binaries,
    pub stacks: Vec<(Option<u32>, Location)>,
    /// Each with its interpreter.
    pub scripts: Vec<(Site, BinaryId)>,
    pub managed: BTreeMap<u32, Managed>,
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
    pub streams: BTreeMap<Stream, Rows>,
    /// Row, time, and whether the end of its process did it.
    pub frees: Vec<(u32, u64, bool)>,
    /// Whether its kernel addresses are not those of the running kernel.
    pub has_foreign_kernel: bool,
}

impl Recording {
    /// `binaries` are those that the recorder holds open. Any others are opened now.
    pub fn read(spool: &mut Spool, binaries: Binaries) -> std::io::Result<Self> {
        let (mut recording, mut binaries_met) = (Self { binaries, ..Self::default() }, 0);
        spool.replay(|entry| recording.apply(entry, &mut binaries_met))?;
        Ok(recording)
    }

    /// `None` if the entry refers to what has not come, as in a damaged file.
    fn apply(&mut self, entry: Entry, binaries_met: &mut usize) -> Option<()> {
        fn set<I: Id, T>(table: &mut Table<I, T>, id: I, row: T) -> Option<()> {
            match id.index().cmp(&table.len()) {
                std::cmp::Ordering::Less => table[id] = row,
                std::cmp::Ordering::Equal => drop(table.push(row)),
                std::cmp::Ordering::Greater => return None,
            }
            Some(())
        }
        let meta = &mut self.header.meta;
        match entry {
            Entry::Header(header) => self.header = *header,
            Entry::Start(time_ns) => self.start_ns = time_ns,
            Entry::Binary { path, build_id, inode, was_read } => {
                *binaries_met += 1;
                if *binaries_met > self.binaries.count() {
                    self.binaries.reopen(path, build_id, inode, was_read);
                }
            }
            Entry::Stack(caller, location) => {
                let exists = match location {
                    Location::File(binary, _) => self.binaries.has(binary),
                    Location::Script(index) => (index as usize) < self.scripts.len(),
                    _ => true,
                };
                (exists && caller < Some(self.stacks.len() as u32)).then(|| self.stacks.push((caller, location)))?;
            }
            Entry::Script(site, interpreter) => {
                self.binaries.has(interpreter).then(|| self.scripts.push((site, interpreter)))?
            }
            Entry::Managed(managed) => drop(self.managed.insert(managed.space, managed)),
            Entry::Process(id, process) => set(&mut self.processes, id, process)?,
            Entry::Thread(id, thread) => {
                self.processes.has(thread.process).then(|| set(&mut self.threads, id, thread))??
            }
            Entry::Row(Row { stream, time_ns, thread, stack, tag, weight }) => {
                let rows = (self.threads.has(thread) && (stack as usize) < self.stacks.len())
                    .then(|| self.streams.entry(stream).or_default())?;
                rows.time_ns.push(time_ns);
                rows.thread.push(thread);
                rows.stack.push(stack);
                rows.tag.push(tag);
                rows.weight.extend((stream != Stream::Cpu).then_some(weight as f64));
            }
            Entry::Freed { row, time_ns, at_exit } => {
                self.streams.get(&Stream::Allocations)?.stack.get(row as usize)?;
                self.frees.push((row, time_ns, at_exit));
            }
            Entry::Call(Event::Function(signature)) => meta.calls.functions.push(signature),
            Entry::Call(Event::Entered { function, arguments }) => {
                let thread = *self.streams.get(&Stream::Calls)?.thread.get(meta.calls.rows.len())?;
                // Its stack is known once the addresses have names.
                meta.calls.rows.push(Call {
                    function,
                    thread,
                    stack: 0.into(),
                    arguments,
                    returned: None,
                    duration_ns: None,
                });
            }
            Entry::Call(Event::Returned { call, value, duration_ns }) => {
                let call = meta.calls.rows.get_mut(call as usize)?;
                (call.returned, call.duration_ns) = (Some(value), Some(duration_ns));
            }
            Entry::Call(Event::Added(ns)) => meta.calls.added_ns = ns,
            Entry::Call(Event::Caveat(kind, message)) => {
                if meta.caveats.iter().all(|known| known.message != message) {
                    meta.caveats.push(Caveat { kind, message });
                }
            }
            Entry::Caveat(caveat) => meta.caveats.push(caveat),
            Entry::Checkpoint { time_ns, lost, throttles } => {
                (meta.duration_ns, meta.lost_samples, meta.throttles) =
                    (Some(time_ns.saturating_sub(self.start_ns)), Some(lost), Some(throttles));
            }
        }
        Some(())
    }
}
