//! From V8's record of a function, a `SharedFunctionInfo`, to its name and its place in a script.

use super::heap::{Heap, is_pointer, small_integer};
use crate::model::{Offsets, Place, Site, Text, TextId};
use foldhash::HashMap;
use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::Arc;

const SOURCE_OF_SCRIPT: u64 = 8;
const NAME_OF_SCRIPT: u64 = 16;
const ID_OF_SCRIPT: u64 = 64;
/// In Node 18 and 20, a function that a debugger or a coverage tool has looked at has its script in there.
const SCRIPT_OF_DEBUG_INFO: u64 = 24;
// Slots of a `ScopeInfo`.
const LOCAL_COUNT_SLOT: u64 = 2;
const FIXED_RANGE_SLOT: u64 = 3;
/// With this many locals, their names are in one table, and no longer in a slot each.
const LOCALS_FOR_A_TABLE: u32 = 75;
const MOST_ATTEMPTS: u32 = 200;
/// The garbage collector moves a script now and then, which leaves its old address here.
const MOST_SCRIPTS: usize = 20_000;

pub struct Function {
    name: String,
    script: Arc<Script>,
    /// In the script, from its parameters to its end.
    range: RangeInclusive<u32>,
}

struct Script {
    id: u64,
    name: String,
    text: Option<Arc<Text>>,
}

impl Function {
    /// An offset outside the function cannot be right, and is left out.
    pub fn place(&self, running: Option<u32>) -> Place {
        let site = Site { name: self.name.clone(), path: self.script.name.clone(), ..Site::default() };
        let offsets =
            Offsets { definition: self.start(), running: running.filter(|offset| self.range.contains(offset)) };
        Place { site, in_text: self.script.text.clone().map(|text| (text, offsets)) }
    }

    pub fn start(&self) -> u32 {
        *self.range.start()
    }
}

#[derive(Default)]
pub struct Functions {
    /// By their addresses.
    scripts: HashMap<u64, Arc<Script>>,
    /// How often the text of each script could not be read, by its id.
    failures: HashMap<u64, u32>,
}

impl Functions {
    /// `None` for one of V8's own, which has no script.
    pub fn read(&mut self, heap: Heap, shared: u64) -> Option<Function> {
        let script = self.script(heap, script_of(heap, shared)?)?;
        let scope = heap.field(shared, heap.layout.scope_of_shared)?;
        if !heap.is(scope, heap.layout.types.scope_info) {
            return None;
        }
        let slot = |index: u64| heap.field(scope, 8 * (1 + index));
        let locals = small_integer(slot(LOCAL_COUNT_SLOT)?)?;
        let name_slots = if locals < LOCALS_FOR_A_TABLE { locals } else { 1 };
        let after_locals = heap.layout.first_variable_slot + u64::from(name_slots) + u64::from(locals);

        // Next come its own name, a number, and unless it is a script's top level the name that V8 has inferred.
        let own_name = slot(after_locals)?;
        let inferred_name = slot(after_locals + 2).filter(|&word| is_pointer(word));
        let range_slot = if heap.layout.first_variable_slot > FIXED_RANGE_SLOT {
            FIXED_RANGE_SLOT
        } else {
            after_locals + 2 + u64::from(inferred_name.is_some())
        };
        let range = small_integer(slot(range_slot)?)?..=small_integer(slot(range_slot + 1)?)?;
        let mut names = [own_name].into_iter().chain(inferred_name).filter_map(|name| heap.string(name));
        Some(Function { name: names.find(|name| !name.is_empty()).unwrap_or_default(), script, range })
    }

    fn script(&mut self, heap: Heap, script: u64) -> Option<Arc<Script>> {
        let id = heap.field(script, ID_OF_SCRIPT)?;
        if let Some(known) = self.scripts.get(&script).filter(|known| known.id == id) {
            return Some(known.clone());
        }
        let name = heap.field(script, NAME_OF_SCRIPT)?;
        // The script of an `eval` has `undefined`.
        let name =
            if heap.type_of(name)? < heap.layout.types.first_non_string { heap.string(name)? } else { String::new() };
        let content = if name.is_empty() { None } else { heap.string(heap.field(script, SOURCE_OF_SCRIPT)?) };
        // A thread can be stopped while it collects garbage, with the text half moved.
        if content.is_none() && !name.is_empty() {
            let failures = self.failures.entry(id).or_default();
            *failures += 1;
            if *failures < MOST_ATTEMPTS {
                return None;
            }
        }
        let text = content.map(|content| {
            let id = TextId(foldhash::quality::FixedState::default().hash_one(&content));
            Arc::new(Text { id, content })
        });
        if self.scripts.len() == MOST_SCRIPTS {
            self.scripts.clear();
        }
        let read = Arc::new(Script { id, name, text });
        self.scripts.insert(script, read.clone());
        Some(read)
    }
}

pub fn script_of(heap: Heap, shared: u64) -> Option<u64> {
    let types = &heap.layout.types;
    if !heap.is(shared, types.shared_function) {
        return None;
    }
    let mut script = heap.field(shared, heap.layout.script_of_shared)?;
    if heap.is(script, types.debug_info) {
        script = heap.field(script, SCRIPT_OF_DEBUG_INFO)?;
    }
    heap.is(script, types.script).then_some(script)
}
