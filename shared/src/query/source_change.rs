//! One function in both versions: its text aligned, with the cost of each line before and after.

use super::annotate::costliest_named;
use super::naming::function_of;
use super::{DetailsQuery, MOST_ANNOTATIONS, Query, Session, Source, Target};
use crate::analysis::comparison::Change;
use crate::analysis::{Filter, Order, Spot};
use crate::profile::{FunctionId, Line, SideName, SourceFile, Trust};
use crate::sorting::Arrange;
use crate::source::{Alignment, SourceText, Span};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

const CONTEXT: usize = 4;
/// How many lines of the changes outside a function are given.
const MOST_LINES_ELSEWHERE: usize = 6;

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

/// A [`SourceChange`], and what its lines leave out.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FunctionChange {
    pub source: SourceChange,
    /// The indexes of the lines before which some are skipped.
    pub gaps: Vec<usize>,
    /// Changed lines of the function for which there was no room.
    pub changes_left_out: usize,
    /// The changed lines of the file's other parts that are nearest to the function, in order.
    pub elsewhere: Vec<ChangedLine>,
    pub more_elsewhere: usize,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FunctionChangeQuestion {
    pub query: SourceChangeQuery,
    /// Whether a stale file gets figures too.
    pub trusts_stale: bool,
}

impl Query for SourceChangeQuery {
    type Answer = Option<SourceChange>;

    fn answer(&self, session: &mut Session) -> Option<SourceChange> {
        FunctionChangeQuestion { query: self.clone(), trusts_stale: false }.answer(session).map(|found| found.source)
    }
}

/// The function on one side.
struct Version {
    source: Source,
    text: Rc<Option<SourceText>>,
    /// What a weight is multiplied by. `None` if its lines get no figures.
    scale: Option<f64>,
}

struct Versions {
    sides: [Option<Version>; 2],
    alignment: Rc<Alignment>,
}

impl FunctionChangeQuestion {
    pub fn answer(&self, session: &mut Session) -> Option<FunctionChange> {
        let SourceChangeQuery { filter, target, shares, most_lines, .. } = &self.query;
        let scope = session.scope(&filter.on_side(None));
        let changes = session.changes(filter)?;
        let stack = scope.shape.paths.resolve(target.spot.stack)?;
        let sides = SideName::BOTH.map(|side| self.version(session, side));
        let files = sides.each_ref().map(|side| side.as_ref().map(|side| side.source.id));
        let versions = Versions { sides, alignment: session.alignment(files) };

        let function = &scope.profile.functions[scope.frame(stack).function];
        // Matched functions are one, which has the place of the newer.
        let side_of_definition = (0..2).rev().find(|&side| files[side].is_some() && files[side] == function.file);
        let extent = versions.extent(side_of_definition.zip(function.line.map(Line::get)));
        let shown = Vec::from_iter(versions.choose(extent.clone(), *most_lines));
        let changed = Vec::from_iter((0..versions.alignment.rows.len()).filter(|&row| versions.is_changed(row)));
        let (inside, mut outside): (Vec<_>, Vec<_>) = changed.into_iter().partition(|row| extent.contains(row));
        outside.retain(|&row| !versions.text_of(row).trim().is_empty());
        let more_elsewhere = outside.len().saturating_sub(MOST_LINES_ELSEWHERE);
        outside.arrange_by_key(|&row| row.abs_diff(row.clamp(extent.start, extent.end)));
        outside.truncate(MOST_LINES_ELSEWHERE);
        outside.sort_unstable();

        let group = scope.shape.group_of(stack);
        let source = SourceChange {
            name: crate::text::clip(&scope.shape.groups[group].name, 4000).into(),
            unit: if *shares { "percent".into() } else { scope.unit.clone() },
            total: target.tree.and_then(|_| changes.of_path(stack, *shares)),
            own: changes.of_group(group, *shares),
            files: versions.sides.each_ref().map(|side| side.as_ref().map(|side| side.source.file.clone())),
            lines: shown.iter().map(|&row| versions.line(row)).collect(),
        };
        Some(FunctionChange {
            source,
            gaps: (1..shown.len()).filter(|&index| shown[index] > shown[index - 1] + 1).collect(),
            changes_left_out: inside.iter().filter(|row| shown.binary_search(row).is_err()).count(),
            elsewhere: outside.iter().map(|&row| versions.line(row)).collect(),
            more_elsewhere,
        })
    }

    fn version(&self, session: &mut Session, side: SideName) -> Option<Version> {
        let SourceChangeQuery { filter, target, order, shares, .. } = &self.query;
        let query = DetailsQuery { filter: filter.on_side(Some(side)), target: *target, order: *order, whole: false };
        let details = query.answer(session)?;
        let source = details.source?;
        let scale = if *shares { 100.0 / details.scale.support.total } else { 1.0 };
        let has_figures = self.trusts_stale || source.file.trust != Trust::Stale;
        Some(Version { text: session.text(source.id), scale: has_figures.then_some(scale), source })
    }
}

impl Versions {
    fn text(&self, side: usize) -> Option<&SourceText> {
        self.sides[side].as_ref()?.text.as_ref().as_ref()
    }

    fn is_changed(&self, row: usize) -> bool {
        self.text(0).is_some() && self.text(1).is_some() && self.alignment.is_changed(row)
    }

    fn spans(&self, row: usize) -> Vec<Span> {
        let numbers = self.alignment.rows[row];
        (0..2).rev().find_map(|side| Some(self.text(side)?.spans(numbers[side]?))).unwrap_or_default()
    }

