//! The recorder's side of the allocation sampler in `preload/`.

#[path = "../../preload/message.rs"]
mod message;

use super::collector::{Input, Snapshot};
use crate::unwind::Registers;
use foldhash::HashMap;
use message::*;
use std::ffi::OsString;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/allocations.so"));
/// So that a program that does nothing but allocate leaves time for the rings.
const MOST_MESSAGES_A_ROUND: usize = 512;

pub enum Message {
    Hello,
    Allocated { snapshot: Snapshot, address: u64, weight: u64, is_tracked: bool },
    Freed { pid: i32, address: u64 },
}

/// A program waits while this does not listen, so no message is lost.
pub struct Listener {
    socket: UnixDatagram,
    buffer: Vec<u8>,
}

impl Listener {
    /// Also gives the variables that make a program load the sampler.
    pub fn start(scratch: &Path) -> io::Result<(Self, [(OsString, OsString); 2])> {
        let (library, address) = (scratch.join("libemberline-allocations.so"), scratch.join("allocations"));
        std::fs::write(&library, LIBRARY)?;
        let socket = UnixDatagram::bind(&address)?;
        socket.set_nonblocking(true)?;
        // First, so that it can pass on to an allocator that the user preloads.
        let mut preload = library.into_os_string();
        std::env::var_os("LD_PRELOAD").inspect(|others| preload.extend([":".as_ref(), others.as_os_str()]));
        let variables =
            [("LD_PRELOAD".into(), preload), (SOCKET_VARIABLE.to_string_lossy().into_owned().into(), address.into())];
        Ok((Self { socket, buffer: vec![0; 1 << 16] }, variables))
    }

    pub fn descriptor(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    pub fn receive(&mut self) -> impl Iterator<Item = (u64, Input)> {
        std::iter::from_fn(|| self.socket.recv(&mut self.buffer).ok().map(|length| decode(&self.buffer[..length])))
            .take(MOST_MESSAGES_A_ROUND)
            .flatten()
    }
}

fn decode(bytes: &[u8]) -> Option<(u64, Input)> {
    let (header, stack) = bytes.split_at_checked(size_of::<Header>())?;
    let [kind, time_ns, pid, tid, address, size, pc, sp, fp, lr]: Header =
        std::array::from_fn(|index| u64::from_ne_bytes(header.as_chunks().0[index]));
    let message = match kind {
        HELLO => Message::Hello,
        FREED => Message::Freed { pid: pid as i32, address },
        ALLOCATED | ALLOCATED_UNTRACKED => {
            // A block is sampled with this chance, so its size over that is an unbiased estimate.
            let chance = -(-(size as f64) / MEAN_INTERVAL_BYTES).exp_m1();
            let snapshot = Snapshot {
                pid: pid as i32,
                tid: tid as i32,
                registers: Registers::new([pc, sp, fp, lr]),
                stack: stack.into(),
            };
            Message::Allocated {
                snapshot,
                address,
                weight: (size as f64 / chance).round() as u64,
                is_tracked: kind == ALLOCATED,
            }
        }
        _ => return None,
    };
    // A sender that had to wait is older than its round, which does no harm; one from the future would never be due.
    Some((time_ns.min(super::drain::monotonic_ns()), Input::Heap(message)))
}

/// The sampled blocks that are live, each with its row.
#[derive(Default)]
pub struct Blocks {
    live: HashMap<i32, HashMap<u64, u32>>,
    pub count: u32,
    pub was_loaded: bool,
}

impl Blocks {
    pub fn allocate(&mut self, pid: i32, address: u64) {
        self.live.entry(pid).or_default().insert(address, self.count);
        self.count += 1;
    }

    pub fn free(&mut self, pid: i32, address: u64) -> Option<u32> {
        self.live.get_mut(&pid)?.remove(&address)
    }

    pub fn end_process(&mut self, pid: i32) -> impl Iterator<Item = u32> + use<> {
        self.live.remove(&pid).unwrap_or_default().into_values()
    }

    /// Why there is no sample, if there is none.
    pub fn explain_absence(&self) -> Option<&'static str> {
        (self.count == 0).then_some(match self.was_loaded {
            false => "Allocations could not be sampled: the program did not load the sampler, as one that is statically linked, set-user-id or not 64-bit cannot. Link it dynamically, or go by page-faults.",
            true => "No allocation was sampled. The program asked malloc for next to nothing, or has an allocator of its own (Go, or jemalloc or mimalloc linked in). Use the system's, or go by page-faults.",
        })
    }
}
