//! Which groups match a pattern, and how much of the profile is under them.

use super::Shape;
use crate::profile::{GroupId, Table};

pub struct Search {
    pub matches: Table<GroupId, bool>,
}

impl Search {
    /// Why a pattern is no regular expression, and so is looked for only as plain text.
    pub fn fault_in(pattern: &str) -> Option<String> {
        regex_lite::Regex::new(pattern).err().map(|error| error.to_string())
    }

    /// Ignores case. A name matches if it holds the pattern as plain text or as a regular
    /// expression, so that `operator()` and a half-typed `(parse|` both do something useful.
    pub fn new(shape: &Shape, pattern: &str) -> Self {
        let is_plain = !pattern.contains(|c| r"\.+*?()|[]{}^$".contains(c));
        let regex =
            (!is_plain).then(|| regex_lite::RegexBuilder::new(pattern).case_insensitive(true).build().ok()).flatten();
        let plain = pattern.to_lowercase();
        let matches = |name: &str| {
            name.to_lowercase().contains(&plain) || regex.as_ref().is_some_and(|regex| regex.is_match(name))
        };
        let matches = shape.groups.map(|group| {
            !pattern.is_empty() && (matches(&group.name) || group.label != group.name && matches(&group.label))
        });
        Self { matches }
    }
}
