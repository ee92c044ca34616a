//! The lines of a text, each with its number and where it ends.

use crate::profile::{CaveatKind, ProfileBuilder};
use crate::text::{clip, encoding, units};
use std::borrow::Cow;

/// Enough for a header and the first stack, however deep that is.
const TELLING_BYTES: usize = 256 << 10;

pub struct Lines<'a> {
    text: &'a [u8],
    line_end: u8,
    start: usize,
    number: usize,
}

/// A lone CR ends lines only where no LF does.
pub fn lines(text: &[u8]) -> Lines<'_> {
    Lines::ending_in(if memchr::memchr(b'\n', text).is_some() { b'\n' } else { b'\r' }, text)
}

impl<'a> Lines<'a> {
    pub fn ending_in(line_end: u8, text: &'a [u8]) -> Self {
        Self { text, line_end, start: 0, number: 0 }
    }

    /// Passes over `count` lines, of which the last ends at `end`.
    pub fn skip_to(&mut self, end: usize, count: usize) {
        (self.start, self.number) = (end + 1, self.number + count);
    }
}

impl<'a> Iterator for Lines<'a> {
    type Item = (usize, usize, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.text.get(self.start..)?;
        let line = &rest[..memchr::memchr(self.line_end, rest).unwrap_or(rest.len())];
        let end = self.start + line.len();
        self.skip_to(end, 1);
        Some((self.number, end, line.trim_ascii_end()))
    }
}

/// The lines that hold anything, each with its number.
pub fn text_lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let all = (1..).zip(text.split(if text.contains('\n') { '\n' } else { '\r' }));
    all.map(|(number, line)| (number, line.trim_ascii_end())).filter(|(_, line)| !line.is_empty())
}

/// As much of a text as is looked at to tell its format.
pub fn start_of(text: &[u8]) -> Cow<'_, str> {
    encoding::lenient(&text[..text.len().min(TELLING_BYTES)])
}

/// The lines that a reader did not understand.
#[derive(Default)]
pub struct Skipped {
    count: u64,
    first: String,
}

impl Skipped {
    pub fn note(&mut self, number: usize, line: &str) {
        if self.count == 0 {
            self.first = format!("line {number}: \"{}\"", clip(line.trim_start(), 80));
        }
        self.count += 1;
    }

    pub fn report(&self, builder: &mut ProfileBuilder) {
        if self.count > 0 {
            let lines = units::counted(self.count, "line");
            let message = format!("{lines} did not count, being of no known form. The first is {}.", self.first);
            builder.add_caveat(CaveatKind::LinesSkipped, message);
        }
    }
}
