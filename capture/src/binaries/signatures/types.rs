//! The types whose values are decoded, from their debug info and from a stopped thread.

use crate::binaries::dwarf::Reader;
use emberline_shared::profile::Value;
use gimli::{AttributeValue, UnitOffset, constants as dw};

pub type Unit<'u, 'a> = gimli::UnitRef<'u, Reader<'a>>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

const MOST_TEXT_BYTES: u64 = 256;
const MOST_ELEMENTS: u64 = 64;
const MOST_LINKS: usize = 16;

/// A stopped thread.
pub trait Machine {
    /// The register with this DWARF number. Of a vector register, it gives the low half.
    fn register(&self, number: u16) -> Option<u64>;
    /// Reads memory. It gives fewer bytes than were asked for where the memory ends.
    fn read(&self, address: u64, bytes: u64) -> Vec<u8>;
}

#[derive(Clone, PartialEq)]
pub enum Type {
    Void,
    Integer {
        bytes: u64,
        signed: bool,
    },
    Float(u64),
    Bool,
    Enum(u64, Vec<(i64, String)>),
    CString,
    Str,
    Slice(Box<Type>),
    /// One register, whose value means nothing outside its run.
    Pointer,
    /// It is not even known how it is passed.
    Other,
}

pub fn name_of<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>) -> Option<String> {
    Some(unit.attr_string(entry.attr_value(dw::DW_AT_name)?).ok()?.to_string_lossy().into())
}

pub fn follow<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>, link: dw::DwAt) -> Option<Entry<'a>> {
    if let AttributeValue::UnitRef(offset) = entry.attr_value(link)? { unit.entry(offset).ok() } else { None }
}

pub fn children<'a>(unit: Unit<'_, 'a>, parent: UnitOffset) -> Vec<Entry<'a>> {
    let mut found = Vec::new();
    if let Ok(mut tree) = unit.entries_tree(Some(parent))
        && let Ok(root) = tree.root()
    {
        let mut children = root.children();
        while let Ok(Some(child)) = children.next() {
            found.push(child.entry().clone());
        }
    }
    found
}

/// The type of something, without its aliases and qualifiers, and whether it is `const`.
fn bare<'a>(unit: Unit<'_, 'a>, owner: &Entry<'a>) -> Option<(Entry<'a>, bool)> {
    let mut entry = follow(unit, owner, dw::DW_AT_type)?;
    let mut is_const = false;
    for _ in 0..MOST_LINKS {
        if ![dw::DW_TAG_typedef, dw::DW_TAG_const_type, dw::DW_TAG_volatile_type, dw::DW_TAG_restrict_type]
            .contains(&entry.tag())
        {
            return Some((entry, is_const));
        }
        is_const |= entry.tag() == dw::DW_TAG_const_type;
        entry = follow(unit, &entry, dw::DW_AT_type)?;
    }
    None
}

/// The value and name of each variant of an enumeration.
fn variants<'a>(unit: Unit<'_, 'a>, enumeration: &Entry<'a>) -> Vec<(i64, String)> {
    let variant = |entry: Entry<'a>| {
        let value = entry.attr_value(dw::DW_AT_const_value)?;
        let value = value.udata_value().map(|value| value as i64).or(value.sdata_value())?;
        Some((value, name_of(unit, &entry)?))
    };
    children(unit, enumeration.offset()).into_iter().filter_map(variant).collect()
}

