//! Makes what is printed fit the terminal's width.

use super::{QUIET, STRONG};
use emberline_shared::text::{printable, shell_word};
use std::io::{self, Write};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Nothing can be laid out in fewer columns, so a narrower terminal is left to wrap by itself.
const LEAST_COLUMNS: usize = 40;

/// `$COLUMNS`, or else the width of the terminal that standard output is. `None` in a pipe.
pub fn columns() -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok()).filter(|&columns| columns > 0);
    let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| usize::from(width.0));
    stated.or_else(measured).map(|columns| columns.max(LEAST_COLUMNS))
}

/// Makes a text safe to print, and cuts it to some columns. A Chinese character takes two.
pub fn cut(text: &str, columns: usize) -> String {
    let text = printable(text);
    if text.width() <= columns {
        return text.into();
    }
    let mut kept = String::new();
    let mut used = 0;
    for character in text.chars() {
        used += character.width().unwrap_or(0);
        if used >= columns {
            break;
        }
        kept.push(character);
    }
    if columns > 0 {
        kept.push('…');
    }
    kept
}

/// As [`cut`], and filled up with spaces.
pub fn cell(text: &str, columns: usize) -> String {
    let text = cut(text, columns);
    let filling = " ".repeat(columns.saturating_sub(text.width()));
    text + &filling
}

/// Standard output, with each line that is too long broken between words.
pub struct Fitted<W> {
    out: W,
    columns: Option<usize>,
    line: Vec<u8>,
}

pub fn stdout() -> Fitted<impl Write> {
    Fitted { out: anstream::stdout().lock(), columns: columns(), line: Vec::new() }
}

impl<W: Write> Write for Fitted<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                let line = String::from_utf8_lossy(&line);
                writeln!(self.out, "{}", broken(line.trim_end(), self.columns.unwrap_or(usize::MAX)))?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

impl<W: Write> Fitted<W> {
    /// Ends the output with the command for the next step. Where that is too long, it is broken as a shell allows.
    pub fn next_step(&mut self, purpose: &str, words: &[String]) -> io::Result<()> {
        writeln!(self, "\n{QUIET}Next, {}:{QUIET:#}", printable(purpose))?;
        let mut lines = vec![String::from("  emberline")];
        for word in words {
            let word = printable(&shell_word(word)).into_owned();
            let last = lines.len() - 1;
            if self
                .columns
                .is_some_and(|columns| lines[last].width() + word.width() + " ".len() + " \\".len() > columns)
            {
                lines.push(format!("    {word}"));
            } else {
                lines[last] += &format!(" {word}");
            }
        }
        writeln!(self.out, "{STRONG}{}{STRONG:#}", lines.join(" \\\n"))
    }
}

/// The only escape sequences in a line are our own styles, which take no room.
fn broken(line: &str, columns: usize) -> String {
    let mut result = String::new();
    let mut used = 0;
    // Where the last space of this row is in `result`, and how many columns come up to and with it.
    let mut last_space = None;
    let mut is_in_style = false;
    for character in line.chars() {
        is_in_style |= character == '\x1b';
        let width = if is_in_style { 0 } else { character.width().unwrap_or(0) };
        is_in_style &= character != 'm';
        if used + width > columns {
            if character == ' ' {
                last_space = None;
                result.push('\n');
                used = 0;
                continue;
            }
            match last_space.take().filter(|&(_, before)| used - before + width <= columns) {
                Some((at, before)) => {
                    result.replace_range(at..=at, "\n");
                    used -= before;
                }
                None => {
                    result.push('\n');
                    used = 0;
                }
            }
        }
        used += width;
        if character == ' ' {
            last_space = Some((result.len(), used));
        }
        result.push(character);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_text_never_takes_more_than_its_columns() {
        assert_eq!(
            [cut("日本語", 6), cut("日本語", 5), cut("日本語", 4), cut("abc", 0)],
            ["日本語", "日本…", "日…", ""]
        );
        assert_eq!(cell("日本語", 4), "日… ");
    }

    #[test]
    fn breaking_loses_only_spaces_and_leaves_no_row_too_long() {
        let pieces = ["a", "word", " ", "日本", "\x1b[1m", "\x1b[0m", "averyveryverylongword", "m"];
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let line = String::from_iter((0..random.usize(..20)).map(|_| pieces[random.usize(..pieces.len())]));
            let columns = random.usize(4..30);
            let result = broken(&line, columns);
            assert_eq!(result.replace([' ', '\n'], ""), line.replace(' ', ""));
            let plain = anstream::adapter::strip_str(&result).to_string();
            assert!(plain.lines().all(|row| row.width() <= columns), "{columns}: {plain:?}");
        }
    }
}
