//! Turns a recording's addresses into a profile, with names, lines, assembly and source.

use crate::sampler::{Ending, Location, Recording};
use crate::sources::{Build, Finder, Keep, Request};
use crate::symbols::{self, BinaryId, Place, Resolved};
use emberline_shared::profile::*;
use emberline_shared::text::{base_name, hex};
use foldhash::HashMap;
use std::collections::BTreeMap;

/// A function with this share of the samples as its own has its machine code kept.
const HOT_SHARE: f64 = 0.005;
/// Functions in which a stack can rightly end.
const THREAD_STARTS: &[&str] = &[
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
    "runtime.goexit",
    "runtime.mstart",
    "runtime.rt0_go",
];

/// Adds all but the samples. Gives the profile's stack for each of the recording's.
pub fn stacks(builder: &mut ProfileBuilder, recording: &mut Recording, finder: &mut Finder) -> Vec<StackId> {
    (builder.profile.processes, builder.profile.threads) =
        (std::mem::take(&mut recording.processes), std::mem::take(&mut recording.threads));
    let mut leaves = vec![0; recording.stacks.len()];
    recording.samples.iter().for_each(|sample| leaves[sample.stack as usize] += 1);
    let mut addresses = BTreeMap::<BinaryId, HashMap<u64, u64>>::new();
    for (&(_, location), samples) in recording.stacks.iter().zip(leaves) {
        if let Location::File(binary, address) = location {
            *addresses.entry(binary).or_default().entry(address).or_default() += samples;
        }
    }
    let hot_samples = (recording.samples.len() as f64 * HOT_SHARE).ceil() as u64;
    let hot_samples = if finder.keeps() == Keep::None { u64::MAX } else { hot_samples };
    let mut builds = Vec::new();
    let mut frames = HashMap::default();
    for (id, addresses) in &addresses {
        let binary = recording.binaries.get(*id);
        let resolved = symbols::resolve(binary, addresses, hot_samples, finder.debug_search());
        let (path, build_id) = (binary.path.clone(), binary.build_id.as_deref().map(hex));
        let module =
            builder.module(Module { path, build_id, symbols: Some(resolved.level), optimised: resolved.optimised });
        let mut module = ModuleFrames::new(builder, module, &resolved);
        for address in std::collections::BTreeSet::from_iter(addresses.keys().copied()) {
            frames.insert(Location::File(*id, address), module.frames(address, true));
        }
        module.add_instructions();
        builds.push((Build::of(binary), module.requests()));
    }
    let stacks = add_stacks(builder, recording, frames);

    finder.complete(&mut builder.profile, builds);
    stacks
}

/// `first_period_ns` is that of the first of the two clocks.
pub fn profile(mut recording: Recording, meta: Meta, first_period_ns: u64, finder: &mut Finder) -> Profile {
    let mut builder = ProfileBuilder::default();
    let stacks = stacks(&mut builder, &mut recording, finder);
    let samples = &recording.samples;
    let clocks = ["a", "b"].map(|clock| builder.string(clock));
    let period_ns = meta.sampling.as_ref().map_or(0.0, |sampling| (1e9 / sampling.frequency_hz as f64).round());
    builder.profile.streams.push(Stream {
        event: "cpu-clock".into(),
        thread: samples.iter().map(|sample| sample.thread).collect(),
        stack: samples.iter().map(|sample| stacks[sample.stack as usize]).collect(),
        // Whole microseconds are finer than a timer interrupt is punctual, and pack far better.
        time_ns: Some(
            samples.iter().map(|sample| sample.time_ns.saturating_sub(recording.start_ns) / 1000 * 1000).collect(),
        ),
        counts: Counts::One,
        metrics: vec![Metric::sampled("cpu", "nanoseconds", Weights::PerSample(period_ns)), Metric::sample_count()],
        labels: vec![Label {
            key: CLOCK_LABEL.into(),
            values: samples.iter().map(|sample| Some(clocks[usize::from(sample.period != first_period_ns)])).collect(),
        }],
    });
    builder.profile.meta = meta;
    builder.finish()
}

/// Adds the frames of one binary to a profile.
pub struct ModuleFrames<'a> {
    builder: &'a mut ProfileBuilder,
    resolved: &'a Resolved,
    module: ModuleId,
    files: Vec<FileId>,
}

impl<'a> ModuleFrames<'a> {
    pub fn new(builder: &'a mut ProfileBuilder, module: ModuleId, resolved: &'a Resolved) -> Self {
        let files = resolved.files.iter().map(|file| builder.profile.files.push(file.described())).collect();
        Self { builder, resolved, module, files }
    }

