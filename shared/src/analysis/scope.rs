//! The chosen samples, added up on the reshaped stacks. Every view is read from here.

use super::paths::Landing;
use super::{GroupBy, SampleFilter, Shape};
use crate::blocks;
use crate::profile::*;
use crate::quality::Support;
use crate::sorting::Arrange;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use std::hash::Hash;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub weight: f64,
    /// Rows, where the samples were not counted.
    pub samples: u64,
}

impl std::ops::AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.samples += other.samples;
    }
}

/// The cost of one thing: a function, a line, an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tally {
    pub own: Cost,
    /// With its callees. A sample counts once, however often the thing is on its stack.
    pub total: Cost,
    /// The heaviest of its stacks.
    pub stack: StackId,
}

pub struct Scope {
    pub profile: Rc<Profile>,
    pub shape: Rc<Shape>,
    pub metric: String,
    pub unit: String,
    pub support: Support,
    pub own: Table<StackId, Cost>,
    pub total: Table<StackId, Cost>,
    /// Samples whose every frame was merged away.
    pub frameless: Cost,
    /// The most frames on any chosen sample.
    pub depth: u32,
    pub chosen_threads: Table<ThreadId, bool>,
    filter: SampleFilter,
    /// Only where some weights are below zero. See [`Self::extent`].
    extents: Option<Table<StackId, f64>>,
}

/// The sizes of the own costs at and under each stack, added up without their signs.
fn extents(own: &Table<StackId, Cost>, shape: &Shape) -> Table<StackId, f64> {
    let mut extents = own.map(|cost| cost.weight.abs());
    for stack in own.ids().rev() {
        if let Some(caller) = shape.paths.parent[stack] {
            extents[caller] += extents[stack];
        }
    }
    extents
}

/// The usual case, in a loop so short that the CPU can wait for many rows' memory at once.
fn add_plain_rows(
    own: &mut [Cost],
    support: &mut Support,
    stream: &Stream,
    metric: &Metric,
    range_ns: Option<(u64, u64)>,
) {
    let same = if let Weights::PerSample(weight) = metric.weights { vec![weight; blocks::BLOCK] } else { Vec::new() };
    blocks::each(stream.rows_starting_in(range_ns), &mut |rows| {
        let stacks = &stream.stack[rows.clone()];
        let weights = if let Weights::Each(weights) = &metric.weights { &weights[rows] } else { &same[..rows.len()] };
        (0..stacks.len()).for_each(|row| own[stacks[row].index()] += Cost { weight: weights[row], samples: 1 });
        weights.iter().for_each(|&weight| support.add(weight, 1));
    });
}

/// One row of a stream that a filter keeps.
pub(crate) struct ChosenRow<'a> {
    pub stream: &'a Stream,
    pub metric: &'a Metric,
    pub index: usize,
    /// Of its part in the filter's range.
    pub weight: f64,
}

pub(super) fn chosen_threads(profile: &Profile, filter: &SampleFilter) -> Table<ThreadId, bool> {
    let mut chosen = Table::filled(filter.threads.is_empty(), profile.threads.len());
    for &thread in filter.threads.iter().filter(|&&thread| profile.threads.has(thread)) {
        chosen[thread] = true;
    }
    chosen
}

pub(crate) fn each_chosen_row<'a>(
    profile: &'a Profile,
    shape: &Shape,
    metric: &'a str,
    filter: &SampleFilter,
    mut visit: impl FnMut(ChosenRow<'a>),
) {
    let threads = chosen_threads(profile, filter);
    for (stream, metric) in profile.streams_of(metric) {
        for index in stream.rows_matching(&profile.strings, &filter.labels, filter.range_ns) {
            if threads[stream.thread[index]] && shape.paths.landing[stream.stack[index]] != Landing::Dropped {
                visit(ChosenRow {
                    stream,
                    metric,
                    index,
                    weight: stream.weight_within(metric, index, filter.range_ns),
                });
            }
        }
    }
}

