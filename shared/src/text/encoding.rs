//! Reads text as editors and shells save it.

use std::borrow::Cow;

/// Gives UTF-8 without a byte-order mark. UTF-16 is told by its mark or its zero bytes.
/// Other bytes pass through unchecked.
pub fn to_utf8(bytes: &[u8]) -> Cow<'_, [u8]> {
    let from_utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = bytes.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
        let chars = char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER));
        Cow::Owned(chars.collect::<String>().into_bytes())
    };
    match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.into(),
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes),
        [9..=126, 0, 9..=126, 0, 9..=126, 0, ..] => from_utf16(bytes, u16::from_le_bytes),
        [0, 9..=126, 0, 9..=126, 0, 9..=126, ..] => from_utf16(bytes, u16::from_be_bytes),
        _ => bytes.into(),
    }
}

/// Reads UTF-8, taking any byte that is not UTF-8 as Latin-1, so that distinct names stay distinct.
pub fn lenient(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = std::str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|&byte| char::from(byte)));
    }
    text.into()
}

/// Whether the bytes could be text in one of the encodings above.
pub fn is_text(bytes: &[u8]) -> bool {
    !to_utf8(&bytes[..bytes.len().min(8192)]).contains(&0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_text() {
        let text = "int café = 1;\n";
        let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [
            [b"\xef\xbb\xbf", text.as_bytes()].concat(),
            [b"\xff\xfe", &little[..]].concat(),
            [b"\xfe\xff", &big[..]].concat(),
            little,
            big,
            b"int caf\xe9 = 1;\n".to_vec(),
        ] {
            assert!(is_text(&bytes));
            assert_eq!(lenient(&to_utf8(&bytes)), text);
        }
        assert!(!is_text(b"\x7fELF\x02\x01\x01\0\0\0"));
    }
}
