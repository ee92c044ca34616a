//! Writes to a named pipe without ever waiting for good.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

/// A reader that the same script starts may be a moment behind.
const START_PATIENCE: Duration = Duration::from_secs(3);
const READ_PATIENCE: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

/// Opens a pipe that has a reader. Writing to the file does not block, so wrap it in a [`Writer`].
pub fn open(path: &Path) -> io::Result<File> {
    let started = Instant::now();
    loop {
        match File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {}
            opened => return opened,
        }
        if started.elapsed() > START_PATIENCE {
            return Err(io::Error::other("it is a named pipe that nothing reads. Start its reader first"));
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

pub struct Writer<'a>(pub &'a File);

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let started = Instant::now();
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                written => return written,
            }
            if started.elapsed() > READ_PATIENCE {
                return Err(io::Error::other("the pipe's reader has stopped reading"));
            }
            std::thread::sleep(RETRY_INTERVAL);
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
