use super::messages::{self, field};
use super::{PROCESS_ID, THOUSANDTHS, THREAD_ID, THREAD_NAME};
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
    strings: HashMap<String, u64>,
    functions: HashMap<(FunctionId, Option<FileId>), u64>,
    locations: HashMap<Vec<FrameId>, u64>,
}

/// Every metric, gzipped, with the profile's default as the file's.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (mut encoder, mut metrics) = (Encoder::default(), profile.metrics());
    encoder.string("");
    let default = encoder.string(&metrics[0].name);
    // Readers that ignore the stated default take the last.
    metrics.rotate_left(1);
    let rows = encoder.rows(profile, &metrics);
    let mut scales = Vec::new();
    for (index, metric) in metrics.iter().enumerate() {
        // The format has only whole numbers.
        let has_fractions = rows.values().any(|values| values[index].fract() != 0.0);
        let own_unit = if metric.unit == "samples" { "count" } else { &metric.unit };
        let (scale, unit) = match units::nanoseconds_in(own_unit) {
            Some(scale) if has_fractions => (scale, "nanoseconds".into()),
            None if has_fractions && own_unit == "count" => (1000.0, THOUSANDTHS.into()),
            None if has_fractions && own_unit != "bytes" => (1000.0, format!("{THOUSANDTHS} of {own_unit}")),
            _ => (1.0, own_unit.into()),
        };
        scales.push(scale);
        let value_type = messages::ValueType { name: encoder.string(&metric.name), unit: encoder.string(&unit) };
        message::encode(field::SAMPLE_TYPE, &value_type, &mut encoder.bytes);
        if let (Weights::PerSample(period), true) = (&metric.weights, index + 1 == metrics.len()) {
            message::encode(field::PERIOD_TYPE, &value_type, &mut encoder.bytes);
            uint64::encode(field::PERIOD, &((period * scale) as u64), &mut encoder.bytes);
        }
    }
    for (id, module) in profile.modules.iter() {
        let (path, build_id) =
            (encoder.string(&module.path), encoder.string(module.build_id.as_deref().unwrap_or_default()));
        let mapping = messages::Mapping {
            id: id.index() as u64 + 1,
            start: 0,
            file_offset: 0,
            path,
            build_id,
            has_functions: true,
        };
        message::encode(field::MAPPING, &mapping, &mut encoder.bytes);
    }
    // What rounding leaves over goes to the next row, which keeps the total.
    let mut remainders = vec![0.0; metrics.len()];
    for ((stack, labels), sums) in rows {
        let mut values = Vec::new();
        for ((sum, scale), remainder) in sums.iter().zip(&scales).zip(&mut remainders) {
            let exact = sum * scale + *remainder;
            let whole = if *sum > 0.0 { exact.round().max(0.0) } else { 0.0 };
            if whole >= i64::MAX as f64 {
                return Err(io::Error::other("a sum is past pprof's 63 bits"));
            }
            *remainder = exact - whole;
            values.push(whole as i64);
        }
        let sample = messages::Sample { locations: encoder.locations(profile, stack), values, labels };
        message::encode(field::SAMPLE, &sample, &mut encoder.bytes);
    }
    let started_ns = profile.meta.started_unix_ms.and_then(|ms| ms.checked_mul(1_000_000));
    for (number, value) in [
        (field::TIME_NANOS, started_ns),
        (field::DURATION_NANOS, profile.meta.duration_ns),
        (field::DEFAULT_SAMPLE_TYPE, Some(default)),
    ] {
        value.inspect(|value| uint64::encode(number, value, &mut encoder.bytes));
    }
    let mut gzip = flate2::write::GzEncoder::new(out, flate2::Compression::default());
    gzip.write_all(&encoder.bytes)?;
    gzip.finish().map(drop)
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

    /// The sums of the metrics, by stack and labels.
    fn rows(&mut self, profile: &Profile, metrics: &[&Metric]) -> BTreeMap<(StackId, Vec<messages::Label>), Vec<f64>> {
        let mut rows = BTreeMap::<_, Vec<f64>>::new();
        for stream in profile.streams.iter().filter(|stream| !stream.holds_levels()) {
            let columns: Vec<_> =
                metrics.iter().map(|wanted| stream.metrics.iter().find(|metric| metric.name == wanted.name)).collect();
            for row in 0..stream.len() {
                let Thread { process, tid, name } = &profile.threads[stream.thread[row]];
                let own = stream
                    .labels
                    .iter()
                    .filter(|label| !label.is(LabelKey::Clock))
                    .filter_map(|label| Some((&*label.key, profile.strings.get(label.values[row]?))));
                let has_threads = profile.threads.len() > 1;
                let texts =
                    own.chain(has_threads.then_some((THREAD_NAME, &**name))).filter(|(_, text)| !text.is_empty());
                let mut labels: Vec<_> = texts
                    .map(|(key, text)| messages::Label { key: self.string(key), text: self.string(text), number: 0 })
                    .collect();
                for (key, id) in [(THREAD_ID, *tid), (PROCESS_ID, profile.processes[*process].pid)] {
                    labels.extend(id.filter(|_| has_threads).map(|id| messages::Label {
                        key: self.string(key),
                        text: 0,
                        number: id.into(),
                    }));
                }
                let sums = rows.entry((stream.stack[row], labels)).or_insert_with(|| vec![0.0; metrics.len()]);
                sums.iter_mut()
                    .zip(&columns)
                    .for_each(|(sum, metric)| *sum += metric.map_or(0.0, |metric| stream.weight(metric, row)));
            }
        }
        rows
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