    fn text_of(&self, row: usize) -> String {
        self.spans(row).into_iter().map(|span| span.text).collect()
    }

    fn costs(&self, row: usize) -> [Option<f64>; 2] {
        [0, 1].map(|side| {
            let version = self.sides[side].as_ref()?;
            Some(version.source.cost_of(self.alignment.rows[row][side]?)?.total.weight * version.scale?)
        })
    }

    fn line(&self, row: usize) -> ChangedLine {
        let numbers = self.alignment.rows[row];
        let sign = match numbers {
            _ if !self.is_changed(row) => ' ',
            [_, None] => '-',
            _ => '+',
        };
        ChangedLine { sign, numbers, costs: self.costs(row), spans: self.spans(row) }
    }

    /// The rows that have a cost, or that stand for the function where none has.
    fn anchors(&self) -> BTreeSet<usize> {
        let mut rows = BTreeSet::new();
        for (side, version) in self.sides.iter().enumerate() {
            let Some(Version { source, .. }) = version else { continue };
            let lines = source.costs.iter().map(|cost| cost.line).chain(source.line);
            rows.extend(lines.filter_map(|line| self.alignment.row_of(side, line)));
        }
        rows
    }

    /// The function's rows, from its definition, which is a side and a line, to where its indentation ends. Where that
    /// is misjudged, a change is listed with those elsewhere in the file.
    fn extent(&self, definition: Option<(usize, u32)>) -> Range<usize> {
        let anchors = self.anchors();
        let Some((&first, &last)) = anchors.first().zip(anchors.last()) else { return 0..0 };
        let count = self.alignment.rows.len();
        let Some(opening) = definition.and_then(|(side, line)| self.alignment.row_of(side, line)) else {
            return first.saturating_sub(CONTEXT)..count.min(last + CONTEXT + 1);
        };
        let indent_of = |text: &str| text.len() - text.trim_start().len();
        let own_indent = indent_of(&self.text_of(opening));
        let past_costs = last.max(opening) + 1;
        let mut end = past_costs;
        for row in past_costs..count {
            let text = self.text_of(row);
            let code = text.trim_start();
            if code.is_empty() || code.starts_with(['#', '{', ')']) {
                continue;
            }
            let is_inside = indent_of(&text) > own_indent;
            if is_inside || code.starts_with('}') || code == "end" {
                end = row + 1;
            }
            if !is_inside {
                break;
            }
        }
        // The old form of a changed definition stands just above the new one.
        let mut start = first.min(opening);
        while start > 0 && self.is_changed(start) && self.is_changed(start - 1) {
            start -= 1;
        }
        start..end
    }

    /// As many rows as there is room for: the line whose cost changed most, then the changed lines, then the other
    /// costly ones, and then what lies around those, and the definition.
    fn choose(&self, extent: Range<usize>, most: usize) -> BTreeSet<usize> {
        let growth = |row: usize| {
            let [before, after] = self.costs(row).map(Option::unwrap_or_default);
            (after - before).abs()
        };
        let mut costly = Vec::from_iter(self.anchors());
        costly.arrange_by(|&a, &b| growth(b).total_cmp(&growth(a)));
        let Some(&centre) = costly.first() else { return BTreeSet::new() };
        let mut changed = Vec::from_iter(extent.clone().filter(|&row| self.is_changed(row)));
        changed.arrange_by_key(|row| row.abs_diff(centre));

        let mut wanted = [&[centre], &changed[..], &costly].concat();
        let key_rows = BTreeSet::from_iter(wanted.iter().copied());
        let distance = |row: usize| {
            let neighbours = key_rows.range(..row).next_back().into_iter().chain(key_rows.range(row..).next());
            neighbours.map(|key_row| key_row.abs_diff(row)).min()
        };
        let is_near = |&row: &usize| row == extent.start || distance(row).is_some_and(|distance| distance <= CONTEXT);
        let mut rest = Vec::from_iter(extent.clone().filter(is_near));
        rest.arrange_by_key(|&row| distance(row));
        wanted.extend(rest);

        let mut chosen = BTreeSet::new();
        for row in wanted {
            if chosen.len() < most {
                chosen.insert(row);
            }
        }
        chosen
    }
}

/// Both versions of each function of a name, the heaviest first. Empty if the profile is no comparison.
pub fn annotate_change(session: &mut Session, filter: &Filter, name: &str, trusts_stale: bool) -> Vec<FunctionChange> {
    let functions =
        Vec::from_iter(costliest_named(&session.scope(filter), name).into_iter().map(|(function, _)| function));
    annotate_changes_of(session, filter, &functions, trusts_stale)
}

/// The same of the first few of some functions.
pub fn annotate_changes_of(
    session: &mut Session,
    filter: &Filter,
    functions: &[FunctionId],
    trusts_stale: bool,
) -> Vec<FunctionChange> {
    const MOST_LINES: usize = 200;
    let scope = session.scope(filter);
    let functions = &functions[..functions.len().min(MOST_ANNOTATIONS)];
    let mut tallies =
        scope.tally_few(|stack| functions.iter().position(|&function| function == function_of(&scope, stack)));
    tallies.arrange_by_key(|&(position, _)| position);

    let mut found = Vec::new();
    for (_, tally) in tallies {
        let query = SourceChangeQuery {
            filter: filter.clone(),
            target: Target { spot: Spot::at(tally.stack), tree: None },
            order: Order::default(),
            shares: false,
            most_lines: MOST_LINES,
        };
        found.extend(FunctionChangeQuestion { query, trusts_stale }.answer(session));
    }
    found
}
