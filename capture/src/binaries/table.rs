//! The names in a binary's symbol tables, by address.

use super::Image;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SymbolKind};
use std::borrow::Cow;
use std::ops::Range;

pub struct Symbol<'a> {
    pub range: Range<u64>,
    pub name: Cow<'a, str>,
}

pub struct SymbolTable<'a> {
    symbols: Vec<Symbol<'a>>,
    /// Whether it has more than the exported names.
    pub is_full: bool,
}

impl<'a> SymbolTable<'a> {
    /// `learnt` name the functions around some addresses, where the tables do not.
    pub fn read(image: &'a Image, others: [Option<&'a Image>; 2], learnt: &[(u64, &'static str)]) -> Self {
        let mut symbols = image.object().and_then(|object| library_stubs(&object)).unwrap_or_default();
        let mut is_full = false;
        for object in [Some(image)].into_iter().chain(others).flatten().filter_map(Image::object) {
            is_full |= object.symbols().any(|symbol| symbol.kind() == SymbolKind::Text);
            for symbol in object.symbols().chain(object.dynamic_symbols()) {
                if let (SymbolKind::Text, 1.., Ok(name @ [_, ..])) =
                    (symbol.kind(), symbol.address(), symbol.name_bytes())
                {
                    // Hand-written assembly often has no size. Guessing one would misname what follows.
                    let end = match symbol.size() {
                        0 => image.unwind_entry(symbol.address()).map_or(0, |entry| entry.end),
                        size => symbol.address().saturating_add(size),
                    };
                    symbols.push(Symbol { range: symbol.address()..end, name: String::from_utf8_lossy(name) });
                }
            }
        }
        symbols.retain(|symbol| !symbol.range.is_empty());
        // Of several names for one address, `malloc` says more than `__libc_malloc`.
        let rank = |name: &str| (name.bytes().take_while(|&byte| byte == b'_').count(), name.len());
        symbols.sort_unstable_by(|a, b| {
            a.range.start.cmp(&b.range.start).then_with(|| (rank(&a.name), &a.name).cmp(&(rank(&b.name), &b.name)))
        });
        let known = learnt
            .iter()
            .filter_map(|&(address, name)| Some(Symbol { range: image.unwind_entry(address)?, name: name.into() }));
        symbols.extend(known);
        symbols.sort_by_key(|symbol| symbol.range.start);
        symbols.dedup_by_key(|symbol| symbol.range.start);
        Self { symbols, is_full }
    }

    pub fn find(&self, address: u64) -> Option<&Symbol<'a>> {
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.range.start <= address)];
        before.last().filter(|symbol| symbol.range.contains(&address))
    }
}

/// Names each stub of the procedure linkage table after the slot that it jumps through.
fn library_stubs<'a>(object: &object::File<'a>) -> Option<Vec<Symbol<'a>>> {
    const JUMP_THROUGH_SLOT: [u8; 2] = [0xff, 0x25];
    let imports = object.dynamic_symbol_table().filter(|_| object.architecture() == Architecture::X86_64)?;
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
            let name = stub.windows(6).position(|bytes| bytes[..2] == JUMP_THROUGH_SLOT).and_then(|at| {
                let distance = i32::from_le_bytes(*stub[at + 2..].first_chunk()?);
                slots.get(&start.wrapping_add(at as u64 + 6).wrapping_add_signed(distance.into()))
            });
            let name = format!("{}@plt", name.map_or("stub".into(), |name| super::demangle::demangle(name)));
            stubs.push(Symbol { range: start..start.saturating_add(size as u64), name: name.into() });
        }
    }
    Some(stubs)
}
