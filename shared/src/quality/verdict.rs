//! The verdict: the first rule that applies gives the state and its caveat.

use super::callchains::samples_by_stack;
use super::{Callchains, DEFAULT_MINIMUM_SAMPLES, Sampler, Support, caveats, half_width_percent, least_cpu_time_ns};
use crate::profile::{Caveat, CaveatKind, MetricName, Profile, StackId, Table};
use crate::text::units;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    ToolMissing,
    ToolFailed,
    InsufficientSamples,
    SummaryWritten,
}

/// Why there is no recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureCause {
    NoPerfEvents,
    Permission,
    UnsupportedEvent,
    LockedMemory,
    FileLimit,
    CommandNotFound,
    CommandNotExecutable,
    Killed,
    Output,
    Other,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quality {
    pub state: State,
    pub caveat_kind: Option<String>,
    pub caveat_message: Option<String>,
    pub samples: Option<u64>,
    pub minimum_samples: u64,
    /// Whether the metric was measured whole, so that it has no sampling error.
    pub exact: bool,
    pub half_width_percent: Option<f64>,
    pub lost_samples: Option<u64>,
    pub lost_percent: Option<f64>,
    pub callchains: Callchains,
    /// Every caveat but the one above.
    pub caveats: Vec<Caveat>,
}

/// All that the verdict's rules look at.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub samples: Option<u64>,
    pub minimum_samples: u64,
    pub exact: bool,
    pub frequency_hz: Option<u64>,
    pub lost_samples: Option<u64>,
    /// The count that the origin claims, as it wrote it.
    pub stated_samples: Option<String>,
    /// Then its rows are not all samples, and their number says nothing.
    pub is_part_measured: bool,
    pub callchains: Callchains,
}

const TOO_FEW: CaveatKind = CaveatKind::InsufficientSampleSupport;

impl Quality {
    /// The verdict on one metric of a profile. Without a minimum, the recording's own applies.
    pub fn of(profile: &Profile, metric: &str, minimum_samples: Option<u64>) -> Self {
        let (meta, sampling) = (&profile.meta, profile.meta.sampling.as_ref());
        let support = Support::of_metric(profile, metric);
        let samples = samples_by_stack(profile, metric);
        let recorded_minimum = sampling.map(|sampling| sampling.minimum_samples);
        // Stops come at rates of their own.
        let has_one_rate = profile.is_clocked(metric) && !Sampler::all_in(profile).contains(&Sampler::Stop);
        // They do not pass through perf's ring, and a program waits until they are taken.
        let is_of_allocations = sampling.is_some() && MetricName::counts_allocations(metric);
        let mut quality = Self::judge(Evidence {
            samples: support.samples,
            minimum_samples: minimum_samples.or(recorded_minimum).unwrap_or(DEFAULT_MINIMUM_SAMPLES),
            exact: support.exact,
            is_part_measured: profile.streams_of(metric).any(|(_, metric)| metric.exact),
            frequency_hz: sampling.map(|sampling| sampling.frequency_hz).filter(|_| has_one_rate),
            lost_samples: if is_of_allocations { Some(0) } else { meta.lost_samples },
            stated_samples: meta.stated_samples.clone(),
            callchains: Callchains::measure(profile, &samples),
        });
        if quality.state == State::InsufficientSamples && is_of_allocations {
            let cure = "For more, record with a lower --memory-rate, such as 4096.";
            quality.caveat_message = Some(format!("{} {cure}", shortfall(quality.samples, quality.minimum_samples)));
        }
        let facts =
            caveats::Facts { profile, metric, support: &support, chains: &quality.callchains, samples: &samples };
        let further = caveats::further(&facts);
        quality.caveats.extend(further);
        quality
    }

    pub fn judge(evidence: Evidence) -> Self {
        let rules = [too_few, loss, no_chains, mismatch];
        let mut applying = rules.iter().filter_map(|rule| rule(&evidence));
        let first = applying.next();
        let too_few = first.as_ref().is_some_and(|caveat| caveat.is(TOO_FEW));
        let (caveat_kind, caveat_message) = first.map(|caveat| (caveat.kind, caveat.message)).unzip();
        Self {
            state: if too_few { State::InsufficientSamples } else { State::SummaryWritten },
            caveat_kind,
            caveat_message,
            caveats: applying.collect(),
            samples: evidence.samples,
            minimum_samples: evidence.minimum_samples,
            exact: evidence.exact,
            half_width_percent: half_width_percent(evidence.samples.filter(|_| !evidence.exact)),
            lost_samples: evidence.lost_samples,
            lost_percent: lost_percent(&evidence),
            callchains: evidence.callchains,
        }
    }

