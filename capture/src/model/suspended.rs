//! How a back end has the suspended tasks of a runtime read, without knowing any language.

use super::{Ending, Frame};

/// How many tasks have their stacks read in one look, on average. It bounds what a look costs.
const MOST_READ: f64 = 256.0;

/// The logical stack of a task that is not running.
pub struct Suspension {
    /// Innermost first.
    pub frames: Vec<Frame>,
    pub ending: Ending,
    pub goroutine: Option<u64>,
}

impl Suspension {
    pub fn whole(frames: Vec<Frame>) -> Self {
        Self { frames, ending: Ending::Whole, goroutine: None }
    }
}

/// One pass over the tasks of a process. Where there are many, a random share of them stands for all.
pub struct Look {
    /// The chance that a task is read.
    pub share: f64,
    /// How many tasks were met, read or not.
    pub met: usize,
    pub found: Vec<Suspension>,
}

impl Look {
    pub fn expecting(tasks: usize) -> Self {
        Self { share: (MOST_READ / tasks.max(1) as f64).min(1.0), met: 0, found: Vec::new() }
    }

    /// To be asked once for each task. A reader that listed all first would lose those that end meanwhile.
    pub fn takes_next(&mut self) -> bool {
        self.met += 1;
        fastrand::f64() < self.share
    }
}

/// Reads the tasks of one process, which runs on meanwhile.
pub trait TaskReader: Send {
    /// `None` if the list of tasks could not be followed to its end, as when it changed under the reader.
    fn look(&mut self, pid: i32, look: &mut Look) -> Option<()>;
}
