//! Evens out how the sides of a comparison were recorded, and says where that cannot be done.

use crate::profile::*;
use crate::quality::{Sampler, Support, UNATTRIBUTED};
use std::collections::BTreeSet;

/// Chance alone leaves the samples this far from the CPU time that was used.
const TOLERATED_SHARE: f64 = 0.02;
/// Recording each of these costs the program CPU time, and the option that asks for it.
const COSTLY_METRICS: [(MetricName, &str); 3] =
    [(MetricName::Allocated, "--memory"), (MetricName::OffCpu, "--off-cpu"), (MetricName::Calls, "--calls")];

/// Adds the CPU time that a recording used but has no row for. A bundle of the first release lacks that of the kernel
/// and of short threads.
pub(super) fn with_all_cpu_time(profile: Profile, runs: usize) -> Profile {
    let cpu = MetricName::Cpu.as_str();
    let is_in_ns = profile.streams_of(cpu).next().is_some_and(|(_, metric)| metric.unit == "nanoseconds");
    let used_ns = profile.meta.cpu_time_ns.unwrap_or(0) as f64;
    let missing_ns = used_ns - Support::of_metric(&profile, cpu).total;
    let Some(thread) = profile.threads.ids().next() else { return profile };
    if !is_in_ns || missing_ns <= TOLERATED_SHARE * used_ns {
        return profile;
    }
    let mut builder = ProfileBuilder::extending(profile);
    let function = Function { role: Role::NoStack, ..builder.named(UNATTRIBUTED) };
    let frame = builder.frame_in(function, None);
    let stack = builder.stack(None, frame);
    let mut stream =
        Stream::new("cpu-time", vec![Metric { exact: true, ..Metric::each(cpu, "nanoseconds") }]).timed(true);
    for run in 1..=runs {
        stream.push(thread, stack, 0, &[missing_ns / runs as f64]);
        stream.label_last(LabelKey::Run.as_str(), builder.string(&run.to_string()));
    }
    stream.counts = Counts::Each(vec![0; runs]);
    builder.profile.streams.push(stream);
    builder.profile
}

pub(super) fn caveats(sides: [&[Profile]; 2]) -> Vec<Caveat> {
    let mut caveats = Vec::new();
    let samplings = sides.into_iter().flatten().filter_map(|file| file.meta.sampling.as_ref());
    if BTreeSet::from_iter(samplings.map(|sampling| sampling.kernel)).len() > 1 {
        let message = "Only some of the recordings could sample the kernel. The others have its time under \
                       (unattributed), so the gate judges the total, and no function.";
        caveats.push(Caveat::of(CaveatKind::KernelOnOneSide, message));
    }
    let differences = differences(sides);
    if !differences.is_empty() {
        let message = format!(
            "The sides were recorded differently: {}. That alone changes how long a program takes. Record both alike, \
             as `emberline compare` does.",
            differences.join("; ")
        );
        caveats.push(Caveat::of(CaveatKind::RecordedDifferently, message));
    }
    caveats
}

fn differences(sides: [&[Profile]; 2]) -> Vec<String> {
    let holds_of_one = |test: &dyn Fn(&Profile) -> bool| sides[0].iter().any(test) != sides[1].iter().any(test);
    let mut differences = Vec::new();
    if holds_of_one(&|file| file.meta.sampling.is_some()) {
        differences.push("only one by Emberline".into());
    } else {
        // Threads are stopped as the program calls for it, so a side that used both samplers is like either.
        let has_only = |side: &[Profile], sampler| side.iter().all(|file| Sampler::all_in(file) == [sampler]);
        let is_split = |one, other| has_only(sides[0], one) && has_only(sides[1], other);
        if is_split(Sampler::Perf, Sampler::Stop) || is_split(Sampler::Stop, Sampler::Perf) {
            differences.push("one by perf's ring, and one by stopping threads".into());
        }
        for (metric, option) in COSTLY_METRICS {
            if holds_of_one(&|file| file.meta.sampling.is_some() && file.has_metric(metric)) {
                differences.push(format!("only one with {option}"));
            }
        }
    }
    let [before, after] = sides
        .map(|side| BTreeSet::from_iter(side.iter().filter_map(|file| file.meta.machine.as_ref()?.cpu.as_deref())));
    if !before.is_empty() && !after.is_empty() && before != after {
        differences.push("on other kinds of CPU".into());
    }
    differences
}
