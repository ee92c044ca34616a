//! The lines of a text, each with its number and where it ends.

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
