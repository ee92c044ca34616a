//! Measures one run of a command from a process of its own.
//!
//! The kernel counts what a process held before its `exec` towards its peak. A command that the recorder forked would
//! thus seem as large as the recorder, and so the fork is made by a new process, which is still small.

use crate::model::Failure;
use crate::os::child::{self, Streams};
use crate::os::clock;
use crate::record::backends;
use emberline_shared::profile::Usage;
use std::ffi::OsString;
use std::path::Path;
use std::time::Instant;

/// The hidden subcommand that calls [`run`].
pub const SUBCOMMAND: &str = "stopwatch";

/// Writes the command's [`Usage`] into a file, as JSON, and gives its status.
pub fn run(command: &[OsString], result: &Path) -> Result<u8, Failure> {
    // Searching the PATH is no part of the run.
    let mut command = command.to_vec();
    if let Some(program) = child::find_program(command[0].as_ref()) {
        command[0] = program.into();
    }
    let held = backends::hold(&command, &[], &Streams::Inherited)?;
    let started = Instant::now();
    let status = backends::release(held, &command[0])?.wait();
    let elapsed_ns = started.elapsed().as_nanos() as u64;
    let status = status.map_err(|error| Failure::other(format!("cannot wait for the command: {error}")))?;
    let children = clock::usage_of_children();
    let usage = Usage { elapsed_ns, cpu_ns: children.cpu_ns, peak_bytes: children.peak_bytes };
    let written =
        serde_json::to_vec(&usage).map_err(std::io::Error::from).and_then(|json| std::fs::write(result, json));
    written.map_err(|error| Failure::other(format!("cannot write {}: {error}", result.display())))?;
    Ok(status as u8)
}
