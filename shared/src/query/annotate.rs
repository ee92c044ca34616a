//! A function's source with the cost of each line, on all its call paths.

use super::{Scale, Session};
use crate::analysis::lines::{self, LineCost};
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::source::{SourceText, Span};
use std::collections::BTreeSet;

/// A name such as `(anonymous)` can match thousands of functions.
pub const MOST_ANNOTATIONS: usize = 20;
/// Lines shown around each costly one, and the longest gap between two that is still shown whole.
const CONTEXT: u32 = 3;
const LONGEST_GAP: u32 = 25;

pub struct Annotation {
    pub name: String,
    pub scale: Scale,
    pub own: Cost,
    pub total: Cost,
    /// Empty if the function has no line information.
    pub files: Vec<AnnotatedFile>,
}

pub struct AnnotatedFile {
    pub file: SourceFile,
    /// In order, with gaps. Without source text, only the lines that have a cost.
    pub lines: Vec<AnnotatedLine>,
}

pub struct AnnotatedLine {
    pub number: u32,
    pub spans: Vec<Span>,
    pub cost: Option<LineCost>,
}

/// One annotation for each function of that name that has any cost, heaviest first.
pub fn annotate(session: &mut Session, filter: &Filter, name: &str) -> Vec<Annotation> {
    let scope = session.scope(filter);
    let function_of = |stack| scope.shape.paths.canonical[scope.frame(stack).function];
    let annotation = |(function, tally): (FunctionId, Tally)| {
        let costs = lines::of_all_paths(&scope, |stack| function_of(stack) == function);
        let costs = session.without_strays(function, costs);
        let Function { file, line, .. } = scope.profile.functions[function];
        let mut files: Vec<_> = costs.chunk_by(|a, b| a.file == b.file).map(|costs| (costs[0].file, costs)).collect();
        if files.is_empty() && line.is_some() {
            files.extend(file.map(|file| (file, &costs[..])));
        }
        let annotated = |(id, costs)| {
            let definition = line.filter(|_| file == Some(id)).map(Line::get);
            let lines = annotated_lines(session.text(id).as_ref().as_ref(), costs, definition);
            AnnotatedFile { file: session.file_for(id, Some(function)), lines }
        };
        Annotation {
            name: scope.profile.function_name(function).into(),
            scale: Scale::of(&scope),
            own: tally.own,
            total: tally.total,
            files: files.into_iter().map(annotated).collect(),
        }
    };
    costliest_named(&scope, name).into_iter().map(annotation).collect()
}

/// The functions of a name that are annotated, heaviest first.
pub(super) fn costliest_named(scope: &Scope, name: &str) -> Vec<(FunctionId, Tally)> {
    let wanted = scope.shape.paths.functions_meant(&scope.profile, &FunctionRef::Named(name.into()));
    let function_of = |stack| scope.shape.paths.canonical[scope.frame(stack).function];
    let mut tallies = scope.tally(|stack| Some(function_of(stack)).filter(|&function| wanted[function]));
    tallies.arrange_by(|a, b| b.1.total.weight.total_cmp(&a.1.total.weight));
    tallies.truncate(MOST_ANNOTATIONS);
    tallies
}

fn annotated_lines(text: Option<&SourceText>, costs: &[LineCost], definition: Option<u32>) -> Vec<AnnotatedLine> {
    let anchors: BTreeSet<u32> = costs.iter().map(|cost| cost.line).chain(definition).collect();
    let mut shown: BTreeSet<u32> = costs.iter().map(|cost| cost.line).collect();
    if let (Some(text), Some(&first), Some(&last)) = (text, anchors.first(), anchors.last()) {
        let start = if definition == Some(first) { first } else { first.saturating_sub(CONTEXT) };
        let end = definition
            .and_then(|definition| closing_line(text, definition, last))
            .unwrap_or(last.saturating_add(CONTEXT));
        let mut previous = first;
        for &anchor in anchors.iter().chain([&end]) {
            let from = if anchor - previous <= LONGEST_GAP { previous } else { anchor };
            let around = from.saturating_sub(CONTEXT).max(start).max(1)
                ..=anchor.saturating_add(CONTEXT).min(end).min(text.line_count());
            shown.extend(around);
            previous = anchor;
        }
    }
    let line = |number| AnnotatedLine {
        number,
        spans: text.map(|text| text.spans(number)).unwrap_or_default(),
        cost: costs.binary_search_by_key(&number, |cost| cost.line).ok().map(|at| costs[at]),
    };
    shown.into_iter().map(line).collect()
}

/// The nearby line, from `last` on, that closes a function by its indentation.
fn closing_line(text: &SourceText, definition: u32, last: u32) -> Option<u32> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let opening = text.plain(definition);
    if definition == last && opening.trim_end().ends_with('}') {
        return Some(last);
    }
    (last..=last.saturating_add(LONGEST_GAP)).find(|&number| {
        let line = text.plain(number);
        indent(&line) <= indent(&opening) && line.trim_start().starts_with('}')
    })
}
