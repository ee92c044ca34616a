//! The memory that the allocation sampler shares with the recorder. Both compile this file.
//!
//! It is a file that every recorded process maps: some settings, and slots that hold one message each. No descriptor
//! stays open for it, so a program may close them all or run out of them.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// Names the file.
pub const CHANNEL_VARIABLE: &core::ffi::CStr = c"EMBERLINE_ALLOCATIONS";
pub const SLOTS: usize = 128;
/// A thread whose stack is deeper must wait. A compiler's is often over half of this.
pub const PAYLOAD_WORDS: usize = 8192;
pub const CLASS_WORDS: usize = 32;
const SETTING_WORDS: usize = 8;
const SLOT_WORDS: usize = Message::WORDS + CLASS_WORDS + PAYLOAD_WORDS;
pub const CHANNEL_WORDS: usize = SETTING_WORDS + SLOTS + SLOTS * SLOT_WORDS;

#[derive(Clone, Copy)]
pub enum Setting {
    /// The mean distance between samples.
    MeanBytes,
    /// Some of the flags below.
    Flags,
    /// The inode of the recorder's PID namespace. In another, a process does not know the id that the recorder has for it.
    PidNamespace,
    /// One of the states below.
    State,
    /// A futex that is raised to wake the recorder.
    Bell,
    /// Counts the messages, to say where the search for a free slot starts.
    Sent,
    /// A futex that is raised from zero when the recording is about to end, to have runtimes collect their garbage.
    EndIsNear,
}

/// The user has chosen the distance, so it never grows.
pub const IS_RATE_FIXED: u64 = 1;
/// Every thread waits after a sample until its stack has been read in place.
pub const ALWAYS_WAITS: u64 = 2;
pub const SAMPLES_RUNTIMES: u64 = 4;

pub const OPEN: u64 = 1;
pub const CLOSED: u64 = 2;
/// A program has closed it, since the recorder did not answer.
pub const ABANDONED: u64 = 3;

// The phases of a slot, in the lower half of its word. The upper half is the thread that has it.
pub const FREE: u64 = 0;
pub const WRITING: u64 = 1;
pub const POSTED: u64 = 2;
/// The thread waits for the next phase, and frees the slot itself.
pub const ASKED: u64 = 3;
pub const ANSWERED: u64 = 4;

pub const fn slot_state(tid: u64, phase: u64) -> u64 {
    tid << 32 | phase
}

// The kinds of message.
/// A program starts. `address` is its handler of hooks. The answer is a payload of patches: see `hooks.rs`.
pub const STARTED: u64 = 0;
pub const NATIVE_BLOCK: u64 = 1;
/// As a block, but any part of it can be freed.
pub const MAPPING: u64 = 2;
pub const MANAGED_BLOCK: u64 = 3;
/// Of `size` addresses.
pub const FREED: u64 = 4;
/// The program's own code has ended. What its runtime frees from now on was live at the exit.
pub const ENDED: u64 = 5;
/// Some block's free will not be reported.
pub const FREES_MISSED: u64 = 6;
/// The program has a garbage collector. `size` is one if it answers [`Setting::EndIsNear`].
pub const HAS_COLLECTOR: u64 = 7;
/// That answer. The garbage is gone if `size` is one.
pub const COLLECTED: u64 = 8;

#[derive(Clone, Copy, Default)]
pub struct Message {
    pub kind: u64,
    pub time_ns: u64,
    pub pid: u64,
    pub tid: u64,
    pub address: u64,
    pub size: u64,
    /// The part of the size that is new. Less than all, where a block has grown.
    pub fresh_size: u64,
    /// The bytes that the block stands for.
    pub weight: u64,
    pub program_counter: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// The payload is the stack, from the stack pointer up.
    pub payload_bytes: u64,
}

impl Message {
    const WORDS: usize = size_of::<Self>() / 8;

    fn fields(&mut self) -> [&mut u64; Self::WORDS] {
        [
            &mut self.kind,
            &mut self.time_ns,
            &mut self.pid,
            &mut self.tid,
            &mut self.address,
            &mut self.size,
            &mut self.fresh_size,
            &mut self.weight,
            &mut self.program_counter,
            &mut self.stack_pointer,
            &mut self.frame_pointer,
            &mut self.payload_bytes,
        ]
    }
}

#[derive(Clone, Copy)]
pub struct Channel<'a>(pub &'a [AtomicU64; CHANNEL_WORDS]);

#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub state: &'a AtomicU64,
    header: &'a [AtomicU64],
    /// The name of a managed block's class, up to a zero.
    pub class: &'a [AtomicU64],
    pub payload: &'a [AtomicU64],
}

impl<'a> Channel<'a> {
    pub fn setting(self, setting: Setting) -> &'a AtomicU64 {
        &self.0[setting as usize]
    }

    pub fn slots(self) -> impl Iterator<Item = Slot<'a>> {
        (0..SLOTS).map(move |index| self.slot(index))
    }

    /// The index wraps around.
    pub fn slot(self, index: usize) -> Slot<'a> {
        let index = index % SLOTS;
        let words = &self.0[SETTING_WORDS + SLOTS + index * SLOT_WORDS..][..SLOT_WORDS];
        let (header, rest) = words.split_at(Message::WORDS);
        let (class, payload) = rest.split_at(CLASS_WORDS);
        Slot { state: &self.0[SETTING_WORDS + index], header, class, payload }
    }
}

impl Slot<'_> {
    pub fn write(self, mut message: Message) {
        for (word, field) in self.header.iter().zip(message.fields()) {
            word.store(*field, Relaxed);
        }
    }

    pub fn read(self) -> Message {
        let mut message = Message::default();
        for (word, field) in self.header.iter().zip(message.fields()) {
            *field = word.load(Relaxed);
        }
        message
    }
}

/// Says what a hooked function does. Each field but the first is the place of an argument, or [`NO_ARGUMENT`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct Shape {
    pub action: Action,
    pub size: u8,
    /// How many of that size.
    pub count: u8,
    /// The block that it frees.
    pub freed: u8,
    /// Where it puts the block. It then returns zero on success.
    pub place: u8,
}

/// A hook passes this many arguments on.
pub const NO_ARGUMENT: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub enum Action {
    Allocate,
    Free,
    /// V8's sampling heap profiler has chosen an object.
    SampleOfV8,
    StartOfRuby,
}
