//! The source of a function or a file, with the cost of each line, on all its call paths.

use super::naming::{file_of, function_of, functions_on_line};
use super::standing::is_misplaced;
use super::{Scale, Session, Subject, Unclear};
use crate::analysis::lines::{self, LineCost};
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::source::{SourceText, Span};
use crate::text::units;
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

impl Annotation {
    /// Whether it makes calls from lines that the profile does not give. Then its lines have only their own cost.
    pub fn lacks_call_lines(&self) -> bool {
        let mut costs = self.files.iter().flat_map(|file| &file.lines).filter_map(|line| line.cost).peekable();
        self.total.weight > self.own.weight && costs.peek().is_some() && costs.all(|cost| cost.total == cost.own)
    }

    /// The line with the most cost of its own, and its file.
    pub fn hottest_own_line(&self) -> Option<(&SourceFile, LineCost)> {
        let costs =
            self.files.iter().flat_map(|file| file.lines.iter().filter_map(|line| Some((&file.file, line.cost?))));
        costs.rev().max_by(|a, b| a.1.own.weight.total_cmp(&b.1.own.weight))
    }
}

/// One annotation for each function of that name that has any cost, heaviest first.
pub fn annotate(session: &mut Session, filter: &Filter, name: &str) -> Vec<Annotation> {
    let scope = session.scope(filter);
    costliest_named(&scope, name)
        .into_iter()
        .map(|(function, _)| of_functions(session, &scope, &[function], None))
        .collect()
}

/// One annotation for each of the heaviest functions. A file has one, and so have all the functions that share a line.
pub fn annotate_subject(session: &mut Session, filter: &Filter, subject: &Subject) -> Result<Vec<Annotation>, Unclear> {
    let scope = session.scope(&filter.grouped_by(GroupBy::Function));
    Ok(match subject {
        Subject::Functions(functions) => {
            let heaviest = functions.iter().take(MOST_ANNOTATIONS);
            heaviest.map(|&function| of_functions(session, &scope, &[function], None)).collect()
        }
        Subject::Line(files, line) => {
            let functions = functions_on_line(&scope, files, *line)?;
            vec![of_functions(session, &scope, &functions, Some((files, *line)))]
        }
        Subject::File(files) => vec![of_file(session, &scope, files)],
    })
}

/// The first of the files that have the same path and text, so that a header's lines in two binaries add up.
fn first_twins(profile: &Profile) -> Table<FileId, FileId> {
    let mut firsts = foldhash::HashMap::default();
    profile
        .files
        .iter()
        .map(|(id, file)| *firsts.entry((&file.path, &file.content, file.trust.word())).or_insert(id))
        .collect()
}

fn costs_of_lines(scope: &Scope, wanted: impl Fn(StackId) -> bool) -> Vec<LineCost> {
    let twins = first_twins(&scope.profile);
    let place =
        |stack| lines::place(scope.frame(stack)).filter(|_| wanted(stack)).map(|(file, line)| (twins[file], line));
    let cost =
        |((file, line), tally): ((FileId, u32), Tally)| LineCost { file, line, own: tally.own, total: tally.total };
    let mut costs = Vec::from_iter(scope.tally_few(place).into_iter().map(cost));
    costs.arrange_by_key(|cost| (cost.file, cost.line));
    costs
}

fn annotation_of(
    scope: &Scope,
    name: String,
    wanted: impl Fn(StackId) -> bool,
    files: Vec<AnnotatedFile>,
) -> Annotation {
    let tally = scope.tally_few(|stack| wanted(stack).then_some(())).pop();
    let (own, total) = tally.map(|(_, tally)| (tally.own, tally.total)).unwrap_or_default();
    Annotation { name, scale: Scale::of(scope), own, total, files }
}

