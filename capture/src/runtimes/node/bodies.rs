//! The bytecode or machine code of one function, with the places in scripts that its offsets stand for.

use super::functions::{Function, Functions};
use super::heap::{Heap, address_of, is_pointer};
use super::positions::{Position, Positions};
use crate::model::Place;
use emberline_shared::formats::binary::Reader;
use foldhash::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

/// Instructions begin at a multiple of this.
const CODE_ALIGNMENT: u64 = 32;
const PAGE_BYTES: u64 = 4096;
const MOST_CODE_BYTES: u64 = 1 << 20;
const KIND_MASK: u32 = 0xf;
/// Both an `InterpreterData` and a `SharedFunctionInfoWrapper` begin with what they wrap, and the object that holds
/// instructions with its `Code`.
const FIRST_FIELD: u64 = 8;
/// An `InliningPosition` is the position of the call, the index of the function, and padding.
const INLINING_BYTES: usize = 16;
/// A pointer with this bit does not keep its object alive.
const WEAK_BIT: u64 = 2;

/// A call that optimised code has made part of itself.
struct Inlining {
    /// `None` if the function has inlined itself.
    function: Option<Function>,
    call: Position,
}

pub struct Body {
    function: Function,
    positions: Positions,
    inlinings: Vec<Inlining>,
    /// See [`Positions::stuck`].
    stuck: HashSet<Position>,
    known: HashMap<u64, Arc<[Place]>>,
}

impl Body {
    /// Node has V8 keep the positions of all bytecode. One that embeds it may not, and then there are none.
    pub fn of_bytecode(heap: Heap, function: Function, bytecode: u64) -> Self {
        let table = heap.field(bytecode, heap.layout.positions_of_bytecodes);
        let positions = table.and_then(|table| positions_in(heap, table)).unwrap_or_default();
        Self { function, positions, inlinings: Vec::new(), stuck: HashSet::default(), known: HashMap::default() }
    }

    pub fn of_baseline(heap: Heap, function: Function, code: &Code) -> Option<Self> {
        let bytecode = code.bytecode(heap)?;
        let mut body = Self::of_bytecode(heap, function, bytecode);
        let length = heap.length_of_array(bytecode)?;
        let bytecodes = heap.bytes(address_of(bytecode) + heap.layout.bytecodes, length.into())?;
        let lengths = heap.bytes_of_array(heap.field(code.object, heap.layout.code.positions)?)?;
        let sizes = heap.layout.bytecode_sizes.as_ref();
        body.positions =
            sizes.and_then(|sizes| body.positions.of_baseline(&bytecodes, sizes, &lengths)).unwrap_or_default();
        Some(body)
    }

    pub fn of_optimised(heap: Heap, functions: &mut Functions, code: &Code) -> Option<Self> {
        let function = functions.read(heap, code.shared_function(heap)?)?;
        let positions = positions_in(heap, heap.field(code.object, heap.layout.code.positions)?).unwrap_or_default();
        let data = heap.field(code.object, heap.layout.code.deoptimization_data)?;
        let literals = heap.item(data, heap.layout.deoptimization.literals)?;
        let table = heap.bytes_of_array(heap.item(data, heap.layout.deoptimization.inlinings)?)?;
        let mut inlinings = Vec::new();
        for entry in table.chunks_exact(INLINING_BYTES) {
            let mut entry = Reader::at(entry, 0);
            let call = Position(entry.u64()?);
            let mut function = None;
            if let Ok(index) = u64::try_from(entry.u32()? as i32) {
                function = Some(functions.read(heap, heap.item(literals, index)? & !WEAK_BIT)?);
            }
            inlinings.push(Inlining { function, call });
        }
        let stuck = if code.is_maglevs { positions.stuck() } else { HashSet::default() };
        Some(Self { function, positions, inlinings, stuck, known: HashMap::default() })
    }

    pub fn has_positions(&self) -> bool {
        !self.positions.is_empty()
    }

    /// Innermost first.
    pub fn places_at(&mut self, offset: u64) -> Arc<[Place]> {
        if let Some(places) = self.known.get(&offset) {
            return places.clone();
        }
        let places: Arc<[_]> = self.work_out_places(offset).into();
        self.known.insert(offset, places.clone());
        places
    }

    /// The first of some offsets at which a position begins.
    pub fn first_position_in(&self, mut offsets: Range<u64>) -> Option<u64> {
        offsets.find(|&offset| self.positions.at(offset) != self.positions.at(offset.saturating_sub(1)))
    }

