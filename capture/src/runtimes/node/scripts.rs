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

/// The kinds of code whose names hold a script and a position.
const FUNCTION_KINDS: [&str; 6] = ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];

/// A line and a column, counted from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Position {
    line: u32,
    column: u32,
}

impl Position {
    /// Where the function starts that stands for a script's top level.
    const TOP: Self = Self { line: 1, column: 1 };
    const PAST_THE_END: Self = Self { line: u32::MAX, column: 0 };

    /// The position after a character. V8 counts columns in UTF-16 units.
    fn after(self, c: char) -> Self {
        if c == '\n' {
            Self { line: self.line + 1, column: 1 }
        } else {
            Self { line: self.line, column: self.column + c.len_utf16() as u32 }
        }
    }
}

struct Function<'a> {
    tier: char,
    name: &'a str,
    script: &'a str,
    start: Position,
}

impl<'a> Function<'a> {
    fn parse(code_name: &'a str) -> Option<Self> {
        let (kind, rest) = code_name.split_once(':')?;
        if !FUNCTION_KINDS.contains(&kind) {
            return None;
        }
        let (tier, rest) = split_tier(rest);
        // Both a name (`get size`) and a path can hold spaces.
        let space = [" /", " file:", " node:"].iter().filter_map(|start| rest.find(start)).min().or(rest.rfind(' '))?;
        let (script, start) = split_position(&rest[space + 1..])?;
        Some(Self { tier, name: &rest[..space], script, start })
    }
}

/// Before the mark of the tier, `o` says that the code was entered in a loop. After it, `'` says that it was compiled for
/// one closure.
fn split_tier(marked_name: &str) -> (char, &str) {
    let mut letters = marked_name.strip_prefix('o').unwrap_or(marked_name).chars();
    match letters.next() {
        Some(tier @ ('*' | '~' | '^' | '+')) => (tier, letters.as_str().trim_start_matches('\'')),
        _ => ('~', marked_name),
    }
}

/// Splits `script:line:column`, or `script:line`.
fn split_position(place: &str) -> Option<(&str, Position)> {
    let (before, last) = place.rsplit_once(':')?;
    let last = last.parse().ok()?;
    if let Some((script, line)) = before.rsplit_once(':')
        && let Ok(line) = line.parse()
    {
        return Some((script, Position { line, column: last }));
    }
    Some((before, Position { line: last, column: 1 }))
}

#[derive(Default)]
struct Script {
    /// The names of the functions that ran, by where they start.
    names: BTreeMap<Position, String>,
    /// Where each of them ends, once the script has been read.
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
    } else if start == Position::TOP {
        "(top level)"
    } else {
        "(anonymous)"
    };
    Site { name: name.into(), path: path_of(script), definition: Line::new(start.line), line: line.and_then(Line::new) }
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
            ends_of(&encoding::lenient(&text), script.names.keys().copied())
        });
        let mut starts_before = script.names.range(..=position).rev().map(|(&start, _)| start);
        starts_before.find(|start| ends.get(start).is_some_and(|&end| position <= end))
    }

    /// The inlined function at a position, if exactly one of these scripts has a function there.
    fn inlined_site(&mut self, scripts: Vec<String>, position: Position) -> Option<Site> {
        let mut owners = Vec::new();
        for script in scripts {
            if let Some(start) = self.owner(&script, position)
                && start != Position::TOP
            {
                owners.push((script, start));
            }
        }
        let [(script, start)] = &owners[..] else { return None };
        Some(site(&self.all[script].names[start], script, *start, Some(position.line)))
    }
}

/// Where the functions end that start at these positions of a script.
fn ends_of(text: &str, starts: impl Iterator<Item = Position>) -> HashMap<Position, Position> {
    let line_offsets: Vec<_> = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
    let with_end = |start: Position| {
        let offset = *line_offsets.get((start.line as usize).checked_sub(1)?)?;
        Some((start, end_of(text.get(offset..)?, start)?))
    };
    starts.filter_map(with_end).collect()
}

/// Where a function ends. Its parameters begin at `start`, which is on the first line of `text`.
///
/// This counts brackets outside strings, comments and regular expressions. The function ends at the brace that closes
/// its body or, if its body is an expression, at the first separator or closing bracket that is not its own.
fn end_of(text: &str, start: Position) -> Option<Position> {
    if start == Position::TOP {
        return Some(Position::PAST_THE_END);
    }
    let mut rest = text.chars().skip(start.column.saturating_sub(1) as usize).peekable();
    let mut at = start;
    let mut depth = 0;
    let mut enclosure: Option<Enclosure> = None;
    // The last character that matters: white space in code does not, and an escaped character counts as a space.
    let mut previous = ' ';
    while let Some(c) = rest.next() {
        let before = previous;
        if let Some(open) = enclosure {
            previous = if before == '\\' { ' ' } else { c };
            if open.is_closed_by(c, before) {
                enclosure = None;
            }
        } else {
            if !c.is_whitespace() {
                previous = c;
            }
            match c {
                '/' if rest.peek() == Some(&'/') => enclosure = Some(Enclosure::LineComment),
                '/' if rest.peek() == Some(&'*') => enclosure = Some(Enclosure::BlockComment),
                // After a value a slash divides; anywhere else it opens a regular expression.
                '/' if "(,=:[!&|?{;".contains(before) => enclosure = Some(Enclosure::Literal('/')),
                '\'' | '"' => enclosure = Some(Enclosure::Literal(c)),
                '`' => enclosure = Some(Enclosure::Template),
                '(' | '[' | '{' => depth += 1,
                ')' | ']' | '}' | ',' | ';' if depth == 0 => return Some(at),
                '}' if depth == 1 => return Some(at),
                ')' | ']' | '}' => depth -= 1,
                _ => {}
            }
        }
        at = at.after(c);
    }
    if text.is_empty() { None } else { Some(at) }
}

