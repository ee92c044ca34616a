//! The `emberline` command.

mod assemble;
mod calls;
mod commands;
mod debuginfod;
mod enrich;
mod files;
mod mapping;
mod perf_data;
mod runtimes;
mod sampler;
mod server;
mod sources;
mod spool;
mod svg;
mod symbols;
mod terminal;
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
