//! Reads tokio's tasks, through the program's debug info.
//!
//! A thread-local variable leads to a thread's runtime, and that to its lists of tasks. `catalogue` has the types of
//! those, and `values` follows each task's future along what it awaits.

mod catalogue;
mod values;

use super::outside::{CycleGuard, Pages, PerBinary};
use crate::binaries::{Binary, Loaded};
use crate::model::{Frame, Look, Site, Suspension, TaskReader};
use crate::os::memory::{self, Memory};
use crate::os::process;
use catalogue::Catalogue;
use foldhash::HashMap;
use object::{Object, ObjectSection};
use std::collections::BTreeSet;
use std::sync::Arc;
use values::{Value, Values};

/// Even a stripped program has this, as the place of a panic.
const SIGN_OF_TOKIO: &[u8] = b"/src/runtime/task/harness.rs";
const NEEDS: &str = "tokio is read on x86-64, with full debug info in the program itself. Build with debug = true.";
/// glibc's structure for a thread begins at the thread pointer, and has its list of robust locks within so many bytes.
const MOST_BYTES_BEFORE_LIST: u64 = 1024;
/// The bit of a task's state that says that it is being polled.
const RUNNING: u64 = 1;
const MOST_SHARDS: u64 = 1 << 16;
/// Of one task. More are a cycle.
const MOST_AWAITS: usize = 1024;

/// `None` for a program that does not have tokio.
pub fn open(program: &Loaded) -> Option<Result<Box<dyn TaskReader>, String>> {
    static EXAMINED: PerBinary<Option<Option<Arc<Catalogue>>>> = PerBinary::new();
    let Some(catalogue) = EXAMINED.get(&program.binary, examine)? else { return Some(Err(NEEDS.into())) };
    Some(Ok(Box::new(Tokio { catalogue, bias: program.bias, pages: Pages::default(), links: HashMap::default() })))
}

fn examine(binary: &Binary) -> Option<Option<Arc<Catalogue>>> {
    let image = binary.image.as_ref()?;
    memchr::memmem::find(image.object()?.section_by_name(".rodata")?.data().ok()?, SIGN_OF_TOKIO)?;
    if !cfg!(target_arch = "x86_64") {
        return Some(None);
    }
    Some(Catalogue::of(image).map(Arc::new))
}

struct Tokio {
    catalogue: Arc<Catalogue>,
    bias: u64,
    pages: Pages,
    /// By the address of the table of functions that tasks of one type share.
    links: HashMap<u64, Link>,
}

/// Where the tasks of one type have things.
#[derive(Clone, Copy)]
struct Link {
    /// The offset of the pointer to the next task.
    next: u64,
    /// The address of the function that polls them.
    poll: u64,
}

impl TaskReader for Tokio {
    fn look(&mut self, pid: i32, look: &mut Look) -> Option<()> {
        let memory = Memory::of(pid);
        for head in self.heads(pid)? {
            let mut guard = CycleGuard::default();
            let mut task = memory.word(head)?;
            while task != 0 {
                guard.visit(task)?;
                // A task's header is `repr(C)`.
                let [state, _queued, table] = memory.words(task)?;
                let link = self.link_of(task, table)?;
                // Read first, since a task that ends leaves the list.
                let next = memory.word(task.checked_add(link.next)?)?;
                if look.takes_next() && state & RUNNING == 0 {
                    self.pages.begin(pid);
                    self.read_task(task, link, look);
                }
                task = next;
            }
        }
        Some(())
    }
}

