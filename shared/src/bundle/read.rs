//! From a bundle to a profile.

use super::column::{self, Coding};
use super::manifest::*;
use super::{BundleError, MAJOR_VERSION, MOST_INFLATED_BYTES, MOST_ROWS, archive, damaged};
use crate::profile::*;
use crate::text::{clip, units};

pub(super) const MOST_MANIFEST_BYTES: u64 = 256_000_000;

/// Reads the first profile of a bundle, and tells `progress` what share is done.
/// Source text is checked only when it is used, or by [`check_sources`].
pub fn read(bytes: &[u8], progress: &dyn Fn(f32)) -> Result<Profile, BundleError> {
    let archive = archive::Reader::open(bytes)?;
    let entry = read_manifest(&archive)?;
    let table = |prefix: &str, rows: u64| Columns::new(&archive, format!("profiles/0/{prefix}"), rows);

    let mut profile = Profile {
        meta: entry.meta,
        strings: read_strings(&table("strings.", entry.rows.strings)?)?,
        functions: read_functions(&table("functions.", entry.rows.functions)?)?,
        frames: read_frames(&table("frames.", entry.rows.frames)?)?,
        instructions: read_instructions(&table("instructions.", entry.rows.instructions)?)?,
        files: entry.files,
        modules: entry.modules,
        processes: entry.processes,
        threads: entry.threads,
        ..Profile::default()
    };
    progress(0.2);
    let stacks = table("stacks.", entry.rows.stacks)?;
    let rows = stacks.read("parent", optional)?.into_iter().zip(stacks.read("frame", id)?);
    profile.stacks = rows.map(|(parent, frame)| Stack { parent, frame }).collect();
    let streams = entry.streams.len();
    for (index, stream) in entry.streams.into_iter().enumerate() {
        progress(0.4 + 0.5 * index as f32 / streams as f32);
        profile.streams.push(read_stream(&table(&format!("streams/{index}/"), stream.rows)?, stream)?);
    }
    progress(0.9);
    for hash in profile.files.rows().iter().filter_map(|file| file.content.as_ref()) {
        if !profile.sources.contains_key(hash) {
            profile.sources.insert(hash.clone(), archive.blob(&format!("sources/{hash}"))?);
        }
    }
    profile.validate().map_err(damaged)?;
    Ok(profile)
}

/// Checks every stored source text against its hash.
pub fn check_sources(profile: &Profile) -> Result<(), BundleError> {
    let Some(hash) = profile.sources.keys().find(|hash| profile.source_bytes(hash).is_none()) else {
        return Ok(());
    };
    let file = profile.files.rows().iter().find(|file| file.content.as_ref() == Some(hash));
    Err(damaged(format!("the source of {} does not match its checksum", file.map_or(hash, |file| &file.path))))
}

/// A damaged manifest still makes a bundle, so that its damage is what is reported.
pub(crate) fn is_bundle(archive: &archive::Reader) -> bool {
    let is_foreign = |json: &[u8]| serde_json::from_slice::<Header>(json).is_ok_and(|header| header.format != FORMAT);
    archive.has(MEMBER) && !archive.read(MEMBER, MOST_MANIFEST_BYTES).is_ok_and(|json| is_foreign(&json))
}

fn read_manifest(archive: &archive::Reader) -> Result<ProfileEntry, BundleError> {
    if !archive.has(MEMBER) {
        return Err(BundleError::NotABundle);
    }
    let json = archive.read(MEMBER, MOST_MANIFEST_BYTES)?;
    let unreadable = |error: serde_json::Error| damaged(format!("{MEMBER}: {}", clip(&error.to_string(), 200)));
    let header: Header = serde_json::from_slice(&json).map_err(unreadable)?;
    if header.format != FORMAT {
        return Err(BundleError::NotABundle);
    }
    if header.major_version > MAJOR_VERSION {
        return Err(BundleError::Newer { major: header.major_version, writer: clip(&header.writer, 60).into() });
    }
    let manifest: Manifest = serde_json::from_slice(&json).map_err(unreadable)?;
    manifest.profiles.into_iter().next().ok_or_else(|| damaged("it holds no profile"))
}

struct Columns<'a> {
    archive: &'a archive::Reader<'a>,
    prefix: String,
    rows: usize,
}

impl<'a> Columns<'a> {
    fn new(archive: &'a archive::Reader<'a>, prefix: String, rows: u64) -> Result<Self, BundleError> {
        if rows > MOST_ROWS {
            let [rows, limit] = [rows, MOST_ROWS].map(units::count);
            return Err(BundleError::TooLarge(format!("a table has {rows} rows, and the limit is {limit}")));
        }
        Ok(Self { archive, prefix, rows: rows as usize })
    }

