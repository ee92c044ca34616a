//! From addresses in a binary to functions, inlined frames, files and lines.

mod ahead;
mod assembly;
mod binary;
mod cache;
mod debug_files;
pub mod debuginfod;
pub mod dotnet;
pub mod dwarf;
mod folding;
mod futures;
pub mod go;
mod image;
mod kernel;
mod parsed;
mod resolve;
pub mod shapes;
pub mod signatures;
mod signed_returns;
mod split;
mod table;

pub use ahead::{ReadAhead, Shelf};
pub use binary::{Binaries, Binary, Loaded};
pub use cache::Cache;
pub use debug_files::{DebugSearch, has_dwarf};
pub use image::{Bytes, Image};
pub use kernel::{kernel_address, kernel_symbols, read_kernel_symbols_ahead};
pub use resolve::{resolve, resolve_all};

use emberline_shared::profile::{Checksum, Line, SourceFile, SymbolLevel};
use emberline_shared::text::hex;
use foldhash::HashMap;
use std::sync::Arc;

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
    let debug = search.find(binary, image);
    let buffers = dwarf::Buffers::default();
    let Some(units) = dwarf::Units::index(image, &debug, &buffers) else { return Vec::new() };
    dwarf::Lookup::new(units, binary, &debug, &buffers).all_files()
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
