//! What the allocation sampler tells the recorder. Both compile this file.

/// Names the recorder's socket.
pub const SOCKET_VARIABLE: &core::ffi::CStr = c"EMBERLINE_ALLOCATIONS";
/// If it is set, a thread waits after each sampled allocation until the recorder has read it. In an interpreter it always does.
pub const WAIT_VARIABLE: &core::ffi::CStr = c"EMBERLINE_ALLOCATIONS_WAIT";
pub const MEAN_INTERVAL_BYTES: f64 = 65536.0;

/// Kind, time, pid, tid, address, size; then program counter, stack pointer, frame pointer and link register.
/// The stack follows.
pub type Header = [u64; 10];

/// The library was loaded.
pub const HELLO: u64 = 0;
pub const ALLOCATED: u64 = 1;
/// The same, but there was no room to watch for its `free`.
pub const ALLOCATED_UNTRACKED: u64 = 2;
pub const FREED: u64 = 3;
