//! Adds source text that somebody supplies. Ids stay as they are, so an open view still holds afterwards.

use super::rewrite::{Decisions, SourceEdit, rewrite};
use crate::analysis::{Kind, classify};
use crate::profile::{FileId, Profile};
use crate::source::source_map;
use crate::source::supply::{Accepted, Offers, is_wanted};
use crate::text::base_name;
use std::collections::{BTreeMap, BTreeSet};

/// The base names of the files that lack their source, and of their source maps.
pub(crate) fn wanted_names(profile: &Profile) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for file in profile.files.rows().iter().filter(|file| is_wanted(file)) {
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
    let is_mapped = offers.apply_source_maps(profile);
    if is_mapped {
        // The maps have named the files that the scripts were generated from.
        gather(&(&wanted_names(profile) - &wanted), &mut offers)?;
    }

    let choice = offers.choose(profile, only, from, &|path| classify::kind_of_path(path) != Kind::Mine);
    let added = choice.accepted.len();
    *profile = rewrite(std::mem::take(profile), &mut Supplied(choice.accepted));
    if is_mapped {
        return Ok((added + 1, format!("Applied source maps. {}", choice.outcome)));
    }
    Ok((added, choice.outcome))
}
