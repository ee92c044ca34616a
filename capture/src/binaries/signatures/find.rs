//! Finds a function in a program by its name, and reads its signature from the debug info.

use super::layout::{self, Word};
use super::types::{Entry, Machine, Type, Unit, children, follow, name_of};
use crate::binaries::{Image, dwarf};
use emberline_shared::profile::{Language, Parameter, Signature, Value};
use emberline_shared::text::{demangle::demangle, names};
use gimli::{AttributeValue, constants as dw};
use object::{Object, ObjectSymbol};
use std::collections::BTreeMap;

type Slot = (Type, Option<Vec<Word>>);

pub struct Traced {
    /// From the program's entry point, which the kernel tells of each process.
    pub offset: u64,
    pub signature: Signature,
    /// Whether some calls of it were inlined, and so cannot be seen.
    pub is_partly_inlined: bool,
    parameters: Vec<Slot>,
    result: Slot,
}

pub enum Absence {
    /// It may be in a program that this one starts.
    Unknown(String),
    Unusable(String),
}

fn read((kind, words): &Slot, machine: &dyn Machine) -> Value {
    match words.as_ref().and_then(|words| words.iter().map(|word| word.read(machine)).collect::<Option<Vec<_>>>()) {
        Some(words) => kind.decode(&words, machine),
        None if matches!(kind, Type::Void | Type::Pointer | Type::Other) => kind.decode(&[0], machine),
        None => Value::NotCaptured("the optimiser removed it, or its place is not certain".into()),
    }
}

impl Traced {
    pub fn arguments(&self, machine: &dyn Machine) -> Vec<Value> {
        self.parameters.iter().map(|slot| read(slot, machine)).collect()
    }

    pub fn result(&self, machine: &dyn Machine) -> Value {
        read(&self.result, machine)
    }
}

/// Refuses, before anything runs, what the command's own program cannot give. A script or a wrapper is given the benefit of the doubt.
pub fn find_in_command(program: &std::path::Path, name: &str) -> Result<(), String> {
    let path = crate::os::child::find_program(program);
    match path.and_then(|path| Image::open(&path)).map(|image| find(&image, name)) {
        Some(Err(Absence::Unusable(reason))) => Err(reason),
        Some(Err(Absence::Unknown(reason)))
            if program.components().count() > 1 && !program.starts_with("/usr") && !program.starts_with("/bin") =>
        {
            Err(reason)
        }
        _ => Ok(()),
    }
}

/// `f.constprop.0` is a copy of `f`.
fn original(symbol: &str) -> &str {
    [".constprop.", ".isra.", ".part.", ".llvm.", ".lto_priv.", ".specialized."]
        .iter()
        .fold(symbol, |name, mark| name.split(mark).next().unwrap_or(name))
}

pub fn find(image: &Image, wanted: &str) -> Result<Traced, Absence> {
    let unknown = || {
        Absence::Unknown(format!(
            "the program has no function named {wanted}. `emberline report` lists names. It must have debug info, and not be in a shared library."
        ))
    };
    let (object, buffers) = (image.object().ok_or_else(unknown)?, dwarf::Buffers::default());
    let (chosen, wanted) = wanted
        .rsplit_once("@0x")
        .map_or((None, wanted), |(name, address)| (u64::from_str_radix(address, 16).ok(), name));
    let plain = names::generic(wanted);
    let bare = plain.rsplit("::").next().unwrap_or(wanted);
    let functions = object.symbols().filter(|symbol| {
        symbol.kind() == object::SymbolKind::Text
            && symbol.is_definition()
            && chosen.is_none_or(|address| address == symbol.address())
    });
    let functions = functions.filter_map(|symbol| {
        Some((
            symbol.address(),
            symbol
                .name()
                .ok()
                .filter(|name| name.contains(bare) && !name.contains(".cold") && !name.contains(".part."))?,
        ))
    });
    let mut found: BTreeMap<_, _> = functions
        .map(|(address, symbol)| {
            (address, (demangle(original(symbol)), original(symbol) != symbol && !symbol.contains(".llvm.")))
        })
        .collect();
    let is_exact = found.values().any(|(name, _)| name == wanted);
    found.retain(|_, (name, _)| {
        if is_exact { name == wanted } else { format!("::{}", names::generic(name)).ends_with(&format!("::{wanted}")) }
    });
    if found.len() > 1 {
        let choices: Vec<_> =
            found.iter().take(10).map(|(address, (name, _))| format!("'{name}@{address:#x}'")).collect();
        return Err(Absence::Unusable(format!(
            "{} functions are named {wanted}. Give one of: {}",
            found.len(),
            choices.join(", ")
        )));
    }
    let debug =
        gimli::Dwarf::load(|id| Ok::<_, ()>(dwarf::section(&object, id.name(), &buffers))).map_err(|()| unknown())?;
    let (symbol, mut headers) = (found.pop_first(), debug.units());
    while let Ok(Some(header)) = headers.next() {
        let Ok(unit) = debug.unit(header) else { continue };
        let unit = unit.unit_ref(&debug);
        let holds = |ranges: gimli::Result<gimli::RangeIter<_>>, address| {
            ranges.is_ok_and(|mut ranges| {
                std::iter::from_fn(|| ranges.next().ok().flatten())
                    .any(|range| (range.begin..range.end).contains(address))
            })
        };
        if symbol.as_ref().is_some_and(|(address, _)| !holds(unit.unit_ranges(), address)) {
            continue;
        }
        let (mut entries, mut function, mut inlined) = (unit.entries(), None, foldhash::HashSet::default());
        while let Ok(Some(entry)) = entries.next_dfs() {
            match (entry.tag(), &symbol, entry.attr_value(dw::DW_AT_abstract_origin)) {
                (dw::DW_TAG_subprogram, Some((address, _)), _) if holds(unit.die_ranges(entry), address) => {
                    function = Some(entry.clone())
                }
                (dw::DW_TAG_subprogram, None, _)
                    if !entry.has_attr(dw::DW_AT_declaration)
                        && name_of(unit, entry).is_some_and(|name| name.split('<').next() == Some(bare))
                        && entry.has_attr(dw::DW_AT_inline) =>
                {
                    return Err(Absence::Unusable(format!(
                        "{wanted} was inlined into its callers, so it is never called. Mark it __attribute__((noinline)), or #[inline(never)] in Rust, or trace its caller."
                    )));
                }
                (dw::DW_TAG_inlined_subroutine, _, Some(AttributeValue::UnitRef(origin))) => inlined.extend([origin]),
                _ => {}
            }
        }
        if let Some((function, (address, (name, is_copy)))) = function.zip(symbol.clone()) {
            let is_partly_inlined = follow(unit, &function, dw::DW_AT_abstract_origin)
                .is_some_and(|origin| inlined.contains(&origin.offset()));
            return Ok(Traced {
                offset: address.wrapping_sub(object.entry()),
                is_partly_inlined,
                ..describe(unit, &function, address, name, is_copy)
            });
        }
    }
    Err(symbol.map_or_else(unknown, |_| Absence::Unusable(format!("{wanted} has no debug info in the program itself. Build with -g, or with debug = true in Rust, and do not split it off."))))
}

