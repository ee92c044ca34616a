//! Writes the machine code that leads a hooked function to the sampler. `preload/allocations/hooks.rs` installs it.
//!
//! ```text
//! function:  jmp entry              in place of its first instructions
//! hook:      original, shape        two words
//! entry:     lea r9, [hook]; jmp [handler]
//! original:  those instructions; jmp to the one after them
//! ```

use super::allocators;
use super::message::{Action, Shape};
use crate::backend::running::loaded_files;
use crate::binaries::{Binaries, Binary, Loaded};
use crate::os::process;
use emberline_shared::profile::{Caveat, CaveatKind};
use emberline_shared::text::base_name;
use foldhash::HashMap;
use iced_x86::{BlockEncoder, BlockEncoderOptions, Code, Decoder, DecoderOptions, FlowControl, Instruction};
use iced_x86::{InstructionBlock, MemoryOperand, Register};
use std::ops::Range;
use std::sync::Arc;

const JUMP_BYTES: u64 = 5;
const JUMP_OPCODE: u64 = 0xe9;
const PAGE_BYTES: u64 = 4096;
/// More than the stubs of any file take.
const ROOM_BYTES: u64 = 8 * PAGE_BYTES;
/// Most kernels map nothing lower.
const LOWEST_ADDRESS: u64 = 1 << 16;

/// A function whose start can be moved.
pub struct Target {
    /// In its file.
    pub address: u64,
    /// Whole instructions, enough to make room for a jump.
    pub start: Vec<u8>,
    pub shape: Shape,
}

#[derive(Default)]
struct Examined {
    targets: Vec<Target>,
    are_of_rust: bool,
}

#[derive(Default)]
pub struct Patcher {
    binaries: Binaries,
    /// By the address of each of those binaries.
    examined: HashMap<usize, Examined>,
}

#[derive(Default)]
pub struct Patches {
    pub words: Vec<u64>,
    pub caveats: Vec<Caveat>,
}

impl Patcher {
    /// For a process that waits at its start. `handler` is an address in it.
    pub fn patches_for(&mut self, pid: i32, handler: u64, most_words: usize) -> Patches {
        let mut patches = Patches::default();
        let mut taken: Vec<Range<u64>> = Vec::new();
        for Loaded { binary, bias } in loaded_files(pid, &mut self.binaries) {
            let examined = self.examined.entry(Arc::as_ptr(&binary).addr()).or_insert_with(|| examine(&binary));
            let Some(first) = examined.targets.first() else { continue };
            if taken.is_empty() {
                taken.extend(process::regions_of(pid).into_iter().map(|region| region.addresses));
            }
            if let Some(place) = take_room_below(first.address.wrapping_add(bias), &mut taken)
                && let Some(group) = group_of(&examined.targets, bias, place, handler)
                && patches.words.len() + group.len() < most_words
            {
                patches.words.extend(group);
                if examined.are_of_rust {
                    patches.caveats.push(of_rust(&binary.path));
                }
            }
        }
        patches.words.push(0);
        patches
    }
}

fn of_rust(path: &str) -> Caveat {
    let message = format!(
        "{} has a #[global_allocator] of its own. Where the compiler has inlined that, allocations are missed, or frees, \
         which overstates live bytes. A debug build has no such gaps.",
        base_name(path)
    );
    Caveat::of(CaveatKind::FreesMissed, message)
}

fn examine(binary: &Binary) -> Examined {
    if !cfg!(target_arch = "x86_64") {
        return Examined::default();
    }
    let Some(image) = &binary.image else { return Examined::default() };
    let functions = allocators::find(binary);
    let mut targets = Vec::new();
    for (addresses, shape) in functions.hooked {
        let Some(code) = image.bytes_at(&addresses) else { continue };
        match movable_start(code, shape) {
            Some(start) => targets.push(Target { address: addresses.start, start: start.into(), shape }),
            // One that is too short does nothing, or jumps to another that is hooked.
            None if shape.action == Action::Free && code.len() as u64 >= JUMP_BYTES => return Examined::default(),
            None => {}
        }
    }
    Examined { targets, are_of_rust: functions.are_of_rust }
}

