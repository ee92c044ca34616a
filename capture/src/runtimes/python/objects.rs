//! Reads Python's dictionaries and the names of its types. The offsets are those of builds with the global lock.

use super::interpreter::Interpreter;
use super::strings::Contents;
use crate::runtimes::outside::Pages;
use foldhash::HashMap;

/// `ma_used` and `ma_keys`
pub const SIZE_OF_DICTIONARY: u64 = 16;
const KEYS_OF_DICTIONARY: u64 = 32;
const MOST_ENTRIES: u64 = 1 << 20;
/// A longer name is of no type that is looked for.
const MOST_NAME_BYTES: u64 = 32;
const MOST_KNOWN_TYPES: usize = 4096;

#[derive(Default)]
pub struct Types {
    names: HashMap<u64, Vec<u8>>,
}

impl Types {
    /// The name of an object's type.
    pub fn name_of(&mut self, object: u64, interpreter: &Interpreter, pages: &mut Pages) -> Option<&[u8]> {
        let layout = &interpreter.layout.code;
        let object_type = pages.field(object, layout.object_type)?;
        if !self.names.contains_key(&object_type) {
            let start = pages.field(object_type, layout.type_name)?;
            let name = (0..MOST_NAME_BYTES).map_while(|offset| pages.byte(start, offset).filter(|&byte| byte != 0));
            let name = name.collect();
            if self.names.len() == MOST_KNOWN_TYPES {
                self.names.clear();
            }
            self.names.insert(object_type, name);
        }
        self.names.get(&object_type).map(Vec::as_slice)
    }
}

/// Where the keys and values of a dictionary are, which each entry ends with.
struct Entries {
    first: u64,
    count: u64,
    bytes_each: u64,
}

/// The value under a key, in a dictionary that is no instance's.
pub fn look_up(dictionary: u64, key: &str, interpreter: &Interpreter, pages: &mut Pages) -> Option<u64> {
    let strings = &interpreter.layout.strings;
    let entries = entries_of(pages.field(dictionary, KEYS_OF_DICTIONARY)?, interpreter, pages)?;
    for index in 1..=entries.count.min(MOST_ENTRIES) {
        let end = entries.first.checked_add(index * entries.bytes_each)?;
        let found = pages.word(end - 16)?;
        if pages.field(found, strings.length) == Some(key.len() as u64)
            && Contents::of_text(found, strings, pages).is_some_and(|text| text.bytes == key.as_bytes())
        {
            return pages.word(end - 8);
        }
    }
    None
}

/// `keys` is a `PyDictKeysObject`, in which the entries follow a table of indexes.
fn entries_of(keys: u64, interpreter: &Interpreter, pages: &mut Pages) -> Option<Entries> {
    if interpreter.version.minor >= 11 {
        let index_bytes = 1u64.checked_shl(pages.byte(keys, 9)?.into())?;
        // Where all keys are strings, an entry has no hash.
        let bytes_each = if pages.byte(keys, 10)? == 0 { 24 } else { 16 };
        return Some(Entries {
            first: (keys + 32).checked_add(index_bytes)?,
            count: pages.field(keys, 24)?,
            bytes_each,
        });
    }
    let slots = pages.field(keys, 8)?;
    let index_bytes = match slots {
        0..=0xff => slots,
        0x100..=0xffff => 2 * slots,
        _ => slots.checked_mul(4)?,
    };
    Some(Entries { first: (keys + 40).checked_add(index_bytes)?, count: pages.field(keys, 32)?, bytes_each: 24 })
}
