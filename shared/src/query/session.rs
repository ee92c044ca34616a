//! One open profile, and what has been derived from it. Each stage is keyed on its part of the view.

use super::Sort;
use super::shares::ThreadShares;
use crate::analysis::timeline::Timeline;
use crate::analysis::*;
use crate::bundle::UnknownParts;
use crate::profile::*;
use crate::quality::Quality;
use crate::sorting::{falling_key, order_of_keys};
use crate::source::{Alignment, Fit, SourceText};
use std::cell::RefCell;
use std::rc::Rc;

/// Remembers the last few values that were made.
pub(super) struct Recent<K, V>(Vec<(K, Rc<V>)>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K: PartialEq, V> Recent<K, V> {
    pub fn get(&mut self, key: K, capacity: usize, make: impl FnOnce() -> V) -> Rc<V> {
        let entry = match self.0.iter().position(|(known, _)| *known == key) {
            Some(at) => self.0.remove(at),
            None => {
                self.0.truncate(capacity - 1);
                (key, Rc::new(make()))
            }
        };
        self.0.insert(0, entry);
        self.0[0].1.clone()
    }
}

pub struct Session {
    pub profile: Rc<Profile>,
    /// With the claims of the filter that was last asked about.
    pub kinds: Table<FunctionId, Kind>,
    claims: Vec<Claim>,
    /// Overrides the recording's own minimum in the verdict.
    minimum_samples: Option<u64>,
    unknown_parts: Option<UnknownParts>,
    cut_profiles: Recent<SampleFilter, Profile>,
    shapes: Recent<ShapeFilter, Shape>,
    scopes: Recent<Filter, Scope>,
    trees: Recent<(Filter, TreeKind, Order), RefCell<Tree>>,
    tallies: Recent<Filter, Vec<(GroupId, Tally)>>,
    call_paths: Recent<Filter, Vec<StackId>>,
    searches: Recent<(ShapeFilter, String), Search>,
    verdicts: Recent<String, Quality>,
    narrowed_verdicts: Recent<(SampleFilter, Vec<Transform>), Quality>,
    thread_shares: Recent<(SampleFilter, Vec<Transform>), ThreadShares>,
    pub(super) fits: foldhash::HashMap<FileId, Rc<Fit>>,
    timelines: Recent<SampleFilter, Timeline>,
    pub(super) sortings: Recent<(Filter, Sort, String), Vec<(GroupId, Tally)>>,
    texts: Recent<FileId, Option<SourceText>>,
    alignments: Recent<[Option<FileId>; 2], Alignment>,
    changes: Recent<Filter, Option<Rc<comparison::Changes>>>,
}

pub(super) fn metric_of<'a>(profile: &'a Profile, filter: &Filter) -> &'a Metric {
    let metrics = profile.metrics();
    metrics.iter().find(|metric| Some(&metric.name) == filter.samples.metric.as_ref()).unwrap_or(&metrics[0])
}

impl Session {
    /// The profile must pass [`Profile::validate`].
    pub fn new(profile: Profile, minimum_samples: Option<u64>) -> Self {
        Self {
            kinds: classify::kinds(&profile),
            claims: Vec::new(),
            profile: Rc::new(profile),
            minimum_samples,
            unknown_parts: None,
            cut_profiles: Recent::default(),
            shapes: Recent::default(),
            scopes: Recent::default(),
            trees: Recent::default(),
            tallies: Recent::default(),
            call_paths: Recent::default(),
            searches: Recent::default(),
            verdicts: Recent::default(),
            narrowed_verdicts: Recent::default(),
            thread_shares: Recent::default(),
            fits: Default::default(),
            timelines: Recent::default(),
            sortings: Recent::default(),
            texts: Recent::default(),
            alignments: Recent::default(),
            changes: Recent::default(),
        }
    }

    /// Remembers what the profile's bundle held besides, so that a copy can keep that or say that it did not.
    pub fn with_unknown_parts(self, unknown_parts: Option<UnknownParts>) -> Self {
        Self { unknown_parts, ..self }
    }

    pub fn unknown_parts(&self) -> Option<&UnknownParts> {
        self.unknown_parts.as_ref()
    }

    /// The limit that was asked for, or else the recording's own.
    pub fn percent_limit(&self, asked: Option<f64>) -> f64 {
        let recorded = self.profile.meta.sampling.as_ref().map(|sampling| sampling.percent_limit);
        asked.or(recorded).unwrap_or(crate::quality::DEFAULT_PERCENT_LIMIT)
    }

    pub fn shape(&mut self, filter: &ShapeFilter) -> Rc<Shape> {
        self.shapes.get(filter.clone(), 3, || Shape::new(&self.profile, &self.kinds, filter))
    }

    /// As [`Self::shape`], with the filter's claims obeyed.
    pub(super) fn shape_as_claimed(&mut self, filter: &Filter) -> Rc<Shape> {
        let claims = filter.claims();
        if claims != self.claims {
            self.kinds = classify::Classifier::new(&self.profile, &claims).kinds();
            self.claims = claims;
            // Every other stage that depends on the kinds is keyed on the whole filter.
            self.shapes = Recent::default();
        }
        self.shape(&filter.shape)
    }

    /// The profile, cut down to the filter's choice of spans if it has one. Its ids are the same.
    pub(super) fn profile_for(&mut self, filter: &Filter) -> Rc<Profile> {
        let Some(choice) = filter.samples.span_choice() else { return self.profile.clone() };
        let key = SampleFilter { metric: None, ..filter.samples.clone() };
        self.cut_profiles.get(key, 3, || spans::within(&self.profile, &filter.samples, &choice))
    }