impl Type {
    /// The type of a parameter, member or function, and its name.
    pub fn of<'a>(unit: Unit<'_, 'a>, owner: &Entry<'a>) -> (Self, String) {
        let Some((entry, _)) = bare(unit, owner) else {
            return if owner.has_attr(dw::DW_AT_type) {
                (Self::Other, String::new())
            } else {
                (Self::Void, "void".into())
            };
        };
        let name = name_of(unit, &entry).unwrap_or_default();
        let bytes = entry.attr_value(dw::DW_AT_byte_size).and_then(|size| size.udata_value()).unwrap_or(0);
        // Rust names its pointers, and its `char` is not a byte. So only an unnamed pointer can be a C string.
        if entry.tag() == dw::DW_TAG_pointer_type
            && name.is_empty()
            && let Some((target, is_const)) = bare(unit, &entry)
            && name_of(unit, &target).as_deref() == Some("char")
        {
            return (Self::CString, if is_const { "const char *" } else { "char *" }.into());
        }
        let kind = match (entry.tag(), bytes) {
            (dw::DW_TAG_base_type, 1 | 2 | 4 | 8) => Self::of_base(&entry, bytes),
            (dw::DW_TAG_enumeration_type, 1 | 2 | 4 | 8) => Self::Enum(bytes, variants(unit, &entry)),
            (dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type, _) => {
                Self::Pointer
            }
            (dw::DW_TAG_structure_type, 16) if name == "&str" => Self::Str,
            (dw::DW_TAG_structure_type, 16) if name.starts_with("&[") || name.starts_with("&mut [") => {
                Self::Slice(Self::of_elements(unit, &entry).unwrap_or(Self::Other).into())
            }
            _ => Self::Other,
        };
        (kind, name)
    }

    fn of_base(entry: &Entry, bytes: u64) -> Self {
        let Some(AttributeValue::Encoding(encoding)) = entry.attr_value(dw::DW_AT_encoding) else { return Self::Other };
        match encoding {
            dw::DW_ATE_boolean => Self::Bool,
            dw::DW_ATE_float if bytes >= 4 => Self::Float(bytes),
            dw::DW_ATE_signed | dw::DW_ATE_signed_char => Self::Integer { bytes, signed: true },
            dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF => Self::Integer { bytes, signed: false },
            _ => Self::Other,
        }
    }

    /// The type of a Rust slice's elements, if it is a base type. The slice's first member points to them.
    fn of_elements<'a>(unit: Unit<'_, 'a>, slice: &Entry<'a>) -> Option<Self> {
        let pointer = follow(unit, children(unit, slice.offset()).first()?, dw::DW_AT_type)?;
        let (element, _) = bare(unit, &pointer)?;
        (element.tag() == dw::DW_TAG_base_type).then(|| Self::of(unit, &pointer).0)
    }

    pub fn words(&self) -> usize {
        if matches!(self, Self::Str | Self::Slice(_)) { 2 } else { 1 }
    }

    fn bytes(&self) -> Option<u64> {
        match *self {
            Self::Integer { bytes, .. } | Self::Float(bytes) | Self::Enum(bytes, _) => Some(bytes),
            Self::Bool => Some(1),
            _ => None,
        }
    }

    /// `words` holds as many as [`Self::words`] says.
    pub fn decode(&self, words: &[u64], machine: &dyn Machine) -> Value {
        // A narrow value leaves rubbish in the top of its register. Shifting it up and back clears that.
        let spare_bits = 64 - 8 * self.bytes().unwrap_or(8);
        let raised = words[0] << spare_bits;
        let unsigned = raised >> spare_bits;
        let signed = raised as i64 >> spare_bits;
        match self {
            Self::Void => Value::Nothing,
            Self::Integer { signed: true, .. } => Value::Signed(signed),
            Self::Integer { .. } => Value::Unsigned(unsigned),
            Self::Bool => Value::Bool(unsigned & 1 == 1),
            Self::Float(4) => Value::Float(f64::from(f32::from_bits(unsigned as u32)).to_bits()),
            Self::Float(_) => Value::Float(unsigned),
            Self::Enum(_, variants) => {
                let variant = variants.iter().find(|(value, _)| (*value as u64) << spare_bits == raised);
                variant.map_or(Value::Signed(signed), |(value, name)| Value::Variant(name.clone(), *value))
            }
            Self::CString => read_c_string(machine, words[0]),
            Self::Str => read_str(machine, words[0], words[1]),
            Self::Slice(element) => read_slice(machine, element, words[0], words[1]),
            Self::Pointer | Self::Other => missing(NOT_DECODED),
        }
    }
}

const NOT_DECODED: &str = "its type is not decoded";
const UNREADABLE: &str = "its memory could not be read";

fn missing(reason: &str) -> Value {
    Value::NotCaptured(reason.into())
}

fn read_exactly(machine: &dyn Machine, address: u64, bytes: u64) -> Option<Vec<u8>> {
    let read = machine.read(address, bytes);
    (read.len() as u64 == bytes).then_some(read)
}

fn read_c_string(machine: &dyn Machine, address: u64) -> Value {
    if address == 0 {
        return Value::Null;
    }
    let bytes = machine.read(address, MOST_TEXT_BYTES + 1);
    match memchr::memchr(0, &bytes) {
        Some(end) => Value::of_text(&bytes[..end]),
        None => missing("it has no end within 256 bytes"),
    }
}

fn read_str(machine: &dyn Machine, address: u64, length: u64) -> Value {
    if length > MOST_TEXT_BYTES {
        return missing("it is over 256 bytes long");
    }
    match read_exactly(machine, address, length) {
        Some(bytes) => Value::of_text(&bytes),
        None => missing(UNREADABLE),
    }
}

fn read_slice(machine: &dyn Machine, element: &Type, address: u64, length: u64) -> Value {
    if length > MOST_ELEMENTS {
        return missing("it has over 64 elements");
    }
    let Some(size) = element.bytes() else { return missing(NOT_DECODED) };
    let Some(bytes) = read_exactly(machine, address, length * size) else { return missing(UNREADABLE) };
    let little_endian = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    Value::List(bytes.chunks(size as usize).map(|bytes| element.decode(&[little_endian(bytes)], machine)).collect())
}
