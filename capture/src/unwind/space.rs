//! The executable mappings of one process.

use crate::binaries::{Binary, Bytes, Image, go};
use crate::model::{BinaryId, Location, Mapping, Mappings, SpaceId};
use crate::os::process;
use foldhash::HashSet;
use framehop::{MayAllocateDuringUnwind, Unwinder as _, UnwinderNative};
use std::ops::Range;
use std::sync::Arc;

const HUGE_PAGE_BYTES: u64 = 2 << 20;

type Unwinder = UnwinderNative<Bytes, MayAllocateDuringUnwind>;

#[derive(Clone)]
pub struct MappedBinary {
    pub id: BinaryId,
    pub binary: Arc<Binary>,
}

#[derive(Clone, Default)]
pub struct AddressSpace {
    /// The default until something is mapped.
    pub id: SpaceId,
    /// Where a JVM has its interpreter. Empty in any other process, and until that is known.
    pub interpreter: Range<u64>,
    /// `None` in a process without .NET.
    pub(super) dotnet: Option<super::dotnet::Frames>,
    /// `None` for memory that no file backs.
    mappings: Mappings<Option<MappedBinary>>,
    /// The first file that was mapped, which unlike a library cannot be unloaded.
    program: Option<BinaryId>,
    /// The starts of the mappings whose tables the unwinder has. It gets them on first use: most libraries of most
    /// processes are never sampled.
    registered: HashSet<u64>,
    unwinder: Unwinder,
}

/// Some addresses that hold a file's code.
struct Text {
    range: Range<u64>,
    file_offset: u64,
    mapped: MappedBinary,
}

impl AddressSpace {
    pub fn map(&mut self, mapping: &Mapping, binary: Option<MappedBinary>) {
        let range = mapping.start..mapping.start.saturating_add(mapping.length);
        // A program moves its code onto huge pages by laying a copy over it: in anonymous memory, or in a file of
        // hugetlbfs, which is no binary.
        let may_be_copy = binary.as_ref().is_none_or(|mapped| mapped.binary.image.is_none());
        let mut copied = if may_be_copy { self.text_in(&range) } else { Vec::new() };
        copied.retain(|text| self.is_still_loaded(text, mapping));

        self.dotnet = self.dotnet.take().or_else(|| super::dotnet::Frames::of_mapped(mapping.pid, &mapping.path));
        self.program = self.program.or(binary.as_ref().map(|mapped| mapped.id));
        self.replace(range, mapping.file_offset, binary);
        for text in copied {
            self.replace(text.range, text.file_offset, Some(text.mapped));
        }
    }

    /// The addresses count as generated code until something is mapped there.
    pub fn expect_generated_code(&mut self, addresses: Range<u64>) {
        self.replace(addresses, 0, None);
    }

    fn replace(&mut self, range: Range<u64>, file_offset: u64, binary: Option<MappedBinary>) {
        for replaced in self.mappings.map(range, file_offset, binary) {
            if self.registered.remove(&replaced) {
                self.unwinder.remove_module(replaced);
            }
        }
    }

    /// The parts of a range in which a binary was last mapped.
    fn text_in(&self, range: &Range<u64>) -> Vec<Text> {
        let mut texts = Vec::new();
        for start in self.mappings.starts_in(range.clone()) {
            let start = start.max(range.start);
            if let Some((Some(mapped), file_offset, whole)) = self.mappings.find(start)
                && mapped.binary.image.is_some()
            {
                texts.push(Text { range: start..whole.end.min(range.end), file_offset, mapped: mapped.clone() });
            }
        }
        texts
    }

