//! What the spool holds. Stacks, binaries, scripts' frames, functions and calls are numbered as they come.

use super::{Account, Allocated, BinaryId, Clock, Goroutine, Location, Managed, Offsets, Site, SpaceId, Text, TextId};
use emberline_shared::profile::{Caveat, Meta, Process, ProcessId, Signature, Thread, ThreadId, Value, WaitKind};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::SystemTime;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Header(Box<Header>),
    /// Sampling began.
    Start {
        time_ns: u64,
    },
    Binary {
        path: String,
        build_id: Option<Vec<u8>>,
        inode: Option<u64>,
        /// If not, its locations are file offsets.
        was_read: bool,
    },
    /// The caller comes before it.
    Stack {
        caller: Option<StackIndex>,
        location: Location,
    },
    Script(Script),
    /// It comes before the first script that is in it.
    Text(Text),
    Managed(Managed),
    /// A later entry with the same id replaces it, and so for threads.
    Process(ProcessId, Process),
    Thread(ThreadId, Thread),
    Row(Row),
    Spending(Spending),
    /// A sampled block ended, or a part of one.
    Freed {
        /// Counts the rows that are allocations.
        allocation: u32,
        bytes: u64,
        time_ns: u64,
        /// Whether the end of its process did it, and not the program.
        at_exit: bool,
    },
    Caveat(Caveat),
    Call(CallEntry),
    /// All up to this time is in the spool.
    Checkpoint {
        time_ns: u64,
        totals: Totals,
    },
    Span(Span),
    Queued(Queued),
    /// That of the last row of [`Cost::Stop`].
    Goroutine(Goroutine),
    Contention(Contention),
    /// The name of a class of objects. They are numbered as they come.
    Class(String),
    Level(Level),
}

/// The resident memory of a thread's process.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Level {
    pub thread: ThreadId,
    pub time_ns: u64,
    pub bytes: u64,
    pub private_bytes: u64,
}

/// A wait for a mutex whose holder is known.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Contention {
    /// Its address.
    pub mutex: u64,
    pub waiter: ThreadId,
    /// Early in the wait.
    pub holder: ThreadId,
    pub time_ns: std::ops::Range<u64>,
}

/// The time for which a thread has been ready to run without a CPU, from its birth up to a moment.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    pub thread: ThreadId,
    pub time_ns: u64,
    pub total_ns: u64,
}

/// A call of a function that `--spans` names.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub thread: ThreadId,
    /// If so, the thread is only the one on which it ended.
    pub goroutine: Option<u64>,
    pub name: String,
    pub time_ns: std::ops::Range<u64>,
}

/// What is known before the first sample.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub meta: Meta,
    /// The names of [`Settings::counters`](super::Settings::counters).
    pub counters: Vec<String>,
    /// How many of the last of them were not asked for by name.
    pub implied_counters: usize,
    pub off_cpu: bool,
    /// Whether all the CPU time of what is sampled is reported, which that of a whole machine is not.
    pub counts_cpu_time: bool,
    /// The functions whose calls were asked for.
    pub calls: Vec<String>,
    /// The functions whose calls were to be spans.
    pub spans: Vec<String>,
    /// Kernel addresses mean nothing after another boot.
    pub boot_id: Option<String>,
    /// Where the runtimes write their logs.
    pub scratch: Option<PathBuf>,
    /// When the command or the attached process started.
    pub launched: Option<SystemTime>,
}

impl Header {
    /// What one sample of the ring stands for.
    pub fn period_ns(&self) -> u64 {
        self.meta.sampling.as_ref().map_or(0, |sampling| (1e9 / sampling.frequency_hz.max(1) as f64).round() as u64)
    }
}

/// A report of CPU time, with the samples that were taken in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub thread: ThreadId,
    pub time_ns: u64,
    pub account: Account,
    pub cpu_ns: u64,
    /// The time that its samples of a fixed weight stand for.
    pub sampled_ns: u64,
    /// Counted among the rows of [`Cost::Stop`].
    pub ticks: Vec<u32>,
}

/// A stack, by its number in the spool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackIndex(pub u32);

impl StackIndex {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A frame that was read from its runtime's memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    pub site: Site,
    /// Says in whose file system the site's path is.
    pub space: SpaceId,
    /// The binary whose frames under this one say nothing. `None` for generated code, or if the notice of its mapping
    /// was lost.
    pub interpreter: Option<BinaryId>,
    pub is_inlined: bool,
    pub in_text: Option<(TextId, Offsets)>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub time_ns: u64,
    pub thread: ThreadId,
    pub stack: StackIndex,
    pub cost: Cost,
}

/// What a row stands for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cost {
    /// One period of the ring.
    Cpu(Clock),
    /// CPU time that was sampled by stopping the thread. A [`Spending`] that lists the row may change its weight.
    Stop {
        period_ns: u64,
    },
    Wait {
        class: WaitKind,
        duration_ns: u64,
    },
    Allocation {
        allocated: Allocated,
        class: Option<u32>,
    },
    /// A [`CallEntry::Entered`] follows it.
    Call,
    Counter {
        index: u32,
        count: u64,
    },
    /// So many tasks were seen suspended on the stack, and they stand for that time together.
    Suspended {
        count: u64,
        total_ns: u64,
        /// It is kept only where there are spans, and then the count is one.
        goroutine: Option<u64>,
    },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum CallEntry {
    Function(Signature),
    Entered {
        function: u32,
        arguments: Vec<Value>,
    },
    Returned {
        call: u32,
        value: Value,
        duration_ns: u64,
    },
    /// All the time that tracing has cost so far.
    Added {
        total_ns: u64,
    },
}

/// Counts since sampling began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals {
    pub samples: u64,
    pub lost_samples: u64,
    pub throttles: u64,
    pub cpu_time_ns: Option<u64>,
}
