//! Reads HotSpot's frames. An interpreted one has a frame pointer, and a compiled one the size that its blob gives.
//!
//! Code and classes are unloaded, so what was read of an address is used again only while the bytes there are the same.

use super::blobs::{Blob, BlobLayout, Compiled, Kind, Scope};
use super::classes::{ClassLayout, Method};
use super::edges::{self, PartialFrame};
use super::structs::Structs;
use crate::model::{InterpreterRegisters, Place, Site};
use crate::os::memory::Memory;
use crate::runtimes::outside::Pages;
use crate::unwind::{Caller, FrameReader, RawFrame, Step, Surroundings};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

// Words from the frame pointer of an interpreted frame. See `frame_x86.hpp`.
const CALLERS_STACK_POINTER: i64 = -1;
const METHOD: i64 = -3;
const BYTECODE: i64 = -8;
/// Its frames lack one word above that.
const RELEASE_WITHOUT_MIRROR: u64 = 8;
/// No call's arguments and locals take more, nor the frame of a stub.
const MOST_SMALL_FRAME_BYTES: u64 = 1 << 14;
const MOST_PROLOGUE_BYTES: u64 = 512;
const MOST_KNOWN: usize = 200_000;

/// What was read of an address, with some bytes that say that it is still there.
struct Remembered<T> {
    value: T,
    witness_address: u64,
    witness: Vec<u8>,
}

impl<T> Remembered<T> {
    fn holds(&self, pages: &mut Pages) -> bool {
        pages.holds(self.witness_address, &self.witness)
    }
}

struct Code {
    blob: Blob,
    compiled: Option<Compiled>,
}

pub struct Frames {
    blobs: BlobLayout,
    classes: ClassLayout,
    bytecode_slot: i64,
    /// Whether compiled code is described at every instruction, and not only at its calls and safepoints.
    is_described_throughout: bool,
    /// The agent's log has better names for stubs.
    has_agent: bool,
    memory: Memory,
    pages: Pages,
    /// By where their instructions begin.
    codes: BTreeMap<u64, Remembered<Arc<Code>>>,
    methods: HashMap<u64, Remembered<Arc<Method>>>,
    /// By the address, and whether it is in a call.
    places: BTreeMap<(u64, bool), Arc<[Place]>>,
}

impl FrameReader for Frames {
    fn begin(&mut self, tid: i32) {
        self.memory = Memory::of(tid);
        self.pages.begin(tid);
        if self.codes.len() + self.methods.len() + self.places.len() > MOST_KNOWN {
            self.codes.clear();
            self.methods.clear();
            self.places.clear();
        }
    }

    fn read(&mut self, frame: &RawFrame, thread: &mut Surroundings) -> Option<Step> {
        if !thread.is_generated(frame.address()) {
            return None;
        }
        let code = self.code_at(frame.address())?;
        Some(match &code.compiled {
            Some(compiled) => self.read_compiled(&code.blob, compiled, frame, thread),
            None if code.blob.kind == Kind::Interpreter => self.read_interpreted(frame, thread),
            None => self.read_stub(&code.blob, frame, thread),
        })
    }
}

