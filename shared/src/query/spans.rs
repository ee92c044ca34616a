//! The spans of each name in figures, and what sets the slowest apart from the typical.

use super::session::metric_of;
use super::{Finding, Panel, Session, Target, View};
use crate::analysis::spans::{self, Cover, Span};
use crate::analysis::*;
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::{base_name, clip, names, units};
use serde::{Deserialize, Serialize};

/// Names that hold an id can be as many as the spans.
const MOST_NAMES: usize = 100;
const BUCKETS: u32 = 24;
const MOST_LINES: usize = 5;
/// The finding speaks of the slowest 5%.
const SLOWEST: SpanPart = SpanPart::Slowest(500);
const MOST_NAMES_EXAMINED: usize = 3;
/// With fewer, the slowest 5% are a span or none.
const LEAST_SPANS: usize = 40;
const LEAST_SLOWDOWN: f64 = 1.5;
/// The share of the extra time that one line must explain.
const LEAST_EXPLAINED: f64 = 0.3;
const LEAST_SAMPLES: u64 = 10;

/// The spans that start in a filter's range on its threads, whichever of them it chooses.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SpansQuestion(pub Filter);

#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spans {
    /// Those that last longest together come first.
    pub names: Vec<SpanSummary>,
    pub names_left_out: usize,
}

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpanSummary {
    pub name: String,
    pub count: usize,
    pub total_ns: u64,
    pub median_ns: u64,
    pub p90_ns: u64,
    pub p99_ns: u64,
    pub longest_ns: u64,
    /// Each bucket is wider than the last by the same factor.
    pub histogram: Vec<SpanBucket>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpanBucket {
    pub least_ns: u64,
    /// Just past its longest.
    pub end_ns: u64,
    pub count: usize,
}

impl SpansQuestion {
    pub fn answer(&self, session: &Session) -> Spans {
        let all = spans::by_name(&session.profile, &self.0.samples);
        let mut all = Vec::from_iter(all.into_iter().map(|(name, spans)| (total_ns(&spans), name, spans)));
        all.arrange_by_key(|&(total_ns, ..)| std::cmp::Reverse(total_ns));
        let names = all.iter().take(MOST_NAMES).map(|(_, name, spans)| SpanSummary::of(name, spans)).collect();
        Spans { names, names_left_out: all.len().saturating_sub(MOST_NAMES) }
    }
}

pub(super) fn total_ns(spans: &[Span]) -> u64 {
    spans.iter().fold(0, |sum, span| sum.saturating_add(span.duration_ns))
}

impl SpanSummary {
    /// `spans` are shortest first, and at least one.
    fn of(name: &str, spans: &[Span]) -> Self {
        let percentile = |percent: u64| spans[(spans.len() as u64 * percent).div_ceil(100) as usize - 1].duration_ns;
        let shortest_ns = spans[0].duration_ns;
        let end_ns = percentile(100).saturating_add(1);
        let ratio = end_ns as f64 / shortest_ns.max(1) as f64;
        let edge = |step: u32| (shortest_ns.max(1) as f64 * ratio.powf(f64::from(step) / f64::from(BUCKETS))) as u64;
        let mut edges = Vec::from_iter([shortest_ns].into_iter().chain((1..BUCKETS).map(edge)).chain([end_ns]));
        edges.dedup();
        let shorter_than = |limit_ns| spans.partition_point(|span| span.duration_ns < limit_ns);
        let bucket = |ends: &[u64]| SpanBucket {
            least_ns: ends[0],
            end_ns: ends[1],
            count: shorter_than(ends[1]).saturating_sub(shorter_than(ends[0])),
        };
        Self {
            name: name.into(),
            count: spans.len(),
            total_ns: total_ns(spans),
            median_ns: percentile(50),
            p90_ns: percentile(90),
            p99_ns: percentile(99),
            longest_ns: percentile(100),
            histogram: edges.windows(2).map(bucket).collect(),
        }
    }
}

/// For each of some names, the weight of a filter's metric that falls in its spans.
pub fn weights_in_spans(session: &mut Session, filter: &Filter, names: &[&str]) -> Vec<f64> {
    let shape = session.shape_as_claimed(filter);
    let profile = session.profile_for(filter);
    let all = spans::by_name(&session.profile, &filter.samples);
    let weight_in = |name: &&str| {
        let cover = Cover::of(&profile, all.get(name).map_or(&[], |spans| spans));
        let mut sum = 0.0;
        each_chosen_row(&profile, &shape, &metric_of(&profile, filter).name, &filter.samples, |row| {
            let (from, to) = filter.samples.range_ns.unwrap_or((0, u64::MAX));
            for part in cover.parts_of(row.stream, row.index) {
                sum += row.stream.weight_within(row.metric, row.index, Some((part.start.max(from), part.end.min(to))));
            }
        });
        sum
    };
    names.iter().map(weight_in).collect()
}

/// Compares the slowest 5% of the spans of a name with the middle half, in wall time where that was recorded.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct TailQuestion {
    pub filter: Filter,
    pub name: String,
}

