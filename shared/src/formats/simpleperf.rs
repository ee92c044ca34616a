//! What Android's `simpleperf report-sample --protobuf` writes, and Android Studio saves as a `.trace`: a magic word, a
//! version, then records that each follow their length. The messages are those of `cmd_report_sample.proto`.

use super::Progress;
use super::binary::Reader;
use super::perf;
use super::symbols::Symbol;
use crate::profile::*;
use foldhash::HashMap;
use prost::Message;

const MAGIC: &[u8] = b"SIMPLEPERF";
const VERSION: u16 = 1;

/// It has one of these.
#[derive(Message)]
struct Record {
    #[prost(message, tag = "1")]
    sample: Option<Sample>,
    #[prost(message, tag = "2")]
    loss: Option<Loss>,
    #[prost(message, tag = "3")]
    file: Option<File>,
    #[prost(message, tag = "4")]
    task: Option<Task>,
    #[prost(message, tag = "5")]
    facts: Option<Facts>,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, tag = "1")]
    time_ns: u64,
    #[prost(uint32, tag = "2")]
    tid: u32,
    /// Innermost first.
    #[prost(message, repeated, tag = "3")]
    chain: Vec<Entry>,
    #[prost(uint64, tag = "4")]
    period: u64,
    /// An index into the events of the facts.
    #[prost(uint32, tag = "5")]
    event: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Message)]
struct Entry {
    #[prost(uint32, tag = "2")]
    file: u32,
    /// An index into the file's symbols, or -1.
    #[prost(int32, tag = "3")]
    symbol: i32,
}

#[derive(Message)]
struct Loss {
    #[prost(uint64, tag = "2")]
    lost_samples: u64,
}

#[derive(Message)]
struct File {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(string, tag = "2")]
    path: String,
    #[prost(string, repeated, tag = "3")]
    symbols: Vec<String>,
}

#[derive(Message)]
struct Task {
    #[prost(uint32, tag = "1")]
    tid: u32,
    #[prost(uint32, tag = "2")]
    pid: u32,
    #[prost(string, tag = "3")]
    name: String,
}

#[derive(Message)]
struct Facts {
    #[prost(string, repeated, tag = "1")]
    events: Vec<String>,
    #[prost(string, tag = "2")]
    package: String,
}

/// The files and tasks come after the samples that refer to them.
#[derive(Default)]
struct Report {
    samples: Vec<Sample>,
    files: HashMap<u32, File>,
    tasks: HashMap<u32, Task>,
    facts: Facts,
    lost_samples: Option<u64>,
}

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

pub fn read(bytes: &[u8], progress: Progress) -> Result<Profile, String> {
    let report = Report::read(bytes)?;
    progress(0.5);
    let mut builder = ProfileBuilder::new("simpleperf");
    builder.profile.meta.lost_samples = report.lost_samples;
    let mut streams = Vec::from_iter(report.facts.events.iter().map(|event| perf::stream_of(event, true).timed(true)));
    if streams.is_empty() {
        streams.push(perf::stream_of("events", true).timed(true));
    }
    let mut known_frames = HashMap::default();
    let mut threads = HashMap::default();
    let mut path = StackPath::default();
    for sample in &report.samples {
        let mut frames = Vec::new();
        for &entry in sample.chain.iter().rev() {
            frames.push(*known_frames.entry(entry).or_insert_with(|| report.symbol(entry).frame(&mut builder)));
        }
        let stack = path.stack(&mut builder, frames.into_iter());
        let thread = *threads.entry(sample.tid).or_insert_with(|| report.thread(&mut builder, sample.tid));
        let stream = streams.get_mut(sample.event as usize).ok_or("a sample is of an event that is not listed")?;
        stream.push(thread, stack, sample.time_ns, &[sample.period as f64]);
    }
    perf::add_streams(&mut builder, streams);
    Ok(builder.finish())
}

impl Report {
    fn read(bytes: &[u8]) -> Result<Self, String> {
        let mut reader = Reader::at(bytes, MAGIC.len());
        if let Some(other) = reader.u16().filter(|&version| version != VERSION) {
            return Err(format!("it is of version {other}, and version {VERSION} is read"));
        }
        let mut report = Self::default();
        loop {
            let offset = reader.offset;
            let body = reader.u32().and_then(|length| reader.take(length.into()));
            let body = body.ok_or_else(|| format!("it is cut short at byte {offset}, and its names come last"))?;
            if body.is_empty() {
                break;
            }
            let record = Record::decode(body).map_err(|_| format!("the record at byte {offset} is damaged"))?;
            report.samples.extend(record.sample);
            report.files.extend(record.file.map(|file| (file.id, file)));
            report.tasks.extend(record.task.map(|task| (task.tid, task)));
            report.facts = record.facts.unwrap_or(report.facts);
            report.lost_samples = record.loss.map(|loss| loss.lost_samples).or(report.lost_samples);
        }
        if reader.rest().starts_with(MAGIC) {
            return Err(format!("a second report starts at byte {}, as when files are concatenated", reader.offset));
        }
        Ok(report)
    }

    fn symbol(&self, entry: Entry) -> Symbol<'_> {
        let Some(file) = self.files.get(&entry.file) else { return Symbol::default() };
        let name = usize::try_from(entry.symbol).ok().and_then(|index| file.symbols.get(index));
        Symbol {
            name: name.map_or("", |name| name),
            module: if file.path == "unknown" { "" } else { &file.path },
            is_kernel: file.path.starts_with("[kernel") || file.path.ends_with(".ko"),
            ..Symbol::default()
        }
    }

    fn thread(&self, builder: &mut ProfileBuilder, tid: u32) -> ThreadId {
        let task = self.tasks.get(&tid);
        let pid = task.map(|task| task.pid);
        let first_thread = pid.and_then(|pid| self.tasks.get(&pid));
        let process = builder.process(pid, first_thread.map_or(&self.facts.package, |task| &task.name));
        builder.thread(process, Some(tid), task.map_or("unknown thread", |task| &task.name))
    }
}
