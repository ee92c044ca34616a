//! A text with its comments and strings blanked out, and its brackets paired.

use super::javascript::Columns;
use crate::source::highlight::{self, State};
use crate::source::languages::Syntax;
use crate::source::{SourceText, Token};
use foldhash::{HashMap, HashSet};
use std::cell::OnceCell;
use std::ops::Range;

/// Stands for every byte of a string, its line ends included. A space stands for every byte of a comment.
const QUOTE: u8 = b'"';

pub(super) struct Code<'a> {
    source: &'a SourceText,
    /// As long as the text, so that an offset means the same in both.
    pub bare: Vec<u8>,
    /// Where each opening bracket is closed.
    closers: HashMap<usize, usize>,
    /// If not, conditional compilation or a gap in the lexer has confused the brackets.
    pub is_balanced: bool,
    columns: OnceCell<Columns>,
    words: OnceCell<HashSet<&'a str>>,
}

pub(super) fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// Where a name stands as a word of its own.
pub(super) fn find_word<'a>(text: &'a [u8], name: &'a str) -> impl Iterator<Item = usize> + 'a {
    memchr::memmem::find_iter(text, name.as_bytes()).filter(move |&at| {
        let is_joined_before = at > 0 && is_in_word(text[at - 1]);
        let is_joined_after = text.get(at + name.len()).is_some_and(|&byte| is_in_word(byte));
        !is_joined_before && !is_joined_after
    })
}

pub(super) fn has_word(text: &[u8], name: &str) -> bool {
    find_word(text, name).next().is_some()
}

/// The word that a text starts with, which may be empty.
pub(super) fn first_word(text: &[u8]) -> &[u8] {
    &text[..text.iter().take_while(|&&byte| is_in_word(byte)).count()]
}

/// The word that a text ends with, which may be empty.
pub(super) fn last_word(text: &[u8]) -> &[u8] {
    &text[text.len() - text.iter().rev().take_while(|&&byte| is_in_word(byte)).count()..]
}

impl<'a> Code<'a> {
    pub fn new(source: &'a SourceText) -> Self {
        let mut code = Self {
            source,
            bare: without_comments_and_strings(source),
            closers: HashMap::default(),
            is_balanced: true,
            columns: OnceCell::new(),
            words: OnceCell::new(),
        };
        code.pair_brackets();
        code
    }

    fn pair_brackets(&mut self) {
        let mut open = Vec::new();
        for (at, &byte) in self.bare.iter().enumerate() {
            let opener = match byte {
                b'(' | b'[' | b'{' => {
                    open.push(at);
                    continue;
                }
                b')' => b'(',
                b']' => b'[',
                b'}' => b'{',
                _ => continue,
            };
            match open.pop_if(|start| self.bare[*start] == opener) {
                Some(start) => drop(self.closers.insert(start, at)),
                None => self.is_balanced = false,
            }
        }
        self.is_balanced &= open.is_empty();
    }

    pub fn syntax(&self) -> Syntax {
        self.source.language.syntax
    }

    pub fn text(&self) -> &'a str {
        &self.source.text
    }

    pub fn closer_of(&self, opener: usize) -> Option<usize> {
        self.closers.get(&opener).copied()
    }

    pub fn line_count(&self) -> u32 {
        self.source.line_count()
    }

    /// Empty for a line that the text lacks.
    pub fn range_of(&self, line: u32) -> Range<usize> {
        self.source.range_of(line)
    }

    pub fn offset_of(&self, line: u32, column: u32) -> Option<usize> {
        self.columns.get_or_init(|| Columns::of(self.text())).offset(&self.range_of(line), column)
    }

    pub fn line_at(&self, offset: usize) -> u32 {
        self.source.lines.partition_point(|(range, _)| range.start <= offset) as u32
    }

    pub fn line(&self, line: u32) -> &'a str {
        &self.text()[self.range_of(line)]
    }

    pub fn bare_line(&self, line: u32) -> &[u8] {
        &self.bare[self.range_of(line)]
    }

    /// Whether a word is anywhere in the text, strings and comments included.
    pub fn has_anywhere(&self, name: &str) -> bool {
        let split = || self.text().split(|c: char| !c.is_alphanumeric() && c != '_').collect();
        self.words.get_or_init(split).contains(name)
    }

    /// Why a line cannot have run, to continue "which …". `may_be_script` is for code that may be the file's own.
    pub fn objection_to_cost_on(&self, line: u32, may_be_script: bool) -> Option<&'static str> {
        // A script starts on its first line and returns at its very end, whatever stands there.
        if may_be_script && (line == 1 || line == self.line_count() || line - 1 == self.line_count()) {
            return None;
        }
        if line > self.line_count() {
            // Kotlin numbers the lines of what it inlines from the end of the file on.
            return (self.syntax() != Syntax::Kotlin).then_some("is past the end of the text");
        }
        let text = self.line(line).trim();
        if text.is_empty() {
            return Some("is blank");
        }
        // The line must look like a comment by itself too, since the lexer can lose its place.
        if self.bare_line(line).trim_ascii().is_empty() && text.starts_with(['/', '*', '#']) {
            return Some("is a comment");
        }
        let is_in_text = |line: u32| matches!(self.source.lines.get(line as usize - 1), Some((_, State::Quoted(_))));
        let is_prose = is_in_text(line) && is_in_text(line + 1) && !text.contains(['{', '"', '\'']);
        (self.syntax() == Syntax::Python && is_prose).then_some("is inside a string")
    }
}

fn without_comments_and_strings(source: &SourceText) -> Vec<u8> {
    let mut bare = source.text.as_bytes().to_vec();
    let mut at = 0;
    for (range, state) in &source.lines {
        if matches!(state, State::Quoted(_) | State::Raw(_)) {
            bare[at..range.start].fill(QUOTE);
        }
        at = range.start;
        highlight::skim(source.language, &source.text[range.clone()], *state, &mut |token, piece| {
            match token {
                Token::Comment => bare[at..at + piece.len()].fill(b' '),
                Token::Text => bare[at..at + piece.len()].fill(QUOTE),
                _ => {}
            }
            at += piece.len();
        });
    }
    bare
}
