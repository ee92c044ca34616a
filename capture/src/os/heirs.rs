//! Finds out whether a text that a command had in its environment lives on in any process.

use super::process::{self, Stat, Status};
use super::{clock, machine};

const NS_A_TICK: u64 = 10_000_000;

/// The present, in the unit in which `/proc` gives the start of a process.
pub fn now_ticks() -> u64 {
    clock::boot_ns() / NS_A_TICK
}

/// Whether a process that started at or after a time may have the text in its environment. A doubt counts as yes.
pub fn exist(text: &[u8], since_ticks: u64) -> bool {
    // A daemon can fork and end between the listing and the reading. Its child is then in the second listing.
    (0..2).any(|_| process::all().into_iter().any(|pid| may_be_heir(pid, text, since_ticks)))
}

fn may_be_heir(pid: i32, text: &[u8], since_ticks: u64) -> bool {
    if Stat::of_process(pid).is_none_or(|stat| stat.started_ticks() < since_ticks) {
        return false;
    }
    let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    if environment.contains(&b'=') {
        return memchr::memmem::find(&environment, text).is_some();
    }
    // It may not be read, or a server has moved it to make room for its title.
    let user = Status::of(pid).and_then(|status| status.real_user());
    process::has_memory(pid) && user == Some(machine::own_user())
}
