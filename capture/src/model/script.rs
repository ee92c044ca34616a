//! How a back end has a runtime's own frames read, without knowing any language.

use super::{Site, Task};
use serde::{Deserialize, Serialize};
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
    /// Whether `native` stops at machine code that was made of the script. See [`StackReader::compiles_scripts`].
    pub ends_in_compiled_script: bool,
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

    /// Whether generated code in its process is the script's own. The script's frames then stand for that code, and
    /// for all beyond it, since it leaves nothing to unwind by.
    fn compiles_scripts(&self) -> bool {
        false
    }
}

/// What a stop shows of a thread, beyond the registers that unwinding needs.
#[derive(Clone, Copy)]
pub struct InterpreterRegisters {
    /// With glibc and musl this is its `pthread_t`.
    pub thread_pointer: u64,
    // The interpreters of V8 and HotSpot keep their state in these.
    pub rax: u64,
    pub r9: u64,
    pub r13: u64,
    /// Go keeps the goroutine here.
    pub r14: u64,
}

/// Where generated code is, in the terms of its language.
#[derive(Clone)]
pub struct Place {
    pub site: Site,
    /// For a runtime that gives offsets into a text, and no lines.
    pub in_text: Option<(Arc<Text>, Offsets)>,
}

/// A script as its runtime holds it, which a loader may have made in memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    pub id: TextId,
    pub content: String,
}

/// A hash of the content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TextId(pub u64);

/// They count UTF-16 units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Offsets {
    pub definition: u32,
    pub running: Option<u32>,
}

/// The goroutine that a thread runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Goroutine {
    pub address: u64,
    /// Keys and values, as `pprof.Do` has set them.
    pub labels: Vec<(String, String)>,
}

/// Reads the stopped threads of one Go program.
pub trait GoroutineReader: Send + Sync {
    /// Whether the program sets labels anywhere.
    fn has_labels(&self) -> bool;

    /// `register` is the thread's `r14`. `None` if it runs the scheduler, or C code.
    fn read(&self, tid: i32, register: u64) -> Option<Goroutine>;
}
