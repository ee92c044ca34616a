//! Reads V8's objects. Each is given as V8 points to it, which is its address plus one.

use super::layout::Layout;
use crate::os::memory::Memory;
use emberline_shared::source::policy::MOST_SOURCE_BYTES;

const POINTER_TAG: u64 = 1;
/// No process has memory this high.
const END_OF_MEMORY: u64 = 1 << 47;
const TYPE_OF_MAP: u64 = 12;
const LENGTH_OF_ARRAY: u64 = 8;
const ITEMS_OF_ARRAY: u64 = 16;
const LENGTH_OF_STRING: u64 = 12;
/// A string's characters, or the first of the other strings that it is made of.
const CONTENT_OF_STRING: u64 = 16;
/// The second half of a joined string, the start of a slice, or the address of the characters of an external string.
const REST_OF_STRING: u64 = 24;
const MOST_STRING_PARTS: usize = 10_000;
const MOST_ARRAY_BYTES: u32 = 16 << 20;

/// The bits of a string's type.
mod string {
    pub const FORM: u16 = 0b111;
    pub const PLAIN: u16 = 0;
    pub const JOINED: u16 = 1;
    pub const EXTERNAL: u16 = 2;
    pub const SLICE: u16 = 3;
    pub const FORWARDED: u16 = 5;
    pub const IS_LATIN1: u16 = 1 << 3;
    /// An external string that does not hold the address of its characters.
    pub const IS_UNCACHED: u16 = 1 << 4;
}

pub fn is_pointer(word: u64) -> bool {
    word & 0b11 == POINTER_TAG && word < END_OF_MEMORY
}

/// A small integer is the upper half of a word whose lower half is zero.
pub fn small_integer(word: u64) -> Option<u32> {
    (word as u32 == 0).then_some((word >> 32) as u32)
}

pub fn address_of(object: u64) -> u64 {
    object.wrapping_sub(POINTER_TAG)
}

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub layout: &'a Layout,
    pub memory: Memory,
}

impl Heap<'_> {
    pub fn field(self, object: u64, offset: u64) -> Option<u64> {
        if !is_pointer(object) {
            return None;
        }
        self.memory.word(address_of(object) + offset)
    }

    pub fn int(self, object: u64, offset: u64) -> Option<u32> {
        self.field(object, offset).map(|word| word as u32)
    }

    pub fn type_of_map(self, map: u64) -> Option<u16> {
        self.field(map, TYPE_OF_MAP).map(|word| word as u16)
    }

    pub fn type_of(self, object: u64) -> Option<u16> {
        self.type_of_map(self.field(object, 0)?)
    }

    pub fn is(self, object: u64, wanted: u16) -> bool {
        self.type_of(object) == Some(wanted)
    }

    pub fn length_of_array(self, array: u64) -> Option<u32> {
        let word = self.field(array, LENGTH_OF_ARRAY)?;
        // Recent versions keep a plain integer, before four bytes of padding.
        Some(small_integer(word).unwrap_or(word as u32)).filter(|&length| length <= MOST_ARRAY_BYTES)
    }

    pub fn item(self, array: u64, index: u64) -> Option<u64> {
        if index >= self.length_of_array(array)?.into() {
            return None;
        }
        self.field(array, ITEMS_OF_ARRAY + 8 * index)
    }

    pub fn bytes_of_array(self, array: u64) -> Option<Vec<u8>> {
        self.bytes(address_of(array) + ITEMS_OF_ARRAY, self.length_of_array(array)?.into())
    }

    pub fn bytes(self, address: u64, length: u64) -> Option<Vec<u8>> {
        Some(self.memory.read(address, length as usize)).filter(|bytes| bytes.len() as u64 == length)
    }

    pub fn string(self, string: u64) -> Option<String> {
        let length = self.int(string, LENGTH_OF_STRING).filter(|&length| u64::from(length) <= MOST_SOURCE_BYTES)?;
        let mut text = String::new();
        let mut pending = vec![Part { string, start: 0, length }];
        for _ in 0..MOST_STRING_PARTS {
            let Some(part) = pending.pop() else { return Some(text) };
            self.read_part(part, &mut pending, &mut text)?;
        }
        None
    }

    /// Adds a part's characters to the text, or what it is made of to `pending`, the first last.
    fn read_part(self, part: Part, pending: &mut Vec<Part>, text: &mut String) -> Option<()> {
        let bits = self.type_of(part.string).filter(|&found| found < self.layout.types.first_non_string)?;
        let content = || self.field(part.string, CONTENT_OF_STRING);
        let rest = || self.field(part.string, REST_OF_STRING);
        match bits & string::FORM {
            string::PLAIN => self.read_characters(address_of(part.string) + CONTENT_OF_STRING, bits, part, text)?,
            string::EXTERNAL if bits & string::IS_UNCACHED == 0 => self.read_characters(rest()?, bits, part, text)?,
            string::FORWARDED => pending.push(Part { string: content()?, ..part }),
            string::SLICE => {
                let start = part.start.checked_add(small_integer(rest()?)?)?;
                pending.push(Part { string: content()?, start, ..part });
            }
            string::JOINED => {
                let first = content()?;
                let first_length = self.int(first, LENGTH_OF_STRING)?;
                let in_first = first_length.saturating_sub(part.start).min(part.length);
                let start = part.start.saturating_sub(first_length);
                pending.push(Part { string: rest()?, start, length: part.length - in_first });
                pending.push(Part { string: first, length: in_first, ..part });
            }
            _ => return None,
        }
        Some(())
    }

    fn read_characters(self, address: u64, bits: u16, part: Part, text: &mut String) -> Option<()> {
        let unit_bytes = if bits & string::IS_LATIN1 == 0 { 2 } else { 1 };
        let start = address.checked_add(u64::from(part.start) * unit_bytes)?;
        let bytes = self.bytes(start, u64::from(part.length) * unit_bytes)?;
        if unit_bytes == 2 {
            let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
            text.push_str(&String::from_utf16_lossy(&units));
        } else if bytes.is_ascii() {
            // The thread stands still meanwhile, and a script can have megabytes.
            text.push_str(std::str::from_utf8(&bytes).ok()?);
        } else {
            text.extend(bytes.into_iter().map(char::from));
        }
        Some(())
    }
}

/// Some of a string's characters.
#[derive(Clone, Copy)]
struct Part {
    string: u64,
    start: u32,
    length: u32,
}
