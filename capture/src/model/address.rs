//! Places in a program's code, from its registers to a location that outlives its process.

use serde::{Deserialize, Serialize};

/// The registers that unwinding starts from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Registers {
    pub program_counter: u64,
    pub stack_pointer: u64,
    /// `None` where it could not be had, as for a thread that is only read through `/proc`.
    pub frame_pointer: Option<u64>,
    /// Zero on a CPU that has none.
    pub link_register: u64,
}

/// A mapped file, numbered as the recording met it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BinaryId(pub u32);

/// The memory of one run of one program. A fork keeps the number, and an `exec` gets a new one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SpaceId(pub u32);

/// With this bit, the address of a [`Location::File`] is the offset of an entry in the binary's debug info, which describes
/// an `.await`. A suspended future is at no instruction.
pub const AWAIT_BIT: u64 = 1 << 62;

/// A place in code. A caller's address is one byte before its return address, inside the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Location {
    /// In the binary's own address space, or at a file offset if the binary could not be read.
    File(BinaryId, u64),
    Kernel(u64),
    /// Where a stack goes from a program into the kernel.
    KernelEntry(KernelEntry),
    /// In memory that no file backs, so code that was made while the program ran.
    Generated(SpaceId, u64),
    /// A frame of the JVM's interpreter, by the address of its method.
    Interpreted(SpaceId, u64),
    /// A frame that was read from its runtime's memory, by its number in the spool.
    Script(u32),
    Unmapped,
    /// The root of a stack, which says how the walk ended.
    Root(Ending),
}

impl Location {
    pub fn binary(self) -> Option<BinaryId> {
        match self {
            Self::File(binary, _) => Some(binary),
            _ => None,
        }
    }
}

/// Why a thread was in the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum KernelEntry {
    SystemCall(u32),
    PageFault,
    Unknown,
    /// It had signals blocked, and was anywhere, in the kernel or not.
    Masked,
    /// It stood at a breakpoint of ours.
    Breakpoint,
}

/// How the walk of a stack ended.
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