    /// Its files, whose text is still to be found.
    pub fn requests(&self) -> Vec<Request> {
        self.files.iter().zip(&self.resolved.files).map(|(&id, file)| (id, file.embedded.clone())).collect()
    }

    /// The functions at an address, as a stack of their own.
    pub fn site(&mut self, address: u64) -> Option<StackId> {
        self.frames(address, false).into_iter().fold(None, |parent, frame| Some(self.builder.stack(parent, frame)))
    }

    /// Outermost first.
    pub fn frames(&mut self, address: u64, keep_address: bool) -> Vec<FrameId> {
        let file = |place: Place| place.file.map(|index| self.files[index]);
        let sites = self.resolved.sites.get(&address).into_iter().flatten().enumerate();
        let frame = |(depth, site): (usize, &symbols::Site)| {
            let function = Function {
                file: file(site.definition),
                line: site.definition.line,
                module: Some(self.module),
                role: if site.named { Role::Named } else { Role::Unresolved },
                ..self.builder.named(&site.name)
            };
            let function = self.builder.function(function);
            let address = keep_address.then_some(address);
            self.builder.frame(Frame {
                function,
                file: file(site.place),
                line: site.place.line,
                address,
                inlined: depth > 0,
            })
        };
        sites.map(frame).collect()
    }

    pub fn add_instructions(&mut self) {
        for listing in &self.resolved.listings {
            for &(address, size, ref text) in &listing.instructions {
                let site = self.site(address);
                let (module, symbol_address, text) = (self.module, listing.symbol_address, self.builder.string(text));
                self.builder.profile.instructions.extend(site.map(|site| Instruction {
                    module,
                    symbol_address,
                    address,
                    size,
                    text,
                    site,
                }));
            }
        }
    }
}

/// The profile's stack for each of the recording's.
fn add_stacks(
    builder: &mut ProfileBuilder,
    recording: &Recording,
    mut frames: HashMap<Location, Vec<FrameId>>,
) -> Vec<StackId> {
    let kernel_name = std::cell::LazyCell::new(symbols::kernel_symbols);
    let mut has_callee = vec![false; recording.stacks.len()];
    recording.stacks.iter().filter_map(|&(caller, _)| caller).for_each(|caller| has_callee[caller as usize] = true);
    let mut stacks: Vec<StackId> = Vec::with_capacity(recording.stacks.len());
    for (index, &(caller, location)) in recording.stacks.iter().enumerate() {
        let Some(caller) = caller.map(|caller| caller as usize) else {
            // Only a sample with no frame at all ends at a root; callees look at the ending instead.
            stacks.push(builder.no_stack());
            continue;
        };
        let frames = frames.entry(location).or_insert_with(|| match location {
            Location::Kernel(address) => {
                vec![kernel_frame(builder, (!recording.has_foreign_kernel).then(|| kernel_name(address)).flatten())]
            }
            Location::Generated => vec![nameless_frame(builder, "[generated code]", None, Space::Jit)],
            _ => vec![nameless_frame(builder, "[unknown]", None, Space::User)],
        });
        let parent = match recording.stacks[caller].1 {
            Location::Root(Ending::Whole) => None,
            Location::Root(Ending::Unproven) if starts_a_thread(&builder.profile, frames[0], has_callee[index]) => None,
            Location::Root(_) => Some(builder.cut_root()),
            _ => Some(stacks[caller]),
        };
        let stack = frames.iter().fold(parent, |parent, &frame| Some(builder.stack(parent, frame)));
        stacks.push(stack.unwrap_or_else(|| builder.no_stack()));
    }
    stacks
}

fn kernel_frame(builder: &mut ProfileBuilder, name: Option<String>) -> FrameId {
    let module = Some(builder.module(Module { path: "[kernel]".into(), ..Module::default() }));
    let Some(name) = name else {
        return nameless_frame(builder, "[kernel]", module, Space::Kernel);
    };
    let function = Function { module, space: Space::Kernel, ..builder.named(&name) };
    let frame = Frame::of(builder.function(function));
    builder.frame(frame)
}

fn nameless_frame(builder: &mut ProfileBuilder, name: &str, module: Option<ModuleId>, space: Space) -> FrameId {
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
    is_loader_start || THREAD_STARTS.contains(&profile.function_name(function).trim_end_matches(".abi0"))
}
