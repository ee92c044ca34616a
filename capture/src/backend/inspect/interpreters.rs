//! Which processes have a runtime that is read from its memory, for the back ends that treat those apart.

use crate::binaries::{Image, Loaded};
use crate::model::{Event, GoroutineReader, HeapReader, StackReader, TaskReader, Timed};
use crate::unwind::FrameReader;
use foldhash::{HashMap, HashSet};

/// The little that a back end may ask of the runtimes.
#[derive(Clone, Copy)]
pub struct Scripts {
    /// Whether a mapped file is an interpreter whose own stack can be read.
    pub is_interpreter: fn(path: &str) -> bool,
    /// Makes the reader for a process that has those files mapped. The error is a sentence for the user.
    pub open: fn(files: &[Loaded]) -> Opened<dyn StackReader>,
    /// The same two, for a runtime whose frames of generated code can be read.
    pub is_generator: fn(path: &str) -> bool,
    pub open_generator: fn(files: &[Loaded]) -> Opened<dyn FrameReader>,
    /// `None` for a program that is not Go.
    pub open_goroutines: fn(program: &Image) -> Option<Box<dyn GoroutineReader>>,
    /// Makes the reader of a process's tasks, if it has a runtime with such. The first of the files is its program.
    pub open_tasks: fn(files: &[Loaded]) -> Option<Opened<dyn TaskReader>>,
    /// Makes the reader of the profile that a process keeps of its heap, if its program is one that does.
    pub open_heap: fn(program: Image, pid: i32) -> Option<Opened<dyn HeapReader>>,
}

pub type Opened<Reader> = Result<Box<Reader>, String>;

impl Scripts {
    fn is_read(&self, path: &str) -> bool {
        (self.is_interpreter)(path) || (self.is_generator)(path)
    }
}

/// Which processes are Go programs whose samples need their goroutines, which only a stop shows.
pub struct GoPrograms {
    scripts: Scripts,
    has_spans: bool,
    known: HashMap<i32, bool>,
}

impl GoPrograms {
    pub fn new(scripts: Scripts, has_spans: bool) -> Self {
        Self { scripts, has_spans, known: HashMap::default() }
    }

    pub fn has(&mut self, pid: i32) -> bool {
        *self.known.entry(pid).or_insert_with(|| {
            let program = Image::of_process(pid);
            let reader = program.and_then(|program| (self.scripts.open_goroutines)(&program));
            reader.is_some_and(|reader| self.has_spans || reader.has_labels())
        })
    }

    pub fn forget(&mut self, pid: i32) {
        self.known.remove(&pid);
    }
}

pub struct Interpreters {
    scripts: Scripts,
    pids: HashSet<i32>,
}

impl Interpreters {
    pub fn new(scripts: Scripts) -> Self {
        Self { scripts, pids: HashSet::default() }
    }

    pub fn has(&self, pid: i32) -> bool {
        self.pids.contains(&pid)
    }

    /// Follows a round's events.
    pub fn follow(&mut self, events: &[Timed]) {
        let is_telling = |timed: &&Timed| {
            matches!(timed.event, Event::Mapping(_) | Event::Fork { .. } | Event::Exec { .. } | Event::Exit(_))
        };
        let mut telling: Vec<_> = events.iter().filter(is_telling).collect();
        telling.sort_by_key(|timed| timed.time_ns);
        for timed in telling {
            match &timed.event {
                Event::Mapping(mapping) if self.scripts.is_read(&String::from_utf8_lossy(&mapping.path)) => {
                    self.pids.insert(mapping.pid);
                }
                Event::Fork { child, parent } if self.has(parent.pid) => {
                    self.pids.insert(child.pid);
                }
                Event::Exec { task, .. } | Event::Exit(task) if task.is_main_thread() => {
                    self.pids.remove(&task.pid);
                }
                _ => {}
            }
        }
    }
}
