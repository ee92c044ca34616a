//! The Firefox Profiler's two formats: Gecko's raw one, and the processed one that samply writes too.

pub(super) mod gecko;
mod markers;
pub(super) mod processed;
mod write;

pub use write::write;

use super::json::{Cursor, Loose, Text};
use super::own_measure::OwnMeasure;
use crate::profile::*;
use serde::Deserialize;

fn is_either(text: &[u8]) -> bool {
    let json = Cursor::at_profile(text);
    let first = json.clone().find(&["meta", "threads", "libs"]).is_some();
    first
        && ["\"stackTable\"", "\"threads\""]
            .iter()
            .any(|key| memchr::memmem::find(json.rest(), key.as_bytes()).is_some())
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FileMeta {
    preprocessed_profile_version: Option<u32>,
    /// In milliseconds since 1970.
    start_time: f64,
    product: String,
    oscpu: Option<String>,
    #[serde(rename = "CPUName")]
    cpu_name: Option<String>,
    #[serde(rename = "logicalCPUs")]
    cores: Option<u32>,
    sample_units: Option<SampleUnits>,
    emberline: Option<OwnMeasure>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SampleUnits {
    #[serde(rename = "threadCPUDelta")]
    cpu: String,
}

impl FileMeta {
    fn describe(&self, builder: &mut ProfileBuilder) {
        let meta = &mut builder.profile.meta;
        meta.started_unix_ms = Some(self.start_time as u64).filter(|&ms| ms > 0);
        meta.machine = Some(Machine {
            kernel: self.oscpu.clone(),
            cpu: self.cpu_name.clone(),
            cores: self.cores,
            ..Machine::default()
        });
    }

    /// The CPU time since a thread's sample before, where that is given as a time.
    fn cpu_metric(&self) -> Option<Metric> {
        let unit = [("ns", "nanoseconds"), ("µs", "microseconds")]
            .into_iter()
            .find(|(sign, _)| self.sample_units.as_ref().is_some_and(|units| units.cpu == *sign))?;
        Some(Metric::each(MetricName::Cpu.as_str(), unit.1))
    }

    fn thread(
        &self,
        builder: &mut ProfileBuilder,
        names: [&Option<Text>; 2],
        [pid, tid]: [Option<Loose>; 2],
    ) -> ThreadId {
        let unnumbered = pid.filter(|pid| pid.id().is_none()).map(Loose::text);
        let process =
            builder.process(pid.and_then(Loose::id), names[0].as_deref().or(unnumbered).unwrap_or(&self.product));
        builder.profile.threads.push(Thread {
            process,
            tid: tid.and_then(Loose::id),
            name: names[1].as_deref().unwrap_or("thread").into(),
        })
    }
}

/// From rows of a caller and a frame, in which each caller comes first.
fn add_stacks(
    builder: &mut ProfileBuilder,
    rows: impl Iterator<Item = (Option<usize>, Option<FrameId>)>,
) -> Result<Vec<StackId>, String> {
    let mut stacks = Vec::new();
    for (index, (caller, frame)) in rows.enumerate() {
        let caller = caller.map(|caller| {
            stacks
                .get(caller)
                .copied()
                .ok_or_else(|| format!("stack {index} comes before its caller {caller}, or they form a cycle"))
        });
        stacks.push(builder.stack(
            caller.transpose()?,
            frame.ok_or_else(|| format!("stack {index} names a frame that is not there"))?,
        ));
    }
    Ok(stacks)
}

fn sampled_stack(
    builder: &mut ProfileBuilder,
    stacks: &[StackId],
    row: usize,
    index: Option<usize>,
) -> Result<StackId, String> {
    let find = |index: usize| {
        stacks.get(index).copied().ok_or_else(|| format!("sample {row} names stack {index}, which is not there"))
    };
    index.map_or_else(|| Ok(builder.no_stack()), find)
}

/// Times may be a little before the start; all are moved to begin at zero later.
fn time_ns(milliseconds: f64) -> u64 {
    const HEADROOM_MS: f64 = 1e9;
    ((milliseconds + HEADROOM_MS) * 1e6).round() as u64
}
