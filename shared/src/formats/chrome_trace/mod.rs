//! Chrome's trace events: spans on threads, and V8's CPU samples in chunks. Times are in microseconds.
//!
//! ```text
//! {"traceEvents": [{"ph": "X", "name": "parse", "pid": 1, "tid": 2, "ts": 100, "dur": 15},
//!                  {"ph": "P", "name": "ProfileChunk", "pid": 1, "id": "0x1", "args": {"data": {"cpuProfile": {…}}}}]}
//! ```

mod operations;

use super::Progress;
use super::json::{self, Cursor, Loose, Text};
use super::spans::{self, Calls, Span};
use super::v8::cpuprofile::CpuProfile;
use crate::profile::*;
use crate::text::{clip, units};
use foldhash::HashMap;
use operations::{Mark, Operation, Operations};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Event<'a> {
    ph: Text<'a>,
    name: Option<Text<'a>>,
    pid: Option<Loose<'a>>,
    tid: Option<Loose<'a>>,
    id: Option<Loose<'a>>,
    id2: Option<ScopedId<'a>>,
    cat: Option<Loose<'a>>,
    scope: Option<Loose<'a>>,
    ts: Option<Loose<'a>>,
    dur: Option<Loose<'a>>,
    tdur: Option<Loose<'a>>,
    args: Option<&'a RawValue>,
    /// Of a sample: its innermost entry in `stackFrames`.
    sf: Option<Loose<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Named<'a> {
    name: Text<'a>,
    parent: Option<Loose<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ScopedId<'a> {
    /// It means something only within its process.
    local: Option<Loose<'a>>,
    global: Option<Loose<'a>>,
}

/// A pid and a tid, as they were written.
type Lane<'a> = (&'a str, &'a str);

#[derive(Default)]
struct Timeline {
    spans: Vec<Span>,
    /// Begins, with their frames, and ends.
    marks: Vec<(f64, Option<FrameId>)>,
    thread_name: Option<String>,
}

#[derive(Default)]
struct Trace<'a> {
    builder: ProfileBuilder,
    lanes: BTreeMap<Lane<'a>, Timeline>,
    process_names: HashMap<&'a str, String>,
    /// By pid and id, each with the tid that it is of.
    profiles: BTreeMap<Lane<'a>, (&'a str, CpuProfile<'a>)>,
    stack_frames: HashMap<Text<'a>, Named<'a>>,
    samples: Vec<Event<'a>>,
    without_duration: u64,
    operations: Operations<'a>,
    /// Whether LLVM's time profiler wrote it, as for clang's `-ftime-trace`.
    is_llvms: bool,
}

pub fn recognises(text: &[u8]) -> bool {
    let mut json = Cursor::at_start(text);
    if !json.eat(b'[') {
        return json
            .find(&["traceEvents", "nodes", "threads", "profiles", "head"])
            .is_some_and(|(key, _)| key == "traceEvents");
    }
    // Some writers open with an empty event.
    let is_event = |json: &Cursor| json.clone().find(&["ph"]).is_some();
    is_event(&json) || json.skip().is_ok() && json.has_element() && is_event(&json)
}

pub fn read(text: &[u8], progress: Progress) -> Result<Profile, String> {
    let text = json::mended(text);
    let (mut json, mut trace) =
        (Cursor::at_start(&text), Trace { builder: ProfileBuilder::new("Chrome trace"), ..Trace::default() });
    match trace.read(&mut json, progress) {
        Err(reason) if json.is_cut => trace.builder.add_caveat(
            CaveatKind::CutShort,
            format!("The events up to where {reason} are read, and the rest is missing."),
        ),
        result => result?,
    }
    trace.finish()
}

impl<'a> Event<'a> {
    fn lane(&self) -> Lane<'a> {
        (self.pid.map_or("", Loose::text), self.tid.map_or("", Loose::text))
    }

    fn operation(&self) -> Operation<'a> {
        let text = |field: Option<Loose<'a>>| field.map_or("", Loose::text);
        let ScopedId { local, global } = self.id2.unwrap_or_default();
        let pid = if global.is_some() { "" } else { text(self.pid) };
        Operation { pid, category: text(self.cat), scope: text(self.scope), id: text(self.id.or(local).or(global)) }
    }

    /// LLVM ends its trace with the sum of each kind of span, as one more span on a thread of its own.
    fn is_summary(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.starts_with("Total "))
            && self.args.is_some_and(|arguments| arguments.get().contains("\"avg ms\""))
    }
}

fn name_or_id(name: Option<&String>, what: &str, id: &str) -> String {
    name.cloned().unwrap_or_else(|| format!("{what} {}", clip(id, 100)).trim().into())
}

impl<'a> Trace<'a> {
    fn read(&mut self, json: &mut Cursor<'a>, progress: Progress) -> Result<(), String> {
        if !json.eat(b'{') {
            // The format allows a bare list to stay open.
            return self.read_events(json, true, progress).and_then(|()| json.end());
        }
        while let Some(key) = json.key()? {
            match &*key {
                "traceEvents" => self.read_events(json, false, progress)?,
                "beginningOfTime" => {
                    self.is_llvms = true;
                    json.skip()?;
                }
                "stackFrames" => self.stack_frames = json.value()?,
                "samples" => self.samples.append(&mut json.value()?),
                _ => json.skip()?,
            }
        }
        json.end()
    }

