//! Reasons for doubt beyond the verdict's own rules.

use super::{Callchains, Sampler, Support, UNATTRIBUTED, in_step};
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::{base_name, names, units};

/// Below these, a gap is the ordinary cost of starting and ending a process.
const LEAST_UNSEEN_SHARE: f64 = 0.05;
const LEAST_UNSEEN_NS: f64 = 20e6;
/// An exact profile has every stub and start-up routine, some of which never have a name.
const LEAST_UNNAMED_WEIGHT: f64 = 0.001;
const MOST_MODULES_NAMED: usize = 3;

pub(super) struct Facts<'a> {
    pub profile: &'a Profile,
    pub metric: &'a str,
    pub support: &'a Support,
    pub chains: &'a Callchains,
    pub samples: &'a Table<StackId, u64>,
}

pub(super) fn further(facts: &Facts) -> Vec<Caveat> {
    let applies = |caveat: &&Caveat| match CaveatKind::parse(&caveat.kind) {
        Some(CaveatKind::WaitStacksMissed | CaveatKind::WaitStacksInferred) => {
            MetricName::includes_waiting(facts.metric)
        }
        Some(CaveatKind::TasksUndersampled) => facts.metric == MetricName::TaskWait.as_str(),
        Some(CaveatKind::NegativeValues) => facts.support.is_signed(),
        Some(CaveatKind::GarbageCounted) => facts.metric == MetricName::LiveAtExit.as_str(),
        _ => true,
    };
    let rules = [in_step, throttled, unseen_time, unequal_weights, cut_stacks, unresolved_modules];
    rules
        .iter()
        .filter_map(|rule| rule(facts))
        .chain(facts.profile.meta.caveats.iter().filter(applies).cloned())
        .collect()
}

/// Makes the caveats of a whole recording those of a selection of it.
pub(super) fn narrow(caveats: &mut Vec<Caveat>, facts: &Facts) {
    let of_stacks = [CaveatKind::UnequalWeights, CaveatKind::CutStacks, CaveatKind::UnresolvedModules];
    caveats.retain(|caveat| !of_stacks.iter().any(|&kind| caveat.is(kind)));
    for caveat in caveats.iter_mut() {
        mark_if_of_whole(&caveat.kind, &mut caveat.message);
    }
    caveats.extend([unequal_weights, cut_stacks, unresolved_modules].iter().filter_map(|rule| rule(facts)));
}

/// Keeps the figures in a message from passing for those of a selection.
pub(super) fn mark_if_of_whole(kind: &str, message: &mut String) {
    use CaveatKind::*;
    let with_figures = [
        SamplesLost,
        CallchainSampleMismatch,
        InStepWithSampling,
        Throttled,
        UnseenCpuTime,
        WaitStacksMissed,
        WaitStacksInferred,
    ];
    if with_figures.iter().any(|known| known.as_str() == kind) {
        message.insert_str(0, "Of the whole recording: ");
    }
}

fn in_step(facts: &Facts) -> Option<Caveat> {
    let found = in_step::find(facts.profile, facts.metric)?;
    let name = names::short(facts.profile.function_name(found.function));
    let [a, b] = found.shares.map(units::percent);
    let message = format!(
        "The program seems to run in step with the sampler: one of the two sampling clocks saw {name} in {a} of \
         its samples, the other in {b}. The shares may be far outside their intervals. Record again with another -F."
    );
    Some(Caveat::of(CaveatKind::InStepWithSampling, message))
}

fn throttled(facts: &Facts) -> Option<Caveat> {
    let times = units::counted(facts.profile.meta.throttles.filter(|&count| count > 0)?, "time");
    let message = format!("The kernel paused sampling {times} because it cost too much, so time is missing. Lower -F.");
    Some(Caveat::of(CaveatKind::Throttled, message))
}

/// The time under `(unattributed)`. A bundle from before there was such a row only lacks that time in its total.
fn unseen_time(facts: &Facts) -> Option<Caveat> {
    let profile = facts.profile;
    let used_ns = profile.meta.cpu_time_ns? as f64;
    let sampling = profile.meta.sampling.as_ref()?;
    if !profile.has_metric(MetricName::Cpu) || !profile.is_clocked(facts.metric) {
        return None;
    }
    let unattributed_ns = unattributed_ns(profile);
    let lost_ns = profile.meta.lost_samples.unwrap_or(0) as f64 * 1e9 / sampling.frequency_hz.max(1) as f64;
    let placed_ns = Support::of_metric(profile, MetricName::Cpu.as_str()).total - unattributed_ns;
    let unseen_ns = used_ns - placed_ns - lost_ns;
    if unseen_ns < LEAST_UNSEEN_NS.max(used_ns * LEAST_UNSEEN_SHARE) {
        return None;
    }
    let cause = if !sampling.kernel {
        "Most likely it was spent in the kernel, which this user may not sample, or in threads too short to be \
         sampled. To see the kernel: sudo sysctl kernel.perf_event_paranoid=1"
    } else if unattributed_ns > 0.0 && Sampler::all_in(profile) == [Sampler::Stop] {
        "It was spent in starting and ending threads, in threads that cannot be stopped, or in step with the \
         scheduler's tick."
    } else if unattributed_ns > 0.0 {
        "It was spent before threads were first stopped (which --sampler stop avoids), in starting and ending threads, \
         or in threads that cannot be stopped."
    } else {
        "Threads too short to be sampled, or a busy virtual machine host, can cause that. Try a higher -F."
    };
    let share = units::percent(unseen_ns / used_ns);
    let place = if unattributed_ns > 0.0 { format!(", which stands under {UNATTRIBUTED}") } else { String::new() };
    let message = format!(
        "The samples miss {} of the {} of CPU time used ({share}){place}. {cause}",
        units::duration(unseen_ns),
        units::duration(used_ns)
    );
    Some(Caveat::of(CaveatKind::UnseenCpuTime, message))
}

