//! From addresses in a binary to functions, inlined frames, files and lines.

mod assembly;
mod binary;
mod cache;
mod debug_files;
pub mod debuginfod;
pub mod dotnet;
pub mod dwarf;
pub mod go;
mod image;
mod kernel;
pub mod signatures;
mod split;
mod table;

pub use binary::{Binaries, Binary};
pub use cache::Cache;
pub use debug_files::{DebugSearch, has_dwarf};
pub use image::{Bytes, Image};
pub use kernel::{kernel_address, kernel_symbols};

use emberline_shared::profile::{Checksum, Line, SourceFile, SymbolLevel};
use emberline_shared::text::{base_name, demangle, hex};
use foldhash::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use table::SymbolTable;

/// One function at an address. An address has several where some are inlined.
#[derive(Clone)]
pub struct Site {
    pub name: Arc<str>,
    /// `false` where the name is only the module and an offset.
    pub named: bool,
    pub definition: Place,
    pub place: Place,
}

#[derive(Clone, Copy, Default)]
pub struct Place {
    /// An index into [`Resolved::files`].
    pub file: Option<usize>,
    pub line: Option<Line>,
}

/// A source file as the debug info knows it.
#[derive(Clone, Default)]
pub struct DebugFile {
    pub path: String,
    pub md5: Option<[u8; 16]>,
    pub embedded: Option<Vec<u8>>,
}

impl DebugFile {
    pub fn described(&self) -> SourceFile {
        SourceFile {
            path: self.path.clone(),
            checksum: self.md5.map(|md5| Checksum::Md5(hex(&md5))),
            ..SourceFile::default()
        }
    }
}

/// Every file that a binary's debug info names.
pub fn all_files(binary: &Binary, search: DebugSearch) -> Vec<DebugFile> {
    let Some(image) = &binary.image else { return Vec::new() };
    let (debug, buffers) = (search.find(binary, image), dwarf::Buffers::default());
    dwarf::Lookup::new(binary, image, &debug, &buffers).map(dwarf::Lookup::all_files).unwrap_or_default()
}

pub struct Listing {
    pub symbol_address: u64,
    /// Address, size and text.
    pub instructions: Vec<(u64, u8, String)>,
}

pub struct Resolved {
    /// For each address asked for and each instruction listed, the outermost function first.
    pub sites: HashMap<u64, Vec<Site>>,
    pub files: Vec<DebugFile>,
    pub listings: Vec<Listing>,
    pub level: SymbolLevel,
    pub optimised: Option<bool>,
}

/// A binary, and the samples that ended at each of its addresses.
pub type Sampled<'a> = (&'a Binary, &'a HashMap<u64, u64>);

/// [`resolve`] for each, on several cores.
pub fn resolve_all(binaries: &[Sampled], hot_samples: u64, search: DebugSearch) -> Vec<Resolved> {
    /// Each holds one binary's debug info.
    const MOST_THREADS: usize = 4;
    crate::os::own_libc::OwnLibc::get();
    let (next, found) = (AtomicUsize::new(0), Vec::from_iter(binaries.iter().map(|_| OnceLock::new())));
    let work = || {
        while let Some((&(binary, addresses), place)) = binaries.iter().zip(&found).nth(next.fetch_add(1, Relaxed)) {
            place.get_or_init(|| resolve(binary, addresses, hot_samples, search));
        }
    };
    // A server that is down is then waited for once, and its progress shows for one file at a time.
    let cores = if search.debuginfod.is_on() { 1 } else { std::thread::available_parallelism().map_or(1, usize::from) };
    std::thread::scope(|threads| {
        // As much stack as the main thread has: DWARF nests deeply.
        let helper = || std::thread::Builder::new().stack_size(8 << 20);
        (1..cores.min(MOST_THREADS).min(binaries.len())).for_each(|_| drop(helper().spawn_scoped(threads, work)));
        work();
    });
    found.into_iter().filter_map(OnceLock::into_inner).collect()
}

/// `addresses` gives the samples that ended at each. Functions with at least `hot_samples` are disassembled.
pub fn resolve(binary: &Binary, addresses: &HashMap<u64, u64>, hot_samples: u64, search: DebugSearch) -> Resolved {
    let (path, image) = (&binary.path[..], binary.image.as_ref());
    let nameless =
        |name: String| Site { name: name.into(), named: false, definition: Place::default(), place: Place::default() };
    let Some(image) = image.filter(|image| image.is_intact()) else {
        let site = nameless(format!("[{}]", base_name(path).trim_matches(['[', ']'])));
        let sites = addresses.keys().map(|&address| (address, vec![site.clone()])).collect();
        return Resolved {
            sites,
            files: Vec::new(),
            listings: Vec::new(),
            level: if binary.is_lost { SymbolLevel::Stripped } else { SymbolLevel::Unreadable },
            optimised: None,
        };
    };
    let debug = search.find(binary, image);
    let dwarf_is_absent = !has_dwarf(debug.separate.as_ref().unwrap_or(image));
    let own_libc =
        base_name(path).starts_with("libc.").then(crate::os::own_libc::OwnLibc::get).filter(|own| own.path == *path);
    let table = SymbolTable::read(
        image,
        [debug.separate.as_ref(), debug.mini.as_ref()],
        own_libc.map_or(&[], |own| &own.names),
    );
    let (go, mut go_files) = (dwarf_is_absent.then(|| go::Table::of(image)).flatten(), Vec::<DebugFile>::new());
    let extent = |address| {
        table
            .find(address)
            .map(|symbol| symbol.range.clone())
            .or_else(|| image.unwind_entry(address))
            .or_else(|| Some(go.as_ref()?.find(address)?.range))
    };
    let listings = assembly::list_hot_functions(image, &table, addresses, hot_samples, extent);

    let buffers = dwarf::Buffers::default();
    let mut dwarf = dwarf::Lookup::new(binary, image, &debug, &buffers);
    let mut names = demangle::Names::default();
    let listed = listings.iter().flat_map(|listing| listing.instructions.iter().map(|&(address, ..)| address));
    // In order, so that the same binary gives the same bundle, and one unit is read after another.
    let wanted = std::collections::BTreeSet::from_iter(addresses.keys().copied().chain(listed));
    let mut sites = HashMap::default();
    for address in wanted {
        let symbol = table.find(address).map(|symbol| &*symbol.name);
        let mut found = dwarf.as_mut().map(|dwarf| dwarf.sites(address, symbol, &mut names)).unwrap_or_default();
        found.extend(go.as_ref().and_then(|go| go.find(address)).map(|function| function.site(&mut go_files)));
        if found.is_empty() {
            // The unwind table still tells where the function starts, so its samples stay together.
            let start = || extent(address).map_or(address, |range| range.start);
            found.push(match symbol {
                Some(symbol) => Site { name: names.get(symbol), named: true, ..nameless(String::new()) },
                None => nameless(format!("{}+{:#x}", base_name(path), start())),
            });
        }
        sites.insert(address, found);
    }
    let level = match sites.values().flatten().any(|site| site.place.line.is_some()) {
        true => SymbolLevel::Lines,
        false if table.is_full => SymbolLevel::Names,
        false => SymbolLevel::Stripped,
    };
    let (files, optimised) = dwarf.map(dwarf::Lookup::finish).unwrap_or_default();
    let files = if go.is_some() { go_files } else { files };
    Resolved { sites, files, listings, level, optimised }
}