/// An entry, then the abstract one and the declaration that it completes.
fn origins<'a>(unit: Unit<'_, 'a>, entry: &Entry<'a>) -> Vec<Entry<'a>> {
    let next = |entry: &Entry<'a>| {
        follow(unit, entry, dw::DW_AT_abstract_origin).or_else(|| follow(unit, entry, dw::DW_AT_specification))
    };
    std::iter::successors(Some(entry.clone()), next).take(4).collect()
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

fn describe<'a>(unit: Unit<'_, 'a>, function: &Entry<'a>, address: u64, name: String, is_copy: bool) -> Traced {
    let (own, root) = (
        origins(unit, function),
        unit.entries().next_dfs().ok().flatten().and_then(|root| root.attr_value(dw::DW_AT_language)),
    );
    let language = match root {
        Some(AttributeValue::Language(dw::DW_LANG_Rust)) => Language::Rust,
        Some(AttributeValue::Language(language))
            if language.static_string().is_some_and(|name| name.contains("plus")) =>
        {
            Language::Cpp
        }
        _ => Language::C,
    };
    let is_altered = is_copy
        || own.iter().any(|entry| {
            entry.attr_value(dw::DW_AT_calling_convention) == Some(AttributeValue::CallingConvention(dw::DW_CC_nocall))
        });
    let frame_is_cfa = matches!(function.attr_value(dw::DW_AT_frame_base), Some(AttributeValue::Exprloc(base)) if *base.0 == [dw::DW_OP_call_frame_cfa.0]);
    let parameters_of = |entry: &Entry| {
        Vec::from_iter(
            children(unit, entry.offset()).into_iter().filter(|child| child.tag() == dw::DW_TAG_formal_parameter),
        )
    };
    // A copy lists only the parameters that it kept, in any order.
    let (concrete, declared) = (
        parameters_of(function),
        parameters_of(&follow(unit, function, dw::DW_AT_abstract_origin).unwrap_or(function.clone())),
    );
    let (mut named, mut placed) = (Vec::new(), Vec::new());
    for (index, parameter) in declared.iter().enumerate() {
        let (kind, type_name) = type_of(unit, &origins(unit, parameter));
        let kept =
            concrete.iter().find(|kept| origins(unit, kept).iter().any(|origin| origin.offset() == parameter.offset()));
        let stated =
            kept.map_or(layout::Stated::Removed, |kept| layout::stated(unit, kept, address, &kind, frame_is_cfa));
        named.push(Parameter { name: name_of(unit, parameter).unwrap_or(format!("#{}", index + 1)), type_name });
        placed.push((kind, stated));
    }
    let (result, result_type) = type_of(unit, &own);
    let places = layout::arguments(&placed, &result, language == Language::Rust, is_altered);
    let is_variadic =
        children(unit, function.offset()).iter().any(|child| child.tag() == dw::DW_TAG_unspecified_parameters);
    let mut parameters: Vec<_> = placed.into_iter().map(|(kind, _)| kind).zip(places).collect();
    if is_variadic {
        named.push(Parameter { name: "...".into(), type_name: String::new() });
        parameters.push((Type::Other, None));
    }
    let signature = Signature { name, language, parameters: named, result_type };
    let result_place = Some(layout::result(&result)).filter(|_| !is_altered);
    Traced { offset: 0, is_partly_inlined: false, signature, parameters, result: (result, result_place) }
}
