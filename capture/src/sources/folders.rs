//! Source for a profile that another tool wrote. Such a file can name any path, so only the folders that the user gave are read.

use crate::os::files;
use emberline_shared::edit::complete_from;
use emberline_shared::profile::{Profile, Trust, sha256_hex};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::{Path, PathBuf};

/// Offers the files under a folder for those that the profile lacks, and says what came of it.
pub fn attach(profile: &mut Profile, root: &Path) -> String {
    // These were judged against the binary, which is better evidence than the profile alone can give.
    let stale = profile.files.rows().iter().filter(|file| file.trust == Trust::Stale);
    let rejected: BTreeSet<_> = stale.filter_map(|file| file.content.clone()).collect();

    let from = root.display().to_string();
    let Ok((_, outcome)) = complete_from::<Infallible>(profile, None, &from, &mut |wanted, offers| {
        for path in files_under(root, &|name| wanted.contains(name)) {
            if let Some(bytes) = files::read_small(&path)
                && !rejected.contains(&sha256_hex(&bytes))
            {
                let inside = path.strip_prefix(root.parent().unwrap_or(root)).unwrap_or(&path);
                offers.add(&inside.to_string_lossy(), bytes);
            }
        }
        Ok(())
    });
    outcome
}

/// Links are not followed, so nothing outside the folder is reached.
fn files_under(root: &Path, is_wanted: &dyn Fn(&str) -> bool) -> Vec<PathBuf> {
    let mut found = Vec::new();
    let mut pending = vec![root.to_path_buf()];
    while let Some(folder) = pending.pop() {
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            let name = entry.file_name();
            if kind.is_dir() && name != ".git" {
                pending.push(entry.path());
            } else if kind.is_file() && is_wanted(&name.to_string_lossy()) {
                found.push(entry.path());
            }
        }
    }
    found
}
