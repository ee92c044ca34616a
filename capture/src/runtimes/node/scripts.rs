//! V8's names and lines.
//!
//! ```text
//! JS:*fib /app/a.js:1:13        optimised; ~ is interpreted, ^ baseline, + Maglev
//! ```
//!
//! The lines of optimised code are those of whatever was inlined there, and V8 does not say whose they are. That is
//! worked out from where each function that ran begins and ends in its script.

use crate::model::Site;
use crate::os::access::{self, Root};
use crate::runtimes::Namer;
use crate::runtimes::code::Code;
use emberline_shared::formats::binary::Reader;
use emberline_shared::profile::Line;
use emberline_shared::text::encoding;
use foldhash::HashMap;
use std::collections::BTreeMap;

/// V8 adds the size of an ELF header to each address, to suit `perf inject`.
const ADDRESS_BIAS: u64 = 0x40;

/// A line and a column, counted from one.
type Position = (u32, u32);

struct Function<'a> {
    tier: char,
    name: &'a str,
    script: &'a str,
    start: Position,
}

impl<'a> Function<'a> {
    fn parse(code_name: &'a str) -> Option<Self> {
        let (kind, rest) = code_name.split_once(':')?;
        let rest = ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"]
            .contains(&kind)
            .then_some(rest)?;
        let (tier, rest) = rest
            .strip_prefix(['*', '~', '^', '+'])
            .map_or(('~', rest), |after| (char::from(rest.as_bytes()[0]), after));
        // Both a name (`get size`) and a path can hold spaces.
        let space = [" /", " file:", " node:"].iter().filter_map(|start| rest.find(start)).min().or(rest.rfind(' '))?;
        let (place, column) = rest[space + 1..].rsplit_once(':')?;
        let (script, line) =
            place.rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok()).unwrap_or((place, column));
        let column = if script.len() == place.len() { 1 } else { column.parse().ok()? };
        Some(Self { tier, name: &rest[..space], script, start: (line.parse().ok()?, column) })
    }
}

#[derive(Default)]
struct Script {
    /// By start.
    names: BTreeMap<Position, String>,
    /// The end of each, once the script has been read.
    ends: Option<HashMap<Position, Position>>,
}

pub struct Scripts<'a> {
    all: BTreeMap<String, Script>,
    root: Option<&'a Root>,
}

fn path_of(script: &str) -> String {
    emberline_shared::text::path_of_url(script).into()
}

fn site(name: &str, script: &str, start: Position, line: Option<u32>) -> Site {
    let name = if !name.is_empty() {
        name
    } else if start == (1, 1) {
        "(top level)"
    } else {
        "(anonymous)"
    };
    Site { name: name.into(), path: path_of(script), definition: Line::new(start.0), line: line.and_then(Line::new) }
}

impl<'a> Scripts<'a> {
    pub fn new(codes: &[Code], root: Option<&'a Root>) -> Self {
        let mut all = BTreeMap::<String, Script>::new();
        for function in codes.iter().filter_map(|code| Function::parse(&code.name)) {
            all.entry(function.script.into()).or_default().names.insert(function.start, function.name.into());
        }
        Self { all, root }
    }

    /// The start of the innermost function that ran and holds a position.
    fn owner(&mut self, script_name: &str, position: Position) -> Option<Position> {
        let script = self.all.get_mut(script_name)?;
        let ends = script.ends.get_or_insert_with(|| {
            let text =
                access::read(self.root, path_of(script_name).as_ref()).map(|file| file.bytes).unwrap_or_default();
            let text = encoding::lenient(&text);
            let starts: Vec<_> = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
            script
                .names
                .keys()
                .filter_map(|&start| {
                    Some((start, end_of(text.get(*starts.get((start.0 as usize).checked_sub(1)?)?..)?, start)?))
                })
                .collect()
        });
        script
            .names
            .range(..=position)
            .rev()
            .map(|(&start, _)| start)
            .find(|start| ends.get(start).is_some_and(|&end| position <= end))
    }
}

