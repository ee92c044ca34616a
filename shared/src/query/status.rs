//! What stands around the graph: the profile's own facts, the verdict, the breadcrumbs, the matches.

use super::{Query, Session};
use crate::analysis::*;
use crate::profile::*;
use crate::quality::{Quality, Support};
use crate::sorting::Arrange;
use crate::text::{clip, names};
use serde::{Deserialize, Serialize};

/// Stepping through more matches than this helps nobody.
const MOST_MATCHES: usize = 999;
const MOST_MODULES: usize = 500;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct OverviewQuery;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MetricName {
    pub name: String,
    pub unit: String,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Overview {
    pub meta: Meta,
    pub metrics: Vec<MetricName>,
    /// From the start to the last sample's end; `None` if the samples have no times.
    pub span_ns: Option<u64>,
    pub threads: usize,
    pub processes: usize,
    /// The first few hundred.
    pub modules: Vec<Module>,
    pub module_count: usize,
    pub files: usize,
    pub files_with_source: usize,
}

pub(super) fn metric_names(profile: &Profile) -> Vec<MetricName> {
    profile.metrics().iter().map(|metric| MetricName { name: metric.name.clone(), unit: metric.unit.clone() }).collect()
}

impl Query for OverviewQuery {
    type Answer = Overview;

    fn answer(&self, session: &mut Session) -> Overview {
        let profile = &session.profile;
        Overview {
            meta: Meta { calls: Default::default(), ..profile.meta.clone() },
            metrics: metric_names(profile),
            span_ns: profile.span_ns(),
            threads: profile.threads.len(),
            processes: profile.processes.len(),
            modules: profile.modules.rows().iter().take(MOST_MODULES).cloned().collect(),
            module_count: profile.modules.len(),
            files: profile.files.len(),
            files_with_source: profile.files.rows().iter().filter(|file| file.content.is_some()).count(),
        }
    }
}

/// What is needed to say a weight as an amount, a share and an interval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scale {
    pub metric: String,
    pub unit: String,
    pub support: Support,
}

impl Scale {
    pub fn of(scope: &Scope) -> Self {
        Self { metric: scope.metric.clone(), unit: scope.unit.clone(), support: scope.support }
    }

    pub fn amount(&self, weight: f64) -> String {
        crate::text::units::amount(weight, &self.unit)
    }

    /// The total, as a heading says it beside the number of samples. `None` if it would only repeat that number.
    pub fn total_in_words(&self) -> Option<String> {
        let amount = self.amount(self.support.total);
        if self.metric != "samples" {
            return Some(format!("{amount} {}", self.metric));
        }
        match self.support.samples {
            Some(count) if count as f64 == self.support.total => None,
            _ => Some(format!("a weight of {amount}")),
        }
    }

    pub fn percent(&self, weight: f64) -> String {
        crate::text::units::percent(self.support.share(weight))
    }

    /// Empty where the metric has no interval.
    pub fn interval(&self, weight: f64) -> String {
        self.support.interval(weight).map(|interval| interval.to_string()).unwrap_or_default()
    }

    /// The longer arm of the interval, in percentage points: `±1.8`. Empty where there is none.
    pub fn margin(&self, weight: f64) -> String {
        let share = self.support.share(weight);
        let Some(interval) = self.support.interval(weight) else { return String::new() };
        let arm = (share - interval.low).max(interval.high - share);
        format!("±{:.1}", (arm * 1000.0 - 1e-9).ceil() / 10.0)
    }

    /// All three at once: `60.1% (58.3–61.9%, 1.80 s)`.
    pub fn figure(&self, weight: f64) -> String {
        let interval = self.support.interval(weight).map(|interval| format!("{interval}, ")).unwrap_or_default();
        format!("{} ({interval}{})", self.percent(weight), self.amount(weight))
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StatusQuery(pub Filter);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub scale: Scale,
    pub quality: Quality,
    /// One for each transform.
    pub breadcrumbs: Vec<String>,
    /// The kinds of code that are on any stack, each with its own weight.
    pub kinds: Vec<(Kind, f64)>,
}

impl Query for StatusQuery {
    type Answer = Status;

