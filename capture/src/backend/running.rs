//! What would have been reported of processes that were running already, had they been followed from their start.

use super::{Backend, remapped};
use crate::binaries::{Binaries, Loaded};
use crate::model::{Event, FileIdentity, Mapping, Task, Timed};
use crate::os::clock::monotonic_ns;
use crate::os::process::{self, Region, Stat};
use foldhash::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

pub struct Running {
    /// Not yet handed over.
    history: Vec<Timed>,
    /// The processes whose waits are recorded.
    waiters: Vec<i32>,
}

impl Running {
    /// Make it after the back end that reports changes, so that none falls between the two.
    pub fn read(pids: &[i32], with_waits: bool) -> Self {
        let mut history = Vec::new();
        for &pid in pids {
            // At time zero, so that they come before any change.
            history.extend(history_of(pid).into_iter().map(|event| event.at(0)));
        }
        Self { history, waiters: if with_waits { pids.into() } else { Vec::new() } }
    }
}

impl Backend for Running {
    /// Reports a switch for each thread that is waiting now.
    fn start(&mut self, events: &mut Vec<Timed>) {
        let now_ns = monotonic_ns();
        for &pid in &self.waiters {
            for tid in process::threads_of(pid) {
                if Stat::of_thread(pid, tid).is_some_and(|stat| stat.is_waiting()) {
                    events.push(Event::SwitchOut { task: Task { pid, tid }, is_preempted: false }.at(now_ns));
                }
            }
        }
    }

    fn gather(&mut self, events: &mut Vec<Timed>) {
        events.append(&mut self.history);
    }
}

/// The names and mappings of a process.
fn history_of(pid: i32) -> Vec<Event> {
    let threads = process::threads_of(pid);
    let mut events = Vec::new();
    for &tid in &threads {
        if let Some(name) = process::thread_name(pid, tid) {
            events.push(Event::Rename { task: Task { pid, tid }, name });
        }
    }
    // Once the first thread has ended, only the others still show the memory.
    let regions = threads.iter().map(|&tid| process::regions_of(tid)).find(|regions| !regions.is_empty());
    let regions = regions.unwrap_or_default();
    for (index, region) in regions.iter().enumerate() {
        if region.is_executable {
            let original = remapped::original_of(pid, &regions, index);
            events.push(Event::Mapping(mapping_of(pid, original.unwrap_or_else(|| region.clone()))));
        }
    }
    events
}

/// The files that a process has mapped as code. Its program comes first.
pub(super) fn loaded_files(pid: i32, binaries: &mut Binaries) -> Vec<Loaded> {
    let mut files = Vec::new();
    let mut seen = HashSet::default();
    for region in process::regions_of(pid).into_iter().filter(|region| region.is_executable) {
        let mapping = dated(mapping_of(pid, region), pid);
        if let Some(id) = binaries.open(&mapping)
            && seen.insert(id)
        {
            files.extend(Loaded::at(&mapping, binaries.get(id).clone()));
        }
    }
    let program = process::program_of(pid).unwrap_or_default();
    files.sort_by_key(|file| !program.to_string_lossy().starts_with(&file.binary.path));
    files
}

pub(super) fn mapping_of(pid: i32, region: Region) -> Mapping {
    Mapping {
        pid,
        start: region.addresses.start,
        length: region.addresses.end - region.addresses.start,
        file_offset: region.file_offset,
        path: if region.path.is_empty() { b"//anon".into() } else { region.path },
        identity: FileIdentity::Inode(region.inode, 0),
    }
}

/// A build puts one program after another at the same path and inode. The time of the change tells them apart.
pub(super) fn dated(mut mapping: Mapping, tid: i32) -> Mapping {
    let path = [format!("/proc/{tid}/root").as_bytes(), &mapping.path].concat();
    if let FileIdentity::Inode(inode @ 1.., generation) = &mut mapping.identity
        && let Ok(file) = std::fs::metadata(OsStr::from_bytes(&path))
        && file.ino() == *inode
    {
        *generation = (file.mtime() as u64).wrapping_mul(1_000_000_000).wrapping_add(file.mtime_nsec() as u64);
    }
    mapping
}