impl Frames {
    /// The error is a field that is missing.
    pub fn new(structs: &Structs, memory: Memory, has_agent: bool) -> Result<Self, &'static str> {
        let version_field = "Abstract_VM_Version::_vm_major_version";
        let version = structs.field(&[version_field])?.read_static(memory).ok_or(version_field)?;
        // Until Java 8, HotSpot had version numbers of its own.
        let release = if structs.field(&["CodeCache::_heap"]).is_ok() { RELEASE_WITHOUT_MIRROR } else { version };
        Ok(Self {
            blobs: BlobLayout::new(structs, release)?,
            classes: ClassLayout::new(structs, release)?,
            bytecode_slot: BYTECODE + i64::from(release == RELEASE_WITHOUT_MIRROR),
            // Asking to be told of compiled code, as the agent does, has the same effect as the flag.
            is_described_throughout: has_agent || structs.flag(memory, "DebugNonSafepoints") == Some(true),
            has_agent,
            memory,
            pages: Pages::default(),
            codes: BTreeMap::new(),
            methods: HashMap::default(),
            places: BTreeMap::new(),
        })
    }

    fn code_at(&mut self, address: u64) -> Option<Arc<Code>> {
        if let Some((_, known)) = self.codes.range(..=address).next_back()
            && known.value.blob.still_holds(address, &mut self.pages)
            && known.holds(&mut self.pages)
        {
            return Some(known.value.clone());
        }
        let blob = self.blobs.blob_around(self.memory, address)?;
        let compiled = if blob.kind == Kind::Method { Some(self.blobs.compiled(self.memory, &blob)?) } else { None };
        let witness_address = compiled.as_ref().map_or(self.blobs.name_address(&blob), |compiled| compiled.id_address);
        let witness = self.pages.bytes(witness_address, 4)?;
        let instructions = blob.instructions.clone();
        self.codes.extract_if(blob.address..instructions.end, |_, _| true).for_each(drop);
        self.places.extract_if((instructions.start, false)..(instructions.end, false), |_, _| true).for_each(drop);
        let code = Arc::new(Code { blob, compiled });
        self.codes.insert(instructions.start, Remembered { value: code.clone(), witness_address, witness });
        Some(code)
    }

    fn method_at(&mut self, address: u64) -> Option<Arc<Method>> {
        if let Some(known) = self.methods.get(&address)
            && known.holds(&mut self.pages)
        {
            return Some(known.value.clone());
        }
        let method = Arc::new(self.classes.read(self.memory, address)?);
        let witness_address = method.constant_part;
        let witness = self.pages.bytes(witness_address, self.classes.constant_part_bytes())?;
        self.methods.insert(address, Remembered { value: method.clone(), witness_address, witness });
        Some(method)
    }

    fn read_compiled(&mut self, blob: &Blob, compiled: &Compiled, frame: &RawFrame, thread: &mut Surroundings) -> Step {
        let mut address = frame.address();
        if !frame.is_innermost
            && frame.program_counter >= compiled.stubs
            && let Some(original) = thread.word(frame.stack_pointer.wrapping_add(compiled.original_address_offset), 0)
            && blob.instructions.contains(&original)
        {
            address = original - 1;
        }
        let key = (address, !frame.is_innermost);
        let mut places = self.places.get(&key).cloned();
        if places.is_none() {
            places = self.places_in(blob, compiled, address, !frame.is_innermost).map(Arc::from);
            self.places.extend(places.clone().map(|places| (key, places)));
        }
        Step { places, caller: self.leave_by_size(blob, frame, thread) }
    }

    fn places_in(&mut self, blob: &Blob, compiled: &Compiled, address: u64, is_in_call: bool) -> Option<Vec<Place>> {
        let next = compiled.spans.partition_point(|span| span.end <= address);
        let scopes_of = |index: usize| self.blobs.scopes(self.memory, compiled, *compiled.spans.get(index)?);
        if address < blob.frame_complete {
            return Some(vec![self.method_at(compiled.method)?.place(Some(0))]);
        }
        let after = scopes_of(next).unwrap_or_default();
        let before = next.checked_sub(1).and_then(scopes_of).unwrap_or_default();
        let mut places = self.places_of(&after)?;
        // A call of one of the JVM's own routines is not described either.
        let is_described_call = is_in_call && compiled.spans.get(next).is_some_and(|span| span.end == address + 1);
        if !is_described_call && !self.is_described_throughout {
            // The next call or safepoint can be far away, so only the methods that the last one agrees on are taken.
            places = common_callers(places, &self.places_of(&before)?);
        }
        if places.is_empty() {
            places.push(self.method_at(compiled.method)?.place(None));
        }
        Some(places)
    }

    fn places_of(&mut self, scopes: &[Scope]) -> Option<Vec<Place>> {
        scopes.iter().map(|scope| Some(self.method_at(scope.method)?.place(Some(scope.bytecode)))).collect()
    }

    /// Every frame has the caller's frame pointer under its return address, whatever it then uses the register for.
    fn leave_by_size(&self, blob: &Blob, frame: &RawFrame, thread: &mut Surroundings) -> Option<Caller> {
        let mut partial = None;
        if frame.is_innermost {
            let code = |length| self.memory.read(frame.program_counter, length);
            partial = match blob.frame_complete.checked_sub(frame.program_counter) {
                Some(rest @ 1..=MOST_PROLOGUE_BYTES) => Some(edges::entering(&code(rest as usize), blob.frame_bytes)?),
                _ => edges::leaving(&code(edges::MOST_LEAVING_BYTES)),
            };
        }
        let whole =
            PartialFrame { bytes: blob.frame_bytes.saturating_sub(8), has_saved_frame_pointer: blob.frame_bytes > 0 };
        let PartialFrame { bytes, has_saved_frame_pointer } = partial.unwrap_or(whole);
        let slot = frame.stack_pointer.checked_add(bytes)?;
        let frame_pointer = if has_saved_frame_pointer { thread.word(slot, -1)? } else { frame.frame_pointer };
        thread.caller_at(slot, frame_pointer)
    }

    fn read_interpreted(&mut self, frame: &RawFrame, thread: &mut Surroundings) -> Step {
        if let Some(registers) = frame.registers
            && registers.r13.wrapping_sub(frame.stack_pointer) < MOST_SMALL_FRAME_BYTES
        {
            // Until a method has its frame, the time is that of the line that calls it.
            return Step { places: Some([].into()), caller: leave_entry(frame, registers, thread) };
        }
        let places = self.interpreted_place(frame, thread).map(|place| Arc::from([place]));
        let caller = if places.is_some() { leave_interpreted(frame.frame_pointer, thread) } else { None };
        Step { places, caller }
    }

    /// The frame has the bytecode of the last call. Between calls, only a register has the one that is running.
    fn interpreted_place(&mut self, frame: &RawFrame, thread: &mut Surroundings) -> Option<Place> {
        if frame.frame_pointer < frame.stack_pointer {
            return None;
        }
        let method = self.method_at(thread.word(frame.frame_pointer, METHOD)?)?;
        let saved = thread.word(frame.frame_pointer, self.bytecode_slot);
        let mut addresses = frame.registers.map(|registers| registers.r13).into_iter().chain(saved);
        let running = addresses.find(|address| method.bytecodes.contains(address));
        Some(method.place(running.map(|address| (address - method.bytecodes.start) as u32)))
    }

    fn read_stub(&mut self, blob: &Blob, frame: &RawFrame, thread: &mut Surroundings) -> Step {
        let RawFrame { stack_pointer, frame_pointer, .. } = *frame;
        let mut caller = None;
        if blob.frame_bytes > 0 {
            caller = self.leave_by_size(blob, frame, thread);
        }
        if frame.is_innermost && caller.is_none() {
            // In a frame, the word at the stack pointer can be a return address that is left over from an older call.
            let is_routine = blob.name.starts_with("StubRoutines");
            let code = self.memory.read(frame.program_counter, edges::MOST_LEAVING_BYTES);
            let pushed_bytes = if is_routine { edges::outside_own_frame(&code) } else { Some(0) };
            caller = pushed_bytes.and_then(|bytes| thread.caller_at(stack_pointer + bytes, frame_pointer));
        }
        let is_near = frame_pointer.checked_sub(stack_pointer).is_some_and(|bytes| bytes < MOST_SMALL_FRAME_BYTES);
        if caller.is_none() && is_near && blob.frame_bytes == 0 && blob.kind != Kind::Adapters {
            // The stub that guards a method's entry keeps a word between its frame and the return address.
            let saved = thread.word(frame_pointer, 0);
            let has_spare_word = thread.word(frame_pointer, 1) == Some(u64::MAX);
            caller =
                saved.and_then(|saved| thread.caller_at(frame_pointer + if has_spare_word { 16 } else { 8 }, saved));
        }
        let is_entry = caller.is_some_and(|caller| !thread.is_generated(caller.return_address));
        let place = Place { site: Site::named(if is_entry { "call_stub" } else { &blob.name }), in_text: None };
        Step { places: if self.has_agent { None } else { Some([place].into()) }, caller }
    }
}

