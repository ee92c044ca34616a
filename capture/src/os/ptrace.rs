//! ptrace(2). The kernel takes these requests only from the very thread that seized the tracee.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

const OPTIONS: i32 =
    libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACEEXEC;
/// Ends the tracing thread's wait. It is ignored by default, so a command that loses `SIG_IGN` for it loses nothing.
const WAKE_SIGNAL: i32 = libc::SIGURG;
const SUSPENSION_DELAY_MS: i32 = 50;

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
    /// It is about to be taken apart. Only a thread for which that was asked stops here.
    Ending,
    /// It has ended, and is reported again until it is reaped.
    Ended,
}

impl Report {
    /// From the `si_status` of a stop, which has the event above the signal.
    fn of(status: i32) -> Self {
        match (status >> 8, status & 0xff) {
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Self::Paused,
            (libc::PTRACE_EVENT_STOP, _) => Self::JobStop,
            (libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (libc::PTRACE_EVENT_EXIT, _) => Self::Ending,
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
    request(libc::PTRACE_SEIZE, tid, 0, OPTIONS as usize)
}

/// Has a stopped thread report [`Report::Ending`].
pub fn report_ending(tid: i32) {
    let options = OPTIONS | libc::PTRACE_O_TRACEEXIT;
    let _ = request(libc::PTRACE_SETOPTIONS, tid, 0, options as usize);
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

pub enum Next {
    Report(i32, Report),
    /// There is none now, or the wait was ended by [`wake`].
    Nothing,
    NoTracee,
}

/// The next traced thread that has something to report. A stop is reported again until the thread is resumed, or until
/// [`acknowledge`].
pub fn next_report(may_wait: bool) -> Next {
    wait(libc::P_ALL, 0, may_wait)
}

/// What one thread has to report, without waiting.
pub fn report_of(tid: i32) -> Next {
    wait(libc::P_PID, tid, false)
}

fn wait(kind: libc::idtype_t, tid: i32, may_wait: bool) -> Next {
    let flags =
        libc::WEXITED | libc::WNOWAIT | libc::__WALL | libc::__WNOTHREAD | if may_wait { 0 } else { libc::WNOHANG };
    // SAFETY: all zeros is a valid `siginfo_t`.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: `info` is a valid place for the result.
    if unsafe { libc::waitid(kind, tid as libc::id_t, &mut info, flags) } != 0 {
        let was_woken = io::Error::last_os_error().kind() == io::ErrorKind::Interrupted;
        return if was_woken { Next::Nothing } else { Next::NoTracee };
    }
    // SAFETY: `waitid` has set this field, or left it zero.
    let tid = unsafe { info.si_pid() };
    if tid == 0 {
        return Next::Nothing;
    }
    if info.si_code != libc::CLD_TRAPPED && info.si_code != libc::CLD_STOPPED {
        return Next::Report(tid, Report::Ended);
    }
    // SAFETY: `waitid` sets this field for a stop.
    Next::Report(tid, Report::of(unsafe { info.si_status() }))
}

/// Keeps a thread's stop from being reported again. The kernel then forgets the signal that it stopped for, so the
/// program loses that signal if the recorder is killed before it resumes the thread.
pub fn acknowledge(tid: i32) {
    // Without `WEXITED`, a thread that was killed meanwhile is not reaped by this.
    let flags = libc::WSTOPPED | libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: all zeros is a valid `siginfo_t`, and so `info` is a valid place for the result.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_PID, tid as libc::id_t, &mut info, flags);
    }
}

/// Lets the parent of a thread that has ended hear of it.
pub fn reap(tid: i32) {
    // SAFETY: no status is asked for.
    unsafe { libc::waitpid(tid, std::ptr::null_mut(), libc::__WALL | libc::__WNOTHREAD | libc::WNOHANG) };
}

/// To be called before [`wake`].
pub fn prepare_waking() -> io::Result<()> {
    extern "C" fn do_nothing(_: i32) {}
    // SAFETY: all zeros is a valid `sigaction` without `SA_RESTART`, and the handler is safe anywhere.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = do_nothing as extern "C" fn(i32) as usize;
        if libc::sigaction(WAKE_SIGNAL, &action, std::ptr::null_mut()) != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

/// Makes Ctrl-Z stop the recorder a moment after its tracees. A stopped tracer delivers no signal, so an editor's
/// handler could otherwise not restore the terminal before the shell takes it back.
pub fn delay_own_suspension() {
    static IS_CONTINUED: AtomicBool = AtomicBool::new(false);
    extern "C" fn note_continuation(_: i32) {
        IS_CONTINUED.store(true, Ordering::Relaxed);
    }
    extern "C" fn suspend_soon(_: i32) {
        IS_CONTINUED.store(false, Ordering::Relaxed);
        // SAFETY: each call is async-signal-safe, the set is a valid place, and `errno` is put back.
        unsafe {
            let errno = *libc::__errno_location();
            libc::poll(std::ptr::null_mut(), 0, SUSPENSION_DELAY_MS);
            if !IS_CONTINUED.load(Ordering::Relaxed) {
                libc::signal(libc::SIGTSTP, libc::SIG_DFL);
                libc::raise(libc::SIGTSTP);
                set_blocked(libc::SIGTSTP, false);
                libc::signal(libc::SIGTSTP, suspend_soon as extern "C" fn(i32) as usize);
            }
            *libc::__errno_location() = errno;
        }
    }
    // SAFETY: both handlers are safe anywhere. A signal that was ignored is ignored again.
    unsafe {
        libc::signal(libc::SIGCONT, note_continuation as extern "C" fn(i32) as usize);
        if libc::signal(libc::SIGTSTP, suspend_soon as extern "C" fn(i32) as usize) == libc::SIG_IGN {
            libc::signal(libc::SIGTSTP, libc::SIG_IGN);
        }
    }
}

/// Lets the calling thread be woken, although the process may have been started with that signal blocked. It is kept
/// from the handler that delays a suspension, since it has work to do meanwhile.
pub fn become_tracing_thread() {
    set_blocked(WAKE_SIGNAL, false);
    set_blocked(libc::SIGTSTP, true);
    ask_for_short_slices();
}

/// From Linux 6.12 on, a thread with a shorter slice need not wait for that of a busy one to end. Its share of the CPU
/// stays the same. Older kernels ignore the request. See sched_setattr(2).
fn ask_for_short_slices() {
    const SHORTEST_SLICE_NS: u64 = 100_000;
    // SAFETY: all zeros is a valid `sched_attr`, and both calls are given its true size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size_of_val(&attributes), 0) == 0 {
            attributes.sched_runtime = SHORTEST_SLICE_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

fn set_blocked(signal: i32, is_blocked: bool) {
    let change = if is_blocked { libc::SIG_BLOCK } else { libc::SIG_UNBLOCK };
    // SAFETY: the set is a valid place, and then a valid argument.
    unsafe {
        let mut signals: libc::sigset_t = std::mem::zeroed();
        libc::sigaddset(&mut signals, signal);
        libc::pthread_sigmask(change, &signals, std::ptr::null_mut());
    }
}

/// Ends the [`next_report`] that a thread is waiting in, if it is in one.
pub fn wake(thread: &JoinHandle<()>) {
    // SAFETY: a thread that has not been joined is still valid, even if it has ended.
    unsafe { libc::pthread_kill(thread.as_pthread_t(), WAKE_SIGNAL) };
}

pub fn own_cpu() -> i32 {
    // SAFETY: it takes no arguments.
    unsafe { libc::sched_getcpu() }
}

pub fn own_tid() -> i32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::gettid() }
}

/// At [`Report::Exec`], the id that the thread had when it made the call.
pub fn former_tid(tid: i32) -> Option<i32> {
    let mut message = 0u64;
    request(libc::PTRACE_GETEVENTMSG, tid, 0, (&raw mut message).expose_provenance()).ok()?;
    Some(message as i32)
}

/// Part of a `siginfo_t`.
pub struct SignalInfo {
    pub number: i32,
    pub code: i32,
    /// These two mean something only for the signal of a timer.
    pub timer: i32,
    /// How many further intervals ran out before the signal was taken.
    pub overruns: u32,
    /// What the signal of a timer, or a queued one, carries.
    pub value: u64,
}

type RawSignalInfo = [u64; 16];

impl SignalInfo {
    fn of(raw: &RawSignalInfo) -> Self {
        Self {
            number: raw[0] as i32,
            code: raw[1] as i32,
            timer: raw[2] as i32,
            overruns: (raw[2] >> 32) as u32,
            value: raw[3],
        }
    }
}

/// The signal that a thread has stopped for.
pub fn signal_info(tid: i32) -> Option<SignalInfo> {
    let mut raw: RawSignalInfo = [0; 16];
    request(libc::PTRACE_GETSIGINFO, tid, 0, raw.as_mut_ptr().expose_provenance()).ok()?;
    Some(SignalInfo::of(&raw))
}

/// Sends one thread a signal that carries a value. See rt_tgsigqueueinfo(2).
pub fn queue_signal(pid: i32, tid: i32, signal: i32, value: u64) {
    let mut raw: RawSignalInfo = [0; 16];
    raw[0] = signal as u64;
    raw[1] = u64::from(libc::SI_QUEUE as u32);
    raw[3] = value;
    // SAFETY: `raw` has the size of a `siginfo_t`, and is only read.
    unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, tid, signal, raw.as_ptr()) };
}

