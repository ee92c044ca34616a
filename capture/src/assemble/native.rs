//! The frames of code that is in a binary.

use super::recording::{Recording, Streams};
use crate::binaries::{Place, Resolved};
use crate::model::{AWAIT_BIT, BinaryId, Location, StackIndex};
use crate::sources::{Build, Finder, Keep, Request};
use emberline_shared::analysis::classify;
use emberline_shared::profile::{
    FileId, Frame, FrameId, Function, Instruction, Module, ModuleId, ProfileBuilder, Role, StackId,
};
use emberline_shared::text::hex;
use foldhash::HashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// A function with this share of the samples as its own has its machine code kept.
const HOT_SHARE: f64 = 0.005;

/// How many samples ended at each address of a binary that is on any stack.
type SamplesByAddress = HashMap<u64, u64>;

pub struct Native<'a> {
    /// Outermost first.
    pub frames: HashMap<Location, Rc<[FrameId]>>,
    /// The files that each binary names, whose text is still to be found.
    pub builds: Vec<(Build<'a>, Vec<Request>)>,
}

/// `known` has the locations in files that a runtime has named.
pub fn frames<'a>(
    builder: &mut ProfileBuilder,
    recording: &'a Recording,
    streams: &Streams<StackIndex>,
    known: HashMap<Location, Rc<[FrameId]>>,
    finder: &mut Finder,
) -> Native<'a> {
    let by_binary = count_samples(recording, streams, &known);
    let hot_samples = match finder.keeps() {
        Keep::None => u64::MAX,
        _ => (streams.sampled_stacks().count() as f64 * HOT_SHARE).ceil().max(1.0) as u64,
    };
    let sampled: Vec<_> = by_binary.iter().map(|(&id, addresses)| (&**recording.binaries.get(id), addresses)).collect();
    let mut native = Native { frames: known, builds: Vec::new() };
    for ((&id, addresses), resolved) in by_binary.iter().zip(finder.resolve(&sampled, hot_samples)) {
        let binary = recording.binaries.get(id);
        let module = builder.module(Module {
            path: binary.path.clone(),
            build_id: binary.build_id.as_deref().map(hex),
            symbols: Some(resolved.level),
            optimised: resolved.optimised,
        });
        let mut module = ModuleFrames::new(builder, module, &resolved);
        // In order, so that the same recording gives the same bundle.
        for &address in BTreeSet::from_iter(addresses.keys()) {
            native.frames.insert(Location::File(id, address), module.frames(address, address & AWAIT_BIT == 0).into());
        }
        module.add_instructions();
        native.builds.push((Build::of(binary), module.requests()));
    }
    native
}

fn count_samples(
    recording: &Recording,
    streams: &Streams<StackIndex>,
    known: &HashMap<Location, Rc<[FrameId]>>,
) -> BTreeMap<BinaryId, SamplesByAddress> {
    let mut of_stack = vec![0; recording.stacks.len()];
    for stack in streams.sampled_stacks() {
        of_stack[stack.index()] += 1;
    }
    let mut by_binary = BTreeMap::<_, SamplesByAddress>::new();
    for (node, samples) in recording.stacks.iter().zip(of_stack) {
        if let Location::File(binary, address) = node.location
            && !known.contains_key(&node.location)
            && !classify::is_profilers_module(&recording.binaries.get(binary).path)
        {
            *by_binary.entry(binary).or_default().entry(address).or_default() += samples;
        }
    }
    by_binary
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
        let mut stack = None;
        for frame in self.frames(address, false) {
            stack = Some(self.builder.stack(stack, frame));
        }
        stack
    }

    /// Outermost first.
    pub fn frames(&mut self, address: u64, keep_address: bool) -> Vec<FrameId> {
        let file = |place: Place| place.file.map(|index| self.files[index]);
        let mut frames = Vec::new();
        for (depth, site) in self.resolved.sites.get(&address).into_iter().flatten().enumerate() {
            let function = Function {
                file: file(site.definition),
                line: site.definition.line,
                module: Some(self.module),
                role: if site.named { Role::Named } else { Role::Unresolved },
                ..self.builder.named(&site.name)
            };
            let frame = Frame {
                function: self.builder.function(function),
                file: file(site.place),
                line: site.place.line,
                address: keep_address.then_some(address),
                inlined: depth > 0,
            };
            frames.push(self.builder.frame(frame));
        }
        frames
    }

    pub fn add_instructions(&mut self) {
        let module = self.module;
        for listing in &self.resolved.listings {
            let symbol_address = listing.symbol_address;
            for &(address, size, ref text) in &listing.instructions {
                let Some(site) = self.site(address) else { continue };
                let text = self.builder.string(text);
                self.builder.profile.instructions.push(Instruction {
                    module,
                    symbol_address,
                    address,
                    size,
                    text,
                    site,
                });
            }
        }
    }
}
