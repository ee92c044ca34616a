//! Gecko's raw format: tables of rows, each with a schema, and child processes inside their parent.
//!
//! ```text
//! "frameTable": {"schema": {"location": 0, "line": 3}, "data": [[7, null, null, 34]]},
//! "stringTable": [… "frobnicate (chrome://blargh:34:5)"]
//! ```

use super::markers::{self, Marker};
use super::{FileMeta, add_stacks, sampled_stack, time_ns};
use crate::formats::Progress;
use crate::formats::json::{self, Cursor, Loose, Text};
use crate::profile::*;
use crate::text::clip;
use foldhash::HashMap;
use serde::Deserialize;
use serde_json::value::RawValue;

const MOST_NESTING: u32 = 8;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct GeckoProcess<'a> {
    meta: FileMeta,
    /// Old versions list a child process here, as a string of JSON.
    threads: Vec<&'a RawValue>,
    processes: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct GeckoThread<'a> {
    name: Option<Text<'a>>,
    process_name: Option<Text<'a>>,
    pid: Option<Loose<'a>>,
    tid: Option<Loose<'a>>,
    samples: Rows<'a>,
    /// Its rows hold objects too, and old versions have other forms, so it is read apart.
    markers: Option<&'a RawValue>,
    stack_table: Rows<'a>,
    frame_table: Rows<'a>,
    string_table: Vec<Text<'a>>,
}

#[derive(Deserialize)]
struct Rows<'a> {
    schema: HashMap<String, usize>,
    #[serde(borrow)]
    data: Vec<Vec<Loose<'a>>>,
}

impl Rows<'_> {
    /// A row leaves out the nulls at its end.
    fn numbers<const N: usize>(&self, columns: [&str; N]) -> impl Iterator<Item = [Option<f64>; N]> {
        let positions = columns.map(|column| self.schema.get(column).copied());
        self.data.iter().map(move |row| positions.map(|position| row.get(position?)?.number()))
    }
}

fn index(number: Option<f64>) -> Option<usize> {
    number.filter(|&number| number >= 0.0).map(|number| number as usize)
}

pub fn recognises(text: &[u8]) -> bool {
    super::is_either(text) && memchr::memmem::find(text, b"\"startTime\"").is_some()
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let (text, mut builder) = (json::mended(text), ProfileBuilder::new("Gecko profiler"));
    let top: GeckoProcess = Cursor::at_profile(&text).last_value()?;
    top.meta.describe(&mut builder);
    top.add(&mut builder, top.meta.start_time, MOST_NESTING)?;
    let is_empty = builder.profile.streams.is_empty();
    builder.profile.streams.extend(is_empty.then(|| Stream::new("samples", vec![Metric::sample_count()])));
    builder.profile.streams.sort_by_key(|stream| stream.metrics[0].name == MetricName::Spans.as_str());
    builder.start_at_first_sample();
    Ok(builder.finish())
}

impl GeckoProcess<'_> {
    fn add(&self, builder: &mut ProfileBuilder, origin_ms: f64, nesting: u32) -> Result<(), String> {
        let add_child = |builder: &mut ProfileBuilder, text: &str| {
            let child: GeckoProcess =
                Cursor::at_start(text.as_bytes()).value().map_err(|reason| format!("{reason} of a child process"))?;
            child.add(builder, origin_ms, nesting.checked_sub(1).ok_or("its processes are nested more than 8 deep")?)
        };
        for (number, entry) in self.threads.iter().enumerate() {
            match serde_json::from_str::<String>(entry.get()) {
                Ok(child) => add_child(builder, &child)?,
                Err(_) => {
                    let thread = Cursor::at_start(entry.get().as_bytes()).value::<GeckoThread>();
                    thread
                        .and_then(|thread| thread.add(builder, &self.meta, origin_ms))
                        .map_err(|reason| format!("in thread {number}, {reason}"))?;
                }
            }
        }
        self.processes.iter().try_for_each(|child| add_child(builder, child.get()))
    }
}

