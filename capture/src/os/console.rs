//! One-line messages on standard error, and the styles of all that the command prints.

use anstyle::{AnsiColor, Style};
use emberline_shared::text::printable;
use std::io::Write;

pub const STRONG: Style = Style::new().bold();
pub const QUIET: Style = Style::new().dimmed();
pub const HOT: Style = AnsiColor::Red.on_default().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBT: Style = AnsiColor::Yellow.on_default();

// Nothing can be said of a standard error that cannot be written, so these ignore that.
fn say(style: Style, label: &str, message: &str) {
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", printable(message));
}

pub fn error(message: &str) {
    say(HOT, "error", message);
}

pub fn warning(message: &str) {
    say(DOUBT.bold(), "warning", message);
}

pub fn note(message: &str) {
    say(STRONG, "emberline", message);
}
