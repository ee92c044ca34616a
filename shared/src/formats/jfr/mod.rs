//! Java Flight Recorder files, as the JDK and async-profiler write them: execution, allocation and lock samples.

mod chunk;

use super::Progress;
use crate::profile::*;
use chunk::{Chunk, Value};
use foldhash::HashMap;

/// Event, metric, unit, and the field that weighs it. The first that a file has is its default.
const EVENTS: [(&str, &str, &str, Option<&str>); 10] = [
    ("jdk.ExecutionSample", MetricName::Samples.as_str(), "samples", None),
    ("jdk.CPUTimeSample", MetricName::Cpu.as_str(), "nanoseconds", Some("samplingPeriod")),
    ("profiler.WallClockSample", "wall-samples", "samples", Some("samples")),
    ("jdk.NativeMethodSample", "native-samples", "samples", None),
    ("jdk.ObjectAllocationSample", MetricName::Allocated.as_str(), "bytes", Some("weight")),
    ("jdk.ObjectAllocationInNewTLAB", "allocated-tlab", "bytes", Some("tlabSize")),
    ("jdk.ObjectAllocationOutsideTLAB", "allocated-tlab", "bytes", Some("allocationSize")),
    ("profiler.Malloc", "malloc", "bytes", Some("size")),
    ("jdk.JavaMonitorEnter", "lock", "nanoseconds", Some("duration")),
    ("jdk.ThreadPark", "parked", "nanoseconds", Some("duration")),
];
const DATA_LOSS: &str = "jdk.DataLoss";
const CPU_SAMPLES_LOST: &str = "jdk.CPUTimeSamplesLost";

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(b"FLR\0")
}

pub fn read(bytes: &[u8], progress: Progress) -> Result<Profile, String> {
    let mut builder = ProfileBuilder::new("JFR");
    let metric = |name, unit, field: Option<_>| {
        if field.is_some() { Metric::each(name, unit) } else { Metric::sampled(name, unit, Weights::PerSample(1.0)) }
    };
    let mut streams =
        EVENTS.map(|(event, name, unit, field)| Stream::new(event, vec![metric(name, unit, field)]).timed(true));
    let (mut offset, mut span_ns) = (0, (u64::MAX, 0));
    while offset < bytes.len() {
        let chunk = match Chunk::parse(&bytes[offset..]) {
            Ok(chunk) => chunk,
            Err((0, what)) if offset > 0 => {
                builder.add_caveat(
                    CaveatKind::CutShort,
                    format!("At byte {offset}, {what}. The chunks before it are read."),
                );
                break;
            }
            Err((at, what)) => return Err(format!("at byte {}, {what}", offset.saturating_add(at))),
        };
        let mut reader = ChunkReader {
            chunk: &chunk,
            builder: &mut builder,
            methods: HashMap::default(),
            stacks: HashMap::default(),
            threads: HashMap::default(),
        };
        reader
            .add_events(&mut streams)
            .map_err(|at| format!("at byte {}, an event is damaged or nested too deeply", offset + at))?;
        span_ns =
            (span_ns.0.min(chunk.start_unix_ns), span_ns.1.max(chunk.start_unix_ns.saturating_add(chunk.duration_ns)));
        offset += chunk.bytes.len();
        progress(offset as f32 / bytes.len() as f32);
    }
    let has_any = streams.iter().any(|stream| !stream.is_empty());
    let profile = &mut builder.profile;
    profile.streams =
        streams.into_iter().filter(|stream| !stream.is_empty() || !has_any && stream.event == EVENTS[0].0).collect();
    if let Some(default) = profile.streams.first_mut().filter(|stream| stream.event == EVENTS[1].0) {
        default.metrics.push(Metric::sample_count());
    }
    profile.meta.started_unix_ms = Some(span_ns.0 / 1_000_000);
    builder.start_at_first_sample();
    Ok(builder.finish())
}

/// Keys mean nothing outside their chunk.
struct ChunkReader<'a> {
    chunk: &'a Chunk<'a>,
    builder: &'a mut ProfileBuilder,
    methods: HashMap<Option<u64>, FunctionId>,
    stacks: HashMap<Option<u64>, StackId>,
    threads: HashMap<Option<u64>, ThreadId>,
}

