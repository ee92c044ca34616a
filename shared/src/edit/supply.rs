//! Adds source text that somebody supplies. Ids stay as they are, so an open view still holds afterwards.

use super::rewrite::{Decisions, SourceEdit, rewrite};
use crate::analysis::{Kind, classify};
use crate::profile::{FileId, Profile};
use crate::source::source_map;
use crate::source::supply::{Accepted, Offers, takes_offers};
use crate::text::base_name;
use std::collections::{BTreeMap, BTreeSet};

/// The base names of the files that lack their source or can have a better one, and of their source maps.
pub(crate) fn wanted_names(profile: &Profile) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for file in profile.files.rows().iter().filter(|file| takes_offers(file)) {
        let name = base_name(&file.path);
        names.insert(name.to_string());
        if source_map::is_generated(name) {
            names.insert(format!("{name}.map"));
        }
    }
    names
}

/// Offers the files of some base names.
pub type Gather<'a, E> = &'a mut dyn FnMut(&BTreeSet<String>, &mut Offers) -> Result<(), E>;

struct Supplied(BTreeMap<FileId, Accepted>);

impl Decisions for Supplied {
    fn source(&mut self, file: FileId) -> SourceEdit {
        self.0.remove(&file).map_or(SourceEdit::Keep, SourceEdit::Replace)
    }
}

/// Gives how many files got their source, and what came of it in words.
pub fn complete_from<E>(
    profile: &mut Profile,
    only: Option<FileId>,
    from: &str,
    gather: Gather<E>,
) -> Result<(usize, String), E> {
    let wanted = wanted_names(profile);
    let mut offers = Offers::default();
    gather(&wanted, &mut offers)?;
    let mapping = offers.map_sources(profile);
    if mapping.is_applied {
        // The maps have named the files that the scripts were generated from.
        gather(&(&wanted_names(profile) - &wanted), &mut offers)?;
    }

    let choice = offers.choose(profile, only, from, &|path| classify::kind_of_path(path) != Kind::Mine);
    let added = choice.accepted.len();
    *profile = rewrite(std::mem::take(profile), &mut Supplied(choice.accepted));
    if mapping.is_applied {
        return Ok((added + 1, format!("Applied source maps. {}{}", mapping.describe_refusals(), choice.outcome)));
    }
    Ok((added, mapping.describe_refusals() + &choice.outcome))
}

/// Gives one file the text that the user has picked for it, in place of any that it has. The error continues the name.
pub(crate) fn replace_source(
    profile: Profile,
    file: FileId,
    name: &str,
    bytes: &[u8],
) -> Result<Profile, &'static str> {
    let text = Accepted::insisted(&profile, file, bytes, &format!("{name}, which was chosen for it"))?;
    Ok(rewrite(profile, &mut Supplied(BTreeMap::from([(file, text)]))))
}

struct Removed(FileId);

impl Decisions for Removed {
    fn source(&mut self, file: FileId) -> SourceEdit {
        if file == self.0 { SourceEdit::Remove { reason: "Its text was removed." } } else { SourceEdit::Keep }
    }
}

pub(crate) fn remove_source(profile: Profile, file: FileId) -> Profile {
    rewrite(profile, &mut Removed(file))
}
