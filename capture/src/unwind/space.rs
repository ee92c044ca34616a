//! The executable mappings of one process.

use crate::binaries::{Binary, Bytes, Image, go};
use crate::model::{BinaryId, Location, Mapping, Mappings, SpaceId};
use foldhash::HashSet;
use framehop::{MayAllocateDuringUnwind, Unwinder as _, UnwinderNative};
use std::ops::Range;
use std::sync::Arc;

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
    /// `None` for memory that no file backs.
    mappings: Mappings<Option<MappedBinary>>,
    /// The starts of the mappings whose tables the unwinder has. It gets them on first use: most libraries of most
    /// processes are never sampled.
    registered: HashSet<u64>,
    unwinder: Unwinder,
}

impl AddressSpace {
    pub fn map(&mut self, mapping: &Mapping, binary: Option<MappedBinary>) {
        let range = mapping.start..mapping.start.saturating_add(mapping.length);
        for replaced in self.mappings.map(range, mapping.file_offset, binary) {
            if self.registered.remove(&replaced) {
                self.unwinder.remove_module(replaced);
            }
        }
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
        let Some((image, file_offset)) = self.image_at(address) else { return false };
        let Some(table) = go::Table::of(image) else { return false };
        image.address_of(file_offset).is_some_and(|own_address| table.is_frameless(own_address))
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
