//! Optimised code allocates in line. Where it runs out of room, it jumps to a call at the function's end, and back.
//!
//! V8 gives that call no position, so it would pass for a part of whatever comes before it.

use iced_x86::{Decoder, DecoderOptions, FlowControl};

/// `mov $size, %edx` and the call.
pub const BYTES_BEFORE: u64 = 10;
/// Registers are reloaded before the jump back.
pub const MOST_BYTES_AFTER: u64 = 256;
/// Taking the room has no position either. The writing of the object, which has, begins no further on than this.
pub const MOST_TAKING_BYTES: u64 = 26;

/// Where the function goes on, if that is such a call. `code` starts [`BYTES_BEFORE`] the return address.
pub fn resumption(code: &[u8], return_address: u64) -> Option<u64> {
    let (before, after) = code.split_at_checked(BYTES_BEFORE as usize)?;
    let has_fixed_size = matches!(before, [0xba, _, _, _, _, 0xe8, ..]);
    // `lea -1(%rax), %register`, which takes the tag off the result.
    let is_untagged = matches!(after, [0x48 | 0x4c, 0x8d, operands, 0xff, ..] if operands & 0b1100_0111 == 0x40);
    if !has_fixed_size && !is_untagged {
        return None;
    }
    let mut instructions = Decoder::with_ip(64, after, return_address, DecoderOptions::NONE).into_iter();
    let jump = instructions.find(|instruction| instruction.flow_control() != FlowControl::Next)?;
    let leads_back =
        jump.flow_control() == FlowControl::UnconditionalBranch && jump.near_branch_target() < return_address;
    leads_back.then(|| jump.near_branch_target())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_call_that_allocates_and_jumps_back_is_moved() {
        let call = b"\xba\x50\x03\0\0\xe8\0\0\0\0";
        // A move, then a jump of -0x100 or a return.
        assert_eq!(resumption(&[call, &b"\x4c\x8b\x45\xd0\xe9\0\xff\xff\xff"[..]].concat(), 0x1000), Some(0xf09));
        assert_eq!(resumption(&[call, &b"\x4c\x8b\x45\xd0\xc3"[..]].concat(), 0x1000), None);
        assert_eq!(resumption(b"\x90\x90\x90\x90\x90\xe8\0\0\0\0\xe9\0\xff\xff\xff", 0x1000), None);
    }
}
