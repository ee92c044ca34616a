//! Finds asyncio's tasks. Up to 3.13 they are in a `WeakSet` of the module, and from 3.14 on in a list of each thread.

use super::coroutines::{Coroutines, FIRST_FIELD};
use super::interpreter::{self, Interpreter};
use super::objects::{self, SIZE_OF_DICTIONARY};
use crate::binaries::Loaded;
use crate::model::{Look, Suspension, TaskReader};
use crate::os::memory::Memory;
use crate::runtimes::outside::{CycleGuard, Pages};
use object::{Object, ObjectSection};

/// `mask`, which `table` follows. An entry of that is a key and its hash.
const MASK_OF_SET: u64 = 32;
const ENTRY_BYTES: u64 = 16;
/// So many entries are fetched at once.
const BATCH: u64 = 256;
const MOST_SLOTS: u64 = 1 << 26;
/// No version's task is longer.
const TASK_BYTES: u64 = 192;

/// `None` as long as the process cannot have tasks.
pub fn open(files: &[Loaded]) -> Option<Result<Box<dyn TaskReader>, String>> {
    // What keeps the interpreter from being read has a caveat of its own.
    let interpreter = interpreter::find(files).ok()?;
    let has_global_lock = interpreter.layout.code.object_type + 8 == FIRST_FIELD;
    let source = match (interpreter.version.major, interpreter.version.minor) {
        (3, minor @ 8..=13) if has_global_lock => Source::Set(SetSearch::new(minor)),
        (3, 14..) if has_global_lock => Source::Lists(files.iter().find_map(Lists::published_by)?),
        _ => {
            files.iter().find(|file| file.binary.path.contains("/_asyncio."))?;
            return Some(Err("asyncio is read from Python 3.8 on, but not in a free-threaded build.".into()));
        }
    };
    let stacks =
        Stacks { interpreter, pages: Pages::default(), coroutines: Coroutines::default(), coroutine_of_task: None };
    Some(Ok(Box::new(Asyncio { source, stacks })))
}

struct Asyncio {
    source: Source,
    stacks: Stacks,
}

enum Source {
    Set(SetSearch),
    Lists(Lists),
}

impl TaskReader for Asyncio {
    fn look(&mut self, pid: i32, look: &mut Look) -> Option<()> {
        let stacks = &mut self.stacks;
        stacks.pages.begin(pid);
        let owner = stacks.pages.word(stacks.interpreter.list)?;
        match &mut self.source {
            Source::Lists(lists) => lists.look(pid, owner, stacks, look),
            Source::Set(search) => match search.find(owner, stacks) {
                Some(set) => look_in_set(pid, set, stacks, look),
                None => Some(()),
            },
        }
    }
}

struct Stacks {
    interpreter: Interpreter,
    pages: Pages,
    coroutines: Coroutines,
    /// The offset of `task_coro`. Before 3.14 no header has it, so it is learnt from the first task.
    coroutine_of_task: Option<u64>,
}

impl Stacks {
    fn of(&mut self, pid: i32, task: u64) -> Option<Suspension> {
        // What was fetched for another task may be milliseconds old.
        self.pages.begin(pid);
        if self.coroutine_of_task.is_none() {
            let mut offsets = (FIRST_FIELD..TASK_BYTES).step_by(8);
            self.coroutine_of_task = offsets.find(|&offset| self.field_of_type(task, offset, b"coroutine").is_some());
        }
        let coroutine = self.field_of_type(task, self.coroutine_of_task?, b"coroutine")?;
        self.coroutines.stack(coroutine, &self.interpreter, &mut self.pages).map(Suspension::whole)
    }

    /// The object that a field points to, if its type has that name.
    fn field_of_type(&mut self, structure: u64, offset: u64, name: &[u8]) -> Option<u64> {
        let object = self.pages.field(structure, offset)?;
        (self.coroutines.types.name_of(object, &self.interpreter, &mut self.pages)? == name).then_some(object)
    }
}

/// The way from the interpreter's state to the `set` inside the `WeakSet`.
struct SetSearch {
    minor: u8,
    found: Option<u64>,
    /// The number of modules at the last search that found no asyncio among them.
    modules_without: u64,
}

impl SetSearch {
    fn new(minor: u8) -> Self {
        Self { minor, found: None, modules_without: 0 }
    }