    fn read_events(&mut self, json: &mut Cursor<'a>, may_stay_open: bool, progress: Progress) -> Result<(), String> {
        json.expect(b'[')?;
        for count in 1u64.. {
            if !json.has_element() || may_stay_open && json.rest().is_empty() {
                break;
            }
            let start = json.offset;
            self.add(json.value()?).map_err(|reason| format!("{reason}, in the event at {}", json.place(start)))?;
            if count % 50_000 == 0 {
                progress(0.8 * json.share_read());
            }
        }
        Ok(())
    }

    fn add(&mut self, event: Event<'a>) -> Result<(), String> {
        let (name, lane) = (event.name.as_deref().unwrap_or("(unnamed)"), event.lane());
        let time = || event.ts.and_then(Loose::number).ok_or("there is no time");
        let arguments = || Cursor::at_start(event.args.map_or("{}", RawValue::get).as_bytes());
        let given_name = || arguments().value::<Named>().ok().map(|named| named.name.to_string());
        let mut frame = || {
            let function = self.builder.named(name);
            self.builder.frame_in(function, None)
        };
        match (&*event.ph, name) {
            ("X", _) if event.is_summary() => self.is_llvms = true,
            ("b" | "e" | "S" | "F", _) => {
                let frame = event.name.is_some().then(&mut frame);
                let mark = Mark { time: time()?, lane, frame, is_begin: ["b", "S"].contains(&&*event.ph) };
                self.operations.add(event.operation(), mark);
            }
            ("X", _) => {
                self.without_duration += u64::from(event.dur.is_none());
                let duration =
                    event.dur.or(event.tdur).map_or(Some(0.0), Loose::number).filter(|&duration| duration >= 0.0);
                let span = Span {
                    start: time()?,
                    end: time()? + duration.ok_or("the duration is negative or no number")?,
                    frame: frame(),
                };
                self.lanes.entry(lane).or_default().spans.push(span);
            }
            ("B", _) => self.lanes.entry(lane).or_default().marks.push((time()?, Some(frame()))),
            ("E", _) => self.lanes.entry(lane).or_default().marks.push((time()?, None)),
            ("M", "thread_name") => self.lanes.entry(lane).or_default().thread_name = given_name(),
            ("M", "process_name") => self.process_names.extend(given_name().map(|name| (lane.0, name))),
            ("P" | "I" | "i", "Profile" | "ProfileChunk" | "CpuProfile") => {
                // Chunks are written by the profiler's own thread; only the first event is on the sampled one.
                let (tid, profile) = self
                    .profiles
                    .entry((lane.0, event.id.map_or(lane.1, Loose::text)))
                    .or_insert((lane.1, CpuProfile::default()));
                *tid = if name == "ProfileChunk" { tid } else { lane.1 };
                profile.read_more(&mut arguments()).map_err(|reason| format!("{reason} of the arguments"))?;
            }
            ("P", _) if event.sf.is_some() => self.samples.push(event),
            _ => {}
        }
        Ok(())
    }

    fn process(&mut self, pid: &str) -> ProcessId {
        self.builder.process(pid.parse().ok(), &name_or_id(self.process_names.get(pid), "process", pid))
    }

    fn thread(&mut self, (pid, tid): Lane) -> ThreadId {
        let process = self.process(pid);
        let name = name_or_id(self.lanes.get(&(pid, tid)).and_then(|lane| lane.thread_name.as_ref()), "thread", tid);
        self.builder.thread(process, tid.parse().ok(), &name)
    }

    fn finish(mut self) -> Result<Profile, String> {
        let marks = self.lanes.values().flat_map(|lane| {
            lane.marks.iter().map(|mark| mark.0).chain(lane.spans.iter().flat_map(|span| [span.start, span.end]))
        });
        let samples = self.samples.iter().filter_map(|sample| sample.ts?.number());
        let times = marks
            .chain(samples)
            .chain(self.operations.times())
            .chain(self.profiles.values().map(|(_, profile)| profile.start_time));
        let (origin, last) = times.fold((f64::MAX, f64::MIN), |(first, last), time| (first.min(time), last.max(time)));
        for ((pid, _), (tid, profile)) in
            std::mem::take(&mut self.profiles).into_iter().filter(|(_, (_, profile))| !profile.samples.is_empty())
        {
            let thread = self.thread((pid, tid));
            profile.add_to(&mut self.builder, thread, origin)?;
        }
        self.add_samples(origin)?;
        let mut paired = std::mem::take(&mut self.operations).pair(&mut self.builder, last);
        if self.is_llvms {
            // It writes spans this way that are the work of its thread, but that need not nest in the others.
            for (lane, spans) in paired.operations.drain(..) {
                self.lanes.entry(lane).or_default().spans.extend(spans);
            }
        }
        self.add_spans(origin, last, paired)?;
        super::dotnet_leaves::fold(&mut self.builder);
        Ok(self.builder.finish())
    }

