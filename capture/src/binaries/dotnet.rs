//! Finds the Portable PDB of a .NET assembly: embedded in it, beside it, or in a symbol package.

use anyhow::{Context, Result};
use emberline_shared::formats::archives;
use emberline_shared::profile::inflate;
use emberline_shared::source::pdb::PortablePdb;
use object::read::pe::{ImageNtHeaders, PeFile};
use std::path::Path;

const CODE_VIEW: u32 = 2;
const EMBEDDED_PDB: u32 = 17;

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(b"MZ") || bytes.starts_with(b"BSJB") || emberline_shared::bundle::is_zip(bytes)
}

/// The PDB of an assembly or the PDB itself; or all those of a symbol package.
pub fn pdbs(path: &Path, bytes: &[u8]) -> Result<Vec<PortablePdb>> {
    if !bytes.starts_with(b"MZ") {
        return Some(inside(bytes))
            .filter(|pdbs| !pdbs.is_empty())
            .context("it holds no readable Portable PDB. Build with DebugType=portable");
    }
    let entries = debug_entries::<object::pe::ImageNtHeaders32>(bytes)
        .or_else(|| debug_entries::<object::pe::ImageNtHeaders64>(bytes));
    let entry = |kind: u32, magic: &[u8]| entries.iter().flatten().find(|entry| entry.0 == kind)?.1.strip_prefix(magic);
    let guid = entry(CODE_VIEW, b"RSDS")
        .and_then(|data| data.first_chunk())
        .context("it names no PDB. Build with DebugType=portable or embedded")?;
    let embedded = entry(EMBEDDED_PDB, b"MPDB")
        .and_then(|data| data.split_first_chunk())
        .and_then(|(size, data)| inflate(data, u32::from_le_bytes(*size).into()));
    let beside = std::fs::read_dir(path.with_file_name(".")).into_iter().flatten().flatten().map(|entry| entry.path());
    let packages = beside.filter(|other| other.extension().is_some_and(|extension| extension == "snupkg"));
    let files =
        [path.with_extension("pdb")].into_iter().chain(packages).filter_map(|path| crate::os::files::read_small(&path));
    let found = embedded.into_iter().chain(files).flat_map(|bytes| inside(&bytes)).find(|pdb| pdb.guid == *guid);
    Ok(vec![found.context("no Portable PDB of this build is embedded in it, or beside it as a .pdb or in a .snupkg")?])
}

/// The tables and heaps that describe an assembly's types.
pub fn metadata(bytes: &[u8]) -> Option<&[u8]> {
    fn of<Headers: ImageNtHeaders>(bytes: &[u8]) -> Option<&[u8]> {
        const RUNTIME_HEADER: usize = 14;
        let file = PeFile::<Headers>::parse(bytes).ok()?;
        let header = file.data_directory(RUNTIME_HEADER)?.data(bytes, &file.section_table()).ok()?;
        file.section_table().pe_data_at(bytes, u32::from_le_bytes(*header.get(8..)?.first_chunk()?))
    }
    of::<object::pe::ImageNtHeaders32>(bytes).or_else(|| of::<object::pe::ImageNtHeaders64>(bytes))
}

fn inside(bytes: &[u8]) -> Vec<PortablePdb> {
    match emberline_shared::bundle::is_zip(bytes) {
        true => archives::extract(bytes, &|name| name.ends_with(".pdb"))
            .iter()
            .flatten()
            .filter_map(|(_, pdb)| PortablePdb::parse(pdb))
            .collect(),
        false => PortablePdb::parse(bytes).into_iter().collect(),
    }
}

/// The type and data of each entry of a PE file's debug directory.
fn debug_entries<Headers: ImageNtHeaders>(bytes: &[u8]) -> Option<Vec<(u32, &[u8])>> {
    const DEBUG_DIRECTORY: usize = 6;
    let file = PeFile::<Headers>::parse(bytes).ok()?;
    let directory = file.data_directory(DEBUG_DIRECTORY)?.data(bytes, &file.section_table()).ok()?;
    let entry = |entry: &[u8]| {
        let field = |at: usize| u32::from_le_bytes([entry[at], entry[at + 1], entry[at + 2], entry[at + 3]]);
        Some((field(12), bytes.get(field(24) as usize..)?.get(..field(16) as usize)?))
    };
    Some(directory.chunks_exact(28).filter_map(entry).collect())
}
