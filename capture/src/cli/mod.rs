//! Arguments, what the terminal shows, and the local server.

mod commands;
mod load;
mod server;
mod svg;
mod terminal;
mod viewer;
mod watching;

use clap::Parser;
use std::io::ErrorKind;
use std::process::ExitCode;

/// Does what the process's arguments say.
pub fn run() -> ExitCode {
    match commands::Arguments::parse().run() {
        Ok(status) => ExitCode::from(status),
        // The reader has what it wanted, as with `| head`.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::error(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
