//! Wraps CPython's allocators of objects and buffers, as tracemalloc does. See "Customize Memory Allocators" in its C API.

use crate::message::{ENDED, MANAGED_BLOCK, SAMPLES_RUNTIMES};
use crate::system::weak_symbols;
use crate::{blocks, channel};
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// `PYMEM_DOMAIN_MEM` and `PYMEM_DOMAIN_OBJ`. The raw domain is `malloc`.
const DOMAINS: [c_int; 2] = [1, 2];

/// A `PyMemAllocatorEx`.
#[repr(C)]
struct Allocator {
    context: *const Self,
    malloc: unsafe extern "C" fn(*const Self, usize) -> usize,
    calloc: unsafe extern "C" fn(*const Self, usize, usize) -> usize,
    realloc: unsafe extern "C" fn(*const Self, usize, usize) -> usize,
    free: unsafe extern "C" fn(*const Self, usize),
}

weak_symbols! {
    static EMBERLINE_PYTHON: Python {
        is_initialized = "Py_IsInitialized": unsafe extern "C" fn() -> c_int,
        // It came with the release that gave an allocator its present fields.
        calloc = "PyMem_Calloc": unsafe extern "C" fn(),
        get_allocator = "PyMem_GetAllocator": unsafe extern "C" fn(c_int, *mut Allocator),
        set_allocator = "PyMem_SetAllocator": unsafe extern "C" fn(c_int, *const Allocator),
        is_finalizing = "Py_IsFinalizing": unsafe extern "C" fn() -> c_int,
        is_finalizing_before_3_13 = "_Py_IsFinalizing": unsafe extern "C" fn() -> c_int,
        program_name = "program_invocation_short_name": &'static *const c_char,
    }
}

/// Written once each, before the interpreter starts.
static mut WRAPPED: [Allocator; 2] = [const { wrapper(core::ptr::null()) }; 2];
/// Whether the end of the interpreter is that of the program, and is still to be reported.
static AWAITS_END: AtomicBool = AtomicBool::new(false);

/// The addresses and sizes of blocks that were lately resized. Python cannot be asked for a block's size.
static RESIZED: [[AtomicUsize; 2]; 256] = [const { [const { AtomicUsize::new(0) }; 2] }; 256];

const fn wrapper(context: *const Allocator) -> Allocator {
    Allocator { context, malloc, calloc, realloc, free }
}

pub fn start() {
    let python = &EMBERLINE_PYTHON;
    if python.is_initialized.is_none() || !channel::has_flag(SAMPLES_RUNTIMES) {
        return;
    }
    channel::wait_from_now_on();
    // SAFETY: the C library has set the name before any constructor runs.
    let name = python.program_name.map(|&name| unsafe { CStr::from_ptr(name) });
    AWAITS_END.store(name.is_some_and(|name| name.to_bytes().starts_with(b"python")), Relaxed);

    let (Some(_), Some(get), Some(set)) = (python.calloc, python.get_allocator, python.set_allocator) else { return };
    blocks::expect_nesting();
    for (index, domain) in DOMAINS.into_iter().enumerate() {
        // SAFETY: both may be called before the interpreter starts, and nothing else uses the static yet.
        unsafe {
            let wrapped = &raw mut WRAPPED[index];
            get(domain, wrapped);
            set(domain, &wrapper(wrapped));
        }
    }
}

/// Python frees nearly everything as it shuts down. To be called before a free is reported.
pub fn report_if_ended() {
    let python = &EMBERLINE_PYTHON;
    if AWAITS_END.load(Relaxed)
        && let Some(is_finalizing) = python.is_finalizing.or(python.is_finalizing_before_3_13)
        // SAFETY: it only reads a flag, and any thread may call it.
        && unsafe { is_finalizing() } != 0
        && AWAITS_END.swap(false, Relaxed)
    {
        channel::send(ENDED, 0, 0);
    }
}

#[inline(always)]
fn allocate(size: usize, fresh_size: usize, call: impl FnOnce() -> usize) -> usize {
    let (block, is_outermost) = blocks::enter(call);
    if is_outermost {
        blocks::count(MANAGED_BLOCK, block, size, fresh_size);
    }
    block
}

#[inline(always)]
fn resized(block: usize) -> &'static [AtomicUsize; 2] {
    &RESIZED[(block >> 4) % RESIZED.len()]
}

/// Gives the block's size if it was lately resized, and otherwise zero.
#[inline(always)]
fn forget(block: usize) -> usize {
    blocks::freeing(block);
    let [address, size] = resized(block);
    if address.load(Relaxed) != block {
        return 0;
    }
    address.store(0, Relaxed);
    size.swap(0, Relaxed)
}

// SAFETY: in the next four, the context is the allocator that was wrapped, and it gets the caller's arguments.

unsafe extern "C" fn malloc(wrapped: *const Allocator, size: usize) -> usize {
    allocate(size, size, || unsafe { ((*wrapped).malloc)((*wrapped).context, size) })
}

unsafe extern "C" fn calloc(wrapped: *const Allocator, count: usize, size: usize) -> usize {
    let bytes = count.wrapping_mul(size);
    allocate(bytes, bytes, || unsafe { ((*wrapped).calloc)((*wrapped).context, count, size) })
}

/// A list grows by an eighth at a time. Counting each step whole would make it allocate nine times its size.
unsafe extern "C" fn realloc(wrapped: *const Allocator, old: usize, size: usize) -> usize {
    let growth = size.saturating_sub(forget(old));
    let block = allocate(size, growth, || unsafe { ((*wrapped).realloc)((*wrapped).context, old, size) });
    if block != 0 {
        let [address, known_size] = resized(block);
        address.store(block, Relaxed);
        known_size.store(size, Relaxed);
    }
    block
}

unsafe extern "C" fn free(wrapped: *const Allocator, block: usize) {
    forget(block);
    unsafe { ((*wrapped).free)((*wrapped).context, block) }
}
