//! bpftrace's maps whose keys hold `kstack`, `ustack` or both, with any other parts.
//!
//! ```text
//! @samples[
//!     vfs_read+159
//!     entry_SYSCALL_64_after_hwframe+118
//! ,
//!     read+18
//! , redis-server]: 12
//! ```

use super::{Aggregations, Entry, indent_of, is_kernel_root};
use crate::formats::Progress;
use crate::formats::lines::{start_of, text_lines};
use crate::formats::symbols::{Symbol, is_address, without_offset};
use crate::profile::Profile;
use crate::text::encoding;

/// The name of the map whose entry a line begins, and the rest of the line.
fn opening(line: &str) -> Option<(&str, &str)> {
    let (name, rest) = line.split_once('[')?;
    let is_name = name.strip_prefix('@')?.chars().all(|c| c.is_alphanumeric() || c == '_');
    is_name.then_some((name, rest))
}

pub fn recognises(text: &[u8]) -> bool {
    let start = start_of(text);
    let mut is_after_opening = false;
    for (_, line) in text_lines(&start) {
        if is_after_opening && indent_of(line) > 0 {
            return true;
        }
        is_after_opening = opening(line).is_some_and(|(_, rest)| !rest.contains("]:"));
    }
    false
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(text);
    let mut all = Aggregations::new("bpftrace");
    let mut open_map = None;
    // The maps that have stacks. An entry of one line is one of theirs whose stack is empty, or is of another map.
    let mut maps_of_stacks = foldhash::HashSet::default();
    let mut stack_start = 0;
    for (number, line) in text_lines(&text) {
        let mut keys = line;
        if let Some((name, rest)) = opening(line) {
            open_map = Some(name);
            keys = rest;
            all.open = Entry::default();
            stack_start = 0;
        }
        let Some(map) = open_map else {
            if !all.streams.is_empty() {
                all.skipped.note(number, line);
            }
            continue;
        };
        if indent_of(line) > 0 {
            all.open.frames.push(symbol(line.trim_start()));
            maps_of_stacks.insert(map);
            continue;
        }
        end_stack(&mut all.open, stack_start);
        stack_start = all.open.frames.len();
        let (keys, value) = keys.rsplit_once("]:").map_or((keys, None), |(keys, value)| (keys, Some(value)));
        all.open.keys.extend(keys.split(',').map(str::trim).filter(|key| !key.is_empty()));
        if let Some(value) = value {
            open_map = None;
            match value.trim().parse() {
                Ok(value) => all.close(map, value)?,
                // A histogram or a set of statistics.
                Err(_) => {
                    all.open = Entry::default();
                    all.skipped.note(number, line);
                }
            }
        }
    }
    all.streams.retain(|(name, _)| maps_of_stacks.contains(name));
    all.finish()
}

/// The kernel's stack is the inner one, wherever it stands in the key.
fn end_stack(entry: &mut Entry, start: usize) {
    if entry.frames[start..].last().is_some_and(|root| is_kernel_root(root.name)) {
        entry.mark_kernel(start);
        entry.frames.rotate_left(start);
    }
}

/// `read+18`, in perf's mode `7f1c2a read+18 (/usr/lib/libc.so.6)`, and with debug info `read+18@io.c:7`.
fn symbol(mut frame: &str) -> Symbol<'_> {
    let mut symbol = Symbol::default();
    if let Some((address, rest)) = frame.split_once(' ')
        && address.len() >= 6
        && address.bytes().all(|byte| byte.is_ascii_hexdigit())
    {
        frame = rest;
    }
    if let Some((rest, module)) = frame.strip_suffix(')').and_then(|frame| frame.rsplit_once(" ("))
        && module.starts_with(['/', '['])
    {
        frame = rest;
        symbol.module = if module == "[unknown]" { "" } else { module };
    }
    if let Some((rest, place)) = frame.rsplit_once('@').filter(|(_, place)| place.contains(':')) {
        frame = rest;
        symbol.place = place;
    }
    symbol.is_inlined = frame.starts_with("[inlined] ");
    symbol.name = without_offset(frame.trim_start_matches("[inlined] "));
    symbol.is_kernel = is_address(frame) && frame.starts_with("0xffff");
    symbol
}
