//! Takes the samples of runtimes that choose them themselves, at exponential distances: the JVM and V8.
//!
//! The JVM's agent and Node's addon find the exported functions by name.

use crate::message::{
    COLLECTED, ENDED, FREED, HAS_COLLECTOR, IS_RATE_FIXED, MANAGED_BLOCK, Message, SAMPLES_RUNTIMES, Setting,
};
use crate::system::{self, weak_symbols};
use crate::{blocks, channel, ruby, sampling};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

/// The size of V8's `SamplingHeapProfiler::Sample`, whose first field is the size of its object.
const RECORD_BYTES: usize = 40;

weak_symbols! {
    static EMBERLINE_NODE: Node {
        create_function = "napi_create_function": unsafe extern "C" fn(),
    }
}

/// The mean distance that the runtime was told. Zero until then.
static MEAN_BYTES: AtomicU64 = AtomicU64::new(0);

/// Whether the process has a runtime whose objects are sampled, and whose mappings for them look like any other.
pub fn maps_its_heap() -> bool {
    (EMBERLINE_NODE.create_function.is_some() || ruby::is_present()) && channel::has_flag(SAMPLES_RUNTIMES)
}

/// Gives the mean distance at which the runtime is to sample, or zero if it is not to.
#[unsafe(no_mangle)]
extern "C" fn emberline_begin_heap() -> u64 {
    let Some(channel) = channel::open() else { return 0 };
    if !channel::has_flag(SAMPLES_RUNTIMES) {
        return 0;
    }
    // A runtime's own sample costs more than a countdown, even if it is then thinned away.
    let factor = if channel::has_flag(IS_RATE_FIXED) { 1 } else { 2 };
    MEAN_BYTES.store(factor * channel.setting(Setting::MeanBytes).load(Relaxed), Relaxed);
    channel::wait_from_now_on();
    MEAN_BYTES.load(Relaxed)
}

/// For a thread of its own. Says whether the garbage is to be collected now, which it never is if the recorder has gone.
#[unsafe(no_mangle)]
extern "C" fn emberline_wait_for_end() -> bool {
    const NAP_NS: u64 = 60_000_000_000;
    channel::send(HAS_COLLECTOR, 0, 1);
    while let Some(channel) = channel::open() {
        let end_is_near = channel.setting(Setting::EndIsNear);
        if end_is_near.load(Relaxed) != 0 {
            return true;
        }
        system::wait_while(end_is_near, 0, NAP_NS);
    }
    false
}

#[unsafe(no_mangle)]
extern "C" fn emberline_report_collection(has_succeeded: bool) {
    channel::send(COLLECTED, 0, has_succeeded.into());
}

/// The bytes that an object stands for, which the runtime has sampled. Zero if it is to be left out.
#[unsafe(no_mangle)]
extern "C" fn emberline_weigh_object(size: u64) -> u64 {
    const SQUARINGS: u32 = 20;
    // The chance that none of its bytes is chosen is the limit of this power. There is no `exp` here.
    let mut chance_of_miss = (1.0 - size as f64 / (MEAN_BYTES.load(Relaxed) << SQUARINGS) as f64).max(0.0);
    for _ in 0..SQUARINGS {
        chance_of_miss *= chance_of_miss;
    }
    let weight = (size as f64 / (1.0 - chance_of_miss)) as u64;
    sampling::thin(size, weight, system::now_ns()).unwrap_or(0)
}

/// `id` stands for its address, which may change.
///
/// # Safety
/// `class` must point to so many bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn emberline_report_object(id: u64, size: u64, weight: u64, class: *const u8, class_bytes: usize) {
    // SAFETY: the caller vouches for it.
    report(id, size, weight, unsafe { core::slice::from_raw_parts(class, class_bytes) });
}

fn report(address: u64, size: u64, weight: u64, class: &[u8]) {
    let message = Message { kind: MANAGED_BLOCK, address, size, fresh_size: size, weight, ..Message::default() };
    channel::send_block(message, class);
}

#[unsafe(no_mangle)]
extern "C" fn emberline_report_collected(id: u64) {
    channel::send(FREED, id as usize, 1);
}

#[unsafe(no_mangle)]
extern "C" fn emberline_report_end() {
    channel::send(ENDED, 0, 0);
}

/// A block was allocated inside another allocator, or for a sample of V8's.
#[inline(always)]
pub fn notice_inner_block(address: usize, size: usize) {
    if size == RECORD_BYTES {
        system::thread().last_record.store(address, Relaxed);
    }
}

/// `take` is V8's own code for a sample. It allocates a record, which it frees when the object is collected. So that
/// record stands for the object.
///
/// V8's own profile is not used, since it has neither lines nor times.
pub fn sample_of_v8<T>(size: usize, take: impl FnOnce() -> T) -> T {
    let last_record = &system::thread().last_record;
    last_record.store(0, Relaxed);
    let (result, is_outermost) = blocks::enter(take);
    if !is_outermost || MEAN_BYTES.load(Relaxed) == 0 {
        return result;
    }
    let record = last_record.load(Relaxed);
    // SAFETY: a small block that was allocated a moment ago is still mapped.
    if record != 0 && unsafe { *(record as *const usize) } == size {
        let weight = emberline_weigh_object(size as u64);
        if weight != 0 {
            blocks::watch(record);
            report(record as u64, size as u64, weight, &[]);
        }
    }
    result
}
