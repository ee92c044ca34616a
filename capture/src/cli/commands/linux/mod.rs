//! The subcommands that record, or that read Linux binaries.

mod cargo;
mod compare;
mod doctor;
mod enrich;
mod overwriting;
mod record;
mod recorder;
mod recover;
mod sampling;
mod sources;
mod watch;

use anyhow::Result;
use clap::Parser;
use std::path::Path;

#[derive(clap::Subcommand)]
pub enum Command {
    Record(record::Record),
    Cargo(cargo::Cargo),
    Compare(compare::Compare),
    #[command(name = crate::record::compare::stopwatch::SUBCOMMAND, hide = true)]
    Stopwatch(compare::Stopwatch),
    Watch(watch::Watch),
    Doctor(doctor::Doctor),
    Recover(recover::Recover),
    Enrich(enrich::Enrich),
    Sources(sources::Sources),
    Buildid(sources::BuildId),
}

impl Command {
    /// Gives the exit status.
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Record(command) => Ok(command.run()),
            Self::Cargo(command) => Ok(command.run()),
            Self::Compare(command) => command.run(),
            Self::Stopwatch(command) => Ok(command.run()),
            Self::Watch(command) => command.run(),
            Self::Doctor(command) => command.run(),
            Self::Recover(command) => command.run().map(|()| 0),
            Self::Enrich(command) => command.run().map(|()| 0),
            Self::Sources(command) => command.run().map(|()| 0),
            Self::Buildid(command) => command.run().map(|()| 0),
        }
    }
}

/// Records a program with every default, and says whether that went well.
pub fn record(program: &Path, output: &Path) -> bool {
    record::Record::parse_from(["record".as_ref(), "-o".as_ref(), output, "--".as_ref(), program]).run() == 0
}
