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
        let Some((path, _)) = exported(c"getpid") else { return Self::default() };
        let chosen = CHOSEN_BY_THE_LOADER.map(|name| (exported(name), name.to_str().unwrap_or_default()));
        let on_new_thread =
            std::thread::Builder::new().spawn(callers).ok().and_then(|thread| thread.join().ok()).unwrap_or_default();
        let innermost = |callers: Vec<(PathBuf, u64)>| callers.into_iter().find(|(file, _)| *file == path);
        let starts = [(innermost(callers()), "__libc_start_call_main"), (innermost(on_new_thread), "start_thread")];
        let inside = |(found, name): (Option<(PathBuf, u64)>, _)| {
            found.filter(|(file, _)| *file == path).map(|(_, address)| (address, name))
        };
        Self {
            names: chosen.into_iter().chain(starts).filter_map(inside).collect(),
            path: std::fs::canonicalize(&path).unwrap_or_default(),
        }
    }
}

fn locate(address: *mut c_void) -> Option<(PathBuf, u64)> {
    // SAFETY: zeros are a valid `Dl_info`, which the call only writes. Its file name is a C string
    // that lives as long as the library.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut found) != 0 && !found.dli_fname.is_null()).then(|| {
            (
                CStr::from_ptr(found.dli_fname).to_string_lossy().into_owned().into(),
                address as u64 - found.dli_fbase as u64,
            )
        })
    }
}

#[cfg(target_env = "gnu")]
fn callers() -> Vec<(PathBuf, u64)> {
    let mut addresses = [std::ptr::null_mut(); 128];
    // SAFETY: the buffer is as long as is claimed.
    let count = unsafe { libc::backtrace(addresses.as_mut_ptr(), addresses.len() as i32) };
    addresses.into_iter().take(count.max(0) as usize).filter_map(locate).collect()
}

#[cfg(not(target_env = "gnu"))]
fn callers() -> Vec<(PathBuf, u64)> {
    Vec::new()
}
