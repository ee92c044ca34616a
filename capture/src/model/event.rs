//! What a back end reports. Nothing after the back ends knows which of them an event came from.

use super::{Allocation, CallEntry, Ending, Goroutine, KernelEntry, Mapping, Place, Registers, Site, Suspension};
use emberline_shared::profile::{Caveat, Value, WaitKind};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// A thread, and the process that it is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: i32,
    pub tid: i32,
}

impl Task {
    pub fn is_main_thread(self) -> bool {
        self.pid == self.tid
    }
}

pub struct Timed {
    /// On `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    pub event: Event,
}

pub enum Event {
    /// Sampling begins. Tasks and mappings are reported before that too.
    Start,
    Sample(Sample),
    /// Executable memory was mapped.
    Mapping(Mapping),
    /// A thread or a process was started.
    Fork {
        child: Task,
        parent: Task,
    },
    /// The process runs another program now, and has a new name.
    Exec {
        task: Task,
        name: String,
    },
    Rename {
        task: Task,
        name: String,
    },
    Exit(Task),
    /// The thread left its CPU, to wait or because it was preempted.
    SwitchOut {
        task: Task,
        is_preempted: bool,
    },
    SwitchIn(Task),
    Loss(Loss),
    Spent(Spent),
    /// The thread's CPU time is reported by itself from now on, and no longer with its process's.
    Traced {
        task: Task,
        /// Whether the ring's samples of it count.
        uses_ring: bool,
    },
    Untraced(Task),
    /// The wait that the thread is in is a stop of ours.
    Held(Task),
    WaitSeen(WaitSeen),
    /// All the time for which the thread has been ready to run without a CPU.
    Queued {
        task: Task,
        total_ns: u64,
    },
    /// One look at the tasks that a runtime has suspended. The thread is its process's first.
    Suspended {
        task: Task,
        /// It is older than the event may be.
        looked_ns: u64,
        /// The time that the look stands for.
        period_ns: u64,
        /// Each with the number of tasks that it stands for.
        found: Vec<(Suspension, f64)>,
    },
    /// A program has loaded the allocation sampler.
    AllocatorLoaded,
    Allocation(Allocation),
    Free {
        pid: i32,
        addresses: std::ops::Range<u64>,
    },
    /// The program's own code has ended. What is live now counts as never freed, whatever its runtime goes on to free.
    ProgramEnded(Task),
    /// Whether the process's live blocks may be garbage from now on, or its last collection is over.
    Garbage {
        pid: i32,
        is_present: bool,
    },
    /// How much memory the process has now.
    Resident {
        task: Task,
        bytes: u64,
        private_bytes: u64,
    },
    /// A traced function was entered.
    Call {
        task: Task,
        snapshot: Snapshot,
        function: u32,
        arguments: Vec<Value>,
    },
    /// Any other news of traced functions, which goes to the spool as it is.
    CallNews(CallEntry),
    /// A call that is a span has returned.
    Span {
        task: Task,
        /// If so, the thread is only the one on which it ended.
        goroutine: Option<u64>,
        name: String,
        start_ns: u64,
        end_ns: u64,
    },
    /// No more calls are traced.
    CallsEnded,
    Caveat(Caveat),
}

impl Event {
    pub fn at(self, time_ns: u64) -> Timed {
        Timed { time_ns, event: self }
    }

    /// How much copied stack it holds.
    pub fn stack_bytes(&self) -> u64 {
        let snapshot = match self {
            Self::Sample(Sample { user_stack: UserStack::Copied(snapshot), .. })
            | Self::WaitSeen(WaitSeen { stack: UserStack::Copied(snapshot), .. })
            | Self::Allocation(Allocation { stack: UserStack::Copied(snapshot), .. })
            | Self::Call { snapshot, .. } => snapshot,
            _ => return 0,
        };
        snapshot.stack.len() as u64
    }
}

