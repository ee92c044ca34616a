//! The parts of perf_event_open(2) that the `perf-event` crate leaves out: the ring buffer, and loss counts.
#![allow(unsafe_code)]

use super::machine::page_bytes;
use emberline_shared::formats::perf::RawRecord;
use memmap2::{MmapOptions, MmapRaw};
use perf_event::Counter;
use perf_event_open_sys::bindings::{perf_event_attr, perf_event_mmap_page};
use perf_event_open_sys::ioctls;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};

const HEADER_BYTES: usize = 8;

pub struct Reading {
    pub count: u64,
    /// For how long the event has really been counting.
    pub running_ns: u64,
    /// `None` unless the event was opened with `PERF_FORMAT_LOST`.
    pub lost_records: Option<u64>,
}

/// The event must have been opened with `PERF_FORMAT_TOTAL_TIME_RUNNING`.
pub fn read(counter: &Counter) -> Option<Reading> {
    let mut values = [0u64; 3];
    // SAFETY: the buffer is as long as is claimed, and any bytes make a valid `u64`.
    let length = unsafe { libc::read(counter.as_raw_fd(), values.as_mut_ptr().cast(), size_of_val(&values)) };
    let [count, running_ns, lost_records] = values;
    match length {
        16 => Some(Reading { count, running_ns, lost_records: None }),
        24 => Some(Reading { count, running_ns, lost_records: Some(lost_records) }),
        _ => None,
    }
}

pub fn attribute_bytes(attributes: &perf_event_attr) -> &[u8] {
    // SAFETY: `perf_event_attr` is plain integers with its padding spelt out, so all its bytes are set.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(attributes).cast(), size_of_val(attributes)) }
}

/// One buffer that the kernel writes and this process reads. See "MMAP layout" in the manual page.
pub struct Ring {
    /// That of the event which the ring was mapped from. That event must outlive the ring.
    descriptor: RawFd,
    map: MmapRaw,
    data_bytes: usize,
}

impl Ring {
    /// `data_bytes` is a power of two, and at least a page.
    pub fn map(owner: &Counter, data_bytes: usize) -> io::Result<Self> {
        let descriptor = owner.as_raw_fd();
        let map = MmapOptions::new().len(page_bytes() + data_bytes).map_raw(descriptor)?;
        Ok(Self { descriptor, map, data_bytes })
    }

    pub fn descriptor(&self) -> RawFd {
        self.descriptor
    }

    pub fn data_bytes(&self) -> usize {
        self.data_bytes
    }

    /// Makes an event of the same CPU write into this ring.
    pub fn take_output_of(&self, counter: &Counter) -> io::Result<()> {
        if counter.as_raw_fd() == self.descriptor {
            return Ok(());
        }
        // SAFETY: both descriptors are open perf events, and the request takes no pointer.
        if unsafe { ioctls::SET_OUTPUT(counter.as_raw_fd(), self.descriptor) } != 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }

    /// Hands over each waiting record, and frees its room.
    pub fn drain(&mut self, mut consume: impl FnMut(RawRecord)) {
        let page = self.map.as_mut_ptr().cast::<perf_event_mmap_page>();
        // SAFETY: the mapping starts with this page and outlives the reference. The field is aligned, and the kernel
        // reads and writes it atomically.
        let head = unsafe { AtomicU64::from_ptr(&raw mut (*page).data_head) };
        // SAFETY: as for the head.
        let tail = unsafe { AtomicU64::from_ptr(&raw mut (*page).data_tail) };
        let end = head.load(Ordering::Acquire);
        let mut at = tail.load(Ordering::Relaxed);
        while at < end {
            // Records are multiples of eight bytes, so a header never wraps.
            let (header, _) = self.span(at, HEADER_BYTES);
            let kind = u32::from_ne_bytes([header[0], header[1], header[2], header[3]]);
            let flags = u16::from_ne_bytes([header[4], header[5]]);
            let size = usize::from(u16::from_ne_bytes([header[6], header[7]]));
            if size < HEADER_BYTES || size as u64 > end - at {
                tail.store(end, Ordering::Release);
                return;
            }
            match self.span(at + HEADER_BYTES as u64, size - HEADER_BYTES) {
                (body, []) => consume(RawRecord { kind, flags, body }),
                (first, rest) => consume(RawRecord { kind, flags, body: &[first, rest].concat() }),
            }
            at += size as u64;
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

/// A clock on one thread's time in its own code, which sends that thread a signal when it runs out. It has no ring, is
/// not inherited, and ends with this process.
pub struct SignallingClock(Counter);

impl SignallingClock {
    /// It is off at first.
    pub fn open(tid: i32) -> io::Result<Self> {
        /// `struct f_owner_ex` and the requests of fcntl(2) that `libc` lacks.
        #[repr(C)]
        struct Owner {
            kind: i32,
            id: i32,
        }
        const F_SETOWN_EX: i32 = 15;
        const F_OWNER_TID: i32 = 0;
        let mut builder = perf_event::Builder::new().kind(perf_event::events::Software::CPU_CLOCK).observe_pid(tid);
        builder.exclude_kernel(true).sample_period(1_000_000_000);
        let counter = builder.build()?;
        let owner = Owner { kind: F_OWNER_TID, id: tid };
        // SAFETY: the descriptor is open, and the first request only reads the structure.
        unsafe {
            check(libc::fcntl(counter.as_raw_fd(), F_SETOWN_EX, &raw const owner))?;
            check(libc::fcntl(counter.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC))?;
        }
        Ok(Self(counter))
    }

    pub fn start(&mut self, signal: i32, period_ns: u64) -> io::Result<()> {
        const F_SETSIG: i32 = 10;
        // SAFETY: the descriptor is open, and the request takes no pointer.
        check(unsafe { libc::fcntl(self.0.as_raw_fd(), F_SETSIG, signal) })?;
        self.set_period(period_ns)?;
        self.0.enable()
    }

    pub fn set_period(&mut self, period_ns: u64) -> io::Result<()> {
        let request = perf_event_open_sys::bindings::PERIOD;
        // SAFETY: the descriptor is an open perf event, and the request only reads the number.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, &raw const period_ns) })
    }

    /// For how long the thread has run while the clock was on, in the kernel too.
    pub fn counted_ns(&mut self) -> io::Result<u64> {
        self.0.read()
    }

    pub fn stop(&mut self) {
        // It fails only once the thread has ended.
        let _ = self.0.disable();
    }
}

fn check(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
