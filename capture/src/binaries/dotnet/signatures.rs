//! Types as signatures encode them (ECMA-335 II.23.2), with the additions of ReadyToRun.

use super::metadata::compressed;
use emberline_shared::formats::binary::Reader;

// The specification's `ELEMENT_TYPE_` constants.
const PTR: u8 = 0x0f;
const BYREF: u8 = 0x10;
const VALUETYPE: u8 = 0x11;
const CLASS: u8 = 0x12;
const VAR: u8 = 0x13;
const ARRAY: u8 = 0x14;
const GENERICINST: u8 = 0x15;
const FNPTR: u8 = 0x1b;
const SZARRAY: u8 = 0x1d;
const MVAR: u8 = 0x1e;
const CMOD_REQD: u8 = 0x1f;
const CMOD_OPT: u8 = 0x20;
const VAR_ZAPSIG: u8 = 0x3b;
const NATIVE_VALUETYPE_ZAPSIG: u8 = 0x3d;
const MODULE_ZAPSIG: u8 = 0x3f;
const SENTINEL: u8 = 0x41;
const PINNED: u8 = 0x45;

/// In the first byte of a method's signature.
const IS_GENERIC: u8 = 0x10;
const MOST_DEPTH: u32 = 64;
const MOST_RANK: u32 = 32;

pub enum Type {
    Keyword(&'static str),
    /// A row, then two bits that say whether of the table of definitions (0) or that of references (1).
    Named(u32),
    /// One of the type parameters of the class, or of the method, by its place.
    OfClass(u32),
    OfMethod(u32),
    Pointer(Box<Type>),
    Reference(Box<Type>),
    Array {
        element: Box<Type>,
        rank: u32,
    },
    Instance {
        generic: Box<Type>,
        arguments: Vec<Type>,
    },
    /// Its rows are those of another assembly's tables.
    Foreign,
}

pub fn read_type(reader: &mut Reader) -> Option<Type> {
    type_at_depth(reader, 0)
}

/// The types of a method's parameters.
pub fn parameters(signature: &[u8]) -> Option<Vec<Type>> {
    parameters_at_depth(&mut Reader::at(signature, 0), 0)
}

fn parameters_at_depth(reader: &mut Reader, depth: u32) -> Option<Vec<Type>> {
    if reader.u8()? & IS_GENERIC != 0 {
        let _type_parameter_count = compressed(reader)?;
    }
    let count = compressed(reader)?;
    let _returned = type_at_depth(reader, depth)?;
    (0..count).map(|_| type_at_depth(reader, depth)).collect()
}

fn type_at_depth(reader: &mut Reader, depth: u32) -> Option<Type> {
    if depth > MOST_DEPTH {
        return None;
    }
    let inner = |reader: &mut Reader| type_at_depth(reader, depth + 1);
    Some(match reader.u8()? {
        VALUETYPE | CLASS => Type::Named(compressed(reader)?),
        VAR | VAR_ZAPSIG => Type::OfClass(compressed(reader)?),
        MVAR => Type::OfMethod(compressed(reader)?),
        PTR => Type::Pointer(inner(reader)?.into()),
        BYREF => Type::Reference(inner(reader)?.into()),
        SZARRAY => Type::Array { element: inner(reader)?.into(), rank: 1 },
        ARRAY => {
            let element = inner(reader)?.into();
            let rank = compressed(reader)?.clamp(1, MOST_RANK);
            for _sizes_then_lower_bounds in 0..2 {
                for _ in 0..compressed(reader)? {
                    compressed(reader)?;
                }
            }
            Type::Array { element, rank }
        }
        GENERICINST => {
            let generic = inner(reader)?.into();
            let arguments = (0..compressed(reader)?).map(|_| inner(reader)).collect::<Option<_>>()?;
            Type::Instance { generic, arguments }
        }
        FNPTR => {
            parameters_at_depth(reader, depth + 1)?;
            Type::Keyword("delegate*")
        }
        CMOD_REQD | CMOD_OPT => {
            let _modifier = compressed(reader)?;
            inner(reader)?
        }
        MODULE_ZAPSIG => {
            let _module = compressed(reader)?;
            inner(reader)?;
            Type::Foreign
        }
        NATIVE_VALUETYPE_ZAPSIG | SENTINEL | PINNED => inner(reader)?,
        other => Type::Keyword(keyword(other)?),
    })
}

fn keyword(element_type: u8) -> Option<&'static str> {
    Some(match element_type {
        0x01 => "void",
        0x02 => "bool",
        0x03 => "char",
        0x04 => "sbyte",
        0x05 => "byte",
        0x06 => "short",
        0x07 => "ushort",
        0x08 => "int",
        0x09 => "uint",
        0x0a => "long",
        0x0b => "ulong",
        0x0c => "float",
        0x0d => "double",
        0x0e => "string",
        0x16 => "TypedReference",
        0x18 => "nint",
        0x19 => "nuint",
        0x1c => "object",
        // Stands for any class, in code that instances of a generic share.
        0x3e => "__Canon",
        _ => return None,
    })
}
