//! Reads the few kinds of Ruby object that name a frame. Each function gives `None` for an object of another kind.

use super::layout::{ClassLayout, Layout};
use crate::runtimes::outside::Pages;

pub const WORD_BYTES: u64 = 8;

/// An object starts with its flags, whose lowest bits are its type.
const TYPE_MASK: u64 = 0x1f;
const CLASS_TYPE: u64 = 0x02;
const MODULE_TYPE: u64 = 0x03;
const STRING_TYPE: u64 = 0x05;
const ARRAY_TYPE: u64 = 0x07;
const INTERNAL_TYPE: u64 = 0x1a;
const INTERNAL_KIND_SHIFT: u32 = 12;
const INTERNAL_KIND_MASK: u64 = 0xf;

/// What follows the flags and the class: a length, or the contents of a small array or of an old, small string.
const PAYLOAD: u64 = 16;
const STRING_IS_APART_FLAG: u64 = 1 << 13;
const STRING_LENGTH_SHIFT: u32 = 14;
const STRING_LENGTH_MASK: u64 = 0x1f;
/// The bytes of a string, or the pointer to them.
const STRING_DATA: u64 = 24;
/// A longer name or path is garbage.
const MOST_STRING_BYTES: u64 = 1 << 14;
const ARRAY_IS_INSIDE_FLAG: u64 = 1 << 13;
const ARRAY_LENGTH_SHIFT: u32 = 15;
const ARRAY_LENGTH_MASK: u64 = 0x7f;
const ARRAY_POINTER: u64 = 32;

/// The kinds of `imemo`, the objects that only the interpreter sees.
#[derive(Clone, Copy)]
pub enum Internal {
    SpecialVariables = 2,
    MethodEntry = 6,
    Instructions = 7,
}

/// Where the bytes of a string are.
#[derive(Clone, Copy)]
pub struct Text {
    address: u64,
    length: usize,
}

impl Text {
    pub fn of(string: u64, layout: &Layout, pages: &mut Pages) -> Option<Self> {
        let flags = flags_if(STRING_TYPE, string, pages)?;
        let is_apart = flags & STRING_IS_APART_FLAG != 0;
        if !is_apart && layout.has_length_in_flags {
            let length = (flags >> STRING_LENGTH_SHIFT) & STRING_LENGTH_MASK;
            return Some(Self { address: string + PAYLOAD, length: length as usize });
        }
        let length = pages.field(string, PAYLOAD)?;
        let address = if is_apart { pages.field(string, STRING_DATA)? } else { string + STRING_DATA };
        (length <= MOST_STRING_BYTES).then_some(Self { address, length: length as usize })
    }

    pub fn read(self, pages: &mut Pages) -> Option<Vec<u8>> {
        pages.bytes(self.address, self.length)
    }

    pub fn is(self, bytes: &[u8], pages: &mut Pages) -> bool {
        self.length == bytes.len() && pages.holds(self.address, bytes)
    }
}

/// The named class or module that a method belongs to.
#[derive(Clone, Copy)]
pub struct Owner {
    pub name: Text,
    /// What Ruby writes between that name and the method's.
    pub separator: char,
}

impl Owner {
    /// Gives `None` for a class that has no name, and for a method of one ordinary object.
    pub fn of(class: u64, classes: &ClassLayout, layout: &Layout, pages: &mut Pages) -> Option<Self> {
        let is_singleton = flags_if(CLASS_TYPE, class, pages).is_some_and(|flags| flags & classes.singleton_flag != 0);
        let named = if is_singleton { pages.field(class, classes.attached)? } else { class };
        flags_if(CLASS_TYPE, named, pages).or_else(|| flags_if(MODULE_TYPE, named, pages))?;
        let name = Text::of(pages.field(named, classes.name)?, layout, pages)?;
        Some(Self { name, separator: if is_singleton { '.' } else { '#' } })
    }
}

pub fn element(array: u64, index: u64, pages: &mut Pages) -> Option<u64> {
    let flags = flags_if(ARRAY_TYPE, array, pages)?;
    let is_inside = flags & ARRAY_IS_INSIDE_FLAG != 0;
    let length =
        if is_inside { (flags >> ARRAY_LENGTH_SHIFT) & ARRAY_LENGTH_MASK } else { pages.field(array, PAYLOAD)? };
    if index >= length {
        return None;
    }
    let elements = if is_inside { array + PAYLOAD } else { pages.field(array, ARRAY_POINTER)? };
    pages.field(elements, index.checked_mul(WORD_BYTES)?)
}

pub fn is_internal(kind: Internal, object: u64, pages: &mut Pages) -> bool {
    flags_if(INTERNAL_TYPE, object, pages)
        .is_some_and(|flags| (flags >> INTERNAL_KIND_SHIFT) & INTERNAL_KIND_MASK == kind as u64)
}

fn flags_if(wanted_type: u64, object: u64, pages: &mut Pages) -> Option<u64> {
    // A value with any low bit set is no pointer, but a small integer or the like.
    if !object.is_multiple_of(WORD_BYTES) {
        return None;
    }
    pages.word(object).filter(|flags| flags & TYPE_MASK == wanted_type)
}
