//! Tells which `pthread_t` is a given thread's.
//!
//! Every version of every interpreter keeps the `pthread_t` of its threads. Only newer ones keep the kernel's id, and
//! some of those leave the parent's id in place after a fork.

use super::Pages;
use crate::model::StillThread;
use crate::os::process::Status;
use foldhash::HashMap;

/// Where glibc, and then musl, keep the kernel's id in the structure that a `pthread_t` points to.
const TID_OFFSETS: [u64; 2] = if cfg!(target_arch = "x86_64") { [720, 48] } else { [208, 32] };
const MOST_REMEMBERED_THREADS: usize = 4096;

#[derive(Clone, Copy)]
pub enum Identity {
    Pthread(u64),
    /// The kernel's id, as the thread sees it inside its own namespace.
    OwnTid(i32),
}

impl Identity {
    pub fn is(self, pthread: u64, pages: &mut Pages) -> bool {
        match self {
            Self::Pthread(own) => own == pthread,
            Self::OwnTid(tid) => TID_OFFSETS.iter().any(|&offset| pages.int(pthread, offset) == Some(tid)),
        }
    }
}

/// The identities of one process's threads.
#[derive(Default)]
pub struct Identities {
    own_tids: HashMap<i32, i32>,
    /// Once a thread is seen to have the same id inside as outside, `/proc` need not be asked about the others.
    shares_our_namespace: bool,
}

impl Identities {
    pub fn of(&mut self, thread: &StillThread) -> Identity {
        if cfg!(target_arch = "x86_64")
            && let Some(pointer) = thread.thread_pointer
        {
            return Identity::Pthread(pointer);
        }
        Identity::OwnTid(self.own_tid(thread.task.tid))
    }

    fn own_tid(&mut self, tid: i32) -> i32 {
        if self.shares_our_namespace {
            return tid;
        }
        if let Some(&own_tid) = self.own_tids.get(&tid) {
            return own_tid;
        }
        let Some(own_tid) = Status::of(tid).and_then(|status| status.own_tid()) else { return tid };
        self.shares_our_namespace = own_tid == tid && self.own_tids.is_empty();
        if self.own_tids.len() == MOST_REMEMBERED_THREADS {
            self.own_tids.clear();
        }
        self.own_tids.insert(tid, own_tid);
        own_tid
    }
}
