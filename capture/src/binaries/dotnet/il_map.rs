//! Which of a method's IL instructions each part of its machine code came from.

use std::ops::Range;

/// This and the offsets above it stand for an epilogue, a prologue, and code of no instruction.
pub const FIRST_SPECIAL_OFFSET: u32 = 0xffff_fffd;
const NO_MAPPING: u32 = 0xffff_ffff;

/// Where some machine code came from. A span runs from the IL offset that it is mapped to, up to the next that any code is.
#[derive(Debug, PartialEq)]
pub enum InIl {
    /// `previous` is the IL offset at which the span before this one starts.
    Span { span: Range<u32>, previous: Option<u32> },
    /// The compiler added it between the code of two spans, as it does to count the turns of a loop; or it has lost the
    /// place of a statement. `previous` is the IL offset at which the span before `after` starts.
    Between { before: Range<u32>, after: Range<u32>, previous: Option<u32> },
}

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

    /// `None` in a prologue or an epilogue.
    pub fn find(&self, native_offset: u32) -> Option<InIl> {
        let count = self.boundaries.partition_point(|boundary| boundary.native_offset <= native_offset);
        let index = count.checked_sub(1)?;
        if self.boundaries[index].il_offset != NO_MAPPING {
            let span = self.span_at(index)?;
            return Some(InIl::Span { previous: self.start_before(span.start), span });
        }
        let before = self.span_at(index.checked_sub(1)?)?;
        let after = self.span_at(index + 1)?;
        Some(InIl::Between { before, previous: self.start_before(after.start), after })
    }

    fn start_before(&self, il_offset: u32) -> Option<u32> {
        self.boundaries.iter().map(|boundary| boundary.il_offset).filter(|&offset| offset < il_offset).max()
    }

    fn span_at(&self, index: usize) -> Option<Range<u32>> {
        let start = self.boundaries.get(index)?.il_offset;
        let later = self.boundaries.iter().map(|boundary| boundary.il_offset).filter(|&offset| offset > start);
        (start < FIRST_SPECIAL_OFFSET).then(|| start..later.min().unwrap_or(FIRST_SPECIAL_OFFSET))
    }
}
