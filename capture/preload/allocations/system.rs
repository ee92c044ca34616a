//! What the sampler needs of the machine and the loader.
//!
//! System calls are made directly. That leaves `errno` alone, cannot cancel the thread, and keeps their time in this
//! library, where it is told from the program's.

use crate::countdown::Countdown;
use core::arch::{asm, global_asm};
use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicU64, AtomicUsize};

pub const PAGE_BYTES: usize = 4096;
pub const PROT_READ: usize = 1;
pub const PROT_WRITE: usize = 2;
pub const PROT_EXEC: usize = 4;
pub const MAP_SHARED: usize = 1;
pub const MAP_PRIVATE: usize = 2;
pub const MAP_FIXED: usize = 0x10;
pub const MAP_ANONYMOUS: usize = 0x20;
pub const MAP_NORESERVE: usize = 0x4000;
pub const MAP_FIXED_NOREPLACE: usize = 0x10_0000;
pub const AT_FDCWD: usize = -100isize as usize;

#[link(name = "c")]
unsafe extern "C" {
    pub safe fn abort() -> !;
    safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    pub fn dlsym(library: isize, name: *const c_char) -> usize;
    fn getenv(name: *const c_char) -> *const c_char;
    static environ: *const *const c_char;
}

#[derive(Clone, Copy)]
pub enum Call {
    Close,
    Futex,
    Getpid,
    Gettid,
    Mmap,
    Mprotect,
    Munmap,
    Openat,
    ProcessVmReadv,
    Statx,
}

impl Call {
    const fn number(self) -> usize {
        let (x86_64, aarch64) = match self {
            Self::Close => (3, 57),
            Self::Futex => (202, 98),
            Self::Getpid => (39, 172),
            Self::Gettid => (186, 178),
            Self::Mmap => (9, 222),
            Self::Mprotect => (10, 226),
            Self::Munmap => (11, 215),
            Self::Openat => (257, 56),
            Self::ProcessVmReadv => (310, 270),
            Self::Statx => (332, 291),
        };
        if cfg!(target_arch = "x86_64") { x86_64 } else { aarch64 }
    }

    /// `None` if it fails.
    ///
    /// # Safety
    /// The arguments must be what the call expects.
    pub unsafe fn make<const COUNT: usize>(self, given: [usize; COUNT]) -> Option<usize> {
        let mut all = [0; 6];
        all[..COUNT].copy_from_slice(&given);
        let result: isize;
        // SAFETY: these are the kernel's conventions, and the caller vouches for the arguments.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("syscall", inlateout("rax") self.number() => result, in("rdi") all[0], in("rsi") all[1],
                in("rdx") all[2], in("r10") all[3], in("r8") all[4], in("r9") all[5], out("rcx") _, out("r11") _,
                options(nostack));
            #[cfg(target_arch = "aarch64")]
            asm!("svc 0", in("x8") self.number(), inlateout("x0") all[0] => result, in("x1") all[1], in("x2") all[2],
                in("x3") all[3], in("x4") all[4], in("x5") all[5], options(nostack));
        }
        usize::try_from(result).ok()
    }
}

/// The process and the thread.
pub fn own_ids() -> (u64, u64) {
    // SAFETY: neither takes anything.
    let [pid, tid] = [Call::Getpid, Call::Gettid].map(|call| unsafe { call.make([]) }.unwrap_or(0) as u64);
    (pid, tid)
}

pub fn now_ns() -> u64 {
    const CLOCK_MONOTONIC: c_int = 1;
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

/// Whether the C library has started far enough to have an environment.
pub fn has_environment() -> bool {
    // SAFETY: it only reads the pointer.
    !unsafe { environ }.is_null()
}

pub fn variable(name: &CStr) -> Option<&'static CStr> {
    // SAFETY: the name ends in a zero, and so does a variable's value.
    unsafe { getenv(name.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) }
}

