//! A timer that signals the thread that made it. See timer_create(2).
#![allow(unsafe_code)]

use std::io;

pub struct Alarm(libc::timer_t);

impl Alarm {
    pub fn new(signal: i32) -> io::Result<Self> {
        // SAFETY: all zeros is a valid `sigevent`, and `timer` is a valid place for the result.
        unsafe {
            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_signo = signal;
            event.sigev_notify_thread_id = libc::gettid();
            let mut timer = std::ptr::null_mut();
            if libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(Self(timer))
        }
    }

    /// It rings once.
    pub fn set(&self, delay_ns: u64) {
        let time = |ns: u64| libc::timespec { tv_sec: (ns / 1_000_000_000) as _, tv_nsec: (ns % 1_000_000_000) as _ };
        let setting = libc::itimerspec { it_interval: time(0), it_value: time(delay_ns) };
        // SAFETY: the timer lives as long as `self`, and the old setting is not asked for.
        unsafe { libc::timer_settime(self.0, 0, &setting, std::ptr::null_mut()) };
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        // SAFETY: the timer is ours, and is not used again.
        unsafe { libc::timer_delete(self.0) };
    }
}
