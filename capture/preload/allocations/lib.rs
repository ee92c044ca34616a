//! Preloaded into a program recorded with `--memory`: samples its allocations by bytes, and tells the recorder.
//!
//! It runs inside `malloc`, so it allocates nothing and takes no lock. Blocks come from `native`, which stands in for the
//! C library's functions, from `hooks` in other allocators, and from the runtimes. `sampling` chooses among them, `live`
//! remembers the chosen ones until they are freed, and `channel` sends the news.
#![no_std]

mod blocks;
mod channel;
mod countdown;
mod hooks;
mod live;
mod managed;
// The recorder uses the rest.
#[allow(dead_code)]
mod message;
mod native;
mod python;
mod ruby;
mod sampling;
mod system;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    system::abort()
}

// The prebuilt `core` refers to this symbol, although nothing here unwinds.
core::arch::global_asm!(".hidden rust_eh_personality", ".globl rust_eh_personality", "rust_eh_personality:", "ret");

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    channel::settle();
    if channel::open().is_some() {
        python::start();
        ruby::prepare();
        hooks::install();
    }
}
