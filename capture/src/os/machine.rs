//! What the kernel says of this machine, and of this process's limits on it.
#![allow(unsafe_code)]

use super::process::{Status, field_in, read_text};
use emberline_shared::profile::Machine;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// A number under `/proc/sys`.
pub fn setting(name: &str) -> Option<i64> {
    read_text(&format!("/proc/sys/{name}"))?.parse().ok()
}

pub fn describe() -> Machine {
    let processors = read_text("/proc/cpuinfo").unwrap_or_default();
    Machine {
        host: read_text("/proc/sys/kernel/hostname"),
        kernel: read_text("/proc/sys/kernel/osrelease").map(|release| format!("Linux {release}")),
        architecture: Some(std::env::consts::ARCH.into()),
        cpu: field_in(&processors, "model name").map(String::from),
        cores: Some(online_cpus().len() as u32),
    }
}

/// All of them, not only those this process may use: the command can move itself to others.
pub fn online_cpus() -> Vec<usize> {
    if let Some(cpus) = read_text("/sys/devices/system/cpu/online").and_then(|list| parse_cpu_list(&list)) {
        return cpus;
    }
    // SAFETY: the call takes no pointer.
    let count = unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) };
    (0..count.max(1) as usize).collect()
}

/// Reads a list such as `0-3,8`.
fn parse_cpu_list(list: &str) -> Option<Vec<usize>> {
    let mut cpus = Vec::new();
    for part in list.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok()?);
    }
    Some(cpus)
}

pub fn page_bytes() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Three events a CPU can pass the usual soft limit. The command gets the limit that the recorder started with.
pub fn raise_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result, and then a valid argument.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

/// The hard limit on open files.
pub fn most_open_files() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit.rlim_max
}

/// Whether this program has a file capability or is set-user-id. The loader has then cleaned its environment.
pub fn is_in_secure_mode() -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// The effective user of this process.
pub fn own_user() -> u32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn filters_system_calls() -> bool {
    Status::own().is_some_and(|status| status.has_seccomp_filter())
}

pub fn is_container() -> bool {
    let has_marker = ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| fs::exists(marker).unwrap_or(false));
    has_marker || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

/// A text that differs after each boot.
pub fn boot_id() -> Option<String> {
    read_text("/proc/sys/kernel/random/boot_id")
}

/// Opens a cgroup by its path under the hierarchy that has perf events, or by its folder.
pub fn open_cgroup(path: &Path) -> io::Result<File> {
    let relative = path.strip_prefix("/").unwrap_or(path);
    for hierarchy in ["/sys/fs/cgroup/perf_event", "/sys/fs/cgroup"] {
        if let Ok(folder) = File::open(Path::new(hierarchy).join(relative)) {
            return Ok(folder);
        }
    }
    File::open(path)
}

/// Whether a folder's file system lets programs and libraries be run from it.
pub fn allows_programs(folder: &Path) -> bool {
    file_system_of(folder).is_some_and(|facts| facts.f_flag & libc::ST_NOEXEC == 0)
}

/// Whether a folder's file system has no room left for this user.
pub fn is_full(folder: &Path) -> bool {
    let Some(facts) = file_system_of(folder) else { return false };
    let free_blocks = if own_user() == 0 { facts.f_bfree } else { facts.f_bavail };
    // A file system without a limit gives zero for its size too.
    facts.f_blocks != 0 && free_blocks == 0 || facts.f_files != 0 && facts.f_ffree == 0
}

fn file_system_of(folder: &Path) -> Option<libc::statvfs> {
    let folder = File::open(folder).ok()?;
    // SAFETY: the descriptor is open, all zeros is a valid `statvfs`, and it is a valid place for the result.
    unsafe {
        let mut facts: libc::statvfs = std::mem::zeroed();
        (libc::fstatvfs(folder.as_raw_fd(), &mut facts) == 0).then_some(facts)
    }
}

/// Says why this user may not read another process's memory, and what to do about it.
pub fn ptrace_cure() -> String {
    match setting("kernel/yama/ptrace_scope") {
        Some(scope @ 1..) => format!(
            "kernel.yama.ptrace_scope is {scope}, which forbids reading this process's memory. Launch it with \
             `emberline record --`, or allow it: sudo sysctl kernel.yama.ptrace_scope=0"
        ),
        _ => "This user may not read the process's memory: it is another user's, set-user-id or not dumpable. Record \
              as root."
            .into(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpus_may_have_gaps() {
        assert_eq!(super::parse_cpu_list("0-2,5"), Some(vec![0, 1, 2, 5]));
        assert_eq!(super::parse_cpu_list(""), None);
    }
}
