use super::messages::{self, field};
use super::{PROCESS_ID, THOUSANDTHS, THREAD_ID, THREAD_NAME};
use crate::formats::Unpacked;
use crate::formats::protobuf::{fields, nested};
use crate::profile::*;
use crate::text::units;
use foldhash::HashMap;
use prost::encoding::{message, string, uint64};
use std::collections::BTreeMap;
use std::io::{self, Write};

/// Ids run from one without a gap, as Parca demands.
#[derive(Default)]
struct Encoder {
    bytes: Vec<u8>,
    rows: usize,
    strings: HashMap<String, u64>,
    functions: HashMap<(FunctionId, Option<FileId>), u64>,
    locations: HashMap<Vec<FrameId>, u64>,
}

/// How large each file may be, where a profile is written as several.
#[derive(Clone, Copy)]
pub struct PartLimits {
    pub rows: usize,
    /// Before gzip. The last row of a part can take it past this.
    pub bytes: usize,
}

/// Every metric, gzipped, with the profile's default as the file's.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let no_limits = PartLimits { rows: usize::MAX, bytes: usize::MAX };
    write_parts(profile, no_limits)?.iter().try_for_each(|only| out.write_all(only))
}

/// Files that add up to what [`write()`] gives. Each starts a millisecond after the one before it, since a store can take
/// profiles of one series and one time for copies of each other.
pub fn write_parts(profile: &Profile, limits: PartLimits) -> io::Result<Vec<Vec<u8>>> {
    let started_ns = profile.meta.started_unix_ms.and_then(|ms| ms.checked_mul(1_000_000));
    write_timed_parts(profile, limits, &|part| started_ns?.checked_add(part as u64 * 1_000_000))
}

/// Two files that add up to one of [`write_parts`] or of this function. `None` if it has only one row.
///
/// The second starts a nanosecond later for each row of the first. So no two ever start together.
pub fn halve(packed: &[u8]) -> Option<[Vec<u8>; 2]> {
    let file = Unpacked::of(packed).ok()?;
    let count = nested(&file.bytes, field::SAMPLE).count();
    let time = fields(&file.bytes).flatten().find(|found| found.number == field::TIME_NANOS);
    let started_ns = time.map(|time| time.value);
    let limits = PartLimits { rows: count.div_ceil(2), bytes: usize::MAX };
    let start_of = |part: usize| started_ns?.checked_add((part * limits.rows) as u64);
    write_timed_parts(&file.open(&|_| {}).ok()?, limits, &start_of).ok()?.try_into().ok()
}

/// `start_of` gives the time of the part that has an index, in nanoseconds since 1970.
fn write_timed_parts(
    profile: &Profile,
    limits: PartLimits,
    start_of: &dyn Fn(usize) -> Option<u64>,
) -> io::Result<Vec<Vec<u8>>> {
    let mut metrics = profile.metrics();
    // Readers that ignore the stated default take the last.
    metrics.rotate_left(1);
    let rows = rows(profile, &metrics);
    let columns = Vec::from_iter(metrics.iter().enumerate().map(|(index, metric)| Column::of(metric, index, &rows)));

    let mut parts = Vec::new();
    let mut encoder = Encoder::start(profile, &columns);
    // What rounding leaves over goes to the next row, which keeps the total.
    let mut remainders = vec![0.0; metrics.len()];
    for ((stack, labels), sums) in rows {
        if encoder.rows > 0 && (encoder.rows >= limits.rows || encoder.bytes.len() >= limits.bytes) {
            parts.push(encoder.finish(profile, start_of(parts.len()))?);
            encoder = Encoder::start(profile, &columns);
        }
        let mut values = Vec::new();
        for ((sum, column), remainder) in sums.iter().zip(&columns).zip(&mut remainders) {
            let exact = sum * column.scale + *remainder;
            let whole = if exact * sum > 0.0 { exact.round() } else { 0.0 };
            if whole.abs() >= i64::MAX as f64 {
                return Err(io::Error::other("a sum is past pprof's 63 bits"));
            }
            *remainder = exact - whole;
            values.push(whole as i64);
        }
        encoder.sample(profile, stack, &labels, values);
    }
    parts.push(encoder.finish(profile, start_of(parts.len()))?);
    Ok(parts)
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum LabelValue<'a> {
    Text(&'a str),
    Number(u32),
}

type Labels<'a> = Vec<(&'a str, LabelValue<'a>)>;
/// The sums of the metrics, by stack and labels.
type Rows<'a> = BTreeMap<(StackId, Labels<'a>), Vec<f64>>;

