//! The addresses of the sampled blocks that are live: a hash table of chains, which only ever grow.
//!
//! Nearly every free is of a block that was not sampled. A table of counts, small enough for the cache, rules those out.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize};

const CHAINS: usize = 1 << 16;
/// They are used in order, so that only those that are needed take up memory.
const MOST_NODES: usize = 1 << 21;

struct Node {
    /// Zero if the node is vacant.
    address: AtomicUsize,
    next: AtomicU32,
}

static COUNTS: [AtomicU8; CHAINS] = [const { AtomicU8::new(0) }; CHAINS];
/// Node zero stands for none.
static HEADS: [AtomicU32; CHAINS] = [const { AtomicU32::new(0) }; CHAINS];
static NODES: [Node; MOST_NODES] =
    [const { Node { address: AtomicUsize::new(0), next: AtomicU32::new(0) } }; MOST_NODES];
static USED_NODES: AtomicUsize = AtomicUsize::new(0);

#[inline(always)]
fn chain_of(address: usize) -> usize {
    address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - CHAINS.ilog2())
}

/// Puts one address in the place of another in a chain, and says whether that was there.
fn exchange(chain: usize, old: usize, new: usize) -> bool {
    let mut index = HEADS[chain].load(Acquire);
    while index != 0 {
        let node = &NODES[index as usize];
        if node.address.load(Relaxed) == old && node.address.compare_exchange(old, new, Relaxed, Relaxed).is_ok() {
            return true;
        }
        index = node.next.load(Relaxed);
    }
    false
}

/// Says whether there was room.
pub fn insert(address: usize) -> bool {
    let chain = chain_of(address);
    // It is there already if its free was not seen.
    if exchange(chain, address, address) {
        return true;
    }
    if !exchange(chain, 0, address) {
        let index = USED_NODES.fetch_add(1, Relaxed) + 1;
        let Some(node) = NODES.get(index) else { return false };
        node.address.store(address, Relaxed);
        let _ = HEADS[chain].fetch_update(Release, Relaxed, |head| {
            node.next.store(head, Relaxed);
            Some(index as u32)
        });
    }
    COUNTS[chain].fetch_add(1, Relaxed);
    true
}

#[inline(always)]
pub fn may_have(address: usize) -> bool {
    COUNTS[chain_of(address)].load(Relaxed) != 0
}

/// Says whether it was there.
pub fn remove(address: usize) -> bool {
    let chain = chain_of(address);
    let was_there = address != 0 && exchange(chain, address, 0);
    if was_there {
        COUNTS[chain].fetch_sub(1, Relaxed);
    }
    was_there
}
