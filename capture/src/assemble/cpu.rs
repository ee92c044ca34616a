//! The streams of CPU time: the ring's samples, those taken at stops, and the time that was only measured.

use super::goroutines::{self, Lanes};
use super::recording::{Recording, Rows};
use super::settle::{self, Measured, Purpose};
use super::streams::{fill, outermost, set_weights};
use super::{stacks, stolen};
use crate::model::{Clock, KernelEntry};
use emberline_shared::analysis::runtime_work::Work;
use emberline_shared::profile::*;
use emberline_shared::quality::{Sampler, UNATTRIBUTED};

/// The first is always there, and gives the period of one sample.
pub fn streams(
    builder: &mut ProfileBuilder,
    ring: Rows<StackId, Clock>,
    stops: Rows<StackId, u64>,
    lanes: &Lanes,
    recording: &Recording,
) -> Vec<Stream> {
    let mut weights_ns: Vec<_> = stops.value.iter().map(|&period_ns| period_ns as f64).collect();
    let profile = &builder.profile;
    let program_of = |thread: ThreadId| &*profile.processes[profile.threads[thread].process].name;
    let mut spendings = recording.spendings.clone();
    let ring_factor = stolen::discount(&mut spendings, &stops.thread, &mut weights_ns);
    let measured = settle::settle(&spendings, &mut weights_ns, program_of);

    let mut streams = vec![ring_stream(builder, ring, ring_factor, recording)];
    let others =
        [stop_stream(builder, stops, weights_ns, lanes, recording), measured_stream(builder, measured, recording)];
    streams.extend(others.into_iter().filter(|stream| !stream.is_empty()));
    streams
}

fn time_metrics(recording: &Recording, metric: impl Fn(&str) -> Metric) -> Vec<Metric> {
    let mut metrics = vec![metric(MetricName::Cpu.as_str())];
    if recording.header.off_cpu {
        metrics.push(metric(MetricName::Wall.as_str()));
    }
    metrics
}

fn ring_stream(builder: &mut ProfileBuilder, rows: Rows<StackId, Clock>, factor: f64, recording: &Recording) -> Stream {
    let period_ns = (recording.header.period_ns() as f64 * factor).round();
    let mut metrics =
        time_metrics(recording, |name| Metric::sampled(name, "nanoseconds", Weights::PerSample(period_ns)));
    metrics.insert(1, Metric::sample_count());
    let mut stream = Stream::new(Sampler::Perf.event(), metrics);
    let clocks = fill(&mut stream, rows, recording);

    let first = builder.string("a");
    let second = builder.string("b");
    let name_of = |clock| match clock {
        Clock::First => Some(first),
        Clock::Second => Some(second),
    };
    stream.labels.push(Label { key: LabelKey::Clock.to_string(), values: clocks.into_iter().map(name_of).collect() });
    label_work(builder, &mut stream);
    stream
}

fn stop_stream(
    builder: &mut ProfileBuilder,
    rows: Rows<StackId, u64>,
    mut weights_ns: Vec<f64>,
    lanes: &Lanes,
    recording: &Recording,
) -> Stream {
    let mut metrics = time_metrics(recording, |name| Metric::each(name, "nanoseconds"));
    metrics.insert(1, Metric::sample_count());
    let mut stream = Stream::new(Sampler::Stop.event(), metrics);
    let times_ns = rows.time_ns.clone();
    fill(&mut stream, rows, recording);
    goroutines::describe_stops(builder, &mut stream, &times_ns, lanes, recording);
    for weight_ns in &mut weights_ns {
        *weight_ns = whole_microseconds(*weight_ns);
    }
    set_weights(&mut stream, &weights_ns);
    // A tick for which no time was left stands for nothing.
    stream.keep_rows(&Vec::from_iter((0..stream.len()).filter(|&row| weights_ns[row] > 0.0)));
    label_work(builder, &mut stream);
    stream
}

/// Its rows stand for no samples, and each lasts as long as it weighs.
fn measured_stream(builder: &mut ProfileBuilder, rows: Vec<Measured>, recording: &Recording) -> Stream {
    let metrics = time_metrics(recording, |name| Metric { exact: true, ..Metric::each(name, "nanoseconds") });
    let mut stream = Stream::new("cpu-time", metrics).timed(true);
    for Measured { thread, until_ns, cpu_ns, purpose } in rows {
        let weight_ns = whole_microseconds(cpu_ns);
        if weight_ns > 0.0 {
            let time_ns = recording.since_start_ns(until_ns).saturating_sub(weight_ns as u64) / 1000 * 1000;
            stream.push(thread, stack_of(builder, purpose), time_ns, &[weight_ns; 2]);
        }
    }
    stream.counts = Counts::Each(vec![0; stream.len()]);
    stream
}

fn whole_microseconds(time_ns: f64) -> f64 {
    (time_ns / 1000.0).round() * 1000.0
}

fn stack_of(builder: &mut ProfileBuilder, purpose: Purpose) -> StackId {
    let frames = match purpose {
        Purpose::Exec => stacks::kernel_entry_frames(builder, KernelEntry::SystemCall(libc::SYS_execve as u32)),
        Purpose::Exit => stacks::kernel_entry_frames(builder, KernelEntry::SystemCall(libc::SYS_exit_group as u32)),
        Purpose::Unattributed => {
            let function = Function { role: Role::NoStack, ..builder.named(UNATTRIBUTED) };
            vec![builder.frame_in(function, None)]
        }
    };
    StackPath::default().stack(builder, frames.into_iter())
}

/// Marks the samples in which a runtime does work of its own, such as collecting garbage.
fn label_work(builder: &mut ProfileBuilder, stream: &mut Stream) {
    let profile = &builder.profile;
    let work_of = |function| Work::ALL.into_iter().find(|work| work.frame_name() == profile.function_name(function));
    let work = outermost(profile, work_of);
    if work.rows().iter().all(Option::is_none) {
        return;
    }
    let words = Work::ALL.map(|work| builder.string(work.word()));
    let values = stream.stack.iter().map(|&stack| work[stack].map(|work| words[work as usize])).collect();
    stream.labels.push(Label { key: LabelKey::Work.to_string(), values });
}
