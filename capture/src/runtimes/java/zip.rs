//! A jar or another ZIP file, of which only the index and the members that are asked for are read.

use crate::os::access::{self, Root};
use emberline_shared::profile::inflate;
use rawzip::{CompressionMethod, FileReader, ZipArchive, ZipArchiveEntryWayfinder};
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

/// A jar inside a jar is the largest thing that is wanted.
const MOST_MEMBER_BYTES: u64 = 256 << 20;

struct Member {
    place: ZipArchiveEntryWayfinder,
    is_deflated: bool,
}

pub struct Zip {
    archive: ZipArchive<FileReader>,
    members: BTreeMap<String, Member>,
}

impl Zip {
    pub fn open(root: Option<&Root>, path: &Path) -> Option<Self> {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipArchive::from_file(access::open(root, path).ok()?, &mut buffer).ok()?;
        let mut members = BTreeMap::new();
        let mut entries = archive.entries(&mut buffer);
        while let Some(entry) = entries.next_entry().ok()? {
            let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
            let is_deflated = entry.compression_method() == CompressionMethod::DEFLATE;
            members.insert(name, Member { place: entry.wayfinder(), is_deflated });
        }
        Some(Self { archive, members })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.members.keys().map(String::as_str)
    }

    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        let Member { place, is_deflated } = *self.members.get(name)?;
        let size = Some(place.uncompressed_size_hint()).filter(|&size| size <= MOST_MEMBER_BYTES)?;
        let mut stored = Vec::new();
        self.archive.get_entry(place).ok()?.reader().take(MOST_MEMBER_BYTES).read_to_end(&mut stored).ok()?;
        if is_deflated { inflate(&stored, size) } else { Some(stored) }
    }
}
