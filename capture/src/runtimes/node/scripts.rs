//! The names and lines in V8's logs.
//!
//! ```text
//! JS:*fib /app/a.js:1:13        optimised; ~ is interpreted, ^ baseline, + Maglev
//! ```
//!
//! The lines of optimised code are those of whatever was inlined there, and V8 does not say whose they are. That is
//! worked out from where each function that ran begins and ends in its script.

use super::originals::{Originals, Running};
use super::text::{Position, ends_of};
use crate::model::Site;
use crate::os::access::{self, Root};
use crate::runtimes::code::Code;
use crate::runtimes::{InText, Namer};
use emberline_shared::formats::binary::Reader;
use emberline_shared::profile::SourceFile;
use emberline_shared::text::encoding;
use foldhash::HashMap;
use std::collections::BTreeMap;

/// V8 adds the size of an ELF header to each address, to suit `perf inject`.
const ADDRESS_BIAS: u64 = 0x40;

/// The kinds of code whose names hold a script and a position.
const FUNCTION_KINDS: [&str; 6] = ["JS", "LazyCompile", "Function", "InterpretedFunction", "Script", "Eval"];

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

/// `JS:inflate-12-liftoff` gives `inflate`, whatever the function's number and compiler.
fn webassembly_name(code_name: &str) -> Option<&str> {
    let name = code_name.strip_prefix("JS:")?;
    Some(name.strip_suffix("-liftoff").or(name.strip_suffix("-turbofan"))?.rsplit_once('-')?.0)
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
    originals: Originals<'a>,
}

fn path_of(script: &str) -> String {
    emberline_shared::text::path_of_url(script).into()
}

impl<'a> Scripts<'a> {
    pub fn new(codes: &[Code], root: Option<&'a Root>) -> Self {
        let mut all = BTreeMap::<String, Script>::new();
        for function in codes.iter().filter_map(|code| Function::parse(&code.name)) {
            all.entry(function.script.into()).or_default().names.insert(function.start, function.name.into());
        }
        Self { all, root, originals: Originals::new(root) }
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
        let name = &self.all[script].names[start];
        Some(self.originals.site(Running { name, script, start: *start, position: Some(position) }, None))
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
            if let Some(name) = webassembly_name(&code.name) {
                return vec![Site::named(name)];
            }
            // The name of a regular expression's code is its source, which can be long or private.
            let is_regular_expression = code.name.starts_with("RegExp");
            return vec![Site::named(if is_regular_expression { super::REGULAR_EXPRESSION } else { &code.name })];
        };
        let own = |position| Running { name, script, start, position };
        // Only optimised code has lines by address. The addresses of baseline code's lines are those of its bytecode.
        let is_optimised = matches!(tier, '*' | '+');
        let entry = if is_optimised { entry_at(code, address) } else { None };
        let Some((position, stated)) = entry else { return vec![self.originals.site(own(None), None)] };

        // Where the stated name of the script is garbage, its length is all that there is to go by.
        let is_named = std::str::from_utf8(stated).is_ok_and(|stated| self.all.contains_key(stated));
        let may_be = |other: &str| if is_named { other.as_bytes() == stated } else { other.len() == stated.len() };
        if may_be(script) && self.owner(script, position).is_none_or(|owner| owner == start) {
            return vec![self.originals.site(own(Some(position)), None)];
        }
        let candidates = self.all.keys().filter(|other| may_be(other)).cloned().collect();
        let mut sites = vec![self.originals.site(own(None), None)];
        sites.extend(self.inlined_site(candidates, position));
        sites
    }

    fn complete(&mut self, site: &Site, in_text: Option<InText>) -> Option<Site> {
        match in_text {
            Some(text) => Some(self.originals.site_in_text(site, text)),
            None if site.name.is_empty() => Some(Site { name: "(anonymous)".into(), ..site.clone() }),
            None => None,
        }
    }

    fn describe(&self, path: &str) -> Option<(SourceFile, Option<Vec<u8>>)> {
        self.originals.describe(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
