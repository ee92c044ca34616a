//! A function's source, with figures in the margin.

use super::layout;
use super::table::ShareColumn;
use super::{HOT, QUIET, STRONG, trust_style, wrap};
use anstyle::{AnsiColor, Style};
use emberline_shared::profile::{FileState, Trust};
use emberline_shared::query::{AnnotatedFile, Annotation, Scale, Subject};
use emberline_shared::source::{Token, links, supply};
use emberline_shared::text::printable;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;

pub fn print(out: &mut dyn Write, annotation: &Annotation, trust_stale: bool, subject: &Subject) -> io::Result<()> {
    let scale = &annotation.scale;
    writeln!(out, "{STRONG}{}{STRONG:#}", printable(&annotation.name))?;
    writeln!(out, "self {} · total {}", scale.figure(annotation.own.weight), scale.figure(annotation.total.weight))?;
    if annotation.files.is_empty() {
        writeln!(
            out,
            "It has no line information. Native code needs -g (Rust: debug = true in [profile.release]); \
             for the other languages, see the manual's page on them."
        )?;
    }
    let lacks_call_lines = annotation.lacks_call_lines();
    if lacks_call_lines {
        writeln!(
            out,
            "The profile does not say on which lines it made its calls, so its lines have only their own cost."
        )?;
    }
    for (index, file) in annotation.files.iter().enumerate() {
        let marked = if let Subject::Line(_, line) = subject { Some(*line).filter(|_| index == 0) } else { None };
        print_file(out, scale, file, Shown { trust_stale, totals: !lacks_call_lines, marked })?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Shown {
    trust_stale: bool,
    totals: bool,
    /// The line that was asked for.
    marked: Option<u32>,
}

fn print_file(out: &mut dyn Write, scale: &Scale, annotated: &AnnotatedFile, shown: Shown) -> io::Result<()> {
    let AnnotatedFile { file, lines } = annotated;
    let style = trust_style(file.trust);
    writeln!(out, "\n{}  {style}{}{style:#}", printable(&file.path), supply::badge(file))?;
    writeln!(out, "{QUIET}{}{QUIET:#}", wrap(&file.evidence, "", ""))?;
    if let Some(link) = links::permalink(file, lines.first().map_or(1, |line| line.number)) {
        let is_modified = file.upstream.as_ref().is_some_and(|upstream| upstream.state == FileState::Modified);
        let remark = if is_modified { " (modified since that commit, so the link may differ)" } else { "" };
        writeln!(out, "{}{remark}", printable(&link))?;
    }
    if file.trust == Trust::Stale && !shown.trust_stale {
        writeln!(
            out,
            "Its lines may have moved, so the figures stand without the text. To see both, add --trust-stale."
        )?;
    }
    print_lines(out, scale, annotated, shown)
}

/// Without the text, only the lines that have a cost are printed.
fn print_lines(out: &mut dyn Write, scale: &Scale, annotated: &AnnotatedFile, shown: Shown) -> io::Result<()> {
    let AnnotatedFile { file, lines } = annotated;
    let with_text = file.trust != Trust::Stale || shown.trust_stale;
    let share = ShareColumn::new(scale);
    writeln!(out, "{QUIET}{}{}{:>6}{QUIET:#}", share.title("Self"), share.title("Total"), "Line")?;
    let margin_columns = 2 * share.columns() + "123456 │ ".width();
    let text_columns = layout::columns().map_or(usize::MAX, |columns| columns.saturating_sub(margin_columns));
    let hottest = lines.iter().filter_map(|line| line.cost).map(|cost| cost.total.weight).fold(0.0, f64::max);
    let mut previous = None;
    for line in lines.iter().filter(|line| with_text || line.cost.is_some()) {
        let follows_gap = previous.is_some_and(|previous| previous + 1 < line.number);
        previous = Some(line.number);
        if follows_gap && with_text && file.content.is_some() {
            writeln!(out, "{QUIET}{:>1$}{QUIET:#}", "⋮", 2 * share.columns() + 6)?;
        }
        let (own, total) = line.cost.map_or((0.0, 0.0), |cost| (cost.own.weight, cost.total.weight));
        let style = if shown.totals && total == hottest { HOT } else { Style::new() };
        for weight in [own, if shown.totals { total } else { 0.0 }] {
            let figure = if weight != 0.0 { share.figure(weight, style) } else { " ".repeat(share.columns()) };
            write!(out, "{figure}")?;
        }
        let bar = if shown.marked == Some(line.number) { "▶" } else { "│" };
        write!(out, "{QUIET}{:>6} {bar}{QUIET:#} ", line.number)?;
        let mut room = if with_text { text_columns } else { 0 };
        for span in &line.spans {
            let style = style_of(span.token);
            let text = layout::cut(&span.text, room);
            room = if text == span.text { room - text.width() } else { 0 };
            write!(out, "{style}{text}{style:#}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn style_of(token: Token) -> Style {
    match token {
        Token::Plain | Token::Call => Style::new(),
        Token::Keyword => AnsiColor::Magenta.on_default(),
        Token::Type | Token::Number => AnsiColor::Cyan.on_default(),
        Token::Text => AnsiColor::Green.on_default(),
        Token::Comment => QUIET,
    }
}
