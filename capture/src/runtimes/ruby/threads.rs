//! Finds the execution context of a thread, whether or not it holds the interpreter's lock.

use super::interpreter::Interpreter;
use super::layout::{ThreadLayout, ThreadList};
use crate::model::StillThread;
use crate::runtimes::outside::{CycleGuard, Identities, Identity, Pages};
use foldhash::HashMap;

/// `rb_vm_t.ractor.set`, `main_ractor` and `main_thread`
const RACTORS: u64 = 8;
const MAIN_RACTOR: u64 = 32;
const MAIN_THREAD: u64 = 40;
/// The lists are rings, whose nodes have a link to the next and then one to the previous. A thread starts with its node.
const PREVIOUS_NODE: u64 = 8;
const MOST_RACTOR_BYTES: u64 = 4096;
const MOST_REMEMBERED_THREADS: usize = 4096;
/// Other threads come and go while the list is read, which can lead a search into freed memory.
const SEARCH_ATTEMPTS: usize = 3;

#[derive(Default)]
pub struct Threads {
    identities: Identities,
    /// The `rb_thread_t` that each thread last ran, by its id.
    last_threads: HashMap<i32, u64>,
}

/// The list of threads could not be followed.
pub struct Unreadable;

impl Threads {
    /// The context of the fiber that the thread is in, if it runs Ruby now.
    pub fn context(
        &mut self,
        thread: &StillThread,
        interpreter: &Interpreter,
        pages: &mut Pages,
    ) -> Result<Option<u64>, Unreadable> {
        let tid = thread.task.tid;
        let layout = &interpreter.layout.threads;
        let machine = pages.word(interpreter.machine_pointer).ok_or(Unreadable)?;
        if machine == 0 {
            return Ok(None);
        }
        let identity = self.identities.of(thread);
        if let Some(&last) = self.last_threads.get(&tid)
            && let Some(context) = running_context(last, identity, layout, pages)
        {
            return Ok(Some(context));
        }
        if self.last_threads.len() == MOST_REMEMBERED_THREADS {
            self.last_threads.clear();
        }
        for _ in 0..SEARCH_ATTEMPTS {
            let Some(all) = all_threads(machine, layout, pages) else {
                pages.begin(tid);
                continue;
            };
            for candidate in all {
                if let Some(context) = running_context(candidate, identity, layout, pages) {
                    self.last_threads.insert(tid, candidate);
                    return Ok(Some(context));
                }
            }
            self.last_threads.remove(&tid);
            return Ok(None);
        }
        Err(Unreadable)
    }
}

fn running_context(thread: u64, identity: Identity, layout: &ThreadLayout, pages: &mut Pages) -> Option<u64> {
    let holder = match layout.native_thread {
        Some(offset) => pages.field(thread, offset)?,
        None => thread,
    };
    if !identity.is(pages.field(holder, layout.pthread)?, pages) {
        return None;
    }
    // A context starts with its stack, which it gives up when its thread ends. The native thread may then be reused.
    let context = pages.field(thread, layout.context)?;
    (pages.field(context, layout.context_thread)? == thread && pages.word(context)? != 0).then_some(context)
}

fn all_threads(machine: u64, layout: &ThreadLayout, pages: &mut Pages) -> Option<Vec<u64>> {
    match layout.list {
        ThreadList::InMachine { head } => ring(machine.checked_add(head)?, pages),
        ThreadList::InEachRactor => threads_of_ractors(machine, pages),
    }
}

/// The layout of a ractor changes between patch releases. But the main ractor is first among the ractors, and the main
/// thread is first among its threads, so their links show where in a ractor its node and its list of threads are.
fn threads_of_ractors(machine: u64, pages: &mut Pages) -> Option<Vec<u64>> {
    let main_ractor = pages.field(machine, MAIN_RACTOR)?;
    let main_thread = pages.field(machine, MAIN_THREAD)?;
    if main_thread == 0 {
        return Some(Vec::new());
    }
    let ractor_nodes = ring(machine + RACTORS, pages)?;
    let main_head = pages.field(main_thread, PREVIOUS_NODE)?;
    let is_in_main_ractor = |address: u64| address.wrapping_sub(main_ractor) < MOST_RACTOR_BYTES;
    let main_node = ractor_nodes.first().copied().unwrap_or(0);
    if !is_in_main_ractor(main_node) || !is_in_main_ractor(main_head) {
        // The lists are being set up, at the start or after a fork, when there is only one thread.
        return Some(vec![main_thread]);
    }
    let mut threads = Vec::new();
    for node in ractor_nodes {
        threads.extend(ring(node.wrapping_sub(main_node).wrapping_add(main_head), pages)?);
    }
    Some(threads)
}

fn ring(head: u64, pages: &mut Pages) -> Option<Vec<u64>> {
    let mut nodes = Vec::new();
    let mut node = pages.word(head)?;
    // A head that has not been set up yet is zero.
    if node == 0 {
        return Some(nodes);
    }
    let mut guard = CycleGuard::default();
    while node != head {
        guard.visit(node)?;
        nodes.push(node);
        node = pages.word(node)?;
    }
    Some(nodes)
}
