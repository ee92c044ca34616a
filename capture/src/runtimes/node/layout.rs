//! Where V8 keeps things. Node's binary publishes most of it, as the values of symbols that begin with `v8dbg_`.

use crate::binaries::{Binary, Image, Loaded};
use crate::runtimes::outside::{Exports, PerBinary};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// From Node 18 to Node 26. What is not published was checked against these, and any other is left to its logs.
const KNOWN_VERSIONS: RangeInclusive<(u64, u64)> = (10, 2)..=(14, 6);
/// How each row of V8's table of the sizes of bytecodes begins: for operands of one, two and four bytes.
const SIZE_ROW_STARTS: [[u8; 9]; 3] =
    [[1, 1, 1, 1, 1, 2, 3, 4, 5], [1, 1, 1, 1, 1, 3, 5, 7, 9], [1, 1, 1, 1, 1, 5, 9, 13, 17]];
const MOST_BYTECODES: usize = 256;

/// The numbers by which an object's map says what it is.
pub struct Types {
    pub first_non_string: u16,
    pub bytecode_array: u16,
    pub interpreter_data: u16,
    pub scope_info: u16,
    pub script: u16,
    pub shared_function: u16,
    pub debug_info: u16,
    pub position_table: u16,
    /// Of the object that holds machine code.
    pub instructions: u16,
    /// Of the object that holds the state of a call of an async function.
    pub async_call: u16,
    pub function: u16,
    pub reaction: u16,
}

/// Offsets into a `Code` object, unless they say otherwise.
pub struct CodeLayout {
    /// Whether the instructions are in an object of their own, which begins with a pointer to the `Code`.
    pub is_apart: bool,
    /// From the start of the object that holds the instructions.
    pub instructions: u64,
    pub size: u64,
    pub flags: u64,
    /// Baseline code has its bytecode here.
    pub deoptimization_data: u64,
    /// Baseline code has the length of each bytecode's instructions here.
    pub positions: u64,
    pub baseline_kind: u32,
    pub regular_expression_kind: u32,
}

/// Indexes into the deoptimization data of optimised code.
pub struct Deoptimization {
    pub literals: u64,
    pub function: u64,
    pub inlinings: u64,
}

pub struct Layout {
    pub version: (u64, u64),
    pub types: Types,
    pub code: CodeLayout,
    pub deoptimization: Deoptimization,
    pub shared_of_function: u64,
    pub context_of_function: u64,
    pub scope_of_shared: u64,
    pub script_of_shared: u64,
    /// The slot of a `ScopeInfo` at which the parts begin whose size varies.
    pub first_variable_slot: u64,
    pub bytecodes: u64,
    pub positions_of_bytecodes: u64,
    /// A row for each width of operands. Without it, baseline code has no lines.
    pub bytecode_sizes: Option<[Vec<u8>; 3]>,
}

/// The error is a sentence for the user.
pub fn find(files: &[Loaded]) -> Result<Arc<Layout>, String> {
    static EXAMINED: PerBinary<Option<Result<Arc<Layout>, String>>> = PerBinary::new();
    let found = files.iter().find_map(|file| EXAMINED.get(&file.binary, examine));
    found.unwrap_or_else(|| Err("Its files do not say how V8 is laid out.".into()))
}

/// `None` for a file that does not hold V8.
fn examine(binary: &Binary) -> Option<Result<Arc<Layout>, String>> {
    let image = binary.image.as_ref()?;
    let symbols = Symbols { image, exports: Exports::of(image) };
    let version =
        (symbols.value("_ZN2v88internal7Version6major_E")?, symbols.value("_ZN2v88internal7Version6minor_E")?);
    let described = format!("V8 {}.{}", version.0, version.1);
    if !KNOWN_VERSIONS.contains(&version) {
        return Some(Err(format!("{described} is not one of those that Emberline knows, from Node 18 to 26.")));
    }
    // A build that compresses its pointers has other sizes throughout.
    let layout = if symbols.constant("TaggedSize") == Some(8) { symbols.layout(version) } else { None };
    Some(layout.map(Arc::new).ok_or(format!("This build of {described} is laid out in a way that is not known.")))
}

struct Symbols<'a> {
    image: &'a Image,
    exports: Exports<'a>,
}

