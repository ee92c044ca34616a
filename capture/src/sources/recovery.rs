//! Looks in git for the version of a file that was built.

use super::Wanted;
use super::git::{Repository, Version};
use emberline_shared::profile::Trust;
use emberline_shared::source::supply::Accepted;
use std::time::SystemTime;

/// Without a checksum, a version must have at least this share of its functions in their places.
const LEAST_FIT: f64 = 0.75;

/// The version, and the commit that holds it if one does. `working` is the file as it is now.
pub fn recover(
    repository: &Repository,
    path: &str,
    wanted: &Wanted,
    built: Option<SystemTime>,
    working: Option<&[u8]>,
) -> Option<(Accepted, Option<String>)> {
    let commit_of = |version: &Version| if let Version::Commit(id) = version { Some(id.clone()) } else { None };
    let at_build = built.and_then(|built| repository.head_at(built)).map(Version::Commit);
    if wanted.file.checksum.is_some() {
        let mut versions = at_build.into_iter().chain([Version::Index]).chain(repository.versions(path, None));
        return versions.find_map(|version| {
            let accepted = wanted.check(
                &repository.read(&version, path)?,
                &format!("from {}, as the file has changed since", version.describe()),
            );
            Some((accepted.ok()?, commit_of(&version)))
        });
    }

    // In order of how well the times speak for them. Later versions count only if they fit better:
    // edits that were built are often committed or stashed afterwards.
    let built = built?;
    let indexed = repository.was_indexed_by(path, built).then_some(Version::Index);
    let later = repository.versions(path, Some(built)).into_iter().rev();
    let read = |version: Version| {
        let bytes = repository.read(&version, path)?;
        Some((wanted.landmarks.fit(&bytes).unwrap_or(LEAST_FIT), version, bytes))
    };
    let candidates: Vec<_> = indexed.iter().cloned().chain(at_build.clone()).chain(later).filter_map(read).collect();
    let (fit, version, bytes) =
        candidates.iter().rev().max_by(|a, b| a.0.total_cmp(&b.0)).filter(|best| best.0 >= LEAST_FIT)?;
    let by_time = *version == Version::Index || Some(version) == at_build.as_ref();
    let is_rival = |(other_fit, other, text): &(f64, Version, Vec<u8>)| {
        other_fit == fit && text != bytes && (!by_time || matches!(other, Version::Stash(_)))
    };
    let fits_better_now = working.is_some_and(|working| wanted.landmarks.fit(working) > Some(*fit));
    if *version != Version::Index && candidates.iter().any(is_rival) || fits_better_now {
        return None;
    }
    let evidence = match working == Some(bytes) {
        true => format!("It was touched after the build, but is the same as in {}.", version.describe()),
        false => format!("It changed after the build, so this is from {}.", version.describe()),
    };
    let evidence =
        evidence + " The compiler left no checksum: an edit that was built but never given to git would go unnoticed.";
    let accepted = Accepted { trust: Trust::Likely, evidence, ..wanted.check(bytes, "").ok()? };
    Some((accepted, commit_of(version).or(at_build.as_ref().and_then(commit_of))))
}
