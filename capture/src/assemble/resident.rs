//! Each process's resident memory over time, beside what the sampled allocations explain of it.

use super::allocations::Change;
use super::recording::{Recording, Rows, Sampled};
use emberline_shared::analysis::memory::{self, Footprint};
use emberline_shared::profile::*;
use emberline_shared::text::{clip, units};

/// Less than this is the ordinary cost of stacks, of libraries' data and of an allocator's own books.
const LEAST_UNEXPLAINED_BYTES: f64 = 32e6;
const LEAST_UNEXPLAINED_SHARE: f64 = 0.4;

/// `changes` are in order of time.
pub fn stream(
    builder: &mut ProfileBuilder,
    rows: &Rows<StackId, Sampled>,
    changes: &[Change],
    recording: &Recording,
) -> Option<Stream> {
    let mut levels = Vec::from_iter(&recording.levels);
    levels.sort_by_key(|level| level.time_ns);
    let mut writer = LevelWriter::default();
    let mut live = Table::<ProcessId, i64>::filled(0, builder.profile.processes.len());
    let mut changes = changes.iter().peekable();
    for level in levels {
        let threads = &builder.profile.threads;
        while let Some(change) = changes.next_if(|change| change.time_ns <= level.time_ns) {
            live[threads[rows.thread[change.row]].process] += change.bytes;
        }
        let reading = Level {
            time_ns: recording.since_start_ns(level.time_ns) / 1000 * 1000,
            resident: level.bytes as f64,
            private: level.private_bytes as f64,
            live: live[threads[level.thread].process] as f64,
        };
        writer.add(builder, level.thread, reading);
    }
    writer.into_stream()
}

/// To be called once the profile has its streams. It tells of the process of which most is unexplained.
pub fn warn_of_unexplained(builder: &mut ProfileBuilder, recording: &Recording) {
    let profile = &builder.profile;
    // Where the live bytes are unknown, another caveat says so.
    let unexplained = |footprint: &Footprint| footprint.live.map_or(0.0, |live| footprint.private - live);
    let mut footprints = memory::footprints(profile);
    footprints.retain(|footprint| {
        unexplained(footprint) >= LEAST_UNEXPLAINED_BYTES.max(LEAST_UNEXPLAINED_SHARE * footprint.private)
    });
    let Some(worst) = footprints.iter().max_by(|a, b| unexplained(a).total_cmp(&unexplained(b))) else { return };
    let process = &profile.processes[worst.process];
    let mut message = format!(
        "{} had up to {} of private memory resident, but the sampled allocations explain only {}. {}",
        clip(&process.name, 60),
        units::bytes(worst.private),
        units::bytes(worst.private - unexplained(worst)),
        likely_reason(profile, worst.process, recording)
    );
    if profile.has_metric(MetricName::PageFaults) {
        message += " The metric page-faults shows where memory was first touched.";
    }
    if footprints.len() > 1 {
        message += &format!(" {} processes have such a gap.", units::count(footprints.len() as u64));
    }
    builder.add_caveat(CaveatKind::MemoryUnexplained, message);
}

fn likely_reason(profile: &Profile, process: ProcessId, recording: &Recording) -> &'static str {
    let mut has_any = false;
    let mut has_managed = false;
    for (stream, _) in
        [MetricName::Allocated, MetricName::LiveAtPeak].iter().flat_map(|name| profile.streams_of(name.as_str()))
    {
        let Some(heaps) = stream.label(LabelKey::Heap) else { continue };
        for (&thread, heap) in stream.thread.iter().zip(&heaps.values) {
            if profile.threads[thread].process == process {
                has_any = true;
                has_managed |= heap.is_some_and(|heap| profile.strings.get(heap) == HeapName::Managed.as_str());
            }
        }
    }
    let pid = profile.processes[process].pid;
    let has_runtime =
        recording.managed.values().any(|managed| managed.runtime.is_some() && managed.own_pid.try_into().ok() == pid);
    if has_managed {
        "Likely its runtime keeps room for its heap that is empty, and has code and tables of its own."
    } else if !has_any {
        "None of its allocations was sampled. It was running already, is statically linked, runs as another user or in \
         another PID namespace, or does not use malloc."
    } else if has_runtime {
        "Likely the rest is on its runtime's own heap, which was not sampled: see docs/memory.md for what that takes."
    } else {
        "Likely the rest is static data, stacks, freed memory that the allocator has kept, or that of an allocator which \
         is stripped of its names or was loaded later."
    }
}
