//! System calls, `/proc`, signals, files and child processes. Nothing else in the command is `unsafe`.

pub mod console;
pub mod files;
pub mod identity;
mod output;
#[cfg(unix)]
mod pipe;
pub mod screen;

#[cfg(target_os = "linux")]
pub mod access;
#[cfg(target_os = "linux")]
pub mod child;
#[cfg(target_os = "linux")]
pub mod clock;
#[cfg(target_os = "linux")]
pub mod heirs;
#[cfg(target_os = "linux")]
pub mod idle;
#[cfg(target_os = "linux")]
mod inherited;
#[cfg(target_os = "linux")]
pub mod input;
#[cfg(target_os = "linux")]
pub mod log;
#[cfg(target_os = "linux")]
pub mod machine;
#[cfg(target_os = "linux")]
pub mod mapped;
#[cfg(target_os = "linux")]
pub mod memory;
#[cfg(target_os = "linux")]
pub mod own_libc;
#[cfg(target_os = "linux")]
pub mod perf;
#[cfg(target_os = "linux")]
pub mod poll;
#[cfg(target_os = "linux")]
pub mod process;
#[cfg(target_os = "linux")]
pub mod ptrace;
#[cfg(target_os = "linux")]
pub mod shared;
#[cfg(target_os = "linux")]
pub mod signals;
#[cfg(target_os = "linux")]
pub mod sockets;
#[cfg(target_os = "linux")]
mod witness;

pub use output::Output;
