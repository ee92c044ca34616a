//! Whose code a function is, and which package it belongs to.

use crate::profile::*;
use crate::text::{base_name, names};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Mine,
    Dependency,
    Standard,
    Kernel,
    Jit,
    Unknown,
}

impl Kind {
    pub const ALL: [Self; 6] = [Self::Mine, Self::Dependency, Self::Standard, Self::Kernel, Self::Jit, Self::Unknown];

    /// A folder, of no real machine, whose files are of this kind.
    pub fn stand_in_folder(self) -> &'static str {
        match self {
            Self::Dependency => "/vendor/",
            Self::Standard => "/standard-library/",
            _ => "",
        }
    }

    pub fn label(self) -> &'static str {
        ["My code", "Dependency", "Standard library", "Kernel", "JIT", "Unknown"][self as usize]
    }
}

const STANDARD_PATHS: &[&str] = &[
    "/standard-library/",
    "/rustc/",
    "/rust/deps/",
    "/rustlib/src/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/go/src/runtime/",
    "/usr/local/go/src/",
    "-linux-gnu/bits/",
    "/sysdeps/",
];
const DEPENDENCY_PATHS: &[&str] = &[
    "/registry/src/",
    "/git/checkouts/",
    "node_modules/",
    "site-packages/",
    "dist-packages/",
    "/pkg/mod/",
    "/gems/",
    "/vendor/",
    "/third_party/",
    "/third-party/",
    "/_deps/",
    "/usr/include/",
    "/usr/local/include/",
];
const STANDARD_MODULES: &[&str] = &[
    "libc.",
    "libc-",
    "libm.",
    "libm-",
    "libmvec.",
    "libpthread",
    "libdl.",
    "librt.",
    "ld-",
    "libstdc++",
    "libc++",
    "libgcc_s",
    "libstd-",
    "libunwind",
    "[vdso]",
];
const STANDARD_NAMES: &[&str] = &["std", "core", "alloc", "__rustc", "__gnu_cxx", "__cxxabiv1"];
const STANDARD_SYMBOLS: &[&str] =
    &["_start", "_init", "_fini", "(program)", "(idle)", "(garbage collector)", "(compiler)"];
const SYSTEM_FOLDERS: &[&str] = &["/usr/lib", "/usr/local/lib", "/lib/", "/lib64/"];

pub fn kinds(profile: &Profile) -> Table<FunctionId, Kind> {
    let by_file = profile.files.map(|file| kind_of_path(&file.path));
    let classify = |function: &Function| {
        let name = profile.strings.get(function.name);
        let module = function.module.map(|module| &profile.modules[module]);
        let module_path = module.map_or("", |module| &module.path);
        let path_is_go = function.file.is_some_and(|file| profile.files[file].path.contains("runtime/"));
        let by_file = function.file.map(|file| by_file[file]);
        match (function.role, function.space) {
            (Role::Cut | Role::NoStack, _) => Kind::Unknown,
            (_, Space::Kernel) => Kind::Kernel,
            (_, Space::Jit) => Kind::Jit,
            _ if STANDARD_MODULES.iter().any(|start| base_name(module_path).starts_with(start)) => Kind::Standard,
            _ if is_runtime(base_name(module_path))
                || name.ends_with("[c function]")
                || name.starts_with("runtime.") && path_is_go =>
            {
                Kind::Standard
            }
            _ if by_file.is_some_and(|kind| kind != Kind::Mine) => by_file.unwrap_or(Kind::Mine),
            _ if by_file.is_none() && is_standard_name(name) => Kind::Standard,
            _ if is_installed(module_path) => Kind::Dependency,
            _ if by_file.is_some() => Kind::Mine,
            (Role::Unresolved, _) if module.is_none() => Kind::Unknown,
            // The compiler wrote it: a stub into a library, or the `main` that starts a Rust program.
            _ if name.ends_with("@plt") => Kind::Standard,
            _ if name == "main" && module.is_some_and(|module| module.symbols == Some(SymbolLevel::Lines)) => {
                Kind::Standard
            }
            _ => Kind::Mine,
        }
    };
    profile.functions.map(classify)
}

/// Whether a module is where the system or a toolchain keeps its libraries.
fn is_installed(module_path: &str) -> bool {
    SYSTEM_FOLDERS.iter().any(|folder| module_path.starts_with(folder)) || module_path.contains("/.rustup/toolchains/")
}

/// A folder that says no more of a module than whether it is an installed library.
pub(crate) fn stand_in_folder_of_module(module_path: &str) -> &'static str {
    if is_installed(module_path) { "/usr/lib/" } else { "" }
}

