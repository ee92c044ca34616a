//! Which generated code was at an address at a time.

use super::dotnet::Listener;
use super::{Held, Namer, Origin, logs, runtime_of};
use crate::model::{Managed, Site, SpaceId};
use crate::os::access::{self, Root, User};
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{Read, Seek};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const PAGE_BITS: u32 = 12;
const MOST_CODE_BYTES: u64 = 64 << 20;
const MOST_LOG_BYTES: u64 = 1_000_000_000;
/// A process's start is known only to about a second.
const START_TOLERANCE_S: u64 = 2;

#[derive(Clone)]
pub struct Code {
    pub range: Range<u64>,
    /// A perf map has no times.
    pub loaded_ns: Option<u64>,
    pub name: String,
    pub detail: Detail,
}

/// The lines of a piece of code, as its log has them.
#[derive(Clone, Default)]
pub struct Detail {
    pub bytes: Vec<u8>,
    /// The start that the addresses in it refer to, although the code may have moved since.
    pub start: u64,
}

/// The files in which one process has logged its code.
pub(super) struct Logs<'a> {
    pub managed: &'a Managed,
    held: Option<&'a Held>,
    pub scratch: Option<&'a Path>,
}

impl<'a> Logs<'a> {
    /// The process's file system, if that is not ours.
    pub fn root(&self) -> Option<&'a Root> {
        self.held?.root.as_deref()
    }

    /// Whose rights limit what is read for the process.
    pub fn user(&self) -> Option<&'a User> {
        self.held?.user.as_ref()
    }

    pub fn listener(&self) -> Option<&'a Listener> {
        self.held?.listener.as_deref()
    }

    /// `None` unless the process itself can have written the file.
    pub fn read(&self, path: &Path) -> Option<Vec<u8>> {
        if path.is_symlink() {
            return None;
        }
        self.read_open(&access::open(self.root(), path).ok()?)
    }

    fn read_open(&self, mut file: &File) -> Option<Vec<u8>> {
        // Anybody can write to /tmp, and an earlier process of the same pid may have.
        let facts = file.metadata().ok()?;
        if facts.uid() != self.managed.uid || facts.mtime() as u64 + START_TOLERANCE_S < self.managed.started_unix_s {
            return None;
        }
        let mut bytes = Vec::new();
        file.rewind().ok()?;
        file.take(MOST_LOG_BYTES).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    fn perf_map(&self) -> Option<Vec<u8>> {
        let in_folder = |folder: &Path| self.read(&perf_map_path(folder, self.managed));
        self.scratch.and_then(in_folder).or_else(|| in_folder(Path::new("/tmp")))
    }

    fn jitdump(&self) -> Option<Vec<u8>> {
        let held_open = self.held.and_then(|held| held.jitdump.as_deref());
        held_open.and_then(|file| self.read_open(file)).or_else(|| self.read(self.managed.jitdump.as_ref()?))
    }
}

pub(super) fn perf_map_path(folder: &Path, managed: &Managed) -> PathBuf {
    folder.join(format!("perf-{}.map", managed.own_pid))
}

/// Names code as its log does.
struct Plain;

impl Namer for Plain {
    fn sites(&mut self, code: &Code, _: u64) -> Vec<Site> {
        vec![Site::named(&code.name)]
    }
}

/// The code of every process of a recording. Each one's logs are read when it is first asked for.
pub struct CodeMaps<'a> {
    managed: &'a BTreeMap<SpaceId, Managed>,
    held: &'a HashMap<SpaceId, Held>,
    scratch: Option<&'a Path>,
    read: HashMap<SpaceId, CodeMap<'a>>,
}

impl<'a> CodeMaps<'a> {
    pub fn new(
        managed: &'a BTreeMap<SpaceId, Managed>,
        held: &'a HashMap<SpaceId, Held>,
        scratch: Option<&'a Path>,
    ) -> Self {
        Self { managed, held, scratch, read: HashMap::default() }
    }

    pub fn of(&mut self, space: SpaceId) -> Option<&mut CodeMap<'a>> {
        let logs = Logs { managed: self.managed.get(&space)?, held: self.held.get(&space), scratch: self.scratch };
        Some(self.read.entry(space).or_insert_with(|| CodeMap::read(&logs)))
    }

    /// Sentences for the user on what could not be read, each once.
    pub fn shortcomings(&self) -> BTreeSet<&'static str> {
        self.read.values().flat_map(|map| map.namer.shortcomings()).collect()
    }
}

