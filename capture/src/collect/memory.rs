//! The collector's part for allocations, frees and resident memory.

use super::blocks::Block;
use super::collector::Collector;
use crate::model::{Allocated, Allocation, Cost, Entry, Level, Location, SAMPLER_FILE, Task};
use emberline_shared::profile::{Caveat, CaveatKind};
use std::ops::Range;

impl Collector {
    pub(super) fn add_allocation(&mut self, time_ns: u64, allocation: Allocation) {
        if self.start_ns().is_none() {
            return;
        }
        let Allocation { task, addresses, allocated, class, stack } = allocation;
        let mut walk = self.walk(task, &stack);
        let is_samplers = |location: &&Location| {
            location.binary().is_some_and(|id| self.binaries.get(id).path.ends_with(SAMPLER_FILE))
        };
        let sampler_frames = walk.chain.iter().take_while(is_samplers).count();
        walk.chain.drain(..sampler_frames);
        let stack = self.journal.stack(&walk.chain, walk.ending);
        let class = class.map(|name| self.journal.class(name));
        // Whatever had these addresses is gone, though its free was not seen.
        self.free(time_ns, task.pid, &addresses);
        self.add_block(time_ns, task, Block { addresses, stack, allocated, class, row: 0 });
    }

    fn add_block(&mut self, time_ns: u64, task: Task, block: Block) {
        self.add_row(time_ns, task, block.stack, Cost::Allocation { allocated: block.allocated, class: block.class });
        if block.allocated.is_followed {
            self.blocks.insert(task.pid, Block { row: self.allocation_rows, ..block });
        }
        self.allocation_rows += 1;
    }

    pub(super) fn free(&mut self, time_ns: u64, pid: i32, addresses: &Range<u64>) {
        for Block { row, allocated, .. } in self.blocks.free(pid, addresses) {
            self.journal.push(&Entry::Freed { allocation: row, bytes: allocated.bytes, time_ns, at_exit: false });
        }
    }

    pub(super) fn end_blocks(&mut self, time_ns: u64, pid: i32) {
        for Block { row, allocated, .. } in self.blocks.end_process(pid) {
            self.journal.push(&Entry::Freed { allocation: row, bytes: allocated.bytes, time_ns, at_exit: true });
        }
    }

    /// A window starts with the blocks that are live, which it did not allocate. Their threads may have ended.
    pub(super) fn carry_over(&mut self, time_ns: u64, blocks: Vec<(i32, Block)>) {
        self.allocation_rows = 0;
        for (pid, block) in blocks {
            let allocated = Allocated { fresh_bytes: 0, ..block.allocated };
            self.add_block(time_ns, Task { pid, tid: pid }, Block { allocated, ..block });
        }
    }

    pub(super) fn end_memory(&mut self, time_ns: u64, task: Task) {
        self.end_blocks(time_ns, task.pid);
        if self.with_garbage.remove(&task.pid) {
            self.warn_of_garbage();
        }
        if self.measured.contains(&task.pid) {
            self.add_level(time_ns, task, 0, 0);
            self.measured.remove(&task.pid);
        }
    }

    pub(super) fn warn_of_garbage(&mut self) {
        let message = "live-at-exit may include garbage, which grows as a leak does until it is collected. Java and Node \
                       are made to collect it when -d runs out, and they and Ruby when they exit by themselves.";
        self.journal.caveat(Caveat::of(CaveatKind::GarbageCounted, message));
    }

    pub(super) fn add_level(&mut self, time_ns: u64, task: Task, bytes: u64, private_bytes: u64) {
        self.measured.insert(task.pid);
        let thread = self.tasks.thread(task.pid, task.tid);
        self.journal.of_thread(thread, &Entry::Level(Level { thread, time_ns, bytes, private_bytes }), &self.tasks);
    }
}
