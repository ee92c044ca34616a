//! What the inspector knows of one process's memory, from `/proc/PID/maps`.

use super::Scripts;
use super::interpreters::Opened;
use super::mixing::Owner;
use crate::backend::running::{dated, mapping_of};
use crate::binaries::{Binaries, Loaded};
use crate::model::{BinaryId, GoroutineReader, Location, Mapping, StackReader, Task};
use crate::os::clock::monotonic_ns;
use crate::os::process::{self, Region};
use crate::unwind::{AddressSpace, FrameReader, MappedBinary};
use emberline_shared::text::base_name;
use foldhash::HashSet;
use std::sync::Arc;

/// A library can be unloaded and another put in its place, which only a new look shows.
const FRESH_NS: u64 = 250_000_000;
/// Reading the list again and again may take no more than one part in this many of the time.
const TIME_FOR_EACH_READ: u64 = 200;
/// More than any stack that lies in one piece.
const MOST_STACK_BYTES: u64 = 1 << 30;

#[derive(Clone)]
struct InterpreterFile {
    id: BinaryId,
    loaded: Loaded,
    /// Inside its code.
    address: u64,
}

#[derive(Default)]
pub struct View {
    pub space: AddressSpace,
    /// The size of the last stack that was read.
    pub stack_bytes: u64,
    /// How often in a row the interpreter could not be read.
    pub failures: u32,
    /// Whether the user has been told why its generated code cannot be read.
    has_told_of_frames: bool,
    /// The executable regions at the last look. A fork shares them.
    regions: Arc<HashSet<Region>>,
    read_at_ns: u64,
    read_cost_ns: u64,
    interpreter_files: Vec<InterpreterFile>,
    system_files: Vec<BinaryId>,
    reader: Option<Opened<dyn StackReader>>,
    /// The files of a runtime that generates code.
    generator_files: Vec<InterpreterFile>,
    /// `None` if there are none, or they have changed since it was opened.
    pub frame_reader: Option<Opened<dyn FrameReader>>,
    pub goroutines: Option<Arc<dyn GoroutineReader>>,
}

impl View {
    pub fn for_child(&self) -> Self {
        Self {
            space: self.space.clone(),
            regions: self.regions.clone(),
            interpreter_files: self.interpreter_files.clone(),
            system_files: self.system_files.clone(),
            reader: None,
            generator_files: self.generator_files.clone(),
            frame_reader: None,
            goroutines: self.goroutines.clone(),
            ..*self
        }
    }

    pub fn may_be_refreshed(&self) -> bool {
        monotonic_ns() >= self.read_at_ns + TIME_FOR_EACH_READ * self.read_cost_ns
    }

    pub fn is_stale(&self) -> bool {
        monotonic_ns() >= self.read_at_ns + FRESH_NS && self.may_be_refreshed()
    }

    /// Whether its stacks make sense only while it stands still.
    pub fn needs_stops(&self) -> bool {
        self.is_interpreter() || !self.generator_files.is_empty()
    }

    pub fn is_interpreter(&self) -> bool {
        !self.interpreter_files.is_empty()
    }

    /// An address in the file that holds the interpreter's loop, which is its library if it has one.
    pub fn interpreter_address(&self) -> Option<u64> {
        let is_library = |file: &&InterpreterFile| base_name(&file.loaded.binary.path).starts_with("lib");
        self.interpreter_files.iter().find(is_library).or(self.interpreter_files.first()).map(|file| file.address)
    }

    pub fn expected_stack_bytes(&self) -> u64 {
        if self.stack_bytes < MOST_STACK_BYTES { self.stack_bytes + self.stack_bytes / 8 } else { 0 }
    }

    pub fn owner_of(&self, location: Location) -> Owner {
        match location.binary() {
            Some(id) if self.interpreter_files.iter().any(|file| file.id == id) => Owner::Interpreter,
            Some(id) if self.system_files.contains(&id) => Owner::System,
            _ => Owner::Other,
        }
    }

