//! Binaries that are read in place, through a mapping. Profiles are copied, so that one which shrinks gives an error.
#![allow(unsafe_code)]

use memmap2::Mmap;
use std::cell::Cell;
use std::ffi::c_void;
use std::fs::File;
use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

static STATUS_OF_FAILURE: AtomicI32 = AtomicI32::new(1);
static HAS_HOLES: AtomicBool = AtomicBool::new(false);

thread_local! {
    static IS_TOLERANT: Cell<bool> = const { Cell::new(false) };
}

/// From now on, this thread reads zeros where a binary has shrunk. It is for threads that work while the recording
/// goes on, which must not end because a script overwrites a program that it has just run.
pub fn tolerate_shrinking() {
    IS_TOLERANT.set(true);
}

/// Whether any mapping has such zeros. They stay, even if the file is written back as it was.
pub fn has_holes() -> bool {
    HAS_HOLES.load(Ordering::SeqCst)
}

/// For a command whose own failures have another status than 1.
pub fn set_status_of_failure(status: u8) {
    STATUS_OF_FAILURE.store(status.into(), Ordering::Relaxed);
}

/// Maps a binary that a recorded process has mapped too. Once that process has ended, the caller must check that the
/// file is unchanged before it reads the bytes again.
pub fn binary(file: &File) -> Option<Mmap> {
    static GUARD: Once = Once::new();
    // SAFETY: all zeros is a valid `sigaction`, and the handler makes only calls that are safe in one.
    GUARD.call_once(|| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = handle_fault as extern "C" fn(i32, *mut libc::siginfo_t, *mut c_void) as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    });
    // SAFETY: the mapping is only read. While its process runs the file stays as it is, or that process would break
    // first; afterwards the caller checks. A file that is cut between the check and the reading raises SIGBUS.
    unsafe { Mmap::map(file) }.ok()
}

extern "C" fn handle_fault(_signal: i32, info: *mut libc::siginfo_t, _context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`, which has an address for this code. The page there is past the
    // end of a mapped file, so nothing that could be read is replaced.
    unsafe {
        if IS_TOLERANT.get() && (*info).si_code == libc::BUS_ADRERR {
            HAS_HOLES.store(true, Ordering::SeqCst);
            let page_bytes = super::machine::page_bytes();
            let page = (*info).si_addr().map_addr(|address| address - address % page_bytes);
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if libc::mmap(page, page_bytes, libc::PROT_READ, flags, -1, 0) == page {
                return;
            }
        }
    }
    end_with_message();
}

fn end_with_message() {
    const MESSAGE: &str = "error: a binary shrank while it was being read. Let its build finish, and try again. \
                           If this was a recording, `emberline recover` finishes it.\n";
    // SAFETY: the pointer and the length are those of one string, and both calls are safe in a handler.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::_exit(STATUS_OF_FAILURE.load(Ordering::Relaxed));
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    const IN_CHILD: &str = "EMBERLINE_TEST_SHRINKS";

    #[test]
    fn a_binary_that_shrinks_gives_an_error() {
        if std::env::var_os(IN_CHILD).is_some() {
            let file = tempfile::tempfile().unwrap();
            file.set_len(1 << 20).unwrap();
            let bytes = super::binary(&file).unwrap();
            file.set_len(0).unwrap();
            panic!("it read {}", std::hint::black_box(&bytes)[1 << 19]);
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.arg("a_binary_that_shrinks_gives").env(IN_CHILD, "1").output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&output.stderr).contains("shrank while it was being read"));
    }

    #[test]
    fn a_tolerant_thread_reads_zeros_where_a_binary_has_shrunk() {
        let mut file = tempfile::tempfile().unwrap();
        std::io::Write::write_all(&mut file, &vec![7; 1 << 20]).unwrap();
        let bytes = super::binary(&file).unwrap();
        file.set_len(1 << 18).unwrap();
        let reading = std::thread::spawn(move || {
            super::tolerate_shrinking();
            [1 << 17, 1 << 19].map(|at| std::hint::black_box(&bytes)[at])
        });
        assert_eq!(reading.join().unwrap(), [7, 0]);
        assert!(super::has_holes());
    }
}
