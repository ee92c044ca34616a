//! Recognises the start of a function of JavaScript. V8 places one at its parameters, or at the `async` of an arrow.

use super::code::{Code, find_word, first_word, is_in_word, last_word};
use std::ops::Range;

const LONGEST_PARAMETERS_BYTES: usize = 8000;
/// How far above a constructor its class is looked for.
const LONGEST_CLASS_BYTES: usize = 100_000;
const CONTROL_WORDS: [&[u8]; 6] = [b"if", b"for", b"while", b"switch", b"catch", b"with"];

/// What the text says of a function's name.
#[derive(PartialEq)]
pub(in crate::source) enum Written<'a> {
    Named(&'a [u8]),
    /// A class, which stands for its constructor only if it has none.
    Class(&'a [u8]),
    /// It is the value of a variable or a property, such as `Cart.prototype.add`, from which V8 makes it a name.
    AssignedTo(&'a [u8]),
    Nameless,
}

/// Finds the columns of a text. V8 counts them in UTF-16 units, and a minified line has millions.
pub(in crate::source) struct Columns(Vec<WideEnd>);

/// The end of a character that is not ASCII, from the start of the text.
#[derive(Clone, Copy, Default)]
struct WideEnd {
    bytes: usize,
    units: usize,
}

impl Columns {
    pub fn of(text: &str) -> Self {
        let mut ends = vec![WideEnd::default()];
        let mut units = 0;
        for (at, c) in text.char_indices() {
            units += c.len_utf16();
            if !c.is_ascii() {
                ends.push(WideEnd { bytes: at + c.len_utf8(), units });
            }
        }
        Self(ends)
    }

    /// The byte at which a column of a line is, counted from one. `None` past the line's end.
    pub fn offset(&self, line: &Range<usize>, column: u32) -> Option<usize> {
        let before_line = self.0[self.0.partition_point(|end| end.bytes <= line.start) - 1];
        let units =
            (before_line.units + line.start - before_line.bytes).checked_add((column as usize).checked_sub(1)?)?;
        let before = self.0[self.0.partition_point(|end| end.units <= units) - 1];
        let at = before.bytes.checked_add(units - before.units)?;
        (at <= line.end).then_some(at)
    }
}

/// `None` if no function starts there.
pub(in crate::source) fn function_at(text: &[u8], at: usize) -> Option<Written<'_>> {
    let (before, rest) = text.split_at_checked(at)?;
    if rest.starts_with(b"(") {
        return match after_parameters(rest)? {
            [b'=', b'>', ..] => Some(assignment(without_last(before, "async"))),
            // TypeScript's result type follows a colon.
            [b'{' | b':', ..] => before_parameters(before),
            _ => None,
        };
    }
    let word = first_word(rest);
    if word.is_empty() || before.last().is_some_and(|&byte| is_in_word(byte)) {
        return None;
    }
    let after = rest[word.len()..].trim_ascii_start();
    let is_arrow = |text: &[u8]| match text.first() {
        Some(b'(') => after_parameters(text).is_some_and(|after| after.starts_with(b"=>") || after.starts_with(b":")),
        _ => text[first_word(text).len()..].trim_ascii_start().starts_with(b"=>"),
    };
    match word {
        // A class without a constructor gets one at its keyword.
        b"class" => Some(match first_word(after) {
            b"" | b"extends" => assignment(before),
            name => Written::Class(name),
        }),
        b"async" if is_arrow(after) => Some(assignment(before)),
        _ if after.starts_with(b"=>") => Some(assignment(without_last(before, "async"))),
        _ => None,
    }
}

/// The class whose constructor starts there, from which V8 takes its name. `None` if the text does not show one.
pub(super) fn class_of_constructor<'a>(code: &Code<'a>, at: usize) -> Option<Written<'a>> {
    let (before, rest) = code.bare.split_at_checked(at)?;
    if !code.is_balanced || !rest.starts_with(b"(") || last_word(before.trim_ascii_end()) != b"constructor" {
        return None;
    }
    let earliest = at.saturating_sub(LONGEST_CLASS_BYTES);
    let body = (earliest..at).rfind(|&opener| before[opener] == b'{' && code.closer_of(opener) > Some(at))?;
    let head = (earliest..body).rfind(|&sign| b"{};".contains(&before[sign])).map_or(earliest, |sign| sign + 1);
    let keyword = head + find_word(&before[head..body], "class").next()?;
    function_at(code.text().as_bytes(), keyword)
}

/// What follows the parentheses that a text starts with.
fn after_parameters(text: &[u8]) -> Option<&[u8]> {
    let mut depth = 0;
    for (at, byte) in text.iter().enumerate().take(LONGEST_PARAMETERS_BYTES) {
        match byte {
            b'(' => depth += 1,
            b')' if depth == 1 => return Some(text[at + 1..].trim_ascii_start()),
            b')' => depth -= 1,
            _ => {}
        }
    }
    None
}

fn before_parameters(before: &[u8]) -> Option<Written<'_>> {
    let before = before.trim_ascii_end();
    let before = before.strip_suffix(b"*").unwrap_or(before).trim_ascii_end();
    match last_word(before) {
        b"function" => Some(assignment(without_last(without_last(before, "function"), "async"))),
        b"constructor" => Some(Written::Nameless),
        // Its name is computed or quoted, or its type parameters stand between, or it is an arrow with a result type.
        b"" => Some(Written::Nameless),
        word if CONTROL_WORDS.contains(&word) => None,
        word => Some(Written::Named(word)),
    }
}

/// What a function is assigned to, given the text up to its first token.
fn assignment(before: &[u8]) -> Written<'_> {
    let Some((&sign, target)) = before.trim_ascii_end().split_last() else { return Written::Nameless };
    let target = target.trim_ascii_end();
    let (word, before_word) = match target.split_last() {
        Some((quote @ (b'"' | b'\''), inside)) => {
            let Some(start) = inside.iter().rposition(|byte| byte == quote) else { return Written::Nameless };
            (&inside[start + 1..], &inside[..start])
        }
        _ => {
            let length = target.iter().rev().take_while(|&&byte| is_in_word(byte) || byte == b'.').count();
            (&target[target.len() - length..], &target[..target.len() - length])
        }
    };
    let before_word = before_word.trim_ascii_end();
    // A colon is also that of a condition, and stands before the type of a variable.
    let is_property = sign == b':' && matches!(before_word.last(), Some(b'{' | b',' | b'/'));
    let is_variable = sign == b'=' && !before_word.ends_with(b":");
    if !word.is_empty() && (is_property || is_variable) { Written::AssignedTo(word) } else { Written::Nameless }
}

fn without_last<'a>(text: &'a [u8], word: &str) -> &'a [u8] {
    let text = text.trim_ascii_end();
    if last_word(text) == word.as_bytes() { &text[..text.len() - word.len()] } else { text }
}
