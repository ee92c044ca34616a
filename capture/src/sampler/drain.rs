//! The thread that empties the rings, so that slow unwinding or a slow disk loses no sample.
#![allow(unsafe_code)]

use super::ring::Ring;
use emberline_shared::formats::perf::{Layout, Record};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::Sender;

/// Short enough to open a brief process's files before they are deleted.
const LONGEST_WAIT_MS: i32 = 10;
/// Bounds the memory held in stack copies. Past it the rings fill, and the kernel counts the loss.
const MOST_WAITING_BYTES: u64 = 96 << 20;

/// What one pass over all the rings found.
pub struct Round {
    /// Each with its time.
    pub records: Vec<(u64, Record)>,
    /// No later round holds a record from before this.
    pub complete_until_ns: u64,
}

pub fn run(
    mut rings: Vec<Ring>,
    layout: Layout,
    rounds: Sender<Round>,
    finished: &AtomicBool,
    waiting_bytes: &AtomicU64,
) {
    let mut polled: Vec<_> =
        rings.iter().map(|ring| libc::pollfd { fd: ring.descriptor, events: libc::POLLIN, revents: 0 }).collect();
    // A record is stamped a moment before it is written, so a round vouches only for the one before.
    let (mut previous_start_ns, mut previous_bytes) = (0, 0);
    loop {
        let (last, start_ns) = (finished.load(Ordering::Acquire), monotonic_ns());
        let mut records = Vec::new();
        for ring in &mut rings {
            ring.drain(|raw| records.extend(layout.time_ns(raw).zip(layout.decode(raw).flatten())));
        }
        let stack_bytes = |(_, record): &(u64, Record)| {
            if let Record::Sample(sample) = record { sample.stack.len() as u64 } else { 0 }
        };
        let drained_bytes = records.iter().map(stack_bytes).sum();
        let earlier_bytes = waiting_bytes.fetch_add(drained_bytes, Ordering::Relaxed);
        let complete_until_ns = if last { u64::MAX } else { std::mem::replace(&mut previous_start_ns, start_ns) };
        if rounds.send(Round { records, complete_until_ns }).is_err() || last {
            return;
        }
        if earlier_bytes > MOST_WAITING_BYTES {
            // The last two rounds wait for the next, so only the rest can be waited for.
            let held_back = drained_bytes + previous_bytes;
            while waiting_bytes.load(Ordering::Relaxed) > MOST_WAITING_BYTES + held_back
                && !finished.load(Ordering::Acquire)
            {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
        }
        previous_bytes = drained_bytes;
        // SAFETY: the pointer and the length describe `polled`.
        unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as libc::nfds_t, LONGEST_WAIT_MS) };
        // An event whose tasks have ended would wake every poll at once.
        polled.retain(|entry| entry.revents & libc::POLLHUP == 0);
    }
}

/// The clock that the events stamp their records with.
pub fn monotonic_ns() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
