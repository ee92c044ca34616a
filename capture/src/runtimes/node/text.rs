//! Positions in the text of a script.

use foldhash::HashMap;

/// A line and a column, counted from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Position {
    /// Where the function starts that stands for a script's top level.
    pub const TOP: Self = Self { line: 1, column: 1 };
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

/// Where each line of a text begins, in UTF-16 units.
pub struct Lines(Vec<u32>);

impl Lines {
    pub fn of(text: &str) -> Self {
        let mut starts = vec![0];
        let mut offset = 0;
        let separator = if text.contains('\n') { '\n' } else { '\r' };
        for line in text.split_inclusive(separator).filter(|line| line.ends_with(separator)) {
            offset += if line.is_ascii() { line.len() } else { line.encode_utf16().count() } as u32;
            starts.push(offset);
        }
        Self(starts)
    }

    pub fn position_of(&self, offset: u32) -> Position {
        let line = self.0.partition_point(|&start| start <= offset);
        Position { line: line as u32, column: offset - self.0[line - 1] + 1 }
    }
}

/// Where the functions end that start at these positions of a script.
pub fn ends_of(text: &str, starts: impl Iterator<Item = Position>) -> HashMap<Position, Position> {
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
    fn offsets_count_utf16_units() {
        let lines = Lines::of("'😀'\r\nab\n");
        let found = [0, 5, 6, 7, 9].map(|offset| lines.position_of(offset)).map(|at| (at.line, at.column));
        assert_eq!(found, [(1, 1), (1, 6), (2, 1), (2, 2), (3, 1)]);
        assert_eq!(Lines::of("a\rb").position_of(2), Position { line: 2, column: 1 });
    }
}