/// Takes some functions as one, which is named after the first. `asked` is a line of some files that must be shown.
fn of_functions(
    session: &mut Session,
    scope: &Scope,
    functions: &[FunctionId],
    asked: Option<(&[FileId], u32)>,
) -> Annotation {
    let mut is_chosen = Table::<FunctionId, bool>::filled(false, scope.profile.functions.len());
    for &function in functions {
        is_chosen[function] = true;
    }
    let is_wanted = |stack| is_chosen[function_of(scope, stack)];
    let first = functions[0];
    let costs = match functions {
        [function] => session.without_strays(*function, lines::of_all_paths(scope, is_wanted)),
        _ => costs_of_lines(scope, is_wanted),
    };
    let Function { file, line, .. } = scope.profile.functions[first];
    let mut by_file = Vec::from_iter(costs.chunk_by(|a, b| a.file == b.file).map(|costs| (costs[0].file, costs)));
    if by_file.is_empty() && line.is_some() {
        by_file.extend(file.map(|file| (file, &[][..])));
    }
    // The file that was asked for comes first, then the function's own, then those of what was inlined.
    by_file.arrange_by_key(|(id, _)| (asked.is_some_and(|(files, _)| !files.contains(id)), Some(*id) != file));
    let mut files = Vec::new();
    for (id, costs) in by_file {
        let definition = line.filter(|_| file == Some(id)).map(Line::get);
        let asked = asked.filter(|(files, _)| files.contains(&id)).map(|(_, line)| line);
        let lines = annotated_lines(session.text(id).as_ref().as_ref(), costs, definition, asked);
        // The text must be right for every function that has figures on it.
        let standings = functions.iter().map(|&function| session.file_for(id, Some(function)));
        let worst = standings.reduce(|worst, other| if other.trust == Trust::Stale { other } else { worst });
        files.extend(worst.map(|file| AnnotatedFile { file, lines }));
    }
    let mut name = scope.profile.function_name(first).to_string();
    if functions.len() > 1 {
        name += &format!(", and {} on that line", units::counted(functions.len() as u64 - 1, "more function"));
    }
    annotation_of(scope, name, is_wanted, files)
}

fn of_file(session: &mut Session, scope: &Scope, ids: &[FileId]) -> Annotation {
    let in_file = |stack| file_of(scope, stack).is_some_and(|file| ids.contains(&file));
    let standings = Vec::from_iter(ids.iter().map(|&id| (id, session.file_for(id, None), session.fit(id))));
    let has_figures = |stack| {
        let frame = scope.frame(stack);
        // A stale text gets figures only on request, and then all of them.
        standings.iter().any(|(id, file, fit)| {
            frame.file == Some(*id) && (file.trust == Trust::Stale || !is_misplaced(fit.as_deref(), frame))
        })
    };
    let mut files = Vec::new();
    for costs in costs_of_lines(scope, has_figures).chunk_by(|a, b| a.file == b.file) {
        let id = costs[0].file;
        let lines = annotated_lines(session.text(id).as_ref().as_ref(), costs, None, None);
        files.push(AnnotatedFile { file: session.file_for(id, None), lines });
    }
    annotation_of(scope, scope.profile.files[ids[0]].path.clone(), in_file, files)
}

/// The functions of a name that are annotated, heaviest first.
pub(super) fn costliest_named(scope: &Scope, name: &str) -> Vec<(FunctionId, Tally)> {
    let wanted = scope.shape.paths.functions_meant(&scope.profile, &FunctionRef::Named(name.into()));
    let mut tallies = scope.tally_few(|stack| Some(function_of(scope, stack)).filter(|&function| wanted[function]));
    tallies.arrange_by(|a, b| b.1.total.weight.total_cmp(&a.1.total.weight));
    tallies.truncate(MOST_ANNOTATIONS);
    tallies
}

fn annotated_lines(
    text: Option<&SourceText>,
    costs: &[LineCost],
    definition: Option<u32>,
    asked: Option<u32>,
) -> Vec<AnnotatedLine> {
    let anchors: BTreeSet<u32> = costs.iter().map(|cost| cost.line).chain(definition).chain(asked).collect();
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
