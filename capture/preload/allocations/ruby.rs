//! Counts the slots of CRuby's objects, by the two tracepoints that its `objspace` library uses. What an object holds
//! beyond its slot comes from `malloc`.

use crate::message::{ENDED, FREES_MISSED, HAS_COLLECTOR, MANAGED_BLOCK, SAMPLES_RUNTIMES};
use crate::system::weak_symbols;
use crate::{blocks, channel};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

type Value = usize;

const NEWOBJ_EVENT: u32 = 0x10_0000;
const FREEOBJ_EVENT: u32 = 0x20_0000;
/// Of every slot before Ruby 3.2.
const SLOT_BYTES: usize = 40;
/// Of its pages of slots, where it does not map them itself.
const PAGE_ALIGNMENTS: [usize; 2] = [16 << 10, 64 << 10];

weak_symbols! {
    static EMBERLINE_RUBY: Ruby {
        new_tracepoint = "rb_tracepoint_new": unsafe extern "C" fn(Value, u32, extern "C" fn(Value, usize), usize) -> Value,
        enable = "rb_tracepoint_enable": unsafe extern "C" fn(Value) -> Value,
        disable = "rb_tracepoint_disable": unsafe extern "C" fn(Value) -> Value,
        argument_of = "rb_tracearg_from_tracepoint": unsafe extern "C" fn(Value) -> usize,
        object_of = "rb_tracearg_object": unsafe extern "C" fn(usize) -> Value,
        keep = "rb_gc_register_mark_object": unsafe extern "C" fn(Value),
        at_exit = "rb_set_end_proc": unsafe extern "C" fn(extern "C" fn(Value), Value),
        collect = "rb_gc": unsafe extern "C" fn(),
        slot_size = "rb_gc_obj_slot_size": unsafe extern "C" fn(Value) -> usize,
        only_ractor = "ruby_single_main_ractor": &'static AtomicUsize,
    }
}

static TRACEPOINTS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
static IS_TRACING: AtomicBool = AtomicBool::new(false);

pub fn is_present() -> bool {
    EMBERLINE_RUBY.new_tracepoint.is_some()
}

pub fn prepare() {
    if is_present() && channel::has_flag(SAMPLES_RUNTIMES) {
        channel::wait_from_now_on();
    }
}

/// Whether memory that is asked for is taken for a page of slots, whose bytes must not count twice.
pub fn is_page_of_objects(alignment: usize) -> bool {
    IS_TRACING.load(Relaxed) && PAGE_ALIGNMENTS.contains(&alignment)
}

/// Ruby is about to run the program.
pub fn start() {
    let ruby = &EMBERLINE_RUBY;
    let (Some(new_tracepoint), Some(keep), Some(enable), Some(at_exit)) =
        (ruby.new_tracepoint, ruby.keep, ruby.enable, ruby.at_exit)
    else {
        return;
    };
    let handlers: [(u32, extern "C" fn(Value, usize)); 2] = [(FREEOBJ_EVENT, on_free), (NEWOBJ_EVENT, on_new)];
    // SAFETY: this is Ruby's main thread, which holds its lock. Zero stands for all threads.
    unsafe {
        for (known, (event, handler)) in TRACEPOINTS.iter().zip(handlers) {
            let tracepoint = new_tracepoint(0, event, handler, 0);
            keep(tracepoint);
            known.store(tracepoint, Relaxed);
            enable(tracepoint);
        }
        IS_TRACING.store(true, Relaxed);
        // The first to be registered is the last to run.
        at_exit(on_exit, 0);
    }
    channel::send(HAS_COLLECTOR, 0, 0);
}

fn stop() {
    if IS_TRACING.swap(false, Relaxed)
        && let Some(disable) = EMBERLINE_RUBY.disable
    {
        for tracepoint in &TRACEPOINTS {
            // SAFETY: the thread holds Ruby's lock, and a tracepoint may be disabled from its own handler.
            unsafe { disable(tracepoint.load(Relaxed)) };
        }
    }
}

fn object_in(tracepoint: Value) -> Option<Value> {
    // SAFETY: both are meant for a tracepoint's handler.
    Some(unsafe { EMBERLINE_RUBY.object_of?(EMBERLINE_RUBY.argument_of?(tracepoint)) })
}

extern "C" fn on_new(tracepoint: Value, _: usize) {
    // Before 3.3, these tracepoints crash a second Ractor. Its thread is still to be allocated when this is cleared.
    if EMBERLINE_RUBY.only_ractor.is_some_and(|ractor| ractor.load(Relaxed) == 0) {
        stop();
        channel::send(FREES_MISSED, 0, 0);
    } else if let Some(object) = object_in(tracepoint) {
        // SAFETY: it only reads the header of the object's page.
        let size = EMBERLINE_RUBY.slot_size.map_or(SLOT_BYTES, |slot_size| unsafe { slot_size(object) });
        blocks::count(MANAGED_BLOCK, object, size, size);
    }
}

extern "C" fn on_free(tracepoint: Value, _: usize) {
    if let Some(object) = object_in(tracepoint) {
        blocks::freeing(object);
    }
}

/// Garbage is not to pass for a leak.
extern "C" fn on_exit(_: Value) {
    if let Some(collect) = EMBERLINE_RUBY.collect {
        // SAFETY: Ruby calls this as it would a block of `at_exit`.
        unsafe { collect() };
    }
    stop();
    channel::send(ENDED, 0, 0);
}
