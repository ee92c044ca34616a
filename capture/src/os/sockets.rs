//! Reaches a Unix socket on which a process listens.
#![allow(unsafe_code)]

use super::access::{self, Root};
use super::process::read_text;
use foldhash::HashSet;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

/// In the flags of `/proc/net/unix`, this marks a socket that accepts connections.
const LISTENING: &str = "00010000";

/// The paths on which a process listens, as it sees them.
pub fn listened_on(pid: i32) -> io::Result<Vec<PathBuf>> {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd"))?.flatten();
    let held: HashSet<_> = descriptors.filter_map(|descriptor| std::fs::read_link(descriptor.path()).ok()).collect();
    let mut paths = Vec::new();
    for line in read_text(&format!("/proc/{pid}/net/unix")).unwrap_or_default().lines() {
        if let [_, _, _, LISTENING, _, _, inode, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            && held.contains(Path::new(&format!("socket:[{inode}]")))
            && let Some((_, path)) = line.rsplit_once(&format!(" {inode} "))
        {
            paths.push(path.into());
        }
    }
    Ok(paths)
}

/// Fails unless it is that very process which listens, since anybody may have put another socket at the path.
pub fn connect(pid: i32, root: Option<&Root>, path: &Path) -> io::Result<UnixStream> {
    let socket_file = access::find(root, path)?;
    let stream = UnixStream::connect(access::own_path(&socket_file))?;
    if listener_of(&stream)? != pid {
        return Err(io::Error::other("another process listens there"));
    }
    Ok(stream)
}

fn listener_of(stream: &UnixStream) -> io::Result<i32> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: both pointers are valid for the call, and `size` is that of `peer`.
    let result = unsafe {
        libc::getsockopt(stream.as_raw_fd(), libc::SOL_SOCKET, libc::SO_PEERCRED, (&raw mut peer).cast(), &raw mut size)
    };
    if result == 0 { Ok(peer.pid) } else { Err(io::Error::last_os_error()) }
}
