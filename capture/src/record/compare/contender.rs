//! One side of a comparison: a command, and the folder in which it runs.

use super::stopwatch;
use crate::collect::Spool;
use crate::model::Failure;
use crate::os::child::{Streams, Variable};
use crate::os::signals::Interrupts;
use crate::record::backends;
use crate::record::{Plan, Session, Stop};
use crate::sources::Finder;
use emberline_shared::profile::{Profile, Usage};
use std::ffi::OsString;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tempfile::NamedTempFile;

/// How much of the end of a failed run's standard error is shown.
const MOST_ERROR_BYTES: u64 = 2000;

/// Why a comparison cannot go on.
pub enum Halt {
    /// A command ended with a status other than zero. `errors` is the end of what it wrote to standard error.
    Failed {
        what: String,
        status: u8,
        errors: String,
    },
    Signal(i32),
    Broken(Failure),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Broken(failure)
    }
}

/// A copy of the user's tree, in which a side runs.
pub struct Checkout {
    pub top: PathBuf,
    /// The copy of the user's working folder.
    pub folder: PathBuf,
    /// The top of the user's own tree.
    pub original: PathBuf,
}

impl Checkout {
    /// Makes it the working folder, and gives the variables of what is to run there.
    pub(super) fn enter(&self) -> Result<Vec<Variable>, Failure> {
        std::env::set_current_dir(&self.folder)
            .map_err(|error| Failure::other(format!("cannot enter {}: {error}", self.folder.display())))?;
        let mut variables = vec![("PWD".into(), self.folder.clone().into())];
        // With one folder for both, each side's build would overwrite the other's, and the user's own.
        if std::env::var_os("CARGO_TARGET_DIR").is_some() {
            variables.push(("CARGO_TARGET_DIR".into(), self.top.join("target").into()));
        }
        Ok(variables)
    }

    /// The copy is gone by the time that anyone reads the profile.
    fn name_files_as_the_users(&self, profile: &mut Profile) {
        for file in profile.files.rows_mut() {
            if let Ok(inside) = Path::new(&file.path).strip_prefix(&self.top) {
                file.path = self.original.join(inside).to_string_lossy().into();
            }
        }
    }
}

pub struct Contender {
    pub name: String,
    /// What its recorded runs changed for a runtime.
    pub(super) announcements: Vec<String>,
    plan: Plan,
    checkout: Option<Checkout>,
    finder: Finder,
    errors: Arc<NamedTempFile>,
    usage: NamedTempFile,
}

impl Contender {
    pub fn new(name: String, plan: Plan, checkout: Option<Checkout>, finder: Finder) -> Result<Self, Failure> {
        let scratch = || {
            NamedTempFile::with_prefix("emberline-")
                .map_err(|error| Failure::other(format!("cannot write in the temporary folder: {error}. Set TMPDIR.")))
        };
        let errors = Arc::new(scratch()?);
        let plan = Plan { streams: Streams::Aside { errors: errors.clone() }, ..plan };
        let finder = finder.remembering();
        Ok(Self { name, announcements: Vec::new(), plan, checkout, finder, errors, usage: scratch()? })
    }

    /// Runs it once with nothing watching it.
    pub(super) fn measure(&mut self, interrupts: &mut Interrupts) -> Result<Usage, Halt> {
        self.get_ready()?;
        let mut command: Vec<OsString> =
            vec!["/proc/self/exe".into(), stopwatch::SUBCOMMAND.into(), self.usage.path().into(), "--".into()];
        command.extend(self.plan.command.iter().cloned());
        self.check(run_to_end(&command, &self.plan.variables, &self.plan.streams, interrupts)?)?;
        let usage = std::fs::read(self.usage.path()).and_then(|json| Ok(serde_json::from_slice(&json)?));
        Ok(usage.map_err(|error| Failure::other(format!("cannot read what a run took: {error}")))?)
    }

    pub(super) fn record(&mut self, interrupts: &mut Interrupts) -> Result<Profile, Halt> {
        self.get_ready()?;
        let mut outcome = Session::open(&self.plan)?.run(Spool::default(), interrupts, &|_| {})?;
        let profile = crate::record::profile_of(&mut outcome.collected, &mut self.finder);
        let status = outcome.see_command_out(interrupts);
        outcome.collected.runtimes.tidy();
        if let Stop::Signal(signal) = outcome.stop {
            return Err(Halt::Signal(signal));
        }
        self.check(status)?;
        self.announcements = outcome.collected.runtimes.announcements().into_iter().map(String::from).collect();
        let mut profile = profile?;
        if let Some(checkout) = &self.checkout {
            checkout.name_files_as_the_users(&mut profile);
        }
        Ok(profile)
    }

    fn get_ready(&mut self) -> Result<(), Failure> {
        if let Some(checkout) = &self.checkout {
            self.plan.variables = checkout.enter()?;
        }
        let mut errors = self.errors.as_file();
        let emptied = errors.set_len(0).and_then(|()| errors.rewind());
        emptied.map_err(|error| Failure::other(format!("cannot empty a temporary file: {error}")))
    }

    fn check(&self, status: u8) -> Result<(), Halt> {
        if status == 0 {
            return Ok(());
        }
        let errors = self.last_errors().unwrap_or_default();
        Err(Halt::Failed { what: format!("a run of {}", self.name), status, errors })
    }

    fn last_errors(&self) -> io::Result<String> {
        let mut file = self.errors.as_file();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_ERROR_BYTES)))?;
        let mut bytes = Vec::new();
        file.take(MOST_ERROR_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }
}

/// Gives the command's status. A signal that ends the comparison ends the command too.
pub(super) fn run_to_end(
    command: &[OsString],
    variables: &[Variable],
    streams: &Streams,
    interrupts: &mut Interrupts,
) -> Result<u8, Halt> {
    const WATCH_INTERVAL: Duration = Duration::from_millis(50);
    const GRACE: Duration = Duration::from_secs(2);
    let held = backends::hold(command, variables, streams)?;
    let mut child = backends::release(held, &command[0])?;
    loop {
        let status = child.wait_for(WATCH_INTERVAL);
        if let Some(signal) = interrupts.take(Some(&mut child)) {
            child.wait_for(GRACE);
            child.signal(libc::SIGKILL);
            return Err(Halt::Signal(signal));
        }
        if let Some(status) = status {
            return Ok(status as u8);
        }
    }
}
