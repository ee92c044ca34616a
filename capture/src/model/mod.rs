//! The plain types that pass between the layers: what to record, what a back end reports, and what the spool holds.

mod address;
mod entry;
mod event;
mod failure;
mod managed;
mod memory;
mod script;
mod settings;
mod suspended;

pub use address::{AWAIT_BIT, BinaryId, Ending, KernelEntry, Location, Registers, SpaceId};
pub use entry::{
    CallEntry, Contention, Cost, Entry, Header, Level, Queued, Row, Script, Span, Spending, StackIndex, Totals,
};
pub use event::{
    Account, Clock, Event, Frame, HeldMutex, Loss, ReadStack, Sample, Snapshot, Spent, Task, Timed, Trigger, UserStack,
    WaitSeen,
};
pub use failure::Failure;
pub use managed::{Managed, RuntimeId, Site};
pub use memory::{Allocated, Allocation, HeapReader, SAMPLER_FILE};
pub use script::{
    Goroutine, GoroutineReader, InterpreterRegisters, NativeFrame, Offsets, Place, ScriptFrame, StackReader,
    StillThread, Text, TextId,
};
pub use settings::{Counter, DEFAULT_RING_KIB, SamplerChoice, Settings, Subject};
pub use suspended::{Look, Suspension, TaskReader};

// The page reads `perf.data` files with these types too, which is why they are defined there. None is particular to perf.
pub use emberline_shared::formats::perf::{FileIdentity, Mapping, Mappings, Tasks};