    /// The verdict where there is no recording. `message` gives the cause and the cure.
    pub fn failed(cause: FailureCause, message: String, minimum_samples: u64) -> Self {
        let nothing = Self {
            caveats: Vec::new(),
            caveat_kind: None,
            ..Self::judge(Evidence { minimum_samples, ..Evidence::default() })
        };
        nothing.failed_after_all(cause, message)
    }

    /// The same counts, under a verdict of failure.
    pub fn failed_after_all(mut self, cause: FailureCause, message: String) -> Self {
        let kind = match cause {
            FailureCause::NoPerfEvents => CaveatKind::ToolUnavailable,
            FailureCause::Permission => CaveatKind::PermissionDenied,
            FailureCause::UnsupportedEvent => CaveatKind::UnsupportedEvent,
            FailureCause::LockedMemory => CaveatKind::LockedMemoryLimit,
            FailureCause::FileLimit => CaveatKind::FileLimit,
            FailureCause::CommandNotFound => CaveatKind::CommandNotFound,
            FailureCause::CommandNotExecutable => CaveatKind::CommandNotExecutable,
            FailureCause::Killed => CaveatKind::Killed,
            FailureCause::Output => CaveatKind::OutputNotWritable,
            FailureCause::Other => CaveatKind::RecordingFailed,
        };
        self.demote_deciding_caveat();
        self.caveats.retain(|caveat| !caveat.is(kind));
        let state = if cause == FailureCause::NoPerfEvents { State::ToolMissing } else { State::ToolFailed };
        Self { state, caveat_kind: Some(kind.to_string()), caveat_message: Some(message), ..self }
    }

    /// The verdict on a selection of the samples. Loss and call chains still describe the whole run.
    pub fn narrowed_to(&self, samples: Option<u64>) -> Self {
        let half_width_percent = half_width_percent(samples.filter(|_| !self.exact));
        let mut narrowed = Self { samples, half_width_percent, ..self.clone() };
        if samples == self.samples || self.exact || samples >= Some(self.minimum_samples) {
            return narrowed;
        }
        narrowed.demote_deciding_caveat();
        let message = format!("{} Select more, or record for longer.", shortfall(samples, self.minimum_samples));
        Self {
            state: State::InsufficientSamples,
            caveat_kind: Some(TOO_FEW.to_string()),
            caveat_message: Some(message),
            ..narrowed
        }
    }

    /// As [`Self::narrowed_to`], with all that the selection's own stacks can tell worked out anew. `samples` has its
    /// count on each stack. What is known only of the whole recording says so.
    pub(crate) fn of_selection(
        &self,
        profile: &Profile,
        metric: &str,
        support: &Support,
        samples: &Table<StackId, u64>,
    ) -> Self {
        let mut quality = self.narrowed_to(support.samples);
        quality.callchains = Callchains::measure(profile, samples);
        let facts = caveats::Facts { profile, metric, support, chains: &quality.callchains, samples };
        caveats::narrow(&mut quality.caveats, &facts);
        if let (Some(kind), Some(message)) = (&quality.caveat_kind, &mut quality.caveat_message) {
            caveats::mark_if_of_whole(kind, message);
        }
        quality
    }

    fn demote_deciding_caveat(&mut self) {
        if let (Some(kind), Some(message)) = (self.caveat_kind.take(), self.caveat_message.take()) {
            self.caveats.insert(0, Caveat { kind, message });
        }
    }

    /// The verdict in a few words, for a badge.
    pub fn headline(&self) -> String {
        let precision = match (self.state, self.half_width_percent) {
            (State::ToolMissing | State::ToolFailed, _) => return "not recorded".into(),
            _ if self.exact => "exact".into(),
            _ if self.samples.is_none() => "precision unknown".into(),
            (_, None) => "no samples".into(),
            (State::InsufficientSamples, Some(points)) => format!("too few samples: ±{points:.1} points"),
            (_, Some(points @ ..0.1)) => format!("±{points:.2} points"),
            (_, Some(points)) => format!("±{points:.1} points"),
        };
        match self.caveats.len() + usize::from(self.state == State::SummaryWritten && self.caveat_kind.is_some()) {
            0 => precision,
            more => format!("{precision}, {}", units::counted(more as u64, "caveat")),
        }
    }

