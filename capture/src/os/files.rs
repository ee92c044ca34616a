//! Reads and writes files.

use super::Output;
use anyhow::{Context, Result, ensure};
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

/// `-` is standard input. The folder of `perf record --threads` is read as one `perf.data`.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let bytes = if path == "-" {
        read_within_limit(io::stdin(), 0)
    } else if is_perf_folder(path) {
        read_perf_folder(path)
    } else {
        read_file(path)
    };
    bytes.with_context(|| format!("cannot read {}", name_of(path)))
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    read_within_limit(file, size)
}

/// `size` is what the input had when it was opened. That of a pipe is only known once it has been read.
fn read_within_limit(input: impl Read, size: u64) -> Result<Vec<u8>> {
    ensure!(size <= formats::MOST_FILE_BYTES, formats::OpenError::TooLarge);
    let mut bytes = Vec::with_capacity(size as usize);
    input.take(formats::MOST_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= formats::MOST_FILE_BYTES, formats::OpenError::TooLarge);
    ensure!(bytes.len() as u64 >= size, "it shrank while it was being read. Wait until it is written, and try again");
    Ok(bytes)
}

pub fn is_perf_folder(path: &Path) -> bool {
    let mut start = [0; 8];
    let is_read = open_regular(&path.join("data")).and_then(|mut main| main.read_exact(&mut start)).is_ok();
    is_read && formats::perf::is_perf_data(&start)
}

fn read_perf_folder(folder: &Path) -> Result<Vec<u8>> {
    let paths = (0..).map(|number| folder.join(format!("data.{number}")));
    let paths = Vec::from_iter(paths.take_while(|path| path.is_file()));
    let size: u64 = paths.iter().filter_map(|path| path.metadata().ok()).map(|part| part.len()).sum();
    ensure!(size <= formats::MOST_FILE_BYTES, formats::OpenError::TooLarge);
    let parts: Vec<_> = paths.iter().map(|path| read_file(path)).collect::<Result<_>>()?;
    let joined = formats::perf::join_folder(&read_file(&folder.join("data"))?, &parts);
    joined.context("its file `data` is cut short, as when `perf record` is killed. Record it again")
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Output::prepare(path)?.write(|output| output.write_all(bytes))
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_file_that_shrinks_is_not_taken_for_a_short_one() {
        let error = super::read_within_limit(&b"a;b 1\n"[..], 12).unwrap_err();
        assert!(error.to_string().contains("shrank"));
    }
}
