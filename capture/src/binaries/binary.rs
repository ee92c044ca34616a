//! The files that the profiled processes mapped, opened while they still exist.

use super::{Bytes, Image};
use crate::os::access::{Root, User};
use emberline_shared::formats::perf::{FileIdentity, Mapping};
use emberline_shared::text::hex;
use foldhash::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct BinaryId(u32);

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

#[derive(Clone, Default)]
pub struct Binaries {
    all: Vec<Arc<Binary>>,
    known: HashMap<(Vec<u8>, FileIdentity), BinaryId>,
    /// Set for processes that are long gone, whose ids are others' by now: whether they ran on this machine.
    past: Option<bool>,
}

impl Binaries {
    pub fn of_the_past(ran_here: bool) -> Self {
        Self { past: Some(ran_here), ..Self::default() }
    }

    pub fn get(&self, id: BinaryId) -> &Arc<Binary> {
        &self.all[id.0 as usize]
    }

    pub fn has(&self, id: BinaryId) -> bool {
        (id.0 as usize) < self.count()
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn from(&self, first: usize) -> &[Arc<Binary>] {
        &self.all[first..]
    }

    /// Adds a binary that another recorder had open.
    pub fn reopen(&mut self, path: String, build_id: Option<Vec<u8>>, inode: Option<u64>, was_read: bool) {
        let identity = build_id
            .clone()
            .map(FileIdentity::BuildId)
            .or(inode.map(|inode| FileIdentity::Inode(inode, 0)))
            .unwrap_or(FileIdentity::Unknown);
        let open = || {
            if path == "[vdso]" {
                own_vdso().filter(|vdso| vdso.build_id == build_id)
            } else {
                open_mapped(None, path.as_ref(), &identity)
            }
        };
        let image = was_read.then(open).flatten();
        self.all.push(Arc::new(Binary {
            is_lost: was_read && image.is_none(),
            path,
            build_id,
            image,
            inode,
            root: None,
            user: None,
        }));
    }

    /// `None` for memory that no file backs.
    pub fn open(&mut self, mapping: &Mapping) -> Option<BinaryId> {
        let Mapping { pid, path, identity, .. } = Some(mapping).filter(|mapping| !mapping.has_no_file())?;
        Some(*self.known.entry((path.clone(), identity.clone())).or_insert_with(|| {
            let (name, path) = (String::from_utf8_lossy(path), Path::new(OsStr::from_bytes(path)));
            let stated_id = if let FileIdentity::BuildId(id) = identity { Some(id.clone()) } else { None };
            let live = Some(*pid).filter(|_| self.past.is_none());
            let image = match (&*name, &stated_id) {
                (_, None) if self.past == Some(false) => None,
                ("[vdso]", _) => own_vdso().filter(|vdso| stated_id.is_none() || vdso.build_id == stated_id),
                _ if name.ends_with(".dump") => None,
                // Only root may follow this link, but it leads to the very file, deleted or not.
                _ => open_mapped(live, path, identity).or_else(|| {
                    let link =
                        format!("/proc/{}/map_files/{:x}-{:x}", live?, mapping.start, mapping.start + mapping.length);
                    Image::open(link.as_ref())
                        .filter(|_| stated_id.is_none() && std::fs::read_link(&link).is_ok_and(|target| target == path))
                }),
            };
            let build_id = image.as_ref().and_then(|image| image.build_id.clone()).or(stated_id);
            let (root, user) = (live.and_then(Root::of), live.and_then(|pid| User::behind(pid, path)));
            let path = name.strip_suffix(" (deleted)").unwrap_or(&name).into();
            self.all.push(Arc::new(Binary {
                path,
                build_id,
                image,
                inode: if let FileIdentity::Inode(inode, _) = identity { Some(*inode) } else { None },
                is_lost: false,
                root,
                user,
            }));
            BinaryId(self.all.len() as u32 - 1)
        }))
    }
}

fn open_mapped(pid: Option<i32>, path: &Path, identity: &FileIdentity) -> Option<Image> {
    let of_process = pid.into_iter().flat_map(|pid| {
        [
            Path::new(&format!("/proc/{pid}/root")).join(path.strip_prefix("/").unwrap_or(path)),
            format!("/proc/{pid}/exe").into(),
        ]
    });
    // `perf record` keeps a copy of each binary that it sampled.
    let kept_by_perf = || {
        let FileIdentity::BuildId(id) = identity else { return None };
        Some(std::env::home_dir()?.join(format!(".debug/.build-id/{}/{}/elf", hex(id.get(..1)?), hex(&id[1..]))))
    };
    [PathBuf::from(path)].into_iter().chain(of_process).chain(kept_by_perf()).find_map(|candidate| {
        let file = crate::os::files::open_regular(&candidate).ok()?;
        let inode = file.metadata().ok()?.ino();
        Image::read(file).filter(|image| match identity {
            FileIdentity::BuildId(id) => image.build_id.as_ref() == Some(id),
            FileIdentity::Inode(mapped, _) => inode == *mapped,
            FileIdentity::Unknown => false,
        })
    })
}

/// The kernel gives every process of one word size the same vdso.
fn own_vdso() -> Option<Image> {
    let maps = std::fs::read_to_string("/proc/self/maps").ok()?;
    let (start, end) = maps.lines().find(|line| line.ends_with("[vdso]"))?.split(' ').next()?.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let mut bytes = vec![0; (end - start) as usize];
    std::fs::File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start).ok()?;
    Image::parse(Bytes::new(bytes))
}
