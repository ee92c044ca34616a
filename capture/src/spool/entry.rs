//! The things that a recording finds. Stacks, binaries, scripts' frames and runtimes are numbered as they come.

use crate::binaries::BinaryId;
use crate::runtimes::{Managed, Site};
use emberline_shared::profile::{Caveat, Meta, Process, ProcessId, Thread, ThreadId};
use serde::{Deserialize, Serialize};

/// A place in code. A caller's address is one byte before its return address, inside the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Location {
    /// In the binary's own address space, or at a file offset if the binary could not be read.
    File(BinaryId, u64),
    Kernel(u64),
    /// In memory that no file backs, so code that was made while the program ran; with the number of its address space.
    Generated(u32, u64),
    /// A frame of the JVM's interpreter, by the address of its method.
    Interpreted(u32, u64),
    /// A frame that was read from Python's or Ruby's own stack.
    Script(u32),
    Unmapped,
    /// The root of a stack, which says how the walk ended.
    Root(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Ending {
    /// The unwind tables said that there is no caller.
    Whole,
    Cut,
    /// The walk just stopped. It is whole if it stopped in code that starts a thread.
    Unproven,
    /// A wait was over before its stack could be read.
    Missed,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stream {
    Cpu,
    Waits,
    Allocations,
    Calls,
    /// An index into [`Header::events`].
    Event(u32),
}

#[derive(Serialize, Deserialize)]
pub struct Row {
    pub stream: Stream,
    pub time_ns: u64,
    pub thread: ThreadId,
    pub stack: u32,
    /// Which clock took a sample, or the class of a wait.
    pub tag: u8,
    /// Not kept for CPU samples, which all weigh the same.
    pub weight: u64,
}

/// What is known before the first sample.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Header {
    pub meta: Meta,
    pub events: Vec<String>,
    /// How many of the last of them were not asked for by name.
    pub implied_events: usize,
    pub off_cpu: bool,
    pub memory: bool,
    /// The functions whose calls were asked for.
    pub calls: Vec<String>,
    /// Kernel addresses mean nothing after another boot.
    pub boot: Option<String>,
    pub scratch: Option<std::path::PathBuf>,
    /// When the command or the attached process started.
    pub launched: Option<std::time::SystemTime>,
}

#[derive(Serialize, Deserialize)]
pub enum Entry {
    Header(Box<Header>),
    /// Sampling began.
    Start(u64),
    Binary {
        path: String,
        build_id: Option<Vec<u8>>,
        inode: Option<u64>,
        was_read: bool,
    },
    /// With its caller, which comes before it.
    Stack(Option<u32>, Location),
    Script(Site, BinaryId),
    Managed(Managed),
    Process(ProcessId, Process),
    Thread(ThreadId, Thread),
    Row(Row),
    /// Of a row of the allocations. At the end of its process, a block is freed without the program's doing.
    Freed {
        row: u32,
        time_ns: u64,
        at_exit: bool,
    },
    Caveat(Caveat),
    /// An entry into a function follows its row.
    Call(crate::binaries::signatures::Event),
    /// All up to this time is in the log.
    Checkpoint {
        time_ns: u64,
        lost: u64,
        throttles: u64,
    },
}
