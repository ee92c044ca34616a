//! Opens a profile of which a copy is to be written. A newer bundle can hold parts that a `Profile` has no place for,
//! and the copy must either keep them or say that it did not.

use crate::cli::{load, terminal};
use crate::os::{files, mapped};
use anyhow::Result;
use emberline_shared::bundle::{self, UnknownParts};
use emberline_shared::formats;
use emberline_shared::profile::Profile;
use emberline_shared::query::Session;
use std::io::{self, Write};
use std::path::Path;

pub struct Original {
    pub profile: Profile,
    pub unknown_parts: Option<UnknownParts>,
}

impl Original {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        let file = if path == "-" { None } else { files::open_regular(path).ok() };
        match file.and_then(|file| mapped::large_input(&file)) {
            Some(bytes) if bytes.len() as u64 <= formats::MOST_FILE_BYTES => Self::parse(path, &bytes),
            _ => Self::parse(path, &files::read(path)?),
        }
    }

    /// For a file that has been read already.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        Ok(Self { profile: load::parse(path, bytes)?, unknown_parts: formats::unknown_parts(bytes) })
    }

    pub fn into_session(self, minimum_samples: Option<u64>) -> Session {
        Session::new(self.profile, minimum_samples).with_unknown_parts(self.unknown_parts)
    }

    /// The profile, for an edit that no unknown part outlasts. If there were any, it has a caveat that says so.
    pub fn without_unknown_parts(mut self) -> Profile {
        self.profile.meta.caveats.extend(self.unknown_parts.map(|parts| parts.caveat()));
        self.profile
    }

    /// Writes the profile as it is now, with the unknown parts if they still fit it and with a warning if not.
    pub fn write_copy(&self, out: impl Write) -> io::Result<()> {
        if let Some(loss) = bundle::write_copy(&self.profile, self.unknown_parts.as_ref(), out)? {
            terminal::warning(&loss.message);
        }
        Ok(())
    }
}