    /// `None` until asyncio has been imported.
    fn find(&mut self, owner: u64, stacks: &mut Stacks) -> Option<u64> {
        if self.found.is_none() {
            self.found = self.search(owner, stacks);
        }
        self.found
    }

    fn search(&mut self, owner: u64, stacks: &mut Stacks) -> Option<u64> {
        // `modules`, later `imports.modules`
        let offset = match self.minor {
            8 => 56,
            9 | 10 => 856,
            11 => 888,
            12 => 944,
            _ => 7656,
        };
        let modules = stacks.field_of_type(owner, offset, b"dict")?;
        let Stacks { interpreter, pages, .. } = stacks;
        let count = pages.field(modules, SIZE_OF_DICTIONARY).filter(|&count| count != self.modules_without)?;
        let Some(module) = objects::look_up(modules, "asyncio.tasks", interpreter, pages) else {
            self.modules_without = count;
            return None;
        };
        let name = if self.minor >= 12 { "_scheduled_tasks" } else { "_all_tasks" };
        let weak_set = objects::look_up(pages.field(module, FIRST_FIELD)?, name, interpreter, pages)?;
        // The set is its first attribute. Up to 3.10 the values of those are in its dictionary's `ma_values`. Then a
        // word before the object leads to them, and from 3.13 on they follow it.
        let values = match self.minor {
            ..=10 => pages.field(weak_set, FIRST_FIELD).and_then(|dictionary| pages.field(dictionary, 40))?,
            11 => pages.word(weak_set.checked_sub(32)?)?,
            12 => pages.word(weak_set.checked_sub(24)?)?.checked_add(1)?,
            _ => weak_set + FIRST_FIELD + 8,
        };
        stacks.field_of_type(values, 0, b"set")
    }
}

fn look_in_set(pid: i32, set: u64, stacks: &mut Stacks, look: &mut Look) -> Option<()> {
    let memory = Memory::of(pid);
    let mut first = 0;
    loop {
        // A set that tasks come to and go from gets a new table now and then, in which they keep about their places.
        let [mask, table] = memory.words(set + MASK_OF_SET).filter(|&[mask, _]| mask < MOST_SLOTS)?;
        if first > mask {
            return Some(());
        }
        let count = BATCH.min(mask + 1 - first);
        let entries = memory.read(table.checked_add(first * ENTRY_BYTES)?, (count * ENTRY_BYTES) as usize);
        for entry in entries.as_chunks::<8>().0.chunks_exact(2) {
            let reference = u64::from_ne_bytes(entry[0]);
            let was_removed = i64::from_ne_bytes(entry[1]) == -1;
            if reference != 0 && !was_removed && look.takes_next() {
                let task = memory.word(reference.wrapping_add(FIRST_FIELD));
                look.add(task.and_then(|task| stacks.of(pid, task)));
            }
        }
        first += count;
    }
}

/// What `_asyncio` publishes in `Py_AsyncioModuleDebugOffsets`.
struct Lists {
    node_of_task: u64,
    head_of_thread: u64,
}

impl Lists {
    fn published_by(file: &Loaded) -> Option<Self> {
        let object = file.binary.image.as_ref()?.object()?;
        let (words, _) = object.section_by_name(".AsyncioDebug")?.data().ok()?.as_chunks();
        let word = |index: usize| words.get(index).copied().map(u64::from_ne_bytes);
        Some(Self { node_of_task: word(6)?, head_of_thread: word(12)? })
    }

    fn look(&self, pid: i32, owner: u64, stacks: &mut Stacks, look: &mut Look) -> Option<()> {
        let memory = Memory::of(pid);
        let layout = stacks.interpreter.layout.threads;
        let mut guard = CycleGuard::default();
        let mut thread = memory.word(owner.checked_add(layout.first_thread)?)?;
        while thread != 0 {
            let head = thread.checked_add(self.head_of_thread)?;
            let mut node = memory.word(head)?;
            while node != head {
                guard.visit(node)?;
                // Read first, since a task that ends leaves the list.
                let next = memory.word(node)?;
                if look.takes_next() {
                    look.add(stacks.of(pid, node.checked_sub(self.node_of_task)?));
                }
                node = next;
            }
            guard.visit(thread)?;
            thread = memory.word(thread + layout.next_thread)?;
        }
        Some(())
    }
}
