//! Arguments, what the terminal shows, and the servers for a browser, an editor and an assistant.

mod annotation_json;
mod commands;
mod filters;
mod load;
mod lsp;
mod mcp;
mod quickfix;
mod screen;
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
            if let Some(unclear) = error.downcast_ref() {
                terminal::candidates(unclear);
            }
            ExitCode::FAILURE
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}
