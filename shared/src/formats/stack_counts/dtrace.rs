//! DTrace's aggregations by `stack()`, `ustack()` or both, with any other keys.
//!
//! ```text
//!   mysqld                                        another key, such as execname
//!               genunix`read+0x1c
//!
//!               libc.so.1`__read+0xa
//!               mysqld`main
//!                12
//! ```

use super::{Aggregations, indent_of, lone_value};
use crate::formats::Progress;
use crate::formats::lines::{start_of, text_lines};
use crate::formats::symbols::{Symbol, is_address, without_offset};
use crate::profile::Profile;
use crate::text::encoding;

const KERNEL_MODULES: [&str; 5] = ["unix", "genunix", "kernel", "mach_kernel", "vmlinux"];
/// Frames are indented by fourteen columns, and keys that are text by two.
const LEAST_FRAME_INDENT: usize = 6;
/// A value ends in this column. A key that is a number of 32 bits ends before it.
const VALUE_WIDTH: usize = 17;

fn has_module(line: &str) -> bool {
    let module = line.trim_start().split_once('`').map(|(module, _)| module);
    indent_of(line) > 0 && module.is_some_and(|module| !module.is_empty() && !module.contains(' '))
}

pub fn recognises(text: &[u8]) -> bool {
    let start = start_of(text);
    let mut has_probe_header = false;
    let mut is_in_stack = false;
    for (_, line) in text_lines(&start) {
        if is_in_stack && lone_value(line).is_some() {
            return true;
        }
        has_probe_header |= line.ends_with("FUNCTION:NAME");
        let is_frame = has_module(line) || has_probe_header && is_address(line.trim_start());
        is_in_stack = is_frame || is_in_stack && indent_of(line) > 0;
    }
    false
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(text);
    let mut all = Aggregations::new("DTrace");
    let mut is_after_probe_header = false;
    for (number, line) in text_lines(&text) {
        let is_probe = std::mem::replace(&mut is_after_probe_header, line.ends_with("FUNCTION:NAME"));
        if is_after_probe_header || is_probe && !has_module(line) {
            continue;
        }
        let trimmed = line.trim_start();
        if let Some(value) = lone_value(line) {
            if all.open.is_empty() && line.len() < VALUE_WIDTH {
                all.open.keys.push(trimmed);
            } else {
                all.close("samples", value)?;
            }
        } else if has_module(line) || is_address(trimmed) {
            all.open.frames.push(symbol(trimmed));
        } else if let Some((keys, value)) = keys_and_value(line)
            && !all.open.frames.is_empty()
        {
            all.open.keys.push(keys);
            all.close("samples", value)?;
        } else if indent_of(line) >= LEAST_FRAME_INDENT {
            // A helper's frame, such as a Java method.
            all.open.frames.push(Symbol { name: trimmed, ..Symbol::default() });
        } else if indent_of(line) > 0 && keys_and_value(line).is_none() {
            all.open.keys.push(trimmed);
        } else if !all.streams.is_empty() {
            all.skipped.note(number, line);
        } else {
            all.open = Default::default();
        }
    }
    all.finish()
}

/// Keys that follow the stack share a line with the value, which is padded to its width.
fn keys_and_value(line: &str) -> Option<(&str, u64)> {
    let (keys, value) = line.rsplit_once(' ')?;
    let is_padded = indent_of(line) > 0 && line.len() - keys.trim_end().len() >= VALUE_WIDTH;
    if is_padded { Some((keys.trim(), value.parse().ok()?)) } else { None }
}

fn symbol(frame: &str) -> Symbol<'_> {
    let (module, name) = frame.split_once('`').unwrap_or(("", frame));
    let is_kernel = KERNEL_MODULES.contains(&module) || module.starts_with("kernel.") || module.ends_with(".ko");
    Symbol { name: without_offset(name), module, is_kernel, ..Symbol::default() }
}
