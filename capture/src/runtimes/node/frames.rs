//! Reads V8's frames. Each has a frame pointer, and under that either a small number that says what kind of stub it is,
//! or the context, the function and, if it is not optimised, the bytecode.
//!
//! The garbage collector moves all of these, so what was read of an address is used again only while the bytes there are
//! the same.

use super::bodies::{Body, Code, Kind};
use super::deferred;
use super::functions::{self, Functions};
use super::heap::{Heap, address_of, is_pointer, small_integer};
use super::layout::Layout;
use crate::model::{Place, Site};
use crate::os::memory::Memory;
use crate::runtimes::outside::Pages;
use crate::unwind::{FrameReader, RawFrame, Step, Surroundings};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;
use std::sync::Arc;

// Words from the frame pointer.
const CONTEXT_OR_KIND: i64 = -1;
const FUNCTION: i64 = -2;
const BYTECODE: i64 = -4;
const BYTECODE_OFFSET: i64 = -5;
const MOST_STUB_KIND: u64 = 128;
/// How much of an object is compared to tell whether it is still the same.
const FINGERPRINT_BYTES: usize = 64;
/// How many words a builtin that has no frame may have put under its return address.
const MOST_PUSHED_WORDS: u64 = 8;
const MOST_KNOWN_BODIES: usize = 50_000;
const BLIND_FRAMES_FOR_CAVEAT: u64 = 50;
const PAGE_BITS: u32 = 12;

struct Compiled {
    fingerprint: Vec<u8>,
    code: Code,
    body: Option<Body>,
    /// By the offset of a call, the offset whose position it has.
    calls: HashMap<u64, u64>,
}

struct Interpreted {
    fingerprint: Vec<u8>,
    length: u64,
    body: Body,
}

pub struct Frames {
    layout: Arc<Layout>,
    memory: Memory,
    pages: Pages,
    functions: Functions,
    /// By where their instructions begin.
    compiled: BTreeMap<u64, Compiled>,
    /// By the bytecode.
    interpreted: HashMap<u64, Interpreted>,
    /// The pages of code that is not on the heap: WebAssembly, or a copy of the builtins.
    foreign_pages: HashSet<u64>,
    /// How many frames were in code of Maglev that has no positions, as all of it has in Node 24.
    blind_frames: u64,
}

impl FrameReader for Frames {
    fn begin(&mut self, tid: i32) {
        self.memory = Memory::of(tid);
        self.pages.begin(tid);
        if self.compiled.len() + self.interpreted.len() > MOST_KNOWN_BODIES {
            self.compiled.clear();
            self.interpreted.clear();
            self.foreign_pages.clear();
        }
    }

    fn read(&mut self, frame: &RawFrame, thread: &mut Surroundings) -> Option<Step> {
        match self.code_at(frame.address(), thread) {
            Some(code) if code.kind == Kind::RegularExpression => {
                let places = [Place { site: Site::named(super::REGULAR_EXPRESSION), in_text: None }];
                Some(Step { places: Some(places.into()), caller: thread.caller_of_frame(frame.frame_pointer) })
            }
            Some(code) if code.kind != Kind::Other => Some(self.read_compiled(&code, frame, thread)),
            _ => self.read_builtin(frame, thread),
        }
    }

    fn failure(&self) -> Option<String> {
        let message = "This Node keeps no lines for the code of its Maglev compiler, so some frames have none, and what \
                       was inlined there counts for its caller. Run node with --no-maglev to have them all.";
        (self.blind_frames >= BLIND_FRAMES_FOR_CAVEAT).then(|| message.into())
    }
}