impl GeckoThread<'_> {
    fn add(&self, builder: &mut ProfileBuilder, meta: &FileMeta, origin_ms: f64) -> Result<(), String> {
        let thread = meta.thread(builder, [&self.process_name, &self.name], [self.pid, self.tid]);
        let frame = |[location, number]: [Option<f64>; 2]| {
            let function = function(builder, &clip(self.string_table.get(index(location)?)?, 16_384));
            Some(builder.frame_in(function, number.and_then(|number| line(number as i64))))
        };
        let frames: Vec<_> = self.frame_table.numbers(["location", "line"]).map(frame).collect();
        let rows = self.stack_table.numbers(["prefix", "frame"]);
        let stacks = add_stacks(
            builder,
            rows.map(|[caller, frame]| (index(caller), index(frame).and_then(|frame| *frames.get(frame)?))),
        )?;
        let cpu = meta.cpu_metric().filter(|_| self.samples.schema.contains_key("threadCPUDelta"));
        let mut stream = Stream::new("samples", [Metric::sample_count()].into_iter().chain(cpu).collect()).timed(true);
        // Each process counts from its own start.
        let start_ms = if meta.start_time > 0.0 { meta.start_time - origin_ms } else { 0.0 };
        for (row, [stack, time, cpu]) in self.samples.numbers(["stack", "time", "threadCPUDelta"]).enumerate() {
            let stack = sampled_stack(builder, &stacks, row, index(stack))?;
            stream.push(thread, stack, time_ns(start_ms + time.unwrap_or(0.0)), &[cpu.unwrap_or(0.0).max(0.0)]);
        }
        builder.profile.streams.push(stream);
        let spans = markers::stream(builder, thread, self.markers(start_ms).into_iter());
        builder.profile.streams.extend(spans);
        Ok(())
    }

    fn markers(&self, start_ms: f64) -> Vec<Marker<'_>> {
        #[derive(Deserialize)]
        struct Table<'a> {
            schema: HashMap<String, usize>,
            #[serde(borrow)]
            data: Vec<Vec<&'a RawValue>>,
        }
        let table = self.markers.and_then(|table| serde_json::from_str::<Table>(table.get()).ok());
        let Some(Table { schema, data }) = table else { return Vec::new() };
        let marker = |row: &Vec<&RawValue>| {
            let number = |column: &str| row.get(*schema.get(column)?)?.get().parse::<f64>().ok();
            Some(Marker {
                name: self.string_table.get(index(number("name"))?)?,
                start: number("startTime").map(|time| start_ms + time),
                end: number("endTime").map(|time| start_ms + time),
                phase: number("phase").map(|phase| phase as i64),
            })
        };
        data.iter().filter_map(marker).collect()
    }
}

/// `0x7f12`, `Symbol (in libxul.so) + 12`, `name (url:line:column)[source]`, `url:line`, or a label.
fn function(builder: &mut ProfileBuilder, location: &str) -> Function {
    if location.starts_with("0x") {
        return Function { role: Role::Unresolved, ..builder.named(location) };
    } else if let Some((name, library)) =
        location.rsplit_once(" (in ").and_then(|(name, rest)| Some((name, rest.split_once(')')?.0)))
    {
        return Function {
            module: Some(builder.module(Module { path: library.into(), ..Module::default() })),
            ..builder.named(name)
        };
    }
    let bare = location
        .strip_suffix(']')
        .and_then(|rest| rest.rsplit_once('['))
        .filter(|(_, source)| source.parse::<u32>().is_ok())
        .map_or(location, |(bare, _)| bare);
    let (name, place) = bare.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).unwrap_or(("(top level)", bare));
    fn split_number(text: &str) -> Option<(&str, i64)> {
        text.rsplit_once(':').and_then(|(rest, number)| Some((rest, number.parse().ok()?)))
    }
    match split_number(place)
        .filter(|(url, _)| !url.is_empty() && (bare.ends_with(')') || url.contains('/') && !url.contains(' ')))
    {
        None => builder.named(location),
        Some((rest, last)) => {
            let (url, number, column) =
                split_number(rest).map_or((rest, last, None), |(url, number)| (url, number, line(last)));
            Function { column, ..builder.defined(name, url, line(number)) }
        }
    }
}
