//! Sends messages to the recorder. A thread waits while all slots are taken, so none is lost.

use crate::message::*;
use crate::system::{self, AT_FDCWD, Call, MAP_SHARED, weak_symbols};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// The recorder may have been killed. Naps are counted, not timed, since Ctrl-Z stops both for any time.
const LONGEST_WAIT_NS: u64 = 5_000_000_000;
const ANSWER_NAP_NS: u64 = 10_000_000;
const SLOT_NAP_NS: u64 = 100_000;
/// Room that is further above the stack pointer belongs to another stack.
const MOST_STACK_BYTES: usize = 256 << 20;

weak_symbols! {
    static EMBERLINE_LIBC: Libc {
        first_stack_end = "__libc_stack_end": &'static usize,
        sanitizer = "__sanitizer_set_report_path": unsafe extern "C" fn(),
    }
}

unsafe extern "C" {
    safe fn pthread_self() -> usize;
}

/// Where the channel is mapped, or zero.
static ADDRESS: AtomicUsize = AtomicUsize::new(0);
static IS_SETTLED: AtomicBool = AtomicBool::new(false);
/// Whether the recorder reads each stack in place, as it must where a runtime has frames of its own.
static WAITS: AtomicBool = AtomicBool::new(false);

/// `None` if nothing is to be sent. The first call maps it, which another library's constructor may cause.
pub fn open() -> Option<Channel<'static>> {
    // A sanitizer allocates as it starts, when the C library's functions that it stands in for do not work yet.
    if !is_settled() && system::has_environment() && EMBERLINE_LIBC.sanitizer.is_none() {
        settle();
    }
    // SAFETY: the address is null, or that of a mapping of this size that is never removed.
    let channel = Channel(unsafe { (ADDRESS.load(Acquire) as *const [AtomicU64; CHANNEL_WORDS]).as_ref() }?);
    (channel.setting(Setting::State).load(Relaxed) == OPEN).then_some(channel)
}

pub fn settle() {
    if !IS_SETTLED.swap(true, Relaxed) {
        ADDRESS.store(map().unwrap_or(0), Release);
    }
}

/// Whether it is known by now if there is a channel.
pub fn is_settled() -> bool {
    IS_SETTLED.load(Relaxed)
}

fn map() -> Option<usize> {
    let path = system::variable(CHANNEL_VARIABLE)?;
    // SAFETY: the kernel chooses the place, and the recorder has made the file this long.
    let (address, channel) = unsafe {
        let address = system::map_file(path, 0, 8 * CHANNEL_WORDS, MAP_SHARED)?;
        (address, Channel(&*(address as *const [AtomicU64; CHANNEL_WORDS])))
    };
    let recorders = channel.setting(Setting::PidNamespace).load(Relaxed);
    pid_namespace().is_none_or(|own| own == recorders).then_some(address)
}

fn pid_namespace() -> Option<u64> {
    const STATX_INO: usize = 0x100;
    const INODE_WORD: usize = 4;
    let mut status = [0u64; 32];
    let path = c"/proc/self/ns/pid".as_ptr() as usize;
    // SAFETY: the buffer is as large as a `struct statx`.
    unsafe { Call::Statx.make([AT_FDCWD, path, 0, STATX_INO, status.as_mut_ptr() as usize]) }?;
    Some(status[INODE_WORD])
}

pub fn has_flag(flag: u64) -> bool {
    open().is_some_and(|channel| channel.setting(Setting::Flags).load(Relaxed) & flag != 0)
}

pub fn waits() -> bool {
    WAITS.load(Relaxed) || has_flag(ALWAYS_WAITS)
}

pub fn wait_from_now_on() {
    WAITS.store(true, Relaxed);
}

/// A slot that this thread has taken.
struct Letter {
    channel: Channel<'static>,
    slot: Slot<'static>,
    message: Message,
}

impl Letter {
    fn begin(mut message: Message) -> Option<Self> {
        (message.pid, message.tid) = system::own_ids();
        let taken = slot_state(message.tid, WRITING);
        for _ in 0..LONGEST_WAIT_NS / SLOT_NAP_NS {
            let channel = open()?;
            let first = channel.setting(Setting::Sent).fetch_add(1, Relaxed) as usize;
            if first.is_multiple_of(SLOTS / 2) {
                ring(channel);
            }
            for index in first..first + SLOTS {
                let slot = channel.slot(index);
                if slot.state.compare_exchange(FREE, taken, Acquire, Relaxed).is_ok() {
                    return Some(Self { channel, slot, message });
                }
            }
            ring(channel);
            system::wait_while(channel.setting(Setting::State), OPEN, SLOT_NAP_NS);
        }
        abandon(open()?);
        None
    }

