//! Reads symbols and debug info while the program still runs, on a core that nothing else wants.
//!
//! This only fills caches. The addresses are named afterwards all the same, so no result depends on how far it got.

use super::debuginfod::Debuginfod;
use super::parsed::{Files, Parsed};
use super::{Binaries, Binary, DebugSearch, Image};
use crate::model::{AWAIT_BIT, BinaryId, Location};
use crate::os::idle::{Ahead, Room};
use crate::os::own_libc::OwnLibc;
use crate::os::{mapped, process};
use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSection};
use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// After a longer run nobody notices the wait, and the memory is given back.
const LONGEST_RUN: Duration = Duration::from_secs(30);
/// Nothing more is read once the recorder has this much memory of its own.
const MOST_OWN_BYTES: u64 = 256 << 20;
/// Larger debug info could take much more than that in one step.
const MOST_DEBUG_INFO_BYTES: u64 = 128 << 20;
const MOST_BINARIES: usize = 32;
/// How often the reading thread checks that there still is a core and memory to spare.
const LOOK_INTERVAL: Duration = Duration::from_millis(15);
const LONGEST_PAUSE: Duration = Duration::from_millis(120);
/// How long a binary that is just being read is waited for. On a busy machine that work may hardly move.
const PATIENCE: Duration = Duration::from_millis(50);

struct Owned {
    binary: Arc<Binary>,
    files: Files,
}

type MaybeParsed<'a> = Option<Parsed<'a>>;

self_cell::self_cell!(
    struct Opened {
        owner: Owned,
        #[not_covariant]
        dependent: MaybeParsed,
    }
);

/// The place of one binary. It is locked while that is read.
struct Slot {
    binary: Arc<Binary>,
    opened: Mutex<Option<Opened>>,
}

/// The binaries that have been read ahead.
#[derive(Clone, Default)]
pub struct Shelf(Arc<Mutex<Vec<Arc<Slot>>>>);

impl Shelf {
    /// Hands over what was read of a binary. `None` if that is nothing, or if its files have changed since.
    pub(super) fn with_parsed<T>(
        &self,
        binary: &Binary,
        work: impl for<'a> FnOnce(&'a Binary, &'a Files, &mut Parsed<'a>) -> T,
    ) -> Option<T> {
        let slot = self.0.lock().ok()?.iter().find(|slot| std::ptr::eq(&*slot.binary, binary))?.clone();
        let began = Instant::now();
        let mut opened = loop {
            match slot.opened.try_lock() {
                Ok(mut opened) => break opened.take()?,
                Err(_) if began.elapsed() > PATIENCE => return None,
                Err(_) => std::thread::sleep(Duration::from_millis(1)),
            }
        };
        if !binary.image.as_ref()?.is_intact() || !opened.borrow_owner().files.debug.are_intact() {
            return None;
        }
        let result =
            opened.with_dependent_mut(|owned, parsed| Some(work(&owned.binary, &owned.files, parsed.as_mut()?)));
        // Freeing it takes half as long as the work. If no thread can be started, that is done here.
        let _ = std::thread::Builder::new().spawn(move || drop(opened));
        result
    }
}

/// An address that was on a stack.
struct Wish {
    slot: Arc<Slot>,
    address: u64,
}

/// Starts a reading thread whenever there is work and a free core. That stops when this is dropped.
pub struct ReadAhead {
    shelf: Shelf,
    /// Where debug files are.
    folders: Arc<[PathBuf]>,
    room: Room,
    slots: HashMap<BinaryId, Arc<Slot>>,
    seen: HashSet<Location>,
    waiting: VecDeque<Wish>,
    /// It gives back what it has not got to.
    reading: Option<Ahead<VecDeque<Wish>>>,
    began: Instant,
    next_look: Instant,
    pause: Duration,
}

impl ReadAhead {
    /// `None` on a machine that has nothing to spare.
    pub fn new(shelf: Shelf, folders: &[PathBuf]) -> Option<Self> {
        // Its first call must be on the main thread.
        OwnLibc::get();
        Some(Self {
            shelf,
            folders: folders.into(),
            room: Room::of_this_machine()?,
            slots: HashMap::default(),
            seen: HashSet::default(),
            waiting: VecDeque::new(),
            reading: None,
            began: Instant::now(),
            next_look: Instant::now(),
            pause: Duration::ZERO,
        })
    }

    /// Takes note of what is newly sampled.
    pub fn offer(&mut self, locations: Vec<Location>, binaries: &Binaries) {
        for location in locations {
            if let Location::File(id, address) = location
                && address & AWAIT_BIT == 0
                && self.seen.insert(location)
                && let Some(slot) = self.slot_of(id, binaries)
            {
                self.waiting.push_back(Wish { slot, address });
            }
        }
    }

    /// To be called often, by a thread that otherwise sleeps, since its core is taken for a free one. Gives itself back
    /// unless the run has lasted too long.
    pub fn tend(mut self) -> Option<Self> {
        if self.began.elapsed() > LONGEST_RUN {
            self.shelf.0.lock().ok()?.clear();
            return None;
        }
        if let Some(left) = self.reading.as_ref().and_then(Ahead::result) {
            self.waiting.extend(left);
            self.reading = None;
        }
        if self.reading.is_none() && !self.waiting.is_empty() && Instant::now() >= self.next_look {
            self.start_if_there_is_room();
        }
        Some(self)
    }

