//! Tells waits apart by their stacks. To the kernel, a lock, a join, a condition and an idle pool are all one futex.

use super::streams::outermost;
use emberline_shared::analysis::{Kind, classify};
use emberline_shared::profile::*;
use emberline_shared::text::names;

/// What a wait is for, by a part of the name of a kernel function on its stack. The first that is there decides.
const KERNEL_SIGNS: [(&[&str], WaitKind); 7] = [
    (&["page_fault", "do_mem_abort"], WaitKind::PageFault),
    (&["futex"], WaitKind::Lock),
    (&["nanosleep"], WaitKind::Sleep),
    (&["pipe_read", "pipe_write", "tty_read"], WaitKind::Pipe),
    (&["sock_", "inet_", "tcp_", "unix_"], WaitKind::Network),
    (&["do_wait", "kernel_clone"], WaitKind::Child),
    (&["io_schedule", "fsync", "jbd2"], WaitKind::Disk),
];

/// What a wait on a futex is for, by the end of the name of a function on its stack. The outermost decides, since a
/// runtime builds its locks and joins on conditions. None of these calls the user's code.
const FUTEX_SIGNS: [(&str, WaitKind); 5] = [
    (
        "pthread_join pthread_clockjoin_ex pthread_timedjoin_np Thread.join Thread#join Thread#value Thread.Join \
         _wait_for_tstate_lock Threads::destroy_vm",
        WaitKind::Join,
    ),
    ("Thread.sleep Thread.Sleep Kernel#sleep JVM_Sleep JVM_SleepNanos", WaitKind::Sleep),
    (
        "pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock pthread_rwlock_rdlock pthread_rwlock_wrlock \
         lll_lock_wait lll_lock_wait_private ::lock_contended ::read_contended ::write_contended ::lock_slow \
         ::lock_shared_slow ::lock_exclusive_slow runtime.lock2 ObjectMonitor::enter ReentrantLock.lock \
         ReentrantLock.lockInterruptibly $WriteLock.lock $ReadLock.lock take_gil",
        WaitKind::Lock,
    ),
    (
        "Condvar::wait Condvar::wait_timeout Condvar::wait_until_internal Parker::park Parker::park_timeout \
         Condition.wait ConditionVariable#wait Queue#pop Object.wait ConditionObject.await Monitor.Wait",
        WaitKind::Condition,
    ),
    ("runtime.stopm runtime.stoplockedm runtime.sysmon runtime.templateThread", WaitKind::Idle),
];
/// Python and Ruby wait in these for their global lock too, which is contention.
const NATIVE_CONDITIONS: &str = "pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait pthread_barrier_wait";

/// What each stack says of a wait on it.
pub struct Signs {
    by_kernel: Table<StackId, Option<WaitKind>>,
    by_library: Table<StackId, Option<WaitKind>>,
    by_condition: Table<StackId, Option<()>>,
    by_script: Table<StackId, Option<()>>,
    /// Whether any frame is the user's, or may be.
    by_own_code: Table<StackId, Option<()>>,
}

impl Signs {
    pub fn of(profile: &Profile) -> Self {
        let kinds = classify::kinds(profile);
        // glibc's functions have versions, and its inner names for them more underscores or a width.
        let plain = profile.functions.map(|function| {
            let name = names::generic(profile.strings.get(function.name));
            name.split('@').next().unwrap_or_default().trim_end_matches("64").to_string()
        });
        let is_listed = |function: FunctionId, list: &str| list.split(' ').any(|end| plain[function].ends_with(end));
        let is_script = |function: FunctionId| {
            let file = profile.functions[function].file.map(|file| &profile.files[file].path);
            file.is_some_and(|path| path.ends_with(".py") || path.ends_with(".rb"))
        };
        let may_be_own = |function: FunctionId| {
            kinds[function] == Kind::Mine || matches!(profile.functions[function].role, Role::Cut | Role::NoStack)
        };
        Self {
            by_kernel: outermost(profile, |function| kernel_sign(profile, function)),
            by_library: outermost(profile, |function| {
                FUTEX_SIGNS.iter().find(|(list, _)| is_listed(function, list)).map(|&(_, kind)| kind)
            }),
            by_condition: outermost(profile, |function| is_listed(function, NATIVE_CONDITIONS).then_some(())),
            by_script: outermost(profile, |function| is_script(function).then_some(())),
            by_own_code: outermost(profile, |function| may_be_own(function).then_some(())),
        }
    }

    /// `seen` is what the system call showed. A helper is any thread but its process's first.
    pub fn kind_of(&self, seen: WaitKind, stack: StackId, is_helper: bool) -> WaitKind {
        let seen = if seen == WaitKind::Unknown { self.by_kernel[stack].unwrap_or(seen) } else { seen };
        let is_runtimes_own = is_helper && self.by_own_code[stack].is_none();
        let is_condition = self.by_condition[stack].is_some() && self.by_script[stack].is_none();
        match (seen, self.by_library[stack]) {
            (WaitKind::Lock | WaitKind::Sleep, Some(WaitKind::Idle)) => WaitKind::Idle,
            (WaitKind::Lock, Some(WaitKind::Condition) | None) if is_runtimes_own => WaitKind::Idle,
            (WaitKind::Lock, Some(kind)) => kind,
            (WaitKind::Lock, None) if is_condition => WaitKind::Condition,
            _ => seen,
        }
    }
}

fn kernel_sign(profile: &Profile, function: FunctionId) -> Option<WaitKind> {
    if profile.functions[function].space != Space::Kernel {
        return None;
    }
    let name = profile.function_name(function);
    KERNEL_SIGNS.iter().find(|(parts, _)| parts.iter().any(|part| name.contains(part))).map(|&(_, class)| class)
}
