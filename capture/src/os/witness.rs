//! Tells a signal to the whole process group from one to the recorder alone.
//!
//! The kernel says who sent a signal, but not to whom. So an idle process in the recorder's group blocks all signals,
//! and any that is pending there was sent to the group. That process is `cat` rather than a fork of the recorder,
//! which `pkill emberline` and `pidof emberline` would find as well.
#![allow(unsafe_code)]

use super::inherited;
use super::process::{field_in, read_text};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

pub struct Witness(Child);

impl Witness {
    /// `None` where there is no `cat`.
    pub fn start() -> Option<Self> {
        ["/bin/cat", "cat"].into_iter().find_map(Self::run)
    }

    fn run(program: &str) -> Option<Self> {
        let mut command = Command::new(program);
        // It waits on a pipe, so that it ends with the recorder even if that is killed.
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let block = || {
            inherited::block_all_signals();
            Ok(())
        };
        // SAFETY: the closure makes one system call, and does not allocate.
        unsafe { command.pre_exec(block) };
        command.spawn().ok().map(Self)
    }

    /// Whether it has been sent a signal since it started.
    pub fn has_seen(&self, signal: i32) -> bool {
        let status = read_text(&format!("/proc/{}/status", self.0.id())).unwrap_or_default();
        let pending = field_in(&status, "ShdPnd").and_then(|set| u64::from_str_radix(set, 16).ok());
        pending.is_some_and(|pending| pending & inherited::bit_of(signal) != 0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
