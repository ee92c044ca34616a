//! Resolves the sampled addresses of binaries, from the best source that each has: DWARF, Go's table or symbols.

use super::debug_files::DebugFiles;
use super::folding::Folding;
use super::table::SymbolTable;
use super::{Binary, DebugSearch, Image, Place, Resolved, Sampled, Site, assembly, dwarf, go, has_dwarf};
use crate::model::AWAIT_BIT;
use crate::os::own_libc::OwnLibc;
use emberline_shared::profile::SymbolLevel;
use emberline_shared::text::{base_name, demangle};
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

/// Each thread holds one binary's debug info in memory.
const MOST_THREADS: usize = 4;
/// DWARF nests deeply, so each thread gets as much stack as the main one has.
const STACK_BYTES: usize = 8 << 20;

/// Does [`resolve`] for each binary, on several cores.
pub fn resolve_all(binaries: &[Sampled], hot_samples: u64, search: DebugSearch) -> Vec<Resolved> {
    // The first call must be on this thread, because it learns from the stack how the main thread starts.
    OwnLibc::get();
    let results: Vec<_> = binaries.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(&(binary, addresses)) = binaries.get(index) else { return };
            results[index].get_or_init(|| resolve(binary, addresses, hot_samples, search));
        }
    };
    // With one thread, a server that is down is waited for only once, and progress shows for one file at a time.
    let cores = if search.debuginfod.is_on() { 1 } else { std::thread::available_parallelism().map_or(1, usize::from) };
    std::thread::scope(|threads| {
        for _ in 1..cores.min(MOST_THREADS).min(binaries.len()) {
            // If a thread cannot be started, the others do its share.
            let _ = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, work);
        }
        work();
    });
    results.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// `addresses` gives the samples that ended at each. Functions with at least `hot_samples` are disassembled.
pub fn resolve(binary: &Binary, addresses: &HashMap<u64, u64>, hot_samples: u64, search: DebugSearch) -> Resolved {
    let Some(image) = binary.image.as_ref().filter(|image| image.is_intact()) else {
        return unreadable(binary, addresses);
    };
    let debug = search.find(binary, image);
    let tables = Tables::read(binary, image, &debug);
    let extent = |address| tables.extent(address);
    let listings = assembly::list_hot_functions(image, &tables.symbols, addresses, hot_samples, extent);

    let listed = listings.iter().flat_map(|listing| listing.instructions.iter().map(|&(address, ..)| address));
    // The addresses are taken in order, so that the same binary gives the same bundle, and units are read in turn.
    let wanted: BTreeSet<_> = addresses.keys().copied().chain(listed).collect();
    let buffers = dwarf::Buffers::default();
    let mut dwarf = dwarf::Lookup::new(binary, image, &debug, &buffers);
    let mut names = demangle::Names::default();
    let mut folding = Folding::new([image].into_iter().chain(&debug.separate));
    let mut has_lines = false;
    let mut go_files = Vec::new();
    let mut sites = HashMap::default();
    for address in wanted {
        if address & AWAIT_BIT != 0 {
            let site = dwarf.as_mut().and_then(|dwarf| dwarf.site_of_await(address & !AWAIT_BIT));
            sites.insert(address, vec![site.unwrap_or_else(|| nameless("[future]".into()))]);
            continue;
        }
        let symbol = tables.symbols.find(address).map(|symbol| &*symbol.name);
        let mut found = dwarf.as_mut().map(|dwarf| dwarf.sites(address, symbol, &mut names)).unwrap_or_default();
        if let Some(function) = tables.go.as_ref().and_then(|go| go.find(address)) {
            found.push(function.site(&mut go_files));
        }
        if found.is_empty() {
            found.push(match symbol {
                Some(symbol) => Site { named: true, ..nameless(names.get(symbol)) },
                None => {
                    // The unwind table still tells where the function starts, so its samples stay together.
                    let start = extent(address).map_or(address, |range| range.start);
                    nameless(format!("{}+{start:#x}", base_name(&binary.path)).into())
                }
            });
        }
        has_lines |= found.iter().any(|site| site.place.line.is_some());
        if let Some(symbol) = tables.symbols.find(address)
            && let Some(folded) = folding.of(tables.symbols.sharing(symbol.range.start), dwarf.as_mut())
        {
            found = vec![folded.site(&found)];
        }
        sites.insert(address, found);
    }

    let level = if has_lines {
        SymbolLevel::Lines
    } else if tables.symbols.is_full {
        SymbolLevel::Names
    } else {
        SymbolLevel::Stripped
    };
    let (dwarf_files, optimised) = dwarf.map(dwarf::Lookup::finish).unwrap_or_default();
    let files = if tables.go.is_some() { go_files } else { dwarf_files };
    Resolved { sites, files, listings, level, optimised }
}

/// What a binary says of its functions apart from DWARF.
struct Tables<'a> {
    image: &'a Image,
    symbols: SymbolTable<'a>,
    /// Go's table is only used where there is no DWARF.
    go: Option<go::Table<'a>>,
}

impl<'a> Tables<'a> {
    fn read(binary: &Binary, image: &'a Image, debug: &'a DebugFiles) -> Self {
        let is_own_libc = base_name(&binary.path).starts_with("libc.") && OwnLibc::get().path == *binary.path;
        let learnt = if is_own_libc { &OwnLibc::get().names[..] } else { &[] };
        let symbols = SymbolTable::read(image, [debug.separate.as_ref(), debug.mini.as_ref()], learnt);
        let go = if has_dwarf(debug.separate.as_ref().unwrap_or(image)) { None } else { go::Table::of(image) };
        Self { image, symbols, go }
    }

    /// The addresses of the function around an address.
    fn extent(&self, address: u64) -> Option<Range<u64>> {
        if let Some(symbol) = self.symbols.find(address) {
            return Some(symbol.range.clone());
        }
        self.image.unwind_entry(address).or_else(|| Some(self.go.as_ref()?.find(address)?.range))
    }
}

/// Names every address after the binary alone, because its file is gone or has changed.
fn unreadable(binary: &Binary, addresses: &HashMap<u64, u64>) -> Resolved {
    let site = nameless(format!("[{}]", base_name(&binary.path).trim_matches(['[', ']'])).into());
    Resolved {
        sites: addresses.keys().map(|&address| (address, vec![site.clone()])).collect(),
        files: Vec::new(),
        listings: Vec::new(),
        level: if binary.is_lost { SymbolLevel::Stripped } else { SymbolLevel::Unreadable },
        optimised: None,
    }
}

/// A site with no file or line, whose label is not taken for a function's name.
fn nameless(label: Arc<str>) -> Site {
    Site { name: label, named: false, definition: Place::default(), place: Place::default() }
}
