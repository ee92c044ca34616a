//! Folded stacks: one a line, root first, then its weight.
//!
//! ```text
//! main;parse;read_[k] 12
//! <module> (app.py:9);load (app.py:4) 0.5
//! P7;T7;app.py:<module>:9;app.py:load:4 105  (Austin)
//! <main> - app.rb:9;load - app.rb:4 3        (rbspy)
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
    let all = super::lines(text).map(|(number, end, line)| (number, end, line.trim_ascii_start()));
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
    let stack_of = |line| split_weight(line).map(|(stack, _)| stack).filter(|stack| may_be_stack(stack));
    let first = Vec::from_iter(lines(text).take(2 * MOST_BANNER_LINES).map(|(_, _, line)| stack_of(line)));
    let banner = first.iter().take_while(|stack| stack.is_none()).count();
    let stacks = Vec::from_iter(first.iter().flatten());
    if stacks.iter().any(|stack| stack.contains(&b';')) {
        return banner <= MOST_BANNER_LINES && 2 * stacks.len() >= first.len() - banner;
    }
    // Much other text has lines that end in a number. So without a semicolon anywhere, each line must be one name.
    !stacks.is_empty() && stacks.len() == first.len() && stacks.iter().all(|stack| is_one_name(stack))
}

/// The lines of a log start with a date or a time of day, and those of JSON with a key.
fn may_be_stack(stack: &[u8]) -> bool {
    let root = split_frames(stack).next().unwrap_or_default();
    let has_shape = |shape: &[u8]| {
        let fits = |(byte, wanted): (&u8, &u8)| if *wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
        root.windows(shape.len()).any(|part| part.iter().zip(shape).all(fits))
    };
    !stack.is_empty() && !stack.ends_with(b"\":") && !has_shape(b"00:00:00") && !has_shape(b"0000-00-00 ")
}

/// Whether it could be a function, with its parameters, its place or a column of earlier weights.
fn is_one_name(text: &[u8]) -> bool {
    const MOST_WORDS: usize = 5;
    let before_brackets = text.split(|byte| b"(<".contains(byte)).next().unwrap_or(text);
    let is_figure = text[0].is_ascii_digit() && !text.starts_with(b"0x");
    !is_figure
        && !text.ends_with(b":")
        && !before_brackets.iter().any(|byte| b"\",\t".contains(byte))
        && !text.ends_with(b" =")
        && before_brackets.split(|&byte| byte == b' ').count() <= MOST_WORDS
}

pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
    let mut builder = ProfileBuilder::new("folded stacks");
    let (mut threads, mut path) = (Vec::new(), StackPath::default());
    let is_austin =
        says(text, "# austin:") || lines(text).next().is_some_and(|(_, _, line)| austin_task(line).is_some());
    // `worker 1 70` and `worker 2 30` are two names, not two weights: a comparison lists a stack once.
    let mut seen = foldhash::HashSet::default();
    let has_two_weights =
        |(stack, _)| split_weight(stack).is_some_and(|(stack, _)| !stack.is_empty() && seen.insert(stack));
    let is_differential = lines(text).filter_map(|(_, _, line)| split_weight(line)).all(has_two_weights);
    let (mut stacks, mut after, mut before) = (Vec::new(), Vec::new(), Vec::new());
    let mut frames = HashMap::<&[u8], FrameId>::default();
    let (mut banner, mut line_frames, mut known_threads) = (0, Vec::new(), HashMap::default());
    for (number, end, line) in lines(text) {
        let Some((mut names, weight)) = split_weight(line) else {
            if stacks.is_empty() {
                banner += 1;
            } else if end == text.len() {
                let message =
                    format!("The file ends in the middle of line {number}, which is left out. It may be cut short.");
                builder.profile.meta.caveats.push(Caveat::of(CaveatKind::CutShort, message));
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
        let (task, names) = austin_task(names).filter(|_| is_austin).unwrap_or((&[], names));
        threads.push(*known_threads.entry(task).or_insert_with(|| thread(&mut builder, &encoding::lenient(task))));
        let known =
            |name| *frames.entry(name).or_insert_with(|| frame(&mut builder, &encoding::lenient(name), is_austin));
        line_frames.extend(split_frames(names).map(known));
        stacks.push(path.stack(&mut builder, line_frames.drain(..)));
        after.push(weight);
        if stacks.len() % 20_000 == 0 {
            progress(end as f32 / text.len() as f32);
        }
    }
    if is_differential {
        let message = "Every line ends in two numbers, so they are read as before and after. If the first is part of a name, add a line with one number, such as `x 0`.";
        builder.profile.meta.caveats.push(Caveat::of(CaveatKind::TwoColumns, message));
    }
    if banner > 0 {
        let message = format!(
            "{} above the first stack did not end in a number, and so did not count.",
            units::counted(banner, "line")
        );
        builder.profile.meta.caveats.push(Caveat::of(CaveatKind::LinesSkipped, message));
    }
    let metric = |name, weights| Metric::sampled(name, unit(text), Weights::Each(weights));
    let metrics = if is_differential {
        vec![metric("after", after), metric("before", before)]
    } else {
        vec![metric("weight", after)]
    };
    builder.profile.streams.push(Stream {
        event: "folded".into(),
        thread: threads,
        stack: stacks,
        counts: Counts::Unknown,
        metrics,
        ..Stream::default()
    });
    Ok(builder.finish())
}

fn says(text: &[u8], words: &str) -> bool {
    memchr::memmem::find(&text[..text.len().min(500)], words.as_bytes()).is_some()
}

/// Only Austin says what its weights are.
fn unit(text: &[u8]) -> &'static str {
    let is_time = says(text, "# mode: wall") || says(text, "# mode: cpu");
    if says(text, "# austin:") && is_time { "microseconds" } else { "count" }
}

