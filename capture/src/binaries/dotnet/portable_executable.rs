//! Finds the parts of an assembly's file.

use emberline_shared::formats::binary::Reader;
use emberline_shared::profile::inflate;
use object::pe::{self, ImageNtHeaders32, ImageNtHeaders64, ImageSectionHeader};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, PeFile};

/// Where the runtime's header has the addresses of two parts.
const METADATA_FIELD: usize = 8;
const NATIVE_HEADER_FIELD: usize = 64;
/// Two kinds of entry in a debug directory.
const CODE_VIEW: u32 = 2;
const EMBEDDED_PDB: u32 = 17;

pub struct PortableExecutable {
    bytes: Vec<u8>,
    layout: Layout,
}

/// Its addresses count from where the file is loaded.
struct Layout {
    sections: Vec<ImageSectionHeader>,
    runtime_header_address: u32,
    debug_directory_address: u32,
    debug_directory_size: u32,
    preferred_base: u64,
}

impl Layout {
    fn parse<Headers: ImageNtHeaders>(bytes: &[u8]) -> Option<Self> {
        let file = PeFile::<Headers>::parse(bytes).ok()?;
        let range = |index| file.data_directory(index).map(|directory| directory.address_range()).unwrap_or_default();
        let (debug_directory_address, debug_directory_size) = range(pe::IMAGE_DIRECTORY_ENTRY_DEBUG);
        Some(Self {
            sections: file.section_table().iter().copied().collect(),
            runtime_header_address: range(pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR).0,
            debug_directory_address,
            debug_directory_size,
            preferred_base: file.nt_headers().optional_header().image_base(),
        })
    }
}

impl PortableExecutable {
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let layout = Layout::parse::<ImageNtHeaders32>(&bytes).or_else(|| Layout::parse::<ImageNtHeaders64>(&bytes))?;
        Some(Self { bytes, layout })
    }

    /// A reader of the whole file, so that it can also go back.
    pub fn at(&self, address: u32) -> Option<Reader<'_>> {
        let (file_offset, _) = self.layout.sections.iter().find_map(|section| section.pe_file_range_at(address))?;
        Some(Reader::at(&self.bytes, file_offset as usize))
    }

    /// From an address that counts as if the file were loaded where it prefers, as a location's does.
    pub fn relative(&self, address: u64) -> Option<u32> {
        address.checked_sub(self.layout.preferred_base)?.try_into().ok()
    }

    /// The IL of the method whose header is at an address (ECMA-335 II.25.4).
    pub fn method_body(&self, address: u32) -> Option<&[u8]> {
        const TINY_FORMAT: u8 = 2;
        let mut header = self.at(address)?;
        let first = header.u8()?;
        if first & 3 == TINY_FORMAT {
            return header.take((first >> 2).into());
        }
        let _flags_and_stack_size = header.take(3)?;
        let size = header.u32()?;
        let _locals = header.u32()?;
        header.take(size.into())
    }

    /// From the start of the metadata to the end of the file.
    pub fn metadata(&self) -> Option<&[u8]> {
        Some(self.part(METADATA_FIELD)?.rest())
    }

    /// The header of its precompiled code.
    pub fn native_header(&self) -> Option<Reader<'_>> {
        self.part(NATIVE_HEADER_FIELD)
    }

    fn part(&self, field: usize) -> Option<Reader<'_>> {
        let runtime_header = self.at(self.layout.runtime_header_address)?;
        self.at(Reader::at(runtime_header.rest(), field).u32()?)
    }

    /// The ids of the PDBs that it names. A precompiled assembly names one for its machine code too.
    pub fn pdb_guids(&self) -> Vec<[u8; 16]> {
        let entries = self.debug_entries(CODE_VIEW);
        entries.iter().filter_map(|data| data.strip_prefix(b"RSDS")?.first_chunk().copied()).collect()
    }

    pub fn embedded_pdb(&self) -> Option<Vec<u8>> {
        let (size, data) = self.debug_entries(EMBEDDED_PDB).first()?.strip_prefix(b"MPDB")?.split_first_chunk()?;
        inflate(data, u32::from_le_bytes(*size).into())
    }

    /// The data of the debug directory's entries of one kind.
    fn debug_entries(&self, kind: u32) -> Vec<&[u8]> {
        // The size of `IMAGE_DEBUG_DIRECTORY`, and the offsets of three of its fields.
        const ENTRY_BYTES: usize = 28;
        const TYPE: usize = 12;
        const SIZE_OF_DATA: usize = 16;
        const POINTER_TO_RAW_DATA: usize = 24;
        let data_of = |entry: &[u8]| {
            let field = |offset| Reader::at(entry, offset).u32();
            if field(TYPE)? != kind {
                return None;
            }
            Reader::at(&self.bytes, field(POINTER_TO_RAW_DATA)? as usize).take(field(SIZE_OF_DATA)?.into())
        };
        let start = self.at(self.layout.debug_directory_address);
        let directory = start.and_then(|mut start| start.take(self.layout.debug_directory_size.into()));
        directory.unwrap_or_default().chunks_exact(ENTRY_BYTES).filter_map(data_of).collect()
    }
}
