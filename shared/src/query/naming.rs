//! From what a person types to the functions or the file that they mean, and from a row back to such a text.

use super::report::place_of_group;
use super::{DrillRow, Session};
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::source::supply::{path_parts, shared_suffix};
use crate::text::{base_name, clip, printable, units};
use std::collections::BTreeMap;

const MOST_CANDIDATES: usize = 10;
/// A longer label is given by its start, if that tells it from the others.
const MOST_LABEL_CHARS: usize = 100;
/// How alike a name must be to one that was mistyped, as a share of their characters.
const LEAST_LIKENESS: f32 = 0.7;
/// Longer names are not searched for typing mistakes, since the work grows with the square of the length.
const MOST_TYPED_CHARS: usize = 60;

/// A text that means nothing in the profile, or several things.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unclear {
    pub message: String,
    /// Heaviest first.
    pub candidates: Vec<Candidate>,
    pub candidates_left_out: usize,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Candidate {
    /// A text that means just this one.
    pub text: String,
    /// Its total, as a share of one.
    pub share: f64,
}

impl std::fmt::Display for Unclear {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Unclear {}

impl Unclear {
    pub(super) fn plain(message: String) -> Self {
        Self { message, candidates: Vec::new(), candidates_left_out: 0 }
    }

    /// Each candidate has a weight.
    pub(super) fn among<T>(
        message: String,
        scope: &Scope,
        mut all: Vec<(T, f64)>,
        text_of: impl Fn(&T) -> String,
    ) -> Self {
        all.arrange_by(|a, b| b.1.total_cmp(&a.1));
        let candidate =
            |(item, weight): &(T, f64)| Candidate { text: text_of(item), share: scope.support.share(*weight) };
        Self {
            message,
            candidates: all.iter().take(MOST_CANDIDATES).map(candidate).collect(),
            candidates_left_out: all.len().saturating_sub(MOST_CANDIDATES),
        }
    }
}

/// The function that a stack is in, or the one that stands for it where generics are merged.
pub(super) fn function_of(scope: &Scope, stack: StackId) -> FunctionId {
    scope.shape.paths.canonical[scope.frame(stack).function]
}

/// `app.c:12` is a path and a line.
pub fn split_line(text: &str) -> (&str, Option<u32>) {
    match text.rsplit_once(':').map(|(path, line)| (path, line.parse())) {
        Some((path, Ok(line))) => (path, Some(line)),
        _ => (text, None),
    }
}

/// The sampled functions, each with one row.
struct Functions {
    scope: std::rc::Rc<Scope>,
    rows: std::rc::Rc<Vec<(GroupId, Tally)>>,
}

impl Functions {
    fn of(session: &mut Session, filter: &Filter) -> Self {
        let filter = filter.grouped_by(GroupBy::Function);
        Self { scope: session.scope(&filter), rows: session.groups(&filter) }
    }

    /// Heaviest first.
    fn matching(&self, accepts: impl Fn(&Group) -> bool) -> Vec<(GroupId, Tally)> {
        let mut found =
            Vec::from_iter(self.rows.iter().filter(|(id, _)| accepts(&self.scope.shape.groups[*id])).copied());
        found.arrange_by(|a, b| b.1.total.weight.total_cmp(&a.1.total.weight));
        found
    }

    /// What follows the `@` that tells a function from its namesakes.
    fn place_of(&self, group: &Group) -> String {
        let profile = &self.scope.profile;
        let (file, line) = place_of_group(&self.scope, group);
        let module = profile.functions[profile.frames[group.frame].function].module;
        let path = file.map(|id| &profile.files[id].path).or(module.map(|id| &profile.modules[id].path));
        let name = base_name(path.map_or("", String::as_str));
        line.map_or(name.into(), |line| format!("{name}:{line}"))
    }

    fn text_for(&self, id: GroupId) -> String {
        let own = &self.scope.shape.groups[id];
        let label = printable(&own.label);
        let clipped = clip(&label, MOST_LABEL_CHARS);
        if clipped != label && self.named(&clipped).len() == 1 {
            return clipped.into();
        }
        let is_alone = self.matching(|group| group.name == label || is_labelled(group, &label)).len() == 1;
        if is_alone && (label != "main" || self.named(&label).len() == 1) {
            label.into()
        } else {
            format!("{label}@{}", self.place_of(own))
        }
    }

