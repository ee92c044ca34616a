//! From OpenTelemetry's messages to a profile.

use super::messages::{self, Dictionary, ProfilesData, Resource, Sample, Value};
use crate::profile::*;
use crate::text::{base_name, clip, demangle::demangle};
use foldhash::HashMap;
use std::borrow::Cow;

const MOST_SAMPLE_TYPES: usize = 256;
const MOST_LABEL_KEYS: usize = 64;
const MOST_FRAMES_A_BYTE: usize = 32;
const MOST_NAME_CHARS: usize = 16_384;

pub struct Converter {
    builder: ProfileBuilder,
    streams: Vec<Stream>,
    frames_left: usize,
}

fn entry<'a, T>(table: &'a [T], index: impl Into<i64>, what: &str) -> Result<&'a T, String> {
    let index = index.into();
    let found = usize::try_from(index).ok().and_then(|index| table.get(index));
    found.ok_or_else(|| format!("it refers to {what} {index} of {}", table.len()))
}

impl Dictionary {
    fn string(&self, index: u32) -> Result<Cow<'_, str>, String> {
        Ok(clip(entry(&self.string_table, index, "string")?, MOST_NAME_CHARS))
    }

    fn text_of<'a>(&'a self, value: &'a Value) -> Result<Cow<'a, str>, String> {
        if let Some(text) = &value.string_value {
            return Ok(clip(text, MOST_NAME_CHARS));
        } else if let Some(index) = value.string_value_strindex {
            return self.string(index);
        }
        let number = value.int_value.map(|number| number.to_string());
        Ok(number.or(value.bool_value.map(|truth| truth.to_string())).unwrap_or_default().into())
    }

    fn attributes(&self, indexes: &[i64]) -> Result<Attributes<'_>, String> {
        let mut all = Vec::new();
        for &index in indexes.iter().take(MOST_LABEL_KEYS + 1) {
            let attribute = entry(&self.attribute_table, index, "attribute")?;
            all.push((self.string(attribute.key_strindex)?, self.text_of(&attribute.value)?));
        }
        Ok(Attributes(all))
    }

    fn attributes_of<'a>(&'a self, resource: &'a Resource) -> Result<Attributes<'a>, String> {
        let mut all = Vec::new();
        for pair in resource.attributes.iter().take(MOST_LABEL_KEYS) {
            let key = if pair.key.is_empty() { self.string(pair.key_strindex)? } else { (&pair.key).into() };
            all.push((key, self.text_of(&pair.value)?));
        }
        Ok(Attributes(all))
    }
}

struct Attributes<'a>(Vec<(Cow<'a, str>, Cow<'a, str>)>);

impl<'a> Attributes<'a> {
    fn take(&mut self, key: &str) -> Option<Cow<'a, str>> {
        let index = self.0.iter().position(|(known, _)| known == key)?;
        Some(self.0.remove(index).1)
    }

    fn take_id(&mut self, key: &str) -> Option<u32> {
        self.take(key)?.parse().ok()
    }

    fn take_process(&mut self) -> Process {
        let name = self.take("process.executable.name").or_else(|| self.take("service.name"));
        Process { pid: self.take_id("process.pid"), name: name.unwrap_or_default().into() }
    }
}

/// What has been made of the entries of one dictionary.
struct Tables<'a> {
    dictionary: &'a Dictionary,
    /// Of each location, outermost first.
    frames: HashMap<u32, Vec<FrameId>>,
    stacks: HashMap<u32, StackId>,
}

/// What the samples of one `Profile` message have in common.
struct Series {
    name: String,
    unit: String,
    /// Set if the values are counts of samples, each of which weighs this much.
    period: Option<f64>,
    start_unix_ns: u64,
}

impl Series {
    fn of(profile: &messages::Profile, dictionary: &Dictionary) -> Result<Self, String> {
        let is_count = dictionary.string(profile.sample_type.type_strindex)? == MetricName::Samples.as_str();
        let has_period = is_count && profile.period > 0 && profile.period_type.type_strindex != 0;
        let value_type = if has_period { &profile.period_type } else { &profile.sample_type };
        Ok(Self {
            name: dictionary.string(value_type.type_strindex)?.into(),
            unit: dictionary.string(value_type.unit_strindex)?.into(),
            period: is_count.then_some(if has_period { profile.period as f64 } else { 1.0 }),
            start_unix_ns: profile.time_unix_nano,
        })
    }

