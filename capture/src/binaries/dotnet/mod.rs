//! .NET's assemblies: their methods' names, their precompiled code, and their Portable PDBs.

mod assembly;
mod calls;
mod il_map;
mod metadata;
mod methods;
mod native_format;
mod pdb_search;
mod portable_executable;
mod precompiled;
mod signatures;
mod spelling;
#[cfg(test)]
mod tests;

pub use assembly::{Assembly, Located};
pub use calls::PossibleCall;
#[cfg(test)]
pub use il_map::InIl;
pub use il_map::{Boundary, IlMap};
pub use spelling::{Name, spell};

use anyhow::{Context, Result, ensure};
use emberline_shared::bundle::is_zip;
use emberline_shared::source::pdb::PortablePdb;
use portable_executable::PortableExecutable;
use std::path::Path;

const ASSEMBLY_MAGIC: &[u8] = b"MZ";
const PDB_MAGIC: &[u8] = b"BSJB";

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(ASSEMBLY_MAGIC) || bytes.starts_with(PDB_MAGIC) || is_zip(bytes)
}

/// The PDBs that a file stands for. It may be an assembly, a PDB, or a symbol package that holds several.
pub fn pdbs(path: &Path, bytes: &[u8]) -> Result<Vec<PortablePdb>> {
    if bytes.starts_with(ASSEMBLY_MAGIC) {
        return Ok(vec![pdb_of_assembly(path, bytes)?]);
    }
    let pdbs = pdb_search::inside(bytes);
    ensure!(!pdbs.is_empty(), "it holds no readable Portable PDB. Build with DebugType=portable");
    Ok(pdbs.into_iter().map(|pdb| pdb.main).collect())
}

fn pdb_of_assembly(path: &Path, bytes: &[u8]) -> Result<PortablePdb> {
    let image = PortableExecutable::parse(bytes.into())
        .filter(|image| !image.pdb_guids().is_empty())
        .context("it names no PDB. Build with DebugType=portable or embedded")?;
    let pdb = pdb_search::find(None, path, &image)
        .context("no Portable PDB of this build is embedded in it, or beside it as a .pdb or in a .snupkg")?;
    Ok(pdb.main)
}
