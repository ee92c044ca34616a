//! From a recording's chains of locations to a profile's stacks of frames.

use super::managed::ManagedFrames;
use crate::binaries;
use crate::spool::{Ending, Location, Recording};
use emberline_shared::analysis::runtime_work::{self, Work};
use emberline_shared::profile::*;
use emberline_shared::text::base_name;
use foldhash::HashMap;
use std::rc::Rc;

/// Functions in which a stack can rightly end.
const THREAD_STARTS: &str = "_start _dl_start __libc_start_main __libc_start_call_main libc_start_main_stage2 start_thread clone __clone clone3 __clone3 runtime.goexit runtime.mstart runtime.rt0_go";

type KernelNames = Box<dyn Fn(u64) -> Option<String>>;

pub struct Stacks<'a> {
    recording: &'a Recording,
    /// Of each location that means the same at any time, outermost first.
    frames: HashMap<Location, Rc<[FrameId]>>,
    pub managed: ManagedFrames<'a>,
    kernel_names: Option<KernelNames>,
    /// By the recording's stack, and the work of its thread.
    known: HashMap<(u32, Option<Work>), StackId>,
    work_of_thread: HashMap<ThreadId, Option<Work>>,
    work_of_function: HashMap<FunctionId, Option<Work>>,
    path: StackPath,
}

impl<'a> Stacks<'a> {
    pub fn new(recording: &'a Recording, frames: HashMap<Location, Rc<[FrameId]>>, managed: ManagedFrames<'a>) -> Self {
        let (known, work_of_thread, work_of_function, path) = Default::default();
        Self { recording, frames, managed, kernel_names: None, known, work_of_thread, work_of_function, path }
    }

    pub fn of(&mut self, builder: &mut ProfileBuilder, raw: u32, thread: ThreadId, time_ns: u64) -> StackId {
        let work = *self
            .work_of_thread
            .entry(thread)
            .or_insert_with(|| runtime_work::of_thread(&builder.profile.threads[thread].name));
        if let Some(&stack) = self.known.get(&(raw, work)) {
            return stack;
        }
        let stacks = &self.recording.stacks;
        let mut chain: Vec<_> = std::iter::successors(Some(raw), |&index| stacks[index as usize].0)
            .map(|index| stacks[index as usize].1)
            .collect();
        let Some(Location::Root(ending)) = chain.pop() else { return builder.no_stack() };
        let (mut frames, mut varies, mut script_end) = (Vec::new(), false, None);
        for &location in chain.iter().rev() {
            frames.extend_from_slice(&self.frames_at(builder, location, time_ns, &mut varies));
            if let Location::Script(index) = location {
                script_end = Some((frames.len(), self.recording.scripts[index as usize].1));
            }
        }
        let inner_work =
            frames.iter().enumerate().find_map(|(depth, &frame)| Some((depth, self.work_in(&builder.profile, frame)?)));
        let mut marked = work.map(|work| (0, work)).or(inner_work);
        if let Some((end, interpreter)) = script_end {
            // The interpreter's own frames say nothing about the script, unless they collect its garbage.
            let is_own = |&frame: &FrameId| {
                builder.profile.functions[builder.profile.frames[frame].function].module.is_some_and(|module| {
                    builder.profile.modules[module].path == self.recording.binaries.get(interpreter).path
                })
            };
            let kept_from = marked
                .map(|(depth, _)| depth)
                .or(frames.iter().rposition(is_own).map(|last| last + 1))
                .unwrap_or(end)
                .max(end);
            frames.drain(end..kept_from);
            marked = marked.map(|(depth, work)| (depth.min(end), work));
        }
        let is_whole = ending == Ending::Whole
            || ending == Ending::Unproven
                && frames.first().is_some_and(|&frame| starts_a_thread(&builder.profile, frame, frames.len() > 1));
        if let Some((depth, work)) = marked.filter(|_| !frames.is_empty()) {
            let function = builder.named(work.frame_name());
            frames.insert(depth, builder.frame_in(function, None));
        }
        let root = match ending {
            Ending::Missed => Some(builder.missed_stack()),
            _ => (!is_whole && !frames.is_empty()).then(|| builder.cut_root()),
        };
        let root = root.map(|root| builder.profile.stacks[root].frame);
        let stack = self.path.stack(builder, root.into_iter().chain(frames));
        self.known.extend((!varies).then_some(((raw, work), stack)));
        stack
    }

    fn work_in(&mut self, profile: &Profile, frame: FrameId) -> Option<Work> {
        let function = profile.frames[frame].function;
        *self
            .work_of_function
            .entry(function)
            .or_insert_with(|| runtime_work::of_function(profile.function_name(function)))
    }

    fn frames_at(
        &mut self,
        builder: &mut ProfileBuilder,
        location: Location,
        time_ns: u64,
        varies: &mut bool,
    ) -> Rc<[FrameId]> {
        if let Some(frames) = self.frames.get(&location) {
            return frames.clone();
        }
        let frames = match location {
            Location::Generated(space, address) => match self.managed.generated(builder, space, address, time_ns) {
                (frames, true) => {
                    *varies = true;
                    return frames;
                }
                (frames, false) => frames,
            },
            Location::Interpreted(space, method) => self.managed.interpreted(builder, space, method),
            Location::Script(index) => [self.managed.script(builder, index)].into(),
            Location::Kernel(address) => {
                let name = (!self.recording.has_foreign_kernel)
                    .then(|| self.kernel_names.get_or_insert_with(|| Box::new(binaries::kernel_symbols()))(address));
                [kernel_frame(builder, name.flatten())].into()
            }
            _ => [nameless_frame(builder, "[unknown]", None, Space::User)].into(),
        };
        self.frames.entry(location).or_insert(frames).clone()
    }
}

fn kernel_frame(builder: &mut ProfileBuilder, name: Option<String>) -> FrameId {
    let module = Some(builder.module(Module { path: "[kernel]".into(), ..Module::default() }));
    let Some(name) = name else { return nameless_frame(builder, "[kernel]", module, Space::Kernel) };
    let function = Function { module, space: Space::Kernel, ..builder.named(&name) };
    builder.frame_in(function, None)
}

pub fn nameless_frame(builder: &mut ProfileBuilder, name: &str, module: Option<ModuleId>, space: Space) -> FrameId {
    let frame = Frame::of(builder.nameless(name, module, space));
    builder.frame(frame)
}

fn starts_a_thread(profile: &Profile, frame: FrameId, is_caller: bool) -> bool {
    let function = profile.frames[frame].function;
    let in_loader = profile.functions[function]
        .module
        .is_some_and(|module| base_name(&profile.modules[module].path).starts_with("ld-"));
    // The loader's entry point has neither a size nor an unwind entry.
    let is_loader_start = in_loader && is_caller && profile.functions[function].role == Role::Unresolved;
    is_loader_start
        || THREAD_STARTS.split(' ').any(|name| name == profile.function_name(function).trim_end_matches(".abi0"))
}
