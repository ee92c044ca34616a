//! What may enter a bundle as source. The profiled program writes its own debug info, so a "source
//! file" can name anything that the recorder can read.

use emberline_shared::text::encoding;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::SystemTime;

/// Above the largest amalgamations, such as SQLite's 9 MB.
pub const MOST_SOURCE_BYTES: u64 = 16_000_000;

const SOURCE_EXTENSIONS: &str = "c h cc cpp cxx c++ hh hpp hxx h++ tcc tpp inl ipp inc def ixx cppm cu cuh m mm s asm y yy l ll rl re \
    rs go zig d nim v odin ada adb ads f f77 f90 f95 f03 for pas ml hs swift java kt scala cs fs vb js mjs cjs jsx ts tsx mts py pyx pxd pxi rb lua jl";
const PRIVATE_FOLDERS: [&str; 7] = [".git", ".ssh", ".gnupg", ".aws", ".kube", ".docker", ".password-store"];
const SYSTEM_FOLDERS: [&str; 4] = ["/proc", "/sys", "/etc", "/run/secrets"];

/// Refuses a path that is not that of a source file.
pub fn check_name(path: &Path) -> Result<(), &'static str> {
    let is_private = |part: std::path::Component| PRIVATE_FOLDERS.iter().any(|name| part.as_os_str() == *name);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if path.components().any(is_private)
        || SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
        || name.starts_with(".env")
    {
        return Err("refused, as it is in a place for secrets or system data");
    }
    let is_source = match path.extension() {
        Some(extension) => SOURCE_EXTENSIONS.split(' ').any(|known| extension.eq_ignore_ascii_case(known)),
        // The C++ standard headers and Eigen's have no extension.
        None => path.components().any(|part| part.as_os_str() == "include") && !name.starts_with('.'),
    };
    if is_source { Ok(()) } else { Err("refused, as its name is not that of a source file") }
}

pub fn check_content(bytes: &[u8]) -> Result<(), &'static str> {
    let text = encoding::to_utf8(bytes);
    // A key's own first line. Code that merely mentions one has it inside quotes.
    let opens_key = |line: &[u8]| {
        let line = line.trim_ascii();
        line.starts_with(b"-----BEGIN") && line.windows(11).any(|word| word == b"PRIVATE KEY")
    };
    match () {
        () if bytes.len() as u64 > MOST_SOURCE_BYTES => Err("refused, as it is over 16 MB"),
        () if !encoding::is_text(bytes) => Err("refused, as it is not text"),
        () if text.split(|&byte| byte == b'\n').any(opens_key) => Err("refused, as it holds a private key"),
        () => Ok(()),
    }
}

/// A file's bytes and when it last changed, or why it cannot be had.
pub fn read(path: &Path) -> Result<(Vec<u8>, Option<SystemTime>), String> {
    check_name(path)?;
    read_opened(&crate::files::open_regular(path).map_err(|error| describe(&error))?)
}

pub fn read_opened(file: &std::fs::File) -> Result<(Vec<u8>, Option<SystemTime>), String> {
    // Asked of the open file, so that no link, however late it was made, leads anywhere else.
    check_name(&std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).map_err(|error| describe(&error))?)?;
    let mut bytes = Vec::new();
    file.take(MOST_SOURCE_BYTES + 1).read_to_end(&mut bytes).map_err(|error| describe(&error))?;
    check_content(&bytes)?;
    Ok((bytes, file.metadata().and_then(|metadata| metadata.modified()).ok()))
}

pub fn describe(error: &std::io::Error) -> String {
    match error.kind() {
        std::io::ErrorKind::NotFound | std::io::ErrorKind::NotADirectory => "not found".into(),
        std::io::ErrorKind::PermissionDenied => "permission denied".into(),
        _ => error.to_string(),
    }
}
