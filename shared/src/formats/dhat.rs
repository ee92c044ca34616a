//! The JSON of Valgrind's DHAT and of the crate `dhat`, version 2. Each program point is a stack, innermost frame first.
//!
//! ```text
//! {"dhatFileVersion": 2, "mode": "heap", "pps": [{"tb": 64, "tbk": 2, "gb": 32, "eb": 0, "fs": [1, 2]}],
//!  "ftbl": ["[root]", "0x4848899: malloc (in /usr/libexec/vgpreload_dhat.so)", "0x109186: main (app.c:7)"]}
//! ```

use super::Progress;
use super::json::{self, Cursor, Text};
use super::symbols::Symbol;
use crate::profile::*;
use crate::text::base_name;
use serde::Deserialize;

const VERSION: u64 = 2;

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct File<'a> {
    mode: Text<'a>,
    cmd: Option<Text<'a>>,
    pid: Option<u32>,
    #[serde(rename = "pps")]
    points: Vec<Point>,
    #[serde(rename = "ftbl")]
    frames: Vec<Text<'a>>,
}

#[derive(Deserialize)]
struct Point {
    #[serde(rename = "tb")]
    bytes: f64,
    #[serde(rename = "tbk")]
    blocks: f64,
    #[serde(rename = "gb")]
    at_peak: Option<f64>,
    #[serde(rename = "eb")]
    at_end: Option<f64>,
    #[serde(rename = "rb")]
    read: Option<f64>,
    #[serde(rename = "wb")]
    written: Option<f64>,
    #[serde(rename = "fs")]
    frames: Vec<usize>,
}

/// A metric's name and unit, and its weight at a point.
type Column = (&'static str, &'static str, fn(&Point) -> Option<f64>);

fn version(text: &[u8]) -> Option<u64> {
    Cursor::at_start(text).find(&["dhatFileVersion"])?.1.value().ok()
}

pub fn recognises(text: &[u8]) -> bool {
    version(text).is_some()
}

pub fn read(text: &[u8], _: Progress) -> Result<Profile, String> {
    if let Some(other) = version(text).filter(|&version| version != VERSION) {
        return Err(format!("it is of version {other}, and version {VERSION} is read"));
    }
    let text = json::mended(text);
    let file: File = Cursor::at_start(&text).last_value()?;
    let mut builder = ProfileBuilder::new("DHAT");
    builder.profile.meta.command = file.cmd.as_deref().unwrap_or("").split_whitespace().map(String::from).collect();
    builder.profile.meta.lost_samples = Some(0);
    let process = builder.process(file.pid, "all");
    let thread = builder.thread(process, None, "all");

    let mut columns = columns(&file.mode);
    columns.retain(|(_, _, weight)| file.points.iter().all(|point| weight(point).is_some()));
    let mut stream = Stream::of_exact("blocks", &Vec::from_iter(columns.iter().map(|&(name, unit, _)| (name, unit))));
    let parsed = Vec::from_iter(file.frames.iter().map(|text| parse(text)));
    // For each entry of the table, its frame where it is called and where it is inlined.
    let mut known = vec![[None; 2]; parsed.len()];
    let mut path = StackPath::default();
    for point in &file.points {
        let mut frames = Vec::new();
        let mut caller_address = None;
        for &index in point.frames.iter().rev() {
            let &(address, symbol) = parsed.get(index).ok_or_else(|| format!("frame {index} is not in ftbl"))?;
            // An inlined function has its caller's address, but so has a function that calls itself.
            let is_inlined = caller_address.is_some_and(|(earlier, caller)| earlier == address && caller != index);
            caller_address = Some((address, index));
            let slot = &mut known[index][usize::from(is_inlined)];
            frames.push(*slot.get_or_insert_with(|| frame_of(Symbol { is_inlined, ..symbol }, &mut builder)));
        }
        let weights = Vec::from_iter(columns.iter().filter_map(|(_, _, weight)| weight(point)));
        stream.push(thread, path.stack(&mut builder, frames.into_iter()), 0, &weights);
    }
    builder.profile.streams.push(stream);
    builder.place_functions_by_their_frames();
    Ok(builder.finish())
}

/// Valgrind gives one name to all the inlined functions whose names it lacks. They are not one function.
fn frame_of(symbol: Symbol, builder: &mut ProfileBuilder) -> FrameId {
    if symbol.name != "UnknownInlinedFun" {
        return symbol.frame(builder);
    }
    let file = symbol.place.split(':').next().unwrap_or_default();
    Symbol { name: &format!("(inlined from {})", base_name(file)), ..symbol }.frame(builder)
}

fn columns(mode: &str) -> Vec<Column> {
    let (total, unit, count) = match mode {
        "copy" => ("copied", "bytes", "copies"),
        _ if mode.ends_with("ad-hoc") => ("units", "count", "events"),
        _ => ("allocated", "bytes", "allocations"),
    };
    vec![
        (total, unit, |point| Some(point.bytes)),
        (count, "count", |point| Some(point.blocks)),
        ("peak", "bytes", |point| point.at_peak),
        ("leaked", "bytes", |point| point.at_end),
        ("read", "bytes", |point| point.read),
        ("written", "bytes", |point| point.written),
    ]
}

/// The address and the rest of `0x109186: main (app.c:7)`.
fn parse(text: &str) -> (&str, Symbol<'_>) {
    let (address, rest) = text.split_once(": ").unwrap_or(("", text));
    let (name, place) = rest.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).unwrap_or((rest, ""));
    match place.strip_prefix("in ") {
        Some(module) => (address, Symbol { name, module, ..Symbol::default() }),
        None => (address, Symbol { name, place, ..Symbol::default() }),
    }
}
