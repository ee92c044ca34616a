//! From a recording's chains of locations to a profile's stacks of frames.

use super::Recording;
use super::managed::ManagedFrames;
use crate::binaries;
use crate::model::{BinaryId, Ending, KernelEntry, Location, SAMPLER_FILE, StackIndex};
use emberline_shared::analysis::classify::{PROFILER, is_profilers_module};
use emberline_shared::analysis::runtime_work::{self, Work};
use emberline_shared::profile::*;
use emberline_shared::quality::KERNEL;
use emberline_shared::text::base_name;
use foldhash::{HashMap, HashSet};
use std::rc::Rc;

/// Functions in which a stack can rightly end.
const THREAD_STARTS: [&str; 16] = [
    "_start",
    "_dl_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "libc_start_main_stage2",
    "start_thread",
    "clone",
    "__clone",
    "clone3",
    "__clone3",
    "runtime.clone",
    "runtime.goexit",
    "runtime.mcall",
    "runtime.morestack",
    "runtime.mstart",
    "runtime.rt0_go",
];

/// Stands where a thread unblocked signals, for the time in which it could not be stopped.
const SIGNALS_BLOCKED: &str = "(signals blocked)";

type KernelNames = Box<dyn Fn(u64) -> Option<String>>;

/// The frames of one stack while they are put together.
#[derive(Default)]
struct Path {
    /// Outermost first.
    frames: Vec<FrameId>,
    /// Whether other code was at one of its addresses at another time.
    depends_on_time: bool,
    script: Option<ScriptEnd>,
}

/// Where a script's frames end and native ones begin.
#[derive(Clone, Copy)]
struct ScriptEnd {
    depth: usize,
    interpreter: BinaryId,
}

/// A runtime's own work, such as collecting garbage, and the depth at which it starts.
#[derive(Clone, Copy)]
struct WorkStart {
    depth: usize,
    work: Work,
}

pub struct Stacks<'a> {
    recording: &'a Recording,
    /// Of each location that means the same at any time, outermost first.
    frames: HashMap<Location, Rc<[FrameId]>>,
    pub managed: ManagedFrames<'a>,
    pub of_allocations: HashSet<StackIndex>,
    /// Read on first use.
    kernel_names: Option<KernelNames>,
    /// By the recording's stack, and the work of its thread.
    known: HashMap<(StackIndex, Option<Work>), StackId>,
    work_of_thread: HashMap<ThreadId, Option<Work>>,
    work_of_function: HashMap<FunctionId, Option<Work>>,
    last_path: StackPath,
}

impl<'a> Stacks<'a> {
    pub fn new(recording: &'a Recording, frames: HashMap<Location, Rc<[FrameId]>>, managed: ManagedFrames<'a>) -> Self {
        Self {
            recording,
            frames,
            managed,
            of_allocations: HashSet::default(),
            kernel_names: None,
            known: HashMap::default(),
            work_of_thread: HashMap::default(),
            work_of_function: HashMap::default(),
            last_path: StackPath::default(),
        }
    }

    pub fn of(&mut self, builder: &mut ProfileBuilder, raw: StackIndex, thread: ThreadId, time_ns: u64) -> StackId {
        let thread_name = &builder.profile.threads[thread].name;
        let thread_work = *self.work_of_thread.entry(thread).or_insert_with(|| runtime_work::of_thread(thread_name));
        if let Some(&stack) = self.known.get(&(raw, thread_work)) {
            return stack;
        }
        let mut locations = self.recording.locations_of(raw);
        let Some(Location::Root(ending)) = locations.pop() else { return builder.no_stack() };
        self.simplify_own_frames(&mut locations);
        let mut path = Path::default();
        let mut caller = None;
        for &location in locations.iter().rev() {
            let caller_depth = path.frames.len().saturating_sub(1);
            self.extend(builder, &mut path, location, time_ns);
            if let Some(caller) = caller.replace(location) {
                self.managed.call_lines.settle(builder, caller, &mut path.frames[caller_depth..]);
            }
        }

        if self.of_allocations.contains(&raw)
            && let (Some(location), Some(frame)) = (caller, path.frames.last_mut())
        {
            self.managed.call_lines.settle_allocation(builder, location, frame);
            drop_operator_new(&builder.profile, &mut path.frames);
        }

        let mut work_start = match thread_work {
            Some(work) => Some(WorkStart { depth: 0, work }),
            None => self.find_work(&builder.profile, &path.frames),
        };
        if let Some(script) = path.script {
            self.drop_interpreter_frames(&builder.profile, &mut path.frames, script, &mut work_start);
        }
        let root = root_frame(builder, ending, &path.frames);
        if let Some(WorkStart { depth, work }) = work_start
            && !path.frames.is_empty()
        {
            let function = builder.named(work.frame_name());
            path.frames.insert(depth, builder.frame_in(function, None));
        }

        let stack = self.last_path.stack(builder, root.into_iter().chain(path.frames));
        if !path.depends_on_time {
            self.known.insert((raw, thread_work), stack);
        }
        stack
    }

