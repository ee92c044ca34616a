//! Another process's memory, read with as few system calls as possible.
//!
//! A call costs about as much as copying three pages, so a page is fetched whole and serves all the fields on it. And a
//! thread's stack is mostly what it was at its last sample, so one call at the start fetches all that was used then.

use crate::os::memory::Memory;
use foldhash::HashMap;
use std::ops::Range;

/// No machine has smaller pages, so a block of this size is either all readable or not at all.
const PAGE_BYTES: usize = 4096;
/// A very deep stack starts afresh after this many pages, which bounds the memory that is used.
const MOST_PAGES: usize = 256;
const MOST_REMEMBERED_THREADS: usize = 1024;

/// The pages that one reading of one stack has needed. Every access gives `None` where nothing is mapped.
#[derive(Default)]
pub struct Pages {
    tid: i32,
    /// Indices into `pages` and `copies`, by the page's address.
    indices: HashMap<u64, usize>,
    pages: Vec<Page>,
    copies: Vec<[u8; PAGE_BYTES]>,
    /// What each thread's last reading used, by the thread's id.
    last_used: HashMap<i32, Vec<Page>>,
}

struct Page {
    address: u64,
    /// The offsets that the copy holds.
    fetched: Range<usize>,
    /// The offsets that are worth fetching next time. They span all that were needed since the page came into use.
    wanted: Range<usize>,
    is_used: bool,
}

impl Pages {
    /// Forgets all that was read, because the process has run since, and reads through this thread from now on.
    pub fn begin(&mut self, tid: i32) {
        if self.last_used.len() == MOST_REMEMBERED_THREADS {
            self.last_used.clear();
        }
        self.pages.retain(|page| page.is_used);
        self.last_used.insert(self.tid, std::mem::take(&mut self.pages));
        self.tid = tid;
        self.pages = self.last_used.remove(&tid).unwrap_or_default();
        self.indices.clear();
        self.fetch_wanted();
    }

    pub fn word(&mut self, address: u64) -> Option<u64> {
        self.array(address).map(u64::from_ne_bytes)
    }

    /// The word at an offset into a structure, whose address may be garbage.
    pub fn field(&mut self, structure: u64, offset: u64) -> Option<u64> {
        self.word(structure.checked_add(offset)?)
    }

    /// A C `int` at an offset into a structure.
    pub fn int(&mut self, structure: u64, offset: u64) -> Option<i32> {
        self.array(structure.checked_add(offset)?).map(i32::from_ne_bytes)
    }

    pub fn byte(&mut self, structure: u64, offset: u64) -> Option<u8> {
        self.array(structure.checked_add(offset)?).map(u8::from_ne_bytes)
    }

    /// The caller bounds the length.
    pub fn bytes(&mut self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.copy(address, &mut bytes)?;
        Some(bytes)
    }

    /// Whether exactly these bytes are at an address.
    pub fn holds(&mut self, mut address: u64, mut expected: &[u8]) -> bool {
        while !expected.is_empty() {
            let Some(found) = self.within_page(address, expected.len()) else { return false };
            let Some(rest) = expected.strip_prefix(found) else { return false };
            address += found.len() as u64;
            expected = rest;
        }
        true
    }

    fn array<const LENGTH: usize>(&mut self, address: u64) -> Option<[u8; LENGTH]> {
        if let Some(bytes) = self.within_page(address, LENGTH)?.first_chunk() {
            return Some(*bytes);
        }
        let mut bytes = [0; LENGTH];
        self.copy(address, &mut bytes)?;
        Some(bytes)
    }

    fn copy(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let mut done = 0;
        while done < buffer.len() {
            let found = self.within_page(address + done as u64, buffer.len() - done)?;
            buffer[done..done + found.len()].copy_from_slice(found);
            done += found.len();
        }
        Some(())
    }

    /// Gives fewer bytes where the page ends.
    fn within_page(&mut self, address: u64, length: usize) -> Option<&[u8]> {
        let start = address as usize % PAGE_BYTES;
        let end = PAGE_BYTES.min(start + length);
        let page_address = address - start as u64;
        if page_address == 0 {
            return None;
        }
        let index = match self.indices.get(&page_address) {
            Some(&index) => index,
            None => self.add(Page { address: page_address, fetched: 0..0, wanted: start..end, is_used: false }),
        };
        let page = &mut self.pages[index];
        let copy = &mut self.copies[index];
        if start < page.fetched.start || end > page.fetched.end {
            if Memory::of(self.tid).read_into(page_address, copy).ok()? != PAGE_BYTES {
                return None;
            }
            page.fetched = 0..PAGE_BYTES;
        }
        page.wanted = page.wanted.start.min(start)..page.wanted.end.max(end);
        page.is_used = true;
        Some(&copy[start..end])
    }

    fn add(&mut self, page: Page) -> usize {
        if self.pages.len() == MOST_PAGES {
            self.pages.clear();
            self.indices.clear();
        }
        let index = self.pages.len();
        self.indices.insert(page.address, index);
        self.pages.push(page);
        if self.copies.len() == index {
            self.copies.push([0; PAGE_BYTES]);
        }
        index
    }

    /// Fetches the wanted part of every page in one call. What it does not reach is fetched when it is needed.
    fn fetch_wanted(&mut self) {
        let mut pieces = Vec::with_capacity(self.pages.len());
        for (page, copy) in self.pages.iter().zip(&mut self.copies) {
            pieces.push((page.address + page.wanted.start as u64, &mut copy[page.wanted.clone()]));
        }
        let read_bytes = Memory::of(self.tid).read_pieces(&mut pieces);
        let mut bytes_so_far = 0;
        for (index, page) in self.pages.iter_mut().enumerate() {
            bytes_so_far += page.wanted.len();
            page.fetched = if bytes_so_far <= read_bytes { page.wanted.clone() } else { 0..0 };
            page.is_used = false;
            self.indices.insert(page.address, index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reading_sees_the_memory_as_it_is_then() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut memory = vec![0; 5 * PAGE_BYTES];
        let mut pages = Pages::default();
        for round in 0..200 {
            random.fill(&mut memory);
            pages.begin(std::process::id() as i32);
            for _ in 0..random.usize(..6) {
                let start = random.usize(..memory.len() - 300);
                let expected = &memory[start..start + random.usize(..300)];
                let address = expected.as_ptr().expose_provenance() as u64;
                assert_eq!(pages.bytes(address, expected.len()).as_deref(), Some(expected), "round {round}");
                assert!(pages.holds(address, expected), "round {round}");
            }
            assert_eq!(pages.word(u64::MAX - 3), None);
            assert_eq!(pages.word(8), None);
        }
    }
}
