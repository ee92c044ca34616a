//! Recorded calls: for each function a histogram, the slowest and the failing; and one call as a tree.

use super::{HOT, QUIET, STRONG, layout};
use anstyle::Style;
use emberline_shared::query::{CallListQuestion, CallOrder, CallTreeQuestion, ListedCall, Outline, Session};
use emberline_shared::text::{clip, printable, units};
use std::io::{self, Write};

const BAR_CHARS: usize = 40;
const SLOWEST_CALLS: usize = 5;
const FAILING_CALLS: usize = 3;
const MOST_CALL_CHARS: usize = 300;
/// A class or a package can have hundreds. The others get a line each, up to the second number.
const MOST_FUNCTIONS_IN_FULL: usize = 3;
const MOST_FUNCTIONS: usize = 20;

pub fn print(out: &mut dyn Write, session: &mut Session) -> io::Result<()> {
    let slowest = CallListQuestion::new(CallOrder::Slowest, "", SLOWEST_CALLS).answer(session);
    if slowest.functions.is_empty() {
        return Ok(());
    }
    for (index, list) in slowest.functions.iter().take(MOST_FUNCTIONS).enumerate() {
        let summary = &list.summary;
        let gap = if index <= MOST_FUNCTIONS_IN_FULL { "\n" } else { "" };
        writeln!(out, "{gap}{}: {}", printable(&summary.function), summary.headline)?;
        if index >= MOST_FUNCTIONS_IN_FULL {
            continue;
        }
        let most = summary.histogram.iter().map(|&(_, count)| count).max().unwrap_or(1);
        for (range, count) in &summary.histogram {
            let bar = "█".repeat((count * BAR_CHARS).div_ceil(most));
            writeln!(out, "{range:>12} {:>7} {bar}", units::count(*count as u64))?;
        }
        list.calls.iter().try_for_each(|call| print_line(out, call))?;
    }
    if let more @ 1.. = slowest.functions.len().saturating_sub(MOST_FUNCTIONS) {
        writeln!(out, "{QUIET}And {}; --json has all.{QUIET:#}", units::counted(more as u64, "more function"))?;
    }
    for list in CallListQuestion::new(CallOrder::Failing, "", FAILING_CALLS)
        .answer(session)
        .functions
        .iter()
        .take(MOST_FUNCTIONS_IN_FULL)
    {
        if list.calls.iter().any(|call| call.has_tree) {
            writeln!(out, "\nFailing calls of {}:", printable(&list.summary.function))?;
            list.calls.iter().try_for_each(|call| print_line(out, call))?;
        }
    }
    writeln!(out, "{QUIET}{}{QUIET:#}", slowest.cost)?;
    if slowest.functions.iter().flat_map(|list| &list.calls).any(|call| call.has_tree) {
        writeln!(
            out,
            "{QUIET}`report --call N` shows call #N in full, and `export --format test` makes tests of them.{QUIET:#}"
        )?;
    }
    Ok(())
}

fn print_line(out: &mut dyn Write, call: &ListedCall) -> io::Result<()> {
    let number = if call.has_tree { format!("#{} ", call.index + 1) } else { String::new() };
    let queries = if call.queries.is_empty() { String::new() } else { format!("{}, ", call.queries) };
    let text = clip(&call.text, MOST_CALL_CHARS);
    let site = printable(&call.site);
    writeln!(
        out,
        "{:>12}  {QUIET}{number}{QUIET:#}{} {QUIET}{queries}from {site}{QUIET:#}",
        call.duration,
        printable(&text)
    )
}

/// `call` must be one of the profile's.
pub fn print_tree(out: &mut dyn Write, session: &Session, call: &ListedCall) -> io::Result<()> {
    let calls = &session.profile.meta.calls;
    let row = &calls.rows[call.index];
    let thread = printable(&session.profile.threads[row.thread].name);
    writeln!(out, "{STRONG}#{} {}{STRONG:#}", call.index + 1, printable(&calls.functions[row.function as usize].name))?;
    writeln!(out, "{} on the thread {thread}, from {}\n", call.duration, printable(&call.site))?;
    match CallTreeQuestion(call.index).answer(session) {
        Some(lines) => lines.iter().try_for_each(|line| print_outline(out, line, 0)),
        None => writeln!(out, "{}", printable(&call.text)),
    }
}

/// A value is unfolded only where its line does not hold all of it, and a step's where it has an ellipsis too.
fn print_outline(out: &mut dyn Write, line: &Outline, depth: usize) -> io::Result<()> {
    let style = if line.is_failure { HOT } else { Style::new() };
    let duration = line.duration.as_deref().unwrap_or_default();
    let site = line.site.as_ref().map(|site| format!("  {}", printable(&site.text))).unwrap_or_default();
    let name = match &*line.name {
        "" => String::new(),
        name if line.is_step => format!("{name} "),
        name => format!("{}: ", printable(name)),
    };
    let used = 12 + 2 * depth + name.chars().count() + site.chars().count();
    let room = layout::columns()
        .filter(|_| !line.children.is_empty())
        .map_or(usize::MAX, |columns| columns.saturating_sub(used).max(20));
    let text = layout::cut(&line.text, room);
    writeln!(
        out,
        "{duration:>10}  {}{QUIET}{name}{QUIET:#}{style}{text}{style:#}{QUIET}{site}{QUIET:#}",
        "  ".repeat(depth)
    )?;
    let is_whole = !text.contains(['…', '#']);
    let has_more = line.is_step && (line.name == "SQL" || line.name == "HTTP");
    let is_shown = |child: &&Outline| {
        child.is_step
            || !is_whole
            || has_more && (line.name == "HTTP" || child.name == "returned" && !child.children.is_empty())
    };
    line.children.iter().filter(is_shown).try_for_each(|child| print_outline(out, child, depth + 1))
}