impl Symbols<'_> {
    fn value(&self, symbol: &str) -> Option<u64> {
        // A variable that is zero takes no room in the file.
        let bytes = self.image.bytes_at(&self.exports.range(symbol)?).unwrap_or(&[0; 4]);
        Some(u32::from_le_bytes(*bytes.first_chunk()?).into())
    }

    fn constant(&self, name: &str) -> Option<u64> {
        self.value(&format!("v8dbg_{name}"))
    }

    /// The end of these names is a C++ type, which changes from one version to the next.
    fn starting_with(&self, start: &str) -> Option<u64> {
        self.value(self.exports.name_starting_with(start)?)
    }

    fn field(&self, class: &str, name: &str) -> Option<u64> {
        self.starting_with(&format!("v8dbg_class_{class}__{name}__"))
    }

    fn type_of(&self, class: &str) -> Option<u16> {
        self.starting_with(&format!("v8dbg_type_{class}__"))?.try_into().ok()
    }

    fn layout(&self, version: (u64, u64)) -> Option<Layout> {
        let types = Types {
            first_non_string: self.constant("FirstNonstringType")?.try_into().ok()?,
            bytecode_array: self.type_of("BytecodeArray")?,
            interpreter_data: self.type_of("InterpreterData")?,
            scope_info: self.type_of("ScopeInfo")?,
            script: self.type_of("Script")?,
            shared_function: self.type_of("SharedFunctionInfo")?,
            debug_info: self.type_of("DebugInfo")?,
            position_table: self.type_of("TrustedByteArray").or(self.type_of("ByteArray"))?,
            instructions: self.type_of("InstructionStream").or(self.type_of("Code"))?,
            async_call: self.type_of("JSAsyncFunctionObject")?,
            function: self.type_of("JSFunction")?,
            reaction: self.type_of("PromiseReaction")?,
        };
        let index = |name: &str| self.constant(&format!("DeoptimizationData{name}Index"));
        // Node 18 publishes none of these. The function always comes just before what was inlined into it.
        let inlinings = index("InliningPositions").unwrap_or(7);
        let script = self.field("SharedFunctionInfo", "script");
        Some(Layout {
            version,
            types,
            code: self.code_layout(version)?,
            deoptimization: Deoptimization {
                literals: index("LiteralArray").unwrap_or(2),
                function: inlinings.checked_sub(1)?,
                inlinings,
            },
            shared_of_function: self.field("JSFunction", "shared")?,
            context_of_function: self.field("JSFunction", "context")?,
            scope_of_shared: self.field("SharedFunctionInfo", "name_or_scope_info")?,
            script_of_shared: script.or(self.field("SharedFunctionInfo", "script_or_debug_info"))?,
            first_variable_slot: self.constant("scopeinfo_idx_first_vars")?,
            bytecodes: self.field("BytecodeArray", "data")?,
            positions_of_bytecodes: self.field("BytecodeArray", "wrapper").map_or(32, |wrapper| wrapper + 8),
            bytecode_sizes: bytecode_sizes(&self.image.bytes),
        })
    }

    fn code_layout(&self, version: (u64, u64)) -> Option<CodeLayout> {
        let apart = self.field("InstructionStream", "instruction_start");
        let before_wrapper = self.field("Code", "wrapper").and_then(|wrapper| wrapper.checked_sub(8));
        // Node 18 does not publish this, and Node 20 neither the size nor the flags.
        let positions = self.field("Code", "source_position_table").or(before_wrapper).unwrap_or(24);
        Some(CodeLayout {
            is_apart: apart.is_some(),
            instructions: apart.or(self.field("Code", "instruction_start"))?,
            size: self.field("Code", "instruction_size").unwrap_or(56),
            flags: self.field("Code", "flags").unwrap_or(48),
            deoptimization_data: positions.checked_sub(8)?,
            positions,
            baseline_kind: self.constant("CodeKindBaseline")?.try_into().ok()?,
            regular_expression_kind: if version.0 >= 14 { 4 } else { 3 },
        })
    }
}

/// From Node 24 on no symbol leads to this table, so it is known by how its three rows begin.
fn bytecode_sizes(file: &[u8]) -> Option<[Vec<u8>; 3]> {
    let table = &file[memchr::memmem::find(file, &SIZE_ROW_STARTS[0])?..];
    let count = memchr::memmem::find(table.get(..2 * MOST_BYTECODES)?, &SIZE_ROW_STARTS[1])?;
    let rows: Vec<_> = table.chunks(count).take(SIZE_ROW_STARTS.len()).map(<[u8]>::to_vec).collect();
    rows.last()?.starts_with(&SIZE_ROW_STARTS[2]).then(|| rows.try_into().ok())?
}