    pub fn reader(&mut self, scripts: Scripts) -> Result<&mut Box<dyn StackReader>, String> {
        let open = || (scripts.open)(&loaded(&self.interpreter_files));
        self.reader.get_or_insert_with(open).as_mut().map_err(|reason| reason.clone())
    }

    pub fn open_frame_reader(&mut self, scripts: Scripts) {
        if self.frame_reader.is_none() && !self.generator_files.is_empty() {
            self.frame_reader = Some((scripts.open_generator)(&loaded(&self.generator_files)));
        }
    }

    /// Why its generated code cannot be read. It says so once.
    pub fn take_failure_of_frames(&mut self) -> Option<String> {
        if self.has_told_of_frames {
            return None;
        }
        let failure = match self.frame_reader.as_ref()? {
            Ok(reader) => reader.failure()?,
            Err(failure) => failure.clone(),
        };
        self.has_told_of_frames = true;
        Some(failure)
    }

    /// Gives the mappings that are new.
    pub fn refresh(&mut self, task: Task, binaries: &mut Binaries, scripts: Option<Scripts>) -> Vec<Mapping> {
        let began_ns = monotonic_ns();
        let mut regions = process::regions_of(task.tid);
        let room_for_code = room_for_code(&regions);
        regions.retain(|region| region.is_executable);
        self.read_at_ns = monotonic_ns();
        self.read_cost_ns = self.read_at_ns - began_ns;

        let new = regions.iter().filter(|region| !self.regions.contains(region));
        let mappings: Vec<_> = new.map(|region| dated(mapping_of(task.pid, region.clone()), task.tid)).collect();
        self.regions = Arc::new(regions.into_iter().collect());
        for mapping in &mappings {
            let binary = binaries.open(mapping).map(|id| MappedBinary { id, binary: binaries.get(id).clone() });
            self.space.map(mapping, binary.clone());
            if let Some(binary) = binary {
                self.classify(mapping, binary, scripts);
            }
        }
        // New code comes far more often than the list can be read.
        if !self.generator_files.is_empty() {
            for region in room_for_code {
                self.space.expect_generated_code(region.addresses);
            }
        }
        // Which generated code is the JVM's interpreter is the collector's to know, so every such frame's method is read.
        self.space.interpreter = 0..u64::MAX;
        mappings
    }

    fn classify(&mut self, mapping: &Mapping, MappedBinary { id, binary }: MappedBinary, scripts: Option<Scripts>) {
        if ["libc.", "libc-", "libpthread", "ld-"].iter().any(|start| base_name(&binary.path).starts_with(start)) {
            self.system_files.push(id);
            return;
        }
        let Some(scripts) = scripts else { return };
        if self.interpreter_files.iter().chain(&self.generator_files).any(|file| file.id == id) {
            return;
        }
        if self.goroutines.is_none() {
            self.goroutines = binary.image.as_ref().and_then(scripts.open_goroutines).map(Arc::from);
        }
        let Some(loaded) = Loaded::at(mapping, binary) else { return };
        let file = InterpreterFile { id, loaded, address: mapping.start + mapping.length / 2 };
        if (scripts.is_interpreter)(&file.loaded.binary.path) {
            self.interpreter_files.push(file);
            self.reader = None;
        } else if (scripts.is_generator)(&file.loaded.binary.path) {
            self.generator_files.push(file);
            self.frame_reader = None;
        }
    }
}

/// A runtime sets a range aside for its code, and makes that executable piece by piece.
fn room_for_code(regions: &[Region]) -> Vec<Region> {
    let is_anonymous = |region: &Region| region.inode == 0;
    let mut room = Vec::new();
    for pair in regions.windows(2) {
        if let [code, next] = pair
            && code.is_executable
            && next.is_reserved
            && code.addresses.end == next.addresses.start
            && pair.iter().all(is_anonymous)
        {
            room.push(next.clone());
        }
    }
    room
}

fn loaded(files: &[InterpreterFile]) -> Vec<Loaded> {
    files.iter().map(|file| file.loaded.clone()).collect()
}