impl Scope {
    /// `metric` must be one of the profile's.
    pub fn new(profile: Rc<Profile>, shape: Rc<Shape>, metric: &Metric, filter: &SampleFilter) -> Self {
        let chosen = chosen_threads(&profile, filter);
        let mut own: Table<StackId, Cost> = Table::filled(Cost::default(), profile.stacks.len());
        let (mut support, mut frameless) = (Support::default(), Cost::default());
        let drops_samples = !shape.keeps_every_stack && shape.paths.landing.rows().contains(&Landing::Dropped);
        let keeps_all = !drops_samples && filter.threads.is_empty() && filter.required_labels().next().is_none();
        for (stream, metric) in profile.streams_of(&metric.name) {
            support.begin(stream, metric);
            if keeps_all && stream.is_plain() {
                add_plain_rows(own.rows_mut(), &mut support, stream, metric, filter.range_ns);
                continue;
            }
            for row in stream
                .rows_matching(&profile.strings, &filter.labels, filter.range_ns)
                .filter(|&row| chosen[stream.thread[row]])
            {
                let cost =
                    Cost { weight: stream.weight_within(metric, row, filter.range_ns), samples: stream.count(row) };
                match shape.paths.landing[stream.stack[row]] {
                    Landing::On(stack) => own[stack] += cost,
                    Landing::Root => frameless += cost,
                    Landing::Dropped => continue,
                }
                support.add(cost.weight, cost.samples);
            }
        }

        if keeps_all && !shape.keeps_every_stack {
            // The quick loop has left each cost on the stack that was sampled.
            for (stack, &landing) in shape.paths.landing.iter().filter(|&(stack, _)| !shape.paths.stands(stack)) {
                let cost = std::mem::take(&mut own[stack]);
                match landing {
                    Landing::On(other) => own[other] += cost,
                    Landing::Root | Landing::Dropped => frameless += cost,
                }
            }
        }
        support.finish(profile.period_of(&metric.name));
        support.has_estimated_paths = profile.meta.caveats.iter().any(|caveat| caveat.is(CaveatKind::EstimatedPaths));
        let extents = support.is_signed().then(|| extents(&own, &shape));

        let mut total = own.clone();
        let mut height: Table<StackId, u32> = Table::filled(1, own.len());
        let mut depth = 0;
        let mut pass_up = |stack| {
            let cost: Cost = total[stack];
            match shape.paths.parent[stack] {
                _ if cost.weight == 0.0 && cost.samples == 0 => {}
                Some(parent) => {
                    total[parent] += cost;
                    height[parent] = height[parent].max(height[stack] + 1);
                }
                None => depth = depth.max(height[stack]),
            }
        };
        blocks::each(0..own.len(), &mut |steps| {
            steps.for_each(|step| pass_up(StackId::from_index(own.len() - 1 - step)))
        });
        let (metric, unit) = (metric.name.clone(), metric.unit.clone());
        Self {
            profile,
            shape,
            metric,
            unit,
            support,
            own,
            total,
            frameless,
            depth,
            chosen_threads: chosen,
            filter: filter.clone(),
            extents,
        }
    }

    /// How much room a stack takes in a graph. That is its total, unless gains and losses under it offset each other.
    pub fn extent(&self, stack: StackId) -> f64 {
        match &self.extents {
            Some(extents) => extents[stack],
            None => self.total[stack].weight,
        }
    }

    /// Whether each function has all its samples, on the stacks that the file gave them.
    pub(crate) fn shows_whole_functions(&self) -> bool {
        self.shape.keeps_every_stack
            && self.shape.group_by == GroupBy::Function
            && self.filter.threads.is_empty()
            && self.filter.required_labels().next().is_none()
    }

    /// The weight of each thread's chosen samples that are charged to a wanted stack.
    pub fn weight_by_thread(&self, wanted: impl Fn(StackId) -> bool) -> Table<ThreadId, f64> {
        let mut weights = Table::filled(0.0, self.chosen_threads.len());
        each_chosen_row(&self.profile, &self.shape, &self.metric, &self.filter, |row| {
            if self.shape.paths.resolve(row.stream.stack[row.index]).is_some_and(&wanted) {
                weights[row.stream.thread[row.index]] += row.weight;
            }
        });
        weights
    }

