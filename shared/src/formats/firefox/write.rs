//! Writes the processed format in version 49, which the Firefox Profiler upgrades when it opens it.

use super::markers::INTERVAL;
use crate::formats::json::write_list;
use crate::formats::own_measure::{COUNTS_KEY, MEASURE_KEY, OwnMeasure, counts_by_thread};
use crate::profile::*;
use crate::text::{base_name, units};
use foldhash::HashMap;
use serde_json::{Value, json};
use std::hash::Hash;
use std::io::{self, Write};

/// Numbers things in the order in which they are met.
struct Numbered<T> {
    all: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T: Copy + Eq + Hash> Numbered<T> {
    fn new() -> Self {
        Self { all: Vec::new(), numbers: HashMap::default() }
    }

    fn of(&mut self, thing: T) -> usize {
        *self.numbers.entry(thing).or_insert_with(|| {
            self.all.push(thing);
            self.all.len() - 1
        })
    }
}

/// The default metric, with a thread for each that has any of it. Spans become markers.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let metric = profile.metrics()[0];
    let unit_ms = units::nanoseconds_in(&metric.unit).map(|ns| ns / 1e6);
    let (weight_type, scale, interval) = match (&metric.weights, unit_ms) {
        (Weights::PerSample(period), Some(unit_ms)) if *period > 0.0 => ("samples", period.recip(), period * unit_ms),
        (_, Some(unit_ms)) => ("tracing-ms", unit_ms, 1.0),
        _ => (if metric.unit == "bytes" { "bytes" } else { "samples" }, 1.0, 1.0),
    };
    let category = |name, color| json!({"name": name, "color": color, "subcategories": ["Other"]});
    let meta = json!({
        "version": 24, "preprocessedProfileVersion": 49, "processType": 0, "stackwalk": 1, "interval": interval,
        "startTime": profile.meta.started_unix_ms.unwrap_or(0), "product": profile.meta.command_line(), "importedFrom": crate::WRITER,
        "categories": [category("Other", "grey"), category("User", "yellow"), category("Kernel", "orange"), category("JIT", "green")],
        "markerSchema": [], "symbolicated": true, "usesOnlyOneStackType": true, "sourceCodeIsNotOnSearchfox": true,
        MEASURE_KEY: OwnMeasure::new(metric, scale.recip()),
    });
    let library = |module: &Module| {
        let (name, path) = (base_name(&module.path), &module.path);
        json!({"name": name, "path": path, "debugName": name, "debugPath": path, "breakpadId": "", "codeId": module.build_id, "arch": null})
    };
    write!(
        out,
        r#"{{"meta":{meta},"libs":{},"pages":[],"threads":"#,
        Value::from_iter(profile.modules.rows().iter().map(library))
    )?;
    let spans = profile.rows_by_thread(MetricName::Spans.as_str());
    let mut threads = profile.rows_by_thread(&metric.name);
    let counts = counts_by_thread(profile, &metric.name);
    for &thread in spans.keys() {
        threads.entry(thread).or_default();
    }
    write_list(out, threads, |out, (id, rows)| {
        let mut tables = Tables { profile, stacks: Numbered::new() };
        let times = rows
            .iter()
            .enumerate()
            .map(|(index, row)| row.time_ns.map_or(index as f64 * interval, |ns| ns as f64 / 1e6));
        let weight = |row: &Row| {
            Some(row.weight * scale)
                .map(|weight| if (weight - weight.round()).abs() < 1e-9 { weight.round() } else { weight })
        };
        let samples = json!({
            "length": rows.len(), "weightType": weight_type, "time": Value::from_iter(times),
            "weight": Value::from_iter(rows.iter().map(weight)), "stack": Value::from_iter(rows.iter().map(|row| tables.stack(row.stack))),
        });
        let Thread { process, tid, name } = &profile.threads[id];
        let mut thread = tables.finish(spans.get(&id).map_or(&[], Vec::as_slice));
        let Process { pid, name: process_name } = &profile.processes[*process];
        let rest = json!({
            "name": name, "processName": process_name, "isMainThread": tid == pid, "processType": "default",
            "pid": pid.map_or(format!("process {}", process.index()), |pid| pid.to_string()), "tid": tid.map_or(json!(format!("thread {}", id.index())), |tid| json!(tid)),
            "processStartupTime": 0, "processShutdownTime": null, "registerTime": 0, "unregisterTime": null, "pausedRanges": [],
            "nativeSymbols": {"length": 0, "libIndex": [], "address": [], "name": [], "functionSize": []},
        });
        rest.as_object().into_iter().flatten().for_each(|(key, value)| thread[key] = value.clone());
        thread["samples"] = samples;
        thread[COUNTS_KEY] = if rows.is_empty() { json!([]) } else { json!(counts.get(&id)) };
        write!(out, "{thread}")
    })?;
    writeln!(out, "}}")
}