fn unattributed_ns(profile: &Profile) -> f64 {
    let mut sum_ns = 0.0;
    for (stream, metric) in profile.streams_of(MetricName::Cpu.as_str()).filter(|(_, metric)| metric.exact) {
        for (row, &stack) in stream.stack.iter().enumerate() {
            if profile.function_name(profile.leaf(stack).function) == UNATTRIBUTED {
                sum_ns += stream.weight(metric, row);
            }
        }
    }
    sum_ns
}

fn unequal_weights(facts: &Facts) -> Option<Caveat> {
    let (effective, samples) = (facts.support.effective_samples()?, facts.support.samples?);
    (effective < samples as f64 / 2.0).then(|| {
        let message = format!(
            "The samples differ so much in weight that the {} count as about {} equal ones. Go by each share's own \
             interval, not by the overall half-width.",
            units::count(samples),
            units::count(effective.round() as u64)
        );
        Caveat::of(CaveatKind::UnequalWeights, message)
    })
}

fn cut_stacks(facts: &Facts) -> Option<Caveat> {
    let cut = Some(facts.chains.cut_stack_samples).filter(|&cut| cut > 0)?;
    let message = format!(
        "{} of {} stacks ({}) are cut: their outer frames are unknown, so callers' totals are too low. They stand \
         under [cut stack]. {}",
        units::count(cut),
        units::count(facts.chains.sample_count),
        units::percent(cut as f64 / facts.chains.sample_count as f64),
        cure_for_cuts_in(facts.profile)
    );
    Some(Caveat::of(CaveatKind::CutStacks, message))
}

/// A stopped thread's stack is read to any depth, so a larger copy would cure nothing.
pub(crate) fn cure_for_cuts_in(profile: &Profile) -> &'static str {
    let uses_tables = profile.meta.sampling.as_ref().is_some_and(|sampling| sampling.call_graph != CallGraph::Fp);
    if uses_tables && Sampler::all_in(profile).contains(&Sampler::Stop) {
        return "They were sampled before threads were first stopped, or pass through code that has neither a usable \
                unwind table nor a frame pointer.";
    }
    cure_for_cut_stacks(&profile.meta)
}

pub fn cure_for_cut_stacks(meta: &Meta) -> &'static str {
    match &meta.sampling {
        Some(Sampling { call_graph: CallGraph::Fp, .. }) => {
            "Build with -fno-omit-frame-pointer (Rust: -C force-frame-pointers), or record with --call-graph auto."
        }
        Some(Sampling { stack_bytes: ..65_000, .. }) => "If the stacks are deep, record with --stack-size 65528.",
        _ => "For very deep stacks, build with frame pointers and record with --call-graph fp.",
    }
}

/// For a file that does not count its samples. Its rows differ in weight, so their number says nothing.
fn weights_by_stack(facts: &Facts) -> Table<StackId, f64> {
    let mut weights = Table::filled(0.0, facts.profile.stacks.len());
    for (stream, metric) in facts.profile.streams_of(facts.metric) {
        for (row, &stack) in stream.stack.iter().enumerate() {
            weights[stack] += stream.weight(metric, row).abs();
        }
    }
    weights
}

fn unresolved_modules(facts: &Facts) -> Option<Caveat> {
    (facts.chains.unresolved_leaf_samples > 0).then_some(())?;
    let profile = facts.profile;
    let has_counts = facts.support.samples.is_some();
    let amounts = if has_counts { facts.samples.map(|&count| count as f64) } else { weights_by_stack(facts) };
    let mut by_module = std::collections::BTreeMap::new();
    for (stack, &amount) in amounts.iter().filter(|(_, amount)| **amount > 0.0) {
        let function = &profile.functions[profile.leaf(stack).function];
        if function.role == Role::Unresolved {
            *by_module.entry(function.module).or_insert(0.0) += amount;
        }
    }
    let share = by_module.values().sum::<f64>() / amounts.rows().iter().sum::<f64>();
    if !has_counts && share < LEAST_UNNAMED_WEIGHT {
        return None;
    }
    let mut modules: Vec<_> = by_module.into_iter().collect();
    modules.arrange_by(|a, b| b.1.total_cmp(&a.1));
    let name = |module: Option<ModuleId>| module.map_or("unknown code", |id| base_name(&profile.modules[id].path));
    let mut named: Vec<_> = modules.iter().take(MOST_MODULES_NAMED).map(|&(module, _)| name(module)).collect();
    named.first()?;
    named.extend((modules.len() > MOST_MODULES_NAMED).then_some("others"));
    let is_generated = modules[0].0.is_none() && profile.functions.rows().iter().any(|row| row.space == Space::Jit);
    let is_lost = profile.meta.origin == "emberline"
        && modules[0].0.is_some_and(|id| profile.modules[id].symbols == Some(SymbolLevel::Unreadable));
    let cure = if is_generated {
        "It was generated as the program ran. Node and the JVM are read only once their threads are stopped: not in the \
         first moments, nor without leave to trace them (see `emberline doctor`). Any other JIT must write a perf map or a jitdump."
    } else if is_lost {
        "Its file could not be read, or was overwritten during the recording. With a copy of that build, run \
         `emberline enrich --binary`."
    } else {
        "Install the debug symbols, or record an unstripped build."
    };
    let whole = if has_counts { "of samples are" } else { "of the whole profile is" };
    let message = format!("{} {whole} in code with no name ({}). {cure}", units::percent(share), named.join(", "));
    Some(Caveat::of(CaveatKind::UnresolvedModules, message))
}
