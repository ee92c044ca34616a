//! HotSpot's code cache, in which each piece of code, or blob, has a header that says how large its frame is.

use super::compressed::Stream;
use super::structs::{Field, Structs, c_string};
use crate::os::memory::Memory;
use crate::runtimes::outside::Pages;
use emberline_shared::formats::binary::Reader;
use std::ops::Range;

const MOST_HEAPS: u64 = 16;
/// A heap's map has a byte for each segment, which says how far to go back towards the start of its block.
const FREE_SEGMENT: u8 = 0xff;
const MOST_HOPS: usize = 100_000;
const MOST_TABLE_BYTES: u64 = 16 << 20;
const MOST_INLINED: usize = 1000;
/// A scope begins with three numbers of at most five bytes.
const SCOPE_HEADER_BYTES: usize = 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Method,
    Interpreter,
    /// Between interpreted and compiled code, in both directions.
    Adapters,
    Stub,
}

pub struct Blob {
    pub address: u64,
    heap: Heap,
    pub name: String,
    pub kind: Kind,
    pub instructions: Range<u64>,
    /// With the return address. Zero if the header does not say.
    pub frame_bytes: u64,
    /// The first instruction at which the frame is whole.
    pub frame_complete: u64,
}

impl Blob {
    /// Whether the block that holds an address still begins here. A blob that was freed can keep its header, while
    /// newer ones take the rest of its room.
    pub fn still_holds(&self, address: u64, pages: &mut Pages) -> bool {
        self.instructions.contains(&address)
            && self.heap.blob_around(address, |place| pages.byte(place, 0)) == Some(self.address)
    }
}

#[derive(Clone, Copy)]
struct Heap {
    low: u64,
    map: u64,
    segment_bits: u64,
    block_header_bytes: u64,
}

impl Heap {
    fn blob_around(self, address: u64, mut byte_at: impl FnMut(u64) -> Option<u8>) -> Option<u64> {
        let mut segment = (address - self.low) >> self.segment_bits;
        for _ in 0..MOST_HOPS {
            match byte_at(self.map.checked_add(segment)?)? {
                0 => return Some(self.low + (segment << self.segment_bits) + self.block_header_bytes),
                FREE_SEGMENT => return None,
                hop => segment = segment.checked_sub(hop.into())?,
            }
        }
        None
    }
}

/// What only a compiled method has.
pub struct Compiled {
    pub method: u64,
    /// The address of the number of its compilation, which no other has.
    pub id_address: u64,
    /// Where a frame keeps its true address, once its code has been given up and the return address replaced.
    pub original_address_offset: u64,
    /// Those replacements are from here on.
    pub stubs: u64,
    /// In the order of their ends.
    pub spans: Vec<Span>,
    scopes: u64,
    methods: u64,
}

/// The instructions up to an address, which belong to one scope.
#[derive(Clone, Copy)]
pub struct Span {
    pub end: u64,
    pub scope: u64,
}

/// A bytecode of a method, which may be inlined.
#[derive(Clone, Copy, PartialEq)]
pub struct Scope {
    pub method: u64,
    pub bytecode: u32,
}

/// How a part of a blob is found.
#[derive(Clone, Copy)]
enum Part {
    Address(Field),
    FromBlob(Field),
    /// From an address that another field holds.
    FromAddress {
        base: Field,
        offset: Field,
    },
    /// From a place in the blob that another field gives.
    FromOffset {
        base: Field,
        offset: Field,
    },
}

impl Part {
    fn find(self, memory: Memory, blob: u64) -> Option<u64> {
        let read = |field: Field| field.read(memory, blob);
        match self {
            Self::Address(address) => read(address),
            Self::FromBlob(offset) => blob.checked_add(read(offset)?),
            Self::FromAddress { base, offset } => read(base)?.checked_add(read(offset)?),
            Self::FromOffset { base, offset } => blob.checked_add(read(base)?)?.checked_add(read(offset)?),
        }
    }
}

/// The tables of a compiled method, which Java 23 and again Java 25 moved out of the blob.
struct Tables {
    spans: Part,
    spans_end: Part,
    scopes: Part,
    methods: Part,
}

