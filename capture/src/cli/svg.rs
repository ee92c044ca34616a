//! An interactive flame graph in one SVG file, drawn by inferno.

use anyhow::{Result, ensure};
use emberline_shared::analysis::Filter;
use emberline_shared::query::{self, Session};
use emberline_shared::text::{clip, printable};

pub fn draw(session: &mut Session, filter: &Filter) -> Result<Vec<u8>> {
    let (scope, mut folded) = (session.scope(filter), Vec::new());
    ensure!(
        scope.support.total > 0.0,
        "there is nothing to draw: the profile is empty, or the filters leave no samples"
    );
    query::write_folded(session, filter, &mut folded)?;
    let folded = String::from_utf8(folded)?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let rows: Vec<(&str, f64)> = folded
        .lines()
        .filter_map(|line| line.rsplit_once(' '))
        .flat_map(|(stack, weight)| weight.parse().map(|weight| (stack, weight)))
        .collect();
    // inferno drops fractions.
    let has_fractions = rows.iter().any(|(_, weight)| weight.fract() != 0.0);
    let digits = if has_fractions { (6.0 - scope.support.total.log10()).ceil().max(0.0) } else { 0.0 };
    let unit = if digits > 0.0 { format!("× 1e-{digits} {}", scope.unit) } else { scope.unit.clone() };
    let scale = 10f64.powf(digits);
    let line = |(stack, weight): &(&str, f64)| {
        // It would take a name's last word for a second weight, and a leading `# ` for a comment.
        let is_misread = stack.rsplit_once(' ').is_some_and(|(_, word)| word.parse::<f64>().is_ok());
        let stack = match stack.rsplit_once(' ').filter(|_| is_misread) {
            Some((start, word)) => format!("{start}\u{a0}{word}"),
            None => stack.to_string(),
        };
        format!(
            "{} {}",
            stack.strip_prefix("# ").map_or(stack.clone(), |rest| format!("#\u{a0}{rest}")),
            (weight * scale).round()
        )
    };
    let lines: Vec<_> = rows.iter().map(line).collect();
    let mut options = inferno::flamegraph::Options::default();
    let command = session.profile.meta.command_line();
    options.title = printable(&clip(if command.is_empty() { &scope.metric } else { &command }, 120)).into();
    (options.count_name, options.deterministic) = (printable(&unit).into(), true);
    let mut svg = Vec::new();
    inferno::flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), &mut svg)?;
    Ok(svg)
}