    fn start_if_there_is_room(&mut self) {
        if !has_room(self.room) {
            // The pause doubles while the machine stays busy, since even a look then takes time from the program.
            self.pause = (2 * self.pause).clamp(LOOK_INTERVAL, LONGEST_PAUSE);
            self.next_look = Instant::now() + self.pause;
            return;
        }
        self.pause = Duration::ZERO;
        let wishes = std::mem::take(&mut self.waiting);
        let folders = Arc::downgrade(&self.folders);
        let room = self.room;
        self.reading = Ahead::start(move || read(wishes, &folders, room));
    }

    fn slot_of(&mut self, id: BinaryId, binaries: &Binaries) -> Option<Arc<Slot>> {
        if !self.slots.contains_key(&id) && self.slots.len() < MOST_BINARIES {
            let slot = Arc::new(Slot { binary: binaries.get(id).clone(), opened: Mutex::new(None) });
            self.shelf.0.lock().ok()?.push(slot.clone());
            self.slots.insert(id, slot);
        }
        self.slots.get(&id).cloned()
    }
}

/// Gives back what is left once there is no room, or the owner of `folders` is gone.
fn read(mut wishes: VecDeque<Wish>, folders: &Weak<[PathBuf]>, room: Room) -> VecDeque<Wish> {
    mapped::tolerate_shrinking();
    let mut looked = Instant::now();
    while let Some(folders) = folders.upgrade()
        && let Some(wish) = wishes.pop_front()
    {
        grant(&wish, DebugSearch { folders: &folders, debuginfod: &Debuginfod::default() });
        if looked.elapsed() > LOOK_INTERVAL {
            if !has_room(room) {
                break;
            }
            looked = Instant::now();
        }
    }
    wishes
}

fn has_room(room: Room) -> bool {
    room.free_cores().is_some()
        && process::resident_of(std::process::id() as i32).is_some_and(|own| own.private_bytes < MOST_OWN_BYTES)
}

fn grant(Wish { slot, address }: &Wish, search: DebugSearch) -> Option<()> {
    let image = slot.binary.image.as_ref().filter(|image| image.is_intact())?;
    let mut opened = slot.opened.try_lock().ok()?;
    let open = || {
        let owned = Owned { binary: slot.binary.clone(), files: Files::of(search.find(&slot.binary, image)) };
        Opened::new(owned, |Owned { binary, files }| {
            let image = binary.image.as_ref()?;
            let is_small = debug_info_bytes(files.debug.separate.as_ref().unwrap_or(image)) <= MOST_DEBUG_INFO_BYTES;
            is_small.then(|| Parsed::read(binary, image, files))
        })
    };
    opened.get_or_insert_with(open).with_dependent(|_, parsed| {
        parsed.as_ref()?.units.as_ref()?.prepare(*address);
        Some(())
    })
}

/// Once it is inflated.
fn debug_info_bytes(image: &Image) -> u64 {
    let section = image.object().and_then(|object| object.section_by_name(".debug_info")?.compressed_file_range().ok());
    section.map_or(0, |section| section.uncompressed_size)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::binaries::{Resolved, resolve, resolve_all};
    use object::ObjectSymbol;

    fn in_words(resolved: &Resolved) -> Vec<String> {
        let mut words = Vec::from_iter(resolved.files.iter().map(|file| file.path.clone()));
        for (address, sites) in std::collections::BTreeMap::from_iter(&resolved.sites) {
            for site in sites {
                let places = [site.definition, site.place].map(|place| (place.file, place.line));
                words.push(format!("{address} {} {places:?}", site.name));
            }
        }
        words
    }

    fn shelf_with(binary: &Arc<Binary>, addresses: &[u64], search: DebugSearch) -> Shelf {
        let slot = Arc::new(Slot { binary: binary.clone(), opened: Mutex::new(None) });
        for &address in addresses {
            grant(&Wish { slot: slot.clone(), address }, search).unwrap();
        }
        Shelf(Arc::new(Mutex::new(vec![slot])))
    }

    #[test]
    fn what_was_read_ahead_changes_no_name_and_is_dropped_if_the_file_changes() {
        let copy = tempfile::NamedTempFile::new().unwrap();
        std::fs::copy("/proc/self/exe", copy.path()).unwrap();
        let image = Image::map(copy.reopen().unwrap()).unwrap();
        let object = image.object().unwrap();
        let is_own = |symbol: &object::Symbol| symbol.size() > 16 && symbol.name().unwrap().contains("9emberline");
        let mut middles =
            Vec::from_iter(object.symbols().filter(is_own).map(|symbol| symbol.address() + symbol.size() / 2));
        fastrand::Rng::with_seed(1).shuffle(&mut middles);
        let binary = Arc::new(Binary { image: Some(image), ..Binary::default() });
        let search = DebugSearch { folders: &[], debuginfod: &Debuginfod::default() };
        let sampled = HashMap::from_iter(middles[100..300].iter().map(|&address| (address, 1)));

        let cold = resolve(&binary, &sampled, u64::MAX, search);
        assert!(cold.sites.values().filter(|sites| sites[0].place.line.is_some()).count() > 150);
        let shelf = shelf_with(&binary, &middles[..200], search);
        assert_eq!(in_words(&resolve_all(&[(&binary, &sampled)], u64::MAX, search, &shelf)[0]), in_words(&cold));
        assert!(shelf.0.lock().unwrap()[0].opened.lock().unwrap().is_none(), "the shelf was not used");

        let shelf = shelf_with(&binary, &middles[..1], search);
        copy.as_file().set_len(0).unwrap();
        assert_eq!(shelf.with_parsed(&binary, |_, _, _| ()), None);
    }
}
