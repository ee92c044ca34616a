//! The frames of generated code and of scripts.

use super::Recording;
use super::call_lines::CallLines;
use super::stacks::nameless_frame;
use crate::binaries::Binary;
use crate::model::{Location, Site, SpaceId};
use crate::os::access::{self, Root};
use crate::runtimes::{CodeMaps, Held, InText, Origin, Runtimes};
use crate::sources::{Build, Request};
use emberline_shared::analysis::classify::PROFILER;
use emberline_shared::profile::*;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

const CALL_AGENTS_PACKAGE: &str = "emberline.agent.";

/// A place in one process's generated code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Compiled { code: u32, address: u64 },
    Interpreted { method: u64 },
}

/// What one path holds in the file system of one process. Processes that agree on it share a file of the profile.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Version {
    sha256: Option<String>,
    has_changed_since_launch: bool,
}

pub struct Generated {
    /// Outermost first.
    pub frames: Rc<[FrameId]>,
    /// Whether other code was at that address at another time.
    pub depends_on_time: bool,
}

pub struct ManagedFrames<'a> {
    recording: &'a Recording,
    held: &'a HashMap<SpaceId, Held>,
    maps: CodeMaps<'a>,
    /// For each of the recording's scripts, its site if its runtime has added to that.
    completed: Vec<Option<Site>>,
    frames: HashMap<(SpaceId, Place), Rc<[FrameId]>>,
    pub call_lines: CallLines,
    /// Whether a path can mean different files to different processes.
    has_other_file_systems: bool,
    files_of_space: HashMap<(SpaceId, String), FileId>,
    files_by_version: HashMap<(String, Version), FileId>,
    /// The files whose text is still to be found, by the space in whose file system and with whose rights.
    requests: BTreeMap<SpaceId, Vec<Request>>,
}

impl<'a> ManagedFrames<'a> {
    pub fn new(recording: &'a Recording, runtimes: &'a Runtimes) -> Self {
        let held = runtimes.held();
        let mut maps = CodeMaps::new(&recording.managed, held, recording.header.scratch.as_deref());
        // First of all, since these bring the texts that the logs' code is in too.
        let mut completed = Vec::new();
        for script in &recording.scripts {
            let in_text = script.in_text.map(|(id, offsets)| InText { id, content: &recording.texts[&id], offsets });
            completed.push(maps.of(script.space).and_then(|map| map.namer.complete(&script.site, in_text)));
        }
        Self {
            recording,
            held,
            maps,
            completed,
            frames: HashMap::default(),
            call_lines: CallLines::default(),
            has_other_file_systems: held.values().any(|held| held.root.is_some()),
            files_of_space: HashMap::default(),
            files_by_version: HashMap::default(),
            requests: BTreeMap::new(),
        }
    }

    pub fn generated(&mut self, builder: &mut ProfileBuilder, space: SpaceId, address: u64, time_ns: u64) -> Generated {
        let found = self.maps.of(space).map(|map| map.find(address, time_ns)).unwrap_or_default();
        let frames = match found.code {
            Some(code) => self.frames_at(builder, space, Place::Compiled { code, address }),
            None => match self.maps.of(space).and_then(|map| map.namer.unlisted()) {
                Some(site) => [self.frame(builder, &site, space, None, false)].into(),
                None => unnamed_code(builder),
            },
        };
        Generated { frames, depends_on_time: found.depends_on_time }
    }

    pub fn interpreted(&mut self, builder: &mut ProfileBuilder, space: SpaceId, method: u64) -> Rc<[FrameId]> {
        self.frames_at(builder, space, Place::Interpreted { method })
    }

    pub fn script(&mut self, builder: &mut ProfileBuilder, index: u32) -> FrameId {
        let script = &self.recording.scripts[index as usize];
        let completed = self.completed[index as usize].clone();
        self.frame(builder, completed.as_ref().unwrap_or(&script.site), script.space, None, script.is_inlined)
    }

    /// A place that a process has told of. `space` is `None` if that process was not sampled.
    pub fn logged(&mut self, builder: &mut ProfileBuilder, space: Option<SpaceId>, site: &Site) -> FrameId {
        let Some(space) = space else {
            let file = Some(&site.path).filter(|path| !path.is_empty()).map(|path| builder.file(path));
            let function = Function { file, ..builder.named(&site.name) };
            let line = if file.is_some() { site.line } else { None };
            return builder.frame_in(function, line);
        };
        let completed = self.maps.of(space).and_then(|map| map.namer.complete(site, None));
        self.frame(builder, completed.as_ref().unwrap_or(site), space, None, false)
    }

    /// The frames of the code in .NET's assemblies, which are mapped as libraries are, but are no ELF files.
    pub fn precompiled(&mut self, builder: &mut ProfileBuilder) -> HashMap<Location, Rc<[FrameId]>> {
        let recording = self.recording;
        let mut frames = HashMap::default();
        for node in &recording.stacks {
            if let Location::File(id, address) = node.location
                && is_assembly(recording.binaries.get(id))
                && !frames.contains_key(&node.location)
                && let Some((space, site, origin)) = self.name_precompiled(recording.binaries.get(id), address)
            {
                let module = builder.module(origin.module);
                let frame = self.frame(builder, &site, space, Some(module), false);
                self.call_lines.add(node.location, frame, origin.calls);
                frames.insert(node.location, [frame].into());
            }
        }
        frames
    }

