//! Where each argument is at a function's first instruction, on x86-64.
//!
//! The debug info decides. Where it only names a slot that the prologue has yet to fill, the calling convention does,
//! but only if it agrees with all that the debug info does say: an optimiser may have changed it.

use super::types::{Entry, Machine, Type, Unit};
use gimli::{AttributeValue, Operation, constants as dw};

/// DWARF's numbers for rdi, rsi, rdx, rcx, r8 and r9; for xmm0 to xmm7; and for rax and rdx.
const INTEGER_REGISTERS: [u16; 6] = [5, 4, 1, 2, 8, 9];
const FLOAT_REGISTERS: std::ops::Range<u16> = 17..25;
const RESULT_REGISTERS: [u16; 2] = [0, 1];
const STACK_POINTER: u16 = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Word {
    Register(u16),
    /// From the stack pointer.
    Stack(u64),
    Constant(u64),
}

impl Word {
    pub fn read(self, machine: &dyn Machine) -> Option<u64> {
        match self {
            Self::Register(number) => machine.register(number),
            Self::Stack(offset) => machine
                .read(machine.register(STACK_POINTER)?.checked_add(offset)?, 8)
                .try_into()
                .ok()
                .map(u64::from_le_bytes),
            Self::Constant(value) => Some(value),
        }
    }
}

#[derive(Clone, PartialEq)]
pub enum Stated {
    At(Vec<Word>),
    /// It is somewhere, but not yet in the place that is named.
    Later,
    Removed,
}

pub fn stated<'a>(unit: Unit<'_, 'a>, parameter: &Entry<'a>, address: u64, kind: &Type, frame_is_cfa: bool) -> Stated {
    if let Some(value) = parameter
        .attr_value(dw::DW_AT_const_value)
        .filter(|_| matches!(kind, Type::Integer { .. } | Type::Bool | Type::Enum(..)))
    {
        let value = value.udata_value().or(value.sdata_value().map(|value| value as u64));
        return value.map_or(Stated::Removed, |value| Stated::At(vec![Word::Constant(value)]));
    }
    let entries: Vec<_> = match parameter.attr_value(dw::DW_AT_location) {
        Some(AttributeValue::Exprloc(expression)) => vec![(true, expression)],
        Some(list) if let Ok(Some(mut entries)) = unit.attr_locations(list) => {
            // gcc gives an empty range to a register that the very first instruction changes.
            let is_here = |range: gimli::Range| range.begin == address || (range.begin..range.end).contains(&address);
            std::iter::from_fn(|| entries.next().ok().flatten())
                .map(|entry| (is_here(entry.range), entry.data))
                .collect()
        }
        _ => Vec::new(),
    };
    // A value that the function first has in a register or its frame was really passed; a constant need not have been.
    let is_passed = entries.first().is_some_and(|(_, first)| {
        matches!(
            first.operations(unit.encoding()).next(),
            Ok(Some(Operation::Register { .. } | Operation::RegisterOffset { .. } | Operation::FrameOffset { .. }))
        )
    });
    let otherwise = if is_passed { Stated::Later } else { Stated::Removed };
    let Some(mut operations) = entries.iter().find(|entry| entry.0).map(|entry| entry.1.operations(unit.encoding()))
    else {
        return otherwise;
    };
    let (mut words, mut pieces) = (Vec::new(), 0);
    while let Ok(Some(operation)) = operations.next() {
        match operation {
            Operation::Register { register }
                if INTEGER_REGISTERS.contains(&register.0) || FLOAT_REGISTERS.contains(&register.0) =>
            {
                words.push(Word::Register(register.0))
            }
            Operation::FrameOffset { offset: offset @ 0.. } if frame_is_cfa && kind.words() == 1 => {
                words.push(Word::Stack(8 + offset as u64))
            }
            Operation::Piece { size_in_bits: 64, .. } if words.len() > pieces => pieces += 1,
            _ => return otherwise,
        }
    }
    if words.len() == kind.words() { Stated::At(words) } else { Stated::Removed }
}

/// As far as it can be told: a value of unknown type hides the places of all that follow.
fn conventional(parameters: &[(Type, Stated)], result: &Type, is_rust: bool) -> Vec<Vec<Word>> {
    let (mut integers, mut floats, mut stack) =
        (INTEGER_REGISTERS.into_iter(), FLOAT_REGISTERS, (1..).map(|slot| 8 * slot));
    let mut place = |kind: &Type| {
        let mut word = || {
            if matches!(kind, Type::Float(_)) { floats.next() } else { integers.next() }
                .map(Word::Register)
                .or_else(|| stack.next().map(Word::Stack))
        };
        (0..kind.words())
            .map(|_| word())
            .collect::<Option<Vec<_>>>()
            .filter(|words| !is_rust || words.len() == 1 || !matches!(words[1], Word::Stack(_)))
    };
    parameters
        .iter()
        .take_while(|(kind, _)| *kind != Type::Other && *result != Type::Other)
        .map_while(|(kind, _)| place(kind))
        .collect()
}

/// `None` for an argument whose place is not certain. `is_altered` is for a function that the optimiser is known to have reshaped.
pub fn arguments(
    parameters: &[(Type, Stated)],
    result: &Type,
    is_rust: bool,
    is_altered: bool,
) -> Vec<Option<Vec<Word>>> {
    let usual = conventional(parameters, result, is_rust);
    let agrees = |((_, stated), usual): (&(Type, Stated), &Vec<Word>)| match stated {
        Stated::At(words) => words == usual,
        other => *other == Stated::Later,
    };
    let holds = !is_altered && parameters.iter().zip(&usual).all(agrees);
    let place = |(index, (_, stated)): (usize, &(Type, Stated))| match stated {
        Stated::At(words) => Some(words.clone()),
        Stated::Later => usual.get(index).filter(|_| holds).cloned(),
        Stated::Removed => None,
    };
    parameters.iter().enumerate().map(place).collect()
}

pub fn result(kind: &Type) -> Vec<Word> {
    let registers =
        if matches!(kind, Type::Float(_)) { &[FLOAT_REGISTERS.start] } else { &RESULT_REGISTERS[..kind.words()] };
    registers.iter().copied().map(Word::Register).collect()
}
