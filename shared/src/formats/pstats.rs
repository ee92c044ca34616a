//! The files of Python's `cProfile` and `profile`: a marshalled dictionary with an entry for each function.
//!
//! ```text
//! {("app.py", 7, "fib"): (outermost calls, all calls, own time, total time,
//!                         {("app.py", 12, "main"): (all calls, outermost calls, own time, total time)})}
//! ```

use super::Progress;
use super::call_graph::{Edge, EdgeCosts, Recursion};
use super::json::Text;
use super::marshal::python::{self, IS_REFERRED_TO};
use crate::profile::*;
use serde::Deserialize;

const NANOSECOND: f64 = 1e-9;

/// A file, a line and a name.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Text<'a>, i64, #[serde(borrow)] Name<'a>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Name<'a> {
    Given(#[serde(borrow)] Text<'a>),
    /// The script that `profile` ran.
    Code(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct Entry<'a> {
    _outermost_calls: f64,
    calls: f64,
    own_s: f64,
    total_s: f64,
    #[serde(borrow)]
    callers: Vec<(Key<'a>, FromCaller)>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum FromCaller {
    /// All calls, outermost calls, own time and total time.
    Timed([f64; 4]),
    /// The module `profile` only counts them.
    Counted(f64),
}

/// It starts as a dictionary whose first key is a tuple of three, the first of which is a string.
pub fn recognises(bytes: &[u8]) -> bool {
    let start = Vec::from_iter(bytes.iter().take(7).map(|byte| byte & !IS_REFERRED_TO));
    match start[..] {
        [b'{', b')', 3, text, ..] | [b'{', b'(', 3, 0, 0, 0, text] => b"zZstuaA".contains(&text),
        _ => false,
    }
}

pub fn read(bytes: &[u8], progress: Progress) -> Result<Profile, String> {
    let json = python::to_json(bytes)?;
    let entries: Vec<(Key, Entry)> =
        serde_json::from_str(&json).map_err(|_| "its entries are not those of cProfile or profile".to_string())?;
    progress(0.5);
    let mut builder = ProfileBuilder::new("pstats");
    let thread = builder.lone_thread("all");
    let mut times = EdgeCosts::new(Recursion::CountedOnce);
    let mut counts = Stream::of_exact("ncalls", &[("ncalls", "count")]);
    // A timer that is corrected for the profiler's own cost can give a little under zero, which counts as none.
    let nanoseconds = |seconds: f64| (seconds / NANOSECOND).round() as u64;
    for (key, entry) in &entries {
        let frame = frame(&mut builder, key);
        let callee = builder.profile.frames[frame].function;
        times.own.push((frame, nanoseconds(entry.own_s)));
        times.totals.push((callee, nanoseconds(entry.total_s)));
        let mut calls_left = entry.calls;
        for (caller, from_caller) in &entry.callers {
            let (calls, total_s) = match *from_caller {
                FromCaller::Timed([calls, _, _, total_s]) => (calls, total_s),
                FromCaller::Counted(calls) => (calls, entry.total_s * calls / entry.calls.max(1.0)),
            };
            let site = self::frame(&mut builder, caller);
            // A call that was too short for the timer is still the way to its callee.
            times.edges.push(Edge { site, callee, cost: nanoseconds(total_s).max(1) });
            if calls > 0.0 {
                let caller = builder.stack(None, site);
                let is_itself = site == frame;
                let stack = if is_itself { caller } else { builder.stack(Some(caller), frame) };
                counts.push(thread, stack, 0, &[calls]);
                calls_left -= calls;
            }
        }
        if entry.calls > 0.0 && calls_left > 0.0 {
            counts.push(thread, builder.stack(None, frame), 0, &[calls_left]);
        }
    }
    times.add_to(&mut builder, Stream::of_exact("time", &[("time", "seconds")]), thread, NANOSECOND)?;
    // A sampler that writes this format gives -1 for the calls.
    if !counts.is_empty() {
        builder.profile.streams.push(counts);
        builder.profile.meta.lost_samples = Some(0);
    } else {
        builder.profile.streams[0].metrics[0].exact = false;
    }
    Ok(builder.finish())
}

fn frame(builder: &mut ProfileBuilder, Key(path, number, name): &Key) -> FrameId {
    let is_built_in = ["~", "profile", "<built-in>"].contains(&&**path);
    let name = if let Name::Given(name) = name { name } else { "<script>" };
    let function = builder.defined(name, if is_built_in { "" } else { path }, line(*number));
    builder.frame_in(function, None)
}