    /// A location does not say whose it is, so the first process that has this very file names it.
    fn name_precompiled(&mut self, binary: &Binary, address: u64) -> Option<(SpaceId, Site, Origin)> {
        for &space in self.recording.managed.keys() {
            if let Some((site, origin)) = self.maps.of(space)?.namer.precompiled(binary, address) {
                return Some((space, site, origin));
            }
        }
        None
    }

    /// Why some code lacks names or lines.
    pub fn caveats(&self) -> Vec<Caveat> {
        let sentences = self.maps.shortcomings().into_iter();
        sentences.map(|sentence| Caveat::of(CaveatKind::InterpreterUnreadable, sentence)).collect()
    }

    /// Gives up the files that are still to be found.
    pub fn builds(&mut self) -> Vec<(Build<'a>, Vec<Request>)> {
        let mut builds = Vec::new();
        for (space, requests) in std::mem::take(&mut self.requests) {
            let compiled = self.maps.of(space).and_then(|map| map.namer.built());
            let build = Build {
                root: self.root_of(space),
                user: self.held.get(&space).and_then(|held| held.user.as_ref()),
                // A script that changed after its process started is not what ran.
                built: compiled.or(self.launched()),
                ..Build::default()
            };
            builds.push((build, requests));
        }
        builds
    }

    fn launched(&self) -> Option<SystemTime> {
        let header = &self.recording.header;
        let recorded = header.meta.started_unix_ms.map(|ms| SystemTime::UNIX_EPOCH + Duration::from_millis(ms));
        header.launched.or(recorded)
    }

    fn root_of(&self, space: SpaceId) -> Option<&'a Root> {
        self.held.get(&space)?.root.as_deref()
    }

    fn frames_at(&mut self, builder: &mut ProfileBuilder, space: SpaceId, place: Place) -> Rc<[FrameId]> {
        if let Some(frames) = self.frames.get(&(space, place)) {
            return frames.clone();
        }
        let Some(map) = self.maps.of(space) else { return unnamed_code(builder) };
        let sites = match place {
            Place::Compiled { code, address } => map.sites(code, address),
            Place::Interpreted { method } => vec![map.namer.interpreted(method).unwrap_or(Site::named("Interpreter"))],
        };
        let origin = if let Place::Compiled { code, address } = place { map.origin(code, address) } else { None };
        let module = origin.as_ref().map(|origin| builder.module(origin.module.clone()));
        let frames: Rc<[_]> =
            sites.iter().enumerate().map(|(depth, site)| self.frame(builder, site, space, module, depth > 0)).collect();
        if let (Place::Compiled { address, .. }, Some(origin), Some(&frame)) = (place, origin, frames.last()) {
            self.call_lines.add(Location::Generated(space, address), frame, origin.calls);
        }
        self.frames.insert((space, place), frames.clone());
        frames
    }

    fn frame(
        &mut self,
        builder: &mut ProfileBuilder,
        site: &Site,
        space: SpaceId,
        module: Option<ModuleId>,
        inlined: bool,
    ) -> FrameId {
        if site.name.starts_with(CALL_AGENTS_PACKAGE) {
            let function = builder.named(PROFILER);
            return builder.frame_in(function, None);
        }
        let named = Function { module, ..builder.named(&site.name) };
        if site.path.is_empty() {
            let function = builder.function(Function { space: Space::Jit, ..named });
            return builder.frame(Frame { inlined, ..Frame::of(function) });
        }
        let file = Some(self.file(builder, space, &site.path));
        let function = builder.function(Function { file, line: site.definition, ..named });
        let file_of_line = if site.line.is_some() { file } else { None };
        builder.frame(Frame { function, file: file_of_line, line: site.line, address: None, inlined })
    }

    fn file(&mut self, builder: &mut ProfileBuilder, space: SpaceId, path: &str) -> FileId {
        if let Some(&file) = self.files_of_space.get(&(space, path.into())) {
            return file;
        }
        let described = self.maps.of(space).and_then(|map| map.namer.describe(path));
        let (file, embedded) = described.unwrap_or((SourceFile { path: path.into(), ..SourceFile::default() }, None));
        let key = (path.to_string(), self.version(space, path, embedded.as_deref()));
        let file = match self.files_by_version.get(&key) {
            Some(&file) => file,
            None => {
                let id = builder.profile.files.push(file);
                self.requests.entry(space).or_default().push((id, embedded));
                id
            }
        };
        self.files_by_version.insert(key, file);
        self.files_of_space.insert((space, path.into()), file);
        file
    }

    fn version(&self, space: SpaceId, path: &str, embedded: Option<&[u8]>) -> Version {
        if let Some(text) = embedded {
            return Version { sha256: Some(sha256_hex(text)), has_changed_since_launch: false };
        }
        if self.has_other_file_systems
            && let Ok(file) = access::read(self.root_of(space), path.as_ref())
        {
            return Version {
                sha256: Some(sha256_hex(&file.bytes)),
                has_changed_since_launch: file.modified > self.launched(),
            };
        }
        Version::default()
    }
}

fn unnamed_code(builder: &mut ProfileBuilder) -> Rc<[FrameId]> {
    [nameless_frame(builder, "[generated code]", None, Space::Jit)].into()
}

fn is_assembly(binary: &Binary) -> bool {
    binary.image.is_some() && (binary.path.ends_with(".dll") || binary.path.ends_with(".exe"))
}
