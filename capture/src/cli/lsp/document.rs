//! A text that is open in the editor, and the hints, lenses and hovers on it. The protocol counts lines from zero, and
//! a profile from one.

use super::recording::Recording;
use emberline_shared::query::{FileFigures, Moves, Placement};
use emberline_shared::text::{base_name, clip, printable, units};
use serde_json::{Value, json};
use std::ops::RangeInclusive;
use std::path::Path;

/// Of the protocol's `DiagnosticSeverity`.
const HINT: u8 = 4;
const MOST_NAME_CHARS: usize = 60;

#[derive(Default)]
pub struct Document {
    text: String,
    /// The length of each line, in the UTF-16 units that the protocol counts.
    lengths: Vec<usize>,
    placed: Option<(Box<FileFigures>, Moves)>,
    /// Why a file that has samples gets no figures.
    refusal: Option<String>,
}

impl Document {
    pub fn new(text: &str) -> Self {
        let mut document = Self::default();
        document.change(text);
        document
    }

    pub fn change(&mut self, text: &str) {
        self.text = text.into();
        self.lengths = text.lines().map(|line| line.encode_utf16().count()).collect();
        if let Some((figures, moves)) = &mut self.placed {
            *moves = figures.follow(text);
        }
    }

    pub fn place(&mut self, recording: Option<&mut Recording>, path: &Path, is_elsewhere: &dyn Fn(&str) -> bool) {
        self.placed = None;
        self.refusal = None;
        let Some(Recording { session, filter, .. }) = recording else { return };
        match FileFigures::place(session, filter, &path.to_string_lossy(), &self.text, is_elsewhere) {
            Placement::Figures(figures) => {
                let moves = figures.follow(&self.text);
                self.placed = Some((figures, moves));
            }
            Placement::Refused(reason) => self.refusal = Some(reason),
            _ => {}
        }
    }

    pub fn has_figures(&self) -> bool {
        self.placed.is_some()
    }

    /// The protocol's number of the line that a built one has become.
    fn row_of(&self, built: u32) -> Option<u32> {
        Some(self.placed.as_ref()?.1.line_now(built)? - 1)
    }

    fn end_of(&self, row: u32) -> Value {
        json!({"line": row, "character": self.lengths.get(row as usize).unwrap_or(&0)})
    }

    fn range_of(&self, row: u32) -> Value {
        json!({"start": {"line": row, "character": 0}, "end": self.end_of(row)})
    }

    pub fn hints(&self, recording: &Recording, rows: RangeInclusive<u32>) -> Vec<Value> {
        let mut hints = Vec::new();
        for line in self.placed.iter().flat_map(|(figures, _)| &figures.lines) {
            let own = line.own.weight;
            let total = line.total.weight;
            if let Some(row) =
                self.row_of(line.line).filter(|row| rows.contains(row) && recording.is_worth_showing(total))
            {
                hints.push(json!({
                    "position": self.end_of(row),
                    "label": recording.shares(own, total),
                    "tooltip": recording.figures(own, total),
                    "paddingLeft": true,
                }));
            }
        }
        hints
    }

    pub fn lenses(&self, recording: &Recording) -> Vec<Value> {
        let Some((figures, moves)) = &self.placed else { return Vec::new() };
        let mut lenses = Vec::new();
        for (index, function) in figures.functions.iter().enumerate() {
            let own = function.own.weight;
            let total = function.total.weight;
            if !recording.is_worth_showing(total) {
                continue;
            }
            let Some(row) = self.row_of(function.line) else { continue };
            let name = printable(&clip(&function.label, MOST_NAME_CHARS)).into_owned();
            let mut title = format!("{name}: {} · {}", recording.shares(own, total), recording.scale.amount(total));
            if figures.lines.iter().any(|line| line.function == Some(index) && moves.line_now(line.line).is_none()) {
                title += " · edited since";
            }
            // An empty command makes a lens that is only text. VS Code would draw `$(name)` in it as an icon.
            lenses.push(
                json!({"range": self.range_of(row), "command": {"title": title.replace("$(", "$ ("), "command": ""}}),
            );
        }
        lenses
    }

    /// Only on a line that has a hint or a lens, so that the usual server's hovers are left alone elsewhere.
    pub fn hover(&self, recording: &mut Recording, row: u32) -> Option<Value> {
        let (figures, moves) = self.placed.as_ref()?;
        let built = moves.line_built(row.checked_add(1)?)?;
        let line =
            figures.lines.iter().find(|line| line.line == built && recording.is_worth_showing(line.total.weight));
        let defined = figures
            .functions
            .iter()
            .filter(|function| function.line == built && recording.is_worth_showing(function.total.weight));
        let defined = defined.max_by(|a, b| a.total.weight.total_cmp(&b.total.weight));
        let function = line.and_then(|line| Some(&figures.functions[line.function?])).or(defined);
        if line.is_none() && function.is_none() {
            return None;
        }
        let mut lines = Vec::new();
        if let Some(line) = line {
            lines.push(format!("This line: {}", recording.figures(line.own.weight, line.total.weight)));
        }
        if let Some(function) = function {
            let name = clip(&function.label, MOST_NAME_CHARS);
            lines.push(format!("{name}: {}", recording.figures(function.own.weight, function.total.weight)));
            lines.extend(recording.neighbours(function));
        }
        lines.push(String::new());
        lines.extend(recording.grounds(&figures.file));
        // Inside a fence that nothing can close, a name cannot become a link or a picture.
        let text = Vec::from_iter(lines.iter().map(|line| printable(line).replace("```", "'''"))).join("\n");
        Some(
            json!({"contents": {"kind": "markdown", "value": format!("```text\n{text}\n```")}, "range": self.range_of(row)}),
        )
    }

    /// The findings in this file, and what keeps figures from it.
    pub fn findings(&self, recording: &Recording) -> Vec<Value> {
        let diagnostic = |row: u32, code: &str, message: String| json!({"range": self.range_of(row), "severity": HINT, "source": "emberline", "code": code, "message": printable(&message)});
        let Some((figures, _)) = &self.placed else {
            let refusal = self.refusal.iter();
            return refusal
                .map(|reason| {
                    diagnostic(0, "source_stale", format!("This file has samples, but gets no figures. {reason}"))
                })
                .collect();
        };
        let mut diagnostics = Vec::new();
        if figures.functions_moved > 0 {
            let functions = units::counted(figures.functions_moved as u64, "function");
            let message =
                format!("No figures for {functions} in this file: the text is not the one that ran. Record again.");
            diagnostics.push(diagnostic(0, "source_stale", message));
        }
        for finding in recording.findings.iter().filter(|finding| finding.file.as_ref() == Some(&figures.file.path)) {
            let sound_line = finding
                .line
                .filter(|&number| figures.lines.iter().any(|line| line.line == number) || figures.functions_moved == 0);
            if let Some((line, row)) = sound_line.and_then(|line| Some((line, self.row_of(line)?))) {
                let name = base_name(&figures.file.path);
                let message = finding.message.replace(&format!("{name}:{line}"), &format!("{name}:{}", row + 1));
                diagnostics.push(diagnostic(
                    row,
                    &finding.kind,
                    format!("{}. {message} {}", finding.title, finding.advice),
                ));
            }
        }
        diagnostics
    }
}
