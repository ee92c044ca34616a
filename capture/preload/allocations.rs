//! Preloaded into a program recorded with `--memory`: samples its allocations by bytes, and tells the recorder.
//!
//! It runs inside `malloc`, so it allocates nothing, takes no lock and has no thread-local storage, whose first use
//! allocates. Each message goes through a socket of its own, because the program may close any descriptor.
#![no_std]

mod message;

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};
use message::*;

const STACK_BYTES: usize = 32 * 1024;
const PAGE_BYTES: usize = 4096;
const RTLD_NEXT: isize = -1;
const EINTR: c_int = 4;
const EFAULT: c_int = 14;

#[repr(C)]
struct Datagram {
    address: *const u8,
    address_bytes: u32,
    parts: *const [usize; 2],
    part_count: usize,
    unused: [usize; 3],
}

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
    safe fn getpid() -> c_int;
    safe fn pthread_self() -> usize;
    safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> c_int;
    safe fn __errno_location() -> &'static mut c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
    fn close(descriptor: c_int) -> c_int;
    fn bind(descriptor: c_int, address: *const u16, length: u32) -> c_int;
    fn dlsym(library: isize, name: *const c_char) -> *mut c_void;
    fn getenv(name: *const c_char) -> *const c_char;
    fn syscall(number: i64, ...) -> i64;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

// The prebuilt `core` refers to this symbol, although nothing here unwinds.
core::arch::global_asm!(".hidden rust_eh_personality", ".globl rust_eh_personality", "rust_eh_personality:", "ret");

// The loader leaves a weak symbol zero if the program lacks it. A `dlsym` that fails would allocate its error, and leave
// that for the program's next `dlerror`.
core::arch::global_asm!(
    ".weak Py_IsInitialized, ruby_init",
    ".pushsection .data.rel.ro, \"aw\"",
    ".balign 8",
    ".globl emberline_interpreters",
    ".hidden emberline_interpreters",
    "emberline_interpreters: .quad Py_IsInitialized, ruby_init",
    ".popsection",
);

unsafe extern "C" {
    safe static emberline_interpreters: [usize; 2];
}

/// A `sockaddr_un`, in words; all zeros until the recorder's socket is known.
static RECORDER: [AtomicU64; 14] = [const { AtomicU64::new(0) }; 14];

/// Whether the recorder reads a thread's stack in place, while the thread waits.
static WAITS_TO_BE_READ: AtomicBool = AtomicBool::new(false);

/// Threads that share one lose a few bytes of a countdown that has no memory anyway.
#[repr(align(64))]
struct Countdown {
    bytes: AtomicI64,
    random: AtomicU64,
}
static COUNTDOWNS: [Countdown; 512] =
    [const { Countdown { bytes: AtomicI64::new(0), random: AtomicU64::new(0) } }; 512];

/// The sampled blocks that are live, and a table small enough for the cache that rules most others out.
static LIVE: [[AtomicUsize; 16]; 1 << 17] = [const { [const { AtomicUsize::new(0) }; 16] }; 1 << 17];
static MAY_BE_LIVE: [AtomicU32; 1 << 15] = [const { AtomicU32::new(0) }; 1 << 15];