/// Maps the start of a file, and keeps no descriptor.
///
/// # Safety
/// The flags must not let it replace other memory.
pub unsafe fn map_file(path: &CStr, address: usize, bytes: usize, flags: usize) -> Option<usize> {
    const O_RDWR: usize = 2;
    const O_CLOEXEC: usize = 0o200_0000;
    let access = if flags & MAP_SHARED != 0 { O_RDWR } else { 0 };
    // SAFETY: the path ends in a zero, and the descriptor is this function's own.
    unsafe {
        let file = Call::Openat.make([AT_FDCWD, path.as_ptr() as usize, access | O_CLOEXEC])?;
        let mapped = Call::Mmap.make([address, bytes, PROT_READ | PROT_WRITE, flags, file, 0]);
        Call::Close.make([file]);
        mapped
    }
}

/// Sleeps while the lower half of a word has a value. The longest time is under a second.
pub fn wait_while(word: &AtomicU64, value: u64, longest_ns: u64) {
    const FUTEX_WAIT: usize = 0;
    let patience = [longest_ns / 1_000_000_000, longest_ns % 1_000_000_000];
    let arguments = [word.as_ptr() as usize, FUTEX_WAIT, value as u32 as usize, patience.as_ptr() as usize];
    // SAFETY: the kernel only reads the word and the time.
    unsafe { Call::Futex.make(arguments) };
}

pub fn wake(word: &AtomicU64) {
    const FUTEX_WAKE: usize = 1;
    // SAFETY: the word is only a key.
    unsafe { Call::Futex.make([word.as_ptr() as usize, FUTEX_WAKE, 1]) };
}

/// What each thread has for itself. It starts as zeros.
#[repr(C)]
pub struct Thread {
    pub countdown: Countdown,
    /// The stack pointer of the call of an allocator that the thread is in, or zero.
    pub outer_call: AtomicUsize,
    /// See `managed::sample_of_v8`.
    pub last_record: AtomicUsize,
}

// Rust's own thread-local storage is allocated at its first use. A preloaded library may have the kind that is not.
global_asm!(
    ".pushsection .tbss, \"awT\", %nobits",
    ".balign 8",
    ".globl emberline_thread",
    ".hidden emberline_thread",
    "emberline_thread: .zero {bytes}",
    ".popsection",
    bytes = const size_of::<Thread>(),
);

#[inline(always)]
pub fn thread() -> &'static Thread {
    let address: *const Thread;
    // SAFETY: this is the ABI's sequence for a variable of the initial-exec model. No reference leaves its thread.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {0}, qword ptr fs:[0]", "add {0}, qword ptr [rip + emberline_thread@GOTTPOFF]", out(reg) address,
            options(nostack, pure, nomem));
        #[cfg(target_arch = "aarch64")]
        asm!("adrp {0}, :gottprel:emberline_thread", "ldr {0}, [{0}, :gottprel_lo12:emberline_thread]",
            "mrs {1}, tpidr_el0", "add {0}, {0}, {1}", out(reg) address, out(reg) _, options(nostack, pure, nomem));
        &*address
    }
}

/// The program counter, the stack pointer and the frame pointer of the function that this is inlined into.
#[inline(always)]
pub fn registers() -> [usize; 3] {
    let (program_counter, stack_pointer, frame_pointer);
    // SAFETY: it only reads registers. The frame pointer comes first, since an output may be given its register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, rbp", "mov {}, rsp", "lea {}, [rip]", out(reg) frame_pointer, out(reg) stack_pointer,
            out(reg) program_counter, options(nostack, nomem));
        #[cfg(target_arch = "aarch64")]
        asm!("mov {}, x29", "mov {}, sp", "adr {}, .", out(reg) frame_pointer, out(reg) stack_pointer,
            out(reg) program_counter, options(nostack, nomem));
    }
    [program_counter, stack_pointer, frame_pointer]
}

/// Declares a static with a field for each of some symbols, which is `None` if the program lacks it.
///
/// The loader fills it. A `dlsym` that fails would allocate its error, and leave that for the program's next `dlerror`.
macro_rules! weak_symbols {
    (static $name:ident: $table:ident { $($field:ident = $symbol:literal: $type:ty,)* }) => {
        #[repr(C)]
        struct $table {
            $($field: Option<$type>,)*
        }

        core::arch::global_asm!(
            $(concat!(".weak ", $symbol),)*
            ".pushsection .data.rel.ro, \"aw\"",
            ".balign 8",
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ":"),
            $(concat!(".quad ", $symbol),)*
            ".popsection",
        );

        unsafe extern "C" {
            safe static $name: $table;
        }
    };
}
pub(crate) use weak_symbols;
