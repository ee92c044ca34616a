//! ptrace(2). The kernel takes these requests only from the very thread that seized the tracee.
#![allow(unsafe_code)]

use std::io;

/// The register sets of `PTRACE_GETREGSET`.
pub const GENERAL_REGISTERS: usize = libc::NT_PRSTATUS as usize;
pub const FLOAT_REGISTERS: usize = libc::NT_PRFPREG as usize;

/// What has become of a traced thread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Report {
    /// A signal is about to be delivered, unless the tracer holds it back.
    Signal(i32),
    /// Job control has stopped its process.
    JobStop,
    /// It is new, was interrupted, or has been continued after a job stop.
    Paused,
    /// It has started a thread or a process.
    Spawned,
    /// It runs another program now.
    Exec,
    Ended,
}

impl Report {
    fn of(status: i32) -> Self {
        if !libc::WIFSTOPPED(status) {
            return Self::Ended;
        }
        match (status >> 16, libc::WSTOPSIG(status)) {
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Paused,
            (libc::PTRACE_EVENT_STOP, _) => Self::JobStop,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            _ => Self::Spawned,
        }
    }
}

fn request(request: u32, tid: i32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: where a request takes `data` for a pointer, the callers below pass a buffer of the size that it uses.
    let result = unsafe { libc::syscall(libc::SYS_ptrace, request as usize, tid as usize, address, data) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Traces a thread and all that it starts, without stopping it.
pub fn seize(tid: i32) -> io::Result<()> {
    let options =
        libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACEEXEC;
    request(libc::PTRACE_SEIZE, tid, 0, options as usize)
}

// The next four fail only for a thread that was killed meanwhile, whose end is reported next.

/// Lets a stopped thread go on, delivering the signal if there is one.
pub fn resume(tid: i32, signal: Option<i32>) -> bool {
    request(libc::PTRACE_CONT, tid, 0, signal.unwrap_or(0) as usize).is_ok()
}

/// Leaves a thread in its job stop until its process is continued.
pub fn listen(tid: i32) -> bool {
    request(libc::PTRACE_LISTEN, tid, 0, 0).is_ok()
}

pub fn interrupt(tid: i32) -> bool {
    request(libc::PTRACE_INTERRUPT, tid, 0, 0).is_ok()
}

pub fn detach(tid: i32, signal: Option<i32>) -> bool {
    request(libc::PTRACE_DETACH, tid, 0, signal.unwrap_or(0) as usize).is_ok()
}

/// The next traced thread that has something to report. `None` if there is none now, or no tracee at all.
///
/// The end of `child` is reported again and again, since it is left for its parent to collect.
pub fn next_report(child: i32, may_wait: bool) -> Option<(i32, Report)> {
    let whose = libc::__WALL | libc::__WNOTHREAD;
    let patience = if may_wait { 0 } else { libc::WNOHANG };
    // SAFETY: all zeros is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: `info` is a valid place for the result.
    while unsafe { libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOWAIT | whose | patience) } != 0 {
        if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return None;
        }
    }
    // SAFETY: `waitid` has set this field, or left it zero.
    let tid = unsafe { info.si_pid() };
    if tid == 0 {
        return None;
    }
    if tid == child && info.si_code != libc::CLD_TRAPPED {
        return Some((child, Report::Ended));
    }
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    if unsafe { libc::waitpid(tid, &mut status, whose) } <= 0 {
        return None;
    }
    Some((tid, Report::of(status)))
}

/// What one thread has to report, without waiting.
pub fn report_of(tid: i32) -> Option<Report> {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    match unsafe { libc::waitpid(tid, &mut status, libc::__WALL | libc::WNOHANG) } {
        0 => None,
        ..0 => Some(Report::Ended),
        _ => Some(Report::of(status)),
    }
}

/// The `si_code` of the signal that a thread has stopped for.
pub fn signal_code(tid: i32) -> Option<i32> {
    // SAFETY: all zeros is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    request(libc::PTRACE_GETSIGINFO, tid, 0, (&raw mut info).expose_provenance()).ok()?;
    Some(info.si_code)
}

pub fn register_set<const WORDS: usize>(tid: i32, set: usize) -> Option<[u64; WORDS]> {
    let mut words = [0; WORDS];
    let mut buffer = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
    request(libc::PTRACE_GETREGSET, tid, set, (&raw mut buffer).expose_provenance()).ok()?;
    Some(words)
}

/// Reads a word of the thread's `struct user`.
pub fn peek_user(tid: i32, offset: usize) -> io::Result<u64> {
    let mut word = 0u64;
    request(libc::PTRACE_PEEKUSER, tid, offset, (&raw mut word).expose_provenance())?;
    Ok(word)
}

pub fn poke_user(tid: i32, offset: usize, word: u64) -> io::Result<()> {
    request(libc::PTRACE_POKEUSER, tid, offset, word as usize)
}
