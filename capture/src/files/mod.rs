//! Reads profiles and other files.

mod mapping;
mod output;

pub use output::{Output, create_folder, write};

use crate::source_options::Options;
use anyhow::{Context, Result, bail};
use emberline_shared::profile::Profile;
use emberline_shared::{bundle, formats};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::path::Path;

/// Opens a file only if it is a regular one. Opening a FIFO would hang, and opening a device can act on it.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let check =
        |metadata: fs::Metadata| if metadata.is_file() { Ok(()) } else { Err(io::Error::other("not a regular file")) };
    check(fs::metadata(path)?)?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, libc::O_NONBLOCK | libc::O_NOCTTY);
    let file = options.read(true).open(path)?;
    check(file.metadata()?).map(|()| file)
}

/// Any regular file up to a size, such as a lock file or a package.
pub fn read_small(path: &Path) -> Option<Vec<u8>> {
    const MOST_BYTES: u64 = 200_000_000;
    let mut bytes = Vec::new();
    open_regular(path).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
}

/// A file's name in letters that need no escape in a URL.
pub fn plain_name(path: &Path) -> String {
    let name = path.file_name().filter(|name| *name != "-").unwrap_or("profile".as_ref());
    name.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let read = || -> Result<Vec<u8>> {
        let (input, size): (Box<dyn Read>, u64) = match path == "-" {
            true => (Box::new(io::stdin()), 0),
            false => (Box::new(File::open(path)?), fs::metadata(path)?.len()),
        };
        let mut bytes = Vec::new();
        if size <= formats::MOST_FILE_BYTES {
            bytes.reserve(size as usize);
            input.take(formats::MOST_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        }
        if size.max(bytes.len() as u64) > formats::MOST_FILE_BYTES {
            bail!(formats::OpenError::TooLarge);
        }
        Ok(bytes)
    };
    read().with_context(|| format!("cannot read {}", name_of(path)))
}

/// `options` are for a `perf.data` file, which on Linux is symbolised with the binaries here.
fn parse_with(path: &Path, bytes: &[u8], options: &Options) -> Result<Profile> {
    // Whatever the format, so that a wrong option is refused.
    #[cfg(target_os = "linux")]
    let mut finder = crate::sources::Finder::new(options)?;
    let mut parse = || -> Result<Profile> {
        let profile = match formats::Unpacked::of(bytes)? {
            #[cfg(target_os = "linux")]
            file if formats::perf::is_perf_data(&file.bytes) => crate::perf_data::read(&file.bytes, &mut finder)?,
            file => file.open(&|_| {})?,
        };
        bundle::check_sources(&profile)?;
        Ok(profile)
    };
    parse().with_context(|| format!("cannot open {}", name_of(path)))
}

pub fn parse(path: &Path, bytes: &[u8]) -> Result<Profile> {
    parse_with(path, bytes, &Options::default())
}

pub fn load(path: &Path) -> Result<Profile> {
    load_with(path, &Options::default())
}

pub fn load_with(path: &Path, options: &Options) -> Result<Profile> {
    let mapped = open_regular(path).ok().filter(|_| path != "-").and_then(|file| mapping::of(&file));
    match mapped.filter(|bytes| bytes.len() as u64 <= formats::MOST_FILE_BYTES) {
        Some(bytes) => parse_with(path, &bytes, options),
        None => parse_with(path, &read(path)?, options),
    }
}
