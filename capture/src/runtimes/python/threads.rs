//! Finds the `PyThreadState` of a thread.

use super::frames;
use super::interpreter::Interpreter;
use crate::model::StillThread;
use crate::runtimes::outside::{Identities, Identity, Pages};
use foldhash::HashMap;

/// Longer lists are cycles.
const MOST_STATES: usize = 1 << 16;
const MOST_REMEMBERED_THREADS: usize = 4096;
/// Other threads come and go while the list is read, which can lead a search into freed memory.
const SEARCH_ATTEMPTS: usize = 3;

#[derive(Default)]
pub struct Threads {
    identities: Identities,
    /// The state in which each thread last ran Python, by its id.
    last_states: HashMap<i32, u64>,
    /// The process's only `PyInterpreterState`, if it had just one at the last search.
    sole_interpreter: Option<u64>,
}

impl Threads {
    /// The states in which the thread runs Python now: one for each interpreter that it is in, the newest first.
    pub fn running(&mut self, thread: &StillThread, interpreter: &Interpreter, pages: &mut Pages) -> Option<Vec<u64>> {
        let tid = thread.task.tid;
        let identity = self.identities.of(thread);
        // A state is only freed once it has no frames, so one that has frames and this thread's id is alive.
        if self.sole_interpreter == Some(pages.word(interpreter.list)?)
            && let Some(&state) = self.last_states.get(&tid)
            && is_running(state, identity, interpreter, pages) == Some(true)
        {
            return Some(vec![state]);
        }
        for _ in 0..SEARCH_ATTEMPTS {
            if let Some(states) = self.search(identity, interpreter, pages) {
                self.remember(tid, &states);
                return Some(states);
            }
            pages.begin(tid);
        }
        None
    }

    fn search(&mut self, identity: Identity, interpreter: &Interpreter, pages: &mut Pages) -> Option<Vec<u64>> {
        let layout = &interpreter.layout.threads;
        let mut found = Vec::new();
        let mut steps = 0..MOST_STATES;
        let newest = pages.word(interpreter.list)?;
        let mut owner = newest;
        while owner != 0 {
            steps.next()?;
            let mut state = pages.field(owner, layout.first_thread)?;
            while state != 0 {
                steps.next()?;
                if is_running(state, identity, interpreter, pages)? {
                    found.push(state);
                    break;
                }
                state = pages.field(state, layout.next_thread)?;
            }
            let older = pages.field(owner, layout.next_interpreter)?;
            self.sole_interpreter = (owner == newest && older == 0).then_some(newest);
            owner = older;
        }
        Some(found)
    }

    fn remember(&mut self, tid: i32, states: &[u64]) {
        if self.last_states.len() == MOST_REMEMBERED_THREADS {
            self.last_states.clear();
        }
        match states {
            &[state] => self.last_states.insert(tid, state),
            _ => self.last_states.remove(&tid),
        };
    }
}

/// The id alone does not do: the state of a new thread bears its creator's id until the thread starts.
fn is_running(state: u64, identity: Identity, interpreter: &Interpreter, pages: &mut Pages) -> Option<bool> {
    let pthread = pages.field(state, interpreter.layout.threads.pthread)?;
    Some(identity.is(pthread, pages) && frames::has_any(state, &interpreter.layout, pages)?)
}
