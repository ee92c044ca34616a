//! The kernel's own names.

pub fn kernel_address(symbol: &[u8]) -> Option<u64> {
    let text = std::fs::read_to_string("/proc/kallsyms").ok()?;
    let line = text.lines().find(|line| line.rsplit(' ').next().is_some_and(|name| name.as_bytes() == symbol))?;
    u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&address| address != 0)
}

/// A lookup over `/proc/kallsyms`. It finds nothing where this user is shown zeros for addresses.
pub fn kernel_symbols() -> impl Fn(u64) -> Option<String> {
    let text = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    // ffffffff81000000 T _stext
    // ffffffffc0203010 t nf_log_unset	[nf_log]
    let parse = |line: &str| {
        let mut fields = line.split_ascii_whitespace();
        let address = u64::from_str_radix(fields.next()?, 16).ok().filter(|&address| address != 0)?;
        let (is_code, name) = (matches!(fields.next()?, "t" | "T" | "w" | "W"), fields.next()?);
        Some((address, (is_code && !name.ends_with("etext")).then(|| name.to_string())))
    };
    let mut symbols: Vec<_> = text.lines().filter_map(parse).collect();
    symbols.sort_by_key(|&(address, _)| address);
    move |address| {
        let before = &symbols[..symbols.partition_point(|&(start, _)| start <= address)];
        // Past the last symbol lies generated code, of which the list says nothing.
        before.last().filter(|_| before.len() < symbols.len())?.1.as_deref().map(super::demangle::demangle)
    }
}
