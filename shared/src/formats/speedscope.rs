//! speedscope's own format: a list of frames, and a sampled or evented profile for each thread.
//!
//! ```text
//! {"shared": {"frames": [{"name": "main", "file": "a.py", "line": 3}]},
//!  "profiles": [{"type": "sampled", "unit": "seconds", "samples": [[0]], "weights": [0.01]},
//!               {"type": "evented", "unit": "none", "events": [{"type": "O", "frame": 0, "at": 0}, …]}]}
//! ```

use super::Progress;
use super::json::{self, Cursor, Loose, Text, write_list};
use super::own_measure::{COUNTS_KEY, MEASURE_KEY, OwnMeasure, counts_by_thread};
use super::spans::{self, Calls};
use crate::profile::*;
use crate::text::{clip, units};
use serde::Deserialize;
use serde_json::json;
use std::io::{self, Write};

#[derive(Deserialize)]
struct Shared<'a> {
    #[serde(borrow)]
    frames: Vec<Entry<'a>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    name: Text<'a>,
    file: Option<Text<'a>>,
    line: Option<i64>,
    col: Option<i64>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: Turn,
    frame: usize,
    at: f64,
}

#[derive(Deserialize, PartialEq)]
enum Turn {
    O,
    C,
}

/// One entry of `profiles`.
#[derive(Default)]
struct Part {
    name: String,
    unit: String,
    start: f64,
    end: f64,
    is_evented: bool,
    stacks: Vec<StackId>,
    weights: Vec<f64>,
    events: Vec<Event>,
    counts: Option<Vec<u64>>,
}

pub fn recognises(text: &[u8]) -> bool {
    let found = Cursor::at_start(text).find(&["$schema", "shared", "profiles", "nodes", "head", "threads", "libs"]);
    match found {
        Some(("$schema", mut value)) => value.value::<Text>().is_ok_and(|schema| schema.contains("speedscope")),
        Some(("shared", value)) => value.find(&["frames"]).is_some(),
        Some(("profiles", mut value)) => value.eat(b'[') && value.find(&["samples", "events"]).is_some(),
        _ => false,
    }
}

pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
    let (text, mut builder) = (json::mended(text), ProfileBuilder::new("speedscope"));
    let (mut json, mut profiles, mut frames, mut is_running_line) = (Cursor::at_start(&text), None, Vec::new(), false);
    let mut own_measure: Option<OwnMeasure> = None;
    json.expect(b'{')?;
    // The frames may come after the profiles that refer to them.
    while let Some(key) = json.key()? {
        match &*key {
            "shared" => frames = json.value::<Shared>()?.frames,
            MEASURE_KEY => own_measure = json.value()?,
            "exporter" => is_running_line = json.value::<Option<Text>>()?.is_some_and(|name| name.contains("spy")),
            key => {
                profiles = profiles.or((key == "profiles").then(|| json.clone()));
                json.skip()?;
            }
        }
    }
    json.end()?;
    let frames: Vec<_> = frames.iter().map(|entry| frame(&mut builder, entry, is_running_line)).collect();
    let (mut json, mut parts) = (profiles.ok_or("it has no profiles")?, Vec::new());
    json.expect(b'[')?;
    while json.has_element() {
        parts.push(Part::read(&mut json, &mut builder, &frames)?);
        progress(json.share_read());
    }
    // CPU samples are the default over spans.
    parts.sort_by_key(|part| part.is_evented);
    let time_unit = parts.iter().map(|part| part.unit.clone()).find(|unit| units::nanoseconds_in(unit).is_some());
    parts.iter_mut().for_each(|part| part.convert(time_unit.as_deref()));
    let origin =
        parts.iter().filter(|part| Some(&part.unit) == time_unit.as_ref()).map(Part::first).fold(f64::MAX, f64::min);
    let process = builder.process(None, "");
    for part in &parts {
        let thread = builder.profile.threads.push(Thread { process, tid: None, name: part.name.clone() });
        let stream = if part.is_evented {
            part.of_events(&mut builder, &frames, thread, origin)
        } else {
            part.of_samples(thread, origin)
        };
        let mut stream = stream.map_err(|reason| format!("in the profile \"{}\", {reason}", clip(&part.name, 60)))?;
        if let Some(measure) = &own_measure {
            measure.restore(&mut stream, part.counts.as_ref());
        }
        builder.profile.streams.push(stream);
    }
    super::dotnet_leaves::fold(&mut builder);
    Ok(builder.finish())
}

