//! How far a file's text can be trusted for one function. It is worked out whenever a profile is read.

use super::Session;
use crate::analysis::GroupBy;
use crate::analysis::lines::LineCost;
use crate::profile::*;
use crate::source::supply::{self, is_judged_by_function};
use crate::source::{Fit, Landmarks};
use std::rc::Rc;

impl Session {
    /// `None` where the file's own trust holds for all its functions.
    pub(super) fn fit(&mut self, id: FileId) -> Option<Rc<Fit>> {
        let file = &self.profile.files[id];
        if !is_judged_by_function(file) {
            return None;
        }
        if !self.fits.contains_key(&id) {
            let bytes = self.profile.source_bytes(file.content.as_ref()?)?;
            self.fits.insert(id, Rc::new(Landmarks::of_file(&self.profile, id).judge(&bytes)));
        }
        self.fits.get(&id).cloned()
    }

    /// Leaves out the lines that a function cannot have run, though its text is the right one.
    pub(super) fn without_strays(&mut self, function: FunctionId, mut lines: Vec<LineCost>) -> Vec<LineCost> {
        lines.retain(|cost| {
            self.fit(cost.file).is_none_or(|fit| fit.has_moved(function) || !fit.is_stray(function, cost.line))
        });
        lines
    }

    /// A file, with the trust and the evidence that hold for one function in it, or else for all.
    pub(super) fn file_for(&mut self, id: FileId, function: Option<FunctionId>) -> SourceFile {
        let file = self.profile.files[id].clone();
        match (self.fit(id), function) {
            (Some(fit), Some(function)) => supply::as_it_stands(file, &fit.of(function), fit.has_misfits()),
            (Some(fit), None) => supply::as_it_stands(file, &fit.of_whole(), fit.has_misfits()),
            (None, _) => file,
        }
    }
}

/// The function that a frame stands for, unless it is shown as a part of a file or a module.
pub(super) fn function_shown(frame: &Frame, group_by: GroupBy) -> Option<FunctionId> {
    matches!(group_by, GroupBy::Function | GroupBy::Line).then_some(frame.function)
}

/// Whether a frame's line gets no figure, since it is not the line that ran.
pub(super) fn is_misplaced(fit: Option<&Fit>, frame: &Frame) -> bool {
    let is_stray = |fit: &Fit| frame.line.is_some_and(|line| fit.is_stray(frame.function, line.get()));
    fit.is_some_and(|fit| fit.has_moved(frame.function) || is_stray(fit))
}
