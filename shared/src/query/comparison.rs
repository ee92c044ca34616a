//! A comparison as a whole: its verdict, and its table of changes.

use super::{MetricName, Query, Session};
use crate::analysis::comparison::{self, Change, Headline, Judgement, Verdict};
use crate::analysis::{Filter, Scope, Spot};
use crate::profile::*;
use crate::sorting::Arrange;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ComparisonQuery {
    pub filter: Filter,
    pub shares: bool,
    pub threshold_percent: Option<f64>,
    /// Keeps this many rows: those beyond noise first, then by the size of their change.
    pub most_rows: Option<usize>,
}

/// What `diff --json` prints.
#[derive(Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub verdict: Verdict,
    pub message: String,
    pub threshold_percent: f64,
    pub record_times_more: Option<f64>,
    pub metric: MetricName,
    pub sides: [Side; 2],
    pub caveats: Vec<Caveat>,
    pub total: ChangeRow,
    pub rows: Vec<ChangeRow>,
    pub rows_left_out: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangeRow {
    pub function: String,
    pub file: Option<String>,
    pub before: f64,
    pub after: f64,
    pub noise: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub significant: bool,
    pub label: String,
    pub spot: Option<Spot>,
}

impl ChangeRow {
    fn new(function: &str, label: &str, change: Change) -> Self {
        let Change { before, after, noise } = change;
        let (interval, significant) = (change.interval(), change.is_significant());
        Self {
            function: function.into(),
            file: None,
            before,
            after,
            noise,
            interval,
            significant,
            label: label.into(),
            spot: None,
        }
    }

    pub(super) fn of_stack(scope: &Scope, stack: StackId, change: Change) -> Self {
        let group = &scope.shape.groups[scope.shape.group_of(stack)];
        let frame = scope.frame(stack);
        let file = scope.profile.functions[frame.function].file.or(frame.file);
        let file = file.map(|file| scope.profile.files[file].path.clone());
        Self { file, spot: Some(Spot::at(stack)), ..Self::new(&group.name, &group.label, change) }
    }

    pub fn change(&self) -> Change {
        Change { before: self.before, after: self.after, noise: self.noise }
    }
}

impl ComparisonQuery {
    pub(super) fn keep_largest(&self, rows: &mut Vec<(StackId, Change)>) {
        let Some(most) = self.most_rows else { return };
        rows.arrange_by(|(_, a), (_, b)| {
            b.is_significant().cmp(&a.is_significant()).then(b.growth().abs().total_cmp(&a.growth().abs()))
        });
        rows.truncate(most);
        // The worst come first. Within noise, a large fall says more than a small rise.
        let beyond_noise = rows.partition_point(|(_, change)| change.is_significant());
        rows[..beyond_noise].arrange_by(|(_, a), (_, b)| b.growth().total_cmp(&a.growth()));
    }
}

/// The answer that a comparison leads with.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct HeadlineQuestion(pub ComparisonQuery);

impl HeadlineQuestion {
    /// `None` if the profile is no comparison.
    pub fn answer(&self, session: &mut Session) -> Option<Headline> {
        let ComparisonQuery { filter, threshold_percent, .. } = &self.0;
        let scope = session.scope(&filter.on_side(None));
        let changes = session.changes(filter)?;
        Some(Headline::of(&scope, &changes, threshold_percent.unwrap_or(comparison::DEFAULT_THRESHOLD_PERCENT)))
    }
}

impl Query for ComparisonQuery {
    /// `None` if the profile is no comparison.
    type Answer = Option<Comparison>;

    fn answer(&self, session: &mut Session) -> Option<Comparison> {
        let scope = session.scope(&self.filter.on_side(None));
        let changes = session.changes(&self.filter)?;
        let profile = &scope.profile;
        let total = changes.total(self.shares);
        let mut rows = changes.rows(self.shares);
        let threshold_percent = self.threshold_percent.unwrap_or(comparison::DEFAULT_THRESHOLD_PERCENT);
        let Judgement { verdict, message, more } = Judgement::of(&scope, &changes, total, &rows, threshold_percent);
        let count = rows.len();
        self.keep_largest(&mut rows);
        let mut caveats = Vec::new();
        if !changes.has_spread() && profile.meta.rounds().usages.is_empty() {
            let message = "With one run a side, the spread between runs could not be measured, and the table's intervals allow \
                           only for sampling. `emberline compare` runs both sides in turn.";
            caveats.push(Caveat::of(CaveatKind::OneRun, message));
        }
        // The caveat that is left out warns that a plain report adds the sides up, which this answer does not.
        caveats.extend(profile.meta.caveats.iter().filter(|caveat| !caveat.is(CaveatKind::Comparison)).cloned());
        Some(Comparison {
            verdict,
            message,
            threshold_percent,
            record_times_more: more,
            metric: MetricName {
                name: scope.metric.clone(),
                unit: if self.shares { "percent".into() } else { scope.unit.clone() },
            },
            sides: profile.meta.sides.clone()?,
            caveats,
            total: ChangeRow::new("total", "Total", total),
            rows_left_out: count - rows.len(),
            rows: rows.iter().map(|&(stack, change)| ChangeRow::of_stack(&scope, stack, change)).collect(),
        })
    }
}
