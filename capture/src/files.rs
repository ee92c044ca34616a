//! Reads profiles, and writes files whole or not at all.

use crate::source_options::Options;
use anyhow::{Context, Result, bail};
use emberline_shared::profile::Profile;
use emberline_shared::{bundle, formats};
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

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
    let parse = || -> Result<Profile> {
        let profile = match formats::Unpacked::of(bytes)? {
            #[cfg(target_os = "linux")]
            file if formats::perf::is_perf_data(&file.bytes) => {
                crate::perf_data::read(&file.bytes, &mut crate::sources::Finder::new(options)?)?
            }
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
    let mapped = open_regular(path).ok().filter(|_| path != "-").and_then(|file| crate::mapping::of(&file));
    match mapped.filter(|bytes| bytes.len() as u64 <= formats::MOST_FILE_BYTES) {
        Some(bytes) => parse_with(path, &bytes, options),
        None => parse_with(path, &read(path)?, options),
    }
}

/// A place to write to, checked before the work that fills it is done.
pub struct Output {
    path: PathBuf,
    /// A pipe or a device, such as `/dev/null`, must be written to, not replaced.
    is_stream: bool,
}

impl Output {
    pub fn prepare(path: &Path) -> Result<Self> {
        if path == "-" || path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd") {
            return Ok(Self { path: if path == "-" { "/dev/stdout".into() } else { path.into() }, is_stream: true });
        }
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| existing.is_dir())
            || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            bail!("cannot write {}: it is a folder. Give a file name", path.display());
        }
        let is_stream = existing.is_some_and(|existing| !existing.is_file());
        // A link stays a link: the file behind it is replaced.
        let resolved = fs::canonicalize(path).ok().filter(|_| !is_stream && path.is_symlink());
        let output = Self { path: resolved.unwrap_or(path.into()), is_stream };
        if !is_stream {
            output
                .temporary()
                .with_context(|| format!("cannot write {}; choose another place with -o", path.display()))?;
        }
        Ok(output)
    }

    /// `None` for a pipe or a device.
    pub fn file(&self) -> Option<&Path> {
        (!self.is_stream).then_some(&self.path)
    }

    fn temporary(&self) -> io::Result<NamedTempFile> {
        let folder = self.path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref());
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(
            fs::metadata(&self.path)
                .map_or(std::os::unix::fs::PermissionsExt::from_mode(0o666), |old| old.permissions()),
        );
        let made = builder.prefix(".emberline-").tempfile_in(folder);
        // The library's message names the temporary file, which means nothing to the user.
        made.map_err(|error| error.kind().into())
    }

    pub fn write_json(&self, value: &impl serde::Serialize) -> Result<()> {
        self.write(|out| {
            serde_json::to_writer_pretty(&mut *out, value)?;
            writeln!(out)
        })
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let fill = |file: &mut dyn Write| {
            let mut writer = BufWriter::new(file);
            fill(&mut writer)?;
            writer.flush()
        };
        let write = || -> io::Result<()> {
            if self.is_stream {
                return match self.path == Path::new("/dev/stdout") {
                    true => fill(&mut io::stdout().lock()),
                    false => fill(&mut OpenOptions::new().append(true).open(&self.path)?),
                };
            }
            let temporary = self.temporary()?;
            fill(&mut temporary.as_file())?;
            temporary.as_file().sync_data()?;
            temporary.persist(&self.path).map(drop).map_err(|failure| failure.error)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    Output::prepare(path)?.write(|output| output.write_all(bytes))
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot make the folder {}", path.display()))
}
