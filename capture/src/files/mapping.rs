//! A large input file, read in place.
#![allow(unsafe_code)]

use std::fs::File;
use std::time::Duration;

/// Copying less than this costs nothing that anybody notices.
const LEAST_BYTES: u64 = 16 << 20;
/// A file that has just changed may be about to change again.
const SETTLED_AGE: Duration = Duration::from_millis(100);

/// `None` where the file is better copied.
pub fn of(file: &File) -> Option<memmap2::Mmap> {
    let metadata = file.metadata().ok().filter(|metadata| metadata.is_file() && metadata.len() >= LEAST_BYTES)?;
    (metadata.modified().ok()?.elapsed().ok()? > SETTLED_AGE).then_some(())?;
    // SAFETY: the mapping is only read, and only while the file is parsed. Emberline replaces files and never
    // rewrites them; another program that cuts this one in that moment ends the command, with nothing written.
    unsafe { memmap2::Mmap::map(file) }.ok()
}
