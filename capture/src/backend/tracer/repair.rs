//! Undoes what being traced does to a system call.
//!
//! A traced thread is woken by our interrupts, and by signals that it ignores, which the kernel would otherwise have
//! dropped. Most calls are then restarted by the kernel. The others would return `EINTR`, or too few bytes.

use super::context::{Context, x86};
use super::stub::{Argument, ERESTARTNOHAND, REDONE, Redo, Stub};
use super::transfers;
use crate::os::clock::monotonic_ns;
use crate::os::process::Status;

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
/// Its number on x86-64; newer CPUs have no such call.
const EPOLL_WAIT: i64 = 232;
const IGNORED_BY_DEFAULT: [i32; 4] = [libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH];

/// What is known of the repairs to one thread's calls.
#[derive(Default)]
pub struct Repairs {
    /// That of the `epoll_wait` which was last redone.
    deadline_ns: Option<u64>,
    /// The one in which a call was last redone.
    stub: Option<Stub>,
    /// Whether this stop is in that call.
    is_undone: bool,
}

impl Repairs {
    /// To be called first at a stop, so that nothing else meets the thread in the middle of a repair.
    pub fn undo(&mut self, context: &mut Context) {
        self.is_undone = self.stub.is_some_and(|stub| stub.undo(context));
    }

    /// Makes a call that was cut short go on, unless the program would have seen that happen anyway. `signal` is the one
    /// that is about to be delivered, if one is. `asleep_since_ns` gives a time at which the call had begun, if it can.
    pub fn repair(
        &mut self,
        context: &mut Context,
        signal: Option<i32>,
        asleep_since_ns: impl FnOnce() -> Option<u64>,
    ) {
        let Some(number) = context.system_call() else { return };
        if context.is_restarting() {
            return;
        }
        if ![-i64::from(libc::EINTR), -ERESTARTNOHAND].contains(&context.result()) {
            if let Some(rest) = transfers::rest_of(context, number) {
                self.redo(context, signal, &rest);
            }
            return;
        }
        if !NOT_RESTARTED.contains(&number) {
            return;
        }
        // If a handler runs after all, the kernel turns this back into `EINTR`.
        context.set(x86::RAX, -ERESTARTNOHAND as u64);
        if [EPOLL_WAIT, libc::SYS_epoll_pwait].contains(&number)
            && let Some(left_ms) = self.time_left_ms(context, asleep_since_ns)
        {
            let mut arguments = REDONE.map(|register| Argument::Value(context.get(register)));
            arguments[3] = Argument::Value(left_ms);
            self.redo(context, signal, &Redo { done: 0, arguments, data: Vec::new() });
        }
    }

    /// What is left of an `epoll_wait`'s time-out, which would otherwise begin anew. `None` if it has none.
    fn time_left_ms(&mut self, context: &Context, asleep_since_ns: impl FnOnce() -> Option<u64>) -> Option<u64> {
        let timeout_ms = u64::try_from(context.get(x86::R10) as i32).ok()?;
        let now_ns = monotonic_ns();
        let deadline_ns = match self.deadline_ns {
            Some(deadline_ns) if self.is_undone => deadline_ns,
            _ => asleep_since_ns().unwrap_or(now_ns) + timeout_ms * 1_000_000,
        };
        self.deadline_ns = Some(deadline_ns);
        Some(deadline_ns.saturating_sub(now_ns).div_ceil(1_000_000))
    }

    fn redo(&mut self, context: &mut Context, signal: Option<i32>, redo: &Redo) {
        let Some(status) = Status::of(context.tid) else { return };
        let is_unseen =
            |signal| status.ignores(signal) || IGNORED_BY_DEFAULT.contains(&signal) && !status.catches(signal);
        if signal.is_none_or(is_unseen)
            && !status.has_shadow_stack()
            && let Some(stub) = Stub::install(context.tid)
            && stub.redo(context, redo)
        {
            self.stub = Some(stub);
        }
    }
}
