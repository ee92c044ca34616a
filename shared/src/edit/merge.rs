//! Adds profiles up, whatever formats they came from.

use super::rewrite::{Copier, Decisions, Destination, NewIds, copy};
use crate::profile::*;
use crate::sorting::Arrange;
use std::collections::BTreeSet;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MergeError {
    #[error(
        "it measures {found}, which cannot be added to {wanted}. If all the files share a metric, name it with --metric"
    )]
    Units { wanted: String, found: String },
    #[error("it has no metric named {0}")]
    NoMetric(String),
}

/// Takes profiles one at a time, and lays them one after another in time.
#[derive(Default)]
pub struct Merger {
    destination: Destination,
    /// The metrics that every profile so far has had, the default first.
    metrics: Vec<Measure>,
    /// The names of the metrics that only some have had.
    dropped: BTreeSet<String>,
    elapsed_ns: u64,
}

/// Where the rows of one profile are in another.
pub struct Adopted {
    pub stacks: Table<StackId, StackId>,
    pub threads: Table<ThreadId, ThreadId>,
}

/// A metric without its weights.
#[derive(Clone)]
struct Measure {
    name: String,
    unit: String,
}

impl Measure {
    /// Those of a profile, with `default` first if it is given.
    fn all_of(profile: &Profile, default: Option<&str>) -> Result<Vec<Self>, MergeError> {
        let of_metric = |metric: &Metric| Self { name: metric.name.clone(), unit: metric.unit.clone() };
        let mut all: Vec<Self> = profile.metrics().into_iter().map(of_metric).collect();
        if let Some(name) = default {
            let at = all.iter().position(|own| own.name == name).ok_or_else(|| MergeError::NoMetric(name.into()))?;
            all[..=at].rotate_right(1);
        }
        Ok(all)
    }

    /// The one of the same name, if its unit can be converted to this one's.
    fn namesake_in<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        others.iter().find(|other| other.name == self.name && conversion(&other.unit, &self.unit).is_some())
    }

    fn describe(&self) -> String {
        format!("{} in {}", self.name, self.unit)
    }
}

/// A merge takes every row as it is.
struct Whole;

impl Decisions for Whole {}

impl Merger {
    /// `metric` is to be the default; without it, the default metrics are added up, whatever they are called.
    pub fn add(&mut self, mut profile: Profile, metric: Option<&str>) -> Result<(), MergeError> {
        let is_first = self.metrics.is_empty();
        let own_default = self.agree_on_metrics(&Measure::all_of(&profile, metric)?)?;
        let span_ns = profile.span_ns().or(profile.meta.duration_ns).unwrap_or(0);
        // Arguments that repeat from one run to the next would pass for a function worth caching. So single calls are
        // left out, and the metric that counts them stays.
        profile.meta.calls = Calls::default();
        profile.meta.labels.remove(jvm::JVM_KEY);

        let copied = copy(&mut profile, &mut Whole, &mut self.destination);
        for mut stream in copied.streams {
            if !stream.is_aside() {
                stream.metrics = self.converted(&stream.metrics, &own_default);
            }
            for time in stream.time_ns.iter_mut().flatten() {
                *time = time.saturating_add(self.elapsed_ns);
            }
            self.destination.builder.profile.streams.push(stream);
        }
        self.elapsed_ns = self.elapsed_ns.saturating_add(span_ns);
        let meta = &mut self.destination.builder.profile.meta;
        *meta = if is_first { copied.meta } else { added_facts(std::mem::take(meta), copied.meta) };
        Ok(())
    }

    /// Narrows the metrics down to those that a new profile has too. Gives the name of that profile's metric which is
    /// added to the default one.
    fn agree_on_metrics(&mut self, own: &[Measure]) -> Result<String, MergeError> {
        if self.metrics.is_empty() {
            self.metrics = own.to_vec();
        }
        let wanted = &self.metrics[0];
        // Most files have a count of samples beside their real default, so that name proves no kinship.
        let namesake = wanted.namesake_in(own).filter(|found| found.name != MetricName::Samples.as_str());
        let own_default = namesake.unwrap_or(&own[0]);
        if conversion(&own_default.unit, &wanted.unit).is_none() {
            return Err(MergeError::Units { wanted: wanted.describe(), found: own_default.describe() });
        }
        // The sum of a metric that only some have would pass for that of all.
        for other in self.metrics.split_off(1) {
            if other.namesake_in(own).is_some() {
                self.metrics.push(other);
            } else {
                self.dropped.insert(other.name);
            }
        }
        for measure in own {
            if measure.name != own_default.name && !self.keeps(&measure.name) {
                self.dropped.insert(measure.name.clone());
            }
        }
        Ok(own_default.name.clone())
    }

