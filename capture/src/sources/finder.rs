//! Finds the text of each source file, and judges whether it is what was built.
//!
//! In order: text embedded in the debug info, this machine (`local`), source archives, debuginfod.
//! A changed file that none of them can replace is kept as `stale`.

use super::archives::{self, Archives};
use super::options::{Keep, Options};
use super::{local, memory};
use crate::binaries::debuginfod::Debuginfod;
use crate::binaries::{self, Binary, DebugSearch};
use crate::os::access::{self, User};
use emberline_shared::analysis::Kind;
use emberline_shared::analysis::classify::Classifier;
use emberline_shared::profile::*;
use emberline_shared::source::supply::Accepted;
use emberline_shared::source::{Landmarks, policy};
use std::time::SystemTime;

/// The binary whose files are sought.
#[derive(Default)]
pub struct Build<'a> {
    pub path: &'a str,
    pub bytes: &'a [u8],
    pub build_id: Option<String>,
    pub built: Option<SystemTime>,
    /// The root folder of its process, if that is not ours.
    pub root: Option<&'a access::Root>,
    /// Whose rights limit what is read for it.
    pub user: Option<&'a User>,
}

impl<'a> Build<'a> {
    /// What a file must be older than.
    pub(super) fn noun(&self) -> &'static str {
        if self.path.is_empty() { "the code that ran" } else { "the binary" }
    }

    pub fn of(binary: &'a Binary) -> Self {
        let image = binary.image.as_ref().filter(|image| image.is_intact());
        Self {
            path: &binary.path,
            bytes: image.map_or(&[], |image| &image.bytes),
            build_id: binary.build_id.as_deref().map(emberline_shared::text::hex),
            built: image.and_then(|image| image.modified),
            root: binary.root.as_ref(),
            user: binary.user.as_ref(),
        }
    }
}

pub(super) struct Wanted {
    pub(super) file: SourceFile,
    pub(super) kind: Kind,
    pub(super) landmarks: Landmarks,
}

impl Wanted {
    pub(super) fn check(&self, bytes: &[u8], from: &str) -> Result<Accepted, &'static str> {
        Accepted::check(&self.file, &self.landmarks, bytes, from)
    }
}

#[derive(Default)]
pub(super) struct Found {
    pub(super) text: Option<Accepted>,
    /// A version that is not the built one, and why.
    pub(super) stale: Option<(Vec<u8>, String)>,
    pub(super) upstream: Option<Upstream>,
    pub(super) tried: Vec<String>,
}

/// A file of a profile, with the text that its debug info embeds.
pub type Request = (FileId, Option<Vec<u8>>);

/// By path.
pub type Checksums = std::collections::BTreeMap<String, Checksum>;

pub struct Finder {
    /// Stand in for those that a compiler has left out.
    pub checksums: Checksums,
    options: Options,
    archives: Archives,
    debuginfod: Debuginfod,
    memory: Option<(binaries::Cache, memory::Memory)>,
    shelf: binaries::Shelf,
}

impl Finder {
    pub fn new(options: &Options) -> anyhow::Result<Self> {
        Ok(Self {
            checksums: Checksums::new(),
            options: options.clone(),
            archives: Archives::index(&options.source_archive)?,
            debuginfod: Debuginfod::from_environment(),
            memory: None,
            shelf: binaries::Shelf::default(),
        })
    }

    /// Finds no source, and asks no server.
    pub fn nothing() -> Self {
        Self {
            checksums: Checksums::new(),
            options: Options { sources: Keep::None, ..Options::default() },
            archives: Archives::default(),
            debuginfod: Debuginfod::default(),
            memory: None,
            shelf: binaries::Shelf::default(),
        }
    }

    /// From now on, each address and file of a build is looked up once, and no machine code is kept.
    pub fn remembering(self) -> Self {
        Self { memory: Some(Default::default()), ..self }
    }

    /// What reads binaries ahead of [`Self::resolve`]. `None` where a server may have their debug info, since the
    /// program could need the network.
    pub fn read_ahead(&self) -> Option<binaries::ReadAhead> {
        if self.debuginfod.is_on() {
            return None;
        }
        binaries::ReadAhead::new(self.shelf.clone(), &self.options.debug_dir)
    }

    pub fn resolve(&mut self, binaries: &[binaries::Sampled], hot_samples: u64) -> Vec<binaries::Resolved> {
        let search = DebugSearch { folders: &self.options.debug_dir, debuginfod: &self.debuginfod };
        match &mut self.memory {
            Some((cache, _)) => {
                binaries.iter().map(|(binary, addresses)| cache.resolve(binary, addresses, search)).collect()
            }
            None => binaries::resolve_all(binaries, hot_samples, search, &self.shelf),
        }
    }

    pub fn keeps(&self) -> Keep {
        self.options.sources
    }

    pub fn claims(&self) -> &[Claim] {
        self.options.claims.all()
    }

