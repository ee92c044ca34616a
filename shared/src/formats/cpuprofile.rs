//! V8's `.cpuprofile`: the DevTools protocol's `Profiler.Profile`, or the older nested form.
//!
//! ```text
//! {"nodes": [{"id": 1, "callFrame": {"functionName": "(root)", "url": "", "lineNumber": -1}, "children": [2]}, …],
//!  "startTime": 5000, "endTime": 7100, "samples": [2, 2], "timeDeltas": [100, 1000]}
//! ```

use super::Progress;
use crate::profile::*;
use crate::text::{clip, encoding, units};
use foldhash::HashMap;
use serde::Deserialize;
use std::borrow::Cow;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct File<'a> {
    #[serde(borrow)]
    nodes: Vec<Node<'a>>,
    head: Option<NestedNode<'a>>,
    start_time: f64,
    end_time: f64,
    samples: Vec<u64>,
    /// In microseconds; the first counts from `start_time`.
    time_deltas: Vec<f64>,
    timestamps: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node<'a> {
    id: u64,
    #[serde(borrow)]
    call_frame: CallFrame<'a>,
    #[serde(default)]
    children: Vec<u64>,
    parent: Option<u64>,
    #[serde(default)]
    hit_count: u64,
}

#[derive(Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default, rename_all = "camelCase")]
struct CallFrame<'a> {
    #[serde(borrow)]
    function_name: Cow<'a, str>,
    #[serde(borrow)]
    url: Cow<'a, str>,
    /// Of the definition, counted from zero.
    line_number: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NestedNode<'a> {
    id: u64,
    function_name: Cow<'a, str>,
    url: Cow<'a, str>,
    /// Counted from one.
    line_number: i64,
    hit_count: u64,
    children: Vec<NestedNode<'a>>,
}

/// From the first line that opens an object: a banner may stand above it.
fn json(text: &[u8]) -> &[u8] {
    let opens_line =
        |&at: &usize| text[..at].iter().rfind(|byte| !b" \t".contains(byte)).is_none_or(|byte| b"\r\n".contains(byte));
    let start = memchr::memchr_iter(b'{', &text[..text.len().min(4096)]).find(opens_line);
    start.filter(|_| !text.trim_ascii_start().starts_with(b"[")).map_or(&[], |start| &text[start..])
}

pub fn recognises(text: &[u8]) -> bool {
    let has = |key: &str| memchr::memmem::find(json(text), key.as_bytes()).is_some();
    (has("\"nodes\"") || has("\"head\"") && has("\"hitCount\"")) && has("\"functionName\"") && !has("\"traceEvents\":")
}

pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
    let text = encoding::lenient(json(text));
    let mut file: File = serde_json::from_str(&text).map_err(|error| match error.is_eof() {
        true => format!("it is cut short at line {}, column {}", error.line(), error.column()),
        false => clip(&error.to_string(), 200).into_owned(),
    })?;
    progress(0.6);
    file.unnest();
    let mut builder = ProfileBuilder::new("V8 .cpuprofile");
    let thread = builder.lone_thread("JavaScript");
    let stacks = add_stacks(&mut builder, &file.nodes)?;
    progress(0.8);

    let mut stream = Stream { event: "V8 samples".into(), metrics: vec![Metric::sample_count()], ..Stream::default() };
    let mut missing = 0;
    let mut stack_of = |id: &u64| {
        missing += u64::from(!stacks.contains_key(id));
        stacks.get(id).copied().flatten().unwrap_or_else(|| builder.no_stack())
    };
    if file.samples.is_empty() {
        let hit = || file.nodes.iter().filter(|node| node.hit_count > 0);
        stream.stack = hit().map(|node| stack_of(&node.id)).collect();
        stream.counts = Counts::Each(hit().map(|node| node.hit_count).collect());
    } else {
        stream.stack = file.samples.iter().map(stack_of).collect();
    }
    stream.thread = vec![thread; stream.len()];
    stream.time_ns = file.times_ns()?;
    builder.profile.streams.push(stream);
    if missing > 0 {
        let message = format!(
            "{} name a node that the file lacks. They count, under [no stack].",
            units::counted(missing, "sample")
        );
        builder.profile.meta.caveats.push(Caveat::new("missing_nodes", message));
    }
    let mut profile = builder.finish();
    let duration_ns = ((file.end_time - file.start_time) * 1e3) as u64;
    profile.meta.duration_ns = Some(duration_ns).filter(|&duration| duration > 0);
    // Only now are the samples in order, so that each can last until the next.
    if let Some(times) = &profile.streams[0].time_ns {
        let ends = times.iter().skip(1).chain([&duration_ns]);
        let weights = times.iter().zip(ends).map(|(start, end)| end.saturating_sub(*start) as f64 / 1e3).collect();
        profile.streams[0].metrics.insert(0, Metric::sampled("time", "microseconds", Weights::Each(weights)));
    }
    Ok(profile)
}

