//! A call tree of Xcode's Instruments, as Edit > Deep Copy gives it: columns between tabs, and names indented by depth.
//!
//! ```text
//! Weight          Self Weight     Symbol Names
//! 4.93 s  100.0%  0 s             start
//! 2.45 s  49.7%   846.00 ms        delta()
//! ```

use super::Progress;
use super::lines::{Skipped, start_of, text_lines};
use super::outline::Outline;
use super::symbols::Symbol;
use crate::profile::*;
use crate::text::encoding;

/// Each unit that Instruments prints, the unit that it is read in, and how many of those it is.
const UNITS: [(&str, &str, f64); 20] = [
    ("ns", "milliseconds", 1e-6),
    ("µs", "milliseconds", 1e-3),
    ("μs", "milliseconds", 1e-3),
    ("ms", "milliseconds", 1.0),
    ("s", "milliseconds", 1e3),
    ("min", "milliseconds", 60e3),
    ("h", "milliseconds", 3600e3),
    ("Bytes", "bytes", 1.0),
    ("KB", "bytes", 1024.0),
    ("KiB", "bytes", 1024.0),
    ("MB", "bytes", 1024.0 * 1024.0),
    ("MiB", "bytes", 1024.0 * 1024.0),
    ("GB", "bytes", 1024.0 * 1024.0 * 1024.0),
    ("GiB", "bytes", 1024.0 * 1024.0 * 1024.0),
    ("cycles", "cycles", 1.0),
    ("Kc", "cycles", 1e3),
    ("kc", "cycles", 1e3),
    ("Mc", "cycles", 1e6),
    ("Gc", "cycles", 1e9),
    ("Tc", "cycles", 1e12),
];

#[derive(Clone, Copy)]
struct Columns {
    total: usize,
    /// Allocations have only totals.
    own: Option<usize>,
    name: usize,
    path: Option<usize>,
}

impl Columns {
    fn of(header: &str) -> Option<Self> {
        let titled = |starts: &[&str]| {
            header.split('\t').position(|title| starts.iter().any(|start| title.trim().starts_with(start)))
        };
        Some(Self {
            total: titled(&["Weight", "Running Time", "Bytes Used", "Cycles"])?,
            own: titled(&["Self"]),
            name: titled(&["Symbol Name"])?,
            path: titled(&["Source Path"]),
        })
    }
}

#[derive(Clone, Copy)]
struct Amount {
    value: f64,
    unit: &'static str,
}

struct Node {
    stack: StackId,
    is_root: bool,
    total: f64,
    own: Option<f64>,
    of_children: f64,
}

