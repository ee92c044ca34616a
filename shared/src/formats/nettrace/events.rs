//! Splits a stream of EventPipe into its events. The format is nettrace, version 4 or 5.
//!
//! After a fixed start come objects, each with a type's name. Most are blocks of events. An event says what it is only
//! by a number, which an earlier event in a block of metadata has defined.

use crate::formats::binary::Reader;
use foldhash::HashMap;

/// Later versions of the format start otherwise.
pub(super) const START: &[u8] = b"Nettrace\x14\0\0\0!FastSerialization.1";
/// The tags that begin an object and then its type, which has no type of its own.
const OBJECT_START: &[u8] = b"\x05\x05\x01";
const OBJECT_END: u8 = 6;
const TRACE_OBJECT_BYTES: u64 = 48;
const ALIGNMENT: usize = 4;
/// The runtime cuts a stack at a tenth of this.
const MOST_FRAMES: usize = 1000;
const HAS_COMPRESSED_HEADERS: u16 = 1;

// Which fields an event's header has. The others are those of the event before it.
const HAS_METADATA_ID: u8 = 1;
const HAS_CAPTURE_THREAD: u8 = 2;
const HAS_THREAD: u8 = 4;
const HAS_STACK: u8 = 8;
const HAS_ACTIVITY: u8 = 16;
const HAS_RELATED_ACTIVITY: u8 = 32;
const HAS_PAYLOAD_SIZE: u8 = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Provider {
    /// It tells of things as they happen.
    Runtime,
    /// It lists all that exists when a session ends.
    Rundown,
    /// Each of its events is a sample of one thread.
    Sampler,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Event<'a> {
    pub provider: Provider,
    pub id: u32,
    pub thread: u64,
    /// On Linux the runtime's clock is `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    pub payload: &'a [u8],
    pub(super) pointer_bytes: u8,
    /// Events that have the same number have the same stack. The stream's own ids are used again.
    pub(super) stack_number: u64,
}

/// Whether the stream is of the known format, as far as it goes.
pub fn is_known(stream: &[u8]) -> bool {
    stream.starts_with(START) || START.starts_with(stream)
}

/// The events of the known providers. The last block may be half written, and all before it are kept.
pub fn events(stream: &[u8]) -> Vec<Event<'_>> {
    let mut events = Vec::new();
    if stream.starts_with(START) {
        Parser::default().read(stream, START.len(), &mut |event, _| events.push(event));
    }
    events
}

/// Reads a stream as it comes, and keeps only what is still incomplete.
#[derive(Default)]
pub struct Feed {
    parser: Parser,
    pending: Vec<u8>,
    /// Where the next object starts in that. `None` before the stream's own start has come.
    offset: Option<usize>,
}

impl Feed {
    /// `visit` is given each event with its stack, innermost first.
    pub fn add(&mut self, bytes: &[u8], mut visit: impl FnMut(Event, &[u64])) {
        self.pending.extend_from_slice(bytes);
        let Some(start) = self.offset.or(self.pending.starts_with(START).then_some(START.len())) else { return };
        let end = self.parser.read(&self.pending, start, &mut visit);
        // Blocks are aligned from the start of the stream.
        self.pending.drain(..end - end % ALIGNMENT);
        self.offset = Some(end % ALIGNMENT);
    }
}

/// Reads UTF-16 up to a zero.
pub fn text(reader: &mut Reader) -> Option<String> {
    let mut units = Vec::new();
    loop {
        match reader.u16()? {
            0 => return Some(String::from_utf16_lossy(&units)),
            unit => units.push(unit),
        }
    }
}

pub(super) struct Parser {
    pub pid: Option<u32>,
    ticks_a_second: u64,
    pointer_bytes: u8,
    /// The provider and id that each number stands for.
    kinds: HashMap<u64, (Provider, u32)>,
    /// By id, each with its number.
    stacks: HashMap<u64, (u64, Vec<u64>)>,
    stacks_defined: u64,
}

impl Default for Parser {
    fn default() -> Self {
        Self {
            pid: None,
            ticks_a_second: 1_000_000_000,
            pointer_bytes: 8,
            kinds: HashMap::default(),
            stacks: HashMap::default(),
            stacks_defined: 0,
        }
    }
}

/// An event as its block has it.
#[derive(Clone, Copy, Default)]
struct Record<'a> {
    metadata_id: u64,
    thread: u64,
    stack_id: u64,
    ticks: u64,
    payload: &'a [u8],
}

impl Parser {
    /// Gives the end of the last object that is whole.
    pub fn read<'a>(&mut self, stream: &'a [u8], start: usize, visit: &mut impl FnMut(Event<'a>, &[u64])) -> usize {
        let mut reader = Reader::at(stream, start);
        let mut end = start;
        while self.read_object(&mut reader, visit).is_some() {
            end = reader.offset;
        }
        end
    }

