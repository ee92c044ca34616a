//! pyinstrument's session, its JSON, and its HTML report with the data inside. Times are in seconds.
//!
//! ```text
//! {"frame_records": [[["main\u0000app.py\u00008\u0001l9"], 0.001]]}      a name, a file, its line and the running line
//! {"frame_tree": {"identifier": "main\u0000app.py\u00008", "time": 0.4, "attributes": {"l9": 0.4}, "children": []}}
//! {"root_frame": {"function": "main", "file_path": "app.py", "line_no": 8, "time": 0.4, "children": []}}
//! ```

use super::Progress;
use super::json::{self, Cursor, Text};
use crate::profile::*;
use crate::sorting::Arrange;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::collections::BTreeMap;

const DATA_IN_PAGE: &str = "const sessionData = ";
/// It stands for its parent's own time.
const OWN_TIME: &str = "[self]";
/// It joins the trees of several threads.
const ROOT: &str = "[root]";
const MICROSECOND: f64 = 1e-6;

#[derive(Default)]
struct Node {
    name: String,
    path: String,
    line: i64,
    /// Known if it was at one line all the time.
    running_line: Option<Line>,
    time_us: u64,
}

#[derive(Deserialize)]
struct Session {
    sample_count: Option<u64>,
}

fn data(text: &[u8]) -> Cursor<'_> {
    let is_page = memchr::memmem::find(&text[..text.len().min(5000)], b"<html").is_some();
    let in_page = if is_page { memchr::memmem::find(text, DATA_IN_PAGE.as_bytes()) } else { None };
    Cursor::at_start(&text[in_page.map_or(0, |start| start + DATA_IN_PAGE.len())..])
}

pub fn recognises(text: &[u8]) -> bool {
    data(text).find(&["frame_records", "frame_tree", "root_frame"]).is_some()
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    let text = json::mended(text);
    let mut json = data(&text);
    let mut builder = ProfileBuilder::new("pyinstrument");
    let mut stream = Stream::new("samples", vec![Metric::each("time", "seconds"), Metric::sample_count()]);
    let mut nodes = Vec::new();
    let mut stated_samples = None;
    json.expect(b'{')?;
    while let Some(key) = json.key()? {
        match &*key {
            "session" => stated_samples = json.value::<Session>()?.sample_count,
            "frame_records" => {
                stream = Stream::new("samples", stream.metrics).timed(true);
                read_records(&mut json, &mut builder, &mut stream)?;
            }
            // A run that was too short for any sample has null.
            "frame_tree" | "root_frame" if json.rest().starts_with(b"{") => nodes = json.tree(read_field)?,
            _ => json.skip()?,
        }
    }
    json.end()?;
    if !nodes.is_empty() {
        stream = of_tree(nodes, stated_samples, &mut builder);
    }
    builder.profile.streams.push(stream);
    Ok(builder.finish())
}

impl Node {
    fn identify(&mut self, identifier: &str) {
        let mut parts = identifier.split('\0');
        self.name = parts.next().unwrap_or_default().into();
        self.path = parts.next().unwrap_or_default().into();
        self.line = parts.next().and_then(|number| number.parse().ok()).unwrap_or(0);
    }

    fn frame(&self, builder: &mut ProfileBuilder) -> FrameId {
        let path = if ["<built-in>", "<thread>"].contains(&&*self.path) { "" } else { &self.path };
        let function = builder.defined(&self.name, path, line(self.line));
        builder.frame_in(function, self.running_line)
    }
}

fn running_line(attribute: &str) -> Option<Line> {
    attribute.strip_prefix('l')?.parse().ok()
}

fn read_records(json: &mut Cursor, builder: &mut ProfileBuilder, stream: &mut Stream) -> Result<(), String> {
    let mut path = StackPath::default();
    let mut now_s = 0.0;
    json.expect(b'[')?;
    while json.has_element() {
        let (entries, time_s): (Vec<Text>, f64) = json.value()?;
        let mut thread_name = "all".to_string();
        let mut frames = Vec::new();
        for entry in &entries {
            let mut parts = entry.split('\u{1}');
            let mut node = Node::default();
            node.identify(parts.next().unwrap_or_default());
            node.running_line = parts.find_map(running_line);
            if node.path == "<thread>" {
                thread_name = node.name;
            } else if node.name != OWN_TIME {
                frames.push(node.frame(builder));
            }
        }
        let thread = builder.lone_thread(&thread_name);
        stream.push(thread, path.stack(builder, frames.into_iter()), (now_s * 1e9) as u64, &[time_s]);
        now_s += time_s;
    }
    Ok(())
}

fn read_field(node: &mut Node, key: &str, json: &mut Cursor) -> Result<(), String> {
    match key {
        "identifier" => node.identify(&json.value::<Text>()?),
        "function" => node.name = json.value()?,
        "file_path" => node.path = json.value::<Option<_>>()?.unwrap_or_default(),
        "line_no" => node.line = json.value::<Option<_>>()?.unwrap_or_default(),
        "time" => node.time_us = (json.value::<f64>()? / MICROSECOND).round() as u64,
        "attributes" => {
            let attributes: BTreeMap<String, IgnoredAny> = json.value()?;
            if let [only] = Vec::from_iter(attributes.keys().filter_map(|key| running_line(key)))[..] {
                node.running_line = Some(only);
            }
        }
        _ => json.skip()?,
    }
    Ok(())
}

/// In the HTML report each leaf is one sample, unless the report was thinned out.
fn of_tree(mut nodes: Vec<(Option<usize>, Node)>, stated_samples: Option<u64>, builder: &mut ProfileBuilder) -> Stream {
    let mut children = vec![Vec::new(); nodes.len()];
    for (index, (parent, _)) in nodes.iter().enumerate() {
        if let Some(parent) = parent {
            children[*parent].push(index);
        }
    }
    let mut stream = Stream::of_counts("samples", vec![Metric::each("time", "seconds"), Metric::sample_count()]);
    let thread = builder.lone_thread("all");
    let mut stacks: Vec<Option<StackId>> = Vec::new();
    for (index, children) in children.iter_mut().enumerate() {
        let (parent, node) = &nodes[index];
        let mut stack = parent.and_then(|parent| stacks[parent]);
        if node.name != OWN_TIME && node.name != ROOT {
            let frame = node.frame(builder);
            stack = Some(builder.stack(stack, frame));
        }
        stacks.push(stack);

        // Each time is rounded by itself, so the children can exceed their parent. The lightest give way.
        let mut own_us = node.time_us;
        children.arrange_by(|&a, &b| nodes[b].1.time_us.cmp(&nodes[a].1.time_us));
        for &child in children.iter() {
            let time_us = &mut nodes[child].1.time_us;
            *time_us = own_us.min(*time_us);
            own_us -= *time_us;
        }
        if own_us > 0 || children.is_empty() {
            let stack = stack.unwrap_or_else(|| builder.no_stack());
            stream.push_counted(thread, stack, 0, children.is_empty().into(), &[own_us as f64 * MICROSECOND]);
        }
    }
    if stated_samples != Some((0..stream.len()).map(|row| stream.count(row)).sum()) {
        stream.counts = Counts::Unknown;
        stream.metrics.truncate(1);
    }
    stream
}
