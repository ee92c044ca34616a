//! GHC's profiles of cost centres: the report of `+RTS -p` or `-P`, and the JSON of `-pj`.

pub mod json;
pub mod report;

use crate::profile::*;

/// One cost centre on one path. Its costs are its own.
struct Costs {
    stack: StackId,
    ticks: u64,
    bytes: u64,
    entries: u64,
}

/// `place` is `src/Lib.hs:14:1-20`, `src/Lib.hs:(14,1)-(15,41)`, or a remark such as `<built-in>`.
fn frame(builder: &mut ProfileBuilder, label: &str, module: &str, place: &str) -> FrameId {
    let (path, number) = definition(place).unwrap_or_default();
    let module = Some(builder.module(Module { path: module.into(), ..Module::default() }));
    let function = Function { module, ..builder.defined(label, path, line(number)) };
    builder.frame_in(function, None)
}

fn definition(place: &str) -> Option<(&str, i64)> {
    let (rest, last) = place.rsplit_once(':')?;
    let (path, number) = match last.strip_prefix('(') {
        Some(range) => (rest, range.split(',').next()?),
        None => rest.rsplit_once(':')?,
    };
    Some((path, number.parse().ok()?))
}

fn finish(mut builder: ProfileBuilder, all: &[Costs], tick_us: Option<f64>) -> Profile {
    let thread = builder.lone_thread("all");
    let mut metrics = vec![Metric::sample_count()];
    metrics.extend(tick_us.map(|tick_us| Metric::sampled("time", "microseconds", Weights::PerSample(tick_us))));
    let mut ticks = Stream::of_counts("ticks", metrics);
    let mut counted = Stream::of_exact("counters", &[("alloc", "bytes"), ("entries", "count")]);
    for costs in all {
        if costs.ticks > 0 {
            ticks.push_counted(thread, costs.stack, 0, costs.ticks, &[]);
        }
        if costs.bytes > 0 || costs.entries > 0 {
            counted.push(thread, costs.stack, 0, &[costs.bytes as f64, costs.entries as f64]);
        }
    }
    builder.profile.streams = vec![ticks, counted];
    builder.finish()
}
