//! A file of words that several processes map at once, and futexes on those words. See futex(2).
#![allow(unsafe_code)]

use memmap2::MmapRaw;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

pub struct SharedWords<const COUNT: usize>(MmapRaw);

impl<const COUNT: usize> SharedWords<COUNT> {
    /// Only this user can open it, since it will hold stacks.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
        // In a file with holes, a full disk would kill whoever writes to one.
        file.write_all(&vec![0; 8 * COUNT])?;
        MmapRaw::map_raw(&file).map(Self)
    }

    pub fn words(&self) -> &[AtomicU64; COUNT] {
        // SAFETY: the mapping is this long and starts a page, and atomics allow for other writers.
        unsafe { &*self.0.as_ptr().cast() }
    }
}

/// Sleeps while the lower half of a word has a value, or until it is woken.
pub fn wait_while(word: &AtomicU64, value: u64, patience: Duration) {
    let patience = libc::timespec { tv_sec: patience.as_secs() as _, tv_nsec: patience.subsec_nanos().into() };
    // SAFETY: the kernel only reads the word and the time.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value as u32, &raw const patience) };
}

pub fn wake_all(word: &AtomicU64) {
    // SAFETY: the word is only a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}
