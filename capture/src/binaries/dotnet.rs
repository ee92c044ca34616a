//! Finds the Portable PDB of a .NET assembly: embedded in it, beside it, or in a symbol package.

use anyhow::{Context, Result, ensure};
use emberline_shared::bundle::is_zip;
use emberline_shared::formats::archives;
use emberline_shared::profile::inflate;
use emberline_shared::source::pdb::PortablePdb;
use object::pe::{self, ImageNtHeaders32, ImageNtHeaders64};
use object::read::pe::{ImageNtHeaders, PeFile};
use std::path::Path;

const ASSEMBLY_MAGIC: &[u8] = b"MZ";
const PDB_MAGIC: &[u8] = b"BSJB";
/// Two kinds of entry in a debug directory.
const CODE_VIEW: u32 = 2;
const EMBEDDED_PDB: u32 = 17;

struct DebugEntry<'a> {
    kind: u32,
    data: &'a [u8],
}

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.starts_with(ASSEMBLY_MAGIC) || bytes.starts_with(PDB_MAGIC) || is_zip(bytes)
}

/// The PDBs that a file stands for. It may be an assembly, a PDB, or a symbol package that holds several.
pub fn pdbs(path: &Path, bytes: &[u8]) -> Result<Vec<PortablePdb>> {
    if bytes.starts_with(ASSEMBLY_MAGIC) {
        return Ok(vec![pdb_of_assembly(path, bytes)?]);
    }
    let pdbs = inside(bytes);
    ensure!(!pdbs.is_empty(), "it holds no readable Portable PDB. Build with DebugType=portable");
    Ok(pdbs)
}

fn pdb_of_assembly(path: &Path, bytes: &[u8]) -> Result<PortablePdb> {
    let entries = debug_entries::<ImageNtHeaders32>(bytes)
        .or_else(|| debug_entries::<ImageNtHeaders64>(bytes))
        .unwrap_or_default();
    let entry = |kind: u32, magic: &[u8]| entries.iter().find(|entry| entry.kind == kind)?.data.strip_prefix(magic);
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
    found.context("no Portable PDB of this build is embedded in it, or beside it as a .pdb or in a .snupkg")
}

/// The tables and heaps that describe an assembly's types.
pub fn metadata(bytes: &[u8]) -> Option<&[u8]> {
    fn of<Headers: ImageNtHeaders>(bytes: &[u8]) -> Option<&[u8]> {
        /// Where the runtime's header keeps the address of the metadata.
        const METADATA_FIELD: usize = 8;
        let file = PeFile::<Headers>::parse(bytes).ok()?;
        let directory = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR)?;
        let header = directory.data(bytes, &file.section_table()).ok()?;
        file.section_table().pe_data_at(bytes, u32::from_le_bytes(*header.get(METADATA_FIELD..)?.first_chunk()?))
    }
    of::<ImageNtHeaders32>(bytes).or_else(|| of::<ImageNtHeaders64>(bytes))
}

/// The PDBs in a symbol package, or the one that the bytes are.
fn inside(bytes: &[u8]) -> Vec<PortablePdb> {
    if !is_zip(bytes) {
        return PortablePdb::parse(bytes).into_iter().collect();
    }
    let files = archives::extract(bytes, &|name| name.ends_with(".pdb"));
    files.iter().flatten().filter_map(|(_, pdb)| PortablePdb::parse(pdb)).collect()
}

/// The entries of a PE file's debug directory.
fn debug_entries<Headers: ImageNtHeaders>(bytes: &[u8]) -> Option<Vec<DebugEntry<'_>>> {
    // The size of `IMAGE_DEBUG_DIRECTORY`, and the offsets of three of its fields.
    const ENTRY_BYTES: usize = 28;
    const TYPE: usize = 12;
    const SIZE_OF_DATA: usize = 16;
    const POINTER_TO_RAW_DATA: usize = 24;
    let file = PeFile::<Headers>::parse(bytes).ok()?;
    let directory = file.data_directory(pe::IMAGE_DIRECTORY_ENTRY_DEBUG)?.data(bytes, &file.section_table()).ok()?;
    let entry = |entry: &[u8]| {
        let field = |at: usize| u32::from_le_bytes([entry[at], entry[at + 1], entry[at + 2], entry[at + 3]]);
        let data = bytes.get(field(POINTER_TO_RAW_DATA) as usize..)?.get(..field(SIZE_OF_DATA) as usize)?;
        Some(DebugEntry { kind: field(TYPE), data })
    };
    Some(directory.chunks_exact(ENTRY_BYTES).filter_map(entry).collect())
}
