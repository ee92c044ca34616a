//! What is read of a binary before any of its addresses can be named.

use super::debug_files::DebugFiles;
use super::table::SymbolTable;
use super::{Binary, Image, dwarf, go, has_dwarf};
use crate::os::own_libc::OwnLibc;
use emberline_shared::text::base_name;
use std::ops::Range;

/// All that [`Parsed`] refers to, beside the binary itself.
pub struct Files {
    pub debug: DebugFiles,
    pub buffers: dwarf::Buffers,
}

impl Files {
    pub fn of(debug: DebugFiles) -> Self {
        Self { debug, buffers: dwarf::Buffers::default() }
    }
}

pub struct Parsed<'a> {
    pub tables: Tables<'a>,
    pub units: Option<dwarf::Units<'a>>,
}

impl<'a> Parsed<'a> {
    pub fn read(binary: &Binary, image: &'a Image, files: &'a Files) -> Self {
        let tables = Tables::read(binary, image, &files.debug);
        Self { tables, units: dwarf::Units::index(image, &files.debug, &files.buffers) }
    }
}

/// What a binary says of its functions apart from DWARF.
pub struct Tables<'a> {
    pub image: &'a Image,
    pub symbols: SymbolTable<'a>,
    /// Go's table is only used where there is no DWARF.
    pub go: Option<go::Table<'a>>,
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
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        if let Some(symbol) = self.symbols.find(address) {
            return Some(symbol.range.clone());
        }
        self.image.unwind_entry(address).or_else(|| Some(self.go.as_ref()?.find(address)?.range))
    }
}
