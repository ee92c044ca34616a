//! The spans of a recording: the calls that were traced, and the markers that the program wrote.
//!
//! A marker is a line of a file `marker-PID-TID.txt`: its start, its end and its name, as samply reads them.
//!
//! ```text
//! 81234500000 81234912345 GET /cart
//! ```

use super::goroutines::Lanes;
use super::recording::Recording;
use crate::os::files;
use crate::runtimes::markers_folder;
use emberline_shared::profile::*;
use emberline_shared::text::{encoding, units};
use foldhash::HashMap;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

/// Of all marker files together. It holds some five million markers.
const MOST_MARKER_BYTES: u64 = 200_000_000;

/// `others` are the recording's other streams.
pub(super) fn stream(
    builder: &mut ProfileBuilder,
    recording: &Recording,
    lanes: &Lanes,
    others: &[Stream],
) -> Option<Stream> {
    let mut writer = SpanWriter::default();
    for span in &recording.spans {
        let lane =
            span.goroutine.and_then(|goroutine| lanes.at(&builder.profile, span.thread, goroutine, span.time_ns.end));
        writer.add(builder, &span.name, lane.unwrap_or(span.thread), since_start(recording, &span.time_ns));
    }
    for name in &recording.header.spans {
        if !recording.spans.iter().any(|span| span.name.contains(name.as_str())) {
            let message = format!(
                "No call of {name} was seen to return. It must be Go, or C, C++ or Rust with debug info, in a program that ran, and \
                 not in a shared library. Other code can write markers."
            );
            builder.add_caveat(CaveatKind::SpansMissing, message);
        }
    }
    if let Some(logs) = &recording.header.scratch {
        let mut markers =
            Markers { recording, others, first_times_ns: None, unread_lines: 0, bytes_left: MOST_MARKER_BYTES };
        markers.add_all(builder, &mut writer, &markers_folder(logs));
    }
    writer.into_stream()
}

fn since_start(recording: &Recording, time_ns: &Range<u64>) -> Range<u64> {
    recording.since_start_ns(time_ns.start)..recording.since_start_ns(time_ns.end)
}

struct Markers<'a> {
    recording: &'a Recording,
    others: &'a [Stream],
    /// When each thread was first seen. It is worked out only if a thread has had several names.
    first_times_ns: Option<HashMap<ThreadId, u64>>,
    unread_lines: u64,
    bytes_left: u64,
}

