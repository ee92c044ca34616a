//! The machine code that an assembly brings with it (ReadyToRun): from a place in the file to a method and its IL.
//!
//! The layout is that of `readytorun-format.md`, in the runtime's design documents.

use super::il_map::{Boundary, FIRST_SPECIAL_OFFSET, IlMap, InIl};
use super::metadata::compressed;
use super::native_format::{Nibbles, SparseArray, hash_table_values, unsigned};
use super::portable_executable::PortableExecutable;
use super::signatures::{Type, read_type};
use emberline_shared::formats::binary::Reader;
use std::collections::BTreeMap;

const SIGNATURE: &[u8] = b"RTR\0";
/// That of .NET 10. The maps to IL have changed with versions, so those of a later one are not read.
const NEWEST_KNOWN_VERSION: u16 = 16;
const FIRST_VERSION_WITH_PACKED_BOUNDS: u16 = 16;

// The kinds of section.
const RUNTIME_FUNCTIONS: u32 = 102;
const METHOD_DEF_ENTRY_POINTS: u32 = 103;
const DEBUG_INFO: u32 = 105;
const INSTANCE_METHOD_ENTRY_POINTS: u32 = 109;
const HOT_COLD_MAP: u32 = 120;

// The flags of a method's signature.
const METHOD_INSTANTIATION: u32 = 0x04;
const SLOT_INSTEAD_OF_TOKEN: u32 = 0x08;
const MEMBER_REF_TOKEN: u32 = 0x10;
const CONSTRAINED: u32 = 0x20;
const OWNER_TYPE: u32 = 0x40;
const UPDATE_CONTEXT: u32 = 0x80;

/// A function is a start, an end and unwinding data. On ARM64 it has no end.
const HAS_FUNCTION_ENDS: bool = cfg!(target_arch = "x86_64");

/// What is at a place in the code.
#[derive(Debug, PartialEq)]
pub enum Found {
    Method {
        row: u32,
        in_il: Option<InIl>,
    },
    /// Code between the methods, which leads to those of other assemblies.
    Stub,
}

/// A method's main body, or one of its exception handlers, which follow it.
struct Function {
    start: u32,
    end: u32,
}

pub struct Precompiled {
    version: u16,
    /// By their starts.
    functions: Vec<Function>,
    /// For the index of each main body, its method's row. `None` for a method of another assembly.
    methods: BTreeMap<u32, Option<u32>>,
    /// Whether a function that is no main body is known to belong to the one before it.
    are_handlers_known: bool,
    debug_info_address: Option<u32>,
}

impl Precompiled {
    /// `None` if it has no code, or tables that do not fit together.
    pub fn parse(image: &PortableExecutable) -> Option<Self> {
        let mut header = image.native_header()?;
        if header.take(4)? != SIGNATURE {
            return None;
        }
        let version = header.u16()?;
        let _minor_version = header.u16()?;
        let _flags = header.u32()?;
        let mut sections = BTreeMap::new();
        for _ in 0..header.u32()? {
            sections.insert(header.u32()?, Section { address: header.u32()?, size: header.u32()? });
        }
        let reader = |kind| image.at(sections.get(&kind)?.address);
        let functions = read_functions(reader(RUNTIME_FUNCTIONS)?.take(sections[&RUNTIME_FUNCTIONS].size.into())?)?;

        let mut methods = plain_methods(reader(METHOD_DEF_ENTRY_POINTS)?, sections[&METHOD_DEF_ENTRY_POINTS].size)?;
        let mut are_handlers_known = !sections.contains_key(&HOT_COLD_MAP);
        if let Some(table) = reader(INSTANCE_METHOD_ENTRY_POINTS) {
            for entry in hash_table_values(table)? {
                are_handlers_known &= add_generic_method(entry, &mut methods).is_some();
            }
        }
        if methods.last_key_value().is_some_and(|(&index, _)| index as usize >= functions.len()) {
            return None;
        }
        let debug_info_address = sections.get(&DEBUG_INFO).map(|section| section.address);
        Some(Self { version, functions, methods, are_handlers_known, debug_info_address })
    }

    pub fn is_newer_than_known(&self) -> bool {
        self.version > NEWEST_KNOWN_VERSION
    }

    pub fn find(&self, image: &PortableExecutable, address: u64) -> Option<Found> {
        let address = image.relative(address)?;
        let count = self.functions.partition_point(|function| function.start <= address);
        if self.functions[..count].last().is_none_or(|function| function.end <= address) {
            return Some(Found::Stub);
        }
        let index = count as u32 - 1;
        let (&main_body, &row) = self.methods.range(..=index).next_back()?;
        if main_body != index && !self.are_handlers_known {
            return None;
        }
        let native_offset = address - self.functions[main_body as usize].start;
        let in_il = self.il_map(image, main_body).and_then(|map| map.find(native_offset));
        Some(Found::Method { row: row?, in_il })
    }

