//! A profile's figures on the text in an editor, which may be in another checkout, and goes on changing.

use super::Session;
use super::naming::{file_of, function_of};
use super::standing::is_misplaced;
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::source::supply::{self, Accepted, path_parts, shared_suffix};
use crate::source::{Alignment, Fit, Landmarks, SourceText};
use crate::text::{base_name, names};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A file at another path is taken for a recorded one if it still has this share of its lines.
const LEAST_LIKENESS: f64 = 0.5;

/// The figures of one file, by the lines of the text that was built.
#[non_exhaustive]
pub struct FileFigures {
    /// The recorded path, with the trust and the evidence that hold for the figures below.
    pub file: SourceFile,
    /// In order.
    pub lines: Vec<LineFigures>,
    pub functions: Vec<FunctionFigures>,
    /// How many functions have no figures, since the text is not theirs.
    pub functions_moved: usize,
    built: Rc<Option<SourceText>>,
}

#[non_exhaustive]
pub struct LineFigures {
    pub line: u32,
    pub own: Cost,
    pub total: Cost,
    /// An index into [`FileFigures::functions`]: the costliest of those that ran this line.
    pub function: Option<usize>,
}

/// One function of the text. The profile can have several instances of it.
#[non_exhaustive]
pub struct FunctionFigures {
    pub label: String,
    /// Its definition, or else its first line that ran.
    pub line: u32,
    pub own: Cost,
    pub total: Cost,
    pub instances: Vec<FunctionId>,
}

/// What a profile has for a text.
#[non_exhaustive]
pub enum Placement {
    Figures(Box<FileFigures>),
    /// It has samples in that file, but their lines are not known to be this text's. A sentence says why.
    Refused(String),
    Unsampled,
}

/// Where each line of the built text is now.
pub struct Moves(Alignment);

impl Moves {
    /// `None` if the line was changed or removed.
    pub fn line_now(&self, built: u32) -> Option<u32> {
        self.0.rows[self.0.row_of(0, built)?][1]
    }

    /// `None` if the line is new or was changed.
    pub fn line_built(&self, now: u32) -> Option<u32> {
        self.0.rows[self.0.row_of(1, now)?][0]
    }
}

impl FileFigures {
    pub fn follow(&self, text: &str) -> Moves {
        Moves(Alignment::new([self.built.as_ref().as_ref(), Some(&SourceText::new("", text.as_bytes()))]))
    }

    /// Finds the recorded file that a text is a version of. `is_elsewhere` tells of a recorded path whether some other
    /// file of the checkout is nearer to it. Then only the very text that was built gets its figures.
    pub fn place(
        session: &mut Session,
        filter: &Filter,
        path: &str,
        text: &str,
        is_elsewhere: &dyn Fn(&str) -> bool,
    ) -> Placement {
        let scope = session.scope(&filter.grouped_by(GroupBy::Function));
        let files = &scope.profile.files;
        let is_namesake = files.map(|file| base_name(&file.path) == base_name(path));
        if !is_namesake.rows().contains(&true) {
            return Placement::Unsampled;
        }
        let mut sampled = scope.tally_few(|stack| file_of(&scope, stack).filter(|&file| is_namesake[file]));
        sampled.arrange_by(|a, b| b.1.total.weight.total_cmp(&a.1.total.weight));

        let buffer = SourceText::new("", text.as_bytes());
        let mut matches = Vec::new();
        for (id, _) in sampled {
            let file = &files[id];
            let likeness = match (&*session.text(id), &file.checksum) {
                (_, Some(checksum)) if checksum.matching_form(text.as_bytes()).is_some() => Some(1.0),
                (Some(built), _) => Some(Alignment::new([Some(built), Some(&buffer)]).likeness()),
                (None, _) => None,
            };
            let shared = shared_suffix(&file.path, path);
            let is_same_path = path_parts(&file.path) == path_parts(path);
            let is_taken = match likeness {
                _ if is_same_path => true,
                Some(1.0) => true,
                _ if is_elsewhere(&file.path) => false,
                Some(likeness) => likeness >= LEAST_LIKENESS,
                None => Landmarks::of_file(&scope.profile, id).judge(text.as_bytes()).has_support(),
            };
            if is_taken {
                matches.push((id, is_same_path, shared, likeness.unwrap_or(0.0)));
            }
        }
        matches.arrange_by(|a, b| (b.1, b.2).cmp(&(a.1, a.2)).then(b.3.total_cmp(&a.3)));
        match matches.first() {
            Some(&(id, ..)) => Self::of_file(session, &scope, id, text),
            None => Placement::Unsampled,
        }
    }