fn slot<T, const N: usize>(table: &[T; N], key: usize) -> &T {
    &table[(key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % N]
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    // `dlsym` frees its last error. Looking `free` up for the first time while there is one would recurse without end.
    // SAFETY: freeing nothing is always allowed.
    unsafe { free(core::hint::black_box(NONE)) };
    // SAFETY: the name ends in a zero, and so does a variable's value.
    let path = unsafe { getenv(SOCKET_VARIABLE.as_ptr()).as_ref().map_or(c"", |value| CStr::from_ptr(value)) };
    let mut address = [0u8; 112];
    if let (Some(room), false) = (address[..108].get_mut(2..2 + path.count_bytes()), path.is_empty()) {
        room.iter_mut().zip(path.to_bytes()).for_each(|(place, byte)| *place = *byte);
        address[0] = 1;
        RECORDER
            .iter()
            .zip(address.as_chunks().0)
            .rev()
            .for_each(|(word, bytes)| word.store(u64::from_ne_bytes(*bytes), Relaxed));
        // SAFETY: the name ends in a zero.
        let is_asked_to_wait = unsafe { !getenv(WAIT_VARIABLE.as_ptr()).is_null() };
        WAITS_TO_BE_READ.store(is_asked_to_wait || emberline_interpreters != [0; 2], Relaxed);
        send(HELLO, 0, 0, [0; 4]);
    }
}

fn now_ns() -> u64 {
    let mut time = [0; 2];
    clock_gettime(1, &mut time);
    (time[0] * 1_000_000_000 + time[1]) as u64
}

/// With a stack pointer among the registers, the stack above it goes along.
fn send(kind: u64, address: usize, size: usize, registers: [u64; 4]) {
    const SOCK_DGRAM_CLOEXEC: c_int = 0o2000002;
    let (gettid, sendmsg) = if cfg!(target_arch = "x86_64") { (186, 46) } else { (178, 211) };
    let (errno, stack) = (*__errno_location(), registers[1] as usize);
    let descriptor = socket(1, SOCK_DGRAM_CLOEXEC, 0);
    // An address that is only its family makes the kernel choose one, which the recorder can answer.
    // SAFETY: the address is as long as is claimed.
    let awaits_answer = stack != 0 && WAITS_TO_BE_READ.load(Relaxed) && unsafe { bind(descriptor, &1, 2) } == 0;
    // SAFETY: the call takes nothing.
    let tid = unsafe { syscall(gettid) };
    let [pc, sp, fp, lr] = registers;
    let header: Header = [kind, now_ns(), getpid() as u64, tid as u64, address as u64, size as u64, pc, sp, fp, lr];
    let mut end = if stack == 0 { 0 } else { (stack + STACK_BYTES) / PAGE_BYTES * PAGE_BYTES };
    loop {
        let parts = [[header.as_ptr() as usize, size_of::<Header>()], [stack, end.saturating_sub(stack)]];
        let datagram = Datagram {
            address: RECORDER.as_ptr().cast(),
            address_bytes: 110,
            parts: parts.as_ptr(),
            part_count: 2,
            unused: [0; 3],
        };
        // SAFETY: the kernel only reads, and refuses memory past the top of the stack. Unlike the C library's
        // function, the bare call cannot cancel the thread.
        match (unsafe { syscall(sendmsg, i64::from(descriptor), &raw const datagram, 0i64) }, *__errno_location()) {
            (..0, EINTR) => {}
            (..0, EFAULT) if end > stack => end -= PAGE_BYTES,
            (sent, _) => {
                if awaits_answer && sent > 0 {
                    await_answer(descriptor);
                }
                // SAFETY: the descriptor is this function's own, or -1.
                unsafe { close(descriptor) };
                break;
            }
        }
    }
    *__errno_location() = errno;
}

/// The wait is bounded, because the recorder may be killed meanwhile.
fn await_answer(descriptor: c_int) {
    const POLLIN: c_int = 1;
    let ppoll = if cfg!(target_arch = "x86_64") { 271 } else { 73 };
    let mut polled = [descriptor, POLLIN];
    // Seconds and nanoseconds. The kernel leaves the time that remains in it.
    let mut patience = [1i64, 0];
    // SAFETY: both arrays are laid out as the call expects them. The bare call cannot cancel the thread.
    while unsafe { syscall(ppoll, &raw mut polled, 1i64, &raw mut patience, 0i64, 0i64) } < 0
        && *__errno_location() == EINTR
    {}
}

/// Exponentially distributed, so that every byte is as likely to be the sampled one.
fn bytes_to_next_sample(random: &AtomicU64) -> i64 {
    let state = random.fetch_add(0x9e37_79b9_7f4a_7c15, Relaxed) ^ now_ns();
    let mixed = [0xbf58_476d_1ce4_e5b9u64, 0x94d0_49bb_1331_11eb]
        .iter()
        .fold(state, |value, factor| (value ^ value >> 30).wrapping_mul(*factor));
    let uniform = ((mixed >> 11) + 1) as f64 / (1u64 << 53) as f64;
    // The logarithm, from the exponent and a series for the mantissa: there is no libm here.
    let (exponent, mantissa) =
        ((uniform.to_bits() >> 52) as f64 - 1023.0, f64::from_bits(uniform.to_bits() & ((1 << 52) - 1) | 1023 << 52));
    let z = (mantissa - 1.0) / (mantissa + 1.0);
    let series = [13.0, 11.0, 9.0, 7.0, 5.0, 3.0, 1.0].iter().fold(0.0, |sum, odd| sum * z * z + 1.0 / odd);
    (-(exponent * core::f64::consts::LN_2 + 2.0 * z * series) * MEAN_INTERVAL_BYTES) as i64 + 1
}

#[inline(always)]
fn allocated(block: *mut c_void, size: usize) -> *mut c_void {
    let countdown = slot(&COUNTDOWNS, pthread_self());
    let left = countdown.bytes.load(Relaxed).wrapping_sub(size as i64);
    if !block.is_null() {
        countdown.bytes.store(left, Relaxed);
        if left <= 0 {
            sample(countdown, block as usize, size);
        }
    }
    block
}

#[cold]
#[inline(never)]
fn sample(countdown: &Countdown, block: usize, size: usize) {
    // A new countdown starts at zero, which must not make its first block certain to be sampled.
    let is_due = countdown.random.load(Relaxed) != 0 || bytes_to_next_sample(&countdown.random) <= size as i64;
    countdown.bytes.store(bytes_to_next_sample(&countdown.random), Relaxed);
    if !is_due || RECORDER[0].load(Relaxed) == 0 {
        return;
    }
    let is_tracked = slot(&LIVE, block).iter().any(|place| place.compare_exchange(0, block, Relaxed, Relaxed).is_ok());
    slot(&MAY_BE_LIVE, block).fetch_add(is_tracked.into(), Relaxed);
    let (pc, sp, fp);
    // SAFETY: it only reads registers.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("lea {}, [rip]", "mov {}, rsp", "mov {}, rbp", out(reg) pc, out(reg) sp, out(reg) fp);
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("adr {}, .", "mov {}, sp", "mov {}, x29", out(reg) pc, out(reg) sp, out(reg) fp);
    }
    send(if is_tracked { ALLOCATED } else { ALLOCATED_UNTRACKED }, block, size, [pc, sp, fp, 0]);
    // Keeps this frame on the stack while it is sent.
    core::hint::black_box(block);
}