/// An interpreted method makes room for its locals in its caller's frame, and keeps where that ended before.
fn leave_interpreted(frame_pointer: u64, thread: &mut Surroundings) -> Option<Caller> {
    let stack_pointer = thread.word(frame_pointer, CALLERS_STACK_POINTER)?;
    Some(Caller { stack_pointer, ..thread.caller_of_frame(frame_pointer)? })
}

/// While an interpreted method is entered, `r13` is the caller's stack pointer, and `rax` at times the return address.
fn leave_entry(frame: &RawFrame, registers: InterpreterRegisters, thread: &mut Surroundings) -> Option<Caller> {
    let RawFrame { stack_pointer, frame_pointer, .. } = *frame;
    let caller = if (stack_pointer..registers.r13).contains(&frame_pointer) {
        thread.caller_of_frame(frame_pointer)
    } else if let Some(caller) = thread.caller_at(stack_pointer, frame_pointer) {
        Some(caller)
    } else {
        thread.is_generated(registers.rax).then_some(Caller {
            return_address: registers.rax,
            stack_pointer,
            frame_pointer,
        })
    };
    Some(Caller { stack_pointer: registers.r13, ..caller? })
}

/// The outer methods that two lists have in common. The innermost of them has no line even if they agree on one: a loop
/// has its safepoints on the line of its head, on both sides of its body.
fn common_callers(places: Vec<Place>, others: &[Place]) -> Vec<Place> {
    let mut common = Vec::new();
    for (place, other) in places.into_iter().rev().zip(others.iter().rev()) {
        if place.site.name != other.site.name {
            break;
        }
        let is_same_line = place.site.line == other.site.line;
        common.push(place);
        if !is_same_line {
            break;
        }
    }
    common.reverse();
    if let Some(innermost) = common.first_mut() {
        innermost.site.line = None;
    }
    common
}