pub fn recognises(text: &[u8]) -> bool {
    text_lines(&start_of(text)).take(50).any(|(_, line)| Columns::of(line).is_some())
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(text);
    let mut lines = text_lines(&text);
    let columns = lines.find_map(|(_, line)| Columns::of(line)).ok_or("it has no row of titles")?;
    let mut builder = ProfileBuilder::new("Instruments");
    let mut nodes: Vec<Node> = Vec::new();
    let mut outline = Outline::<usize>::default();
    let mut skipped = Skipped::default();
    let mut unit = None;
    for (number, line) in lines {
        let cells = Vec::from_iter(line.split('\t'));
        let cell = |index: usize| cells.get(index).copied().unwrap_or_default();
        let name = cell(columns.name).trim_start();
        if name.is_empty() || Columns::of(line).is_some() {
            skipped.note(number, line);
            continue;
        }
        let mut read_amount = |column: usize| {
            let amount = amount(cell(column), unit).filter(|amount| *unit.get_or_insert(amount.unit) == amount.unit);
            amount.map(|amount| amount.value).ok_or_else(|| format!("line {number} has a weight of an unknown form"))
        };
        let total = read_amount(columns.total)?;
        let own = columns.own.map(read_amount).transpose()?;

        let indent = cell(columns.name).chars().take_while(|c| c.is_whitespace()).count();
        let parent = outline.parent_at(indent);
        if let Some(parent) = parent {
            nodes[parent].of_children += total;
        }
        let frame = frame(&mut builder, name, columns.path.map_or("", cell).trim());
        let stack = builder.stack(parent.map(|parent| nodes[parent].stack), frame);
        outline.add(indent, nodes.len());
        nodes.push(Node { stack, is_root: parent.is_none(), total, own, of_children: 0.0 });
    }
    if is_inverted(&nodes) {
        return Err("its tree is inverted. Turn off Invert Call Tree in Instruments, and copy it again".into());
    }
    let unit = unit.ok_or("it has no rows")?;
    let name = if unit == "milliseconds" { "time" } else { unit };
    let mut stream = Stream { counts: Counts::Unknown, ..Stream::new(name, vec![Metric::each(name, unit)]) };
    let thread = builder.lone_thread("all");
    let mut sum = 0.0;
    for node in &nodes {
        let own = node.own.unwrap_or((node.total - node.of_children).max(0.0));
        if own > 0.0 {
            stream.push(thread, node.stack, 0, &[own]);
            sum += own;
        }
    }
    let stated: f64 = nodes.iter().filter(|node| node.is_root).map(|node| node.total).sum();
    // Three digits are printed, so rounding explains up to half a percent.
    if sum < 0.99 * stated {
        let share = crate::text::units::percent(sum / stated);
        let message = format!("The rows add up to only {share} of their roots. Copy the tree with Edit > Deep Copy.");
        builder.add_caveat(CaveatKind::CutShort, message);
    }
    builder.add_caveat(CaveatKind::RoundedFigures, "Instruments rounds each figure that it copies to two decimals.");
    builder.profile.streams.push(stream);
    skipped.report(&mut builder);
    Ok(builder.finish())
}

/// There the roots are the functions that ran, and all below them are callers, with no cost of their own.
fn is_inverted(nodes: &[Node]) -> bool {
    let has_callers = |node: &Node| node.is_root && node.own == Some(node.total) && node.of_children > node.total / 2.0;
    nodes.iter().any(has_callers)
}

/// Reads `4.93 s  100.0%`, `4273.0ms` or `1.234,50 ms`. A bare number is in the unit of the rows, if that is known.
fn amount(cell: &str, known_unit: Option<&'static str>) -> Option<Amount> {
    let cell = cell.trim();
    let is_of_number = |c: char| c.is_ascii_digit() || ".,'’\u{a0}\u{202f}".contains(c);
    let (number, rest) = cell.split_at(cell.find(|c| !is_of_number(c)).unwrap_or(cell.len()));
    let value = if cell == "-" { 0.0 } else { localised(number.trim())? };
    let word = rest.split_whitespace().next().unwrap_or_default();
    match UNITS.iter().find(|(printed, ..)| *printed == word) {
        Some(&(_, unit, size)) => Some(Amount { value: value * size, unit }),
        None if word.contains(char::is_alphabetic) => None,
        None => Some(Amount { value, unit: known_unit.unwrap_or("count") }),
    }
}

/// Instruments prints at most two decimals, so a mark before three digits groups thousands, in any locale.
fn localised(number: &str) -> Option<f64> {
    let decimals = number.rsplit_once(['.', ',']).filter(|(_, decimals)| decimals.len() < 3);
    let (whole, decimals) = decimals.unwrap_or((number, "0"));
    let digits = String::from_iter(whole.chars().filter(char::is_ascii_digit));
    if digits.is_empty() { None } else { format!("{digits}.{decimals}").parse().ok() }
}

fn frame(builder: &mut ProfileBuilder, name: &str, path: &str) -> FrameId {
    if path.is_empty() {
        let is_inlined = name.ends_with(" [inlined]");
        return Symbol { name: name.trim_end_matches(" [inlined]"), is_inlined, ..Symbol::default() }.frame(builder);
    }
    let function = builder.defined(name, path, None);
    builder.frame_in(function, None)
}
