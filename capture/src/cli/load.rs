//! Opens the profile that a command is given, in any format.

use crate::cli::terminal;
use crate::os::files;
use crate::sources::options::Options;
use anyhow::{Context, Result, ensure};
use emberline_shared::bundle::{self, UnknownParts};
use emberline_shared::formats;
use emberline_shared::profile::Profile;
use emberline_shared::query::Session;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

/// `-` is standard input.
pub fn profile(path: &Path) -> Result<Profile> {
    parse(path, &files::read(path)?)
}

/// For a file that has been read already.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Profile> {
    parse_with(path, bytes, &Options::default())
}

/// For a server whose caller may name any path. It reads only a regular file, and runs no program: git and curl would
/// be asked for the symbols and the source of a `perf.data`.
pub fn without_programs(path: &Path) -> Result<Profile> {
    files::open_regular(path).with_context(|| format!("cannot read {}", path.display()))?;
    let bytes = files::read(&Path::new(".").join(path))?;
    let parse = || -> Result<Profile> {
        let file = formats::Unpacked::of(&bytes)?;
        ensure!(
            !formats::perf::is_perf_data(&file.bytes),
            "it is perf's own file, which has no names. First run: emberline import FILE -o profile.ember"
        );
        let profile = file.open(&|_| {})?;
        bundle::check_sources(&profile)?;
        Ok(profile)
    };
    parse().with_context(|| format!("cannot open {}", path.display()))
}

/// Tells one recording at a path from the next.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    modified: Option<SystemTime>,
    bytes: u64,
}

impl Stamp {
    /// `None` if there is no such file.
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = std::fs::metadata(path).ok()?;
        Some(Self { modified: metadata.modified().ok(), bytes: metadata.len() })
    }
}

/// A profile of which a copy is to be written. A newer bundle can hold parts that a `Profile` has no place for, and the
/// copy must either keep them or say that it did not.
pub struct Original {
    pub profile: Profile,
    pub unknown_parts: Option<UnknownParts>,
}

impl Original {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_with(path, &Options::default())
    }

    /// `options` are for a `perf.data` or gperftools file, which on Linux is symbolised with the binaries here.
    pub fn open_with(path: &Path, options: &Options) -> Result<Self> {
        let bytes = files::read(path)?;
        Ok(Self { profile: parse_with(path, &bytes, options)?, unknown_parts: formats::unknown_parts(&bytes) })
    }

    /// For a file that has been read already.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self> {
        Ok(Self { profile: parse(path, bytes)?, unknown_parts: formats::unknown_parts(bytes) })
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

fn parse_with(path: &Path, bytes: &[u8], options: &Options) -> Result<Profile> {
    // It is made whatever the format, so that a wrong option is always refused.
    #[cfg(target_os = "linux")]
    let mut finder = crate::sources::Finder::new(options)?;
    let mut parse = || -> Result<Profile> {
        let profile = match formats::Unpacked::of(bytes)? {
            #[cfg(target_os = "linux")]
            file if formats::perf::is_perf_data(&file.bytes) => {
                crate::record::perf_data::read(&file.bytes, &mut finder)?
            }
            #[cfg(target_os = "linux")]
            file => {
                let mapped = formats::gperftools::mapped_files(&file.bytes);
                let written = Stamp::of(path).and_then(|stamp| stamp.modified);
                crate::assemble::enrich::from_mapped_files(file.open(&|_| {})?, &mapped, written, &mut finder)
            }
            #[cfg(not(target_os = "linux"))]
            file => file.open(&|_| {})?,
        };
        bundle::check_sources(&profile)?;
        Ok(profile)
    };
    parse().with_context(|| format!("cannot open {}", files::name_of(path)))
}
