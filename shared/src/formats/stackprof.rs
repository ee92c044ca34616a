//! Ruby's stackprof, as it dumps itself or as JSON. Only with `raw: true` does it have whole stacks.
//!
//! ```text
//! {"mode": "cpu", "interval": 1000,
//!  "frames": {"7": {"name": "Object#a", "file": "a.rb", "line": 3, "samples": 2, "total_samples": 5,
//!                   "edges": {"8": 3}, "lines": {"4": [5, 2]}}},
//!  "raw": [2, 7, 8, 3]}                   a depth, that many frames from the root on, and a count
//! ```

use super::Progress;
use super::call_graph::{Edge, EdgeCosts, Recursion, spread};
use super::json::{self, Cursor, Text};
use super::marshal::ruby;
use crate::profile::*;
use serde::Deserialize;
use std::collections::BTreeMap;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Dump<'a> {
    mode: Text<'a>,
    interval: Option<f64>,
    samples: Option<u64>,
    missed_samples: Option<u64>,
    frames: BTreeMap<u64, Entry<'a>>,
    raw: Option<Vec<u64>>,
    /// In the shape of `raw`, with a line for each frame.
    raw_lines: Option<Vec<u64>>,
    /// In microseconds, one for each sample.
    raw_timestamp_deltas: Option<Vec<i64>>,
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    name: Option<Text<'a>>,
    file: Option<Text<'a>>,
    line: Option<i64>,
    #[serde(default)]
    samples: u64,
    total_samples: Option<u64>,
    /// To its callees.
    #[serde(default)]
    edges: BTreeMap<u64, u64>,
    #[serde(default)]
    lines: BTreeMap<i64, LineSamples>,
}

#[derive(Deserialize)]
struct LineSamples {
    _total: u64,
    own: u64,
}

/// Samples that follow one another with one stack.
struct Run {
    leaf: u64,
    stack: StackId,
    time_ns: u64,
    count: u64,
}

pub fn recognises(text: &[u8]) -> bool {
    let has = |key: &'static str| Cursor::at_start(text).find(&[key]).is_some();
    has("gc_samples") && has("mode")
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = json::mended(text);
    let dump: Dump = Cursor::at_start(&text).last_value()?;
    let mut builder = ProfileBuilder::new("stackprof");
    // In this mode stackprof calls the allocations between two samples missed.
    builder.profile.meta.lost_samples = if &*dump.mode == "object" { Some(0) } else { dump.missed_samples };
    let thread = builder.lone_thread("all");
    let mut metrics = vec![Metric::sample_count()];
    if let ("cpu" | "wall", Some(interval)) = (&*dump.mode, dump.interval) {
        metrics.push(Metric::sampled("time", "microseconds", Weights::PerSample(interval)));
    }
    let stream = Stream::of_counts(&dump.mode, metrics);
    let functions = BTreeMap::from_iter(dump.frames.iter().map(|(&id, entry)| (id, function(&mut builder, entry))));
    match &dump.raw {
        Some(raw) => {
            let mut runs = dump.runs(raw, &functions, &mut builder)?;
            if dump.raw_lines.is_none() {
                runs = dump.with_leaf_lines(runs, &mut builder);
            }
            let mut stream = stream.timed(dump.raw_timestamp_deltas.is_some());
            for run in &runs {
                stream.push_counted(thread, run.stack, run.time_ns, run.count, &[]);
            }
            if let Some(count) = dump.samples_without_frames(runs.iter().map(|run| run.count)) {
                // The file has no time for them, so they stand last.
                let last_ns = runs.iter().map(|run| run.time_ns).max().unwrap_or(0);
                stream.push_counted(thread, builder.no_stack(), last_ns, count, &[]);
            }
            builder.profile.streams.push(stream);
        }
        None => dump.edge_costs(&functions, &mut builder)?.add_to(&mut builder, stream, thread, 1.0)?,
    }
    Ok(builder.finish())
}

/// The form that stackprof writes unless it is asked for JSON.
pub mod dump {
    use super::{Profile, Progress, ruby};

    pub fn recognises(bytes: &[u8]) -> bool {
        bytes.starts_with(ruby::VERSION)
            && memchr::memmem::find(&bytes[..bytes.len().min(200)], b"gc_samples").is_some()
    }

    pub fn read(bytes: &[u8], progress: Progress) -> Result<Profile, String> {
        super::read(ruby::to_json(bytes)?.as_bytes(), progress)
    }
}

fn function(builder: &mut ProfileBuilder, entry: &Entry) -> Function {
    let path = entry.file.as_deref().filter(|&path| path != "<cfunc>").unwrap_or_default();
    builder.defined(entry.name.as_deref().unwrap_or("(unknown)"), path, entry.line.and_then(line))
}