    /// The first reading of the text that fits any function holds.
    fn named(&self, text: &str) -> Vec<(GroupId, Tally)> {
        let mut found = self.matching(|group| group.name == text);
        // A Rust program's `main` is a stub without source, which leads to the `main` that was written.
        if text == "main" && !found.is_empty() {
            found =
                self.matching(|group| group.name == text || group.kind == Kind::Mine && group.name.ends_with("::main"));
        }
        if found.is_empty() {
            found = self.matching(|group| is_labelled(group, text));
        }
        if found.is_empty()
            && let Some(start) = text.strip_suffix('…')
        {
            found = self.matching(|group| printable(&group.label).starts_with(start));
        }
        if found.is_empty()
            && let Some((name, place)) = text.rsplit_once('@')
        {
            let is_there = |own: &str| own == place || split_line(own).0 == place;
            found = self
                .matching(|group| (group.name == name || is_labelled(group, name)) && is_there(&self.place_of(group)));
        }
        if found.is_empty() {
            let profile = &self.scope.profile;
            let meant = self.scope.shape.paths.functions_meant(profile, &FunctionRef::Named(text.into()));
            found = self.matching(|group| meant[profile.frames[group.frame].function]);
        }
        found
    }

    fn unclear(&self, message: String, rows: Vec<(GroupId, Tally)>) -> Unclear {
        let weighed = rows.into_iter().map(|(id, tally)| (id, tally.total.weight)).collect();
        Unclear::among(message, &self.scope, weighed, |&id| self.text_for(id))
    }

    fn none_named(&self, text: &str) -> Unclear {
        let asked = clip(text, 200);
        if !functions_named(&self.scope.profile, text).is_empty() {
            return Unclear::plain(format!("{asked} has no samples, or the filters leave it none"));
        }
        let lower = text.to_lowercase();
        let mut similar = self.matching(|group| group.name.to_lowercase().contains(&lower));
        if similar.is_empty() && text.len() <= MOST_TYPED_CHARS {
            similar = self.matching(|group| is_mistyping_of(last_word(&lower), last_word(&group.label)));
        }
        if !similar.is_empty() {
            return self.unclear(format!("no sampled function is named {asked}. These come near:"), similar);
        }
        let with_own_cost = self.rows.iter().take(MOST_CANDIDATES).copied().collect();
        self.unclear(format!("no sampled function is named {asked}. The costliest are:"), with_own_cost)
    }
}

/// A label is typed as it was printed, which is without its control characters.
fn is_labelled(group: &Group, text: &str) -> bool {
    group.label == text || text.contains(char::REPLACEMENT_CHARACTER) && printable(&group.label) == text
}

/// Of `Lexer::next(int)`, `next`.
fn last_word(name: &str) -> &str {
    let before_parameters = name.split(['(', '<']).find(|part| !part.is_empty()).unwrap_or(name);
    before_parameters.rsplit([':', '.']).next().unwrap_or(name)
}

fn is_mistyping_of(typed: &str, word: &str) -> bool {
    if typed.len().abs_diff(word.len()) > 2 {
        return false;
    }
    let word = word.to_lowercase();
    let shared: usize = similar::capture_diff_slices(similar::Algorithm::Patience, typed.as_bytes(), word.as_bytes())
        .iter()
        .filter(|operation| operation.tag() == similar::DiffTag::Equal)
        .map(|operation| operation.old_range().len())
        .sum();
    shared as f32 >= LEAST_LIKENESS * typed.len().max(word.len()) as f32
}

/// What a text means.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Subject {
    /// Heaviest first, and at least one.
    Functions(Vec<FunctionId>),
    /// The rows of the file table that have one path. Each binary, and each version of the text, has its own.
    File(Vec<FileId>),
    Line(Vec<FileId>, u32),
}