    /// Of each stack's own weight, the part that is waits of some kinds.
    pub(crate) fn own_waits(&self, kinds: &[WaitKind]) -> Table<StackId, f64> {
        let mut weights = Table::filled(0.0, self.own.len());
        if !MetricName::includes_waiting(&self.metric) {
            return weights;
        }
        each_chosen_row(&self.profile, &self.shape, &self.metric, &self.filter, |row| {
            if let Some(word) = row.stream.label(LabelKey::Wait).and_then(|label| label.values[row.index])
                && kinds.iter().any(|kind| kind.as_str() == self.profile.strings.get(word))
                && let Some(stack) = self.shape.paths.resolve(row.stream.stack[row.index])
            {
                weights[stack] += row.weight;
            }
        });
        weights
    }

    /// A stack with some cost that stands for the same function, line, file or module as one that may have none now.
    /// If the transforms have merged all of that away, one that stands for what it was charged to.
    pub fn settle(&self, stack: StackId) -> Option<StackId> {
        let with_cost = |stack: StackId| {
            if !self.total.has(stack) {
                return None;
            }
            if self.extent(stack) > 0.0 {
                return Some(stack);
            }
            let group = self.shape.group_of(stack);
            let alike =
                self.total.iter().filter(|&(other, _)| self.extent(other) > 0.0 && self.shape.group_of(other) == group);
            alike.max_by(|a, b| a.1.weight.total_cmp(&b.1.weight)).map(|(other, _)| other)
        };
        with_cost(stack).or_else(|| with_cost(self.shape.paths.resolve(stack).filter(|&landing| landing != stack)?))
    }

    pub fn frame(&self, stack: StackId) -> &Frame {
        self.profile.leaf(stack)
    }

    /// The callees of a stack, or the root frames, that have any cost.
    pub fn callees(&self, caller: Option<StackId>) -> impl Iterator<Item = StackId> {
        self.shape.callees(caller).iter().copied().filter(|&stack| self.extent(stack) > 0.0)
    }

    /// The stacks that `wanted` accepts and that are under no other such stack. They share no sample.
    pub fn outermost(&self, wanted: impl Fn(StackId) -> bool) -> Vec<StackId> {
        let mut found = Vec::new();
        let mut pending: Vec<_> = self.callees(None).collect();
        while let Some(stack) = pending.pop() {
            if wanted(stack) { found.push(stack) } else { pending.extend(self.callees(Some(stack))) }
        }
        found
    }

    /// One stack of each call path that ends in a wanted group, with the path's weight. They are in the stacks' order.
    pub fn call_paths(&self, wanted: impl Fn(GroupId) -> bool) -> Vec<(StackId, f64)> {
        let mut first_of_path = HashMap::default();
        let mut first: Table<StackId, StackId> = self.total.ids().collect();
        let mut weights = Table::filled(0.0, self.total.len());
        let mut found = Vec::new();
        for (stack, total) in self.total.iter().filter(|&(stack, _)| self.extent(stack) > 0.0) {
            let path = (self.shape.paths.parent[stack].map(|parent| first[parent]), self.shape.group_of(stack));
            first[stack] = *first_of_path.entry(path).or_insert(stack);
            weights[first[stack]] += total.weight;
            if first[stack] == stack && wanted(self.shape.group_of(stack)) {
                found.push(stack);
            }
        }
        found.into_iter().map(|stack| (stack, weights[stack])).collect()
    }

    pub fn sum(&self, stacks: &[StackId]) -> Cost {
        let mut sum = Cost::default();
        stacks.iter().for_each(|&stack| sum += self.total[stack]);
        sum
    }

    /// Adds up the stacks by whatever `key_of` makes of them, largest own cost first.
    pub fn tally<K: Copy + Eq + Hash + Ord>(&self, key_of: impl Fn(StackId) -> Option<K>) -> Vec<(K, Tally)> {
        self.tally_within(None, key_of)
    }