pub struct Sample {
    pub task: Task,
    pub trigger: Trigger,
    /// The addresses in the kernel, innermost first.
    pub kernel_chain: Vec<u64>,
    pub user_stack: UserStack,
}

/// Why a sample was taken.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    /// One of the ring's clocks has run out.
    Clock(Clock),
    /// The thread was stopped in its own code, after this much CPU time.
    Stop { period_ns: u64 },
    /// The thread was stopped at one of the scheduler's ticks. It stands for about its period: see [`Spent`].
    Tick {
        period_ns: u64,
        /// `None` if it was in its own code.
        kernel_entry: Option<KernelEntry>,
    },
    /// The thread is leaving its CPU, so this is the stack of the wait that follows.
    Switch,
    /// One of [`Settings::counters`](super::Settings::counters) has counted this much more.
    Counter { index: u32, count: u64 },
}

/// CPU time is sampled by two clocks, so that a program in step with one of them can be noticed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Clock {
    First,
    Second,
}

pub enum UserStack {
    /// It is still to be unwound.
    Copied(Snapshot),
    /// The sampled address, then return addresses.
    Walked { addresses: Vec<u64>, ending: Ending },
    /// It was read in place, while the thread stood still.
    Read(ReadStack),
}

#[derive(Clone)]
pub struct ReadStack {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub ending: Ending,
    /// An address in the interpreter, if there are frames of a script.
    pub interpreter: Option<u64>,
    pub goroutine: Option<Goroutine>,
    pub registers: Registers,
}

/// A caller's address is one byte before its return address.
#[derive(Clone)]
pub enum Frame {
    Native(u64),
    /// `method` means something only if the code is the JVM's interpreter.
    Generated {
        address: u64,
        method: u64,
    },
    Script(Arc<Site>),
    /// Generated code that its runtime's records have named. All but the last of the places are inlined.
    Managed(Arc<[Place]>),
    /// An `.await` in Rust, by any address in its binary, and the offset of its entry in the debug info.
    Await {
        in_binary: u64,
        entry: u64,
    },
}

/// CPU time by the kernel's own count. The samples that were taken in it are made to add up to it.
pub struct Spent {
    pub task: Task,
    /// It was used between this time and the event's.
    pub since_ns: u64,
    pub cpu_ns: u64,
    pub account: Account,
}

/// Whose time a [`Spent`] is, and what samples can stand for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Account {
    /// A thread's, of which every tick is a sample.
    Ticked,
    /// A thread's, whose own code a clock samples. Its ticks in the kernel are samples too.
    Clocked,
    /// The same while the thread seldom sleeps, so that the number of its ticks is a measure of time as well.
    ClockedSteadily,
    /// A thread's, up to the end of an `exec`.
    Exec,
    /// A thread's, after its last stop.
    Exit,
    /// A thread's, for which there are no ticks.
    Unplaced,
    /// That of all threads of a process that is not traced.
    Process,
    /// The same, together with that of processes that ended before they could be asked.
    Rest,
}

pub struct Snapshot {
    pub registers: Registers,
    /// From the stack pointer up.
    pub stack: Vec<u8>,
}

#[derive(Clone, Copy)]
pub enum Loss {
    /// This many more events did not fit a buffer. Some may have been no samples.
    Events(u64),
    /// The exact number of samples lost since the start. It replaces the sum of `Events`.
    SamplesInAll(u64),
    /// The kernel paused sampling because it took too long.
    Throttle,
}

/// A thread was read while it waited.
pub struct WaitSeen {
    pub task: Task,
    /// The start of the wait that was meant. If the thread is in another by now, it woke while it was being read.
    pub since_ns: u64,
    pub class: WaitKind,
    pub mutex: Option<HeldMutex>,
    pub stack: UserStack,
}

/// A mutex that a thread waits for.
#[derive(Clone, Copy)]
pub struct HeldMutex {
    pub address: u64,
    /// The thread that has it.
    pub holder: i32,
}
