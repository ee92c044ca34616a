//! The named functions that a text defines, and the lines of each. This is no parser: where it is unsure, it says so.

use super::code::{Code, find_word, first_word, has_word, last_word};
use super::{Clues, Finding};
use crate::source::languages::Syntax;
use foldhash::HashMap;
use std::ops::RangeInclusive;

/// From a function's parameters to its body: a result type, `throws`, `where` or a list of initialisers.
const LONGEST_HEAD_BYTES: usize = 600;

pub(super) struct Definition {
    /// That of its first decorator, if it has one.
    pub first_line: u32,
    pub last_line: u32,
}

impl Definition {
    pub fn lines(&self) -> RangeInclusive<u32> {
        self.first_line..=self.last_line
    }
}

pub(super) struct Outline<'a> {
    definitions: HashMap<&'a [u8], Vec<Definition>>,
    /// Whether the text may define functions that it does not spell out.
    makes_functions: bool,
}

impl<'a> Outline<'a> {
    pub fn new(code: &'a Code) -> Self {
        let signs: &[&str] = match code.syntax() {
            Syntax::Ruby => &["_eval", "define_", "delegate", "attr", "alias"],
            Syntax::Python => &["exec(", "co_name"],
            _ => &[],
        };
        let makes_functions = signs.iter().any(|sign| code.text().contains(sign));
        let mut outline = Self { definitions: HashMap::default(), makes_functions };
        match code.syntax() {
            Syntax::Python => outline.read_python(code),
            Syntax::Ruby => outline.read_ruby(code),
            Syntax::C | Syntax::Java | Syntax::Go | Syntax::Rust if code.is_balanced => outline.read_braces(code),
            _ => {}
        }
        outline
    }

    pub fn of(&self, name: &str) -> &[Definition] {
        match self.definitions.get(name.as_bytes()) {
            Some(definitions) => definitions,
            None => &[],
        }
    }

    /// Judges a function of which only some lines inside are known: they must lie in a definition of its name.
    pub fn examine(&self, clues: &Clues, code: &Code) -> Finding {
        let Some(name) = clues.name.as_deref().filter(|_| !clues.is_native) else { return Finding::Untested };
        let written = Vec::from_iter(clues.lines.keys().copied().filter(|&line| !may_generate(code, line)));
        if written.is_empty() {
            return Finding::Untested;
        }
        let definitions = self.of(name);
        let is_inside = |line: &&u32| definitions.iter().any(|definition| definition.lines().contains(line));
        let Some(outside) = written.iter().find(|line| !is_inside(line)) else { return Finding::Loose };
        if self.makes_functions && definitions.is_empty() {
            Finding::Untested
        } else if !definitions.is_empty() {
            Finding::Misfit(format!("runs on line {outside}, which is outside it in this text"))
        } else if code.has_anywhere(name) || code.syntax() == Syntax::Unknown {
            Finding::Untested
        } else {
            Finding::Misfit("is in this file, but its name is nowhere in the text".into())
        }
    }

    fn add(&mut self, name: &'a [u8], definition: Definition) {
        self.definitions.entry(name).or_default().push(definition);
    }

    fn read_python(&mut self, code: &'a Code) {
        struct Open<'a> {
            name: &'a [u8],
            indent: usize,
            first_line: u32,
        }
        let mut open: Vec<Open> = Vec::new();
        let mut first_decorator = None;
        let mut last_line = 0;
        let mut line = 1;
        // One step past the end closes what is still open.
        while line <= code.line_count() + 1 {
            let start = line;
            let end = end_of_statement(code, start);
            line = end + 1;
            let whole = code.bare_line(start);
            let statement = whole.trim_ascii_start();
            if statement.is_empty() && start <= code.line_count() {
                continue;
            }
            let indent = whole.len() - statement.len();
            while let Some(Open { name, first_line, .. }) = open.pop_if(|outer| outer.indent >= indent) {
                self.add(name, Definition { first_line, last_line });
            }
            last_line = end;
            if statement.starts_with(b"@") {
                first_decorator = first_decorator.or(Some(start));
                continue;
            }
            let first_line = first_decorator.take().unwrap_or(start);
            let head = after_word(statement, "async").unwrap_or(statement);
            if let Some(rest) = after_word(head, "def").or(after_word(head, "class")) {
                open.push(Open { name: first_word(rest), indent, first_line });
            }
        }
    }

    /// A method lasts to the next `end` that is indented no further. That is too far for one of a single line.
    fn read_ruby(&mut self, code: &'a Code) {
        let mut open: Vec<(&[u8], usize, u32)> = Vec::new();
        for line in 1..=code.line_count() {
            // Here-documents and percent literals are beyond the lexer, so its view of the line is not used.
            let whole = code.line(line).as_bytes();
            let statement = whole.trim_ascii_start();
            let indent = whole.len() - statement.len();
            if first_word(statement) == b"end" {
                while let Some((name, _, first_line)) = open.pop_if(|(_, outer, _)| *outer >= indent) {
                    self.add(name, Definition { first_line, last_line: line });
                }
            } else if !statement.starts_with(b"#")
                && let Some(at) = find_word(statement, "def").next()
            {
                let mut rest = statement[at + "def".len()..].trim_ascii_start();
                if let Some(after_owner) = rest[first_word(rest).len()..].strip_prefix(b".") {
                    rest = after_owner;
                }
                open.push((first_word(rest), indent, line));
            }
        }
        for (name, _, first_line) in open {
            self.add(name, Definition { first_line, last_line: code.line_count() });
        }
    }

    fn read_braces(&mut self, code: &'a Code) {
        let bare = &code.bare[..];
        let mut at = 0;
        while at < bare.len() {
            let name = first_word(&bare[at..]);
            if !name.is_empty()
                && may_start_definition(code, at)
                && let Some(end) = end_of_body(code, at + name.len())
            {
                let first_line = code.line_at(at);
                self.add(name, Definition { first_line, last_line: code.line_at(end) });
            }
            at += name.len().max(1);
        }
    }
}

