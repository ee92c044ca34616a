//! System calls, `/proc`, signals, files and child processes. Nothing else in the command is `unsafe`.

#[cfg(target_os = "linux")]
pub mod access;
pub mod console;
pub mod files;
pub mod mapped;
mod output;

pub use output::Output;
