//! The threads that are off their CPUs.

use crate::model::{HeldMutex, StackIndex, Task, WaitSeen};
use emberline_shared::profile::WaitKind;
use foldhash::HashMap;

#[derive(Clone, Copy)]
pub struct Wait {
    pub task: Task,
    pub since_ns: u64,
    pub class: WaitKind,
    pub mutex: Option<HeldMutex>,
    /// `None` until it has been sampled or read.
    pub stack: Option<StackIndex>,
}

/// Both maps are by tid.
#[derive(Default)]
pub struct Waits {
    open: HashMap<i32, Wait>,
    /// The stack of a thread that is about to leave its CPU.
    leaving: HashMap<i32, StackIndex>,
}

impl Waits {
    pub fn announce(&mut self, task: Task, stack: StackIndex) {
        self.leaving.insert(task.tid, stack);
    }

    pub fn begin(&mut self, task: Task, time_ns: u64, is_preempted: bool) {
        let class = if is_preempted { WaitKind::Cpu } else { WaitKind::Unknown };
        let stack = self.leaving.remove(&task.tid);
        self.open.insert(task.tid, Wait { task, since_ns: time_ns, class, mutex: None, stack });
    }

    /// Whether the thread is still in the wait that began at that time.
    pub fn is_open(&self, task: Task, since_ns: u64) -> bool {
        self.open.get(&task.tid).is_some_and(|wait| wait.since_ns == since_ns)
    }

    pub fn describe(&mut self, seen: &WaitSeen, stack: StackIndex) {
        if let Some(wait) = self.open.get_mut(&seen.task.tid) {
            wait.class = seen.class;
            wait.mutex = seen.mutex;
            wait.stack = Some(stack);
        }
    }

    /// The wait is not the program's.
    pub fn discard(&mut self, task: Task) {
        self.open.remove(&task.tid);
    }

    pub fn end(&mut self, task: Task) -> Option<Wait> {
        self.open.remove(&task.tid)
    }

    /// In the order of their threads' ids.
    pub fn all_open(&self) -> Vec<Wait> {
        let mut waits: Vec<_> = self.open.values().copied().collect();
        waits.sort_by_key(|wait| wait.task.tid);
        waits
    }

    /// Every stack that is still needed.
    pub fn stacks_mut(&mut self) -> Vec<&mut StackIndex> {
        let of_open = self.open.values_mut().filter_map(|wait| wait.stack.as_mut());
        of_open.chain(self.leaving.values_mut()).collect()
    }
}
