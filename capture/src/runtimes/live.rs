//! Follows the processes that have a runtime while they are recorded.

use super::dotnet::{Listener, Target};
use super::{Launch, Runtime, remove_leftovers, runtime_of};
use crate::model::{Managed, Mapping, RuntimeId, SpaceId, Timed};
use crate::os::access::{self, Root, User};
use crate::os::process::{self, Status};
use crate::os::{clock, machine};
use crate::unwind::AddressSpace;
use emberline_shared::profile::{Caveat, CaveatKind};
use emberline_shared::text::base_name;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

/// How often a log that does not yet say where the interpreter is gets read again.
const SEARCH_INTERVAL_NS: u64 = 5_000_000;
/// A server has thousands of files open. Listing them may take one part in this many of the time.
const TIME_FOR_EACH_LISTING: u64 = 500;
const LEAST_LISTING_INTERVAL_NS: u64 = 100_000_000;

/// What only a recorder that met the process can hold.
#[derive(Clone, Default)]
pub struct Held {
    /// Its file system, if that is not ours.
    pub root: Option<Arc<Root>>,
    /// Whose rights limit what is read for it.
    pub user: Option<User>,
    pub(super) jitdump: Option<Arc<File>>,
    pub(super) listener: Option<Arc<Listener>>,
}

/// Which running processes may be asked about their code.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Reach {
    /// The user has not singled them out, or wants them left alone.
    #[default]
    None,
    /// The command and its children.
    Launched,
    /// Processes that were running already, and their children.
    Attached,
}

/// The default is for processes that are long gone, of which nothing is asked.
#[derive(Default)]
pub struct Runtimes {
    launch: Launch,
    /// Whether the processes are running, so that their ids are still theirs.
    is_live: bool,
    reach: Reach,
    wants_allocations: bool,
    known: HashMap<SpaceId, Managed>,
    /// Those that are new or have changed since [`Self::take_news`].
    news: Vec<Managed>,
    held: HashMap<SpaceId, Held>,
    /// The spaces whose interpreter may still be found, each with the time of the last search.
    searched_ns: HashMap<SpaceId, u64>,
    /// When the open files of each space are next listed.
    listing_due_ns: HashMap<SpaceId, u64>,
    /// The runtimes of which frames have been read from memory.
    read: BTreeSet<RuntimeId>,
}

impl Runtimes {
    pub fn live(launch: Launch, reach: Reach, wants_allocations: bool) -> Self {
        Self { launch, is_live: true, reach, wants_allocations, ..Self::default() }
    }

    pub fn held(&self) -> &HashMap<SpaceId, Held> {
        &self.held
    }

    /// The processes that the spool has still to be told of.
    pub fn take_news(&mut self) -> Vec<Managed> {
        std::mem::take(&mut self.news)
    }

    pub fn notice_mapping(&mut self, mapping: &Mapping, space: SpaceId) {
        let path = String::from_utf8_lossy(&mapping.path);
        let name = base_name(&path).trim_end_matches(" (deleted)");
        if name.starts_with("jit-") && name.ends_with(".dump") {
            self.notice_jitdump(mapping.pid, space, Path::new(&*path));
            return;
        }
        let Some((id, runtime)) = super::all().find(|(_, runtime)| runtime.is_its_file(name)) else { return };
        self.meet(mapping.pid, space, Some(id));
        self.listen(mapping.pid, space, runtime);
        self.searched_ns.insert(space, 0);
    }

    fn listen(&mut self, pid: i32, space: SpaceId, runtime: &dyn Runtime) {
        if self.reach != Reach::None
            && let Some(held) = self.held.get_mut(&space)
            && held.listener.is_none()
        {
            let target = Target {
                pid,
                root: held.root.clone(),
                is_launched: self.reach == Reach::Launched,
                wants_allocations: self.wants_allocations,
            };
            held.listener = runtime.listen(target).map(Arc::new);
        }
    }

