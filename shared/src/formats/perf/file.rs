//! The `perf.data` container: a header, the events, the records, and facts about the machine. In pipe
//! mode the events and facts come as records too.

use super::record::deferred_chain;
use super::{FileIdentity, Layout, RawRecord, Record};
use crate::formats::binary::Reader;
use crate::formats::packing;
use crate::profile::{Caveat, CaveatKind, Machine, Meta, Stream};
use foldhash::HashMap;

const PIPE_HEADER_BYTES: u64 = 16;
const MOST_EVENTS: usize = 10_000;

/// Kinds of record that `perf` adds to the kernel's.
const ATTRIBUTES: u32 = 64;
const TRACING_DATA: u32 = 66;
const BUILD_ID: u32 = 67;
const AUX_TRACE: u32 = 71;
const EVENT_UPDATE: u32 = 78;
const FEATURE: u32 = 80;
pub(super) const COMPRESSED: u32 = 81;
pub(super) const COMPRESSED_WITH_SIZE: u32 = 83;
/// All the compressed records are one zstd frame, which `perf` never ends; an empty last block does.
pub(super) const LAST_BLOCK: [u8; 3] = [1, 0, 0];
/// It says that the samples are in other files.
pub(super) const FOLDER_FEATURE: u64 = 24;

pub struct Event {
    pub name: String,
    layout: Layout,
}

impl Event {
    pub fn stream(&self) -> Stream {
        super::stream_of(&self.name, self.layout.has_periods()).timed(self.layout.has_times())
    }
}

#[derive(Default)]
pub struct PerfFile<'a> {
    pub meta: Meta,
    pub events: Vec<Event>,
    event_of_id: HashMap<u64, usize>,
    build_ids: HashMap<Vec<u8>, Vec<u8>>,
    /// The kernel's records, each with its offset in the file.
    records: Vec<(usize, RawRecord<'a>)>,
    compressed: Vec<u8>,
    file_bytes: u64,
    is_of_folder: bool,
}

pub(super) fn next_record<'a>(reader: &mut Reader<'a>) -> Option<RawRecord<'a>> {
    let (kind, flags, size) = (reader.u32()?, reader.u16()?, reader.u16()?);
    let body = reader.take(size.checked_sub(8)?.into())?;
    // These two are followed by data that their size leaves out.
    match kind {
        TRACING_DATA => reader.take(Reader::at(body, 0).u32()?.into()),
        AUX_TRACE => reader.take(Reader::at(body, 0).u64()?),
        _ => Some(body),
    }?;
    Some(RawRecord { kind, flags, body })
}

/// The part of the file that an offset and a size point to.
fn section<'a>(file: &'a [u8], pointer: &mut Reader) -> Option<&'a [u8]> {
    let (offset, size) = (pointer.u64()?, pointer.u64()?);
    Reader::at(file, offset.try_into().ok()?).take(size)
}

fn string(reader: &mut Reader) -> Option<String> {
    let padded = reader.u32().and_then(|length| reader.take(length.into()))?;
    Some(String::from_utf8_lossy(Reader::at(padded, 0).until_zero()).into())
}

