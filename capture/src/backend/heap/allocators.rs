//! Finds the functions of a binary that are to be hooked, by their names.

use super::message::{Action, NO_ARGUMENT, Shape};
use crate::binaries::Binary;
use emberline_shared::text::base_name;
use object::{Object, ObjectSymbol, SymbolKind};
use std::collections::BTreeMap;
use std::ops::Range;

const NOTHING: Shape =
    Shape { action: Action::Allocate, size: NO_ARGUMENT, count: NO_ARGUMENT, freed: NO_ARGUMENT, place: NO_ARGUMENT };
const FREES: Shape = Shape { action: Action::Free, freed: 0, ..NOTHING };

/// The interfaces of jemalloc, as C and as Rust's crate build it, of mimalloc and of tcmalloc.
const PREFIXES: [&str; 4] = ["je_", "_rjem_", "mi_", "tc_"];
const V8_SAMPLER: &[u8] = b"_ZN2v88internal20SamplingHeapProfiler";
/// The sampler stands in for these, or is one of them.
const SYSTEM_FILES: [&str; 5] = ["libc.", "libc-", "libc_", "ld-", "libemberline-"];
/// A sanitizer's reports would show our frames, and Python's own mimalloc is counted as its heap.
const SIGNS_TO_STAY_OUT: [&str; 6] =
    ["__asan_init", "__lsan_init", "__msan_init", "__tsan_init", "__hwasan_init", "PyMem_GetAllocator"];

#[derive(Default)]
pub struct Functions {
    /// Their addresses in the file.
    pub hooked: Vec<(Range<u64>, Shape)>,
    /// Whether they are the entrances of a `#[global_allocator]`, which the compiler may also have inlined.
    pub are_of_rust: bool,
}

/// Which interface a function is a part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    /// Of an allocator that is known, or of a runtime.
    Known,
    /// C's names, and C++'s operators. In most binaries these only call the C library.
    Standard,
    Rust,
}

pub fn find(binary: &Binary) -> Functions {
    let Some(object) = binary.image.as_ref().and_then(|image| image.object()) else { return Functions::default() };
    if SYSTEM_FILES.iter().any(|start| base_name(&binary.path).starts_with(start)) {
        return Functions::default();
    }
    let mut found = Vec::new();
    let mut is_allocator = false;
    let mut has_rusts_default = false;
    for symbol in object.dynamic_symbols().chain(object.symbols()) {
        if symbol.kind() != SymbolKind::Text || !symbol.is_definition() {
            continue;
        }
        // The program waits meanwhile, and most of a large one's names are those of C++ classes.
        let Ok(name) = symbol.name_bytes() else { continue };
        if name.starts_with(b"_ZN") && !name.starts_with(V8_SAMPLER) {
            continue;
        }
        let Ok(name) = str::from_utf8(name) else { continue };
        if SIGNS_TO_STAY_OUT.contains(&name) {
            return Functions::default();
        }
        has_rusts_default |= name.ends_with("__rdl_alloc");
        let Some((family, shape)) = shape_of(name) else { continue };
        // The compiler is free to change the arguments of a function that nothing else can call.
        if family != Family::Rust
            || symbol.is_global()
            || symbol.scope() == object::SymbolScope::Linkage
            || is_hidden(&symbol)
        {
            is_allocator |= name == "malloc" && !is_static(&symbol) || family == Family::Known && shape == FREES;
            found.push((family, symbol.address()..symbol.address().saturating_add(symbol.size()), shape));
        }
    }
    let are_of_rust = !is_allocator && !has_rusts_default && found.iter().any(|(family, ..)| *family == Family::Rust);
    // Many names are one function's.
    let mut by_start = BTreeMap::new();
    for (family, addresses, shape) in found {
        let is_wanted = match family {
            Family::Known => is_allocator || shape.action != Action::Allocate,
            Family::Standard => is_allocator,
            Family::Rust => are_of_rust,
        };
        if is_wanted {
            by_start.entry(addresses.start).or_insert((addresses, shape));
        }
    }
    Functions { hooked: by_start.into_values().collect(), are_of_rust }
}