/// Older exports of .NET put these in quotation marks.
fn number(json: &mut Cursor) -> Result<f64, String> {
    json.value::<Loose>()?.number().ok_or_else(|| json.complaint(json.offset, "expected a number"))
}

/// py-spy and rbspy give the line that was running; the format means the definition's.
fn frame(builder: &mut ProfileBuilder, entry: &Entry, is_running_line: bool) -> FrameId {
    let line = entry.line.and_then(line);
    let function =
        builder.defined(&entry.name, entry.file.as_deref().unwrap_or_default(), line.filter(|_| !is_running_line));
    let column = function.line.and(entry.col.and_then(crate::profile::line));
    builder.frame_in(Function { column, ..function }, line.filter(|_| is_running_line))
}

impl Part {
    fn read(json: &mut Cursor, builder: &mut ProfileBuilder, frames: &[FrameId]) -> Result<Self, String> {
        let mut part = Self { unit: "none".into(), ..Self::default() };
        json.expect(b'{')?;
        while let Some(key) = json.key()? {
            match &*key {
                "name" => part.name = json.value::<Option<_>>()?.unwrap_or_default(),
                "unit" => part.unit = json.value()?,
                "startValue" => part.start = number(json)?,
                "endValue" => part.end = number(json)?,
                "weights" => part.weights = json.value()?,
                COUNTS_KEY => part.counts = json.value()?,
                "events" => (part.events, part.is_evented) = (json.value()?, true),
                "samples" => {
                    json.expect(b'[')?;
                    let mut path = StackPath::default();
                    while json.has_element() {
                        let indexes: Vec<usize> = json.value()?;
                        if let Some(index) = indexes.iter().find(|&&index| index >= frames.len()) {
                            return Err(json.complaint(json.offset, &format!("frame {index} does not exist")));
                        }
                        part.stacks.push(path.stack(builder, indexes.iter().map(|&index| frames[index])));
                    }
                }
                _ => json.skip()?,
            }
        }
        Ok(part)
    }

    /// Threads can only be added up in one unit of time.
    fn convert(&mut self, unit: Option<&str>) {
        let Some((unit, from)) = unit.filter(|&unit| unit != self.unit).zip(units::nanoseconds_in(&self.unit)) else {
            return;
        };
        let values = self
            .weights
            .iter_mut()
            .chain(self.events.iter_mut().map(|event| &mut event.at))
            .chain([&mut self.start, &mut self.end]);
        values.for_each(|value| *value = *value * from / units::nanoseconds_in(unit).unwrap_or(from));
        self.unit = unit.into();
    }

    fn first(&self) -> f64 {
        self.events.first().map_or(self.start, |event| event.at)
    }

    fn metric_name(&self) -> &str {
        match units::nanoseconds_in(&self.unit) {
            Some(_) => "time",
            None if self.unit == "none" => "weight",
            None => &self.unit,
        }
    }

    fn of_samples(&self, thread: ThreadId, origin: f64) -> Result<Stream, String> {
        if self.stacks.len() != self.weights.len() {
            return Err(format!("there are {} samples, but {} weights", self.stacks.len(), self.weights.len()));
        }
        let (unit_ns, mut now) = (units::nanoseconds_in(&self.unit), self.start - origin);
        let mut metrics = vec![Metric::each(self.metric_name(), &self.unit), Metric::sample_count()];
        metrics.dedup_by(|a, b| a.name == b.name);
        let mut stream = Stream::new("samples", metrics).timed(unit_ns.is_some());
        for (index, (&stack, &weight)) in self.stacks.iter().zip(&self.weights).enumerate() {
            if weight < 0.0 {
                return Err(format!("the weight of sample {index} is negative"));
            }
            stream.push(thread, stack, (now * unit_ns.unwrap_or(0.0)) as u64, &[weight]);
            now += weight;
        }
        Ok(stream)
    }

