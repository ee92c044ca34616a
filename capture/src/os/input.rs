//! The standard input, which a command shares with the recorder.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;

/// Whether the input can be read more than once.
pub enum Input {
    /// A file, and the position that the recorder found it at.
    File { file: File, start: u64 },
    /// A pipe or a socket. What one run reads is gone.
    Stream,
    /// A terminal, a device such as `/dev/null`, or a pipe that has ended. No run takes anything from the next.
    Other,
}

impl Input {
    pub fn now() -> Self {
        // The copy of the descriptor shares its position with the original.
        let Ok(mut file) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else { return Self::Other };
        if let Ok(start) = file.stream_position() {
            return Self::File { file, start };
        }
        let kind = file.metadata().map(|metadata| metadata.file_type());
        let is_stream = kind.is_ok_and(|kind| kind.is_fifo() || kind.is_socket());
        if is_stream && !has_ended(&file) { Self::Stream } else { Self::Other }
    }

    /// Puts a file back to where it was.
    pub fn rewind(&mut self) -> io::Result<()> {
        if let Self::File { file, start } = self {
            file.seek(SeekFrom::Start(*start))?;
        }
        Ok(())
    }
}

/// Whether a pipe is empty and has no writer.
fn has_ended(pipe: &File) -> bool {
    let mut entry = libc::pollfd { fd: pipe.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the pointer is to one entry, as is claimed.
    unsafe { libc::poll(&mut entry, 1, 0) };
    entry.revents == libc::POLLHUP
}
