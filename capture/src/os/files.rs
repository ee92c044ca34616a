//! Reads and writes files.

use super::Output;
use anyhow::{Context, Result, bail};
use emberline_shared::formats;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::path::Path;

/// Opens a file only if it is a regular one. Opening a FIFO would hang, and opening a device can act on it.
pub fn open_regular(path: &Path) -> io::Result<File> {
    require_regular(&fs::metadata(path)?)?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK | libc::O_NOCTTY);
    let file = options.read(true).open(path)?;
    // The path may have been replaced since the first check.
    require_regular(&file.metadata()?)?;
    Ok(file)
}

fn require_regular(metadata: &fs::Metadata) -> io::Result<()> {
    if metadata.is_file() { Ok(()) } else { Err(io::Error::other("not a regular file")) }
}

/// Any regular file up to a size, such as a lock file or a package.
pub fn read_small(path: &Path) -> Option<Vec<u8>> {
    const MOST_BYTES: u64 = 200_000_000;
    let mut bytes = Vec::new();
    open_regular(path).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// How messages name a file.
pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// A file's name in letters that need no escape in a URL.
pub fn plain_name(path: &Path) -> String {
    let name = path.file_name().filter(|name| *name != "-").unwrap_or("profile".as_ref());
    name.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    read_within_limit(path).with_context(|| format!("cannot read {}", name_of(path)))
}

fn read_within_limit(path: &Path) -> Result<Vec<u8>> {
    let (input, size): (Box<dyn Read>, u64) =
        if path == "-" { (Box::new(io::stdin()), 0) } else { (Box::new(File::open(path)?), fs::metadata(path)?.len()) };
    let mut bytes = Vec::new();
    if size > formats::MOST_FILE_BYTES {
        bail!(formats::OpenError::TooLarge);
    }
    bytes.reserve(size as usize);
    // The size of a pipe is only known once it has been read.
    input.take(formats::MOST_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > formats::MOST_FILE_BYTES {
        bail!(formats::OpenError::TooLarge);
    }
    Ok(bytes)
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Output::prepare(path)?.write(|output| output.write_all(bytes))
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))
}