    /// A row's count of samples and its weight.
    fn row(&self, value: i64) -> (u64, f64) {
        match self.period {
            Some(period) => (value.unsigned_abs(), value as f64 * period),
            None => (1, value as f64),
        }
    }
}

impl Converter {
    pub fn new(file_bytes: usize) -> Self {
        let frames_left = (file_bytes + 100_000).saturating_mul(MOST_FRAMES_A_BYTE);
        Self { builder: ProfileBuilder::new("OpenTelemetry"), streams: Vec::new(), frames_left }
    }

    pub fn add(&mut self, data: &ProfilesData) -> Result<(), String> {
        let dictionary = &data.dictionary;
        let mut tables = Tables { dictionary, frames: HashMap::default(), stacks: HashMap::default() };
        for resource in &data.resource_profiles {
            let process = dictionary.attributes_of(&resource.resource)?.take_process();
            for profile in resource.scope_profiles.iter().flat_map(|scope| &scope.profiles) {
                let series = Series::of(profile, dictionary)?;
                for sample in &profile.samples {
                    self.add_sample(sample, &series, &process, &mut tables)?;
                }
            }
        }
        Ok(())
    }

    fn add_sample(
        &mut self,
        sample: &Sample,
        series: &Series,
        process: &Process,
        tables: &mut Tables,
    ) -> Result<(), String> {
        let Sample { values, timestamps_unix_nano: times, .. } = sample;
        if !values.is_empty() && !times.is_empty() && values.len() != times.len() {
            return Err(format!("a sample has {} values, but {} times", values.len(), times.len()));
        }
        let stack = self.stack(sample.stack_index, tables)?;
        let mut attributes = tables.dictionary.attributes(&sample.attribute_indices)?;
        let thread = self.thread(process, &mut attributes);
        let labels = Vec::from_iter(attributes.0.iter().map(|(key, value)| (key, self.builder.string(value))));
        let stream = self.stream(series, !times.is_empty())?;
        // A time without a value is one event.
        for index in 0..values.len().max(times.len()) {
            let (count, weight) = series.row(values.get(index).copied().unwrap_or(1));
            let time_ns = times.get(index).copied().unwrap_or(series.start_unix_ns);
            stream.push_counted(thread, stack, time_ns, count, &[weight]);
            for &(key, value) in &labels {
                stream.label_last(key, value);
            }
            if stream.labels.len() > MOST_LABEL_KEYS {
                return Err(format!("it is past the limit of {MOST_LABEL_KEYS} different attributes of samples"));
            }
        }
        Ok(())
    }

    fn stream(&mut self, series: &Series, is_timed: bool) -> Result<&mut Stream, String> {
        // A value without a time is the sum of any number of events.
        let is_counted = is_timed || series.period.is_some();
        let is_it = |stream: &Stream| {
            stream.event == series.name
                && stream.metrics[0].unit == series.unit
                && stream.time_ns.is_some() == is_timed
                && (stream.counts != Counts::Unknown) == is_counted
        };
        let index = self.streams.iter().position(is_it).unwrap_or(self.streams.len());
        if index == MOST_SAMPLE_TYPES {
            return Err(format!("it is past the limit of {MOST_SAMPLE_TYPES} sample types"));
        } else if index == self.streams.len() {
            let mut stream = Stream::of_counts(&series.name, vec![Metric::each(&series.name, &series.unit)]);
            if !is_counted {
                stream.counts = Counts::Unknown;
            }
            self.streams.push(stream.timed(is_timed));
        }
        Ok(&mut self.streams[index])
    }

    /// Older profilers name the process on each sample.
    fn thread(&mut self, of_resource: &Process, attributes: &mut Attributes) -> ThreadId {
        let own = attributes.take_process();
        let name = if own.name.is_empty() { &of_resource.name } else { &own.name };
        let process = self.builder.process(own.pid.or(of_resource.pid), name);
        let name = attributes.take("thread.name");
        self.builder.thread(process, attributes.take_id("thread.id"), name.as_deref().unwrap_or("all"))
    }

