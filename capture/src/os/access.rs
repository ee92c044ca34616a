//! Reads files as the profiled process could: in its file system, and with its user's rights.
#![allow(unsafe_code)]

use super::machine;
use super::process::Status;
use emberline_shared::source::policy;
use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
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
    /// The user whose rights must limit a recorder that runs as root, or `None` if there is no limit. A process that
    /// has already ended is taken to belong to its binary's owner.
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
    /// Held open because the mounts under the folder would otherwise vanish with the namespace's last process.
    _namespace: Option<File>,
}

impl Root {
    /// `None` if the process sees the same file system as we do.
    pub fn of(pid: i32) -> Option<Self> {
        let folder = File::open(format!("/proc/{pid}/root")).ok()?;
        let namespace = File::open(format!("/proc/{pid}/ns/mnt")).ok();
        // The same top folder can have other mounts under it, so the namespace is compared too.
        let is_own = is_same_file(&folder, "/proc/self/root")
            && namespace.as_ref().is_none_or(|namespace| is_same_file(namespace, "/proc/self/ns/mnt"));
        if is_own { None } else { Some(Self { folder, _namespace: namespace }) }
    }
}

fn is_same_file(file: &File, path: &str) -> bool {
    let identity = |metadata: std::fs::Metadata| (metadata.dev(), metadata.ino());
    file.metadata().ok().map(identity) == std::fs::metadata(path).ok().map(identity)
}

/// The kernel's `struct open_how`, which `openat2` takes.
#[repr(C)]
struct OpenHow {
    flags: u64,
    mode: u64,
    resolve: u64,
}

/// Opens a regular file, under another root if one is given. No link leads out of that root.
pub fn open(root: Option<&Root>, path: &Path) -> io::Result<File> {
    if root.is_none() {
        return crate::os::files::open_regular(path);
    }
    crate::os::files::open_regular(&own_path(&find(root, path)?))
}

/// The names in a folder, under another root if one is given.
pub fn list(root: Option<&Root>, folder: &Path) -> io::Result<Vec<OsString>> {
    let found = find(root, folder)?;
    Ok(std::fs::read_dir(own_path(&found))?.flatten().map(|entry| entry.file_name()).collect())
}

/// Finds a file of any kind without acting on it. [`own_path`] then leads to it.
pub(super) fn find(root: Option<&Root>, path: &Path) -> io::Result<File> {
    let Some(root) = root else { return File::options().read(true).custom_flags(libc::O_PATH).open(path) };
    let name = CString::new(path.as_os_str().as_bytes())?;
    let how = OpenHow {
        flags: (libc::O_PATH | libc::O_CLOEXEC) as u64,
        mode: 0,
        resolve: libc::RESOLVE_IN_ROOT | libc::RESOLVE_NO_MAGICLINKS,
    };
    // SAFETY: both pointers are valid for the call, and a result that is not negative is a new descriptor.
    let found = unsafe {
        match libc::syscall(
            libc::SYS_openat2,
            root.folder.as_raw_fd(),
            name.as_ptr(),
            &raw const how,
            size_of::<OpenHow>(),
        ) {
            ..0 => return Err(io::Error::last_os_error()),
            descriptor => File::from_raw_fd(descriptor as i32),
        }
    };
    Ok(found)
}

pub(super) fn own_path(file: &File) -> PathBuf {
    format!("/proc/thread-self/fd/{}", file.as_raw_fd()).into()
}

pub struct OnDisk {
    pub bytes: Vec<u8>,
    pub modified: Option<SystemTime>,
    /// The path with every link followed.
    pub path: PathBuf,
}

/// Reads a source file. An error is the rest of a sentence that starts with the file's path.
pub fn read(root: Option<&Root>, path: &Path) -> Result<OnDisk, String> {
    let describe = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => "was not found".into(),
        io::ErrorKind::PermissionDenied => "may not be read by this user".into(),
        _ => format!("cannot be read ({error})"),
    };
    let file = open(root, path).map_err(describe)?;
    // The path is asked of the open file, so that a link made after the check cannot lead anywhere else.
    let path = std::fs::read_link(own_path(&file)).map_err(describe)?;
    policy::check_before_reading(&path.to_string_lossy())?;
    let mut bytes = Vec::new();
    (&file).take(policy::MOST_SOURCE_BYTES + 1).read_to_end(&mut bytes).map_err(describe)?;
    policy::check_file(&path.to_string_lossy(), &bytes)?;
    Ok(OnDisk { bytes, modified: file.metadata().and_then(|metadata| metadata.modified()).ok(), path })
}

/// Whether a program gains capabilities when it is run. See capabilities(7).
pub fn has_file_capabilities(path: &Path) -> bool {
    let Ok(path) = CString::new(path.as_os_str().as_bytes()) else { return false };
    // SAFETY: both names end in a zero, and with no room for the value only its size is given.
    unsafe { libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), std::ptr::null_mut(), 0) > 0 }
}
