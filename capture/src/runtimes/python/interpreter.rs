//! Learns from a binary which CPython it is, and where its state will be.

use super::layout::{Chain, Layout, Version};
use crate::binaries::{Binary, Image, Loaded};
use crate::runtimes::outside::{Exports, Function, PerBinary, first_variable_loaded};

/// Before 3.11 no symbol holds the version, and a file can have any name. So each version is known by a symbol that
/// it was the first to export, newest first.
const FIRST_EXPORTS: [(&str, Version); 5] = [
    ("Py_NewRef", Version { major: 3, minor: 10 }),
    ("PyFrame_GetBack", Version { major: 3, minor: 9 }),
    ("PyCode_NewWithPosOnlyArgs", Version { major: 3, minor: 8 }),
    ("_PyRuntime", Version { major: 3, minor: 7 }),
    ("_PyEval_EvalFrameDefault", Version { major: 3, minor: 6 }),
];
const READABLE_VERSIONS: &str = "Emberline reads the stacks of CPython 2.7 and 3.6 to 3.15";
/// The evaluation function links its frame within this many bytes of its start.
const PROLOGUE_BYTES: u64 = 512;

#[derive(Clone)]
pub struct Interpreter {
    pub version: Version,
    pub layout: Layout,
    /// The address of the pointer to the newest `PyInterpreterState`.
    pub list: u64,
    /// The evaluation function, for the versions that need it.
    pub evaluation: Function,
}

impl Interpreter {
    pub fn is_starting_evaluation(&self, address: u64) -> bool {
        self.evaluation.offset_of(address).is_some_and(|offset| offset < PROLOGUE_BYTES)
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
            interpreter.evaluation = interpreter.evaluation.loaded(file.bias);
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
        // Before 3.7 the list starts at a private variable.
        None => first_variable_loaded(image, &list_getter),
    };
    let list =
        list.ok_or_else(|| format!("This build of Python {major}.{minor} does not show where its threads are."))?;
    let body = exports.range("_PyEval_EvalFrameDefault").or_else(|| exports.range("PyEval_EvalFrameEx"));
    let evaluation = match (layout.frames.chain, body) {
        (Chain::Objects | Chain::CFrames(_), Some(body)) => Function::new(image, body),
        _ => Function::default(),
    };
    Ok(Some(Interpreter { version, layout, list, evaluation }))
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
