//! A file that is only ever added to, and that stays readable if its writer is killed or the disk fills up.
//!
//! After a magic line come frames: a length, then that many bytes.

use super::files;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

struct Backing {
    path: PathBuf,
    file: File,
    /// Where the first frame starts.
    start: u64,
    /// Where the last whole frame ends.
    end: u64,
}

/// Without a file, or once the disk is full, it grows in memory.
#[derive(Default)]
pub struct Log {
    backing: Option<Backing>,
    unwritten: Vec<u8>,
    has_failed: bool,
}

impl Log {
    /// Only its owner may read the file, which must not exist yet.
    pub fn create(path: PathBuf, magic: &str) -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        let has_failed = file.write_all(magic.as_bytes()).is_err();
        let start = magic.len() as u64;
        Ok(Self { backing: Some(Backing { path, file, start, end: start }), unwritten: Vec::new(), has_failed })
    }

    /// Opens a file for reading. Also gives as many of its first bytes as a magic line has.
    pub fn open(path: &Path, magic_bytes: usize) -> io::Result<(Self, Vec<u8>)> {
        let file = files::open_regular(path)?;
        let mut magic = Vec::new();
        (&file).take(magic_bytes as u64).read_to_end(&mut magic)?;
        let backing = Backing { path: path.into(), start: magic.len() as u64, end: file.metadata()?.len(), file };
        Ok((Self { backing: Some(backing), ..Self::default() }, magic))
    }

    pub fn path(&self) -> Option<&Path> {
        self.backing.as_ref().map(|backing| &*backing.path)
    }

    /// Whether some frames are only in memory because a write failed.
    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn append(&mut self, frame: &[u8]) {
        self.unwritten.extend((frame.len() as u32).to_le_bytes());
        self.unwritten.extend(frame);
        if let Some(backing) = &mut self.backing
            && !self.has_failed
        {
            self.has_failed = backing.file.write_all(&self.unwritten).is_err();
            if !self.has_failed {
                backing.end += self.unwritten.len() as u64;
                self.unwritten.clear();
            }
        }
    }

    /// Shows each frame to `visit` until that returns `false`. The last frame may be cut short.
    pub fn replay(&mut self, mut visit: impl FnMut(&[u8]) -> bool) -> io::Result<()> {
        let mut input: Box<dyn Read> = Box::new(&self.unwritten[..]);
        if let Some(Backing { file, start, end, .. }) = &mut self.backing {
            file.seek(SeekFrom::Start(*start))?;
            input = Box::new(io::BufReader::new(file.take(end.saturating_sub(*start))).chain(input));
        }
        let mut length = [0; 4];
        let mut frame = Vec::new();
        while input.read_exact(&mut length).is_ok() {
            frame.clear();
            input.by_ref().take(u32::from_le_bytes(length).into()).read_to_end(&mut frame)?;
            if !visit(&frame) {
                break;
            }
        }
        Ok(())
    }

    pub fn remove(&mut self) {
        if let Some(backing) = self.backing.take() {
            // A file that cannot be removed does no harm.
            let _ = std::fs::remove_file(backing.path);
        }
    }
}