/// The first few signals that wait for this very thread.
pub fn pending_signals(tid: i32) -> Vec<SignalInfo> {
    let mut raw = [RawSignalInfo::default(); 8];
    let wanted = libc::ptrace_peeksiginfo_args { off: 0, flags: 0, nr: raw.len() as i32 };
    let wanted_address = (&raw const wanted).expose_provenance();
    if request(libc::PTRACE_PEEKSIGINFO, tid, wanted_address, raw.as_mut_ptr().expose_provenance()).is_err() {
        return Vec::new();
    }
    raw.iter().map(SignalInfo::of).take_while(|signal| signal.number != 0).collect()
}

/// Bit zero is signal one.
pub fn signal_mask(tid: i32) -> Option<u64> {
    let mut mask = 0u64;
    request(libc::PTRACE_GETSIGMASK, tid, size_of_val(&mask), (&raw mut mask).expose_provenance()).ok()?;
    Some(mask)
}

pub fn set_signal_mask(tid: i32, mask: u64) {
    let _ = request(libc::PTRACE_SETSIGMASK, tid, size_of_val(&mask), (&raw const mask).expose_provenance());
}

/// `None` also if the thread's set has another size, as that of a 32-bit one has.
pub fn register_set<const WORDS: usize>(tid: i32, set: usize) -> Option<[u64; WORDS]> {
    let mut words = [0; WORDS];
    let mut buffer = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
    request(libc::PTRACE_GETREGSET, tid, set, (&raw mut buffer).expose_provenance()).ok()?;
    (buffer.iov_len == size_of_val(&words)).then_some(words)
}

pub fn set_register_set<const WORDS: usize>(tid: i32, set: usize, mut words: [u64; WORDS]) {
    let mut buffer = libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
    let _ = request(libc::PTRACE_SETREGSET, tid, set, (&raw mut buffer).expose_provenance());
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
