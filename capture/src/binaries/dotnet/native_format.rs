//! The numbers, sparse arrays and hash tables in which a ReadyToRun image keeps its indexes.

use emberline_shared::formats::binary::Reader;

const ELEMENTS_A_BLOCK: u32 = 16;

/// A number, and how many bits it has. The ones at the low end of its first byte say how many more bytes follow.
fn number(reader: &mut Reader) -> Option<(u32, u32)> {
    let first = reader.u8()?;
    let more_bytes = first.trailing_ones();
    if more_bytes >= 4 {
        return Some((reader.u32()?, 32));
    }
    let mut bits = u32::from(first);
    for place in 1..=more_bytes {
        bits |= u32::from(reader.u8()?) << (8 * place);
    }
    Some((bits >> (more_bytes + 1), 7 * (more_bytes + 1)))
}

pub fn unsigned(reader: &mut Reader) -> Option<u32> {
    Some(number(reader)?.0)
}

fn signed(reader: &mut Reader) -> Option<i32> {
    let (value, bit_count) = number(reader)?;
    Some((value << (32 - bit_count)) as i32 >> (32 - bit_count))
}

/// Both arrays and hash tables start with a list of offsets, which count from that list's start.
struct Offsets<'a> {
    list: Reader<'a>,
    /// Each takes two to this power bytes.
    width_log2: u32,
}

impl<'a> Offsets<'a> {
    fn follow(&self, index: u32) -> Option<Reader<'a>> {
        let mut reader = self.list.clone();
        reader.offset += (index as usize) << self.width_log2;
        let offset = match self.width_log2 {
            0 => reader.u8()?.into(),
            1 => reader.u16()?.into(),
            _ => reader.u32()?,
        };
        reader.offset = self.list.offset + offset as usize;
        Some(reader)
    }
}

/// Each block of sixteen elements is a binary tree, in which those that are absent take no room.
pub struct SparseArray<'a> {
    blocks: Offsets<'a>,
    pub length: u32,
}

impl<'a> SparseArray<'a> {
    pub fn at(mut reader: Reader<'a>) -> Option<Self> {
        let header = unsigned(&mut reader)?;
        Some(Self { blocks: Offsets { list: reader, width_log2: header & 3 }, length: header >> 2 })
    }

    pub fn get(&self, index: u32) -> Option<Reader<'a>> {
        const HAS_LOWER_HALF: u32 = 1;
        const HAS_UPPER_HALF: u32 = 2;
        if index >= self.length {
            return None;
        }
        let mut reader = self.blocks.follow(index / ELEMENTS_A_BLOCK)?;
        for bit in [8, 4, 2, 1] {
            let node_offset = reader.offset;
            let node = unsigned(&mut reader)?;
            if node & (HAS_LOWER_HALF | HAS_UPPER_HALF) == 0 {
                // The only element below a node follows it at once.
                return (node >> 2 == index % ELEMENTS_A_BLOCK).then_some(reader);
            }
            let half = if index & bit == 0 { HAS_LOWER_HALF } else { HAS_UPPER_HALF };
            if node & half == 0 {
                return None;
            }
            if half == HAS_UPPER_HALF {
                reader.offset = node_offset + (node >> 2) as usize;
            }
        }
        Some(reader)
    }
}

/// Every value of a hash table. Its buckets lie one after another, so they are read as one list.
pub fn hash_table_values(mut reader: Reader) -> Option<Vec<Reader>> {
    let header = u32::from(reader.u8()?);
    let buckets = Offsets { list: reader, width_log2: header & 3 };
    let end = buckets.follow(1u32.checked_shl(header >> 2)?)?.offset;
    let mut entries = buckets.follow(0)?;
    let mut values = Vec::new();
    while entries.offset < end {
        let _hash = entries.u8()?;
        let mut value = entries.clone();
        value.offset = value.offset.checked_add_signed(signed(&mut entries)? as isize)?;
        values.push(value);
    }
    Some(values)
}

/// Reads numbers in groups of three bits, highest first. Each is in half a byte, whose top bit says that more follow.
pub struct Nibbles<'a> {
    /// At the first byte of which nothing has been read.
    pub bytes: Reader<'a>,
    upper_half: Option<u8>,
}

impl<'a> Nibbles<'a> {
    pub fn at(bytes: Reader<'a>) -> Self {
        Self { bytes, upper_half: None }
    }

    fn nibble(&mut self) -> Option<u8> {
        if let Some(nibble) = self.upper_half.take() {
            return Some(nibble);
        }
        let byte = self.bytes.u8()?;
        self.upper_half = Some(byte >> 4);
        Some(byte & 0xf)
    }

    pub fn number(&mut self) -> Option<u32> {
        let mut value = 0;
        loop {
            let nibble = self.nibble()?;
            value = value << 3 | u32::from(nibble & 7);
            if nibble & 8 == 0 {
                return Some(value);
            }
        }
    }
}