impl File<'_> {
    fn unnest(&mut self) {
        let mut pending = Vec::from_iter(self.head.take());
        if !pending.is_empty() {
            // The older form gives these two in seconds.
            (self.start_time, self.end_time) = (self.start_time * 1e6, self.end_time * 1e6);
        }
        while let Some(NestedNode { id, function_name, url, line_number, hit_count, children }) = pending.pop() {
            let call_frame = CallFrame { function_name, url, line_number: line_number.checked_sub(1) };
            self.nodes.push(Node {
                id,
                call_frame,
                children: children.iter().map(|child| child.id).collect(),
                parent: None,
                hit_count,
            });
            pending.extend(children);
        }
    }

    fn times_ns(&self) -> Result<Option<Vec<u64>>, String> {
        let mut now = 0.0;
        let summed = self.time_deltas.iter().map(|delta| {
            now += delta;
            now
        });
        let stamped = self.timestamps.iter().filter(|_| self.time_deltas.is_empty()).map(|time| time - self.start_time);
        // The older form may also stamp the end of the last sample.
        let times: Vec<_> =
            summed.chain(stamped.take(self.samples.len())).map(|time| (time * 1e3).round() as u64).collect();
        match times.len() {
            0 => Ok(None),
            count if count == self.samples.len() => Ok(Some(times)),
            count => Err(format!("it has {} samples, but {count} times", self.samples.len())),
        }
    }
}

/// The stack of each node id; `None` for the root, which is no frame.
fn add_stacks(builder: &mut ProfileBuilder, nodes: &[Node]) -> Result<HashMap<u64, Option<StackId>>, String> {
    let mut indexes = HashMap::default();
    if let Some((_, node)) = nodes.iter().enumerate().find(|(index, node)| indexes.insert(node.id, *index).is_some()) {
        return Err(format!("two nodes have the id {}", node.id));
    }
    let mut parents: Vec<_> = nodes.iter().map(|node| node.parent.and_then(|id| indexes.get(&id).copied())).collect();
    for (index, node) in nodes.iter().enumerate() {
        for &child in node.children.iter().filter_map(|id| indexes.get(id)) {
            if parents[child].replace(index).is_some_and(|other| other != index) {
                return Err(format!("node {} has two parents", nodes[child].id));
            }
        }
    }
    let mut stacks: Vec<Option<Option<StackId>>> = vec![None; nodes.len()];
    let (mut frames, mut path) = (HashMap::default(), Vec::new());
    for start in 0..nodes.len() {
        path.extend(
            std::iter::successors(Some(start), |&index| parents[index])
                .take_while(|&index| stacks[index].is_none())
                .take(nodes.len() + 1),
        );
        if path.len() > nodes.len() {
            return Err(format!("the callers of node {} form a cycle", nodes[start].id));
        }
        for index in path.drain(..).rev() {
            let (caller, call) = (parents[index].and_then(|parent| stacks[parent]).flatten(), &nodes[index].call_frame);
            stacks[index] = Some((parents[index].is_some() || call.function_name != "(root)").then(|| {
                let frame = *frames.entry(call).or_insert_with(|| frame(builder, call));
                builder.stack(caller, frame)
            }));
        }
    }
    Ok(indexes.into_iter().map(|(id, index)| (id, stacks[index].flatten())).collect())
}

fn frame(builder: &mut ProfileBuilder, call: &CallFrame) -> FrameId {
    let path = match call.url.strip_prefix("file://") {
        Some(escaped) => percent_encoding::percent_decode_str(escaped).decode_utf8_lossy(),
        None => Cow::from(&*call.url),
    };
    let file = (!path.is_empty()).then(|| builder.file(&path));
    let line = call
        .line_number
        .and_then(|line| Line::new(u32::try_from(line).ok()?.checked_add(1)?))
        .filter(|_| file.is_some());
    let name = if call.function_name.is_empty() { "(anonymous)" } else { &call.function_name };
    let function = Function { file, line, ..builder.named(name) };
    let frame = Frame::of(builder.function(function));
    builder.frame(frame)
}
