//! Judges a function by the place at which the profile says that it is defined.

use super::code::{Code, has_word};
use super::javascript::{self, Written};
use super::outline::{Outline, end_of_statement, may_generate};
use super::{Clues, Finding};
use crate::source::languages::Syntax;

/// A longer line of JavaScript is minified, and has a function of every short name somewhere.
const LONGEST_WRITTEN_LINE: usize = 300;
/// A name of up to this many letters may be a minifier's, which a source map could not undo.
const LONGEST_MINIFIED_NAME: usize = 2;

pub(super) fn examine(clues: &Clues, line: u32, code: &Code, outline: &Outline) -> Finding {
    if code.syntax() == Syntax::JavaScript {
        return examine_javascript(clues, line, code);
    }
    let Some(name) = &clues.name else { return Finding::Untested };
    let definitions = outline.of(name);
    if definitions.iter().any(|definition| definition.first_line == line) {
        return Finding::Pinned(line);
    }
    let is_mentioned = match code.syntax() {
        // Fortran, Ada and Pascal ignore case.
        Syntax::Unknown => code.line(line).to_lowercase().contains(&name.to_lowercase()),
        _ => has_word(code.line(line).as_bytes(), name),
    };
    if is_mentioned && matches!(code.syntax(), Syntax::Unknown | Syntax::Kotlin) {
        return Finding::Pinned(line);
    }
    // Macros and declarations hide many of a compiled language's definitions from the outline.
    if is_mentioned && (clues.is_native || definitions.is_empty() && code.syntax() != Syntax::Python) {
        return Finding::Loose;
    }
    // A JVM knows only a method's first statement.
    if code.syntax() == Syntax::Java && definitions.iter().any(|definition| definition.lines().contains(&line)) {
        return Finding::Loose;
    }
    if may_generate(code, line) || code.syntax() == Syntax::Kotlin {
        return Finding::Untested;
    }
    Finding::Misfit(format!("is defined on line {line}, where this text has something else"))
}

fn examine_javascript(clues: &Clues, line: u32, code: &Code) -> Finding {
    let range = code.range_of(line);
    if is_unwritten(clues, line) || clues.column.is_none() && range.len() > LONGEST_WRITTEN_LINE {
        return Finding::Untested;
    }
    let at_column = |column: u32| written_at_column(code, line, column);
    let agrees = |written: &Written| agrees_with(clues, written, code);

    if clues.column.and_then(at_column).is_some_and(|written| agrees(&written)) {
        return Finding::Pinned(line);
    }
    // Tools differ in where on its line a function starts, and an edit of that line alone moves no figure.
    let mut finding = Finding::Misfit(match clues.column {
        Some(column) => format!("starts at column {column} of line {line}, where this text has something else"),
        None => format!("is defined on line {line}, where this text has something else"),
    });
    if range.len() <= LONGEST_WRITTEN_LINE {
        for written in range.clone().filter_map(|at| written_at(code, at)).filter(agrees) {
            if !clues.is_anonymous && matches!(written, Written::Named(_) | Written::AssignedTo(_)) {
                return Finding::Pinned(line);
            }
            // Without a column, any callback or class on the line would do.
            if clues.column.is_none() {
                finding = Finding::Loose;
            }
        }
    }
    let beside = clues.column.into_iter().flat_map(|column| [column - 1, column.saturating_add(1)]);
    if beside.filter_map(at_column).any(|written| agrees(&written)) && range.len() <= LONGEST_WRITTEN_LINE {
        return Finding::Loose;
    }
    // What a source map has placed may be a function that a compiler made, as for an enum or an `async`.
    if clues.column.is_none() && finding != Finding::Loose && (clues.is_anonymous || may_be_minified(clues)) {
        return Finding::Untested;
    }
    finding
}

fn written_at<'a>(code: &'a Code, at: usize) -> Option<Written<'a>> {
    // The whole text is right where the lexer has lost its place, and the blanked one hides brackets in strings.
    javascript::function_at(code.text().as_bytes(), at).or_else(|| javascript::function_at(&code.bare, at))
}

fn written_at_column<'a>(code: &'a Code, line: u32, column: u32) -> Option<Written<'a>> {
    let at = code.offset_of(line, column)?;
    javascript::class_of_constructor(code, at).or_else(|| written_at(code, at))
}

/// Whether the text gives no name to the function of JavaScript that stands in this one's place.
pub(super) fn is_nameless(clues: &Clues, code: &Code) -> bool {
    let Some((line, column)) = clues.definition.zip(clues.column) else { return false };
    written_at_column(code, line, column) == Some(Written::Nameless)
}

/// The last line of a function of JavaScript, where its braces show that.
pub(super) fn last_line_of(clues: &Clues, code: &Code) -> Option<u32> {
    let line = clues.definition.filter(|&line| !is_unwritten(clues, line) && code.is_balanced)?;
    let last = end_of_statement(code, line);
    (last > line && code.bare_line(last).trim_ascii_start().starts_with(b"}") && !code.bare_line(last).ends_with(b"=>"))
        .then_some(last)
}

/// The script's own code starts at its top. A class's fields are set by a function that nobody wrote.
fn is_unwritten(clues: &Clues, line: u32) -> bool {
    let is_script = line == 1 && clues.column.is_none_or(|column| column == 1) && clues.name.is_none();
    is_script || clues.label.starts_with('<')
}

fn may_be_minified(clues: &Clues) -> bool {
    clues.column.is_none() && clues.name.as_ref().is_some_and(|name| name.len() <= LONGEST_MINIFIED_NAME)
}

/// Whether V8 could have given a function that is written so the name that it has in the profile.
fn agrees_with(clues: &Clues, written: &Written, code: &Code) -> bool {
    match written {
        Written::Named(_) | Written::Class(_) if clues.is_anonymous => false,
        _ if clues.is_anonymous => true,
        Written::Named(word) | Written::Class(word) => clues.name.as_ref().is_none_or(|name| name.as_bytes() == *word),
        Written::AssignedTo(target) => is_inferred_from(&clues.full_name, &String::from_utf8_lossy(target)),
        Written::Nameless => clues.name.as_ref().is_none_or(|name| code.has_anywhere(name)),
    }
}

/// V8 strings an inferred name together from the assignments around a function, and leaves some words out.
fn is_inferred_from(name: &str, target: &str) -> bool {
    let has_part = |part: &str| name.split('.').any(|known| known.trim_start_matches('#') == part);
    let mut parts = target.rsplit('.').filter(|part| !["", "prototype", "this", "exports", "module"].contains(part));
    name.ends_with(target) || parts.next().is_some_and(has_part) && (!name.contains('.') || parts.all(has_part))
}
