//! A command and its environment, as the runtimes want them.

use super::scratch::Scratch;
use crate::model::{RuntimeId, Settings};
use crate::os::child::Variable;
use crate::os::{console, machine};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Once;

#[derive(Default)]
pub struct Launch {
    pub command: Vec<OsString>,
    pub variables: Vec<Variable>,
    /// Holds the runtimes' logs and the libraries that the command loads.
    scratch: Option<Scratch>,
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
        if command.is_empty() {
            return launch;
        }
        warn_of_secure_mode();
        if settings.runtime_setup || settings.memory {
            launch.scratch = Scratch::create();
        }
        if settings.runtime_setup
            && let Some(scratch) = launch.scratch().map(PathBuf::from)
        {
            launch.variables.push(("EMBERLINE_MARKERS".into(), super::markers_folder(&scratch).into()));
            for (id, runtime) in super::all() {
                if let Some(announcement) = runtime.set_up(&mut launch, &scratch) {
                    launch.changes.push(Change { runtime: id, announcement });
                }
            }
        }
        launch
    }

    /// The folder for logs, which goes with the recording.
    pub fn scratch(&self) -> Option<&Path> {
        self.scratch.as_ref().map(Scratch::logs)
    }

    /// The same, which is made if there is none yet.
    pub(super) fn make_scratch(&mut self) -> Option<PathBuf> {
        self.scratch = self.scratch.take().or_else(Scratch::create);
        self.scratch().map(PathBuf::from)
    }

    /// The folder for programs and libraries, if they can be run from it. It stays while a process may need them.
    pub fn scratch_for_programs(&self) -> Option<PathBuf> {
        let folder = self.scratch.as_ref()?.folder();
        machine::allows_programs(folder).then(|| folder.into())
    }

    /// What was changed for a runtime, if anything was.
    pub(super) fn announcement(&self, runtime: Option<RuntimeId>) -> Option<&'static str> {
        self.changes.iter().find(|change| Some(change.runtime) == runtime).map(|change| change.announcement)
    }

    /// Sets a variable that is a list, with whatever it holds already at the end.
    pub(super) fn prepend(&mut self, name: &str, mut value: OsString, separator: &str) {
        let set_before = self.variables.extract_if(.., |(other, _)| other == name).last();
        if let Some(old) = set_before.map(|(_, value)| value).or_else(|| std::env::var_os(name))
            && !old.is_empty()
        {
            value.push(separator);
            value.push(old);
        }
        self.variables.push((name.into(), value));
    }
}

fn warn_of_secure_mode() {
    static WARNING: Once = Once::new();
    if machine::is_in_secure_mode() {
        WARNING.call_once(|| {
            console::warning(
                "emberline has a file capability or is set-id, so the loader has removed LD_LIBRARY_PATH, LD_PRELOAD, \
                 TMPDIR and more from the command's environment. Set them again with `-- env NAME=VALUE COMMAND`.",
            );
        });
    }
}
