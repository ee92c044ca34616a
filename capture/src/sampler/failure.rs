//! Why a recording could not be made, and what cures it.

use super::events::Scope;
use super::machine;
use emberline_shared::quality::FailureCause;
use std::ffi::OsStr;
use std::io;

#[derive(Debug)]
pub struct Failure {
    pub cause: FailureCause,
    pub message: String,
}

/// What stands between this user and perf events.
pub struct Surroundings {
    /// `None` where the kernel has no such setting.
    pub paranoid: Option<i64>,
    pub filtered: bool,
    pub container: bool,
}

impl Surroundings {
    pub fn here() -> Self {
        Self {
            paranoid: machine::setting("kernel/perf_event_paranoid"),
            filtered: machine::filters_system_calls(),
            container: machine::is_container(),
        }
    }
}

pub const CONTAINER_CURE: &str = "start the container with `--cap-add PERFMON` (Docker before 23: `--security-opt \
    seccomp=unconfined`; Kubernetes: add PERFMON to securityContext.capabilities)";

impl Failure {
    pub fn new(cause: FailureCause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub fn other(message: impl Into<String>) -> Self {
        Self::new(FailureCause::Other, message)
    }

    pub fn from_open(error: &io::Error) -> Self {
        Self::explain_open(error, &Surroundings::here())
    }

    /// Watching others takes more rights than watching one's own child.
    pub(super) fn from_scope(scope: &Scope, error: &io::Error) -> Self {
        let is_refusal = matches!(error.raw_os_error(), Some(libc::EACCES | libc::EPERM))
            && Surroundings::here().paranoid < Some(3)
            && !machine::filters_system_calls();
        match scope {
            Scope::Process(pid) if error.raw_os_error() == Some(libc::ESRCH) => {
                Self::other(format!("there is no process {pid}. Check the id with ps."))
            }
            Scope::Process(pid) if is_refusal => Self::new(
                FailureCause::Permission,
                format!(
                    "this user may not profile process {pid}: it is another user's, or set-user-id. Run as its user, or with sudo."
                ),
            ),
            Scope::Machine | Scope::Cgroup(_) if is_refusal => Self::new(
                FailureCause::Permission,
                "this user may not record the whole machine or a cgroup. Run as root, or allow it: sudo sysctl kernel.perf_event_paranoid=0",
            ),
            Scope::Cgroup(_) if matches!(error.raw_os_error(), Some(libc::EBADF | libc::ENOENT)) => {
                Self::other("that folder is no cgroup with perf events. Give one under /sys/fs/cgroup.")
            }
            _ => Self::from_open(error),
        }
    }

    fn explain_open(error: &io::Error, surroundings: &Surroundings) -> Self {
        match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => Self::new(FailureCause::Permission, refusal(surroundings)),
            Some(libc::ENOSYS) => Self::new(
                FailureCause::NoPerfEvents,
                format!(
                    "perf events do not exist here. Use a kernel with CONFIG_PERF_EVENTS: WSL 1, gVisor and QEMU's user mode \
                     have none. If a container hides them, {CONTAINER_CURE}."
                ),
            ),
            Some(libc::EMFILE | libc::ENFILE) => Self::new(
                FailureCause::FileLimit,
                "too many open files: recording needs three for each CPU, and with -p for each thread too. Raise the limit: ulimit -n 4096",
            ),
            Some(libc::ENOENT | libc::EOPNOTSUPP | libc::ENODEV | libc::EINVAL | libc::E2BIG) => Self::new(
                FailureCause::UnsupportedEvent,
                format!(
                    "this kernel does not support the cpu-clock event with these settings ({error}). Try --call-graph fp, or Linux 4.1 or later."
                ),
            ),
            Some(libc::ESRCH) => {
                Self::new(FailureCause::Killed, "the command was killed before it started. Run it again.")
            }
            _ => {
                Self::other(format!("perf_event_open failed: {error}. Run `emberline doctor` to see what works here."))
            }
        }
    }

    pub fn from_ring(error: &io::Error) -> Self {
        Self::new(
            FailureCause::LockedMemory,
            format!(
                "the kernel gave no locked memory for the sample buffers ({error}); other recordings may hold it all. End \
                 them, or raise the limit: sudo sysctl kernel.perf_event_mlock_kb=8192"
            ),
        )
    }

    pub fn from_spawn(program: &OsStr, error: &io::Error) -> Self {
        let name = program.to_string_lossy();
        // A folder on the PATH that this user may not enter turns "not found" into "permission denied".
        let on_path = || {
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
                .any(|folder| folder.join(program).exists())
        };
        match error
            .raw_os_error()
            .map(|code| if code == libc::EACCES && !name.contains('/') && !on_path() { libc::ENOENT } else { code })
        {
            Some(libc::ENOENT) => {
                let hint = match (std::path::Path::new(program).is_file(), name.contains('/')) {
                    (true, false) => format!("For the file in this folder, write ./{name}"),
                    (true, true) => "The file exists, so check the interpreter on its first line.".into(),
                    (false, _) => "Check the name, and PATH.".into(),
                };
                Self::new(FailureCause::CommandNotFound, format!("{name}: command not found. {hint}"))
            }
            Some(libc::EMFILE | libc::ENFILE) => Self::from_open(error),
            _ => Self::new(
                FailureCause::CommandNotExecutable,
                format!(
                    "{name} cannot be run: {error}. Check that it is a program for this machine, and executable (chmod +x)."
                ),
            ),
        }
    }

    /// As `env` has them.
    pub fn exit_status(&self) -> u8 {
        match self.cause {
            FailureCause::CommandNotFound => 127,
            FailureCause::CommandNotExecutable => 126,
            _ => 125,
        }
    }
}

fn refusal(surroundings: &Surroundings) -> String {
    let allow = "sudo sysctl kernel.perf_event_paranoid=2";
    match surroundings {
        Surroundings { paranoid: Some(level @ 3..), container: false, .. } => format!(
            "the kernel refuses perf events: kernel.perf_event_paranoid is {level}, and recording needs 2 or less. Allow it \
             until the next boot with: {allow}"
        ),
        Surroundings { paranoid: Some(level @ 3..), .. } => format!(
            "the kernel refuses perf events: kernel.perf_event_paranoid is {level}. On the host, run `{allow}`; and {CONTAINER_CURE}."
        ),
        Surroundings { filtered: true, .. } | Surroundings { container: true, .. } => format!(
            "a seccomp filter blocks perf_event_open, as Docker's default one does. To allow it, {CONTAINER_CURE}. The host also \
             needs kernel.perf_event_paranoid at 2 or less: {allow}"
        ),
        _ => format!(
            "the kernel refuses perf events, though not for kernel.perf_event_paranoid (`{allow}` sets that). Look for an \
             SELinux or AppArmor denial in the audit log, or grant the right: sudo setcap cap_perfmon+ep $(command -v emberline)"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_setting_and_its_cure() {
        let explain = |paranoid, filtered| {
            let surroundings = Surroundings { paranoid: Some(paranoid), filtered, container: false };
            Failure::explain_open(&io::Error::from_raw_os_error(libc::EACCES), &surroundings).message
        };
        assert!(explain(4, false).contains("perf_event_paranoid is 4"));
        assert!(explain(4, false).ends_with("sudo sysctl kernel.perf_event_paranoid=2"));
        assert!(explain(2, true).contains("--cap-add PERFMON"));
        assert!(explain(2, false).contains("SELinux"));
    }
}
