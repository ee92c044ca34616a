//! Puts the runs of two sides into one profile, in which labels tell them apart.

use super::matching;
use crate::profile::*;
use crate::quality::Support;
use crate::text::units;

pub const MOST_RUNS: usize = 500;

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

/// The run of each row, from zero.
pub(super) fn run_of<'a>(stream: &'a Stream, strings: &'a Strings) -> impl Fn(usize) -> usize + 'a {
    let label = stream.labels.iter().find(|label| label.key == RUN_LABEL);
    move |row| {
        label.and_then(|label| strings.get(label.values[row]?).parse::<usize>().ok()?.checked_sub(1)).unwrap_or(0)
    }
}

/// The runs of `record --repeat`, as one profile that can still tell them apart.
pub fn repeated(runs: Vec<Profile>) -> Result<Profile, MergeError> {
    let (mut merger, count) = (Merger::default(), runs.len() as u32);
    for (index, run) in runs.into_iter().enumerate() {
        merger.add(labelled(run, None, index), None)?;
    }
    let mut profile = merger.finish();
    profile.meta.runs = Some(count);
    Ok(profile)
}

fn labelled(profile: Profile, side: Option<&str>, first_run: usize) -> Profile {
    let (runs, mut builder) = (runs_in(&profile), ProfileBuilder::extending(profile));
    let names: Vec<_> = (1..=runs).map(|run| builder.string(&(first_run + run).to_string())).collect();
    let side = side.map(|side| builder.string(side));
    let Profile { streams, strings, .. } = &mut builder.profile;
    for stream in streams {
        let values = (0..stream.len()).map(run_of(stream, strings)).map(|run| Some(names[run.min(runs - 1)])).collect();
        stream.labels.retain(|label| label.key != RUN_LABEL && label.key != SIDE_LABEL);
        stream.labels.push(Label { key: RUN_LABEL.into(), values });
        stream.labels.extend(side.map(|side| Label { key: SIDE_LABEL.into(), values: vec![Some(side); stream.len()] }));
    }
    builder.finish()
}

/// Time and a count of samples can only be compared as shares of their wholes.
fn reduce_to_shares(profile: &mut Profile) {
    let name = profile.metrics()[0].name.clone();
    let factor =
        100.0 * runs_in(profile) as f64 / Support::of_metric(profile, &name).total.max(f64::MIN_POSITIVE * 1e9);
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
    for stream in
        profile.streams.iter_mut().filter(|stream| stream.event == "folded" && stream.counts == Counts::Unknown)
    {
        if let [Metric { weights: Weights::Each(weights), unit, .. }] = &stream.metrics[..]
            && conversion(unit, "count").is_some()
            && weights.iter().all(|weight| weight.fract() == 0.0)
            && weights.iter().sum::<f64>() < 1e12
        {
            stream.counts = Counts::Each(weights.iter().map(|&weight| weight as u64).collect());
            let message = "The numbers in folded stacks are taken for counts of samples. If they are times or bytes, the noise is larger than is shown.";
            profile.meta.caveats.push(Caveat::of(CaveatKind::CountsAssumed, message));
        }
    }
}