    fn listeners(&self) -> impl Iterator<Item = &Listener> {
        self.held.values().filter_map(|held| held.listener.as_deref())
    }

    /// Whether a process was answering our questions at a time, so that its stacks then say nothing of its usual ones.
    pub fn was_being_asked(&self, space: SpaceId, time_ns: u64) -> bool {
        let listener = self.held.get(&space).and_then(|held| held.listener.as_ref());
        listener.is_some_and(|listener| listener.heard().asked_ns.contains(&time_ns))
    }

    /// Those that processes have told their listeners of. They come later than other events do.
    pub fn take_allocations(&self) -> Vec<Timed> {
        self.listeners().flat_map(|listener| std::mem::take(&mut listener.heard().allocations)).collect()
    }

    /// Hears the processes out, and leaves them as they were.
    pub fn let_go(&self) {
        for listener in self.listeners() {
            listener.ask_to_end();
        }
        for listener in self.listeners() {
            listener.wait_for_end();
        }
    }

    /// Why some processes have not told of their code.
    pub fn caveats(&self) -> Vec<Caveat> {
        let failures: BTreeSet<_> = self.listeners().filter_map(|listener| listener.heard().failure.clone()).collect();
        failures.into_iter().map(|failure| Caveat::of(CaveatKind::InterpreterUnreadable, failure)).collect()
    }

    /// A stack of the process goes through memory that no file backs.
    pub fn notice_generated_code(&mut self, pid: i32, space: SpaceId) {
        self.meet(pid, space, None);
    }

    /// A stack of the process has frames that were read from its runtime's memory.
    pub fn notice_reading(&mut self, space: SpaceId) {
        self.read.extend(self.known.get(&space).and_then(|managed| managed.runtime));
    }

    /// Notes the libraries that a process has open, now and then. Only that shows what a class loader of its own reads.
    pub fn notice_sample(&mut self, pid: i32, space: SpaceId) {
        if !self.is_live {
            return;
        }
        let Some(managed) = self.known.get_mut(&space) else { return };
        let Some(is_library) = runtime_of(managed).and_then(|runtime| runtime.is_its_library()) else { return };
        let began_ns = clock::monotonic_ns();
        let due_ns = self.listing_due_ns.entry(space).or_default();
        if began_ns < *due_ns {
            return;
        }
        let known_count = managed.libraries.len();
        managed.libraries.extend(process::open_paths(pid).into_iter().filter(|path| is_library(path)));
        *due_ns =
            began_ns + (TIME_FOR_EACH_LISTING * (clock::monotonic_ns() - began_ns)).max(LEAST_LISTING_INTERVAL_NS);
        if managed.libraries.len() > known_count {
            self.news.push(managed.clone());
        }
    }

    /// Tells the unwinder where a process's interpreter is, once its log does.
    pub fn prepare(&mut self, space: &mut AddressSpace) {
        let Some(&searched_ns) = self.searched_ns.get(&space.id) else { return };
        let now_ns = clock::monotonic_ns();
        if now_ns < searched_ns + SEARCH_INTERVAL_NS {
            return;
        }
        let range = self.interpreter_range(space.id);
        if range.as_ref().is_some_and(|range| range.is_empty()) {
            self.searched_ns.insert(space.id, now_ns);
        } else {
            self.searched_ns.remove(&space.id);
        }
        space.interpreter = range.unwrap_or_default();
    }

    fn interpreter_range(&self, space: SpaceId) -> Option<std::ops::Range<u64>> {
        let managed = self.known.get(&space)?;
        runtime_of(managed)?.interpreter_range(managed, self.launch.scratch()?)
    }

    /// Gives what a closed window needs, and forgets the spaces that are gone. The others are news again.
    pub fn turn_over(&mut self, living: &HashSet<SpaceId>) -> Self {
        let closed = Self { held: self.held.clone(), ..Self::default() };
        self.held.retain(|space, _| living.contains(space));
        self.listing_due_ns.retain(|space, _| living.contains(space));
        self.searched_ns.retain(|space, _| living.contains(space));
        for (_, gone) in self.known.extract_if(|space, _| !living.contains(space)) {
            if self.launch.announcement(gone.runtime).is_some() {
                remove_leftovers(&gone);
            }
        }
        self.news = self.known.values().cloned().collect();
        closed
    }

