//! The report of `+RTS -p`. With `-P` it has the last two columns too. The flat table above the tree repeats it.
//!
//! ```text
//!     total time  =        0.20 secs   (200 ticks @ 1000 us, 1 processor)
//! COST CENTRE MODULE  SRC           no.  entries  %time %alloc   %time %alloc  ticks  bytes
//! MAIN        MAIN    <built-in>    120        0    0.0    0.0   100.0  100.0      0    728
//!  main       Main    Main.hs:5:1   240        1   10.0   10.0   100.0  100.0     20   8000
//! ```

use super::Costs;
use crate::formats::Progress;
use crate::formats::call_graph::apportion;
use crate::formats::lines::{Skipped, start_of, text_lines};
use crate::formats::outline::Outline;
use crate::profile::*;
use crate::quality::UNATTRIBUTED;
use crate::text::encoding;

const TITLE: &str = "Time and Allocation Profiling Report";
/// Shares are printed in tenths of a percent.
const STEPS: u64 = 1000;

pub fn recognises(text: &[u8]) -> bool {
    let start = start_of(text);
    start.contains(TITLE) && start.contains("total time")
}

#[derive(Default)]
struct Header {
    ticks: u64,
    tick_us: Option<f64>,
    bytes: u64,
    /// Whether the rows have their ticks and bytes, and not only shares.
    has_amounts: bool,
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(text);
    let mut builder = ProfileBuilder::new("GHC");
    let mut lines = text_lines(&text);
    let header = read_header(&mut lines, &mut builder.profile.meta)?;
    let mut all = Vec::new();
    let mut outline = Outline::default();
    let mut skipped = Skipped::default();
    for (number, line) in lines {
        if line.contains(TITLE) {
            return Err(format!("a second report starts on line {number}, as when files are concatenated"));
        }
        match read_row(line, &header, &mut builder, &mut outline) {
            Some(costs) => all.push(costs),
            None => skipped.note(number, line),
        }
    }
    if !header.has_amounts {
        turn_shares_into_amounts(&mut all, &header, &mut builder);
    }
    let found = all.iter().map(|costs| costs.ticks).fold(0, u64::saturating_add);
    if found < header.ticks {
        let message = format!("The report states {} ticks, but its rows have {found}. It is cut short.", header.ticks);
        builder.add_caveat(CaveatKind::CutShort, message);
    }
    skipped.report(&mut builder);
    Ok(super::finish(builder, &all, header.tick_us))
}

/// Reads up to the titles of the tree's columns.
fn read_header<'a>(lines: &mut impl Iterator<Item = (usize, &'a str)>, meta: &mut Meta) -> Result<Header, String> {
    let mut header = Header::default();
    for (_, line) in lines {
        let words = Vec::from_iter(line.split_whitespace());
        let before = |word: &str| Some(words[words.iter().position(|found| found.starts_with(word))?.checked_sub(1)?]);
        match words[..] {
            ["total", "time", ..] => {
                let ticks = before("ticks").and_then(|ticks| ticks.trim_start_matches('(').parse().ok());
                header.ticks = ticks.ok_or("its total time gives no ticks")?;
                let interval = |unit: &str| before(unit)?.parse::<f64>().ok();
                header.tick_us = interval("us").or(interval("ms").map(|milliseconds| milliseconds * 1e3));
            }
            ["total", "alloc", ..] => {
                let bytes = before("bytes").and_then(|bytes| bytes.replace(',', "").parse().ok());
                header.bytes = bytes.ok_or("its total allocation is no number")?;
            }
            ["COST", "CENTRE", ..] if words.contains(&"entries") => {
                header.has_amounts = words.contains(&"ticks");
                return Ok(header);
            }
            _ if words.contains(&"+RTS") => meta.command = words.iter().map(|&word| word.into()).collect(),
            _ => {}
        }
    }
    Err("it ends before its tree of cost centres".into())
}

/// Without amounts, the costs are in tenths of a percent.
fn read_row(
    line: &str,
    header: &Header,
    builder: &mut ProfileBuilder,
    outline: &mut Outline<StackId>,
) -> Option<Costs> {
    let words = Vec::from_iter(line.split_whitespace());
    let (names, figures) = words.split_at(words.len().checked_sub(if header.has_amounts { 8 } else { 6 })?);
    let [label, module, place @ ..] = names else { return None };
    let [_, entries, time, alloc, _, _, amounts @ ..] = figures else { return None };
    let steps = |share: &str| {
        let share = share.parse::<f64>().ok().filter(|share| (0.0..=100.0).contains(share))?;
        Some((share * 10.0).round() as u64)
    };
    let shares = (steps(time)?, steps(alloc)?);
    let (ticks, bytes) = match amounts {
        [ticks, bytes] => (ticks.parse().ok()?, bytes.parse().ok()?),
        _ => shares,
    };
    let entries = entries.parse().ok()?;
    let indent = line.len() - line.trim_start().len();
    let frame = super::frame(builder, label, module, &place.join(" "));
    let stack = builder.stack(outline.parent_at(indent), frame);
    outline.add(indent, stack);
    Some(Costs { stack, ticks, bytes, entries })
}

/// The totals are kept. What the rows' rounded shares leave of them is `(unattributed)`.
fn turn_shares_into_amounts(all: &mut Vec<Costs>, header: &Header, builder: &mut ProfileBuilder) {
    let function = builder.named(UNATTRIBUTED);
    let frame = builder.frame_in(function, None);
    all.push(Costs { stack: builder.stack(None, frame), ticks: 0, bytes: 0, entries: 0 });
    let ticks = amounts(all.iter().map(|costs| costs.ticks), header.ticks);
    let bytes = amounts(all.iter().map(|costs| costs.bytes), header.bytes);
    for (index, costs) in all.iter_mut().enumerate() {
        costs.ticks = ticks[index];
        costs.bytes = bytes[index];
    }
    let message = format!(
        "The report gives each path's share to a tenth of a percent, so small costs are rounded or {UNATTRIBUTED}. \
         +RTS -P or -pj gives them whole."
    );
    builder.add_caveat(CaveatKind::RoundedFigures, message);
}

/// The last amount is the one that takes what is left.
fn amounts(shares: impl Iterator<Item = u64>, total: u64) -> Vec<u64> {
    let nearest =
        |share: u64| ((u128::from(share) * u128::from(total) + u128::from(STEPS / 2)) / u128::from(STEPS)) as u64;
    let mut amounts = Vec::from_iter(shares.map(nearest));
    let sum = amounts.iter().copied().fold(0, u64::saturating_add);
    if let Some(last) = amounts.last_mut() {
        *last = total.saturating_sub(sum);
    }
    apportion(total, &amounts)
}