    /// The message of every caveat, the deciding one first.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.caveat_message.as_deref().into_iter().chain(self.caveats.iter().map(|caveat| caveat.message.as_str()))
    }
}

fn shortfall(samples: Option<u64>, minimum: u64) -> String {
    let needed = units::count(minimum);
    match (samples, half_width_percent(samples)) {
        (Some(samples), Some(points)) => {
            let samples = units::counted(samples, "sample");
            format!("Only {samples} of the {needed} needed: a share can be off by ±{points:.2} points.")
        }
        (Some(_), None) => format!("0 samples of the {needed} needed: the error of a share is unknown."),
        (None, _) => format!("The number of samples is unknown ({needed} are needed), so the error of a share is too."),
    }
}

fn too_few(evidence: &Evidence) -> Option<Caveat> {
    let minimum = evidence.minimum_samples;
    if evidence.exact || evidence.samples >= Some(minimum) {
        return None;
    }
    let at_this_rate = evidence.frequency_hz.and_then(|hz| Some((hz, least_cpu_time_ns(minimum, hz)?)));
    let cure = match (at_this_rate, evidence.samples) {
        (Some((hz, time_ns)), samples) => {
            // A tenth to spare, and only rates that a kernel grants.
            let faster = samples.map(|samples| (1.1 * hz as f64 * minimum as f64 / samples as f64).ceil());
            let faster = faster.filter(|&hz| hz <= 20_000.0).map(|hz| format!(", or this run again with -F {hz}"));
            let time = units::duration(time_ns as f64);
            format!("Record at least {time} of CPU time at {hz} Hz{}.", faster.unwrap_or_default())
        }
        (None, Some(samples @ 1..)) => {
            format!("Record {:.1} times as long.", (minimum as f64 / samples as f64 * 10.0).ceil() / 10.0)
        }
        (None, _) => "A recording made with Emberline counts them; one second of CPU time is enough.".into(),
    };
    Some(Caveat::of(TOO_FEW, format!("{} {cure}", shortfall(evidence.samples, minimum))))
}

fn lost_percent(evidence: &Evidence) -> Option<f64> {
    let (lost, observed) = (evidence.lost_samples? as f64, evidence.samples? as f64);
    Some(if lost > 0.0 { 100.0 * lost / (observed + lost) } else { 0.0 })
}

fn loss(evidence: &Evidence) -> Option<Caveat> {
    match evidence.lost_samples {
        None => Some(Caveat::of(
            CaveatKind::SampleLossUnknown,
            "The file does not say whether samples were lost, and loss need not be random. `emberline record` counts it.",
        )),
        Some(0) => None,
        Some(lost) => {
            let share = lost_percent(evidence).map(|percent| format!(" ({percent:.2}%)")).unwrap_or_default();
            let message = format!(
                "Lost {}{share}. Loss need not be random: busy phases lose most. Sample less often, or with larger \
                 buffers. For `emberline record`, lower -F or --stack-size, or raise --ring-size.",
                units::counted(lost, "sample")
            );
            Some(Caveat::of(CaveatKind::SamplesLost, message))
        }
    }
}

fn no_chains(evidence: &Evidence) -> Option<Caveat> {
    let chains = &evidence.callchains;
    (evidence.samples != Some(0) && chains.leaf_only_samples == chains.sample_count).then(|| {
        let cure = if evidence.exact { "" } else { " Record with --call-graph auto (perf: --call-graph dwarf)." };
        let message = format!("No sample has a call chain: self cost is known, but not who called what.{cure}");
        Caveat::of(CaveatKind::CallchainUnavailable, message)
    })
}

fn mismatch(evidence: &Evidence) -> Option<Caveat> {
    if evidence.is_part_measured {
        return None;
    }
    // A rounded count, such as `0.4K`, does not parse and so is not compared.
    let exact_count = match &evidence.stated_samples {
        Some(stated) => stated.trim().parse().ok()?,
        None => evidence.samples?,
    };
    let chains = evidence.callchains.sample_count;
    (exact_count != chains && chains > 0).then(|| {
        let message = format!(
            "{} were taken, but there are call chains for {}. The graph may not stand for the whole run; record again, \
             or check that the file is complete.",
            units::counted(exact_count, "sample"),
            units::count(chains)
        );
        Caveat::of(CaveatKind::CallchainSampleMismatch, message)
    })
}

#[cfg(test)]
#[path = "verdict_tests.rs"]
mod tests;
