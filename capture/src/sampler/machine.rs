//! What the kernel says of this machine and this process.
#![allow(unsafe_code)]

use emberline_shared::profile::Machine;
use std::fs;

pub fn read(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).trim().into())
}

/// A number under `/proc/sys`.
pub fn setting(name: &str) -> Option<i64> {
    read(&format!("/proc/sys/{name}"))?.parse().ok()
}

fn field(path: &str, name: &str) -> Option<String> {
    field_in(&read(path)?, name)
}

/// The value of a `Name: value` line.
pub fn field_in(text: &str, name: &str) -> Option<String> {
    text.lines().find_map(|line| {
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
    is_in_mask("self", "SigIgn", signal)
}

/// Whether a signal waits to be delivered to this very thread.
pub fn has_pending(tid: i32, signal: i32) -> bool {
    is_in_mask(&tid.to_string(), "SigPnd", signal)
}

fn is_in_mask(task: &str, name: &str, signal: i32) -> bool {
    let mask = field(&format!("/proc/{task}/status"), name).and_then(|mask| u64::from_str_radix(&mask, 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
}

pub fn filters_system_calls() -> bool {
    field("/proc/self/status", "Seccomp").is_some_and(|mode| mode == "2")
}

pub fn is_container() -> bool {
    ["/.dockerenv", "/run/.containerenv"].iter().any(|marker| fs::exists(marker).unwrap_or(false))
        || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

/// The fields of `/proc/TASK/stat` from the state on. The name before it may hold anything.
pub fn status_of(task: &str) -> Option<Vec<String>> {
    let stat = String::from_utf8_lossy(&fs::read(format!("/proc/{task}/stat")).ok()?).into_owned();
    Some(stat.rsplit_once(") ")?.1.split(' ').map(String::from).collect()).filter(|fields: &Vec<_>| fields.len() > 20)
}

/// `None` once the process has ended.
pub fn parent_of(pid: i32) -> Option<i32> {
    // A first thread that has ended shows as a zombie while the others run on.
    status_of(&pid.to_string()).filter(|fields| fields[0] != "Z" || fields[17] != "1")?[1].parse().ok()
}

pub fn process_of(tid: i32) -> Option<i32> {
    field(&format!("/proc/{tid}/status"), "Tgid")?.parse().ok()
}

pub fn is_alive(pid: i32) -> bool {
    parent_of(pid).is_some()
}

pub fn has_memory(pid: i32) -> bool {
    status_of(&pid.to_string()).is_some_and(|fields| fields[20] != "0")
}

/// Zero if it is not known.
pub fn started_unix_s(pid: i32) -> u64 {
    const TICKS_A_SECOND: u64 = 100;
    let booted = || read("/proc/stat")?.lines().find_map(|line| line.strip_prefix("btime ")?.parse::<u64>().ok());
    status_of(&pid.to_string())
        .and_then(|fields| Some(booted()? + fields[19].parse::<u64>().ok()? / TICKS_A_SECOND))
        .unwrap_or(0)
}

pub fn numbered_entries(folder: &str) -> Vec<i32> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}

pub fn threads_of(pid: i32) -> Vec<i32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub fn arguments_of(pid: i32) -> Vec<String> {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default())
        .split_terminator('\0')
        .map(String::from)
        .collect()
}

/// A task's id in its own namespace, and its effective user.
pub fn ids_of(tid: i32) -> Option<(i32, u32)> {
    let status = format!("/proc/{tid}/status");
    Some((
        field(&status, "NSpid")?.rsplit('\t').next()?.parse().ok()?,
        field(&status, "Uid")?.split('\t').nth(1)?.parse().ok()?,
    ))
}

/// Our id for a thread that its own process knows by another, as in a container.
pub fn outer_tid(pid: i32, tid: i32) -> i32 {
    let is_ours = tid == pid || fs::exists(format!("/proc/{pid}/task/{tid}")).unwrap_or(false);
    if is_ours {
        tid
    } else {
        threads_of(pid).into_iter().find(|&outer| ids_of(outer).is_some_and(|(own, _)| own == tid)).unwrap_or(tid)
    }
}

pub fn boot() -> Option<String> {
    read("/proc/sys/kernel/random/boot_id")
}

/// A folder, or its path under the hierarchy that has perf events.
pub fn open_cgroup(path: &std::path::Path) -> std::io::Result<fs::File> {
    let under = |top: &str| fs::File::open(std::path::Path::new(top).join(path.strip_prefix("/").unwrap_or(path)));
    under("/sys/fs/cgroup/perf_event").or_else(|_| under("/sys/fs/cgroup")).or_else(|_| fs::File::open(path))
}

/// Whether a folder's file system lets programs and libraries be run from it.
pub fn allows_programs(folder: &std::path::Path) -> bool {
    let Ok(folder) = fs::File::open(folder) else { return false };
    // SAFETY: the descriptor is open, all zeros is a valid `statvfs`, and it is a valid place for the result.
    unsafe {
        let mut facts: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(std::os::fd::AsRawFd::as_raw_fd(&folder), &mut facts) == 0 && facts.f_flag & libc::ST_NOEXEC == 0
    }
}

/// Some processes and their living descendants, each once.
pub fn families_of(roots: &[i32]) -> Vec<i32> {
    let mut children = foldhash::HashMap::<i32, Vec<i32>>::default();
    let pids = numbered_entries("/proc").into_iter();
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
