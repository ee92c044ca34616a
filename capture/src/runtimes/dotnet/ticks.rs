//! The event `GCAllocationTick`, which .NET sends for the object that completes each 100 kB or so of allocations.

use super::nettrace::{self, Provider};
use crate::model::{Allocated, Allocation, Ending, Event, Task, Timed, UserStack};
use emberline_shared::formats::binary::Reader;

const ALLOCATION_TICK: u32 = 10;
/// EventPipe cuts a stack here.
const MOST_FRAMES: usize = 100;

/// `None` for any other event. Its time is on the process's clock.
pub fn allocation_of(pid: i32, event: nettrace::Event, stack: &[u64]) -> Option<Timed> {
    if (event.provider, event.id) != (Provider::Runtime, ALLOCATION_TICK) {
        return None;
    }
    let mut payload = Reader::at(event.payload, 0);
    let _short_amount_and_kind = payload.u64()?;
    let _instance = payload.u16()?;
    let bytes = payload.u64()?;
    let _type_id = payload.u64()?;
    let class = nettrace::text(&mut payload)?;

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