impl Tables {
    fn new(structs: &Structs) -> Result<Self, &'static str> {
        let spans = structs.field(&["nmethod::_scopes_pcs_offset"])?;
        let scopes = structs.field(&["nmethod::_scopes_data_offset"]);
        let methods = structs.field(&["nmethod::_metadata_offset"]);
        let Ok(base) = structs.field(&["nmethod::_immutable_data"]) else {
            let scopes_address = structs.field(&["CompiledMethod::_scopes_data_begin"]);
            return Ok(Self {
                spans: Part::FromBlob(spans),
                spans_end: Part::FromBlob(structs.field(&["nmethod::_dependencies_offset"])?),
                scopes: scopes.map(Part::FromBlob).or(scopes_address.map(Part::Address))?,
                methods: Part::FromBlob(methods?),
            });
        };
        let scopes = Part::FromAddress { base, offset: scopes? };
        let methods = match structs.field(&["CodeBlob::_mutable_data"]) {
            Ok(base) => Part::FromAddress { base, offset: structs.field(&["CodeBlob::_relocation_size"])? },
            Err(_) => Part::FromOffset { base: structs.field(&["CodeBlob::_data_offset"])?, offset: methods? },
        };
        Ok(Self { spans: Part::FromAddress { base, offset: spans }, spans_end: scopes, scopes, methods })
    }
}

struct HeapLayout {
    /// Java 8 has one heap, and later ones a list.
    one: Option<Field>,
    list: Option<(Field, Field, Field)>,
    memory: Field,
    map: Field,
    low: Field,
    high: Field,
    segment_bits: Field,
    block_header_bytes: u64,
}

pub struct BlobLayout {
    release: u64,
    heap: HeapLayout,
    name: Field,
    size: Field,
    frame_words: Field,
    frame_complete: Field,
    instructions: Part,
    method: Field,
    id: Field,
    original_address_offset: Field,
    stubs: Field,
    tables: Tables,
    span_bytes: usize,
    span_end: Field,
    span_scope: Field,
}

impl BlobLayout {
    /// The error is a field that is missing.
    pub fn new(structs: &Structs, release: u64) -> Result<Self, &'static str> {
        let one = structs.field(&["CodeCache::_heap"]).ok();
        let mut list = None;
        if one.is_none() {
            list = Some((
                structs.field(&["CodeCache::_heaps"])?,
                structs.field(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?,
                structs.field(&["GrowableArray<int>::_data"])?,
            ));
        }
        let instructions = structs.field(&["CodeBlob::_code_begin"]).map(Part::Address);
        Ok(Self {
            release,
            heap: HeapLayout {
                one,
                list,
                memory: structs.field(&["CodeHeap::_memory"])?,
                map: structs.field(&["CodeHeap::_segmap"])?,
                low: structs.field(&["VirtualSpace::_low"])?,
                high: structs.field(&["VirtualSpace::_high"])?,
                segment_bits: structs.field(&["CodeHeap::_log2_segment_size"])?,
                block_header_bytes: structs.size("HeapBlock")?,
            },
            name: structs.field(&["CodeBlob::_name"])?,
            size: structs.field(&["CodeBlob::_size"])?,
            frame_words: structs.field(&["CodeBlob::_frame_size"])?,
            frame_complete: structs.field(&["CodeBlob::_frame_complete_offset"])?,
            instructions: instructions.or(structs.field(&["CodeBlob::_code_offset"]).map(Part::FromBlob))?,
            method: structs.field(&["nmethod::_method", "CompiledMethod::_method"])?,
            id: structs.field(&["nmethod::_compile_id"])?,
            original_address_offset: structs.field(&["nmethod::_orig_pc_offset"])?,
            stubs: structs.field(&["nmethod::_stub_offset"])?,
            tables: Tables::new(structs)?,
            span_bytes: structs.size("PcDesc")?.max(1) as usize,
            span_end: structs.field(&["PcDesc::_pc_offset"])?,
            span_scope: structs.field(&["PcDesc::_scope_decode_offset"])?,
        })
    }

    /// The address of the field that points to a blob's name.
    pub fn name_address(&self, blob: &Blob) -> u64 {
        blob.address + self.name.offset
    }