    fn is_own(&self, location: Location) -> bool {
        location.binary().is_some_and(|id| is_profilers_module(&self.recording.binaries.get(id).path))
    }

    /// Leaves one location of each run in our own libraries, and none where they only pass a call on to an allocator.
    fn simplify_own_frames(&self, locations: &mut Vec<Location>) {
        locations.dedup_by(|&mut outer, &mut inner| self.is_own(outer) && self.is_own(inner));
        let mut has_callee = false;
        locations.retain(|&location| {
            let path = location.binary().map(|id| &*self.recording.binaries.get(id).path);
            let passes_on = has_callee && path.is_some_and(|path| path.ends_with(SAMPLER_FILE));
            has_callee |= !matches!(location, Location::Kernel(_) | Location::KernelEntry(_));
            !passes_on
        });
    }

    /// Adds the frames of one location.
    fn extend(&mut self, builder: &mut ProfileBuilder, path: &mut Path, location: Location, time_ns: u64) {
        if let Some(frames) = self.frames.get(&location) {
            path.frames.extend_from_slice(frames);
        } else {
            let mut depends_on_time = false;
            let frames = match location {
                Location::Generated(space, address) => {
                    let generated = self.managed.generated(builder, space, address, time_ns);
                    depends_on_time = generated.depends_on_time;
                    generated.frames
                }
                Location::Interpreted(space, method) => self.managed.interpreted(builder, space, method),
                // Any other location in a file has its frames already.
                Location::File(..) if self.is_own(location) => {
                    let function = builder.named(PROFILER);
                    [builder.frame_in(function, None)].into()
                }
                Location::Script(index) => [self.managed.script(builder, index)].into(),
                Location::KernelEntry(entry) => kernel_entry_frames(builder, entry).into(),
                Location::Kernel(address) => [self.kernel_frame(builder, address)].into(),
                _ => [nameless_frame(builder, "[unknown]", None, Space::User)].into(),
            };
            path.frames.extend_from_slice(&frames);
            path.depends_on_time |= depends_on_time;
            if !depends_on_time {
                self.frames.insert(location, frames);
            }
        }
        if let Location::Script(index) = location
            && let Some(interpreter) = self.recording.scripts[index as usize].interpreter
        {
            path.script = Some(ScriptEnd { depth: path.frames.len(), interpreter });
        }
    }

    fn kernel_frame(&mut self, builder: &mut ProfileBuilder, address: u64) -> FrameId {
        let name = if self.recording.has_foreign_kernel {
            None
        } else {
            self.kernel_names.get_or_insert_with(|| Box::new(binaries::kernel_symbols()))(address)
        };
        let Some(name) = name else {
            let module = kernel_module(builder);
            return nameless_frame(builder, "[kernel]", module, Space::Kernel);
        };
        named_kernel_frame(builder, &name)
    }

    fn find_work(&mut self, profile: &Profile, frames: &[FrameId]) -> Option<WorkStart> {
        for (depth, &frame) in frames.iter().enumerate() {
            let function = profile.frames[frame].function;
            let name = profile.function_name(function);
            let find =
                || runtime_work::of_function(name).or_else(|| runtime_work::of_module(module_path(profile, frame)?));
            if let Some(work) = *self.work_of_function.entry(function).or_insert_with(find) {
                return Some(WorkStart { depth, work });
            }
        }
        None
    }

