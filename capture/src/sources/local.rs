//! Looks for a file on this machine: where it was built, in package caches, under roots, and in git.

use super::git::{Repository, Version};
use super::go::Go;
use super::rust::{self, Crates, Toolchains};
use super::stated::Stated;
use super::{Build, Found, Options, Wanted, recovery};
use crate::os::access::{self, OnDisk};
use emberline_shared::analysis::Kind;
use emberline_shared::profile::{FileState, Trust, Upstream};
use emberline_shared::source::policy;
use emberline_shared::source::supply::{Accepted, path_parts};
use foldhash::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::{Mutex, OnceLock};

/// As far up as `target/<triple>/release/deps` is deep.
const FOLDERS_ABOVE_BINARY: usize = 6;
const FILES_A_BATCH: usize = 16;
const MOST_THREADS: usize = 4;

struct Local<'a> {
    options: &'a Options,
    stated: Stated,
    build: &'a Build<'a>,
    /// Folders that may be the project's: the working one, and those above the binary.
    near: Vec<PathBuf>,
    repositories: HashMap<PathBuf, Option<Rc<Repository>>>,
    toolchains: Toolchains,
    crates: Crates,
    go: Go,
}

/// A place to look.
struct Candidate {
    path: PathBuf,
    how: How,
}

#[derive(Clone, Copy, PartialEq)]
enum How {
    /// Where the debug info says, in the process's own file system.
    AsBuilt,
    /// Where the user says. A copy's time says nothing of the build.
    Given,
    /// By the end of its path, so its content must speak for it.
    Guessed,
}

/// Looks for the files of a build, on several cores if there are many.
pub fn find_all(options: &Options, build: &Build, wanted: &[Wanted]) -> Vec<Found> {
    // In order of their paths, so that one thread has most files of a package or a repository.
    let mut order = Vec::from_iter(0..wanted.len());
    order.sort_by_key(|&index| &wanted[index].file.path);
    let batches = Mutex::new(order.chunks(FILES_A_BATCH));
    let results = Vec::from_iter(wanted.iter().map(|_| OnceLock::new()));
    // Threads work from both ends, or they would all wait for the same `rustc`, and each start its own `git`.
    let work = |thread: usize| {
        let mut local = Local::new(options, build);
        let next_batch = || {
            let mut batches = batches.lock().ok()?;
            if thread.is_multiple_of(2) { batches.next() } else { batches.next_back() }
        };
        while let Some(batch) = next_batch() {
            for &index in batch {
                if policy::check_before_reading(&wanted[index].file.path).is_ok() {
                    results[index].get_or_init(|| local.find(&wanted[index]));
                }
            }
        }
    };
    // Only this thread has taken on another user's rights.
    let cores = if build.user.is_some() { 1 } else { std::thread::available_parallelism().map_or(1, usize::from) };
    std::thread::scope(|threads| {
        for thread in 1..cores.min(MOST_THREADS).min(wanted.len().div_ceil(FILES_A_BATCH)) {
            // If a thread cannot be started, the others do its share.
            let _ = std::thread::Builder::new().spawn_scoped(threads, move || work(thread));
        }
        work(0);
    });
    results.into_iter().map(|found| found.into_inner().unwrap_or_default()).collect()
}

impl<'a> Local<'a> {
    fn new(options: &'a Options, build: &'a Build<'a>) -> Self {
        let above = Path::new(build.path).ancestors().skip(1).take(FOLDERS_ABOVE_BINARY).map(PathBuf::from);
        let near = options.source_root.iter().cloned().chain(std::env::current_dir()).chain(above).collect();
        let (repositories, toolchains, crates, go) = Default::default();
        Self { options, stated: Stated::new(options), build, near, repositories, toolchains, crates, go }
    }

    fn find(&mut self, wanted: &Wanted) -> Found {
        let mut found = Found::default();
        self.in_packages(wanted, &mut found);
        for candidate in self.candidates(wanted) {
            if found.text.is_none() {
                self.try_candidate(wanted, &candidate, &mut found);
            }
        }
        if found.upstream.is_none() && wanted.kind == Kind::Mine {
            found.upstream = self.stated.upstream(wanted.file.path.as_ref());
        }
        found
    }

