//! The rows that describe code and who ran it.

use super::ids::*;
use super::{Checksum, Upstream};
use serde::{Deserialize, Serialize};
use std::num::NonZeroU32;

/// A line number, counted from one.
pub type Line = NonZeroU32;

/// How far the stored text of a file is known to be what was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    Verified,
    Likely,
    Stale,
    #[default]
    Missing,
}

impl Trust {
    pub fn word(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Likely => "likely",
            Self::Stale => "stale",
            Self::Missing => "missing",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceFile {
    /// As the debug info or the imported file gives it. Two versions of a file share a path.
    pub path: String,
    pub trust: Trust,
    /// Why `trust` is what it is; for a missing file, what was tried.
    pub evidence: String,
    /// The key of its text in [`Profile::sources`](super::Profile::sources).
    pub content: Option<String>,
    /// What the compiler recorded of it.
    pub checksum: Option<Checksum>,
    pub upstream: Option<Upstream>,
    /// The URL of its text that its PDB gives.
    pub source_link: Option<String>,
}

/// An executable or a shared library.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    pub path: String,
    pub build_id: Option<String>,
    /// `None` where the profile came from a tool that does not say.
    pub symbols: Option<SymbolLevel>,
    /// Whether the compiler optimised it, if that is known.
    pub optimised: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SymbolLevel {
    /// The file was gone, unreadable or not the one that ran.
    Unreadable,
    /// Exported names at most.
    Stripped,
    Names,
    Lines,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: StringId,
    /// Where it is defined.
    pub file: Option<FileId>,
    pub line: Option<Line>,
    /// Known for JavaScript, where a whole program can be one line.
    pub column: Option<Line>,
    pub module: Option<ModuleId>,
    pub role: Role,
    pub space: Space,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    Named,
    /// Code for which no name was found.
    Unresolved,
    /// Stands at the root of a stack whose outer frames are unknown.
    Cut,
    /// The whole stack of a sample that came without one.
    NoStack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    User,
    Kernel,
    Jit,
}

/// A place inside a function: where it was running, or where it made a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub function: FunctionId,
    pub file: Option<FileId>,
    pub line: Option<Line>,
    /// In the module's own address space. A caller's is one byte before its return address.
    pub address: Option<u64>,
    /// Whether the compiler inlined this function into its caller.
    pub inlined: bool,
}

impl Frame {
    /// A frame of which only the function is known.
    pub fn of(function: FunctionId) -> Self {
        Self { function, file: None, line: None, address: None, inlined: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    pub parent: Option<StackId>,
    pub frame: FrameId,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Process {
    pub pid: Option<u32>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thread {
    pub process: ProcessId,
    pub tid: Option<u32>,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Instruction {
    pub module: ModuleId,
    /// The address of the symbol that holds it.
    pub symbol_address: u64,
    pub address: u64,
    pub size: u8,
    pub text: StringId,
    /// The function that holds it, and those inlined there, each with its line.
    pub site: StackId,
}
