//! The executable mappings of one process.

use crate::sampler::{Ending, Location};
use crate::symbols::{Binary, BinaryId, Bytes};
use framehop::{MayAllocateDuringUnwind, Unwinder as _, UnwinderNative};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

type Unwinder = UnwinderNative<Bytes, MayAllocateDuringUnwind>;

#[derive(Clone)]
struct Mapping {
    end: u64,
    file_offset: u64,
    binary: Option<(BinaryId, Arc<Binary>)>,
    /// Tables are handed to the unwinder on first use: most libraries of most processes are never sampled.
    registered: bool,
}

#[derive(Clone, Default)]
pub struct AddressSpace {
    mappings: BTreeMap<u64, Mapping>,
    unwinder: Unwinder,
}

impl AddressSpace {
    /// The kernel reports no unmapping, so a new mapping is the only sign that an old one is gone.
    pub fn map(&mut self, range: Range<u64>, file_offset: u64, binary: Option<(BinaryId, Arc<Binary>)>) {
        let overlapping = self.mappings.range(..range.end).rev().take_while(|(_, old)| old.end > range.start);
        for (start, mut old) in overlapping.map(|(&start, old)| (start, old.clone())).collect::<Vec<_>>() {
            self.mappings.remove(&start);
            if std::mem::take(&mut old.registered) {
                self.unwinder.remove_module(start);
            }
            if old.end > range.end {
                let file_offset = old.file_offset.wrapping_add(range.end - start);
                self.mappings.insert(range.end, Mapping { file_offset, ..old.clone() });
            }
            if start < range.start {
                self.mappings.insert(start, Mapping { end: range.start, ..old });
            }
        }
        self.mappings.insert(range.start, Mapping { end: range.end, file_offset, binary, registered: false });
    }

    /// The mapping that holds an address, and the address as an offset into its file.
    fn find(&self, address: u64) -> Option<(&Mapping, u64)> {
        let (start, mapping) =
            self.mappings.range(..=address).next_back().filter(|(_, mapping)| address < mapping.end)?;
        Some((mapping, mapping.file_offset.wrapping_add(address - start)))
    }

    fn binary_at(&self, address: u64) -> Option<(&Binary, u64)> {
        let (mapping, file_offset) = self.find(address)?;
        Some((&mapping.binary.as_ref()?.1, file_offset))
    }

    pub fn locate(&self, address: u64) -> Location {
        match self.find(address) {
            Some((Mapping { binary: Some((id, binary)), .. }, offset)) => {
                Location::File(*id, binary.address_of(offset).unwrap_or(offset))
            }
            Some(_) => Location::Generated,
            None => Location::Unmapped,
        }
    }

    /// Adds a chain that the kernel walked by frame pointers, up to where it leaves the code.
    pub fn locate_chain(&self, addresses: &[u64], chain: &mut Vec<Location>) -> Ending {
        let located = addresses
            .iter()
            .enumerate()
            .map(|(depth, address)| (depth, self.locate(address.wrapping_sub((depth > 0).into()))));
        chain.extend(
            located
                .take_while(|&(depth, location)| depth == 0 || location != Location::Unmapped)
                .map(|(_, location)| location),
        );
        Ending::Unproven
    }

    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        let (binary, file_offset) = self.binary_at(address)?;
        binary.image.as_ref()?.bytes.get(usize::try_from(file_offset).ok()?..)
    }

    pub fn has_unwind_entry(&self, address: u64) -> bool {
        let entry = self
            .binary_at(address)
            .and_then(|(binary, offset)| binary.image.as_ref()?.unwind_entry(binary.address_of(offset)?));
        entry.is_some()
    }

    /// The unwinder, ready with the tables that cover an address.
    pub(super) fn unwinder_for(&mut self, address: u64) -> &Unwinder {
        if let Some((&start, mapping)) = self.mappings.range_mut(..=address).next_back()
            && address < mapping.end
            && !std::mem::replace(&mut mapping.registered, true)
            && let Some((_, binary)) = &mapping.binary
            && let Some(image) = &binary.image
            // By a sampled address, not the mapping's start: lld puts the end of one segment and the
            // start of the next on one page, with different gaps between offset and address.
            && let Some(own_address) = binary.address_of(mapping.file_offset.wrapping_add(address - start))
        {
            let base = address.wrapping_sub(own_address);
            self.unwinder.add_module(framehop::Module::new(
                String::new(),
                start..mapping.end,
                base,
                image.unwind_sections(),
            ));
        }
        &self.unwinder
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_mapping_of_each_address_wins() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut space, mut plain) = (AddressSpace::default(), [None; 64]);
        for _ in 0..500 {
            let (start, offset) = (random.u64(..56), random.u64(..1000));
            let range = start..start + random.u64(1..9);
            range.clone().for_each(|address| plain[address as usize] = Some(offset + address - start));
            space.map(range, offset, None);
            assert_eq!(std::array::from_fn(|address| space.find(address as u64).map(|(_, offset)| offset)), plain);
        }
    }
}
