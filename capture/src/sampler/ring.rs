//! One ring buffer that the kernel writes and this process reads. See `perf_event_open(2)`, "MMAP layout".
#![allow(unsafe_code)]

use super::machine::page_bytes;
use emberline_shared::formats::perf::RawRecord;
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page;
use std::io;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering};

const HEADER_BYTES: usize = 8;

pub struct Ring {
    /// Stays open for as long as the [`Events`](super::events::Events) that made the ring.
    pub descriptor: RawFd,
    map: MmapRaw,
    pub data_bytes: usize,
}

impl Ring {
    /// `data_bytes` is a power of two, and at least a page.
    pub fn map(descriptor: RawFd, data_bytes: usize) -> io::Result<Self> {
        let map = MmapOptions::new().len(page_bytes() + data_bytes).map_raw(descriptor)?;
        Ok(Self { descriptor, map, data_bytes })
    }

    /// Hands over the type, flags and body of each waiting record, and frees its room.
    pub fn drain(&mut self, mut consume: impl FnMut(RawRecord)) {
        let page = self.map.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with this page and outlives the references. Both fields are
        // aligned, and the kernel reads and writes them atomically.
        let (head, tail) = unsafe {
            (AtomicU64::from_ptr(&raw mut (*page).data_head), AtomicU64::from_ptr(&raw mut (*page).data_tail))
        };
        let (end, mut at) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        while at < end {
            // Records are multiples of eight bytes, so a header never wraps.
            let header = self.span(at, HEADER_BYTES).0;
            let kind = u32::from_ne_bytes([header[0], header[1], header[2], header[3]]);
            let (flags, size) =
                (u16::from_ne_bytes([header[4], header[5]]), u16::from_ne_bytes([header[6], header[7]]));
            let Some(body_bytes) = usize::from(size).checked_sub(HEADER_BYTES).filter(|_| u64::from(size) <= end - at)
            else {
                tail.store(end, Ordering::Release);
                return;
            };
            match self.span(at + HEADER_BYTES as u64, body_bytes) {
                (body, []) => consume(RawRecord { kind, flags, body }),
                (first, rest) => consume(RawRecord { kind, flags, body: &[first, rest].concat() }),
            }
            at += u64::from(size);
            tail.store(at, Ordering::Release);
        }
    }

    /// Bytes between the tail and the head, in two parts where they wrap.
    fn span(&self, position: u64, length: usize) -> (&[u8], &[u8]) {
        let start = position as usize & (self.data_bytes - 1);
        let first = length.min(self.data_bytes - start);
        // SAFETY: both parts lie in the data area, and the kernel writes nothing between the tail
        // and the head until the tail has moved past it.
        unsafe {
            let data = self.map.as_ptr().add(self.map.len() - self.data_bytes);
            (std::slice::from_raw_parts(data.add(start), first), std::slice::from_raw_parts(data, length - first))
        }
    }
}