/// The linker makes a hidden symbol local, but leaves it the mark.
fn is_hidden(symbol: &object::Symbol) -> bool {
    matches!(symbol.flags(), object::SymbolFlags::Elf { st_other, .. } if st_other.visibility() == object::elf::STV_HIDDEN)
}

fn is_static(symbol: &object::Symbol) -> bool {
    !symbol.is_global() && !is_hidden(symbol)
}

pub fn shape_of(name: &str) -> Option<(Family, Shape)> {
    if let Some(shape) = of_runtime(name) {
        return Some((Family::Known, shape));
    }
    if let Some(plain) = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) {
        return Some((Family::Known, of_c(plain).or_else(|| of_extension(plain))?));
    }
    if let Some(shape) = of_c(name).or_else(|| of_operator(name)) {
        return Some((Family::Standard, shape));
    }
    // Newer releases mangle these.
    if !name.starts_with("_R") && !name.starts_with("__rust_") {
        return None;
    }
    let (_, entrance) = name.rsplit_once("__rust_")?;
    let shape = match entrance {
        "alloc" | "alloc_zeroed" => sized(0),
        "realloc" => resizing(3),
        "dealloc" => FREES,
        _ => return None,
    };
    Some((Family::Rust, shape))
}

const fn sized(size: u8) -> Shape {
    Shape { size, ..NOTHING }
}

const fn resizing(size: u8) -> Shape {
    Shape { freed: 0, size, ..NOTHING }
}

fn of_runtime(name: &str) -> Option<Shape> {
    match name {
        // The first is often inlined into the second.
        "_ZN2v88internal20SamplingHeapProfiler12SampleObjectEmm" => {
            Some(Shape { action: Action::SampleOfV8, ..sized(2) })
        }
        "_ZN2v88internal20SamplingHeapProfiler8Observer4StepEimm" => {
            Some(Shape { action: Action::SampleOfV8, ..sized(3) })
        }
        "ruby_run_node" => Some(Shape { action: Action::StartOfRuby, ..NOTHING }),
        _ => None,
    }
}

/// With jemalloc's own, which can be built without a prefix.
fn of_c(name: &str) -> Option<Shape> {
    Some(match name {
        "malloc" | "valloc" | "pvalloc" | "mallocx" => sized(0),
        "memalign" | "aligned_alloc" => sized(1),
        "calloc" => Shape { count: 0, ..sized(1) },
        "realloc" | "reallocf" | "rallocx" => resizing(1),
        "reallocarray" => Shape { count: 1, ..resizing(2) },
        "posix_memalign" => Shape { place: 0, ..sized(2) },
        "free" | "cfree" | "free_sized" | "free_aligned_sized" | "dallocx" | "sdallocx" => FREES,
        _ => return None,
    })
}

/// What follows a prefix. Most are a standard function with more arguments after the standard ones.
fn of_extension(name: &str) -> Option<Shape> {
    let mut stem = name;
    for ending in ["_nothrow", "_at", "_aligned", "_size", "_sized", "_small", "_with_usize", "_noflags"] {
        stem = stem.strip_suffix(ending).unwrap_or(stem);
    }
    match stem {
        "zalloc" | "new" | "newarray" | "malloc_skip_new_handler" => Some(sized(0)),
        "mallocn" | "new_n" => of_c("calloc"),
        "rezalloc" | "new_realloc" => of_c("realloc"),
        "reallocn" | "recalloc" | "new_reallocn" => of_c("reallocarray"),
        "delete" | "deletearray" => Some(FREES),
        // This one only tells a block's size.
        _ if name == "malloc_size" => None,
        _ => of_c(stem),
    }
}

/// The forms that a program may replace, which the placement forms are not.
fn of_operator(name: &str) -> Option<Shape> {
    let plain = name.strip_prefix("_Z")?;
    let plain = plain.strip_suffix("RKSt9nothrow_t").unwrap_or(plain);
    match plain.strip_suffix("St11align_val_t").unwrap_or(plain) {
        "nwm" | "nam" => Some(sized(0)),
        "dlPv" | "daPv" | "dlPvm" | "daPvm" => Some(FREES),
        _ => None,
    }
}
