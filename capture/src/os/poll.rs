//! Waits until any of some descriptors has something to read.
#![allow(unsafe_code)]

use std::os::fd::RawFd;
use std::time::Duration;

pub struct Poller {
    entries: Vec<libc::pollfd>,
}

impl Poller {
    /// With no descriptor, it only sleeps.
    pub fn new(descriptors: impl IntoIterator<Item = RawFd>) -> Self {
        let entry = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
        Self { entries: descriptors.into_iter().map(entry).collect() }
    }

    pub fn wait(&mut self, patience: Duration) {
        // SAFETY: the pointer and the length describe `entries`.
        unsafe {
            libc::poll(self.entries.as_mut_ptr(), self.entries.len() as libc::nfds_t, patience.as_millis() as i32)
        };
        // A descriptor that has hung up would end every later wait at once.
        self.entries.retain(|entry| entry.revents & libc::POLLHUP == 0);
    }
}