    fn publish(&mut self, phase: u64) {
        self.message.time_ns = system::now_ns();
        self.slot.write(self.message);
        self.slot.state.store(slot_state(self.message.tid, phase), Release);
    }

    /// Gives `read` the payload of the answer.
    fn ask(mut self, read: impl FnOnce(&[AtomicU64])) {
        self.publish(ASKED);
        ring(self.channel);
        for _ in 0..LONGEST_WAIT_NS / ANSWER_NAP_NS {
            if self.slot.state.load(Acquire) == slot_state(self.message.tid, ANSWERED) {
                read(self.slot.payload);
                self.slot.state.store(FREE, Release);
                return;
            }
            if open().is_none() {
                return;
            }
            // A signal cuts a nap short, and the recorder's own come often.
            let until_ns = system::now_ns() + ANSWER_NAP_NS;
            while self.slot.state.load(Relaxed) as u32 == ASKED as u32 && system::now_ns() < until_ns {
                system::wait_while(self.slot.state, ASKED, ANSWER_NAP_NS);
            }
        }
        abandon(self.channel);
    }
}

fn ring(channel: Channel) {
    let bell = channel.setting(Setting::Bell);
    bell.fetch_add(1, Release);
    system::wake(bell);
}

fn abandon(channel: Channel) {
    let _ = channel.setting(Setting::State).compare_exchange(OPEN, ABANDONED, Relaxed, Relaxed);
}

#[cold]
#[inline(never)]
pub fn send(kind: u64, address: usize, size: usize) {
    if let Some(mut letter) =
        Letter::begin(Message { kind, address: address as u64, size: size as u64, ..Message::default() })
    {
        letter.publish(POSTED);
    }
}

pub fn ask(message: Message, read: impl FnOnce(&[AtomicU64])) {
    if let Some(letter) = Letter::begin(message) {
        letter.ask(read);
    }
}

/// Adds the thread's stack.
#[inline(never)]
pub fn send_block(message: Message, class: &[u8]) {
    let Some(mut letter) = Letter::begin(message) else { return };
    let mut name = [0; 8 * CLASS_WORDS];
    for (place, &byte) in name.iter_mut().zip(class) {
        *place = byte;
    }
    for (word, bytes) in letter.slot.class.iter().zip(name.as_chunks().0) {
        word.store(u64::from_ne_bytes(*bytes), Relaxed);
    }

    let [program_counter, stack_pointer, frame_pointer] = system::registers();
    let depth = depth_of_stack(stack_pointer);
    // A stack that is read in place needs the copy only if that is forbidden.
    let room = if waits() { 4 * PAYLOAD_WORDS } else { 8 * PAYLOAD_WORDS };
    let wanted = depth.map_or(room, |depth| depth.min(room));
    let to = [letter.slot.payload.as_ptr() as usize, wanted];
    let from = [stack_pointer, wanted];
    let arguments = [letter.message.pid as usize, to.as_ptr() as usize, 1, from.as_ptr() as usize, 1, 0];
    // SAFETY: the payload is ours and long enough. Unlike a plain copy, this stops where the stack's memory ends.
    let copied = unsafe { Call::ProcessVmReadv.make(arguments) };
    letter.message.program_counter = program_counter as u64;
    letter.message.stack_pointer = stack_pointer as u64;
    letter.message.frame_pointer = frame_pointer as u64;
    letter.message.payload_bytes = copied.unwrap_or(0) as u64;
    if waits() || copied.is_none() || depth > Some(room) {
        letter.ask(|_| {});
    } else {
        letter.publish(POSTED);
    }
    // Keeps this frame on the stack while that is read.
    core::hint::black_box(stack_pointer);
}

/// The C library keeps a thread's own record just above its stack, and knows where the first thread's ends.
fn depth_of_stack(stack_pointer: usize) -> Option<usize> {
    let tops = [Some(pthread_self()), EMBERLINE_LIBC.first_stack_end.copied()];
    let depths = tops.into_iter().filter_map(|top| top?.checked_sub(stack_pointer));
    // The entry point has a few words above that end.
    depths.min().filter(|&depth| depth < MOST_STACK_BYTES).map(|depth| depth + 64)
}
