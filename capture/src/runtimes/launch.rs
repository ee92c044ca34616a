//! A command and its environment, as the runtimes want them.

use crate::model::{RuntimeId, Settings};
use crate::os::child::Variable;
use crate::os::machine;
use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

const SCRATCH_PREFIX: &str = "emberline-run-";

#[derive(Default)]
pub struct Launch {
    pub command: Vec<OsString>,
    pub variables: Vec<Variable>,
    /// Holds the runtimes' logs and the libraries that the command loads. It is removed on drop.
    scratch: Option<TempDir>,
    changes: Vec<Change>,
}

/// A runtime has changed the launch.
struct Change {
    runtime: RuntimeId,
    announcement: &'static str,
}

impl Launch {
    /// Without a place for scratch files, the command runs as it is.
    pub fn prepare(command: &[OsString], settings: &Settings) -> Self {
        let mut launch = Self { command: command.into(), ..Self::default() };
        if !command.is_empty() && (settings.runtime_setup || settings.memory) {
            let readable_by_all = PermissionsExt::from_mode(0o755);
            launch.scratch =
                tempfile::Builder::new().prefix(SCRATCH_PREFIX).permissions(readable_by_all).tempdir().ok();
        }
        if settings.runtime_setup
            && let Some(scratch) = launch.scratch().map(PathBuf::from)
        {
            for (id, runtime) in super::all() {
                if let Some(announcement) = runtime.set_up(&mut launch, &scratch) {
                    launch.changes.push(Change { runtime: id, announcement });
                }
            }
        }
        launch
    }

    pub fn scratch(&self) -> Option<&Path> {
        self.scratch.as_ref().map(TempDir::path)
    }

    /// The scratch folder, if a program or library in it can be run.
    pub fn scratch_for_programs(&self) -> Option<PathBuf> {
        self.scratch().filter(|scratch| machine::allows_programs(scratch)).map(PathBuf::from)
    }

    /// What was changed for a runtime, if anything was.
    pub(super) fn announcement(&self, runtime: Option<RuntimeId>) -> Option<&'static str> {
        self.changes.iter().find(|change| Some(change.runtime) == runtime).map(|change| change.announcement)
    }

    /// Sets a variable that is a list, with whatever it holds already at the end.
    pub(super) fn prepend(&mut self, name: &str, mut value: OsString, separator: &str) {
        if let Some(old) = std::env::var_os(name)
            && !old.is_empty()
        {
            value.push(separator);
            value.push(old);
        }
        self.variables.push((name.into(), value));
    }
}

/// Whether a folder that a spool names is one that a recorder made, and so may be removed.
pub fn is_scratch(folder: &Path) -> bool {
    folder.parent() == Some(&std::env::temp_dir())
        && folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH_PREFIX))
        && !folder.is_symlink()
}