    pub fn blob_around(&self, memory: Memory, address: u64) -> Option<Blob> {
        let heap =
            self.heap.all(memory)?.into_iter().find_map(|heap| self.heap.read_if_around(memory, heap, address))?;
        let blob = heap.blob_around(address, |place| memory.read(place, 1).pop())?;
        let instructions = self.instructions.find(memory, blob)?..blob.checked_add(self.size.read(memory, blob)?)?;
        let name = c_string(memory, self.name.read(memory, blob)?);
        let kind = match name.as_str() {
            "nmethod" | "native nmethod" => Kind::Method,
            "Interpreter" => Kind::Interpreter,
            "I2C/C2I adapters" => Kind::Adapters,
            _ => Kind::Stub,
        };
        let frame_bytes = 8 * (self.frame_words.read(memory, blob)? as i32).max(0) as u64;
        let frame_complete = instructions.start.wrapping_add(self.frame_complete.read(memory, blob)?);
        let blob = Blob { address: blob, heap, name, kind, instructions, frame_bytes, frame_complete };
        blob.instructions.contains(&address).then_some(blob)
    }

    pub fn compiled(&self, memory: Memory, blob: &Blob) -> Option<Compiled> {
        let find = |part: Part| part.find(memory, blob.address);
        let start = find(self.tables.spans)?;
        let length = find(self.tables.spans_end)?.checked_sub(start).filter(|&length| length <= MOST_TABLE_BYTES)?;
        let mut spans = Vec::new();
        for entry in memory.read(start, length as usize).chunks_exact(self.span_bytes) {
            let number = |field: Field| Reader::at(entry, field.offset as usize).u32().map(u64::from);
            let scope = number(self.span_scope)?;
            // The first and the last entries only mark the ends.
            if scope != 0 {
                spans.push(Span { end: blob.instructions.start + number(self.span_end)?, scope });
            }
        }
        Some(Compiled {
            method: self.method.read(memory, blob.address)?,
            id_address: blob.address + self.id.offset,
            original_address_offset: self.original_address_offset.read(memory, blob.address)?,
            stubs: find(Part::FromBlob(self.stubs))?,
            spans,
            scopes: find(self.tables.scopes)?,
            methods: find(self.tables.methods)?,
        })
    }

    /// Innermost first.
    pub fn scopes(&self, memory: Memory, compiled: &Compiled, span: Span) -> Option<Vec<Scope>> {
        let mut scopes = Vec::new();
        let mut offset = span.scope;
        while offset != 0 && scopes.len() < MOST_INLINED {
            let bytes = memory.read(compiled.scopes.checked_add(offset)?, SCOPE_HEADER_BYTES);
            let mut stream = Stream::new(&bytes, self.release);
            offset = stream.unsigned()?.into();
            // Methods are counted from one, and bytecodes from the code that enters the method.
            let index = u64::from(stream.unsigned()?.checked_sub(1)?);
            let method = memory.word(compiled.methods.checked_add(8 * index)?)?;
            scopes.push(Scope { method, bytecode: stream.unsigned()?.saturating_sub(1) });
        }
        Some(scopes)
    }
}

impl HeapLayout {
    fn all(&self, memory: Memory) -> Option<Vec<u64>> {
        let Some((list, length, items)) = self.list else { return Some(vec![self.one?.read_static(memory)?]) };
        let list = list.read_static(memory)?;
        let items = items.read(memory, list)?;
        (0..length.read(memory, list)?.min(MOST_HEAPS))
            .map(|index| memory.word(items.wrapping_add(8 * index)))
            .collect()
    }

    fn read_if_around(&self, memory: Memory, heap: u64, address: u64) -> Option<Heap> {
        let space = heap.checked_add(self.memory.offset)?;
        let low = self.low.read(memory, space)?;
        if !(low..self.high.read(memory, space)?).contains(&address) {
            return None;
        }
        let map = self.low.read(memory, heap + self.map.offset)?;
        let segment_bits = self.segment_bits.read(memory, heap).filter(|&bits| bits < 32)?;
        Some(Heap { low, map, segment_bits, block_header_bytes: self.block_header_bytes })
    }
}