    fn keeps(&self, name: &str) -> bool {
        self.metrics.iter().any(|kept| kept.name == name)
    }

    /// The metrics of a stream, under the names and in the units of the sum.
    fn converted(&self, own: &[Metric], own_default: &str) -> Vec<Metric> {
        let mut converted = Vec::new();
        for (index, kept) in self.metrics.iter().enumerate() {
            let own_name = if index == 0 { own_default } else { &kept.name };
            if let Some(metric) = own.iter().find(|metric| metric.name == own_name)
                && let Some(factor) = conversion(&metric.unit, &kept.unit)
            {
                converted.push(Metric { name: kept.name.clone(), unit: kept.unit.clone(), ..metric.scaled(factor) });
            }
        }
        converted
    }

    /// Adds a stream of a profile that was adopted.
    pub fn push(&mut self, stream: Stream, profile: &Profile, adopted: &Adopted) {
        let ids = NewIds { stacks: adopted.stacks.clone(), threads: adopted.threads.clone() };
        let mut copier =
            Copier { decisions: &mut Whole, destination: &mut self.destination, strings: &profile.strings };
        let stream = copier.stream(stream, &ids);
        self.destination.builder.profile.streams.push(stream);
    }

    /// Takes in all of a profile but its samples and its facts.
    pub fn adopt(&mut self, profile: &mut Profile) -> Adopted {
        let meta = std::mem::take(&mut profile.meta);
        let streams = std::mem::take(&mut profile.streams);
        let NewIds { stacks, threads } = copy(profile, &mut Whole, &mut self.destination).ids;
        profile.meta = meta;
        profile.streams = streams;
        Adopted { stacks, threads }
    }

    pub fn finish(mut self) -> Profile {
        let mut builder = std::mem::take(&mut self.destination.builder);
        let streams = &mut builder.profile.streams;
        for stream in streams.iter_mut().filter(|stream| !stream.is_aside()) {
            stream.metrics.retain(|metric| self.keeps(&metric.name));
        }
        streams.retain(|stream| !stream.metrics.is_empty());
        streams.arrange_by_key(|stream| stream.metrics[0].name != self.metrics[0].name);
        // A range of time could not apply to the samples without times, so it is to apply to none.
        if streams.iter().any(|stream| stream.time_ns.is_none() && !stream.is_empty()) {
            for stream in streams {
                stream.time_ns = None;
            }
        }
        builder.profile.meta.duration_ns = (self.elapsed_ns > 0).then_some(self.elapsed_ns);
        if !self.dropped.is_empty() {
            let names = Vec::from_iter(self.dropped).join(", ");
            let message = format!("Only some of the merged files have these metrics, so they are left out: {names}.");
            builder.add_caveat(CaveatKind::MetricsLeftOut, message);
        }
        let mut profile = builder.finish();
        profile.note_rounded_sums();
        profile
    }
}

/// What still holds of two profiles together.
fn added_facts(first: Meta, second: Meta) -> Meta {
    fn same<T: PartialEq + Default>(a: T, b: T) -> T {
        if a == b { a } else { T::default() }
    }
    fn sum(a: Option<u64>, b: Option<u64>) -> Option<u64> {
        a?.checked_add(b?)
    }
    let claims = [first.claims(), second.claims()].concat();
    let is_new_kind = |caveat: &Caveat| first.caveats.iter().all(|known| known.kind != caveat.kind);
    let new_caveats: Vec<Caveat> = second.caveats.into_iter().filter(is_new_kind).collect();
    let mut sum_of_both = Meta {
        origin: if first.origin == second.origin { first.origin } else { "merged".into() },
        command: same(first.command, second.command),
        started_unix_ms: first.started_unix_ms.min(second.started_unix_ms),
        // `Merger::finish` sets it.
        duration_ns: None,
        exit_status: same(first.exit_status, second.exit_status),
        machine: same(first.machine, second.machine),
        sampling: same(first.sampling, second.sampling),
        lost_samples: sum(first.lost_samples, second.lost_samples),
        throttles: sum(first.throttles, second.throttles),
        cpu_time_ns: sum(first.cpu_time_ns, second.cpu_time_ns),
        stated_samples: None,
        caveats: [first.caveats, new_caveats].concat(),
        labels: first.labels.into_iter().filter(|(key, value)| second.labels.get(key) == Some(value)).collect(),
        is_window: first.is_window && second.is_window,
        runs: None,
        sides: None,
        calls: Calls::default(),
    };
    sum_of_both.add_claims(&claims);
    sum_of_both
}
