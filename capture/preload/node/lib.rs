//! An addon that Node loads under `--memory`. It starts V8's sampling heap profiler, whose samples the allocation sampler
//! takes, and exports the function to call at the exit.
//!
//! The inspector could start that too, but would have V8 walk 128 frames for each sample, for a profile that nobody reads.

mod collection;
#[path = "../symbols.rs"]
mod symbols;

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null;
use symbols::find;

type Handle = *const c_void;
type Callback = unsafe extern "C" fn(environment: Handle, call: Handle) -> Handle;

/// # Safety
/// Only Node may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn napi_register_module_v1(environment: Handle, exports: Handle) -> Handle {
    // SAFETY: Node calls this on the thread of an isolate.
    unsafe { start(environment) }.unwrap_or(exports)
}

/// # Safety
/// The thread must have entered an isolate.
unsafe fn isolate() -> Option<Handle> {
    // SAFETY: the mangled name states the type.
    unsafe { Some(find::<unsafe extern "C" fn() -> Handle>(c"_ZN2v87Isolate10GetCurrentEv")?()) }
}

/// # Safety
/// The thread must have entered an isolate.
unsafe fn start(environment: Handle) -> Option<Handle> {
    type StartSampling = unsafe extern "C" fn(Handle, mean_bytes: u64, depth: c_int, flags: c_int) -> bool;
    type CreateFunction = unsafe extern "C" fn(Handle, *const c_char, usize, Callback, Handle, &mut Handle) -> c_int;
    // SAFETY: the types are those of `v8-profiler.h`, `js_native_api.h` and the allocation sampler.
    unsafe {
        let profiler_of = find::<unsafe extern "C" fn(Handle) -> Handle>(c"_ZN2v87Isolate15GetHeapProfilerEv")?;
        let start_sampling =
            find::<StartSampling>(c"_ZN2v812HeapProfiler25StartSamplingHeapProfilerEmiNS0_13SamplingFlagsE")?;
        let create_function = find::<CreateFunction>(c"napi_create_function")?;
        let mean_bytes = find::<extern "C" fn() -> u64>(c"emberline_begin_heap")?();
        if mean_bytes == 0 || !start_sampling(profiler_of(isolate()?), mean_bytes, 1, 0) {
            return None;
        }
        collection::enrol(environment);
        let mut function = null();
        (create_function(environment, null(), 0, finish, null(), &mut function) == 0).then_some(function)
    }
}

/// Collects the garbage, which is not to pass for a leak, and says that all that is left was live at the exit.
///
/// # Safety
/// Only Node may call it.
unsafe extern "C" fn finish(_environment: Handle, _call: Handle) -> Handle {
    // SAFETY: this is an isolate's thread, and the type is the allocation sampler's.
    unsafe {
        if collection::collect().is_some()
            && let Some(report_end) = find::<extern "C" fn()>(c"emberline_report_end")
        {
            report_end();
        }
    }
    null()
}
