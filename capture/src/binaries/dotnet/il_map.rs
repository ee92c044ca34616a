//! Which of a method's IL instructions each part of its machine code came from.

use std::ops::Range;

/// This and the offsets above it stand for an epilogue, a prologue, and code of no instruction.
pub const FIRST_SPECIAL_OFFSET: u32 = 0xffff_fffd;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Boundary {
    pub native_offset: u32,
    pub il_offset: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct IlMap {
    /// By native offset.
    boundaries: Vec<Boundary>,
}

impl IlMap {
    pub fn new(mut boundaries: Vec<Boundary>) -> Self {
        // Of several at one place, all but the last have no code. A real offset says more than a special one.
        boundaries.sort_by_key(|boundary| (boundary.native_offset, boundary.il_offset as i32));
        Self { boundaries }
    }

    /// From the instruction that the code is mapped to, up to the next that any code is. `None` for code that the compiler
    /// added, such as a prologue.
    pub fn il_span(&self, native_offset: u32) -> Option<Range<u32>> {
        let count = self.boundaries.partition_point(|boundary| boundary.native_offset <= native_offset);
        let start = self.boundaries[..count].last()?.il_offset;
        let later = self.boundaries.iter().map(|boundary| boundary.il_offset).filter(|&offset| offset > start);
        (start < FIRST_SPECIAL_OFFSET).then(|| start..later.min().unwrap_or(FIRST_SPECIAL_OFFSET))
    }
}