fn rows<'a>(profile: &'a Profile, metrics: &[&Metric]) -> Rows<'a> {
    let mut rows = Rows::new();
    for stream in profile.streams.iter().filter(|stream| !stream.is_aside()) {
        let columns: Vec<_> =
            metrics.iter().map(|wanted| stream.metrics.iter().find(|metric| metric.name == wanted.name)).collect();
        for row in 0..stream.len() {
            let key = (stream.stack[row], labels_of(profile, stream, row));
            let sums = rows.entry(key).or_insert_with(|| vec![0.0; metrics.len()]);
            for (sum, metric) in sums.iter_mut().zip(&columns) {
                *sum += metric.map_or(0.0, |metric| stream.weight(metric, row));
            }
        }
    }
    rows
}

fn labels_of<'a>(profile: &'a Profile, stream: &'a Stream, row: usize) -> Labels<'a> {
    let mut labels = Labels::new();
    for label in stream.labels.iter().filter(|label| !label.is(LabelKey::Clock)) {
        labels.extend(label.values[row].map(|value| (&*label.key, LabelValue::Text(profile.strings.get(value)))));
    }
    if profile.threads.len() > 1 {
        let Thread { process, tid, name } = &profile.threads[stream.thread[row]];
        labels.push((THREAD_NAME, LabelValue::Text(name)));
        labels.extend(tid.map(|tid| (THREAD_ID, LabelValue::Number(tid))));
        labels.extend(profile.processes[*process].pid.map(|pid| (PROCESS_ID, LabelValue::Number(pid))));
    }
    labels.retain(|(_, value)| *value != LabelValue::Text(""));
    labels
}

/// How a metric is written. The format has only whole numbers.
struct Column<'a> {
    metric: &'a Metric,
    unit: String,
    scale: f64,
}

impl<'a> Column<'a> {
    fn of(metric: &'a Metric, index: usize, rows: &Rows) -> Self {
        let has_fractions = rows.values().any(|values| values[index].fract() != 0.0);
        let own_unit = if metric.unit == "samples" { "count" } else { &metric.unit };
        let (scale, unit) = match units::nanoseconds_in(own_unit) {
            Some(scale) if has_fractions => (scale, "nanoseconds".into()),
            None if has_fractions && own_unit == "count" => (1000.0, THOUSANDTHS.into()),
            None if has_fractions && own_unit != "bytes" => (1000.0, format!("{THOUSANDTHS} of {own_unit}")),
            _ => (1.0, own_unit.into()),
        };
        Self { metric, unit, scale }
    }
}

impl Encoder {
    fn string(&mut self, text: &str) -> u64 {
        if let Some(&index) = self.strings.get(text) {
            return index;
        }
        let (text, index) = (text.to_string(), self.strings.len() as u64);
        string::encode(field::STRING, &text, &mut self.bytes);
        self.strings.insert(text, index);
        index
    }

