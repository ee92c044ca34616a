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
    /// By DWARF's number; of a vector register, the low half.
    fn register(&self, number: u16) -> Option<u64>;
    /// Fewer where the memory ends.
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
    let (mut entry, mut is_const) = (follow(unit, owner, dw::DW_AT_type)?, false);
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
        let (name, bytes) = (
            name_of(unit, &entry).unwrap_or_default(),
            entry.attr_value(dw::DW_AT_byte_size).and_then(|size| size.udata_value()).unwrap_or(0),
        );
        let kind = match (entry.tag(), entry.attr_value(dw::DW_AT_encoding), bytes) {
            (dw::DW_TAG_base_type, Some(AttributeValue::Encoding(encoding)), 1 | 2 | 4 | 8) => match encoding {
                dw::DW_ATE_boolean => Self::Bool,
                dw::DW_ATE_float if bytes >= 4 => Self::Float(bytes),
                dw::DW_ATE_signed | dw::DW_ATE_signed_char => Self::Integer { bytes, signed: true },
                dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF => {
                    Self::Integer { bytes, signed: false }
                }
                _ => Self::Other,
            },
            (dw::DW_TAG_enumeration_type, _, 1 | 2 | 4 | 8) => {
                let variant = |entry: Entry<'a>| {
                    let value = entry.attr_value(dw::DW_AT_const_value)?;
                    Some((
                        value.udata_value().map(|value| value as i64).or(value.sdata_value())?,
                        name_of(unit, &entry)?,
                    ))
                };
                Self::Enum(bytes, children(unit, entry.offset()).into_iter().filter_map(variant).collect())
            }
            (dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type, ..) => {
                match bare(unit, &entry) {
                    // Rust names its pointers, and its `char` is no byte.
                    Some((target, is_const))
                        if entry.tag() == dw::DW_TAG_pointer_type
                            && name.is_empty()
                            && name_of(unit, &target).as_deref() == Some("char") =>
                    {
                        return (Self::CString, if is_const { "const char *" } else { "char *" }.into());
                    }
                    _ => Self::Pointer,
                }
            }
            (dw::DW_TAG_structure_type, _, 16) if name == "&str" => Self::Str,
            (dw::DW_TAG_structure_type, _, 16) if name.starts_with("&[") || name.starts_with("&mut [") => {
                let pointer =
                    children(unit, entry.offset()).first().and_then(|member| follow(unit, member, dw::DW_AT_type));
                let is_base = |pointer: &Entry<'a>| {
                    bare(unit, pointer).is_some_and(|(element, _)| element.tag() == dw::DW_TAG_base_type)
                };
                Self::Slice(pointer.filter(is_base).map_or(Self::Other, |pointer| Self::of(unit, &pointer).0).into())
            }
            _ => Self::Other,
        };
        (kind, name)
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
        let missing = |reason: &str| Value::NotCaptured(reason.into());
        let spare_bits = 64 - 8 * self.bytes().unwrap_or(8);
        let (raised, address) = (words[0] << spare_bits, words[0]);
        let (unsigned, signed) = (raised >> spare_bits, raised as i64 >> spare_bits);
        let whole = |bytes: u64| Some(machine.read(address, bytes)).filter(|read| read.len() as u64 == bytes);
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
            Self::CString if address == 0 => Value::Null,
            Self::CString => {
                let bytes = machine.read(address, MOST_TEXT_BYTES + 1);
                memchr::memchr(0, &bytes)
                    .map_or(missing("it has no end within 256 bytes"), |end| Value::of_text(&bytes[..end]))
            }
            Self::Str if words[1] > MOST_TEXT_BYTES => missing("it is over 256 bytes long"),
            Self::Str => {
                whole(words[1]).map_or(missing("its memory could not be read"), |bytes| Value::of_text(&bytes))
            }
            Self::Slice(_) if words[1] > MOST_ELEMENTS => missing("it has over 64 elements"),
            Self::Slice(element) if let Some(size) = element.bytes() => {
                whole(words[1] * size).map_or(missing("its memory could not be read"), |bytes| {
                    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
                    Value::List(
                        bytes.chunks(size as usize).map(|bytes| element.decode(&[word(bytes)], machine)).collect(),
                    )
                })
            }
            Self::Slice(_) | Self::Pointer | Self::Other => missing("its type is not decoded"),
        }
    }
}
