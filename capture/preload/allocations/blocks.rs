//! What happens around every allocation and every free, whichever allocator's it is.

use crate::message::{FREED, FREES_MISSED, MAPPING, Message};
use crate::{channel, live, python, sampling, system};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

/// Whether one allocator that is watched may call another. Only the outer call counts then.
static MAY_NEST: AtomicBool = AtomicBool::new(false);

pub fn expect_nesting() {
    MAY_NEST.store(true, Relaxed);
}

/// Whether an allocation has been counted and needs no more, so that the allocator can be jumped to.
#[inline(always)]
pub fn passes(size: usize) -> bool {
    !MAY_NEST.load(Relaxed) && system::thread().countdown.passes(size as u64)
}

/// Runs `call` as the outermost allocator, unless the thread is in one. Says whether it was the outermost.
///
/// A `longjmp` can leave the mark behind, so it holds only for calls that are deeper in the stack.
#[inline(always)]
pub fn enter<T>(call: impl FnOnce() -> T) -> (T, bool) {
    let outer_call = &system::thread().outer_call;
    let [_, stack_pointer, _] = system::registers();
    if stack_pointer < outer_call.load(Relaxed) {
        return (call(), false);
    }
    outer_call.store(stack_pointer, Relaxed);
    let result = call();
    outer_call.store(0, Relaxed);
    (result, true)
}

/// The personality routine of a frame that has called [`enter`]: the unwinder calls it when an exception passes.
pub extern "C" fn notice_exception() -> core::ffi::c_int {
    const URC_CONTINUE_UNWIND: core::ffi::c_int = 8;
    system::thread().outer_call.store(0, Relaxed);
    URC_CONTINUE_UNWIND
}

/// Counts a block that the outermost allocator has given. `fresh_size` is the part of it that is new.
#[inline(always)]
pub fn count(kind: u64, address: usize, size: usize, fresh_size: usize) {
    if address != 0 && !system::thread().countdown.passes(size as u64) {
        consider(kind, address, size, fresh_size);
    }
}

#[cold]
#[inline(never)]
fn consider(kind: u64, address: usize, size: usize, fresh_size: usize) {
    let Some(weight) = sampling::weigh(size as u64) else { return };
    if kind != MAPPING {
        watch(address);
    }
    let message = Message {
        kind,
        address: address as u64,
        size: size as u64,
        fresh_size: fresh_size as u64,
        weight,
        ..Message::default()
    };
    channel::send_block(message, &[]);
}

/// Has [`freeing`] report an address.
pub fn watch(address: usize) {
    if !live::insert(address) {
        channel::send(FREES_MISSED, 0, 0);
    }
}

/// To be called before a block goes back, so that no other thread can be given its address first.
#[inline(always)]
pub fn freeing(address: usize) {
    if live::may_have(address) {
        report_if_sampled(address);
    }
}

#[cold]
#[inline(never)]
fn report_if_sampled(address: usize) {
    if live::remove(address) {
        python::report_if_ended();
        channel::send(FREED, address, 1);
    }
}
