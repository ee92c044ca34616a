//! What the other back ends know of the ring's clocks, and how they pause them.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

/// The clocks are inherited, so they run for all threads or for none. They are paused while every thread is sampled
/// in another way.
pub struct RingSwitch {
    is_wanted: AtomicBool,
    is_running: AtomicBool,
    counted_ns: AtomicU64,
}

impl RingSwitch {
    pub(super) fn new(is_wanted: bool) -> Self {
        Self { is_wanted: is_wanted.into(), is_running: false.into(), counted_ns: 0.into() }
    }

    /// It takes effect in the next round.
    pub fn set_wanted(&self, is_wanted: bool) {
        self.is_wanted.store(is_wanted, Relaxed);
    }

    /// Asks for the clocks, and says whether they are running already.
    pub fn ask_for(&self) -> bool {
        self.is_wanted.swap(true, Relaxed) && self.is_running()
    }

    /// The CPU time of all the sampled threads while the clocks ran, as of a moment ago.
    pub fn counted_ns(&self) -> u64 {
        self.counted_ns.load(Relaxed)
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.is_wanted.load(Relaxed)
    }

    pub(super) fn is_running(&self) -> bool {
        self.is_running.load(Relaxed)
    }

    pub(super) fn set_running(&self, is_running: bool) {
        self.is_running.store(is_running, Relaxed);
    }

    pub(super) fn set_counted_ns(&self, counted_ns: u64) {
        self.counted_ns.store(counted_ns, Relaxed);
    }
}
