//! Turns the sampler's messages into events.

use super::message::*;
use crate::model::{Allocated, Allocation, Event, Registers, Snapshot, Task, Timed, UserStack};
use crate::os::clock::{ProgramClocks, monotonic_ns};
use crate::os::process;
use emberline_shared::profile::{Caveat, CaveatKind};
use foldhash::HashSet;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How often the slots of threads that were killed are taken back.
const SWEEP_INTERVAL_NS: u64 = 100_000_000;

#[derive(Default)]
pub struct Inbox {
    clocks: ProgramClocks,
    events: Vec<Timed>,
    held_bytes: u64,
    swept_ns: u64,
    /// The processes that have ended or run another program, of which the desk has not heard yet.
    pub gone: Vec<i32>,
    /// Those that will collect their garbage when they are asked to.
    pub collectors: HashSet<i32>,
}

impl Inbox {
    /// Of the stacks in the events that have not been handed over.
    pub fn held_bytes(&self) -> u64 {
        self.held_bytes
    }

    /// Also follows the round's other events.
    pub fn hand_over(&mut self, events: &mut Vec<Timed>) {
        for timed in events.iter() {
            if let Event::Exec { task, .. } | Event::Exit(task) = timed.event
                && task.is_main_thread()
            {
                self.gone.push(task.pid);
            }
        }
        events.append(&mut self.events);
        self.held_bytes = 0;
    }

    /// Those of a thread that waits, and so cannot have gone on since.
    pub fn add_now(&mut self, pid: i32, events: Vec<Event>) {
        for event in events {
            if matches!(event, Event::AllocatorLoaded) {
                self.clocks.forget(pid);
                self.collectors.remove(&pid);
            }
            self.add(event.at(monotonic_ns()));
        }
    }

    fn add(&mut self, timed: Timed) {
        self.held_bytes += timed.event.stack_bytes();
        self.events.push(timed);
    }

    /// Takes the messages that need no answer.
    pub fn empty(&mut self, channel: Channel) {
        let sweeps = monotonic_ns() >= self.swept_ns + SWEEP_INTERVAL_NS;
        if sweeps {
            self.swept_ns = monotonic_ns();
        }
        for slot in channel.slots() {
            let state = slot.state.load(Acquire);
            let tid = state >> 32;
            if state == slot_state(tid, POSTED) {
                let message = slot.read();
                if message.kind == HAS_COLLECTOR && message.size == 1 {
                    self.collectors.insert(message.pid as i32);
                } else if [COLLECTED, ENDED].contains(&message.kind) {
                    self.collectors.remove(&(message.pid as i32));
                }
                // One from the future would never be due.
                let time_ns = self.clocks.convert(message.pid as i32, message.time_ns).min(monotonic_ns());
                self.add(event_of(channel, slot).at(time_ns));
                slot.state.store(FREE, Release);
            } else if sweeps
                && state != FREE
                && state != slot_state(tid, ASKED)
                && process::Status::of(tid as i32).is_none()
            {
                let _ = slot.state.compare_exchange(state, FREE, Relaxed, Relaxed);
            }
        }
    }
}

pub fn event_of(channel: Channel, slot: Slot) -> Event {
    let message = slot.read();
    let task = Task { pid: message.pid as i32, tid: message.tid as i32 };
    match message.kind {
        STARTED => Event::AllocatorLoaded,
        NATIVE_BLOCK | MAPPING | MANAGED_BLOCK => {
            Event::Allocation(allocation_of(task, &message, slot, channel.setting(Setting::MeanBytes).load(Relaxed)))
        }
        FREED => {
            Event::Free { pid: task.pid, addresses: message.address..message.address.saturating_add(message.size) }
        }
        ENDED => Event::ProgramEnded(task),
        HAS_COLLECTOR => Event::Garbage { pid: task.pid, is_present: true },
        COLLECTED => Event::Garbage { pid: task.pid, is_present: message.size != 1 },
        _ => {
            let message = "Some frees were not seen, so live bytes are overstated. Two million sampled blocks were live \
                           at once (raise --memory-rate), or Ruby started a Ractor, after which no object is counted.";
            Event::Caveat(Caveat::of(CaveatKind::FreesMissed, message))
        }
    }
}

fn allocation_of(task: Task, message: &Message, slot: Slot, mean_bytes: u64) -> Allocation {
    let registers = Registers {
        program_counter: message.program_counter,
        stack_pointer: message.stack_pointer,
        frame_pointer: Some(message.frame_pointer),
        link_register: 0,
    };
    let name = bytes_of(slot.class, 8 * CLASS_WORDS);
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    let length = if message.kind == MAPPING { message.size } else { 1 };
    let fresh_share = message.fresh_size as f64 / message.size as f64;
    Allocation {
        task,
        addresses: message.address..message.address.saturating_add(length),
        allocated: Allocated {
            bytes: message.weight,
            fresh_bytes: (message.weight as f64 * fresh_share).round() as u64,
            samples: (message.size.min(message.weight) / mean_bytes.max(1)).max(1),
            is_whole: message.weight == message.size,
            is_managed: message.kind == MANAGED_BLOCK,
            is_followed: true,
        },
        class: (!name.is_empty()).then(|| String::from_utf8_lossy(name).into()),
        stack: UserStack::Copied(Snapshot { registers, stack: bytes_of(slot.payload, message.payload_bytes as usize) }),
    }
}

fn bytes_of(words: &[AtomicU64], length: usize) -> Vec<u8> {
    let words: Vec<_> = words.iter().take(length / 8).map(|word| word.load(Relaxed).to_ne_bytes()).collect();
    words.into_flattened()
}