/// Each side has a name and its files. Its weights become those of its mean run.
pub fn pair(mut sides: [(String, Vec<Profile>); 2], metric: Option<&str>) -> Result<Profile, PairError> {
    let described =
        sides.each_ref().map(|(name, files)| Side { name: name.clone(), runs: files.iter().map(runs_in).sum() });
    let all = || sides.iter().flat_map(|(_, files)| files);
    if let Some(side) = described.iter().find(|side| !(1..=MOST_RUNS).contains(&side.runs)) {
        return Err(PairError::Runs(side.runs));
    } else if all().any(|file| file.meta.sides.is_some()) {
        return Err(PairError::Nested);
    }
    let defaults: Vec<_> = all().map(|file| file.metrics()[0]).collect();
    let odd = defaults.iter().find(|other| metric.is_none() && conversion(&other.unit, &defaults[0].unit).is_none());
    let is_work =
        |metric: &&Metric| units::nanoseconds_in(&metric.unit).or(conversion(&metric.unit, "count")).is_some();
    if let Some(odd) = odd.filter(|_| !defaults.iter().all(is_work)) {
        let [one, other] = [defaults[0], odd].map(|metric| format!("{} in {}", metric.name, metric.unit));
        return Err(PairError::Units(one, other));
    }
    let in_shares = odd.is_some();
    // The windows of `watch` are stretches of one long run, so it is their lengths that must be made equal.
    let windows = all().map(|file| file.meta.duration_ns.filter(|&ns| file.meta.is_window && ns > 0 && !in_shares));
    let longest_ns = windows.collect::<Option<Vec<_>>>().and_then(|lengths| lengths.into_iter().max());
    let periods: Vec<_> = all().map(|file| file.meta.sampling.as_ref().map(|sampling| sampling.frequency_hz)).collect();
    let kernels: Vec<_> = all().filter_map(|file| Some(file.meta.sampling.as_ref()?.kernel)).collect();

    let mut merger = Merger::default();
    for (side, (_, files)) in sides.iter_mut().enumerate() {
        let length_ns: f64 = files.iter().filter_map(|file| file.meta.duration_ns).map(|ns| ns as f64).sum();
        let (factor, mut runs) = (longest_ns.map_or(1.0 / described[side].runs as f64, |ns| ns as f64 / length_ns), 0);
        for mut file in files.drain(..) {
            assume_counts(&mut file);
            if in_shares {
                reduce_to_shares(&mut file);
            } else if file.metrics()[0].name != "samples"
                && metric != Some("samples")
                && periods.iter().any(|hz| *hz != periods[0])
            {
                // Counts that were taken at other rates say nothing side by side.
                file.streams.iter_mut().for_each(|stream| stream.metrics.retain(|metric| metric.name != "samples"));
            }
            file.streams
                .iter_mut()
                .flat_map(|stream| &mut stream.metrics)
                .for_each(|metric| *metric = metric.scaled(factor));
            file.instructions.clear();
            let first_run = runs;
            runs += runs_in(&file);
            merger.add(labelled(file, Some(SIDES[side]), first_run), metric)?;
        }
    }
    let mut profile = merger.finish();
    let functions = SIDES.map(|side| functions_of(&profile, side));
    matching::unify(&mut profile, &functions);
    let meta = &mut profile.meta;
    (meta.sides, meta.cpu_time_ns, meta.sampling) = (Some(described), None, None);
    let caveats = [
        (in_shares, "shares_only", "The files measure in different units, so only their shares are compared."),
        (
            kernels.iter().any(|kernel| *kernel != kernels[0]),
            "kernel_on_one_side",
            "Only some of the recordings could sample the kernel, so its time is missing from the others.",
        ),
        (
            true,
            "comparison",
            "This is a comparison, and both sides are added up here. Use `emberline diff`, or --label side=before.",
        ),
    ];
    meta.caveats.extend(caveats.iter().filter(|caveat| caveat.0).map(|&(_, kind, message)| Caveat::new(kind, message)));
    Ok(profile)
}

fn functions_of(profile: &Profile, side: &str) -> Vec<FunctionId> {
    let (mut used, label) = (profile.stacks.map(|_| false), [(SIDE_LABEL.into(), side.into())]);
    for stream in &profile.streams {
        stream.rows_matching(&profile.strings, &label, None).for_each(|row| used[stream.stack[row]] = true);
    }
    let mut functions = std::collections::BTreeSet::new();
    for stack in used.ids().rev() {
        if used[stack] {
            functions.insert(profile.leaf(stack).function);
            profile.stacks[stack].parent.inspect(|&parent| used[parent] = true);
        }
    }
    functions.into_iter().collect()
}
