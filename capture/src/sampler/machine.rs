//! What the kernel says of this machine and this process.
#![allow(unsafe_code)]

use emberline_shared::profile::Machine;
use std::fs;

fn read(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}

/// A number under `/proc/sys`.
pub fn setting(name: &str) -> Option<i64> {
    read(&format!("/proc/sys/{name}"))?.parse().ok()
}

/// The value of a `Name: value` line.
fn field(path: &str, name: &str) -> Option<String> {
    read(path)?.lines().find_map(|line| {
        line.split_once(':').filter(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().into())
    })
}

pub fn describe() -> Machine {
    Machine {
        host: read("/proc/sys/kernel/hostname"),
        kernel: read("/proc/sys/kernel/osrelease").map(|release| format!("Linux {release}")),
        architecture: Some(std::env::consts::ARCH.into()),
        cpu: field("/proc/cpuinfo", "model name"),
        cores: Some(online_cpus().len() as u32),
    }
}

/// All of them, not only those this process may use: the command can move itself to others.
pub fn online_cpus() -> Vec<usize> {
    let listed = read("/sys/devices/system/cpu/online").and_then(|list| parse_cpu_list(&list));
    // SAFETY: the call takes no pointer.
    listed.unwrap_or_else(|| (0..unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.max(1) as usize).collect())
}

/// `0-3,8`
fn parse_cpu_list(list: &str) -> Option<Vec<usize>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    Some(list.split(',').map(range).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

pub fn page_bytes() -> usize {
    // SAFETY: the call takes no pointer.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Three events a CPU can pass the usual soft limit. The command, already forked, keeps its own.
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

pub fn ignores(signal: i32) -> bool {
    let mask = field("/proc/self/status", "SigIgn").and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

pub fn filters_system_calls() -> bool {
    field("/proc/self/status", "Seccomp").is_some_and(|mode| mode == "2")
}

pub fn is_container() -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| fs::exists(marker).unwrap_or(false))
        || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

/// `None` once the process has ended.
pub fn parent_of(pid: i32) -> Option<i32> {
    // `pid (name) state parent …`, where the name may hold anything.
    let stat = String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?).into_owned();
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|&state| state != "Z").and(fields.next())?.parse().ok()
}

/// Some processes and their living descendants, each once.
pub fn families_of(roots: &[i32]) -> Vec<i32> {
    let mut children = foldhash::HashMap::<i32, Vec<i32>>::default();
    let pids =
        fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter_map(|pid| Some((pid, parent_of(pid)?)))
        .for_each(|(pid, parent)| children.entry(parent).or_default().push(pid));
    let (mut family, mut next) = (roots.to_vec(), 0);
    while let Some(&pid) = family.get(next) {
        family.extend(children.remove(&pid).unwrap_or_default());
        next += 1;
    }
    family.sort_unstable();
    family.dedup();
    family
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpus_may_have_gaps() {
        assert_eq!(super::parse_cpu_list("0-2,5"), Some(vec![0, 1, 2, 5]));
        assert_eq!(super::parse_cpu_list(""), None);
    }
}
