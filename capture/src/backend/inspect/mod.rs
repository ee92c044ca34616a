//! Reads the whole stack of a thread that stands still, with an interpreter's own frames in it.

mod interpreters;
mod mixing;
mod stack;
mod view;

pub use interpreters::{GoPrograms, Interpreters, Scripts};

use crate::binaries::Binaries;
use crate::model::{
    Ending, Event, Frame, InterpreterRegisters, Location, NativeFrame, ReadStack, Registers, ScriptFrame, Settings,
    StillThread, Task, Timed,
};
use crate::os::memory::Memory;
use crate::unwind::{Guide, Walked, Walker};
use emberline_shared::profile::{CallGraph, Caveat, CaveatKind};
use foldhash::HashMap;
use stack::LiveStack;
use view::View;

/// An interpreter that fails this often in a row is not just starting or ending.
const FAILURES_FOR_CAVEAT: u32 = 10;

pub struct Inspected {
    pub stack: ReadStack,
    /// From the innermost frame to the outermost. It is huge for a stack that goes on in another piece of memory.
    pub stack_bytes: u64,
    pub is_interpreter: bool,
}

pub struct Inspector {
    /// `None` if interpreters are not to be read.
    scripts: Option<Scripts>,
    /// Whether nothing else tells the collector of mappings.
    reports_mappings: bool,
    has_spans: bool,
    binaries: Binaries,
    views: HashMap<i32, View>,
    walker: Walker,
    walked: Vec<Walked>,
    buffer: Vec<u8>,
}

impl Inspector {
    pub fn new(settings: &Settings, scripts: Scripts, reports_mappings: bool) -> Self {
        Self {
            scripts: settings.runtime_setup.then_some(scripts),
            reports_mappings,
            has_spans: !settings.spans.is_empty(),
            binaries: Binaries::default(),
            views: HashMap::default(),
            walker: Walker::new(settings.call_graph != CallGraph::Dwarf),
            walked: Vec::new(),
            buffer: Vec::new(),
        }
    }

    /// The process has ended, or runs another program now.
    pub fn forget(&mut self, pid: i32) {
        self.views.remove(&pid);
    }

    /// Forgets the processes of which a round's events say that.
    pub fn follow(&mut self, events: &[Timed]) {
        for timed in events {
            if let Event::Exec { task, .. } | Event::Exit(task) = timed.event
                && task.is_main_thread()
            {
                self.forget(task.pid);
            }
        }
    }

    /// The mappings that the collector needs for a copy of a thread's stack, if they are ours to report.
    pub fn due_mappings(&mut self, task: Task) -> Vec<Event> {
        let mut news = Vec::new();
        if self.reports_mappings && self.views.get(&task.pid).is_none_or(View::may_be_refreshed) {
            self.refresh(task, &mut news);
        }
        news
    }

    pub fn inherit(&mut self, parent: i32, child: i32) {
        if let Some(view) = self.views.get(&parent).map(View::for_child) {
            self.views.insert(child, view);
        }
    }

    /// To be used only where the collector has its mappings from elsewhere.
    pub fn is_interpreter(&mut self, task: Task) -> bool {
        if self.views.get(&task.pid).is_none_or(View::is_stale) {
            self.refresh(task, &mut Vec::new());
        }
        self.views.get(&task.pid).is_some_and(View::needs_stops)
    }

    /// Reads a process's files while it still runs. A runtime's take a tenth of a second, for which its first stop would
    /// otherwise last. Gives the events that must come before any stack.
    pub fn prepare(&mut self, task: Task) -> Vec<Event> {
        let mut news = Vec::new();
        self.refresh(task, &mut news);
        if let (Some(scripts), Some(view)) = (self.scripts, self.views.get_mut(&task.pid)) {
            view.open_frame_reader(scripts);
        }
        // Any other may run another program by the time that it is first stopped.
        if self.views.get(&task.pid).is_some_and(|view| view.frame_reader.is_none()) {
            self.forget(task.pid);
            news.clear();
        }
        news
    }

    /// The mappings that the collector has not been told of, of a process that was sampled.
    pub fn last_mappings(&mut self, task: Task) -> Vec<Event> {
        let mut news = Vec::new();
        if self.reports_mappings && self.views.contains_key(&task.pid) {
            self.refresh(task, &mut news);
        }
        news
    }