impl Markers<'_> {
    fn add_all(&mut self, builder: &mut ProfileBuilder, writer: &mut SpanWriter, folder: &Path) {
        let mut paths =
            Vec::from_iter(std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
        paths.sort();
        for path in paths {
            // The folder is the program's, so a link in it could lead to a file that only the recorder may read.
            match (task_of(&files::plain_name(&path)), files::open_regular(&path)) {
                (Some((pid, tid)), Ok(file)) if !path.is_symlink() => {
                    let mut bytes = Vec::new();
                    self.bytes_left -= file.take(self.bytes_left).read_to_end(&mut bytes).unwrap_or(0) as u64;
                    self.add_file(builder, writer, pid, tid, &encoding::lenient(&encoding::to_utf8(&bytes)));
                }
                _ => builder.add_caveat(
                    CaveatKind::SpansMissing,
                    "A file in $EMBERLINE_MARKERS was not read. Each must be a plain file named marker-PID-TID.txt.",
                ),
            }
        }
        if self.bytes_left == 0 {
            let limit = units::bytes(MOST_MARKER_BYTES as f64);
            builder.add_caveat(
                CaveatKind::SpansLimited,
                format!("Only the first {limit} of markers were read. Write fewer."),
            );
        }
        if self.unread_lines > 0 {
            let message = format!(
                "{} of markers did not count. A line is START END NAME, in nanoseconds of CLOCK_MONOTONIC since the program began.",
                units::counted(self.unread_lines, "line")
            );
            builder.add_caveat(CaveatKind::SpansMissing, message);
        }
    }

    fn add_file(&mut self, builder: &mut ProfileBuilder, writer: &mut SpanWriter, pid: u32, tid: u32, text: &str) {
        let meta = &self.recording.header.meta;
        let Some(start_ns) = self.recording.start_ns else { return };
        let end_ns = start_ns.saturating_add(meta.duration_ns.unwrap_or(u64::MAX));
        let threads = self.threads_of(builder, pid, tid);
        let mut outside = 0;
        let mut inside = 0;
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let Some((time_ns, name)) = parse(line) else {
                self.unread_lines += 1;
                continue;
            };
            if time_ns.start < start_ns || time_ns.start >= end_ns {
                outside += 1;
                continue;
            }
            inside += 1;
            let time_ns = since_start(self.recording, &(time_ns.start..time_ns.end.min(end_ns)));
            let later = threads.partition_point(|&(first_ns, _)| first_ns < time_ns.end);
            writer.add(builder, name, threads[later.saturating_sub(1)].1, time_ns);
        }
        // A delay or a window leaves some out. If all are, they are by another clock.
        if inside == 0 && !meta.is_window {
            self.unread_lines += outside;
        }
    }

    /// A thread has a row for each name that it has had. Gives at least one, each with its first time, in order.
    fn threads_of(&mut self, builder: &mut ProfileBuilder, pid: u32, tid: u32) -> Vec<(u64, ThreadId)> {
        let profile = &builder.profile;
        let is_it = |thread: &Thread| thread.tid == Some(tid) && profile.processes[thread.process].pid == Some(pid);
        let found = Vec::from_iter(profile.threads.iter().filter(|(_, thread)| is_it(thread)).map(|(id, _)| id));
        if let [only] = found[..] {
            return vec![(0, only)];
        }
        if found.is_empty() {
            let message = "Some markers name a thread that has no samples, so nothing is known to have happened in them. \
                           PID and TID must be the kernel's, as the recorder sees them.";
            builder.add_caveat(CaveatKind::SpansMissing, message);
            let known =
                builder.profile.processes.iter().find(|(_, process)| process.pid == Some(pid)).map(|(id, _)| id);
            let process = known
                .unwrap_or_else(|| builder.profile.processes.push(Process { pid: Some(pid), name: "markers".into() }));
            return vec![(0, builder.profile.threads.push(Thread { process, tid: Some(tid), name: "markers".into() }))];
        }
        let first_times_ns = self.first_times_ns.get_or_insert_with(|| first_times(self.others));
        let mut threads =
            Vec::from_iter(found.into_iter().map(|id| (first_times_ns.get(&id).copied().unwrap_or(u64::MAX), id)));
        threads.sort_unstable();
        threads
    }
}

fn first_times(streams: &[Stream]) -> HashMap<ThreadId, u64> {
    let mut first = HashMap::default();
    for stream in streams {
        for (&thread, &time_ns) in stream.thread.iter().zip(stream.time_ns.iter().flatten()) {
            let known = first.entry(thread).or_insert(time_ns);
            *known = time_ns.min(*known);
        }
    }
    first
}

/// The process and the thread of `marker-PID-TID.txt`. Without a thread, it is the process's first.
fn task_of(name: &str) -> Option<(u32, u32)> {
    let ids = name.strip_prefix("marker-")?.strip_suffix(".txt")?;
    let (pid, tid) = ids.split_once('-').unwrap_or((ids, ids));
    Some((pid.parse().ok()?, tid.parse().ok()?))
}

fn parse(line: &str) -> Option<(Range<u64>, &str)> {
    let (start, rest) = line.trim().split_once(char::is_whitespace)?;
    let (end, name) = rest.trim_start().split_once(char::is_whitespace)?;
    let time_ns = start.parse().ok()?..end.parse().ok()?;
    (time_ns.start <= time_ns.end).then_some((time_ns, name.trim_start()))
}
