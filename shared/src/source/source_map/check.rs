//! Tells a map of the build that ran from that of another. A map has no checksum, and any map gives some answer.

use super::{Segment, SourceMap};
use crate::profile::*;
use crate::sorting::Arrange;
use crate::source::SourceText;
use crate::source::fit::javascript::{self, Columns, Written};
use foldhash::HashMap;

/// So many strays among so many segments in a row are no slip of the tool that wrote the map.
const LEAST_STRAYS: usize = 3;
const SEGMENTS_IN_A_ROW: usize = 30;
/// `async function* ` is the most that stands between a function's last segment and its name.
const LONGEST_KEYWORDS: u32 = 16;

impl SourceMap {
    /// Whether the segments start where the script's tokens do.
    pub(crate) fn is_of(&self, script: &[u8]) -> bool {
        let script = SourceText::new(".js", script);
        let columns = Columns::of(&script.text);
        let is_letter = |at: usize| script.text.as_bytes().get(at).is_some_and(u8::is_ascii_alphanumeric);
        let mut strays = Vec::new();
        for (index, segment) in self.segments.iter().enumerate() {
            let (line, column) = segment.generated;
            let range = script.range_of(line + 1);
            // Some tools give every character a segment.
            let follows_another = index > 0 && column > 0 && self.segments[index - 1].generated == (line, column - 1);
            let is_stray = match columns.offset(&range, column + 1) {
                Some(at) => at > range.start && is_letter(at - 1) && is_letter(at) && !follows_another,
                None => column > 0,
            };
            if is_stray {
                strays.push(index);
            }
        }
        !strays.windows(LEAST_STRAYS).any(|run| run[LEAST_STRAYS - 1] - run[0] < SEGMENTS_IN_A_ROW)
    }

    /// Without the script, whether the profile's functions lead to functions in the texts that the map holds.
    ///
    /// A compiler makes some functions that nobody wrote, here and there. An edit shifts all that follows it.
    pub(crate) fn leads_to_functions(&self, profile: &Profile, generated: FileId) -> bool {
        let mut functions = Vec::from_iter(profile.functions.rows().iter().filter(|row| row.file == Some(generated)));
        functions.arrange_by_key(|function| (function.line, function.column));
        let mut texts = HashMap::default();
        let mut misses_over_hits = 0;
        for function in functions.into_iter().rev() {
            match self.leads_to_function(function, profile.strings.get(function.name), &mut texts) {
                Some(true) => misses_over_hits -= 1,
                Some(false) if misses_over_hits >= -1 => return false,
                Some(false) => misses_over_hits += 1,
                None => {}
            }
        }
        true
    }

    /// `None` if that cannot be told.
    fn leads_to_function(
        &self,
        function: &Function,
        name: &str,
        texts: &mut HashMap<usize, (SourceText, Columns)>,
    ) -> Option<bool> {
        let line = function.line?;
        let column = function.column.filter(|column| (line.get(), column.get()) != (1, 1))?;
        let is_named = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_$".contains(&byte));
        let name_length = if is_named { name.len() as u32 } else { 0 };
        // A bundler's own code has no segments.
        let segment = self.find(line, Some(column))?;
        let distance = (column.get() - 1).checked_sub(segment.generated.1)?;
        if distance > name_length + LONGEST_KEYWORDS {
            return None;
        }
        let content = self.text_of(segment.source)?;
        let (text, columns) = texts.entry(segment.source).or_insert_with(|| {
            let text = SourceText::new(".js", content.as_bytes());
            let columns = Columns::of(&text.text);
            (text, columns)
        });
        Some(match function_near(text, columns, segment) {
            // A bundler numbers the names that clash, and a minifier's are short.
            Some(Written::Named(written) | Written::Class(written)) if is_named && name.len() > 3 => {
                name.as_bytes().starts_with(written)
            }
            Some(_) => true,
            None => false,
        })
    }
}

/// The function whose head a segment leads into: at its keyword, its name, its parameters or the first of them.
fn function_near<'a>(text: &'a SourceText, columns: &Columns, segment: Segment) -> Option<Written<'a>> {
    let range = text.range_of(u32::try_from(segment.line).ok()?.checked_add(1)?);
    let at = columns.offset(&range, u32::try_from(segment.column).ok()?.checked_add(1)?)?;
    let bytes = text.text.as_bytes();
    let before = bytes[..at].trim_ascii_end().len().checked_sub(1);
    let next_sign = (at..range.end).find(|&next| b"({;=".contains(&bytes[next]));
    [Some(at), next_sign, before].into_iter().flatten().find_map(|start| javascript::function_at(bytes, start))
}
