//! Places the functions that have no definition line by the lines on which they call others.
//!
//! A line mostly names what it calls, but not where it uses an operator, a callback or a loop. So no single line
//! proves anything. The lines are tried at every small shift instead, and each name that is met is a vote for it.

use super::code::{Code, find_word};
use super::outline::Outline;
use super::{Clues, Finding, LineClues};
use std::collections::BTreeMap;

/// A larger shift takes most functions out of their own definitions, which the outline notices.
const FARTHEST_SHIFT: i64 = 40;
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
        let staying = votes.remove(&0).unwrap_or(0);
        votes.retain(|&shift, count| *count >= staying && is_possible(clues, shift, code, outline));
        if staying > 0 && votes.is_empty() {
            findings[index] = Finding::Pinned;
            votes_to_stay += staying;
        }
        for (shift, count) in votes.into_iter().filter(|&(_, count)| count > staying) {
            leanings.entry(shift).or_default().push((index, count - staying));
        }
    }
    for (shift, leaning) in leanings {
        let votes: usize = leaning.iter().map(|&(_, count)| count).sum();
        let first_line = leaning.iter().map(|&(index, _)| functions[index].first_line()).min();
        // An edit shifts all that is below it, so a pinned function down there speaks against one.
        let is_pinned_below = |(clues, finding): (&&Clues, &Finding)| {
            *finding == Finding::Pinned && Some(clues.first_line()) > first_line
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

/// For each shift, how many of a function's lines would then name something that they call.
fn votes_of(clues: &Clues, code: &Code) -> BTreeMap<i64, usize> {
    let mut votes = BTreeMap::new();
    for (&line, LineClues { callees, .. }) in clues.lines.iter().filter(|(_, line)| !line.callees.is_empty()) {
        for shift in -FARTHEST_SHIFT..=FARTHEST_SHIFT {
            let Ok(shifted) = u32::try_from(i64::from(line) + shift) else { continue };
            let text = code.bare_line(shifted);
            // Where it is, any mention will do. A vote for a move takes a call.
            let is_called =
                |name: &str| find_word(text, name).any(|at| shift == 0 || text[at + name.len()..].starts_with(b"("));
            if callees.iter().any(|name| is_called(name)) {
                *votes.entry(shift).or_default() += 1;
            }
        }
    }
    votes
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