    fn read_object<'a>(&mut self, reader: &mut Reader<'a>, visit: &mut impl FnMut(Event<'a>, &[u64])) -> Option<()> {
        if reader.take(OBJECT_START.len() as u64)? != OBJECT_START {
            return None;
        }
        let _versions = reader.u64()?;
        let name_length = reader.u32()?;
        let name = reader.take(name_length.into())?;
        let _end_of_type = reader.u8()?;
        if name == b"Trace" {
            self.read_facts(reader.take(TRACE_OBJECT_BYTES)?)?;
        } else {
            let size = reader.u32()?;
            reader.offset = reader.offset.next_multiple_of(ALIGNMENT);
            let block = reader.take(size.into())?;
            // A block is taken in only once it is known to be whole, or a feed would take it twice.
            reader.rest().first()?;
            match name {
                b"MetadataBlock" => self.define_kinds(block)?,
                b"StackBlock" => self.define_stacks(block)?,
                b"EventBlock" => self.visit_events(block, visit)?,
                _ => {}
            }
        }
        (reader.u8()? == OBJECT_END).then_some(())
    }

    fn read_facts(&mut self, object: &[u8]) -> Option<()> {
        let mut facts = Reader::at(object, 0);
        let _date_and_its_ticks = facts.take(24)?;
        self.ticks_a_second = facts.u64().filter(|&ticks| ticks > 0)?;
        self.pointer_bytes = facts.u32().filter(|size| [4, 8].contains(size))? as u8;
        self.pid = facts.u32();
        Some(())
    }

    fn define_kinds(&mut self, block: &[u8]) -> Option<()> {
        for record in records(block)? {
            let mut definition = Reader::at(record.payload, 0);
            let metadata_id = definition.u32()?;
            let provider = match &*text(&mut definition)? {
                "Microsoft-Windows-DotNETRuntime" => Provider::Runtime,
                "Microsoft-Windows-DotNETRuntimeRundown" => Provider::Rundown,
                "Microsoft-DotNETCore-SampleProfiler" => Provider::Sampler,
                _ => continue,
            };
            self.kinds.insert(metadata_id.into(), (provider, definition.u32()?));
        }
        Some(())
    }

    fn define_stacks(&mut self, block: &[u8]) -> Option<()> {
        let mut reader = Reader::at(block, 0);
        let first_id = u64::from(reader.u32()?);
        for id in first_id..first_id + u64::from(reader.u32()?) {
            let size = reader.u32()?;
            let words = reader.take(size.into())?.chunks_exact(self.pointer_bytes.into()).take(MOST_FRAMES);
            let addresses = words.map(|word| word.iter().rfold(0, |address, &byte| address << 8 | u64::from(byte)));
            self.stacks_defined += 1;
            self.stacks.insert(id, (self.stacks_defined, addresses.collect()));
        }
        Some(())
    }

    fn visit_events<'a>(&self, block: &'a [u8], visit: &mut impl FnMut(Event<'a>, &[u64])) -> Option<()> {
        for Record { metadata_id, thread, stack_id, ticks, payload } in records(block)? {
            if let Some(&(provider, id)) = self.kinds.get(&metadata_id) {
                let (stack_number, stack) =
                    self.stacks.get(&stack_id).map_or((0, &[][..]), |(number, stack)| (*number, stack));
                let time_ns = (u128::from(ticks) * 1_000_000_000 / u128::from(self.ticks_a_second)) as u64;
                let pointer_bytes = self.pointer_bytes;
                visit(Event { provider, id, thread, time_ns, payload, pointer_bytes, stack_number }, stack);
            }
        }
        Some(())
    }
}

fn records(block: &[u8]) -> Option<Vec<Record<'_>>> {
    let mut header = Reader::at(block, 0);
    let mut reader = Reader::at(block, header.u16()?.into());
    if header.u16()? & HAS_COMPRESSED_HEADERS == 0 {
        return None;
    }
    let mut records = Vec::new();
    while !reader.rest().is_empty() {
        records.push(next_record(&mut reader, records.last().copied().unwrap_or_default())?);
    }
    Some(records)
}

fn next_record<'a>(reader: &mut Reader<'a>, mut record: Record<'a>) -> Option<Record<'a>> {
    let flags = reader.u8()?;
    if flags & HAS_METADATA_ID != 0 {
        record.metadata_id = reader.varint()?;
    }
    if flags & HAS_CAPTURE_THREAD != 0 {
        let _sequence_step = reader.varint()?;
        let _capture_thread = reader.varint()?;
        let _processor = reader.varint()?;
    }
    if flags & HAS_THREAD != 0 {
        record.thread = reader.varint()?;
    }
    if flags & HAS_STACK != 0 {
        record.stack_id = reader.varint()?;
    }
    record.ticks = record.ticks.wrapping_add(reader.varint()?);
    for activity in [HAS_ACTIVITY, HAS_RELATED_ACTIVITY] {
        if flags & activity != 0 {
            let _guid: [u8; 16] = reader.array()?;
        }
    }
    let size = if flags & HAS_PAYLOAD_SIZE != 0 { reader.varint()? } else { record.payload.len() as u64 };
    record.payload = reader.take(size)?;
    Some(record)
}
