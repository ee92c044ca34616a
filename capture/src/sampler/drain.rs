//! The thread that empties the rings, so that slow unwinding or a slow disk loses no sample.
#![allow(unsafe_code)]

use super::collector::Input;
use super::events::Decoder;
use super::heap::Listener;
use super::ring::Ring;
use super::waits::Prober;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, Sender};

/// Short enough to open a brief process's files before they are deleted.
const LONGEST_WAIT_MS: i32 = 10;
/// A wait's stack can only be read while it lasts.
const LONGEST_WAIT_WHEN_PROBING_MS: i32 = 1;
/// Bounds the memory held in stack copies. Past it the rings fill, and the kernel counts the loss.
const MOST_WAITING_BYTES: u64 = 48 << 20;

/// What one pass over all the rings found.
pub struct Round {
    /// Each with its time.
    pub inputs: Vec<(u64, Input)>,
    /// No later round holds anything from before this.
    pub complete_until_ns: u64,
}

pub struct Drain {
    pub rings: Vec<Ring>,
    pub decoder: Decoder,
    pub prober: Option<Prober>,
    pub heap: Option<Listener>,
    /// What the recorder itself has to say.
    pub told: Receiver<(u64, Input)>,
}

impl Drain {
    pub fn run(mut self, rounds: Sender<Round>, finished: &AtomicBool, waiting_bytes: &AtomicU64) {
        let descriptors =
            self.rings.iter().map(|ring| ring.descriptor).chain(self.heap.as_ref().map(Listener::descriptor));
        let mut polled: Vec<_> = descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
        let patience_ms = if self.prober.is_some() { LONGEST_WAIT_WHEN_PROBING_MS } else { LONGEST_WAIT_MS };
        // A record is stamped a moment before it is written, so a round vouches only for those of a while ago.
        let mut recent = std::collections::VecDeque::<(u64, u64)>::new();
        loop {
            let (last, start_ns) = (finished.load(Ordering::Acquire), monotonic_ns());
            let inputs = self.gather();
            let drained_bytes = inputs.iter().map(|(_, input)| input.stack_bytes()).sum();
            waiting_bytes.fetch_add(drained_bytes, Ordering::Relaxed);
            recent.push_back((start_ns, drained_bytes));
            while recent.get(1).is_some_and(|&(time_ns, _)| time_ns + 5_000_000 < start_ns) {
                recent.pop_front();
            }
            let complete_until_ns = if last {
                u64::MAX
            } else if recent.len() > 1 {
                recent[0].0
            } else {
                0
            };
            if rounds.send(Round { inputs, complete_until_ns }).is_err() || last {
                return;
            }
            // The recent rounds wait for the next, so only the rest can be waited for.
            let held_back: u64 = recent.iter().map(|&(_, bytes)| bytes).sum();
            while waiting_bytes.load(Ordering::Relaxed) > MOST_WAITING_BYTES + held_back
                && !finished.load(Ordering::Acquire)
            {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            // SAFETY: the pointer and the length describe `polled`.
            unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as libc::nfds_t, patience_ms) };
            // An event whose tasks have ended would wake every poll at once.
            polled.retain(|entry| entry.revents & libc::POLLHUP == 0);
        }
    }

    fn gather(&mut self) -> Vec<(u64, Input)> {
        let mut inputs = Vec::from_iter(self.told.try_iter());
        self.rings.iter_mut().for_each(|ring| ring.drain(|raw| inputs.extend(self.decoder.decode(raw))));
        inputs.extend(self.heap.iter_mut().flat_map(Listener::receive));
        self.prober.iter_mut().for_each(|prober| prober.probe(&mut inputs));
        inputs
    }
}

/// The clock that the events stamp their records with.
pub fn monotonic_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

/// The CPU time that a process has used; `None` once it has ended.
pub fn cpu_time_ns(pid: i32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: `clock` is a valid place for the result.
    (unsafe { libc::clock_getcpuclockid(pid, &mut clock) } == 0).then(|| clock_ns(clock))?
}

fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    (unsafe { libc::clock_gettime(clock, &mut now) } == 0)
        .then(|| now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64)
}
