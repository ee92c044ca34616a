//! Another process's memory, fetched a page at a time, so that neighbouring fields cost one system call in all.

use crate::os::memory::Memory;
use foldhash::HashMap;

/// No machine has smaller pages, so a block of this size is either all readable or not at all.
const PAGE_BYTES: usize = 4096;
/// A very deep stack starts afresh after this many pages, which bounds the memory that is used.
const MOST_PAGES: usize = 256;

/// The pages that one reading of one stack has needed. Every access gives `None` where nothing is mapped.
pub struct Pages {
    memory: Memory,
    /// Where each page's copy starts in `copies`, by the page's address.
    starts: HashMap<u64, usize>,
    copies: Vec<u8>,
}

impl Default for Pages {
    fn default() -> Self {
        Self { memory: Memory::of(0), starts: HashMap::default(), copies: Vec::new() }
    }
}

impl Pages {
    /// Forgets all that was read, because the process has run since, and reads through this thread from now on.
    pub fn begin(&mut self, tid: i32) {
        self.memory = Memory::of(tid);
        self.starts.clear();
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
            let Some(found) = self.rest_of_page(address) else { return false };
            let length = found.len().min(expected.len());
            if found[..length] != expected[..length] {
                return false;
            }
            expected = &expected[length..];
            address += length as u64;
        }
        true
    }

    fn array<const LENGTH: usize>(&mut self, address: u64) -> Option<[u8; LENGTH]> {
        if let Some(bytes) = self.rest_of_page(address)?.first_chunk() {
            return Some(*bytes);
        }
        let mut bytes = [0; LENGTH];
        self.copy(address, &mut bytes)?;
        Some(bytes)
    }

    fn copy(&mut self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let mut done = 0;
        while done < buffer.len() {
            let found = self.rest_of_page(address + done as u64)?;
            let length = found.len().min(buffer.len() - done);
            buffer[done..done + length].copy_from_slice(&found[..length]);
            done += length;
        }
        Some(())
    }

    fn rest_of_page(&mut self, address: u64) -> Option<&[u8]> {
        let offset = address as usize % PAGE_BYTES;
        let page = address - offset as u64;
        let start = match self.starts.get(&page) {
            Some(&start) => start,
            None => self.fetch(page)?,
        };
        Some(&self.copies[start + offset..start + PAGE_BYTES])
    }

    fn fetch(&mut self, page: u64) -> Option<usize> {
        if page == 0 {
            return None;
        }
        if self.starts.len() == MOST_PAGES {
            self.starts.clear();
        }
        let start = self.starts.len() * PAGE_BYTES;
        let end = start + PAGE_BYTES;
        if self.copies.len() < end {
            self.copies.resize(end, 0);
        }
        if self.memory.read_into(page, &mut self.copies[start..end]).ok()? != PAGE_BYTES {
            return None;
        }
        self.starts.insert(page, start);
        Some(start)
    }
}
