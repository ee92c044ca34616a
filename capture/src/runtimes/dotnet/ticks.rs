//! Makes an allocation of each of .NET's allocation ticks.

use crate::model::{Allocated, Allocation, Ending, Event, Task, Timed, UserStack};
use emberline_shared::formats::nettrace::{self, AllocationTick};

/// EventPipe cuts a stack here.
const MOST_FRAMES: usize = 100;

/// `None` for any other event. Its time is on the process's clock.
pub fn allocation_of(pid: i32, event: nettrace::Event, stack: &[u64]) -> Option<Timed> {
    let AllocationTick { bytes, class, .. } = AllocationTick::of(event)?;

    let mut addresses = stack.to_vec();
    // The innermost is a return address too.
    if let Some(innermost) = addresses.first_mut() {
        *innermost = innermost.wrapping_sub(1);
    }
    let ending = if stack.len() < MOST_FRAMES { Ending::Whole } else { Ending::Cut };
    let allocation = Allocation {
        task: Task { pid, tid: event.thread as i32 },
        addresses: 0..0,
        allocated: Allocated {
            bytes,
            fresh_bytes: bytes,
            samples: 1,
            is_whole: false,
            is_managed: true,
            is_followed: false,
        },
        class: Some(class),
        stack: UserStack::Walked { addresses, ending },
    };
    Some(Event::Allocation(allocation).at(event.time_ns))
}
