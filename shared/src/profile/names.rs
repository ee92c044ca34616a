//! The names that steer logic: of metrics, of label keys and of the sides of a comparison.
//!
//! A profile stores them as strings, since an imported file can bring any name. Code that treats a name specially
//! takes it from here.

use super::{CLOCK_LABEL, RUN_LABEL, SIDE_LABEL, SIDES, WAIT_LABEL, WaitClass};
use serde::{Deserialize, Serialize};

/// Declares an enum of which each variant stands for one fixed word.
macro_rules! words {
    ($(#[$attribute:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $word:expr,)* }) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word that stands for it in a bundle, in JSON and on the command line.
            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }

            /// `None` for a word that this version does not know.
            pub fn parse(word: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|known| known.as_str() == word)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
                out.pad(self.as_str())
            }
        }
    };
}
pub(super) use words;

words! {
    /// A metric that Emberline records. Other metrics are named after their event, or by the file that they came in.
    pub enum MetricName {
        Cpu = "cpu",
        /// Time that threads spent waiting.
        OffCpu = "off-cpu",
        /// The sum of `Cpu` and `OffCpu`.
        Wall = "wall",
        /// Time that threads waited because they had nothing to do. It is no part of `OffCpu`.
        Idle = "idle",
        /// Time that tasks, such as goroutines, were suspended. Many can be in one second, so it is no part of `Wall`.
        TaskWait = "task-wait",
        /// Time that threads waited for a mutex, on the stacks of those that had it meanwhile.
        LockHeld = "lock-held",
        PageFaults = "page-faults",
        Allocated = "allocated",
        LiveAtPeak = "live-at-peak",
        LiveAtExit = "live-at-exit",
        Calls = "calls",
        /// The time of what a JVM's recorded calls asked of others, by the line that asked.
        Steps = "steps",
        /// The durations of spans.
        Spans = "spans",
        /// The number of samples behind the default metric.
        Samples = "samples",
    }
}

impl MetricName {
    /// Whether a metric of this name counts sampled allocations.
    pub fn counts_allocations(name: &str) -> bool {
        matches!(Self::parse(name), Some(Self::Allocated | Self::LiveAtPeak | Self::LiveAtExit))
    }

    /// Whether a metric of this name counts time spent waiting.
    pub fn includes_waiting(name: &str) -> bool {
        matches!(Self::parse(name), Some(Self::OffCpu | Self::Wall | Self::Idle))
    }
}

words! {
    /// The key of a label that Emberline gives to samples.
    pub enum LabelKey {
        /// Which of a recording's two sampling clocks took the sample.
        Clock = CLOCK_LABEL,
        /// Which run the sample is of, counted from 1.
        Run = RUN_LABEL,
        /// Which side of a comparison the sample is on. Its values are those of [`SideName`].
        Side = SIDE_LABEL,
        /// What the thread waited for. Its values are those of [`WaitKind`].
        Wait = WAIT_LABEL,
        /// It is `inferred` for a wait whose stack could not be read, and is that of another row.
        Stack = "stack",
        /// Which work of a language's runtime the sample is in, such as collecting garbage.
        Work = "work",
        /// Whose heap an allocation is on. Its values are those of [`HeapName`].
        Heap = "heap",
        /// The class of an object that was allocated.
        Class = "class",
    }
}

words! {
    pub enum HeapName {
        /// That of `malloc`, of another allocator, or a mapping.
        Native = "native",
        /// That of a language's runtime.
        Managed = "managed",
    }
}

words! {
    /// What a thread waited for.
    #[derive(Serialize, Deserialize)]
    pub enum WaitKind {
        Disk = "disk",
        Network = "network",
        Pipe = "pipe",
        /// For a lock or a semaphore that another thread had.
        Lock = "lock",
        /// To be told of something: on a condition variable, a barrier or a channel.
        Condition = "condition",
        /// For another thread to end.
        Join = "join",
        Sleep = "sleep",
        Child = "child",
        PageFault = "page-fault",
        /// It could run, but had no CPU.
        Cpu = "cpu",
        /// For work to be given to it.
        Idle = "idle",
        Other = "other",
        /// The wait was over before it could be looked at.
        Unknown = "unknown",
    }
}

impl WaitKind {
    /// The nearest of the classes that were released, by which the tracks are coloured.
    pub fn class(self) -> WaitClass {
        match self {
            Self::Disk => WaitClass::Disk,
            Self::Network => WaitClass::Network,
            Self::Pipe => WaitClass::Pipe,
            Self::Lock => WaitClass::Lock,
            Self::Sleep | Self::Idle => WaitClass::Sleep,
            Self::Child | Self::Join => WaitClass::Child,
            Self::PageFault => WaitClass::PageFault,
            Self::Cpu => WaitClass::Cpu,
            Self::Condition | Self::Other => WaitClass::Other,
            Self::Unknown => WaitClass::Unknown,
        }
    }
}

words! {
    /// One of the two sides of a comparison.
    #[derive(Serialize, Deserialize)]
    pub enum SideName {
        Before = SIDES[0],
        After = SIDES[1],
    }
}

impl SideName {
    /// In the order in which every pair of values for the two sides is kept.
    pub const BOTH: [Self; 2] = [Self::Before, Self::After];

    pub fn other(self) -> Self {
        match self {
            Self::Before => Self::After,
            Self::After => Self::Before,
        }
    }

    /// Its place in a pair.
    pub fn index(self) -> usize {
        match self {
            Self::Before => 0,
            Self::After => 1,
        }
    }
}

/// Whether a filter's label with this key holds something else than a label that samples must have.
pub(crate) fn is_reserved_key(key: &str) -> bool {
    key == super::CLAIMS_KEY || key == super::SPANS_KEY
}
