//! Recorded calls: for each function, a histogram and the slowest.

use super::QUIET;
use emberline_shared::query::{CallsQuery, Query, Session};
use emberline_shared::text::{clip, printable, units};
use std::io::{self, Write};

const BAR_CHARS: usize = 40;

pub fn print(out: &mut dyn Write, session: &mut Session) -> io::Result<()> {
    let (summaries, cost) = CallsQuery(5).answer(session);
    for summary in &summaries {
        writeln!(out, "\n{}: {}", printable(&summary.function), summary.headline)?;
        let most = summary.histogram.iter().map(|&(_, count)| count).max().unwrap_or(1);
        for (range, count) in &summary.histogram {
            writeln!(
                out,
                "{range:>12} {:>7} {}",
                units::count(*count as u64),
                "█".repeat((count * BAR_CHARS).div_ceil(most))
            )?;
        }
        for call in &summary.slowest {
            writeln!(
                out,
                "{:>12}  {} {QUIET}from {}{QUIET:#}",
                call.duration,
                printable(&clip(&call.text, 300)),
                printable(&call.site)
            )?;
        }
    }
    if summaries.is_empty() { Ok(()) } else { writeln!(out, "{QUIET}{cost}{QUIET:#}") }
}