/// Where the function ends whose parameters start at a position on the first line of `text`.
fn end_of(text: &str, start: Position) -> Option<Position> {
    if start == (1, 1) {
        return Some((u32::MAX, 0));
    }
    let mut rest = text.chars().skip(start.1.saturating_sub(1) as usize).peekable();
    let (mut at, mut depth, mut closer, mut previous) = (start, 0, None, ' ');
    while let Some(c) = rest.next() {
        let (escaped, before) = (previous == '\\' && closer.is_some(), previous);
        previous = if escaped {
            ' '
        } else if c.is_whitespace() && closer.is_none() {
            previous
        } else {
            c
        };
        match (closer, c) {
            (Some('*'), '/') if before == '*' => closer = None,
            (Some('\'' | '"' | '/'), '\n') => closer = None,
            (Some(end), _) => closer = closer.filter(|_| end != c || end == '*' || escaped),
            (_, '/') if rest.peek() == Some(&'/') => closer = Some('\n'),
            (_, '/') if rest.peek() == Some(&'*') => closer = Some('*'),
            // After a value a slash divides; anywhere else it opens a regular expression.
            (_, '/') if "(,=:[!&|?{;".contains(before) => closer = Some('/'),
            (_, '\'' | '"' | '`') => closer = Some(c),
            (_, '(' | '[' | '{') => depth += 1,
            (_, ')' | ']' | '}' | ',' | ';') if depth == 0 => return Some(at),
            (_, '}') if depth == 1 => return Some(at),
            (_, ')' | ']' | '}') => depth -= 1,
            _ => {}
        }
        at = if c == '\n' { (at.0 + 1, 1) } else { (at.0, at.1 + c.len_utf16() as u32) };
    }
    (!text.is_empty()).then_some(at)
}

/// The last entry at or before an address: its position, and its script's name.
///
/// Node 20 writes garbage of the right length for the name, zeros included, so the next entry is found by its address.
fn entry_at(code: &Code, address: u64) -> Option<(Position, &[u8])> {
    let (bytes, start) = (&code.detail.bytes, code.detail.start.checked_add(ADDRESS_BIAS)?);
    let offset_at = |at: usize| {
        Reader::at(bytes, at).u64()?.checked_sub(start).filter(|&offset| offset <= code.range.end - code.range.start)
    };
    let (mut at, mut found) = (Some(0), None);
    while let Some(here) = at.filter(|&here| offset_at(here).is_some_and(|offset| offset <= address - code.range.start))
    {
        let mut entry = Reader::at(bytes, here + 8);
        at = (here + 17..bytes.len()).find(|&next| bytes[next - 1] == 0 && offset_at(next).is_some());
        found = Some((
            (entry.u32()?, entry.u32()?),
            at.map_or(entry.rest(), |next| &bytes[here + 16..next - 1]),
            at.is_none(),
        ));
    }
    // The last is padded, so its length says nothing.
    found.map(|(position, name, is_last)| (position, if is_last { Reader::at(name, 0).until_zero() } else { name }))
}

impl Namer for Scripts<'_> {
    fn sites(&mut self, code: &Code, address: u64) -> Vec<Site> {
        let Some(Function { tier, name, script, start }) = Function::parse(&code.name) else {
            return vec![Site::named(&code.name)];
        };
        let own = |line| site(name, script, start, line);
        // The addresses of baseline code's lines are those of its bytecode.
        let Some((position, stated)) = entry_at(code, address).filter(|_| "*+".contains(tier)) else {
            return vec![own(None)];
        };
        let is_named = std::str::from_utf8(stated).is_ok_and(|stated| self.all.contains_key(stated));
        let may_be = |other: &str| if is_named { other.as_bytes() == stated } else { other.len() == stated.len() };
        if may_be(script) && self.owner(script, position).is_none_or(|owner| owner == start) {
            return vec![own(Some(position.0))];
        }
        let candidates: Vec<_> = self.all.keys().filter(|other| may_be(other)).cloned().collect();
        let owners: Vec<_> = candidates
            .into_iter()
            .filter_map(|other| {
                self.owner(&other, position).filter(|&owner| owner != (1, 1)).map(|owner| (other, owner))
            })
            .collect();
        match &owners[..] {
            [(other, owner)] => vec![own(None), site(&self.all[other].names[owner], other, *owner, Some(position.0))],
            _ => vec![own(None)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_ends_where_its_braces_do() {
        for (text, end) in [
            ("f(a = {}) { s = '}\\''; // }\n if (a) { /* } */ r = /}/; }\n} g()", (3, 1)),
            ("f(a) => a / 2 + g(1, 2), next", (1, 24)),
            ("f() { return `\n}`; }", (2, 5)),
        ] {
            assert_eq!(end_of(text, (1, 2)), Some(end), "{text}");
        }
    }

    #[test]
    fn a_name_is_told_from_its_script() {
        let function = Function::parse("JS:*get size /my app/a.js:3:14").unwrap();
        assert_eq!(
            (function.tier, function.name, function.script, function.start),
            ('*', "get size", "/my app/a.js", (3, 14))
        );
        assert!(Function::parse("Builtin:ArrayPush").is_none());
    }
}