/// A file of a system library is not the user's, whatever its path looks like.
pub fn kind_of_file(path: &str, module_path: &str) -> Kind {
    match kind_of_path(path) {
        _ if STANDARD_MODULES.iter().any(|start| base_name(module_path).starts_with(start)) => Kind::Standard,
        Kind::Mine if SYSTEM_FOLDERS.iter().any(|folder| module_path.starts_with(folder)) => Kind::Dependency,
        kind => kind,
    }
}

pub fn kind_of_path(path: &str) -> Kind {
    let path = path.replace('\\', "/");
    let has = |parts: &[&str]| parts.iter().any(|part| path.contains(part));
    let is_java_runtime = path.ends_with(".java")
        && ["java/", "javax/", "jdk/", "sun/", "com/sun/"].iter().any(|start| path.starts_with(start));
    if has(STANDARD_PATHS)
        || is_java_runtime
        || path.starts_with("node:")
        || path.starts_with("library/") && path.ends_with(".rs")
    {
        Kind::Standard
    } else if has(DEPENDENCY_PATHS) || path.contains("@v") && path.ends_with(".go") {
        Kind::Dependency
    } else if path.contains("/lib/python3")
        || path.starts_with("<frozen ")
        || path.contains("/lib/ruby/")
        || path.starts_with("<internal:")
    {
        Kind::Standard
    } else {
        Kind::Mine
    }
}

/// The program or library of a managed language.
fn is_runtime(module: &str) -> bool {
    ["node", "java", "dotnet", "ruby"].contains(&module)
        || [
            "python3",
            "libpython",
            "libruby",
            "libnode",
            "libjvm.",
            "libjli.",
            "libcoreclr.",
            "libclrjit.",
            "libhostfxr.",
            "libhostpolicy.",
        ]
        .iter()
        .any(|start| module.starts_with(start))
}

fn is_standard_name(name: &str) -> bool {
    STANDARD_SYMBOLS.contains(&name)
        || name.starts_with("__rust_")
        || name.starts_with("__rdl_")
        || names::root(name).is_some_and(|root| STANDARD_NAMES.contains(&root))
}

/// The crate or npm package of a function, or else its executable or library.
pub fn package(profile: &Profile, function: FunctionId) -> &str {
    let Function { file, module, role, .. } = profile.functions[function];
    let name = profile.function_name(function);
    let path = file.map_or("", |file| &profile.files[file].path);
    let by_path = || {
        let folder_after = |marker: &str, skip: usize| path.rsplit_once(marker)?.1.split('/').nth(skip);
        let is_rust = path.ends_with(".rs");
        let markers = [("/registry/src/", 1), ("/rust/deps/", 0), ("node_modules/", 0), ("site-packages/", 0)];
        let standard_crate = || folder_after("library/", 0).filter(|_| is_rust && kind_of_path(path) == Kind::Standard);
        let found = markers.iter().find_map(|&(marker, skip)| folder_after(marker, skip));
        found.or_else(standard_crate).or_else(|| names::root(name).filter(|_| is_rust))
    };
    match (role, module) {
        (Role::Cut | Role::NoStack, _) => name,
        (_, Some(module)) => by_path().unwrap_or(base_name(&profile.modules[module].path)),
        (_, None) => by_path().or(names::root(name)).unwrap_or("[no module]"),
    }
}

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_whose_code_it_is() {
        let registry = "/home/u/.cargo/registry/src/index-1/regex-1.0.0-rc.1/src/lib.rs";
        for (name, path, module, kind, expected_package) in [
            ("app::run", "/src/app/main.rs", "/src/app/app", Kind::Mine, "app"),
            ("regex::new", registry, "/src/app/app", Kind::Dependency, "regex-1.0.0-rc.1"),
            ("push", "/rustc/0a/library/alloc/src/vec.rs", "/src/app/app", Kind::Standard, "alloc"),
            ("core::fmt::write", "", "/src/app/app", Kind::Standard, "app"),
            ("_int_malloc", "./malloc/malloc.c", "/usr/lib/libc.so.6", Kind::Standard, "libc.so.6"),
            ("deflate", "", "/usr/lib/libz.so.1", Kind::Dependency, "libz.so.1"),
            ("std::sort<int*>", "/usr/include/c++/12/bits/stl_algo.h", "/a.out", Kind::Standard, "a.out"),
            ("LLVMRun", "", "/u/.rustup/toolchains/x/lib/libLLVM.so", Kind::Dependency, "libLLVM.so"),
            ("main", "", "/a.out", Kind::Mine, "a.out"),
        ] {
            let mut builder = ProfileBuilder::new("test");
            let file = (!path.is_empty()).then(|| builder.file(path));
            let module = Some(builder.module(Module { path: module.into(), ..Module::default() }));
            let function = Function { file, module, ..builder.named(name) };
            let function = builder.function(function);
            let profile = builder.finish();
            assert_eq!((kinds(&profile)[function], package(&profile, function)), (kind, expected_package), "{name}");
        }
    }
}