/// Reads a text as a function: its name, the end of that, its label, or `LABEL@PLACE`. Failing that, as `PATH` or
/// `PATH:LINE`, where the path is the end of a recorded one, or the same file in another checkout.
pub fn subject(session: &mut Session, filter: &Filter, text: &str) -> Result<Subject, Unclear> {
    let functions = Functions::of(session, filter);
    let found = functions.named(text);
    if !found.is_empty() {
        return Ok(Subject::Functions(
            found.iter().map(|(_, tally)| function_of(&functions.scope, tally.stack)).collect(),
        ));
    }
    let (path, line) = split_line(text);
    let files = match files_at(&functions.scope, path)? {
        Some(files) => files,
        None if line.is_some() || path.contains(['/', '\\']) => return Err(no_such_file(&functions.scope, path)),
        None => return Err(functions.none_named(text)),
    };
    Ok(match line {
        Some(line) => Subject::Line(files, line),
        None => Subject::File(files),
    })
}

/// The functions that a subject takes in, heaviest first. There is at least one.
pub fn functions_in(session: &mut Session, filter: &Filter, subject: &Subject) -> Result<Vec<FunctionId>, Unclear> {
    let scope = session.scope(&filter.grouped_by(GroupBy::Function));
    match subject {
        Subject::Functions(functions) => Ok(functions.clone()),
        Subject::Line(files, line) => functions_on_line(&scope, files, *line),
        Subject::File(files) => {
            let in_file = |stack| file_of(&scope, stack).is_some_and(|file| files.contains(&file));
            let mut tallies = scope.tally_few(|stack| in_file(stack).then(|| function_of(&scope, stack)));
            tallies.arrange_by(|a, b| b.1.total.weight.total_cmp(&a.1.total.weight));
            Ok(tallies.into_iter().map(|(function, _)| function).collect())
        }
    }
}

/// The one function that a text means: by its name, or by one of its lines.
pub fn one_function(session: &mut Session, filter: &Filter, text: &str) -> Result<FunctionId, Unclear> {
    let subject = subject(session, filter, text)?;
    let meant = functions_in(session, filter, &subject)?;
    match meant[..] {
        [function] => Ok(function),
        _ => Err(several_functions(session, filter, text, &meant)),
    }
}

/// Lists the functions that one text means.
pub fn several_functions(session: &mut Session, filter: &Filter, text: &str, meant: &[FunctionId]) -> Unclear {
    let functions = Functions::of(session, filter);
    let meant = foldhash::HashSet::from_iter(meant);
    let rows = functions.rows.iter().filter(|(_, tally)| meant.contains(&function_of(&functions.scope, tally.stack)));
    let count = units::counted(meant.len() as u64, "function");
    functions.unclear(format!("{} means {count}. Give one of these:", clip(text, 200)), rows.copied().collect())
}

/// A text that means just one function.
pub fn text_for_function(session: &mut Session, filter: &Filter, function: FunctionId) -> String {
    let functions = Functions::of(session, filter);
    let scope = &functions.scope;
    let found = functions.rows.iter().find(|(_, tally)| function_of(scope, tally.stack) == function);
    found.map_or_else(|| scope.profile.function_name(function).into(), |&(id, _)| functions.text_for(id))
}

/// The same for the function of a row. `None` if the row is no code.
pub fn text_for_row(session: &mut Session, filter: &Filter, row: &DrillRow) -> Option<String> {
    let function = function_of(&session.scope(filter), row.spot?.stack);
    Some(text_for_function(session, filter, function))
}

/// As much of the end of a path as tells it from the profile's other files.
pub fn text_for_file(profile: &Profile, path: &str) -> String {
    let others =
        profile.files.rows().iter().filter(|other| other.path != path && base_name(&other.path) == base_name(path));
    let shared = others.map(|other| shared_suffix(&other.path, path)).max().unwrap_or(0);
    let parts = path_parts(path);
    if shared + 1 >= parts.len() { path.into() } else { parts[parts.len() - shared - 1..].join("/") }
}

pub(super) fn file_of(scope: &Scope, stack: StackId) -> Option<FileId> {
    let frame = scope.frame(stack);
    frame.file.or(scope.profile.functions[frame.function].file)
}

/// The total of each sampled file that `accepts` takes, by path.
fn sampled_files(scope: &Scope, accepts: impl Fn(&str) -> bool) -> Vec<(&str, f64)> {
    let files = &scope.profile.files;
    let mut first_with_path = BTreeMap::new();
    let firsts: Table<FileId, Option<FileId>> = files
        .iter()
        .map(|(id, file)| accepts(&file.path).then(|| *first_with_path.entry(&file.path).or_insert(id)))
        .collect();
    let tallies = scope.tally_few(|stack| firsts[file_of(scope, stack)?]);
    tallies.into_iter().map(|(file, tally)| (&*files[file].path, tally.total.weight)).collect()
}

