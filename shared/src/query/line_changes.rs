//! A comparison's table with a row for each line. A line is followed to where an edit has moved it.

use super::{ChangeRow, ComparisonQuery, Session};
use crate::analysis::{GroupBy, Scope};
use crate::profile::*;
use crate::text::base_name;
use foldhash::HashMap;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct LineChange {
    #[serde(flatten)]
    pub row: ChangeRow,
    /// Its number after. `None` if it was removed, or is not known.
    pub line: Option<u32>,
    /// Its number before, if it had a cost there.
    pub line_before: Option<u32>,
    /// `None` where the text is missing, or may not be what ran.
    pub text: Option<String>,
    pub source: Trust,
}

#[non_exhaustive]
pub struct LineChanges {
    pub rows: Vec<LineChange>,
    pub rows_left_out: usize,
    pub caveat: Option<Caveat>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    function: FunctionId,
    file: Option<FileId>,
    line: Option<u32>,
}

impl Place {
    fn of(scope: &Scope, stack: StackId) -> Self {
        let frame = scope.frame(stack);
        let line = frame.line.map(Line::get);
        Self { function: scope.shape.paths.canonical[frame.function], file: line.and(frame.file), line }
    }
}

/// `None` if the profile is no comparison.
pub fn line_changes(session: &mut Session, query: &ComparisonQuery) -> Option<LineChanges> {
    let mut filter = query.filter.on_side(None);
    filter.shape.group_by = GroupBy::Line;
    let scope = session.scope(&filter);
    let changes = session.changes(&filter)?;
    let name_of = |file: FileId| base_name(&scope.profile.files[file].path);

    let separate = changes.rows(false);
    let mut newer_files = HashMap::default();
    for &(stack, _) in separate.iter().filter(|(_, change)| change.after > 0.0) {
        let place = Place::of(&scope, stack);
        newer_files.extend(place.file.map(|file| ((place.function, name_of(file)), file)));
    }
    // Nearly every profile has a little time in a library that has no text.
    let least_noted = changes.total(false).before / 100.0;
    let mut matched_by_number = BTreeSet::new();
    let mut moves = HashMap::<Place, Place>::default();
    let mut lines_before = HashMap::default();
    for &(stack, change) in separate.iter().filter(|(_, change)| change.before > 0.0) {
        let place = Place::of(&scope, stack);
        let mut now = place;
        if let Some((old, line)) = place.file.zip(place.line)
            && let Some(&new) = newer_files.get(&(place.function, name_of(old)))
        {
            if !has_sound_text(session, place.function, old) || !has_sound_text(session, place.function, new) {
                if change.before > least_noted {
                    matched_by_number.insert(name_of(old));
                }
                now.file = Some(new);
            } else if let Some(line) = session.alignment([Some(old), Some(new)]).line_after(line) {
                now = Place { file: Some(new), line: Some(line), ..place };
            }
        }
        moves.insert(place, now);
        lines_before.insert(now, place.line);
    }
    let place_now = |stack| {
        let place = Place::of(&scope, stack);
        moves.get(&place).copied().unwrap_or(place)
    };

    let mut joined = changes.joined_rows(query.shares, place_now);
    let count = joined.len();
    query.keep_largest(&mut joined);
    let mut rows = Vec::new();
    for (stack, change) in joined {
        let Place { function, file, line } = place_now(stack);
        let mut row = ChangeRow::of_stack(&scope, stack, change);
        if let Some(own_line) = scope.frame(stack).line {
            let suffix = format!(":{own_line}");
            for name in [&mut row.function, &mut row.label] {
                name.truncate(name.len() - suffix.len());
            }
        }
        row.file = file.map(|file| scope.profile.files[file].path.clone()).or(row.file);
        let is_in_newer = file.is_some_and(|file| newer_files.get(&(function, name_of(file))) == Some(&file));
        let mut text = None;
        if let Some((file, line)) = file.zip(line)
            && has_sound_text(session, function, file)
        {
            text = session.text(file).as_ref().as_ref().map(|text| text.plain(line).trim().into());
        }
        let line_before = lines_before.get(&Place { function, file, line }).copied().flatten();
        let source = file.map_or(Trust::Missing, |file| session.file_for(file, Some(function)).trust);
        rows.push(LineChange { row, line: if is_in_newer { line } else { None }, line_before, text, source });
    }
    let names = Vec::from_iter(matched_by_number).join(", ");
    let message = format!("A side lacks the text of these files, so their lines are matched by number: {names}.");
    let caveat = (!names.is_empty()).then(|| Caveat::of(CaveatKind::LinesUnmatched, message));
    Some(LineChanges { rows_left_out: count - rows.len(), rows, caveat })
}

fn has_sound_text(session: &mut Session, function: FunctionId, file: FileId) -> bool {
    session.profile.files[file].content.is_some() && session.file_for(file, Some(function)).trust != Trust::Stale
}
