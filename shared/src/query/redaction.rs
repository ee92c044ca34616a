//! Takes parts out of a profile before it is passed on.

use crate::profile::*;
use crate::text::base_name;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Redaction {
    /// Source text and machine code.
    pub source: bool,
    /// Folders, repositories and links. Base names stay.
    pub paths: bool,
    pub arguments: bool,
    pub host: bool,
}

impl Redaction {
    pub fn applied_to(self, profile: &Profile) -> Cow<'_, Profile> {
        let mut profile = Cow::Borrowed(profile);
        if self != Self::default() {
            self.apply(profile.to_mut());
        }
        profile
    }

    pub fn apply(self, profile: &mut Profile) {
        let meta = &mut profile.meta;
        meta.machine.iter_mut().filter(|_| self.host).for_each(|machine| machine.host = None);
        meta.command.truncate(if self.arguments { 1 } else { usize::MAX });
        if self.arguments {
            meta.labels.clear();
            let values =
                meta.calls.rows.iter_mut().flat_map(|call| call.arguments.iter_mut().chain(&mut call.returned));
            values.for_each(|value| *value = Value::NotCaptured("it was redacted".into()));
            meta.sides.iter_mut().flatten().zip(SIDES).for_each(|(side, word)| side.name = word.into());
        }
        let shorten = |path: &mut String| *path = base_name(path).into();
        if self.paths {
            meta.command
                .iter_mut()
                .for_each(|word| *word = word.split(' ').map(base_name).collect::<Vec<_>>().join(" "));
            // Problems met on the way may quote a path.
            meta.caveats.iter_mut().for_each(|caveat| {
                caveat.message = caveat.message.split(' ').map(base_name).collect::<Vec<_>>().join(" ")
            });
            let kinds = profile.files.map(|file| crate::analysis::classify::kind_of_path(&file.path));
            for (file, kind) in profile.files.rows_mut().iter_mut().zip(kinds.rows()) {
                // A stand-in folder keeps library code from passing for the user's own.
                file.path = format!("{}{}", kind.stand_in_folder(), base_name(&file.path));
                (file.upstream, file.source_link, file.evidence) =
                    (None, None, "Where it came from was redacted.".into());
            }
            profile
                .modules
                .rows_mut()
                .iter_mut()
                .filter(|module| !module.path.starts_with("/usr/lib"))
                .for_each(|module| shorten(&mut module.path));
        }
        if self.source {
            for file in profile.files.rows_mut().iter_mut().filter(|file| file.content.is_some()) {
                (file.content, file.trust, file.evidence) = (None, Trust::Missing, "Its text was redacted.".into());
            }
            profile.sources.clear();
            profile.instructions.clear();
            blank_unused_strings(profile);
        }
    }
}

/// The text of the instructions would otherwise stay behind.
fn blank_unused_strings(profile: &mut Profile) {
    let labels = profile
        .streams
        .iter()
        .flat_map(|stream| &stream.labels)
        .flat_map(|label| label.values.iter().flatten().copied());
    let used: foldhash::HashSet<_> =
        profile.functions.rows().iter().map(|function| function.name).chain(labels).collect();
    let mut strings = Strings::default();
    for (index, text) in profile.strings.iter().enumerate() {
        strings.push(if used.contains(&StringId::from_index(index)) { text } else { "" });
    }
    profile.strings = strings;
}
