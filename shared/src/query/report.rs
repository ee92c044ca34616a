//! The table behind `report`. Its JSON form is a public interface.

use super::shares::label_shares;
use super::standing::function_shown;
use super::status::metric_names;
use super::{
    Arrangement, DrillQuestion, Figures, Finding, FindingsQuery, MetricName, Query, Scale, Session, plain_number,
};
use crate::analysis::*;
use crate::profile::*;
use crate::quality::Quality;
use serde::Serialize;

/// Beside a function without lines that costs far more, no line is worth calling the hottest.
const LEAST_SHARE_OF_HOTTEST: f64 = 0.05;

#[derive(Serialize)]
pub struct Report {
    pub metric: MetricName,
    pub metrics: Vec<MetricName>,
    #[serde(serialize_with = "plain_number")]
    pub total: f64,
    pub samples: Option<u64>,
    pub quality: Quality,
    /// The share of each label, such as each class of wait, in the total.
    pub labels: Vec<LabelShare>,
    pub rows: Vec<ReportRow>,
    pub findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<serde_json::Value>,
    /// Rows under the percent limit.
    pub rows_left_out: usize,
    #[serde(skip)]
    pub scale: Scale,
}

#[derive(Clone, Serialize)]
pub struct ReportRow {
    /// By file or module, the name of that.
    pub function: String,
    #[serde(skip)]
    pub label: String,
    pub file: Option<String>,
    /// By function, where it is defined.
    pub line: Option<u32>,
    pub module: Option<String>,
    pub kind: Kind,
    #[serde(rename = "self", serialize_with = "plain_number")]
    pub own: f64,
    #[serde(serialize_with = "plain_number")]
    pub total: f64,
    pub self_samples: Option<u64>,
    pub total_samples: Option<u64>,
    pub self_interval_percent: Option<[f64; 2]>,
    pub total_interval_percent: Option<[f64; 2]>,
    pub source: Trust,
    /// The line on its forge, at the commit that was built.
    pub permalink: Option<String>,
    #[serde(skip)]
    pub file_id: Option<FileId>,
}

/// Where a group is: its line, its file, or where its function is defined.
pub(super) fn place_of_group(scope: &Scope, group: &Group) -> (Option<FileId>, Option<u32>) {
    let frame = &scope.profile.frames[group.frame];
    let function = &scope.profile.functions[frame.function];
    let (file, line) = match scope.shape.group_by {
        GroupBy::Function => (function.file.or(frame.file), function.line),
        GroupBy::Line => (frame.file.or(function.file), frame.line),
        GroupBy::File => (frame.file.or(function.file), None),
        GroupBy::Module => (None, None),
    };
    (file, line.map(Line::get))
}

#[derive(Debug, Serialize)]
pub struct LabelShare {
    pub key: String,
    pub value: String,
    pub share_percent: f64,
}

impl Report {
    /// Keeps the rows whose total is at least `percent_limit` of the whole, largest own cost first.
    pub fn new(session: &mut Session, filter: &Filter, percent_limit: f64) -> Self {
        let drill = DrillQuestion::new(Arrangement::Flat, percent_limit).flat(session, filter);
        let rows_left_out = drill.rows_left_out();
        let rows = drill.rows.into_iter().map(|drilled| drilled.row).collect();
        Self { rows, rows_left_out, calls: super::calls_json(&session.profile), ..Self::without_rows(session, filter) }
    }

    /// All that stands around the rows and the calls.
    pub fn without_rows(session: &mut Session, filter: &Filter) -> Self {
        let scope = session.scope(filter);
        Self {
            metric: MetricName { name: scope.metric.clone(), unit: scope.unit.clone() },
            metrics: metric_names(&scope.profile),
            total: scope.support.total,
            samples: scope.support.samples,
            quality: session.quality(filter),
            findings: FindingsQuery(filter.clone()).answer(session),
            labels: label_shares(session, &scope.metric, filter)
                .into_iter()
                .map(|((key, value), share)| LabelShare { key, value, share_percent: 100.0 * share })
                .collect(),
            calls: Vec::new(),
            rows_left_out: 0,
            rows: Vec::new(),
            scale: Scale::of(&scope),
        }
    }
}

pub(super) fn row(session: &mut Session, scope: &Scope, group: &Group, tally: &Tally) -> ReportRow {
    let profile = &scope.profile;
    let (file, line) = place_of_group(scope, group);
    let function = function_shown(&profile.frames[group.frame], scope.shape.group_by);
    let module = profile.functions[profile.frames[group.frame].function].module;
    let without_line = |text: &str| match (scope.shape.group_by, line) {
        (GroupBy::Line, Some(_)) => text.rsplit_once(':').map_or(text, |(name, _)| name).to_string(),
        _ => text.to_string(),
    };
    ReportRow {
        function: without_line(&group.name),
        label: without_line(&group.label),
        file: file.map(|file| profile.files[file].path.clone()),
        line,
        module: module.map(|module| profile.modules[module].path.clone()),
        kind: group.kind,
        source: file.map_or(Trust::Missing, |file| session.file_for(file, function).trust),
        permalink: file.and_then(|file| crate::source::links::permalink(&profile.files[file], line.unwrap_or(1))),
        file_id: file,
        ..nameless_row(Figures::new(&scope.support, tally.own, tally.total))
    }
}

/// For a thread, a process or a label's value.
pub(super) fn row_without_code(scope: &Scope, name: &str, cost: Cost) -> ReportRow {
    ReportRow { function: name.into(), label: name.into(), ..nameless_row(Figures::new(&scope.support, cost, cost)) }
}

fn nameless_row(figures: Figures) -> ReportRow {
    ReportRow {
        function: String::new(),
        label: String::new(),
        file: None,
        line: None,
        module: None,
        kind: Kind::Unknown,
        own: figures.own,
        total: figures.total,
        self_samples: figures.self_samples,
        total_samples: figures.total_samples,
        self_interval_percent: figures.self_interval_percent,
        total_interval_percent: figures.total_interval_percent,
        source: Trust::Missing,
        permalink: None,
        file_id: None,
    }
}

/// The user's own line with the most cost, its library calls included; without one, any line.
pub fn hottest_line(session: &mut Session, filter: &Filter) -> Option<ReportRow> {
    let mut filter = filter.clone();
    (filter.shape.my_code, filter.shape.group_by) = (true, GroupBy::Line);
    let (scope, groups) = (session.scope(&filter), session.groups(&filter));
    let rows = groups.iter().map(|(group, tally)| row(session, &scope, &scope.shape.groups[*group], tally));
    let least = groups.first().map_or(0.0, |(_, tally)| tally.own.weight) * LEAST_SHARE_OF_HOTTEST;
    rows.take_while(|row| row.own > least).find(|row| row.line.is_some())
}
