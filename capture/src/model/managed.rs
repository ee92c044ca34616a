//! Processes and places of languages that have a runtime.

use super::SpaceId;
use emberline_shared::profile::Line;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// A place in a function of a managed language.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub name: String,
    /// Empty if it is not known.
    pub path: String,
    pub definition: Option<Line>,
    pub line: Option<Line>,
}

impl Site {
    /// A function of which only the name is known.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// A row in the table of runtimes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RuntimeId(pub u8);

/// A process that has a runtime or generates code, with what is needed to find its logs and source after it has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Managed {
    pub space: SpaceId,
    /// `None` for generated code of no runtime that is known.
    pub runtime: Option<RuntimeId>,
    /// As the process itself knows it, which differs in a container.
    pub own_pid: i32,
    pub uid: u32,
    /// Zero if it is not known.
    pub started_unix_s: u64,
    /// How far the clock in its logs is ahead of that of the samples, as in a time namespace.
    pub clock_offset_ns: i64,
    /// The working folder.
    pub folder: PathBuf,
    /// The program's file first.
    pub arguments: Vec<String>,
    pub jitdump: Option<PathBuf>,
    /// The jars that it was seen to have open.
    pub libraries: BTreeSet<PathBuf>,
}
