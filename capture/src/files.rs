//! Reads profiles, and writes files whole or not at all.

use crate::sources::Finder;
use anyhow::{Context, Result, bail};
use emberline_shared::profile::Profile;
use emberline_shared::{bundle, formats};
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// Opens a file only if it is a regular one. Opening a FIFO would hang, and opening a device can act on it.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let check =
        |metadata: fs::Metadata| if metadata.is_file() { Ok(()) } else { Err(io::Error::other("not a regular file")) };
    check(fs::metadata(path)?)?;
    let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    check(file.metadata()?).map(|()| file)
}

fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".into() } else { path.display().to_string() }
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

/// `finder` is for a `perf.data` file, which is symbolised with the binaries here.
fn parse_with(path: &Path, bytes: &[u8], finder: &mut Finder) -> Result<Profile> {
    let mut parse = || -> Result<Profile> {
        let file = formats::Unpacked::of(bytes)?;
        let profile = if formats::perf::is_perf_data(&file.bytes) {
            crate::perf_data::read(&file.bytes, finder)?
        } else {
            file.open(&|_| {})?
        };
        bundle::check_sources(&profile)?;
        Ok(profile)
    };
    parse().with_context(|| format!("cannot open {}", name_of(path)))
}

pub fn parse(path: &Path, bytes: &[u8]) -> Result<Profile> {
    parse_with(path, bytes, &mut Finder::new(&Default::default())?)
}

pub fn load(path: &Path) -> Result<Profile> {
    load_with(path, &mut Finder::new(&Default::default())?)
}

pub fn load_with(path: &Path, finder: &mut Finder) -> Result<Profile> {
    let mapped = open_regular(path).ok().filter(|_| path != "-").and_then(|file| crate::mapping::of(&file));
    match mapped.filter(|bytes| bytes.len() as u64 <= formats::MOST_FILE_BYTES) {
        Some(bytes) => parse_with(path, &bytes, finder),
        None => parse_with(path, &read(path)?, finder),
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
        let permissions = fs::metadata(&self.path).map_or(fs::Permissions::from_mode(0o666), |old| old.permissions());
        let made = tempfile::Builder::new().prefix(".emberline-").permissions(permissions).tempfile_in(folder);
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
        let fill = |file: &File| {
            let mut writer = BufWriter::new(file);
            fill(&mut writer)?;
            writer.flush()
        };
        let write = || -> io::Result<()> {
            if self.is_stream {
                return match self.path == Path::new("/dev/stdout") {
                    true => fill(&io::stdout().as_fd().try_clone_to_owned()?.into()),
                    false => fill(&OpenOptions::new().append(true).open(&self.path)?),
                };
            }
            let temporary = self.temporary()?;
            fill(temporary.as_file())?;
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
