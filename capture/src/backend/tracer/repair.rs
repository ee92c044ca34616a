//! Undoes what being traced does to a system call.
//!
//! A traced thread is woken by our interrupts, and by signals that it ignores, which the kernel would otherwise have
//! dropped. Most calls are then restarted by the kernel. The others would return `EINTR`, or too few bytes.

use super::context::{Context, x86};
use super::stub::{ERESTARTNOHAND, Stub};
use crate::os::clock::monotonic_ns;
use crate::os::process::{self, Schedule, Status};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

/// The calls that give `EINTR` even where no handler runs. See "Interruption of system calls" in signal(7). `close` can
/// give it too, but must never be repeated.
const NOT_RESTARTED: [i64; 21] = [
    EPOLL_WAIT,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
    libc::SYS_rt_sigtimedwait,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
    libc::SYS_accept,
    libc::SYS_accept4,
    libc::SYS_connect,
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_recvmmsg,
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
];
/// The calls that a signal can end when they are partly done, and that we cannot continue.
const NOT_CONTINUED: [i64; 10] = [
    libc::SYS_writev,
    libc::SYS_sendmsg,
    libc::SYS_sendmmsg,
    libc::SYS_recvmmsg,
    libc::SYS_sendfile,
    libc::SYS_splice,
    libc::SYS_copy_file_range,
    libc::SYS_getrandom,
    libc::SYS_io_getevents,
    libc::SYS_io_uring_enter,
];
/// Its number on x86-64; newer CPUs have no such call.
const EPOLL_WAIT: i64 = 232;
/// The major number of `/dev/zero`, `/dev/urandom` and their kin, which only a signal makes give less than is asked.
const MEMORY_DEVICES: u32 = 1;
const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

/// An `epoll_wait` that was restarted, and so began its time-out anew.
#[derive(Clone, Copy)]
pub struct Restarted {
    stack_pointer: u64,
    /// How often the thread had been put on a CPU.
    runs: u64,
    deadline_ns: u64,
}

/// Makes a call that failed with `EINTR` start again. If a handler runs after all, the kernel turns that back into `EINTR`.
pub fn restart(context: &mut Context, earlier: &mut Option<Restarted>) {
    let Some(number) = context.system_call() else { return };
    if context.result() != -i64::from(libc::EINTR) || !NOT_RESTARTED.contains(&number) {
        return;
    }
    let has_timed_out = [EPOLL_WAIT, libc::SYS_epoll_pwait].contains(&number) && has_timed_out(context, earlier);
    context.set(x86::RAX, if has_timed_out { 0 } else { -ERESTARTNOHAND as u64 });
}

/// Without this, a steady flow of ignored signals would keep a time-out from ever running out.
fn has_timed_out(context: &Context, earlier: &mut Option<Restarted>) -> bool {
    let Ok(timeout_ms) = u64::try_from(context.get(x86::R10) as i32) else { return false };
    let Some(schedule) = Schedule::of(context.tid) else { return false };
    let now_ns = monotonic_ns();
    let stack_pointer = context.get(x86::RSP);
    // Within one call, the thread runs once to go back to sleep, and once to stop here.
    let deadline_ns = match *earlier {
        Some(call) if call.stack_pointer == stack_pointer && schedule.runs <= call.runs + 2 => call.deadline_ns,
        _ => now_ns + timeout_ms * 1_000_000,
    };
    let has_timed_out = now_ns >= deadline_ns;
    *earlier = (!has_timed_out).then_some(Restarted { stack_pointer, runs: schedule.runs, deadline_ns });
    has_timed_out
}

/// Makes a read or write that was cut short go on, unless the program would have seen that happen anyway.
/// `signal` is the one that is about to be delivered, if one is.
pub fn complete_transfer(context: &mut Context, signal: Option<i32>) {
    let Some(number) = context.system_call() else { return };
    let Ok(done) = u64::try_from(context.result()) else { return };
    if done == 0 || done >= context.get(x86::RDX) || !is_cut_only_by_signals(context, number) {
        return;
    }
    let Some(status) = Status::of(context.tid) else { return };
    let is_unseen = |signal| status.ignores(signal) || IGNORED_BY_DEFAULT.contains(&signal) && !status.catches(signal);
    if signal.is_none_or(is_unseen)
        && !status.has_shadow_stack()
        && let Some(stub) = Stub::install(context.tid)
    {
        stub.continue_transfer(context, number, done);
    }
}

fn is_cut_only_by_signals(context: &Context, number: i64) -> bool {
    let file = || process::open_file(context.tid, context.get(x86::RDI) as i32);
    match number {
        // One that does not block gives `EAGAIN` when it is continued, which leaves the sum as it was.
        libc::SYS_write | libc::SYS_sendto => file().is_some_and(|file| !file.is_file()),
        libc::SYS_read => {
            file().is_some_and(|file| file.file_type().is_char_device() && libc::major(file.rdev()) == MEMORY_DEVICES)
        }
        _ => false,
    }
}

/// Whether the thread is in a call that an interrupt can cut short, and that [`complete_transfer`] cannot continue.
pub fn is_beyond_repair(context: &Context) -> bool {
    let waits_for_all = |flags: usize| context.get(flags) & libc::MSG_WAITALL as u64 != 0;
    match context.system_call() {
        Some(libc::SYS_recvfrom) => waits_for_all(x86::R10),
        Some(libc::SYS_recvmsg) => waits_for_all(x86::RDX),
        Some(number) => NOT_CONTINUED.contains(&number),
        None => false,
    }
}
