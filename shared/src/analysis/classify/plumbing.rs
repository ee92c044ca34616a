//! Which library functions only pass a call on.

use super::symbols::STANDARD_NAMES;
use crate::profile::{FunctionId, Profile};
use crate::text::names;

const PLUMBING: &[&str] = &[
    "tokio::runtime::",
    "tokio::task::",
    "tokio::loom::",
    "futures_util::",
    "futures_core::",
    "rayon_core::",
    "rayon::iter::",
    "core::iter::",
    "core::ops::function::",
    "core::future::",
    "core::pin::",
    "core::panic::unwind_safe::",
    "core::slice::iter::",
    "std::rt::",
    "std::panicking::try",
    "std::panicking::catch_unwind",
    "std::panic::catch_unwind",
    "std::sys::backtrace::",
    "std::sys_common::backtrace::",
    "std::thread::local::",
    "std::thread::Builder::spawn_unchecked",
    "std::thread::lifecycle::",
    "std::function<",
    "std::_Function_handler<",
    "std::__function::",
    "std::__invoke",
    "std::__1::__invoke",
    "std::__1::__function::",
    "std::invoke<",
    "std::_Bind<",
    "std::thread::_Invoker<",
    "std::thread::_State_impl<",
    "__libc_start_",
];
const PLUMBING_TRAITS: &[&str] = &["core::iter::traits::", "core::ops::function::"];
const PLUMBING_FILES: &[&str] =
    &["library/core/src/iter/", "library/core/src/ops/function.rs", "/bits/std_function.h", "/bits/invoke.h"];

/// Whether a library function only passes a call on: an executor, an iterator adapter, `std::function`.
pub fn is_plumbing(profile: &Profile, function: FunctionId) -> bool {
    let name = profile.function_name(function);
    let path = profile.functions[function].file.map_or("", |file| &profile.files[file].path);
    let implements =
        |path: &&str| name.split_once(" as ").is_some_and(|(_, implemented)| implemented.starts_with(path));
    PLUMBING.iter().any(|start| name.trim_start_matches(['<', '&']).starts_with(start))
        || PLUMBING_TRAITS.iter().any(implements)
            && names::root(name).is_some_and(|root| STANDARD_NAMES.contains(&root))
        || PLUMBING_FILES.iter().any(|part| path.contains(part))
}
