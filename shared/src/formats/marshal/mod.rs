//! Rewrites the binary dumps of Python and Ruby as JSON, as far as profiles use them.

pub mod python;
pub mod ruby;

use super::binary::Reader;
use crate::text::encoding;
use std::ops::Range;

/// A profile nests five deep, and a piece of Python's code in it two more for each function around a function.
const MOST_DEPTH: usize = 64;
/// A reference of a few bytes repeats a whole value. Real profiles grow under ten times by that.
const MOST_GROWTH: usize = 100;

struct Rewriter<'a> {
    input: Reader<'a>,
    json: String,
    most_bytes: usize,
    /// Where the values are in the JSON that later ones may refer to.
    values: Vec<Range<usize>>,
    /// The same for the names, which have numbers of their own.
    names: Vec<Range<usize>>,
}

impl<'a> Rewriter<'a> {
    /// `read` takes the one value that the bytes hold from `start` on.
    fn run(bytes: &'a [u8], start: usize, read: fn(&mut Self, usize) -> Option<()>) -> Result<String, String> {
        let mut rewriter = Self {
            input: Reader::at(bytes, start),
            json: String::new(),
            most_bytes: bytes.len().saturating_add(10_000).saturating_mul(MOST_GROWTH),
            values: Vec::new(),
            names: Vec::new(),
        };
        let is_read = read(&mut rewriter, 0).is_some();
        let offset = rewriter.input.offset;
        if rewriter.json.len() > rewriter.most_bytes {
            Err(format!("by byte {offset} it is past the limit of {MOST_GROWTH} times its size in repeated values"))
        } else if !is_read {
            Err(format!("it is cut short or damaged at byte {offset}"))
        } else if !rewriter.input.rest().is_empty() {
            Err(format!("more follows its end at byte {offset}, as when files are concatenated"))
        } else {
            Ok(rewriter.json)
        }
    }

    fn write(&mut self, value: impl Into<serde_json::Value>) {
        self.json += &value.into().to_string();
    }

    fn write_text(&mut self, length: u64) -> Option<()> {
        let bytes = self.input.take(length)?;
        self.write(encoding::lenient(bytes));
        Some(())
    }

    fn write_float_from_text(&mut self, length: u64) -> Option<()> {
        let text = std::str::from_utf8(self.input.take(length)?).ok()?;
        self.write(text.parse::<f64>().ok()?);
        Some(())
    }

    fn write_list(&mut self, length: u64, mut element: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.json.push('[');
        for index in 0..length {
            if index > 0 {
                self.json.push(',');
            }
            element(self)?;
        }
        self.json.push(']');
        Some(())
    }

    /// The range is empty for a value that is still being read.
    fn repeat(&mut self, earlier: Range<usize>) -> Option<()> {
        if earlier.is_empty() {
            return None;
        }
        let text = self.json.get(earlier)?.to_string();
        self.json += &text;
        (self.json.len() <= self.most_bytes).then_some(())
    }
}
