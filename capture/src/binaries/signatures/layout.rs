//! Where each argument is at a function's first instruction, on x86-64.
//!
//! The debug info decides. Where it only names a slot that the prologue has yet to fill, the calling convention does,
//! but only if it agrees with all that the debug info does say: an optimiser may have changed it.

use super::types::{Entry, Machine, Type, Unit};
use crate::binaries::dwarf::Reader;
use gimli::{AttributeValue, Expression, Operation, constants as dw};

/// DWARF's numbers for rdi, rsi, rdx, rcx, r8 and r9; for xmm0 to xmm7; and for rax and rdx.
const INTEGER_REGISTERS: [u16; 6] = [5, 4, 1, 2, 8, 9];
const FLOAT_REGISTERS: std::ops::Range<u16> = 17..25;
const RESULT_REGISTERS: [u16; 2] = [0, 1];
const STACK_POINTER: u16 = 7;
const WORD_BYTES: u64 = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Word {
    Register(u16),
    /// An offset from the stack pointer.
    Stack(u64),
    Constant(u64),
}

impl Word {
    pub fn read(self, machine: &dyn Machine) -> Option<u64> {
        match self {
            Self::Register(number) => machine.register(number),
            Self::Stack(offset) => {
                let address = machine.register(STACK_POINTER)?.checked_add(offset)?;
                Some(u64::from_le_bytes(machine.read(address, WORD_BYTES).try_into().ok()?))
            }
            Self::Constant(value) => Some(value),
        }
    }
}

/// What the debug info says of a parameter at the function's first instruction.
#[derive(Clone, PartialEq)]
pub enum Stated {
    At(Vec<Word>),
    /// It is somewhere, but not yet in the place that is named.
    Later,
    Removed,
}

/// One of the places that a parameter has in the course of its function.
struct Location<'a> {
    expression: Expression<Reader<'a>>,
    holds_at_entry: bool,
}

fn locations<'a>(unit: Unit<'_, 'a>, parameter: &Entry<'a>, address: u64) -> Vec<Location<'a>> {
    match parameter.attr_value(dw::DW_AT_location) {
        Some(AttributeValue::Exprloc(expression)) => vec![Location { expression, holds_at_entry: true }],
        Some(list) if let Ok(Some(mut entries)) = unit.attr_locations(list) => {
            // gcc gives an empty range to a register that the very first instruction changes.
            let is_here = |range: gimli::Range| range.begin == address || (range.begin..range.end).contains(&address);
            std::iter::from_fn(|| entries.next().ok().flatten())
                .map(|entry| Location { expression: entry.data, holds_at_entry: is_here(entry.range) })
                .collect()
        }
        _ => Vec::new(),
    }
}

pub fn stated<'a>(unit: Unit<'_, 'a>, parameter: &Entry<'a>, address: u64, kind: &Type, frame_is_cfa: bool) -> Stated {
    if matches!(kind, Type::Integer { .. } | Type::Bool | Type::Enum(..))
        && let Some(value) = parameter.attr_value(dw::DW_AT_const_value)
    {
        let value = value.udata_value().or(value.sdata_value().map(|value| value as u64));
        return value.map_or(Stated::Removed, |value| Stated::At(vec![Word::Constant(value)]));
    }
    let locations = locations(unit, parameter, address);
    // A value that the function first has in a register or its frame was really passed. A constant may not have been.
    let is_passed = locations.first().is_some_and(|first| {
        matches!(
            first.expression.operations(unit.encoding()).next(),
            Ok(Some(Operation::Register { .. } | Operation::RegisterOffset { .. } | Operation::FrameOffset { .. }))
        )
    });
    let otherwise = if is_passed { Stated::Later } else { Stated::Removed };
    let Some(location) = locations.iter().find(|location| location.holds_at_entry) else { return otherwise };
    let mut operations = location.expression.operations(unit.encoding());
    let mut words = Vec::new();
    let mut pieces = 0;
    while let Ok(Some(operation)) = operations.next() {
        match operation {
            Operation::Register { register }
                if INTEGER_REGISTERS.contains(&register.0) || FLOAT_REGISTERS.contains(&register.0) =>
            {
                words.push(Word::Register(register.0))
            }
            Operation::FrameOffset { offset: offset @ 0.. } if frame_is_cfa && kind.words() == 1 => {
                // The canonical frame address is just above the return address, to which the stack pointer points.
                words.push(Word::Stack(WORD_BYTES + offset as u64))
            }
            Operation::Piece { size_in_bits: 64, .. } if words.len() > pieces => pieces += 1,
            _ => return otherwise,
        }
    }
    if words.len() == kind.words() { Stated::At(words) } else { Stated::Removed }
}

/// Where the calling convention puts the parameters. The list ends early at a value of unknown type, because that
/// hides the places of all that follow.
fn conventional(parameters: &[(Type, Stated)], result: &Type, is_rust: bool) -> Vec<Vec<Word>> {
    let mut places = Vec::new();
    // A result of unknown type may be returned through a hidden first argument.
    if *result == Type::Other {
        return places;
    }
    let mut integers = INTEGER_REGISTERS.into_iter();
    let mut floats = FLOAT_REGISTERS;
    let mut stack_offset = 0;
    for (kind, _) in parameters.iter().take_while(|(kind, _)| *kind != Type::Other) {
        let mut words = Vec::new();
        for _ in 0..kind.words() {
            let register = if matches!(kind, Type::Float(_)) { floats.next() } else { integers.next() };
            if let Some(register) = register {
                words.push(Word::Register(register));
            } else {
                stack_offset += WORD_BYTES;
                words.push(Word::Stack(stack_offset));
            }
        }
        // Rust does not promise how it passes a pair that no longer fits in the registers.
        if is_rust && matches!(words[..], [_, Word::Stack(_)]) {
            break;
        }
        places.push(words);
    }
    places
}

/// The place of each argument, or `None` where it is not certain. `is_altered` is for a function that the optimiser
/// is known to have reshaped.
pub fn arguments(
    parameters: &[(Type, Stated)],
    result: &Type,
    is_rust: bool,
    is_altered: bool,
) -> Vec<Option<Vec<Word>>> {
    let usual = conventional(parameters, result, is_rust);
    let agrees = |((_, stated), usual): (&(Type, Stated), &Vec<Word>)| match stated {
        Stated::At(words) => words == usual,
        Stated::Later => true,
        Stated::Removed => false,
    };
    let follows_convention = !is_altered && parameters.iter().zip(&usual).all(agrees);
    let place = |(index, (_, stated)): (usize, &(Type, Stated))| match stated {
        Stated::At(words) => Some(words.clone()),
        Stated::Later if follows_convention => usual.get(index).cloned(),
        Stated::Later | Stated::Removed => None,
    };
    parameters.iter().enumerate().map(place).collect()
}

pub fn result(kind: &Type) -> Vec<Word> {
    let registers =
        if matches!(kind, Type::Float(_)) { &[FLOAT_REGISTERS.start] } else { &RESULT_REGISTERS[..kind.words()] };
    registers.iter().copied().map(Word::Register).collect()
}
