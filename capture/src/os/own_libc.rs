//! Names for the busiest functions of a stripped C library, learnt from this process's own copy of it.
//!
//! Distributions strip the routines that start threads, and the versions of `memcpy` and its kin
//! among which the loader chooses. Both can be found by address in any process that has that library.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::path::PathBuf;

const CHOSEN_BY_THE_LOADER: [&CStr; 13] = [
    c"memmove", c"memcpy", c"memset", c"memcmp", c"memchr", c"memrchr", c"strlen", c"strnlen", c"strcmp", c"strncmp",
    c"strchr", c"strrchr", c"strcpy",
];

#[derive(Default)]
pub struct OwnLibc {
    pub path: PathBuf,
    /// An address inside each function, in the library's own address space.
    pub names: Vec<(u64, &'static str)>,
}

impl OwnLibc {
    /// The first call should be on the main thread, whose start it names.
    pub fn get() -> &'static Self {
        static LEARNT: std::sync::OnceLock<OwnLibc> = std::sync::OnceLock::new();
        LEARNT.get_or_init(Self::learn)
    }

    fn learn() -> Self {
        // SAFETY: the names end in NUL.
        let exported = |name: &CStr| locate(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) });
        let Some(Location { file: path, .. }) = exported(c"getpid") else { return Self::default() };
        let is_in_libc = |location: &Location| location.file == path;

        let mut names = Vec::new();
        for name in CHOSEN_BY_THE_LOADER {
            if let Some(location) = exported(name).filter(is_in_libc) {
                names.push((location.offset, name.to_str().unwrap_or_default()));
            }
        }
        // On a thread's stack, the innermost frame of the library is the routine that started the thread.
        if let Some(location) = callers().into_iter().find(is_in_libc) {
            names.push((location.offset, "__libc_start_call_main"));
        }
        let new_thread = std::thread::Builder::new().spawn(callers);
        let on_new_thread = new_thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_default();
        if let Some(location) = on_new_thread.into_iter().find(is_in_libc) {
            names.push((location.offset, "start_thread"));
        }
        Self { names, path: std::fs::canonicalize(&path).unwrap_or_default() }
    }
}

/// An address of this process, as a loaded file and the distance from that file's base.
struct Location {
    file: PathBuf,
    offset: u64,
}

fn locate(address: *mut c_void) -> Option<Location> {
    // SAFETY: zeros are a valid `Dl_info`, which the call only writes. Its file name is a C string
    // that lives as long as the library.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address, &mut found) == 0 || found.dli_fname.is_null() {
            return None;
        }
        let file = CStr::from_ptr(found.dli_fname).to_string_lossy().into_owned().into();
        Some(Location { file, offset: address as u64 - found.dli_fbase as u64 })
    }
}

/// The frames of this thread's stack, innermost first.
#[cfg(target_env = "gnu")]
fn callers() -> Vec<Location> {
    let mut addresses = [std::ptr::null_mut(); 128];
    // SAFETY: the buffer is as long as is claimed.
    let count = unsafe { libc::backtrace(addresses.as_mut_ptr(), addresses.len() as i32) };
    addresses.into_iter().take(count.max(0) as usize).filter_map(locate).collect()
}

#[cfg(not(target_env = "gnu"))]
fn callers() -> Vec<Location> {
    Vec::new()
}
