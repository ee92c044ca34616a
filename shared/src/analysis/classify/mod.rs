//! Whose code a function is, and which package it belongs to.

mod defaults;
mod go;
mod packages;
mod patterns;
mod places;
mod plumbing;
mod symbols;

pub use packages::{NO_PACKAGE, package};
pub(crate) use patterns::claims_that_restore;
pub use patterns::{Field, matches_any};
pub use places::{kind_of_file, kind_of_path};
pub use plumbing::is_plumbing;

use crate::profile::*;
use defaults::Defaults;
use patterns::{Patterns, Subject};
use serde::{Deserialize, Serialize};

/// The function that stands for all of Emberline's own code inside a recorded program.
pub const PROFILER: &str = "(profiler)";

/// Whether a file is one of the libraries that the recorder has a program load.
pub fn is_profilers_module(path: &str) -> bool {
    crate::text::base_name(path).starts_with("libemberline-")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Mine,
    Dependency,
    Standard,
    Kernel,
    Jit,
    Unknown,
}

impl Kind {
    pub const ALL: [Self; 6] = [Self::Mine, Self::Dependency, Self::Standard, Self::Kernel, Self::Jit, Self::Unknown];

    /// A folder, of no real machine, whose files are of this kind.
    pub fn stand_in_folder(self) -> &'static str {
        match self {
            Self::Dependency => "/vendor/",
            Self::Standard => "/standard-library/",
            _ => "",
        }
    }

    /// The kind of a whole that has parts of both kinds. A program is the user's though libraries are compiled into it.
    pub(crate) fn nearer_to_mine(self, other: Self) -> Self {
        if self as usize <= other as usize { self } else { other }
    }

    pub fn label(self) -> &'static str {
        ["My code", "Dependency", "Standard library", "Kernel", "JIT", "Unknown"][self as usize]
    }
}

/// The kind of each function, with the profile's own claims obeyed.
pub fn kinds(profile: &Profile) -> Table<FunctionId, Kind> {
    Classifier::new(profile, &[]).kinds()
}

/// Tells whose code the functions and files of one profile are.
pub struct Classifier<'a> {
    profile: &'a Profile,
    defaults: Defaults<'a>,
    patterns: Patterns,
}

impl<'a> Classifier<'a> {
    /// `claims` overrule the profile's own.
    pub fn new(profile: &'a Profile, claims: &[Claim]) -> Self {
        let mut all = profile.meta.claims();
        all.extend_from_slice(claims);
        Self { profile, defaults: Defaults::of(profile), patterns: Patterns::new(all) }
    }

    pub fn kinds(&self) -> Table<FunctionId, Kind> {
        self.profile.functions.ids().map(|function| self.kind_of_function(function)).collect()
    }

    fn kind_of_function(&self, id: FunctionId) -> Kind {
        let default = self.defaults.kind_of_function(id);
        let is_code = matches!(self.profile.functions[id].role, Role::Named | Role::Unresolved);
        if self.patterns.is_empty() || !is_code {
            return default;
        }
        self.patterns.overrule(default, &Subject::of_function(self.profile, id))
    }

    /// A file is the user's if any function that is defined in it is. `None` for one in which none is defined.
    pub fn kinds_of_files(&self) -> Table<FileId, Option<Kind>> {
        let mut kinds: Table<FileId, Option<Kind>> = Table::filled(None, self.profile.files.len());
        for (id, function) in self.profile.functions.iter() {
            if let Some(file) = function.file {
                let kind = self.kind_of_function(id);
                kinds[file] = Some(kinds[file].map_or(kind, |known| known.nearer_to_mine(kind)));
            }
        }
        kinds
    }

    /// The kind of a file by its path and that of its module, which may be empty.
    pub fn kind_by_paths(&self, file: FileId, module_path: &str) -> Kind {
        let default = self.defaults.kind_of_file(file, module_path);
        self.patterns.overrule(default, &Subject::of_file(&self.profile.files[file].path, module_path))
    }

    /// The kind of each file, where its module is not known.
    pub fn kinds_of_all_files(&self) -> Table<FileId, Kind> {
        let known = self.kinds_of_files();
        known.iter().map(|(file, kind)| kind.unwrap_or_else(|| self.kind_by_paths(file, ""))).collect()
    }

    /// A folder that says no more of a module than whether it is an installed library or tool.
    pub(crate) fn stand_in_folder_of_module(&self, module_path: &str) -> &'static str {
        if self.defaults.kind_of_module(module_path) == Kind::Mine { "" } else { "/usr/lib/" }
    }
}
