//! How a back end has an interpreter's own stack read, without knowing any language.

use super::{Site, Task};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NativeFrame {
    /// The sampled address, or for a caller one byte before its return address.
    pub address: u64,
    /// The frame's own data lies from here up to its caller's stack pointer.
    pub stack_pointer: u64,
}

/// A thread that cannot move while it is read, because it is stopped or asleep. The others of its process run on.
pub struct StillThread<'a> {
    pub task: Task,
    /// With glibc and musl on x86-64 this is its `pthread_t`. It is known only for a thread that is stopped.
    pub thread_pointer: Option<u64>,
    /// Innermost first. It is never empty, but it can be cut short.
    pub native: &'a [NativeFrame],
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScriptFrame {
    pub site: Arc<Site>,
    /// The index in [`StillThread::native`] of the frame that runs it. If that frame was cut off, the list's length.
    pub native_depth: usize,
}

/// Reads the threads of one process.
pub trait StackReader: Send {
    /// Gives the thread's whole stack, innermost first. It is empty if the thread runs no script now.
    ///
    /// The error is a sentence for the user. Part of a stack is never passed off as the whole.
    fn read(&mut self, thread: &StillThread) -> Result<Vec<ScriptFrame>, String>;
}