/// `None` if no sampled file has that base name.
fn files_at(scope: &Scope, path: &str) -> Result<Option<Vec<FileId>>, Unclear> {
    let namesakes = sampled_files(scope, |other| base_name(other) == base_name(path));
    let nearness = |other: &str| (other == path, shared_suffix(other, path));
    let Some(nearest) = namesakes.iter().map(|(other, _)| nearness(other)).max() else { return Ok(None) };
    let best = Vec::from_iter(namesakes.iter().filter(|(other, _)| nearness(other) == nearest).copied());
    // An absolute path may be in another checkout. A relative one that names other folders is another file.
    let is_absolute = path.starts_with('/') || path.get(1..2) == Some(":");
    let is_whole = |other: &str| nearest.1 == path_parts(path).len().min(path_parts(other).len());
    match best[..] {
        [(found, _)] if is_absolute || is_whole(found) => {
            Ok(Some(scope.profile.files.iter().filter(|(_, file)| file.path == found).map(|(id, _)| id).collect()))
        }
        [_] => Err(list_files(format!("no sampled file is at {path}. These have its name:"), scope, namesakes)),
        _ => Err(list_files(format!("{path} means {} files. Give one of these:", best.len()), scope, best)),
    }
}

fn list_files(message: String, scope: &Scope, files: Vec<(&str, f64)>) -> Unclear {
    Unclear::among(message, scope, files, |path| text_for_file(&scope.profile, path))
}

fn no_such_file(scope: &Scope, path: &str) -> Unclear {
    let files = sampled_files(scope, |_| true);
    let path = clip(path, 200);
    if files.is_empty() {
        return Unclear::plain(format!("no sampled function is named {path}, and this profile names no source files"));
    }
    list_files(format!("no sampled file or function is named {path}. The costliest files are:"), scope, files)
}

/// Those that have a cost on a line, or else the innermost whose definition and costly lines are around it.
pub(super) fn functions_on_line(scope: &Scope, files: &[FileId], line: u32) -> Result<Vec<FunctionId>, Unclear> {
    let places = scope.tally_few(|stack| {
        file_of(scope, stack).filter(|file| files.contains(file))?;
        Some((function_of(scope, stack), scope.frame(stack).line.map(Line::get)))
    });
    let mut on_line = Vec::from_iter(places.iter().filter(|((_, own), _)| *own == Some(line)));
    on_line.arrange_by(|a, b| b.1.total.weight.total_cmp(&a.1.total.weight));
    if !on_line.is_empty() {
        return Ok(on_line.into_iter().map(|((function, _), _)| *function).collect());
    }

    let mut extents = BTreeMap::<FunctionId, (u32, u32)>::new();
    for &((id, costly), _) in &places {
        let function = &scope.profile.functions[id];
        let definition = function.line.filter(|_| function.file.is_some_and(|file| files.contains(&file)));
        for number in costly.into_iter().chain(definition.map(Line::get)) {
            let (first, last) = extents.entry(id).or_insert((number, number));
            *first = number.min(*first);
            *last = number.max(*last);
        }
    }
    extents.retain(|_, (first, last)| (*first..=*last).contains(&line));
    if let Some(innermost) = extents.values().map(|(first, _)| *first).max() {
        return Ok(extents.into_iter().filter(|(_, (first, _))| *first == innermost).map(|(id, _)| id).collect());
    }

    let name = text_for_file(&scope.profile, &scope.profile.files[files[0]].path);
    let lines = lines::of_all_paths(scope, |stack| scope.frame(stack).file.is_some_and(|file| files.contains(&file)));
    if lines.is_empty() {
        return Err(Unclear::plain(format!("the profile gives no lines of {name}. Give a function's name")));
    }
    let mut nearest = Vec::from_iter(lines.iter().map(|cost| (cost.line, cost.total.weight)));
    nearest.arrange_by_key(|(other, _)| other.abs_diff(line));
    nearest.truncate(MOST_CANDIDATES / 2);
    let message = format!("no sample is on or around line {line} of {name}. The nearest lines that have some are:");
    Err(Unclear::among(message, scope, nearest, |number| format!("{name}:{number}")))
}
