//! A timeline that Safari's Web Inspector exports. Times are in seconds, and stacks have their innermost frame first.
//!
//! ```text
//! {"recording": {"sampleDurations": [0.001], "sampleStackTraces": [{"timestamp": 4.2, "stackFrames": [
//!     {"name": "draw", "url": "file:///a.js", "line": 3, "column": 14, "expressionLocation": {"line": 5}}]}]}}
//! ```
//!
//! Newer versions have `samples`, with such a pair of lists for the page and for each worker.

use super::Progress;
use super::json::{self, Cursor, Text};
use crate::profile::*;
use serde::Deserialize;

#[derive(Deserialize)]
struct Export<'a> {
    #[serde(borrow)]
    recording: Recording<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Recording<'a> {
    sample_stack_traces: Vec<Trace<'a>>,
    sample_durations: Vec<f64>,
    samples: Vec<Samples<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Samples<'a> {
    target: Option<Target<'a>>,
    stack_traces: Vec<Trace<'a>>,
    durations: Vec<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Target<'a> {
    name: Option<Text<'a>>,
    url: Option<Text<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Trace<'a> {
    timestamp: f64,
    stack_frames: Vec<Call<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Call<'a> {
    name: Text<'a>,
    url: Text<'a>,
    /// Of the definition.
    line: i64,
    column: i64,
    expression_location: Option<Location>,
}

#[derive(Deserialize)]
struct Location {
    line: i64,
}

pub fn recognises(text: &[u8]) -> bool {
    let recording = Cursor::at_start(text).find(&["recording"]);
    recording.and_then(|(_, inside)| inside.find(&["instrumentTypes", "sampleStackTraces"])).is_some()
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = json::mended(text);
    let Export { recording } = Cursor::at_start(&text).last_value()?;
    let mut builder = ProfileBuilder::new("Safari");
    let of_page =
        Samples { target: None, stack_traces: recording.sample_stack_traces, durations: recording.sample_durations };
    let mut stream = Stream::new("samples", vec![Metric::each("time", "seconds"), Metric::sample_count()]).timed(true);
    for samples in recording.samples.into_iter().chain([of_page]).filter(|samples| !samples.stack_traces.is_empty()) {
        let traces = samples.stack_traces.len();
        if traces != samples.durations.len() {
            return Err(format!("there are {traces} samples, but {} durations", samples.durations.len()));
        }
        let target = samples.target.unwrap_or_default();
        let name = [target.name, target.url].into_iter().flatten().find(|name| !name.is_empty());
        let thread = builder.lone_thread(name.as_deref().unwrap_or("JavaScript"));
        let mut path = StackPath::default();
        for (trace, duration) in samples.stack_traces.iter().zip(samples.durations) {
            let frames = Vec::from_iter(trace.stack_frames.iter().rev().map(|call| frame(&mut builder, call)));
            let stack = path.stack(&mut builder, frames.into_iter());
            stream.push(thread, stack, (trace.timestamp * 1e9) as u64, &[duration]);
        }
    }
    if stream.is_empty() {
        return Err("it has no samples of JavaScript. Record it with the timeline JavaScript & Events".into());
    }
    builder.profile.streams.push(stream);
    builder.start_at_first_sample();
    Ok(builder.finish())
}

fn frame(builder: &mut ProfileBuilder, call: &Call) -> FrameId {
    let name = if call.name.is_empty() { "(anonymous)" } else { &call.name };
    let function = builder.defined(name, &call.url, line(call.line));
    let running = call.expression_location.as_ref().and_then(|location| line(location.line));
    builder.frame_in(Function { column: function.line.and(line(call.column)), ..function }, running)
}
