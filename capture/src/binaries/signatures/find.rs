//! Finds a function in a program by its name, and reads its signature from the debug info.

use super::layout::{self, Word};
use super::types::{Entry, Machine, Type, Unit, children, follow, name_of};
use crate::binaries::{Image, dwarf};
use emberline_shared::profile::{Language, Parameter, Signature, Value};
use emberline_shared::text::{demangle::demangle, names};
use gimli::{AttributeValue, constants as dw};
use object::{Object, ObjectSymbol};
use std::collections::BTreeMap;

/// How many functions an error offers, where several have the wanted name.
const MOST_CHOICES: usize = 10;
const MOST_ORIGINS: usize = 4;

/// A parameter or a result.
struct Slot {
    kind: Type,
    /// Where its value is, if that is certain.
    words: Option<Vec<Word>>,
}

/// A function in the symbol table.
struct Symbol {
    address: u64,
    name: String,
    /// Whether the optimiser made it as a specialised copy, whose parameters may differ from those declared.
    is_copy: bool,
}

pub struct Traced {
    /// The function's distance from the program's entry point, whose address the kernel gives for each process.
    pub offset: u64,
    pub signature: Signature,
    /// Whether some calls of it were inlined, and so cannot be seen.
    pub is_partly_inlined: bool,
    parameters: Vec<Slot>,
    result: Slot,
}

pub enum Absence {
    /// This program lacks the function, but one that it starts may have it.
    Unknown(String),
    Unusable(String),
}

impl Slot {
    fn read(&self, machine: &dyn Machine) -> Value {
        let values: Option<Vec<_>> =
            self.words.as_ref().and_then(|words| words.iter().map(|word| word.read(machine)).collect());
        match values {
            Some(values) => self.kind.decode(&values, machine),
            // What is said of these types does not depend on their value.
            None if matches!(self.kind, Type::Void | Type::Pointer | Type::Other) => self.kind.decode(&[0], machine),
            None => Value::NotCaptured("the optimiser removed it, or its place is not certain".into()),
        }
    }
}

impl Traced {
    pub fn arguments(&self, machine: &dyn Machine) -> Vec<Value> {
        self.parameters.iter().map(|slot| slot.read(machine)).collect()
    }

    pub fn result(&self, machine: &dyn Machine) -> Value {
        self.result.read(machine)
    }
}

/// Refuses, before anything runs, a function that cannot be traced in the command's own program. A script or a
/// system program may only be a wrapper, so it need not have the function.
pub fn find_in_command(program: &std::path::Path, name: &str, is_for_spans: bool) -> Result<(), String> {
    let path = crate::os::child::find_program(program);
    let search = |image: Image| match super::find_in_go(&image, name) {
        Some(found) if is_for_spans => found.map(drop),
        _ => find(&image, name).map(drop),
    };
    match path.and_then(|path| Image::open(&path)).map(search) {
        Some(Err(Absence::Unusable(reason))) => Err(reason),
        Some(Err(Absence::Unknown(reason))) if !may_be_wrapper(program) => Err(reason),
        _ => Ok(()),
    }
}

fn may_be_wrapper(program: &std::path::Path) -> bool {
    let is_bare_name = program.components().count() <= 1;
    is_bare_name || program.starts_with("/usr") || program.starts_with("/bin")
}

/// `f.constprop.0` is a copy of `f`.
fn original(symbol: &str) -> &str {
    [".constprop.", ".isra.", ".part.", ".llvm.", ".lto_priv.", ".specialized."]
        .iter()
        .fold(symbol, |name, mark| name.split(mark).next().unwrap_or(name))
}

