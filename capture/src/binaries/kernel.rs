//! The kernel's own names.

use emberline_shared::text::demangle::demangle;

struct Symbol {
    address: u64,
    /// `None` for a symbol that only marks where the code before it ends.
    function: Option<String>,
}

pub fn kernel_address(symbol: &[u8]) -> Option<u64> {
    let text = std::fs::read_to_string("/proc/kallsyms").ok()?;
    let line = text.lines().find(|line| line.rsplit(' ').next().is_some_and(|name| name.as_bytes() == symbol))?;
    u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&address| address != 0)
}

/// A lookup over `/proc/kallsyms`. It finds nothing where this user is shown zeros for addresses.
pub fn kernel_symbols() -> impl Fn(u64) -> Option<String> {
    let text = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let mut symbols: Vec<_> = text.lines().filter_map(parse_symbol).collect();
    symbols.sort_by_key(|symbol| symbol.address);
    move |address| {
        let next = symbols.partition_point(|symbol| symbol.address <= address);
        // Past the last symbol lies generated code, of which the list says nothing.
        if next == symbols.len() {
            return None;
        }
        symbols[..next].last()?.function.as_deref().map(demangle)
    }
}

// ffffffff81000000 T _stext
// ffffffffc0203010 t nf_log_unset	[nf_log]
fn parse_symbol(line: &str) -> Option<Symbol> {
    let mut fields = line.split_ascii_whitespace();
    let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&address| address != 0)?;
    let is_code = matches!(fields.next()?, "t" | "T" | "w" | "W");
    let name = fields.next()?;
    let is_function = is_code && !name.ends_with("etext");
    Some(Symbol { address, function: is_function.then(|| name.to_string()) })
}