/// Whether a line may hold code of functions that are not written there: of a macro, an annotation or a Java class.
pub(super) fn may_generate(code: &Code, line: u32) -> bool {
    let text = code.line(line);
    match code.syntax() {
        Syntax::Python | Syntax::Ruby | Syntax::JavaScript => false,
        Syntax::Java | Syntax::Kotlin => is_in_class_head(code, line),
        _ => ["derive(", "$", "!(", "! {", "##", "#["].iter().any(|sign| text.contains(sign)),
    }
}

/// A compiler puts the methods that it makes, such as bridges, on some line of their class's head.
fn is_in_class_head(code: &Code, line: u32) -> bool {
    let text = code.bare_line(line).trim_ascii();
    if text.is_empty() || text.starts_with(b"@") {
        return !text.is_empty();
    }
    let ends_statement = |byte: &u8| b";{}".contains(byte);
    let range = code.range_of(line);
    let inside =
        code.bare[range.clone()].iter().rposition(|&byte| byte == b'{').map_or(range.start, |at| range.start + at);
    let start = code.bare[..inside].iter().rposition(ends_statement).map_or(0, |at| at + 1);
    let Some(end) = code.bare[inside..].iter().position(ends_statement).map(|at| inside + at) else { return false };
    let head = code.bare[start..end].trim_ascii();
    let declares = |keyword| find_word(head, keyword).any(|at| is_declared_at(head, at, keyword));
    let is_nameless = has_word(head, "new") && head.ends_with(b")");
    code.bare[end] == b'{' && (is_nameless || ["class", "interface", "enum", "record"].into_iter().any(declares))
}

/// Tells `class Cart` from `Cart.class` and from a variable that is called `record`.
fn is_declared_at(text: &[u8], at: usize, keyword: &str) -> bool {
    !text[..at].ends_with(b".") && after_word(&text[at..], keyword).is_some_and(|rest| !first_word(rest).is_empty())
}

fn after_word<'a>(text: &'a [u8], word: &str) -> Option<&'a [u8]> {
    (first_word(text) == word.as_bytes()).then(|| text[word.len()..].trim_ascii_start())
}

/// The line on which all the brackets that a line opens are closed. In Python, its statement ends there.
pub(super) fn end_of_statement(code: &Code, line: u32) -> u32 {
    let mut at = code.range_of(line).start;
    while line <= code.line_count() && at < code.bare.len() {
        match code.bare[at] {
            b'\\' if code.bare[at + 1..].starts_with(b"\r\n") => at += 2,
            b'\\' => at += 1,
            b'\n' | b'\r' => break,
            b'(' | b'[' | b'{' => at = code.closer_of(at).unwrap_or(at),
            _ => {}
        }
        at += 1;
    }
    code.line_at(at).max(line)
}

/// In Go and Rust a call can stand before a block, as in `if ready() {`, so a keyword must tell them apart.
fn may_start_definition(code: &Code, at: usize) -> bool {
    let before = code.bare[..at].trim_ascii_end();
    match code.syntax() {
        Syntax::Rust => last_word(before) == b"fn",
        Syntax::Go => code.bare_line(code.line_at(at)).starts_with(b"func "),
        _ => !before.ends_with(b".") && !before.ends_with(b"@") && last_word(before) != b"new",
    }
}

/// Where the body ends, if parameters and a body follow a name that ends at `at`.
fn end_of_body(code: &Code, mut at: usize) -> Option<usize> {
    let bare = &code.bare[..];
    at += bare[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
    if matches!(bare.get(at)?, b'<' | b'[') && code.syntax() != Syntax::Java {
        let generics = bare[at..].iter().take(LONGEST_HEAD_BYTES).take_while(|byte| !b"(;{".contains(byte));
        at += generics.count();
    }
    if *bare.get(at)? != b'(' {
        return None;
    }
    at = code.closer_of(at)? + 1;
    for _ in 0..LONGEST_HEAD_BYTES {
        match bare.get(at)? {
            b'(' | b'[' => at = code.closer_of(at)?,
            // Go's `interface{}` is a result, and no body.
            b'{' if last_word(&bare[..at]) == b"interface" => at = code.closer_of(at)?,
            b'{' => return code.closer_of(at),
            b';' | b')' | b'}' | b'=' => return None,
            _ => {}
        }
        at += 1;
    }
    None
}
