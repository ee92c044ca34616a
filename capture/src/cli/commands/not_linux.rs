//! Stands in for the `linux` subcommands on other systems.

use crate::cli::terminal;
use std::ffi::OsString;
use std::path::Path;

const REASON: &str = "this needs Linux, as recording does. Record there and open the bundle here; \
    or record with samply, and open its file with `emberline view`.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Needs Linux, as do cargo, compare, watch, doctor, recover, enrich, sources and buildid
    #[command(aliases = ["cargo", "compare", "watch", "doctor", "recover", "enrich", "sources", "buildid"])]
    #[command(after_help = "Example, on Linux:\n  emberline record -- ./app")]
    Record {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
        ignored: Vec<OsString>,
    },
}

impl Command {
    /// Gives the status of a recording that could not start.
    pub fn run(self) -> anyhow::Result<u8> {
        terminal::error(REASON);
        Ok(125)
    }
}

pub fn record(_program: &Path, _output: &Path) -> bool {
    terminal::error(REASON);
    false
}
