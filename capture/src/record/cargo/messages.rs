//! What Cargo says in JSON: the Cargo book's "External tools" and `cargo metadata`.

use serde::Deserialize;
use std::path::PathBuf;

#[derive(Deserialize)]
pub struct Metadata {
    pub workspace_root: PathBuf,
    pub packages: Vec<Package>,
}

#[derive(Deserialize)]
pub struct Package {
    pub id: String,
    pub name: String,
    pub version: String,
    pub default_run: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Message {
    CompilerArtifact(Artifact),
    BuildScriptExecuted { package_id: String, linked_paths: Vec<String>, env: Vec<(String, String)> },
}

impl Message {
    pub fn artifact(&self) -> Option<&Artifact> {
        match self {
            Self::CompilerArtifact(artifact) => Some(artifact),
            Self::BuildScriptExecuted { .. } => None,
        }
    }
}

#[derive(Deserialize)]
pub struct Artifact {
    pub package_id: String,
    pub manifest_path: PathBuf,
    pub target: Target,
    pub profile: Profile,
    pub filenames: Vec<PathBuf>,
    pub executable: Option<PathBuf>,
    /// Whether an earlier build made it.
    pub fresh: bool,
}

#[derive(Deserialize)]
pub struct Target {
    pub name: String,
    pub kind: Vec<String>,
}

#[derive(Deserialize)]
pub struct Profile {
    pub test: bool,
}
