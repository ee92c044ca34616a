//! Puts the runs of two sides into one profile, in which labels tell them apart.

use super::rewrite::{Decisions, Edit, TextKind, rewrite};
use super::{MergeError, Merger, evenness, matching};
use crate::analysis::comparison::{MOST_RUNS, run_of};
use crate::profile::*;
use crate::quality::Support;
use crate::text::units;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum PairError {
    #[error("one file measures {0} and another {1}. If they share a metric, name it with --metric")]
    Units(String, String),
    #[error("{0}")]
    Merge(#[from] MergeError),
    #[error("one of the files is a comparison already. Open it by itself, or compare the files that it was made of")]
    Nested,
    #[error("a side has {0} runs, and can have 1 to {MOST_RUNS}. `emberline merge` makes one run of several")]
    Runs(usize),
}

fn runs_in(profile: &Profile) -> usize {
    profile.meta.runs.unwrap_or(1).max(1) as usize
}

/// The runs of `record --repeat`, as one profile that can still tell them apart.
pub fn repeated(runs: Vec<Profile>) -> Result<Profile, MergeError> {
    let count = runs.len() as u32;
    let mut merger = Merger::default();
    for (index, run) in runs.into_iter().enumerate() {
        merger.add(labelled(run, None, index), None)?;
    }
    let mut profile = merger.finish();
    profile.meta.runs = Some(count);
    Ok(profile)
}

/// Gives every sample its side, and the number of its run counted on from `earlier_runs`.
fn labelled(profile: Profile, side: Option<SideName>, earlier_runs: usize) -> Profile {
    let runs = runs_in(&profile);
    let mut builder = ProfileBuilder::extending(profile);
    let numbers: Vec<StringId> = (1..=runs).map(|run| builder.string(&(earlier_runs + run).to_string())).collect();
    let side = side.map(|side| builder.string(side.as_str()));
    let mut profile = builder.profile;
    for stream in &mut profile.streams {
        let own_runs = (0..stream.len()).map(run_of(stream, &profile.strings));
        let values = own_runs.map(|run| Some(numbers[run.min(runs - 1)])).collect();
        stream.labels.retain(|label| !label.is(LabelKey::Run) && !label.is(LabelKey::Side));
        stream.labels.push(Label { key: LabelKey::Run.to_string(), values });
        if side.is_some() {
            stream.labels.push(Label { key: LabelKey::Side.to_string(), values: vec![side; stream.len()] });
        }
    }
    profile
}

/// Each side has a name and its files. Its weights become those of its mean run.
pub fn pair(mut sides: [(String, Vec<Profile>); 2], metric: Option<&str>) -> Result<Profile, PairError> {
    for file in sides.iter_mut().flat_map(|(_, files)| files) {
        leave_out_changes(file);
    }
    let described =
        sides.each_ref().map(|(name, files)| Side { name: name.clone(), runs: files.iter().map(runs_in).sum() });
    if let Some(side) = described.iter().find(|side| !(1..=MOST_RUNS).contains(&side.runs)) {
        return Err(PairError::Runs(side.runs));
    }
    let terms = Terms::of(sides.each_ref().map(|(_, files)| &files[..]), metric)?;

    let behaviour = crate::analysis::behaviour::compare(sides.each_ref().map(|(_, files)| &files[..]));

    let mut merger = Merger::default();
    for (side, (_, files)) in SideName::BOTH.into_iter().zip(sides) {
        let factor = terms.factor_for(&files);
        let mut earlier_runs = 0;
        for mut file in files {
            let runs = runs_in(&file);
            file = evenness::with_all_cpu_time(file, runs);
            terms.make_comparable(&mut file, factor);
            merger.add(labelled(file, Some(side), earlier_runs), metric)?;
            earlier_runs += runs;
        }
    }
    let mut profile = matching::unify(merger.finish());
    profile.meta.sides = Some(described);
    profile.meta.set_behaviour(behaviour.as_ref());
    // The weights are now those of mean runs, which neither of these describes.
    profile.meta.cpu_time_ns = None;
    profile.meta.sampling = None;
    profile.meta.caveats.extend(terms.caveats());
    Ok(profile)
}

/// A metric with negative weights is a comparison already. Its gains and its losses are metrics too, and stay.
fn leave_out_changes(file: &mut Profile) {
    if !file.meta.caveats.iter().any(|caveat| caveat.is(CaveatKind::NegativeValues)) {
        return;
    }
    let all = file.streams.iter().flat_map(|stream| &stream.metrics);
    let signed = Vec::from_iter(all.filter(|metric| metric.is_signed()).map(|metric| metric.name.clone()));
    if file.metrics().iter().all(|metric| signed.contains(&metric.name)) {
        return;
    }
    for stream in &mut file.streams {
        stream.metrics.retain(|metric| !signed.contains(&metric.name));
    }
    file.streams.retain(|stream| !stream.metrics.is_empty());
    let message = format!("Only the gains and the losses of these metrics are compared: {}.", signed.join(", "));
    file.meta.caveats.push(Caveat::of(CaveatKind::MetricsLeftOut, message));
}

/// How the files of a comparison differ, and so on which terms they can be compared.
struct Terms {
    /// Time and a count of samples can be compared only as shares of their wholes.
    in_shares: bool,
    /// Counts that were taken at different rates say nothing side by side.
    drops_sample_counts: bool,
    /// On how the sides were recorded.
    unevenness: Vec<Caveat>,
    /// Set if all are windows of `watch`. Those are stretches of one long run, so their lengths are made equal.
    longest_window_ns: Option<u64>,
}

impl Terms {
    fn of(sides: [&[Profile]; 2], metric: Option<&str>) -> Result<Self, PairError> {
        let files: &[&Profile] = &Vec::from_iter(sides.into_iter().flatten());
        if files.iter().any(|file| file.meta.sides.is_some()) {
            return Err(PairError::Nested);
        }
        let in_shares = metric.is_none() && needs_shares(files)?;
        let samplings = || files.iter().map(|file| file.meta.sampling.as_ref());
        let rates_differ = !all_equal(samplings().map(|sampling| sampling.map(|sampling| sampling.frequency_hz)));
        let is_window = |file: &&Profile| file.meta.is_window && file.meta.duration_ns > Some(0);
        let longest_window_ns = if !in_shares && files.iter().all(is_window) {
            files.iter().filter_map(|file| file.meta.duration_ns).max()
        } else {
            None
        };
        Ok(Self {
            in_shares,
            drops_sample_counts: rates_differ && metric != Some(MetricName::Samples.as_str()),
            unevenness: evenness::caveats(sides),
            longest_window_ns,
        })
    }

    /// What the weights of a side's files are multiplied by, so that they add up to its mean run.
    fn factor_for(&self, files: &[Profile]) -> f64 {
        match self.longest_window_ns {
            Some(longest_ns) => {
                let length_ns: f64 = files.iter().filter_map(|file| file.meta.duration_ns).map(|ns| ns as f64).sum();
                longest_ns as f64 / length_ns
            }
            None => 1.0 / files.iter().map(runs_in).sum::<usize>() as f64,
        }
    }

    fn make_comparable(&self, file: &mut Profile, factor: f64) {
        file.streams.retain(|stream| !stream.is_aside());
        assume_counts(file);
        if self.in_shares {
            reduce_to_shares(file);
        } else if self.drops_sample_counts && !file.metrics()[0].is(MetricName::Samples) {
            for stream in &mut file.streams {
                stream.metrics.retain(|metric| !metric.is(MetricName::Samples));
            }
        }
        for metric in file.streams.iter_mut().flat_map(|stream| &mut stream.metrics) {
            *metric = metric.scaled(factor);
        }
        // One function stands for both builds in a comparison, and their addresses differ.
        file.instructions.clear();
    }

    fn caveats(&self) -> Vec<Caveat> {
        let mut caveats = Vec::new();
        if self.in_shares {
            let message = "The files measure in different units, so only their shares are compared.";
            caveats.push(Caveat::of(CaveatKind::SharesOnly, message));
        }
        caveats.extend(self.unevenness.iter().cloned());
        let message =
            "This is a comparison, and both sides are added up here. Use `emberline diff`, or --label side=before.";
        caveats.push(Caveat::of(CaveatKind::Comparison, message));
        caveats
    }
}

fn all_equal<T: PartialEq>(mut values: impl Iterator<Item = T>) -> bool {
    values.next().is_none_or(|first| values.all(|value| value == first))
}

/// Whether the default metrics differ in unit. It is an error if they do and are not all times or counts.
fn needs_shares(files: &[&Profile]) -> Result<bool, PairError> {
    let defaults: Vec<&Metric> = files.iter().map(|file| file.metrics()[0]).collect();
    let Some(odd) = defaults.iter().find(|other| conversion(&other.unit, &defaults[0].unit).is_none()) else {
        return Ok(false);
    };
    let is_work =
        |metric: &&Metric| units::nanoseconds_in(&metric.unit).is_some() || conversion(&metric.unit, "count").is_some();
    if defaults.iter().all(is_work) {
        return Ok(true);
    }
    let describe = |metric: &Metric| format!("{} in {}", metric.name, metric.unit);
    Err(PairError::Units(describe(defaults[0]), describe(odd)))
}

/// Leaves only the default metric, scaled so that each run adds up to 100.
fn reduce_to_shares(profile: &mut Profile) {
    let name = profile.metrics()[0].name.clone();
    let total = Support::of_metric(profile, &name).total.max(f64::MIN_POSITIVE * 1e9);
    let factor = 100.0 * runs_in(profile) as f64 / total;
    for stream in &mut profile.streams {
        let own = stream.metrics.iter().filter(|metric| metric.name == name);
        stream.metrics = own
            .map(|metric| Metric { name: "share".into(), unit: "percent".into(), ..metric.scaled(factor) })
            .collect();
    }
    profile.streams.retain(|stream| !stream.metrics.is_empty());
}

/// Folded stacks do not say what they count. Whole numbers are nearly always samples.
fn assume_counts(profile: &mut Profile) {
    for stream in &mut profile.streams {
        if stream.event == "folded"
            && stream.counts == Counts::Unknown
            && let [Metric { weights: Weights::Each(weights), unit, .. }] = &stream.metrics[..]
            && conversion(unit, "count").is_some()
            && weights.iter().all(|weight| weight.fract() == 0.0)
            && weights.iter().sum::<f64>() < 1e12
        {
            stream.counts = Counts::Each(weights.iter().map(|&weight| weight as u64).collect());
            let message = "The numbers in folded stacks are taken for counts of samples. If they are times or bytes, \
                           the noise is larger than is shown.";
            profile.meta.caveats.push(Caveat::of(CaveatKind::CountsAssumed, message));
        }
    }
}

struct Swap;

impl Decisions for Swap {
    fn text(&mut self, kind: TextKind, text: &str) -> Edit {
        match (kind, SideName::parse(text)) {
            (TextKind::SampleLabel { key }, Some(side)) if key == LabelKey::Side.as_str() => {
                Edit::Replace(side.other().to_string())
            }
            _ => Edit::Keep,
        }
    }
}

/// The same comparison the other way round, with the same ids. Any other profile stays as it is.
pub(crate) fn swap_sides(mut profile: Profile) -> Profile {
    let Some(sides) = &mut profile.meta.sides else { return profile };
    sides.reverse();
    let mut rounds = profile.meta.rounds();
    for round in &mut rounds.usages {
        round.reverse();
    }
    profile.meta.set_rounds(&rounds);
    let behaviour = profile.meta.behaviour().map(Behaviour::swapped);
    profile.meta.set_behaviour(behaviour.as_ref());
    rewrite(profile, &mut Swap)
}

/// Makes a plain profile of a comparison that has been filtered down to one side. It is that side's mean run.
pub(crate) fn leave_comparison(profile: &mut Profile) {
    const OF_COMPARISONS: [CaveatKind; 3] =
        [CaveatKind::Comparison, CaveatKind::KernelOnOneSide, CaveatKind::RecordedDifferently];
    profile.meta.sides = None;
    profile.meta.set_behaviour(None);
    profile.meta.duration_ns = None;
    profile.meta.caveats.retain(|caveat| !OF_COMPARISONS.iter().any(|&kind| caveat.is(kind)));
    // The other side's streams are empty now, and their periods would pass for this side's.
    let default = profile.metrics()[0].name.clone();
    if profile.streams_of(&default).any(|(stream, _)| !stream.is_empty()) {
        profile.streams.retain(|stream| !stream.is_empty());
    }
    for stream in &mut profile.streams {
        stream.labels.retain(|label| !label.is(LabelKey::Run) && !label.is(LabelKey::Side));
        // The runs lie one after another, so a mean run has no times.
        stream.time_ns = None;
    }
}
