//! Many strings in one allocation.

use super::{Id, StringId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Strings {
    text: String,
    ends: Vec<usize>,
}

impl Strings {
    /// Cuts `text` into strings of the given byte lengths, if they fit it exactly.
    pub fn from_lengths(text: String, lengths: &[u64]) -> Option<Self> {
        let mut end = 0usize;
        let mut ends = Vec::with_capacity(lengths.len());
        for &length in lengths {
            end = end.checked_add(length.try_into().ok()?).filter(|&end| text.is_char_boundary(end))?;
            ends.push(end);
        }
        (end == text.len()).then_some(Self { text, ends })
    }

    pub fn push(&mut self, string: &str) -> StringId {
        self.text.push_str(string);
        self.ends.push(self.text.len());
        StringId::from_index(self.ends.len() - 1)
    }

    pub fn get(&self, id: StringId) -> &str {
        let start = id.index().checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start..self.ends[id.index()]]
    }

    pub fn has(&self, id: StringId) -> bool {
        id.index() < self.ends.len()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.ends.len()).map(|index| self.get(StringId::from_index(index)))
    }

    pub fn joined(&self) -> &str {
        &self.text
    }
}
