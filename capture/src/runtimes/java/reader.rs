//! Waits for a JVM to have started far enough to be read.

use super::frames::Frames;
use super::structs::{Structs, Variables};
use crate::os::memory::Memory;
use crate::unwind::{FrameReader, RawFrame, Step, Surroundings};

pub struct Reader {
    variables: Variables,
    has_agent: bool,
    tid: i32,
    /// `None` until it runs generated code. The error is what it does not publish.
    frames: Option<Result<Frames, &'static str>>,
}

impl Reader {
    pub fn new(variables: Variables, has_agent: bool) -> Self {
        Self { variables, has_agent, tid: 0, frames: None }
    }

    fn open(&self) -> Result<Frames, &'static str> {
        let memory = Memory::of(self.tid);
        let structs = Structs::read(&self.variables, memory).ok_or("its tables")?;
        let mut frames = Frames::new(&structs, memory, self.has_agent)?;
        frames.begin(self.tid);
        Ok(frames)
    }
}

impl FrameReader for Reader {
    fn begin(&mut self, tid: i32) {
        self.tid = tid;
        if let Some(Ok(frames)) = &mut self.frames {
            frames.begin(tid);
        }
    }

    fn read(&mut self, frame: &RawFrame, thread: &mut Surroundings) -> Option<Step> {
        if self.frames.is_none() && thread.is_generated(frame.address()) {
            self.frames = Some(self.open());
        }
        self.frames.as_mut()?.as_mut().ok()?.read(frame, thread)
    }

    fn failure(&self) -> Option<String> {
        let missing = self.frames.as_ref()?.as_ref().err()?;
        Some(super::unreadable(&format!("It does not publish {missing}.")))
    }
}