impl Tokio {
    fn values(&mut self) -> Values<'_> {
        Values { catalogue: &self.catalogue, bias: self.bias, pages: &mut self.pages }
    }

    /// The addresses of the pointers to the first task of each list, in all the runtimes of the process.
    fn heads(&mut self, pid: i32) -> Option<BTreeSet<u64>> {
        self.pages.begin(pid);
        let pointers = Vec::from_iter(process::threads_of(pid).into_iter().filter_map(|tid| self.thread_pointer(tid)));
        let mut heads = BTreeSet::new();
        let mut runtimes = BTreeSet::new();
        for pointer in Some(pointers).filter(|pointers| !pointers.is_empty())? {
            let address = pointer.checked_sub(self.catalogue.context_depth)?;
            let context = Value { address, of_type: self.catalogue.context };
            let mut values = self.values();
            // A thread that is in no runtime has no such pointer.
            let Some(handle) = values.find(context, &["current", "handle", "ptr", "pointer"]) else { continue };
            let runtime = values.behind(handle)?;
            if !runtimes.insert(runtime.address) {
                continue;
            }
            let list = values.find(runtime, &["shared", "owned"])?;
            // Before tokio 1.35 a runtime has one list.
            let Some(shards) = values.find(list, &["lists"]) else {
                heads.insert(values.find(list, &["head"])?.address);
                continue;
            };
            let first = values.find(shards, &["data_ptr"]).and_then(|pointer| values.behind(pointer))?;
            let first_head = values.find(first, &["head"])?.address;
            let bytes = values.shape(first)?.bytes;
            let count = values.word(shards, &["length"]).filter(|&count| count <= MOST_SHARDS)?;
            heads.extend((0..count).map(|index| first_head.wrapping_add(index * bytes)));
        }
        Some(heads)
    }

    /// Only a stopped thread shows the register. But the word that it points to points to itself.
    fn thread_pointer(&mut self, tid: i32) -> Option<u64> {
        let list = memory::robust_list_of(tid)?;
        let mut candidates = (list.checked_sub(MOST_BYTES_BEFORE_LIST)?..list).step_by(8);
        candidates.find(|&start| self.pages.word(start) == Some(start) && self.pages.field(start, 16) == Some(start))
    }

    fn link_of(&mut self, task: u64, table: u64) -> Option<Link> {
        if let Some(&link) = self.links.get(&table) {
            return Some(link);
        }
        // The header and the trailer are the same in all tasks, so any task's type says how they are laid out.
        let any = Value { address: task, of_type: *self.catalogue.cells.values().next()? };
        let mut values = self.values();
        let functions = values.find(any, &["header", "vtable"]).and_then(|pointer| values.behind(pointer))?;
        let functions = Value { address: table, ..functions };
        let trailer = values.find(any, &["trailer"])?;
        let next_in_trailer = values.find(trailer, &["owned", "next"])?.address - trailer.address;
        let next = values.word(functions, &["trailer_offset"])?.checked_add(next_in_trailer)?;
        let link = Link { next, poll: values.word(functions, &["poll"])? };
        self.links.insert(table, link);
        Some(link)
    }

    /// Where a future awaits several at once, each branch is a stack of its own, as a task that was spawned would be.
    fn read_task(&mut self, task: u64, link: Link, look: &mut Look) -> Option<()> {
        let Some(&of_type) = self.catalogue.cells.get(&link.poll.wrapping_sub(self.bias)) else {
            look.add([unfollowed("[future]")]);
            return None;
        };
        let cell = Value { address: task, of_type };
        let mut values = self.values();
        let future = values.find(cell, &["core", "stage", "Running"])?;
        let mut branches = values.suspended_in(future);
        if branches.is_empty() {
            look.add([unfollowed(values.shape(cell)?.name.strip_prefix("Cell<")?.split(['<', ',']).next()?)]);
        }
        let mut frames = Vec::new();
        for _ in 0..MOST_AWAITS {
            let branch = branches.pop()?;
            frames.push(Frame::Await { in_binary: link.poll, entry: branch.entry });
            let inner = branch.awaited.map(|awaited| values.suspended_in(awaited)).unwrap_or_default();
            if inner.len() != 1 {
                frames.reverse();
                look.add([Suspension::whole(std::mem::take(&mut frames))]);
            }
            branches.extend(inner);
        }
        None
    }
}

/// A task that is in no async function, under the name of its future's type.
fn unfollowed(name: &str) -> Suspension {
    Suspension::whole(vec![Frame::Script(Arc::new(Site::named(name)))])
}