    fn work_out_places(&self, offset: u64) -> Vec<Place> {
        let Some(mut position) = self.positions.at(offset) else {
            // What comes before the first position enters the function.
            let entry = if self.positions.is_empty() { None } else { Some(self.function.start()) };
            return vec![self.function.place(entry)];
        };
        let offset_of =
            |position: Position| if self.stuck.contains(&position) { None } else { position.script_offset() };
        let mut places = Vec::new();
        while let Some(inlining) = position.inlining().and_then(|index| self.inlinings.get(index))
            && places.len() < self.inlinings.len()
        {
            places.push(inlining.function.as_ref().unwrap_or(&self.function).place(offset_of(position)));
            position = inlining.call;
        }
        places.push(self.function.place(offset_of(position)));
        places
    }
}

/// The bytecode of a `SharedFunctionInfo`, which begins with that, or with the baseline code that was made of it.
pub fn bytecode_of_shared(heap: Heap, shared: u64) -> Option<u64> {
    let is_bytecode = |&object: &u64| heap.is(object, heap.layout.types.bytecode_array);
    let data = heap.field(shared, FIRST_FIELD)?;
    let of_baseline = || unwrapped_bytecode(heap, heap.field(data, heap.layout.code.deoptimization_data)?);
    unwrapped_bytecode(heap, data).filter(is_bytecode).or_else(|| of_baseline().filter(is_bytecode))
}

fn unwrapped_bytecode(heap: Heap, data: u64) -> Option<u64> {
    if heap.is(data, heap.layout.types.interpreter_data) { heap.field(data, FIRST_FIELD) } else { Some(data) }
}

fn positions_in(heap: Heap, table: u64) -> Option<Positions> {
    // Where there is no table, there is `undefined` or a number.
    if heap.type_of(table)? != heap.layout.types.position_table {
        return None;
    }
    Positions::decode(&heap.bytes_of_array(table)?, heap.layout.version)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Baseline,
    Optimised,
    RegularExpression,
    /// Such as a copy of the interpreter's entry.
    Other,
}

/// Machine code on V8's heap.
#[derive(Clone)]
pub struct Code {
    /// The address of the object that holds the instructions.
    pub header: u64,
    object: u64,
    pub instructions: Range<u64>,
    pub kind: Kind,
    /// Whether the quicker of the two optimising compilers made it.
    pub is_maglevs: bool,
}

impl Code {
    /// Goes back from an address to the start of the object that it is in.
    pub fn around(heap: Heap, address: u64) -> Option<Self> {
        let layout = &heap.layout.code;
        let mut header = (address & !(CODE_ALIGNMENT - 1)).checked_sub(layout.instructions)?;
        while address - header < MOST_CODE_BYTES {
            let page_start = header & !(PAGE_BYTES - 1);
            let page = heap.bytes(page_start, PAGE_BYTES)?;
            while header >= page_start {
                let map = Reader::at(&page, (header - page_start) as usize).u64()?;
                if is_pointer(map) && heap.type_of_map(map) == Some(heap.layout.types.instructions) {
                    return Self::at(heap, header).filter(|code| code.instructions.contains(&address));
                }
                header = header.checked_sub(CODE_ALIGNMENT)?;
            }
        }
        None
    }

    fn at(heap: Heap, header: u64) -> Option<Self> {
        let layout = &heap.layout.code;
        let object = if layout.is_apart { heap.field(header + 1, FIRST_FIELD)? } else { header + 1 };
        let start = header + layout.instructions;
        let number = heap.int(object, layout.flags)? & KIND_MASK;
        let kind = match number {
            kind if kind == layout.baseline_kind => Kind::Baseline,
            kind if kind > layout.baseline_kind => Kind::Optimised,
            kind if kind == layout.regular_expression_kind => Kind::RegularExpression,
            _ => Kind::Other,
        };
        let instructions = start..start + u64::from(heap.int(object, layout.size)?);
        Some(Self { header, object, instructions, kind, is_maglevs: number == layout.baseline_kind + 1 })
    }

    /// Of baseline code.
    pub fn bytecode(&self, heap: Heap) -> Option<u64> {
        unwrapped_bytecode(heap, heap.field(self.object, heap.layout.code.deoptimization_data)?)
    }

    /// Of optimised code.
    pub fn shared_function(&self, heap: Heap) -> Option<u64> {
        let data = heap.field(self.object, heap.layout.code.deoptimization_data)?;
        let item = heap.item(data, heap.layout.deoptimization.function)?;
        if heap.is(item, heap.layout.types.shared_function) { Some(item) } else { heap.field(item, FIRST_FIELD) }
    }
}
