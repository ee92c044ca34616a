//! The methods that a process has compiled and the modules that they are in, from the runtime's events.
//!
//! The events' fields are those of `ClrEtwAll.man`, in the runtime's source. Later versions only add fields at the end.

use crate::binaries::dotnet::{Boundary, IlMap};
use emberline_shared::formats::binary::Reader;
use emberline_shared::formats::nettrace::{self, Event, MethodLoad, ModuleLoad, Provider};
use foldhash::HashMap;
use std::ops::Range;

// Events of the runtime's provider, then of the rundown's.
const METHOD_LOAD_VERBOSE: u32 = 143;
const MODULE_LOAD: u32 = 152;
const METHOD_IL_TO_NATIVE_MAP: u32 = 190;
const METHOD_DC_END_VERBOSE: u32 = 144;
const METHOD_DC_END_IL_TO_NATIVE_MAP: u32 = 150;
const MODULE_DC_END: u32 = 154;

// A method's flags.
const IS_DYNAMIC: u32 = 0x1;
const IS_JITTED: u32 = 0x8;
const IS_HELPER: u32 = 0x10;

/// The top byte of a token says which table its row is in.
const METHOD_TABLE: u32 = 0x06;
/// The runtime cuts a map off here, to keep its event under 64 KB.
const MOST_BOUNDARIES: usize = 7000;

/// One compilation of a method. Each tier has its own.
pub struct Method {
    pub range: Range<u64>,
    pub time_ns: u64,
    pub module_id: u64,
    /// `None` for a method that was made at run time.
    pub row: Option<u32>,
    /// With its namespace and type arguments. Empty for a stub.
    pub class: String,
    pub name: String,
    pub il_map: IlMap,
}

pub struct Module {
    time_ns: u64,
    pub path: String,
    /// `None` if it names no PDB.
    pub pdb_guid: Option<[u8; 16]>,
}

#[derive(Default)]
pub struct Trace {
    pub methods: Vec<Method>,
    /// By id, which is used again once a module is unloaded.
    modules: HashMap<u64, Vec<Module>>,
}

impl Trace {
    /// Adds the events of one session.
    pub fn read(&mut self, stream: &[u8]) {
        // A map names its method, but not which compilation. It is next to that one among its thread's events: after
        // it as it happens, and before it in a rundown.
        let mut last_of_thread = HashMap::<u64, Event>::default();
        for event in nettrace::events(stream) {
            let previous = last_of_thread.get(&event.thread).copied();
            match (event.provider, event.id) {
                (Provider::Runtime, MODULE_LOAD) | (Provider::Rundown, MODULE_DC_END) => {
                    self.add_module(event);
                    continue;
                }
                (Provider::Runtime, METHOD_LOAD_VERBOSE) => {}
                (Provider::Rundown, METHOD_DC_END_IL_TO_NATIVE_MAP) => {}
                (Provider::Runtime, METHOD_IL_TO_NATIVE_MAP) => {
                    if let Some(load) = previous.filter(|load| load.id == METHOD_LOAD_VERBOSE) {
                        self.methods.extend(method(load, Some(event)));
                    }
                    last_of_thread.remove(&event.thread);
                    continue;
                }
                (Provider::Rundown, METHOD_DC_END_VERBOSE) => {
                    self.methods.extend(method(event, previous));
                    last_of_thread.remove(&event.thread);
                    continue;
                }
                _ => continue,
            }
            if let Some(unmapped) = last_of_thread.insert(event.thread, event) {
                self.add_unmapped(unmapped);
            }
        }
        for unmapped in last_of_thread.into_values() {
            self.add_unmapped(unmapped);
        }
    }

    fn add_unmapped(&mut self, event: Event) {
        if event.id == METHOD_LOAD_VERBOSE {
            self.methods.extend(method(event, None));
        }
    }

    fn add_module(&mut self, event: Event) -> Option<()> {
        let ModuleLoad { id, path, pdb_guid, .. } = ModuleLoad::of(event)?;
        self.modules.entry(id).or_default().push(Module { time_ns: event.time_ns, path, pdb_guid });
        Some(())
    }

    /// The last that had the id before the method was compiled. A rundown lists modules after their methods.
    pub fn module_of(&self, method: &Method) -> Option<&Module> {
        let modules = self.modules.get(&method.module_id)?.iter();
        let earlier = modules.clone().filter(|module| module.time_ns <= method.time_ns);
        earlier.max_by_key(|module| module.time_ns).or_else(|| modules.min_by_key(|module| module.time_ns))
    }

    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.modules.values().flatten()
    }
}

/// `None` for precompiled code, which is read from its file.
fn method(load: Event, map: Option<Event>) -> Option<Method> {
    let MethodLoad { id, module_id, range, token, flags, class, name, .. } = MethodLoad::of(load)?;
    if flags & (IS_DYNAMIC | IS_JITTED | IS_HELPER) == 0 {
        return None;
    }
    let has_row = flags & (IS_DYNAMIC | IS_HELPER) == 0 && token >> 24 == METHOD_TABLE;
    Some(Method {
        range,
        time_ns: load.time_ns,
        module_id,
        row: has_row.then_some(token & 0xff_ffff),
        class,
        name,
        il_map: map.and_then(|map| il_map(map.payload, id)).unwrap_or_default(),
    })
}

fn il_map(payload: &[u8], method_id: u64) -> Option<IlMap> {
    let mut fields = Reader::at(payload, 0);
    if fields.u64()? != method_id {
        return None;
    }
    let _compilation = fields.u64()?;
    let _extent = fields.u8()?;
    let count = fields.u16()?;
    let mut il_offsets = Reader::at(fields.take(4 * u64::from(count))?, 0);
    let mut boundaries = Vec::new();
    for _ in 0..count {
        boundaries.push(Boundary { native_offset: fields.u32()?, il_offset: il_offsets.u32()? });
    }
    let _runtime_instance = fields.u16()?;
    // Another profiler has rewritten the IL, so its offsets are not those of the PDB.
    let is_rewritten = fields.u64().is_some_and(|il_version| il_version != 0);
    // What is missing from a cut map would seem to be part of the statement before it.
    let is_cut = boundaries.len() >= MOST_BOUNDARIES;
    (!is_rewritten && !is_cut).then(|| IlMap::new(boundaries))
}
