//! The stacks of bcc's `profile`, `offcputime` and `stackcount`, and of their twins in libbpf-tools.
//!
//! ```text
//!     vfs_read
//!     --                                          with -d, between the kernel's frames and the program's
//!     read
//!     -                redis-server (812)
//!         12
//! ```

use super::{Aggregations, indent_of, is_kernel_root, lone_value};
use crate::formats::Progress;
use crate::formats::lines::{start_of, text_lines};
use crate::formats::symbols::{Symbol, without_offset};
use crate::profile::Profile;
use crate::text::encoding;

/// The name and the id in `-   name (12)`, or in stackcount's `name [12]`.
fn task(line: &str) -> Option<(&str, Option<u32>)> {
    let line = line.trim_start();
    let (name, id) = match line.strip_prefix("- ") {
        Some(rest) => rest.strip_suffix(')')?.rsplit_once(" (")?,
        None => line.strip_suffix(']')?.rsplit_once(" [")?,
    };
    Some((unquoted(name.trim()), id.parse::<i64>().ok()?.try_into().ok()))
}

/// Some releases print Python's notation for bytes.
fn unquoted(name: &str) -> &str {
    name.strip_prefix("b'").and_then(|name| name.strip_suffix('\'')).unwrap_or(name)
}

pub fn recognises(text: &[u8]) -> bool {
    let start = start_of(text);
    let mut has_banner = false;
    let mut previous = "";
    for (_, line) in text_lines(&start) {
        has_banner |= line.starts_with("Tracing ") && line.contains(" functions for ");
        let is_after_task = previous.trim_start().starts_with("- ") && task(previous).is_some();
        if lone_value(line).is_some() && indent_of(previous) > 0 && (has_banner || is_after_task) {
            return true;
        }
        previous = line;
    }
    false
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(text);
    let mut all = Aggregations::new("bcc");
    for (number, line) in text_lines(&text) {
        let frame = unquoted(line.trim_start());
        if indent_of(line) == 0 {
            if line.starts_with("Tracing ") && line.contains(" time (us)") {
                all.unit = Some("microseconds");
            } else if !all.streams.is_empty() && !line.starts_with("Detaching") {
                all.skipped.note(number, line);
            }
        } else if let Some(value) = lone_value(line) {
            all.close("samples", value)?;
        } else if let Some((name, id)) = task(line) {
            all.open.keys.push(name);
            all.open.tid = id;
        } else if frame == "--" {
            all.open.mark_kernel(0);
        } else {
            let name = without_offset(frame.strip_suffix("_[k]").unwrap_or(frame));
            let is_first_root = is_kernel_root(name) && all.open.frames.first().is_none_or(|leaf| !leaf.is_kernel);
            all.open.frames.push(Symbol { name, is_kernel: frame.ends_with("_[k]"), ..Symbol::default() });
            if is_first_root {
                all.open.mark_kernel(0);
            }
        }
    }
    all.finish()
}
