//! Why the kernel refuses perf events, and what cures it.

use super::Scope;
use crate::model::Failure;
use crate::os::machine;
use emberline_shared::quality::FailureCause;
use std::io;

pub const CONTAINER_CURE: &str = "start the container with `--cap-add PERFMON` (Docker before 23: `--security-opt \
    seccomp=unconfined`; Kubernetes: add PERFMON to securityContext.capabilities)";

/// One for notices, and two clocks.
const USUAL_EVENTS_A_CPU: usize = 3;
/// Room for what the recorder opens beside its events: pipes, the spool and binaries.
const OTHER_FILES: u64 = 64;

/// What stands between this user and perf events.
struct Surroundings {
    /// `None` where the kernel has no such setting.
    paranoid: Option<i64>,
    is_filtered: bool,
    is_container: bool,
}

impl Surroundings {
    fn here() -> Self {
        Self {
            paranoid: machine::setting("kernel/perf_event_paranoid"),
            is_filtered: machine::filters_system_calls(),
            is_container: machine::is_container(),
        }
    }

    /// Docker's filter answers EPERM. The paranoid setting and the security modules answer EACCES, so a filter that
    /// lets the call through is not to blame for those.
    fn is_blocked_by_filter(&self, error: &io::Error) -> bool {
        error.raw_os_error() == Some(libc::EPERM) && (self.is_filtered || self.is_container)
    }
}

pub fn of_open(error: &io::Error) -> Failure {
    explain_open(error, &Surroundings::here())
}

/// Watching others takes more rights than watching one's own child. `tid` is the thread that was refused, if one was.
pub(super) fn of_scope(scope: &Scope, tid: Option<i32>, error: &io::Error) -> Failure {
    let surroundings = Surroundings::here();
    let code = error.raw_os_error();
    let is_only_this_scope = matches!(code, Some(libc::EACCES | libc::EPERM))
        && surroundings.paranoid < Some(3)
        && !surroundings.is_blocked_by_filter(error);
    match scope {
        Scope::Processes(pids) if code == Some(libc::ESRCH) => of_absent_process(pids[0]),
        Scope::Processes(pids) if is_only_this_scope => Failure::new(
            FailureCause::Permission,
            format!(
                "this user may not profile process {}: it is another user's, or set-user-id. Run as its user, or \
                 with sudo.",
                tid.unwrap_or(pids[0])
            ),
        ),
        Scope::Machine | Scope::Cgroup(_) if is_only_this_scope => Failure::new(
            FailureCause::Permission,
            "this user may not record the whole machine or a cgroup. Run as root, or allow it: sudo sysctl \
             kernel.perf_event_paranoid=0",
        ),
        Scope::Cgroup(_) if matches!(code, Some(libc::EBADF | libc::ENOENT)) => {
            Failure::other("that folder is no cgroup with perf events. Give one under /sys/fs/cgroup.")
        }
        _ => explain_open(error, &surroundings),
    }
}

pub fn of_absent_process(pid: i32) -> Failure {
    Failure::other(format!("there is no process {pid}. Check the id with ps."))
}

pub(super) fn of_ring(error: &io::Error) -> Failure {
    Failure::new(
        FailureCause::LockedMemory,
        format!(
            "the kernel gave no locked memory for the sample buffers ({error}); other recordings may hold it all. End \
             them, or raise the limit: sudo sysctl kernel.perf_event_mlock_kb=8192"
        ),
    )
}

pub(super) fn is_past_file_limit(events: usize) -> bool {
    events as u64 + OTHER_FILES > machine::most_open_files()
}

/// This process may not open as many events as it needs.
pub(super) fn of_file_limit(events: usize) -> Failure {
    Failure::new(FailureCause::FileLimit, explain_file_limit(events as u64 + OTHER_FILES, machine::most_open_files()))
}

fn explain_file_limit(needed: u64, hard_limit: u64) -> String {
    let cure = if needed > hard_limit {
        format!(
            "That is more than `ulimit -n` can give. Raise it for this shell with `sudo prlimit --pid $$ \
             --nofile={needed}`, or for a container with `--ulimit nofile={needed}`."
        )
    } else {
        format!("Close the files that the recorder inherits, or allow it all of them: ulimit -n {hard_limit}")
    };
    format!("too many open files: this recording needs about {needed}, and the hard limit is {hard_limit}. {cure}")
}

fn explain_open(error: &io::Error, surroundings: &Surroundings) -> Failure {
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EPERM) => Failure::new(FailureCause::Permission, explain_denial(error, surroundings)),
        Some(libc::ENOSYS) => Failure::new(
            FailureCause::NoPerfEvents,
            format!(
                "perf events do not exist here. Use a kernel with CONFIG_PERF_EVENTS: WSL 1, gVisor and QEMU's user \
                 mode have none. If a container hides them, {CONTAINER_CURE}."
            ),
        ),
        Some(libc::EMFILE) => of_file_limit(USUAL_EVENTS_A_CPU * machine::online_cpus().len()),
        Some(libc::ENFILE) => Failure::new(
            FailureCause::FileLimit,
            "the whole machine has too many open files. End what holds them, or raise fs.file-max with sysctl.",
        ),
        Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::EINVAL | libc::E2BIG) => Failure::new(
            FailureCause::UnsupportedEvent,
            format!(
                "this kernel does not support the cpu-clock event with these settings ({error}). Try --call-graph fp, \
                 or Linux 4.1 or later."
            ),
        ),
        Some(libc::ESRCH) => {
            Failure::new(FailureCause::Killed, "the command was killed before it started. Run it again.")
        }
        _ => Failure::other(format!("perf_event_open failed: {error}. Run `emberline doctor` to see what works here.")),
    }
}

fn explain_denial(error: &io::Error, surroundings: &Surroundings) -> String {
    let allow = "sudo sysctl kernel.perf_event_paranoid=2";
    if surroundings.is_blocked_by_filter(error) {
        return format!(
            "a seccomp filter blocks perf_event_open, as Docker's default one does. To allow it, {CONTAINER_CURE}. \
             The host also needs kernel.perf_event_paranoid at 2 or less: {allow}"
        );
    }
    match surroundings.paranoid {
        Some(level @ 3..) if surroundings.is_container => format!(
            "the kernel refuses perf events: kernel.perf_event_paranoid is {level}. On the host, run `{allow}`."
        ),
        Some(level @ 3..) => format!(
            "the kernel refuses perf events: kernel.perf_event_paranoid is {level}, and recording needs 2 or less. \
             Allow it until the next boot with: {allow}"
        ),
        _ => format!(
            "the kernel refuses perf events, though not for kernel.perf_event_paranoid (`{allow}` sets that). Look \
             for an SELinux or AppArmor denial in the audit log, or run as root."
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_setting_and_its_cure() {
        let explain = |code, paranoid, is_filtered| {
            let surroundings = Surroundings { paranoid: Some(paranoid), is_filtered, is_container: false };
            explain_open(&io::Error::from_raw_os_error(code), &surroundings).message
        };
        assert!(explain(libc::EACCES, 4, false).contains("perf_event_paranoid is 4"));
        assert!(explain(libc::EACCES, 4, false).ends_with("sudo sysctl kernel.perf_event_paranoid=2"));
        assert!(explain(libc::EPERM, 2, true).contains("--cap-add PERFMON"));
        assert!(explain(libc::EPERM, 4, true).contains("--cap-add PERFMON"));
        assert!(explain(libc::EACCES, 2, true).contains("SELinux"));
        assert!(explain(libc::EACCES, 2, false).contains("SELinux"));
    }
}
