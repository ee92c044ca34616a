//! Collects the garbage of every isolate when the recording ends before the program does.

use crate::symbols::find;
use crate::{Handle, isolate};
use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, Once};

/// The addresses of the `node::Environment`s that are alive: the main thread's, and each worker's.
static ENVIRONMENTS: Mutex<Vec<usize>> = Mutex::new(Vec::new());
/// How many of them have still to collect.
static AWAITED: AtomicUsize = AtomicUsize::new(0);
static WAITER: Once = Once::new();

type Hook = unsafe extern "C" fn(Handle);

/// # Safety
/// The thread must have entered an isolate.
pub unsafe fn collect() -> Option<()> {
    // SAFETY: the type is that of `v8-isolate.h`.
    unsafe { find::<Hook>(c"_ZN2v87Isolate21LowMemoryNotificationEv")?(isolate()?) };
    Some(())
}

/// # Safety
/// Node must be loading the addon on this thread, with that `napi_env`.
pub unsafe fn enrol(napi: Handle) -> Option<()> {
    type Getter = unsafe extern "C" fn(Handle) -> Handle;
    // SAFETY: the types are those of `v8-isolate.h`, `node.h` and `node_api.h`. A `Local` is passed as one word.
    let environment = unsafe {
        let context = find::<Getter>(c"_ZN2v87Isolate17GetCurrentContextEv")?(isolate()?);
        let environment = find::<Getter>(c"_ZN4node21GetCurrentEnvironmentEN2v85LocalINS0_7ContextEEE")?(context);
        let add_hook = find::<unsafe extern "C" fn(Handle, Hook, Handle) -> c_int>(c"napi_add_env_cleanup_hook")?;
        if environment.is_null() || add_hook(napi, forget, environment) != 0 {
            return None;
        }
        environment
    };
    ENVIRONMENTS.lock().ok()?.push(environment as usize);
    WAITER.call_once(|| drop(std::thread::Builder::new().name("emberline".into()).spawn(ask_all_at_the_end)));
    Some(())
}

extern "C" fn forget(environment: Handle) {
    if let Ok(mut all) = ENVIRONMENTS.lock() {
        all.retain(|&other| other != environment as usize);
    }
}

fn ask_all_at_the_end() -> Option<()> {
    type RequestInterrupt = unsafe extern "C" fn(environment: Handle, Hook, Handle);
    // SAFETY: the types are those of `node.h` and the allocation sampler. Any thread may interrupt an environment, and the
    // lock keeps each alive.
    unsafe {
        if !find::<extern "C" fn() -> bool>(c"emberline_wait_for_end")?() {
            return None;
        }
        let interrupt = find::<RequestInterrupt>(c"_ZN4node16RequestInterruptEPNS_11EnvironmentEPFvPvES2_")?;
        let all = ENVIRONMENTS.lock().ok()?;
        AWAITED.store(all.len(), SeqCst);
        for &environment in all.iter() {
            interrupt(environment as Handle, answer, std::ptr::null());
        }
    }
    Some(())
}

/// # Safety
/// Only Node may call it.
unsafe extern "C" fn answer(_: Handle) {
    // SAFETY: Node calls this on an isolate's thread, and the type is the allocation sampler's.
    unsafe {
        let has_collected = collect().is_some();
        if AWAITED.fetch_sub(1, SeqCst) == 1
            && let Some(report) = find::<extern "C" fn(bool)>(c"emberline_report_collection")
        {
            report(has_collected);
        }
    }
}
