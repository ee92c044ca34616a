//! Keeps a recording from replacing the program that it is of, or that program's files.

use crate::model::Subject;
use crate::os::child;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Refuses an output that is the subject's program, or a file that the command's arguments name.
pub fn check(option: &str, output: &Path, subject: &Subject, command: &[OsString]) -> Result<(), String> {
    let refuse =
        |what: String| Err(format!("{option} {} would overwrite {what}. Choose another file.", output.display()));
    if let Subject::Processes(pids) = subject
        && let Some(pid) = pids.iter().find(|pid| is_same_file(output, format!("/proc/{pid}/exe").as_ref()))
    {
        return refuse(format!("the program of process {pid}"));
    }
    for (index, word) in command.iter().map(Path::new).enumerate() {
        // Any word can be a program, as after `env` or `nice`.
        let program = child::find_program(word).filter(|program| child::is_executable(program));
        if program.is_some_and(|program| is_same_file(output, &program)) {
            return refuse(format!("the program {}", word.display()));
        }
        if index > 0 && is_same_file(output, word) {
            return refuse(format!("{}, which the command is given", word.display()));
        }
    }
    Ok(())
}

/// Whether two outputs would be written to one regular file, which need not exist yet.
pub fn is_same_place(one: &Path, other: &Path) -> bool {
    if one.exists() || one == "-" {
        return is_same_file(one, other);
    }
    resolved(one).is_some_and(|one| Some(one) == resolved(other))
}

fn resolved(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Only regular files count, since writing to a device replaces nothing.
fn is_same_file(one: &Path, other: &Path) -> bool {
    let (Ok(one), Ok(other)) = (one.metadata(), other.metadata()) else { return false };
    one.is_file() && one.dev() == other.dev() && one.ino() == other.ino()
}
