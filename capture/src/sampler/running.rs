//! What the kernel would have reported of a process, had it been followed from its start.

use super::machine;
use emberline_shared::formats::perf::{FileIdentity, Mapping, Record};
use std::fs;

/// Its names and mappings.
pub fn history(pid: i32) -> Vec<Record> {
    let name = |tid: i32| {
        Some(String::from_utf8_lossy(fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?.trim_ascii_end()).into())
    };
    let threads = machine::threads_of(pid);
    let names = threads.iter().filter_map(|&tid| Some(Record::Name { pid, tid, name: name(tid)?, exec: false }));
    // Once the first thread has ended, only the others still show the memory.
    let maps = threads
        .iter()
        .find_map(|tid| fs::read(format!("/proc/{pid}/task/{tid}/maps")).ok().filter(|maps| !maps.is_empty()))
        .unwrap_or_default();
    names.chain(maps.split(|&byte| byte == b'\n').filter_map(|line| mapping(pid, line)).map(Record::Mapping)).collect()
}

/// A switch for each of its threads that is waiting now.
pub fn waits(pid: i32) -> impl Iterator<Item = Record> {
    let is_waiting = move |tid: &i32| {
        machine::status_of(&format!("{pid}/task/{tid}")).is_some_and(|fields| ["S", "D", "T"].contains(&&*fields[0]))
    };
    machine::threads_of(pid).into_iter().filter(is_waiting).map(move |tid| Record::Switch {
        pid,
        tid,
        out: true,
        preempted: false,
    })
}

/// `55d0c0a01000-55d0c0a02000 r-xp 00001000 fe:00 1835021    /opt/demo/relay`
fn mapping(pid: i32, line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut word = || std::str::from_utf8(fields.next()?).ok();
    let ((start, end), rights, offset, _device, inode) = (word()?.split_once('-')?, word()?, word()?, word()?, word()?);
    let [start, end, file_offset] = [start, end, offset].map(|number| u64::from_str_radix(number, 16).ok());
    let path = fields.next().map(<[u8]>::trim_ascii_start).filter(|path| !path.is_empty()).unwrap_or(b"//anon").into();
    let mapping = Mapping {
        pid,
        start: start?,
        length: end? - start?,
        file_offset: file_offset?,
        path,
        identity: FileIdentity::Inode(inode.parse().ok()?, 0),
    };
    rights.contains('x').then_some(mapping)
}
