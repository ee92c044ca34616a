//! Work that is done ahead of need, in time that no other thread wants.
#![allow(unsafe_code)]

use std::thread::JoinHandle;

pub struct Ahead<T>(JoinHandle<Option<T>>);

impl<T: Send + 'static> Ahead<T> {
    /// `None` if no thread can be started.
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> Option<Self> {
        let when_idle = || {
            // SAFETY: all zeros are valid parameters, and are the only ones that this policy takes. Zero is this thread.
            let is_idle = unsafe { libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed()) } == 0;
            is_idle.then(work)
        };
        std::thread::Builder::new().spawn(when_idle).ok().map(Self)
    }

    /// Never waits, since on a busy machine the work may hardly move.
    pub fn result(self) -> Option<T> {
        if self.0.is_finished() { self.0.join().ok()? } else { None }
    }
}
