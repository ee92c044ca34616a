//! One function in both versions: its text aligned, with the cost of each line before and after.

use super::{DetailsQuery, Query, Session, Source, Target};
use crate::analysis::comparison::Change;
use crate::analysis::{Filter, Order};
use crate::profile::{SideName, SourceFile, Trust};
use crate::source::{SourceText, Span};
use serde::{Deserialize, Serialize};
use similar::{Algorithm, DiffTag};

/// How far around a function's costliest line the two versions are aligned.
const REACH: u32 = 400;
const CONTEXT: usize = 4;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceChangeQuery {
    pub filter: Filter,
    pub target: Target,
    pub order: Order,
    pub shares: bool,
    pub most_lines: usize,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SourceChange {
    pub name: String,
    pub unit: String,
    /// Of this call path, with its callees.
    pub total: Option<Change>,
    /// Of the function, on all its call paths.
    pub own: Option<Change>,
    /// `None` where it has no file, or was not sampled.
    pub files: [Option<SourceFile>; 2],
    pub lines: Vec<ChangedLine>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChangedLine {
    /// `-` if it was removed, `+` if it was added, else a space.
    pub sign: char,
    /// Before and after.
    pub numbers: [Option<u32>; 2],
    pub costs: [Option<f64>; 2],
    pub spans: Vec<Span>,
}

/// The numbers of each line of two texts, in the order of a unified diff.
fn align(texts: [Option<(&SourceText, u32)>; 2]) -> Vec<[Option<u32>; 2]> {
    let [(old_first, old), (new_first, new)] = texts.map(|text| {
        let Some((text, centre)) = text else { return (1, Vec::new()) };
        let first = centre.saturating_sub(REACH).max(1);
        (
            first,
            (first..=text.line_count().min(centre.saturating_add(REACH))).map(|number| text.plain(number)).collect(),
        )
    });
    let mut rows = Vec::new();
    for (tag, old, new) in
        similar::capture_diff_slices(Algorithm::Patience, &old, &new).iter().map(similar::DiffOp::as_tag_tuple)
    {
        let (old, new) =
            (old.map(|index| Some(old_first + index as u32)), new.map(|index| Some(new_first + index as u32)));
        match tag {
            DiffTag::Equal => rows.extend(old.zip(new).map(<[_; 2]>::from)),
            _ => rows.extend(old.map(|old| [old, None]).chain(new.map(|new| [None, new]))),
        }
    }
    rows
}

impl Query for SourceChangeQuery {
    type Answer = Option<SourceChange>;

    fn answer(&self, session: &mut Session) -> Option<SourceChange> {
        let scope = session.scope(&self.filter.on_side(None));
        let changes = session.changes(&self.filter)?;
        let stack = scope.shape.paths.resolve(self.target.spot.stack)?;
        let details = |side| DetailsQuery {
            filter: self.filter.on_side(Some(side)),
            target: self.target,
            order: self.order,
            whole: false,
        };
        let sources = SideName::BOTH.map(|side| {
            details(side).answer(session).and_then(|details| Some((details.source?, details.scale.support.total)))
        });
        let texts = sources.each_ref().map(|source| source.as_ref().map(|(source, _)| session.text(source.id)));
        let text_of = |side: usize| texts[side].as_deref()?.as_ref().zip(sources[side].as_ref()?.0.line);
        let cost_of = |side: usize, number: Option<u32>| {
            let (source, whole): &(Source, f64) =
                sources[side].as_ref().filter(|(source, _)| source.file.trust != Trust::Stale)?;
            Some(source.cost_of(number?)?.total.weight * if self.shares { 100.0 / whole } else { 1.0 })
        };
        let rows = align([0, 1].map(text_of));
        let costs: Vec<_> = rows.iter().map(|numbers| [0, 1].map(|side| cost_of(side, numbers[side]))).collect();
        let is_centre =
            |row: usize| (0..2).any(|side| text_of(side).is_some_and(|(_, line)| rows[row][side] == Some(line)));
        let anchors: Vec<_> = (0..rows.len()).filter(|&row| costs[row] != [None; 2] || is_centre(row)).collect();
        let size = |row: usize| (costs[row][1].unwrap_or(0.0) - costs[row][0].unwrap_or(0.0)).abs();
        let shown = anchors.iter().max_by(|&&a, &&b| size(a).total_cmp(&size(b))).map_or(0..0, |&centre| {
            let (first, end) =
                (anchors[0].saturating_sub(CONTEXT), rows.len().min(anchors[anchors.len() - 1] + CONTEXT + 1));
            let start = centre.saturating_sub(self.most_lines / 2).min(end.saturating_sub(self.most_lines)).max(first);
            start..end.min(start + self.most_lines)
        });
        let line = |row: usize| {
            let spans = (0..2).rev().find_map(|side| Some(text_of(side)?.0.spans(rows[row][side]?)));
            let sign = match rows[row] {
                _ if text_of(0).and(text_of(1)).is_none() => ' ',
                [_, None] => '-',
                [None, _] => '+',
                _ => ' ',
            };
            ChangedLine { sign, numbers: rows[row], costs: costs[row], spans: spans.unwrap_or_default() }
        };
        let group = scope.shape.group_of(stack);
        Some(SourceChange {
            name: crate::text::clip(&scope.shape.groups[group].name, 4000).into(),
            unit: if self.shares { "percent".into() } else { scope.unit.clone() },
            total: self.target.tree.and_then(|_| changes.of_path(stack, self.shares)),
            own: changes.of_group(group, self.shares),
            files: sources.each_ref().map(|source| source.as_ref().map(|(source, _)| source.file.clone())),
            lines: shown.map(line).collect(),
        })
    }
}
