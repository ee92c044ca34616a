//! An interactive flame graph in one SVG file, drawn by inferno.

use anyhow::{Result, ensure};
use emberline_shared::analysis::Filter;
use emberline_shared::query::{self, Session};
use emberline_shared::text::{clip, printable};

const MOST_TITLE_CHARS: usize = 120;

pub fn draw(session: &mut Session, filter: &Filter) -> Result<Vec<u8>> {
    let scope = session.scope(filter);
    ensure!(
        scope.support.total > 0.0,
        "there is nothing to draw: the profile is empty, or the filters leave no samples"
    );
    let mut folded = Vec::new();
    query::write_folded(session, filter, &mut folded)?;
    // XML does not allow these two characters.
    let folded = String::from_utf8(folded)?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let rows: Vec<(&str, f64)> = folded
        .lines()
        .filter_map(|line| line.rsplit_once(' '))
        .flat_map(|(stack, weight)| weight.parse().map(|weight| (stack, weight)))
        .collect();

    // inferno drops fractions, so such weights are scaled by a power of ten until they total a million or more.
    let has_fractions = rows.iter().any(|(_, weight)| weight.fract() != 0.0);
    let digits = if has_fractions { (6.0 - scope.support.total.log10()).ceil().max(0.0) } else { 0.0 };
    let unit = if digits > 0.0 { format!("× 1e-{digits} {}", scope.unit) } else { scope.unit.clone() };
    let scale = 10f64.powf(digits);
    let lines: Vec<_> =
        rows.iter().map(|(stack, weight)| format!("{} {}", protect(stack), (weight * scale).round())).collect();

    let mut options = inferno::flamegraph::Options::default();
    let command = session.profile.meta.command_line();
    let title = if command.is_empty() { &scope.metric } else { &command };
    options.title = printable(&clip(title, MOST_TITLE_CHARS)).into();
    options.count_name = printable(&unit).into();
    options.deterministic = true;
    let mut svg = Vec::new();
    inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}

/// inferno would take a number at the end of a stack for a second weight, and a leading `# ` for a comment.
/// A no-break space prevents both, and looks the same.
fn protect(stack: &str) -> String {
    let stack = match stack.rsplit_once(' ') {
        Some((start, word)) if word.parse::<f64>().is_ok() => format!("{start}\u{a0}{word}"),
        _ => stack.to_string(),
    };
    match stack.strip_prefix("# ") {
        Some(rest) => format!("#\u{a0}{rest}"),
        None => stack,
    }
}
