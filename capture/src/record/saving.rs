//! Writes a recording's bundle, and loses nothing where the disk is full.

use crate::collect::Spool;
use crate::model::Failure;
use crate::os::Output;
use emberline_shared::bundle;
use emberline_shared::profile::Profile;
use emberline_shared::text::shell_word;

/// Removes the spool once the recording is safe. The failure says what was saved instead.
pub fn save(profile: &Profile, output: &Output, spool: &mut Spool) -> Result<(), Failure> {
    let write = |output: &Output| output.write(|out| bundle::write(profile, out));
    let Err(error) = write(output) else {
        spool.remove();
        return Ok(());
    };
    let failure = |remedy: String| Failure::unwritable(anyhow::anyhow!("{error:#}{remedy}"));

    let elsewhere = std::env::temp_dir().join(format!("emberline-{}.ember", std::process::id()));
    if Output::prepare(&elsewhere).and_then(|output| write(&output)).is_err() {
        return Err(failure(how_to_recover(spool)));
    }
    spool.remove();
    // That may have made room.
    if write(output).is_err() {
        return Err(failure(format!(". The recording is in {} instead", elsewhere.display())));
    }
    std::fs::remove_file(elsewhere).map_err(|error| Failure::unwritable(error.into()))
}

/// Continues the sentence of an error. It is empty if the spool has no file.
fn how_to_recover(spool: &Spool) -> String {
    let Some(path) = spool.path() else { return String::new() };
    let part = if spool.is_partly_written() { "The start of the recording" } else { "The recording" };
    let path = path.to_string_lossy();
    format!(". {part} is kept: make room, then run `emberline recover {} -o OUT.ember`", shell_word(&path))
}
