//! Writes a recording's bundle, and loses nothing where the disk is full.

use crate::collect::Spool;
use crate::model::{Entry, Failure};
use crate::os::Output;
use emberline_shared::bundle;
use emberline_shared::profile::Profile;
use emberline_shared::text::shell_word;
use std::path::Path;

/// Removes the spool once the recording is safe. The failure says what was saved instead.
pub fn save(profile: &Profile, output: &Output, spool: &mut Spool) -> Result<(), Failure> {
    let write = |output: &Output| output.write(|out| bundle::write(profile, out));
    let Err(error) = write(output) else {
        spool.remove();
        return Ok(());
    };
    // The links between these two only repeat the system's message.
    let failure = |remedy: String| Failure::unwritable(anyhow::anyhow!("{error}: {}{remedy}", error.root_cause()));

    let elsewhere = std::env::temp_dir().join(format!("emberline-{}.ember", std::process::id()));
    if Output::prepare(&elsewhere).and_then(|output| write(&output)).is_err() {
        if spool.is_partly_written() && !spool.path().is_some_and(holds_samples) {
            spool.remove();
        }
        return Err(failure(how_to_recover(spool)));
    }
    spool.remove();
    // That may have made room. A stream has had a part of the bundle already, so it gets no second try.
    if output.file().is_none() || write(output).is_err() {
        return Err(failure(format!(". The recording is in {} instead", elsewhere.display())));
    }
    std::fs::remove_file(elsewhere).map_err(|error| Failure::unwritable(error.into()))
}

/// Whether any sample reached a spool's file before the disk was full.
fn holds_samples(path: &Path) -> bool {
    let Ok(mut spool) = Spool::open(path) else { return false };
    let mut has_row = false;
    let replayed = spool.replay(|entry| {
        has_row |= matches!(entry, Entry::Row(_));
        (!has_row).then_some(())
    });
    // A file that cannot be read now may yet hold some.
    has_row || replayed.is_err()
}

/// Continues the sentence of an error.
fn how_to_recover(spool: &Spool) -> String {
    let Some(path) = spool.path() else {
        return ". The temporary folder could not take it either, so the recording is lost".into();
    };
    let part = if spool.is_partly_written() { "The start of the recording" } else { "The recording" };
    let path = path.to_string_lossy();
    format!(". {part} is kept: make room, then run `emberline recover {} -o OUT.ember`", shell_word(&path))
}
