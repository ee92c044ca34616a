//! HotSpot's streams of small numbers. See its `unsigned5.hpp` and `compressedStream.cpp`.

use emberline_shared::formats::binary::Reader;

/// From this release on, no byte of a number is zero.
const FIRST_RELEASE_WITHOUT_ZEROS: u64 = 20;
/// A byte from here up says that more follow.
const FIRST_HIGH_BYTE: u8 = 192;
const BITS_OF_A_HIGH_BYTE: u32 = 6;
const MOST_BYTES: u32 = 5;
/// In a table of lines, this says that the two steps do not fit one byte.
const LONG_STEPS: u8 = 0xff;

pub struct Stream<'a> {
    bytes: Reader<'a>,
    least_byte: u8,
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8], release: u64) -> Self {
        Self { bytes: Reader::at(bytes, 0), least_byte: u8::from(release >= FIRST_RELEASE_WITHOUT_ZEROS) }
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for index in 0..MOST_BYTES {
            let byte = self.bytes.u8()?;
            sum = sum.wrapping_add(u32::from(byte.checked_sub(self.least_byte)?) << (BITS_OF_A_HIGH_BYTE * index));
            if byte < FIRST_HIGH_BYTE {
                break;
            }
        }
        Some(sum)
    }

    fn signed(&mut self) -> Option<i32> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i32 ^ -((zigzag & 1) as i32))
    }

    /// Reads a method's table of lines, in the order of the bytecodes.
    pub fn lines(mut self) -> Option<Vec<LineStart>> {
        let mut start = LineStart { bytecode: 0, line: 0 };
        let mut starts = Vec::new();
        loop {
            let (bytecodes, lines) = match self.bytes.u8()? {
                0 => break,
                LONG_STEPS => (self.signed()?, self.signed()?),
                steps => (i32::from(steps >> 3), i32::from(steps & 7)),
            };
            start.bytecode = start.bytecode.checked_add_signed(bytecodes)?;
            start.line = start.line.checked_add_signed(lines)?;
            starts.push(start);
        }
        starts.sort();
        Some(starts)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineStart {
    pub bytecode: u32,
    pub line: u32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_in_both_encodings() {
        assert_eq!(Stream::new(&[191], 17).unsigned(), Some(191));
        assert_eq!(Stream::new(&[200, 3], 17).unsigned(), Some(200 + 3 * 64));
        assert_eq!(Stream::new(&[200, 3], 21).unsigned(), Some(199 + 2 * 64));
        assert_eq!(Stream::new(&[0], 21).unsigned(), None);
    }

    #[test]
    fn lines_can_step_back() {
        let lines = Stream::new(&[0xff, 0, 80, 4 << 3 | 2, 0xff, 20, 3, 0], 17).lines().unwrap();
        assert_eq!(Vec::from_iter(lines.iter().map(|at| (at.bytecode, at.line))), [(0, 40), (4, 42), (14, 40)]);
    }

    #[test]
    fn any_bytes_are_read_or_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let mut bytes = vec![0; random.usize(..40)];
            random.fill(&mut bytes);
            bytes.push(0);
            assert!(Stream::new(&bytes, random.u64(8..30)).lines().is_none_or(|lines| lines.is_sorted()));
        }
    }
}
