//! Which of a method's IL instructions each part of its machine code came from.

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

    /// `None` for code that the compiler added, such as a prologue.
    pub fn il_offset(&self, native_offset: u32) -> Option<u32> {
        let count = self.boundaries.partition_point(|boundary| boundary.native_offset <= native_offset);
        let il_offset = self.boundaries[..count].last()?.il_offset;
        (il_offset < FIRST_SPECIAL_OFFSET).then_some(il_offset)
    }
}