/// `request` is a function's name or the end of its path. It may end in `@0x` and an address, to choose one of several.
pub fn find(image: &Image, request: &str) -> Result<Traced, Absence> {
    let unknown = || {
        Absence::Unknown(format!(
            "the program has no function named {request}. `emberline report` lists names. \
             It must have debug info, and not be in a shared library."
        ))
    };
    let (wanted, chosen) = match request.rsplit_once("@0x") {
        Some((name, address)) => (name, u64::from_str_radix(address, 16).ok()),
        None => (request, None),
    };
    let plain = names::generic(wanted);
    let bare = plain.rsplit("::").next().unwrap_or(wanted);
    let object = image.object().ok_or_else(unknown)?;
    let mut symbols = symbols_named(&object, wanted, bare, chosen);
    if symbols.len() > 1 {
        return Err(ambiguous(wanted, &symbols));
    }

    let buffers = dwarf::Buffers::default();
    let debug =
        gimli::Dwarf::load(|id| Ok::<_, ()>(dwarf::section(&object, id.name(), &buffers))).map_err(|()| unknown())?;
    let mut headers = debug.units();
    let mut units = std::iter::from_fn(|| headers.next().ok()?).filter_map(|header| debug.unit(header).ok());
    let Some(symbol) = symbols.pop() else {
        if units.any(|unit| has_inline_function(unit.unit_ref(&debug), bare)) {
            return Err(Absence::Unusable(format!(
                "{wanted} was inlined into its callers, so it is never called. \
                 Mark it __attribute__((noinline)), or #[inline(never)] in Rust, or trace its caller."
            )));
        }
        return Err(unknown());
    };
    match units.find_map(|unit| find_in_unit(unit.unit_ref(&debug), &symbol)) {
        Some(traced) => Ok(Traced { offset: symbol.address.wrapping_sub(object.entry()), ..traced }),
        None => Err(Absence::Unusable(format!(
            "{wanted} has no debug info in the program itself. \
             Build with -g, or with debug = true in Rust, and do not split it off."
        ))),
    }
}

/// The functions named exactly `wanted`, or else those whose path ends with it, in order of address.
/// Only symbols that contain `bare`, the last part of the name, are demangled.
fn symbols_named(object: &object::File, wanted: &str, bare: &str, chosen: Option<u64>) -> Vec<Symbol> {
    let mut by_address = BTreeMap::new();
    for symbol in object.symbols() {
        let address = symbol.address();
        let is_function = symbol.kind() == object::SymbolKind::Text && symbol.is_definition();
        if !is_function || chosen.is_some_and(|chosen| chosen != address) {
            continue;
        }
        let Ok(mangled) = symbol.name() else { continue };
        // A piece that was split off from a function is not where its calls begin.
        if !mangled.contains(bare) || mangled.contains(".cold") || mangled.contains(".part.") {
            continue;
        }
        let is_copy = original(mangled) != mangled && !mangled.contains(".llvm.");
        by_address.insert(address, Symbol { address, name: demangle(original(mangled)), is_copy });
    }
    let mut symbols: Vec<_> = by_address.into_values().collect();
    if symbols.iter().any(|symbol| symbol.name == wanted) {
        symbols.retain(|symbol| symbol.name == wanted);
    } else {
        let ending = format!("::{wanted}");
        symbols.retain(|symbol| format!("::{}", names::generic(&symbol.name)).ends_with(&ending));
    }
    symbols
}

fn ambiguous(wanted: &str, symbols: &[Symbol]) -> Absence {
    let choice = |symbol: &Symbol| format!("'{}@{:#x}'", symbol.name, symbol.address);
    let choices: Vec<_> = symbols.iter().take(MOST_CHOICES).map(choice).collect();
    Absence::Unusable(format!("{} functions are named {wanted}. Give one of: {}", symbols.len(), choices.join(", ")))
}

/// Whether a unit defines a function of this name that is marked as inline.
fn has_inline_function(unit: Unit, bare: &str) -> bool {
    let mut entries = unit.entries();
    while let Ok(Some(entry)) = entries.next_dfs() {
        if entry.tag() == dw::DW_TAG_subprogram
            && !entry.has_attr(dw::DW_AT_declaration)
            && name_of(unit, entry).is_some_and(|name| name.split('<').next() == Some(bare))
            && entry.has_attr(dw::DW_AT_inline)
        {
            return true;
        }
    }
    false
}

fn covers(ranges: gimli::Result<gimli::RangeIter<dwarf::Reader>>, address: u64) -> bool {
    let Ok(mut ranges) = ranges else { return false };
    std::iter::from_fn(|| ranges.next().ok().flatten()).any(|range| (range.begin..range.end).contains(&address))
}

fn find_in_unit(unit: Unit, symbol: &Symbol) -> Option<Traced> {
    if !covers(unit.unit_ranges(), symbol.address) {
        return None;
    }
    let mut function = None;
    let mut inlined = foldhash::HashSet::default();
    let mut entries = unit.entries();
    while let Ok(Some(entry)) = entries.next_dfs() {
        if entry.tag() == dw::DW_TAG_subprogram && covers(unit.die_ranges(entry), symbol.address) {
            function = Some(entry.clone());
        } else if entry.tag() == dw::DW_TAG_inlined_subroutine
            && let Some(AttributeValue::UnitRef(origin)) = entry.attr_value(dw::DW_AT_abstract_origin)
        {
            inlined.insert(origin);
        }
    }
    let function = function?;
    let origin = follow(unit, &function, dw::DW_AT_abstract_origin);
    let is_partly_inlined = origin.is_some_and(|origin| inlined.contains(&origin.offset()));
    Some(Traced { is_partly_inlined, ..describe(unit, &function, symbol) })
}

