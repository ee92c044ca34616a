//! The ZIP container.

use super::{BundleError, MOST_INFLATED_BYTES, damaged};
use crate::profile::{Blob, inflate};
use crc::Crc;
use foldhash::HashMap;
use rawzip::{CompressionMethod, ZipArchive, ZipArchiveWriter};
use std::borrow::Cow;
use std::io::{self, Write};
use std::ops::Range;
use std::sync::LazyLock;

struct Member {
    data: Range<usize>,
    deflated: bool,
    size: u64,
    crc: u32,
}

pub struct Reader<'a> {
    bytes: &'a [u8],
    members: HashMap<String, Member>,
    /// What the members say that they inflate to, together.
    pub inflated_bytes: u64,
}

impl<'a> Reader<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, BundleError> {
        let archive = ZipArchive::from_slice(bytes).map_err(|_| BundleError::Cut)?;
        let broken_index = |error| damaged(format!("its index cannot be read ({error})"));
        let mut members = HashMap::default();
        let (mut inflated, mut stored) = (0u64, 0u64);
        let mut entries = archive.entries();
        while let Some(entry) = entries.next_entry().map_err(broken_index)? {
            let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
            let deflated = match entry.compression_method() {
                CompressionMethod::DEFLATE => true,
                CompressionMethod::STORE => false,
                _ => continue,
            };
            let (start, end) = archive.get_entry(entry.wayfinder()).map_err(broken_index)?.compressed_data_range();
            let size = entry.uncompressed_size_hint();
            inflated = inflated.saturating_add(size);
            stored += end - start;
            members.insert(name, Member { data: start as usize..end as usize, deflated, size, crc: entry.crc32() });
        }
        if stored > bytes.len() as u64 {
            return Err(damaged("its members overlap"));
        }
        if inflated > MOST_INFLATED_BYTES {
            let [size, limit] = [inflated, MOST_INFLATED_BYTES].map(|size| crate::text::units::bytes(size as f64));
            return Err(BundleError::TooLarge(format!("it inflates to {size}, and the limit is {limit}")));
        }
        Ok(Self { bytes, members, inflated_bytes: inflated })
    }

    pub fn names(&self) -> std::collections::BTreeSet<&str> {
        self.members.keys().map(String::as_str).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.members.contains_key(name)
    }

    fn member(&self, name: &str) -> Result<(&Member, &'a [u8]), BundleError> {
        let found = self.members.get(name).and_then(|member| Some((member, self.bytes.get(member.data.clone())?)));
        found.ok_or_else(|| damaged(format!("{name} is missing")))
    }

    /// A member's bytes, checked against its CRC. One over `limit` is refused before it is inflated.
    pub fn read(&self, name: &str, limit: u64) -> Result<Cow<'a, [u8]>, BundleError> {
        let (member, data) = self.member(name)?;
        if member.size > limit {
            return Err(damaged(format!("{name} is larger than it can be")));
        }
        let bytes = if member.deflated { inflate(data, member.size).map(Cow::Owned) } else { Some(data.into()) };
        let intact = |bytes: &Cow<[u8]>| checksum(bytes) == member.crc;
        bytes.filter(intact).ok_or_else(|| damaged(format!("{name} does not match its checksum")))
    }

    /// A member as it is stored, to be inflated and checked later.
    pub fn blob(&self, name: &str) -> Result<Blob, BundleError> {
        let (member, data) = self.member(name)?;
        Ok(match member.deflated {
            true => Blob::Deflated { bytes: data.to_vec(), size: member.size },
            false => Blob::Plain(data.to_vec()),
        })
    }
}

fn checksum(bytes: &[u8]) -> u32 {
    // Built when first needed: its tables would be 16 kB of the page's download.
    static CRC: LazyLock<Crc<u32, crc::Table<16>>> =
        LazyLock::new(|| Crc::<u32, crc::Table<16>>::new(std::hint::black_box(&crc::CRC_32_ISO_HDLC)));
    let mut digest = CRC.digest();
    bytes.chunks(1 << 16).for_each(|part| digest.update(part));
    digest.finalize()
}

pub struct Writer<W: Write>(ZipArchiveWriter<W>);

impl<W: Write> Writer<W> {
    pub fn new(output: W) -> Self {
        Self(ZipArchiveWriter::new(output))
    }

    pub fn add(&mut self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let file = self.0.new_file(name).compression_method(CompressionMethod::DEFLATE);
        let (mut entry, config) = file.start().map_err(io::Error::other)?;
        let mut writer = config.wrap(flate2::write::DeflateEncoder::new(&mut entry, flate2::Compression::default()));
        writer.write_all(bytes)?;
        let (encoder, descriptor) = writer.finish().map_err(io::Error::other)?;
        encoder.finish()?;
        entry.finish(descriptor).map(drop).map_err(io::Error::other)
    }

    pub fn finish(self) -> io::Result<()> {
        self.0.finish().map_err(io::Error::other)?.flush()
    }
}
