//! Where HotSpot keeps things. It publishes that for its own debugger, in the tables of `vmStructs.cpp`.
//!
//! No release number is asked here but for one encoding. A JVM that lacks a field which is needed is not read at all.

use crate::binaries::Loaded;
use crate::os::memory::Memory;
use crate::runtimes::outside::Exports;
use emberline_shared::formats::binary::Reader;
use foldhash::HashMap;

const MOST_ENTRIES: u64 = 10_000;
const MOST_NAME_BYTES: usize = 96;

/// An integer or a pointer in a structure.
#[derive(Clone, Copy)]
pub struct Field {
    /// For a static field, its address.
    pub offset: u64,
    bytes: u64,
    is_signed: bool,
}

impl Field {
    pub fn read(self, memory: Memory, structure: u64) -> Option<u64> {
        let mut word = [0; 8];
        let value = &mut word[..self.bytes as usize];
        if memory.read_into(structure.checked_add(self.offset)?, value).ok()? != value.len() {
            return None;
        }
        let unused_bits = 64 - 8 * self.bytes;
        let shifted = u64::from_le_bytes(word) << unused_bits;
        Some(if self.is_signed { (shifted as i64 >> unused_bits) as u64 } else { shifted >> unused_bits })
    }

    pub fn read_static(self, memory: Memory) -> Option<u64> {
        self.read(memory, 0)
    }
}

pub fn c_string(memory: Memory, address: u64) -> String {
    String::from_utf8_lossy(Reader::at(&memory.read(address, MOST_NAME_BYTES), 0).until_zero()).into()
}

struct Entry {
    offset: u64,
    type_name: String,
}

pub struct Structs {
    /// By `Class::_field`.
    fields: HashMap<String, Entry>,
    sizes: HashMap<String, u64>,
}

/// The addresses in the library of the variables that lead to the tables.
#[derive(Clone)]
pub struct Variables(HashMap<&'static str, u64>);

const VARIABLES: [&str; 12] = [
    "Structs",
    "StructEntryArrayStride",
    "StructEntryTypeNameOffset",
    "StructEntryFieldNameOffset",
    "StructEntryTypeStringOffset",
    "StructEntryIsStaticOffset",
    "StructEntryOffsetOffset",
    "StructEntryAddressOffset",
    "Types",
    "TypeEntryArrayStride",
    "TypeEntryTypeNameOffset",
    "TypeEntrySizeOffset",
];

impl Variables {
    /// `None` for a JVM that is not HotSpot.
    pub fn of(library: &Loaded) -> Option<Self> {
        let exports = Exports::of(library.binary.image.as_ref()?);
        let address =
            |name| Some((name, exports.range(&format!("gHotSpotVM{name}"))?.start.wrapping_add(library.bias)));
        VARIABLES.into_iter().map(address).collect::<Option<_>>().map(Self)
    }
}

impl Structs {
    /// The tables are filled in as the library is loaded.
    pub fn read(variables: &Variables, memory: Memory) -> Option<Self> {
        let value = |(&name, &address)| Some((name, memory.word(address)?));
        let values: HashMap<_, _> = variables.0.iter().map(value).collect::<Option<_>>()?;
        let word = |entry: u64, offset: &str| memory.word(entry.checked_add(values[offset])?);
        let text = |entry: u64, offset: &str| word(entry, offset).map(|address| c_string(memory, address));
        // Each table ends with an entry that has no name.
        let entries = |table: &str, stride: &str, name: &'static str| {
            let start = values[table];
            let stride = values[stride];
            let all = (0..MOST_ENTRIES).map(move |index| start.wrapping_add(index.wrapping_mul(stride)));
            all.map_while(move |entry| Some((entry, text(entry, name).filter(|name| !name.is_empty())?)))
        };

        let mut structs = Self { fields: HashMap::default(), sizes: HashMap::default() };
        for (entry, class) in entries("Structs", "StructEntryArrayStride", "StructEntryTypeNameOffset") {
            let is_static = word(entry, "StructEntryIsStaticOffset")? as u32 != 0;
            let offset = word(entry, if is_static { "StructEntryAddressOffset" } else { "StructEntryOffsetOffset" })?;
            let name = format!("{class}::{}", text(entry, "StructEntryFieldNameOffset")?);
            structs.fields.insert(name, Entry { offset, type_name: text(entry, "StructEntryTypeStringOffset")? });
        }
        for (entry, name) in entries("Types", "TypeEntryArrayStride", "TypeEntryTypeNameOffset") {
            structs.sizes.insert(name, word(entry, "TypeEntrySizeOffset")?);
        }
        Some(structs)
    }

    /// The error is the name.
    pub fn size(&self, name: &'static str) -> Result<u64, &'static str> {
        self.sizes.get(name).copied().ok_or(name)
    }

    /// The first of these that this JVM has. The error is the first name.
    pub fn field(&self, names: &[&'static str]) -> Result<Field, &'static str> {
        let entry = names.iter().find_map(|&name| self.fields.get(name)).ok_or(names[0])?;
        let type_name = entry.type_name.trim_start_matches("volatile ");
        Ok(Field {
            offset: entry.offset,
            bytes: self.sizes.get(type_name).map_or(8, |&bytes| bytes.clamp(1, 8)),
            is_signed: matches!(type_name, "int" | "short" | "int16_t" | "int32_t"),
        })
    }

    /// The value of one of the JVM's `-XX` flags that is true or false.
    pub fn flag(&self, memory: Memory, wanted: &str) -> Option<bool> {
        let flags = self.field(&["JVMFlag::flags", "Flag::flags"]).ok()?.read_static(memory)?;
        let count = self.field(&["JVMFlag::numFlags", "Flag::numFlags"]).ok()?.read_static(memory)?;
        let size = self.size("JVMFlag").or(self.size("Flag")).ok()?;
        let name = self.field(&["JVMFlag::_name", "Flag::_name"]).ok()?;
        let address = self.field(&["JVMFlag::_addr", "Flag::_addr"]).ok()?;
        let mut all = (0..count.min(MOST_ENTRIES)).map(|index| flags.wrapping_add(index.wrapping_mul(size)));
        let flag = all.find(|&flag| name.read(memory, flag).is_some_and(|name| c_string(memory, name) == wanted))?;
        Some(*memory.read(address.read(memory, flag)?, 1).first()? != 0)
    }
}
