//! Walks the fields of a protocol buffer without its schema, to tell what it is or to read it a part at a time.

use super::binary::Reader;
use prost::Message;

#[derive(Clone, Copy, PartialEq)]
pub enum Wire {
    Varint,
    Fixed,
    /// A message, a string or a packed list.
    Bytes,
}

pub struct Field<'a> {
    pub number: u32,
    pub wire: Wire,
    pub offset: usize,
    /// Of a varint; otherwise the number of bytes.
    pub value: u64,
    pub bytes: &'a [u8],
}

/// An error is the offset of a field that is none, or runs past the end. Nothing follows it.
pub fn fields(bytes: &[u8]) -> impl Iterator<Item = Result<Field<'_>, usize>> {
    let mut reader = Reader::at(bytes, 0);
    std::iter::from_fn(move || {
        let offset = reader.offset;
        if offset >= bytes.len() {
            return None;
        }
        let field = next_field(&mut reader);
        if field.is_none() {
            reader.offset = bytes.len();
        }
        Some(field.ok_or(offset))
    })
}

/// The contents of the fields of one number that hold bytes, up to any damage.
pub fn nested(bytes: &[u8], number: u32) -> impl Iterator<Item = &[u8]> {
    let wanted = fields(bytes).flatten().filter(move |field| field.number == number && field.wire == Wire::Bytes);
    wanted.map(|field| field.bytes)
}

fn next_field<'a>(reader: &mut Reader<'a>) -> Option<Field<'a>> {
    let offset = reader.offset;
    let key = reader.varint()?;
    let (wire, value) = match key & 7 {
        0 => (Wire::Varint, reader.varint()?),
        1 => (Wire::Fixed, 8),
        2 => (Wire::Bytes, reader.varint()?),
        5 => (Wire::Fixed, 4),
        _ => return None,
    };
    let bytes = if wire == Wire::Varint { &[] } else { reader.take(value)? };
    let number = u32::try_from(key >> 3).ok().filter(|&number| number > 0)?;
    Some(Field { number, wire, offset, value, bytes })
}

impl Field<'_> {
    pub fn decode<M: Message + Default>(&self) -> Result<M, String> {
        M::decode(self.bytes).map_err(|_| self.complaint("is no valid message"))
    }

    pub fn complaint(&self, what: &str) -> String {
        format!("the entry at byte {} {what}", self.offset)
    }
}