    fn il_map(&self, image: &PortableExecutable, main_body: u32) -> Option<IlMap> {
        if self.is_newer_than_known() {
            return None;
        }
        let mut entry = SparseArray::at(image.at(self.debug_info_address?)?)?.get(main_body)?;
        // Methods with equal data share it.
        let entry_offset = entry.offset;
        let distance_back = unsigned(&mut entry)?;
        if distance_back != 0 {
            entry.offset = entry_offset.checked_sub(distance_back as usize)?;
        }
        let mut sizes = Nibbles::at(entry);
        let bounds_size = sizes.number()?;
        let _variables_size = sizes.number()?;
        let bounds = Nibbles::at(Reader::at(sizes.bytes.take(bounds_size.into())?, 0));
        let steps = if self.version >= FIRST_VERSION_WITH_PACKED_BOUNDS {
            packed_steps(bounds)?
        } else {
            nibble_steps(bounds)?
        };
        let mut boundaries = Vec::new();
        let mut native_offset = 0u32;
        for step in steps {
            native_offset = native_offset.checked_add(step.native_bytes)?;
            boundaries
                .push(Boundary { native_offset, il_offset: step.biased_il_offset.wrapping_add(FIRST_SPECIAL_OFFSET) });
        }
        Some(IlMap::new(boundaries))
    }
}

struct Section {
    address: u32,
    size: u32,
}

fn read_functions(table: &[u8]) -> Option<Vec<Function>> {
    let mut functions = Vec::new();
    for entry in table.chunks_exact(if HAS_FUNCTION_ENDS { 12 } else { 8 }) {
        let mut entry = Reader::at(entry, 0);
        let start = entry.u32()?;
        let end = if HAS_FUNCTION_ENDS { entry.u32()? } else { u32::MAX };
        functions.push(Function { start, end });
    }
    if !HAS_FUNCTION_ENDS && let Some(last) = functions.last_mut() {
        // Other code may follow, which must not get this function's name.
        last.end = last.start;
    }
    functions.is_sorted_by_key(|function| function.start).then_some(functions)
}

/// The methods that are not generic, from an array with one element for each row.
fn plain_methods(section: Reader, size: u32) -> Option<BTreeMap<u32, Option<u32>>> {
    let entry_points = SparseArray::at(section)?;
    // Sixteen elements take at least one byte.
    if entry_points.length / 16 > size {
        return None;
    }
    let mut methods = BTreeMap::new();
    for index in 0..entry_points.length {
        if let Some(mut entry_point) = entry_points.get(index) {
            methods.insert(function_index(&mut entry_point)?, Some(index + 1));
        }
    }
    Some(methods)
}

/// An entry is the signature of one instance of a method, then its entry point.
fn add_generic_method(mut entry: Reader, methods: &mut BTreeMap<u32, Option<u32>>) -> Option<()> {
    let flags = compressed(&mut entry)?;
    let mut is_own = flags & (UPDATE_CONTEXT | MEMBER_REF_TOKEN | SLOT_INSTEAD_OF_TOKEN) == 0;
    if flags & UPDATE_CONTEXT != 0 {
        let _module = compressed(&mut entry)?;
    }
    if flags & OWNER_TYPE != 0 {
        is_own &= match read_type(&mut entry)? {
            Type::Instance { generic, .. } => !matches!(*generic, Type::Foreign),
            other => !matches!(other, Type::Foreign),
        };
    }
    let row = compressed(&mut entry)?;
    if flags & METHOD_INSTANTIATION != 0 {
        for _ in 0..compressed(&mut entry)? {
            read_type(&mut entry)?;
        }
    }
    if flags & CONSTRAINED != 0 {
        read_type(&mut entry)?;
    }
    methods.insert(function_index(&mut entry)?, is_own.then_some(row));
    Some(())
}

/// The lowest bit says whether the method has fixups, and if it does, the next says where.
fn function_index(entry_point: &mut Reader) -> Option<u32> {
    let value = unsigned(entry_point)?;
    Some(if value & 1 == 1 { value >> 2 } else { value >> 1 })
}

/// A boundary as the file has it.
struct Step {
    /// Since the last one.
    native_bytes: u32,
    /// The special offsets come first.
    biased_il_offset: u32,
}

fn nibble_steps(mut bounds: Nibbles) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    for _ in 0..bounds.number()? {
        steps.push(Step { native_bytes: bounds.number()?, biased_il_offset: bounds.number()? });
        let _source_kind = bounds.number()?;
    }
    Some(steps)
}

/// Every step has fields of the same widths, lowest bit first.
fn packed_steps(mut bounds: Nibbles) -> Option<Vec<Step>> {
    const SOURCE_KIND_BITS: u32 = 2;
    let count = bounds.number()?;
    let native_bits = bounds.number().filter(|&bits| bits < 32)? + 1;
    let il_bits = bounds.number().filter(|&bits| bits < 32)? + 1;
    let mut bits = bounds.bytes.rest().iter().flat_map(|&byte| (0..8).map(move |place| u32::from(byte >> place & 1)));
    let mut field = |width: u32| (0..width).try_fold(0, |value, place| Some(value | bits.next()? << place));
    let mut steps = Vec::new();
    for _ in 0..count {
        let _source_kind = field(SOURCE_KIND_BITS)?;
        steps.push(Step { native_bytes: field(native_bits)?, biased_il_offset: field(il_bits)? });
    }
    Some(steps)
}
