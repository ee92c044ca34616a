//! The frames of generated code and of scripts.

use crate::binaries::BinaryId;
use crate::runtimes::{CodeMaps, Runtimes, Site};
use crate::sources::{Build, Request};
use crate::spool::Recording;
use emberline_shared::profile::*;
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

/// Whose files they are, which says in which file system and with whose rights they are read.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Space(u32),
    Interpreter(BinaryId),
}

pub struct ManagedFrames<'a> {
    recording: &'a Recording,
    maps: CodeMaps<'a>,
    /// By address space, code and address; an interpreted method has no code.
    known: HashMap<(u32, Option<u32>, u64), Rc<[FrameId]>>,
    files: HashMap<String, FileId>,
    requests: BTreeMap<Owner, Vec<Request>>,
}

impl<'a> ManagedFrames<'a> {
    pub fn new(recording: &'a Recording, runtimes: &'a Runtimes) -> Self {
        let maps = CodeMaps {
            managed: &recording.managed,
            held: &runtimes.held,
            scratch: recording.header.scratch.as_deref(),
            read: HashMap::default(),
        };
        Self { recording, maps, known: HashMap::default(), files: HashMap::default(), requests: BTreeMap::new() }
    }

    /// Also says whether other code was at that address at another time.
    pub fn generated(
        &mut self,
        builder: &mut ProfileBuilder,
        space: u32,
        address: u64,
        time_ns: u64,
    ) -> (Rc<[FrameId]>, bool) {
        let (code, varies) = self.maps.of(space).map_or((None, false), |map| map.find(address, time_ns));
        let frames = match code {
            Some(code) => self.remembered(builder, (space, Some(code), address), |maps| {
                maps.of(space).map(|map| map.sites(code, address))
            }),
            None => self.remembered(builder, (0, None, 0), |_| None),
        };
        (frames, varies)
    }

    pub fn interpreted(&mut self, builder: &mut ProfileBuilder, space: u32, method: u64) -> Rc<[FrameId]> {
        let unnamed = || Site { name: "Interpreter".into(), ..Site::default() };
        self.remembered(builder, (space, None, method), |maps| {
            Some(vec![maps.of(space)?.namer.interpreted(method).unwrap_or_else(unnamed)])
        })
    }

    pub fn script(&mut self, builder: &mut ProfileBuilder, index: u32) -> FrameId {
        let (site, interpreter) = &self.recording.scripts[index as usize];
        self.frame(builder, site, Owner::Interpreter(*interpreter), false)
    }

    fn remembered(
        &mut self,
        builder: &mut ProfileBuilder,
        key: (u32, Option<u32>, u64),
        name: impl FnOnce(&mut CodeMaps) -> Option<Vec<Site>>,
    ) -> Rc<[FrameId]> {
        if let Some(frames) = self.known.get(&key) {
            return frames.clone();
        }
        let frames: Rc<[_]> = match name(&mut self.maps) {
            Some(sites) => sites
                .iter()
                .enumerate()
                .map(|(depth, site)| self.frame(builder, site, Owner::Space(key.0), depth > 0))
                .collect(),
            None => [super::stacks::nameless_frame(builder, "[generated code]", None, Space::Jit)].into(),
        };
        self.known.entry(key).or_insert(frames).clone()
    }

    fn frame(&mut self, builder: &mut ProfileBuilder, site: &Site, owner: Owner, inlined: bool) -> FrameId {
        let file = (!site.path.is_empty()).then(|| {
            *self.files.entry(site.path.clone()).or_insert_with(|| {
                let described = if let Owner::Space(space) = owner {
                    self.maps.of(space).map(|map| map.namer.describe(&site.path))
                } else {
                    None
                };
                let (file, embedded) =
                    described.unwrap_or((SourceFile { path: site.path.clone(), ..SourceFile::default() }, None));
                let id = builder.profile.files.push(file);
                self.requests.entry(owner).or_default().push((id, embedded));
                id
            })
        });
        let space = if file.is_none() { Space::Jit } else { Space::User };
        let function = Function { file, line: file.and(site.definition), space, ..builder.named(&site.name) };
        let (function, (file, line)) = (builder.function(function), file.zip(site.line).unzip());
        builder.frame(Frame { function, file, line, address: None, inlined })
    }

    /// A script that changed after its process started is not what ran.
    pub fn builds(&mut self) -> Vec<(Build<'a>, Vec<Request>)> {
        let recording = self.recording;
        let recorded =
            recording.header.meta.started_unix_ms.map(|ms| SystemTime::UNIX_EPOCH + Duration::from_millis(ms));
        let build = |(owner, requests)| {
            let (root, user, built) = match owner {
                Owner::Interpreter(id) => {
                    (recording.binaries.get(id).root.as_ref(), recording.binaries.get(id).user.as_ref(), None)
                }
                Owner::Space(space) => {
                    let held = self.maps.held.get(&space);
                    (
                        held.and_then(|held| held.root.as_deref()),
                        held.and_then(|held| held.user.as_ref()),
                        self.maps.of(space).and_then(|map| map.namer.built()),
                    )
                }
            };
            (
                Build { root, user, built: built.or(recording.header.launched).or(recorded), ..Build::default() },
                requests,
            )
        };
        std::mem::take(&mut self.requests).into_iter().map(build).collect()
    }
}