    fn read<T: Copy>(&self, name: &str, convert: impl Fn(u64) -> Option<T>) -> Result<Vec<T>, BundleError> {
        self.read_coded(name, |value, coding| convert(value).filter(|_| coding != Coding::Float))
    }

    fn read_coded<T: Copy>(
        &self,
        name: &str,
        convert: impl Fn(u64, Coding) -> Option<T>,
    ) -> Result<Vec<T>, BundleError> {
        let name = format!("{}{name}", self.prefix);
        let bytes = self.archive.read(&name, 2 + 8 * self.rows as u64)?;
        column::decode(&bytes, self.rows, convert)
            .ok_or_else(|| damaged(format!("{name} does not hold {} valid values", self.rows)))
    }
}

fn id<I: From<u32>>(value: u64) -> Option<I> {
    u32::try_from(value).ok().map(I::from)
}

fn optional<I: From<u32>>(value: u64) -> Option<Option<I>> {
    value.checked_sub(1).map_or(Some(None), |index| id(index).map(Some))
}

fn line(value: u64) -> Option<Option<Line>> {
    u32::try_from(value).ok().map(Line::new)
}

fn one_of<T: Copy>(all: &[T], value: u64) -> Option<T> {
    all.get(usize::try_from(value).ok()?).copied()
}

fn read_strings(table: &Columns) -> Result<Strings, BundleError> {
    let text = table.archive.read(&format!("{}text", table.prefix), MOST_INFLATED_BYTES)?;
    let lengths = table.read("length", Some)?;
    let strings = String::from_utf8(text.into_owned()).ok().and_then(|text| Strings::from_lengths(text, &lengths));
    strings.ok_or_else(|| damaged("its strings do not match their lengths, or are not UTF-8"))
}

fn read_functions(table: &Columns) -> Result<Table<FunctionId, Function>, BundleError> {
    let (name, module) = (table.read("name", id)?, table.read("module", optional)?);
    let (file, column, line) = (table.read("file", optional)?, table.read("column", line)?, table.read("line", line)?);
    let role = table.read("role", |value| one_of(&ROLES, value))?;
    let space = table.read("space", |value| one_of(&SPACES, value))?;
    let row = |i: usize| Function {
        name: name[i],
        file: file[i],
        line: line[i],
        column: column[i],
        module: module[i],
        role: role[i],
        space: space[i],
    };
    Ok((0..table.rows).map(row).collect())
}

fn read_frames(table: &Columns) -> Result<Table<FrameId, Frame>, BundleError> {
    let function = table.read("function", id)?;
    let (file, line) = (table.read("file", optional)?, table.read("line", line)?);
    let address = table.read("address", |value| Some(value.checked_sub(1)))?;
    let inlined = table.read("inlined", |value| one_of(&[false, true], value))?;
    let row = |i: usize| Frame {
        function: function[i],
        file: file[i],
        line: line[i],
        address: address[i],
        inlined: inlined[i],
    };
    Ok((0..table.rows).map(row).collect())
}

fn read_instructions(table: &Columns) -> Result<Vec<Instruction>, BundleError> {
    let (module, text, site) = (table.read("module", id)?, table.read("text", id)?, table.read("site", id)?);
    let (symbol_address, address) = (table.read("symbol_address", Some)?, table.read("address", Some)?);
    let size = table.read("size", |value| u8::try_from(value).ok())?;
    let row = |i: usize| Instruction {
        module: module[i],
        symbol_address: symbol_address[i],
        address: address[i],
        size: size[i],
        text: text[i],
        site: site[i],
    };
    Ok((0..table.rows).map(row).collect())
}

fn read_stream(table: &Columns, entry: StreamEntry) -> Result<Stream, BundleError> {
    let weight = |value, coding| Some(if coding == Coding::Float { f64::from_bits(value) } else { value as f64 });
    let metric = |(index, MetricEntry { name, unit, exact, per_sample })| {
        let weights = match per_sample {
            Some(weight) => Weights::PerSample(weight),
            None => Weights::Each(table.read_coded(&format!("weight.{index}"), weight)?),
        };
        Ok(Metric { name, unit, exact, weights })
    };
    let label = |(index, key)| Ok(Label { key, values: table.read(&format!("label.{index}"), optional)? });
    Ok(Stream {
        event: entry.event,
        thread: table.read("thread", id)?,
        stack: table.read("stack", id)?,
        time_ns: entry.timed.then(|| table.read("time", Some)).transpose()?,
        counts: match entry.counts {
            CountsEntry::One => Counts::One,
            CountsEntry::Each => Counts::Each(table.read("count", Some)?),
            CountsEntry::Unknown => Counts::Unknown,
        },
        metrics: entry.metrics.into_iter().enumerate().map(metric).collect::<Result<_, _>>()?,
        labels: entry.labels.into_iter().enumerate().map(label).collect::<Result<_, _>>()?,
    })
}
