//! The shape of `manifest.json`.

use crate::profile::*;
use serde::{Deserialize, Serialize};

pub const MEMBER: &str = "manifest.json";
pub const FORMAT: &str = "emberline";

/// The numbers by which roles and spaces are stored.
pub const ROLES: [Role; 4] = [Role::Named, Role::Unresolved, Role::Cut, Role::NoStack];
pub const SPACES: [Space; 3] = [Space::User, Space::Kernel, Space::Jit];

/// The keys that every version has. They are read first, alone.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub format: String,
    pub major_version: u32,
    pub writer: String,
}

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: String,
    pub major_version: u32,
    pub minor_version: u32,
    pub writer: String,
    /// The columns of each are under `profiles/<index>/`.
    pub profiles: Vec<ProfileEntry>,
}

#[derive(Serialize, Deserialize)]
pub struct ProfileEntry {
    pub meta: Meta,
    pub rows: Rows,
    pub streams: Vec<StreamEntry>,
    pub modules: Table<ModuleId, Module>,
    pub files: Table<FileId, SourceFile>,
    pub processes: Table<ProcessId, Process>,
    pub threads: Table<ThreadId, Thread>,
}

#[derive(Serialize, Deserialize)]
pub struct Rows {
    pub strings: u64,
    pub functions: u64,
    pub frames: u64,
    pub stacks: u64,
    pub instructions: u64,
}

#[derive(Serialize, Deserialize)]
pub struct StreamEntry {
    pub event: String,
    pub rows: u64,
    pub timed: bool,
    pub counts: CountsEntry,
    pub metrics: Vec<MetricEntry>,
    pub labels: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CountsEntry {
    One,
    Each,
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub struct MetricEntry {
    pub name: String,
    pub unit: String,
    pub exact: bool,
    /// Without it, the weights are a column.
    pub per_sample: Option<f64>,
}
