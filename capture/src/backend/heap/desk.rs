//! Answers the threads that wait: with the patches for a program that starts, or once their stacks have been read.

use super::inbox::event_of;
use super::message::*;
use super::patches::Patcher;
use crate::backend::inspect::Inspector;
use crate::model::{Allocation, Event, Frame, Snapshot, UserStack};
use std::sync::atomic::Ordering::Relaxed;

pub struct Desk {
    inspector: Inspector,
    patcher: Patcher,
}

impl Desk {
    pub fn new(inspector: Inspector) -> Self {
        Self { inspector, patcher: Patcher::default() }
    }

    /// The process has ended, or runs another program now.
    pub fn forget(&mut self, pid: i32) {
        self.inspector.forget(pid);
    }

    /// Gives the events in their order.
    pub fn answer(&mut self, channel: Channel, slot: Slot) -> Vec<Event> {
        let message = slot.read();
        let mut events = Vec::new();
        let mut event = event_of(channel, slot);
        if let Event::Allocation(allocation) = &mut event {
            self.inspect(allocation, &mut events);
        } else if message.kind == STARTED {
            self.forget(message.pid as i32);
            let patches = self.patcher.patches_for(message.pid as i32, message.address, slot.payload.len());
            for (word, value) in slot.payload.iter().zip(patches.words) {
                word.store(value, Relaxed);
            }
            events.extend(patches.caveats.into_iter().map(Event::Caveat));
        }
        events.push(event);
        events
    }

    fn inspect(&mut self, allocation: &mut Allocation, news: &mut Vec<Event>) {
        let UserStack::Copied(Snapshot { registers, .. }) = allocation.stack else { return };
        let mut inspected = self.inspector.inspect(allocation.task, registers, None, news);
        // How a virtual machine gets an object its room says nothing of the program.
        let frames = &mut inspected.stack.frames;
        if allocation.allocated.is_managed
            && let Some(depth) = frames.iter().position(is_of_program)
        {
            frames.drain(..depth);
        }
        // Where the process may not be read, the copy is all that there is.
        if inspected.stack_bytes > 0 {
            allocation.stack = UserStack::Read(inspected.stack);
        }
    }
}

fn is_of_program(frame: &Frame) -> bool {
    matches!(frame, Frame::Managed(places) if places.iter().any(|place| !place.site.path.is_empty()))
}
