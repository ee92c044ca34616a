//! Places the functions that have no definition line by the lines on which they call others.
//!
//! A line mostly names what it calls, but not where it uses an operator, a callback or a loop. So no single line
//! proves anything. The lines are tried at every small shift instead, and each name that is met is a vote for it.

use super::code::{Code, find_word, last_word};
use super::outline::Outline;
use super::{Clues, Finding, LineClues};
use crate::source::languages::Syntax;
use std::collections::BTreeMap;

/// A larger shift takes most functions out of their own definitions, which the outline notices.
const FARTHEST_SHIFT: i64 = 40;
const DEFINING_WORDS: [&[u8]; 5] = [b"def", b"function", b"fun", b"func", b"fn"];
/// One implicit call may have an explicit one nearby by chance.
const LEAST_VOTES_AGAINST: usize = 2;

/// Pins the functions whose calls fit only where they are, and marks those that fit better elsewhere.
pub(super) fn weigh(functions: &[&Clues], findings: &mut [Finding], code: &Code, outline: &Outline) {
    // For each shift, the functions that would rather have it, and by how many votes.
    let mut leanings = BTreeMap::<i64, Vec<(usize, usize)>>::new();
    let mut votes_to_stay = 0;
    for (index, clues) in functions.iter().enumerate() {
        if clues.definition.is_some() || !matches!(findings[index], Finding::Loose | Finding::Untested) {
            continue;
        }
        let mut votes = votes_of(clues, code);
        let staying = votes.remove(&0).unwrap_or_default();
        votes.retain(|&shift, other| other.mentions >= staying.mentions && is_possible(clues, shift, code, outline));
        if staying.mentions > 0 && votes.is_empty() {
            findings[index] = Finding::Pinned(staying.last_line);
            votes_to_stay += staying.mentions;
        }
        for (shift, other) in votes.into_iter().filter(|(_, other)| other.calls > staying.mentions) {
            leanings.entry(shift).or_default().push((index, other.calls - staying.mentions));
        }
    }
    for (shift, leaning) in leanings {
        let votes: usize = leaning.iter().map(|&(_, count)| count).sum();
        let first_line = leaning.iter().map(|&(index, _)| functions[index].first_line()).min();
        // An edit shifts all that is below it, so a pinned function down there speaks against one.
        let is_pinned_below = |(clues, finding): (&&Clues, &Finding)| {
            matches!(finding, Finding::Pinned(_)) && Some(clues.first_line()) > first_line
        };
        let is_refuted = votes <= votes_to_stay && functions.iter().zip(&*findings).any(is_pinned_below);
        if votes < LEAST_VOTES_AGAINST || is_refuted {
            continue;
        }
        let direction = if shift > 0 { "lower" } else { "higher" };
        let distance = crate::text::units::counted(shift.unsigned_abs(), "line");
        for (index, _) in leaning {
            findings[index] = Finding::Misfit(format!("makes calls that stand {distance} {direction} in this text"));
        }
    }
}

/// How many of a function's lines would name something that they call, under one shift. Any mention casts doubt on
/// another shift, but to speak for a move takes a call.
#[derive(Default)]
struct Votes {
    mentions: usize,
    calls: usize,
    last_line: u32,
}

fn votes_of(clues: &Clues, code: &Code) -> BTreeMap<i64, Votes> {
    let mut all = BTreeMap::<i64, Votes>::new();
    for (&line, LineClues { callees, .. }) in clues.lines.iter().filter(|(_, line)| !line.callees.is_empty()) {
        for shift in -FARTHEST_SHIFT..=FARTHEST_SHIFT {
            let Ok(shifted) = u32::try_from(i64::from(line) + shift) else { continue };
            let text = code.bare_line(shifted);
            let is_use = |at: &usize| !DEFINING_WORDS.contains(&last_word(text[..*at].trim_ascii_end()));
            let ends =
                || callees.iter().flat_map(|name| find_word(text, name).filter(is_use).map(|at| at + name.len()));
            if ends().next().is_some() {
                let votes = all.entry(shift).or_default();
                votes.mentions += 1;
                votes.calls +=
                    usize::from(ends().any(|end| has_own_line(&text[..end], code) && text[end..].starts_with(b"(")));
                votes.last_line = line;
            }
        }
    }
    all
}

/// `text` ends in the name that is called. javac leaves a `new` on the line of the statement or the call before it.
fn has_own_line(text: &[u8], code: &Code) -> bool {
    let before = &text[..text.len() - last_word(text).len()];
    code.syntax() != Syntax::Java || last_word(before.trim_ascii_end()) != b"new"
}

/// Whether all of a function's lines could have run, were they shifted.
fn is_possible(clues: &Clues, shift: i64, code: &Code, outline: &Outline) -> bool {
    let definitions = clues.name.as_deref().map_or(&[][..], |name| outline.of(name));
    clues.lines.keys().all(|&line| {
        let Ok(line @ 1..) = u32::try_from(i64::from(line) + shift) else { return false };
        let is_inside =
            definitions.is_empty() || definitions.iter().any(|definition| definition.lines().contains(&line));
        is_inside && code.objection_to_cost_on(line, clues.name.is_none()).is_none()
    })
}