impl ChunkReader<'_> {
    fn add_events(&mut self, streams: &mut [Stream]) -> Result<(), usize> {
        let chunk = self.chunk;
        let position = |name: &str| EVENTS.iter().position(|event| event.0 == name);
        for event in chunk.events(|name| position(name).is_some() || [DATA_LOSS, CPU_SAMPLES_LOST].contains(&name)) {
            let (name, event) = event?;
            if &*name == CPU_SAMPLES_LOST {
                let lost = event.get("lostSamples").number().unwrap_or(0).max(0) as u64;
                let total = self.builder.profile.meta.lost_samples.get_or_insert(0);
                *total = total.saturating_add(lost);
                continue;
            }
            let Some(index) = position(&name) else {
                self.builder.add_caveat(
                    CaveatKind::EventsLost,
                    "The recorder lost some events. Give it larger buffers (-XX:FlightRecorderOptions).",
                );
                continue;
            };
            let thread = self.thread(
                [event.get("sampledThread"), event.get("eventThread")]
                    .into_iter()
                    .find(|thread| thread.key().is_some())
                    .unwrap_or(&Value::Nothing),
            );
            let ticks = event.get("startTime").number().unwrap_or(chunk.start_ticks).saturating_sub(chunk.start_ticks);
            let (_, _, unit, field) = EVENTS[index];
            let weight = field.and_then(|field| event.get(field).number()).unwrap_or(0).max(0) as f64;
            let weight = if unit == "nanoseconds" { (weight * chunk.tick_ns).round() } else { weight };
            let time_ns = chunk.start_unix_ns.saturating_add_signed((ticks as f64 * chunk.tick_ns) as i64);
            streams[index].push(thread, self.stack(event.get("stackTrace")), time_ns, &[weight]);
            if let Some(class) = ["objectClass", "monitorClass", "parkedClass"]
                .map(|field| event.get(field))
                .into_iter()
                .find(|class| class.key().is_some())
            {
                let name = chunk.text(chunk.follow(class).get("name")).replace('/', ".");
                streams[index].label_last("class", self.builder.string(&name));
            }
        }
        if chunk.is_exhausted() { Err(0) } else { Ok(()) }
    }

    fn thread(&mut self, constant: &Value) -> ThreadId {
        *self.threads.entry(constant.key()).or_insert_with(|| {
            let thread = self.chunk.follow(constant);
            let name = ["javaName", "osName"]
                .map(|field| self.chunk.text(thread.get(field)))
                .into_iter()
                .find(|name| !name.is_empty());
            let process = self.builder.process(None, "java");
            self.builder.thread(
                process,
                thread.get("osThreadId").number().and_then(|tid| tid.try_into().ok()),
                name.as_deref().unwrap_or("unknown thread"),
            )
        })
    }

    fn stack(&mut self, constant: &Value) -> StackId {
        if let Some(&stack) = self.stacks.get(&constant.key()) {
            return stack;
        }
        let trace = self.chunk.follow(constant);
        let mut stack = (trace.get("truncated").number() == Some(1)).then(|| self.builder.cut_root());
        let frames = if let Value::List(frames) = trace.get("frames") { &frames[..] } else { &[] };
        for frame in frames.iter().rev() {
            let kind = self.chunk.text(frame.get("type"));
            let function = self.method(frame.get("method"), &kind);
            let file = self.builder.profile.functions[function].file;
            let line = file.and(frame.get("lineNumber").number()).and_then(line);
            let frame = self.builder.frame(Frame { function, file, line, address: None, inlined: &*kind == "Inlined" });
            stack = Some(self.builder.stack(stack, frame));
        }
        *self.stacks.entry(constant.key()).or_insert(stack.unwrap_or_else(|| self.builder.no_stack()))
    }

    fn method(&mut self, constant: &Value, kind: &str) -> FunctionId {
        *self.methods.entry(constant.key()).or_insert_with(|| {
            let (method, builder) = (self.chunk.follow(constant), &mut *self.builder);
            let (class, name) = (
                self.chunk.text(self.chunk.follow(method.get("type")).get("name")),
                self.chunk.text(method.get("name")),
            );
            // For native code, async-profiler gives the library as the class.
            let is_library = class.ends_with(".so") || class.contains(".so.") || class.ends_with(".dylib");
            let function = match kind {
                _ if name.is_empty() => return builder.nameless("[unknown]", None, Space::User),
                "Kernel" => Function { space: Space::Kernel, ..builder.named(&name) },
                _ if class.is_empty() => builder.named(&name),
                _ if is_library || kind == "C++" => Function {
                    module: Some(builder.module(Module { path: class.to_string(), ..Module::default() })),
                    ..builder.named(&format!("{class}.{name}"))
                },
                _ => builder.defined(&format!("{}.{name}", class.replace('/', ".")), &source_path(&class), None),
            };
            builder.function(function)
        })
    }
}

/// Where a class's source is under its root, by the conventions of Java and Kotlin. Generated classes have none.
fn source_path(class: &str) -> String {
    let outer = class.split('$').next().unwrap_or(class).replace('.', "/");
    match outer.strip_suffix("Kt") {
        _ if class.contains("$$Lambda") || class.contains("+0x") || outer.ends_with('/') => String::new(),
        Some(file) => format!("{file}.kt"),
        None => format!("{outer}.java"),
    }
}
