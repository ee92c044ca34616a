//! Writes files whole or not at all.

use anyhow::{Context, Result, bail};
use std::fs::{self, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A place to write to, checked before the work that fills it is done.
pub struct Output {
    path: PathBuf,
    /// A pipe or a device, such as `/dev/null`, must be written to, not replaced.
    is_stream: bool,
    /// A named pipe is opened at once, to learn whether it has a reader. Closing it again would send that reader away.
    pipe: Option<fs::File>,
}

impl Output {
    pub fn prepare(path: &Path) -> Result<Self> {
        let path = if path == "-" { Path::new("/dev/stdout") } else { path };
        if path == "/dev/stdout" || path == "/dev/stderr" || path.starts_with("/dev/fd") {
            return Ok(Self { path: path.into(), is_stream: true, pipe: None });
        }
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| existing.is_dir())
            || path.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            bail!("cannot write {}: it is a folder. Give a file name", path.display());
        }
        #[cfg(unix)]
        if existing.as_ref().is_some_and(|existing| std::os::unix::fs::FileTypeExt::is_fifo(&existing.file_type())) {
            let pipe = super::pipe::open(path).with_context(|| format!("cannot write {}", path.display()))?;
            return Ok(Self { path: path.into(), is_stream: true, pipe: Some(pipe) });
        }
        if existing.is_some_and(|existing| !existing.is_file()) {
            return Ok(Self { path: path.into(), is_stream: true, pipe: None });
        }
        // A link stays a link: the file behind it is replaced.
        let resolved = if path.is_symlink() { fs::canonicalize(path).ok() } else { None };
        let output = Self { path: resolved.unwrap_or(path.into()), is_stream: false, pipe: None };
        output.temporary().with_context(|| format!("cannot write {}; choose another place with -o", path.display()))?;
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
        made.map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => io::Error::other(format!("the folder {} does not exist", folder.display())),
            kind => kind.into(),
        })
    }

    pub fn write_json(&self, value: &impl serde::Serialize) -> Result<()> {
        self.write(|out| {
            serde_json::to_writer_pretty(&mut *out, value)?;
            writeln!(out)
        })
    }

    pub fn write(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let written = if self.is_stream { self.write_stream(fill) } else { self.replace_file(fill) };
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn write_stream(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        #[cfg(unix)]
        if let Some(pipe) = &self.pipe {
            return write_buffered(&mut super::pipe::Writer(pipe), fill);
        }
        if self.path == Path::new("/dev/stdout") {
            write_buffered(&mut io::stdout().lock(), fill)
        } else {
            write_buffered(&mut OpenOptions::new().append(true).open(&self.path)?, fill)
        }
    }

    fn replace_file(&self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let temporary = self.temporary()?;
        write_buffered(&mut temporary.as_file(), fill)?;
        temporary.as_file().sync_data()?;
        temporary.persist(&self.path).map_err(|failure| failure.error)?;
        Ok(())
    }
}

fn write_buffered(file: &mut dyn Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    fill(&mut writer)?;
    writer.flush()
}
