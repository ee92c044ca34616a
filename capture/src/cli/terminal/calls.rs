//! Recorded calls: for each function, a histogram and the slowest.

use super::QUIET;
use emberline_shared::query::{CallsQuery, Query, Session};
use emberline_shared::text::{clip, printable, units};
use std::io::{self, Write};

const BAR_CHARS: usize = 40;
const SLOWEST_CALLS: usize = 5;
const MOST_CALL_CHARS: usize = 300;

pub fn print(out: &mut dyn Write, session: &mut Session) -> io::Result<()> {
    let (summaries, cost) = CallsQuery(SLOWEST_CALLS).answer(session);
    if summaries.is_empty() {
        return Ok(());
    }
    for summary in &summaries {
        writeln!(out, "\n{}: {}", printable(&summary.function), summary.headline)?;
        let most = summary.histogram.iter().map(|&(_, count)| count).max().unwrap_or(1);
        for (range, count) in &summary.histogram {
            let bar = "█".repeat((count * BAR_CHARS).div_ceil(most));
            writeln!(out, "{range:>12} {:>7} {bar}", units::count(*count as u64))?;
        }
        for call in &summary.slowest {
            let text = clip(&call.text, MOST_CALL_CHARS);
            let site = printable(&call.site);
            writeln!(out, "{:>12}  {} {QUIET}from {site}{QUIET:#}", call.duration, printable(&text))?;
        }
    }
    writeln!(out, "{QUIET}{cost}{QUIET:#}")
}