    /// Tells a copy of a file's text from other code that has taken the addresses of an unloaded library. The kernel
    /// reports no unmapping, so the process is asked whether it still has the rest of the file around them.
    fn is_still_loaded(&self, text: &Text, cover: &Mapping) -> bool {
        if self.program == Some(text.mapped.id) {
            return true;
        }
        let regions = process::regions_of(cover.pid);
        if !regions.iter().any(|region| region.addresses.contains(&text.range.start)) {
            // The process is gone, so only the shape is left to go by: whole huge pages, all within the text.
            let is_within = text.range.end - text.range.start == cover.length;
            return is_within && (cover.start | cover.length).is_multiple_of(HUGE_PAGE_BYTES);
        }
        // A binary's data follows its text, so the next file above is that binary as long as it is loaded.
        let mut above = regions.iter().filter(|region| region.addresses.start >= text.range.end);
        let Some(next) = above.find(|region| region.inode != 0 && region.path != cover.path) else { return false };
        let path = String::from_utf8_lossy(&next.path);
        // A library that was unloaded and then loaded again higher up would begin with its first byte.
        path.trim_end_matches(" (deleted)") == text.mapped.binary.path && next.file_offset != 0
    }

    pub fn locate(&self, address: u64) -> Location {
        match self.mappings.find(address) {
            Some((Some(mapped), offset, _)) => {
                Location::File(mapped.id, mapped.binary.address_of(offset).unwrap_or(offset))
            }
            Some((None, ..)) => Location::Generated(self.id, address),
            None => Location::Unmapped,
        }
    }

    /// Adds a chain that was walked by frame pointers, up to where it leaves the code. Says whether it never did.
    pub fn locate_chain(&self, addresses: &[u64], chain: &mut Vec<Location>) -> bool {
        let Some((&sampled, return_addresses)) = addresses.split_first() else { return true };
        chain.push(self.locate(sampled));
        for return_address in return_addresses {
            match self.locate(return_address.wrapping_sub(1)) {
                Location::Unmapped => return false,
                caller => chain.push(caller),
            }
        }
        true
    }

    /// The file that is mapped at an address, and the address as an offset into it.
    fn image_at(&self, address: u64) -> Option<(&Image, u64)> {
        let (mapped, file_offset, _) = self.mappings.find(address)?;
        Some((mapped.as_ref()?.binary.image.as_ref()?, file_offset))
    }

    /// The bytes of the mapped file from an address on.
    pub(super) fn code_at(&self, address: u64) -> Option<&[u8]> {
        let (image, file_offset) = self.image_at(address)?;
        image.bytes.get(usize::try_from(file_offset).ok()?..)
    }

    /// Where the function around an address starts, by the unwind table.
    pub(super) fn function_start(&self, address: u64) -> Option<u64> {
        let (image, file_offset) = self.image_at(address)?;
        let own_address = image.address_of(file_offset)?;
        Some(address - (own_address - image.unwind_entry(own_address)?.start))
    }

    pub(super) fn has_unwind_entry(&self, address: u64) -> bool {
        self.function_start(address).is_some()
    }

    /// Whether Go's own table says that there is no frame at an address, so that the frame pointer is the caller's.
    pub(super) fn is_frameless_go(&self, address: u64) -> bool {
        self.go_table_at(address).is_some_and(|(table, own_address)| table.is_frameless(own_address))
    }

    pub(super) fn is_go_switching_stacks(&self, address: u64) -> bool {
        self.go_table_at(address).is_some_and(|(table, own_address)| table.switches_stacks(own_address))
    }

    /// Also gives the address as the binary has it.
    fn go_table_at(&self, address: u64) -> Option<(go::Table<'_>, u64)> {
        let (image, file_offset) = self.image_at(address)?;
        Some((go::Table::of(image)?, image.address_of(file_offset)?))
    }

    /// The unwinder, ready with the tables that cover an address.
    pub(super) fn unwinder_for(&mut self, address: u64) -> &Unwinder {
        if let Some((Some(mapped), file_offset, range)) = self.mappings.find(address)
            && self.registered.insert(range.start)
            && let Some(image) = &mapped.binary.image
            // By a sampled address, not the mapping's start: lld puts the end of one segment and the
            // start of the next on one page, with different gaps between offset and address.
            && let Some(own_address) = image.address_of(file_offset)
        {
            let base = address.wrapping_sub(own_address);
            self.unwinder.add_module(framehop::Module::new(String::new(), range, base, image.unwind_sections()));
        }
        &self.unwinder
    }
}
