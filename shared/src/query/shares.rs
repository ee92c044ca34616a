//! The shares of threads and of labels in what a filter keeps.

use super::session::metric_of;
use super::{Query, Scale, Session};
use crate::analysis::*;
use crate::profile::*;
use crate::quality::Support;
use crate::sorting::Arrange;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MOST_LABELS: usize = 50;

/// A key and a value, with its share.
pub(super) type LabelShares = Vec<((String, String), f64)>;

/// The heaviest labels of a metric, each with its share.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LabelsQuery(pub String);

impl Query for LabelsQuery {
    type Answer = Vec<((String, String), f64)>;

    fn answer(&self, session: &mut Session) -> Self::Answer {
        label_shares(session, &self.0, &Filter::default())
    }
}

/// The labels to choose from: their shares in what a filter would keep if it asked for no label.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct LabelChoicesQuestion(pub Filter);

impl LabelChoicesQuestion {
    pub(super) fn answer(&self, session: &mut Session) -> LabelShares {
        let mut filter = self.0.clone();
        filter.samples.require_labels(None);
        let metric = metric_of(&session.profile, &filter).name.clone();
        let mut shares = label_shares(session, &metric, &filter);
        // One that is chosen stays on offer, even where the range has none of it.
        for label in self.0.samples.required_labels() {
            if !shares.iter().any(|(listed, _)| listed == label) {
                shares.push((label.clone(), 0.0));
            }
        }
        shares
    }
}

pub(super) fn label_shares(session: &mut Session, metric: &str, filter: &Filter) -> LabelShares {
    let profile = session.profile_for(filter);
    let is_shown = |label: &&Label| !label.is(LabelKey::Clock);
    if !profile.streams_of(metric).any(|(stream, _)| stream.labels.iter().any(|label| is_shown(&label))) {
        return Vec::new();
    }
    let mut weights = BTreeMap::<_, f64>::new();
    let mut total = 0.0;
    each_chosen_row(&profile, &session.shape_as_claimed(filter), metric, &filter.samples, |row| {
        // In a metric that is a change, a label's share is that of its gains and its losses together.
        total += row.weight.abs();
        for label in row.stream.labels.iter().filter(is_shown) {
            if let Some(value) = label.values[row.index] {
                *weights.entry((&label.key, value)).or_default() += row.weight.abs();
            }
        }
    });
    let mut heaviest = Vec::from_iter(weights);
    heaviest.arrange_by(|a, b| b.1.total_cmp(&a.1));
    heaviest.truncate(MOST_LABELS);
    let share = |weight: f64| if total > 0.0 { (weight / total).min(1.0) } else { 0.0 };
    heaviest
        .into_iter()
        .map(|((key, value), weight)| ((key.clone(), profile.strings.get(value).into()), share(weight)))
        .collect()
}

/// What each thread has of the samples that a filter keeps.
pub(super) struct ThreadShares {
    pub scale: Scale,
    pub weights: Table<ThreadId, f64>,
}

impl ThreadShares {
    pub fn new(profile: &Profile, shape: &Shape, filter: &Filter) -> Self {
        let metric = metric_of(profile, filter);
        let mut weights = Table::filled(0.0, profile.threads.len());
        let mut support = Support::default();
        each_chosen_row(profile, shape, &metric.name, &filter.samples, |row| {
            weights[row.stream.thread[row.index]] += row.weight;
            support.begin(row.stream, row.metric);
            support.add(row.weight, row.stream.count(row.index));
        });
        support.finish(profile.period_of(&metric.name));
        Self { scale: Scale { metric: metric.name.clone(), unit: metric.unit.clone(), support }, weights }
    }
}
