//! V8's `.cpuprofile`: the DevTools protocol's `Profiler.Profile`, or the older nested form.
//!
//! ```text
//! {"nodes": [{"id": 1, "callFrame": {"functionName": "(root)", "url": "", "lineNumber": -1}, "children": [2]}, …],
//!  "startTime": 5000, "endTime": 7100, "samples": [2, 2], "timeDeltas": [100, 1000]}
//! ```

use super::{Node, Tree, read_nested};
use crate::formats::Progress;
use crate::formats::json::{self, Cursor};
use crate::profile::*;
use crate::sorting::Arrange;
use crate::text::units;

/// Times are in microseconds.
#[derive(Default)]
pub struct CpuProfile<'a> {
    pub nodes: Vec<Node<'a>>,
    pub start_time: f64,
    pub end_time: f64,
    pub samples: Vec<u64>,
    /// The first counts from `start_time`.
    pub time_deltas: Vec<f64>,
    /// The line that each sample was on, where a trace gives it.
    pub lines: Vec<i64>,
}

pub const AS_WRITTEN: &[u8] = b"{\"nodes\":[";

pub fn recognises(text: &[u8]) -> bool {
    let tree = Cursor::at_profile(text).find(&["nodes", "head"]);
    tree.is_some_and(|(_, tree)| memchr::memmem::find(tree.rest(), b"\"functionName\"").is_some())
}

pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
    let (text, mut file) = (json::mended(text), CpuProfile::default());
    let mut json = Cursor::at_profile(&text);
    file.read_more(&mut json)?;
    json.end()?;
    progress(0.6);
    let mut builder = ProfileBuilder::new("V8 .cpuprofile");
    let thread = builder.lone_thread("JavaScript");
    file.add_to(&mut builder, thread, file.start_time)?;
    builder.profile.meta.duration_ns =
        Some(((file.end_time - file.start_time) * 1e3) as u64).filter(|&duration| duration > 0);
    Ok(builder.finish())
}

impl<'a> CpuProfile<'a> {
    /// Reads one object, which may be a whole profile or a trace's chunk of one.
    pub fn read_more(&mut self, json: &mut Cursor<'a>) -> Result<(), String> {
        fn append<T>(all: &mut Vec<T>, mut more: Vec<T>) {
            if all.is_empty() { *all = more } else { all.append(&mut more) }
        }
        let (mut is_nested, mut timestamps, mut depth) = (false, Vec::<f64>::new(), 1);
        json.expect(b'{')?;
        while depth > 0 {
            match json.key()?.as_deref() {
                None => depth -= 1,
                Some("data" | "cpuProfile") => depth += json.expect(b'{').map(|()| 1)?,
                Some("nodes") => append(&mut self.nodes, json.value()?),
                Some("head") => (self.nodes, is_nested) = (read_nested(json)?, true),
                Some("startTime") => self.start_time = json.value()?,
                Some("endTime") => self.end_time = json.value()?,
                Some("samples") => append(&mut self.samples, json.value()?),
                Some("timeDeltas") => append(&mut self.time_deltas, json.value()?),
                Some("timestamps") => timestamps = json.value()?,
                Some("lines") => {
                    // A chunk in which no sample has a line leaves the list out.
                    let lines: Vec<i64> = json.value()?;
                    self.lines.resize(self.samples.len().saturating_sub(lines.len()).max(self.lines.len()), 0);
                    self.lines.extend(lines);
                }
                Some(_) => json.skip()?,
            }
        }
        if is_nested {
            // The older form gives these two in seconds.
            (self.start_time, self.end_time) = (self.start_time * 1e6, self.end_time * 1e6);
        }
        if self.time_deltas.is_empty() {
            // It may also stamp the end of the last sample.
            let mut last = self.start_time;
            self.time_deltas = timestamps
                .iter()
                .take(self.samples.len())
                .map(|&time| time - std::mem::replace(&mut last, time))
                .collect();
        }
        Ok(())
    }

