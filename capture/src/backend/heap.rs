//! The recorder's side of the allocation sampler in `preload/`.

#[path = "../../preload/message.rs"]
mod message;

use super::Backend;
use crate::model::{Allocation, Event, Registers, Snapshot, Task, Timed};
use crate::os::child::Variable;
use crate::os::clock::{ProgramClocks, monotonic_ns};
use message::{ALLOCATED, ALLOCATED_UNTRACKED, FREED, HELLO, Header, MEAN_INTERVAL_BYTES, SOCKET_VARIABLE};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/allocations.so"));
/// So that a program that does nothing but allocate leaves time for the other back ends.
const MOST_MESSAGES_A_ROUND: usize = 512;

/// A program waits while this does not listen, so no message is lost.
pub struct Heap {
    socket: UnixDatagram,
    buffer: Vec<u8>,
    clocks: ProgramClocks,
}

impl Heap {
    /// Adds the variables that make a program load the sampler.
    pub fn listen(scratch: &Path, variables: &mut Vec<Variable>) -> io::Result<Self> {
        let library = scratch.join("libemberline-allocations.so");
        std::fs::write(&library, LIBRARY)?;
        let address = scratch.join("allocations");
        let socket = UnixDatagram::bind(&address)?;
        socket.set_nonblocking(true)?;

        // Ours comes first, so that it can pass on to an allocator that the user preloads.
        let mut preload = library.into_os_string();
        if let Some(others) = std::env::var_os("LD_PRELOAD") {
            preload.push(":");
            preload.push(others);
        }
        variables.push(("LD_PRELOAD".into(), preload));
        variables.push((SOCKET_VARIABLE.to_string_lossy().into_owned().into(), address.into()));
        Ok(Self { socket, buffer: vec![0; 1 << 16], clocks: ProgramClocks::default() })
    }
}

impl Backend for Heap {
    fn gather(&mut self, events: &mut Vec<Timed>) {
        for _ in 0..MOST_MESSAGES_A_ROUND {
            let Ok(length) = self.socket.recv(&mut self.buffer) else { return };
            events.extend(decode(&self.buffer[..length], &mut self.clocks));
        }
    }

    fn descriptors(&self) -> Vec<RawFd> {
        vec![self.socket.as_raw_fd()]
    }
}

fn decode(bytes: &[u8], clocks: &mut ProgramClocks) -> Option<Timed> {
    let (header, stack) = bytes.split_at_checked(size_of::<Header>())?;
    let header: Header = std::array::from_fn(|index| u64::from_ne_bytes(header.as_chunks().0[index]));
    let [kind, time_ns, pid, tid, address, size, program_counter, stack_pointer, frame_pointer, link_register] = header;
    let task = Task { pid: pid as i32, tid: tid as i32 };
    let event = match kind {
        HELLO => {
            clocks.forget(task.pid);
            Event::AllocatorLoaded
        }
        FREED => Event::Free { pid: task.pid, address },
        ALLOCATED | ALLOCATED_UNTRACKED => {
            let registers =
                Registers { program_counter, stack_pointer, frame_pointer: Some(frame_pointer), link_register };
            Event::Allocation(Allocation {
                task,
                address,
                weight_bytes: weight_of(size),
                is_tracked: kind == ALLOCATED,
                snapshot: Snapshot { registers, stack: stack.into() },
            })
        }
        _ => return None,
    };
    // A sender that had to wait is older than its round, which does no harm; one from the future would never be due.
    Some(event.at(clocks.convert(task.pid, time_ns).min(monotonic_ns())))
}

/// A block's size over its chance of being sampled, which is an unbiased estimate of the bytes that it stands for.
fn weight_of(size: u64) -> u64 {
    let chance = -(-(size as f64) / MEAN_INTERVAL_BYTES).exp_m1();
    (size as f64 / chance).round() as u64
}