/// A part of a script in which brackets do not count.
#[derive(Clone, Copy)]
enum Enclosure {
    LineComment,
    BlockComment,
    /// A string or a regular expression, with its delimiter. It also ends with its line.
    Literal(char),
    Template,
}

impl Enclosure {
    fn is_closed_by(self, c: char, before: char) -> bool {
        let is_escaped = before == '\\';
        match self {
            Self::LineComment => c == '\n' && !is_escaped,
            Self::BlockComment => before == '*' && c == '/',
            Self::Literal(delimiter) => c == '\n' || (c == delimiter && !is_escaped),
            Self::Template => c == '`' && !is_escaped,
        }
    }
}

/// The position and the script's name in the last entry of a line table at or before an address.
///
/// An entry is an address, a line, a column and a name that ends in a zero. Node 20 writes garbage of the right length
/// for the name, zeros included, so the next entry is found by looking for an address within the code.
fn entry_at(code: &Code, address: u64) -> Option<(Position, &[u8])> {
    const POSITION_OFFSET: usize = 8;
    const NAME_OFFSET: usize = 16;
    /// Node 18 writes this for the name of the entry before.
    const REPEATED_NAME: &[u8] = b"\xff";
    let bytes = &code.detail.bytes;
    let start = code.detail.start.checked_add(ADDRESS_BIAS)?;
    let offset_at = |at: usize| {
        Reader::at(bytes, at).u64()?.checked_sub(start).filter(|&offset| offset <= code.range.end - code.range.start)
    };
    let mut here = 0;
    let mut found = None;
    let mut last_name = &bytes[..0];
    while offset_at(here).is_some_and(|offset| offset <= address - code.range.start) {
        let mut entry = Reader::at(bytes, here + POSITION_OFFSET);
        let position = Position { line: entry.u32()?, column: entry.u32()? };
        let name_start = here + NAME_OFFSET;
        let next = (name_start + 1..bytes.len()).find(|&next| bytes[next - 1] == 0 && offset_at(next).is_some());
        // The last entry is padded, so only a zero tells where its name ends.
        let name = next.map_or_else(|| entry.until_zero(), |next| &bytes[name_start..next - 1]);
        if name != REPEATED_NAME {
            last_name = name;
        }
        found = Some((position, last_name));
        let Some(next) = next else { break };
        here = next;
    }
    found
}

impl Namer for Scripts<'_> {
    fn sites(&mut self, code: &Code, address: u64) -> Vec<Site> {
        let Some(Function { tier, name, script, start }) = Function::parse(&code.name) else {
            return vec![Site::named(&code.name)];
        };
        let own = |line| site(name, script, start, line);
        // Only optimised code has lines by address. The addresses of baseline code's lines are those of its bytecode.
        let is_optimised = matches!(tier, '*' | '+');
        let entry = if is_optimised { entry_at(code, address) } else { None };
        let Some((position, stated)) = entry else { return vec![own(None)] };

        // Where the stated name of the script is garbage, its length is all that there is to go by.
        let is_named = std::str::from_utf8(stated).is_ok_and(|stated| self.all.contains_key(stated));
        let may_be = |other: &str| if is_named { other.as_bytes() == stated } else { other.len() == stated.len() };
        if may_be(script) && self.owner(script, position).is_none_or(|owner| owner == start) {
            return vec![own(Some(position.line))];
        }
        let candidates = self.all.keys().filter(|other| may_be(other)).cloned().collect();
        match self.inlined_site(candidates, position) {
            Some(inlined) => vec![own(None), inlined],
            None => vec![own(None)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_ends_where_its_braces_do() {
        for (text, (line, column)) in [
            ("f(a = {}) { s = '}\\''; // }\n if (a) { /* } */ r = /}/; }\n} g()", (3, 1)),
            ("f(a) => a / 2 + g(1, 2), next", (1, 24)),
            ("f() { return `\n}`; }", (2, 5)),
        ] {
            assert_eq!(end_of(text, Position { line: 1, column: 2 }), Some(Position { line, column }), "{text}");
        }
    }

    #[test]
    fn a_name_is_told_from_its_script() {
        let function = Function::parse("JS:*get size /my app/a.js:3:14").unwrap();
        assert_eq!(
            (function.tier, function.name, function.script, function.start),
            ('*', "get size", "/my app/a.js", Position { line: 3, column: 14 })
        );
        assert!(Function::parse("Builtin:ArrayPush").is_none());
    }

    #[test]
    fn every_mark_of_a_tier_is_taken_off() {
        let found = ["*'open", "o*open", "o+'open", "^open", "open"].map(split_tier);
        assert_eq!(found, ['*', '*', '+', '^', '~'].map(|tier| (tier, "open")));
    }
}