/// `None` if the function is too short, or jumps into the middle of what the jump would replace.
pub fn movable_start(code: &[u8], shape: Shape) -> Option<&[u8]> {
    let instructions: Vec<_> = Decoder::new(64, code, DecoderOptions::NONE).into_iter().collect();
    let moved = &instructions[..=instructions.iter().position(|instruction| instruction.next_ip() >= JUMP_BYTES)?];
    let length = moved.last()?.next_ip();
    let is_stuck = |instruction: &Instruction| match instruction.flow_control() {
        // An exception could not pass a return address in a stub. Freeing throws none.
        FlowControl::Call | FlowControl::IndirectCall => shape.action != Action::Free,
        FlowControl::Exception => true,
        _ => false,
    };
    let is_entered = instructions.iter().any(|instruction| (1..length).contains(&instruction.near_branch_target()));
    (!is_entered && !moved.iter().any(is_stuck)).then(|| &code[..length as usize])
}

/// The nearest free addresses under a place. Above a program is its heap, and above its libraries the stack.
fn take_room_below(place: u64, taken: &mut Vec<Range<u64>>) -> Option<u64> {
    taken.sort_by_key(|range| range.start);
    let mut end = place / PAGE_BYTES * PAGE_BYTES;
    for range in taken.iter().rev() {
        if range.start < end && range.end + ROOM_BYTES > end {
            end = range.start;
        }
    }
    let start = end.checked_sub(ROOM_BYTES).filter(|&start| start >= LOWEST_ADDRESS)?;
    taken.push(start..end);
    Some(start)
}

/// The words for one file, whose stubs go to `place`.
pub fn group_of(targets: &[Target], bias: u64, place: u64, handler: u64) -> Option<Vec<u64>> {
    const HOOK_BYTES: u64 = 16;
    const ENTRY_BYTES: usize = 16;
    let mut stubs = vec![handler, 0];
    let mut jumps = Vec::new();
    for target in targets {
        let function = target.address.wrapping_add(bias);
        let hook = place + 8 * stubs.len() as u64;
        let entry = hook + HOOK_BYTES;
        let original = entry + ENTRY_BYTES as u64;
        let Shape { action, size, count, freed, place: result } = target.shape;
        stubs.extend([original, u64::from_le_bytes([action as u8, size, count, freed, result, 0, 0, 0])]);

        let at = |address: u64| MemoryOperand::with_base_displ(Register::RIP, address as i64);
        let load_hook = Instruction::with2(Code::Lea_r64_m, Register::R9, at(hook)).ok()?;
        stubs.extend(encode(&[load_hook, Instruction::with1(Code::Jmp_rm64, at(place)).ok()?], entry)?);
        let mut moved: Vec<_> =
            Decoder::with_ip(64, &target.start, function, DecoderOptions::NONE).into_iter().collect();
        moved.push(Instruction::with_branch(Code::Jmp_rel32_64, function + target.start.len() as u64).ok()?);
        stubs.extend(encode(&moved, original)?);

        let distance = i32::try_from(entry.wrapping_sub(function + JUMP_BYTES).cast_signed()).ok()?;
        jumps.extend([function, JUMP_OPCODE | u64::from(distance.cast_unsigned()) << 8]);
    }
    if 8 * stubs.len() as u64 > ROOM_BYTES {
        return None;
    }
    Some([&[place, stubs.len() as u64], &stubs[..], &[targets.len() as u64], &jumps].concat())
}

/// Padded to a multiple of sixteen bytes.
fn encode(instructions: &[Instruction], address: u64) -> Option<Vec<u64>> {
    const TRAP: u8 = 0xcc;
    let block = InstructionBlock::new(instructions, address);
    let mut code = BlockEncoder::encode(64, block, BlockEncoderOptions::NONE).ok()?.code_buffer;
    code.resize(code.len().next_multiple_of(16), TRAP);
    Some(code.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
}
