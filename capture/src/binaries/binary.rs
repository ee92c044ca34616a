//! The files that the profiled processes mapped, opened while they still exist.

use super::{Bytes, Image};
use crate::model::{BinaryId, FileIdentity, Mapping};
use crate::os::access::{Root, User};
use crate::os::memory::Memory;
use crate::os::{files, process};
use emberline_shared::text::hex;
use foldhash::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const VDSO: &str = "[vdso]";

#[derive(Default)]
pub struct Binary {
    pub path: String,
    pub build_id: Option<Vec<u8>>,
    /// `None` if the file that ran could not be had.
    pub image: Option<Image>,
    pub inode: Option<u64>,
    /// Whether it could be read while it ran, so that its addresses are no file offsets, but cannot be now.
    pub is_lost: bool,
    /// Where the file system of its process is seen from here, if that is not our own.
    pub root: Option<Root>,
    /// Whose rights limit what is read for it.
    pub user: Option<User>,
}

impl Binary {
    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        self.image.as_ref()?.address_of(file_offset)
    }
}

/// A binary, where one process has it.
#[derive(Clone)]
pub struct Loaded {
    pub binary: Arc<Binary>,
    /// Added to an address in the file, it gives the address in the process.
    pub bias: u64,
}

impl Loaded {
    /// By any of its mappings.
    pub fn at(mapping: &Mapping, binary: Arc<Binary>) -> Option<Self> {
        // The middle of the mapping, because its first page can be shared with the segment before.
        let middle = mapping.length / 2;
        let own_address = binary.address_of(mapping.file_offset + middle)?;
        Some(Self { binary, bias: (mapping.start + middle).wrapping_sub(own_address) })
    }
}

/// Where and when the processes ran, which decides what may be taken for their files.
#[derive(Clone, Copy, Default, PartialEq)]
enum Origin {
    #[default]
    RunningHere,
    /// Their ids are others' by now.
    EndedHere,
    /// Only a build ID can match a file.
    AnotherMachine,
}

#[derive(Clone, Default)]
pub struct Binaries {
    all: Vec<Arc<Binary>>,
    /// By path and identity.
    known: HashMap<(Vec<u8>, FileIdentity), BinaryId>,
    origin: Origin,
}

impl Binaries {
    pub fn of_ended_processes() -> Self {
        Self { origin: Origin::EndedHere, ..Self::default() }
    }

    pub fn of_another_machine() -> Self {
        Self { origin: Origin::AnotherMachine, ..Self::default() }
    }

    /// In the order of their ids.
    pub fn all(&self) -> &[Arc<Binary>] {
        &self.all
    }

    pub fn get(&self, id: BinaryId) -> &Arc<Binary> {
        &self.all[id.0 as usize]
    }

    pub fn has(&self, id: BinaryId) -> bool {
        (id.0 as usize) < self.all.len()
    }

    /// Adds a binary that another recorder had open.
    pub fn reopen(&mut self, path: String, build_id: Option<Vec<u8>>, inode: Option<u64>, was_read: bool) {
        let identity = match (&build_id, inode) {
            (Some(build_id), _) => FileIdentity::BuildId(build_id.clone()),
            (None, Some(inode)) => FileIdentity::Inode(inode, 0),
            (None, None) => FileIdentity::Unknown,
        };
        let image = if !was_read {
            None
        } else if path == VDSO {
            own_vdso().filter(|vdso| vdso.build_id == build_id)
        } else {
            open_mapped(None, path.as_ref(), &identity)
        };
        let is_lost = was_read && image.is_none();
        self.all.push(Arc::new(Binary { path, build_id, image, inode, is_lost, root: None, user: None }));
    }

