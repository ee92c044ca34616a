//! The checksums of the files that rustc compiled.
//!
//! rustc computes them, but LLVM drops all of a line table's because the unit's own entry has none. So each file
//! is hashed right after the build that read it, and that is noted beside what was built.

use super::messages::Artifact;
use crate::os::files;
use crate::sources::Checksums;
use emberline_shared::profile::{Checksum, sha256_hex};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// When an artifact was written, and the checksums of the files that it was built from. It is stored as a JSON array.
type Note = (SystemTime, Checksums);

/// The checksums of an artifact's sources. They are not known if another command built it.
pub fn of(artifact: &Artifact, workspace: &Path, build_began: SystemTime) -> Option<Checksums> {
    // The last file is rustc's own; the first may be Cargo's link to it.
    let (file, list) = artifact.filenames.iter().rev().find_map(|file| Some((file, dependency_list(file)?)))?;
    let written = file.metadata().ok()?.modified().ok()?;
    let note_path = list.with_extension("checksums");
    if artifact.fresh {
        let (noted_for, checksums): Note = serde_json::from_slice(&files::read_small(&note_path)?).ok()?;
        return (noted_for == written).then_some(checksums);
    }
    let rules = String::from_utf8(files::read_small(&list)?).ok()?;
    let checksums: Checksums =
        prerequisites(&rules).filter_map(|path| checksum_if_unchanged(workspace.join(path), build_began)).collect();
    let _ = crate::os::Output::prepare(&note_path).and_then(|output| output.write_json(&(written, &checksums)));
    Some(checksums)
}

/// The `.d` file in which rustc lists what it read to build `file`.
fn dependency_list(file: &Path) -> Option<PathBuf> {
    let stem = file.file_stem()?.to_str()?;
    let stems = [Some(stem), stem.strip_prefix("lib")].into_iter().flatten();
    stems.map(|stem| file.with_file_name(format!("{stem}.d"))).find(|list| list.is_file())
}

/// A file's path and checksum, unless it changed after the build began and so may not be what rustc read.
fn checksum_if_unchanged(path: PathBuf, build_began: SystemTime) -> Option<(String, Checksum)> {
    let bytes = files::read_small(&path)?;
    let metadata = path.metadata().ok()?;
    // Unlike the time of modification, the time of the last status change cannot be set back.
    let since_epoch = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
    if SystemTime::UNIX_EPOCH + since_epoch >= build_began {
        return None;
    }
    Some((path.into_os_string().into_string().ok()?, Checksum::Sha256(sha256_hex(&bytes))))
}

/// The prerequisites of a Makefile's first rule. A space within a name follows a backslash.
fn prerequisites(rules: &str) -> impl Iterator<Item = String> + use<> {
    let names = rules.lines().next().and_then(|rule| rule.split_once(": ")).map_or("", |(_, names)| names);
    Vec::from_iter(names.replace("\\ ", "\0").split(' ').map(|name| name.replace('\0', " "))).into_iter()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_may_hold_a_space() {
        let rules = "/my\\ app/a.d: src/lib.rs /my\\ app/b\\ c.rs\r\n\nsrc/lib.rs:\n";
        assert_eq!(Vec::from_iter(super::prerequisites(rules)), ["src/lib.rs", "/my app/b c.rs"]);
    }
}
