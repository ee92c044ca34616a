//! The hot lines and the findings as `path:line: message`, which editors take for a compiler's messages.

use emberline_shared::analysis::{Filter, GroupBy};
use emberline_shared::profile::Trust;
use emberline_shared::query::{Report, Session};
use emberline_shared::text::{clip, printable};
use std::io::{self, Write};

const MOST_NAME_CHARS: usize = 80;

/// An editor jumps to the first entry, and has the user's files but seldom a library's. So a library's cost is charged
/// to the user's own line that called it, and the costliest line comes first.
pub fn write(out: &mut dyn Write, session: &mut Session, filter: &Filter, percent_limit: f64) -> io::Result<()> {
    let mut filter = filter.grouped_by(GroupBy::Line);
    filter.shape.my_code = true;
    let report = Report::new(session, &filter, percent_limit);
    let scale = &report.scale;
    let mut entries = Vec::new();
    for row in report.rows.iter().filter(|row| row.own > 0.0 && row.own * 100.0 >= percent_limit * report.total) {
        let (Some(path), Some(line)) = (&row.file, row.line) else { continue };
        let doubt = if row.source == Trust::Stale { " (stale: the file has changed since the build)" } else { "" };
        let message =
            format!("{} of {} in {}{doubt}", scale.figure(row.own), scale.metric, clip(&row.label, MOST_NAME_CHARS));
        entries.push((path, line, message));
    }
    for finding in &report.findings {
        if let (Some(path), Some(line)) = (&finding.file, finding.line) {
            entries.push((path, line, format!("{}. {} {}", finding.title, finding.message, finding.advice)));
        }
    }
    // Such as Python's `<string>`.
    entries.retain(|(path, ..)| !path.starts_with('<') && !path.starts_with("node:"));
    if entries.is_empty() {
        crate::cli::terminal::warning(&format!(
            "no line has {percent_limit}% or more, so the list is empty. Lower --percent-limit, or say which code is yours with --mine."
        ));
    }
    entries.iter().try_for_each(|(path, line, message)| write_entry(out, path, *line, message))
}

/// Vim's usual formats are tried in turn on the whole line, and take `"name", line 3: ` or `name(3):` in a message
/// for the place. So a message has no double quotes, and no colon after a digit or a bracket.
fn write_entry(out: &mut dyn Write, path: &str, line: u32, message: &str) -> io::Result<()> {
    let mut plain = String::new();
    for character in printable(message).chars() {
        let follows_place = plain.ends_with(|last: char| last.is_ascii_digit() || last == ')');
        match character {
            '"' => plain.push('\''),
            ':' if follows_place => plain.push(';'),
            other => plain.push(other),
        }
    }
    writeln!(out, "{}:{line}: {plain}", printable(&emberline_shared::text::path_of_url(path)))
}
