//! The `emberline` command. Its interface is the command line: this library promises nothing but [`run`].
//!
//! The modules are layers, and each imports only from those declared before it. `ARCHITECTURE.md` has the map.

// Other systems do without recording, which is the only user of some shared parts.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_mut, unused_variables))]

mod os;

#[cfg(target_os = "linux")]
mod model;

#[cfg(target_os = "linux")]
mod binaries;

#[cfg(target_os = "linux")]
mod unwind;

#[cfg(target_os = "linux")]
mod backend;

#[cfg(target_os = "linux")]
mod runtimes;

#[cfg(target_os = "linux")]
mod collect;

mod sources;

#[cfg(target_os = "linux")]
mod assemble;

#[cfg(target_os = "linux")]
mod record;

mod cli;

pub use cli::run;