/// All times are means for one span.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tail {
    pub slow_count: usize,
    pub slow_ns: f64,
    pub typical_ns: f64,
    /// Whether waiting was recorded. If not, the lines have only CPU time.
    pub has_waits: bool,
    /// The user's lines that take longer in the slow ones, with their library calls. The largest difference is first.
    pub lines: Vec<TailLine>,
    /// It shows the slow ones as they were counted here.
    pub filter: Filter,
}

#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TailLine {
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub spot: Spot,
    pub extra_ns: f64,
    /// What it mostly waits for, if it mostly waits.
    pub wait: Option<String>,
    /// Whether it rests on a measured wait or on enough samples.
    is_sure: bool,
}

impl TailLine {
    /// Such as `waiting (lock) at cache.c:52 in get`.
    pub fn describe(&self) -> String {
        let doing = self.wait.as_ref().map_or("running".into(), |class| format!("waiting ({class})"));
        let place = self.file.as_deref().zip(self.line).map(|(file, line)| format!(" at {}:{line}", base_name(file)));
        format!("{doing}{} in {}", place.unwrap_or_default(), clip(&names::short(&self.function), 80))
    }
}

impl TailQuestion {
    /// `None` if there are no such spans, or no metric of time.
    pub fn answer(&self, session: &mut Session) -> Option<Tail> {
        let profile = session.profile.clone();
        let metric = [MetricName::Wall, MetricName::Cpu].into_iter().find(|&metric| profile.has_metric(metric))?;
        let named = spans::by_name(&profile, &self.filter.samples).remove(&*self.name)?;
        let filter_for = |part| {
            let mut filter = self.filter.clone();
            filter.samples.metric = Some(metric.to_string());
            filter.samples.require_labels(None);
            filter.samples.choose_spans(Some(&SpanChoice { name: self.name.clone(), part }));
            filter.shape = ShapeFilter { transforms: Vec::new(), my_code: true, group_by: GroupBy::Line };
            filter
        };
        let slow = spans::pick(&named, SLOWEST);
        let typical = spans::pick(&named, SpanPart::Typical);
        let mut usual = foldhash::HashMap::default();
        for (group, tally) in session.groups(&filter_for(SpanPart::Typical)).iter() {
            usual.insert(*group, tally.own.weight / typical.len() as f64);
        }

        let mut filter = filter_for(SLOWEST);
        let scope = session.scope(&filter);
        let unit_ns = units::nanoseconds_in(&scope.unit)?;
        let extra = |&(group, tally): &(GroupId, Tally)| {
            ((tally.own.weight / slow.len() as f64 - usual.get(&group).unwrap_or(&0.0)) * unit_ns, group, tally)
        };
        let mut extras =
            Vec::from_iter(session.groups(&filter).iter().map(extra).filter(|&(extra_ns, ..)| extra_ns > 0.0));
        extras.arrange_by(|a, b| b.0.total_cmp(&a.0));
        let line = |&(extra_ns, group, tally): &(f64, GroupId, Tally)| {
            let frame = scope.frame(tally.stack);
            let wait = main_wait(&scope, &filter.samples, group, tally.own.weight);
            TailLine {
                function: profile.function_name(frame.function).into(),
                file: frame.file.map(|file| profile.files[file].path.clone()),
                line: frame.line.map(Line::get),
                spot: Spot::at(tally.stack),
                extra_ns,
                is_sure: wait.is_some() || tally.own.samples >= LEAST_SAMPLES,
                wait,
            }
        };
        let lines = extras.iter().take(MOST_LINES).map(line).collect();
        filter.shape.group_by = GroupBy::Function;
        let mean_ns = |spans: &[Span]| total_ns(spans) as f64 / spans.len() as f64;
        Some(Tail {
            slow_count: slow.len(),
            slow_ns: mean_ns(&slow),
            typical_ns: mean_ns(&typical),
            has_waits: metric == MetricName::Wall,
            lines,
            filter,
        })
    }
}

