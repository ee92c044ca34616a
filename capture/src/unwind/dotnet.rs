//! Finds the callers that a walk by frame pointers skips in .NET's code on x86-64.
//!
//! Stubs, prologues and small methods have no frame, which the instructions ahead of them show. And a loop that was
//! optimised while it ran (on-stack replacement) has a frame that leads past its caller's.

use super::{AddressSpace, Stack};
use crate::model::{Location, Registers};
use crate::os::memory::Memory;
use foldhash::HashMap;
use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

/// The compiler gives a frame to any method that has a loop, or more than a few calls or branches.
const MOST_INSTRUCTIONS: usize = 100;
const READ_BYTES: usize = 256;
const MOST_CACHED: usize = 1 << 20;
const MOST_FRAME_BYTES: u64 = 1 << 20;

/// Where the way to the caller is, at one instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    /// At the frame pointer, as usual. It also stands for what is not known.
    Framed,
    /// The frame pointer is still the caller's, and the return address is this far above the stack pointer.
    Frameless { offset: u64 },
    /// The frame is this far above the stack pointer, but the frame pointer has not been set to it yet.
    FrameAt { offset: u64 },
}

/// What has been learnt of one process's code.
#[derive(Clone)]
pub struct Frames {
    pid: i32,
    layouts: HashMap<u64, Layout>,
    /// By return address: what [`patchpoint_counter_offset`] says of the call before it.
    patchpoints: HashMap<u64, Option<u64>>,
}

impl Frames {
    /// `None` unless the file is the runtime.
    pub fn of_mapped(pid: i32, path: &[u8]) -> Option<Self> {
        let is_runtime = path.strip_suffix(b" (deleted)").unwrap_or(path).ends_with(b"/libcoreclr.so");
        let frames = Self { pid, layouts: HashMap::default(), patchpoints: HashMap::default() };
        (is_runtime && cfg!(target_arch = "x86_64")).then_some(frames)
    }
}

/// For code with no unwind table. Gives the caller's registers, or `None` where the frame pointer leads to it anyway.
pub fn caller(space: &mut AddressSpace, frame: Registers, stack: &mut impl Stack) -> Option<Registers> {
    let caller = match layout_at(space, frame.program_counter)? {
        Layout::Frameless { offset } => {
            returning_from(frame.stack_pointer.checked_add(offset)?, frame.frame_pointer, stack)
        }
        Layout::FrameAt { offset } => leave_frame(frame.stack_pointer.checked_add(offset)?, stack),
        Layout::Framed => leave_replaced_frame(space, frame.frame_pointer?, stack),
    };
    caller.filter(|caller| may_return_to(space, caller.program_counter))
}

fn may_return_to(space: &AddressSpace, address: u64) -> bool {
    space.locate(address.wrapping_sub(1)) != Location::Unmapped || follows_call(space, address)
}

/// Whether a .NET process has a call just before an address. It maps code so often, and has so many mappings, that a list
/// of them which is read from time to time lacks some of its callers.
pub fn follows_call(space: &AddressSpace, address: u64) -> bool {
    const LONGEST_CALL_BYTES: usize = 8;
    if space.dotnet.is_none() {
        return false;
    }
    let code = read_code(space, address.wrapping_sub(LONGEST_CALL_BYTES as u64), LONGEST_CALL_BYTES);
    (0..code.len()).any(|start| {
        let instruction = Decoder::new(64, &code[start..], DecoderOptions::NONE).decode();
        instruction.mnemonic() == Mnemonic::Call && start + instruction.len() == LONGEST_CALL_BYTES
    })
}

fn returning_from(slot: u64, frame_pointer: Option<u64>, stack: &mut impl Stack) -> Option<Registers> {
    let program_counter = stack.word_at(slot)?;
    Some(Registers { program_counter, stack_pointer: slot.checked_add(8)?, frame_pointer, link_register: 0 })
}

fn leave_frame(frame: u64, stack: &mut impl Stack) -> Option<Registers> {
    returning_from(frame.checked_add(8)?, Some(stack.word_at(frame)?), stack)
}

