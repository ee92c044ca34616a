//! The sampled allocations that have not been freed.

use crate::model::{Allocated, StackIndex};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// What is left of an allocation, in one piece.
#[derive(Clone)]
pub struct Block {
    pub addresses: Range<u64>,
    pub stack: StackIndex,
    pub allocated: Allocated,
    pub class: Option<u32>,
    /// Counts the rows of the spool that are allocations.
    pub row: u32,
}

impl Block {
    /// Leaves it the addresses before one, and gives the rest.
    fn split_off(&mut self, address: u64) -> Self {
        let Range { start, end } = self.addresses;
        let part_of = |whole: u64| (u128::from(whole) * u128::from(end - address) / u128::from(end - start)) as u64;
        let mut rest = Self { addresses: address..end, ..self.clone() };
        rest.allocated.bytes = part_of(self.allocated.bytes);
        rest.allocated.samples = part_of(self.allocated.samples).max(1);
        self.addresses.end = address;
        self.allocated.bytes -= rest.allocated.bytes;
        self.allocated.samples = (self.allocated.samples - rest.allocated.samples).max(1);
        rest
    }
}

#[derive(Default)]
pub struct Blocks {
    /// By process, then by their first addresses.
    live: HashMap<i32, BTreeMap<u64, Block>>,
}

impl Blocks {
    /// Its addresses must be free.
    pub fn insert(&mut self, pid: i32, block: Block) {
        self.live.entry(pid).or_default().insert(block.addresses.start, block);
    }

    /// Gives the parts that were at those addresses.
    pub fn free(&mut self, pid: i32, addresses: &Range<u64>) -> Vec<Block> {
        let Some(blocks) = self.live.get_mut(&pid) else { return Vec::new() };
        for edge in [addresses.start, addresses.end] {
            if let Some((_, block)) = blocks.range_mut(..edge).next_back()
                && block.addresses.end > edge
            {
                let rest = block.split_off(edge);
                blocks.insert(edge, rest);
            }
        }
        blocks.extract_if(addresses.clone(), |_, _| true).map(|(_, block)| block).collect()
    }

    /// Gives those that the process never freed.
    pub fn end_process(&mut self, pid: i32) -> Vec<Block> {
        self.live.remove(&pid).unwrap_or_default().into_values().collect()
    }

    /// Each with its process. None is left.
    pub fn take_all(&mut self) -> Vec<(i32, Block)> {
        let processes = self.live.drain();
        processes.flat_map(|(pid, blocks)| blocks.into_values().map(move |block| (pid, block))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_frees_give_each_byte_back_once_with_its_addresses() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut blocks = Blocks::default();
            let mut is_live = [false; 60];
            for addresses in [0..1, 5..25, 25..50] {
                let samples = addresses.end - addresses.start;
                let bytes = 7 * samples;
                let allocated =
                    Allocated { bytes, fresh_bytes: 0, samples, is_whole: true, is_managed: true, is_followed: true };
                is_live[addresses.start as usize..addresses.end as usize].fill(true);
                blocks.insert(1, Block { addresses, stack: StackIndex(0), allocated, class: None, row: 0 });
            }
            let bytes_in = |parts: Vec<Block>| parts.iter().map(|part| part.allocated.bytes).sum::<u64>();
            let bytes_live = |flags: &[bool]| 7 * flags.iter().filter(|&&is_live| is_live).count() as u64;
            for _ in 0..6 {
                let start = random.usize(..50);
                let end = start + random.usize(..10);
                assert_eq!(bytes_in(blocks.free(2, &(0..60))), 0);
                assert_eq!(bytes_in(blocks.free(1, &(start as u64..end as u64))), bytes_live(&is_live[start..end]));
                is_live[start..end].fill(false);
            }
            assert_eq!(bytes_in(blocks.end_process(1)), bytes_live(&is_live));
        }
    }
}
