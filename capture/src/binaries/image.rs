//! An ELF file in memory.

use super::signed_returns::{self, Table};
use framehop::ExplicitModuleSectionInfo;
use gimli::UnwindSection;
use object::{Object, ObjectSection, ObjectSegment};
use std::fs::{File, Metadata};
use std::io::Read;
use std::ops::{Deref, Range};
use std::os::unix::fs::MetadataExt;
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
    mapped: Option<Mapped>,
    segments: Vec<Segment>,
    unwind_entries: OnceLock<Vec<Range<u64>>>,
    /// The unwind table in use, if it had to be changed for the unwinder.
    mended_table: OnceLock<Option<Bytes>>,
    pub(super) go_table: OnceLock<Option<super::go::Position>>,
}

struct Mapped {
    file: File,
    /// As it was then.
    metadata: Metadata,
}

/// A part of the file that is loaded into memory.
struct Segment {
    file_range: Range<u64>,
    address: u64,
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
        let size = metadata.len();
        let modified = metadata.modified().ok();
        let is_settled = modified.and_then(|time| time.elapsed().ok()).is_some_and(|age| age > SETTLED_AGE);
        if !is_settled
            && size <= MOST_COPIED_BYTES_EACH
            && COPIED_BYTES.fetch_add(size, Ordering::Relaxed) < MOST_COPIED_BYTES
        {
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes).ok()?;
            return Some(Self { modified, ..Self::parse(Bytes::new(bytes))? });
        }
        Self::map(file)
    }

    /// Never copies. It is for a binary that is read only while a process runs it.
    pub fn map(file: File) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        let modified = metadata.modified().ok();
        let map = crate::os::mapped::binary(&file)?;
        Some(Self { modified, mapped: Some(Mapped { file, metadata }), ..Self::parse(Bytes::new(map))? })
    }

    /// The program that a process runs, mapped.
    pub fn of_process(pid: i32) -> Option<Self> {
        Self::map(File::open(format!("/proc/{pid}/exe")).ok()?)
    }

    /// Whether the bytes are still those that were first read. A copy always is, but a mapped file can be rewritten.
    pub fn is_intact(&self) -> bool {
        let Some(Mapped { file, metadata: then }) = &self.mapped else { return true };
        let Ok(now) = file.metadata() else { return false };
        // A mere rename or deletion touches it too, so that counts only if some file is known to have shrunk.
        let was_touched = (now.ctime(), now.ctime_nsec()) != (then.ctime(), then.ctime_nsec());
        let may_have_holes = was_touched && crate::os::mapped::has_holes();
        now.len() == self.bytes.len() as u64 && now.modified().ok() == self.modified && !may_have_holes
    }

    pub fn parse(bytes: Bytes) -> Option<Self> {
        let object = object::File::parse(&*bytes).ok()?;
        let build_id = object.build_id().ok().flatten().map(Vec::from);
        let segments = object
            .segments()
            .map(|segment| {
                let (offset, size) = segment.file_range();
                Segment { file_range: offset..offset.saturating_add(size), address: segment.address() }
            })
            .collect();
        Some(Self {
            bytes,
            build_id,
            modified: None,
            mapped: None,
            segments,
            unwind_entries: OnceLock::new(),
            mended_table: OnceLock::new(),
            go_table: OnceLock::new(),
        })
    }

    pub fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(&*self.bytes).ok()
    }

    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        let segment = self.segments.iter().find(|segment| segment.file_range.contains(&file_offset))?;
        Some(segment.address.wrapping_add(file_offset - segment.file_range.start))
    }

    /// The file offset from which some pages were loaded, given as distances above the file's first byte.
    pub fn offset_of_pages(&self, distances: Range<u64>) -> Option<u64> {
        let base = self.address_of(0)?;
        let start = base.checked_add(distances.start)?;
        let end = base.checked_add(distances.end)?;
        // A segment need not start or end on a page, so the one that has most of them is taken.
        let shared_bytes = |segment: &&Segment| {
            let segment_end = segment.address.saturating_add(segment.file_range.end - segment.file_range.start);
            segment_end.min(end).saturating_sub(segment.address.max(start))
        };
        let segment = self.segments.iter().max_by_key(shared_bytes).filter(|segment| shared_bytes(segment) > 0)?;
        segment.file_range.start.checked_add(start)?.checked_sub(segment.address)
    }

    pub fn bytes_at(&self, addresses: &Range<u64>) -> Option<&[u8]> {
        let segment = self.segments.iter().find(|segment| {
            addresses.start.wrapping_sub(segment.address) < segment.file_range.end - segment.file_range.start
        })?;
        let start = usize::try_from(segment.file_range.start + (addresses.start - segment.address)).ok()?;
        let length = usize::try_from(addresses.end.checked_sub(addresses.start)?).ok()?;
        self.bytes.get(start..)?.get(..length)
    }

    /// A section's addresses and bytes.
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

    /// `.eh_frame`, unless `.debug_frame` is larger. Without asynchronous unwind tables, `.eh_frame` covers only the
    /// start-up code.
    fn useful_eh_frame(&self) -> Option<(Range<u64>, Bytes)> {
        let size = |name| self.object().and_then(|object| Some(object.section_by_name(name)?.size()));
        if size(".debug_frame") > size(".eh_frame") { None } else { self.section(".eh_frame") }
    }

    /// The base address is left at zero, so that the unwinder works in the file's own addresses.
    pub fn unwind_sections(&self) -> ExplicitModuleSectionInfo<Bytes> {
        let (eh_frame_svma, eh_frame) = self.useful_eh_frame().unzip();
        let debug_frame = if eh_frame.is_none() { self.section(".debug_frame") } else { None };
        let (eh_frame_hdr_svma, eh_frame_hdr) = self.section(".eh_frame_hdr").unzip();
        ExplicitModuleSectionInfo {
            text_svma: self.section(".text").map(|(addresses, _)| addresses),
            got_svma: self.section(".got").map(|(addresses, _)| addresses),
            debug_frame: debug_frame.map(|(_, bytes)| self.for_unwinder(Table::DebugFrame, bytes)),
            eh_frame_svma,
            eh_frame: eh_frame.map(|bytes| self.for_unwinder(Table::EhFrame, bytes)),
            eh_frame_hdr_svma,
            eh_frame_hdr,
            ..ExplicitModuleSectionInfo::default()
        }
    }

    fn for_unwinder(&self, table: Table, bytes: Bytes) -> Bytes {
        let mend = || {
            if self.object()?.architecture() != object::Architecture::Aarch64 {
                return None;
            }
            signed_returns::without_signing(table, &bytes).map(Bytes::new)
        };
        self.mended_table.get_or_init(mend).clone().unwrap_or(bytes)
    }

    /// The function around an address, as far as the unwind table knows.
    pub fn unwind_entry(&self, address: u64) -> Option<Range<u64>> {
        let entries = self.unwind_entries.get_or_init(|| self.read_unwind_entries());
        let before = &entries[..entries.partition_point(|entry| entry.start <= address)];
        before.last().filter(|entry| entry.contains(&address)).cloned()
    }

    fn read_unwind_entries(&self) -> Vec<Range<u64>> {
        let endian = gimli::NativeEndian::default();
        let bases = gimli::BaseAddresses::default();
        let mut entries = if let Some((addresses, bytes)) = self.useful_eh_frame() {
            covered(&gimli::EhFrame::new(&bytes, endian), &bases.set_eh_frame(addresses.start))
        } else if let Some((_, bytes)) = self.section(".debug_frame") {
            covered(&gimli::DebugFrame::new(&bytes, endian), &bases)
        } else {
            Vec::new()
        };
        entries.sort_unstable_by_key(|entry| entry.start);
        entries
    }
}

/// The addresses that each entry of an unwind table covers.
fn covered<R: gimli::Reader, S: UnwindSection<R>>(section: &S, bases: &gimli::BaseAddresses) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let gimli::CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
        {
            ranges.push(entry.initial_address()..entry.end_address());
        }
    }
    ranges
}