/// An entry, then the abstract one and the declaration that it completes.
fn origins<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>) -> Vec<Entry<'a>> {
    let next = |entry: &Entry<'a>| {
        follow(unit, entry, dw::DW_AT_abstract_origin).or_else(|| follow(unit, entry, dw::DW_AT_specification))
    };
    std::iter::successors(Some(entry.clone()), next).take(MOST_ORIGINS).collect()
}

fn type_of<'a>(unit: Unit<'_, 'a>, origins: &[Entry<'a>]) -> (Type, String) {
    // A link into another unit, as link-time optimisation makes, is not followed.
    let last = &origins[origins.len() - 1];
    let is_elsewhere = last.has_attr(dw::DW_AT_abstract_origin) || last.has_attr(dw::DW_AT_specification);
    match origins.iter().find(|entry| entry.has_attr(dw::DW_AT_type)) {
        None if is_elsewhere => (Type::Other, String::new()),
        typed => Type::of(unit, typed.unwrap_or(last)),
    }
}

fn language_of(unit: Unit) -> Language {
    let stated = unit.entries().next_dfs().ok().flatten().and_then(|root| root.attr_value(dw::DW_AT_language));
    match stated {
        Some(AttributeValue::Language(dw::DW_LANG_Rust)) => Language::Rust,
        Some(AttributeValue::Language(language))
            if language.static_string().is_some_and(|name| name.contains("plus")) =>
        {
            Language::Cpp
        }
        _ => Language::C,
    }
}

fn parameters_of<'a>(unit: Unit<'_, 'a>, function: &Entry<'a>) -> Vec<Entry<'a>> {
    children(unit, function.offset()).into_iter().filter(|child| child.tag() == dw::DW_TAG_formal_parameter).collect()
}

fn breaks_calling_convention(entry: &Entry) -> bool {
    entry.attr_value(dw::DW_AT_calling_convention) == Some(AttributeValue::CallingConvention(dw::DW_CC_nocall))
}

/// Whether a function's offsets into its frame start at the canonical frame address.
fn frame_is_cfa(function: &Entry) -> bool {
    let Some(AttributeValue::Exprloc(base)) = function.attr_value(dw::DW_AT_frame_base) else { return false };
    *base.0 == [dw::DW_OP_call_frame_cfa.0]
}

/// Reads the signature and the places of its values. The callers fill in `offset` and `is_partly_inlined`.
fn describe<'a>(unit: Unit<'_, 'a>, function: &Entry<'a>, symbol: &Symbol) -> Traced {
    let own = origins(unit, function);
    let language = language_of(unit);
    let is_altered = symbol.is_copy || own.iter().any(breaks_calling_convention);

    // A copy lists only the parameters that it kept, in any order. So the list is taken from its origin.
    let concrete = parameters_of(unit, function);
    let origin = follow(unit, function, dw::DW_AT_abstract_origin);
    let declared = parameters_of(unit, origin.as_ref().unwrap_or(function));
    let mut named = Vec::new();
    let mut placed = Vec::new();
    for (index, parameter) in declared.iter().enumerate() {
        let (kind, type_name) = type_of(unit, &origins(unit, parameter));
        let kept =
            concrete.iter().find(|kept| origins(unit, kept).iter().any(|origin| origin.offset() == parameter.offset()));
        let stated = match kept {
            Some(kept) => layout::stated(unit, kept, symbol.address, &kind, frame_is_cfa(function)),
            None => layout::Stated::Removed,
        };
        named.push(Parameter { name: name_of(unit, parameter).unwrap_or(format!("#{}", index + 1)), type_name });
        placed.push((kind, stated));
    }

    let (result, result_type) = type_of(unit, &own);
    let places = layout::arguments(&placed, &result, language == Language::Rust, is_altered);
    let mut parameters: Vec<_> =
        placed.into_iter().zip(places).map(|((kind, _), words)| Slot { kind, words }).collect();
    let is_variadic =
        children(unit, function.offset()).iter().any(|child| child.tag() == dw::DW_TAG_unspecified_parameters);
    if is_variadic {
        named.push(Parameter { name: "...".into(), type_name: String::new() });
        parameters.push(Slot { kind: Type::Other, words: None });
    }
    let signature = Signature { name: symbol.name.clone(), language, parameters: named, result_type };
    let words = if is_altered { None } else { Some(layout::result(&result)) };
    Traced { offset: 0, is_partly_inlined: false, signature, parameters, result: Slot { kind: result, words } }
}
