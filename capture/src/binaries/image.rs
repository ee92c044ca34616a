//! An ELF file in memory.

use framehop::ExplicitModuleSectionInfo;
use gimli::UnwindSection;
use object::{Object, ObjectSection, ObjectSegment};
use std::fs::File;
use std::io::Read;
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

const MOST_COPIED_BYTES_EACH: u64 = 32 << 20;
const MOST_COPIED_BYTES: u64 = 128 << 20;
/// A file that has not changed for this long is not one that the profiled command is making.
const SETTLED_AGE: Duration = Duration::from_secs(3600);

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
    mapped: Option<File>,
    /// The file range and first address of each loaded segment.
    segments: Vec<(Range<u64>, u64)>,
    unwind_entries: OnceLock<Vec<Range<u64>>>,
    /// Where Go's table is in the bytes, and where its text starts.
    pub(super) go_table: OnceLock<Option<(usize, u64)>>,
}

impl Image {
    pub fn open(path: &Path) -> Option<Self> {
        Self::read(crate::os::files::open_regular(path).ok()?)
    }

    /// A build or a script can rewrite a binary in place once it has run, so small and
    /// recent ones are copied. The rest are mapped, and checked before their symbols are read.
    pub fn read(mut file: File) -> Option<Self> {
        static COPIED_BYTES: AtomicU64 = AtomicU64::new(0);
        let metadata = file.metadata().ok()?;
        let is_settled = metadata.modified().ok().and_then(|time| time.elapsed().ok()) > Some(SETTLED_AGE);
        let (size, modified) = (metadata.len(), metadata.modified().ok());
        if !is_settled
            && size <= MOST_COPIED_BYTES_EACH
            && COPIED_BYTES.fetch_add(size, Ordering::Relaxed) < MOST_COPIED_BYTES
        {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).ok()?;
            return Some(Self { modified, ..Self::parse(Bytes::new(bytes))? });
        }
        let map = crate::os::mapped::binary(&file)?;
        Some(Self { modified, mapped: Some(file), ..Self::parse(Bytes::new(map))? })
    }

    pub fn is_intact(&self) -> bool {
        let unchanged =
            |now: std::fs::Metadata| now.len() == self.bytes.len() as u64 && now.modified().ok() == self.modified;
        self.mapped.as_ref().is_none_or(|file| file.metadata().is_ok_and(unchanged))
    }

    pub fn parse(bytes: Bytes) -> Option<Self> {
        let object = object::File::parse(&*bytes).ok()?;
        let build_id = object.build_id().ok().flatten().map(Vec::from);
        let extent = |(offset, size): (u64, u64)| offset..offset.saturating_add(size);
        let segments = object.segments().map(|segment| (extent(segment.file_range()), segment.address())).collect();
        Some(Self {
            bytes,
            build_id,
            modified: None,
            mapped: None,
            segments,
            unwind_entries: OnceLock::new(),
            go_table: OnceLock::new(),
        })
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

    /// Without asynchronous unwind tables, `.eh_frame` covers only the start-up code.
    fn prefers_debug_frame(&self) -> bool {
        let size = |name| self.object().and_then(|object| Some(object.section_by_name(name)?.size()));
        size(".debug_frame") > size(".eh_frame")
    }

    /// With a base address of zero, so that the unwinder works in the file's own addresses.
    pub fn unwind_sections(&self) -> ExplicitModuleSectionInfo<Bytes> {
        let (eh_frame_svma, eh_frame) = self.section(".eh_frame").filter(|_| !self.prefers_debug_frame()).unzip();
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
            let mut entries =
                match (self.section(".eh_frame").filter(|_| !self.prefers_debug_frame()), self.section(".debug_frame"))
                {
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
