//! Folded stacks: one a line, root first, then its weight.
//!
//! ```text
//! main;parse;read_[k] 12
//! <module> (app.py:9);load (app.py:4) 0.5
//! main;parse 10 14                          (before and after)
//! ```

use super::Progress;
use crate::profile::*;
use crate::text::{clip, encoding, units};
use foldhash::HashMap;

/// Lines of other text, above the stacks, that are taken for a banner.
const MOST_BANNER_LINES: usize = 20;

/// The lines that hold anything, each with its number and offset. `#` starts a comment.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, usize, &[u8])> {
    let line_end = if memchr::memchr(b'\n', text).is_some() { b'\n' } else { b'\r' };
    let mut start = 0;
    let all = (1..)
        .zip(memchr::memchr_iter(line_end, text).chain([text.len()]))
        .map(move |(number, end)| (number, end, text[std::mem::replace(&mut start, end + 1)..end].trim_ascii()));
    all.filter(|(_, _, line)| !line.is_empty() && !is_comment(line))
}

/// A private method in JavaScript also starts with `#`, but no space follows.
fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"#")
        && (line.get(1).is_none_or(|&next| next == b' ' || next == b'#') || split_weight(line).is_none())
}

/// Names hold spaces, so the weight is taken from the right.
fn split_weight(line: &[u8]) -> Option<(&[u8], f64)> {
    let start = line.iter().rposition(u8::is_ascii_whitespace).map_or(0, |space| space + 1);
    let word = std::str::from_utf8(&line[start..])
        .ok()
        .filter(|word| word.ends_with(|c: char| c.is_ascii_digit() || c == '.'))?;
    Some((line[..start].trim_ascii_end(), word.parse().ok()?))
}

pub fn recognises(text: &[u8]) -> bool {
    let is_stack =
        |line: &[u8]| split_weight(line).is_some_and(|(stack, _)| !stack.is_empty() && !stack.ends_with(b"\":"));
    let first: Vec<_> =
        lines(text).take(2 * MOST_BANNER_LINES).map(|(_, _, line)| (is_stack(line), line.contains(&b';'))).collect();
    let banner = first.iter().take_while(|(is_stack, _)| !is_stack).count();
    let stacks = first.iter().filter(|(is_stack, _)| *is_stack).count();
    // Without a semicolon anywhere, it must all be stacks: much other text has lines that end in a number.
    let is_nested = first.iter().any(|&(is_stack, nested)| is_stack && nested);
    stacks > 0
        && banner <= MOST_BANNER_LINES
        && if is_nested { 2 * stacks >= first.len() - banner } else { stacks == first.len() }
}

pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
    let mut builder = ProfileBuilder::new("folded stacks");
    let thread = builder.lone_thread("all");
    // `worker 1 70` and `worker 2 30` are two names, not two weights: a comparison lists a stack once.
    let mut seen = foldhash::HashSet::default();
    let has_two_weights =
        |(stack, _)| split_weight(stack).is_some_and(|(stack, _)| !stack.is_empty() && seen.insert(stack));
    let is_differential = lines(text).filter_map(|(_, _, line)| split_weight(line)).all(has_two_weights);
    let (mut stacks, mut after, mut before) = (Vec::new(), Vec::new(), Vec::new());
    let mut frames = HashMap::<&[u8], FrameId>::default();
    let mut banner = 0;
    for (number, end, line) in lines(text) {
        let Some((mut names, weight)) = split_weight(line) else {
            if stacks.is_empty() {
                banner += 1;
            } else if end == text.len() {
                let message =
                    format!("The file ends in the middle of line {number}, which is left out. It may be cut short.");
                builder.profile.meta.caveats.push(Caveat::new("cut_short", message));
            } else {
                return Err(format!(
                    "line {number} does not end in a number: \"{}\"",
                    clip(&encoding::lenient(line), 80)
                ));
            }
            continue;
        };
        if let Some((rest, earlier)) = split_weight(names).filter(|_| is_differential) {
            names = rest;
            before.push(earlier);
        }
        if [Some(&weight), before.last()].into_iter().flatten().any(|weight| !(0.0..1e100).contains(weight)) {
            return Err(format!("the weight on line {number} is negative or too large"));
        }
        let mut stack = None;
        for name in split_frames(names) {
            let frame = *frames.entry(name).or_insert_with(|| frame(&mut builder, &encoding::lenient(name)));
            stack = Some(builder.stack(stack, frame));
        }
        stacks.push(stack.unwrap_or_else(|| builder.no_stack()));
        after.push(weight);
        if stacks.len() % 20_000 == 0 {
            progress(end as f32 / text.len() as f32);
        }
    }
    if is_differential {
        let message = "Every line ends in two numbers, so they are read as before and after. If the first is part of a name, add a line with one number, such as `x 0`.";
        builder.profile.meta.caveats.push(Caveat::new("two_columns", message));
    }
    if banner > 0 {
        let message = format!(
            "{} above the first stack did not end in a number, and so did not count.",
            units::counted(banner, "line")
        );
        builder.profile.meta.caveats.push(Caveat::new("lines_skipped", message));
    }
    let metric = |name, weights| Metric::sampled(name, unit(text), Weights::Each(weights));
    let metrics = if is_differential {
        vec![metric("after", after), metric("before", before)]
    } else {
        vec![metric("weight", after)]
    };
    let thread = vec![thread; stacks.len()];
    builder.profile.streams.push(Stream {
        event: "folded".into(),
        thread,
        stack: stacks,
        counts: Counts::Unknown,
        metrics,
        ..Stream::default()
    });
    Ok(builder.finish())
}

/// Only Austin says what its weights are.
fn unit(text: &[u8]) -> &'static str {
    let header = &text[..text.len().min(500)];
    let says = |words: &str| memchr::memmem::find(header, words.as_bytes()).is_some();
    if says("# austin:") && (says("# mode: wall") || says("# mode: cpu")) { "microseconds" } else { "count" }
}

fn split_frames(names: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    // The semicolon of a Rust array type, `[u8; 4]`, cannot be escaped.
    let in_array_type = |at: usize| {
        let length =
            names[at + 1..].strip_prefix(b" ").and_then(|rest| rest.iter().take(24).position(|&byte| byte == b']'));
        length.is_some_and(|length| {
            names[at + 2..at + 2 + length].iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        })
    };
    let ends = memchr::memchr_iter(b';', names).filter(move |&at| !in_array_type(at)).chain([names.len()]);
    ends.map(move |end| names[std::mem::replace(&mut start, end + 1)..end].trim_ascii()).filter(|name| !name.is_empty())
}

fn frame(builder: &mut ProfileBuilder, text: &str) -> FrameId {
    let (text, mark) =
        text.rsplit_once("_[").filter(|(_, mark)| ["k]", "j]", "i]"].contains(mark)).unwrap_or((text, ""));
    let located = text.strip_suffix(')').and_then(|text| text.rsplit_once(" (")).and_then(|(name, place)| {
        let (path, line) = place.rsplit_once(':')?;
        let line = Line::new(line.parse().ok()?);
        Some((name, Some(builder.file(path)), line))
    });
    let (name, file, line) = located.unwrap_or((text, None, None));
    let space = match mark {
        "k]" => Space::Kernel,
        "j]" | "i]" => Space::Jit,
        _ => Space::User,
    };
    let role = if name == "[unknown]" { Role::Unresolved } else { Role::Named };
    let function = Function { file, space, role, ..builder.named(name) };
    let function = builder.function(function);
    builder.frame(Frame { function, file, line, address: None, inlined: mark == "i]" })
}