/// The optimised loop's frame lies under that of the code which it replaced, and seems to return into that code. Both
/// have saved the same frame pointer, and the older one has the true return address.
fn leave_replaced_frame(space: &mut AddressSpace, frame: u64, stack: &mut impl Stack) -> Option<Registers> {
    let seeming = leave_frame(frame, stack)?;
    let lowest = seeming.stack_pointer.checked_add(patchpoint_before(space, seeming.program_counter)?)?;
    let saved = seeming.frame_pointer?;
    for older in (lowest.next_multiple_of(8)..saved.min(lowest.saturating_add(MOST_FRAME_BYTES))).step_by(8) {
        if stack.word_at(older)? == saved
            && let Some(caller) = leave_frame(older, stack)
            && may_return_to(space, caller.program_counter)
        {
            return Some(caller);
        }
    }
    None
}

fn layout_at(space: &mut AddressSpace, address: u64) -> Option<Layout> {
    if let Some(&layout) = space.dotnet.as_ref()?.layouts.get(&address) {
        return Some(layout);
    }
    let layout = find_layout(address, |address| read_code(space, address, READ_BYTES));
    let frames = space.dotnet.as_mut()?;
    if frames.layouts.len() >= MOST_CACHED {
        frames.layouts.clear();
        frames.patchpoints.clear();
    }
    frames.layouts.insert(address, layout);
    Some(layout)
}

fn patchpoint_before(space: &mut AddressSpace, return_address: u64) -> Option<u64> {
    const LONGEST_PATCHPOINT_BYTES: usize = 19;
    if let Some(&known) = space.dotnet.as_ref()?.patchpoints.get(&return_address) {
        return known;
    }
    let code = read_code(space, return_address.checked_sub(LONGEST_PATCHPOINT_BYTES as u64)?, LONGEST_PATCHPOINT_BYTES);
    let offset = patchpoint_counter_offset(&code);
    space.dotnet.as_mut()?.patchpoints.insert(return_address, offset);
    offset
}

/// Gives nothing of generated code if the process has ended, or may not be read.
fn read_code(space: &AddressSpace, address: u64, length: usize) -> Vec<u8> {
    match (space.code_at(address), &space.dotnet) {
        (Some(code), _) => code[..length.min(code.len())].into(),
        (None, Some(frames)) => Memory::of(frames.pid).read(address, length),
        (None, None) => Vec::new(),
    }
}

/// If the code ends in the call that replaces a running loop, how far under the frame pointer the loop's counter is.
///
/// ```text
/// jg   short onward
/// lea  rdi, [rbp - counter]
/// mov  esi, il_offset         ; or: xor esi, esi
/// call patchpoint
/// ```
fn patchpoint_counter_offset(code: &[u8]) -> Option<u64> {
    let start = match code {
        [start @ .., 0xbe, _, _, _, _, 0xe8, _, _, _, _] | [start @ .., 0x33, 0xf6, 0xe8, _, _, _, _] => start,
        _ => return None,
    };
    match *start {
        [.., 0x7f, _, 0x48, 0x8d, 0x7d, distance] => Some((distance as i8).unsigned_abs().into()),
        [.., 0x7f, _, 0x48, 0x8d, 0xbd, a, b, c, d] => Some(i32::from_le_bytes([a, b, c, d]).unsigned_abs().into()),
        _ => None,
    }
}

/// One way through the code ahead.
#[derive(Clone, Copy)]
struct Path {
    address: u64,
    /// How far the stack pointer has risen on the way.
    risen: i64,
}

/// Follows the code from an address until it returns, or shows that it has a frame. A method without one never touches
/// `rbp`.
fn find_layout(address: u64, read: impl Fn(u64) -> Vec<u8>) -> Layout {
    let mut paths = vec![Path { address, risen: 0 }];
    let mut instructions_left = MOST_INSTRUCTIONS;
    while let Some(Path { address, mut risen }) = paths.pop() {
        let code = read(address);
        let mut previous = Mnemonic::INVALID;
        for instruction in Decoder::with_ip(64, &code, address, DecoderOptions::NONE) {
            if instructions_left == 0 {
                return Layout::Framed;
            }
            instructions_left -= 1;
            if let Some(layout) = layout_shown_by(&instruction, previous, risen) {
                return layout;
            }
            risen += stack_rise(&instruction);
            previous = instruction.mnemonic();
            match instruction.flow_control() {
                FlowControl::Next | FlowControl::Call | FlowControl::IndirectCall => {}
                // It is taken if going straight on ends in a throw.
                FlowControl::ConditionalBranch => paths.push(Path { address: instruction.near_branch_target(), risen }),
                FlowControl::UnconditionalBranch => {
                    paths.push(Path { address: instruction.near_branch_target(), risen });
                    break;
                }
                _ => break,
            }
        }
    }
    Layout::Framed
}