/// Splits off `P12;T13` or `P12;T0:13`.
fn austin_task(names: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut parts = names.splitn(3, |&byte| byte == b';');
    let (process, thread) = (parts.next()?.strip_prefix(b"P")?, parts.next()?.strip_prefix(b"T")?);
    let is_id = |id: &[u8]| !id.is_empty() && id.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b':');
    (is_id(process) && is_id(thread))
        .then(|| (&names[..process.len() + thread.len() + 3], parts.next().unwrap_or_default()))
}

fn thread(builder: &mut ProfileBuilder, task: &str) -> ThreadId {
    let Some((process, thread)) = task.split_once(';') else { return builder.lone_thread("all") };
    let process = builder.process(process[1..].parse().ok(), "python");
    builder.thread(process, thread.rsplit(['T', ':']).next().and_then(|tid| tid.parse().ok()), thread)
}

/// A name, its file, and the line that was running.
fn locate(text: &str, is_austin: bool) -> Option<(&str, &str, Option<Line>)> {
    fn numbered(place: &str) -> Option<(&str, Option<Line>)> {
        place.rsplit_once(':').and_then(|(rest, number)| Some((rest, line(number.parse().ok()?))))
    }
    let by_austin = || {
        numbered(text)
            .and_then(|(rest, line)| rest.rsplit_once(':').map(|(path, name)| (name, path, line)))
            .filter(|_| is_austin)
    };
    let (name, place) = match text.strip_suffix(')').and_then(|text| text.rsplit_once(" (")) {
        Some(split) => split,
        None => match text.rsplit_once(" - ") {
            Some(split) => split,
            None => return by_austin(),
        },
    };
    let without_line = || (place.ends_with(".py") || place.ends_with(".rb")).then_some((place, None));
    numbered(place).or_else(without_line).map(|(path, line)| (name, path, line))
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

fn frame(builder: &mut ProfileBuilder, text: &str, is_austin: bool) -> FrameId {
    let (text, mark) =
        text.rsplit_once("_[").filter(|(_, mark)| ["k]", "j]", "i]", "0]", "1]"].contains(mark)).unwrap_or((text, ""));
    let (name, path, line) = locate(text, is_austin).unwrap_or((text, "", None));
    let space = match mark {
        "k]" => Space::Kernel,
        "j]" | "i]" | "1]" => Space::Jit,
        _ => Space::User,
    };
    let role = if name == "[unknown]" { Role::Unresolved } else { Role::Named };
    let function = Function { space, role, ..builder.defined(name, path, None) };
    let (file, function) = (function.file, builder.function(function));
    builder.frame(Frame { function, file, line: file.and(line), address: None, inlined: mark == "i]" })
}
