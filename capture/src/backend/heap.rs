//! The recorder's side of the allocation sampler in `preload/`.

#[path = "../../preload/message.rs"]
mod message;

use super::Backend;
use super::inspect::{Inspector, Scripts};
use crate::model::{Allocation, Event, Registers, Settings, Snapshot, Task, Timed, UserStack};
use crate::os::child::Variable;
use crate::os::clock::{ProgramClocks, monotonic_ns};
use message::{
    ALLOCATED, ALLOCATED_UNTRACKED, FREED, HELLO, Header, MEAN_INTERVAL_BYTES, SOCKET_VARIABLE, WAIT_VARIABLE,
};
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
    inspector: Inspector,
    clocks: ProgramClocks,
}

impl Heap {
    /// Adds the variables that make a program load the sampler.
    pub fn listen(
        scratch: &Path,
        variables: &mut Vec<Variable>,
        settings: &Settings,
        scripts: Scripts,
        has_perf: bool,
    ) -> io::Result<Self> {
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
        // Without perf, the mappings that a stack needs must be read while its process is still there.
        if !has_perf {
            variables.push((WAIT_VARIABLE.to_string_lossy().into_owned().into(), "1".into()));
        }
        Ok(Self {
            socket,
            buffer: vec![0; 1 << 16],
            inspector: Inspector::new(settings, scripts, !has_perf),
            clocks: ProgramClocks::default(),
        })
    }

    fn inspect(&mut self, allocation: &mut Allocation, events: &mut Vec<Timed>) {
        let UserStack::Copied(Snapshot { registers, .. }) = allocation.stack else { return };
        let mut news = Vec::new();
        let inspected = self.inspector.inspect(allocation.task, registers, None, &mut news);
        events.extend(news.into_iter().map(|event| event.at(monotonic_ns())));
        // Where the process may not be read, the copy is all that there is.
        if inspected.stack_bytes > 0 {
            allocation.stack = UserStack::Read(inspected.stack);
        }
    }
}

impl Backend for Heap {
    fn gather(&mut self, events: &mut Vec<Timed>) {
        self.inspector.follow(events);
        for _ in 0..MOST_MESSAGES_A_ROUND {
            let Ok((length, sender)) = self.socket.recv_from(&mut self.buffer) else { return };
            let mut timed = decode(&self.buffer[..length], &mut self.clocks);
            // A sender that has an address waits for an answer, so that its stack can be read in place.
            if !sender.is_unnamed() {
                if let Some(Timed { time_ns, event: Event::Allocation(allocation) }) = &mut timed {
                    self.inspect(allocation, events);
                    *time_ns = monotonic_ns();
                }
                let _ = self.socket.send_to_addr(&[0], &sender);
            }
            events.extend(timed);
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
                stack: UserStack::Copied(Snapshot { registers, stack: stack.into() }),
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