/// The class of wait that has over half of a group's own weight.
fn main_wait(scope: &Scope, filter: &SampleFilter, group: GroupId, own: f64) -> Option<String> {
    let mut weights = foldhash::HashMap::<Option<StringId>, f64>::default();
    each_chosen_row(&scope.profile, &scope.shape, &scope.metric, filter, |row| {
        let class = row.stream.label(LabelKey::Wait).and_then(|label| label.values[row.index]);
        let is_task = row.stream.metrics.iter().any(|metric| metric.name == MetricName::TaskWait.as_str());
        let stack = scope.shape.paths.resolve(row.stream.stack[row.index]);
        if (class.is_some() || is_task) && stack.map(|stack| scope.shape.group_of(stack)) == Some(group) {
            *weights.entry(class).or_default() += row.weight;
        }
    });
    let (class, _) = weights.into_iter().find(|&(_, weight)| weight > own / 2.0)?;
    Some(class.map_or("suspended", |class| scope.profile.strings.get(class)).into())
}

/// One for each of the heaviest names whose slowest spans are much slower than the rest, and mostly for one reason.
pub(super) fn findings(session: &mut Session, filter: &Filter) -> Vec<Finding> {
    let chosen = filter.samples.span_choice();
    let mut summaries = SpansQuestion(filter.clone()).answer(session).names;
    summaries.retain(|summary| {
        summary.count >= LEAST_SPANS && chosen.as_ref().is_none_or(|choice| choice.name == summary.name)
    });
    let finding = |summary: SpanSummary| {
        let tail = TailQuestion { filter: filter.clone(), name: summary.name.clone() }.answer(session)?;
        let extra_ns = tail.slow_ns - tail.typical_ns;
        let line = tail.lines.first().filter(|line| line.is_sure && line.extra_ns >= LEAST_EXPLAINED * extra_ns)?;
        if tail.slow_ns < LEAST_SLOWDOWN * tail.typical_ns {
            return None;
        }
        // Samples are an estimate, and can come to a little more than the time that was measured.
        let explained_ns = line.extra_ns.min(extra_ns);
        let selection = Some(Target { spot: line.spot, tree: None });
        let view =
            View { filter: tail.filter.clone(), selection, panel: Panel::Source, line: line.line, ..View::default() };
        Some(Finding {
            kind: "slow_spans".into(),
            title: "The slow ones differ".into(),
            message: format!(
                "{} take {} more than the typical {}; {} of that is {}.",
                SpanChoice { name: summary.name, part: SLOWEST }.describe(),
                units::duration(extra_ns),
                units::duration(tail.typical_ns),
                units::duration(explained_ns),
                line.describe()
            ),
            advice: "Move that work out of the span, or make it shorter. The typical ones will not change.".into(),
            share_percent: 100.0 * explained_ns / extra_ns,
            function: Some(line.function.clone()),
            file: line.file.clone(),
            line: line.line,
            link: Some(format!("#{}", view.to_fragment())),
        })
    };
    summaries.into_iter().take(MOST_NAMES_EXAMINED).filter_map(finding).collect()
}
