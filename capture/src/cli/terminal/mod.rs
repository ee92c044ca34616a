//! What the command prints. Text from a profile passes through `printable` on its way out.

pub mod annotation;
pub mod calls;
pub mod comparison;
pub mod drill;
pub mod function_change;
pub mod layout;
pub mod memory;
#[cfg(target_os = "linux")]
pub mod progress;
pub mod report;
pub mod spans;
pub mod summary;
pub mod table;

pub use crate::os::console::{DOUBT, GOOD, HOT, QUIET, STRONG, error, note, warning};

use anstyle::Style;
use emberline_shared::profile::Trust;
use emberline_shared::query::Unclear;
use emberline_shared::text::{printable, shell_word, units};
use std::io::Write;

pub fn trust_style(trust: Trust) -> Style {
    match trust {
        Trust::Verified => GOOD,
        Trust::Likely => QUIET,
        Trust::Stale | Trust::Missing => DOUBT,
    }
}

/// Lists on standard error what a name might mean, ready to be pasted. A failure to write there cannot be told of.
pub fn candidates(unclear: &Unclear) {
    let mut out = anstream::stderr();
    for candidate in &unclear.candidates {
        let _ = writeln!(out, "{:>8}  {}", units::percent(candidate.share), printable(&shell_word(&candidate.text)));
    }
    if unclear.candidates_left_out > 0 {
        let _ = writeln!(out, "{:>8}  and {} more", "", units::count(unclear.candidates_left_out as u64));
    }
}

/// Breaks a text into lines. The first starts with `lead`, and the others with `indent`.
pub fn wrap(text: &str, lead: &str, indent: &str) -> String {
    const MOST_COLUMNS: usize = 100;
    let columns = layout::columns().map_or(MOST_COLUMNS, |columns| columns.min(MOST_COLUMNS));
    let text = printable(text);
    // A command at the end stays on one line, so that it can be copied.
    let (prose, command) = text.rfind("sudo ").map_or((&*text, ""), |at| text.split_at(at));
    let mut wrapped = lead.to_string();
    let mut column = indent.len();
    for word in prose.split(' ').chain([command]).filter(|word| !word.is_empty()) {
        let length = word.chars().count();
        if column > indent.len() && column + 1 + length > columns {
            wrapped.extend(["\n", indent]);
            column = indent.len();
        } else if column > indent.len() {
            wrapped.push(' ');
            column += 1;
        }
        wrapped.push_str(word);
        column += length;
    }
    wrapped
}
