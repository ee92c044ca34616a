//! What a recording has found so far, as a log that is written as it grows. A killed recorder leaves it behind.
//!
//! After the magic come frames: a length, then entries in postcard. It holds addresses, never stack memory, and
//! is read only by the version that wrote it.

mod entry;
mod recording;

pub use entry::*;
pub use recording::{Recording, Rows};

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

const MAGIC: &str = concat!("emberline spool ", env!("CARGO_PKG_VERSION"), "\n");
const MOST_FRAME_BYTES: usize = 1 << 20;

/// Without a file, or once the disk is full, the log grows in memory.
#[derive(Default)]
pub struct Spool {
    file: Option<(PathBuf, File)>,
    /// Of the file, how much is whole frames.
    written_bytes: u64,
    unwritten: Vec<u8>,
    open_frame: Vec<u8>,
    pub failure: Option<io::Error>,
}

impl Spool {
    /// Beside the bundle that it is for, under a name that no other recording has.
    pub fn create(bundle: &Path) -> io::Result<Self> {
        let name = |attempt: u32| {
            format!("{}{}.spool", bundle.display(), if attempt == 0 { String::new() } else { format!(".{attempt}") })
        };
        let path =
            PathBuf::from((0..).map(name).find(|name| std::fs::symlink_metadata(name).is_err()).unwrap_or_default());
        let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        let mut spool = Self {
            file: Some((path, file)),
            written_bytes: 0,
            unwritten: MAGIC.into(),
            open_frame: Vec::new(),
            failure: None,
        };
        spool.flush();
        Ok(spool)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let (mut file, mut magic) = (crate::os::files::open_regular(path)?, [0; MAGIC.len()]);
        if file.read_exact(&mut magic).is_err() || magic != MAGIC.as_bytes() {
            let is_spool = magic.starts_with(b"emberline spool");
            return Err(io::Error::other(if is_spool {
                "another version of Emberline wrote it; recover it with that"
            } else {
                "it is no spool. A killed recording leaves OUT.ember.spool beside its output"
            }));
        }
        Ok(Self { written_bytes: file.metadata()?.len(), file: Some((path.into(), file)), ..Self::default() })
    }

    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().map(|(path, _)| &**path)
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
            self.unwritten.extend((self.open_frame.len() as u32).to_le_bytes());
            self.unwritten.append(&mut self.open_frame);
        }
        if let (Some((_, file)), None) = (&mut self.file, &self.failure) {
            match file.write_all(&self.unwritten) {
                Ok(()) => self.written_bytes += std::mem::take(&mut self.unwritten).len() as u64,
                Err(error) => self.failure = Some(error),
            }
        }
    }

    /// Stops at the first frame that is cut or damaged.
    pub fn replay(&mut self, mut visit: impl FnMut(Entry) -> Option<()>) -> io::Result<()> {
        self.flush();
        let mut input: Box<dyn Read> = Box::new(&self.unwritten[..]);
        if let Some((_, file)) = &mut self.file {
            file.rewind()?;
            input = Box::new(io::BufReader::new(file.take(self.written_bytes)).chain(input));
            io::copy(&mut input.by_ref().take(MAGIC.len() as u64), &mut io::sink())?;
        }
        let (mut length, mut frame) = ([0; 4], Vec::new());
        while input.read_exact(&mut length).is_ok() {
            frame.clear();
            input.by_ref().take(u32::from_le_bytes(length).into()).read_to_end(&mut frame)?;
            let mut rest = &frame[..];
            while !rest.is_empty() {
                let Some(after) =
                    postcard::take_from_bytes(rest).ok().and_then(|(entry, after)| visit(entry).map(|()| after))
                else {
                    return Ok(());
                };
                rest = after;
            }
        }
        Ok(())
    }

    pub fn remove(&mut self) {
        self.file.take().inspect(|(path, _)| drop(std::fs::remove_file(path)));
    }
}