pub struct CodeMap<'a> {
    codes: Vec<Code>,
    /// Indexes into `codes`, in rising order.
    by_page: HashMap<u64, Vec<u32>>,
    pub namer: Box<dyn Namer + 'a>,
}

#[derive(Default)]
pub struct Found {
    pub code: Option<u32>,
    /// Whether other code was at that address at another time.
    pub depends_on_time: bool,
}

impl<'a> CodeMap<'a> {
    fn read(files: &Logs<'a>) -> Self {
        let mut codes = logs::perf_map(&files.perf_map().unwrap_or_default());
        codes.extend(logs::jitdump(&files.jitdump().unwrap_or_default()).unwrap_or_default());
        let namer = runtime_of(files.managed).and_then(|runtime| runtime.namer(files, &mut codes));
        for loaded_ns in codes.iter_mut().filter_map(|code| code.loaded_ns.as_mut()) {
            *loaded_ns = loaded_ns.saturating_sub_signed(files.managed.clock_offset_ns);
        }
        let mut by_page = HashMap::<_, Vec<_>>::default();
        for (index, Code { range, .. }) in (0..).zip(&codes) {
            if range.end - range.start > MOST_CODE_BYTES {
                continue;
            }
            for page in range.start >> PAGE_BITS..=range.end >> PAGE_BITS {
                by_page.entry(page).or_default().push(index);
            }
        }
        Self { codes, by_page, namer: namer.unwrap_or(Box::new(Plain)) }
    }

    /// The code that was loaded last before the time. A JVM announces code a moment after it starts to run, so
    /// failing that, the first after it; failing that, the last line of a map.
    pub fn find(&self, address: u64, time_ns: u64) -> Found {
        let Some(on_page) = self.by_page.get(&(address >> PAGE_BITS)) else { return Found::default() };
        let holders = on_page.iter().copied().filter(|&index| self.codes[index as usize].range.contains(&address));
        let timed = holders.clone().filter_map(|index| Some((self.codes[index as usize].loaded_ns?, index)));
        let last_before = timed.clone().filter(|&(loaded_ns, _)| loaded_ns <= time_ns).max();
        let by_time = last_before.or_else(|| timed.clone().min());
        Found { code: by_time.map(|(_, index)| index).or(holders.max()), depends_on_time: timed.count() > 1 }
    }

    pub fn sites(&mut self, code: u32, address: u64) -> Vec<Site> {
        self.namer.sites(&self.codes[code as usize], address)
    }

    pub fn origin(&mut self, code: u32, address: u64) -> Option<Origin> {
        self.namer.origin(&self.codes[code as usize], address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_that_is_replaced_or_moved_is_told_by_time() {
        let record = |kind: u32, time_ns: u64, words: &[u64], name: &str| {
            let body =
                [&Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()))[..], name.as_bytes()].concat();
            [&kind.to_le_bytes()[..], &(16 + body.len() as u32).to_le_bytes(), &time_ns.to_le_bytes(), &body].concat()
        };
        let header = [&b"DTiJ\x01\0\0\0\x28\0\0\0"[..], &[0; 28]].concat();
        let records = [
            record(0, 1010, &[0, 0, 0x1000, 64, 1], "old\0"),
            record(1, 1020, &[0, 0, 0x1000, 0x5000, 64, 1], ""),
            record(0, 1030, &[0, 0, 0x1000, 32, 2], "new\0"),
        ];
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("dump"), [header, records.concat(), b"\0\0\0\0\xff".into()].concat())
            .unwrap();
        std::fs::write(
            folder.path().join("perf-1.map"),
            "1000 40 mapped\nhalf a name\n0x9000 0x10 first\n9000 10 last one\n",
        )
        .unwrap();
        let managed = Managed {
            own_pid: 1,
            clock_offset_ns: 1000,
            uid: folder.path().metadata().unwrap().uid(),
            jitdump: Some(folder.path().join("dump")),
            ..Managed::default()
        };
        let mut map = CodeMap::read(&Logs { managed: &managed, held: None, scratch: Some(folder.path()) });
        let mut name = |address, time_ns| {
            map.find(address, time_ns).code.map_or(String::new(), |code| map.sites(code, address).remove(0).name)
        };
        assert_eq!(
            [name(0x1008, 5), name(0x1008, 29), name(0x1008, 30), name(0x5008, 40), name(0x9008, 0), name(0x2000, 0)],
            ["old", "old", "new", "old", "last one", ""]
        );
    }
}