    /// `None` for memory that no file backs.
    pub fn open(&mut self, mapping: &Mapping) -> Option<BinaryId> {
        if mapping.has_no_file() {
            return None;
        }
        let key = (mapping.path.clone(), mapping.identity.clone());
        if let Some(&id) = self.known.get(&key) {
            return Some(id);
        }
        let id = BinaryId(self.all.len() as u32);
        self.all.push(Arc::new(self.binary_of(mapping)));
        self.known.insert(key, id);
        Some(id)
    }

    fn binary_of(&self, mapping: &Mapping) -> Binary {
        let name = String::from_utf8_lossy(&mapping.path);
        let path = Path::new(OsStr::from_bytes(&mapping.path));
        let (stated_id, inode) = match &mapping.identity {
            FileIdentity::BuildId(id) => (Some(id.clone()), None),
            FileIdentity::Inode(inode, _) => (None, Some(*inode)),
            FileIdentity::Unknown => (None, None),
        };
        let live_pid = (self.origin == Origin::RunningHere).then_some(mapping.pid);
        let cannot_be_matched = self.origin == Origin::AnotherMachine && stated_id.is_none();
        // A jitdump file is mapped only to say where it is.
        let image = if cannot_be_matched || name.ends_with(".dump") {
            None
        } else if name == VDSO {
            own_vdso().filter(|vdso| stated_id.is_none() || vdso.build_id == stated_id)
        } else if live_pid.is_some() && stated_id.is_none() {
            open_mapped(live_pid, path, &mapping.identity).or_else(|| open_by_address(mapping, path))
        } else {
            open_mapped(live_pid, path, &mapping.identity)
        };
        Binary {
            path: name.strip_suffix(" (deleted)").unwrap_or(&name).into(),
            build_id: image.as_ref().and_then(|image| image.build_id.clone()).or(stated_id),
            image,
            inode,
            is_lost: false,
            root: live_pid.and_then(Root::of),
            user: live_pid.and_then(|pid| User::behind(pid, path)),
        }
    }
}

/// Tries each place where the file may be, and takes the first that is the one that was mapped.
fn open_mapped(live_pid: Option<i32>, path: &Path, identity: &FileIdentity) -> Option<Image> {
    let mut places = vec![PathBuf::from(path)];
    if let Some(pid) = live_pid {
        places.push(Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path)));
        places.push(format!("/proc/{pid}/exe").into());
    }
    // `perf record` keeps a copy of each binary that it sampled.
    if let FileIdentity::BuildId(id) = identity
        && let Some((first, rest)) = id.split_at_checked(1)
        && let Some(home) = std::env::home_dir()
    {
        places.push(home.join(format!(".debug/.build-id/{}/{}/elf", hex(first), hex(rest))));
    }
    places.iter().find_map(|place| open_if_it_is(place, identity))
}

fn open_if_it_is(path: &Path, identity: &FileIdentity) -> Option<Image> {
    let file = files::open_regular(path).ok()?;
    match identity {
        FileIdentity::BuildId(id) => Image::read(file).filter(|image| image.build_id.as_ref() == Some(id)),
        FileIdentity::Inode(inode, _) if file.metadata().ok()?.ino() == *inode => Image::read(file),
        FileIdentity::Inode(..) | FileIdentity::Unknown => None,
    }
}

/// Only root may follow this link, but it leads to the very file, deleted or not.
fn open_by_address(mapping: &Mapping, path: &Path) -> Option<Image> {
    let link = format!("/proc/{}/map_files/{:x}-{:x}", mapping.pid, mapping.start, mapping.start + mapping.length);
    if std::fs::read_link(&link).ok()? != path {
        return None;
    }
    Image::open(link.as_ref())
}

/// The kernel gives every process of one word size the same vdso.
fn own_vdso() -> Option<Image> {
    let own_pid = std::process::id() as i32;
    let vdso = process::regions_of(own_pid).into_iter().find(|region| region.path == VDSO.as_bytes())?.addresses;
    let bytes = Memory::of(own_pid).read(vdso.start, (vdso.end - vdso.start) as usize);
    Image::parse(Bytes::new(bytes))
}
