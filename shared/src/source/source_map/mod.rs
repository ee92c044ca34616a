//! JavaScript source maps (ECMA-426): moves a profile's places from a generated file to the files that were written.

mod check;

use super::supply::path_parts;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::encoding;
use base64::Engine;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    source_root: Option<String>,
    sources: Vec<Option<String>>,
    #[serde(default)]
    sources_content: Vec<Option<String>>,
    #[serde(default)]
    names: Vec<String>,
    mappings: String,
}

/// All counted from zero.
#[derive(Clone, Copy)]
struct Segment {
    generated: (u32, u32),
    source: usize,
    line: i64,
    column: i64,
    name: Option<usize>,
}

/// A line of one of the files that a script was made from.
#[derive(Clone, Copy)]
pub struct Original {
    /// Which of the map's sources it is in.
    pub source: usize,
    pub line: Line,
}

pub struct SourceMap {
    document: Document,
    /// In the order of the generated file.
    segments: Vec<Segment>,
}

pub fn is_generated(path: &str) -> bool {
    [".js", ".mjs", ".cjs"].iter().any(|ending| path.ends_with(ending))
}

/// What a generated file's last comment says its map is: a name, or the map itself in a `data:` URL.
pub fn reference(script: &[u8]) -> Option<&str> {
    const MARK: &[u8] = b"# sourceMappingURL=";
    let rest = &script[memchr::memmem::rfind(script, MARK)? + MARK.len()..];
    std::str::from_utf8(rest).ok()?.split_whitespace().next()
}

impl SourceMap {
    pub fn inline(reference: &str) -> Option<Self> {
        Self::parse(
            &base64::prelude::BASE64_STANDARD
                .decode(reference.strip_prefix("data:")?.split_once(";base64,")?.1)
                .ok()?,
        )
    }

    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let document: Document = serde_json::from_slice(&encoding::to_utf8(bytes)).ok()?;
        // Generated column, source, line, column and name: each is a difference from the one before.
        let (mut segments, mut state) = (Vec::new(), [0i64; 5]);
        for (generated_line, line) in (0..).zip(document.mappings.split(';')) {
            state[0] = 0;
            for text in line.split(',').filter(|text| !text.is_empty()) {
                let differences = decode(text)?;
                state
                    .iter_mut()
                    .zip(&differences)
                    .for_each(|(value, difference)| *value = value.wrapping_add(*difference));
                let name = state[4].try_into().ok().filter(|_| differences.len() > 4);
                let segment = Segment {
                    generated: (generated_line, state[0].try_into().ok()?),
                    source: state[1].try_into().ok()?,
                    line: state[2],
                    column: state[3],
                    name,
                };
                segments.extend((differences.len() >= 4 && segment.source < document.sources.len()).then_some(segment));
            }
        }
        segments.arrange_by_key(|segment| segment.generated);
        Some(Self { document, segments })
    }

    fn on_line(&self, line: Line) -> &[Segment] {
        let start = |line: u32| self.segments.partition_point(|segment| segment.generated.0 < line);
        &self.segments[start(line.get() - 1)..start(line.get())]
    }

    /// Without a column, a line has a place only if all of it came from about one line.
    fn find(&self, line: Line, column: Option<Line>) -> Option<Segment> {
        let segments = self.on_line(line);
        match column {
            Some(column) => segments
                .get(segments.partition_point(|segment| segment.generated.1 < column.get()).saturating_sub(1))
                .copied(),
            None => segments.first().copied().filter(|first| {
                segments
                    .iter()
                    .take(200)
                    .chain(segments.last())
                    .all(|other| other.source == first.source && other.line.abs_diff(first.line) <= 1)
            }),
        }
    }

    /// Where a place in the generated file came from.
    pub fn original(&self, generated_line: Line, column: Line) -> Option<Original> {
        let segment = self.find(generated_line, Some(column))?;
        Some(Original { source: segment.source, line: line(segment.line.saturating_add(1))? })
    }

    /// The text of one of the sources, if the map holds it.
    pub fn text_of(&self, source: usize) -> Option<&str> {
        self.document.sources_content.get(source)?.as_deref()
    }

    /// The name that a function was written with. V8 places a function at its parameters, just past its name.
    pub fn original_name(&self, line: Line, column: Line, name: &str) -> Option<&str> {
        let start = (column.get() - 1).checked_sub(name.len().try_into().ok()?)?;
        let segments = self.on_line(line);
        Some(
            self.document
                .names
                .get(segments[segments.binary_search_by_key(&start, |segment| segment.generated.1).ok()?].name?)?,
        )
    }

    /// The path of one of the sources. A relative one starts from the folder of `generated`.
    pub fn path_of(&self, source: usize, generated: &str) -> String {
        let root = self
            .document
            .source_root
            .as_deref()
            .filter(|root| !root.is_empty())
            .map(|root| format!("{root}/"))
            .unwrap_or_default();
        let path = root + self.document.sources.get(source).and_then(Option::as_deref).unwrap_or("unnamed");
        let joined = match path.split_once("://") {
            // `webpack://app/./src/a.ts`
            Some((_, rest)) => rest.to_string(),
            None if path.starts_with('/') => path,
            None => format!("{generated}/../{path}"),
        };
        format!("{}{}", if joined.starts_with('/') { "/" } else { "" }, path_parts(&joined).join("/"))
    }

    /// Gives the files that the profile now names instead, each with the text that the map holds.
    pub fn apply(&self, profile: &mut Profile, generated: FileId) -> Vec<(FileId, Option<&str>)> {
        let (mut originals, path) = (std::collections::BTreeMap::new(), profile.files[generated].path.clone());
        let Profile { files, functions, frames, strings, .. } = profile;
        let mut place = |segment: Segment| {
            let file = originals.entry(segment.source).or_insert_with(|| {
                files.push(SourceFile { path: self.path_of(segment.source, &path), ..SourceFile::default() })
            });
            (Some(*file), line(segment.line.saturating_add(1)))
        };
        for function in functions.rows_mut().iter_mut().filter(|function| function.file == Some(generated)) {
            let Some((at, segment)) = function.line.and_then(|at| Some((at, self.find(at, function.column)?))) else {
                continue;
            };
            if let Some(name) =
                function.column.and_then(|column| self.original_name(at, column, strings.get(function.name)))
            {
                function.name = strings.push(name);
            }
            ((function.file, function.line), function.column) = (place(segment), None);
        }
        for frame in frames.rows_mut().iter_mut().filter(|frame| frame.file == Some(generated)) {
            let function = &mut functions[frame.function];
            match frame.line.and_then(|at| self.find(at, None)) {
                Some(segment) => (frame.file, frame.line) = place(segment),
                None if function.file != Some(generated) => (frame.file, frame.line) = (None, None),
                None => {}
            }
            if function.file == Some(generated) && function.line.is_none() {
                function.file = frame.file;
            }
        }
        originals.into_iter().map(|(source, file)| (file, self.text_of(source))).collect()
    }
}

/// Base 64 digits of five bits and a "more" bit, lowest first; the lowest bit of a number is its sign.
fn decode(segment: &str) -> Option<Vec<i64>> {
    let (mut numbers, mut value, mut shift) = (Vec::new(), 0i64, 0);
    for letter in segment.chars() {
        let digit = base64::alphabet::STANDARD.as_str().find(letter).filter(|_| shift < 35)? as i64;
        (value, shift) = (value | (digit & 31) << shift, shift + 5);
        if digit < 32 {
            numbers.push(if value & 1 == 1 { -(value >> 1) } else { value >> 1 });
            (value, shift) = (0, 0);
        }
    }
    Some(numbers)
}
