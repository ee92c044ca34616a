//! What Linux perf writes. The recorder decodes its rings and follows its tasks with the same code.

pub(super) mod data;
mod file;
mod folder;
mod hybrid;
mod record;
pub(super) mod script;
mod tasks;

pub use file::{Event, PerfFile};
pub use folder::join_folder;
pub use record::*;
pub use tasks::{Mappings, Tasks};

use crate::profile::*;

pub fn is_perf_data(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PERFILE2")
}

/// `cycles` of `cycles:ppp` or `cpu_core/cycles/u`; a tracepoint keeps both its parts.
fn base_name(event: &str) -> &str {
    let is_modifier = |letters: &str| letters.chars().all(|letter| "ukhIGHpPSDWebR".contains(letter));
    match event.split('/').collect::<Vec<_>>()[..] {
        [name, terms, _] if terms.contains('=') || terms.is_empty() => name,
        [_, name, _] => name.split([',', ':']).next().unwrap_or(name),
        _ => event.rsplit_once(':').filter(|(_, letters)| is_modifier(letters)).map_or(event, |(name, _)| name),
    }
}

/// An empty stream, whose rows weigh their periods if they have any.
pub fn stream_of(event: &str, has_periods: bool) -> Stream {
    let unit = match base_name(event) {
        "cpu-clock" | "task-clock" => "nanoseconds",
        name if name.contains(':') => "events",
        name => name,
    };
    let metric =
        if has_periods { Metric::each(event, unit) } else { Metric { name: event.into(), ..Metric::sample_count() } };
    Stream::new(event, vec![metric])
}

/// Adds the streams of a file's events. CPU time is the default, and a lone event's samples are counted too.
pub fn add_streams(builder: &mut ProfileBuilder, mut streams: Vec<Stream>) {
    if streams.iter().any(|stream| !stream.is_empty()) {
        streams.retain(|stream| !stream.is_empty());
    }
    streams
        .sort_by_key(|stream| !["cpu-clock", "task-clock", "cycles", "cpu-cycles"].contains(&base_name(&stream.event)));
    hybrid::join(builder, &mut streams);
    let is_of_first_event = |stream: &Stream| stream.metrics[0].name == streams[0].metrics[0].name;
    if streams.iter().all(is_of_first_event) {
        for stream in streams.iter_mut().filter(|stream| stream.event != "samples") {
            stream.metrics.push(Metric::sample_count());
        }
    }
    builder.profile.streams = streams;
    builder.start_at_first_sample();
}