    /// A metric that the profile lacks gives the default one; the scope says which it used.
    pub fn scope(&mut self, filter: &Filter) -> Rc<Scope> {
        let shape = self.shape_as_claimed(filter);
        let profile = self.profile_for(filter);
        self.scopes
            .get(filter.clone(), 3, || Scope::new(profile, shape, metric_of(&self.profile, filter), &filter.samples))
    }

    /// Of both sides, whichever the filter picks. `None` if the profile is no comparison.
    pub fn changes(&mut self, filter: &Filter) -> Option<Rc<comparison::Changes>> {
        self.profile.meta.sides.as_ref()?;
        let both = filter.on_side(None);
        let scope = self.scope(&both);
        Option::clone(
            &self.changes.get(both.clone(), 2, || comparison::Changes::new(&scope, &both.samples).map(Rc::new)),
        )
    }

    /// Depends on the filter's metric and labels, and on its threads and range only where they pick spans.
    pub fn timeline(&mut self, filter: &Filter) -> Rc<Timeline> {
        let profile = self.profile_for(filter);
        let Metric { name, unit, .. } = metric_of(&self.profile, filter);
        let labels = Vec::from_iter(filter.samples.required_labels().cloned());
        let key = match filter.samples.span_choice() {
            Some(_) => filter.samples.clone(),
            None => SampleFilter { metric: Some(name.clone()), labels: labels.clone(), ..SampleFilter::default() },
        };
        self.timelines.get(key, 3, || Timeline::new(profile, name, unit, &labels))
    }

    /// The timeline of the waits, if they were recorded.
    pub fn waits(&mut self) -> Option<Rc<Timeline>> {
        if !self.profile.has_metric(MetricName::OffCpu) {
            return None;
        }
        let samples = SampleFilter { metric: Some(MetricName::OffCpu.to_string()), ..SampleFilter::default() };
        Some(self.timeline(&Filter { samples, ..Filter::default() }))
    }

    pub fn tree(&mut self, filter: &Filter, kind: TreeKind, order: Order) -> Rc<RefCell<Tree>> {
        let scope = self.scope(filter);
        self.trees.get((filter.clone(), kind, order), 4, || RefCell::new(Tree::new(scope, kind, order)))
    }

    /// Every group that has any cost, largest own cost first.
    pub fn groups(&mut self, filter: &Filter) -> Rc<Vec<(GroupId, Tally)>> {
        let scope = self.scope(filter);
        self.tallies.get(filter.clone(), 2, || scope.by_group())
    }

    /// One stack of each call path, heaviest first. Each key that is typed in a search only picks from them.
    pub(super) fn call_paths(&mut self, filter: &Filter) -> Rc<Vec<StackId>> {
        let scope = self.scope(filter);
        self.call_paths.get(filter.clone(), 1, || {
            let paths = scope.call_paths(|_| true);
            let keys = Vec::from_iter(paths.iter().map(|&(_, weight)| falling_key(weight)));
            order_of_keys(&keys).into_iter().map(|index| paths[index].0).collect()
        })
    }

    pub fn search(&mut self, filter: &Filter, pattern: &str) -> Rc<Search> {
        let shape = self.shape_as_claimed(filter);
        self.searches.get((filter.shape.clone(), pattern.into()), 2, || Search::new(&shape, pattern))
    }

    /// The verdict on the samples that the filter keeps.
    pub fn quality(&mut self, filter: &Filter) -> Quality {
        let scope = self.scope(filter);
        let whole = self
            .verdicts
            .get(scope.metric.clone(), 4, || Quality::of(&self.profile, &scope.metric, self.minimum_samples));
        if filter.keeps_all_samples() {
            return whole.narrowed_to(scope.support.samples);
        }
        let narrow = || {
            let mut samples = Table::filled(0, scope.profile.stacks.len());
            each_chosen_row(&scope.profile, &scope.shape, &scope.metric, &filter.samples, |row| {
                samples[row.stream.stack[row.index]] += row.stream.count(row.index);
            });
            whole.of_selection(&scope.profile, &scope.metric, &scope.support, &samples)
        };
        Quality::clone(&self.narrowed_verdicts.get(
            (filter.samples.clone(), filter.shape.transforms.clone()),
            2,
            narrow,
        ))
    }

    pub(super) fn thread_shares(&mut self, filter: &Filter) -> Rc<ThreadShares> {
        let shape = self.shape_as_claimed(filter);
        let key = (filter.samples.clone(), filter.shape.transforms.clone());
        let profile = self.profile_for(filter);
        self.thread_shares.get(key, 1, || ThreadShares::new(&profile, &shape, filter))
    }

    /// Of a file before and after. One that has no text has no lines.
    pub(super) fn alignment(&mut self, files: [Option<FileId>; 2]) -> Rc<Alignment> {
        let texts = files.map(|file| file.map(|file| self.text(file)));
        self.alignments.get(files, 8, || Alignment::new(texts.each_ref().map(|text| text.as_deref()?.as_ref())))
    }

    /// `None` if the file's text is not in the profile, or is damaged.
    pub fn text(&mut self, file: FileId) -> Rc<Option<SourceText>> {
        self.texts.get(file, 32, || {
            let file = self.profile.files.get(file)?;
            Some(SourceText::new(&file.path, &self.profile.source_bytes(file.content.as_ref()?)?))
        })
    }
}
