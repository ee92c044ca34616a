//! The processed format: tables of columns, which newer versions share between threads.

use super::markers::{self, Marker};
use super::{FileMeta, add_stacks, sampled_stack, time_ns};
use crate::formats::Progress;
use crate::formats::json::{self, Cursor, Loose, Text};
use crate::profile::*;
use crate::source::links::web_address;
use crate::text::clip;
use foldhash::HashMap;
use serde::Deserialize;

/// Each version is told by which columns it has. A later one may have given a column another meaning.
const NEWEST_KNOWN_VERSION: u32 = 70;

/// None is `null` in some columns and -1 in others.
type Column = Vec<Option<i64>>;

fn at(column: &Column, row: usize) -> Option<usize> {
    (*column.get(row)?)?.try_into().ok()
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct File<'a> {
    meta: FileMeta,
    libs: Vec<Library>,
    shared: Part<'a>,
    threads: Vec<Part<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Library {
    name: Option<String>,
    path: Option<String>,
    code_id: Option<String>,
}

/// A thread, or what threads share.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Part<'a> {
    name: Option<Text<'a>>,
    process_name: Option<Text<'a>>,
    pid: Option<Loose<'a>>,
    tid: Option<Loose<'a>>,
    samples: Samples,
    emberline_counts: Option<Vec<u64>>,
    markers: Markers,
    js_allocations: Option<Samples>,
    native_allocations: Option<Samples>,
    libs: Vec<Library>,
    string_array: Vec<Text<'a>>,
    sources: Sources,
    stack_table: Option<Stacks>,
    frame_table: Frames,
    func_table: Functions,
    resource_table: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Samples {
    stack: Column,
    time: Vec<f64>,
    time_deltas: Vec<f64>,
    weight: Option<Vec<f64>>,
    weight_type: Option<String>,
    #[serde(rename = "threadCPUDelta")]
    cpu: Option<Vec<Option<f64>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Markers {
    name: Column,
    start_time: Vec<Option<f64>>,
    end_time: Vec<Option<f64>>,
    phase: Column,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stacks {
    frame: Column,
    prefix: Column,
    prefix_offset: Column,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Frames {
    func: Column,
    line: Column,
    lib: Column,
    inline_depth: Column,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Functions {
    name: Column,
    resource: Column,
    file_name: Column,
    source: Column,
    line_number: Column,
    column_number: Column,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    lib: Column,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sources {
    filename: Column,
    content: Vec<Option<String>>,
}

pub fn recognises(text: &[u8]) -> bool {
    super::is_either(text) && memchr::memmem::find(text, b"\"preprocessedProfileVersion\"").is_some()
}

pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
    let (text, mut builder) = (json::mended(text), ProfileBuilder::new("Firefox Profiler"));
    let file: File = Cursor::at_profile(&text).last_value()?;
    progress(0.6);
    file.meta.describe(&mut builder);
    if let Some(version) = file.meta.preprocessed_profile_version.filter(|&version| version > NEWEST_KNOWN_VERSION) {
        builder.add_caveat(CaveatKind::NewerFormat, format!("The file is of version {version}, and was read as {NEWEST_KNOWN_VERSION}. Compare the figures with the Firefox Profiler's."));
    }
    let shared = file.stacks(&mut builder, &file.shared)?;
    let mut allocations = Vec::new();
    let mut spans = Vec::new();
    for part in &file.threads {
        let thread = file.meta.thread(&mut builder, [&part.process_name, &part.name], [part.pid, part.tid]);
        spans.extend(markers::stream(&mut builder, thread, file.markers_of(part)));
        let mut add = || {
            let own = file.stacks(&mut builder, part)?;
            let stacks = if part.stack_table.is_some() { &own } else { &shared };
            for (name, table) in
                [("js-allocated", &part.js_allocations), (MetricName::Allocated.as_str(), &part.native_allocations)]
            {
                allocations.extend(
                    table
                        .as_ref()
                        .map(|table| {
                            table.stream(&mut builder, thread, stacks, vec![Metric::each(name, "bytes")], true)
                        })
                        .transpose()?,
                );
            }
            let mut stream =
                part.samples.stream(&mut builder, thread, stacks, part.samples.metrics(&file.meta), false)?;
            if let Some(measure) = &file.meta.emberline {
                measure.restore(&mut stream, part.emberline_counts.as_ref());
            }
            builder.profile.streams.push(stream);
            Ok(())
        };
        add().map_err(|reason: String| {
            format!("in the thread \"{}\", {reason}", clip(part.name.as_deref().unwrap_or_default(), 60))
        })?;
    }
    builder
        .profile
        .streams
        .extend(file.threads.is_empty().then(|| Stream::new("samples", vec![Metric::sample_count()])));
    builder.profile.streams.append(&mut allocations);
    builder.profile.streams.append(&mut spans);
    builder.start_at_first_sample();
    Ok(builder.finish())
}

impl<'a> File<'a> {
    fn strings_of<'p>(&'p self, part: &'p Part<'a>) -> &'p [Text<'a>] {
        if part.string_array.is_empty() { &self.shared.string_array } else { &part.string_array }
    }

    fn markers_of<'p>(&'p self, part: &'p Part<'a>) -> impl Iterator<Item = Marker<'p>> {
        let table = &part.markers;
        (0..table.name.len()).filter_map(move |row| {
            Some(Marker {
                name: self.strings_of(part).get(at(&table.name, row)?)?,
                start: *table.start_time.get(row)?,
                end: *table.end_time.get(row)?,
                phase: *table.phase.get(row)?,
            })
        })
    }

    fn stacks(&self, builder: &mut ProfileBuilder, part: &Part<'a>) -> Result<Vec<StackId>, String> {
        let Some(stacks) = &part.stack_table else { return Ok(Vec::new()) };
        let (table, mut functions) = (&part.frame_table, HashMap::default());
        let mut frame = |row: usize| {
            let index = at(&table.func, row)?;
            let library =
                at(&table.lib, row).or_else(|| at(&part.resource_table.lib, at(&part.func_table.resource, index)?));
            let function =
                (*functions.entry((index, library)).or_insert_with(|| self.function(builder, part, index, library)))?;
            let file = builder.profile.functions[function].file;
            let line = file.and(at(&table.line, row)).and_then(|number| line(number as i64));
            Some(builder.frame(Frame {
                function,
                file,
                line,
                address: None,
                inlined: at(&table.inline_depth, row) > Some(0),
            }))
        };
        let frames: Vec<_> = (0..table.func.len()).map(&mut frame).collect();
        let caller = |row: usize| {
            at(&stacks.prefix, row)
                .or(at(&stacks.prefix_offset, row).filter(|&back| back > 0).map(|back| row.wrapping_sub(back)))
        };
        add_stacks(
            builder,
            (0..stacks.frame.len())
                .map(|row| (caller(row), at(&stacks.frame, row).and_then(|frame| *frames.get(frame)?))),
        )
    }

    fn function(
        &self,
        builder: &mut ProfileBuilder,
        part: &Part<'a>,
        row: usize,
        library: Option<usize>,
    ) -> Option<FunctionId> {
        let (table, sources) = (&part.func_table, &self.shared.sources);
        let strings = self.strings_of(part);
        let string = |index: Option<usize>| strings.get(index?).map(|text| clip(text, 16_384));
        let library = library.and_then(|index| if part.libs.is_empty() { &self.libs } else { &part.libs }.get(index));
        let module = library.map(|Library { name, path, code_id }| {
            let path = path.clone().filter(|path| !path.is_empty()).or(name.clone()).unwrap_or_default();
            builder.module(Module { path, build_id: code_id.as_ref().map(|id| id.to_lowercase()), ..Module::default() })
        });
        let name = string(at(&table.name, row))?;
        if name.starts_with("0x") {
            let library = library.and_then(|library| library.name.as_ref());
            return Some(builder.nameless(
                &library.map_or(name.to_string(), |library| format!("{library}+{name}")),
                module,
                Space::User,
            ));
        }
        let source = at(&table.source, row);
        let path = string(at(&table.file_name, row).or_else(|| at(&sources.filename, source?))).unwrap_or_default();
        let (path, upstream) = special_path(&path).unwrap_or((path.to_string(), None));
        let [line, column] = [&table.line_number, &table.column_number].map(|column| line(at(column, row)? as i64));
        let function = builder.defined(&name, &path, line);
        if let Some(file) = function.file.filter(|&file| builder.profile.files[file].content.is_none()) {
            builder.profile.files[file].upstream = upstream;
            if let Some(Some(content)) = source.and_then(|source| sources.content.get(source)) {
                builder.profile.attach_source(
                    file,
                    content.clone().into(),
                    Trust::Likely,
                    "It came inside the profile.".into(),
                );
            }
        }
        Some(builder.function(Function { module, column: function.line.and(column), ..function }))
    }
}

/// samply names a file `git:github.com/o/r:src/a.rs:COMMIT` or `cargo:REGISTRY:crate-1.0.0:src/a.rs`.
fn special_path(path: &str) -> Option<(String, Option<Upstream>)> {
    match path.split(':').collect::<Vec<_>>()[..] {
        ["cargo", registry, package, inside] => Some((format!("/registry/src/{registry}/{package}/{inside}"), None)),
        ["git", repository, inside, commit] => {
            let repository = web_address(&format!("https://{repository}"));
            Some((
                inside.into(),
                Some(Upstream {
                    repository,
                    forge: None,
                    commit: commit.into(),
                    path: inside.into(),
                    state: FileState::Committed,
                }),
            ))
        }
        _ => None,
    }
}

impl Samples {
    /// A row that weighs several samples was still one observation, so the weight is not its count.
    fn metrics(&self, meta: &FileMeta) -> Vec<Metric> {
        let own = match self.weight_type.as_deref() {
            Some("tracing-ms") => Metric::each("time", "milliseconds"),
            Some("bytes") => Metric::each("bytes", "bytes"),
            _ => Metric::each(MetricName::Samples.as_str(), "samples"),
        };
        [own].into_iter().chain(meta.cpu_metric().filter(|_| self.cpu.is_some())).collect()
    }

    /// A table of allocations lists what was freed too, with negative weights.
    fn stream(
        &self,
        builder: &mut ProfileBuilder,
        thread: ThreadId,
        stacks: &[StackId],
        metrics: Vec<Metric>,
        has_frees: bool,
    ) -> Result<Stream, String> {
        let rows = self.stack.len();
        if [self.time.len().max(self.time_deltas.len()), self.weight.as_ref().map_or(rows, Vec::len)] != [rows; 2] {
            return Err("the columns of the samples differ in length".into());
        }
        let (mut stream, mut now) = (Stream::new("samples", metrics).timed(true), 0.0);
        if !has_frees && stream.metrics[0].unit != "samples" {
            stream.counts = Counts::Unknown;
        }
        for row in 0..rows {
            now = self.time.get(row).copied().unwrap_or_else(|| now + self.time_deltas[row]);
            let cpu = self.cpu.as_ref().and_then(|cpu| *cpu.get(row)?).unwrap_or(0.0).max(0.0);
            match self.weight.as_ref().map_or(1.0, |weights| weights[row]) {
                ..0.0 if has_frees => {}
                ..0.0 => {
                    return Err(format!(
                        "sample {row} has a negative weight, as in a comparison; open the two profiles themselves"
                    ));
                }
                weight => stream.push(
                    thread,
                    sampled_stack(builder, stacks, row, at(&self.stack, row))?,
                    time_ns(now),
                    &[weight, cpu],
                ),
            }
        }
        Ok(stream)
    }
}
