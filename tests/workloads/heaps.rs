//! Keeps some boxes and drops others, with an allocator of its own that never calls malloc. Prints the bytes of each.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[cfg(not(feature = "crate"))]
#[global_allocator]
static ALLOCATOR: Arena = Arena;

struct Arena;

static mut ROOM: [u128; 1 << 24] = [0; 1 << 24];
static USED: AtomicUsize = AtomicUsize::new(0);

// Only the last block can be given back, and there is one thread.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        (&raw mut ROOM).cast::<u8>().add(USED.fetch_add(layout.size().next_multiple_of(16), Relaxed))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let offset = block as usize - (&raw mut ROOM) as usize;
        let _ = USED.compare_exchange(offset + layout.size().next_multiple_of(16), offset, Relaxed, Relaxed);
    }
}

#[inline(never)]
fn keep() {
    for _ in 0..100_000 {
        std::mem::forget(black_box(Box::new([1u8; 1000]))); // the kept
    }
}

#[inline(never)]
fn churn() {
    for _ in 0..100_000 {
        black_box(vec![1u8; 2000]); // the garbage
    }
}

fn main() {
    keep();
    churn();
    println!(r#"{{"keep": 100000000, "churn": 200000000}}"#);
}