    /// The interpreter's own frames under a script say nothing about it, unless they collect its garbage.
    fn drop_interpreter_frames(
        &self,
        profile: &Profile,
        frames: &mut Vec<FrameId>,
        script: ScriptEnd,
        work_start: &mut Option<WorkStart>,
    ) {
        let interpreter = &self.recording.binaries.get(script.interpreter).path;
        let is_its_own = |&frame: &FrameId| module_path(profile, frame) == Some(interpreter);
        let work_depth = work_start.map_or(frames.len(), |start| start.depth.max(script.depth));
        let mut work = frames.split_off(work_depth);
        let mut under_script = frames.split_off(script.depth);
        under_script.retain(|frame| !is_its_own(frame));
        frames.append(&mut under_script);
        if let Some(start) = work_start {
            start.depth = start.depth.min(frames.len());
        }
        frames.append(&mut work);
    }
}

fn kernel_module(builder: &mut ProfileBuilder) -> Option<ModuleId> {
    Some(builder.module(Module { path: "[kernel]".into(), ..Module::default() }))
}

fn named_kernel_frame(builder: &mut ProfileBuilder, name: &str) -> FrameId {
    let function = Function { module: kernel_module(builder), space: Space::Kernel, ..builder.named(name) };
    builder.frame_in(function, None)
}

/// The frame under which all time in the kernel stands, then the reason for it where that is known.
pub fn kernel_entry_frames(builder: &mut ProfileBuilder, entry: KernelEntry) -> Vec<FrameId> {
    let reason = match entry {
        KernelEntry::Masked => {
            let function = builder.named(SIGNALS_BLOCKED);
            return vec![builder.frame_in(function, None)];
        }
        KernelEntry::Unknown => None,
        KernelEntry::Breakpoint => Some("stop at a traced function".into()),
        KernelEntry::PageFault => Some("page fault".into()),
        KernelEntry::SystemCall(number) => Some(match syscalls::Sysno::new(number as usize) {
            Some(call) => format!("system call {}", call.name()),
            None => format!("system call {number}"),
        }),
    };
    let names = [KERNEL].into_iter().chain(reason.as_deref());
    names.map(|name| named_kernel_frame(builder, name)).collect()
}

pub fn nameless_frame(builder: &mut ProfileBuilder, name: &str, module: Option<ModuleId>, space: Space) -> FrameId {
    let frame = Frame::of(builder.nameless(name, module, space));
    builder.frame(frame)
}

fn module_path(profile: &Profile, frame: FrameId) -> Option<&str> {
    let module = profile.functions[profile.frames[frame].function].module?;
    Some(&profile.modules[module].path)
}

/// The marker that goes above a stack which is not whole.
fn root_frame(builder: &mut ProfileBuilder, ending: Ending, frames: &[FrameId]) -> Option<FrameId> {
    let root = match ending {
        Ending::Missed => builder.missed_stack(),
        Ending::Whole => return None,
        _ if frames.is_empty() => return None,
        Ending::Unproven if starts_a_thread(&builder.profile, frames) => return None,
        Ending::Unproven | Ending::Cut => builder.cut_root(),
    };
    Some(builder.profile.stacks[root].frame)
}

fn starts_a_thread(profile: &Profile, frames: &[FrameId]) -> bool {
    let function = profile.frames[frames[0]].function;
    let is_in_loader = module_path(profile, frames[0]).is_some_and(|path| base_name(path).starts_with("ld-"));
    // The loader's entry point has neither a size nor an unwind entry.
    let is_loader_start = is_in_loader && frames.len() > 1 && profile.functions[function].role == Role::Unresolved;
    is_loader_start || THREAD_STARTS.contains(&profile.function_name(function).trim_end_matches(".abi0"))
}

/// Like `malloc`, it is where every allocation ends, and its caller is the one that allocates.
fn drop_operator_new(profile: &Profile, frames: &mut Vec<FrameId>) {
    while let [_, .., innermost] = frames[..]
        && profile.function_name(profile.frames[innermost].function).starts_with("operator new")
    {
        frames.pop();
    }
}
