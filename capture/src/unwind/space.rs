//! The executable mappings of one process.

use crate::binaries::{Binary, BinaryId, Bytes};
use crate::spool::Location;
use emberline_shared::formats::perf::Mappings;
use foldhash::HashSet;
use framehop::{MayAllocateDuringUnwind, Unwinder as _, UnwinderNative};
use std::ops::Range;
use std::sync::Arc;

type Unwinder = UnwinderNative<Bytes, MayAllocateDuringUnwind>;

#[derive(Clone, Default)]
pub struct AddressSpace {
    mappings: Mappings<Option<(BinaryId, Arc<Binary>)>>,
    /// The starts of those whose tables the unwinder has. It gets them on first use: most libraries of most
    /// processes are never sampled.
    registered: HashSet<u64>,
    unwinder: Unwinder,
    /// Tells it from the other address spaces of the recording; a fork keeps it. Zero until something is mapped.
    pub number: u32,
    /// Where a JVM has its interpreter, and whether that is still to be learnt.
    pub interpreter: Range<u64>,
    pub awaits_interpreter: bool,
}

impl AddressSpace {
    pub fn map(&mut self, range: Range<u64>, file_offset: u64, binary: Option<(BinaryId, Arc<Binary>)>) {
        for start in self.mappings.map(range, file_offset, binary) {
            if self.registered.remove(&start) {
                self.unwinder.remove_module(start);
            }
        }
    }

    fn binary_at(&self, address: u64) -> Option<(&Binary, u64)> {
        let (binary, file_offset, _) = self.mappings.find(address)?;
        Some((&binary.as_ref()?.1, file_offset))
    }

    pub fn locate(&self, address: u64) -> Location {
        match self.mappings.find(address) {
            Some((Some((id, binary)), offset, _)) => Location::File(*id, binary.address_of(offset).unwrap_or(offset)),
            Some(_) => Location::Generated(self.number, address),
            None => Location::Unmapped,
        }
    }

    /// Adds a chain that the kernel walked by frame pointers, up to where it leaves the code.
    pub fn locate_chain(&self, addresses: &[u64], chain: &mut Vec<Location>) {
        let located = addresses
            .iter()
            .enumerate()
            .map(|(depth, address)| (depth, self.locate(address.wrapping_sub((depth > 0).into()))));
        chain.extend(
            located
                .take_while(|&(depth, location)| depth == 0 || location != Location::Unmapped)
                .map(|(_, location)| location),
        );
    }

    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        let (binary, file_offset) = self.binary_at(address)?;
        binary.image.as_ref()?.bytes.get(usize::try_from(file_offset).ok()?..)
    }

    /// Where the function around an address starts.
    #[cfg(target_arch = "x86_64")]
    pub fn function_start(&self, address: u64) -> Option<u64> {
        let (binary, offset) = self.binary_at(address)?;
        let own_address = binary.address_of(offset)?;
        Some(address - (own_address - binary.image.as_ref()?.unwind_entry(own_address)?.start))
    }

    /// Whether Go's own table says that there is no frame at an address, so that the frame pointer is the caller's.
    pub fn is_frameless_go(&self, address: u64) -> bool {
        let ask = |(binary, offset): (&Binary, u64)| {
            Some(crate::binaries::go::Table::of(binary.image.as_ref()?)?.is_frameless(binary.address_of(offset)?))
        };
        self.binary_at(address).and_then(|(binary, offset)| ask((binary, offset))) == Some(true)
    }

    pub fn has_unwind_entry(&self, address: u64) -> bool {
        let entry = self
            .binary_at(address)
            .and_then(|(binary, offset)| binary.image.as_ref()?.unwind_entry(binary.address_of(offset)?));
        entry.is_some()
    }

    /// The unwinder, ready with the tables that cover an address.
    pub(super) fn unwinder_for(&mut self, address: u64) -> &Unwinder {
        if let Some((Some((_, binary)), file_offset, range)) = self.mappings.find(address)
            && self.registered.insert(range.start)
            && let Some(image) = &binary.image
            // By a sampled address, not the mapping's start: lld puts the end of one segment and the
            // start of the next on one page, with different gaps between offset and address.
            && let Some(own_address) = binary.address_of(file_offset)
        {
            let base = address.wrapping_sub(own_address);
            self.unwinder.add_module(framehop::Module::new(String::new(), range, base, image.unwind_sections()));
        }
        &self.unwinder
    }
}
