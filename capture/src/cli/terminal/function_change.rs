//! Both versions of a function, with the cost of each line before and after.

use super::{QUIET, STRONG};
use emberline_shared::analysis::comparison::amount;
use emberline_shared::query::{ChangedLine, FunctionChange};
use emberline_shared::text::{base_name, clip, printable, units};
use std::io::{self, Write};

const MOST_LINE_CHARS: usize = 120;
const MOST_NAME_CHARS: usize = 100;

pub fn title(change: &FunctionChange) -> String {
    let source = &change.source;
    let file = source.files.iter().rev().flatten().next().map_or("", |file| base_name(&file.path));
    let [before, after] =
        source.files.each_ref().map(|file| file.as_ref().map_or("not sampled", |file| file.trust.word()));
    format!("{} in {file} (its source is {before} before, and {after} after)", clip(&source.name, MOST_NAME_CHARS))
}

/// Each starts with a sign or a space, as in a diff.
pub fn lines(change: &FunctionChange) -> Vec<String> {
    let line = |line: &ChangedLine| {
        let [before, after] =
            line.costs.map(|cost| cost.map(|cost| amount(cost, &change.source.unit)).unwrap_or_default());
        let [number_before, number_after] = line.numbers;
        let number = number_after.or(number_before).unwrap_or(0);
        let text: String = line.spans.iter().map(|span| &*span.text).collect();
        format!("{} {before:>9} {after:>9} {number:>5} │ {}", line.sign, printable(&clip(&text, MOST_LINE_CHARS)))
    };
    let mut lines = vec![format!("  {:>9} {:>9} {:>5}", "Before", "After", "Line")];
    for (index, changed) in change.source.lines.iter().enumerate() {
        if change.gaps.contains(&index) {
            lines.push(format!("{:>27}", "⋮"));
        }
        lines.push(line(changed));
    }
    if change.changes_left_out > 0 {
        lines.push(format!("  {} of it left out.", units::counted(change.changes_left_out as u64, "changed line")));
    }
    if !change.elsewhere.is_empty() {
        lines.push("  Changed elsewhere in this file:".into());
        lines.extend(change.elsewhere.iter().map(line));
    }
    if change.more_elsewhere > 0 {
        lines.push(format!("  And {}.", units::counted(change.more_elsewhere as u64, "more line")));
    }
    lines
}

/// For `annotate`.
pub fn print(out: &mut dyn Write, change: &FunctionChange) -> io::Result<()> {
    let source = &change.source;
    let heading = if source.lines.is_empty() { source.name.clone() } else { title(change) };
    writeln!(out, "{STRONG}{}{STRONG:#}", printable(&heading))?;
    if let Some(own) = source.own {
        let [before, after, growth, interval] = own.texts(&source.unit);
        writeln!(out, "self {before} → {after} · {growth} {QUIET}({interval}){QUIET:#}")?;
    }
    if source.lines.is_empty() {
        return writeln!(
            out,
            "Its text is in neither profile. `emberline diff --by line` has the figures of its lines."
        );
    }
    writeln!(out, "{QUIET}A line's cost takes in what it calls, and is that of a mean run.{QUIET:#}\n")?;
    for line in lines(change) {
        writeln!(out, "{line}")?;
    }
    Ok(())
}
