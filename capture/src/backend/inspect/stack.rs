//! The stack of a thread that stands still, read as far as the unwinder asks for it.

use crate::os::memory::Memory;
use crate::unwind::Stack;

const LEAST_READ_BYTES: usize = 4096;
const MOST_READ_BYTES: usize = 256 << 10;
/// A frame of the JVM's interpreter keeps words just under the address that is asked for first.
const LOOK_BEHIND_BYTES: u64 = 96;

pub struct LiveStack<'a> {
    memory: Memory,
    /// Reused from one reading to the next. Only the start of it holds the thread's memory.
    buffer: &'a mut Vec<u8>,
    start: u64,
    length: usize,
    /// Doubles with each read, since a stack that has gone on is likely to go on further.
    next_read_bytes: usize,
}

impl<'a> LiveStack<'a> {
    /// `expected_bytes` is how much the first read takes, as the process's last stack suggests.
    pub fn new(memory: Memory, buffer: &'a mut Vec<u8>, expected_bytes: u64) -> Self {
        let next_read_bytes = (expected_bytes as usize).clamp(LEAST_READ_BYTES, MOST_READ_BYTES);
        Self { memory, buffer, start: 0, length: 0, next_read_bytes }
    }

    fn buffered(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        Some(u64::from_ne_bytes(*self.buffer[..self.length].get(offset..)?.first_chunk()?))
    }
}

impl Stack for LiveStack<'_> {
    fn word_at(&mut self, address: u64) -> Option<u64> {
        if let Some(word) = self.buffered(address) {
            return Some(word);
        }
        if self.buffer.len() < self.next_read_bytes {
            self.buffer.resize(self.next_read_bytes, 0);
        }
        // The page before may not be mapped.
        let page = address & !(LEAST_READ_BYTES as u64 - 1);
        self.start = address.saturating_sub(LOOK_BEHIND_BYTES).max(page);
        self.length = self.memory.read_into(self.start, &mut self.buffer[..self.next_read_bytes]).unwrap_or(0);
        self.next_read_bytes = (2 * self.next_read_bytes).min(MOST_READ_BYTES);
        self.buffered(address)
    }
}
