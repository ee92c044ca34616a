//! Binaries that are read in place, through a mapping. Profiles are copied, so that one which shrinks gives an error.
#![allow(unsafe_code)]

use memmap2::Mmap;
use std::fs::File;
use std::sync::Once;
use std::sync::atomic::{AtomicI32, Ordering};

static STATUS_OF_FAILURE: AtomicI32 = AtomicI32::new(1);

/// For a command whose own failures have another status than 1.
pub fn set_status_of_failure(status: u8) {
    STATUS_OF_FAILURE.store(status.into(), Ordering::Relaxed);
}

/// Maps a binary that a recorded process has mapped too. Once that process has ended, the caller must check that the
/// file is unchanged before it reads the bytes again.
pub fn binary(file: &File) -> Option<Mmap> {
    static GUARD: Once = Once::new();
    // SAFETY: the handler makes only calls that are safe in one.
    GUARD.call_once(|| unsafe {
        libc::signal(libc::SIGBUS, end_with_message as extern "C" fn(i32) as libc::sighandler_t);
    });
    // SAFETY: the mapping is only read. While its process runs the file stays as it is, or that process would break
    // first; afterwards the caller checks. A file that is cut between the check and the reading raises SIGBUS.
    unsafe { Mmap::map(file) }.ok()
}

extern "C" fn end_with_message(_signal: i32) {
    const MESSAGE: &str = "error: a binary shrank while it was being read. Let its build finish, and try again. \
                           If this was a recording, `emberline recover` finishes it.\n";
    // SAFETY: the pointer and the length are those of one string, and each call is safe in a handler.
    unsafe {
        // A recording must not end for work that it can do without.
        while super::idle::is_ahead() {
            libc::pause();
        }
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
    fn a_binary_that_shrinks_ends_only_the_work_that_was_done_ahead() {
        let file = tempfile::tempfile().unwrap();
        file.set_len(1 << 20).unwrap();
        let bytes = super::binary(&file).unwrap();
        file.set_len(0).unwrap();
        let (sender, receiver) = std::sync::mpsc::channel();
        let ahead = crate::os::idle::Ahead::start(move || {
            sender.send(crate::os::ptrace::own_tid()).unwrap();
            std::hint::black_box(&bytes)[1 << 19]
        });
        let tid = receiver.recv().unwrap();
        while !crate::os::process::Status::of(tid).unwrap().blocks(libc::SIGBUS) {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
        assert_eq!(ahead.unwrap().result(), None);
    }
}
