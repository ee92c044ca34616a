//! Recognises code that stands for several functions, because they were equal and were folded into one.
//!
//! A sample there can belong to any of them, so naming one would blame a function that may never have run. Several
//! symbols at one address are no proof, since one function can have aliases. Each language has its own evidence.

use super::table::Symbol;
use super::{Image, Place, Site, dwarf};
use emberline_shared::text::demangle::demangle;
use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSection};
use std::collections::BTreeSet;
use std::sync::Arc;

/// Hundreds of instances of a generic function can be folded into one.
const MOST_NAMES_SHOWN: usize = 6;

pub struct Folding {
    /// Without that, only a compiler can have folded functions, and only those of one unit.
    linker_can_fold: bool,
    /// The functions that the debug info defines anywhere, once that has been asked.
    all_defined: Option<HashSet<String>>,
    /// By the start of the code.
    known: HashMap<u64, Option<Folded>>,
}

#[derive(Clone)]
pub struct Folded {
    label: Arc<str>,
    /// Whether all are instances of one generic function, and so have the same source.
    has_one_source: bool,
}

impl Folded {
    /// The one site that replaces those of the debug info, which describes only one of the functions.
    pub fn site(&self, described: &[Site]) -> Site {
        let name = self.label.clone();
        match described.first() {
            Some(outermost) if self.has_one_source => Site { name, ..outermost.clone() },
            _ => Site { name, named: true, definition: Place::default(), place: Place::default() },
        }
    }
}

impl Folding {
    /// `images` are a binary and its debug file.
    pub fn new<'a>(images: impl IntoIterator<Item = &'a Image>) -> Self {
        let linker_can_fold = images.into_iter().any(is_from_a_linker_that_folds);
        Self { linker_can_fold, all_defined: None, known: HashMap::default() }
    }

    /// `symbols` are all those of one address.
    pub fn of(&mut self, symbols: &[Symbol], dwarf: Option<&mut dwarf::Lookup>) -> Option<Folded> {
        let start = symbols.first()?.range.start;
        if let Some(known) = self.known.get(&start) {
            return known.clone();
        }
        let folded = describe(&self.functions_among(symbols, dwarf));
        self.known.insert(start, folded.clone());
        folded
    }

    /// The names that are functions in their own right. The variants of a constructor have one name once demangled.
    fn functions_among(&mut self, symbols: &[Symbol], dwarf: Option<&mut dwarf::Lookup>) -> BTreeSet<String> {
        let mut functions = BTreeSet::new();
        let mut plain = Vec::new();
        for symbol in symbols {
            let name = unversioned(symbol);
            if is_rust(name) {
                // Rust has no way to declare an alias.
                functions.insert(demangle(name));
            } else if !name.starts_with("_Z") {
                plain.push(symbol);
            } else if self.linker_can_fold && !is_allocation_operator(name) {
                functions.insert(demangle(name));
            }
        }
        if functions.len() + plain.len() > 1 {
            functions.extend(self.c_functions_among(&plain, dwarf));
        }
        functions
    }

    /// The debug info defines each function, even one that was folded away, and no alias.
    fn c_functions_among(&mut self, symbols: &[&Symbol], dwarf: Option<&mut dwarf::Lookup>) -> Vec<String> {
        let Some(first) = symbols.first() else { return Vec::new() };
        let mut names: Vec<_> = symbols.iter().map(|symbol| demangle(unversioned(symbol))).collect();
        if let Some(dwarf) = dwarf {
            if self.linker_can_fold {
                let defined = self.all_defined.get_or_insert_with(|| dwarf.all_defined_functions());
                names.retain(|name| defined.contains(name));
            } else {
                let defined = dwarf.functions_defined_beside(first.range.start);
                names.retain(|name| defined.contains(name));
            }
            if !names.is_empty() {
                return names;
            }
        }
        if self.linker_can_fold { unlike_aliases(symbols) } else { Vec::new() }
    }
}

/// Without debug info, an alias is told by its looks: it is weak, or is another name with a prefix, as `__libc_malloc`.
fn unlike_aliases(symbols: &[&Symbol]) -> Vec<String> {
    let strong = symbols.iter().filter(|symbol| !symbol.is_weak);
    let names: Vec<_> = strong.map(|symbol| demangle(unversioned(symbol))).collect();
    let is_prefixed =
        |name: &str| names.iter().any(|other| name.strip_suffix(other).is_some_and(|rest| rest.ends_with('_')));
    names.iter().filter(|name| !is_prefixed(name)).cloned().collect()
}

/// GNU ld cannot fold. gold, lld and mold can, and each leaves its mark.
fn is_from_a_linker_that_folds(image: &Image) -> bool {
    let Some(object) = image.object() else { return false };
    let comment = object.section_by_name(".comment").and_then(|section| section.data().ok()).unwrap_or_default();
    let comment = String::from_utf8_lossy(comment);
    object.section_by_name(".note.gnu.gold-version").is_some() || comment.contains("LLD ") || comment.contains("mold ")
}

fn unversioned<'s>(symbol: &'s Symbol) -> &'s str {
    symbol.name.split_once('@').map_or(&symbol.name, |(name, _)| name)
}

/// Rust's older mangling is that of C++, with a last part of `17h`, sixteen digits and `E`.
fn is_rust(symbol: &str) -> bool {
    let has_hash = symbol.rsplit_once("17h").is_some_and(|(_, hash)| hash.as_bytes().get(16) == Some(&b'E'));
    symbol.starts_with("_R") || symbol.starts_with("_ZN") && has_hash
}

/// Allocators declare the many forms of `new` and `delete` as aliases of a few functions.
fn is_allocation_operator(symbol: &str) -> bool {
    ["_Znw", "_Zna", "_Zdl", "_Zda"].iter().any(|start| symbol.starts_with(start))
}

fn describe(functions: &BTreeSet<String>) -> Option<Folded> {
    if functions.len() < 2 {
        return None;
    }
    let shown: Vec<_> = functions.iter().take(MOST_NAMES_SHOWN).map(String::as_str).collect();
    let others = match functions.len() - shown.len() {
        0 => String::new(),
        count => format!(" | {count} more"),
    };
    let generics: HashSet<_> = functions.iter().map(|name| without_type_arguments(name)).collect();
    Some(Folded {
        label: format!("{}{others} (folded)", shown.join(" | ")).into(),
        has_one_source: generics.len() == 1,
    })
}

/// Gives `<Vec as Drop>::drop` for `<Vec<u8> as Drop>::drop`.
fn without_type_arguments(name: &str) -> String {
    let mut bare = String::new();
    let mut depth = 0;
    for letter in name.chars() {
        match letter {
            '<' if !bare.is_empty() && !bare.ends_with("operator") => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => bare.push(letter),
            _ => {}
        }
    }
    // An open bracket was part of an operator, and has swallowed the rest.
    if depth == 0 { bare } else { name.into() }
}
