//! The temporary folder of a launch.
//!
//! It holds the libraries and scripts that the command's environment names, and a folder for the runtimes' logs. The
//! logs go when the recording is done, and nothing can log there afterwards. The rest stays while a process may still
//! have that environment, since a JVM does not start without its agent. A later recording then removes it.

use crate::os::{console, files, heirs, machine};
use std::fs;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const PREFIX: &str = "emberline-run-";
const LOGS: &str = "logs";
/// This file marks a folder whose recording is over. It holds the time at which that began, in the kernel's ticks.
const LEFT_BEHIND: &str = "left-behind";

pub struct Scratch {
    folder: PathBuf,
    logs: PathBuf,
    made_ticks: u64,
}

impl Scratch {
    pub fn create() -> Option<Self> {
        remove_those_left_behind();
        let made = Self::try_to_create();
        if made.is_err() {
            warn_if_full();
        }
        made.ok()
    }

    fn try_to_create() -> io::Result<Self> {
        let readable_by_all = PermissionsExt::from_mode(0o755);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(readable_by_all).tempdir()?;
        let logs = folder.path().join(LOGS);
        fs::create_dir_all(markers_folder(&logs))?;
        Ok(Self { folder: folder.keep(), logs, made_ticks: heirs::now_ticks() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn logs(&self) -> &Path {
        &self.logs
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        warn_if_full();
        release(&self.folder, self.made_ticks);
    }
}

/// Where the command writes its markers.
pub fn markers_folder(logs: &Path) -> PathBuf {
    logs.join("markers")
}

/// Does for a killed recorder what it would have done at its end. `logs` comes from its spool, and is left alone unless
/// a recorder made it.
pub fn release_scratch(logs: &Path) {
    if let Some(folder) = logs.parent()
        && is_scratch(logs)
    {
        release(folder, 0);
    }
}

/// Whether a folder of logs that a spool names is one that a recorder made.
pub fn is_scratch(logs: &Path) -> bool {
    logs.ends_with(LOGS) && logs.parent().is_some_and(is_made_by_a_recorder)
}

fn is_made_by_a_recorder(folder: &Path) -> bool {
    folder.parent() == Some(&std::env::temp_dir())
        && folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX))
        && !folder.is_symlink()
}

fn release(folder: &Path, made_ticks: u64) {
    // What cannot be removed or marked only takes up a little room.
    let _ = fs::remove_dir_all(folder.join(LOGS));
    if is_needed(folder, made_ticks) {
        let marker = fs::File::create_new(folder.join(LEFT_BEHIND));
        let _ = marker.and_then(|mut marker| io::Write::write_all(&mut marker, made_ticks.to_string().as_bytes()));
    } else {
        let _ = fs::remove_dir_all(folder);
    }
}

fn is_needed(folder: &Path, made_ticks: u64) -> bool {
    heirs::exist(folder.as_os_str().as_bytes(), made_ticks)
}

fn remove_those_left_behind() {
    let Ok(entries) = fs::read_dir(std::env::temp_dir()) else { return };
    for entry in entries.flatten() {
        let folder = entry.path();
        if is_made_by_a_recorder(&folder)
            && entry.metadata().is_ok_and(|metadata| metadata.uid() == machine::own_user())
            && let Some(marker) = files::read_small(&folder.join(LEFT_BEHIND))
            && let Ok(made_ticks) = String::from_utf8_lossy(&marker).parse()
            && !is_needed(&folder, made_ticks)
        {
            let _ = fs::remove_dir_all(folder);
        }
    }
}

fn warn_if_full() {
    let temporary = std::env::temp_dir();
    if machine::is_full(&temporary) {
        console::warning(&format!(
            "the disk that holds {} is full, so Java, Node and .NET code may lack names, and --memory allocations. \
             Make room, or set TMPDIR.",
            temporary.display()
        ));
    }
}