fn known(functions: &BTreeMap<u64, Function>, id: u64) -> Result<Function, String> {
    functions.get(&id).copied().ok_or_else(|| format!("frame {id} is not in its list of frames"))
}

impl Entry<'_> {
    /// How its own samples fall on its lines, of which the last is none.
    fn own_by_line(&self, samples: u64) -> Vec<(Option<Line>, u64)> {
        let mut lines = Vec::from_iter(self.lines.iter().map(|(&number, samples)| (line(number), samples.own)));
        let left = lines.iter().try_fold(samples, |left, &(_, own)| left.checked_sub(own));
        if left.is_none() {
            lines.clear();
        }
        lines.push((None, left.unwrap_or(samples)));
        lines
    }
}

impl Dump<'_> {
    /// Now and then a sample finds no frame. Only the count of all samples has those.
    fn samples_without_frames(&self, with_frames: impl Iterator<Item = u64>) -> Option<u64> {
        self.samples?.checked_sub(with_frames.fold(0, u64::saturating_add)).filter(|&count| count > 0)
    }

    fn runs(
        &self,
        raw: &[u64],
        functions: &BTreeMap<u64, Function>,
        builder: &mut ProfileBuilder,
    ) -> Result<Vec<Run>, String> {
        let mut deltas = self.raw_timestamp_deltas.as_deref().unwrap_or_default().iter();
        let mut path = StackPath::default();
        let mut runs = Vec::new();
        let mut time_ns = 0u64;
        let mut rest = raw;
        while let Some((&depth, after_depth)) = rest.split_first() {
            let start = raw.len() - after_depth.len();
            let split = after_depth.split_at_checked(depth.try_into().unwrap_or(usize::MAX));
            let Some((ids, [count, later @ ..])) = split else {
                return Err(format!("the raw stack at index {} is cut short", start - 1));
            };
            let mut frames = Vec::new();
            for (index, &id) in ids.iter().enumerate() {
                let number = self.raw_lines.as_ref().and_then(|lines| lines.get(start + index));
                frames.push(builder.frame_in(known(functions, id)?, number.and_then(|&number| line(number as i64))));
            }
            let stack = path.stack(builder, frames.into_iter());
            runs.push(Run { leaf: ids.last().copied().unwrap_or(0), stack, time_ns, count: *count });
            for &delta_us in deltas.by_ref().take((*count).try_into().unwrap_or(usize::MAX)) {
                time_ns = time_ns.saturating_add((delta_us.max(0) as u64).saturating_mul(1000));
            }
            rest = later;
        }
        Ok(runs)
    }

    /// Before stacks had lines, a file said how many samples fell on a line, but not which. They are spread evenly.
    fn with_leaf_lines(&self, runs: Vec<Run>, builder: &mut ProfileBuilder) -> Vec<Run> {
        let mut by_leaf = BTreeMap::<u64, Vec<Run>>::new();
        for run in runs {
            by_leaf.entry(run.leaf).or_default().push(run);
        }
        let mut placed = Vec::new();
        for (leaf, runs) in by_leaf {
            let counts = Vec::from_iter(runs.iter().map(|run| run.count));
            let samples = counts.iter().copied().try_fold(0, u64::checked_add);
            let (Some(entry), Some(samples)) = (self.frames.get(&leaf), samples) else {
                placed.extend(runs);
                continue;
            };
            let (lines, on_lines): (Vec<_>, Vec<_>) = entry.own_by_line(samples).into_iter().unzip();
            for cell in spread(&counts, &on_lines, 1 + samples / 1000) {
                let run = &runs[cell.row];
                let function = builder.profile.functions[builder.profile.leaf(run.stack).function];
                let frame = builder.frame_in(function, lines[cell.column]);
                let stack = builder.stack(builder.profile.stacks[run.stack].parent, frame);
                placed.push(Run { stack, count: cell.amount, ..*run });
            }
        }
        placed
    }

    fn edge_costs(
        &self,
        functions: &BTreeMap<u64, Function>,
        builder: &mut ProfileBuilder,
    ) -> Result<EdgeCosts, String> {
        let mut costs = EdgeCosts::new(Recursion::CountedEachTime);
        for (&id, entry) in &self.frames {
            let function = known(functions, id)?;
            for (line, samples) in entry.own_by_line(entry.samples) {
                costs.own.push((builder.frame_in(function, line), samples));
            }
            let site = builder.frame_in(function, None);
            for (&callee, &cost) in &entry.edges {
                costs.edges.push(Edge { site, callee: builder.function(known(functions, callee)?), cost });
            }
            costs.totals.extend(entry.total_samples.map(|total| (builder.function(function), total)));
        }
        if let Some(count) = self.samples_without_frames(self.frames.values().map(|entry| entry.samples)) {
            let stack = builder.no_stack();
            costs.own.push((builder.profile.stacks[stack].frame, count));
        }
        Ok(costs)
    }
}