    fn of_file(session: &mut Session, scope: &Scope, id: FileId, text: &str) -> Placement {
        let mut file = scope.profile.files[id].clone();
        let mut fit = session.fit(id);
        let mut built = session.text(id);
        if built.is_none() || file.trust == Trust::Stale && fit.is_none() {
            // Only a checksum can clear a file that is known to have changed after the build.
            if built.is_some() && file.checksum.is_none() {
                return Placement::Refused(file.evidence);
            }
            let accepted = match Accepted::insisted(&scope.profile, id, text.as_bytes(), "the editor's text") {
                Ok(accepted) if file.checksum.is_some() && accepted.trust == Trust::Stale => {
                    let reason = "The profile lacks the text that was built, and this one differs from its checksum.";
                    return Placement::Refused(reason.into());
                }
                Ok(accepted) => accepted,
                Err(reason) => {
                    return Placement::Refused(format!("The profile lacks its text, and this one {reason}."));
                }
            };
            if file.checksum.is_none() {
                fit = Some(Rc::new(Landmarks::of_file(&scope.profile, id).judge(text.as_bytes())));
            }
            file.trust = accepted.trust;
            file.evidence = accepted.evidence;
            built = Rc::new(Some(SourceText::new("", text.as_bytes())));
        }
        if let Some(fit) = &fit {
            // The functions that have moved get no figures, so the rest are as good as in a text that fits.
            let standing = if fit.has_misfits() { crate::source::Standing::Fits } else { fit.of_whole() };
            file = supply::as_it_stands(file, &standing, fit.has_misfits());
        }
        let mut figures = Self { file, lines: Vec::new(), functions: Vec::new(), functions_moved: 0, built };
        figures.add_up(scope, id, fit.as_deref());
        Placement::Figures(Box::new(figures))
    }

    fn add_up(&mut self, scope: &Scope, id: FileId, fit: Option<&Fit>) {
        let profile = &scope.profile;
        let chosen = &profile.files[id];
        let is_twin = profile.files.map(|file| file.path == chosen.path && file.content == chosen.content);
        let in_file = |stack| file_of(scope, stack).is_some_and(|file| is_twin[file]);
        let line_of = |stack| {
            let frame = scope.frame(stack);
            frame.line.filter(|_| in_file(stack) && !is_misplaced(fit, frame)).map(Line::get)
        };

        let mut places = scope.tally_few(|stack| in_file(stack).then(|| (function_of(scope, stack), line_of(stack))));
        let mut first_lines = BTreeMap::<FunctionId, Option<u32>>::new();
        for &((function, line), _) in &places {
            let first = first_lines.entry(function).or_default();
            *first = first.iter().copied().chain(line).min();
        }
        let mut instances = BTreeMap::<(u32, String), Vec<FunctionId>>::new();
        for (function, first_line) in first_lines {
            let Function { file, line, .. } = profile.functions[function];
            if fit.is_some_and(|fit| fit.has_moved(function)) {
                self.functions_moved += 1;
            } else if file.is_none_or(|file| is_twin[file])
                && let Some(line) = line.map(Line::get).or(first_line)
            {
                instances.entry((line, names::generic(profile.function_name(function)))).or_default().push(function);
            }
        }

        let mut index_of = HashMap::default();
        for (index, ((line, name), instances)) in instances.into_iter().enumerate() {
            index_of.extend(instances.iter().map(|&function| (function, index)));
            let nothing = Cost::default();
            self.functions.push(FunctionFigures {
                label: names::short(&name),
                line,
                own: nothing,
                total: nothing,
                instances,
            });
        }
        for (index, tally) in scope.tally_few(|stack| index_of.get(&function_of(scope, stack)).copied()) {
            self.functions[index].own = tally.own;
            self.functions[index].total = tally.total;
        }

        places.arrange_by(|a, b| a.1.total.weight.total_cmp(&b.1.total.weight));
        let costliest_on = HashMap::from_iter(places.iter().map(|&((function, line), _)| (line, function)));
        for (line, tally) in scope.tally_few(line_of) {
            let function = index_of.get(&costliest_on[&Some(line)]).copied();
            self.lines.push(LineFigures { line, own: tally.own, total: tally.total, function });
        }
        self.lines.arrange_by_key(|figures| figures.line);
    }
}
