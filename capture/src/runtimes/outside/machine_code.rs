//! Reads a little x86-64 code, to find the variables and functions that a stripped binary does not name.

use crate::binaries::Image;
use crate::model::NativeFrame;
use foldhash::HashMap;
use std::ops::Range;

/// `mov …(%rip), %register` is three bytes, then a 32-bit distance.
const LOAD_BYTES: usize = 7;
/// A conditional jump is two bytes, then a 32-bit distance.
const JUMP_BYTES: usize = 6;
/// A call or a plain jump is one byte, then a 32-bit distance.
const CALL_BYTES: usize = 5;

/// All the code of one function. The default has none.
#[derive(Clone, Default)]
pub struct Function {
    body: Range<u64>,
    cold_part: Range<u64>,
}

impl Function {
    pub fn new(image: &Image, body: Range<u64>) -> Self {
        Self { cold_part: cold_part(image, &body).unwrap_or_default(), body }
    }

    /// The same function, in a process that has its binary at this bias.
    pub fn loaded(&self, bias: u64) -> Self {
        let moved = |part: &Range<u64>| part.start.wrapping_add(bias)..part.end.wrapping_add(bias);
        Self { body: moved(&self.body), cold_part: moved(&self.cold_part) }
    }

    /// How far into the function's body an address is, if it is in there.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.body.contains(&address).then(|| address - self.body.start)
    }

    /// The depths of the native frames that are calls of it, innermost first.
    pub fn depths_in(&self, native: &[NativeFrame]) -> impl Iterator<Item = usize> {
        let holds = |address| self.body.contains(address) || self.cold_part.contains(address);
        (0..native.len()).filter(move |&depth| holds(&native[depth].address))
    }
}

/// The addresses of the variables from which a short function loads a word, in the order of its code.
pub fn variables_loaded(image: &Image, function: &Range<u64>) -> impl Iterator<Item = u64> {
    windows::<LOAD_BYTES>(image, function).filter_map(|(end, bytes)| match bytes {
        // The bits outside the middle three of the third byte say that the operand is relative to the instruction.
        [0x48 | 0x4c, 0x8b, operands, distance @ ..] if operands & 0b1100_0111 == 0b101 => Some(target(end, distance)),
        _ => None,
    })
}

pub fn first_variable_loaded(image: &Image, function: &Range<u64>) -> Option<u64> {
    variables_loaded(image, function).next()
}

/// The functions that a function calls or jumps to, in the order of its code.
pub fn callees(image: &Image, function: &Range<u64>) -> Vec<Range<u64>> {
    let mut callees = Vec::new();
    for (end, bytes) in windows::<CALL_BYTES>(image, function) {
        if let [0xe8 | 0xe9, distance @ ..] = bytes
            && let Some(callee) = image.unwind_entry(target(end, distance))
            && callee.start == target(end, distance)
        {
            callees.push(callee);
        }
    }
    callees
}

/// A compiler moves the rare paths of a function far away, where no exported symbol covers them. They are found as
/// the place that most of the conditional jumps out of the function lead to.
fn cold_part(image: &Image, function: &Range<u64>) -> Option<Range<u64>> {
    /// Bytes inside other instructions can look like a jump, but seldom this many like jumps to one place.
    const LEAST_JUMPS: usize = 8;
    let mut jumps = HashMap::<Range<u64>, usize>::default();
    for (end, bytes) in windows::<JUMP_BYTES>(image, function) {
        if let [0x0f, 0x80..=0x8f, distance @ ..] = bytes
            && !function.contains(&target(end, distance))
            && let Some(part) = image.unwind_entry(target(end, distance))
        {
            *jumps.entry(part).or_default() += 1;
        }
    }
    let (part, count) = jumps.into_iter().max_by_key(|&(_, count)| count)?;
    (count >= LEAST_JUMPS).then_some(part)
}

/// Every run of so many bytes in a function, with the address that follows it. On other machines there are none.
fn windows<const LENGTH: usize>(image: &Image, function: &Range<u64>) -> impl Iterator<Item = (u64, [u8; LENGTH])> {
    let code = if cfg!(target_arch = "x86_64") { image.bytes_at(function).unwrap_or_default() } else { &[] };
    (function.start.saturating_add(LENGTH as u64)..u64::MAX).zip(code.array_windows().copied())
}

fn target(next_instruction: u64, distance: [u8; 4]) -> u64 {
    next_instruction.wrapping_add_signed(i32::from_le_bytes(distance).into())
}
