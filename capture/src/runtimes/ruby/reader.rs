//! Reads one thread's Ruby stack, and places it among the native frames.

use super::frames::{self, Frame};
use super::interpreter::Interpreter;
use super::sites::{self, Sites};
use super::threads::{Threads, Unreadable};
use crate::model::{NativeFrame, ScriptFrame, StackReader, StillThread};
use crate::runtimes::outside::Pages;

const NO_THREADS: &str = "Ruby's list of threads could not be read.";
const DAMAGED_STACK: &str = "Ruby's frames could not be read at the instant of a sample.";
const NO_CODE: &str = "A Ruby frame had no readable method or block.";

pub struct Reader {
    interpreter: Interpreter,
    pages: Pages,
    threads: Threads,
    sites: Sites,
}

impl Reader {
    pub fn new(interpreter: Interpreter) -> Self {
        Self { interpreter, pages: Pages::default(), threads: Threads::default(), sites: Sites::default() }
    }

    /// Gives the native depth of each frame.
    ///
    /// Each frame that C called has a call of the evaluation function, which also runs the frames inside it. But such
    /// a frame is pushed before that call and popped before it returns, so the innermost of either can lack the other.
    fn place(&mut self, frames: &[Frame], native: &[NativeFrame]) -> Vec<usize> {
        let calls: Vec<_> = self.interpreter.evaluation.depths_in(native).collect();
        let entries = frames.iter().filter(|frame| frame.is_entry).count();
        let awaits_its_call = entries == calls.len() + 1
            && frames[0].is_entry
            && sites::is_unstarted(&frames[0], &self.interpreter.layout, &mut self.pages);
        let mut call = calls.len().saturating_sub(entries);
        let mut depths = Vec::with_capacity(frames.len());
        for (index, frame) in frames.iter().enumerate() {
            depths.push(calls.get(call).copied().unwrap_or(native.len()));
            if frame.is_entry && !(index == 0 && awaits_its_call) {
                call += 1;
            }
        }
        depths
    }
}

impl StackReader for Reader {
    fn compiles_scripts(&self) -> bool {
        true
    }

    fn read(&mut self, thread: &StillThread) -> Result<Vec<ScriptFrame>, String> {
        self.pages.begin(thread.task.tid);
        let context =
            self.threads.context(thread, &self.interpreter, &mut self.pages).map_err(|Unreadable| NO_THREADS)?;
        let Some(context) = context else { return Ok(Vec::new()) };
        let mut frames = frames::read(context, &self.interpreter.layout, &mut self.pages).ok_or(DAMAGED_STACK)?;
        if let Some(innermost) = frames.first_mut() {
            // A call of the evaluation function inside all compiled code shows that the innermost frame is interpreted,
            // even if it was entered as machine code.
            let is_interpreted = self.interpreter.evaluation.depths_in(thread.native).next().is_some();
            let may_be_compiled = innermost.has_stale_position || thread.ends_in_compiled_script;
            innermost.has_stale_position = may_be_compiled && !is_interpreted && innermost.may_be_unfinished;
        }
        let mut sites = Vec::with_capacity(frames.len());
        for frame in &frames {
            match self.sites.site_of(frame, &mut self.interpreter, &mut self.pages) {
                Some(site) => sites.push(site),
                None if frame.may_be_unfinished => {}
                None => return Err(NO_CODE.into()),
            }
        }
        if sites.len() < frames.len() {
            frames.remove(0);
        }
        let depths = self.place(&frames, thread.native);
        Ok(sites.into_iter().zip(depths).map(|(site, native_depth)| ScriptFrame { site, native_depth }).collect())
    }
}
