//! What a recording has found so far, written as it grows. A killed recorder leaves it behind.
//!
//! Each frame of its log is some entries in postcard. It holds addresses, never stack memory, and is read only by the
//! version that wrote it.

use crate::model::Entry;
use crate::os::log::Log;
use std::io;
use std::path::{Path, PathBuf};

const NAME: &str = "emberline spool";
/// The number after the name rises with each change to [`Entry`] between two versions.
const MAGIC: &str = concat!("emberline spool 4 of ", env!("CARGO_PKG_VERSION"), "\n");
const MOST_FRAME_BYTES: usize = 1 << 20;

/// The default is kept in memory only.
#[derive(Default)]
pub struct Spool {
    log: Log,
    open_frame: Vec<u8>,
}

impl Spool {
    /// Beside the bundle that it is for, under a name that no other recording has.
    pub fn create(bundle: &Path) -> io::Result<Self> {
        let mut path = PathBuf::from(format!("{}.spool", bundle.display()));
        for attempt in 1.. {
            match Log::create(path, MAGIC) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                made => return Ok(Self { log: made?, open_frame: Vec::new() }),
            }
            path = format!("{}.{attempt}.spool", bundle.display()).into();
        }
        Err(io::ErrorKind::AlreadyExists.into())
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let (log, magic) = Log::open(path, MAGIC.len())?;
        if magic == MAGIC.as_bytes() {
            Ok(Self { log, open_frame: Vec::new() })
        } else if magic.starts_with(NAME.as_bytes()) {
            Err(io::Error::other("another version of Emberline wrote it; recover it with that"))
        } else {
            Err(io::Error::other("it is no spool. A killed recording leaves OUT.ember.spool beside its output"))
        }
    }

    pub fn path(&self) -> Option<&Path> {
        self.log.path()
    }

    /// Whether its file lacks the end, because a write failed.
    pub fn is_partly_written(&self) -> bool {
        self.log.has_failed()
    }

    pub fn push(&mut self, entry: &Entry) {
        // Writing to a vector cannot fail.
        self.open_frame = postcard::to_extend(entry, std::mem::take(&mut self.open_frame)).unwrap_or_default();
        if self.open_frame.len() > MOST_FRAME_BYTES {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        if !self.open_frame.is_empty() {
            self.log.append(&self.open_frame);
            self.open_frame.clear();
        }
    }

    /// Shows each entry to `visit`. It stops at the first that is cut or damaged, or for which `visit` gives `None`.
    pub fn replay(&mut self, mut visit: impl FnMut(Entry) -> Option<()>) -> io::Result<()> {
        self.flush();
        self.log.replay(|mut frame| {
            while !frame.is_empty() {
                let Ok((entry, rest)) = postcard::take_from_bytes(frame) else { return false };
                if visit(entry).is_none() {
                    return false;
                }
                frame = rest;
            }
            true
        })
    }

    pub fn remove(&mut self) {
        self.log.remove();
    }
}