    fn add_samples(&mut self, origin: f64) -> Result<(), String> {
        let (mut stream, mut stacks) =
            (Stream::new("samples", vec![Metric::sample_count()]).timed(true), HashMap::default());
        let entries: HashMap<&str, &Named> = self.stack_frames.iter().map(|(id, entry)| (&**id, entry)).collect();
        let mut rows = Vec::new();
        for sample in &self.samples {
            let (mut path, mut next) = (Vec::new(), sample.sf.map(Loose::text));
            while let Some(id) = next.filter(|id| !stacks.contains_key(id)) {
                let entry =
                    entries.get(id).ok_or_else(|| format!("stack frame {} is not in stackFrames", clip(id, 40)))?;
                if path.len() > entries.len() {
                    return Err(format!("the callers of stack frame {} form a cycle", clip(id, 40)));
                }
                path.push((id, &entry.name));
                next = entry.parent.map(Loose::text);
            }
            let mut stack = next.map(|id| stacks[id]);
            for (id, name) in path.into_iter().rev() {
                let function = self.builder.named(name);
                let frame = self.builder.frame_in(function, None);
                stack = Some(*stacks.entry(id).or_insert(self.builder.stack(stack, frame)));
            }
            let time = sample.ts.and_then(Loose::number).ok_or("a sample has no time")?;
            rows.push((
                sample.lane(),
                stack.unwrap_or_else(|| self.builder.no_stack()),
                ((time - origin) * 1e3) as u64,
            ));
        }
        rows.into_iter().for_each(|(lane, stack, time_ns)| stream.push(self.thread(lane), stack, time_ns, &[]));
        self.builder.profile.streams.extend((!stream.is_empty()).then_some(stream));
        Ok(())
    }

    fn add_spans(&mut self, origin: f64, last: f64, paired: operations::Paired) -> Result<(), String> {
        let mut stream = spans::stream("duration", "microseconds");
        let mut writer = SpanWriter::default();
        let mut never_begun = paired.never_begun;
        let mut never_ended = paired.never_ended;
        let mut overlaps = 0;
        for lane in Vec::from_iter(self.lanes.keys().copied()) {
            let Some(Timeline { spans: complete, marks, .. }) = self.lanes.get_mut(&lane) else { continue };
            marks.sort_by(|a, b| a.0.total_cmp(&b.0));
            let (mut spans, mut open) = (Vec::new(), Vec::new());
            for &(time, frame) in marks.iter() {
                match frame {
                    Some(frame) => {
                        open.push(spans.len());
                        spans.push(Span { start: time, end: last, frame });
                    }
                    None => open.pop().map_or_else(|| never_begun += 1, |index| spans[index].end = time),
                }
            }
            never_ended += open.len() as u64;
            spans.append(complete);
            if !spans.is_empty() {
                let thread = self.thread(lane);
                let time_ns = |microseconds: f64| ((microseconds - origin) * 1e3).round() as u64;
                for span in &spans {
                    writer.add_named_by(&mut self.builder, span.frame, thread, time_ns(span.start)..time_ns(span.end));
                }
                let nested = Calls::new(&mut stream, thread, origin).nest(&mut self.builder, &spans);
                overlaps += nested
                    .ok_or_else(|| format!("the spans of thread {} overlap too much to be calls", clip(lane.1, 40)))?;
            }
        }
        // Asynchronous spans go on beside the threads' work, or are waits. Added to it, they would count its time again.
        let mut beside = spans::stream(if stream.is_empty() { "duration" } else { "async-duration" }, "microseconds");
        for (index, (pid, track)) in operations::tracks(paired.operations).into_iter().enumerate() {
            let process = self.process(pid);
            let thread = self.builder.thread(process, None, &format!("async {}", index + 1));
            let nested = Calls::new(&mut beside, thread, origin).nest(&mut self.builder, &track);
            overlaps += nested.ok_or("the asynchronous spans of one id overlap too much to be calls")?;
        }
        for (count, kind, what) in [
            (never_ended, CaveatKind::UnmatchedEvents, "Spans that never end are taken to last until the trace does"),
            (never_begun, CaveatKind::UnmatchedEvents, "Ends of spans that never began are left out"),
            (
                self.without_duration,
                CaveatKind::UnmatchedEvents,
                "Spans without a duration are given their CPU time, or none",
            ),
            (overlaps, CaveatKind::OverlappingSpans, "Spans that outlast their caller go on without it"),
        ] {
            if count > 0 {
                self.builder.add_caveat(kind, format!("{what} ({}).", units::counted(count, "event")));
            }
        }
        if !stream.is_empty() || beside.is_empty() && self.builder.profile.streams.is_empty() {
            self.builder.profile.streams.push(stream);
        }
        if !beside.is_empty() {
            self.builder.profile.streams.push(beside);
        }
        self.builder.profile.streams.extend(writer.into_stream());
        Ok(())
    }
}