    fn stack(&mut self, index: u32, tables: &mut Tables) -> Result<StackId, String> {
        if let Some(&known) = tables.stacks.get(&index) {
            return Ok(known);
        }
        let mut stack = None;
        for &location in entry(&tables.dictionary.stack_table, index, "stack")?.location_indices.iter().rev() {
            if !tables.frames.contains_key(&location) {
                tables.frames.insert(location, self.frames(location, tables.dictionary)?);
            }
            let frames = &tables.frames[&location];
            let left = self.frames_left.checked_sub(frames.len());
            self.frames_left = left.ok_or("it is past the limit of 32 frames for each byte of the file")?;
            for &frame in frames {
                stack = Some(self.builder.stack(stack, frame));
            }
        }
        let stack = stack.unwrap_or_else(|| self.builder.no_stack());
        tables.stacks.insert(index, stack);
        Ok(stack)
    }

    fn frames(&mut self, index: u32, dictionary: &Dictionary) -> Result<Vec<FrameId>, String> {
        let builder = &mut self.builder;
        let location = entry(&dictionary.location_table, index, "location")?;
        let frame_type = dictionary.attributes(&location.attribute_indices)?.take("profile.frame.type");
        let space = if frame_type.as_deref() == Some("kernel") { Space::Kernel } else { Space::User };
        let mut module = None;
        let mut offset = None;
        if location.mapping_index != 0 {
            let mapping = entry(&dictionary.mapping_table, location.mapping_index, "mapping")?;
            let build_id = dictionary.attributes(&mapping.attribute_indices)?.take("process.executable.build_id.gnu");
            module = Some(builder.module(Module {
                path: dictionary.string(mapping.filename_strindex)?.into(),
                build_id: build_id.map(String::from),
                // So marked, `enrich` takes its addresses for file offsets.
                symbols: location.lines.is_empty().then_some(SymbolLevel::Unreadable),
                optimised: None,
            }));
            offset = Some(location.address.wrapping_sub(mapping.memory_start).wrapping_add(mapping.file_offset));
        }
        if location.lines.is_empty() {
            let path = module.map_or("unknown", |module| &builder.profile.modules[module].path);
            let function = builder.nameless(&format!("[{}]", base_name(path)), module, space);
            return Ok(vec![builder.frame(Frame { address: offset, ..Frame::of(function) })]);
        }
        let mut frames = Vec::new();
        for place in location.lines.iter().rev() {
            let described = entry(&dictionary.function_table, place.function_index, "function")?;
            let name = match described.name_strindex {
                0 => demangle(&dictionary.string(described.system_name_strindex)?).into(),
                index => dictionary.string(index)?,
            };
            let name = if name.is_empty() { "(anonymous)" } else { &name };
            let path = dictionary.string(described.filename_strindex)?;
            let function = Function { module, space, ..builder.defined(name, &path, line(described.start_line)) };
            let frame = builder.frame_in(function, line(place.line));
            frames.push(builder.frame(Frame { inlined: !frames.is_empty(), ..builder.profile.frames[frame] }));
        }
        Ok(frames)
    }

    pub fn finish(mut self) -> Result<Profile, String> {
        self.streams.sort_by_key(|stream| {
            ![MetricName::Cpu, MetricName::Samples].iter().any(|&name| stream.metrics[0].is(name))
        });
        match &mut self.streams[..] {
            [] => return Err("it has no samples".into()),
            [only] if only.counts != Counts::Unknown && !only.metrics[0].is(MetricName::Samples) => {
                only.metrics.push(Metric::sample_count());
            }
            _ => {}
        }
        let first_ns = self.streams.iter().flat_map(|stream| stream.time_ns.iter().flatten()).min();
        self.builder.profile.meta.started_unix_ms = first_ns.map(|time_ns| time_ns / 1_000_000);
        self.builder.profile.streams = self.streams;
        self.builder.start_at_first_sample();
        Ok(self.builder.finish())
    }
}
