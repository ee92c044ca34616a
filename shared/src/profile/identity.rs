//! Short names for a profile, by which a link or a browser's history can tell it from another.

use super::{Id, Profile, sha256_hex};
use serde::{Deserialize, Serialize};

/// Of each table only so many rows are looked at, evenly spread. Two runs differ in nearly all.
const ROWS_LOOKED_AT: usize = 2048;
const DIGITS: usize = 8;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// The same for every copy in which the ids mean the same: one with source added, or with text redacted.
    pub of_ids: String,
    /// It takes in the functions' names too.
    pub of_whole: String,
}

fn some_rows(count: usize) -> impl Iterator<Item = usize> {
    (0..count).step_by(count / ROWS_LOOKED_AT + 1)
}

impl Profile {
    pub fn identity(&self) -> Identity {
        let mut numbers = vec![self.functions.len(), self.stacks.len(), self.threads.len()];
        for row in some_rows(self.stacks.len()) {
            let stack = &self.stacks.rows()[row];
            numbers.push(stack.parent.map_or(0, |parent| parent.index() + 1));
            numbers.push(self.frames[stack.frame].function.index());
        }
        for stream in &self.streams {
            numbers.push(stream.len());
            numbers.extend(some_rows(stream.len()).map(|row| stream.stack[row].index()));
        }
        let mut bytes = Vec::from_iter(numbers.into_iter().flat_map(|number| (number as u32).to_le_bytes()));
        for stream in &self.streams {
            for metric in &stream.metrics {
                bytes.extend(some_rows(stream.len()).flat_map(|row| stream.weight(metric, row).to_le_bytes()));
            }
        }
        let of_ids = sha256_hex(&bytes)[..DIGITS].into();
        for row in some_rows(self.functions.len()) {
            bytes.extend(self.strings.get(self.functions.rows()[row].name).bytes().take(200));
        }
        Identity { of_ids, of_whole: sha256_hex(&bytes)[..DIGITS].into() }
    }
}
