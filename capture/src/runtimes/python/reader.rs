//! Reads one thread's Python stack, and places it among the native frames.

use super::codes::{self, Codes};
use super::frames::{self, Frame};
use super::interpreter::Interpreter;
use super::threads::Threads;
use crate::model::{NativeFrame, ScriptFrame, StackReader, StillThread};
use crate::runtimes::outside::{Pages, depth_holding};

const NO_THREADS: &str = "Python's list of threads could not be read.";
const BROKEN_CHAIN: &str = "Python's frames did not lead to their callers at the instant of a sample.";
const NO_CODE: &str = "A Python frame had no readable code object.";

pub struct Reader {
    interpreter: Interpreter,
    pages: Pages,
    threads: Threads,
    codes: Codes,
}

impl Reader {
    pub fn new(interpreter: Interpreter) -> Self {
        Self { interpreter, pages: Pages::default(), threads: Threads::default(), codes: Codes::default() }
    }

    /// Gives the native depth of each frame.
    fn place(&self, frames: &[Frame], native: &[NativeFrame]) -> Vec<usize> {
        let calls: Vec<_> = self.interpreter.evaluation.depths_in(native).collect();
        // A call that has not linked its frame yet, or has unlinked it already, can only be the innermost.
        let idle_calls = calls.len().saturating_sub(frames.len());
        let mut calls = calls.into_iter().skip(idle_calls);
        let mut depths = Vec::with_capacity(frames.len());
        let mut depth = 0;
        for frame in frames {
            depth = match frame.anchor {
                Some(address) => depth_holding(native, address, depth),
                None => calls.next().unwrap_or(native.len()),
            };
            depths.push(depth);
        }
        depths
    }
}

impl StackReader for Reader {
    fn read(&mut self, thread: &StillThread) -> Result<Vec<ScriptFrame>, String> {
        let layout = &self.interpreter.layout;
        self.pages.begin(thread.task.tid);
        let mut frames = Vec::new();
        for state in self.threads.running(thread, &self.interpreter, &mut self.pages).ok_or(NO_THREADS)? {
            let found = frames::follow(state, &self.interpreter, thread.native, &mut self.pages);
            frames.extend(found.ok_or(BROKEN_CHAIN)?);
        }
        let depths = self.place(&frames, thread.native);
        let mut stack = Vec::with_capacity(frames.len());
        for (index, (frame, native_depth)) in frames.iter().zip(depths).enumerate() {
            match self.codes.site_of(frame, layout, &mut self.pages) {
                Some(site) if codes::is_helper(&site) => {}
                Some(site) => stack.push(ScriptFrame { site, native_depth }),
                // A frame that has returned can lose its code before it is unlinked.
                None if index == 0 && frames.len() > 1 => {}
                None => return Err(NO_CODE.into()),
            }
        }
        Ok(stack)
    }
}
