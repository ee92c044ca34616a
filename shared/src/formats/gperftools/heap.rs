//! The heap profile, which tcmalloc's samples and Go's `heap?debug=1` share.
//!
//! ```text
//! heap profile: 3: 96 [ 5: 160] @ heap_v2/524288      blocks and bytes in use, then all that were allocated
//!      1: 32 [ 2: 64] @ 0x4011a6 0x401260             the same of one stack, innermost first
//! #   0x4011a5   main.load+0x25   /src/main.go:9      only Go gives names
//! MAPPED_LIBRARIES:
//! ```

use super::{Locator, ORIGIN};
use crate::formats::Progress;
use crate::formats::lines::{Skipped, start_of, text_lines};
use crate::formats::symbols::{Symbol, is_address, without_offset};
use crate::profile::*;
use crate::text::{clip, encoding};

const START: &str = "heap profile:";

#[derive(Clone, Copy)]
struct Amount {
    blocks: u64,
    bytes: u64,
}

struct Entry<'a> {
    in_use: Amount,
    allocated: Amount,
    /// What follows the `@`.
    rest: &'a str,
    named: Vec<Symbol<'a>>,
}

impl<'a> Entry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (figures, rest) = line.split_once('@')?;
        let words = figures.split([' ', ':', '[', ']']).filter(|word| !word.is_empty());
        let figures: Vec<u64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let [blocks, bytes, all_blocks, all_bytes] = figures[..] else { return None };
        let allocated = Amount { blocks: all_blocks, bytes: all_bytes };
        Some(Self { in_use: Amount { blocks, bytes }, allocated, rest: rest.trim(), named: Vec::new() })
    }
}

fn header(line: &str) -> Option<Entry<'_>> {
    Entry::parse(line.strip_prefix(START)?)
}

pub fn recognises(text: &[u8]) -> bool {
    text_lines(&start_of(text)).take(50).any(|(_, line)| header(line).is_some())
}

/// The mean distance between samples, in bytes. `None` where every block was counted.
fn rate_of(kind: &str) -> Result<Option<f64>, String> {
    let (name, rate) = kind.split_once('/').unwrap_or((kind, "1"));
    let rate = match (name, rate.parse::<u64>()) {
        ("heapprofile" | "growth" | "growthz" | "fragmentation" | "fragmentationz", _) => 1,
        ("heap_v2" | "heapz_v2", Ok(rate)) => rate,
        ("heap", Ok(rate)) => rate / 2,
        _ => return Err(format!("it is of the kind \"{}\", which is not known", clip(kind, 40))),
    };
    Ok((rate > 1).then_some(rate as f64))
}

impl Amount {
    /// The blocks and bytes that these stand for: a block is sampled with a chance of 1 - e^(-size / rate).
    fn unsampled(self, rate: Option<f64>) -> [f64; 2] {
        let sampled = [self.blocks as f64, self.bytes as f64];
        if self.blocks == 0 || self.bytes == 0 {
            return sampled;
        }
        let Some(rate) = rate else { return sampled };
        let chance = -(-sampled[1] / sampled[0] / rate).exp_m1();
        sampled.map(|amount| (amount / chance).floor())
    }
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(text);
    let mut lines = text_lines(&text);
    let totals = lines.find_map(|(_, line)| header(line)).ok_or("it lacks its header")?;
    let rate = rate_of(totals.rest)?;
    let mut entries: Vec<Entry> = Vec::new();
    let mut skipped = Skipped::default();
    for (number, line) in lines.take_while(|(_, line)| !["MAPPED_LIBRARIES:", "--- Memory map: ---"].contains(line)) {
        if let Some(comment) = line.strip_prefix('#') {
            if let (Some(entry), Some(symbol)) = (entries.last_mut(), go_frame(comment)) {
                entry.named.push(symbol);
            }
        } else if let Some(entry) = Entry::parse(line) {
            entries.push(entry);
        } else {
            skipped.note(number, line);
        }
    }
    if text.matches(START).nth(1).is_some() {
        return Err("it has two headers, as when files are concatenated. Open each, or `emberline merge` them".into());
    }

    let mut builder = ProfileBuilder::new(ORIGIN);
    let found = entries.iter().map(|entry| entry.in_use.bytes).fold(0, u64::saturating_add);
    if found < totals.in_use.bytes {
        let stated = totals.in_use.bytes;
        let message = format!("The header states {stated} bytes, but the stacks have {found}. The file is cut short.");
        builder.add_caveat(CaveatKind::CutShort, message);
    }
    // A sample of the heap repeats what is in use as what was allocated.
    let has_allocated = rate.is_none() || totals.allocated.bytes > totals.in_use.bytes;
    let metrics =
        [("inuse_space", "bytes"), ("inuse_objects", "count"), ("alloc_space", "bytes"), ("alloc_objects", "count")];
    let mut stream = Stream::of_exact("heap", &metrics[..if has_allocated { 4 } else { 2 }]);
    for metric in &mut stream.metrics {
        metric.exact = rate.is_none();
    }
    builder.profile.meta.lost_samples = Some(0);
    let thread = builder.lone_thread("all");
    let mut locator = Locator::new(&mut builder, &text);
    let mut path = StackPath::default();
    for entry in entries {
        let mut frames = Vec::from_iter(entry.named.iter().map(|symbol| symbol.frame(&mut builder)));
        if frames.is_empty() {
            let addresses = entry.rest.split_whitespace().map(|word| word.trim_start_matches("0x"));
            for address in addresses.filter_map(|digits| u64::from_str_radix(digits, 16).ok()) {
                frames.push(locator.frame(&mut builder, address.wrapping_sub(1)));
            }
        }
        let [blocks, bytes] = entry.in_use.unsampled(rate);
        let [all_blocks, all_bytes] = entry.allocated.unsampled(rate);
        let stack = path.stack(&mut builder, frames.into_iter().rev());
        stream.push(thread, stack, 0, &[bytes, blocks, all_bytes, all_blocks]);
    }
    builder.profile.streams.push(stream);
    locator.finish(&mut builder);
    skipped.report(&mut builder);
    builder.place_functions_by_their_frames();
    Ok(builder.finish())
}

fn go_frame(comment: &str) -> Option<Symbol<'_>> {
    let mut cells = comment.split('\t').filter(|cell| !cell.is_empty());
    if !is_address(cells.next()?) {
        return None;
    }
    let name = without_offset(cells.next().unwrap_or_default());
    Some(Symbol { name, place: cells.next().unwrap_or_default(), ..Symbol::default() })
}