    /// Adds a stream, whose times count from `origin`.
    pub fn add_to(&self, builder: &mut ProfileBuilder, thread: ThreadId, origin: f64) -> Result<(), String> {
        let tree = Tree::add(builder, &self.nodes)?;
        let mut stream = Stream::new("V8 samples", vec![Metric::sample_count()]);
        if self.samples.is_empty() {
            let hit = self.nodes.iter().enumerate().filter(|(_, node)| node.hit_count > 0);
            let (stacks, counts) = hit.map(|(index, node)| (tree.stack(builder, Some(index)), node.hit_count)).unzip();
            (stream.stack, stream.counts) = (stacks, Counts::Each(counts));
        } else {
            stream.stack = self.stacks(builder, &tree);
        }
        stream.thread = vec![thread; stream.len()];
        if !self.time_deltas.is_empty() {
            if self.time_deltas.len() != self.samples.len() {
                return Err(format!("it has {} samples, but {} times", self.samples.len(), self.time_deltas.len()));
            }
            let to_ns = |time: f64| ((time - origin) * 1e3).round() as u64;
            let mut now = self.start_time;
            let times = self.time_deltas.iter().map(|delta| {
                now += delta;
                to_ns(now)
            });
            stream.time_ns = Some(times.collect());
            // Only in order can each sample last until the next.
            stream.sort_by_time();
            let times = stream.time_ns.as_deref().unwrap_or_default();
            let ends = times.iter().copied().skip(1).chain([to_ns(self.end_time)]);
            let weights = times.iter().zip(ends).map(|(&start, end)| end.saturating_sub(start) as f64 / 1e3).collect();
            stream.metrics.insert(0, Metric::sampled("time", "microseconds", Weights::Each(weights)));
        }
        builder.profile.streams.push(stream);
        Ok(())
    }

    fn stacks(&self, builder: &mut ProfileBuilder, tree: &Tree) -> Vec<StackId> {
        let indexes: Vec<_> = self.samples.iter().map(|id| tree.indexes.get(id).map(|&index| index as u32)).collect();
        let missing = indexes.iter().filter(|index| index.is_none()).count() as u64;
        if missing > 0 {
            builder.add_caveat(
                CaveatKind::MissingNodes,
                format!(
                    "{} name a node that the file lacks. They count, under [no stack].",
                    units::counted(missing, "sample")
                ),
            );
        }
        let mut ticks = self.lines_by_node(&indexes);
        let stack_of = |(row, index): (usize, &Option<u32>)| {
            let index = index.map(|index| index as usize);
            let stack = tree.stack(builder, index);
            let stated = self.lines.get(row).copied().or_else(|| ticks.get_mut(index?)?.pop());
            let Some(line) = stated.and_then(line) else { return stack };
            let Stack { parent, frame } = builder.profile.stacks[stack];
            let function = builder.profile.frames[frame].function;
            let Some(file) = builder.profile.functions[function].file else { return stack };
            let frame = builder.frame(Frame { file: Some(file), line: Some(line), ..Frame::of(function) });
            builder.stack(parent, frame)
        };
        indexes.iter().enumerate().map(stack_of).collect()
    }

    /// A line for each sample of each node. The file says how many fell on a line but not which, so they are
    /// dealt out evenly over time.
    fn lines_by_node(&self, indexes: &[Option<u32>]) -> Vec<Vec<i64>> {
        if self.nodes.iter().all(|node| node.position_ticks.is_empty()) {
            return Vec::new();
        }
        let mut counts = vec![0u64; self.nodes.len()];
        indexes.iter().flatten().for_each(|&index| counts[index as usize] += 1);
        let deal = |(node, count): (&Node, u64)| {
            let total = node
                .position_ticks
                .iter()
                .map(|at| u128::from(at.ticks))
                .sum::<u128>()
                .max(node.hit_count.into())
                .max(1);
            let (mut dealt, mut ticks) = (Vec::new(), 0);
            for at in &node.position_ticks {
                ticks += u128::from(at.ticks);
                let share = ((ticks * u128::from(count) + total / 2) / total) as usize - dealt.len();
                dealt.extend((0..share).map(|turn| ((turn as f64 + 0.5) / share as f64, at.line)));
            }
            dealt.arrange_by(|a, b| a.0.total_cmp(&b.0));
            dealt.into_iter().map(|(_, line)| line).collect()
        };
        self.nodes.iter().zip(counts).map(deal).collect()
    }
}