    /// The same, and faster where few stacks have a key: the walk leaves out the branches that have none.
    pub(crate) fn tally_few<K: Copy + Eq + Hash + Ord>(
        &self,
        key_of: impl Fn(StackId) -> Option<K>,
    ) -> Vec<(K, Tally)> {
        let leads_to_key = self.leading_to(&|stack| key_of(stack).is_some());
        self.tally_within(Some(&leads_to_key), key_of)
    }

    /// Marks the wanted stacks that have any cost, and their callers.
    fn leading_to(&self, wanted: &dyn Fn(StackId) -> bool) -> Table<StackId, bool> {
        let mut marks = Table::filled(false, self.total.len());
        for stack in self.total.ids().rev() {
            marks[stack] = marks[stack] || self.extent(stack) > 0.0 && wanted(stack);
            if marks[stack]
                && let Some(caller) = self.shape.paths.parent[stack]
            {
                marks[caller] = true;
            }
        }
        marks
    }

    fn tally_within<K: Copy + Eq + Hash + Ord>(
        &self,
        within: Option<&Table<StackId, bool>>,
        key_of: impl Fn(StackId) -> Option<K>,
    ) -> Vec<(K, Tally)> {
        enum Visit {
            Enter(StackId),
            Leave(usize),
        }
        let mut slots = HashMap::default();
        let (mut tallies, mut times_on_path) = (Vec::<(K, Tally)>::new(), Vec::<u32>::new());
        let mut pending: Vec<_> = self.callees(None).map(Visit::Enter).collect();
        while let Some(visit) = pending.pop() {
            let stack = match visit {
                Visit::Enter(stack) if within.is_some_and(|within| !within[stack]) => continue,
                Visit::Enter(stack) => stack,
                Visit::Leave(slot) => {
                    times_on_path[slot] -= 1;
                    continue;
                }
            };
            if let Some(key) = key_of(stack) {
                let slot = *slots.entry(key).or_insert_with(|| {
                    tallies.push((key, Tally { own: Cost::default(), total: Cost::default(), stack }));
                    times_on_path.push(0);
                    tallies.len() - 1
                });
                let tally = &mut tallies[slot].1;
                tally.own += self.own[stack];
                if times_on_path[slot] == 0 {
                    tally.total += self.total[stack];
                }
                if self.total[stack].weight > self.total[tally.stack].weight {
                    tally.stack = stack;
                }
                times_on_path[slot] += 1;
                pending.push(Visit::Leave(slot));
            }
            pending.extend(self.callees(Some(stack)).map(Visit::Enter));
        }
        tallies.arrange_by(|(a_key, a), (b_key, b)| {
            // In a profile of changes, a large loss matters as much as a large gain.
            let by_own = b.own.weight.abs().total_cmp(&a.own.weight.abs());
            let by_total = b.total.weight.abs().total_cmp(&a.total.weight.abs());
            by_own.then(by_total).then(a_key.cmp(b_key))
        });
        tallies
    }

    pub fn by_group(&self) -> Vec<(GroupId, Tally)> {
        let mut groups = self.tally(|stack| Some(self.shape.group_of(stack)));
        if self.support.has_estimated_paths && self.shows_whole_functions() {
            self.correct_totals(&mut groups);
        }
        groups
    }

    /// A function that only passes cost round a cycle is on no stack, and gets its row here.
    fn correct_totals(&self, groups: &mut Vec<(GroupId, Tally)>) {
        let mut rows = Table::<GroupId, Option<usize>>::filled(None, self.shape.groups.len());
        for (row, &(group, _)) in groups.iter().enumerate() {
            rows[group] = Some(row);
        }
        for (stack, difference) in self.profile.corrections(&self.metric, &self.unit) {
            let group = self.shape.group_of(stack);
            let row = *rows[group].get_or_insert(groups.len());
            if row == groups.len() {
                groups.push((group, Tally { own: Cost::default(), total: Cost::default(), stack }));
            }
            let total = &mut groups[row].1.total;
            total.weight += difference;
            if self.unit == "samples" {
                total.samples = total.weight as u64;
            }
        }
    }
}