    fn answer(&self, session: &mut Session) -> Status {
        let scope = session.scope(&self.0);
        let mut kinds = [None; Kind::ALL.len()];
        for stack in scope.total.ids().filter(|&stack| scope.extent(stack) > 0.0) {
            let kind = session.kinds[scope.frame(stack).function];
            *kinds[kind as usize].get_or_insert(0.0) += scope.own[stack].weight;
        }
        Status {
            scale: Scale::of(&scope),
            quality: session.quality(&self.0),
            breadcrumbs: self.0.shape.transforms.iter().map(|transform| describe(&scope.profile, transform)).collect(),
            kinds: Kind::ALL.into_iter().zip(kinds).filter_map(|(kind, weight)| Some((kind, weight?))).collect(),
        }
    }
}

fn describe(profile: &Profile, transform: &Transform) -> String {
    let name = |function: &FunctionRef| match function {
        FunctionRef::Id(id) if profile.functions.has(*id) => names::short(profile.function_name(*id)),
        FunctionRef::Id(_) => "an unknown function".into(),
        FunctionRef::Named(name) => name.clone(),
    };
    let words = match transform {
        Transform::FocusSubtree(Subtree { stack, group_by, .. }) if profile.stacks.has(*stack) => {
            let frame = profile.leaf(*stack);
            match (group_by, frame.file) {
                (GroupBy::Function | GroupBy::Line, _) => {
                    format!("Subtree of {}", name(&FunctionRef::Id(frame.function)))
                }
                (GroupBy::File, Some(file)) => {
                    format!("Subtree of {}", crate::text::base_name(&profile.files[file].path))
                }
                _ => format!("Subtree of {}", classify::package(profile, frame.function)),
            }
        }
        Transform::FocusSubtree(_) => "An unknown subtree".into(),
        Transform::FocusFunction(function) => format!("Focus on {}", name(function)),
        Transform::Merge(function) => format!("Merge {}", name(function)),
        Transform::Drop(function) => format!("Drop {}", name(function)),
        Transform::CollapseRecursion => "Collapse recursion".into(),
        Transform::CollapseModule(module) => format!("Collapse {module}"),
        Transform::HideInlined => "Hide inlined frames".into(),
        Transform::MergeGenerics => "Merge generics".into(),
        Transform::HidePlumbing => "Hide plumbing".into(),
    };
    clip(&words, 80).into()
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct MatchQuery {
    pub filter: Filter,
    pub search: String,
    /// Lists one spot for each matching function rather than each call path.
    pub by_function: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Matches {
    pub scale: Scale,
    /// Of the samples with a match anywhere on their stack.
    pub cost: Cost,
    /// Heaviest first.
    pub spots: Vec<Spot>,
    /// Whether there are more than are listed.
    pub more: bool,
}

impl Query for MatchQuery {
    type Answer = Matches;

    fn answer(&self, session: &mut Session) -> Matches {
        let (scope, search) = (session.scope(&self.filter), session.search(&self.filter, &self.search));
        let cost = scope.sum(&scope.outermost(|stack| search.matches[scope.shape.group_of(stack)]));
        let found: Vec<StackId> = if self.by_function {
            let groups = session.groups(&self.filter);
            let mut tallies = Vec::from_iter(groups.iter().filter(|(group, _)| search.matches[*group]));
            tallies.arrange_by(|(_, a), (_, b)| b.total.weight.total_cmp(&a.total.weight).then(a.stack.cmp(&b.stack)));
            tallies.iter().map(|(_, tally)| tally.stack).collect()
        } else {
            let paths = session.call_paths(&self.filter);
            let matching = paths.iter().filter(|&&stack| search.matches[scope.shape.group_of(stack)]);
            matching.take(MOST_MATCHES + 1).copied().collect()
        };
        let spots = found.iter().take(MOST_MATCHES).map(|&stack| Spot::at(stack)).collect();
        Matches { scale: Scale::of(&scope), cost, spots, more: found.len() > MOST_MATCHES }
    }
}

/// Why a search is no regular expression, if it is none.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct PatternQuestion(pub String);

impl PatternQuestion {
    pub(super) fn answer(&self, _: &Session) -> Option<String> {
        Search::fault_in(&self.0)
    }
}
