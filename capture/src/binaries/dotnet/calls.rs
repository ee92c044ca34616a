//! The calls in a stretch of IL.

use super::metadata::Metadata;
use super::metadata::fields::{MEMBER_REF_NAME, METHOD_NAME, METHOD_SPEC_METHOD};
use super::spelling::{self, Name};
use emberline_shared::profile::Line;

// The opcodes that call.
const CALL: u8 = 0x28;
const CALLI: u8 = 0x29;
const CALLVIRT: u8 = 0x6f;
const NEWOBJ: u8 = 0x73;
// These call the runtime, to allocate.
const BOX: u8 = 0x8c;
const NEWARR: u8 = 0x8d;
// The tables that their tokens can refer to.
const TYPE_REF: u8 = 0x01;
const TYPE_DEF: u8 = 0x02;
const METHOD_DEF: u8 = 0x06;
const MEMBER_REF: u8 = 0x0a;
const STAND_ALONE_SIG: u8 = 0x11;
const TYPE_SPEC: u8 = 0x1b;
const METHOD_SPEC: u8 = 0x2b;

/// Stands for the runtime's functions that make an array or a box.
const ALLOCATOR: &str = "(allocator)";

pub struct Call {
    /// From the start of the stretch.
    pub offset: u32,
    table: u8,
    row: u32,
}

/// It goes by the look of the bytes, so an operand can now and then pass for a call. None is ever missed.
pub fn find(il: &[u8]) -> impl Iterator<Item = Call> {
    (0..).zip(il.windows(5)).filter_map(|(offset, bytes)| match *bytes {
        [
            CALL | CALLI | CALLVIRT | NEWOBJ,
            a,
            b,
            c,
            table @ (METHOD_DEF | MEMBER_REF | STAND_ALONE_SIG | METHOD_SPEC),
        ]
        | [BOX | NEWARR, a, b, c, table @ (TYPE_REF | TYPE_DEF | TYPE_SPEC)] => {
            Some(Call { offset, table, row: u32::from_le_bytes([a, b, c, 0]) })
        }
        _ => None,
    })
}

impl Call {
    /// Without its class, which for a virtual call is not that of the code that runs.
    pub fn callee(&self, metadata: &Metadata) -> Option<String> {
        let name = match self.table {
            METHOD_DEF => metadata.text(METHOD_NAME, self.row),
            MEMBER_REF => metadata.text(MEMBER_REF_NAME, self.row),
            METHOD_SPEC => {
                let coded = metadata.number(METHOD_SPEC_METHOD, self.row)?;
                metadata.text(if coded & 1 == 0 { METHOD_NAME } else { MEMBER_REF_NAME }, coded >> 1)
            }
            TYPE_REF | TYPE_DEF | TYPE_SPEC => return Some(ALLOCATOR.into()),
            _ => None,
        };
        Some(name?.into())
    }
}

/// One of the calls that some machine code may be making.
#[derive(Clone)]
pub struct PossibleCall {
    /// As the compiler wrote it.
    pub(super) callee: String,
    pub line: Option<Line>,
}

impl PossibleCall {
    pub fn allocates(&self) -> bool {
        [ALLOCATOR, ".ctor"].contains(&&*self.callee)
    }

    /// Whether a function, by its name in the profile, can be the one that it calls.
    pub fn may_reach(&self, function: &str) -> bool {
        let plain = without_brackets(function);
        if self.callee == ".ctor" {
            let mut parts = plain.rsplit('.');
            return parts.next() == parts.next();
        }
        let member = spelling::spell(&[], &Name { text: self.callee.clone(), ..Name::default() });
        plain.strip_suffix(&member).is_some_and(|class| class.ends_with('.'))
    }
}

/// Drops type parameters and parameters.
fn without_brackets(name: &str) -> String {
    let mut plain = String::new();
    let mut depth = 0;
    for character in name.chars() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth -= 1,
            _ if depth == 0 => plain.push(character),
            _ => {}
        }
    }
    plain
}