fn layout_shown_by(instruction: &Instruction, previous: Mnemonic, risen: i64) -> Option<Layout> {
    let frameless = u64::try_from(risen).map_or(Layout::Framed, |offset| Layout::Frameless { offset });
    let frame_at =
        |distance: i64| u64::try_from(risen + distance).map_or(Layout::Framed, |offset| Layout::FrameAt { offset });
    let registers = [instruction.op0_register(), instruction.op1_register(), instruction.memory_base()];
    match (instruction.mnemonic(), registers) {
        (Mnemonic::Ret, _) | (Mnemonic::Push, [Register::RBP, ..]) => Some(frameless),
        (Mnemonic::Mov, [Register::RBP, Register::RSP, _]) => Some(frame_at(0)),
        (Mnemonic::Lea, [Register::RBP, _, Register::RSP]) => {
            Some(frame_at(instruction.memory_displacement64() as i32 as i64))
        }
        _ if registers.contains(&Register::RBP) => Some(Layout::Framed),
        // A `switch` adds up its target just before. Any other indirect jump leaves the method.
        (Mnemonic::Jmp, _) if instruction.flow_control() == FlowControl::IndirectBranch => {
            let may_be_switch =
                instruction.op0_kind() == OpKind::Register && matches!(previous, Mnemonic::Add | Mnemonic::INVALID);
            Some(if may_be_switch { Layout::Framed } else { frameless })
        }
        (Mnemonic::Add | Mnemonic::Sub, [Register::RSP, ..]) if instruction.try_immediate(1).is_ok() => None,
        (_, [Register::RSP, ..]) => Some(Layout::Framed),
        _ => None,
    }
}

fn stack_rise(instruction: &Instruction) -> i64 {
    match (instruction.mnemonic(), instruction.op0_register()) {
        (Mnemonic::Push, _) => -8,
        (Mnemonic::Pop, _) => 8,
        (Mnemonic::Add, Register::RSP) => instruction.immediate(1) as i64,
        (Mnemonic::Sub, Register::RSP) => -(instruction.immediate(1) as i64),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn layout_of(code: &[u8], offset: u64) -> Layout {
        find_layout(offset, |address| code.get(address as usize..).unwrap_or_default().into())
    }

    #[test]
    fn the_code_ahead_shows_where_the_return_address_is() {
        // push rbp; push rbx; sub rsp, 8; lea rbp, [rsp + 16]; call; add rsp, 8; pop rbx; pop rbp; ret
        let framed = b"\x55\x53\x48\x83\xec\x08\x48\x8d\x6c\x24\x10\xe8\0\0\0\0\x48\x83\xc4\x08\x5b\x5d\xc3";
        assert_eq!(layout_of(framed, 0), Layout::Frameless { offset: 0 });
        assert_eq!(layout_of(framed, 2), Layout::FrameAt { offset: 8 });
        assert_eq!(layout_of(framed, 16), Layout::Framed);
        assert_eq!(layout_of(framed, 22), Layout::Frameless { offset: 0 });
        // push rax; call; jne +6; call; int3; add rsp, 8; ret
        let small = b"\x50\xe8\0\0\0\0\x75\x06\xe8\0\0\0\0\xcc\x48\x83\xc4\x08\xc3";
        assert_eq!(layout_of(small, 6), Layout::Frameless { offset: 8 });
        // A stub's jmp [rip], a switch's add rax, rcx; jmp rax, and an endless loop.
        assert_eq!(layout_of(b"\xff\x25\0\0\0\0", 0), Layout::Frameless { offset: 0 });
        assert_eq!(layout_of(b"\x48\x03\xc1\xff\xe0", 0), Layout::Framed);
        assert_eq!(layout_of(b"\xeb\xfe", 0), Layout::Framed);
    }

    #[test]
    fn any_bytes_give_some_layout() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let code: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(64).collect();
            layout_of(&code, 0);
            patchpoint_counter_offset(&code);
        }
    }
}
