//! What the recorder inherited and has since changed for its own needs. A command gets it back as it was.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::OnceLock;

const LAST_SIGNAL: i32 = 64;

/// One bit for each signal, as the kernel takes it.
type SignalSet = u64;

/// The kernel's `struct sigaction`. The C library's calls are not used, since they hide the two signals that it keeps
/// for its threads.
#[derive(Default)]
#[repr(C)]
struct Action {
    handler: libc::sighandler_t,
    flags: u64,
    restorer: usize,
    mask: SignalSet,
}

struct Inherited {
    ignored: SignalSet,
    blocked: SignalSet,
    open_files: Option<libc::rlimit>,
}

static AT_START: OnceLock<Inherited> = OnceLock::new();

/// The loader calls this before `main`, which would be too late: by then Rust's runtime ignores SIGPIPE.
#[used]
// SAFETY: the section holds pointers to functions, and this function needs nothing that `main` sets up.
#[unsafe(link_section = ".init_array")]
static REMEMBER: extern "C" fn() = remember;

extern "C" fn remember() {
    let mut ignored = 0;
    for signal in 1..=LAST_SIGNAL {
        if exchange_action(signal, None).handler == libc::SIG_IGN {
            ignored |= bit_of(signal);
        }
    }
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    let has_limit = unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) } == 0;
    let blocked = change_mask(libc::SIG_BLOCK, 0);
    AT_START.get_or_init(|| Inherited { ignored, blocked, open_files: has_limit.then_some(limit) });
}

pub fn was_ignored(signal: i32) -> bool {
    AT_START.get().is_some_and(|inherited| inherited.ignored & bit_of(signal) != 0)
}

/// For a child before its `exec`. It makes only system calls, and so is safe after a fork.
pub fn restore() {
    let Some(inherited) = AT_START.get() else { return };
    for signal in 1..=LAST_SIGNAL {
        let handler = if was_ignored(signal) { libc::SIG_IGN } else { libc::SIG_DFL };
        exchange_action(signal, Some(&Action { handler, ..Action::default() }));
    }
    change_mask(libc::SIG_SETMASK, inherited.blocked);
    if let Some(limit) = &inherited.open_files {
        // SAFETY: `limit` is a valid argument.
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, limit) };
    }
}

/// For a child before its `exec`, like [`restore`].
pub fn block_all_signals() {
    change_mask(libc::SIG_SETMASK, SignalSet::MAX);
}

pub fn bit_of(signal: i32) -> SignalSet {
    1 << (signal - 1)
}

/// Gives the old action. The kernel refuses a new one for SIGKILL and SIGSTOP, which does no harm.
fn exchange_action(signal: i32, new: Option<&Action>) -> Action {
    let new = new.map_or(ptr::null(), ptr::from_ref);
    let mut old = Action::default();
    // SAFETY: each pointer is null or to the kernel's structure, and no caller installs a function as the handler.
    unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, new, &raw mut old, size_of::<SignalSet>()) };
    old
}

/// Gives the old mask.
fn change_mask(how: i32, signals: SignalSet) -> SignalSet {
    let mut old = 0;
    // SAFETY: both pointers are to sets of the size that is claimed.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, how, &raw const signals, &raw mut old, size_of::<SignalSet>()) };
    old
}