impl<'a> PerfFile<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        let meta = Meta { origin: "perf.data".into(), machine: Some(Machine::default()), ..Meta::default() };
        let mut file = Self { meta, file_bytes: bytes.len() as u64, ..Self::default() };
        let mut header = Reader::at(bytes, 8);
        let (mut start, mut end) = (PIPE_HEADER_BYTES as usize, bytes.len());
        if header.u64().ok_or("it is cut short in its header, before byte 16")? != PIPE_HEADER_BYTES {
            let found = file.read_header(bytes, &mut header);
            (start, end) =
                found.ok_or_else(|| format!("its header points outside the file, before byte {}", header.offset))?;
        }
        if file.is_of_folder {
            return Err("it is the file `data` of `perf record --threads`, whose samples are in the files beside it. \
                        Give their folder to `emberline import`"
                .into());
        }
        let mut reader = Reader::at(&bytes[..end.min(bytes.len())], start);
        let mut whole_until = start;
        while let Some(raw) = next_record(&mut reader) {
            file.take_in(whole_until, raw).ok_or_else(|| format!("the record at byte {whole_until} is too short"))?;
            whole_until = reader.offset;
        }
        if Reader::at(bytes, whole_until.saturating_add(6)).u16().is_some_and(|size| size < 8) && whole_until < end {
            return Err(format!("the record at byte {whole_until} has an impossible size"));
        } else if whole_until < end {
            let message =
                format!("The file is cut short or damaged at byte {whole_until}. The samples before that are read.");
            file.meta.caveats.push(Caveat::of(CaveatKind::CutShort, message));
        }
        match file.events.len() {
            1..=MOST_EVENTS => Ok(file),
            count => Err(format!("it describes {count} events, and 1 to {MOST_EVENTS} are read")),
        }
    }

    /// Gives where the records start and end.
    fn read_header(&mut self, bytes: &'a [u8], header: &mut Reader) -> Option<(usize, usize)> {
        let (entry_bytes, entries) =
            (usize::try_from(header.u64()?).ok().filter(|&size| size >= 64)?, section(bytes, header)?);
        let mut ids_left = bytes.len();
        for entry in entries.chunks_exact(entry_bytes).take(MOST_EVENTS + 1) {
            let (attributes, pointer) = entry.split_at(entry_bytes - 16);
            let ids = section(bytes, &mut Reader::at(pointer, 0))?;
            ids_left = ids_left.checked_sub(ids.len())?;
            self.add_event(attributes, ids);
        }
        let (start, size) = (usize::try_from(header.u64()?).ok().filter(|&start| start <= bytes.len())?, header.u64()?);
        // A `perf` that was killed never wrote the size.
        if size == 0 {
            let message =
                "The file was never finished, as when `perf record` is killed, so its last samples are missing.";
            self.meta.caveats.push(Caveat::of(CaveatKind::CutShort, message));
            return Some((start, bytes.len()));
        }
        let end = start.saturating_add(size.try_into().unwrap_or(usize::MAX));
        let (features, mut pointers) = (header.take(16).and(header.u64()).unwrap_or(0), Reader::at(bytes, end));
        for feature in (0..64).filter(|feature| features >> feature & 1 == 1) {
            section(bytes, &mut pointers).and_then(|data| self.add_feature(feature, data));
        }
        Some((start, end))
    }

    fn add_event(&mut self, attributes: &[u8], ids: &[u8]) {
        const HARDWARE: [&str; 6] =
            ["cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses"];
        const SOFTWARE: [&str; 7] = [
            "cpu-clock",
            "task-clock",
            "page-faults",
            "context-switches",
            "cpu-migrations",
            "minor-faults",
            "major-faults",
        ];
        let (kind, config) =
            (Reader::at(attributes, 0).u32().unwrap_or(0), Reader::at(attributes, 8).u64().unwrap_or(0));
        let known =
            [&HARDWARE[..], &SOFTWARE].get(kind as usize).and_then(|names| names.get(usize::try_from(config).ok()?));
        let name = known.map_or(format!("event-{kind}-{config:#x}"), |name| name.to_string());
        self.event_of_id.extend(ids.as_chunks().0.iter().map(|id| (u64::from_le_bytes(*id), self.events.len())));
        self.events.push(Event { name, layout: Layout::of(attributes) });
    }

    /// A damaged feature costs only its own facts.
    fn add_feature(&mut self, feature: u64, data: &'a [u8]) -> Option<()> {
        let (data, machine) = (&mut Reader::at(data, 0), self.meta.machine.as_mut()?);
        match feature {
            2 => std::iter::from_fn(|| next_record(data)).try_for_each(|raw| self.add_build_id(raw))?,
            3 => machine.host = string(data),
            4 => machine.kernel = string(data),
            6 => machine.architecture = string(data),
            7 => machine.cores = data.u32().and(data.u32()),
            8 => machine.cpu = string(data),
            11 => self.meta.command = (0..data.u32()?).map_while(|_| string(data)).collect(),
            12 => {
                let (count, attribute_bytes) = (data.u32()?, data.u32()?);
                for event in self.events.iter_mut().take(count as usize) {
                    let ids = data.take(attribute_bytes.into()).and(data.u32())?;
                    event.name = string(data).filter(|name| !name.is_empty())?;
                    data.take(8 * u64::from(ids))?;
                }
            }
            FOLDER_FEATURE => self.is_of_folder = true,
            _ => {}
        }
        Some(())
    }

    fn add_build_id(&mut self, raw: RawRecord) -> Option<()> {
        let mut body = Reader::at(raw.body, 4);
        let id = body.take(24)?;
        // Older files do not give the length, and pad a shorter ID with zeros.
        let length = if raw.flags >> 15 == 1 {
            id[20].min(20)
        } else if id[16..20] == [0; 4] {
            16
        } else {
            20
        };
        self.build_ids.insert(body.until_zero().into(), id[..length.into()].into());
        Some(())
    }

    fn take_in(&mut self, offset: usize, raw: RawRecord<'a>) -> Option<()> {
        let mut body = Reader::at(raw.body, 0);
        match raw.kind {
            ..ATTRIBUTES => self.records.push((offset, raw)),
            ATTRIBUTES => self.add_event(body.take(Reader::at(raw.body, 4).u32()?.into())?, body.rest()),
            BUILD_ID => self.add_build_id(raw)?,
            FEATURE => drop(self.add_feature(body.u64()?, body.rest())),
            EVENT_UPDATE => {
                const NAME: u64 = 2;
                if let (NAME, Some(&event)) = (body.u64()?, self.event_of_id.get(&body.u64()?)) {
                    self.events[event].name = String::from_utf8_lossy(body.until_zero()).into();
                }
            }
            COMPRESSED => self.compressed.extend(raw.body),
            COMPRESSED_WITH_SIZE => self.compressed.extend(body.u64().and_then(|size| body.take(size))?),
            _ => {}
        }
        Some(())
    }

    /// Hands over every record in order of time, with that time and its event. Gives the file's facts, loss included.
    pub fn replay(&mut self, visit: &mut dyn FnMut(u64, usize, Record)) -> Result<Meta, String> {
        self.compressed.extend(LAST_BLOCK);
        let (unpacked, _) = packing::unzstd(&self.compressed, self.file_bytes)
            .map_err(|error| format!("in its compressed records, {error}"))?;
        let mut reader = Reader::at(&unpacked, 0);
        let inner = std::iter::from_fn(|| Some((reader.offset, next_record(&mut reader)?)))
            .filter(|(_, raw)| raw.kind < ATTRIBUTES);
        let mut last_ns = 0;
        let place = |(offset, raw): (usize, RawRecord<'_>)| {
            let event =
                self.events[0].layout.event_id(raw).and_then(|id| self.event_of_id.get(&id)).copied().unwrap_or(0);
            last_ns = self.events[event].layout.time_ns(raw).unwrap_or(last_ns);
            (last_ns, event, offset)
        };
        let records: Vec<_> = self.records.iter().copied().chain(inner).collect();
        let mut order: Vec<_> = records.iter().copied().map(place).zip(&records).collect();
        order.sort_by_key(|&((time_ns, ..), _)| time_ns);

        let deferred = HashMap::from_iter(records.iter().filter_map(|&(_, raw)| deferred_chain(raw)));
        let mut chains_missing = 0;
        let (mut lost, mut throttles, mut last_counts) = ([0u64; 2], 0, HashMap::default());
        for ((time_ns, event, offset), &(_, raw)) in order {
            let decoded = self.events[event].layout.decode(raw);
            let mut record =
                decoded.ok_or_else(|| format!("the record at byte {offset} is shorter than its fields"))?;
            if let Some(Record::Sample(sample)) = &mut record
                && let Some(cookie) = sample.deferred_cookie
            {
                match deferred.get(&cookie) {
                    Some(chain) => sample.user_chain.extend(chain),
                    None => chains_missing += 1,
                }
            }
            match record {
                Some(Record::Lost(count)) => lost[0] = lost[0].saturating_add(count),
                Some(Record::LostSamples(count)) => lost[1] = lost[1].saturating_add(count),
                Some(Record::Throttle) => throttles += 1,
                Some(Record::Mapping(mut mapping)) => {
                    if let (Some(id), false) =
                        (self.build_ids.get(&mapping.path), matches!(mapping.identity, FileIdentity::BuildId(_)))
                    {
                        mapping.identity = FileIdentity::BuildId(id.clone());
                    }
                    visit(time_ns, event, Record::Mapping(mapping));
                }
                // The leader of a group samples for all its members, each of which weighs what it counted since.
                Some(Record::Sample(mut sample)) if !sample.counts.is_empty() => {
                    for (id, count) in std::mem::take(&mut sample.counts).into_iter().take(self.events.len()) {
                        sample.period = count.saturating_sub(last_counts.insert(id, count).unwrap_or(0));
                        self.event_of_id
                            .get(&id)
                            .filter(|_| sample.period > 0)
                            .inspect(|&&event| visit(time_ns, event, Record::Sample(sample.clone())));
                    }
                }
                Some(record) => visit(time_ns, event, record),
                None => {}
            }
        }
        if chains_missing > 0 {
            let samples = crate::text::units::counted(chains_missing, "sample");
            let message = format!(
                "The user frames of {samples} were deferred and never written, so only the kernel's are there."
            );
            self.meta.caveats.push(Caveat::of(CaveatKind::DeferredStacksMissing, message));
        }
        Ok(Meta { lost_samples: Some(lost[0].max(lost[1])), throttles: Some(throttles), ..self.meta.clone() })
    }
}
