//! Opens the profile that a command is given, in any format.

use crate::os::{files, mapped};
use crate::sources::options::Options;
use anyhow::{Context, Result};
use emberline_shared::profile::Profile;
use emberline_shared::{bundle, formats};
use std::path::Path;

/// `-` is standard input.
pub fn profile(path: &Path) -> Result<Profile> {
    profile_with(path, &Options::default())
}

/// `options` are for a `perf.data` file, which on Linux is symbolised with the binaries here.
pub fn profile_with(path: &Path, options: &Options) -> Result<Profile> {
    if path != "-"
        && let Ok(file) = files::open_regular(path)
        && let Some(bytes) = mapped::large_input(&file)
        && bytes.len() as u64 <= formats::MOST_FILE_BYTES
    {
        return parse_with(path, &bytes, options);
    }
    parse_with(path, &files::read(path)?, options)
}

/// For a file that has been read already.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Profile> {
    parse_with(path, bytes, &Options::default())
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
            file => file.open(&|_| {})?,
        };
        bundle::check_sources(&profile)?;
        Ok(profile)
    };
    parse().with_context(|| format!("cannot open {}", files::name_of(path)))
}