    fn in_packages(&mut self, wanted: &Wanted, found: &mut Found) {
        let path = &wanted.file.path;
        let read = |copy: &Path, from: &str| wanted.check(&access::read(None, copy).ok()?.bytes, from).ok();
        let vouched = |accepted: Accepted, proof: &str| match accepted.trust {
            Trust::Verified => accepted,
            _ => Accepted { trust: Trust::Verified, evidence: proof.into(), ..accepted },
        };
        if let Some((upstream, copy)) = self.toolchains.locate(path) {
            found.text = copy.and_then(|copy| read(&copy, "from rust-src of the very commit that was built"));
            found.tried.extend((found.text.is_none() && path.starts_with("/rustc/")).then(|| {
                format!(
                    "No toolchain of commit {:.9} has its source here; install it with `rustup component add rust-src`",
                    upstream.commit
                )
            }));
            found.upstream = Some(upstream);
        } else if let Some(in_crate) = self.crates.find(path, &self.near) {
            found.upstream = in_crate.upstream;
            // Cargo builds the unpacked copy, so an edit to that is what may have been built.
            let edited = access::read(None, path.as_ref()).is_ok_and(|unpacked| unpacked.bytes != in_crate.bytes);
            let accepted = wanted.check(&in_crate.bytes, &format!("from the package {}", in_crate.package)).ok();
            let proof =
                format!("It is from the package {}, which matches its checksum in Cargo.lock.", in_crate.package);
            found.text = accepted.filter(|accepted| !edited || accepted.trust == Trust::Verified);
            found.text =
                found.text.take().map(|accepted| if in_crate.locked { vouched(accepted, &proof) } else { accepted });
            found.upstream.iter_mut().filter(|_| edited).for_each(|upstream| upstream.state = FileState::Modified);
        } else if path.ends_with(".go") || path.ends_with(".s") {
            let path = path.trim_start_matches("./");
            found.text = match self.go.module_file(path, self.build.bytes) {
                Some((copy, true)) => {
                    read(&copy, "").map(|accepted| vouched(accepted, "Its module matches the checksum from go.sum."))
                }
                Some((copy, false)) => {
                    return found
                        .tried
                        .push(format!("{} is in a module that does not match its checksum", copy.display()));
                }
                None => self
                    .go
                    .standard_file(path, self.build.bytes)
                    .and_then(|copy| read(&copy, "from a Go root of the version that was built")),
            };
        }
    }

    fn candidates(&self, wanted: &Wanted) -> Vec<Candidate> {
        let path = Path::new(&wanted.file.path);
        let mapped = self.options.path_map.iter().filter_map(|(from, to)| Some(to.join(path.strip_prefix(from).ok()?)));
        let mut candidates: Vec<_> = mapped.map(|path| Candidate { path, how: How::Given }).collect();
        candidates.extend(path.is_absolute().then(|| Candidate { path: path.into(), how: How::AsBuilt }));
        candidates.extend(rust::git_checkout(&wanted.file.path).map(|path| Candidate { path, how: How::Given }));
        // A library's `malloc.c` or `mod.rs` is not the project's, so only a root that the user gave is searched for those.
        let roots = if wanted.kind == Kind::Mine { &self.near } else { &self.options.source_root };
        let parts = path_parts(&wanted.file.path);
        for (start, root) in (0..parts.len()).flat_map(|start| roots.iter().map(move |root| (start, root))) {
            let path = root.join(parts[start..].join("/"));
            let is_given =
                self.options.source_root.contains(root) && (wanted.kind == Kind::Mine || parts.len() - start > 2);
            candidates.extend(
                path.exists().then_some(Candidate { path, how: if is_given { How::Given } else { How::Guessed } }),
            );
        }
        candidates
    }

    fn try_candidate(&mut self, wanted: &Wanted, Candidate { path, how }: &Candidate, found: &mut Found) {
        let root = self.build.root.filter(|_| *how == How::AsBuilt);
        let on_disk = access::read(root, path)
            .inspect_err(|reason| found.tried.push(format!("{} {reason}", path.display())))
            .ok();
        let place = on_disk.as_ref().map_or(path, |on_disk| &on_disk.path);
        let tracked = self.repository_of(place).filter(|_| root.is_none() && wanted.kind != Kind::Standard);
        let judged = on_disk.as_ref().map(|on_disk| self.judge(wanted, on_disk, *how));
        let (mut commit, mut text) = (None, None);
        match judged {
            Some(Ok(accepted)) => text = Some(accepted),
            // A namesake elsewhere is not even an old version of the file.
            Some(Err(reason))
                if *how == How::Guessed
                    && tracked.is_none()
                    && found.stale.is_none()
                    && Path::new(&wanted.file.path).is_absolute() =>
            {
                return found.tried.push(format!("{} {reason}", path.display()));
            }
            judged => {
                let working = on_disk.as_ref().map(|on_disk| &on_disk.bytes[..]);
                let recovered = tracked.as_ref().and_then(|(repository, inside)| {
                    recovery::recover(repository, inside, wanted, self.build.built, working)
                });
                if let Some((accepted, holder)) = recovered {
                    (text, commit) = (Some(accepted), holder);
                } else if let (Some(Err(reason)), Some(working), None) = (judged, working, &found.stale) {
                    let git = if tracked.is_some() {
                        "git has no version that surely is the built one"
                    } else {
                        "it is in no git repository that could be read"
                    };
                    found.stale = Some((working.into(), format!("The file {reason}, and {git}.")));
                }
            }
        }
        let upstream = match tracked {
            Some((repository, inside)) => self.upstream(&repository, inside, commit, text.as_ref()),
            None => self.stated.upstream(place).filter(|_| wanted.kind == Kind::Mine),
        };
        if found.upstream.is_none() || text.is_some() && wanted.kind == Kind::Mine {
            found.upstream = upstream.or(found.upstream.take());
        }
        found.text = text;
    }

