//! Finds the Portable PDB of an assembly: embedded in it, beside it, in a symbol package, or in NuGet's cache.

use super::portable_executable::PortableExecutable;
use crate::os::access::{self, Root};
use emberline_shared::bundle::is_zip;
use emberline_shared::formats::archives;
use emberline_shared::source::pdb::{MethodDetails, PortablePdb};
use serde_json::Value;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MOST_FILE_BYTES: u64 = 200_000_000;
const CACHE_IN_HOME: &str = ".nuget/packages";

pub struct Pdb {
    pub main: PortablePdb,
    pub details: MethodDetails,
}

pub fn read(root: Option<&Root>, path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    access::open(root, path).ok()?.take(MOST_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Only a PDB of the very build is taken.
pub fn find(root: Option<&Root>, path: &Path, image: &PortableExecutable) -> Option<Pdb> {
    let guids = image.pdb_guids();
    let in_bytes = |bytes: Vec<u8>| inside(&bytes).into_iter().find(|pdb| guids.contains(&pdb.main.guid));
    let in_file = |path: PathBuf| in_bytes(read(root, &path)?);
    image
        .embedded_pdb()
        .and_then(in_bytes)
        .or_else(|| in_file(path.with_extension("pdb")))
        .or_else(|| files_beside(root, path, ".snupkg").into_iter().find_map(in_file))
        .or_else(|| places_in_nuget_caches(root, path).into_iter().find_map(in_file))
}

/// The PDBs in a symbol package, or the one that the bytes are.
pub fn inside(bytes: &[u8]) -> Vec<Pdb> {
    let parse = |bytes: &[u8]| PortablePdb::parse_with_details(bytes).map(|(main, details)| Pdb { main, details });
    if !is_zip(bytes) {
        return parse(bytes).into_iter().collect();
    }
    let files = archives::extract(bytes, &|name| name.ends_with(".pdb"));
    files.iter().flatten().filter_map(|(_, pdb)| parse(pdb)).collect()
}

fn files_beside(root: Option<&Root>, path: &Path, ending: &str) -> Vec<PathBuf> {
    let names = access::list(root, &path.with_file_name(".")).unwrap_or_default();
    names.iter().filter(|name| name.to_string_lossy().ends_with(ending)).map(|name| path.with_file_name(name)).collect()
}

/// A build copies a package's assembly to the program's folder, but leaves its PDB in the cache.
fn places_in_nuget_caches(root: Option<&Root>, assembly: &Path) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for list in files_beside(root, assembly, ".deps.json") {
        let dependencies = read(root, &list).and_then(|bytes| serde_json::from_slice(&bytes).ok());
        if let Some(in_cache) = dependencies.and_then(|dependencies| path_in_cache(&dependencies, assembly)) {
            let caches = nuget_caches(root, assembly);
            places.extend(caches.iter().map(|cache| cache.join(&in_cache).with_extension("pdb")));
        }
    }
    places
}

/// ```text
/// {"targets": {".NETCoreApp,Version=v8.0": {"Serilog/4.0.0": {"runtime": {"lib/net8.0/Serilog.dll": {}}}}},
///  "libraries": {"Serilog/4.0.0": {"type": "package", "path": "serilog/4.0.0"}}}
/// ```
fn path_in_cache(dependencies: &Value, assembly: &Path) -> Option<PathBuf> {
    let targets = dependencies["targets"].as_object()?.values();
    for (package, assets) in targets.filter_map(Value::as_object).flatten() {
        let mut files = assets["runtime"].as_object().into_iter().flatten().map(|(file, _)| Path::new(file));
        if let Some(file) = files.find(|file| file.file_name() == assembly.file_name()) {
            return Some(Path::new(dependencies["libraries"][package]["path"].as_str()?).join(file));
        }
    }
    None
}

/// Ours, and that of the user who built the program.
fn nuget_caches(root: Option<&Root>, assembly: &Path) -> Vec<PathBuf> {
    let homes = [std::env::home_dir(), home_of_owner(root, assembly)];
    let mut caches: Vec<_> = homes.into_iter().flatten().map(|home| home.join(CACHE_IN_HOME)).collect();
    caches.extend(std::env::var_os("NUGET_PACKAGES").map(PathBuf::from));
    caches
}

fn home_of_owner(root: Option<&Root>, file: &Path) -> Option<PathBuf> {
    let owner = access::open(root, file).ok()?.metadata().ok()?.uid().to_string();
    let users = read(root, Path::new("/etc/passwd"))?;
    for line in String::from_utf8_lossy(&users).lines() {
        if let [_name, _password, uid, _gid, _comment, home, ..] = line.split(':').collect::<Vec<_>>()[..]
            && uid == owner
        {
            return Some(home.into());
        }
    }
    None
}