    /// What was changed about the runtimes that were met.
    pub fn announcements(&self) -> Vec<&'static str> {
        let met: BTreeSet<_> = self.known.values().map(|managed| managed.runtime).collect();
        let mut sentences: Vec<_> = met.iter().filter_map(|&runtime| self.launch.announcement(runtime)).collect();
        if self.wants_allocations && self.reach == Reach::Launched && met.iter().any(Option::is_some) {
            sentences.push("--memory asks a runtime to sample its heap, and some to collect their garbage at the end");
        }
        if self.reach == Reach::Launched {
            sentences.extend(self.listeners().find_map(Listener::announcement));
        }
        if self.reach == Reach::Attached {
            let read = super::all().filter(|(id, _)| self.read.contains(id));
            sentences.extend(read.filter_map(|(_, runtime)| runtime.attached_announcement()));
        }
        sentences
    }

    /// Removes what the runtimes wrote outside the scratch folder because they were asked to.
    pub fn tidy(&self) {
        for managed in self.known.values() {
            if self.launch.announcement(managed.runtime).is_some() {
                remove_leftovers(managed);
            }
        }
    }

    fn meet(&mut self, pid: i32, space: SpaceId, runtime: Option<RuntimeId>) {
        if let Some(known) = self.known.get_mut(&space) {
            // One process can hold two runtimes. The logs that are read are those of the one that generates code.
            let has_no_logs = runtime_of(known).is_none_or(|first| first.is_interpreter());
            if has_no_logs && runtime.is_some() && runtime != known.runtime {
                known.runtime = runtime;
                self.news.push(known.clone());
            }
            return;
        }
        let mut managed = Managed { space, runtime, own_pid: pid, uid: machine::own_user(), ..Managed::default() };
        if self.is_live {
            let program = process::program_of(pid).unwrap_or_default();
            describe(&mut managed, pid, &program);
            let held = Held { root: Root::of(pid).map(Arc::new), user: User::behind(pid, &program), ..Held::default() };
            self.held.insert(space, held);
        }
        self.news.push(managed.clone());
        self.known.insert(space, managed);
    }

    /// A runtime maps its jitdump file only to say where it is.
    fn notice_jitdump(&mut self, pid: i32, space: SpaceId, path: &Path) {
        self.meet(pid, space, None);
        let Some(managed) = self.known.get_mut(&space) else { return };
        managed.jitdump = Some(path.into());
        self.news.push(managed.clone());

        let held = self.held.entry(space).or_default();
        held.jitdump = access::open(held.root.as_deref(), path).ok().map(Arc::new);
        let was_asked_for = self.launch.announcement(managed.runtime).is_some();
        let is_litter = was_asked_for && runtime_of(managed).is_some_and(|runtime| runtime.litters_with_jitdump());
        if is_litter && held.jitdump.is_some() && held.root.is_none() {
            // It stays readable through the open file.
            let _ = std::fs::remove_file(path);
        }
    }
}

/// Adds what `/proc` still says of the process.
fn describe(managed: &mut Managed, pid: i32, program: &Path) {
    if let Some(status) = Status::of(pid) {
        managed.own_pid = status.own_tid().unwrap_or(pid);
        managed.uid = status.effective_user().unwrap_or(managed.uid);
    }
    managed.folder = process::working_folder_of(pid).unwrap_or_default();
    managed.started_unix_s = process::started_unix_s(pid).unwrap_or(0);
    managed.clock_offset_ns = clock::offset_ns_of(pid);
    managed.arguments = vec![program.to_string_lossy().into()];
    managed.arguments.extend(process::arguments_of(pid).into_iter().skip(1));
}
