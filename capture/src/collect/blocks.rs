//! The sampled allocations that have not been freed.

use foldhash::HashMap;

/// Allocations are numbered as they come.
#[derive(Default)]
pub struct Blocks {
    /// By process, then by address.
    live: HashMap<i32, HashMap<u64, u32>>,
    count: u32,
}

impl Blocks {
    pub fn count(&self) -> u32 {
        self.count
    }

    pub fn allocate(&mut self, pid: i32, address: u64) {
        self.live.entry(pid).or_default().insert(address, self.count);
        self.count += 1;
    }

    pub fn free(&mut self, pid: i32, address: u64) -> Option<u32> {
        self.live.get_mut(&pid)?.remove(&address)
    }

    /// Gives those that the process never freed.
    pub fn end_process(&mut self, pid: i32) -> Vec<u32> {
        self.live.remove(&pid).unwrap_or_default().into_values().collect()
    }
}
