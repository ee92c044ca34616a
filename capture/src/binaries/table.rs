//! The names in a binary's symbol tables, by address.

use super::Image;
use emberline_shared::text::demangle::demangle;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind};
use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone)]
pub struct Symbol<'a> {
    pub range: Range<u64>,
    pub name: Cow<'a, str>,
    pub is_weak: bool,
}

pub struct SymbolTable<'a> {
    symbols: Vec<Symbol<'a>>,
    /// Every symbol that shares its address with another, by address.
    sharing: Vec<Symbol<'a>>,
    /// Whether it has more than the exported names.
    pub is_full: bool,
}

impl<'a> SymbolTable<'a> {
    /// Reads the tables of a binary and of its debug files. Each of `learnt` is an address and a name for the function
    /// around it, which is used where the tables have none.
    pub fn read(image: &'a Image, others: [Option<&'a Image>; 2], learnt: &[(u64, &'static str)]) -> Self {
        let mut symbols = image.object().and_then(|object| library_stubs(&object)).unwrap_or_default();
        let mut is_full = false;
        for object in [Some(image)].into_iter().chain(others).flatten().filter_map(Image::object) {
            is_full |= object.symbols().any(|symbol| symbol.kind() == SymbolKind::Text);
            symbols
                .extend(object.symbols().chain(object.dynamic_symbols()).filter_map(|symbol| function(image, &symbol)));
        }
        symbols.retain(|symbol| !symbol.range.is_empty());
        // Of several names for one address, `malloc` says more than `__libc_malloc`.
        let rank = |name: &str| (name.bytes().take_while(|&byte| byte == b'_').count(), name.len());
        symbols.sort_unstable_by(|a, b| {
            a.range.start.cmp(&b.range.start).then_with(|| (rank(&a.name), &a.name).cmp(&(rank(&b.name), &b.name)))
        });
        let by_address = symbols.chunk_by(|a, b| a.range.start == b.range.start);
        let sharing = by_address.filter(|group| group.iter().any(|symbol| symbol.name != group[0].name));
        let sharing = sharing.flatten().cloned().collect();
        let known = learnt.iter().filter_map(|&(address, name)| {
            Some(Symbol { range: image.unwind_entry(address)?, name: name.into(), is_weak: false })
        });
        symbols.extend(known);
        symbols.sort_by_key(|symbol| symbol.range.start);
        symbols.dedup_by_key(|symbol| symbol.range.start);
        Self { symbols, sharing, is_full }
    }

    /// All the symbols that start at an address, if they have more than one name between them.
    pub fn sharing(&self, start: u64) -> &[Symbol<'a>] {
        let from = &self.sharing[self.sharing.partition_point(|symbol| symbol.range.start < start)..];
        &from[..from.partition_point(|symbol| symbol.range.start == start)]
    }

    pub fn find(&self, address: u64) -> Option<&Symbol<'a>> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.range.start <= address)];
        before.last().filter(|symbol| symbol.range.contains(&address))
    }
}

/// The function that a symbol names, if it names one.
fn function<'a>(image: &Image, symbol: &object::Symbol<'a, '_>) -> Option<Symbol<'a>> {
    let start = symbol.address();
    if symbol.kind() != SymbolKind::Text || start == 0 {
        return None;
    }
    let name = symbol.name_bytes().ok().filter(|name| !name.is_empty())?;
    // Hand-written assembly often has no size. Guessing one would misname what follows.
    let end = match symbol.size() {
        0 => image.unwind_entry(start)?.end,
        size => start.saturating_add(size),
    };
    Some(Symbol { range: start..end, name: String::from_utf8_lossy(name), is_weak: symbol.is_weak() })
}

/// Names each stub of the procedure linkage table after the slot that it jumps through.
fn library_stubs<'a>(object: &object::File<'a>) -> Option<Vec<Symbol<'a>>> {
    if object.architecture() != Architecture::X86_64 {
        return None;
    }
    let imports = object.dynamic_symbol_table()?;
    let import = |(slot, relocation): (u64, object::Relocation)| match relocation.target() {
        RelocationTarget::Symbol(index) => Some((slot, imports.symbol_by_index(index).ok()?.name().ok()?)),
        _ => None,
    };
    let slots: foldhash::HashMap<_, _> = object.dynamic_relocations()?.filter_map(import).collect();
    let mut stubs = Vec::new();
    for section in [".plt", ".plt.sec", ".plt.got"].into_iter().filter_map(|name| object.section_by_name(name)) {
        let size = if section.align() == 8 { 8 } else { 16 };
        for (index, stub) in section.data().ok()?.chunks_exact(size).enumerate() {
            let start = section.address().wrapping_add((index * size) as u64);
            let import = slot_of(stub, start).and_then(|slot| slots.get(&slot));
            let name = format!("{}@plt", import.map_or("stub".into(), |name| demangle(name)));
            stubs.push(Symbol { range: start..start.saturating_add(size as u64), name: name.into(), is_weak: false });
        }
    }
    Some(stubs)
}

/// The address of the slot in a stub's `jmp [rip + distance]`.
fn slot_of(stub: &[u8], start: u64) -> Option<u64> {
    const OPCODE: [u8; 2] = [0xff, 0x25];
    const JUMP_BYTES: usize = 6;
    let at = stub.windows(JUMP_BYTES).position(|bytes| bytes.starts_with(&OPCODE))?;
    let distance = i32::from_le_bytes(*stub[at + OPCODE.len()..].first_chunk()?);
    let next_instruction = start.wrapping_add((at + JUMP_BYTES) as u64);
    Some(next_instruction.wrapping_add_signed(distance.into()))
}
