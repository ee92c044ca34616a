//! Sampled allocations, and how a back end has a runtime's own profile of them read.

use super::{Event, Task, UserStack};
use crate::os::memory::Memory;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// The library that samples allocations.
pub const SAMPLER_FILE: &str = "libemberline-allocations.so";

pub struct Allocation {
    pub task: Task,
    /// What a free must name. Any part of them can be freed, with its part of the bytes.
    pub addresses: Range<u64>,
    pub allocated: Allocated,
    pub class: Option<String>,
    /// Its innermost frames may be those of the allocation sampler.
    pub stack: UserStack,
}

/// What one or more sampled blocks stand for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allocated {
    pub bytes: u64,
    /// The part that was not live before: less than all for a block that has grown, and none for one from earlier.
    pub fresh_bytes: u64,
    /// A large block counts for all the samples that would have fallen in it, or it would seem to be a lucky one.
    pub samples: u64,
    /// Whether it stands only for itself.
    pub is_whole: bool,
    /// Whether it is on the heap of a language's runtime.
    pub is_managed: bool,
    /// Whether its free will be reported.
    pub is_followed: bool,
}

/// Reads the profile that one process keeps of its heap.
pub trait HeapReader: Send {
    /// Without a distance, the process was running already and is left as it is. The error is a sentence for the user.
    fn start(&mut self, memory: Memory, mean_bytes: Option<u64>) -> Result<(), String>;

    /// The allocations and frees since it was last read.
    fn read(&mut self, memory: Memory, pid: i32) -> Vec<Event>;
}
