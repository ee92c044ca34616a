//! Resolves the sampled addresses of binaries, from the best source that each has: DWARF, Go's table or symbols.

use super::folding::Folding;
use super::parsed::{Files, Parsed};
use super::{Binary, DebugSearch, Place, Resolved, Sampled, Shelf, Site, assembly, dwarf};
use crate::model::AWAIT_BIT;
use crate::os::idle::STACK_BYTES;
use crate::os::own_libc::OwnLibc;
use emberline_shared::profile::SymbolLevel;
use emberline_shared::text::{base_name, demangle};
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

/// Each thread holds one binary's debug info in memory.
const MOST_THREADS: usize = 4;

/// Does [`resolve`] for each binary, on several cores. What is on the shelf is not read again.
pub fn resolve_all(binaries: &[Sampled], hot_samples: u64, search: DebugSearch, shelf: &Shelf) -> Vec<Resolved> {
    // The first call must be on this thread, because it learns from the stack how the main thread starts.
    OwnLibc::get();
    let results: Vec<_> = binaries.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let work = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(&(binary, addresses)) = binaries.get(index) else { return };
            let prepared =
                shelf.with_parsed(binary, |binary, files, parsed| name(binary, files, parsed, addresses, hot_samples));
            results[index].get_or_init(|| prepared.unwrap_or_else(|| resolve(binary, addresses, hot_samples, search)));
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
    let files = Files::of(search.find(binary, image));
    name(binary, &files, &mut Parsed::read(binary, image, &files), addresses, hot_samples)
}

fn name<'a>(
    binary: &'a Binary,
    Files { debug, buffers }: &'a Files,
    Parsed { tables, units }: &mut Parsed<'a>,
    addresses: &HashMap<u64, u64>,
    hot_samples: u64,
) -> Resolved {
    let image = tables.image;
    let extent = |address| tables.extent(address);
    let listings = assembly::list_hot_functions(image, &tables.symbols, addresses, hot_samples, extent);

    let listed = listings.iter().flat_map(|listing| listing.instructions.iter().map(|&(address, ..)| address));
    // The addresses are taken in order, so that the same binary gives the same bundle, and units are read in turn.
    let wanted: BTreeSet<_> = addresses.keys().copied().chain(listed).collect();
    let mut dwarf = units.take().map(|units| dwarf::Lookup::new(units, binary, debug, buffers));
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
    let mut resolved = Resolved { sites, files: go_files, listings, level, optimised: None };
    if let Some(finished) = dwarf.map(dwarf::Lookup::finish) {
        if tables.go.is_none() {
            resolved.files = finished.files;
        }
        resolved.optimised = finished.optimised;
        // Their owner knows best when to free them.
        *units = Some(finished.units);
    }
    resolved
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
