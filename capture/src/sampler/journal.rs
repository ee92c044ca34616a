//! The collector's pen: numbers what it finds, and writes each thing to the spool once.

use crate::binaries::{Binaries, BinaryId};
use crate::runtimes::Site;
use crate::spool::{Ending, Entry, Location, Recording, Row, Spool};
use emberline_shared::formats::perf::Tasks;
use emberline_shared::profile::{Caveat, Id};
use foldhash::{HashMap, HashSet};

#[derive(Default)]
pub struct Journal {
    pub spool: Spool,
    stacks: HashMap<(Option<u32>, Location), u32>,
    /// The stack before, from its root, which the next usually shares most of.
    last: Vec<(Location, u32)>,
    scripts: HashMap<Site, u32>,
    caveats: HashSet<&'static str>,
    /// How many binaries, processes and threads are in the spool.
    written: [usize; 3],
}

impl Journal {
    pub fn new(spool: Spool) -> Self {
        Self { spool, ..Self::default() }
    }

    /// `chain` is innermost first.
    pub fn stack(&mut self, chain: &[Location], ending: Ending) -> u32 {
        let mut stack = None;
        for (depth, &location) in [Location::Root(ending)].iter().chain(chain.iter().rev()).enumerate() {
            if self.last.get(depth).is_none_or(|known| known.0 != location) {
                let next = self.stacks.len() as u32;
                let id = *self.stacks.entry((stack, location)).or_insert_with(|| {
                    self.spool.push(&Entry::Stack(stack, location));
                    next
                });
                self.last.truncate(depth);
                self.last.push((location, id));
            }
            stack = Some(self.last[depth].1);
        }
        stack.unwrap_or_default()
    }

    /// The same stack as one of an earlier recording.
    pub fn carry_over(&mut self, old: &Recording, stack: u32) -> u32 {
        let (mut chain, mut ending) = (Vec::new(), Ending::Missed);
        for &(_, location) in
            std::iter::successors(old.stacks.get(stack as usize), |(caller, _)| old.stacks.get((*caller)? as usize))
        {
            match location {
                Location::Root(root) => ending = root,
                Location::Script(index) => {
                    chain.push(self.script(&old.scripts[index as usize].0, old.scripts[index as usize].1))
                }
                _ => chain.push(location),
            }
        }
        self.stack(&chain, ending)
    }

    pub fn script(&mut self, site: &Site, interpreter: BinaryId) -> Location {
        let next = self.scripts.len() as u32;
        Location::Script(self.scripts.get(site).copied().unwrap_or_else(|| {
            self.spool.push(&Entry::Script(site.clone(), interpreter));
            *self.scripts.entry(site.clone()).or_insert(next)
        }))
    }

    /// Only the first of a kind is kept.
    pub fn caveat(&mut self, kind: &'static str, message: impl FnOnce() -> String) {
        if self.caveats.insert(kind) {
            self.spool.push(&Entry::Caveat(Caveat::new(kind, message())));
        }
    }

    pub fn add_binaries(&mut self, binaries: &Binaries) {
        for binary in binaries.from(std::mem::replace(&mut self.written[0], binaries.count())) {
            self.spool.push(&Entry::Binary {
                path: binary.path.clone(),
                build_id: binary.build_id.clone(),
                inode: binary.inode,
                was_read: binary.image.is_some(),
            });
        }
    }

    pub fn row<Space>(&mut self, row: Row, tasks: &Tasks<Space>) {
        if row.thread.index() >= self.written[2] {
            self.add_tasks(tasks, false);
        }
        self.spool.push(&Entry::Row(row));
    }

    /// With `again`, also those that were written: a thread can be renamed.
    pub fn add_tasks<Space>(&mut self, tasks: &Tasks<Space>, again: bool) {
        let [_, processes, threads] = if again { [0; 3] } else { self.written };
        (processes..tasks.processes.len())
            .map(Id::from_index)
            .for_each(|id| self.spool.push(&Entry::Process(id, tasks.processes[id].clone())));
        (threads..tasks.threads.len())
            .map(Id::from_index)
            .for_each(|id| self.spool.push(&Entry::Thread(id, tasks.threads[id].clone())));
        self.written[1..].copy_from_slice(&[tasks.processes.len(), tasks.threads.len()]);
    }
}
