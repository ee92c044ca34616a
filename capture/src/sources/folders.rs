//! Source for a profile that another tool wrote. Such a file can name any path, so only the folders that the user gave are read.

use emberline_shared::profile::Profile;
use emberline_shared::query::complete_from;
use std::path::Path;

/// Says what came of it.
pub fn attach(profile: &mut Profile, root: &Path) -> String {
    let Ok((_, outcome)) =
        complete_from::<std::convert::Infallible>(profile, None, &root.display().to_string(), &mut |wanted, offers| {
            let mut pending = vec![root.to_path_buf()];
            while let Some(folder) = pending.pop() {
                for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
                    // Links are not followed, so nothing outside the folder is reached.
                    let (Ok(kind), name, path) = (entry.file_type(), entry.file_name(), entry.path()) else { continue };
                    if kind.is_dir() && name != ".git" {
                        pending.push(path);
                    } else if kind.is_file() && wanted.contains(&*name.to_string_lossy()) {
                        let inside = path.strip_prefix(root.parent().unwrap_or(root)).unwrap_or(&path);
                        crate::os::files::read_small(&path)
                            .into_iter()
                            .for_each(|bytes| offers.add(&inside.to_string_lossy(), bytes));
                    }
                }
            }
            Ok(())
        });
    outcome
}
