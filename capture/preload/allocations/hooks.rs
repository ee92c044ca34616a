//! Watches functions that no preloaded library can stand in for: an allocator inside the program, or one's own interface.
//!
//! The recorder finds them, and answers the first message with patches. Each function's start becomes a jump to a stub,
//! which puts a [`Hook`] in the register of the sixth argument and comes here. The patches are groups of words:
//!
//! ```text
//! address of the stubs, their length in words, those words, the number of jumps, then each jump's address and bytes
//! ```
//!
//! A zero follows the last group.

use crate::message::{Action, Message, NATIVE_BLOCK, NO_ARGUMENT, STARTED, Shape};
use crate::system::{self, Call, MAP_FIXED_NOREPLACE, MAP_PRIVATE, PAGE_BYTES, PROT_EXEC, PROT_READ, PROT_WRITE};
use crate::{blocks, channel, managed, ruby};
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const JUMP_BYTES: usize = 5;

/// Some functions give a block's size in a second register.
#[repr(C)]
struct Returned(usize, usize);

#[repr(C)]
struct Hook {
    /// The instructions that the jump has replaced, and then the rest of the function.
    original: unsafe extern "C" fn(usize, usize, usize, usize, usize) -> Returned,
    shape: Shape,
}

unsafe extern "C" {
    fn dladdr(address: usize, found: &mut [*const c_char; 4]) -> c_int;
}

pub fn install() {
    let message = Message { kind: STARTED, address: handle as *const () as u64, ..Message::default() };
    channel::ask(message, |mut words| {
        while let Some(rest) = install_group(words) {
            words = rest;
        }
    });
}

/// Gives the words after the group. A file gets all its jumps or none, or blocks would be seen without their frees.
fn install_group(words: &[AtomicU64]) -> Option<&[AtomicU64]> {
    let word = |word: &AtomicU64| word.load(Relaxed) as usize;
    let ([address, length], rest) = words.split_first_chunk()?;
    let address = Some(word(address)).filter(|&address| address != 0)?;
    let (stubs, rest) = rest.split_at_checked(word(length))?;
    let (count, rest) = rest.split_first()?;
    let (jumps, rest) = rest.split_at_checked(2 * word(count))?;
    let jumps = jumps.as_chunks().0;

    let start = jumps.iter().map(|[place, _]| word(place)).min()? / PAGE_BYTES * PAGE_BYTES;
    let end = jumps.iter().map(|[place, _]| word(place)).max()? + JUMP_BYTES;
    // SAFETY: the recorder has read these places from the files that this process has mapped. The code stays
    // executable throughout, and the program has not begun.
    unsafe {
        map_stubs(address, stubs)?;
        Call::Mprotect.make([start, end - start, PROT_READ | PROT_WRITE | PROT_EXEC])?;
        blocks::expect_nesting();
        for [place, bytes] in jumps {
            (word(place) as *mut u8).copy_from_nonoverlapping(word(bytes).to_le_bytes().as_ptr(), JUMP_BYTES);
        }
        Call::Mprotect.make([start, end - start, PROT_READ | PROT_EXEC]);
    }
    Some(rest)
}

/// The pages are private copies of this library's first, so that a sample in them is known to be the profiler's.
///
/// # Safety
/// The words must be code that does what [`handle`] expects.
unsafe fn map_stubs(address: usize, stubs: &[AtomicU64]) -> Option<()> {
    let mut found = [core::ptr::null(); 4];
    // SAFETY: the array is as large as a `Dl_info`, whose first field is the file. No mapping is replaced.
    unsafe {
        if dladdr(handle as *const () as usize, &mut found) == 0 {
            return None;
        }
        for page in (address..address + 8 * stubs.len()).step_by(PAGE_BYTES) {
            let mapped =
                system::map_file(CStr::from_ptr(found[0]), page, PAGE_BYTES, MAP_PRIVATE | MAP_FIXED_NOREPLACE)?;
            // An older kernel takes the address for a hint.
            if mapped != page {
                Call::Munmap.make([mapped, PAGE_BYTES]);
                return None;
            }
        }
        (address as *mut u64).copy_from_nonoverlapping(stubs.as_ptr().cast(), stubs.len());
        Call::Mprotect.make([address, 8 * stubs.len(), PROT_READ | PROT_EXEC]).map(drop)
    }
}

/// # Safety
/// Only a stub may call it.
unsafe extern "C" fn handle(a: usize, b: usize, c: usize, d: usize, e: usize, hook: &Hook) -> Returned {
    // SAFETY: it adds no instruction, and only names a routine in this function's unwind entry, by a relative address.
    unsafe { core::arch::asm!(".cfi_personality 0x1b, {}", sym blocks::notice_exception, options(nomem, nostack)) };
    let shape = hook.shape;
    // An argument that is absent reads as one, which suits a count.
    let arguments = [a, b, c, d, e, 1];
    let argument = |place: u8| arguments[usize::from(place.min(NO_ARGUMENT))];
    // SAFETY: the function gets what its caller gave it.
    let original = || unsafe { (hook.original)(a, b, c, d, e) };
    if shape.freed != NO_ARGUMENT {
        blocks::freeing(argument(shape.freed));
    }
    match shape.action {
        Action::Free => original(),
        Action::Allocate => {
            let (returned, is_outermost) = blocks::enter(original);
            let mut block = returned.0;
            if shape.place != NO_ARGUMENT {
                // SAFETY: the function has just written there.
                block = if returned.0 as c_int == 0 { unsafe { *(argument(shape.place) as *const usize) } } else { 0 };
            }
            let size = argument(shape.size).wrapping_mul(argument(shape.count));
            if is_outermost {
                blocks::count(NATIVE_BLOCK, block, size, size);
            } else {
                managed::notice_inner_block(block, size);
            }
            returned
        }
        Action::SampleOfV8 => managed::sample_of_v8(argument(shape.size), original),
        Action::StartOfRuby => {
            ruby::start();
            original()
        }
    }
}
