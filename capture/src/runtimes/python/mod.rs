//! CPython, whose stacks are read from its memory while a thread is held still.
//!
//! `interpreter` learns the version and `layout` from the binary. At each sample `threads` finds the thread's state,
//! `frames` follows its frames, `codes` names them, and `reader` puts them in their place among the native frames.
//!
//! `asyncio` finds the tasks, with the help of `objects`, and `coroutines` follows what each awaits.

mod asyncio;
mod codes;
mod coroutines;
mod frames;
mod interpreter;
mod layout;
mod lines;
mod objects;
mod reader;
mod resuming;
mod strings;
mod threads;

use super::Runtime;
use crate::binaries::Loaded;
use crate::model::{StackReader, TaskReader};

pub struct Python;

impl Runtime for Python {
    fn is_its_file(&self, name: &str) -> bool {
        super::is_versioned(name, "python")
    }

    fn is_interpreter(&self) -> bool {
        true
    }

    fn stack_reader(&self, files: &[Loaded]) -> Option<Result<Box<dyn StackReader>, String>> {
        Some(interpreter::find(files).map(|interpreter| Box::new(reader::Reader::new(interpreter)) as _))
    }

    fn task_reader(&self, files: &[Loaded]) -> Option<Result<Box<dyn TaskReader>, String>> {
        asyncio::open(files)
    }
}
