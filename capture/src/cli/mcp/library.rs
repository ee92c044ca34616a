//! The profiles that the server has open. One that has been recorded again is read again.

use crate::cli::load::{self, Stamp};
use anyhow::{Context, Result, anyhow, bail, ensure};
use emberline_shared::analysis::Filter;
use emberline_shared::edit;
use emberline_shared::profile::Profile;
use emberline_shared::query::Session;
use std::path::{Path, PathBuf};

/// Files and comparisons together. The one that was used longest ago is closed first.
const MOST_OPEN: usize = 6;

/// What a session was made of: one file, or the two of a comparison with its metric.
#[derive(PartialEq)]
struct Origin {
    paths: Vec<PathBuf>,
    metric: Option<String>,
}

struct Entry {
    origin: Origin,
    stamps: Vec<Option<Stamp>>,
    session: Session,
}

pub struct Library {
    /// Every file that was opened, in order.
    pub files: Vec<PathBuf>,
    /// The one that a call without a file means.
    default: Option<PathBuf>,
    entries: Vec<Entry>,
}

impl Library {
    /// A file that is not there yet is no error: the assistant may be about to record it.
    pub fn of(files: Vec<PathBuf>) -> Result<Self> {
        let mut library = Self { files: files.clone(), default: files.first().cloned(), entries: Vec::new() };
        for path in files.iter().take(MOST_OPEN) {
            ensure!(path != Path::new("-"), "standard input carries the assistant's messages. Give the profile's path");
            if path.exists() {
                library.prepare(path)?;
            } else {
                crate::cli::terminal::warning(&format!("{} does not exist yet.", path.display()));
            }
        }
        Ok(library)
    }

    /// Opens a file, and adds up what nearly every first question needs.
    fn prepare(&mut self, path: &Path) -> Result<()> {
        let session = self.session(path)?;
        session.groups(&Filter::default());
        session.quality(&Filter::default());
        Ok(())
    }

    /// Makes it the default.
    pub fn open(&mut self, path: &Path) -> Result<()> {
        self.prepare(path)?;
        if !self.files.iter().any(|known| known == path) {
            self.files.push(path.into());
        }
        self.default = Some(path.into());
        Ok(())
    }

    /// The file that a call means. The name alone of an open one will do.
    pub fn path_of(&self, asked: Option<&str>) -> Result<PathBuf> {
        let Some(asked) = asked else {
            return self.default.clone().context("no profile is open. Give `file`, or call open_profile");
        };
        let by_name = Vec::from_iter(self.files.iter().filter(|known| known.ends_with(asked)));
        match by_name[..] {
            [known] if !Path::new(asked).exists() => Ok(known.clone()),
            _ => Ok(asked.into()),
        }
    }

    pub fn session(&mut self, path: &Path) -> Result<&mut Session> {
        self.entry(Origin { paths: vec![path.into()], metric: None }, |_| load::without_programs(path))
    }

    pub fn comparison(&mut self, before: &Path, after: &Path, metric: Option<&str>) -> Result<&mut Session> {
        self.entry(Origin { paths: vec![before.into(), after.into()], metric: metric.map(String::from) }, |library| {
            let mut side = |path: &Path| -> Result<(String, Vec<Profile>)> {
                let profile = Profile::clone(&library.session(path)?.profile);
                Ok((path.file_name().unwrap_or_default().to_string_lossy().into(), vec![profile]))
            };
            let profile = edit::pair([side(before)?, side(after)?], metric).context("the files cannot be compared")?;
            profile.validate().map_err(|reason| anyhow!("the files cannot be compared: {reason}"))?;
            Ok(profile)
        })
    }

    fn entry(&mut self, origin: Origin, make: impl FnOnce(&mut Self) -> Result<Profile>) -> Result<&mut Session> {
        let stamps = Vec::from_iter(origin.paths.iter().map(|path| Stamp::of(path)));
        if let Some(missing) = stamps.iter().position(Option::is_none) {
            let folder = std::env::current_dir().unwrap_or_default();
            bail!(
                "there is no file {}. A relative path starts at {}",
                origin.paths[missing].display(),
                folder.display()
            );
        }
        let known = self.entries.iter().position(|entry| entry.origin == origin).map(|at| self.entries.remove(at));
        let entry = match known.filter(|entry| entry.stamps == stamps) {
            Some(entry) => entry,
            None => Entry { session: Session::new(make(self)?, None), origin, stamps },
        };
        self.entries.truncate(MOST_OPEN - 1);
        self.entries.insert(0, entry);
        Ok(&mut self.entries[0].session)
    }
}
