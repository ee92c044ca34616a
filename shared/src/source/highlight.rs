//! A lexical highlighter. Grammar-driven ones weigh more than the rest of the page together.

use super::languages::{Language, Syntax};
use serde::{Deserialize, Serialize};

const LONGEST_REGEX_BYTES: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Token {
    Plain,
    Keyword,
    Type,
    Call,
    Text,
    Number,
    Comment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub token: Token,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Code,
    Comment,
    /// Inside the language's quote of this index.
    Quoted(u8),
    /// Inside a raw string with this many `#`.
    Raw(u8),
}

/// Hands every piece of a line to `emit`, and returns the state in which the next line begins.
pub fn scan(language: &Language, line: &str, state: State, emit: &mut dyn FnMut(Token, &str)) -> State {
    scan_with(code, language, line, state, emit)
}

/// The same, but faster: of code, only comments and strings get their tokens.
pub fn skim(language: &Language, line: &str, state: State, emit: &mut dyn FnMut(Token, &str)) -> State {
    scan_with(skimmed_code, language, line, state, emit)
}

/// Gives the token that some code starts with, its length, and the state after it.
type CodeReader = fn(&Language, &str) -> (Token, usize, State);

fn scan_with(
    read_code: CodeReader,
    language: &Language,
    line: &str,
    mut state: State,
    emit: &mut dyn FnMut(Token, &str),
) -> State {
    let mut rest = line;
    while !rest.is_empty() {
        let (token, length, next) = match state {
            State::Code => match regex_length(language, &line[..line.len() - rest.len()], rest) {
                Some(length) => (Token::Text, length, State::Code),
                None => read_code(language, rest),
            },
            State::Comment => until(Token::Comment, rest, "*/", false, state),
            State::Quoted(index) => until(Token::Text, rest, language.quotes[usize::from(index)].0, true, state),
            State::Raw(hashes) => until(Token::Text, rest, &format!("\"{}", "#".repeat(hashes.into())), false, state),
        };
        emit(token, &rest[..length]);
        (rest, state) = (&rest[length..], next);
    }
    match state {
        State::Quoted(index) if !language.quotes[usize::from(index)].1 => State::Code,
        _ => state,
    }
}

/// The length of the regular expression of JavaScript that a text starts with. It may hold quotes and brackets.
fn regex_length(language: &Language, before: &str, text: &str) -> Option<usize> {
    if language.syntax != Syntax::JavaScript || !text.starts_with('/') || text[1..].starts_with(['/', '*']) {
        return None;
    }
    // After a value, a slash divides.
    let before = before.trim_end();
    if !before.is_empty() && !before.ends_with(|c| "(,=:[!&|?{;>".contains(c)) && !before.ends_with("return") {
        return None;
    }
    let mut is_in_class = false;
    let mut bytes = text.bytes().enumerate().skip(1).take(LONGEST_REGEX_BYTES);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'[' => is_in_class = true,
            b']' => is_in_class = false,
            b'/' if !is_in_class => return Some(at + 1),
            _ => {}
        }
    }
    None
}

fn until(token: Token, text: &str, end: &str, escapes: bool, inside: State) -> (Token, usize, State) {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        if bytes[at..].starts_with(end.as_bytes()) {
            return (token, at + end.len(), State::Code);
        }
        at += if escapes && bytes[at] == b'\\' { 2 } else { 1 };
    }
    (token, text.len(), inside)
}

fn skimmed_code(language: &Language, text: &str) -> (Token, usize, State) {
    let may_open_something = |byte: u8| matches!(byte, b'/' | b'#' | b'"' | b'\'' | b'`') || !byte.is_ascii();
    let Some(end) = text.bytes().position(may_open_something) else { return (Token::Plain, text.len(), State::Code) };
    // The word before a quote can be the `r` of a raw string.
    match text[..end].trim_end_matches(|c: char| c.is_ascii_alphanumeric() || c == '_').len() {
        0 => code(language, text),
        length => (Token::Plain, length, State::Code),
    }
}

fn code(language: &Language, text: &str) -> (Token, usize, State) {
    if language.line_comment.is_some_and(|start| text.starts_with(start)) {
        return (Token::Comment, text.len(), State::Code);
    }
    if language.block_comments && text.starts_with("/*") {
        return (Token::Comment, 2, State::Comment);
    }
    if language.lifetimes_and_raw_strings {
        let mut after = text.chars().skip(1);
        if text.starts_with('\'') && after.next() != Some('\\') && after.next() != Some('\'') {
            return (Token::Plain, 1, State::Code);
        }
        if let Some(fence) = text.strip_prefix('r') {
            let hashes = fence.bytes().take(255).take_while(|&byte| byte == b'#').count();
            if fence[hashes..].starts_with('"') {
                return (Token::Text, hashes + 2, State::Raw(hashes as u8));
            }
        }
    }
    if let Some(index) = language.quotes.iter().position(|(quote, _)| text.starts_with(quote)) {
        return (Token::Text, language.quotes[index].0.len(), State::Quoted(index as u8));
    }
    let length = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    let (word, after) = text.split_at(length);
    let token = match word.chars().next() {
        None => return (Token::Plain, text.chars().next().map_or(1, char::len_utf8), State::Code),
        _ if language.keywords.is_empty() => Token::Plain,
        Some('0'..='9') => Token::Number,
        _ if is_keyword(language, word) => Token::Keyword,
        Some('A'..='Z') => Token::Type,
        _ if after.starts_with('(') || after.starts_with("!(") => Token::Call,
        _ => Token::Plain,
    };
    (token, length, State::Code)
}

fn is_keyword(language: &Language, word: &str) -> bool {
    let all = language.keywords.as_bytes();
    memchr::memmem::find_iter(all, word.as_bytes())
        .any(|at| (at == 0 || all[at - 1] == b' ') && all.get(at + word.len()).is_none_or(|&byte| byte == b' '))
}