    pub fn debug_search(&self) -> DebugSearch<'_> {
        DebugSearch { folders: &self.options.debug_dir, debuginfod: &self.debuginfod }
    }

    /// Gives the files of each build their text, trust and place in a repository.
    pub fn complete(&mut self, profile: &mut Profile, builds: Vec<(Build, Vec<Request>)>) {
        for file in profile.files.rows_mut().iter_mut().filter(|file| file.checksum.is_none()) {
            file.checksum = self.checksums.get(&file.path).cloned();
        }
        let landmarks = Landmarks::of_files(profile);
        let kinds = self.kinds_of_files(profile, &builds);
        for (build, mut requests) in builds {
            self.memory.iter().for_each(|(_, memory)| memory.recall(profile, &build, &mut requests));
            if requests.is_empty() && self.memory.is_some() {
                continue;
            }
            let wanted = |&(id, _): &Request| {
                let file = profile.files[id].clone();
                Wanted { kind: kinds[id], file, landmarks: landmarks[id].clone() }
            };
            let wanted: Vec<_> = requests.iter().map(wanted).collect();
            let found = self.find(&build, &wanted, &requests);
            for (((id, _), wanted), found) in requests.iter().zip(&wanted).zip(found) {
                self.record(profile, *id, wanted, found);
                self.memory.iter_mut().for_each(|(_, memory)| memory.note(profile, &build, *id));
            }
        }
        profile.forget_unused_sources();
        if !self.options.source_archive.is_empty() && self.archives.none_was_used() {
            crate::os::console::warning(
                "no source archive is of a build that was sampled. `emberline buildid` prints a binary's key.",
            );
        }
    }

    /// Whose each requested file is. All of a system library is library code, whatever its paths look like.
    fn kinds_of_files(&self, profile: &Profile, builds: &[(Build, Vec<Request>)]) -> Table<FileId, Kind> {
        let classifier = Classifier::new(profile, self.claims());
        let by_functions = classifier.kinds_of_files();
        let mut kinds = Table::filled(Kind::Unknown, profile.files.len());
        for (build, requests) in builds {
            for &(file, _) in requests {
                kinds[file] = by_functions[file].unwrap_or_else(|| classifier.kind_by_paths(file, build.path));
            }
        }
        kinds
    }

    fn keeps_text_of(&self, wanted: &Wanted) -> bool {
        self.options.sources.includes(wanted.kind)
    }

    fn find(&mut self, build: &Build, wanted: &[Wanted], requests: &[Request]) -> Vec<Found> {
        let options = &self.options;
        let locally = || local::find_all(options, build, wanted);
        let found = match build.user {
            Some(user) => user.act(locally),
            None => Some(locally()),
        };
        let mut found = found.unwrap_or_else(|| wanted.iter().map(|_| Found::default()).collect());

        let keys: foldhash::HashSet<_> = wanted.iter().map(|wanted| archives::key(&wanted.file.path)).collect();
        let archived = self.archives.of_build(build.build_id.as_deref(), &|key| keys.contains(key));
        for ((wanted, found), (_, embedded)) in wanted.iter().zip(&mut found).zip(requests) {
            let is_sound = |text: &&Vec<u8>| policy::check_file(&wanted.file.path, text).is_ok();
            if let Some(bytes) = embedded.as_ref().filter(is_sound) {
                // A runtime that brings a text says where it is from.
                let (trust, evidence) = match wanted.file.evidence.as_str() {
                    "" => (Trust::Verified, "The compiler embedded it in the debug info."),
                    evidence => (wanted.file.trust, evidence),
                };
                found.text = Some(Accepted { bytes: bytes.clone(), trust, evidence: evidence.into() });
            }
            let is_sure = found.text.as_ref().is_some_and(|text| text.trust == Trust::Verified);
            if !is_sure && let Some((bytes, from)) = archived.get(&archives::key(&wanted.file.path)) {
                let accepted = wanted
                    .check(bytes, from)
                    .inspect_err(|reason| found.tried.push(format!("The copy {from} {reason}")));
                // What was packed for this very build outranks what only seems old enough.
                found.text = if from.ends_with("this build") {
                    accepted.ok().or(found.text.take())
                } else {
                    found.text.take().or(accepted.ok())
                };
            }
            let may_ask =
                found.text.is_none() && self.keeps_text_of(wanted) && policy::check_name(&wanted.file.path).is_ok();
            if may_ask
                && self.debuginfod.is_on()
                && let Some(id) = build.build_id.as_deref()
            {
                found.text = self
                    .debuginfod
                    .source(id, &wanted.file.path)
                    .and_then(|bytes| wanted.check(&bytes, "from debuginfod, for this build").ok());
                found.tried.push("debuginfod does not have it".into());
            }
        }
        found
    }

    fn record(&self, profile: &mut Profile, id: FileId, wanted: &Wanted, found: Found) {
        let file = &mut profile.files[id];
        file.upstream = file.upstream.take().or(found.upstream);
        if file.content.is_none() {
            file.trust = Trust::Missing;
        }
        match (policy::check_before_reading(&file.path), found.text, found.stale) {
            (Err(reason), ..) => file.evidence = format!("It was not read: it {reason}."),
            _ if !self.keeps_text_of(wanted) => file.evidence = "It was left out by --sources.".into(),
            (_, Some(accepted), _) => accepted.attach(profile, id),
            (_, _, Some((bytes, why))) => profile.attach_source(id, bytes, Trust::Stale, why),
            _ if file.content.is_some() => {}
            _ if found.tried.is_empty() => file.evidence =
                "Its path is relative, and it is not under the working folder or beside the binary. Try --source-root."
                    .into(),
            _ => file.evidence = found.tried.join(". ") + ".",
        }
    }
}
