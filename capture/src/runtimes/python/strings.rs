//! Reads Python's `str` and `bytes` objects.

use crate::runtimes::outside::Pages;

/// A longer name or path is garbage.
const MOST_CHARACTERS: u64 = 1 << 14;
/// The line table of a generated module can have megabytes.
const MOST_BYTES: u64 = 1 << 24;
/// The bits of a string's state, counted from the start of its kind, which is the width of a character in bytes.
const KIND_MASK: i32 = 0b111;
const COMPACT_BIT: i32 = 1 << 3;
const ASCII_BIT: i32 = 1 << 4;

#[derive(Clone, Copy)]
pub struct StringLayout {
    /// `length` in a `str`, and `ob_size` in a `bytes`
    pub length: u64,
    /// `ob_sval`
    pub bytes_data: u64,
    /// `PyASCIIObject.state`. It is `None` for Python 2, whose names are bytes.
    pub state: Option<u64>,
    pub kind_shift: u32,
    /// The size of `PyASCIIObject`
    pub ascii_data: u64,
    /// The size of `PyCompactUnicodeObject`
    pub wide_data: u64,
}

/// The contents of a `str` or `bytes`, and where they were found.
pub struct Contents {
    length_address: u64,
    length: u64,
    address: u64,
    encoding: Encoding,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    /// Each code point takes this many bytes.
    Fixed(usize),
}

impl Contents {
    pub fn of_bytes(object: u64, layout: &StringLayout, pages: &mut Pages) -> Option<Self> {
        let length = pages.field(object, layout.length)?;
        if length > MOST_BYTES {
            return None;
        }
        let address = object + layout.bytes_data;
        let bytes = pages.bytes(address, length as usize)?;
        Some(Self { length_address: object + layout.length, length, address, encoding: Encoding::Utf8, bytes })
    }

    pub fn of_text(object: u64, layout: &StringLayout, pages: &mut Pages) -> Option<Self> {
        let Some(state_offset) = layout.state else { return Self::of_bytes(object, layout, pages) };
        let length = pages.field(object, layout.length)?;
        let state = pages.int(object, state_offset)? >> layout.kind_shift;
        let width = (state & KIND_MASK) as usize;
        if length > MOST_CHARACTERS || !matches!(width, 1 | 2 | 4) {
            return None;
        }
        let address = if state & COMPACT_BIT == 0 {
            // An instance of a subclass has a pointer where the others have their characters.
            pages.field(object, layout.wide_data)?
        } else if state & ASCII_BIT != 0 {
            object + layout.ascii_data
        } else {
            object + layout.wide_data
        };
        let bytes = pages.bytes(address, length as usize * width)?;
        Some(Self { length_address: object + layout.length, length, address, encoding: Encoding::Fixed(width), bytes })
    }

    pub fn is_unchanged(&self, pages: &mut Pages) -> bool {
        pages.word(self.length_address) == Some(self.length) && pages.holds(self.address, &self.bytes)
    }

    pub fn text(&self) -> String {
        decode(&self.bytes, self.encoding)
    }
}

fn decode(bytes: &[u8], encoding: Encoding) -> String {
    let Encoding::Fixed(width) = encoding else { return String::from_utf8_lossy(bytes).into_owned() };
    let mut text = String::new();
    for unit in bytes.chunks_exact(width) {
        let mut code_point = [0; 4];
        code_point[..width].copy_from_slice(unit);
        text.push(char::from_u32(u32::from_le_bytes(code_point)).unwrap_or(char::REPLACEMENT_CHARACTER));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_string_is_decoded() {
        assert_eq!(decode(b"caf\xe9", Encoding::Fixed(1)), "café");
        assert_eq!(decode(b"a\0\xbb\x03", Encoding::Fixed(2)), "aλ");
        assert_eq!(decode(b"a\0\0\0\0\0\x02\0", Encoding::Fixed(4)), "a\u{20000}");
        assert_eq!(decode("café".as_bytes(), Encoding::Utf8), "café");
    }

    #[test]
    fn a_surrogate_is_replaced() {
        assert_eq!(decode(b"\xff\xdca\0", Encoding::Fixed(2)), "\u{fffd}a");
    }
}