    /// The error continues "The file …".
    fn judge(&self, wanted: &Wanted, on_disk: &OnDisk, how: How) -> Result<Accepted, &'static str> {
        let is_newer = on_disk.modified > self.build.built;
        let from =
            if how == How::AsBuilt { "where it was built".into() } else { format!("from {}", on_disk.path.display()) };
        if wanted.file.checksum.is_some() {
            return wanted.check(&on_disk.bytes, &from);
        }
        // This lexes the whole file, and most cases are decided without it.
        let fit = || wanted.landmarks.fit(&on_disk.bytes);
        match how {
            How::Given if is_newer && fit().is_some_and(|fit| fit < 1.0) => {
                Err("is newer than the build, and its functions have moved")
            }
            How::Given if is_newer => {
                wanted.check(&on_disk.bytes, &format!("{from}, as you directed, although that is newer than the build"))
            }
            _ if is_newer => Err("changed after the build"),
            How::Guessed if Path::new(&wanted.file.path).is_absolute() && fit().is_none() => {
                Err("has only the end of its path in common")
            }
            // Libraries hide more behind macros than the test of their functions allows for.
            // So do scripts, behind names that are inferred.
            How::AsBuilt if wanted.kind != Kind::Mine || self.build.path.is_empty() => {
                let evidence = format!("It is older than {}. The compiler left no checksum.", self.build.noun());
                Ok(Accepted { bytes: on_disk.bytes.clone(), trust: Trust::Likely, evidence })
            }
            _ => wanted.check(&on_disk.bytes, &format!("{from}, and older than {}", self.build.noun())),
        }
    }

    /// The repository that a path is in, and the path within it.
    fn repository_of(&mut self, path: &Path) -> Option<(Rc<Repository>, String)> {
        let top = Repository::top_above(path)?;
        let repository =
            self.repositories.entry(top.into()).or_insert_with(|| Repository::open(top).map(Rc::new)).clone()?;
        Some((repository, path_parts(path.strip_prefix(top).ok()?.to_str()?).join("/")))
    }

    fn upstream(
        &self,
        repository: &Repository,
        path: String,
        commit: Option<String>,
        text: Option<&Accepted>,
    ) -> Option<Upstream> {
        let commit = commit.or(repository.head.clone())?;
        let without_returns = |bytes: &[u8]| bytes.iter().copied().filter(|&byte| byte != b'\r').collect::<Vec<_>>();
        let state = match (repository.read(&Version::Commit(commit.clone()), &path), text) {
            (None, _) => FileState::Untracked,
            (Some(committed), Some(text)) if without_returns(&committed) == without_returns(&text.bytes) => {
                FileState::Committed
            }
            (Some(_), Some(_)) => FileState::Modified,
            (Some(_), None) => FileState::Unknown,
        };
        // Cargo's checkout of a git dependency names only its local mirror; the lock file has the address.
        let is_dependency = repository.top.to_string_lossy().contains("/git/checkouts/");
        let locked = || {
            let locks = self
                .near
                .iter()
                .filter_map(|folder| String::from_utf8(crate::os::files::read_small(&folder.join("Cargo.lock"))?).ok());
            let source = locks
                .flat_map(|lock| lock.lines().find(|line| line.ends_with(&format!("#{commit}\""))).map(String::from))
                .next()?;
            emberline_shared::source::links::web_address(source.strip_prefix("source = \"git+")?)
        };
        let address =
            if is_dependency { locked() } else { repository.address.clone().or(self.stated.repository.clone()) };
        let forge = self
            .options
            .forge
            .filter(|_| !is_dependency)
            .or(self.stated.forge.filter(|_| address == self.stated.repository));
        Some(Upstream { repository: address, forge, commit, path, state })
    }
}