    /// The last column is the default.
    fn start(profile: &Profile, columns: &[Column]) -> Self {
        let mut encoder = Self::default();
        encoder.string("");
        for (index, column) in columns.iter().enumerate() {
            let name = encoder.string(&column.metric.name);
            let value_type = messages::ValueType { name, unit: encoder.string(&column.unit) };
            message::encode(field::SAMPLE_TYPE, &value_type, &mut encoder.bytes);
            if index + 1 < columns.len() {
                continue;
            }
            uint64::encode(field::DEFAULT_SAMPLE_TYPE, &name, &mut encoder.bytes);
            // Pyroscope names a profile's type after this, whether or not there is a fixed period.
            message::encode(field::PERIOD_TYPE, &value_type, &mut encoder.bytes);
            if let Weights::PerSample(period) = column.metric.weights {
                uint64::encode(field::PERIOD, &((period * column.scale) as u64), &mut encoder.bytes);
            }
        }
        for (id, module) in profile.modules.iter() {
            let mapping = messages::Mapping {
                id: id.index() as u64 + 1,
                start: 0,
                file_offset: 0,
                path: encoder.string(&module.path),
                build_id: encoder.string(module.build_id.as_deref().unwrap_or_default()),
                has_functions: true,
            };
            message::encode(field::MAPPING, &mapping, &mut encoder.bytes);
        }
        encoder
    }

    fn sample(&mut self, profile: &Profile, stack: StackId, labels: &Labels, values: Vec<i64>) {
        let mut sample = messages::Sample { locations: self.locations(profile, stack), values, labels: Vec::new() };
        for (key, value) in labels {
            let key = self.string(key);
            sample.labels.push(match *value {
                LabelValue::Text(text) => messages::Label { key, text: self.string(text), number: 0 },
                LabelValue::Number(number) => messages::Label { key, text: 0, number: number.into() },
            });
        }
        message::encode(field::SAMPLE, &sample, &mut self.bytes);
        self.rows += 1;
    }

    fn finish(mut self, profile: &Profile, started_ns: Option<u64>) -> io::Result<Vec<u8>> {
        if let Some(started_ns) = started_ns {
            uint64::encode(field::TIME_NANOS, &started_ns, &mut self.bytes);
        }
        if let Some(duration_ns) = profile.meta.duration_ns {
            uint64::encode(field::DURATION_NANOS, &duration_ns, &mut self.bytes);
        }
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
        gzip.write_all(&self.bytes)?;
        gzip.finish()
    }

    fn locations(&mut self, profile: &Profile, stack: StackId) -> Vec<u64> {
        let frames: Vec<_> = profile.ancestry(stack).map(|stack| profile.stacks[stack].frame).collect();
        frames
            .split_inclusive(|&frame| !profile.frames[frame].inlined)
            .map(|site| self.location(profile, site))
            .collect()
    }

    fn location(&mut self, profile: &Profile, site: &[FrameId]) -> u64 {
        if let Some(&id) = self.locations.get(site) {
            return id;
        }
        let (id, leaf) = (self.locations.len() as u64 + 1, &profile.frames[site[0]]);
        let line = |frame: &Frame| messages::Line {
            function: self.function(profile, frame),
            line: frame.line.map_or(0, |line| line.get().into()),
        };
        let lines = site.iter().map(|&frame| &profile.frames[frame]).map(line).collect();
        let mapping = profile.functions[leaf.function].module.map_or(0, |module| module.index() as u64 + 1);
        message::encode(field::LOCATION, &messages::Location { id, mapping, address: 0, lines }, &mut self.bytes);
        self.locations.insert(site.into(), id);
        id
    }

    /// A line has no file of its own there, so a function with lines in two files becomes two.
    fn function(&mut self, profile: &Profile, frame: &Frame) -> u64 {
        let function = &profile.functions[frame.function];
        let file = frame.file.or(function.file);
        if let Some(&id) = self.functions.get(&(frame.function, file)) {
            return id;
        }
        let (id, name) = (self.functions.len() as u64 + 1, self.string(profile.strings.get(function.name)));
        let start_line = function.line.filter(|_| file == function.file).map_or(0, |line| line.get().into());
        // Given a system name, pprof would shorten the name by its own rules.
        let entry = messages::Function {
            id,
            name,
            system_name: 0,
            path: self.string(file.map_or("", |file| &profile.files[file].path)),
            start_line,
        };
        message::encode(field::FUNCTION, &entry, &mut self.bytes);
        self.functions.insert((frame.function, file), id);
        id
    }
}