impl Frames {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            layout,
            memory: Memory::of(0),
            pages: Pages::default(),
            functions: Functions::default(),
            compiled: BTreeMap::new(),
            interpreted: HashMap::default(),
            foreign_pages: HashSet::default(),
            blind_frames: 0,
        }
    }

    fn heap(&self) -> Heap<'_> {
        Heap { layout: &self.layout, memory: self.memory }
    }

    fn code_at(&mut self, address: u64, thread: &Surroundings) -> Option<Code> {
        if !thread.is_generated(address) {
            return None;
        }
        if let Some((_, known)) = self.compiled.range(..=address).next_back()
            && known.code.instructions.contains(&address)
            && self.pages.holds(known.code.header, &known.fingerprint)
        {
            return Some(known.code.clone());
        }
        if self.foreign_pages.contains(&(address >> PAGE_BITS)) {
            return None;
        }
        let Some(code) = Code::around(self.heap(), address) else {
            self.foreign_pages.insert(address >> PAGE_BITS);
            return None;
        };
        let fingerprint = self.pages.bytes(code.header, FINGERPRINT_BYTES)?;
        while let Some((&replaced, _)) = self.compiled.range(code.instructions.clone()).next() {
            self.compiled.remove(&replaced);
        }
        self.compiled.insert(
            code.instructions.start,
            Compiled { fingerprint, code: code.clone(), body: None, calls: HashMap::default() },
        );
        Some(code)
    }

    fn read_compiled(&mut self, code: &Code, frame: &RawFrame, thread: &mut Surroundings) -> Step {
        let RawFrame { stack_pointer, frame_pointer, .. } = *frame;
        let places = self.places_in(code, frame, thread);
        let is_building_frame = frame_pointer.checked_sub(stack_pointer).is_some_and(|bytes| bytes < 16);
        if !frame.is_innermost || is_building_frame || self.runs_in(code, frame_pointer, thread) {
            return Step { places, caller: thread.caller_of_frame(frame_pointer) };
        }
        // It is being entered or left, so at most the caller's frame pointer is under the return address.
        let caller = thread.caller_at(stack_pointer, frame_pointer);
        Step { places, caller: caller.or_else(|| thread.caller_at(stack_pointer + 8, frame_pointer)) }
    }

    fn places_in(&mut self, code: &Code, frame: &RawFrame, thread: &mut Surroundings) -> Option<Arc<[Place]>> {
        if self.compiled.get(&code.instructions.start)?.body.is_none() {
            let heap = Heap { layout: &self.layout, memory: self.memory };
            let body = if code.kind == Kind::Optimised {
                Body::of_optimised(heap, &mut self.functions, code)
            } else if self.runs_in(code, frame.frame_pointer, thread) {
                // Only its frame leads from baseline code to its function.
                let function = self.functions.read(heap, shared_function(heap, frame.frame_pointer, thread)?)?;
                Body::of_baseline(heap, function, code)
            } else {
                None
            };
            self.compiled.get_mut(&code.instructions.start)?.body = body;
        }
        let Compiled { body, calls, .. } = self.compiled.get_mut(&code.instructions.start)?;
        let body = body.as_mut()?;
        self.blind_frames += u64::from(code.is_maglevs && !body.has_positions());
        let mut offset = frame.address() - code.instructions.start;
        if code.kind == Kind::Optimised && !frame.is_innermost {
            offset = *calls.entry(offset).or_insert_with(|| {
                let length = deferred::BYTES_BEFORE + deferred::MOST_BYTES_AFTER;
                let around = self.memory.read(frame.program_counter - deferred::BYTES_BEFORE, length as usize);
                let Some(resumed) = deferred::resumption(&around, offset + 1) else { return offset };
                body.first_position_in(resumed..resumed + deferred::MOST_TAKING_BYTES).unwrap_or(resumed)
            });
        }
        Some(body.places_at(offset))
    }

    /// Whether a frame is one of the code's function.
    fn runs_in(&self, code: &Code, frame_pointer: u64, thread: &mut Surroundings) -> bool {
        let heap = self.heap();
        match code.kind {
            Kind::Baseline => code.bytecode(heap).is_some_and(|own| thread.word(frame_pointer, BYTECODE) == Some(own)),
            Kind::Optimised => {
                code.shared_function(heap).is_some_and(|own| shared_function(heap, frame_pointer, thread) == Some(own))
            }
            _ => false,
        }
    }

    /// The interpreter is made of builtins too: one makes the frame, and others handle one bytecode each.
    fn read_builtin(&mut self, frame: &RawFrame, thread: &mut Surroundings) -> Option<Step> {
        let frame_pointer = frame.frame_pointer;
        if frame_pointer < frame.stack_pointer {
            return None;
        }
        let caller = thread.caller_of_frame(frame_pointer)?;
        // What lies under the stack pointer is left over from another frame.
        if frame_pointer == frame.stack_pointer {
            return Some(Step { places: None, caller: Some(caller) });
        }
        let context_or_kind = thread.word(frame_pointer, CONTEXT_OR_KIND)?;
        if context_or_kind < MOST_STUB_KIND && context_or_kind.is_multiple_of(2) {
            // A handler makes a frame in order to call, which says no more than the line of its bytecode.
            let is_handler =
                self.code_at(caller.return_address - 1, thread).is_none_or(|code| code.kind == Kind::Other)
                    && self.interpreted_places(caller.frame_pointer, None, thread).is_some();
            return Some(Step { places: is_handler.then(|| Arc::from([])), caller: Some(caller) });
        }
        if !is_pointer(context_or_kind) {
            return None;
        }
        if frame.is_innermost
            && let Some(step) = self.return_to_compiled(frame, thread)
        {
            return Some(step);
        }
        let live_offset = frame.registers.map(|registers| registers.r9);
        let is_whole = frame_pointer - frame.stack_pointer >= 8 * BYTECODE_OFFSET.unsigned_abs();
        let mut places = if is_whole { self.interpreted_places(frame_pointer, live_offset, thread) } else { None };
        if places.is_none() && frame_pointer - frame.stack_pointer >= 8 * FUNCTION.unsigned_abs() {
            // Unless this is a builtin's own frame, it is a function's whose place is not known.
            let heap = Heap { layout: &self.layout, memory: self.memory };
            let shared = shared_function(heap, frame_pointer, thread)?;
            if functions::script_of(heap, shared).is_some() {
                places = Some([self.functions.read(heap, shared)?.place(None)].into());
            }
        }
        Some(Step { places, caller: Some(caller) })
    }

    /// The step out of a builtin that has no frame, if compiled code has called it.
    fn return_to_compiled(&mut self, frame: &RawFrame, thread: &mut Surroundings) -> Option<Step> {
        for slot in (frame.stack_pointer..frame.frame_pointer).step_by(8).take(MOST_PUSHED_WORDS as usize) {
            if let Some(caller) = thread.caller_at(slot, frame.frame_pointer)
                && let Some(code) = self.code_at(caller.return_address - 1, thread)
                && self.runs_in(&code, frame.frame_pointer, thread)
            {
                return Some(Step { places: None, caller: Some(caller) });
            }
        }
        None
    }

    /// The frame has the offset of the last call. Between calls, only a register has the one that is running.
    fn interpreted_places(
        &mut self,
        frame_pointer: u64,
        live_offset: Option<u64>,
        thread: &mut Surroundings,
    ) -> Option<Arc<[Place]>> {
        let saved_offset = small_integer(thread.word(frame_pointer, BYTECODE_OFFSET)?)?;
        let bytecode = thread.word(frame_pointer, BYTECODE).filter(|&word| is_pointer(word))?;
        let heap = Heap { layout: &self.layout, memory: self.memory };
        let known = self.interpreted.get(&bytecode);
        if !known.is_some_and(|known| self.pages.holds(address_of(bytecode), &known.fingerprint)) {
            if !heap.is(bytecode, heap.layout.types.bytecode_array) {
                return None;
            }
            let function = self.functions.read(heap, shared_function(heap, frame_pointer, thread)?)?;
            let length = u64::from(heap.length_of_array(bytecode)?);
            let compared_bytes = heap.layout.bytecodes as usize + FINGERPRINT_BYTES.min(length as usize);
            let fingerprint = self.pages.bytes(address_of(bytecode), compared_bytes)?;
            let body = Body::of_bytecode(heap, function, bytecode);
            self.interpreted.insert(bytecode, Interpreted { fingerprint, length, body });
        }
        let known = self.interpreted.get_mut(&bytecode)?;
        // Both count from the pointer to the object.
        let offsets = live_offset.into_iter().chain([saved_offset.into()]);
        let offset = offsets
            .filter_map(|offset| offset.checked_sub(heap.layout.bytecodes - 1))
            .find(|&offset| offset < known.length);
        // One before the first bytecode stands for the function's entry.
        Some(known.body.places_at(offset.unwrap_or(0)))
    }
}

fn shared_function(heap: Heap, frame_pointer: u64, thread: &mut Surroundings) -> Option<u64> {
    heap.field(thread.word(frame_pointer, FUNCTION)?, heap.layout.shared_of_function)
}
