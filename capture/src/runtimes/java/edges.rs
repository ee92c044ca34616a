//! How much of its frame a compiled method has, when it is stopped while entering or leaving.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

/// Between freeing its frame and returning, a method at most restores `rbp` and checks for a safepoint.
const MOST_LEAVING_INSTRUCTIONS: usize = 5;
pub const MOST_LEAVING_BYTES: usize = 32;

#[derive(Debug, PartialEq)]
pub struct PartialFrame {
    /// From the stack pointer to the return address.
    pub bytes: u64,
    /// If not, the caller's is still in the register.
    pub has_saved_frame_pointer: bool,
}

fn instructions(code: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::new(64, code, DecoderOptions::NONE).into_iter()
}

/// `code` is the rest of the prologue, and `frame_bytes` has the return address in it.
pub fn entering(code: &[u8], frame_bytes: u64) -> Option<PartialFrame> {
    let mut frame = PartialFrame { bytes: frame_bytes.checked_sub(8)?, has_saved_frame_pointer: true };
    for instruction in instructions(code) {
        match instruction.mnemonic() {
            Mnemonic::Push => {
                frame.bytes = frame.bytes.checked_sub(8)?;
                frame.has_saved_frame_pointer &= instruction.op0_register() != Register::RBP;
            }
            Mnemonic::Sub if instruction.op0_register() == Register::RSP => {
                frame.bytes = frame.bytes.checked_sub(instruction.try_immediate(1).ok()?)?;
            }
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Memory => {
                frame.has_saved_frame_pointer &= instruction.op1_register() != Register::RBP;
            }
            _ => {}
        }
    }
    Some(frame)
}

/// `None` unless the code returns with nothing more to free.
pub fn leaving(code: &[u8]) -> Option<PartialFrame> {
    let mut frame = PartialFrame { bytes: 0, has_saved_frame_pointer: false };
    for instruction in instructions(code).take(MOST_LEAVING_INSTRUCTIONS) {
        match instruction.mnemonic() {
            Mnemonic::Ret => return Some(frame),
            Mnemonic::Pop if instruction.op0_register() == Register::RBP => {
                frame = PartialFrame { bytes: 8, has_saved_frame_pointer: true };
            }
            Mnemonic::Mov if instruction.op0_register() != Register::RSP => {}
            Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Ja | Mnemonic::Jne => {}
            _ => return None,
        }
    }
    None
}

/// For a routine that keeps a frame pointer, while that is not its own yet or any more: how many bytes it has pushed.
pub fn outside_own_frame(code: &[u8]) -> Option<u64> {
    let next = instructions(code).next()?;
    match (next.mnemonic(), next.op0_register(), next.op1_register()) {
        (Mnemonic::Ret, ..) | (Mnemonic::Push, Register::RBP, _) => Some(0),
        (Mnemonic::Mov, Register::RBP, Register::RSP) => Some(8),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(bytes: u64, has_saved_frame_pointer: bool) -> Option<PartialFrame> {
        Some(PartialFrame { bytes, has_saved_frame_pointer })
    }

    #[test]
    fn a_prologue_has_made_what_is_not_still_to_come() {
        // mov %eax, -0x14000(%rsp); push %rbp; sub $0x20, %rsp
        let prologue = b"\x89\x84\x24\x00\xc0\xfe\xff\x55\x48\x83\xec\x20";
        let found = [0, 7, 8, 12].map(|at| entering(&prologue[at..], 0x30));
        assert_eq!(found, [frame(0, false), frame(0, false), frame(8, true), frame(0x28, true)]);
        // mov %rbp, 0x10(%rsp)
        assert_eq!(entering(b"\x48\x89\x6c\x24\x10", 0x20), frame(0x18, false));
    }

    #[test]
    fn an_epilogue_begins_once_the_frame_is_freed() {
        // add $0x20, %rsp; pop %rbp; cmp 0x28(%r15), %rsp; ja …; ret
        let epilogue = b"\x48\x83\xc4\x20\x5d\x49\x3b\x67\x28\x0f\x87\x01\0\0\0\xc3";
        let found = [0, 4, 5, 15].map(|at| leaving(&epilogue[at..]));
        assert_eq!(found, [None, frame(8, true), frame(0, false), frame(0, false)]);
    }
}
