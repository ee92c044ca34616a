//! The checksums of the files that rustc compiled.
//!
//! rustc computes them, but LLVM drops all of a line table's because the unit's own entry has none. So each file
//! is hashed right after the build that read it, and that is noted beside what was built.

use super::messages::Artifact;
use crate::os::files;
use crate::sources::Checksums;
use emberline_shared::profile::{Checksum, sha256_hex};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// The notes hold for the artifact that was written at this time.
type Note = (SystemTime, Checksums);

/// `None` where they are not known, as of what another command has built.
pub fn of(artifact: &Artifact, workspace: &Path, build_began: SystemTime) -> Option<Checksums> {
    let list_for = |file: &Path| {
        let stem = file.file_stem()?.to_str()?;
        let stems = [Some(stem), stem.strip_prefix("lib")].into_iter().flatten();
        stems.map(|stem| file.with_file_name(format!("{stem}.d"))).find(|list| list.is_file())
    };
    // The last is rustc's own; the first may be Cargo's link to it.
    let (file, list) = artifact.filenames.iter().rev().find_map(|file| Some((file, list_for(file)?)))?;
    let (written, note) = (file.metadata().ok()?.modified().ok()?, list.with_extension("checksums"));
    if artifact.fresh {
        let (noted_for, checksums): Note = serde_json::from_slice(&files::read_small(&note)?).ok()?;
        return (noted_for == written).then_some(checksums);
    }
    let checksum = |path: String| {
        let path = workspace.join(path);
        let (bytes, now) = (files::read_small(&path)?, path.metadata().ok()?);
        // Unlike the time of modification, this one cannot be set back.
        let changed = SystemTime::UNIX_EPOCH + Duration::new(now.ctime().try_into().ok()?, now.ctime_nsec() as u32);
        (changed < build_began)
            .then_some((path.into_os_string().into_string().ok()?, Checksum::Sha256(sha256_hex(&bytes))))
    };
    let found: Note =
        (written, prerequisites(&String::from_utf8(files::read_small(&list)?).ok()?).filter_map(checksum).collect());
    let _ = crate::os::Output::prepare(&note).and_then(|output| output.write_json(&found));
    Some(found.1)
}

/// Of the first rule of a Makefile, in which a space in a name follows a backslash.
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
