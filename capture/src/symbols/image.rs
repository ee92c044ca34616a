//! An ELF file in memory.
#![allow(unsafe_code)]

use framehop::ExplicitModuleSectionInfo;
use gimli::UnwindSection;
use object::{Object, ObjectSection, ObjectSegment};
use std::fs::File;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

/// A part of a shared buffer or mapped file.
#[derive(Clone)]
pub struct Bytes {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Bytes {
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Arc::new(owner) }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::new([])
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

pub struct Image {
    pub bytes: Bytes,
    pub build_id: Option<Vec<u8>>,
    /// When the file was written, which is the best guess at when it was built.
    pub modified: Option<SystemTime>,
    /// The file range and first address of each loaded segment.
    segments: Vec<(Range<u64>, u64)>,
    unwind_entries: OnceLock<Vec<Range<u64>>>,
}

impl Image {
    pub fn open(path: &Path) -> Option<Self> {
        Self::map(&crate::files::open_regular(path).ok()?)
    }

    pub fn map(file: &File) -> Option<Self> {
        // SAFETY: the mapping is only read. Linkers and installers replace a binary rather than write
        // into it; one that is written into breaks the profiled program, which maps it too, first.
        let map = unsafe { memmap2::Mmap::map(file) }.ok()?;
        Some(Self { modified: file.metadata().ok()?.modified().ok(), ..Self::parse(Bytes::new(map))? })
    }

    pub fn parse(bytes: Bytes) -> Option<Self> {
        let object = object::File::parse(&*bytes).ok()?;
        let build_id = object.build_id().ok().flatten().map(Vec::from);
        let extent = |(offset, size): (u64, u64)| offset..offset.saturating_add(size);
        let segments = object.segments().map(|segment| (extent(segment.file_range()), segment.address())).collect();
        Some(Self { bytes, build_id, modified: None, segments, unwind_entries: OnceLock::new() })
    }

    pub fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        let (range, address) = self.segments.iter().find(|(range, _)| range.contains(&file_offset))?;
        Some(address.wrapping_add(file_offset - range.start))
    }

    pub fn bytes_at(&self, addresses: &Range<u64>) -> Option<&[u8]> {
        let (range, address) = self
            .segments
            .iter()
            .find(|(range, address)| addresses.start.wrapping_sub(*address) < range.end - range.start)?;
        let start = usize::try_from(range.start + (addresses.start - address)).ok()?;
        self.bytes.get(start..)?.get(..usize::try_from(addresses.end.checked_sub(addresses.start)?).ok()?)
    }

    fn section(&self, name: &str) -> Option<(Range<u64>, Bytes)> {
        let object = self.object()?;
        let section = object.section_by_name(name)?;
        let addresses = section.address()..section.address().saturating_add(section.size());
        let bytes = match section.uncompressed_data().ok()? {
            std::borrow::Cow::Owned(inflated) => Bytes::new(inflated),
            std::borrow::Cow::Borrowed(data) => {
                let start = self.bytes.range.start + section.file_range()?.0 as usize;
                Bytes { owner: self.bytes.owner.clone(), range: start..start + data.len() }
            }
        };
        Some((addresses, bytes))
    }

    /// With a base address of zero, so that the unwinder works in the file's own addresses.
    pub fn unwind_sections(&self) -> ExplicitModuleSectionInfo<Bytes> {
        let (eh_frame_svma, eh_frame) = self.section(".eh_frame").unzip();
        let (eh_frame_hdr_svma, eh_frame_hdr) = self.section(".eh_frame_hdr").unzip();
        ExplicitModuleSectionInfo {
            text_svma: self.section(".text").map(|(addresses, _)| addresses),
            got_svma: self.section(".got").map(|(addresses, _)| addresses),
            debug_frame: eh_frame.is_none().then(|| self.section(".debug_frame")).flatten().map(|(_, bytes)| bytes),
            eh_frame_svma,
            eh_frame,
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..ExplicitModuleSectionInfo::default()
        }
    }

    /// The function around an address, as far as the unwind table knows.
    pub fn unwind_entry(&self, address: u64) -> Option<Range<u64>> {
        let entries = self.unwind_entries.get_or_init(|| {
            let mut entries = match (self.section(".eh_frame"), self.section(".debug_frame")) {
                (Some((addresses, bytes)), _) => {
                    let bases = gimli::BaseAddresses::default().set_eh_frame(addresses.start);
                    covered(&gimli::EhFrame::new(&bytes, gimli::NativeEndian::default()), &bases)
                }
                (_, Some((_, bytes))) => {
                    covered(&gimli::DebugFrame::new(&bytes, gimli::NativeEndian::default()), &Default::default())
                }
                _ => Vec::new(),
            };
            entries.sort_unstable_by_key(|entry| entry.start);
            entries
        });
        entries[..entries.partition_point(|entry| entry.start <= address)]
            .last()
            .filter(|entry| entry.contains(&address))
            .cloned()
    }
}

fn covered<R: gimli::Reader, S: UnwindSection<R>>(section: &S, bases: &gimli::BaseAddresses) -> Vec<Range<u64>> {
    let (mut ranges, mut entries) = (Vec::new(), section.entries(bases));
    while let Ok(Some(entry)) = entries.next() {
        if let gimli::CieOrFde::Fde(partial) = entry {
            ranges.extend(partial.parse(S::cie_from_offset).map(|entry| entry.initial_address()..entry.end_address()));
        }
    }
    ranges
}
