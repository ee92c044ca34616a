//! Files that are read in place, through a mapping.
#![allow(unsafe_code)]

use memmap2::Mmap;
use std::fs::File;
use std::time::Duration;

/// Copying less than this costs nothing that anybody notices.
const LEAST_INPUT_BYTES: u64 = 16 << 20;
/// A file that has just changed may be about to change again.
const SETTLED_AGE: Duration = Duration::from_millis(100);

/// Maps a profile that is about to be parsed. `None` where the file is better copied.
pub fn large_input(file: &File) -> Option<Mmap> {
    let metadata = file.metadata().ok()?;
    let age = metadata.modified().ok()?.elapsed().ok()?;
    if !metadata.is_file() || metadata.len() < LEAST_INPUT_BYTES || age <= SETTLED_AGE {
        return None;
    }
    // SAFETY: the mapping is only read, and only while the file is parsed. Emberline replaces files and never
    // rewrites them; another program that cuts this one in that moment ends the command, with nothing written.
    unsafe { Mmap::map(file) }.ok()
}

/// Maps a binary that a recorded process has mapped too. Once that process has ended, the caller must check that the
/// file is unchanged before it reads the bytes again.
pub fn binary(file: &File) -> Option<Mmap> {
    // SAFETY: the mapping is only read. While its process runs the file stays as it is, or that process would break
    // first; afterwards the caller checks.
    unsafe { Mmap::map(file) }.ok()
}
