//! Finds the calls of async functions that are suspended.
//!
//! V8 has no list of them, and hooks on promises would slow the program severalfold. So its heap is searched for the
//! objects that hold such calls. The garbage does no harm: a call that has returned no longer says that it is suspended,
//! and an object that was moved has its first word overwritten.

use super::bodies::{self, Body};
use super::functions::Functions;
use super::heap::{Heap, address_of, is_pointer, small_integer};
use super::layout::Layout;
use crate::model::{Ending, Frame, Look, Site, Suspension, TaskReader};
use crate::os::memory::Memory;
use crate::os::process;
use foldhash::{HashMap, HashSet};
use std::sync::Arc;

/// V8's heap is in pages of this size, each aligned to it.
const PAGE_BYTES: u64 = 256 << 10;
/// A page's header, or the record that its second word leads to, has the end of the page among this many words.
const HEADER_WORDS: usize = 12;
/// Of a `JSAsyncFunctionObject`.
const CALL_WORDS: usize = 11;
const REACTIONS_OF_PROMISE: u64 = 24;
/// Of a `PromiseReaction`. The order of its fields varies.
const REACTION_WORDS: u64 = 6;
/// The context of a function that resumes a call has the call in its third slot.
const EXTENSION_OF_CONTEXT: u64 = 32;
const MOST_KNOWN: usize = 20_000;
/// A longer chain is cut.
const MOST_CALLERS: usize = 1024;

/// A suspended call.
#[derive(Clone, Copy)]
struct Call {
    function: u64,
    /// Where it goes on, counted from the pointer to the bytecode.
    offset: u32,
    promise: u64,
}

impl Call {
    /// `None` for what cannot be one. Whether it is one, only the type of its first word tells.
    fn parse(words: &[u64; CALL_WORDS]) -> Option<Self> {
        let &[map, properties, elements, function, context, _receiver, position, mode, state, registers, promise] =
            words;
        if properties != elements || ![map, elements, function, context, registers, promise].into_iter().all(is_pointer)
        {
            return None;
        }
        small_integer(mode)?;
        // The state is negative while it runs, and stays so when it has returned.
        small_integer(state).filter(|state| state.cast_signed() >= 0)?;
        Some(Self { function, offset: small_integer(position)?, promise })
    }
}

/// A copy of one page. What a call points to is mostly on its own page, which then takes no system call.
struct Page<'a> {
    heap: Heap<'a>,
    start: u64,
    words: &'a [u64],
}

impl Page<'_> {
    fn field(&self, object: u64, offset: u64) -> Option<u64> {
        if !is_pointer(object) {
            return None;
        }
        let index = address_of(object).wrapping_add(offset).wrapping_sub(self.start) / 8;
        self.words.get(index as usize).copied().or_else(|| self.heap.field(object, offset))
    }
}

/// What the search has found of one call.
struct Found {
    frame: Frame,
    /// The call that awaits it.
    caller: Option<u64>,
}

pub struct Awaits {
    layout: Arc<Layout>,
    functions: Functions,
    /// By the `SharedFunctionInfo`, each with its bytecode.
    bodies: HashMap<u64, (u64, Body)>,
    /// The rest holds for one look at most, since objects move.
    types_of_maps: HashMap<u64, Option<u16>>,
    types_of_objects: HashMap<u64, Option<u16>>,
    frames: HashMap<(u64, u32), Frame>,
}

impl TaskReader for Awaits {
    fn look(&mut self, pid: i32, look: &mut Look) -> Option<()> {
        let calls = self.search(pid)?;
        let callers: HashSet<_> = calls.values().filter_map(|found| found.caller).collect();
        for (address, innermost) in &calls {
            if !callers.contains(address) && look.takes_next() {
                let chain = std::iter::successors(Some(innermost), |found| calls.get(&found.caller?));
                let frames = Vec::from_iter(chain.take(MOST_CALLERS).map(|found| found.frame.clone()));
                let ending = if frames.len() == MOST_CALLERS { Ending::Cut } else { Ending::Whole };
                look.add([Suspension { frames, ending, goroutine: None }]);
            }
        }
        Some(())
    }
}