    /// `news` gets the events that must come before the one that holds the stack.
    pub fn inspect(
        &mut self,
        task: Task,
        registers: Registers,
        of_interpreters: Option<InterpreterRegisters>,
        news: &mut Vec<Event>,
    ) -> Inspected {
        let is_known =
            |view: &View| !view.is_stale() && view.space.locate(registers.program_counter) != Location::Unmapped;
        let is_fresh = !self.views.get(&task.pid).is_some_and(is_known);
        if is_fresh {
            self.refresh(task, news);
        }
        let mut ending = self.walk(task, registers, of_interpreters);
        // A caller may be in a library that was loaded since the last look.
        if ending != Ending::Whole && !is_fresh && self.views.get(&task.pid).is_some_and(View::may_be_refreshed) {
            self.refresh(task, news);
            ending = self.walk(task, registers, of_interpreters);
        }
        let outermost = self.walked.last().map_or(registers.stack_pointer, |frame| frame.stack_pointer);
        let stack_bytes = outermost.abs_diff(registers.stack_pointer);
        let script = self.read_script(task, of_interpreters.map(|registers| registers.thread_pointer), news);

        let view = self.views.entry(task.pid).or_default();
        if self.walked.iter().any(is_generated)
            && let Some(failure) = view.take_failure_of_frames()
        {
            news.push(Event::Caveat(Caveat::of(CaveatKind::InterpreterUnreadable, failure)));
        }
        view.stack_bytes = stack_bytes;
        let goroutines = view.goroutines.as_ref().filter(|reader| self.has_spans || reader.has_labels());
        let goroutine = goroutines.zip(of_interpreters).and_then(|(reader, all)| reader.read(task.tid, all.r14));
        let needs_stops = view.needs_stops() || goroutines.is_some();
        let mut stack = ReadStack { frames: Vec::new(), ending, interpreter: None, goroutine, registers };
        if script.is_empty() {
            stack.frames = self.walked.iter().map(frame_of).collect();
        } else {
            let native = self.walked.iter().map(|frame| (frame_of(frame), view.owner_of(frame.location)));
            stack.frames = mixing::mix(native.collect(), script);
            stack.interpreter = view.interpreter_address();
            // The script's callers are all there, whatever became of the native ones.
            stack.ending = Ending::Whole;
        }
        Inspected { stack, stack_bytes, is_interpreter: needs_stops }
    }

    fn refresh(&mut self, task: Task, news: &mut Vec<Event>) {
        let new = self.views.entry(task.pid).or_default().refresh(task, &mut self.binaries, self.scripts);
        if self.reports_mappings {
            news.extend(new.into_iter().map(Event::Mapping));
        }
    }

    fn walk(&mut self, task: Task, registers: Registers, of_interpreters: Option<InterpreterRegisters>) -> Ending {
        let view = self.views.entry(task.pid).or_default();
        let mut stack = LiveStack::new(Memory::of(task.tid), &mut self.buffer, view.expected_stack_bytes());
        self.walked.clear();
        if let Some(scripts) = self.scripts {
            view.open_frame_reader(scripts);
        }
        let mut guide = None;
        if let Some(Ok(reader)) = &mut view.frame_reader {
            reader.begin(task.tid);
            guide = Some(Guide { reader: reader.as_mut(), registers: of_interpreters });
        }
        self.walker.walk(&mut view.space, registers, &mut stack, guide, &mut self.walked)
    }

    fn read_script(&mut self, task: Task, thread_pointer: Option<u64>, news: &mut Vec<Event>) -> Vec<ScriptFrame> {
        let view = self.views.entry(task.pid).or_default();
        let Some(scripts) = self.scripts else { return Vec::new() };
        if !view.is_interpreter() || self.walked.is_empty() {
            return Vec::new();
        }
        let native: Vec<_> = self
            .walked
            .iter()
            .map(|frame| NativeFrame { address: frame.address, stack_pointer: frame.stack_pointer })
            .collect();
        let compiles_scripts = view.reader(scripts).is_ok_and(|reader| reader.compiles_scripts());
        let compiled = if compiles_scripts { self.walked.iter().position(is_generated) } else { None };
        let native = &native[..compiled.map_or(native.len(), |depth| depth + 1)];
        let thread = StillThread { task, thread_pointer, native, ends_in_compiled_script: compiled.is_some() };
        match view.reader(scripts).and_then(|reader| reader.read(&thread)) {
            Ok(frames) => {
                view.failures = 0;
                if let Some(depth) = compiled
                    && !frames.is_empty()
                {
                    self.walked.truncate(depth);
                }
                frames
            }
            Err(reason) => {
                view.failures += 1;
                if view.failures == FAILURES_FOR_CAVEAT {
                    let message = format!(
                        "The interpreter's own stack could not be read, so there are only its native frames. {reason}"
                    );
                    news.push(Event::Caveat(Caveat::of(CaveatKind::InterpreterUnreadable, message)));
                }
                Vec::new()
            }
        }
    }
}

fn is_generated(frame: &Walked) -> bool {
    matches!(frame.location, Location::Generated(..) | Location::Interpreted(..))
}

fn frame_of(walked: &Walked) -> Frame {
    if let Some(places) = &walked.places {
        return Frame::Managed(places.clone());
    }
    match walked.location {
        Location::Interpreted(_, method) => Frame::Generated { address: walked.address, method },
        _ => Frame::Native(walked.address),
    }
}
