//! Ruby, whose stacks are read from its memory while a thread is held still.
//!
//! `interpreter` learns the version and `layout` from the binary. At each sample `threads` finds the thread's execution
//! context, `frames` reads its control frames, `sites` names them, and `reader` puts them among the native frames.

mod core_classes;
mod frames;
mod interpreter;
mod layout;
mod lines;
mod objects;
mod reader;
mod sites;
mod symbols;
mod threads;

use super::Runtime;
use crate::binaries::Loaded;
use crate::model::StackReader;

pub struct Ruby;

impl Runtime for Ruby {
    fn is_its_file(&self, name: &str) -> bool {
        super::is_versioned(name, "ruby")
    }

    fn is_interpreter(&self) -> bool {
        true
    }

    fn stack_reader(&self, files: &[Loaded]) -> Option<Result<Box<dyn StackReader>, String>> {
        Some(interpreter::find(files).map(|interpreter| Box::new(reader::Reader::new(interpreter)) as _))
    }
}
