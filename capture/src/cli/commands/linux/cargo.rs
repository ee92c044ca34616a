use super::recorder::{Job, Recorder, fail};
use crate::model::Failure;
use crate::record::cargo::Selection;
use anyhow::{Context, Result};
use std::ffi::OsString;

/// Build a Rust binary, example, test or benchmark, and record it; also as `cargo emberline`
///
/// It builds with optimisation and line tables into target/emberline, and takes the checksum of each of your source
/// files. Cargo.toml and your other builds stay as they are.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo emberline --open -- --its-own-flags\n  cargo emberline --test parser -- long_input"
)]
pub struct Cargo {
    /// Arguments for the program
    #[arg(last = true, value_name = "ARGUMENT")]
    arguments: Vec<OsString>,
    #[command(flatten)]
    recorder: Recorder,
    #[command(flatten)]
    selection: Selection,
}

impl Cargo {
    /// Gives the exit status.
    pub fn run(mut self) -> u8 {
        match self.build() {
            Ok(job) => self.recorder.run(job),
            Err(error) => fail(&Failure::other(format!("{error:#}"))),
        }
    }

    fn build(&mut self) -> Result<Job> {
        let mut built = self.selection.build(self.recorder.wants_calls())?;
        if let Some(folder) = &built.folder {
            self.recorder.move_to(folder).with_context(|| format!("cannot enter {}", folder.display()))?;
        }
        built.command.append(&mut self.arguments);
        Ok(Job { command: built.command, variables: built.variables, checksums: built.checksums, ..Job::default() })
    }
}
