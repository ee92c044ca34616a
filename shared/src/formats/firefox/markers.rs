//! Markers that last become spans. One that is an instant is left out.
//!
//! A marker is one row with both of its ends, or a row for each. An end belongs to the latest open start of its name.

use super::time_ns;
use crate::profile::*;
use crate::text::clip;
use foldhash::HashMap;

/// The values of `phase`.
pub const INTERVAL: i64 = 1;
const START: i64 = 2;
const END: i64 = 3;

/// Times are in milliseconds.
pub struct Marker<'a> {
    pub name: &'a str,
    pub start: Option<f64>,
    pub end: Option<f64>,
    pub phase: Option<i64>,
}

/// The spans of one thread.
pub fn stream<'a>(
    builder: &mut ProfileBuilder,
    thread: ThreadId,
    markers: impl Iterator<Item = Marker<'a>>,
) -> Option<Stream> {
    let mut writer = SpanWriter::default();
    let mut open = HashMap::<&str, Vec<f64>>::default();
    for Marker { name, mut start, end, phase } in markers {
        match phase {
            Some(INTERVAL) => {}
            Some(START) => {
                open.entry(name).or_default().extend(start);
                continue;
            }
            Some(END) => start = open.get_mut(name).and_then(Vec::pop),
            _ => continue,
        }
        if let Some((start, end)) = start.zip(end).filter(|(start, end)| start <= end) {
            writer.add(builder, &clip(name, 1000), thread, time_ns(start)..time_ns(end));
        }
    }
    writer.into_stream()
}
