//! Makes the unwind tables of aarch64 code that signs its return addresses readable for framehop.
//!
//! Such code has the instruction `DW_CFA_AARCH64_negate_ra_state`. framehop does not tell gimli which CPU a table is
//! for, so gimli refuses the instruction, and the function is unwound by a guess. The unwinder strips every return
//! address, signed or not, so the instruction can be replaced by one that does nothing.

use gimli::{BaseAddresses, CallFrameInstruction, DebugFrame, EhFrame, EndianSlice, LittleEndian};
use gimli::{UnwindSection, Vendor, constants};
use std::ops::Range;

/// An entry starts with its length, and where its common part is.
const LENGTH_BYTES: usize = 4;
const HEADER_BYTES: usize = 8;

type Reader<'a> = EndianSlice<'a, LittleEndian>;

#[derive(Clone, Copy)]
pub enum Table {
    EhFrame,
    DebugFrame,
}

/// A copy of a table without the instruction, or `None` if it has none.
pub fn without_signing(table: Table, original: &[u8]) -> Option<Vec<u8>> {
    let mut copy = None;
    for entry in entries(original) {
        let mut left = table.signings(original, entry.start).unwrap_or(0);
        for at in entry.start + HEADER_BYTES..entry.end {
            if left == 0 {
                break;
            }
            if original[at] != constants::DW_CFA_AARCH64_negate_ra_state.0 {
                continue;
            }
            // gimli does not say where an instruction is, and an operand can have the same value. So each such byte is
            // tried, and put back unless the entry then has one signing less.
            let bytes = copy.get_or_insert_with(|| original.to_vec());
            bytes[at] = constants::DW_CFA_nop.0;
            if table.signings(bytes, entry.start) == Some(left - 1) {
                left -= 1;
            } else {
                bytes[at] = original[at];
            }
        }
    }
    copy
}

fn entries(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let entry_at = |start: usize| {
        let length = u32::from_le_bytes(*bytes.get(start..)?.first_chunk()?);
        let end = start + LENGTH_BYTES + length as usize;
        (end <= bytes.len()).then_some(start..end)
    };
    std::iter::successors(entry_at(0), move |entry| entry_at(entry.end))
}

impl Table {
    /// How often a function's entry has the instruction. `None` for any other entry, and for a damaged one.
    fn signings(self, bytes: &[u8], offset: usize) -> Option<usize> {
        match self {
            Self::EhFrame => {
                let mut section = EhFrame::new(bytes, LittleEndian);
                section.set_vendor(Vendor::AArch64);
                count_signings(&section, offset)
            }
            Self::DebugFrame => {
                let mut section = DebugFrame::new(bytes, LittleEndian);
                section.set_vendor(Vendor::AArch64);
                count_signings(&section, offset)
            }
        }
    }
}

fn count_signings<'a, S: UnwindSection<Reader<'a>>>(section: &S, offset: usize) -> Option<usize> {
    let bases = BaseAddresses::default().set_eh_frame(0);
    let entry = section.fde_from_offset(&bases, offset.into(), S::cie_from_offset).ok()?;
    let mut instructions = entry.instructions(section, &bases);
    let mut count = 0;
    while let Some(instruction) = instructions.next().ok()? {
        count += usize::from(matches!(instruction, CallFrameInstruction::NegateRaState));
    }
    Some(count)
}

#[cfg(test)]
mod tests {
    use super::*;
    use framehop::aarch64::{CacheAarch64, UnwindRegsAarch64, UnwinderAarch64};
    use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder};

    /// The table of a function of 0x2d bytes at 0x1000, which signs its return address and keeps no frame pointer:
    /// `paciasp; str x30, [sp, #-16]!`.
    const TABLE: &[u8] = b"\x10\0\0\0\0\0\0\0\x01zR\0\x04\x78\x1e\x01\x03\x0c\x1f\0\
        \x14\0\0\0\x18\0\0\0\0\x10\0\0\x2d\0\0\0\0\x41\x2d\x41\x0e\x10\x9e\x02";

    fn caller(table: Vec<u8>) -> Option<u64> {
        let sections = ExplicitModuleSectionInfo {
            eh_frame_svma: Some(0..table.len() as u64),
            eh_frame: Some(table),
            ..Default::default()
        };
        let mut unwinder = UnwinderAarch64::<Vec<u8>>::new();
        unwinder.add_module(Module::new(String::new(), 0x1000..0x2000, 0, sections));
        let mut registers = UnwindRegsAarch64::new(0x1004, 0x8000, 0);
        let mut read = |address| if address == 0x8000 { Ok(0x1234) } else { Err(()) };
        let frame = FrameAddress::InstructionPointer(0x1010);
        unwinder.unwind_frame(frame, &mut registers, &mut CacheAarch64::new(), &mut read).ok()?
    }

    #[test]
    fn framehop_finds_the_caller_only_once_the_signing_is_gone() {
        assert_ne!(caller(TABLE.into()), Some(0x1234));
        let mended = without_signing(Table::EhFrame, TABLE).unwrap();
        assert_eq!(without_signing(Table::EhFrame, &mended), None);
        assert_eq!(caller(mended), Some(0x1234));
    }
}
