//! Learns from a binary which Ruby it is, and where its state will be.

use super::core_classes::CoreClasses;
use super::layout::Layout;
use super::symbols::TableFinder;
use crate::binaries::{Binary, Image, Loaded};
use crate::runtimes::outside::{Exports, Function, PerBinary, callees, first_variable_loaded};
use object::{Object, ObjectSection, ObjectSymbol};
use std::ops::Range;

const READABLE_VERSIONS: &str = "Emberline reads the stacks of Ruby 2.6 to 4.0";
const MACHINE_POINTER: &str = "ruby_current_vm_ptr";
const EVALUATION: &str = "rb_vm_exec";

#[derive(Clone)]
pub struct Interpreter {
    pub layout: Layout,
    /// The address of the pointer to the `rb_vm_t`.
    pub machine_pointer: u64,
    /// The function through which C runs Ruby code.
    pub evaluation: Function,
    pub symbols: TableFinder,
    pub core_classes: CoreClasses,
}

/// Gives the interpreter with the addresses that it has in the process.
pub fn find(files: &[Loaded]) -> Result<Interpreter, String> {
    static EXAMINED: PerBinary<Result<Option<Interpreter>, String>> = PerBinary::new();
    for file in files {
        if let Some(interpreter) = EXAMINED.get(&file.binary, examine)? {
            return Ok(Interpreter {
                layout: interpreter.layout,
                machine_pointer: interpreter.machine_pointer.wrapping_add(file.bias),
                evaluation: interpreter.evaluation.loaded(file.bias),
                symbols: interpreter.symbols.loaded(file.bias),
                core_classes: interpreter.core_classes.loaded(file.bias),
            });
        }
    }
    Err("None of the process's files exports the symbols of a 64-bit Ruby.".into())
}

/// Gives `None` for a file that holds no interpreter, such as a program that only calls the library.
fn examine(binary: &Binary) -> Result<Option<Interpreter>, String> {
    let Some(image) = &binary.image else { return Ok(None) };
    let exports = Exports::of(image);
    let version = exports.range("ruby_api_version").and_then(|range| image.bytes_at(&range));
    let &[major, minor, ..] = version.unwrap_or_default().as_chunks().0 else { return Ok(None) };
    let major = u32::from_ne_bytes(major);
    let minor = u32::from_ne_bytes(minor);
    let Some(layout) = Layout::of(major, minor) else {
        return Err(format!("{READABLE_VERSIONS}, and this is Ruby {major}.{minor}."));
    };
    let Some(machine_pointer) = machine_pointer(image, &exports) else {
        return Err(format!("This build of Ruby {major}.{minor} does not show where its threads are."));
    };
    let evaluation = evaluation(image, &exports).map(|body| Function::new(image, body)).unwrap_or_default();
    let symbols = TableFinder::within(variables(image).unwrap_or_default());
    Ok(Some(Interpreter { layout, machine_pointer, evaluation, symbols, core_classes: CoreClasses::of(&exports) }))
}

/// From 3.3 on it is not exported, but it is the only variable that `ruby_vm_at_exit` reads.
fn machine_pointer(image: &Image, exports: &Exports) -> Option<u64> {
    match exports.range(MACHINE_POINTER).or_else(|| private_symbol(image, MACHINE_POINTER)) {
        Some(variable) => Some(variable.start),
        None => first_variable_loaded(image, &exports.range("ruby_vm_at_exit")?),
    }
}

/// From 3.3 on it is not exported, but it is the largest function that both ways of running a whole file call.
fn evaluation(image: &Image, exports: &Exports) -> Option<Range<u64>> {
    if let Some(body) = exports.range(EVALUATION).or_else(|| private_symbol(image, EVALUATION)) {
        return Some(body);
    }
    let for_library = callees(image, &exports.range("rb_iseq_eval")?);
    let for_program = callees(image, &exports.range("rb_iseq_eval_main")?);
    for_library.into_iter().filter(|callee| for_program.contains(callee)).max_by_key(|callee| callee.end - callee.start)
}

/// A stripped binary has none.
fn private_symbol(image: &Image, name: &str) -> Option<Range<u64>> {
    let object = image.object()?;
    let symbol = object.symbol_by_name(name)?;
    Some(symbol.address()..symbol.address().saturating_add(symbol.size()))
}

/// The variables that have an initial value.
fn variables(image: &Image) -> Option<Range<u64>> {
    let object = image.object()?;
    let section = object.section_by_name(".data")?;
    Some(section.address()..section.address().saturating_add(section.size()))
}
