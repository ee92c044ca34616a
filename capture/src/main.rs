//! The `emberline` command.

// Other systems do without recording, which is the only user of some shared parts.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_mut, unused_variables))]

#[cfg(target_os = "linux")]
mod assemble;
#[cfg(target_os = "linux")]
mod calls;
#[cfg(target_os = "linux")]
mod cargo;
mod commands;
#[cfg(target_os = "linux")]
mod debuginfod;
#[cfg(target_os = "linux")]
mod enrich;
mod files;
#[cfg(target_os = "linux")]
mod perf_data;
#[cfg(target_os = "linux")]
mod runtimes;
#[cfg(target_os = "linux")]
mod sampler;
mod server;
mod source_folders;
mod source_options;
#[cfg(target_os = "linux")]
mod sources;
#[cfg(target_os = "linux")]
mod spool;
mod svg;
#[cfg(target_os = "linux")]
mod symbols;
mod terminal;
#[cfg(target_os = "linux")]
mod unwind;
mod viewer;
mod watching;

use clap::Parser;
use std::io::ErrorKind;
use std::process::ExitCode;

fn main() -> ExitCode {
    match commands::Arguments::parse().run() {
        Ok(status) => ExitCode::from(status),
        // The reader has what it wanted, as with `| head`.
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}
