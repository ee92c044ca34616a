//! Stands in for the C library's functions that give out memory. `operator new` and Rust's default allocator call these.

use crate::message::{FREED, MAPPING, NATIVE_BLOCK};
use crate::system::{self, MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, PAGE_BYTES, PROT_WRITE};
use crate::{blocks, channel, live, managed, ruby};
use core::ffi::{CStr, c_int};
use core::marker::PhantomData;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

const MAP_FAILED: usize = usize::MAX;

/// The function that the program would have used.
struct Next<F> {
    name: &'static CStr,
    address: AtomicUsize,
    function: PhantomData<fn() -> F>,
}

static IS_LOOKING_UP: AtomicBool = AtomicBool::new(false);
/// Until then, no `munmap` needs reporting.
static HAS_MAPPED: AtomicBool = AtomicBool::new(false);

impl<F: Copy> Next<F> {
    const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0), function: PhantomData }
    }

    #[inline(always)]
    fn known(&self) -> Option<F> {
        let address = self.address.load(Relaxed);
        // SAFETY: each is declared with the type of the C function of its name.
        (address != 0).then(|| unsafe { core::mem::transmute_copy(&address) })
    }

    #[inline(always)]
    fn get(&self) -> F {
        self.known().unwrap_or_else(|| self.look_up())
    }

    #[cold]
    fn look_up(&self) -> F {
        const RTLD_NEXT: isize = -1;
        // `dlsym` frees its last error. Looking `free` up while there is one would recurse without end.
        if self.name != FREE.name {
            FREE.get();
        }
        IS_LOOKING_UP.store(true, Relaxed);
        // SAFETY: the name ends in a zero.
        self.address.store(unsafe { system::dlsym(RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
        IS_LOOKING_UP.store(false, Relaxed);
        self.known().unwrap_or_else(|| system::abort())
    }
}

type OfOne = unsafe extern "C" fn(usize) -> usize;
type OfTwo = unsafe extern "C" fn(usize, usize) -> usize;
type Mmap = unsafe extern "C" fn(usize, usize, c_int, c_int, c_int, i64) -> usize;

static MALLOC: Next<OfOne> = Next::new(c"malloc");
static CALLOC: Next<OfTwo> = Next::new(c"calloc");
static REALLOC: Next<OfTwo> = Next::new(c"realloc");
static FREE: Next<unsafe extern "C" fn(usize)> = Next::new(c"free");
static MEMALIGN: Next<OfTwo> = Next::new(c"memalign");
static ALIGNED_ALLOC: Next<OfTwo> = Next::new(c"aligned_alloc");
static VALLOC: Next<OfOne> = Next::new(c"valloc");
static POSIX_MEMALIGN: Next<unsafe extern "C" fn(*mut usize, usize, usize) -> c_int> = Next::new(c"posix_memalign");
static MMAP: Next<Mmap> = Next::new(c"mmap");
static MREMAP: Next<unsafe extern "C" fn(usize, usize, usize, c_int, ...) -> usize> = Next::new(c"mremap");
static MUNMAP: Next<unsafe extern "C" fn(usize, usize) -> c_int> = Next::new(c"munmap");

#[inline(always)]
fn allocate(size: usize, call: impl FnOnce() -> usize) -> usize {
    let (block, is_outermost) = blocks::enter(call);
    if is_outermost {
        blocks::count(NATIVE_BLOCK, block, size, size);
    } else {
        managed::notice_inner_block(block, size);
    }
    block
}

// SAFETY: in all that follows, the arguments go on unchanged to the function that the caller meant, whose rules it upholds.

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: usize) -> usize {
    #[inline(never)]
    unsafe extern "C" fn watched(size: usize) -> usize {
        allocate(size, || unsafe { MALLOC.get()(size) })
    }
    match MALLOC.known() {
        Some(next) if blocks::passes(size) => unsafe { next(size) },
        _ => unsafe { watched(size) },
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: usize) {
    #[inline(never)]
    unsafe extern "C" fn watched(block: usize) {
        blocks::freeing(block);
        unsafe { FREE.get()(block) }
    }
    match FREE.known() {
        Some(next) if !live::may_have(block) => unsafe { next(block) },
        _ => unsafe { watched(block) },
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn calloc(count: usize, size: usize) -> usize {
    // An older `dlsym` allocates, and copes when that fails.
    if CALLOC.known().is_none() && IS_LOOKING_UP.load(Relaxed) {
        return 0;
    }
    allocate(count.wrapping_mul(size), || unsafe { CALLOC.get()(count, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: usize, size: usize) -> usize {
    blocks::freeing(block);
    allocate(size, || unsafe { REALLOC.get()(block, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memalign(alignment: usize, size: usize) -> usize {
    allocate(size, || unsafe { MEMALIGN.get()(alignment, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> usize {
    allocate(size, || unsafe { ALIGNED_ALLOC.get()(alignment, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn valloc(size: usize) -> usize {
    allocate(size, || unsafe { VALLOC.get()(size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(place: *mut usize, alignment: usize, size: usize) -> c_int {
    let (error, is_outermost) = blocks::enter(|| unsafe { POSIX_MEMALIGN.get()(place, alignment, size) });
    if is_outermost && error == 0 && !ruby::is_page_of_objects(alignment) {
        blocks::count(NATIVE_BLOCK, unsafe { *place }, size, size);
    }
    error
}

/// Allocators and runtimes set room aside that is not writable, or for which no swap is reserved, and then fill it at
/// fixed places. Their blocks are counted where they give them out, so such mappings are not.
#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(place: usize, size: usize, rights: c_int, flags: c_int, file: c_int, offset: i64) -> usize {
    let is_fixed = flags as usize & MAP_FIXED != 0;
    if is_fixed {
        unmapping(place, size);
    }
    let (address, is_outermost) = blocks::enter(|| unsafe { MMAP.get()(place, size, rights, flags, file, offset) });
    let is_plain = flags as usize & (MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED) == MAP_ANONYMOUS;
    if is_outermost && is_plain && rights as usize & PROT_WRITE != 0 && !managed::maps_its_heap() {
        mapped(address, size);
    }
    address
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(place: usize, size: usize, rights: c_int, flags: c_int, file: c_int, offset: i64) -> usize {
    unsafe { mmap(place, size, rights, flags, file, offset) }
}

/// The last argument is optional, which makes no difference to its register.
#[unsafe(no_mangle)]
unsafe extern "C" fn mremap(old: usize, old_size: usize, size: usize, flags: c_int, place: usize) -> usize {
    // It may be a file's mapping or an allocator's, which do not count.
    let was_counted = live::remove(mark_of(old));
    let (address, _) = blocks::enter(|| unsafe { MREMAP.get()(old, old_size, size, flags, place) });
    if was_counted && address != MAP_FAILED {
        unmapping(old, old_size);
        mapped(address, size);
    }
    address
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(address: usize, size: usize) -> c_int {
    unmapping(address, size);
    unsafe { MUNMAP.get()(address, size) }
}

/// Stands in the table of live blocks for a mapping that was counted, sampled or not. No block has such an address.
fn mark_of(mapping: usize) -> usize {
    !mapping
}

fn mapped(address: usize, size: usize) {
    if address != MAP_FAILED {
        HAS_MAPPED.store(true, Relaxed);
        live::insert(mark_of(address));
        let size = size.next_multiple_of(PAGE_BYTES);
        blocks::count(MAPPING, address, size, size);
    }
}

fn unmapping(address: usize, size: usize) {
    if HAS_MAPPED.load(Relaxed) && address.is_multiple_of(PAGE_BYTES) {
        live::remove(mark_of(address));
        crate::python::report_if_ended();
        channel::send(FREED, address, size.saturating_add(PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES);
    }
}