/// Before the block goes back, so that no other thread can be given its address first.
#[inline(always)]
fn freeing(block: *mut c_void) {
    let (block, count) = (block as usize, slot(&MAY_BE_LIVE, block as usize));
    if count.load(Relaxed) > 0
        && block != 0
        && let Some(place) = slot(&LIVE, block).iter().find(|place| place.load(Relaxed) == block)
    {
        place.store(0, Relaxed);
        count.fetch_sub(1, Relaxed);
        send(FREED, block, 0, [0; 4]);
    }
}

/// Defines a function of the allocator, whose body calls `next`, the one that the program would have used.
macro_rules! intercept {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?, else $failure:expr, |$next:ident| $body:expr;)*) => {$(
        /// # Safety
        /// As for the C function of this name.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? {
            static NEXT: AtomicPtr<c_void> = AtomicPtr::new(core::ptr::null_mut());
            // SAFETY: the name ends in a zero, the symbol has this signature, and the caller upholds its rules.
            unsafe {
                if NEXT.load(Relaxed).is_null() {
                    // An older `dlsym` allocates, and copes when that fails.
                    if stringify!($name) == "calloc" && IS_LOOKING_UP.load(Relaxed) {
                        return $failure;
                    }
                    IS_LOOKING_UP.store(true, Relaxed);
                    NEXT.store(dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast()), Relaxed);
                    IS_LOOKING_UP.store(false, Relaxed);
                }
                let $next = core::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) $(-> $result)?>(NEXT.load(Relaxed));
                $body
            }
        }
    )*};
}

static IS_LOOKING_UP: AtomicBool = AtomicBool::new(false);
type Block = *mut c_void;
const NONE: Block = core::ptr::null_mut();

intercept! {
    fn malloc(size: usize) -> Block, else NONE, |next| allocated(next(size), size);
    fn calloc(count: usize, size: usize) -> Block, else NONE, |next| allocated(next(count, size), count.wrapping_mul(size));
    fn memalign(alignment: usize, size: usize) -> Block, else NONE, |next| allocated(next(alignment, size), size);
    fn aligned_alloc(alignment: usize, size: usize) -> Block, else NONE, |next| allocated(next(alignment, size), size);
    fn valloc(size: usize) -> Block, else NONE, |next| allocated(next(size), size);
    fn posix_memalign(place: *mut Block, alignment: usize, size: usize) -> c_int, else 12, |next| {
        let error = next(place, alignment, size);
        allocated(if error == 0 { *place } else { NONE }, size);
        error
    };
    fn realloc(block: Block, size: usize) -> Block, else NONE, |next| {
        freeing(block);
        allocated(next(block, size), size)
    };
    fn free(block: Block), else Default::default(), |next| {
        freeing(block);
        next(block)
    };
}
