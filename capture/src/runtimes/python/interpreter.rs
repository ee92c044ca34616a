//! Learns from a binary which CPython it is, and where its state will be.

use super::layout::{Chain, Layout, Version};
use super::outside::{Exports, PerBinary};
use crate::binaries::{Binary, Image, Loaded};
use crate::model::NativeFrame;
use foldhash::HashMap;
use std::ops::Range;

/// Before 3.11 no symbol holds the version, and a file can have any name. So each version is known by a symbol that
/// it was the first to export, newest first.
const FIRST_EXPORTS: [(&str, Version); 5] = [
    ("Py_NewRef", Version { major: 3, minor: 10 }),
    ("PyFrame_GetBack", Version { major: 3, minor: 9 }),
    ("PyCode_NewWithPosOnlyArgs", Version { major: 3, minor: 8 }),
    ("_PyRuntime", Version { major: 3, minor: 7 }),
    ("_PyEval_EvalFrameDefault", Version { major: 3, minor: 6 }),
];
const READABLE_VERSIONS: &str = "Emberline reads the stacks of CPython 2.7 and 3.6 to 3.14";
/// `mov …(%rip), %rax`, which a 32-bit distance follows.
const LOAD_RELATIVE: &[u8] = b"\x48\x8b\x05";
/// A conditional jump is two bytes, then a 32-bit distance.
const JUMP_BYTES: usize = 6;

#[derive(Clone)]
pub struct Interpreter {
    pub layout: Layout,
    /// The address of the pointer to the newest `PyInterpreterState`.
    pub list: u64,
    /// The code of the evaluation function, for the versions that need it.
    evaluation: Vec<Range<u64>>,
}

impl Interpreter {
    /// The depths of the native frames that are calls of the evaluation function, innermost first.
    pub fn evaluation_depths(&self, native: &[NativeFrame]) -> impl Iterator<Item = usize> {
        (0..native.len()).filter(|&depth| self.evaluation.iter().any(|part| part.contains(&native[depth].address)))
    }
}

/// Gives the interpreter with the addresses that it has in the process.
pub fn find(files: &[Loaded]) -> Result<Interpreter, String> {
    static EXAMINED: PerBinary<Result<Option<Interpreter>, String>> = PerBinary::new();
    // A program that has the interpreter built in overrides a library that an extension brings along.
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by_key(|file| file.binary.path.contains("/libpython"));
    for file in files {
        if let Some(mut interpreter) = EXAMINED.get(&file.binary, examine)? {
            interpreter.list = interpreter.list.wrapping_add(file.bias);
            for part in &mut interpreter.evaluation {
                *part = part.start.wrapping_add(file.bias)..part.end.wrapping_add(file.bias);
            }
            return Ok(interpreter);
        }
    }
    Err("None of the process's files exports the symbols of a 64-bit CPython.".into())
}

/// Gives `None` for a file that holds no interpreter, such as a program that only calls the library.
fn examine(binary: &Binary) -> Result<Option<Interpreter>, String> {
    let Some(image) = &binary.image else { return Ok(None) };
    let exports = Exports::of(image);
    let Some(list_getter) = exports.range("PyInterpreterState_Head") else { return Ok(None) };
    let Some(version) = version_of(image, &exports) else {
        return Err(format!("{READABLE_VERSIONS}, and {} is none of them.", binary.path));
    };
    let Version { major, minor } = version;
    let runtime = exports.range("_PyRuntime");
    let initial_runtime = runtime.as_ref().and_then(|range| image.bytes_at(range)).unwrap_or_default();
    let Some(layout) = Layout::of(version, initial_runtime) else {
        return Err(format!("{READABLE_VERSIONS}, and this is Python {major}.{minor}."));
    };
    let list = match runtime {
        Some(runtime) => Some(runtime.start.wrapping_add(layout.threads.first_interpreter)),
        None => variable_returned_by(image, &list_getter),
    };
    let list =
        list.ok_or_else(|| format!("This build of Python {major}.{minor} does not show where its threads are."))?;
    let evaluation = match layout.frames.chain {
        Chain::Objects | Chain::CFrames(_) => evaluation_code(image, &exports),
        Chain::Shims => Vec::new(),
    };
    Ok(Some(Interpreter { layout, list, evaluation }))
}

fn version_of(image: &Image, exports: &Exports) -> Option<Version> {
    if let Some(range) = exports.range("Py_Version") {
        let number = u64::from_ne_bytes(*image.bytes_at(&range)?.first_chunk()?);
        let [.., major, minor, _micro, _release] = number.to_be_bytes();
        return Some(Version { major, minor });
    }
    if exports.has("PyString_Type") && exports.has("PyCapsule_Type") {
        return Some(Version { major: 2, minor: 7 });
    }
    FIRST_EXPORTS.iter().find(|(name, _)| exports.has(name)).map(|&(_, version)| version)
}

/// Before 3.7 the list starts at a private variable. Its address is in the x86-64 code of the function that gives it.
fn variable_returned_by(image: &Image, function: &Range<u64>) -> Option<u64> {
    let code = image.bytes_at(function)?;
    let operand = memchr::memmem::find(code, LOAD_RELATIVE)? + LOAD_RELATIVE.len();
    let distance = i32::from_le_bytes(*code[operand..].first_chunk()?);
    let next_instruction = function.start + (operand + size_of::<i32>()) as u64;
    next_instruction.checked_add_signed(distance.into())
}

fn evaluation_code(image: &Image, exports: &Exports) -> Vec<Range<u64>> {
    let function = exports.range("_PyEval_EvalFrameDefault").or_else(|| exports.range("PyEval_EvalFrameEx"));
    let Some(function) = function else { return Vec::new() };
    let mut parts = Vec::from_iter(cold_part(image, &function));
    parts.push(function);
    parts
}

/// On x86-64 a compiler moves the rare paths of a function far away, where no exported symbol covers them. They are
/// found as the place that most of the conditional jumps out of the function lead to.
fn cold_part(image: &Image, function: &Range<u64>) -> Option<Range<u64>> {
    /// Bytes inside other instructions can look like a jump, but seldom this many like jumps to one place.
    const LEAST_JUMPS: usize = 8;
    let mut jumps = HashMap::<Range<u64>, usize>::default();
    for (offset, bytes) in image.bytes_at(function)?.windows(JUMP_BYTES).enumerate() {
        let Ok([0x0f, 0x80..=0x8f, distance @ ..]) = <[u8; JUMP_BYTES]>::try_from(bytes) else { continue };
        let next_instruction = function.start + (offset + JUMP_BYTES) as u64;
        let target = next_instruction.wrapping_add_signed(i32::from_le_bytes(distance).into());
        if !function.contains(&target)
            && let Some(part) = image.unwind_entry(target)
        {
            *jumps.entry(part).or_default() += 1;
        }
    }
    let (part, count) = jumps.into_iter().max_by_key(|&(_, count)| count)?;
    (count >= LEAST_JUMPS).then_some(part)
}
