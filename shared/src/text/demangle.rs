//! Rust and C++ names as their authors wrote them.

use foldhash::HashMap;
use std::sync::Arc;

/// What compilers add to a part or a specialised copy of a function. It is still that function.
const COPY_SUFFIXES: [&str; 7] = [".cold", ".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.", ".localalias"];

pub fn demangle(symbol: &str) -> String {
    let symbol = symbol.split_once("@GLIBC").map_or(symbol, |(name, _)| name.trim_end_matches('@'));
    let is_copy = |&at: &usize| {
        let numbered = |rest: &str| rest.is_empty() || rest.starts_with(|c: char| c == '.' || c.is_ascii_digit());
        COPY_SUFFIXES.iter().any(|suffix| symbol[at..].strip_prefix(suffix).is_some_and(numbered))
    };
    let symbol = &symbol[..symbol.match_indices('.').map(|(at, _)| at).find(is_copy).unwrap_or(symbol.len())];
    if let Ok(name) = rustc_demangle::try_demangle(symbol)
        && symbol.starts_with('_')
    {
        return format!("{name:#}");
    }
    // `perf` takes an old Rust name for C++, and leaves its hash and its escapes.
    let hashed = symbol
        .rsplit_once("::h")
        .filter(|(_, hash)| hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    if let Some((path, _)) = hashed {
        let mangled =
            format!("_ZN{}E", path.split("::").map(|part| format!("{}{part}", part.len())).collect::<String>());
        return rustc_demangle::try_demangle(&mangled)
            .ok()
            .filter(|_| path.contains('$'))
            .map_or(path.into(), |name| format!("{name:#}"));
    }
    let options = cpp_demangle::DemangleOptions::new().no_return_type();
    let parsed =
        (symbol.starts_with("_Z") && symbol.len() < 16_384).then(|| cpp_demangle::Symbol::new(symbol).ok()).flatten();
    parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok()).unwrap_or_else(|| symbol.into())
}

/// Demangles each symbol once.
#[derive(Default)]
pub struct Names(HashMap<String, Arc<str>>);

impl Names {
    pub fn get(&mut self, symbol: &str) -> Arc<str> {
        match self.0.get(symbol) {
            Some(name) => name.clone(),
            None => self.0.entry(symbol.into()).or_insert(demangle(symbol).into()).clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_lose_mangling_hashes_and_copy_suffixes() {
        for (symbol, name) in [
            ("_ZN4demo5heavy17h0123456789abcdefE.llvm.42", "demo::heavy"),
            ("_ZN4grid4stepEm.constprop.0", "grid::step(unsigned long)"),
            ("parse.part.0.cold", "parse"),
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("main.coldStart", "main.coldStart"),
            ("f", "f"),
            (
                "_$LT$u8$u20$as$u20$core..clone..Clone$GT$::clone::h7bfab8630dda96cf",
                "<u8 as core::clone::Clone>::clone",
            ),
        ] {
            assert_eq!(super::demangle(symbol), name);
        }
    }
}
