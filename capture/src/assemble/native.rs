//! The frames of code that is in a binary.

use crate::binaries::{self, BinaryId, Place, Resolved};
use crate::sources::{Build, Finder, Keep, Request};
use crate::spool::{Location, Recording, Rows, Stream};
use emberline_shared::profile::{
    FileId, Frame, FrameId, Function, Instruction, Module, ModuleId, ProfileBuilder, Role, StackId,
};
use emberline_shared::text::hex;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A function with this share of the samples as its own has its machine code kept.
const HOT_SHARE: f64 = 0.005;

/// Outermost first.
type Frames = HashMap<Location, Rc<[FrameId]>>;

/// Also gives the files that each binary names, whose text is still to be found.
pub fn frames<'a>(
    builder: &mut ProfileBuilder,
    recording: &'a Recording,
    streams: &BTreeMap<Stream, Rows>,
    finder: &mut Finder,
) -> (Frames, Vec<(Build<'a>, Vec<Request>)>) {
    let (mut leaves, samples) = (
        vec![0; recording.stacks.len()],
        streams.iter().filter(|(stream, _)| matches!(stream, Stream::Cpu | Stream::Event(_))),
    );
    samples.flat_map(|(_, rows)| &rows.stack).for_each(|&stack| leaves[stack as usize] += 1);
    let hot_samples = if finder.keeps() == Keep::None {
        u64::MAX
    } else {
        (leaves.iter().sum::<u64>() as f64 * HOT_SHARE).ceil().max(1.0) as u64
    };
    let mut addresses = BTreeMap::<BinaryId, HashMap<u64, u64>>::new();
    for (&(_, location), samples) in recording.stacks.iter().zip(leaves) {
        if let Location::File(binary, address) = location {
            *addresses.entry(binary).or_default().entry(address).or_default() += samples;
        }
    }
    let (mut frames, mut builds) = (HashMap::default(), Vec::new());
    let sampled = Vec::from_iter(addresses.iter().map(|(&id, addresses)| (&**recording.binaries.get(id), addresses)));
    for ((&id, addresses), resolved) in addresses.iter().zip(finder.resolve(&sampled, hot_samples)) {
        let binary = recording.binaries.get(id);
        let (path, build_id) = (binary.path.clone(), binary.build_id.as_deref().map(hex));
        let module =
            builder.module(Module { path, build_id, symbols: Some(resolved.level), optimised: resolved.optimised });
        let mut module = ModuleFrames::new(builder, module, &resolved);
        for address in std::collections::BTreeSet::from_iter(addresses.keys().copied()) {
            frames.insert(Location::File(id, address), module.frames(address, true).into());
        }
        module.add_instructions();
        builds.push((Build::of(binary), module.requests()));
    }
    (frames, builds)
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
        let frame = |(depth, site): (usize, &binaries::Site)| {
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