/// The tables of one thread.
struct Tables<'a> {
    profile: &'a Profile,
    stacks: Numbered<StackId>,
}

impl Tables<'_> {
    /// Its callers are numbered first.
    fn stack(&mut self, stack: StackId) -> usize {
        let new: Vec<_> =
            self.profile.ancestry(stack).take_while(|stack| !self.stacks.numbers.contains_key(stack)).collect();
        new.into_iter().rev().for_each(|stack| _ = self.stacks.of(stack));
        self.stacks.numbers[&stack]
    }

    fn finish(self, spans: &[Row]) -> Value {
        fn column<T, V: Into<Value>>(rows: &[T], value: impl FnMut(&T) -> V) -> Value {
            rows.iter().map(value).collect()
        }
        fn same<T>(rows: &[T], value: impl Into<Value>) -> Value {
            vec![value.into(); rows.len()].into()
        }
        let (profile, stacks) = (self.profile, &self.stacks.all);
        let (mut frames, mut functions, mut modules, mut strings) =
            (Numbered::new(), Numbered::new(), Numbered::new(), Numbered::<&str>::new());
        let category = |frame: &Frame| 1 + profile.functions[frame.function].space as u8;
        let stack_table = json!({
            "length": stacks.len(), "frame": column(stacks, |&stack| frames.of(profile.leaf(stack))),
            "prefix": column(stacks, |&stack| profile.stacks[stack].parent.map(|parent| self.stacks.numbers[&parent])),
            "category": column(stacks, |&stack| category(profile.leaf(stack))), "subcategory": same(stacks, 0),
        });
        let frames = &frames.all;
        // A frame has no file of its own there, so a line of another file than its function's is left out.
        let line =
            |frame: &&Frame| frame.line.filter(|_| frame.file == profile.functions[frame.function].file).map(Line::get);
        let frame_table = json!({
            "length": frames.len(), "func": column(frames, |frame| functions.of(&profile.functions[frame.function])), "line": column(frames, line),
            "category": column(frames, |frame| category(frame)), "inlineDepth": column(frames, |frame| u8::from(frame.inlined)),
            "subcategory": same(frames, 0), "address": same(frames, -1), "nativeSymbol": same(frames, ()), "innerWindowID": same(frames, ()),
            "implementation": same(frames, ()), "column": same(frames, ()),
        });
        let functions = &functions.all;
        let func_table = json!({
            "length": functions.len(), "name": column(functions, |function| strings.of(profile.strings.get(function.name))),
            "fileName": column(functions, |function| function.file.map(|file| strings.of(&profile.files[file].path))),
            "resource": column(functions, |function| function.module.map_or(-1, |module| modules.of(module) as i64)),
            "lineNumber": column(functions, |function| function.line.map(Line::get)), "columnNumber": same(functions, ()),
            "isJS": same(functions, false), "relevantForJS": same(functions, false),
        });
        let modules = &modules.all;
        let resource_table = json!({
            "length": modules.len(), "lib": column(modules, |module| module.index()), "host": same(modules, ()), "type": same(modules, 1),
            "name": column(modules, |&module| strings.of(base_name(&profile.modules[module].path))),
        });
        let start_ns = |span: &Row| span.time_ns.unwrap_or(0) as f64;
        let markers = json!({
            "length": spans.len(), "data": same(spans, ()), "phase": same(spans, INTERVAL), "category": same(spans, 0),
            "name": column(spans, |span| strings.of(profile.function_name(profile.leaf(span.stack).function))),
            "startTime": column(spans, |span| start_ns(span) / 1e6),
            "endTime": column(spans, |span| (start_ns(span) + span.weight) / 1e6),
        });
        json!({"markers": markers, "stackTable": stack_table, "frameTable": frame_table, "funcTable": func_table, "resourceTable": resource_table, "stringArray": strings.all})
    }
}