    fn of_events(
        &self,
        builder: &mut ProfileBuilder,
        frames: &[FrameId],
        thread: ThreadId,
        origin: f64,
    ) -> Result<Stream, String> {
        let mut stream = spans::stream(self.metric_name(), &self.unit);
        let (mut calls, mut now) = (Calls::new(&mut stream, thread, origin), f64::MIN);
        let name = |builder: &ProfileBuilder, frame: FrameId| {
            clip(builder.profile.function_name(builder.profile.frames[frame].function), 80).into_owned()
        };
        for (index, event) in self.events.iter().enumerate() {
            let frame = *frames
                .get(event.frame)
                .ok_or_else(|| format!("event {index} names frame {}, which does not exist", event.frame))?;
            if std::mem::replace(&mut now, event.at) > event.at {
                return Err(format!(
                    "event {index}, of \"{}\", is earlier than the one before it",
                    name(builder, frame)
                ));
            }
            match calls.innermost.map(|stack| builder.profile.stacks[stack].frame) {
                _ if event.kind == Turn::O => calls.open(builder, frame, now),
                Some(innermost) if innermost == frame => calls.close(builder, now),
                Some(other) => {
                    return Err(format!(
                        "event {index} closes \"{}\" while \"{}\" is still open inside it",
                        name(builder, frame),
                        name(builder, other)
                    ));
                }
                None => return Err(format!("event {index} closes \"{}\", which is not open", name(builder, frame))),
            }
        }
        if calls.innermost.is_some() {
            builder.add_caveat(
                CaveatKind::UnmatchedEvents,
                "Some frames are never closed. They are taken to last until their profile ends.",
            );
            calls.close(builder, self.end.max(now));
        }
        Ok(stream)
    }
}

/// The default metric, as a sampled profile for each thread.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let metric = profile.metrics()[0];
    let unit =
        if units::nanoseconds_in(&metric.unit).is_some() || metric.unit == "bytes" { &metric.unit } else { "none" };
    let head = json!({"$schema": "https://www.speedscope.app/file-format-schema.json", "exporter": crate::WRITER, "name": profile.meta.command_line()});
    let own_measure = json!(OwnMeasure::new(metric, 1.0));
    let counts = counts_by_thread(profile, &metric.name);
    write!(out, r#"{},"{MEASURE_KEY}":{own_measure},"shared":{{"frames":"#, head.to_string().trim_end_matches('}'))?;
    write_list(out, profile.functions.rows(), |out, function| {
        let mut entry = json!({"name": profile.strings.get(function.name)});
        function.file.inspect(|&file| entry["file"] = profile.files[file].path.clone().into());
        function.line.inspect(|line| entry["line"] = line.get().into());
        write!(out, "{entry}")
    })?;
    write!(out, "}},\"profiles\":")?;
    write_list(out, profile.rows_by_thread(&metric.name), |out, (thread, rows)| {
        let Thread { name, tid, .. } = &profile.threads[thread];
        let name = json!(tid.map_or(name.clone(), |tid| format!("{name} ({tid})")));
        let total: f64 = rows.iter().map(|row| row.weight).sum();
        write!(
            out,
            r#"{{"type":"sampled","name":{name},"unit":"{unit}","startValue":0,"endValue":{total},"samples":"#
        )?;
        write_list(out, &rows, |out, row| {
            let functions: Vec<_> =
                profile.ancestry(row.stack).map(|stack| profile.leaf(stack).function.index()).collect();
            write_list(out, functions.iter().rev(), |out, index| write!(out, "{index}"))
        })?;
        write!(out, ",\"weights\":")?;
        write_list(out, &rows, |out, row| write!(out, "{}", row.weight))?;
        write!(out, r#","{COUNTS_KEY}":{}}}"#, json!(counts.get(&thread)))
    })?;
    writeln!(out, "}}")
}