impl Awaits {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            layout,
            functions: Functions::default(),
            bodies: HashMap::default(),
            types_of_maps: HashMap::default(),
            types_of_objects: HashMap::default(),
            frames: HashMap::default(),
        }
    }

    /// By the pointers to the calls. `None` if no page of the heap was found.
    fn search(&mut self, pid: i32) -> Option<HashMap<u64, Found>> {
        self.types_of_maps.clear();
        self.frames.clear();
        if self.bodies.len() > MOST_KNOWN {
            self.bodies.clear();
        }
        let layout = self.layout.clone();
        let heap = Heap { layout: &layout, memory: Memory::of(pid) };
        let pages = Some(pages_of(pid)).filter(|pages| !pages.is_empty())?;
        let mut calls = HashMap::default();
        let mut bytes = vec![0; PAGE_BYTES as usize];
        let mut words = Vec::new();
        for start in pages {
            let length = heap.memory.read_into(start, &mut bytes).unwrap_or(0);
            words.clear();
            words.extend(bytes[..length].as_chunks().0.iter().copied().map(u64::from_ne_bytes));
            self.types_of_objects.clear();
            let page = Page { heap, start, words: &words };
            for (object, words) in (start + 1..).step_by(8).zip(words.array_windows()) {
                if let Some(call) = Call::parse(words)
                    && self.type_of_map(heap, words[0]) == Some(layout.types.async_call)
                {
                    // At once, since its promise may be settled by the end of the search.
                    let caller = self.caller_of(&page, call);
                    calls.insert(object, Found { frame: self.frame_of(heap, call), caller });
                }
            }
        }
        Some(calls)
    }

    fn type_of_map(&mut self, heap: Heap, map: u64) -> Option<u16> {
        *self.types_of_maps.entry(map).or_insert_with(|| heap.type_of_map(map))
    }

    fn type_of(&mut self, page: &Page, object: u64) -> Option<u16> {
        if !self.types_of_objects.contains_key(&object) {
            let found = page.field(object, 0).and_then(|map| self.type_of_map(page.heap, map));
            self.types_of_objects.insert(object, found);
        }
        self.types_of_objects[&object]
    }

    /// A call that awaits a promise is held by the promise's reaction, or by a function in that.
    fn caller_of(&mut self, page: &Page, call: Call) -> Option<u64> {
        let layout = page.heap.layout;
        let reaction = page.field(call.promise, REACTIONS_OF_PROMISE)?;
        if self.type_of(page, reaction) != Some(layout.types.reaction) {
            return None;
        }
        for index in 1..REACTION_WORDS {
            let mut object = page.field(reaction, 8 * index)?;
            if self.type_of(page, object) == Some(layout.types.function) {
                object = page.field(page.field(object, layout.context_of_function)?, EXTENSION_OF_CONTEXT)?;
            }
            if self.type_of(page, object) == Some(layout.types.async_call) {
                return Some(object);
            }
        }
        None
    }

    fn frame_of(&mut self, heap: Heap, call: Call) -> Frame {
        let key = (call.function, call.offset);
        if !self.frames.contains_key(&key) {
            let frame =
                self.read_frame(heap, call).unwrap_or_else(|| Frame::Script(Site::named("[async function]").into()));
            self.frames.insert(key, frame);
        }
        self.frames[&key].clone()
    }

    fn read_frame(&mut self, heap: Heap, call: Call) -> Option<Frame> {
        let shared = heap.field(call.function, heap.layout.shared_of_function)?;
        let Some(bytecode) = bodies::bytecode_of_shared(heap, shared) else {
            return Some(Frame::Managed([self.functions.read(heap, shared)?.place(None)].into()));
        };
        if self.bodies.get(&shared).is_none_or(|&(known, _)| known != bytecode) {
            let body = Body::of_bytecode(heap, self.functions.read(heap, shared)?, bytecode);
            self.bodies.insert(shared, (bytecode, body));
        }
        let offset = u64::from(call.offset).checked_sub(heap.layout.bytecodes - 1)?;
        Some(Frame::Managed(self.bodies.get_mut(&shared)?.1.places_at(offset)))
    }
}

/// The starts of the pages of all the heaps in a process.
fn pages_of(pid: i32) -> Vec<u64> {
    let memory = Memory::of(pid);
    let mut pages = Vec::new();
    for region in process::regions_of(pid) {
        if region.inode != 0 || region.is_reserved || region.is_executable {
            continue;
        }
        let first = region.addresses.start.next_multiple_of(PAGE_BYTES);
        for start in (first..=region.addresses.end.saturating_sub(PAGE_BYTES)).step_by(PAGE_BYTES as usize) {
            let Some(header) = memory.words::<HEADER_WORDS>(start) else { break };
            let end = start + PAGE_BYTES;
            let has_record = || memory.words::<HEADER_WORDS>(header[1]).is_some_and(|record| record.contains(&end));
            if header.contains(&end) || header[1] != 0 && has_record() {
                pages.push(start);
            }
        }
    }
    pages
}
