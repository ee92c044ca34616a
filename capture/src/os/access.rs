//! Reads files as the profiled process could: in its file system, and with its user's rights.
#![allow(unsafe_code)]

use super::machine;
use super::process::Status;
use emberline_shared::source::policy;
use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const NOBODY: u32 = 65534;

#[derive(Clone, Debug, PartialEq)]
pub struct User {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

impl User {
    /// Whose rights must limit a recorder that is root; `None` if nobody's. A process that has
    /// already ended is taken to be that of its binary's owner.
    pub fn behind(pid: i32, binary: &Path) -> Option<Self> {
        if machine::own_user() != 0 {
            return None;
        }
        let nobody = Self { uid: NOBODY, gid: NOBODY, groups: Vec::new() };
        let user = Self::of_process(pid).or_else(|| Self::owner_of(binary)).unwrap_or(nobody);
        if user.uid == 0 { None } else { Some(user) }
    }

    /// By its real ids: a set-user-id program must not lend its caller more.
    fn of_process(pid: i32) -> Option<Self> {
        let status = Status::of(pid)?;
        Some(Self { uid: status.real_user()?, gid: status.real_group()?, groups: status.groups()? })
    }

    fn owner_of(path: &Path) -> Option<Self> {
        let file = std::fs::metadata(path).ok()?;
        Some(Self { uid: file.uid(), gid: file.gid(), groups: Vec::new() })
    }

    /// Does some work with this user's rights; `None` if they cannot be taken on.
    pub fn act<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Option<T> {
        let on_own_thread = || {
            // SAFETY: the list is as long as is claimed. Unlike the C library's wrappers, the bare
            // calls change this thread alone, and it ends with the work.
            let taken = unsafe {
                libc::syscall(libc::SYS_setgroups, self.groups.len(), self.groups.as_ptr()) == 0
                    && libc::syscall(libc::SYS_setresgid, self.gid, self.gid, self.gid) == 0
                    && libc::syscall(libc::SYS_setresuid, self.uid, self.uid, self.uid) == 0
            };
            taken.then(work)
        };
        std::thread::scope(|threads| threads.spawn(on_own_thread).join().ok()?)
    }
}

/// The file system of a process in a container or chroot. It stays usable after the process ends.
pub struct Root {
    folder: File,
    /// Without it, the mounts under the folder would go with the last process.
    _namespace: Option<File>,
}

impl Root {
    /// `None` if it is our own.
    pub fn of(pid: i32) -> Option<Self> {
        let theirs = |name: &str| File::open(format!("/proc/{pid}/{name}")).ok();
        let (folder, namespace) = (theirs("root")?, theirs("ns/mnt"));
        let identity = |file: io::Result<std::fs::Metadata>| file.ok().map(|file| (file.dev(), file.ino()));
        let differs = |file: &File, name: &str| {
            identity(file.metadata()) != identity(std::fs::metadata(format!("/proc/self/{name}")))
        };
        // The same top folder can have other mounts under it.
        let is_foreign =
            differs(&folder, "root") || namespace.as_ref().is_some_and(|namespace| differs(namespace, "ns/mnt"));
        is_foreign.then_some(Self { folder, _namespace: namespace })
    }
}

/// Opens a regular file, under another root if one is given. No link leads out of that root.
pub fn open(root: Option<&Root>, path: &Path) -> io::Result<File> {
    let Some(root) = root else { return crate::os::files::open_regular(path) };
    let name = CString::new(path.as_os_str().as_bytes())?;
    // `struct open_how`: flags, mode, resolve. `O_PATH` finds the file without acting on it.
    let how = [(libc::O_PATH | libc::O_CLOEXEC) as u64, 0, libc::RESOLVE_IN_ROOT | libc::RESOLVE_NO_MAGICLINKS];
    // SAFETY: both pointers are valid for the call, and a result that is not negative is a new descriptor.
    let found = unsafe {
        match libc::syscall(libc::SYS_openat2, root.folder.as_raw_fd(), name.as_ptr(), how.as_ptr(), size_of_val(&how))
        {
            ..0 => return Err(io::Error::last_os_error()),
            descriptor => File::from_raw_fd(descriptor as i32),
        }
    };
    crate::os::files::open_regular(&own_path(&found))
}

fn own_path(file: &File) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd()).into()
}

pub struct OnDisk {
    pub bytes: Vec<u8>,
    pub modified: Option<SystemTime>,
    /// With every link followed.
    pub path: PathBuf,
}

/// A source file, or why it cannot be had: words that follow its path.
pub fn read(root: Option<&Root>, path: &Path) -> Result<OnDisk, String> {
    let describe = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => "was not found".into(),
        io::ErrorKind::PermissionDenied => "may not be read by this user".into(),
        _ => format!("cannot be read ({error})"),
    };
    let file = open(root, path).map_err(describe)?;
    // Asked of the open file, so that no link, however late it was made, leads anywhere else.
    let path = std::fs::read_link(own_path(&file)).map_err(describe)?;
    policy::check_name(&path.to_string_lossy())?;
    let mut bytes = Vec::new();
    (&file).take(policy::MOST_SOURCE_BYTES + 1).read_to_end(&mut bytes).map_err(describe)?;
    policy::check_content(&bytes)?;
    Ok(OnDisk { bytes, modified: file.metadata().and_then(|metadata| metadata.modified()).ok(), path })
}
